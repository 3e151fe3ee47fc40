//! Finds the documents that a query asks for: chooses among the indexes, then streams [`Rows`].
//!
//! There are no statistics and no plan cache. Trees count their entries, so the size of an index range is known
//! exactly at the cost of finding its ends, and the cheapest plan can be chosen afresh for each query.

mod choose;
mod explain;
mod geo;
mod narrow;
mod offer;
mod ranked;
mod rows;
mod sieve;
mod source;
mod text;

pub use rows::{Examined, Flow, Row, Rows, Visit};

use std::rc::Rc;

use crate::bail;
use crate::catalog::{CHUNK_DATA, Collection};
use crate::error::Result;
use crate::query::{Filter, Sort};
use crate::value::{Collation, Doc, Value, ValueBuf};

#[derive(Clone)]
pub struct Query {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub hint: Option<Hint>,
    pub skip: u64,
    pub limit: Option<u64>,
    /// The one that `filter` and `sort` were compiled with.
    pub collation: Collation,
    pub wanted: Wanted,
}

/// What the caller reads of each match.
#[derive(Clone)]
pub enum Wanted {
    Documents,
    /// All but the `data` of GridFS chunks, which lies outside their records.
    Records,
    /// These top-level fields. It may be given documents without the others.
    Fields(Rc<[Box<str>]>),
}

impl Query {
    pub fn new(filter: Filter, collation: Collation) -> Query {
        Query { filter, sort: None, hint: None, skip: 0, limit: None, collation, wanted: Wanted::Documents }
    }

    /// For a caller that reads no other top-level fields.
    pub fn reading(self, fields: &[Box<str>]) -> Query {
        Query { wanted: Wanted::Fields(fields.into()), ..self }
    }

    fn reads_chunk_data(&self) -> bool {
        let is_wanted = match &self.wanted {
            Wanted::Documents => true,
            Wanted::Records => false,
            Wanted::Fields(fields) => fields.iter().any(|field| **field == *CHUNK_DATA),
        };
        let mut sorted_by = self.sort.iter().flat_map(|sort| &sort.fields);
        is_wanted || sorted_by.any(|(path, _)| path.as_str() == CHUNK_DATA) || self.filter.reads_field(CHUNK_DATA)
    }

    /// Takes a command's `sort`, which may be `{ $natural: 1 }`. Call it after setting the hint.
    pub fn sort_by(&mut self, spec: Doc, context: &crate::context::Context) -> Result<()> {
        match (Hint::natural(spec)?, &self.hint) {
            (Some(_), Some(Hint::Index(_))) => bail!(BadValue, "a sort by $natural cannot use a hinted index"),
            (Some(natural), _) => self.hint = Some(natural),
            (None, _) if spec.is_empty() => {}
            (None, _) => self.sort = Some(Sort::compile(spec, context)?),
        }
        self.sort.iter().try_for_each(|sort| self.filter.check_meta(sort.reads()))
    }
}

#[derive(Clone)]
pub enum Hint {
    /// No index: the order of insertion.
    Natural { backward: bool },
    /// A name or a key pattern.
    Index(ValueBuf),
}

impl Hint {
    pub fn parse(hint: Value) -> Result<Option<Hint>> {
        Ok(match hint {
            Value::Doc(spec) if spec.is_empty() => None,
            Value::Doc(spec) => Hint::natural(spec)?.or_else(|| Some(Hint::Index(ValueBuf::new(hint)))),
            Value::String(_) => Some(Hint::Index(ValueBuf::new(hint))),
            _ => bail!(FailedToParse, "a hint is the name or the key pattern of an index, not {hint}"),
        })
    }

    fn natural(spec: Doc) -> Result<Option<Hint>> {
        let Some(direction) = spec.get("$natural") else { return Ok(None) };
        match direction.as_number().and_then(|number| number.to_exact_i64()) {
            Some(direction @ (1 | -1)) if spec.iter().count() == 1 => {
                Ok(Some(Hint::Natural { backward: direction < 0 }))
            }
            _ => bail!(BadValue, "$natural must stand alone and be 1 or -1, unlike {spec}"),
        }
    }
}

/// The position in `collection.indexes` of the index that a hint names.
fn hinted_index(collection: &Collection, hint: Value) -> Result<usize> {
    let mut named = collection.indexes.iter().enumerate().filter(|(_, index)| !index.hidden && index.is_called(hint));
    match (named.next(), named.next()) {
        (Some((position, _)), None) => Ok(position),
        (Some(_), Some(_)) => bail!(IndexNotFound, "the hint {hint} fits several indexes; name one"),
        _ => bail!(BadValue, "hint provided does not correspond to an existing index: {hint}"),
    }
}
