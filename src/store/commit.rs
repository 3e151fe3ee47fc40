//! Turning a draft into the next revision, and the upkeep that follows: checkpoints and deleting garbage.
//!
//! A commit adds the record of its base revision plus one, and in the same transaction looks for any later record.
//! It has won only if the add succeeded and there was none: the add alone would also succeed for a tab that slept
//! while the log was truncated. Nothing in a commit waits for this tab once it is issued, so a frozen tab blocks nobody.

use std::rc::Rc;

use super::garbage::{self, Garbage, OpenBatch};
use super::record::{self, Kind};
use super::revision::{Change, Revision};
use super::{Batch, Draft, Durability, Fence, Freshness, Outcome, Record, Signal, Store};
use crate::error;
use crate::error::{Code, Error, Result};

/// How much log, and how many dirty pages, opening may have to replay.
struct LogLimits {
    records: usize,
    bytes: usize,
    dirty_bytes: usize,
}

/// While writes keep coming, a checkpoint is put off until its cost is small beside theirs.
const WHILE_BUSY: LogLimits = LogLimits { records: 4096, bytes: 8 << 20, dirty_bytes: usize::MAX };
const WHEN_IDLE: LogLimits = LogLimits { records: 32, bytes: 64 << 10, dirty_bytes: 1 << 20 };

/// While writes keep coming, garbage is deleted once there are this many pages of it.
const GARBAGE_PAGES_WHILE_BUSY: usize = 512;

/// How long garbage is kept for reads in other tabs, if any were heard from as recently.
const GRACE_MILLIS: i64 = 3 * 60 * 1000;

impl Store {
    /// Starts this tab's turn to write, on the newest revision. Only one draft at a time may be headed for a commit.
    /// Whatever this gives, [`Store::end_turn`] must follow.
    pub async fn begin(&self) -> Result<Draft> {
        if self.lease.begin_turn().await {
            // The old holder may wake with a commit in hand. Taking its revision first makes that commit lose.
            let mut draft = Draft::new(self.view(Freshness::Latest).await?);
            draft.mark_changed();
            self.commit(draft).await?;
        }
        Ok(Draft::new(self.view(Freshness::Latest).await?))
    }

    pub fn end_turn(&self) {
        self.lease.end_turn();
    }

    /// Asks other tabs to wait a moment after this turn, for a write that is about to follow.
    pub fn linger(&self) {
        self.lease.linger();
    }

    /// `Lost` means that nothing was stored, and that the work should be done again on a new draft.
    /// Nothing was stored after an error either, unless its code is `UnknownCommitResult`.
    pub async fn commit(&self, draft: Draft) -> Result<Outcome> {
        if draft.edits() == 0 {
            return Ok(Outcome::Won);
        }
        self.store(draft, false).await
    }

    /// Gives a draft up, with the pages that it stored early.
    pub async fn discard(&self, draft: Draft) {
        if draft.has_spilled {
            self.delete_batch(&draft.batch).await;
        }
        self.pager.set_dirty_bytes(self.last_known().state.dirty_bytes());
    }

    async fn delete_batch(&self, batch: &OpenBatch) {
        let mut ranges = Vec::new();
        batch.add_ranges(&mut ranges);
        // If this fails, the batch's marker leads a later collection to it.
        let _ = garbage::delete(&self.pager, &ranges).await;
    }

    async fn store(&self, mut draft: Draft, as_root: bool) -> Result<Outcome> {
        let revision = match self.prepare(&mut draft, as_root).await {
            Ok(revision) if !self.lease.was_stolen() => revision,
            failed => {
                self.discard(draft).await;
                return failed.map(|_| Outcome::Lost);
            }
        };
        let batch = Self::batch_for(&mut draft, &revision);
        // Other tabs hear of it twice: now, in case this one is closed before the commit ends, and when it has ended.
        let announce = async { self.lease.post(Signal::Committed) };
        let outcome = match futures_util::future::join(self.pager.backend.write(batch), announce).await.0 {
            Err(error) if error.code() == Code::StorageDisconnected => self.look_up(&revision, error).await,
            outcome => outcome,
        };
        match outcome {
            Ok(Outcome::Won) => {
                let replaced = revision.garbage.iter().filter(|garbage| garbage.revision == revision.number);
                for (_, address) in replaced.flat_map(|garbage| &garbage.records) {
                    self.pager.cache.borrow_mut().remove(*address);
                }
                revision.stamp(draft.state_mut());
                self.install(draft.view.state);
                self.lease.post(Signal::Committed);
            }
            Err(ref error) if error.code() == Code::UnknownCommitResult => self.distrust(),
            _ => {
                self.distrust();
                // A commit that lost to a later revision has stored its pages all the same.
                draft.has_spilled |= !draft.batch.trees.is_empty();
                self.discard(draft).await;
            }
        }
        outcome
    }

    /// Seals the pages that go with the commit, and describes it.
    async fn prepare(&self, draft: &mut Draft, as_root: bool) -> Result<Revision> {
        let mut garbage = Vec::new();
        if as_root {
            let trees = draft.state.trees.iter();
            for id in trees.filter(|(_, tree)| tree.dirty_bytes > 0).map(|(id, _)| *id).collect::<Vec<_>>() {
                draft.write_tree(id).await?;
            }
            let written =
                |(id, tree): &(_, _)| (*id, Change { written: Some(Clone::clone(tree)), ..Change::default() });
            draft.changes = draft.state.trees.iter().map(written).collect();
            let uncollected = draft.state.garbage.iter().filter(|old| old.revision > self.collected_through.get());
            garbage.extend(uncollected.cloned());
        } else {
            draft.write_busy_trees().await?;
        }
        let number = draft.base.revision + 1;
        if !draft.garbage.is_empty() {
            (draft.garbage.revision, draft.garbage.time) = (number, self.host().now());
            garbage.push(Rc::new(std::mem::take(&mut draft.garbage)));
        }
        let mut changes = std::mem::take(&mut draft.changes);
        for (id, change) in &mut changes {
            change.sequence = draft.state.tree(*id).map_or(0, |tree| tree.sequence);
        }
        Ok(Revision {
            number,
            is_root: as_root,
            commit_id: draft.batch.id,
            database_id: if number == 1 { self.host().random() } else { draft.base.database_id },
            trees_allocated: draft.state.trees_allocated,
            changes,
            garbage,
        })
    }

    fn batch_for(draft: &mut Draft, revision: &Revision) -> Batch {
        let (number, bytes) = (revision.number, revision.encode());
        let kind = if revision.is_root { Kind::Root } else { Kind::Log };
        let seal = |part| record::seal(kind, &bytes, part, record::revision_key(number, part));
        let adds = (0..record::part_count(&bytes)).map(seal).collect();
        let mut puts = std::mem::take(&mut draft.unsaved);
        let segments = draft.state.unsaved_segments.iter();
        puts.extend(segments.map(|(tree, address, blob)| (address.key(*tree, 0), Record::Blob(blob.clone()))));
        let deletes = [
            revision.is_root.then(|| record::revision_keys(0..number)),
            draft.has_spilled.then(|| draft.batch.marker_range()),
        ];
        Batch {
            deletes: deletes.into_iter().flatten().collect(),
            puts,
            fence: Some(Fence { adds, vacant: record::revision_keys(number + 1..u64::MAX) }),
            durability: draft.durability,
        }
    }

    /// Finds out whether a commit landed before its connection was lost.
    async fn look_up(&self, ours: &Revision, lost: Error) -> Result<Outcome> {
        let unknown = error!(UnknownCommitResult, "the write may or may not have been stored: {lost}");
        let stored = async {
            self.diagnose(lost.clone(), 0).await?;
            Revision::decode_all(&self.pager.backend.scan(record::revision_keys(ours.number..u64::MAX)).await?)
        };
        match stored.await.as_deref() {
            Ok([]) => Err(lost),
            Ok([first, ..]) if first.number == ours.number => {
                Ok(if first.commit_id == ours.commit_id { Outcome::Won } else { Outcome::Lost })
            }
            _ => Err(unknown),
        }
    }

    fn is_log_past(&self, limits: &LogLimits) -> bool {
        let state = self.last_known().state;
        state.log_records >= limits.records
            || state.log_bytes >= limits.bytes
            || state.dirty_bytes() > limits.dirty_bytes.min(self.pager.budget / 2)
    }

    /// Writes every dirty page and a root, and deletes the log. It takes a turn of its own.
    pub async fn checkpoint(&self) -> Result<()> {
        let outcome = match self.begin().await {
            Ok(mut draft) if draft.state.log_records > 0 => {
                // It deletes log records that may have been stored strictly.
                draft.durability = Durability::Strict;
                self.store(draft, true).await.map(drop)
            }
            other => other.map(drop),
        };
        self.end_turn();
        outcome
    }

    /// Does the checkpoint and the deleting that are due: all of it when `idle`, and otherwise only what cannot wait.
    /// It takes a turn of its own, so no draft may be open.
    pub async fn maintain(&self, idle: bool) -> Result<()> {
        if self.is_log_past(if idle { &WHEN_IDLE } else { &WHILE_BUSY }) {
            Box::pin(self.checkpoint()).await?;
        }
        let state = self.last_known().state;
        let uncollected = state.garbage.iter().filter(|garbage| garbage.revision > self.collected_through.get());
        let pages: usize = uncollected.map(|garbage| garbage.records.len() + 64 * garbage.trees.len()).sum();
        drop(state);
        if idle || (pages >= GARBAGE_PAGES_WHILE_BUSY && !self.collectable(GRACE_MILLIS).is_empty()) {
            Box::pin(self.collect(GRACE_MILLIS)).await?;
        }
        Ok(())
    }

    /// How long until garbage that was kept for other tabs can be deleted.
    pub fn next_collection(&self) -> Option<f64> {
        let newest = self.last_known().state.garbage.last()?.revision;
        (newest > self.collected_through.get()).then_some(GRACE_MILLIS as f64)
    }

    /// The garbage that no view here needs, and that other tabs have had `grace` milliseconds to finish with.
    fn collectable(&self, grace: i64) -> Vec<Rc<Garbage>> {
        let is_recent = |time: i64| self.host().now().saturating_sub(time).saturating_abs() < grace;
        let has_company = self.lease.company_heard_at().is_some_and(is_recent);
        let (state, oldest_in_use) = (self.last_known().state, self.oldest_in_use());
        let uncollected = state.garbage.iter().filter(|garbage| garbage.revision > self.collected_through.get());
        let is_unused =
            |garbage: &&Rc<Garbage>| garbage.revision <= oldest_in_use && !(has_company && is_recent(garbage.time));
        uncollected.take_while(is_unused).cloned().collect()
    }

    /// Deletes the [`Store::collectable`] garbage and the pages of dead batches. Says whether there were any.
    pub async fn collect(&self, grace: i64) -> Result<bool> {
        let (collectable, mut ranges) = (self.collectable(grace), Vec::new());
        collectable.iter().for_each(|garbage| garbage.add_ranges(&mut ranges));
        let revision = self.last_known().revision();
        for batch in OpenBatch::dead(&self.pager, revision).await? {
            batch.add_ranges(&mut ranges);
        }
        garbage::delete(&self.pager, &ranges).await?;
        if let Some(last) = collectable.last() {
            self.collected_through.set(last.revision);
        }
        Ok(!ranges.is_empty())
    }
}
