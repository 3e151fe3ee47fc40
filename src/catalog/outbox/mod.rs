//! The writes to synced collections that the server has not confirmed, in their order.
//!
//! Every tab adds to it in the same commit as the data. A document with such writes also has a base: the version that
//! the server last confirmed. What the app reads is always that base with the writes replayed on it.

mod operators;

pub use operators::{intent, replay};

use super::history::Change;
use super::{BASES, OUTBOX};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::store::{Draft, Scan, View};
use crate::value::{Collation, Doc, DocBuf, Value, Writer, key};

/// A transaction goes to the server in one request, and there becomes one transaction again.
const MAX_TRANSACTION_WRITES: u64 = 5000;
const MAX_TRANSACTION_BYTES: u64 = 40 << 20;

/// The number of the newest write.
pub fn latest(view: &View) -> u64 {
    view.sequence(OUTBOX)
}

/// The number before the oldest write that is still here. Counting would not do, since damage can leave gaps.
pub async fn confirmed(view: &View) -> Result<u64> {
    let oldest = Scan::all(OUTBOX).first_key(view).await?;
    Ok(oldest.map_or(latest(view), |key| number_ending(&key).saturating_sub(1)))
}

/// From a key of the outbox, or from one that follows a base.
pub fn number_ending(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |number| u64::from_be_bytes(*number))
}

/// A write that damage has taken comes back as one that the server rejects, so that the later ones go on.
pub async fn entry_or_blank(view: &View, number: u64) -> Result<DocBuf> {
    let blank = || DocBuf::build(|write| _ = write.field("c", "").field("id", Value::Null).field("stamp", 0));
    Ok(entry(view, number).await?.unwrap_or_else(blank))
}

pub async fn entry(view: &View, number: u64) -> Result<Option<DocBuf>> {
    Ok(view.get(OUTBOX, &number.to_be_bytes()).await?.map(|entry| Doc::trusted(entry.value()).to_buf()))
}

/// Names a document in sync's trees.
pub fn document_key(collection: &str, id: Value) -> Vec<u8> {
    [collection.into(), id].map(|part| key::of(part, Collation::BINARY)).concat()
}

/// Adds a write that has no document to rebase.
pub async fn append(draft: &mut Draft, collection: &str, id: Value<'_>, details: &dyn Fn(&mut Writer)) -> Result<u64> {
    // A copy of this database would use the same numbers, but not the same stamps.
    let stamp = draft.host().random() as i32;
    let entry = DocBuf::build(|entry| details(entry.field("c", collection).field("id", id).field("stamp", stamp)));
    let number = draft.next_in_sequence(OUTBOX);
    draft.put(OUTBOX, &number.to_be_bytes(), entry.as_doc().bytes()).await.map(|()| number)
}

/// Adds a write to a document that was `old`.
pub async fn add(
    draft: &mut Draft,
    collection: &str,
    id: Value<'_>,
    old: Option<Doc<'_>>,
    details: &dyn Fn(&mut Writer),
) -> Result<()> {
    let (number, mut key) = (append(draft, collection, id, details).await?, document_key(collection, id));
    if draft.get(BASES, &key).await?.is_none() {
        draft.put(BASES, &key, old.map_or(&[], Doc::bytes)).await?;
    }
    key.extend(number.to_be_bytes());
    draft.put(BASES, &key, &[]).await
}

/// What the server is to do for `change`. Operators are sent only if replaying them gives the very same document.
pub(super) fn describe(change: Change, intent: Option<Doc>, context: &Context, out: &mut Writer) {
    match (change, intent) {
        (Change::Insert(new), _) => out.field("insert", new).extend(intent.unwrap_or(Doc::EMPTY)),
        (Change::Update { old, new }, Some(intent))
            if replay(intent, Some(old), context).is_some_and(|it| it.as_doc().bytes() == new.bytes()) =>
        {
            out.extend(intent)
        }
        (Change::Update { old, new } | Change::Replace { old, new }, _) => out.field("replace", new).field("base", old),
        (Change::Delete(_), _) => out.field("delete", true),
    };
}

/// Where the outbox ended when a transaction began to commit.
pub struct Mark {
    latest: u64,
    bytes: u64,
}

impl Mark {
    pub fn new(view: &View) -> Mark {
        Mark { latest: latest(view), bytes: view.bytes(OUTBOX) }
    }

    /// Makes the writes since the mark one unit, which the server takes whole or not at all.
    pub async fn join(self, draft: &mut Draft) -> Result<()> {
        let (span, first) = (latest(draft) - self.latest, self.latest + 1);
        if span > MAX_TRANSACTION_WRITES || draft.bytes(OUTBOX) - self.bytes > MAX_TRANSACTION_BYTES {
            bail!(TransactionTooLargeForCache, "a transaction may make 5,000 synced writes, of 40 MB in all; split it");
        }
        let Some(entry) = entry(draft, first).await? else { return Ok(()) };
        let entry = DocBuf::build(|joined| _ = joined.extend(entry.as_doc()).field("span", span));
        draft.put(OUTBOX, &first.to_be_bytes(), entry.as_doc().bytes()).await
    }
}
