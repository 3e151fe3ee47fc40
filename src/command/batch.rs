//! One reply of a cursor.

use crate::bail;
use crate::error::Result;
use crate::plan::Flow;
use crate::value::{Doc, MAX_DOCUMENT_BYTES, Writer};

/// The binding layer decodes a batch in one go, and this much takes it under ten milliseconds.
const BATCH_BYTES: usize = 1 << 20;

/// A reply whose array of documents is open.
pub struct Batch {
    out: Writer,
    pub room: u64,
    /// It ends with the document that takes it to this size.
    pub max_bytes: usize,
    pub is_empty: bool,
    /// Whether this batch or an earlier one passed over damage.
    pub is_partial: bool,
}

impl Batch {
    pub fn new(name: &str, room: u64) -> Batch {
        let mut out = Writer::reusing(Vec::with_capacity(1024));
        out.begin_doc("cursor").begin_array(name);
        Batch { out, room, max_bytes: BATCH_BYTES, is_empty: true, is_partial: false }
    }

    pub fn push(&mut self, doc: Doc) -> Result<Flow> {
        self.push_with(|out| {
            out.item(doc);
            Ok(())
        })
    }

    /// For a document that `write` adds as the next item of the array.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Flow> {
        let before = self.out.size();
        write(&mut self.out)?;
        // The slack is for the item's tag and name.
        if self.out.size() - before > MAX_DOCUMENT_BYTES + 16 {
            bail!(BSONObjectTooLarge, "a result is over the limit of 16 MiB for one document");
        }
        (self.room, self.is_empty) = (self.room.saturating_sub(1), false);
        Ok(if self.room == 0 || self.out.size() >= self.max_bytes { Flow::Enough } else { Flow::More })
    }

    pub fn finish(mut self, id: i64, namespace: &str) -> Writer {
        self.out.end();
        if self.is_partial {
            self.out.field("partialResultsReturned", true);
        }
        self.out.field("id", id).field("ns", namespace).end();
        self.out
    }
}
