//! A deterministic host: seeded randomness, and a clock that moves only when every task is waiting for it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_executor::{LocalPool, LocalSpawner};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::task::LocalSpawnExt;

use crate::host::Host;

/// 2027-01-01T00:00:00Z.
const START: i64 = 1_798_761_600_000;

pub struct SimulatedHost {
    pool: RefCell<LocalPool>,
    spawner: LocalSpawner,
    elapsed: Cell<u64>,
    /// Milliseconds that pass at each look at the monotonic clock, so that work takes time. Zero at first.
    pub tick: Cell<u64>,
    timers: RefCell<BTreeMap<u64, Vec<oneshot::Sender<()>>>>,
    random: RefCell<fastrand::Rng>,
}

impl SimulatedHost {
    pub fn new(seed: u64) -> Rc<Self> {
        let pool = LocalPool::new();
        Rc::new(SimulatedHost {
            spawner: pool.spawner(),
            pool: RefCell::new(pool),
            elapsed: Cell::new(0),
            tick: Cell::new(0),
            timers: RefCell::default(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
        })
    }

    /// Runs `future` and every spawned task until `future` is done. Panics if nothing is left that could wake it.
    pub fn run<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        loop {
            if let Some(output) = future.as_mut().now_or_never() {
                return output;
            }
            self.pool.borrow_mut().run_until_stalled();
            if let Some(output) = future.as_mut().now_or_never() {
                return output;
            }
            self.pool.borrow_mut().run_until_stalled();
            let (due, timers) = self.timers.borrow_mut().pop_first().expect("deadlock: no task can run");
            self.elapsed.set(self.elapsed.get().max(due));
            for timer in timers {
                let _ = timer.send(());
            }
        }
    }

    /// Drops every task and timer. Tasks hold their engines, which hold this host.
    pub fn stop(&self) {
        self.pool.take();
        self.timers.take();
    }

    /// Moves the clock without firing timers, as when a tab has slept.
    pub fn skip(&self, millis: u64) {
        self.elapsed.set(self.elapsed.get().saturating_add(millis));
    }
}

impl Host for SimulatedHost {
    fn now(&self) -> i64 {
        START + self.elapsed.get() as i64
    }

    fn monotonic(&self) -> f64 {
        self.skip(self.tick.get());
        self.elapsed.get() as f64
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn zone_offset(&self, zone: &str, unix_millis: i64) -> Option<i32> {
        let range = (jiff::Timestamp::MIN.as_millisecond(), jiff::Timestamp::MAX.as_millisecond());
        let instant = jiff::Timestamp::from_millisecond(unix_millis.clamp(range.0, range.1)).ok()?;
        let found = jiff::tz::TimeZone::get(zone).ok().filter(|found| found.iana_name() == Some(zone))?;
        Some(found.to_offset(instant).seconds())
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        // It fails only while the pool is being dropped.
        let _ = self.spawner.spawn_local(task);
    }

    fn sleep(&self, millis: f64) -> LocalBoxFuture<'static, ()> {
        let (fire, fired) = oneshot::channel();
        let due = self.elapsed.get().saturating_add(millis.ceil() as u64);
        self.timers.borrow_mut().entry(due).or_default().push(fire);
        fired.map(drop).boxed_local()
    }

    fn next_task(&self) -> LocalBoxFuture<'static, ()> {
        self.sleep(0.0)
    }
}
