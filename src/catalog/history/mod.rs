//! The history of changes that change streams read.
//!
//! It is kept for a collection from the first time that anyone watches it, by every tab, in the same commit as the
//! change. Events are numbered without gaps, and the oldest leave when the history outgrows its limit.

mod describe;

use super::{Collection, HISTORY, SETTINGS};
use crate::error::Result;
use crate::store::{Draft, KeyRange, Scan, View};
use crate::value::{Doc, DocBuf, Value, Writer};

const MAX_BYTES: u64 = 64 << 20;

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

async fn append(draft: &mut Draft, event: Doc<'_>) -> Result<()> {
    let number = draft.next_in_sequence(HISTORY);
    draft.put(HISTORY, &number.to_be_bytes(), event.bytes()).await?;
    while draft.bytes(HISTORY) > MAX_BYTES
        && draft.delete(HISTORY, &(number + 1 - draft.count(HISTORY)).to_be_bytes()).await?
    {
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
