//! Deleting what no revision needs any more. Every delete here is safe to repeat, and needs no fence.

use std::ops::Range;

use super::bytes::{Reader, put_counted, put_varint};
use super::pager::Pager;
use super::record::{self, Address, Kind};
use super::{Batch, Key, Record, TreeId, View};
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
    /// Only for a staged draft, whose pages outlive other commits.
    pub guard: Option<Guard>,
}

/// A staged batch can be committed only while the value under `key` in `tree` starts with `claim`.
pub struct Guard {
    pub tree: TreeId,
    pub key: Vec<u8>,
    pub claim: Vec<u8>,
}

/// In place of the base of a batch with a guard. Releases that know no guards then leave the batch alone.
const GUARDED: u64 = u64::MAX;

pub fn marker_range(batch: u64) -> Range<Key> {
    record::starting_with(record::open_batch_key(batch))
}

impl OpenBatch {
    pub fn marker(&self, number: u32) -> (Key, Record) {
        let mut bytes = Vec::new();
        put_varint(&mut bytes, if self.guard.is_some() { GUARDED } else { self.base });
        write_trees(&mut bytes, &self.trees);
        if let Some(guard) = &self.guard {
            put_varint(&mut bytes, self.base);
            put_varint(&mut bytes, guard.tree.0.into());
            put_counted(&mut bytes, &guard.key);
            put_counted(&mut bytes, &guard.claim);
        }
        let key = [&record::open_batch_key(self.id)[..], &number.to_be_bytes()].concat();
        let (key, record) = record::seal(Kind::OpenBatch, &bytes, 0, key);
        (key, Record::Bytes(record))
    }

    fn from_marker(key: &[u8], marker: &[u8]) -> Option<OpenBatch> {
        let mut bytes = Vec::new();
        record::unseal(key, marker, &mut bytes).ok()?;
        let mut reader = Reader(&bytes);
        let (mut base, trees, mut guard) = (reader.varint()?, read_trees(&mut reader)?, None);
        if base == GUARDED {
            base = reader.varint()?;
            let tree = TreeId(reader.number()?);
            guard = Some(Guard { tree, key: reader.counted()?.into(), claim: reader.counted()?.into() });
        }
        Some(OpenBatch { id: record::number_in(key), base, trees, guard })
    }

    /// Whether it can never be committed, given that its marker was still there after `view` was stored.
    async fn is_dead(&self, view: &View) -> bool {
        if view.revision() <= self.base {
            return false;
        }
        let Some(guard) = &self.guard else { return true };
        // A claim that cannot be read just now may still stand.
        let stored = Box::pin(view.get(guard.tree, &guard.key)).await;
        stored.is_ok_and(|stored| stored.is_none_or(|entry| !entry.value().starts_with(&guard.claim)))
    }

    /// The markers come last, so that deleting can be cut short anywhere.
    pub fn add_ranges(&self, markers: Range<Key>, ranges: &mut Vec<Range<Key>>) {
        let trees = self.trees.iter().copied().chain(self.trees.iter().filter_map(|tree| tree.mirror()));
        ranges.extend(trees.map(|tree| record::batch_keys(tree, self.id)));
        ranges.push(markers);
    }

    /// Adds the batches that can never be committed. `view` was stored before this call.
    pub async fn add_dead(view: &View, ranges: &mut Vec<Range<Key>>) -> Result<()> {
        for (key, marker) in view.pager.backend.scan(record::open_batch_keys()).await? {
            // Only this marker goes: the batch's tab may not know yet that it is dead, and write to further trees.
            if let Some(batch) = OpenBatch::from_marker(&key, &marker)
                && batch.is_dead(view).await
            {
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
