//! Small copies of leaves, which hold only the part of each value that some scan keeps asking for.
//!
//! A scan of whole documents waits on memory more than it computes. An extract is made by the second scan of its kind,
//! and is found through the identity of its leaf: a leaf that is changed is a new one, so no extract is ever stale.

use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::TreeId;
use super::page::Page;

const MAX_KINDS: usize = 32;
const SLOT_BYTES: usize = size_of::<Page>() + 32;

/// Appends the wanted part of a value, or gives false if its leaf must be read whole.
pub type Cut<'c> = &'c dyn Fn(&[u8], &mut Vec<u8>) -> bool;

#[derive(Default)]
pub struct Extracts {
    /// The most recently used is last.
    kinds: Vec<Kind>,
    bytes: usize,
}

struct Kind {
    tree: TreeId,
    name: Box<str>,
    leaves: FxHashMap<*const Page, Slot>,
    /// Since the slots of dead leaves were last cleared out.
    misses: usize,
}

struct Slot {
    /// Keeps the address from being used again, and makes `Rc::make_mut` move the leaf before it is changed.
    leaf: Weak<Page>,
    /// `None` where it would save little.
    extract: Option<Rc<Page>>,
}

impl Slot {
    fn memory(&self) -> usize {
        SLOT_BYTES + self.extract.as_ref().map_or(0, |extract| extract.memory())
    }
}

impl Extracts {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn position(&self, tree: TreeId, name: &str) -> Option<usize> {
        self.kinds.iter().rposition(|kind| kind.tree == tree && *kind.name == *name)
    }

    /// Notes that a scan is starting, and says whether there was one like it before.
    pub fn note_scan(&mut self, tree: TreeId, name: &str) -> bool {
        let Some(position) = self.position(tree, name) else {
            if self.kinds.len() == MAX_KINDS {
                self.forget_oldest();
            }
            self.kinds.push(Kind { tree, name: name.into(), leaves: FxHashMap::default(), misses: 0 });
            return false;
        };
        let mut kind = self.kinds.remove(position);
        if kind.misses > kind.leaves.len() / 4 {
            let dead = kind.leaves.extract_if(|_, slot| slot.leaf.strong_count() == 0);
            self.bytes -= dead.map(|(_, slot)| slot.memory()).sum::<usize>();
            kind.misses = 0;
        }
        self.kinds.push(kind);
        true
    }

    fn forget_oldest(&mut self) {
        self.bytes -= self.kinds.remove(0).leaves.values().map(Slot::memory).sum::<usize>();
    }

    /// A leaf with the same keys as `leaf`, whose values have been through `cut`.
    pub fn of(&mut self, tree: TreeId, name: &str, leaf: &Rc<Page>, cut: Cut, budget: usize) -> Option<Rc<Page>> {
        let mut position = self.position(tree, name)?;
        if let Some(slot) = self.kinds[position].leaves.get(&Rc::as_ptr(leaf)) {
            return slot.extract.clone();
        }
        self.kinds[position].misses += 1;
        while self.bytes > budget {
            position = position.checked_sub(1)?;
            self.forget_oldest();
        }
        let slot = Slot { leaf: Rc::downgrade(leaf), extract: extract(leaf, cut).map(Rc::new) };
        self.bytes += slot.memory();
        self.kinds[position].leaves.entry(Rc::as_ptr(leaf)).or_insert(slot).extract.clone()
    }
}

fn extract(leaf: &Page, cut: Cut) -> Option<Page> {
    let (mut extract, mut part) = (Page::default(), Vec::new());
    for position in 0..leaf.len() {
        let (key, value) = leaf.entry(position);
        part.clear();
        cut(value, &mut part).then(|| extract.insert(position, key, &part))?;
    }
    (extract.live_bytes() <= leaf.live_bytes() / 4 * 3).then(|| extract.slice(0..extract.len()))
}
