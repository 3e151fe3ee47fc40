//! This tab's copy of the stored state, and how it is kept current while other tabs write.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use super::event::{EventKind, Listener};
use super::gate::Gate;
use super::lease::{Lease, TERM_MILLIS, Term};
use super::pager::{Explain, Pager};
use super::pins::Pins;
use super::record;
use super::replay::replay;
use super::reserve::Reserve;
use super::retention::Retention;
use super::revision::Revision;
use super::state::State;
use super::{Backend, Sharing, Signal, View, high_water};
use crate::error;
use crate::error::{Code, Error, Result};
use crate::host::Host;

/// WebKit often fails the first attempt to connect again.
const CONNECTION_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// Sees every write that has resolved in any tab.
    Latest,
    /// May lag behind other tabs by the time that a message takes.
    Nearest,
}

pub struct Store {
    pub(super) pager: Rc<Pager>,
    pub(super) lease: Rc<Lease>,
    current: RefCell<Rc<State>>,
    /// Earlier states that some view may still be reading.
    retired: RefCell<Vec<Weak<State>>>,
    /// Whether `current` was read through the present connection.
    is_loaded: Cell<bool>,
    /// The term in which `current` was last checked against storage.
    checked_in: Cell<Option<Term>>,
    /// Another tab has announced a revision since the last check.
    is_behind: Cell<bool>,
    /// While a second look for unannounced commits is to come: whether a third must follow it.
    looks_again: Cell<Option<bool>>,
    itself: Weak<Store>,
    checking: Gate,
    checks_begun: Cell<u64>,
    checks_passed: Cell<u64>,
    on_change: OnceCell<Box<dyn Fn()>>,
    /// Garbage of revisions up to this one is deleted, apart from what `retention` has kept.
    pub(super) collected_through: Cell<u64>,
    pub(super) retention: RefCell<Retention>,
    pub(super) reserve: Reserve,
    /// The [`Store::position`] at which this tab last wrote the high-water mark.
    pub(super) marked_at: Cell<(u64, u64)>,
    pub(super) listener: RefCell<Option<Listener>>,
}

impl Store {
    /// Touches no storage until it is first read.
    pub fn new(host: Rc<dyn Host>, backend: Rc<dyn Backend>, sharing: Sharing, cache_bytes: usize) -> Rc<Store> {
        let lease = Lease::new(host.clone(), sharing);
        let pins = Pins::new(lease.clone());
        let store = Rc::new_cyclic(|itself| Store {
            itself: itself.clone(),
            looks_again: Cell::new(None),
            lease,
            pager: Rc::new(Pager::new(host, backend, pins, cache_bytes)),
            current: RefCell::default(),
            retired: RefCell::default(),
            is_loaded: Cell::new(false),
            checked_in: Cell::new(None),
            is_behind: Cell::new(false),
            checking: Gate::default(),
            reserve: Reserve::default(),
            marked_at: Cell::default(),
            checks_begun: Cell::new(0),
            checks_passed: Cell::new(0),
            on_change: OnceCell::new(),
            collected_through: Cell::new(0),
            retention: RefCell::default(),
            listener: RefCell::default(),
        });
        if let Some(tabs) = store.lease.tabs() {
            let store = Rc::downgrade(&store);
            tabs.listen(Some(Box::new(move |signal| {
                if let Some(store) = store.upgrade() {
                    store.lease.hear(signal);
                    // A page that was hidden or frozen may have missed messages.
                    if matches!(signal, Signal::Committed | Signal::Hidden) {
                        store.notice_closing();
                        store.fall_behind();
                        store.look_again_later();
                    }
                }
            })));
        }
        store
    }

    pub fn host(&self) -> &Rc<dyn Host> {
        &self.pager.host
    }

    /// `listener` is called when there is, or may be, a newer view. It must not use the store before it returns.
    pub fn on_change(&self, listener: Box<dyn Fn()>) {
        let _ = self.on_change.set(listener);
    }

    /// `explain` is given each error about a damaged record, with the tree that the record belongs to.
    pub fn on_damage(&self, explain: Explain) {
        let _ = self.pager.explain.set(explain);
    }

    fn fall_behind(&self) {
        self.is_behind.set(true);
        self.tell_of_change();
    }

    /// A writer that has not heard from this tab announces no more in its term, and may die before it does hear.
    fn look_again_later(&self) {
        if self.looks_again.replace(Some(true)).is_some() {
            return;
        }
        self.looks_again.set(Some(false));
        let (store, term) = (self.itself.clone(), self.host().sleep(TERM_MILLIS));
        self.host().spawn(Box::pin(async move {
            term.await;
            let Some(store) = store.upgrade() else { return };
            store.fall_behind();
            if store.looks_again.take() == Some(true) {
                store.look_again_later();
            }
        }));
    }

    fn tell_of_change(&self) {
        if let Some(listener) = self.on_change.get() {
            listener();
        }
    }

    /// Lets the event loop turn if this task has run long.
    pub async fn breathe(&self) {
        self.pager.pace.breathe().await;
    }

    /// Whether other engines may be using the same storage.
    pub fn is_shared(&self) -> bool {
        self.lease.tabs().is_some()
    }

    /// Bytes of pages in memory, cached and dirty.
    pub fn memory(&self) -> usize {
        self.pager.memory() + self.current.borrow().dirty_bytes()
    }

    pub fn close(&self) {
        self.lease.release();
        if let Some(tabs) = self.lease.tabs() {
            tabs.listen(None);
        }
        self.pager.backend.close();
        self.pager.clear();
        self.current.take();
        self.is_loaded.set(false);
        self.listener.take();
    }

    /// The newest revision that this tab knows of.
    pub fn last_known(&self) -> View {
        View::new(self.pager.clone(), self.current.borrow().clone())
    }

    pub async fn view(&self, freshness: Freshness) -> Result<View> {
        let is_near = freshness == Freshness::Nearest && self.is_connected() && !self.is_behind.get();
        if !is_near && !self.is_trusted() {
            Box::pin(self.catch_up()).await?;
        }
        Ok(self.last_known())
    }

    /// The revision of [`Store::last_known`], and the connection that it came through.
    pub(super) fn position(&self) -> (u64, u64) {
        let current = self.current.borrow();
        (current.revision, current.connection)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.is_loaded.get() && self.pager.backend.is_open()
    }

    fn is_trusted(&self) -> bool {
        self.is_connected() && self.checked_in.get().is_some_and(|term| self.lease.term() == Some(term))
    }

    fn notice_closing(&self) {
        if !self.pager.backend.is_open() {
            self.lose_connection(error!(StorageDisconnected, "the browser closed the connection to storage"));
        }
    }

    fn lose_connection(&self, error: Error) {
        if self.is_loaded.replace(false) {
            self.report(EventKind::ConnectionLost, error);
        }
    }

    /// Makes the next view ask storage.
    pub(super) fn distrust(&self) {
        self.checked_in.set(None);
    }

    /// `Ok` means that work which failed with `error` is worth starting again on a new view.
    pub async fn recover(&self, error: Error) -> Result<()> {
        match error.code() {
            Code::StorageDisconnected => self.lose_connection(error),
            Code::StaleSnapshot => self.distrust(),
            _ => return Err(error),
        }
        self.view(Freshness::Latest).await.map(drop)
    }

    /// Reads the revisions that other tabs have stored. Callers that wait together share one check.
    async fn catch_up(&self) -> Result<()> {
        let begun_before_call = self.checks_begun.get();
        let _checking = self.checking.enter().await?;
        if self.is_trusted() || (self.checks_passed.get() > begun_before_call && self.is_connected()) {
            return Ok(());
        }
        let check = self.checks_begun.get() + 1;
        self.checks_begun.set(check);
        self.lease.take_if_free().await;
        let term = self.lease.term();
        self.is_behind.set(false);
        let mut failures = 0;
        while let Err(error) = self.read_revisions().await {
            failures += u32::from(error.code() == Code::StorageDisconnected);
            if error.code() == Code::StorageDisconnected {
                self.lose_connection(error.clone());
            }
            // Replay misses a page only when a later revision has replaced it, so the next round gets further.
            if !error.is_passing() || failures == CONNECTION_ATTEMPTS {
                self.is_behind.set(true);
                return Err(self.checking.fail(error));
            }
        }
        self.checked_in.set(term);
        self.checks_passed.set(check);
        Ok(())
    }

    async fn read_revisions(&self) -> Result<()> {
        // Storage may have been cleared between two connections, so a new one starts from nothing.
        let is_new_connection = !self.is_connected();
        let mut view = self.last_known();
        if is_new_connection {
            self.notice_closing();
            let connection = self.pager.connection.get() + 1;
            self.pager.connection.set(connection);
            // The browser may have lost commits, and what they made garbage is then in use again. So only the
            // revisions that are stored now say what may be deleted.
            self.collected_through.set(0);
            self.retention.take();
            self.pager.backend.open().await?;
            view.state = Rc::new(State { connection, ..State::default() });
        }
        let mut keys = record::revision_keys(view.revision() + 1..u64::MAX);
        if is_new_connection {
            keys.start = record::high_water_key();
        }
        let mut records = self.pager.backend.scan(keys).await?;
        let mark = high_water::take(&mut records);
        let revisions = Revision::decode_all(&records)?;
        drop(records);
        for revision in &revisions {
            if revision.changes.iter().any(|(_, change)| change.written.is_some()) {
                self.retention.borrow_mut().note_batch(revision.commit_id, revision.number);
            }
        }
        if !revisions.is_empty() {
            replay(&mut view, revisions).await?;
        }
        if is_new_connection {
            high_water::count_lost(Rc::make_mut(&mut view.state), mark);
            self.check_continuity(&view);
            self.is_loaded.set(true);
            if self.lease.term().is_none() {
                self.look_again_later();
            }
        }
        self.install(view.state);
        Ok(())
    }

    /// Tells the app if storage no longer holds all that this tab knew before it connected again.
    fn check_continuity(&self, stored: &View) {
        let known = self.last_known();
        let what = if !known.is_of_same_database(stored) {
            "the database was cleared or deleted while it was open"
        } else if stored.revision() < known.revision() {
            "the browser lost the newest writes to the database while it was open"
        } else {
            return;
        };
        self.pager.clear();
        self.report(EventKind::StorageCleared, Error::new(Code::StorageCleared, what));
    }

    /// Makes `state` current, unless a later one already is.
    pub(super) fn install(&self, state: Rc<State>) {
        let (revision, connection) = self.position();
        if (state.connection, state.revision) > (connection, revision) {
            self.pager.set_dirty_bytes(state.dirty_bytes());
            let old = self.current.replace(state);
            let mut retired = self.retired.borrow_mut();
            retired.retain(|state| state.strong_count() > 0);
            retired.push(Rc::downgrade(&old));
        }
        self.tell_of_change();
    }

    /// The earlier states that something in this tab is still reading.
    pub(super) fn retired_in_use(&self) -> Vec<View> {
        let retired = self.retired.borrow();
        retired.iter().filter_map(Weak::upgrade).map(|state| View::new(self.pager.clone(), state)).collect()
    }
}
