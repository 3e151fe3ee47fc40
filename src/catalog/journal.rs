//! A transaction's write set: the changes that it made to its own copy, to be made again on the newest state.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_128;

use super::history::Change;
use super::outbox::Intent;
use super::{Collection, CollectionWriter, Record};
use crate::value::{DocBuf, ValueBuf};

/// What a document was when the transaction changed it. If it is something else at commit, someone else changed it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version(u128);

impl Version {
    pub fn of(record: Record) -> Version {
        // A chunk whose data lies in a segment cannot have been changed: any change brings the data into its record.
        Version(if record.slice.is_some() { 0 } else { xxh3_128(record.doc.bytes()) })
    }
}

pub struct Written {
    /// As the transaction saw it.
    pub collection: Rc<Collection>,
    /// The `_id` and version of the document that was there. `None` for an insert.
    pub old: Option<(ValueBuf, Version)>,
    /// `None` for a delete.
    pub new: Option<DocBuf>,
    pub is_replacement: bool,
    pub skips_validation: bool,
    /// It stays out of the outbox, although its collection is synced.
    pub is_local: bool,
    /// For the outbox: the statement that made the change.
    pub intent: Option<Rc<Intent>>,
}

impl Written {
    pub(super) fn new(writer: &CollectionWriter, change: Change, old: Option<Record>) -> Written {
        Written {
            collection: writer.collection.clone(),
            old: old.map(|old| (ValueBuf::new(change.id()), Version::of(old))),
            new: change.docs()[1].map(|new| new.to_buf()),
            is_replacement: matches!(change, Change::Replace { .. }),
            skips_validation: writer.skips_validation,
            is_local: writer.collection.is_synced && !writer.is_sent,
            intent: writer.intent.clone(),
        }
    }
}
