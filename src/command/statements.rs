//! One insert, update or delete of a write command, applied to a collection.

use std::borrow::Cow;
use std::cell::Cell;

use super::call::{Call, parse_query};
use crate::catalog::{Collection, CollectionWriter, Record, RecordId};
use crate::context::Context;
use crate::error::Result;
use crate::expr::Meta;
use crate::plan::{Flow, Query, Row, Rows};
use crate::store::View;
use crate::update::{Update, check_id, with_id_first};
use crate::value::{Doc, DocBuf, Element, Fields, Type, Value, Writer};
use crate::{bail, error};

/// Checked for shape, since a fault there fails the whole command, but not yet compiled.
#[derive(Clone, Copy)]
pub enum Statement<'a> {
    Insert(Doc<'a>),
    Update(Fields<'a>),
    Delete(Fields<'a>),
}

impl<'a> Statement<'a> {
    pub fn parse(kind: &str, doc: Doc<'a>) -> Result<Statement<'a>> {
        match kind {
            "insert" => Ok(Statement::Insert(doc)),
            "update" => {
                let known = ["q", "u", "multi", "upsert", "arrayFilters", "hint", "collation", "sort"];
                let fields = Fields::new(doc, "an update").allow(&[&known])?;
                fields.need("q", Fields::doc)?;
                check_update_shape(fields, "u")?;
                fields.flag("upsert")?;
                if fields.flag("multi")? && fields.doc("sort")?.is_some() {
                    bail!(FailedToParse, "an update of many documents cannot have a sort");
                }
                Ok(Statement::Update(fields))
            }
            "delete" => {
                let fields = Fields::new(doc, "a delete").allow(&[&["q", "limit", "hint", "collation"]])?;
                fields.need("q", Fields::doc)?;
                match fields.need("limit", Fields::integer)? {
                    0 | 1 => Ok(Statement::Delete(fields)),
                    limit => bail!(FailedToParse, "the limit of a delete is 0 for all or 1, not {limit}"),
                }
            }
            _ => bail!(FailedToParse, "a write is an insert, an update or a delete, not '{kind}'"),
        }
    }
}

pub fn check_update_shape(fields: Fields, name: &str) -> Result<()> {
    fields.docs("arrayFilters")?;
    match fields.need(name, Fields::any)? {
        Value::Doc(_) => Ok(()),
        Value::Array(_) => fields.docs(name).map(drop),
        other => bail!(FailedToParse, "an update is an object or a pipeline, not {other}"),
    }
}

/// The documents that an update or delete applies to.
pub fn parse_targets(statement: Statement, context: &Context) -> Result<Query> {
    let (fields, is_many) = match statement {
        Statement::Update(fields) => (fields, fields.flag("multi")?),
        Statement::Delete(fields) => (fields, fields.integer("limit")? == Some(0)),
        Statement::Insert(_) => bail!(InvalidOptions, "an insert has no query to explain"),
    };
    Ok(Query { limit: (!is_many).then_some(1), ..parse_query(fields, "q", context)? })
}

/// `doc` as it is inserted: with an `_id` that comes first, and with its empty Timestamps filled in.
pub fn with_id<'a>(call: &Call, doc: Doc<'a>) -> Result<Cow<'a, [u8]>> {
    let (mut id, mut is_first, mut has_timestamp) = (None, false, false);
    for (position, element) in doc.iter().enumerate() {
        has_timestamp |= element.kind == Type::Timestamp;
        if element.name == "_id" {
            if id.replace(element.value()).is_some() {
                bail!(BadValue, "a document cannot have two _id fields");
            }
            is_first = position == 0;
        }
    }
    id.map(check_id).transpose()?;
    let stamped = if has_timestamp { fill_timestamps(call, doc)? } else { None };
    if is_first {
        return Ok(stamped.map_or(doc.bytes().into(), |stamped| stamped.into_bytes().into()));
    }
    let generated = call.engine.object_ids.generate(call.context.now);
    let doc = stamped.as_ref().map_or(doc, DocBuf::as_doc);
    Ok(with_id_first(id.unwrap_or(Value::ObjectId(&generated)), doc).into_bytes().into())
}

/// In a top-level field other than `_id`, `Timestamp(0, 0)` asks for the current time. `None` if nothing is to change.
fn fill_timestamps(call: &Call, doc: Doc) -> Result<Option<DocBuf>> {
    let is_empty = |field: Element| field.kind == Type::Timestamp && field.payload() == [0; 8] && field.name != "_id";
    if !doc.iter().any(is_empty) || call.fields.flag("bypassEmptyTsReplacement")? {
        return Ok(None);
    }
    let mut stamped = Writer::new();
    for field in doc {
        if is_empty(field) {
            stamped.field(field.name, Value::Timestamp(call.engine.timestamps.generate(call.context.now)));
        } else {
            stamped.element(field);
        }
    }
    Ok(Some(stamped.finish()))
}

/// Compiles the update of a statement. A replacement has its empty Timestamps filled in.
pub fn compile_update(call: &Call, spec: Value, array_filters: Option<Doc>, context: &Context) -> Result<Update> {
    let stamped = spec.as_doc().map(|doc| fill_timestamps(call, doc)).transpose()?.flatten();
    Update::compile(stamped.as_ref().map_or(spec, |doc| doc.as_doc().into()), array_filters, context)
}

/// All the targets are found before any is changed, so that a document which moves in an index is not met twice.
pub async fn find_targets(call: &Call<'_>, writer: &CollectionWriter<'_>, query: &Query) -> Result<Vec<RecordId>> {
    let mut rows = call.rows(writer.draft, writer.collection.clone(), query.clone().reading(&[])).await?;
    let ids = rows.ids(writer.draft).await?;
    call.usage.borrow_mut().add(&mut rows, 0);
    Ok(ids)
}

/// The one target of a query, with its score or distance.
pub async fn find_target(
    call: &Call<'_>,
    writer: &CollectionWriter<'_>,
    query: &Query,
) -> Result<Option<(RecordId, Meta)>> {
    let mut rows = call.rows(writer.draft, writer.collection.clone(), query.clone().reading(&[])).await?;
    let mut target = None;
    let mut keep = |row: Row| {
        target = Some((row.id, row.meta));
        Ok(Flow::Enough)
    };
    rows.each(writer.draft, &mut keep).await?;
    call.usage.borrow_mut().add(&mut rows, 0);
    Ok(target)
}

/// A copy of a document with all its data, and where that data lies if it is a GridFS chunk.
pub struct Fetched {
    pub doc: DocBuf,
    slice: Option<crate::catalog::Slice>,
}

impl Fetched {
    pub fn record(&self) -> Record<'_> {
        Record { doc: self.doc.as_doc(), slice: self.slice }
    }
}

pub async fn fetch(view: &View, collection: &Collection, id: RecordId) -> Result<Fetched> {
    let entry = view.get(collection.tree, &id.0).await?;
    let entry = entry.ok_or_else(|| error!(InternalError, "a document went missing during a write"))?;
    let record = Record::read(entry.value());
    let doc = record.assembled(view, collection.tree).await?.unwrap_or_else(|| record.doc.to_buf());
    Ok(Fetched { doc, slice: record.slice })
}

/// Updates one document. Gives the new one if it counts as modified. That may be the same as the old one, and is then
/// still validated and reported to change streams, as on the server.
pub async fn update_one(
    writer: &mut CollectionWriter<'_>,
    id: RecordId,
    old: &Fetched,
    update: &Update,
    query: &Query,
) -> Result<Option<DocBuf>> {
    let new = update.apply(old.doc.as_doc(), &query.filter)?;
    match &new {
        Some(new) => writer.replace(id, old.record(), new.as_doc(), update.is_replacement()).await?,
        None => writer.draft.pace(2).await?,
    }
    Ok(new)
}

/// Inserts the document of an upsert that matched nothing, and gives it.
pub async fn upsert(
    call: &Call<'_>,
    writer: &mut CollectionWriter<'_>,
    update: &Update,
    query: &Query,
) -> Result<DocBuf> {
    let is_generated = Cell::new(false);
    let mut doc = update.upsert(&query.filter, &|| {
        is_generated.set(true);
        call.engine.object_ids.generate(call.context.now)
    })?;
    // The server may still have a match that has expired only by this device's clock. Under the same `_id`, the upsert
    // updates that one there, where a second document could be refused for its unique key.
    if is_generated.get()
        && writer.collection.is_synced
        && writer.collection.can_expire()
        && let Some(hidden) = Box::pin(first_even_if_expired(writer, query)).await?
    {
        doc = with_id_first(hidden.as_doc().get("_id").unwrap_or(Value::Null), doc.as_doc());
    }
    writer.insert(doc.as_doc()).await.map(|()| doc)
}

async fn first_even_if_expired(writer: &CollectionWriter<'_>, query: &Query) -> Result<Option<DocBuf>> {
    Rows::plan(writer.draft, writer.collection.clone(), query.clone(), i64::MIN).await?.first(writer.draft).await
}
