//! Deleting what no revision needs any more. Every delete here is safe to repeat, and needs no fence.

use std::ops::Range;

use super::bytes::{Reader, put_varint};
use super::pager::Pager;
use super::record::{self, Address, Kind};
use super::{Batch, Key, Record, TreeId};
use crate::error::Result;

/// Issuing a delete costs tens of microseconds, so this many fit in one slice of time.
const DELETES_PER_TRANSACTION: usize = 256;

/// What one revision stopped using. Views of earlier revisions may still read it.
#[derive(Default)]
pub struct Garbage {
    pub revision: u64,
    /// Milliseconds since the Unix epoch.
    pub time: i64,
    pub trees: Vec<TreeId>,
    /// Pages and segments.
    pub records: Vec<(TreeId, Address)>,
}

impl Garbage {
    pub fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.records.is_empty()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_varint(out, self.revision);
        put_varint(out, self.time as u64);
        write_trees(out, &self.trees);
        put_varint(out, self.records.len() as u64);
        for (tree, address) in &self.records {
            put_varint(out, tree.0.into());
            address.write(out);
        }
    }

    pub fn read(reader: &mut Reader) -> Option<Garbage> {
        Some(Garbage {
            revision: reader.varint()?,
            time: reader.varint()? as i64,
            trees: read_trees(reader)?,
            records: reader.list(|reader| Some((TreeId(reader.number()?), Address::read(reader)?)))?,
        })
    }

    /// Neighbouring records share one range.
    pub fn add_ranges(&self, ranges: &mut Vec<Range<Key>>) {
        ranges.extend(self.trees.iter().map(|tree| record::tree_keys(*tree)));
        for (tree, address) in &self.records {
            let keys = address.keys(*tree);
            match ranges.last_mut() {
                Some(last) if last.end == keys.start => last.end = keys.end,
                _ => ranges.push(keys),
            }
            ranges.extend(tree.mirror().map(|mirror| address.keys(mirror)));
        }
    }
}

fn write_trees(out: &mut Vec<u8>, trees: &[TreeId]) {
    put_varint(out, trees.len() as u64);
    trees.iter().for_each(|tree| put_varint(out, tree.0.into()));
}

fn read_trees(reader: &mut Reader) -> Option<Vec<TreeId>> {
    reader.list(|reader| reader.number().map(TreeId))
}

/// Pages that were written ahead of their commit. Each such write leaves a marker, which the commit deletes; if another
/// commit takes its revision, the markers stay and show that the pages are dead.
pub struct OpenBatch {
    pub id: u64,
    /// The revision that the commit builds on.
    pub base: u64,
    pub trees: Vec<TreeId>,
}

impl OpenBatch {
    pub fn marker(&self, number: u32) -> (Key, Record) {
        let mut bytes = Vec::new();
        put_varint(&mut bytes, self.base);
        write_trees(&mut bytes, &self.trees);
        let key = [&record::open_batch_key(self.id)[..], &number.to_be_bytes()].concat();
        let (key, record) = record::seal(Kind::OpenBatch, &bytes, 0, key);
        (key, Record::Bytes(record))
    }

    fn from_marker(key: &[u8], marker: &[u8]) -> Option<OpenBatch> {
        let mut bytes = Vec::new();
        record::unseal(key, marker, &mut bytes).ok()?;
        let mut reader = Reader(&bytes);
        Some(OpenBatch { id: record::number_in(key), base: reader.varint()?, trees: read_trees(&mut reader)? })
    }

    pub fn marker_range(&self) -> Range<Key> {
        record::starting_with(record::open_batch_key(self.id))
    }

    /// The markers come last, so that deleting can be cut short anywhere.
    pub fn add_ranges(&self, markers: Range<Key>, ranges: &mut Vec<Range<Key>>) {
        let trees = self.trees.iter().copied().chain(self.trees.iter().filter_map(|tree| tree.mirror()));
        ranges.extend(trees.map(|tree| record::batch_keys(tree, self.id)));
        ranges.push(markers);
    }

    /// Adds the batches that can never be committed, given that `revision` was stored before this call.
    pub async fn add_dead(pager: &Pager, revision: u64, ranges: &mut Vec<Range<Key>>) -> Result<()> {
        for (key, marker) in pager.backend.scan(record::open_batch_keys()).await? {
            // Only this marker goes: the batch's tab may not know yet that it is dead, and write to further trees.
            if let Some(batch) = OpenBatch::from_marker(&key, &marker).filter(|batch| batch.base < revision) {
                batch.add_ranges(record::starting_with(key), ranges);
            }
        }
        Ok(())
    }
}

pub async fn delete(pager: &Pager, connection: u64, ranges: &[Range<Key>]) -> Result<()> {
    for ranges in ranges.chunks(DELETES_PER_TRANSACTION) {
        pager.write(connection, Batch { deletes: ranges.to_vec(), ..Batch::default() }).await?;
    }
    Ok(())
}
