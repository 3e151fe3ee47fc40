//! `findAndModify`: changes or removes one document, and returns it.

use super::call::{Call, parse_query};
use super::statements::{check_update_shape, compile_update, fetch, find_target, update_one, upsert};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::Meta;
use crate::plan::Query;
use crate::query::Projection;
use crate::store::Draft;
use crate::update::Update;
use crate::value::{DocBuf, Value, Writer};

const FIELDS: &[&str] = &[
    "query",
    "sort",
    "remove",
    "update",
    "new",
    "fields",
    "upsert",
    "arrayFilters",
    "hint",
    "collation",
    "let",
    "bypassDocumentValidation",
    "bypassEmptyTsReplacement",
];

pub fn parse_target(call: &Call, context: &Context) -> Result<Query> {
    Ok(Query { limit: Some(1), ..parse_query(call.allow(FIELDS)?, "query", context)? })
}

/// `None` for a removal.
fn parse_update(call: &Call, context: &Context) -> Result<Option<Update>> {
    let fields = call.fields;
    match (fields.get("update"), fields.loose_flag("remove")?) {
        (Some(update), false) => {
            check_update_shape(fields, "update")?;
            compile_update(call, update, fields.array("arrayFilters")?, context).map(Some)
        }
        (None, true)
            if fields.loose_flag("new")? || fields.loose_flag("upsert")? || fields.get("arrayFilters").is_some() =>
        {
            bail!(FailedToParse, "'remove' cannot be used with 'new', 'upsert' or 'arrayFilters'")
        }
        (None, true) => Ok(None),
        _ => bail!(FailedToParse, "findAndModify needs either an 'update' or 'remove: true'"),
    }
}

pub async fn find_and_modify(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (name, fields) = (call.writable_target()?, call.fields);
    let mut collection = call.collection(draft, name).await?;
    let context = call.context_for(fields, collection.as_deref())?;
    let update = parse_update(call, &context)?;
    let query = parse_target(call, &context)?;
    let spec = fields.doc("fields")?.filter(|spec| !spec.is_empty());
    let projection = spec.map(|spec| Projection::compile(spec, &context)).transpose()?;
    let (wants_new, may_insert) = (fields.loose_flag("new")?, fields.loose_flag("upsert")?);
    if wants_new && projection.as_ref().is_some_and(Projection::is_positional) {
        bail!(BadValue, "cannot use a positional projection and return the new document");
    }
    if may_insert {
        Update::check_upsert(&query.filter)?;
        collection = Some(call.collection_to_write(draft, name).await?);
    }

    let (mut before, mut after): (Option<DocBuf>, Option<DocBuf>) = (None, None);
    let mut meta = Meta::NONE;
    if let Some(collection) = collection {
        let mut writer = call.writer(draft, collection).await?;
        writer.intend(fields.doc, &context);
        if let Some((id, found_with)) = find_target(call, &writer, &query).await? {
            meta = found_with;
            let old = fetch(writer.draft, &writer.collection, id).await?;
            match &update {
                Some(update) => after = update_one(&mut writer, id, &old, update, &query).await?,
                None => writer.delete(id).await?,
            }
            before = Some(old.doc);
        } else if let Some(update) = update.as_ref().filter(|_| may_insert) {
            after = Some(upsert(call, &mut writer, update, &query).await?);
        }
        call.arm_expiry(writer.draft, &writer.collection).await?;
    }

    let mut reply = Writer::new();
    reply.begin_doc("lastErrorObject").field("n", i32::from(before.is_some() || after.is_some()));
    if update.is_some() {
        reply.field("updatedExisting", before.is_some());
    }
    if let Some(id) = after.as_ref().filter(|_| before.is_none()).and_then(|inserted| inserted.as_doc().get("_id")) {
        reply.field("upserted", id);
    }
    reply.end();
    match (if wants_new { after.or(before) } else { before }, projection) {
        (None, _) => reply.field("value", Value::Null),
        (Some(doc), None) => reply.field("value", doc.as_doc()),
        (Some(doc), Some(projection)) => {
            projection.write(doc.as_doc(), &query.filter, &meta, reply.begin_doc("value"))?;
            reply.end()
        }
    };
    Ok(reply)
}
