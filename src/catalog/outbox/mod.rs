//! The writes to synced collections that the server has not confirmed, in their order.
//!
//! Every tab adds to it in the same commit as the data. A document with such writes also has a base: the version that
//! the server last confirmed. What the app reads is always that base with the writes replayed on it.

mod guard;
mod intent;
mod merge;
mod replay;

pub(super) use intent::describe;
pub use intent::{Intent, is_sliced};
pub use merge::{merge, seal, seal_all};
pub use replay::{perform, replay};

use std::ops::Range;

use super::{BASES, DOWNLOADS, OUTBOX, Record, RecordId, SYNC_STATE};
use crate::bail;
use crate::error::Result;
use crate::store::{Draft, KeyRange, Scan, TreeId, View};
use crate::value::{Collation, Doc, DocBuf, Value, Writer, key};

/// A transaction goes to the server in one request, and there becomes one transaction again.
const MAX_TRANSACTION_WRITES: u64 = 5000;
const MAX_TRANSACTION_BYTES: u64 = 40 << 20;

/// What the tree of sync's state may hold about one document.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Note {
    /// A file that the server rejected, and so has no chunks of: `{ c, tree, records }`, where they are here.
    RejectedFile = b'f',
    /// The number of its last write, while a later one may be merged with that.
    Mergeable = b'm',
    /// The number of the rejection that stands for a server's document which cannot be stored.
    Unreadable = b'r',
}

impl Note {
    pub fn key(self, document_key: &[u8]) -> Vec<u8> {
        [&[self as u8], document_key].concat()
    }
}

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

/// The collection and id that an entry of sync's trees is about.
pub fn subject(entry: Doc<'_>) -> (&str, Value<'_>) {
    (entry.get("c").and_then(|name| name.as_str()).unwrap_or_default(), entry.get("id").unwrap_or(Value::Null))
}

/// By this the server tells whether a document is still the one that a write was made on.
pub fn digest(doc: Doc) -> i64 {
    (doc.bytes().len() as i64) << 32 | i64::from(crc32fast::hash(doc.bytes()))
}

/// The keys that are a document's key and then one of these numbers.
pub fn numbered(key: &[u8], numbers: Range<u64>) -> KeyRange {
    let [start, end] = [numbers.start, numbers.end].map(|number| [key, &number.to_be_bytes()].concat());
    KeyRange { start, end: Some(end) }
}

/// Which of these numbers are those of a document's writes.
pub async fn pending(view: &View, key: &[u8], among: Range<u64>) -> Result<Vec<u64>> {
    let (mut scan, mut numbers) = (Scan::new(BASES, numbered(key, among), false), Vec::new());
    while let Some(run) = scan.next(view).await? {
        numbers.extend(run.entries().map(|(entry, _)| number_ending(entry)));
        view.pace(run.len()).await?;
    }
    Ok(numbers)
}

/// The fields that name a write's document, its stamp and its transaction.
pub fn envelope(write: Doc) -> Writer {
    let mut entry = Writer::new();
    ["c", "id", "stamp", "span"].iter().filter_map(|name| write.element(name)).for_each(|it| _ = entry.element(it));
    entry
}

/// Gives a write another meaning.
pub async fn rewrite(draft: &mut Draft, number: u64, write: Doc<'_>, details: &dyn Fn(&mut Writer)) -> Result<()> {
    let mut entry = envelope(write);
    details(&mut entry);
    draft.put(OUTBOX, &number.to_be_bytes(), entry.finish().as_doc().bytes()).await
}

/// Adds a field to a write, unless it has one of that name.
pub async fn annotate(draft: &mut Draft, number: u64, name: &str, value: Value<'_>) -> Result<()> {
    let Some(write) = entry(draft, number).await?.filter(|it| it.as_doc().get(name).is_none()) else { return Ok(()) };
    let write = DocBuf::build(|longer| _ = longer.extend(write.as_doc()).field(name, value));
    draft.put(OUTBOX, &number.to_be_bytes(), write.as_doc().bytes()).await
}

/// Whether this instance of the engine made a write. Any other may be older than a copy of the database, and so may
/// have been sent by the original.
pub fn is_fresh(view: &View, write: Doc) -> bool {
    matches!(write.get("stamp"), Some(Value::Int32(stamp)) if (stamp >> 16) as i16 == view.instance() as i16)
}

/// Adds a write that has no document to rebase.
pub async fn append(draft: &mut Draft, collection: &str, id: Value<'_>, details: &dyn Fn(&mut Writer)) -> Result<u64> {
    // A copy of this database would use the same numbers, but not the same stamps.
    let stamp = i32::from(draft.instance() as i16) << 16 | i32::from(draft.host().random() as u16);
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
) -> Result<u64> {
    let (number, mut key) = (append(draft, collection, id, details).await?, document_key(collection, id));
    if draft.get(BASES, &key).await?.is_none() {
        draft.put(BASES, &key, old.map_or(&[], Doc::bytes)).await?;
    }
    key.extend(number.to_be_bytes());
    draft.put(BASES, &key, &[]).await.map(|()| number)
}

/// Adds the insert of a document that the server may have already, which is then no conflict.
pub async fn adopt(draft: &mut Draft, collection: &str, tree: TreeId, record: Record<'_>) -> Result<u64> {
    let whole = record.assembled(draft, tree).await?;
    let doc = whole.as_ref().map_or(record.doc, DocBuf::as_doc);
    let details = |write: &mut Writer| _ = write.field("insert", doc).field("adopt", true);
    let number = add(draft, collection, doc.get("_id").unwrap_or(Value::Null), None, &details).await?;
    draft.pace(4 + doc.bytes().len() / 512).await.map(|()| number)
}

/// Refuses the id of a file that the server has, although the app cannot see it before its chunks have come.
pub async fn refuse_awaited_file(view: &View, files: &str, id: Value<'_>) -> Result<()> {
    if view.has_prefix(DOWNLOADS, &document_key(files, id)).await? {
        bail!(DuplicateKey, "E11000 duplicate key error: a file with the id {id} is being downloaded");
    }
    Ok(())
}

/// Before a rejected file is inserted again: adds its chunks again, which the server has thrown away.
pub(super) async fn resend_chunks(draft: &mut Draft, files: &str, id: Value<'_>) -> Result<()> {
    let key = Note::RejectedFile.key(&document_key(files, id));
    let Some(note) = draft.get(SYNC_STATE, &key).await?.map(|it| Doc::trusted(it.value()).to_buf()) else {
        return Ok(());
    };
    let note = note.as_doc();
    if let (Some(Value::Int64(tree)), Some(Value::Binary { bytes, .. })) = (note.get("tree"), note.get("records")) {
        let tree = TreeId(tree as u32);
        for record in bytes.chunks(RecordId::LEN) {
            if let Some(chunk) = draft.get(tree, record).await? {
                adopt(draft, subject(note).0, tree, Record::read(chunk.value())).await?;
            }
        }
    }
    draft.delete(SYNC_STATE, &key).await.map(drop)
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
        match span {
            0 => Ok(()),
            1 => merge(draft, first).await,
            _ => annotate(draft, first, "span", span.into()).await,
        }
    }
}
