//! `find`, `search`, `count` and `distinct`.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::aggregate::Results;
use super::batch::Batch;
use super::call::{Call, parse_query};
use super::cursors::{Batching, Cursor, Listed, first_batch, only_document};
use super::{by_id, derived};
use crate::bail;
use crate::catalog::{Collection, RecordId};
use crate::error::Result;
use crate::plan::{Flow, Hint, Query, Row, Rows};
use crate::query::{Filter, Projection, TextQuery, distinct_values};
use crate::store::{Scan, View};
use crate::value::{Collation, Doc, Fields, MAX_DOCUMENT_BYTES, Path, ValueBuf, Writer, compare, key};

const FIND_FIELDS: &[&str] = &[
    "filter",
    "limit",
    "singleBatch",
    "batchSize",
    "projection",
    "sort",
    "skip",
    "hint",
    "collation",
    "let",
    "tailable",
    "awaitData",
    "allowDiskUse",
    "noCursorTimeout",
    "allowPartialResults",
];

/// What a `find`, `count` or `distinct` reads. The collection is `None` if it does not exist.
pub struct Selection {
    pub collection: Option<Rc<Collection>>,
    pub query: Query,
    projection: Option<Projection>,
}

pub async fn select(call: &Call<'_>, view: &View) -> Result<Selection> {
    let (fields, filter_name) = match call.name {
        "find" => (call.allow(FIND_FIELDS)?.refuse_null("filter projection sort collation")?, "filter"),
        "search" => (call.allow(&["text", "prefix", "filter", "projection", "skip", "limit", "batchSize"])?, "filter"),
        "count" => (call.allow(&["query", "limit", "skip", "hint", "collation"])?, "query"),
        _ => (call.allow(&["query", "key", "hint", "collation"])?, "query"),
    };
    let collection = call.collection_or_view(view, call.target()?).await?;
    let context = call.context_for(fields, collection.as_deref())?;
    let mut query = parse_query(fields, filter_name, &context)?;
    if call.name == "search" {
        let words = TextQuery::search(fields.need("text", Fields::string)?, fields.flag("prefix")?)?;
        query.filter = Filter::all(vec![query.filter, Filter::Text(Rc::new(words))]);
    }
    query.skip = fields.count("skip")?.unwrap_or(0);
    let limit =
        if call.name == "count" { fields.integer("limit")?.map(i64::unsigned_abs) } else { fields.count("limit")? };
    query.limit = limit.filter(|limit| *limit > 0);
    let spec = fields.doc("projection")?.filter(|spec| !spec.is_empty());
    let projection = spec.map(|spec| Projection::compile(spec, &context)).transpose()?;
    projection.iter().try_for_each(|projection| query.filter.check_meta(projection.reads()))?;
    Ok(Selection { collection, query, projection })
}

pub async fn find(call: &Call<'_>, view: &View) -> Result<Writer> {
    if let Some(id) = by_id::wanted_id(call.fields.doc)
        && let Some(collection) = call.collection_or_view(view, call.target()?).await?
        && let Some(entry) = by_id::look_up(call, view, &collection, id)
    {
        return only_document(call, &collection.name, Doc::trusted(entry.value()));
    }
    Box::pin(planned_find(call, view)).await
}

async fn planned_find(call: &Call<'_>, view: &View) -> Result<Writer> {
    let selection = select(call, view).await?;
    let batching = Batching { size: call.fields.count("batchSize")?, is_single: call.fields.flag("singleBatch")? };
    let is_tailable = call.fields.flag("tailable")?;
    if call.fields.flag("awaitData")? && !is_tailable {
        bail!(FailedToParse, "'awaitData' needs 'tailable'");
    }
    if let Some(run) = derived::selected(call, &selection)? {
        return first_batch(call, view, call.target()?, Box::new(Results(run)), batching).await;
    }
    let Selection { collection, query, projection } = selection;
    let cursor = match collection {
        None => Listed::boxed(Vec::new()),
        Some(collection) => {
            let (query, tail) = if is_tailable { tail_of(view, &collection, query)? } else { (query, None) };
            let mut rows = call.rows(view, collection, query).await?;
            if is_tailable {
                rows.follow();
            }
            Box::new(Found { rows, projection, is_first_batch: batching.size != Some(0), tail })
        }
    };
    first_batch(call, view, call.target()?, cursor, batching).await
}

/// The query of a tailable cursor, and where it starts.
fn tail_of(view: &View, collection: &Collection, query: Query) -> Result<(Query, Option<u64>)> {
    if collection.settings.capped.is_none() {
        bail!(BadValue, "a tailable cursor needs a capped collection, and '{}' is not one", collection.name);
    } else if query.sort.is_some() || !matches!(query.hint, None | Some(Hint::Natural { backward: false })) {
        bail!(BadValue, "a tailable cursor reads in the order of insertion, so it takes no other sort or hint");
    }
    let start = view.sequence(collection.tree).saturating_sub(collection.count(view));
    Ok((Query { hint: Some(Hint::Natural { backward: false }), ..query }, Some(start)))
}

/// Fails if documents after the one numbered `passed` were evicted before the cursor could read them.
async fn check_tail(view: &View, collection: &Collection, passed: u64) -> Result<()> {
    let oldest = Scan::all(collection.tree).first_key(view).await?;
    if oldest.is_some_and(|oldest| RecordId::ending(&oldest).number() > passed + 1) {
        bail!(CappedPositionLost, "'{}' has dropped documents that this cursor had not read yet", collection.name);
    }
    Ok(())
}

struct Found {
    rows: Rows,
    projection: Option<Projection>,
    /// Whether the next batch is read by the command that planned the rows.
    is_first_batch: bool,
    /// For a tailable cursor: the insertion number that it has read up to.
    tail: Option<u64>,
}

impl Found {
    /// Prepares for a batch after the first.
    async fn resume(&mut self, call: &Call<'_>, view: &View) -> Result<()> {
        if let Some(passed) = self.tail {
            let current = call.collection(view, &self.rows.collection.name).await?;
            self.rows.follow_into(current)?;
            check_tail(view, &self.rows.collection, passed).await?;
        }
        call.note_read(&self.rows.collection.name, Some(self.rows.filter()));
        self.rows.hide_expired(view, call.context.now).await
    }
}

impl Cursor for Found {
    fn fill<'a>(
        &'a mut self,
        call: &'a Call,
        view: &'a View,
        batch: &'a mut Batch,
    ) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async {
            if !std::mem::take(&mut self.is_first_batch) {
                Box::pin(self.resume(call, view)).await?;
            }
            let (filter, mut returned) = (self.rows.filter().clone(), 0);
            let mut add = |row: Row| {
                returned += 1;
                self.tail = self.tail.map(|_| row.id.number());
                match &self.projection {
                    None => batch.push(row.record.doc),
                    Some(projection) => batch.push_with(|out| {
                        projection.write(row.record.doc, &filter, &row.meta, out.begin_doc(""))?;
                        out.end();
                        Ok(())
                    }),
                }
            };
            let has_ended = self.rows.each(view, &mut add).await;
            call.usage.borrow_mut().add(&mut self.rows, returned);
            match (&mut self.tail, has_ended?) {
                (Some(passed), true) if !self.rows.has_reached_limit() => {
                    *passed = view.sequence(self.rows.collection.tree);
                    Ok(false)
                }
                (_, has_ended) => Ok(has_ended),
            }
        })
    }

    fn memory(&self) -> usize {
        self.rows.memory()
    }

    fn can_retry(&self) -> bool {
        self.rows.can_retry()
    }

    fn is_tailable(&self) -> bool {
        self.tail.is_some()
    }
}

pub async fn count(call: &Call<'_>, view: &View) -> Result<Writer> {
    let (selection, mut count) = (select(call, view).await?, 0);
    if let Some(mut run) = derived::selected(call, &selection)? {
        count = run.count(call.env(view)).await?;
    } else if let Some(collection) = selection.collection {
        let mut rows = call.rows(view, collection, selection.query.reading(&[])).await?;
        count = rows.count(view).await?;
        call.usage.borrow_mut().add(&mut rows, 0);
    }
    let mut reply = Writer::new();
    reply.field("n", count);
    Ok(reply)
}

pub async fn distinct(call: &Call<'_>, view: &View) -> Result<Writer> {
    let path = Path::new(call.fields.need("key", Fields::string)?);
    let selection = select(call, view).await?;
    let (mut values, mut bytes, mut value_key) = (BTreeMap::<_, (u64, ValueBuf)>::new(), 0, Vec::new());
    let (collation, mut position) = (selection.query.collation, 0);
    let mut collect = |doc: Doc| {
        position += 1;
        distinct_values(doc, path.parts(), &mut |element| {
            value_key.clear();
            key::write(element.value(), collation, &mut value_key);
            match values.get_mut(&value_key) {
                None => {
                    bytes += element.payload().len() + 8;
                    values.insert(value_key.clone(), (position, ValueBuf::new(element.value())));
                }
                // Of the values of one document that a collation calls equal, the server gives the least.
                Some((found_at, kept))
                    if *found_at == position && compare(element.value(), kept.value(), Collation::BINARY).is_lt() =>
                {
                    *kept = ValueBuf::new(element.value())
                }
                Some(_) => {}
            }
        });
        if bytes > MAX_DOCUMENT_BYTES {
            bail!(Location(17217), "the distinct values of '{path}' are over 16 MiB; use aggregate with $group");
        }
        Ok(Flow::More)
    };
    if let Some(mut run) = derived::selected(call, &selection)? {
        run.each(call.env(view), &mut collect).await?;
    } else if let Some(collection) = selection.collection {
        let fields: Vec<_> = path.parts().iter().take(1).map(|first| first.name.clone()).collect();
        let mut rows = call.rows(view, collection, selection.query.reading(&fields)).await?;
        rows.each(view, &mut |row: Row| collect(row.record.doc)).await?;
        call.usage.borrow_mut().add(&mut rows, 0);
    }
    let mut reply = Writer::new();
    reply.begin_array("values");
    values.values().for_each(|(_, value)| _ = reply.item(value.value()));
    reply.end();
    Ok(reply)
}
