//! Bounds what clients leave open between commands: cursors, transactions and change streams.
//!
//! Each is closed after ten minutes without use, and cursors and transactions share a budget of memory. A client that
//! is sure to close one, as `toArray` and `db.transaction` are, marks it as `scoped`. It is then taken to be at work
//! however long it waits, so it has no timeout and a far larger budget.

use std::cell::Cell;
use std::cmp::Reverse;
use std::rc::Rc;

use super::{Engine, transaction};
use crate::store::{Footprint, View};

/// MongoDB's `cursorTimeoutMillis`.
pub const TIMEOUT_MILLIS: f64 = 10.0 * 60_000.0;
const LOOK_EVERY_MILLIS: f64 = 30_000.0;

/// Neither counts its largest member, so that one sort or transaction within its own limit is never closed for size.
const UNSCOPED_BUDGET: usize = 64 << 20;
const SCOPED_BUDGET: usize = 512 << 20;

/// The budgets are checked whenever this much may have been added.
const CHECK_EVERY_BYTES: usize = UNSCOPED_BUDGET / 8;

/// What a cursor or transaction counts as before it holds any documents. This also bounds their number.
pub const BASE_BYTES: usize = 16 << 10;

pub enum Handle {
    Cursor(i64),
    Transaction(transaction::Key),
}

/// A cursor or transaction that no command is using just now.
pub struct Idle {
    pub handle: Handle,
    /// On the monotonic clock.
    pub used_at: f64,
    pub is_scoped: bool,
    pub can_time_out: bool,
    /// Whether its client has come back to it, which suggests that it will again.
    pub was_continued: bool,
    /// Apart from the pages of `view`.
    pub bytes: usize,
    pub view: Option<View>,
}

#[derive(Default)]
pub struct Reaper {
    unchecked_bytes: Cell<usize>,
    has_timer: Cell<bool>,
}

impl Engine {
    /// Call this after leaving something open, with at most how much memory that has added.
    pub(super) fn note_held(self: &Rc<Self>, bytes: usize) {
        let unchecked = &self.reaper.unchecked_bytes;
        unchecked.set(unchecked.get() + bytes);
        if unchecked.get() >= CHECK_EVERY_BYTES {
            unchecked.set(0);
            self.enforce_budgets();
        }
        self.start_idle_timer();
    }

    fn start_idle_timer(self: &Rc<Self>) {
        if self.reaper.has_timer.replace(true) {
            return;
        }
        let (engine, timer) = (Rc::downgrade(self), self.store.host().sleep(LOOK_EVERY_MILLIS));
        self.store.host().spawn(Box::pin(async move {
            timer.await;
            let Some(engine) = engine.upgrade() else { return };
            engine.reaper.has_timer.set(false);
            engine.close_timed_out();
            if engine.cursors.count() + engine.transactions.count() + engine.streams.count() > 0 {
                engine.start_idle_timer();
            }
        }));
    }

    fn idle(&self) -> Vec<Idle> {
        let mut idle = self.cursors.idle();
        idle.extend(self.transactions.idle());
        idle
    }

    fn close_idle(&self, handle: &Handle) {
        match handle {
            Handle::Cursor(id) => _ = self.cursors.close(*id),
            Handle::Transaction(key) => self.end_transaction(key),
        }
    }

    fn close_timed_out(self: &Rc<Self>) {
        let now = self.store.host().monotonic();
        for idle in self.idle().iter().filter(|idle| idle.can_time_out && now - idle.used_at >= TIMEOUT_MILLIS) {
            self.close_idle(&idle.handle);
        }
        self.streams.close_timed_out(now);
    }

    fn enforce_budgets(&self) {
        let mut idle = self.idle();
        if idle.len() < 2 {
            return;
        }
        // A page that several snapshots share is charged to the newest, since closing the others would not free it.
        idle.sort_by(|a, b| b.used_at.total_cmp(&a.used_at));
        let mut footprint = Footprint::default();
        footprint.add(&self.store.last_known());
        for one in &mut idle {
            one.bytes += one.view.take().map_or(0, |view| footprint.add(&view));
        }
        let (scoped, unscoped) = idle.into_iter().partition(|idle| idle.is_scoped);
        for (members, budget) in [(scoped, SCOPED_BUDGET), (unscoped, UNSCOPED_BUDGET)] {
            victims(members, budget).iter().for_each(|victim| self.close_idle(&victim.handle));
        }
    }
}

/// Chooses which of `members` to close so that the rest fit in `budget`. They come with the latest used first.
fn victims(mut members: Vec<Idle>, budget: usize) -> Vec<Idle> {
    // Sizes count only by their power of two, so that age decides among those of about the same size.
    let magnitude = |idle: &Idle| idle.bytes.max(1).ilog2();
    let Some(largest) = (0..members.len()).min_by_key(|&at| Reverse(magnitude(&members[at]))) else { return members };
    let mut total = members.iter().map(|idle| idle.bytes).sum::<usize>() - members.remove(largest).bytes;
    if largest > 0 {
        // The latest is the one that its client is about to read.
        members.remove(0);
    }
    members.sort_by_key(|idle| (!idle.was_continued, magnitude(idle)));
    let mut victims = Vec::new();
    while total > budget
        && let Some(victim) = members.pop()
    {
        total -= victim.bytes;
        victims.push(victim);
    }
    victims
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The positions of the victims among cursors of these sizes, the latest used first.
    fn closed(cursors: &[(usize, bool)], budget: usize) -> Vec<i64> {
        let idle = |(id, &(bytes, was_continued))| Idle {
            handle: Handle::Cursor(id),
            used_at: 0.0,
            is_scoped: false,
            can_time_out: true,
            was_continued,
            bytes,
            view: None,
        };
        let id = |victim: &Idle| if let Handle::Cursor(id) = victim.handle { Some(id) } else { None };
        victims((0..).zip(cursors).map(idle).collect(), budget).iter().filter_map(id).collect()
    }

    #[test]
    fn the_oldest_of_the_large_go_first_and_those_being_read_go_last() {
        assert_eq!(closed(&[(10, false); 5], 20), [4, 3]);
        assert_eq!(closed(&[(10, false), (10, false), (10, false), (1, false)], 12), [2]);
        assert_eq!(closed(&[(10, false), (10, false), (10, true)], 12), [1]);
    }

    #[test]
    fn the_largest_and_the_latest_always_stay() {
        assert_eq!(closed(&[(50, false), (10, false), (900, false)], 5), [1]);
    }
}
