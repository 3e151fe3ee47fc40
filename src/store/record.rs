//! Records: their keys, which hold no user data, and the envelope that compresses and checks their contents.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::bytes::{Reader, put_varint};
use super::{Key, TreeId};
use crate::error::{Error, Result};
use crate::{bail, error};

pub const FORMAT_VERSION: u8 = 1;

/// Longer contents are split into parts, because Chromium moves records over 64 KiB into files of their own.
pub const PART_BYTES: usize = 60 * 1024;

/// A root is stored twice. The parts of its second copy are numbered from here.
pub const SECOND_COPY: u32 = 1 << 31;

const HEADER_BYTES: usize = 8;
const PLAIN: u8 = 0;
const LZ4: u8 = 1;

const KEY_RECORDS: u8 = 0x01;
const RESERVE: u8 = 0x08;
const HIGH_WATER: u8 = 0x0F;
const REVISIONS: u8 = 0x10;
const OPEN_BATCHES: u8 = 0x20;
const TREES: u8 = 0x30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Log = 1,
    Root = 2,
    Leaf = 3,
    Branch = 4,
    OpenBatch = 5,
    Reserve = 6,
    Key = 7,
    HighWater = 8,
}

/// Where a page or segment lies within its tree: `parts` records numbered from `first`, written by one commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub batch: u64,
    pub first: u32,
    pub parts: u32,
}

impl Address {
    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.batch.to_be_bytes());
        put_varint(out, self.first.into());
        put_varint(out, self.parts.into());
    }

    pub fn read(reader: &mut Reader) -> Option<Address> {
        let address = Address { batch: reader.fixed()?, first: reader.number()?, parts: reader.number()? };
        // No page comes near 4,096 parts.
        address.first.checked_add(address.parts).filter(|_| (1..=4096).contains(&address.parts)).map(|_| address)
    }

    pub fn key(self, tree: TreeId, part: u32) -> Key {
        [&tree_prefix(tree)[..], &self.batch.to_be_bytes(), &(self.first + part).to_be_bytes()].concat()
    }

    pub fn keys(self, tree: TreeId) -> Range<Key> {
        self.key(tree, 0)..self.key(tree, self.parts)
    }
}

/// Names a blob that is stored beside a tree's pages, and dropped with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentId(pub [u8; 12]);

impl SegmentId {
    pub(super) fn new(address: Address) -> Self {
        let mut id = [0; 12];
        id[..8].copy_from_slice(&address.batch.to_be_bytes());
        id[8..].copy_from_slice(&address.first.to_be_bytes());
        SegmentId(id)
    }

    pub(super) fn address(self) -> Address {
        let [batch @ .., a, b, c, d] = self.0;
        Address {
            batch: u64::from_be_bytes(batch),
            first: u32::from_be_bytes([a, b, c, d]).min(u32::MAX - 1),
            parts: 1,
        }
    }
}

fn tree_prefix(tree: TreeId) -> Key {
    [&[TREES][..], &tree.0.to_be_bytes()].concat()
}

pub fn tree_keys(tree: TreeId) -> Range<Key> {
    starting_with(tree_prefix(tree))
}

pub fn batch_keys(tree: TreeId, batch: u64) -> Range<Key> {
    Address { batch, first: 0, parts: u32::MAX }.keys(tree)
}

pub fn open_batch_key(batch: u64) -> Key {
    [&[OPEN_BATCHES][..], &batch.to_be_bytes()].concat()
}

pub fn open_batch_keys() -> Range<Key> {
    starting_with(vec![OPEN_BATCHES])
}

pub fn key_record_key(generation: u64) -> Key {
    [&[KEY_RECORDS][..], &generation.to_be_bytes()].concat()
}

/// The parts of the reserve from this one on.
pub fn reserve_keys(first: u32) -> Range<Key> {
    [&[RESERVE][..], &first.to_be_bytes()].concat()..vec![RESERVE + 1]
}

/// It lies just before the revisions, so that opening reads both with one scan.
pub fn high_water_key() -> Key {
    vec![HIGH_WATER]
}

pub fn revision_key(revision: u64, part: u32) -> Key {
    [&[REVISIONS][..], &revision.to_be_bytes(), &part.to_be_bytes()].concat()
}

pub fn revision_keys(revisions: Range<u64>) -> Range<Key> {
    revision_key(revisions.start, 0)..revision_key(revisions.end, 0)
}

/// The revision or batch that a key names.
pub fn number_in(key: &[u8]) -> u64 {
    key.get(1..).and_then(|rest| Reader(rest).fixed()).unwrap_or(0)
}

/// Holds for keys of the lengths that we use.
pub fn starting_with(prefix: Key) -> Range<Key> {
    let end = [&prefix[..], &[0xFF; 17]].concat();
    prefix..end
}

pub fn part_count(contents: &[u8]) -> u32 {
    contents.len().div_ceil(PART_BYTES).max(1) as u32
}

/// One of the [`part_count`] records that hold `contents`.
pub fn seal(kind: Kind, contents: &[u8], part: u32, key: Key) -> (Key, Vec<u8>) {
    let start = part as usize * PART_BYTES;
    let plain = &contents[start..contents.len().min(start + PART_BYTES)];
    let is_last = part + 1 == part_count(contents);
    let mut record = vec![0; HEADER_BYTES + lz4_flex::block::get_maximum_output_size(plain.len())];
    let compressed = lz4_flex::block::compress_into(plain, &mut record[HEADER_BYTES..]);
    let codec = match compressed.ok().filter(|&len| len < plain.len()) {
        Some(len) => {
            record.truncate(HEADER_BYTES + len);
            LZ4
        }
        None => {
            record.truncate(HEADER_BYTES);
            record.extend_from_slice(plain);
            PLAIN
        }
    };
    record[..4].copy_from_slice(&[FORMAT_VERSION, kind as u8, codec, is_last.into()]);
    record[4..HEADER_BYTES].copy_from_slice(&(plain.len() as u32).to_le_bytes());
    record.extend_from_slice(&checksum(&key, &record).to_le_bytes());
    record.shrink_to_fit();
    (key, record)
}

/// Checks one record and appends its contents to `out`. Gives its kind, and whether it is the last part.
pub fn unseal(key: &[u8], record: &[u8], out: &mut Vec<u8>) -> Result<(Kind, bool)> {
    let checked = record.split_last_chunk().filter(|(rest, sum)| checksum(key, rest) == u64::from_le_bytes(**sum));
    let Some(([version, kind, codec, is_last, a, b, c, d, payload @ ..], _)) = checked else {
        return Err(damaged("a record fails its checksum"));
    };
    if *version != FORMAT_VERSION {
        return Err(newer_format(format_args!("format {version}")));
    }
    let kinds =
        [Kind::Log, Kind::Root, Kind::Leaf, Kind::Branch, Kind::OpenBatch, Kind::Reserve, Kind::Key, Kind::HighWater];
    let kind = kinds.into_iter().find(|known| *known as u8 == *kind).ok_or_else(|| damaged("a record has no kind"))?;
    let len = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
    match *codec {
        PLAIN => out.extend_from_slice(payload),
        LZ4 if len <= PART_BYTES => {
            let start = out.len();
            out.resize(start + len, 0);
            if lz4_flex::block::decompress_into(payload, &mut out[start..]).ok() != Some(len) {
                return Err(damaged("a record does not decompress"));
            }
        }
        _ => bail!(UnsupportedFormat, "this database uses codec {codec}, which this release cannot read"),
    }
    Ok((kind, *is_last == 1))
}

/// It covers the key, so that a record under the wrong key is caught too.
fn checksum(key: &[u8], record: &[u8]) -> u64 {
    xxh3_64(key) ^ xxh3_64(record)
}

pub fn damaged(what: &str) -> Error {
    error!(DataCorruption, "stored data is damaged: {what}")
}

pub fn newer_format(what: std::fmt::Arguments) -> Error {
    error!(UnsupportedFormat, "this database uses {what}, from a newer satcheldb; it was left untouched. Upgrade")
}
