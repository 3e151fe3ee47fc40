//! The lease: a lock between tabs that lets its holder read from its cache without asking storage.
//!
//! It is only for speed; the fence in `commit.rs` is what keeps data safe. Only the holder commits, and it trusts its
//! cache for a term that starts before it asks for the lock. A rival steals the lock only after waiting longer than
//! a term, so by then no tab ahead of it in the queue still trusts anything.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture, select};

use crate::host::Host;

pub const TERM_MILLIS: f64 = 1000.0;
const STEAL_AFTER_MILLIS: f64 = 1500.0;
const FRESH_MILLIS: f64 = 400.0;
/// How long a tab that has been heard from is taken to be there. Garbage is kept as long for its reads.
pub const COMPANY_MILLIS: i64 = 3 * 60 * 1000;
const ASK_EVERY_MILLIS: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// First come, first served.
    Wait,
    IfFree,
    Steal,
}

/// Dropping it gives the lock up.
pub trait Lock {
    fn is_stolen(&self) -> bool;
}

/// Hints between tabs. Any of them may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A tab waits for the lock.
    Want = 1,
    /// The holder is alive, and will give the lock up when its write is done.
    Busy = 2,
    /// A tab may be reading an old revision.
    Reading = 3,
    /// There is a new revision. Others may follow unannounced for a term, unless some tab speaks up.
    Committed = 4,
    /// From the host, never from another tab: this one was hidden or cut off, and may have missed messages.
    Hidden = 5,
    /// From the host: this tab may be frozen soon, so it should hold nothing and start nothing.
    Leaving = 6,
}

/// The other tabs and workers that use one database.
pub trait Tabs {
    /// Gives `None` if the lock is not free for `IfFree`, and where the host has no locks that work.
    fn lock(&self, mode: LockMode) -> LocalBoxFuture<'static, Option<Box<dyn Lock>>>;

    fn post(&self, signal: Signal);

    /// Replaces the listener; `None` stops listening.
    fn listen(&self, listener: Option<Box<dyn Fn(Signal)>>);

    /// Shows `text` to the other tabs until the result is dropped or this tab dies. `None` where there are no locks.
    fn publish(&self, _text: &str) -> Option<Rc<dyn Any>> {
        None
    }

    fn published_by_others(&self) -> LocalBoxFuture<'static, Vec<String>> {
        Box::pin(std::future::ready(Vec::new()))
    }
}

pub enum Sharing {
    /// Nothing else can reach the storage.
    Sole,
    With(Rc<dyn Tabs>),
}

/// One stretch of holding the lock. What a tab learns from storage during a term stays true until the term ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Term(u64);

struct Held {
    lock: Box<dyn Lock>,
    term: Term,
    /// On both clocks, because one stands still while the machine sleeps and the other can be set back.
    asked_at: (f64, i64),
}

pub struct Lease {
    host: Rc<dyn Host>,
    sharing: Sharing,
    held: RefCell<Option<Held>>,
    terms: Cell<u64>,
    /// From `begin_turn` to `end_turn`.
    in_turn: Cell<bool>,
    wanted: Cell<bool>,
    /// Each read that other tabs cannot see a pin for holds a copy.
    readers: Rc<()>,
    busy_heard_at: Cell<f64>,
    /// When another tab last showed that it exists, in milliseconds since the Unix epoch.
    company_heard_at: Cell<Option<i64>>,
    /// The latest term in which a finished commit was announced, and whether a later commit was not.
    announced_in: Cell<Option<Term>>,
    owes_announcement: Cell<bool>,
}

impl Lease {
    pub fn new(host: Rc<dyn Host>, sharing: Sharing) -> Rc<Lease> {
        Rc::new(Lease {
            host,
            sharing,
            held: RefCell::new(None),
            terms: Cell::new(0),
            in_turn: Cell::new(false),
            wanted: Cell::new(false),
            readers: Rc::new(()),
            busy_heard_at: Cell::new(f64::MIN),
            company_heard_at: Cell::new(None),
            announced_in: Cell::new(None),
            owes_announcement: Cell::new(false),
        })
    }

    pub fn tabs(&self) -> Option<&dyn Tabs> {
        if let Sharing::With(tabs) = &self.sharing { Some(&**tabs) } else { None }
    }

    pub fn post(&self, signal: Signal) {
        if let Some(tabs) = self.tabs() {
            tabs.post(signal);
        }
    }

    /// Tells other tabs of a commit that has begun, or ended. A message costs a good part of what the commit does, so a
    /// tab that seems to be alone announces one commit a term.
    pub fn announce_commit(&self, has_ended: bool) {
        let term = self.term();
        let is_quiet = term.is_some() && self.announced_in.get() == term && !self.had_company_within(COMPANY_MILLIS);
        self.owes_announcement.set(is_quiet);
        if !is_quiet {
            self.post(Signal::Committed);
            self.announced_in.set(term.filter(|_| has_ended));
        }
    }

    pub fn hear(&self, signal: Signal) {
        if !matches!(signal, Signal::Hidden | Signal::Leaving) {
            self.company_heard_at.set(Some(self.host.now()));
        }
        if self.owes_announcement.take() {
            self.post(Signal::Committed);
        }
        let is_holder = self.held.borrow().is_some();
        match signal {
            Signal::Want | Signal::Hidden | Signal::Leaving if is_holder && self.in_turn.get() => {
                self.wanted.set(true);
                if signal == Signal::Want {
                    self.post(Signal::Busy);
                }
            }
            Signal::Want | Signal::Hidden | Signal::Leaving if is_holder => {
                self.release();
                self.post(Signal::Reading);
            }
            Signal::Want if Rc::strong_count(&self.readers) > 1 => self.post(Signal::Reading),
            Signal::Busy => self.busy_heard_at.set(self.host.monotonic()),
            _ => {}
        }
    }

    /// Until the result is dropped, a tab that asks for the lock is told that this one is reading.
    pub fn reading(&self) -> Rc<dyn Any> {
        self.readers.clone()
    }

    pub fn had_company_within(&self, millis: i64) -> bool {
        self.company_heard_at.get().is_some_and(|time| self.host.now().saturating_sub(time).saturating_abs() < millis)
    }

    /// The term that is running, if one is.
    pub fn term(&self) -> Option<Term> {
        if matches!(self.sharing, Sharing::Sole) {
            return Some(Term(0));
        }
        let held = self.held.borrow();
        let Held { lock, term, asked_at } = held.as_ref()?;
        let ages = [self.host.monotonic() - asked_at.0, (self.host.now() - asked_at.1) as f64];
        (ages.iter().all(|age| (0.0..TERM_MILLIS).contains(age)) && !lock.is_stolen()).then_some(*term)
    }

    pub fn was_stolen(&self) -> bool {
        self.held.borrow().as_ref().is_some_and(|held| held.lock.is_stolen())
    }

    pub fn release(&self) {
        self.held.take();
        self.wanted.set(false);
    }

    /// For a reader: starts a term if no other tab has the lock.
    pub async fn take_if_free(self: &Rc<Self>) {
        let Some(tabs) = self.tabs().filter(|_| self.term().is_none() && !self.in_turn.get()) else { return };
        self.release();
        let asked_at = self.clocks();
        match tabs.lock(LockMode::IfFree).await {
            // A turn that began meanwhile is queued behind this very lock.
            Some(lock) if !self.in_turn.get() => self.hold(lock, asked_at),
            _ => self.post(Signal::Reading),
        }
    }

    /// For the writer: gets the lock, and keeps it until `end_turn`. Says whether it had to be stolen.
    pub async fn begin_turn(self: &Rc<Self>) -> bool {
        self.in_turn.set(true);
        let Some(tabs) = self.tabs().filter(|_| self.term().is_none()) else { return false };
        self.release();
        let (asked_at, mut stole) = (self.clocks(), false);
        let mut request = tabs.lock(LockMode::Wait);
        loop {
            tabs.post(Signal::Want);
            match select(request, self.host.sleep(ASK_EVERY_MILLIS)).await {
                Either::Left((lock, _)) => {
                    if let Some(lock) = lock {
                        self.hold(lock, asked_at);
                    }
                    return stole;
                }
                Either::Right(((), waiting)) => request = waiting,
            }
            if self.host.monotonic() - asked_at.0.max(self.busy_heard_at.get()) >= STEAL_AFTER_MILLIS {
                // After a freeze our request may have been granted, and the holder be a later tab within its term.
                // Any such grant comes before the answer to a new question, which must itself be fresh.
                let probed_at = self.host.monotonic();
                match select(request, tabs.lock(LockMode::IfFree).map(drop)).await {
                    Either::Left((lock, _)) => request = Box::pin(std::future::ready(lock)),
                    Either::Right(((), waiting)) if self.host.monotonic() - probed_at > FRESH_MILLIS => {
                        request = waiting
                    }
                    // The stolen lock is dropped at once and our request keeps its place, so the queue stays in order.
                    Either::Right(((), waiting)) => {
                        // The silent holder may wake in the middle of a read, so its pages are kept for a while.
                        self.company_heard_at.set(Some(self.host.now()));
                        if tabs.lock(LockMode::Steal).await.is_none() {
                            return true;
                        }
                        (stole, request) = (true, waiting);
                    }
                }
            }
        }
    }

    pub fn end_turn(&self) {
        self.in_turn.set(false);
        if self.wanted.get() || self.term().is_none() {
            self.release();
        }
    }

    fn clocks(&self) -> (f64, i64) {
        (self.host.monotonic(), self.host.now())
    }

    fn hold(self: &Rc<Self>, lock: Box<dyn Lock>, asked_at: (f64, i64)) {
        self.terms.set(self.terms.get() + 1);
        let term = Term(self.terms.get());
        self.held.replace(Some(Held { lock, term, asked_at }));
        // An idle tab must not keep the lock: it would also keep the page out of the back/forward cache.
        let (lease, expiry) = (Rc::downgrade(self), self.host.sleep(TERM_MILLIS));
        self.host.spawn(Box::pin(async move {
            expiry.await;
            if let Some(lease) = lease.upgrade().filter(|lease| lease.terms.get() == term.0 && !lease.in_turn.get()) {
                lease.release();
            }
        }));
    }
}
