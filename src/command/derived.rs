//! Views: checking a definition, and the pipelines that `find`, `count` and `distinct` stand for on one.

use rustc_hash::FxHashSet;

use super::call::Call;
use super::find::Selection;
use crate::bail;
use crate::catalog::Settings;
use crate::context::Context;
use crate::error::Result;
use crate::pipeline::{Pipeline, Run};
use crate::store::View;
use crate::value::{Doc, DocBuf};

/// Refuses `settings` for `name` if they define a view that could not be read.
pub async fn check(call: &Call<'_>, view: &View, name: &str, settings: &Settings) -> Result<()> {
    let Some(derivation) = &settings.derivation else { return Ok(()) };
    if derivation.stages().into_iter().any(super::aggregate::is_output) {
        bail!(OptionNotSupportedOnView, "the pipeline of a view cannot write");
    }
    Pipeline::compile(&derivation.stages(), &Context { collation: settings.collation, ..call.context.clone() })?;
    let mut pending: Vec<String> = derivation.inputs().into_iter().map(String::from).collect();
    let mut seen = FxHashSet::default();
    while let Some(input) = pending.pop() {
        if input == name {
            bail!(GraphContainsCycle, "the view '{name}' would read itself");
        }
        let Some(other) = call.collection_or_view(view, &input).await?.filter(|_| seen.insert(input)) else { continue };
        let Some(further) = &other.settings.derivation else { continue };
        if other.settings.collation != settings.collation {
            bail!(OptionNotSupportedOnView, "the view '{name}' needs the same collation as the view '{}'", other.name);
        }
        pending.extend(further.inputs().into_iter().map(String::from));
        view.pace(8).await?;
    }
    Ok(())
}

/// The documents that a `find`, `count` or `distinct` selects, if it is on a view.
pub fn selected(call: &Call, Selection { collection, query, .. }: &Selection) -> Result<Option<Run>> {
    let Some(named) = collection.as_deref().filter(|named| named.is_view()) else { return Ok(None) };
    if call.fields.flag("tailable")? {
        bail!(InvalidPipelineOperator, "a tailable cursor needs a capped collection, and '{}' is a view", named.name);
    }
    let projection = call.fields.doc("projection")?.filter(|spec| !spec.is_empty());
    let stage = projection.map(|spec| DocBuf::build(|stage| _ = stage.field("$project", spec)));
    let stages: Vec<Doc> = stage.iter().map(DocBuf::as_doc).collect();
    let pipeline = Pipeline::compile(&stages, &call.context_for(call.fields, Some(named))?)?;
    Ok(Some(pipeline.after(&named.name, query.clone())))
}
