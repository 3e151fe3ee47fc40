//! The options that make an entry of the directory a view: a name for a pipeline on another collection or view.

use super::check_name;
use crate::bail;
use crate::error::Result;
use crate::value::{Doc, DocBuf, Fields, Value, Writer};

/// A view's definition. ("View" alone means one revision of the store.)
#[derive(Clone)]
pub struct Derivation {
    pub source: String,
    stages: Vec<DocBuf>,
}

impl Derivation {
    pub const OPTIONS: &[&str] = &["viewOn", "pipeline", "collation"];

    /// How many views may be read one through another, as on the server.
    pub const MAX_DEPTH: usize = 20;

    /// Also writes its options as `listCollections` shows them.
    pub(super) fn parse(fields: Fields, options: &mut Writer) -> Result<Option<Derivation>> {
        let (source, stages) = match (fields.string("viewOn")?, fields.docs("pipeline")?) {
            (None, None) => return Ok(None),
            (None, Some(_)) => bail!(InvalidOptions, "'pipeline' needs 'viewOn'"),
            (Some(""), _) => bail!(BadValue, "'viewOn' cannot be empty"),
            (Some(source), stages) => (source, stages.unwrap_or_default()),
        };
        check_name(source)?;
        options.field("viewOn", source).field("pipeline", fields.get("pipeline").unwrap_or(Value::Array(Doc::EMPTY)));
        Ok(Some(Derivation { source: source.into(), stages: stages.into_iter().map(Doc::to_buf).collect() }))
    }

    pub fn stages(&self) -> Vec<Doc<'_>> {
        self.stages.iter().map(DocBuf::as_doc).collect()
    }

    /// The collections and views that it reads.
    pub fn inputs(&self) -> Vec<&str> {
        let (mut names, mut stages) = (vec![&*self.source], self.stages());
        while let Some(stage) = stages.pop() {
            let Some((name, spec)) = stage.first().map(|only| (only.name, only.value())) else { continue };
            let parts = spec.as_doc().unwrap_or(Doc::EMPTY);
            let (joined, pipelines) = match name {
                "$lookup" | "$graphLookup" => (parts.get("from"), Vec::from_iter(parts.get("pipeline"))),
                "$unionWith" => (parts.get("coll").or(Some(spec)), Vec::from_iter(parts.get("pipeline"))),
                "$facet" => (None, parts.values().collect()),
                _ => continue,
            };
            names.extend(joined.and_then(|joined| joined.as_str()));
            let inner = pipelines.into_iter().filter_map(|pipeline| pipeline.as_array()).flat_map(Doc::values);
            stages.extend(inner.filter_map(|stage| stage.as_doc()));
        }
        names
    }
}
