//! Sorts items by byte keys, in steps short enough never to stall the page. Equal keys keep their order.
//!
//! Items are sorted in runs as they come, and the runs are merged as they leave. Under a limit only the best are
//! kept, and most items are turned away after one comparison.

use std::cmp::Ordering;

use crate::bail;
use crate::error::Result;

/// What one sort or group may hold, as on the server.
pub const MEMORY_BUDGET: usize = 100 << 20;

/// Sorting this many takes a few milliseconds.
const RUN_LENGTH: usize = 1 << 15;

#[derive(Clone, Copy)]
struct Item {
    /// The first bytes of the key, which settle most comparisons without a look into the buffer.
    prefix: u64,
    start: u32,
    key_len: u32,
    payload_len: u32,
}

#[derive(Default)]
pub struct Sorter {
    /// Keys, each followed by its payload.
    bytes: Vec<u8>,
    items: Vec<Item>,
    /// Where the items that are in no run yet begin.
    unsorted: usize,
    /// The positions that are left in each run; once reading has begun, a heap by first item.
    runs: Vec<std::ops::Range<usize>>,
    /// Set when it is small enough to prune to.
    limit: Option<usize>,
    /// The worst item that the last pruning kept.
    threshold: Option<Item>,
    is_reading: bool,
}

impl Sorter {
    /// With a `limit`, at least that many of the first items come out right; take no more.
    pub fn new(limit: Option<u64>) -> Sorter {
        Sorter { limit: limit.filter(|&n| n <= RUN_LENGTH as u64).map(|n| n.max(1) as usize), ..Sorter::default() }
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.items[..])
    }

    /// [`Sorter::memory`] with the spare room of its buffers.
    pub fn allocated(&self) -> usize {
        self.bytes.capacity() + self.items.capacity() * size_of::<Item>()
    }

    fn key(&self, item: &Item) -> &[u8] {
        &self.bytes[item.start as usize..][..item.key_len as usize]
    }

    /// Whether an item with this key could be among the first, so that callers can skip building its payload.
    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        self.threshold.is_none_or(|worst| crate::bytes::compare(key, self.key(&worst)).is_lt())
    }

    pub fn push(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        if !self.admits(key) {
            return Ok(());
        }
        let mut prefix = [0; 8];
        prefix.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
        let [start, key_len, payload_len] = [self.bytes.len(), key.len(), payload.len()].map(|n| n as u32);
        self.items.push(Item { prefix: u64::from_be_bytes(prefix), start, key_len, payload_len });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(payload);
        match self.limit {
            Some(limit) if self.items.len() >= 2 * limit || (self.items.len() > limit && self.is_over_budget()) => {
                self.prune(limit)
            }
            None if self.items.len() - self.unsorted == RUN_LENGTH => self.end_run(),
            _ => {}
        }
        if self.is_over_budget() {
            bail!(QueryExceededMemoryLimitNoDiskUseAllowed, "a sort may use at most 100 MB; add an index or a limit");
        }
        Ok(())
    }

    fn is_over_budget(&self) -> bool {
        self.memory() > MEMORY_BUDGET
    }

    fn order(bytes: &[u8], a: &Item, b: &Item) -> Ordering {
        let key = |item: &Item| &bytes[item.start as usize..][..item.key_len as usize];
        a.prefix.cmp(&b.prefix).then_with(|| crate::bytes::compare(key(a), key(b))).then(a.start.cmp(&b.start))
    }

    fn sort_rest(&mut self) {
        let bytes = &self.bytes;
        self.items[self.unsorted..].sort_unstable_by(|a, b| Sorter::order(bytes, a, b));
    }

    fn end_run(&mut self) {
        self.sort_rest();
        self.runs.extend(Some(self.unsorted..self.items.len()).filter(|run| !run.is_empty()));
        self.unsorted = self.items.len();
    }

    fn prune(&mut self, limit: usize) {
        self.sort_rest();
        self.items.truncate(limit);
        let mut kept = Vec::new();
        for item in &mut self.items {
            let start = std::mem::replace(&mut item.start, kept.len() as u32);
            kept.extend_from_slice(&self.bytes[start as usize..][..(item.key_len + item.payload_len) as usize]);
        }
        self.bytes = kept;
        self.threshold = self.items.last().copied();
    }

    /// The key and payload of the next item. Nothing may be pushed after this.
    pub fn pop(&mut self) -> Option<(&[u8], &[u8])> {
        if !std::mem::replace(&mut self.is_reading, true) {
            self.end_run();
            (0..self.runs.len()).rev().for_each(|position| self.sift_down(position));
        }
        let item = self.items[self.runs.first_mut()?.next()?];
        if self.runs[0].is_empty() {
            self.runs.swap_remove(0);
        }
        self.sift_down(0);
        let (key, rest) = self.bytes[item.start as usize..].split_at(item.key_len as usize);
        Some((key, &rest[..item.payload_len as usize]))
    }

    fn sift_down(&mut self, mut position: usize) {
        loop {
            let head = |run: usize| &self.items[self.runs[run].start];
            let family =
                [position, 2 * position + 1, 2 * position + 2].into_iter().filter(|&run| run < self.runs.len());
            match family.min_by(|&a, &b| Sorter::order(&self.bytes, head(a), head(b))) {
                Some(least) if least != position => {
                    self.runs.swap(position, least);
                    position = least;
                }
                _ => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_stable_sort() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (count, limit) in [(0, None), (100_000, None), (5000, Some(1)), (5000, Some(70)), (80_000, Some(40_000))] {
            let mut key = || (0..rng.usize(..12)).map(|_| rng.u8(..2)).collect::<Vec<_>>();
            let mut items: Vec<_> = (0..count).map(|n: u32| (key(), n.to_be_bytes().to_vec())).collect();
            let mut sorter = Sorter::new(limit);
            items.iter().for_each(|(key, payload)| sorter.push(key, payload).unwrap());
            items.sort();
            for (key, payload) in items.iter().take(limit.unwrap_or(u64::MAX) as usize) {
                assert_eq!(sorter.pop(), Some((&key[..], &payload[..])));
            }
            assert!(limit.is_some() || sorter.pop().is_none());
        }
    }
}
