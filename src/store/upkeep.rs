//! What follows commits: checkpoints, and deleting garbage. A failure here loses nothing, as the log has every write.

use std::rc::Rc;

use super::garbage::{self, Garbage, OpenBatch};
use super::lease::COMPANY_MILLIS;
use super::pins::{Pinned, SnapshotPin};
use super::retention::PAGES_PER_TREE;
use super::{Draft, Effect, Store};
use crate::error::{Code, Result};

/// How much log, and how many dirty pages, opening may have to replay.
struct LogLimits {
    records: usize,
    bytes: usize,
    dirty_bytes: usize,
    patched_bytes: u64,
}

/// The reserve grows with the log, so this also bounds that.
pub const MAX_LOG_BYTES: usize = 4 << 20;

/// While writes keep coming, a checkpoint is put off until its cost is small beside theirs.
const WHILE_BUSY: LogLimits =
    LogLimits { records: 4096, bytes: MAX_LOG_BYTES, dirty_bytes: usize::MAX, patched_bytes: 256 << 20 };
const WHEN_IDLE: LogLimits = LogLimits { records: 32, bytes: 64 << 10, dirty_bytes: 1 << 20, patched_bytes: 4 << 20 };

/// While writes keep coming, garbage is deleted once there are this many pages of it.
const GARBAGE_PAGES_WHILE_BUSY: usize = 512;

/// Nothing says when a pin is released, so garbage that was kept for one is looked at again this often.
const RECHECK_PINS_MILLIS: f64 = 5000.0;

impl Store {
    /// Does the checkpoint and the deleting that are due: all of it when `idle`, and otherwise only what cannot wait.
    /// It takes turns of its own, so no draft may be open.
    pub async fn maintain(&self, idle: bool) -> Result<()> {
        // Connecting would make a deleted database again, and a checkpoint would hide a damaged log.
        if !self.is_connected() || self.last_known().lost_revisions() > 0 {
            return Ok(());
        }
        if self.is_short_of_room() {
            Box::pin(self.tidy()).await;
        }
        if self.is_log_past(if idle { &WHEN_IDLE } else { &WHILE_BUSY }) {
            Box::pin(self.truncate_log(idle)).await?;
        }
        let pages = |garbage: &Rc<Garbage>| garbage.records.len() + PAGES_PER_TREE * garbage.trees.len();
        if idle || self.collectable(COMPANY_MILLIS).iter().map(pages).sum::<usize>() >= GARBAGE_PAGES_WHILE_BUSY {
            Box::pin(self.collect(COMPANY_MILLIS)).await?;
        }
        if idle {
            Box::pin(self.restore_reserve()).await?;
            Box::pin(self.raise_high_water()).await;
        }
        Ok(())
    }

    fn is_log_past(&self, limits: &LogLimits) -> bool {
        let state = self.last_known().state;
        state.log_records >= limits.records
            || state.log_bytes >= limits.bytes
            || state.patched_bytes() >= limits.patched_bytes
            || (state.log_records > 0 && state.dirty_bytes() > limits.dirty_bytes.min(self.pager.budget / 2))
    }

    async fn truncate_log(&self, idle: bool) -> Result<()> {
        // A root repeats the garbage that this tab has not deleted, which would pile up over short visits.
        if !self.collectable(COMPANY_MILLIS).is_empty() {
            self.collect(COMPANY_MILLIS).await?;
        }
        match self.checkpoint(idle).await {
            Err(error) if error.code() == Code::QuotaExceeded => {
                self.tidy().await;
                if self.last_known().state.log_records == 0 { Ok(()) } else { Err(error) }
            }
            outcome => outcome,
        }
    }

    /// Writes every dirty page and a root, and deletes the log. It takes a turn of its own.
    /// While writes keep coming, the reserve is not worth trimming: the next log would need it again.
    pub async fn checkpoint(&self, trims_reserve: bool) -> Result<()> {
        let draft = self.begin().await.map(|mut draft| {
            if draft.state.log_records > 0 && draft.lost_revisions() == 0 {
                draft.end_log();
                draft.trims_reserve = trims_reserve;
            }
            draft
        });
        self.commit_upkeep(draft).await
    }

    /// Ends a turn of upkeep. If it loses to another tab, that tab's upkeep does the work.
    pub(super) async fn commit_upkeep(&self, draft: Result<Draft>) -> Result<()> {
        let outcome = match draft {
            Ok(draft) => self.store(draft, Effect::Shrinks).await.map(drop),
            Err(error) => Err(error),
        };
        self.end_turn();
        outcome
    }

    /// How long until garbage that had to be kept is worth another look.
    pub fn next_collection(&self) -> Option<f64> {
        if !self.is_connected() {
            return None;
        } else if !self.retention.borrow().kept.is_empty() {
            return Some(RECHECK_PINS_MILLIS);
        }
        let newest = self.last_known().state.garbage.last()?.revision;
        (newest > self.collected_through.get()).then_some(COMPANY_MILLIS as f64)
    }

    /// The new garbage that other tabs' running commands have had `grace` milliseconds to finish with.
    fn collectable(&self, grace: i64) -> Vec<Rc<Garbage>> {
        let is_recent = |time: i64| self.host().now().saturating_sub(time).saturating_abs() < grace;
        let state = self.last_known().state;
        let collected = state.garbage.partition_point(|garbage| garbage.revision <= self.collected_through.get());
        let is_due = |garbage: &&Rc<Garbage>| !(self.lease.had_company_within(grace) && is_recent(garbage.time));
        state.garbage[collected..].iter().take_while(is_due).cloned().collect()
    }

    /// The revisions that are pinned in any tab, or being read in this one.
    async fn snapshots_in_use(&self) -> Vec<SnapshotPin> {
        let mut pins = Vec::new();
        if self.pager.pins.are_overridden.get() {
            return pins;
        }
        for pinned in self.pager.pins.all().await {
            if let Pinned::Snapshot(pin) = pinned {
                pins.push(pin);
            }
        }
        // A view without a pin belongs to a running command or a live query, and both move on by themselves.
        for view in self.retired_in_use() {
            if pins.iter().all(|pin| pin.revision != view.revision()) {
                pins.push(SnapshotPin::of(&view, true));
            }
        }
        pins
    }

    /// Deletes the garbage that no snapshot needs, and the pages of dead batches. Says whether there were any.
    pub async fn collect(&self, grace: i64) -> Result<bool> {
        let (view, fresh) = (self.last_known(), self.collectable(grace));
        let garbage = [&self.retention.borrow().kept[..], &fresh].concat();
        let mut pins = if garbage.is_empty() { Vec::new() } else { self.snapshots_in_use().await };
        let data_bytes = view.state.trees.iter().map(|(_, tree)| tree.bytes).sum();
        let (unneeded, kept) = self.retention.borrow().divide(&garbage, &mut pins, data_bytes);

        let mut ranges = Vec::new();
        unneeded.iter().for_each(|garbage| garbage.add_ranges(&mut ranges));
        OpenBatch::add_dead(&view, &mut ranges).await?;
        garbage::delete(&self.pager, view.state.connection, &ranges).await?;

        if !garbage.is_empty() && self.position().1 == view.state.connection {
            let mut retention = self.retention.borrow_mut();
            retention.kept = kept;
            retention.forget_batches_through(pins.iter().map(|pin| pin.revision).fold(view.revision(), u64::min));
            fresh.last().inspect(|last| self.collected_through.set(last.revision));
        }
        Ok(!ranges.is_empty())
    }
}
