//! The data of GridFS chunks, kept outside the pages in segments of a few megabytes.
//!
//! A chunk's record names a slice of a segment. Queries see a whole document all the same, and a segment is freed
//! when its last chunk goes. Each slice has a checksum of its own, so that reading a range of a file checks only the
//! chunks that it touches.

use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::SEGMENTS;
use crate::error::Result;
use crate::store::{Blob, Draft, KeyRange, Scan, SegmentId, TreeId, View};
use crate::value::{Doc, DocBuf, Value};
use crate::{bail, error};

/// The field of a chunk that a slice stands for.
pub const CHUNK_DATA: &str = "data";

/// What a slice adds to a chunk's record, and what its checksum adds to that.
const SLICE_BYTES: i64 = 20;
const CHECKSUM_BYTES: i64 = 8;

#[derive(Clone, Copy)]
pub struct Slice {
    pub segment: SegmentId,
    pub offset: u32,
    pub len: u32,
    /// Release 0.1.0 stored none.
    pub checksum: Option<u64>,
}

impl Slice {
    /// The slice that holds `bytes` at `offset`.
    pub(super) fn new(segment: SegmentId, offset: usize, bytes: &[u8]) -> Slice {
        Slice { segment, offset: offset as u32, len: bytes.len() as u32, checksum: Some(xxh3_64(bytes)) }
    }

    pub(super) fn read(bytes: &[u8]) -> Option<Slice> {
        let (segment, numbers) = bytes.split_first_chunk()?;
        let (offset, checksum, len) = read_numbers(numbers)?;
        Some(Slice { segment: SegmentId(*segment), offset, len, checksum })
    }

    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&self.segment.0[..], &write_numbers(self.offset, self.checksum, self.len)].concat()
    }

    /// This slice of its segment.
    pub fn of(self, segment: &dyn Blob) -> Result<Rc<dyn Blob>> {
        let end = (self.offset as usize).checked_add(self.len as usize).filter(|end| *end <= segment.size());
        let end = end.ok_or_else(|| error!(DataCorruption, "stored data is damaged: a file segment is too short"))?;
        Ok(segment.slice(self.offset as usize..end))
    }

    /// The bytes of this slice of its segment, provided that they match the checksum.
    pub async fn read_from(self, segment: &dyn Blob) -> Result<Vec<u8>> {
        let bytes = self.of(segment)?.read().await?;
        if bytes.len() != self.len as usize || self.checksum.is_some_and(|checksum| checksum != xxh3_64(&bytes)) {
            bail!(DataCorruption, "stored data is damaged: a file segment fails its checksum");
        }
        Ok(bytes)
    }

    pub(super) async fn fill(self, chunk: Doc<'_>, view: &View, tree: TreeId) -> Result<DocBuf> {
        let segments = view.segments(tree, &[self.segment]).await?;
        let bytes = self.read_from(&*segments[0]).await.map_err(|error| view.explain(tree, error))?;
        Ok(with_data(chunk, &bytes))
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

/// The layout of a slice's numbers and of a tally. Release 0.1.0 reads only the first and the last four bytes, so
/// the number that was added later lies between them.
fn write_numbers(first: u32, middle: Option<u64>, last: u32) -> Vec<u8> {
    let mut bytes = first.to_le_bytes().to_vec();
    bytes.extend(middle.map(u64::to_le_bytes).iter().flatten());
    bytes.extend(last.to_le_bytes());
    bytes
}

fn read_numbers(bytes: &[u8]) -> Option<(u32, Option<u64>, u32)> {
    let (first, rest) = bytes.split_first_chunk()?;
    let (middle, last) = rest.split_last_chunk()?;
    Some((u32::from_le_bytes(*first), middle.first_chunk().copied().map(u64::from_le_bytes), u32::from_le_bytes(*last)))
}

/// Counts a chunk in or out of its segment's tally of chunks, checksums and bytes.
pub(super) async fn count(draft: &mut Draft, tree: TreeId, slice: Slice, adding: bool) -> Result<()> {
    let key = [&tree.0.to_be_bytes()[..], &slice.segment.0].concat();
    let tally = draft.get(SEGMENTS, &key).await?.and_then(|entry| read_numbers(entry.value()));
    let (chunks, _, bytes) = tally.unwrap_or_default();
    let (chunks, bytes) = match adding {
        true => (chunks.saturating_add(1), bytes.saturating_add(slice.len)),
        false => (chunks.saturating_sub(1), bytes.saturating_sub(slice.len)),
    };
    if chunks == 0 {
        draft.free_segment(tree, slice.segment);
        return draft.delete(SEGMENTS, &key).await.map(drop);
    }
    // The chunks of a segment were stored together, so either all have a checksum or none has.
    let checksums = slice.checksum.map(|_| chunks.into());
    draft.put(SEGMENTS, &key, &write_numbers(chunks, checksums, bytes)).await
}

fn tallies(tree: TreeId) -> KeyRange {
    KeyRange::starting_with(&tree.0.to_be_bytes())
}

/// How much larger the documents of a tree are than their records.
pub(super) async fn outside_bytes(view: &View, tree: TreeId) -> Result<i64> {
    let (mut scan, mut total) = (Scan::new(SEGMENTS, tallies(tree), false), 0);
    while let Some(run) = scan.next(view).await? {
        for (chunks, checksums, bytes) in run.entries().filter_map(|(_, tally)| read_numbers(tally)) {
            let checksums = checksums.unwrap_or(0).min(chunks.into()) as i64;
            total += i64::from(bytes) - SLICE_BYTES * i64::from(chunks) - CHECKSUM_BYTES * checksums;
        }
    }
    Ok(total)
}

/// For a tree that is being dropped, which takes the segments themselves with it.
pub(super) async fn forget(draft: &mut Draft, tree: TreeId) -> Result<()> {
    draft.clear(SEGMENTS, tallies(tree)).await
}
