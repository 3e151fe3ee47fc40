//! `insert`, `update`, `delete`, and `batchWrite`, which mixes them in one commit.
//!
//! As on the server, a statement that fails becomes a write error and keeps the writes before it.

use super::call::Call;
use super::reply::describe_error;
use super::statements::{Statement, compile_update, fetch, find_targets, parse_targets, update_one, upsert, with_id};
use crate::catalog::{CollectionWriter, Strictness};
use crate::error::{Code, Error, Result};
use crate::store::Draft;
use crate::update::Update;
use crate::value::{Collation, Doc, Fields, Value, ValueBuf, Writer};
use crate::{bail, error};

#[derive(Default)]
struct Tally {
    inserted: u64,
    matched: u64,
    modified: u64,
    removed: u64,
    upserted: Vec<(usize, ValueBuf)>,
    errors: Vec<(usize, Error)>,
}

pub fn parse_statements<'a>(call: &Call<'a>) -> Result<Vec<Statement<'a>>> {
    let list = match call.name {
        "insert" => "documents",
        "update" => "updates",
        "delete" => "deletes",
        _ => "ops",
    };
    let docs = call
        .allow(&[list, "ordered", "let", "bypassDocumentValidation", "bypassEmptyTsReplacement", "lenient"])?
        .need(list, Fields::docs)?;
    if docs.is_empty() {
        bail!(InvalidLength, "'{list}' cannot be empty");
    }
    let parse = |doc: Doc<'a>| match doc.first().filter(|_| list == "ops") {
        Some(op) => Statement::parse(op.name, Fields::new(doc, list).allow(&[&[op.name]])?.need(op.name, Fields::doc)?),
        None => Statement::parse(call.name, doc),
    };
    docs.into_iter().map(parse).collect()
}

pub async fn write(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (name, statements) = (call.writable_target()?, parse_statements(call)?);
    let is_ordered = call.fields.bool("ordered")?.unwrap_or(true);
    let (mut tally, mut rest) = (Tally::default(), statements.into_iter().enumerate().peekable());
    let mut collection = call.collection_or_view(draft, name).await?;
    if let Some(Err(error)) = collection.as_ref().map(|collection| collection.refuse_view()) {
        rest.take(if is_ordered { 1 } else { usize::MAX }).try_for_each(|(at, _)| tally.fail(at, error.clone()))?;
        return Ok(tally.reply(call.name));
    }
    // Only a statement that inserts makes the collection. Those before it have nothing to match, but can be wrong.
    while collection.is_none()
        && let Some(&(position, statement)) = rest.peek()
    {
        match inserts_into_nothing(call, statement) {
            Ok(true) => collection = Some(Box::pin(call.collection_to_write(draft, name)).await?),
            Ok(false) => _ = rest.next(),
            Err(error) => {
                tally.fail(position, error)?;
                rest.next();
                if is_ordered {
                    break;
                }
            }
        }
        draft.pace(1).await?;
    }
    if let Some(collection) = collection {
        let mut writer = call.writer(draft, collection).await?;
        // For a restore. A sync server may have brought ids that are equal only under this collation.
        if writer.collection.settings.collation != Collation::BINARY && call.fields.flag("lenient")? {
            writer.strictness = Strictness::Lenient;
        }
        for (position, statement) in rest {
            writer.intent = None;
            let outcome = match statement {
                Statement::Insert(doc) => insert(call, &mut writer, doc, &mut tally).await,
                Statement::Update(fields) => Box::pin(update(call, &mut writer, fields, position, &mut tally)).await,
                Statement::Delete(fields) => Box::pin(delete(call, &mut writer, fields, &mut tally)).await,
            };
            if let Err(error) = outcome {
                tally.fail(position, error)?;
                if is_ordered {
                    break;
                }
            }
            writer.draft.pace(1).await?;
        }
        call.arm_expiry(writer.draft, &writer.collection).await?;
    }
    Ok(tally.reply(call.name))
}

fn inserts_into_nothing(call: &Call, statement: Statement) -> Result<bool> {
    let (Statement::Update(fields) | Statement::Delete(fields)) = statement else { return Ok(true) };
    let context = call.context_for(fields, None)?;
    parse_targets(statement, &context)?;
    if matches!(statement, Statement::Update(_)) {
        parse_update(call, fields, &context)?;
    }
    fields.flag("upsert")
}

async fn insert(call: &Call<'_>, writer: &mut CollectionWriter<'_>, doc: Doc<'_>, tally: &mut Tally) -> Result<()> {
    writer.insert(Doc::trusted(&with_id(call, doc)?)).await?;
    tally.inserted += 1;
    Ok(())
}

fn parse_update(call: &Call, fields: Fields, context: &crate::context::Context) -> Result<Update> {
    let update = compile_update(call, fields.need("u", Fields::any)?, fields.array("arrayFilters")?, context)?;
    if update.is_replacement() && fields.flag("multi")? {
        return Err(error!(FailedToParse, "multi update is not supported for replacement-style update"));
    }
    Ok(update)
}

async fn update(
    call: &Call<'_>,
    writer: &mut CollectionWriter<'_>,
    fields: Fields<'_>,
    position: usize,
    tally: &mut Tally,
) -> Result<()> {
    let context = call.context_for(fields, Some(&writer.collection))?;
    let query = parse_targets(Statement::Update(fields), &context)?;
    let update = parse_update(call, fields, &context)?;
    let may_insert = fields.flag("upsert")?;
    if may_insert {
        Update::check_upsert(&query.filter)?;
    }
    writer.intend(fields.doc, &context);
    let targets = find_targets(call, writer, &query).await?;
    if targets.is_empty() && may_insert {
        let doc = upsert(call, writer, &update, &query).await?;
        tally.upserted.push((position, ValueBuf::new(doc.as_doc().get("_id").unwrap_or(Value::Null))));
    }
    let mut modified = 0;
    for &id in &targets {
        let old = fetch(writer.draft, &writer.collection, id).await?;
        modified += u64::from(update_one(writer, id, &old, &update, &query).await?.is_some());
    }
    // Like the server, a statement that fails counts nothing, though the documents before the failure stay changed.
    tally.matched += targets.len() as u64;
    tally.modified += modified;
    Ok(())
}

async fn delete(
    call: &Call<'_>,
    writer: &mut CollectionWriter<'_>,
    fields: Fields<'_>,
    tally: &mut Tally,
) -> Result<()> {
    let context = call.context_for(fields, Some(&writer.collection))?;
    let query = parse_targets(Statement::Delete(fields), &context)?;
    writer.intend(fields.doc, &context);
    for id in find_targets(call, writer, &query).await? {
        writer.delete(id).await?;
        tally.removed += 1;
    }
    Ok(())
}

impl Tally {
    fn fail(&mut self, position: usize, error: Error) -> Result<()> {
        // The server finds a stage that does not exist while it reads the command.
        if error.is_fatal() || error.code() == Code::Location(40324) {
            return Err(error);
        }
        self.errors.push((position, error));
        Ok(())
    }

    fn reply(self, command: &str) -> Writer {
        let mut reply = Writer::new();
        if command == "batchWrite" {
            reply.field("nInserted", self.inserted).field("nMatched", self.matched).field("nRemoved", self.removed);
        } else {
            reply.field("n", self.inserted + self.matched + self.removed + self.upserted.len() as u64);
        }
        if matches!(command, "update" | "batchWrite") {
            reply.field("nModified", self.modified);
        }
        if !self.upserted.is_empty() {
            reply.begin_array("upserted");
            for (position, id) in &self.upserted {
                reply.begin_doc("").field("index", *position).field("_id", id.value()).end();
            }
            reply.end();
        }
        if !self.errors.is_empty() {
            reply.begin_array("writeErrors");
            for (position, error) in &self.errors {
                describe_error(reply.begin_doc("").field("index", *position), error);
                reply.end();
            }
            reply.end();
        }
        reply
    }
}
