//! Views: checking a definition, and the pipelines that `find`, `count` and `distinct` stand for on one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::Call;
use super::find::Selection;
use crate::bail;
use crate::catalog::{Derivation, Settings};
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
    let collections = call.engine.catalog.all(view).await?;
    let others = collections.iter().filter(|other| other.name != name).map(|other| (&*other.name, &other.settings));
    check_graph(name, others.chain([(name, settings)]))
}

/// Checks the chains of views that pass through `name`. Other chains are left alone, since an older release may have
/// stored one that is too deep.
fn check_graph<'a>(name: &'a str, collections: impl Iterator<Item = (&'a str, &'a Settings)>) -> Result<()> {
    let views: FxHashMap<&str, &Settings> = collections.filter(|(_, settings)| settings.derivation.is_some()).collect();
    let mut reads = Vec::new();
    for (&reader, settings) in &views {
        for input in settings.derivation.iter().flat_map(Derivation::inputs) {
            let Some(other) = views.get(input) else { continue };
            if (reader == name || input == name) && other.collation != settings.collation {
                bail!(OptionNotSupportedOnView, "the view '{reader}' needs the same collation as the view '{input}'");
            }
            reads.push((reader, input));
        }
    }
    let read_by: Vec<_> = reads.iter().map(|&(reader, input)| (input, reader)).collect();
    if longest_path(name, &reads)? + 1 + longest_path(name, &read_by)? > Derivation::MAX_DEPTH {
        let limit = Derivation::MAX_DEPTH;
        bail!(ViewDepthLimitExceeded, "with '{name}', more than {limit} views would be read one through another");
    }
    Ok(())
}

/// How many edges the longest path from `start` has, or some number over the limit. The search goes level by level, so
/// it stays quick however the views branch.
fn longest_path(start: &str, edges: &[(&str, &str)]) -> Result<usize> {
    let mut level = FxHashSet::from_iter([start]);
    for length in 0..=Derivation::MAX_DEPTH {
        level = edges.iter().filter(|(from, _)| level.contains(from)).map(|&(_, to)| to).collect();
        if level.contains(start) {
            bail!(GraphContainsCycle, "the view '{start}' would read itself");
        } else if level.is_empty() {
            return Ok(length);
        }
    }
    Ok(Derivation::MAX_DEPTH + 1)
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
