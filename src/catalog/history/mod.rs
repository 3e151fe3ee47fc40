//! The history of changes that change streams read.
//!
//! It is kept for a collection from the first time that anyone watches it, by every tab, in the same commit as the
//! change. Events are numbered without gaps, and the oldest leave when the history outgrows its limit. Two kinds
//! stay beyond that limit: those that an open stream in any tab has yet to read, and those of the commit that is adding
//! them, which no stream has had a chance to read.

mod describe;

use std::rc::Rc;

use super::{Collection, HISTORY, SETTINGS};
use crate::error::Result;
use crate::store::{Draft, KeyRange, Pin, Scan, Store, View};
use crate::value::{Doc, DocBuf, Value, Writer};

const KEPT_BYTES: u64 = 64 << 20;

/// Trimming asks the other tabs where their streams are, so it is done only each time that this much has been added.
const TRIM_STEP_BYTES: u64 = 2 << 20;

/// Past this, even unread events leave. It is about the size of MongoDB's smallest oplog.
const MAX_BYTES: u64 = 1 << 30;

/// How long after the last change an overgrown history is trimmed, if no further write has done it.
pub const TRIM_AFTER_MILLIS: i64 = 10 * 60_000;

/// In the settings tree. After it comes a collection's name, or nothing for the whole database.
const WATCHED: &str = "watched:";
const HISTORY_ID: &[u8] = b"historyId";

/// One document's change.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Insert(Doc<'a>),
    Update { old: Doc<'a>, new: Doc<'a> },
    Replace { old: Doc<'a>, new: Doc<'a> },
    Delete(Doc<'a>),
}

impl<'a> Change<'a> {
    /// The document before and after.
    pub fn docs(self) -> [Option<Doc<'a>>; 2] {
        match self {
            Change::Insert(new) => [None, Some(new)],
            Change::Update { old, new } | Change::Replace { old, new } => [Some(old), Some(new)],
            Change::Delete(old) => [Some(old), None],
        }
    }

    pub fn id(self) -> Value<'a> {
        self.docs().into_iter().flatten().find_map(|doc| doc.get("_id")).unwrap_or(Value::Null)
    }
}

async fn number_under(view: &View, key: &[u8]) -> Result<Option<u64>> {
    Ok(view.get(SETTINGS, key).await?.and_then(|entry| Some(u64::from_be_bytes(*entry.value().first_chunk()?))))
}

/// The event after which every change to `collection` was kept, or to any collection for the empty name.
pub async fn kept_since(view: &View, collection: &str) -> Result<Option<u64>> {
    let mut since = None;
    if view.count(SETTINGS) > 0 {
        for name in ["", collection] {
            since = since.into_iter().chain(number_under(view, [WATCHED, name].concat().as_bytes()).await?).min();
        }
    }
    Ok(since)
}

/// Tells one history's event numbers from another's. `None` while none is kept.
pub async fn id(view: &View) -> Result<Option<u64>> {
    number_under(view, HISTORY_ID).await
}

/// Starts keeping the changes to `collection`, unless they are kept already.
pub async fn keep(draft: &mut Draft, collection: &str) -> Result<()> {
    if kept_since(draft, collection).await?.is_some() {
        return Ok(());
    }
    if id(draft).await?.is_none() {
        let id = draft.host().random();
        draft.put(SETTINGS, HISTORY_ID, &id.to_be_bytes()).await?;
    }
    // An empty event, so that a token from before this moment cannot pass for one from after it.
    append(draft, Doc::EMPTY).await?;
    let since = latest(draft);
    draft.put(SETTINGS, [WATCHED, collection].concat().as_bytes(), &since.to_be_bytes()).await
}

/// Stops keeping any history, and deletes it.
pub async fn forget(draft: &mut Draft) -> Result<()> {
    draft.delete(SETTINGS, HISTORY_ID).await?;
    draft.clear(SETTINGS, KeyRange::starting_with(WATCHED.as_bytes())).await?;
    draft.clear(HISTORY, KeyRange::default()).await
}

/// The number of the newest event.
pub fn latest(view: &View) -> u64 {
    view.sequence(HISTORY)
}

/// The events after `number`, keyed by their big-endian numbers; `None` if some of them have left.
pub fn after(view: &View, number: u64) -> Option<Scan> {
    let is_whole = latest(view).checked_sub(number)? <= view.count(HISTORY);
    is_whole.then(|| Scan::new(HISTORY, KeyRange { start: (number + 1).to_be_bytes().to_vec(), end: None }, false))
}

/// Keeps the events after `number` for as long as the result lasts.
pub fn pin(store: &Store, number: u64) -> Rc<Pin> {
    store.pin_position(HISTORY, number)
}

pub fn is_overgrown(view: &View) -> bool {
    view.bytes(HISTORY) >= KEPT_BYTES + TRIM_STEP_BYTES
}

/// When the history should next be trimmed without a write, if it needs to be.
pub async fn next_trim(view: &View) -> Result<Option<i64>> {
    if !is_overgrown(view) {
        return Ok(None);
    }
    let newest = view.get(HISTORY, &latest(view).to_be_bytes()).await?;
    Ok(Some(match newest.as_ref().and_then(|event| Doc::trusted(event.value()).get("wallTime")) {
        Some(Value::Date(time)) => time.saturating_add(TRIM_AFTER_MILLIS),
        _ => 0,
    }))
}

async fn append(draft: &mut Draft, event: Doc<'_>) -> Result<()> {
    let (number, steps_before) = (draft.next_in_sequence(HISTORY), draft.bytes(HISTORY) / TRIM_STEP_BYTES);
    draft.put(HISTORY, &number.to_be_bytes(), event.bytes()).await?;
    if is_overgrown(draft) && (draft.bytes(HISTORY) / TRIM_STEP_BYTES > steps_before || draft.is_out_of_room()) {
        Box::pin(trim(draft)).await?;
    }
    Ok(())
}

/// Deletes the oldest events, down to the limit or to the first that must stay.
pub async fn trim(draft: &mut Draft) -> Result<()> {
    let last_unneeded = match draft.is_out_of_room() {
        true => u64::MAX,
        false => draft.committed_sequence(HISTORY).min(draft.pinned_position(HISTORY).await.unwrap_or(u64::MAX)),
    };
    while draft.bytes(HISTORY) > KEPT_BYTES {
        let oldest = latest(draft) + 1 - draft.count(HISTORY);
        let must_stay = oldest > last_unneeded && draft.bytes(HISTORY) <= MAX_BYTES;
        if must_stay || !draft.delete(HISTORY, &oldest.to_be_bytes()).await? {
            break;
        }
        draft.pace(1).await?;
    }
    Ok(())
}

fn event(view: &View, operation: &str, collection: Option<&Collection>, details: &dyn Fn(&mut Writer)) -> DocBuf {
    DocBuf::build(|event| {
        event.field("operationType", operation).field("wallTime", Value::Date(view.host().now()));
        if let Some(collection) = collection {
            event.field("coll", collection.name.as_str()).field("collectionUUID", collection.uuid());
        }
        details(event);
    })
}

/// Records something that happened to a whole collection, or to the database, if anyone watches it.
/// `other` is a second collection whose watchers it concerns.
pub async fn record(
    draft: &mut Draft,
    operation: &str,
    collection: Option<&Collection>,
    other: Option<&str>,
    details: &dyn Fn(&mut Writer),
) -> Result<()> {
    for name in [Some(collection.map_or("", |collection| &collection.name)), other].into_iter().flatten() {
        if kept_since(draft, name).await?.is_some() && !name.starts_with("system.") {
            return append(draft, event(draft, operation, collection, details).as_doc()).await;
        }
    }
    Ok(())
}

/// The caller has checked that the collection is watched.
pub(super) async fn record_change(draft: &mut Draft, collection: &Collection, change: Change<'_>) -> Result<()> {
    let operation = match change {
        Change::Insert(_) => "insert",
        Change::Update { .. } => "update",
        Change::Replace { .. } => "replace",
        Change::Delete(_) => "delete",
    };
    let (keeps_images, [old, new]) = (collection.settings.keeps_images, change.docs());
    let event = event(draft, operation, Some(collection), &|event| {
        event.begin_doc("documentKey").field("_id", change.id()).end();
        if let Change::Update { old, new } = change {
            describe::update(old, new, event);
        }
        if let Some(new) = new.filter(|_| keeps_images || operation != "update") {
            event.field("fullDocument", new);
        }
        if let Some(old) = old.filter(|_| keeps_images) {
            event.field("fullDocumentBeforeChange", old);
        }
    });
    append(draft, event.as_doc()).await
}
