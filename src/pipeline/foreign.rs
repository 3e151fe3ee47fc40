//! The collection that `$lookup` or `$graphLookup` searches again and again.
//!
//! Each search is a pipeline that starts with a filter on the joined field. Where no index serves that field, the
//! second search builds one in memory, so that a join never reads the whole collection for each document.

use std::collections::VecDeque;
use std::rc::Rc;

use super::held::check_budget;
use super::run::{Env, Sink};
use super::source::Records;
use super::{Pipeline, Step};
use crate::catalog::{Collection, Index, RecordId};
use crate::context::Context;
use crate::error::Result;
use crate::expr::ENTRY_OVERHEAD;
use crate::expr::Meta;
use crate::plan::{Flow, Query, Row};
use crate::query::{Filter, KeyField, KeyKind, KeyPattern, Keys, sorted_order};
use crate::sorter::Sorter;
use crate::value::{Collation, Doc, DocBuf, Path, Value, Writer};

/// How many documents, or bytes of them, wait for their searches before the stages above are paused.
const QUEUE_LENGTH: usize = 64;
const QUEUE_BYTES: usize = 1 << 20;

/// Documents whose searches need storage, and so must wait for the driver.
#[derive(Default)]
pub struct Queue(pub VecDeque<(DocBuf, Meta)>);

impl Queue {
    pub fn push(&mut self, doc: Doc, meta: &Meta) -> Flow {
        self.0.push_back((doc.to_buf(), *meta));
        if self.0.len() < QUEUE_LENGTH && doc.bytes().len() < QUEUE_BYTES { Flow::More } else { Flow::Enough }
    }

    pub fn memory(&self) -> usize {
        self.0.iter().map(|(doc, _)| doc.as_doc().bytes().len()).sum()
    }
}

/// Matches documents whose `path` equals one of `values`. Unlike in `$in`, a regular expression is only a value.
pub fn equals_any(path: &Path, values: Doc, context: &Context) -> Result<Filter> {
    let test = |operator, operand| {
        let test = DocBuf::build(|test| _ = test.field(operator, operand));
        Filter::compile_field(path.as_str(), test.as_doc().into(), context)
    };
    let (mut plain, mut branches) = (Writer::array(), Vec::new());
    for value in values.values() {
        match value {
            Value::Undefined => _ = plain.item(Value::Null),
            _ if values.iter().nth(1).is_none() => return test("$eq", value),
            Value::Regex { .. } | Value::Doc(_) => branches.push(test("$eq", value)?),
            _ => _ = plain.item(value),
        }
    }
    let plain = DocBuf::build(|test| _ = test.field("$in", Value::Array(plain.finish().as_doc())));
    branches.push(Filter::compile_field(path.as_str(), plain.as_doc().into(), context)?);
    Ok(Filter::any(branches))
}

pub struct Foreign {
    name: Option<String>,
    has_scanned: bool,
    is_resumed: bool,
    index: Option<MemoryIndex>,
}

impl Foreign {
    /// `name` is `None` for a pipeline that starts with `$documents`.
    pub fn new(name: Option<&str>) -> Foreign {
        Foreign { name: name.map(String::from), has_scanned: false, is_resumed: false, index: None }
    }

    /// By the next search, documents in the index may have expired.
    pub fn resume(&mut self) {
        self.is_resumed = true;
    }

    pub fn memory(&self) -> usize {
        self.index.as_ref().map_or(0, |index| index.bytes)
    }

    pub async fn search(
        &mut self,
        env: Env<'_>,
        mut pipeline: Pipeline,
        joined: Option<&Path>,
        sink: Sink<'_>,
    ) -> Result<()> {
        let (mut name, collation) = (self.name.as_deref(), pipeline.context.collation);
        if let (Some(from), Some(path), Some(Step::Match(filter))) = (name, joined, pipeline.steps.first())
            // Only the planner can answer `$text`.
            && !filter.has_text()
            && let Some(collection) = env.database.collection(env.view, from).await?
            && !collection.is_view()
            && !collection.indexes.iter().any(|index| serves(index, path, collation))
            && std::mem::replace(&mut self.has_scanned, true)
        {
            if std::mem::take(&mut self.is_resumed) && collection.unexpired(env.view, env.now).await?.is_some() {
                self.index = None;
            }
            let index = match &mut self.index {
                Some(index) => index,
                none => none.insert(Box::pin(MemoryIndex::build(env, collection.clone(), path, collation)).await?),
            };
            if let Some(ids) = index.find(filter, collation) {
                pipeline.steps.insert(0, Step::Source(Box::new(Records(collection, ids.into_iter()))));
                name = None;
            }
        }
        pipeline.start(name, None)?.each(env, sink).await.map(drop)
    }
}

fn serves(index: &Index, path: &Path, collation: Collation) -> bool {
    let is_whole = !index.hidden && index.unindexed == 0 && index.partial.is_none() && index.collation == collation;
    let is_first = |first: &KeyField| {
        first.path == *path && matches!(first.kind, KeyKind::Ascending | KeyKind::Descending | KeyKind::Hashed)
    };
    is_whole && index.pattern.fields.first().is_some_and(is_first)
}

struct MemoryIndex {
    bytes: usize,
    pattern: KeyPattern,
    multikey: u32,
    /// In order.
    entries: Vec<(Box<[u8]>, RecordId)>,
}

impl MemoryIndex {
    async fn build(env: Env<'_>, collection: Rc<Collection>, path: &Path, collation: Collation) -> Result<MemoryIndex> {
        let pattern = KeyPattern { fields: vec![KeyField { path: path.clone(), kind: KeyKind::Ascending }] };
        let (mut sorter, mut keys, mut multikey) = (Sorter::new(None), Keys::default(), 0);
        let mut add = |row: Row| {
            pattern.write_keys(row.record.doc, false, collation, &mut keys)?;
            multikey |= keys.multikey;
            keys.iter().try_for_each(|key| sorter.push(key, &row.id.0)).map(|()| Flow::More)
        };
        let query = Query::new(Filter::ALWAYS, collation);
        let mut rows = env.database.rows(env.view, collection, query).await?;
        rows.each(env.view, &mut add).await?;
        env.database.note_examined(&mut rows);
        let (mut entries, key_bytes) = (Vec::new(), sorter.memory());
        while let Some((key, id)) = sorter.pop() {
            entries.push((key.into(), RecordId::ending(id)));
            check_budget("a join without an index", entries.len() * ENTRY_OVERHEAD)?;
            env.view.pace(1).await?;
        }
        Ok(MemoryIndex { bytes: key_bytes + size_of_val(&entries[..]), pattern, multikey, entries })
    }

    /// The records that may match, in natural order; `None` if the filter says nothing of the field.
    fn find(&self, filter: &Filter, collation: Collation) -> Option<Vec<RecordId>> {
        let branches = if let Filter::Or(branches) = filter { &branches[..] } else { std::slice::from_ref(filter) };
        let mut found = Vec::new();
        for branch in branches {
            let bounds = Some(self.pattern.bounds(branch.conjuncts(), self.multikey, false, collation));
            for range in bounds.filter(|bounds| bounds.constrained > 0)?.ranges {
                let start = self.entries.partition_point(|(key, _)| **key < *range.start);
                found.extend(
                    self.entries[start..].iter().take_while(|(key, _)| **key < *range.end).map(|entry| entry.1),
                );
            }
        }
        let order = sorted_order(found.len(), &|a, b| found[a].0.cmp(&found[b].0));
        let mut ids: Vec<RecordId> = order.into_iter().map(|position| found[position]).collect();
        ids.dedup();
        Some(ids)
    }
}
