//! `find`, `count` and `distinct`.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::call::{Call, parse_query};
use super::cursors::{Batch, Batching, Cursor, Listed, first_batch};
use crate::bail;
use crate::catalog::Collection;
use crate::error::Result;
use crate::plan::{Flow, Query, Row, Rows};
use crate::query::{Projection, distinct_values};
use crate::store::View;
use crate::value::{Fields, MAX_DOCUMENT_BYTES, Path, ValueBuf, Writer, key};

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
        "find" => (call.allow(FIND_FIELDS)?, "filter"),
        "count" => (call.allow(&["query", "limit", "skip", "hint", "collation"])?, "query"),
        _ => (call.allow(&["query", "key", "hint", "collation"])?, "query"),
    };
    let collection = call.collection(view, call.target()?).await?;
    let context = call.context_for(fields, collection.as_deref())?;
    let mut query = parse_query(fields, filter_name, &context)?;
    query.skip = fields.count("skip")?.unwrap_or(0);
    let limit =
        if call.name == "count" { fields.integer("limit")?.map(i64::unsigned_abs) } else { fields.count("limit")? };
    query.limit = limit.filter(|limit| *limit > 0);
    let spec = fields.doc("projection")?.filter(|spec| !spec.is_empty());
    let projection = spec.map(|spec| Projection::compile(spec, &context)).transpose()?;
    Ok(Selection { collection, query, projection })
}

pub async fn find(call: &Call<'_>, view: &View) -> Result<Writer> {
    let Selection { collection, query, projection } = select(call, view).await?;
    let batching = Batching { size: call.fields.count("batchSize")?, is_single: call.fields.flag("singleBatch")? };
    let cursor = match collection {
        None => Listed::boxed(Vec::new()),
        Some(collection) => {
            let rows = call.rows(view, collection, query).await?;
            Box::new(Found { rows, projection, is_current: batching.size != Some(0) })
        }
    };
    first_batch(call, view, call.target()?, cursor, batching).await
}

struct Found {
    rows: Rows,
    projection: Option<Projection>,
    /// Whether the rows were planned in the view that the next batch is read from.
    is_current: bool,
}

impl Cursor for Found {
    fn fill<'a>(
        &'a mut self,
        call: &'a Call,
        view: &'a View,
        batch: &'a mut Batch,
    ) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async {
            if !std::mem::take(&mut self.is_current) {
                let current = call.collection(view, &self.rows.collection.name).await?;
                Box::pin(self.rows.resume(view, current, call.context.now)).await?;
            }
            let (filter, mut returned) = (self.rows.filter().clone(), 0);
            let mut add = |row: Row| {
                returned += 1;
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
            has_ended
        })
    }

    fn can_retry(&self) -> bool {
        self.rows.can_retry()
    }
}

pub async fn count(call: &Call<'_>, view: &View) -> Result<Writer> {
    let Selection { collection, query, .. } = select(call, view).await?;
    let mut count = 0;
    if let Some(collection) = collection {
        let mut rows = call.rows(view, collection, Query { needs_chunk_data: false, ..query }).await?;
        count = rows.count(view).await?;
        call.usage.borrow_mut().add(&mut rows, 0);
    }
    let mut reply = Writer::new();
    reply.field("n", count);
    Ok(reply)
}

pub async fn distinct(call: &Call<'_>, view: &View) -> Result<Writer> {
    let path = Path::new(call.fields.need("key", Fields::string)?);
    let Selection { collection, query, .. } = select(call, view).await?;
    let (mut values, mut bytes, mut value_key) = (BTreeMap::new(), 0, Vec::new());
    let collation = query.collation;
    let mut collect = |row: Row| {
        distinct_values(row.record.doc, path.parts(), &mut |element| {
            value_key.clear();
            key::write(element.value(), collation, &mut value_key);
            if !values.contains_key(&value_key) {
                bytes += element.payload().len() + 8;
                values.insert(value_key.clone(), ValueBuf::new(element.value()));
            }
        });
        if bytes > MAX_DOCUMENT_BYTES {
            bail!(Location(17217), "the distinct values of '{path}' are over 16 MiB; use aggregate with $group");
        }
        Ok(Flow::More)
    };
    if let Some(collection) = collection {
        let needs_chunk_data = path.as_str() == crate::catalog::CHUNK_DATA;
        let mut rows = call.rows(view, collection, Query { needs_chunk_data, ..query }).await?;
        rows.each(view, &mut collect).await?;
        call.usage.borrow_mut().add(&mut rows, 0);
    }
    let mut reply = Writer::new();
    reply.begin_array("values");
    values.values().for_each(|value| _ = reply.item(value.value()));
    reply.end();
    Ok(reply)
}
