//! This tab's copy of the stored state, and how it is kept current while other tabs write.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};

use futures_util::lock::Mutex;

use super::event::{EventKind, Listener};
use super::lease::{Lease, Term};
use super::pager::Pager;
use super::record::{self, damaged};
use super::revision::{Revision, replay};
use super::state::State;
use super::{Backend, Sharing, Signal, View};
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
    checking: Mutex<()>,
    checks_begun: Cell<u64>,
    checks_passed: Cell<u64>,
    on_change: OnceCell<Box<dyn Fn()>>,
    /// Garbage of revisions up to this one is deleted.
    pub(super) collected_through: Cell<u64>,
    pub(super) listener: RefCell<Option<Listener>>,
}

impl Store {
    /// Touches no storage until it is first read.
    pub fn new(host: Rc<dyn Host>, backend: Rc<dyn Backend>, sharing: Sharing, cache_bytes: usize) -> Rc<Store> {
        let store = Rc::new(Store {
            lease: Lease::new(host.clone(), sharing),
            pager: Rc::new(Pager::new(host, backend, cache_bytes)),
            current: RefCell::default(),
            retired: RefCell::default(),
            is_loaded: Cell::new(false),
            checked_in: Cell::new(None),
            is_behind: Cell::new(false),
            checking: Mutex::new(()),
            checks_begun: Cell::new(0),
            checks_passed: Cell::new(0),
            on_change: OnceCell::new(),
            collected_through: Cell::new(0),
            listener: RefCell::default(),
        });
        if let Some(tabs) = store.lease.tabs() {
            let store = Rc::downgrade(&store);
            tabs.listen(Some(Box::new(move |signal| {
                if let Some(store) = store.upgrade() {
                    store.lease.hear(signal);
                    // A page that was hidden or frozen may have missed messages.
                    if matches!(signal, Signal::Committed | Signal::Hidden) {
                        store.is_behind.set(true);
                        store.tell_of_change();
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

    fn tell_of_change(&self) {
        if let Some(listener) = self.on_change.get() {
            listener();
        }
    }

    /// Lets the event loop turn if this task has run long.
    pub async fn breathe(&self) {
        self.pager.pace.breathe().await;
    }

    /// Bytes of pages in memory, cached and dirty.
    pub fn memory(&self) -> usize {
        self.pager.cache.borrow().bytes() + self.current.borrow().dirty_bytes()
    }

    pub fn close(&self) {
        self.lease.release();
        if let Some(tabs) = self.lease.tabs() {
            tabs.listen(None);
        }
        self.pager.backend.close();
        self.pager.cache.take();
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

    fn is_connected(&self) -> bool {
        self.is_loaded.get() && self.pager.backend.is_open()
    }

    fn is_trusted(&self) -> bool {
        self.is_connected() && self.checked_in.get().is_some_and(|term| self.lease.term() == Some(term))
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

    /// What to do about an error from work on `revision`: `Ok` means that it is worth starting again on a new view.
    pub async fn diagnose(&self, error: Error, revision: u64) -> Result<()> {
        match error.code() {
            Code::StorageDisconnected => self.lose_connection(error.clone()),
            Code::StaleSnapshot => self.distrust(),
            _ => return Err(error),
        }
        if self.view(Freshness::Latest).await?.revision() == revision && error.code() == Code::StaleSnapshot {
            return Err(damaged(error.message()));
        }
        Ok(())
    }

    /// Reads the revisions that other tabs have stored. Callers that wait together share one check.
    async fn catch_up(&self) -> Result<()> {
        let begun_before_call = self.checks_begun.get();
        let _checking = self.checking.lock().await;
        if self.is_trusted() || (self.checks_passed.get() > begun_before_call && self.is_connected()) {
            return Ok(());
        }
        let check = self.checks_begun.get() + 1;
        self.checks_begun.set(check);
        self.lease.take_if_free().await;
        let term = self.lease.term();
        self.is_behind.set(false);
        let (mut failures, mut missed_at) = (0, None);
        loop {
            let mut newest = 0;
            match self.read_revisions(&mut newest).await {
                Ok(()) => break,
                Err(error) if error.code() == Code::StorageDisconnected && failures + 1 < CONNECTION_ATTEMPTS => {
                    self.lose_connection(error);
                    failures += 1;
                }
                // Replay misses a page when a later revision has replaced it meanwhile; otherwise it is lost.
                Err(error) if error.code() == Code::StaleSnapshot => {
                    if missed_at.replace(newest) == Some(newest) {
                        return Err(damaged(error.message()));
                    }
                }
                Err(error) => return Err(error),
            }
        }
        self.checked_in.set(term);
        self.checks_passed.set(check);
        Ok(())
    }

    async fn read_revisions(&self, newest: &mut u64) -> Result<()> {
        // Storage may have been cleared between two connections, so a new one starts from nothing.
        let is_new_connection = !self.is_connected();
        let mut view = self.last_known();
        if is_new_connection {
            self.lose_connection(error!(StorageDisconnected, "the browser closed the connection to storage"));
            self.pager.backend.open().await?;
            view.state = Rc::default();
        }
        let records = self.pager.backend.scan(record::revision_keys(view.revision() + 1..u64::MAX)).await?;
        let revisions = Revision::decode_all(&records)?;
        drop(records);
        if let Some(last) = revisions.last() {
            *newest = last.number;
            replay(&mut view, revisions).await?;
        }
        if is_new_connection && view.state.database_id != self.current.borrow().database_id {
            self.pager.cache.take();
            if self.current.take().revision > 0 {
                let error = error!(StorageCleared, "the database was cleared or deleted while it was open");
                self.report(EventKind::StorageCleared, error);
            }
            self.collected_through.set(0);
        }
        self.is_loaded.set(true);
        self.install(view.state);
        Ok(())
    }

    /// Makes `state` current, unless a later one already is.
    pub(super) fn install(&self, state: Rc<State>) {
        if state.revision > self.current.borrow().revision {
            self.pager.set_dirty_bytes(state.dirty_bytes());
            let old = self.current.replace(state);
            let mut retired = self.retired.borrow_mut();
            retired.retain(|state| state.strong_count() > 0);
            retired.push(Rc::downgrade(&old));
        }
        self.tell_of_change();
    }

    /// The oldest revision that a view in this tab is reading.
    pub(super) fn oldest_in_use(&self) -> u64 {
        let retired = self.retired.borrow();
        let in_use = retired.iter().filter_map(Weak::upgrade).map(|state| state.revision);
        in_use.min().unwrap_or(self.current.borrow().revision)
    }
}
