//! The commit of a transaction: its steps are made again on the newest state, unless another write came between.

use super::{Step, Transaction, collections_in, key, not_open, transient};
use crate::catalog::{Collection, CollectionWriter, Record, Version, Written, outbox};
use crate::command::call::{Call, where_equal};
use crate::command::migration;
use crate::command::statements::{fetch, find_targets};
use crate::error;
use crate::error::{Code, Error, Result};
use crate::store::Draft;
use crate::value::{Doc, DocBuf, Writer};

fn conflict(what: std::fmt::Arguments) -> Error {
    transient(error!(WriteConflict, "{what} was changed by another write after this transaction began; run it again"))
}

/// Checks that a collection is what the transaction saw, apart from its documents.
/// One that the transaction itself made has another uuid each time, and may have been made by someone else meanwhile.
fn check_unchanged(name: &str, saw: Option<&Collection>, now: Option<&Collection>, is_own: bool) -> Result<()> {
    let is_same = match (saw, now) {
        (Some(_), Some(_)) if is_own => true,
        (Some(saw), Some(now)) => saw.uuid == now.uuid && saw.is_defined_like(now),
        (saw, now) => saw.is_none() && now.is_none(),
    };
    if is_same { Ok(()) } else { Err(conflict(format_args!("the collection '{name}'"))) }
}

/// The write that commits a transaction.
pub async fn apply(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let transaction = call.engine.transactions.0.borrow().get(&key(call.fields)?).cloned().ok_or_else(not_open)?;
    if transaction.is_migration {
        // This write runs again if its commit loses to another tab, so the staged draft is put back.
        let staged = transaction.draft.take().ok_or_else(not_open)?;
        let outcome = migration::commit(call, draft, &staged).await;
        transaction.draft.replace(Some(staged));
        return outcome;
    }
    let steps = transaction.steps.take();
    let outcome = apply_steps(call, draft, &transaction, &steps).await;
    let outcome = outcome.map(|()| Writer::new()).map_err(|error| explain_failure(error, &steps));
    // This write runs again if its commit loses to another tab.
    transaction.steps.replace(steps);
    outcome
}

/// A conflict names the collections that the transaction wrote, so that its client can reserve them.
fn explain_failure(error: Error, steps: &[Step]) -> Error {
    let conflict = match error.code() {
        Code::WriteConflict => error,
        Code::DuplicateKey | Code::NamespaceExists => {
            transient(error!(WriteConflict, "another write came first: {error}"))
        }
        _ => return error,
    };
    let extra = DocBuf::build(|extra| {
        extra.begin_array("collections");
        collections_in(steps).iter().for_each(|name| _ = extra.item(name.as_str()));
        extra.end();
    });
    conflict.with_extra(extra.into_bytes())
}

async fn apply_steps(call: &Call<'_>, draft: &mut Draft, transaction: &Transaction, steps: &[Step]) -> Result<()> {
    migration::admit(call, draft).await?;
    let is_own = |collection: &Collection| collection.tree.0 >= transaction.first_own_tree.get();
    let unsent = outbox::Mark::new(draft);
    for step in steps {
        match step {
            Step::Documents(all) => {
                for written in all.chunk_by(|a, b| a.collection.tree == b.collection.tree) {
                    let saw = &*written[0].collection;
                    let now = match is_own(saw) {
                        true => Some(call.collection_to_write(draft, &saw.name).await?),
                        false => call.collection_or_view(draft, &saw.name).await?,
                    };
                    check_unchanged(&saw.name, Some(saw), now.as_deref(), is_own(saw))?;
                    let mut writer = call.writer(draft, now.ok_or_else(not_open)?).await?;
                    writer.is_merged = false;
                    for written in written {
                        apply_written(call, &mut writer, written).await?;
                    }
                    call.arm_expiry(writer.draft, &writer.collection).await?;
                }
            }
            Step::Command { write, request, now, saw } => {
                for (name, saw) in saw {
                    let current = call.collection_or_view(draft, name).await?;
                    check_unchanged(name, saw.as_deref(), current.as_deref(), saw.as_deref().is_some_and(is_own))?;
                }
                let mut again = Call::new(call.engine, request.command.as_doc(), &request.attachments);
                again.context.now = *now;
                write(&again, draft).await?;
            }
        }
    }
    unsent.join(draft).await
}

async fn apply_written(call: &Call<'_>, writer: &mut CollectionWriter<'_>, written: &Written) -> Result<()> {
    writer.skips_validation = written.skips_validation;
    writer.is_sent = writer.collection.is_synced && !written.is_local;
    writer.intent = written.intent.clone();
    let new = written.new.as_ref().map(DocBuf::as_doc);
    let Some((id, version)) = &written.old else { return writer.insert(new.unwrap_or(Doc::EMPTY)).await };
    let context = call.context_for(call.fields, Some(&writer.collection))?;
    let changed = || conflict(format_args!("the document {{ _id: {} }} in '{}'", id.value(), written.collection.name));
    let mut unchanged = None;
    // Under a collation, a sync server may have brought several documents whose ids are equal here.
    for found in find_targets(call, writer, &where_equal(&context, "_id", id.value())?).await? {
        let entry = writer.draft.get(writer.collection.tree, &found.0).await?;
        unchanged = unchanged.or(entry.filter(|it| Version::of(Record::read(it.value())) == *version).map(|_| found));
    }
    let record_id = unchanged.ok_or_else(changed)?;
    let Some(new) = new else { return writer.delete(record_id).await };
    let old = fetch(writer.draft, &writer.collection, record_id).await?;
    writer.replace(record_id, old.record(), new, written.is_replacement).await
}
