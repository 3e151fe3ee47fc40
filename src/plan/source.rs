//! Where record ids come from when a query does not scan its collection: indexes, or a finished sort.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::choose::IndexScan;
use crate::catalog::{Collection, RecordId};
use crate::error::Result;
use crate::sorter::Sorter;
use crate::store::{Scan, View};

/// Enough to fill one read of pages.
const MAX_IDS_AHEAD: usize = 256;

#[derive(Default)]
pub struct Ids {
    /// Taken from the scans or the sorter, and not yet used.
    pub queue: VecDeque<RecordId>,
    /// One for each range, in order.
    scans: VecDeque<Scan>,
    /// Payloads are record ids.
    sorted: Option<Box<Sorter>>,
    /// Kept only where a document can come up twice.
    seen: Option<FxHashSet<RecordId>>,
    /// How many to take next. It starts small, because many queries want few.
    ahead: usize,
}

impl Ids {
    pub fn from_indexes(collection: &Collection, indexes: &[IndexScan]) -> Ids {
        let mut ids = Ids::default();
        for IndexScan { index, ranges, backward, .. } in indexes {
            let scan = |range| Scan::new(collection.indexes[*index].tree, Clone::clone(range), *backward);
            if *backward {
                ids.scans.extend(ranges.iter().rev().map(scan))
            } else {
                ids.scans.extend(ranges.iter().map(scan))
            }
        }
        if may_repeat(collection, indexes) {
            ids.skip_repeats();
        }
        ids
    }

    pub fn from_sorter(sorter: Sorter) -> Ids {
        Ids { sorted: Some(Box::new(sorter)), ..Ids::default() }
    }

    /// Goes on with the ids of another sorter.
    pub fn continue_with(&mut self, sorter: Sorter) {
        self.sorted = Some(Box::new(sorter));
    }

    pub fn skip_repeats(&mut self) {
        self.seen.get_or_insert_default();
    }

    /// Says whether this is the first time that `id` is used, and notes that it has been.
    pub fn use_up(&mut self, id: RecordId) -> bool {
        self.queue.pop_front();
        self.seen.as_mut().is_none_or(|seen| seen.insert(id))
    }

    pub fn memory(&self) -> usize {
        let seen = self.seen.as_ref().map_or(0, |seen| seen.capacity() * (RecordId::LEN + 1));
        let sorted = self.sorted.as_ref().map_or(0, |sorter| sorter.allocated());
        seen + sorted + self.scans.capacity() * 2 * size_of::<Scan>()
    }

    pub fn was_used(&self, id: RecordId) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.contains(&id))
    }

    /// The next id, which stays next until it is used up.
    #[inline]
    pub async fn peek(&mut self, view: &View) -> Result<Option<RecordId>> {
        if self.queue.is_empty() {
            self.refill(view).await?;
        }
        Ok(self.queue.front().copied())
    }

    async fn refill(&mut self, view: &View) -> Result<()> {
        self.ahead = (4 * self.ahead).clamp(4, MAX_IDS_AHEAD);
        if let Some(sorter) = &mut self.sorted {
            let ids = std::iter::from_fn(|| sorter.pop().map(|(_, payload)| RecordId::ending(payload)));
            self.queue.extend(ids.take(self.ahead));
        }
        while self.queue.len() < self.ahead
            && let Some(scan) = self.scans.front_mut()
        {
            if let Some(run) = scan.peek(view).await? {
                let count = run.len().min(self.ahead - self.queue.len());
                self.queue.extend(run.entries().take(count).map(|(entry, _)| RecordId::ending(entry)));
                scan.pass(&run, count);
            } else {
                self.scans.pop_front();
                view.pace(2).await?;
            }
        }
        Ok(())
    }
}

pub fn may_repeat(collection: &Collection, indexes: &[IndexScan]) -> bool {
    match indexes {
        [only] => collection.indexes[only.index].multikey != 0 && !only.is_point,
        _ => true,
    }
}
