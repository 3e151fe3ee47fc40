//! The data of GridFS chunks, kept outside the pages in segments of a few megabytes.
//!
//! A chunk's record names a slice of a segment. Queries see a whole document all the same, and a segment is freed
//! when its last chunk goes.

use std::rc::Rc;

use super::SEGMENTS;
use crate::error;
use crate::error::Result;
use crate::store::{Blob, Draft, KeyRange, Scan, SegmentId, TreeId, View};
use crate::value::{Doc, DocBuf, Value};

/// The field of a chunk that a slice stands for.
pub const CHUNK_DATA: &str = "data";

#[derive(Clone, Copy)]
pub struct Slice {
    pub segment: SegmentId,
    pub offset: u32,
    pub len: u32,
}

impl Slice {
    pub(super) fn read(bytes: &[u8]) -> Option<Slice> {
        let (segment, numbers) = bytes.split_first_chunk()?;
        let [offset, len] = read_pair(numbers)?;
        Some(Slice { segment: SegmentId(*segment), offset, len })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&self.segment.0[..], &pair(self.offset, self.len)].concat()
    }

    /// This slice of its segment.
    pub fn of(self, segment: &dyn Blob) -> Result<Rc<dyn Blob>> {
        let end = (self.offset as usize).checked_add(self.len as usize).filter(|end| *end <= segment.size());
        let end = end.ok_or_else(|| error!(DataCorruption, "stored data is damaged: a file segment is too short"))?;
        Ok(segment.slice(self.offset as usize..end))
    }

    pub(super) async fn fill(self, chunk: Doc<'_>, view: &View, tree: TreeId) -> Result<DocBuf> {
        let segments = view.segments(tree, &[self.segment]).await?;
        Ok(with_data(chunk, &self.of(&*segments[0])?.read().await?))
    }
}

pub(super) fn with_data(chunk: Doc, bytes: &[u8]) -> DocBuf {
    DocBuf::build(|whole| {
        for element in chunk {
            match element.name {
                CHUNK_DATA => whole.field(CHUNK_DATA, Value::Binary { subtype: 0, bytes }),
                _ => whole.element(element),
            };
        }
    })
}

fn pair(first: u32, second: u32) -> Vec<u8> {
    [first.to_le_bytes(), second.to_le_bytes()].concat()
}

fn read_pair(bytes: &[u8]) -> Option<[u32; 2]> {
    Some([*bytes.first_chunk()?, *bytes.last_chunk()?].map(u32::from_le_bytes))
}

/// Counts a chunk in or out of its segment's tally of chunks and bytes.
pub(super) async fn count(draft: &mut Draft, tree: TreeId, slice: Slice, adding: bool) -> Result<()> {
    let key = [&tree.0.to_be_bytes()[..], &slice.segment.0].concat();
    let [chunks, bytes] = draft.get(SEGMENTS, &key).await?.and_then(|entry| read_pair(entry.value())).unwrap_or([0, 0]);
    if adding {
        draft.put(SEGMENTS, &key, &pair(chunks + 1, bytes + slice.len)).await
    } else if chunks > 1 {
        draft.put(SEGMENTS, &key, &pair(chunks - 1, bytes.saturating_sub(slice.len))).await
    } else {
        draft.free_segment(tree, slice.segment);
        draft.delete(SEGMENTS, &key).await.map(drop)
    }
}

fn tallies(tree: TreeId) -> KeyRange {
    KeyRange::starting_with(&tree.0.to_be_bytes())
}

/// How much larger the documents of a tree are than their records.
pub(super) async fn outside_bytes(view: &View, tree: TreeId) -> Result<i64> {
    let (mut scan, mut total) = (Scan::new(SEGMENTS, tallies(tree), false), 0);
    while let Some(run) = scan.next(view).await? {
        let extra = |[chunks, bytes]: [u32; 2]| i64::from(bytes) - 20 * i64::from(chunks);
        total += run.entries().filter_map(|(_, tally)| read_pair(tally)).map(extra).sum::<i64>();
    }
    Ok(total)
}

/// For a tree that is being dropped, which takes the segments themselves with it.
pub(super) async fn forget(draft: &mut Draft, tree: TreeId) -> Result<()> {
    draft.clear(SEGMENTS, tallies(tree)).await
}
