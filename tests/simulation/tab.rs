//! A tab: an engine whose every task can be paused, frozen or killed at any await.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Poll, ready};

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, LocalBoxFuture, abortable};
use satcheldb::command::Engine;
use satcheldb::host::Host;
use satcheldb::native::{Origin, SimulatedTabs};
use satcheldb::store::{Encryption, Lock, LockMode, Sharing, Signal, Tabs};

use crate::support::disk::Disk;

/// Rates are in a thousand awaits, or messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hazards {
    pub has_locks: bool,
    pub pauses: u64,
    pub freezes: u64,
    pub kills: u64,
    pub lost_messages: u64,
}

type Listener = Box<dyn Fn(Signal)>;

pub struct Tab {
    this: Weak<Tab>,
    disk: Rc<Disk>,
    hazards: Hazards,
    engine: RefCell<Option<Rc<Engine>>>,
    tasks: RefCell<Vec<AbortHandle>>,
    listener: RefCell<Weak<Listener>>,
    answered_at: Cell<i64>,
    wakes_at: Cell<i64>,
    lock: RefCell<Option<Weak<dyn Lock>>>,
    /// The end of the last freeze during which its lock could be stolen.
    thaws_at: Cell<i64>,
}

impl Tab {
    pub fn open(disk: &Rc<Disk>, origin: &Rc<Origin>, hazards: Hazards, cache_bytes: usize) -> Rc<Tab> {
        let tab = Rc::new_cyclic(|this| Tab {
            this: this.clone(),
            disk: disk.clone(),
            hazards,
            engine: RefCell::default(),
            tasks: RefCell::default(),
            listener: RefCell::default(),
            answered_at: Cell::new(0),
            wakes_at: Cell::new(0),
            lock: RefCell::default(),
            thaws_at: Cell::new(0),
        });
        let channel = SimulatedTabs::join(origin, tab.clone());
        let sharing = Sharing::With(Rc::new(Unreliable { tab: tab.clone(), channel }));
        let backend = Rc::new(Encryption::new(disk.connection(), None));
        tab.engine.replace(Some(crate::support::open(tab.clone(), backend, sharing, cache_bytes)));
        tab
    }

    pub fn is_alive(&self) -> bool {
        self.engine.borrow().is_some()
    }

    /// Its locks go when its tasks have been dropped.
    pub fn kill(&self) {
        self.engine.take();
        self.tasks.take().iter().for_each(AbortHandle::abort);
    }

    /// Runs `work` as a task of this tab. `None` if the tab dies first.
    pub async fn run<T: 'static, F: Future<Output = T> + 'static>(
        &self,
        work: impl FnOnce(Rc<Engine>) -> F,
    ) -> Option<T> {
        let (work, (answer, answered)) = (work(self.engine.borrow().clone()?), oneshot::channel());
        self.spawn(Box::pin(async { drop(answer.send(work.await)) }));
        answered.await.ok()
    }

    fn happens(&self, rate: u64) -> bool {
        rate > 0 && self.disk.below(1000) < rate
    }

    fn tempt_fate(&self) {
        if self.happens(self.hazards.kills) {
            self.disk.note("killed tabs");
            self.kill();
        } else if self.happens(self.hazards.freezes) {
            self.disk.note("frozen tabs");
            self.wakes_at.set(self.now() + 500 + self.disk.below(3000) as i64);
            if !self.lock.borrow().as_ref().and_then(Weak::upgrade).is_some_and(|lock| lock.is_stolen()) {
                self.thaws_at.set(self.wakes_at.get());
            }
        } else if self.happens(self.hazards.pauses) {
            self.wakes_at.set(self.now() + 1 + self.disk.below(20) as i64);
        } else if self.happens(5)
            && let Some(listener) = self.listener.borrow().upgrade()
        {
            listener([Signal::Hidden, Signal::Leaving][self.disk.below(2) as usize]);
        }
    }
}

impl Host for Tab {
    fn spawn(&self, mut task: LocalBoxFuture<'static, ()>) {
        let (tab, mut pause) = (self.this.upgrade().unwrap(), None::<LocalBoxFuture<()>>);
        let (task, handle) = abortable(poll_fn(move |context| {
            if pause.is_none() && tab.wakes_at.get() <= tab.now() {
                tab.tempt_fate();
            }
            while let left @ 1.. = tab.wakes_at.get() - tab.now() {
                ready!(pause.insert(tab.sleep(left as f64)).poll_unpin(context));
            }
            pause = None;
            if tab.is_alive() { task.poll_unpin(context) } else { Poll::Ready(()) }
        }));
        self.tasks.borrow_mut().push(handle);
        self.disk.host.spawn(Box::pin(task.map(drop)));
    }

    fn now(&self) -> i64 {
        self.disk.host.now()
    }

    fn monotonic(&self) -> f64 {
        self.disk.host.monotonic()
    }

    fn random(&self) -> u64 {
        self.disk.host.random()
    }

    fn zone_offset(&self, zone: &str, unix_millis: i64) -> Option<i32> {
        self.disk.host.zone_offset(zone, unix_millis)
    }

    fn sleep(&self, millis: f64) -> LocalBoxFuture<'static, ()> {
        self.disk.host.sleep(millis)
    }

    fn next_task(&self) -> LocalBoxFuture<'static, ()> {
        self.disk.host.next_task()
    }
}

/// Locks that take time or do not exist, and messages that get lost.
struct Unreliable {
    tab: Rc<Tab>,
    channel: Rc<SimulatedTabs>,
}

impl Tabs for Unreliable {
    fn lock(&self, mode: LockMode) -> LocalBoxFuture<'static, Option<Box<dyn Lock>>> {
        let tab = self.tab.clone();
        let request = tab.hazards.has_locks.then(|| self.channel.lock(mode));
        if mode == LockMode::Steal {
            tab.disk.note("stolen leases");
        }
        Box::pin(async move {
            let lock = request?.await;
            // Answers take time, but come in order.
            tab.answered_at.set(tab.answered_at.get().max(tab.now() + tab.disk.below(2) as i64));
            tab.sleep((tab.answered_at.get() - tab.now()) as f64).await;
            let lock = Rc::<dyn Lock>::from(lock?);
            tab.lock.replace(Some(Rc::downgrade(&lock)));
            Some(Box::new(LateNews { lock, tab }) as Box<dyn Lock>)
        })
    }

    fn post(&self, signal: Signal) {
        if !self.tab.happens(self.tab.hazards.lost_messages) {
            self.channel.post(signal);
        }
    }

    fn publish(&self, text: &str) -> Option<Rc<dyn std::any::Any>> {
        self.channel.publish(text).filter(|_| self.tab.hazards.has_locks)
    }

    fn published_by_others(&self) -> LocalBoxFuture<'static, Vec<String>> {
        self.channel.published_by_others()
    }

    fn listen(&self, listener: Option<Listener>) {
        let listener = listener.map(Rc::new);
        self.tab.listener.replace(listener.as_ref().map(Rc::downgrade).unwrap_or_default());
        self.channel.listen(listener.map(|listener| Box::new(move |signal| listener(signal)) as Listener));
    }
}

/// A tab that wakes runs a little before it hears that its lock was stolen.
struct LateNews {
    lock: Rc<dyn Lock>,
    tab: Rc<Tab>,
}

impl Lock for LateNews {
    fn is_stolen(&self) -> bool {
        self.lock.is_stolen() && self.tab.now() > self.tab.thaws_at.get()
    }
}
