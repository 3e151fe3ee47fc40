//! One revision of every tree. Copies are cheap and share their pages.

use std::rc::Rc;

use super::Blob;
use super::garbage::Garbage;
use super::page::Child;
use super::record::Address;

/// Never reused. Ids below [`TreeId::FIRST_ALLOCATED`] are fixed by the format, and those trees always exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TreeId(pub u32);

impl TreeId {
    pub const FIRST_ALLOCATED: TreeId = TreeId(16);

    /// Its pages are stored twice, since whoever uses the store needs it to make sense of the other trees.
    pub const MIRRORED: TreeId = TreeId(1);

    /// The id under which the second copy of this tree's pages lies, if there is one.
    pub(super) fn mirror(self) -> Option<TreeId> {
        (self == TreeId::MIRRORED).then_some(TreeId(0))
    }
}

#[derive(Clone, Default)]
pub struct Tree {
    /// `None` when empty.
    pub root: Option<Child>,
    /// Of all keys and values.
    pub bytes: u64,
    /// The same, when its pages were last written.
    pub written_bytes: u64,
    /// The last number that `Draft::next_in_sequence` gave.
    pub sequence: u64,
    /// An estimate of the memory in dirty pages. Not zero while the stored tree needs the log.
    pub dirty_bytes: usize,
    /// Of the values that logged patches rebuild, which is what replaying them costs.
    pub patched_bytes: u64,
    /// In a draft: the memory in dirty pages that it has copied, whose originals its base still holds.
    pub copied_bytes: usize,
    /// Stored pages that dirty ones have replaced. They become garbage when the tree is next written.
    pub replaced: Rc<Vec<Address>>,
    /// Logged edits whose pages cannot be read. They go with the tree until it is rewritten.
    pub set_aside: Rc<Vec<u8>>,
}

impl Tree {
    pub fn count(&self) -> u64 {
        self.root.as_ref().map_or(0, |root| root.count)
    }
}

#[derive(Clone, Default)]
pub struct State {
    /// Zero until the first commit.
    pub revision: u64,
    /// Random, chosen by the first commit. Another id under our name means that storage was cleared.
    pub database_id: u64,
    /// Which of this tab's connections it was read through.
    pub connection: u64,
    /// Revisions since the newest root that were damaged or missing, and so left out.
    pub lost_revisions: u64,
    /// Records in the reserve.
    pub reserve: u32,
    /// Ordered by id.
    pub trees: Vec<(TreeId, Tree)>,
    pub trees_allocated: u32,
    /// Oldest first.
    pub garbage: Vec<Rc<Garbage>>,
    /// Log records since the newest root, and their bytes.
    pub log_records: usize,
    pub log_bytes: usize,
    /// In a draft, the segments that its commit will write.
    pub unsaved_segments: Vec<(TreeId, Address, Rc<dyn Blob>)>,
    /// In a draft that has stored pages early: how many records it had by then. Copies of the state share it, which
    /// tells the draft whether any view can still read those pages.
    pub spilled_records: Option<Rc<u32>>,
}

impl State {
    fn position(&self, id: TreeId) -> Result<usize, usize> {
        self.trees.binary_search_by_key(&id, |(id, _)| *id)
    }

    /// A tree that was never written is empty.
    #[inline]
    pub fn tree(&self, id: TreeId) -> Option<&Tree> {
        self.position(id).ok().map(|position| &self.trees[position].1)
    }

    pub fn tree_mut(&mut self, id: TreeId) -> &mut Tree {
        let position = self.position(id).unwrap_or_else(|position| {
            self.trees.insert(position, (id, Tree::default()));
            position
        });
        &mut self.trees[position].1
    }

    pub fn remove_tree(&mut self, id: TreeId) {
        if let Ok(position) = self.position(id) {
            self.trees.remove(position);
        }
    }

    pub fn patched_bytes(&self) -> u64 {
        self.trees.iter().map(|(_, tree)| tree.patched_bytes).sum()
    }

    pub fn dirty_bytes(&self) -> usize {
        self.trees.iter().map(|(_, tree)| tree.dirty_bytes).sum()
    }
}
