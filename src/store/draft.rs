//! A view that is being changed. Nothing of it is visible, here or in storage, unless it is committed.

use std::ops::Deref;
use std::rc::{Rc, Weak};

use super::garbage::{self, Garbage, OpenBatch};
use super::logged::Logged;
use super::page::{Link, Page};
use super::record::{self, Address};
use super::revision::Change;
use super::state::State;
use super::view::too_deep;
use super::{Batch, Blob, Durability, Key, Record, SegmentId, TreeId, View, edit, patch};
use crate::error::Result;

/// Handing the browser more than this in one task would stall the page.
const BYTES_PER_TRANSACTION: usize = 4 << 20;

/// A tree with more edits than this in one commit has its pages written instead of its edits logged.
const MAX_LOGGED_BYTES: usize = 8 << 20;

/// Up to this much of a tree's edits in one commit are whole values, which outlast the loss of what came before them.
const UNPATCHED_BYTES: usize = 4 << 10;

const MAX_PRIVATE_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It becomes the next revision, or is discarded.
    Commit,
    /// See [`Draft::private`].
    Private,
    /// See [`Draft::staged`].
    Staged,
}

pub struct Draft {
    pub view: View,
    /// Keeps the revision that this builds on from being collected.
    pub(super) base: Rc<State>,
    pub durability: Durability,
    pub(super) changes: Vec<(TreeId, Change)>,
    pub(super) garbage: Garbage,
    pub(super) batch: OpenBatch,
    next_record: u32,
    spills: u32,
    /// Each `spilled_records` that its state has had.
    spill_marks: Vec<Weak<u32>>,
    /// Sealed pages that are not yet in storage.
    pub(super) unsaved: Vec<(Key, Record)>,
    unsaved_bytes: usize,
    pub(super) has_spilled: bool,
    /// Whether its revision is a root.
    pub(super) ends_log: bool,
    pub(super) trims_reserve: bool,
    /// Whether garbage is deleted before its commit returns.
    pub(super) reclaims: bool,
    edits: u64,
    pub(super) role: Role,
    /// The batch of a staged draft, whose pages this one's commit makes part of the database.
    pub(super) adopted_batch: Option<u64>,
}

impl Deref for Draft {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl View {
    /// Edits this copy of a tree, without logging. Says whether the key was there.
    pub(super) async fn edit(&mut self, tree: TreeId, key: &[u8], change: Logged<'_>) -> Result<bool> {
        loop {
            match edit::apply(&self.pager, Rc::make_mut(&mut self.state).tree_mut(tree), key, change) {
                Ok(existed) => return Ok(existed),
                // A get reads the path as any read would, neighbours included; the last load pins the page that failed.
                Err(address) => {
                    let address = address.ok_or_else(too_deep)?;
                    Box::pin(self.get(tree, key)).await?;
                    self.load(tree, address, Vec::new()).await?;
                }
            }
        }
    }
}

impl Draft {
    pub(super) fn new(view: View) -> Draft {
        Draft {
            base: view.state.clone(),
            durability: Durability::Relaxed,
            changes: Vec::new(),
            garbage: Garbage::default(),
            batch: OpenBatch { id: view.host().random(), base: view.revision(), trees: Vec::new(), guard: None },
            next_record: 0,
            spills: 0,
            spill_marks: Vec::new(),
            unsaved: Vec::new(),
            unsaved_bytes: 0,
            has_spilled: false,
            ends_log: false,
            trims_reserve: false,
            reclaims: false,
            edits: 0,
            role: Role::Commit,
            adopted_batch: None,
            view,
        }
    }

    /// A draft that is never committed, and so can be open beside any other. It keeps all its changes in memory.
    pub fn private(view: View) -> Draft {
        Draft { role: Role::Private, ..Draft::new(view) }
    }

    /// The last number that a tree's sequence had given before this draft.
    pub fn committed_sequence(&self, tree: TreeId) -> u64 {
        self.base.tree(tree).map_or(0, |tree| tree.sequence)
    }

    /// Grows with every change, so that callers can tell whether some step changed anything.
    pub fn edits(&self) -> u64 {
        self.edits
    }

    /// Makes the commit store a revision even if no tree changes.
    pub(super) fn mark_changed(&mut self) {
        self.edits += 1;
    }

    /// Makes the commit a checkpoint.
    pub(super) fn end_log(&mut self) {
        self.mark_changed();
        // It deletes log records that may have been stored strictly.
        (self.ends_log, self.durability) = (true, Durability::Strict);
    }

    pub(super) fn state_mut(&mut self) -> &mut State {
        Rc::make_mut(&mut self.view.state)
    }

    pub(super) fn change(&mut self, tree: TreeId) -> &mut Change {
        self.edits += 1;
        let position = self.changes.iter().rposition(|(id, _)| *id == tree).unwrap_or_else(|| {
            self.changes.push((tree, Change::default()));
            self.changes.len() - 1
        });
        &mut self.changes[position].1
    }

    pub async fn put(&mut self, tree: TreeId, key: &[u8], value: &[u8]) -> Result<()> {
        self.set(tree, key, Some(value)).await.map(drop)
    }

    /// Says whether the key was there.
    pub async fn delete(&mut self, tree: TreeId, key: &[u8]) -> Result<bool> {
        self.set(tree, key, None).await
    }

    /// Puts a value, or deletes for `None`. Says whether the key was there.
    pub async fn set(&mut self, tree: TreeId, key: &[u8], value: Option<&[u8]>) -> Result<bool> {
        let change = value.map_or(Logged::Delete, Logged::Put);
        let existed = self.view.edit(tree, key, change).await?;
        if existed || value.is_some() {
            self.log(tree, key, change);
        }
        Ok(existed)
    }

    /// [`Draft::put`] for a value that is likely to be much like the one that it replaces.
    pub async fn replace(&mut self, tree: TreeId, key: &[u8], value: &[u8]) -> Result<()> {
        let is_bulky = self.change(tree).edits.len() + value.len() > UNPATCHED_BYTES;
        let old = is_bulky.then(|| self.get_cached(tree, key)).flatten().flatten();
        let patch = old.map(|old| patch::between(old.value(), value)).filter(|patch| patch.len() < value.len() / 2);
        self.view.edit(tree, key, Logged::Put(value)).await?;
        self.state_mut().tree_mut(tree).patched_bytes += patch.as_ref().map_or(0, |_| value.len() as u64);
        self.log(tree, key, patch.as_deref().map_or(Logged::Put(value), Logged::Patch));
        Ok(())
    }

    fn log(&mut self, tree: TreeId, key: &[u8], edit: Logged) {
        let change = self.change(tree);
        // Once past the limit the edits are never stored, so they need not be complete.
        if change.edits.len() <= MAX_LOGGED_BYTES {
            edit.write(key, &mut change.edits);
        }
    }

    /// One more than the last time, starting at 1, for as long as the tree exists.
    pub fn next_in_sequence(&mut self, tree: TreeId) -> u64 {
        self.change(tree);
        let tree = self.state_mut().tree_mut(tree);
        tree.sequence += 1;
        tree.sequence
    }

    /// Whether all pages of a tree could be changed without being stored early.
    pub fn is_cheap_to_change(&self, tree: TreeId) -> bool {
        self.role == Role::Private || self.bytes(tree) <= self.pager.budget as u64 / 8
    }

    pub fn create_tree(&mut self) -> TreeId {
        self.edits += 1;
        let tree = self.next_tree();
        self.state_mut().trees_allocated += 1;
        tree
    }

    /// Drops an allocated tree with its segments, without reading any of it.
    pub fn drop_tree(&mut self, tree: TreeId) {
        *self.change(tree) = Change { dropped: true, ..Change::default() };
        self.state_mut().remove_tree(tree);
        self.garbage.trees.push(tree);
    }

    pub fn add_segment(&mut self, tree: TreeId, blob: Rc<dyn Blob>) -> SegmentId {
        self.edits += 1;
        let address = self.allocate(tree, 1);
        self.state_mut().unsaved_segments.push((tree, address, blob));
        SegmentId::new(address)
    }

    pub fn free_segment(&mut self, tree: TreeId, segment: SegmentId) {
        self.edits += 1;
        self.garbage.records.push((tree, segment.address()));
    }

    fn allocate(&mut self, tree: TreeId, parts: u32) -> Address {
        if !self.batch.trees.contains(&tree) {
            self.batch.trees.push(tree);
        }
        self.next_record += parts;
        Address { batch: self.batch.id, first: self.next_record - parts, parts }
    }

    /// [`View::pace`] for loops that write. It also keeps dirty pages within the budget, by storing them early.
    #[inline]
    pub async fn pace(&mut self, steps: usize) -> Result<()> {
        if self.view.count_steps(steps) { Box::pin(self.breathe_and_spill()).await } else { Ok(()) }
    }

    /// What [`Draft::pace`] does now and then.
    pub async fn breathe_and_spill(&mut self) -> Result<()> {
        self.view.breathe().await?;
        if self.role == Role::Private {
            if self.state.dirty_bytes().saturating_sub(self.base.dirty_bytes()) > MAX_PRIVATE_BYTES {
                crate::bail!(TransactionTooLargeForCache, "a transaction may change at most 256 MB of pages; split it");
            }
            return Ok(());
        }
        // A staged draft must leave the tree with its claim alone, or its copy would replace the commit's newer one.
        let claims = self.batch.guard.as_ref().map(|guard| guard.tree);
        // The largest first: that is mostly a tree of documents, whose pages will not be changed again.
        while self.state.dirty_bytes() > self.pager.budget / 2
            && let Some(&(largest, _)) = self
                .state
                .trees
                .iter()
                .filter(|(id, tree)| Some(*id) != claims && tree.dirty_bytes > 0)
                .max_by_key(|(_, tree)| tree.dirty_bytes)
        {
            let first_replaced = self.garbage.records.len();
            self.write_tree(largest).await?;
            self.spill().await?;
            self.delete_own_replaced(first_replaced).await?;
        }
        let mut copied: usize = self.state.trees.iter().map(|(_, tree)| tree.copied_bytes).sum();
        if self.role == Role::Staged {
            // Its base has no dirty pages, so it has copied only pages of its own.
            copied = 0;
            self.spill_segments().await?;
        }
        self.pager.set_dirty_bytes(self.state.dirty_bytes() + copied);
        Ok(())
    }

    /// Deletes the pages that this draft both stored and replaced, among its garbage from position `first` on.
    /// An index with scattered changes is stored again at every spill, and would otherwise fill the disk with copies.
    async fn delete_own_replaced(&mut self, first: usize) -> Result<()> {
        let mark = Rc::new(self.next_record);
        self.state_mut().spilled_records = Some(mark.clone());
        // An earlier mark is alive only if a cursor or pipeline still has a view from that time.
        self.spill_marks.retain(|mark| mark.strong_count() > 0);
        let still_read = self.spill_marks.last().and_then(Weak::upgrade).map_or(0, |records| *records);
        self.spill_marks.push(Rc::downgrade(&mark));

        let batch = self.batch.id;
        let is_unread = |(_, address): &mut (TreeId, Address)| address.batch == batch && address.first >= still_read;
        let unread =
            Garbage { records: self.garbage.records.extract_if(first.., is_unread).collect(), ..Garbage::default() };
        unread.records.iter().for_each(|(_, address)| self.pager.cache.borrow_mut().remove(*address));
        let mut ranges = Vec::new();
        unread.add_ranges(&mut ranges);
        garbage::delete(&self.pager, self.base.connection, &ranges).await
    }

    /// One command brings few segments, but a staged draft may gather any number.
    async fn spill_segments(&mut self) -> Result<()> {
        if self.state.unsaved_segments.iter().map(|(_, _, blob)| blob.size()).sum::<usize>() > BYTES_PER_TRANSACTION {
            self.unsaved.extend(self.segment_records());
            self.spill().await?;
            self.state_mut().unsaved_segments.clear();
        }
        Ok(())
    }

    pub(super) fn segment_records(&self) -> Vec<(Key, Record)> {
        let segments = self.state.unsaved_segments.iter();
        segments.map(|(tree, address, blob)| (address.key(*tree, 0), Record::Blob(blob.clone()))).collect()
    }

    /// Writes the pages of each tree for which that costs little more than logging its edits would.
    pub(super) async fn write_busy_trees(&mut self) -> Result<()> {
        for position in 0..self.changes.len() {
            let (id, logged) = (self.changes[position].0, self.changes[position].1.edits.len());
            let dirty = self.state.tree(id).map_or(0, |tree| tree.dirty_bytes);
            if logged > MAX_LOGGED_BYTES || (logged > record::PART_BYTES && dirty < 2 * logged) {
                self.write_tree(id).await?;
            }
        }
        Ok(())
    }

    /// Seals the dirty pages of a tree, children first. They can be read only from the cache until they are saved.
    pub(super) async fn write_tree(&mut self, id: TreeId) -> Result<()> {
        let mut tree = std::mem::take(self.state_mut().tree_mut(id));
        if let Some(root) = &mut tree.root {
            self.write_page(id, &mut root.link).await?;
        }
        self.garbage.records.extend(std::mem::take(&mut tree.replaced).iter().map(|address| (id, *address)));
        (tree.dirty_bytes, tree.patched_bytes, tree.written_bytes) = (0, 0, tree.bytes);
        *self.change(id) = Change::writing(&tree);
        *self.state_mut().tree_mut(id) = tree;
        Ok(())
    }

    async fn write_page(&mut self, tree: TreeId, link: &mut Link) -> Result<()> {
        let Link::Dirty(page) = link else { return Ok(()) };
        if !page.is_leaf() {
            for child in &mut Rc::make_mut(page).children {
                if matches!(child.link, Link::Dirty(_)) {
                    Box::pin(self.write_page(tree, &mut child.link)).await?;
                }
            }
        }
        let address = self.seal_page(tree, page).await?;
        self.pager.keep(address, page.clone());
        *link = Link::Stored(address);
        Ok(())
    }

    async fn seal_page(&mut self, tree: TreeId, page: &Page) -> Result<Address> {
        let (kind, bytes) = page.encode();
        let address = self.allocate(tree, record::part_count(&bytes));
        for part in 0..address.parts {
            for copy in [Some(tree), tree.mirror()].into_iter().flatten() {
                let (key, record) = record::seal(kind, &bytes, part, address.key(copy, part));
                self.unsaved_bytes += record.len();
                self.unsaved.push((key, Record::Bytes(record)));
            }
            if self.unsaved_bytes > BYTES_PER_TRANSACTION {
                self.spill().await?;
            }
            self.pager.pace.breathe().await;
        }
        Ok(address)
    }

    /// Stores the sealed pages ahead of the commit.
    async fn spill(&mut self) -> Result<()> {
        let mut puts = std::mem::take(&mut self.unsaved);
        puts.push(self.batch.marker(self.spills));
        self.spills += 1;
        (self.unsaved_bytes, self.has_spilled) = (0, true);
        let batch = Batch { puts, durability: self.durability, ..Batch::default() };
        self.pager.write(self.base.connection, batch).await.map(drop)
    }
}
