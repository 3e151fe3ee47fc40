//! Staged drafts: changes of any size that are prepared while other commits go on, and then committed at once.
//!
//! A staged draft stores its pages early, as a large commit does, so its memory stays within the cache's budget.
//! It does not hold the write lock. Instead its owner keeps other writers away by a stored claim, which it may renew
//! with commits of its own. At the end an ordinary draft adopts the staged trees, provided that none has changed.

use std::rc::Rc;

use super::draft::Role;
use super::garbage::Guard;
use super::page::Link;
use super::state::{State, Tree};
use super::{Draft, Durability, TreeId, View};

impl Draft {
    /// The pages that it stores early are kept for as long as the value under `key` in `tree` starts with `claim`.
    /// It must not change that tree itself.
    pub fn staged(view: View, tree: TreeId, key: &[u8], claim: &[u8]) -> Draft {
        let mut draft = Draft::new(view);
        draft.role = Role::Staged;
        draft.batch.guard = Some(Guard { tree, key: key.into(), claim: claim.into() });
        // The commit that makes these pages count may come long after them, and does not flush them.
        draft.durability = Durability::Strict;
        draft
    }

    /// For the commit that stores a claim in `claims`. It writes every other tree's dirty pages now, because a later
    /// checkpoint would give them new addresses, and [`Draft::adopt`] would take that for a change.
    pub fn prepare_for_staging(&mut self, claims: TreeId) {
        if self.state.trees.iter().any(|(id, tree)| *id != claims && tree.dirty_bytes > 0) {
            self.end_log();
        }
        self.reclaims = true;
    }

    /// The database as it was before this draft.
    pub fn original(&self) -> View {
        View { state: self.base.clone(), ..self.view.clone() }
    }

    /// Takes over the changes of `staged`, which stays usable in case this draft's commit is lost.
    /// Gives false, and changes nothing, if another commit has changed any tree but the one with the claim.
    pub fn adopt(&mut self, staged: &Draft) -> bool {
        let claims = staged.batch.guard.as_ref().map(|guard| guard.tree);
        if !is_same_but_for(claims, &staged.base, &self.state) {
            return false;
        }
        for (id, change) in &staged.changes {
            *self.change(*id) = change.clone();
            match staged.state.tree(*id) {
                Some(tree) => *self.state_mut().tree_mut(*id) = tree.clone(),
                None => self.state_mut().remove_tree(*id),
            }
        }
        let state = self.state_mut();
        state.trees_allocated = staged.state.trees_allocated;
        state.unsaved_segments.extend(staged.state.unsaved_segments.iter().cloned());
        self.garbage.trees.extend(&staged.garbage.trees);
        self.garbage.records.extend(&staged.garbage.records);
        self.adopted_batch = Some(staged.batch.id);
        true
    }
}

fn is_same_but_for(exception: Option<TreeId>, before: &State, after: &State) -> bool {
    let absent = Tree::default();
    let is_unchanged = |id: TreeId| {
        let [before, after] = [before, after].map(|state| state.tree(id).unwrap_or(&absent));
        let has_same_root = match [before, after].map(|tree| tree.root.as_ref().map(|root| &root.link)) {
            [None, None] => true,
            [Some(Link::Stored(before)), Some(Link::Stored(after))] => before == after,
            [Some(Link::Dirty(before)), Some(Link::Dirty(after))] => Rc::ptr_eq(before, after),
            _ => false,
        };
        has_same_root && before.sequence == after.sequence
    };
    (before.connection, before.trees_allocated) == (after.connection, after.trees_allocated)
        && before.trees.iter().chain(&after.trees).all(|(id, _)| Some(*id) == exception || is_unchanged(*id))
}
