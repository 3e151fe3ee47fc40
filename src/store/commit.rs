//! Turning a draft into the next revision.
//!
//! A commit adds the record of its base revision plus one, and in the same transaction looks for any later record.
//! It has won only if the add succeeded and there was none: the add alone would also succeed for a tab that slept
//! while the log was truncated. Nothing in a commit waits for this tab once it is issued, so a frozen tab blocks nobody.

use std::rc::Rc;

use super::garbage::{self, OpenBatch};
use super::lease::{COMPANY_MILLIS, TERM_MILLIS};
use super::record::{self, Kind, SECOND_COPY};
use super::revision::{Change, Revision};
use super::{Batch, Draft, Effect, Fence, Freshness, Outcome, Store};
use crate::error;
use crate::error::{Code, Error, Result};

impl Store {
    /// Starts this tab's turn to write, on the newest revision. Only one draft at a time may be headed for a commit.
    /// Whatever this gives, [`Store::end_turn`] must follow.
    pub async fn begin(&self) -> Result<Draft> {
        if self.lease.begin_turn().await {
            // The old holder may wake with a commit in hand. Taking its revision first makes that commit lose.
            let mut draft = Draft::new(self.view(Freshness::Latest).await?);
            draft.mark_changed();
            let _ = self.store(draft, Effect::Shrinks).await;
        }
        Ok(Draft::new(self.view(Freshness::Latest).await?))
    }

    pub fn end_turn(&self) {
        self.lease.end_turn();
    }

    /// `Lost` means that nothing was stored, and that the work should be done again on a new draft.
    /// Nothing was stored after an error either, unless its code is `UnknownCommitResult`.
    pub async fn commit(&self, draft: Draft) -> Result<Outcome> {
        let (effect, reclaims) = (draft.effect(), draft.reclaims);
        let outcome = self.store(draft, effect).await?;
        if reclaims {
            let _ = Box::pin(self.collect(COMPANY_MILLIS)).await;
        }
        Ok(outcome)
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
        batch.add_ranges(garbage::marker_range(batch.id), &mut ranges);
        // If this fails, the batch's markers lead a later collection to it.
        let _ = garbage::delete(&self.pager, self.pager.connection.get(), &ranges).await;
    }

    pub(super) async fn store(&self, mut draft: Draft, effect: Effect) -> Result<Outcome> {
        if draft.edits() == 0 {
            return Ok(Outcome::Won);
        }
        let mut revision = match self.prepare(&mut draft).await {
            Ok(revision) if !self.lease.was_stolen() => revision,
            failed => {
                self.discard(draft).await;
                return failed.map(|_| Outcome::Lost);
            }
        };
        let batch = self.batch_for(&mut draft, &mut revision, effect);
        let write = self.pager.write(draft.base.connection, batch);
        // Other tabs hear of it twice: now, in case this one is closed before the commit ends, and when it has ended.
        let announce = async { self.lease.announce_commit(false) };
        let outcome = match futures_util::future::join(write, announce).await.0 {
            Err(error) if error.code() == Code::StorageDisconnected => self.look_up(&revision, error).await,
            outcome => outcome,
        };
        match outcome {
            Ok(Outcome::Won) => {
                let replaced = revision.garbage.iter().filter(|garbage| garbage.revision == revision.number);
                for (_, address) in replaced.flat_map(|garbage| &garbage.records) {
                    self.pager.cache.borrow_mut().remove(*address);
                }
                let own_batch = (!draft.batch.trees.is_empty()).then_some(draft.batch.id);
                for batch in own_batch.into_iter().chain(draft.adopted_batch) {
                    self.retention.borrow_mut().note_batch(batch, revision.number);
                }
                revision.stamp(draft.state_mut());
                self.reserve.note_commit();
                self.install(draft.view.state);
                self.lease.announce_commit(true);
                // Had the thief lived to commit, this would have lost. So a third tab may trust a cache without it.
                if self.lease.was_stolen() {
                    self.host().sleep(TERM_MILLIS).await;
                }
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
    async fn prepare(&self, draft: &mut Draft) -> Result<Revision> {
        let mut garbage = Vec::new();
        if draft.ends_log {
            let trees = draft.state.trees.iter();
            for id in trees.filter(|(_, tree)| tree.dirty_bytes > 0).map(|(id, _)| *id).collect::<Vec<_>>() {
                draft.write_tree(id).await?;
            }
            draft.changes = draft.state.trees.iter().map(|(id, tree)| (*id, Change::writing(tree))).collect();
            let uncollected = draft.state.garbage.iter().filter(|old| old.revision > self.collected_through.get());
            garbage.extend(self.retention.borrow().kept.iter().chain(uncollected).cloned());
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
            is_root: draft.ends_log,
            commit_id: draft.batch.id,
            database_id: if draft.base.database_id == 0 { self.host().random() } else { draft.base.database_id },
            trees_allocated: draft.state.trees_allocated,
            changes,
            garbage,
            ..Revision::default()
        })
    }

    fn batch_for(&self, draft: &mut Draft, revision: &mut Revision, effect: Effect) -> Batch {
        let mut batch =
            Batch { puts: std::mem::take(&mut draft.unsaved), durability: draft.durability, ..Batch::default() };
        batch.puts.extend(draft.segment_records());
        let log_bytes = if revision.is_root { 0 } else { draft.state.log_bytes + revision.log_bytes() };
        revision.reserve = self.plan_reserve(draft, effect, log_bytes, &mut batch);
        let (number, bytes, mut adds) = (revision.number, revision.encode(), Vec::new());
        let (kind, copies) = if revision.is_root { (Kind::Root, &[0, SECOND_COPY][..]) } else { (Kind::Log, &[0][..]) };
        for first in copies {
            let seal = |part| record::seal(kind, &bytes, part, record::revision_key(number, first + part));
            adds.extend((0..record::part_count(&bytes)).map(seal));
        }
        batch.deletes.extend(revision.is_root.then(|| record::revision_keys(0..number)));
        batch.deletes.extend(draft.has_spilled.then(|| garbage::marker_range(draft.batch.id)));
        batch.deletes.extend(draft.adopted_batch.map(garbage::marker_range));
        Batch { fence: Some(Fence { adds, vacant: record::revision_keys(number + 1..u64::MAX) }), ..batch }
    }

    /// Finds out whether a commit landed before its connection was lost.
    async fn look_up(&self, ours: &Revision, lost: Error) -> Result<Outcome> {
        let unknown = error!(UnknownCommitResult, "the write may or may not have been stored: {lost}");
        let stored = async {
            self.recover(lost.clone()).await?;
            Revision::decode_all(&self.pager.backend.scan(record::revision_keys(ours.number..u64::MAX)).await?)
        };
        match stored.await.as_deref() {
            Ok([]) => Err(lost),
            Ok([first, ..]) if first.number == ours.number && !first.is_damaged => {
                Ok(if first.commit_id == ours.commit_id { Outcome::Won } else { Outcome::Lost })
            }
            _ => Err(unknown),
        }
    }
}
