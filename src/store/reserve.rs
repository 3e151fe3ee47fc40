//! A full disk is no dead end. Deleting data needs a write, so some room is held back in records of filler.
//!
//! A commit that adds data is stored only together with whatever the reserve lacks. So it can never take the room
//! that deleting needs, and fails a little before the disk is really full.

use std::cell::Cell;

use super::record::{self, Kind};
use super::state::State;
use super::upkeep::MAX_LOG_BYTES;
use super::{Batch, Draft, Record, Store, TreeId, garbage};
use crate::error::{Code, Result};

const PART_BYTES: usize = 32 << 10;
const LEAST_PARTS: u32 = 8;
pub const MOST_PARTS: u32 = LEAST_PARTS + (MAX_LOG_BYTES / PART_BYTES) as u32;

/// What a commit does to the data, which decides how much of the reserve it may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Grows,
    Shrinks,
    /// It frees whole trees for a few bytes of log, so the last part of the reserve is kept for it.
    Drops,
}

#[derive(Default)]
pub struct Reserve {
    /// How many parts this tab has left in storage, until one of its revisions says so.
    left: Cell<Option<u32>>,
    /// The revision after the last [`Store::tidy`], which has nothing more to give until another follows.
    tidied_at: Cell<u64>,
    is_checked: Cell<bool>,
}

impl Reserve {
    fn parts(&self, state: &State) -> u32 {
        state.reserve.min(self.left.get().unwrap_or(u32::MAX))
    }

    pub fn note_commit(&self) {
        self.left.take();
    }
}

/// Enough for a checkpoint to move the log into pages, or for a large delete to rewrite indexes.
fn parts_wanted(state: &State, log_bytes: usize) -> u32 {
    let data: u64 = state.trees.iter().map(|(_, tree)| tree.bytes / 32).sum();
    LEAST_PARTS + (data.max(log_bytes as u64).min(MAX_LOG_BYTES as u64) as usize / PART_BYTES) as u32
}

impl Draft {
    pub fn effect(&self) -> Effect {
        // The fixed trees count only if they shrink, since a delete adds to the change history.
        let (mut allocated, mut all, mut drops) = (0, 0, false);
        for (id, change) in &self.changes {
            let growth = i128::from(self.bytes(*id)) - self.base.tree(*id).map_or(0, |tree| tree.bytes.into());
            all += growth;
            allocated += if *id >= TreeId::FIRST_ALLOCATED { growth } else { 0 };
            drops |= change.dropped;
        }
        match (allocated.min(all) < 0, drops) {
            (false, _) => Effect::Grows,
            (true, false) => Effect::Shrinks,
            (true, true) => Effect::Drops,
        }
    }
}

impl Store {
    /// Only storage that is shared with other tabs has a quota, and so a reserve.
    fn has_reserve(&self) -> bool {
        self.is_shared()
    }

    pub(super) fn is_short_of_room(&self) -> bool {
        let state = self.last_known().state;
        self.has_reserve() && state.revision > 0 && self.reserve.parts(&state) < LEAST_PARTS
    }

    /// Adds the changes to the reserve that go with a commit, and says how many parts it then has.
    pub(super) fn plan_reserve(&self, draft: &Draft, effect: Effect, log_bytes: usize, batch: &mut Batch) -> u32 {
        let (parts, wanted) = (self.reserve.parts(&draft.state), parts_wanted(&draft.state, log_bytes));
        if draft.trims_reserve && parts > wanted {
            batch.deletes.push(record::reserve_keys(wanted));
        } else if effect == Effect::Grows && parts < wanted && self.has_reserve() {
            // Filler that no layer can compress.
            let mut filler = Vec::with_capacity(PART_BYTES);
            while filler.len() < PART_BYTES {
                filler.extend_from_slice(&xxhash_rust::xxh3::xxh3_64(&filler.len().to_le_bytes()).to_le_bytes());
            }
            for part in parts..wanted {
                let (key, record) = record::seal(Kind::Reserve, &filler, 0, record::reserve_keys(part).start);
                batch.puts.push((key, Record::Bytes(record)));
            }
        } else {
            return parts;
        }
        wanted
    }

    /// After a commit has failed on a full disk: frees what it can, and says whether to try again.
    pub async fn make_room(&self, effect: Effect) -> bool {
        self.collect(0).await.unwrap_or(false)
            || (effect != Effect::Grows && self.spend_reserve(u32::from(effect == Effect::Shrinks)).await)
            || self.tidy().await
    }

    /// Whether any tab has a cursor, transaction or change stream open that may be keeping something.
    pub async fn has_pins(&self) -> bool {
        !self.pager.pins.all().await.is_empty()
    }

    /// The last resort on a full disk: until [`Store::honour_pins`], nothing is kept for readers.
    /// Gives false if that was so already.
    pub fn override_pins(&self) -> bool {
        !self.pager.pins.are_overridden.replace(true)
    }

    /// Call this when the write that [`Store::override_pins`] was called for has been stored or given up.
    pub fn honour_pins(&self) {
        self.pager.pins.are_overridden.set(false);
    }

    /// Deletes all but `kept` parts, in a transaction that adds nothing. Says whether there were more.
    async fn spend_reserve(&self, kept: u32) -> bool {
        let had_more = self.reserve.parts(&self.last_known().state) > kept;
        if had_more {
            self.reserve.left.set(Some(kept));
        }
        had_more && garbage::delete(&self.pager, self.position().1, &[record::reserve_keys(kept)]).await.is_ok()
    }

    /// Uses the reserve to free the room that deleted data and the log still take. Says whether it tried.
    pub(super) async fn tidy(&self) -> bool {
        if self.reserve.tidied_at.get() == self.position().0 || self.last_known().lost_revisions() > 0 {
            return false;
        }
        self.spend_reserve(1).await;
        // A whole checkpoint may not fit, so trees that have shrunk go first, one at a time and the cheapest first.
        // Even the round that writes none commits: that tells other tabs of the reserve, and ends any open batch.
        let mut tried = Vec::new();
        loop {
            let state = self.last_known().state;
            let shrunk = state.trees.iter().filter(|(id, tree)| tree.bytes < tree.written_bytes && !tried.contains(id));
            let next = shrunk.min_by_key(|(_, tree)| tree.dirty_bytes).map(|(id, _)| *id);
            drop(state);
            let _ = self.commit_upkeep(self.draft_writing(next).await).await;
            let _ = self.collect(0).await;
            let Some(tree) = next else { break };
            tried.push(tree);
        }
        if self.checkpoint(true).await.is_ok() {
            let _ = self.collect(0).await;
        }
        self.reserve.tidied_at.set(self.position().0);
        true
    }

    async fn draft_writing(&self, tree: Option<TreeId>) -> Result<Draft> {
        let mut draft = self.begin().await?;
        draft.mark_changed();
        if let Some(tree) = tree.filter(|tree| draft.state.tree(*tree).is_some())
            && let Err(error) = draft.write_tree(tree).await
        {
            self.discard(draft).await;
            return Err(error);
        }
        Ok(draft)
    }

    /// Takes the room back if it is there, before something else on the disk does.
    pub(super) async fn restore_reserve(&self) -> Result<()> {
        // A tab may have died between spending the reserve and saying so.
        if let Some(last) = self.last_known().state.reserve.checked_sub(1)
            && !self.reserve.is_checked.replace(true)
            && let Ok([None]) = self.pager.backend.read(vec![record::reserve_keys(last).start]).await.as_deref()
        {
            self.reserve.left.set(Some(0));
        }
        if !self.is_short_of_room() {
            return Ok(());
        }
        let outcome = match self.draft_writing(None).await {
            Ok(draft) => self.store(draft, Effect::Grows).await.map(drop),
            Err(error) => Err(error),
        };
        self.end_turn();
        outcome.or_else(|error| if error.code() == Code::QuotaExceeded { Ok(()) } else { Err(error) })
    }
}
