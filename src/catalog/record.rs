//! A document as its collection's tree holds it.

use super::Slice;
use crate::error::Result;
use crate::store::{TreeId, View};
use crate::value::{Doc, DocBuf};

/// A document's insertion number, big-endian. It is never reused, and gives `$natural` order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordId(pub [u8; 6]);

impl RecordId {
    pub const LEN: usize = 6;

    pub fn new(number: u64) -> RecordId {
        let [_, _, id @ ..] = number.to_be_bytes();
        RecordId(id)
    }

    pub fn number(self) -> u64 {
        self.0.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    /// From a key of a collection's tree, or an entry of an index.
    #[inline]
    pub fn ending(key: &[u8]) -> RecordId {
        RecordId(key.last_chunk().copied().unwrap_or_default())
    }
}

/// BSON, followed in a GridFS chunk by where its data lies.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// With a `slice`, its `data` is empty.
    pub doc: Doc<'a>,
    pub slice: Option<Slice>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Record<'a> {
        let len = bytes.first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
        match bytes.split_at_checked(len) {
            Some((doc, rest @ [_, ..])) => Record { doc: Doc::trusted(doc), slice: Slice::read(rest) },
            _ => Record { doc: Doc::trusted(bytes), slice: None },
        }
    }

    /// The document with its data, if that lies elsewhere; `None` if `self.doc` is all of it.
    pub async fn assembled(self, view: &View, tree: TreeId) -> Result<Option<DocBuf>> {
        match self.slice {
            Some(slice) => Box::pin(slice.fill(self.doc, view, tree)).await.map(Some),
            None => Ok(None),
        }
    }
}
