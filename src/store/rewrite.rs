//! Walks every page of a tree: to check what is stored, or to copy what can be read into new, full pages.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::logged::Logged;
use super::page::{Child, Link, Page};
use super::record::Address;
use super::replay::replay_edits;
use super::state::Tree;
use super::view::too_deep;
use super::{Draft, TreeId, View};
use crate::error::{Code, Error, Result};

/// The pages of a tree that could not be read.
#[derive(Default)]
pub struct Damage {
    /// How many entries they held.
    pub entries: u64,
    pub first: Option<Error>,
}

struct Walk {
    tree: TreeId,
    /// The next one last.
    pending: Vec<Child>,
    stored: FxHashSet<Address>,
    damage: Damage,
}

impl Walk {
    fn new(view: &View, tree: TreeId) -> Walk {
        let pending = view.state.tree(tree).and_then(|tree| tree.root.clone()).into_iter().collect();
        Walk { tree, pending, stored: FxHashSet::default(), damage: Damage::default() }
    }

    /// The next leaf that can be read. `trusts_cache` also takes one whose record may be damaged by now.
    async fn next_leaf(&mut self, view: &View, trusts_cache: bool) -> Result<Option<Rc<Page>>> {
        while let Some(child) = self.pending.pop() {
            view.pace(32).await?;
            let page = match (&child.link, view.pager.cached(&child.link)) {
                (Link::Dirty(page), _) => Ok(page.clone()),
                (Link::Stored(address), _) if !self.stored.insert(*address) => Err(too_deep()),
                (_, Ok(page)) if trusts_cache => Ok(page),
                (Link::Stored(address), _) => view.read_page(self.tree, *address, None).await,
            };
            match page {
                Ok(page) if page.is_leaf() => return Ok(Some(page)),
                Ok(page) => self.pending.extend(page.children.iter().rev().cloned()),
                Err(error) if error.code() == Code::DataCorruption => {
                    self.damage.entries += child.count;
                    self.damage.first.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl View {
    /// Reads every stored page of a tree from storage, whether or not it is cached.
    pub async fn verify(&self, tree: TreeId) -> Result<Damage> {
        let mut walk = Walk::new(self, tree);
        while walk.next_leaf(self, false).await?.is_some() {}
        Ok(walk.damage)
    }

    /// Every tree that holds anything, or once did.
    pub fn trees(&self) -> Vec<TreeId> {
        self.state.trees.iter().map(|(id, _)| *id).collect()
    }
}

impl Draft {
    /// Copies a tree into new pages, leaving out those that cannot be read. The commit is then a checkpoint.
    pub async fn rewrite(&mut self, id: TreeId) -> Result<Damage> {
        let (old, mut walk) = (self.view.clone(), Walk::new(self, id));
        self.end_log();
        self.trims_reserve = true;
        let tree = self.state_mut().tree_mut(id);
        let Tree { sequence, replaced, set_aside, .. } = std::mem::take(tree);
        *tree = Tree { sequence, replaced, dirty_bytes: 1, ..Tree::default() };
        while let Some(leaf) = walk.next_leaf(&old, true).await? {
            for (key, value) in (0..leaf.len()).map(|position| leaf.entry(position)) {
                self.view.edit(id, key, Logged::Put(value)).await?;
                self.pace(1 + value.len() / 512).await?;
            }
        }
        // The log still knows the newest entries of a page that is lost.
        replay_edits(&mut self.view, id, &set_aside).await?;
        let first_stored = self.garbage.records.len();
        self.garbage.records.extend(walk.stored.iter().map(|address| (id, *address)));
        self.garbage.records[first_stored..].sort_unstable();
        self.reclaims = true;
        Ok(walk.damage)
    }

    /// Accepts that what the damaged revisions changed is gone. The commit is then a checkpoint.
    pub fn forget_lost_revisions(&mut self) {
        self.end_log();
        self.state_mut().lost_revisions = 0;
    }
}
