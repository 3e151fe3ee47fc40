//! Updates: a replacement, operators or a pipeline, compiled once. Each gives a new document and leaves the old one.

mod arrays;
mod edit;
mod id;
mod modifier;
mod parse;
mod stage;
mod tree;

pub use id::{check_id, with_id_first};
pub use stage::Stage;

use std::cell::Cell;

use self::edit::Editor;
use self::modifier::Modifier;
use self::parse::Operators;
use self::tree::Node;
use crate::context::Context;
use crate::error::Result;
use crate::expr::Meta;
use crate::query::Filter;
use crate::value::{Collation, Doc, DocBuf, Value, ValueBuf, Writer, equal};
use crate::{bail, error};

pub struct Update(Kind);

enum Kind {
    Replacement(DocBuf),
    Operators(Operators),
    Pipeline(Vec<Stage>),
}

impl Update {
    /// `array_filters` is the array of that name.
    pub fn compile(update: Value, array_filters: Option<Doc>, context: &Context) -> Result<Update> {
        let array_filters = array_filters.unwrap_or(Doc::EMPTY);
        Ok(Update(match update {
            Value::Doc(doc) if doc.first().is_some_and(|first| first.name.starts_with('$')) => {
                Kind::Operators(Operators::parse(doc, array_filters, context)?)
            }
            Value::Doc(doc) => Kind::Replacement(doc.to_buf()),
            Value::Array(_) if !array_filters.is_empty() => bail!(FailedToParse, "a pipeline cannot have arrayFilters"),
            Value::Array(stages) => {
                let context = &Context { defers_errors: true, ..context.clone() };
                Kind::Pipeline(stages.values().map(|stage| Stage::of_update(stage, context)).collect::<Result<_>>()?)
            }
            _ => bail!(FailedToParse, "an update is a document or a pipeline, not {update}"),
        }))
    }

    /// A replacement cannot be applied to many documents.
    pub fn is_replacement(&self) -> bool {
        matches!(self.0, Kind::Replacement(_))
    }

    /// The new version of a document that matched `query`. `None` if the server would not count it as modified.
    pub fn apply(&self, doc: Doc, query: &Filter) -> Result<Option<DocBuf>> {
        let rewrote = Cell::new(false);
        let new = self.run(doc, Some(query), &rewrote)?;
        Ok((rewrote.get() || new.as_doc() != doc).then_some(new))
    }

    /// Refuses a query from which no document can be made. The server does so even if the query then matches one.
    pub fn check_upsert(query: &Filter) -> Result<()> {
        if query.contains(&mut |part| matches!(part, Filter::Expr(_))) {
            bail!(QueryFeatureNotAllowed, "the filter of an upsert cannot use $expr");
        }
        Ok(())
    }

    /// The document to insert when nothing matches `query`: its equalities, updated, with a valid `_id` first.
    pub fn upsert(&self, query: &Filter, new_id: &dyn Fn() -> [u8; 12]) -> Result<DocBuf> {
        Update::check_upsert(query)?;
        let updated = self.run(self.seed(query)?.as_doc(), None, &Cell::default())?;
        let doc = updated.as_doc();
        match doc.get("_id") {
            Some(id) => check_id(id).map(|()| id::with_id_first(id, doc)),
            None => Ok(id::with_id_first(Value::ObjectId(&new_id()), doc)),
        }
    }

    fn seed(&self, query: &Filter) -> Result<DocBuf> {
        let mut paths = Vec::new();
        for conjunct in query.conjuncts() {
            let Filter::Field(condition) = conjunct else { continue };
            let (Some(value), path) = (condition.equality(), &condition.path) else { continue };
            if self.is_replacement() && path.as_str() != "_id" {
                if path.as_str().starts_with("_id.") {
                    bail!(NotExactValueField, "a replacement can take only a whole _id from its filter, not '{path}'");
                }
                continue;
            }
            paths.push(Node::literal_path(path, Modifier::Set(ValueBuf::new(value))));
        }
        let tree = Node::merge_all(&paths)
            .map_err(|conflict| error!(NotSingleValueField, "cannot make a document from the filter: {conflict}"))?;
        Editor { root: Doc::EMPTY, query: None, array_filters: &[], rewrote: &Cell::default() }.edit(&tree)
    }

    /// There is no query while inserting.
    fn run(&self, doc: Doc, query: Option<&Filter>, rewrote: &Cell<bool>) -> Result<DocBuf> {
        match &self.0 {
            Kind::Operators(Operators { tree, array_filters }) => {
                let updated = Editor { root: doc, query, array_filters, rewrote }.edit(tree)?;
                match (doc.get("_id"), updated.as_doc().get("_id")) {
                    (Some(old), new) if !new.is_some_and(|new| new.is_identical(&old)) => Err(id::immutable(old)),
                    _ => Ok(updated),
                }
            }
            Kind::Replacement(replacement) => {
                if let Some(field) = replacement.as_doc().iter().find(|field| field.name.starts_with('$')) {
                    bail!(
                        DollarPrefixedFieldName,
                        "a replacement cannot hold '{}'; use only operators or none",
                        field.name
                    );
                }
                replace(doc, replacement.as_doc(), rewrote)
            }
            Kind::Pipeline(stages) => {
                let mut current = doc.to_buf();
                for stage in stages {
                    current = stage.apply(current.as_doc(), &Meta::NONE, Writer::new())?;
                }
                replace(doc, current.as_doc(), rewrote)
            }
        }
    }
}

fn replace(old: Doc, replacement: Doc, rewrote: &Cell<bool>) -> Result<DocBuf> {
    // The server compares the two before it puts `_id` in front, so a replacement without one always modifies.
    rewrote.set(replacement != old);
    let old_id = old.get("_id");
    let new_id = replacement.get("_id");
    new_id.map(check_id).transpose()?;
    match (old_id, new_id) {
        (Some(old), Some(new)) if !equal(old, new, Collation::BINARY) => Err(id::immutable(old)),
        (_, Some(id)) | (Some(id), None) => Ok(id::with_id_first(id, replacement)),
        (None, None) => Ok(replacement.to_buf()),
    }
}
