//! Decides which garbage the pinned snapshots still need.
//!
//! A snapshot needs a page only if the page was written at or before its revision, and replaced after it. So however
//! much is written while a cursor is open, that cursor keeps no more than the database held when it was opened.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::TreeId;
use super::garbage::Garbage;
use super::pins::SnapshotPin;
use super::record::{Address, PART_BYTES};

/// Beyond the size of the database, this much may be kept for snapshots that may have been forgotten.
const SPARE_BYTES: u64 = 64 << 20;

/// What a dropped tree counts as, since its size is not recorded.
pub const PAGES_PER_TREE: usize = 64;

const MAX_BATCHES: usize = 1 << 16;

#[derive(Default)]
pub struct Retention {
    /// The revision that each recent batch of pages was committed in. Any other batch is taken to be old.
    written_in: FxHashMap<u64, u64>,
    /// What the last collection had to leave, oldest first.
    pub kept: Vec<Rc<Garbage>>,
}

/// A page, a segment or, without an address, a whole tree.
struct Item {
    tree: TreeId,
    address: Option<Address>,
    written_in: u64,
    /// The position of its [`Garbage`] in the list.
    source: usize,
}

impl Retention {
    pub fn note_batch(&mut self, batch: u64, revision: u64) {
        // A tab that only reads never collects, and so would never forget any.
        if self.written_in.len() >= MAX_BATCHES {
            self.forget_batches_through(revision.saturating_sub(MAX_BATCHES as u64 / 2));
        }
        self.written_in.insert(batch, revision);
    }

    /// From now on they count as old, which is exact for snapshots of `revision` or later and safe for the others.
    pub fn forget_batches_through(&mut self, revision: u64) {
        self.written_in.retain(|_, written_in| *written_in > revision);
    }

    /// Divides `garbage` into what can be deleted and what `pins` need. `data_bytes` is the size of the database.
    pub fn divide(
        &self,
        garbage: &[Rc<Garbage>],
        pins: &mut [SnapshotPin],
        data_bytes: u64,
    ) -> (Vec<Rc<Garbage>>, Vec<Rc<Garbage>>) {
        if pins.is_empty() {
            return (garbage.to_vec(), Vec::new());
        }
        let (mut unneeded, mut needed) = (self.items(garbage), Vec::new());
        // When the room runs out, it is the oldest of the pins that may have been forgotten that go without.
        pins.sort_by_key(|pin| std::cmp::Reverse((pin.is_scoped, pin.revision)));
        let newest_unscoped = pins.iter().position(|pin| !pin.is_scoped);
        let mut room = (SPARE_BYTES + data_bytes) / PART_BYTES as u64;
        for (position, pin) in pins.iter().enumerate() {
            let is_needed = |item: &Item| {
                item.tree < pin.next_tree && (item.written_in..garbage[item.source].revision).contains(&pin.revision)
            };
            if !pin.is_scoped && Some(position) != newest_unscoped {
                let pages = |item: &Item| item.address.map_or(PAGES_PER_TREE as u64, |address| address.parts.into());
                let cost = unneeded.iter().filter(|item| is_needed(item)).map(pages).sum();
                let Some(left) = room.checked_sub(cost) else { continue };
                room = left;
            }
            needed.extend(unneeded.extract_if(.., |item| is_needed(item)));
        }
        (regroup(garbage, &unneeded), regroup(garbage, &needed))
    }

    fn items(&self, garbage: &[Rc<Garbage>]) -> Vec<Item> {
        let mut items = Vec::new();
        for (source, garbage) in garbage.iter().enumerate() {
            items.extend(garbage.trees.iter().map(|&tree| Item { tree, address: None, written_in: 0, source }));
            for &(tree, address) in &garbage.records {
                let written_in = self.written_in.get(&address.batch).copied().unwrap_or(0);
                items.push(Item { tree, address: Some(address), written_in, source });
            }
        }
        items
    }
}

/// The entries of `garbage`, with only these items in them.
fn regroup(garbage: &[Rc<Garbage>], items: &[Item]) -> Vec<Rc<Garbage>> {
    let emptied = |whole: &Rc<Garbage>| Garbage { revision: whole.revision, time: whole.time, ..Garbage::default() };
    let mut groups: Vec<Garbage> = garbage.iter().map(emptied).collect();
    for item in items {
        match item.address {
            Some(address) => groups[item.source].records.push((item.tree, address)),
            None => groups[item.source].trees.push(item.tree),
        }
    }
    groups.into_iter().filter(|group| !group.is_empty()).map(Rc::new).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TREE: TreeId = TreeId(16);

    /// `pages` pages of the batch that revision `written_in` wrote, which `replaced_in` stopped using.
    fn pages(retention: &mut Retention, written_in: u64, replaced_in: u64, pages: u32) -> Rc<Garbage> {
        retention.note_batch(written_in, written_in);
        let records = (0..pages).map(|first| (TREE, Address { batch: written_in, first, parts: 1 })).collect();
        Rc::new(Garbage { revision: replaced_in, records, ..Garbage::default() })
    }

    fn pin(revision: u64, is_scoped: bool) -> SnapshotPin {
        SnapshotPin { revision, next_tree: TreeId(17), is_scoped }
    }

    fn kept(retention: &Retention, garbage: &[Rc<Garbage>], pins: &mut [SnapshotPin]) -> Vec<u64> {
        retention.divide(garbage, pins, 0).1.iter().map(|garbage| garbage.revision).collect()
    }

    #[test]
    fn a_snapshot_keeps_only_what_existed_in_its_revision() {
        let mut retention = Retention::default();
        let mut garbage = [(1, 5), (5, 6), (6, 7)].map(|(from, to)| pages(&mut retention, from, to, 1)).to_vec();
        for (revision, tree) in [(8, TREE), (9, TreeId(17))] {
            garbage.push(Rc::new(Garbage { revision, trees: vec![tree], ..Garbage::default() }));
        }
        assert_eq!(kept(&retention, &garbage, &mut [pin(5, false)]), [6, 8]);
    }

    #[test]
    fn old_snapshots_that_may_be_forgotten_lose_their_pages_first() {
        let mut retention = Retention::default();
        let garbage = [1, 2, 3, 4].map(|revision| pages(&mut retention, revision, revision + 1, 1000));
        let mut pins = [pin(1, true), pin(2, false), pin(3, false), pin(4, false)];
        assert_eq!(kept(&retention, &garbage, &mut pins), [2, 4, 5]);
    }
}
