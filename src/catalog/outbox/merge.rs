//! Merges a document's unsent writes, so that saving a note 600 times stores and uploads it once.
//!
//! The newer write takes over the work of the older, which stays as a `skip` so that numbers keep their meaning.
//! Only a write that has never been handed out for sending can be merged away, since the server may have applied any
//! other. Such a write has a [`Note::Mergeable`], which [`seal`] removes.

use super::{Note, document_key, entry, is_fresh, number_ending, rewrite, subject};
use crate::catalog::{OUTBOX, SYNC_STATE};
use crate::context::Context;
use crate::error::Result;
use crate::query::Filter;
use crate::store::{Draft, KeyRange};
use crate::value::{Doc, DocBuf, Element, Value, Writer, is_among};

/// A merged list is stored again with each item that joins it, so past this size a new one starts.
const MAX_LIST_BYTES: usize = 8 << 10;

/// A smaller write keeps its place among the writes to other collections, since moving it would save little.
const MIN_MOVED_BYTES: usize = 4 << 10;
const MAX_PASSED_WRITES: u64 = 32;

/// Merges the previous write of its document into the write `number`, where one write means the same as the two.
pub async fn merge(draft: &mut Draft, number: u64) -> Result<()> {
    let context = Context::new(draft.host().clone());
    let Some(write) = entry(draft, number).await?.filter(|it| is_mergeable(it.as_doc(), &context)) else {
        return Ok(());
    };
    let (collection, id) = subject(write.as_doc());
    let key = document_key(collection, id);
    let noted = draft.get(SYNC_STATE, &Note::Mergeable.key(&key)).await?.map(|note| number_ending(note.value()));
    draft.put(SYNC_STATE, &Note::Mergeable.key(&key), &number.to_be_bytes()).await?;
    let Some(previous) = noted else { return Ok(()) };
    let Some(older) = entry(draft, previous).await?.filter(|it| is_fresh(draft, it.as_doc())) else { return Ok(()) };
    let between = previous + 1..number;
    if !between.is_empty() && (older.as_doc().bytes().len() < MIN_MOVED_BYTES || number - previous > MAX_PASSED_WRITES)
    {
        return Ok(());
    }
    // A write to the same collection may depend on the older one, as through a unique key on the server.
    for passed in between {
        if entry(draft, passed).await?.is_none_or(|passed| subject(passed.as_doc()).0 == collection) {
            return Ok(());
        }
    }
    let Some(merged) = combine(older.as_doc(), write.as_doc()) else { return Ok(()) };
    rewrite(draft, previous, older.as_doc(), &|skip| _ = skip.field("skip", true)).await?;
    draft.put(OUTBOX, &number.to_be_bytes(), merged.as_doc().bytes()).await
}

/// Keeps a document's writes up to `last` from being merged away.
pub async fn seal(draft: &mut Draft, key: &[u8], last: u64) -> Result<()> {
    let note = Note::Mergeable.key(key);
    if draft.get(SYNC_STATE, &note).await?.is_some_and(|noted| number_ending(noted.value()) <= last) {
        draft.delete(SYNC_STATE, &note).await?;
    }
    Ok(())
}

pub async fn seal_all(draft: &mut Draft) -> Result<()> {
    draft.clear(SYNC_STATE, KeyRange::starting_with(&Note::Mergeable.key(&[]))).await
}

/// Whether a second write of the same shape is accepted exactly when this one is, and can do the work of both.
fn is_mergeable(write: Doc, context: &Context) -> bool {
    let part = |name| write.get(name)?.as_doc();
    let Some(update) = part("update") else { return part("replace").is_some() && part("filter").is_none() };
    let Ok(filter) = Filter::compile(part("filter").unwrap_or(Doc::EMPTY), context) else { return false };
    let is_free = |path: &str| !path.contains('$') && !filter.reads_field(path.split('.').next().unwrap_or(path));
    // Counts are small, and left apart a validator's bound refuses only those that pass it.
    part("insert").is_none()
        && update.iter().any(|operator| operator.name != "$inc")
        && update.iter().all(|operator| {
            is_among("$set $unset $setOnInsert $inc $push $addToSet", operator.name)
                && operator.children().is_some_and(|paths| paths.iter().all(|path| is_free(path.name)))
        })
}

/// One write for two mergeable ones, if they have the same filter, operators and paths.
fn combine(older: Doc, newer: Doc) -> Option<DocBuf> {
    let mut merged = Writer::new();
    for (first, second) in paired(older, newer)? {
        match second.name {
            "filter" if first.payload() != second.payload() => return None,
            "base" | "saw" => _ = merged.element(first),
            "update" => {
                merged.begin_doc("update");
                for (first, operator) in paired(first.children()?, second.children()?)? {
                    merged.begin_doc(operator.name);
                    for (first, second) in paired(first.children()?, operator.children()?)? {
                        combine_operands(operator.name, second.name, first.value(), second.value(), &mut merged)?;
                    }
                    merged.end();
                }
                merged.end();
            }
            _ => _ = merged.element(second),
        }
    }
    Some(merged.finish())
}

/// The fields of two documents side by side, if they have the same names in the same order.
fn paired<'a>(a: Doc<'a>, b: Doc<'a>) -> Option<impl Iterator<Item = (Element<'a>, Element<'a>)>> {
    a.iter().map(|field| field.name).eq(b.iter().map(|field| field.name)).then(|| a.iter().zip(b))
}

fn combine_operands(operator: &str, path: &str, older: Value, newer: Value, out: &mut Writer) -> Option<()> {
    match (operator, older, newer) {
        ("$inc", Value::Int32(a), Value::Int32(b)) => _ = out.field(path, a.checked_add(b)?),
        // Other numbers may round differently in one step than in two.
        ("$inc", ..) => return None,
        ("$push" | "$addToSet", ..) => {
            let start = out.size();
            out.begin_doc(path).begin_array("$each");
            for operand in [older, newer] {
                match operand.as_doc().filter(|doc| doc.get("$each").is_some()) {
                    None => _ = out.item(operand),
                    Some(modifiers) if modifiers.iter().count() > 1 => return None,
                    Some(modifiers) => modifiers.get("$each")?.as_array()?.values().for_each(|it| _ = out.item(it)),
                }
            }
            return (out.end().end().size() - start <= MAX_LIST_BYTES).then_some(());
        }
        _ => _ = out.field(path, newer),
    }
    Some(())
}
