//! Tells live queries when to run again.
//!
//! Reads that carry `live: id` share one view, and what they ask for is noted. `awaitLive` then resolves once a later
//! revision has a change that could alter their answers. Changes are found by comparing the two revisions' trees,
//! so writes from other tabs need no special path, and a write costs the writer nothing until it is stored.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use rustc_hash::FxHashMap;

use super::call::Call;
use super::{Engine, Reply};
use crate::catalog::{CHUNK_DATA, Record, history};
use crate::error::Result;
use crate::query::Filter;
use crate::store::{Freshness, View};
use crate::value::{Fields, Writer};

/// A join asks once for each document. Past this many, any change to the collection counts.
const MAX_FILTERS: usize = 64;

/// Commands whose answers follow from the collections and filters that they use. Others depend on everything.
const SELECTIVE: &[&str] = &["find", "getMore", "killCursors", "count", "distinct", "aggregate", "search", "readFile"];

/// One run of a live query.
#[derive(Default)]
pub struct Run {
    /// What it has read, or the newest view that is known to give the same answers.
    view: RefCell<Option<View>>,
    /// By collection. No filter at all means that any change counts.
    filters: RefCell<Vec<(String, Vec<Filter>)>>,
    reads_history: Cell<bool>,
    reads_everything: Cell<bool>,
    /// When a synced document may expire from its answer. That stores nothing, so no comparison would show it.
    expires_at: Cell<Option<i64>>,
    is_outdated: Cell<bool>,
    /// Dropping it ends the wait.
    waiter: RefCell<Option<oneshot::Sender<()>>>,
}

impl Run {
    /// The view of this run's earlier reads, or else `newest`.
    pub fn pin(&self, newest: View, command: &str) -> View {
        match command {
            "readChanges" => self.reads_history.set(true),
            _ if !SELECTIVE.contains(&command) => self.reads_everything.set(true),
            _ => {}
        }
        self.view.borrow_mut().get_or_insert(newest).clone()
    }

    /// After a fault in storage, which any later revision may be free of.
    pub fn depend_on_everything(&self) {
        self.reads_everything.set(true);
    }

    /// After its view has lost pages. Later reads take a new one, so their answers may not fit the earlier ones.
    pub fn unpin(&self) {
        self.view.take();
        self.is_outdated.set(true);
    }

    pub fn note(&self, collection: &str, filter: Option<&Filter>) {
        let mut all = self.filters.borrow_mut();
        let position = all.iter().position(|(name, _)| name == collection).unwrap_or_else(|| {
            all.push((collection.into(), Vec::new()));
            all.len() - 1
        });
        let filters = &mut all[position].1;
        match filter {
            Some(filter) if filters.len() < MAX_FILTERS && !filter.is_random() => filters.push(filter.clone()),
            Some(_) => *filters = vec![Filter::ALWAYS],
            None => {}
        }
    }

    pub fn note_expiry(&self, time: Option<i64>) {
        self.expires_at.set(self.expires_at.get().into_iter().chain(time).min());
    }

    fn uses(&self, collection: &str) -> bool {
        !self.is_outdated.get() && self.filters.borrow().iter().any(|(name, _)| name == collection)
    }

    fn could_match(&self, collection: &str, record: Record) -> bool {
        let matches = |filter: &Filter| {
            (record.slice.is_some() && filter.reads_field(CHUNK_DATA)) || filter.matches(record.doc).unwrap_or(true)
        };
        let all = self.filters.borrow();
        all.iter().any(|(name, filters)| name == collection && (filters.is_empty() || filters.iter().any(matches)))
    }
}

#[derive(Default)]
pub struct Live {
    runs: RefCell<FxHashMap<i64, Rc<Run>>>,
    is_checking: Cell<bool>,
    must_check: Cell<bool>,
}

impl Live {
    pub fn run(&self, id: i64) -> Rc<Run> {
        self.runs.borrow_mut().entry(id).or_default().clone()
    }

    /// Ends every wait.
    pub fn clear(&self) {
        self.runs.take().values().for_each(|run| drop(run.waiter.take()));
    }
}

/// Replies when the run with this id is outdated or stopped. The next read with the id starts a new run.
pub fn await_live(call: &Call) -> Result<LocalBoxFuture<'static, Reply>> {
    let id = call.allow(&[])?.need("awaitLive", Fields::integer)?;
    let (waiter, ended) = oneshot::channel();
    call.engine.live.run(id).waiter.replace(Some(waiter));
    call.engine.check_live();
    Ok(Box::pin(async {
        let _ = ended.await;
        Reply::success(Writer::new())
    }))
}

pub fn stop_live(call: &Call) -> Result<Writer> {
    let id = call.allow(&[])?.need("stopLive", Fields::integer)?;
    if let Some(run) = call.engine.live.runs.borrow_mut().remove(&id) {
        run.waiter.take();
    }
    Ok(Writer::new())
}

impl Engine {
    /// Looks, in a later microtask, whether any waiting run is outdated.
    pub(super) fn check_live(self: &Rc<Self>) {
        self.live.must_check.set(true);
        if self.live.runs.borrow().is_empty() || self.live.is_checking.replace(true) {
            return;
        }
        let engine = self.clone();
        self.store.host().spawn(Box::pin(async move {
            while engine.live.must_check.take() && !engine.is_closed.get() {
                engine.check_waiting_runs().await;
            }
            engine.live.is_checking.set(false);
        }));
    }

    /// Ends the runs whose answers have expired, and says when the next does.
    pub(super) fn outdate_expired_runs(self: &Rc<Self>) -> Option<i64> {
        let now = self.store.host().now();
        let runs: Vec<_> = self.live.runs.borrow().values().cloned().collect();
        for run in runs.iter().filter(|run| run.expires_at.get().is_some_and(|time| time <= now)) {
            run.expires_at.take();
            run.is_outdated.set(true);
            self.check_live();
        }
        runs.iter().filter_map(|run| run.expires_at.get()).min()
    }

    async fn check_waiting_runs(self: &Rc<Self>) {
        let is_waiting = |run: &&Rc<Run>| run.waiter.borrow().is_some();
        let waiting: Vec<_> = self.live.runs.borrow().values().filter(is_waiting).cloned().collect();
        let newest = self.store.view(Freshness::Nearest).await;
        let mut rest: Vec<_> = waiting.iter().filter_map(|run| Some((run, run.view.borrow().clone()?))).collect();
        // Mostly they are all at one revision, and share one comparison.
        while let Some((_, older)) = rest.last().cloned() {
            let group: Vec<_> = rest.extract_if(.., |(_, view)| view.is_same(&older)).map(|(run, _)| &**run).collect();
            let compared = match &newest {
                // A run that began after `newest` was taken is checked in the next round.
                Ok(newest) if newest.revision() < older.revision() && older.is_of_same_database(newest) => continue,
                Ok(newest) if newest.is_same(&older) => continue,
                Ok(newest) => self.compare(&older, newest, &group).await.is_ok(),
                Err(_) => false,
            };
            for run in group {
                // One that cannot be checked runs again, and reports whatever is wrong.
                run.is_outdated.set(run.is_outdated.get() || !compared);
                run.view.replace(newest.as_ref().ok().cloned());
            }
        }
        // One that could not reach storage at all tries again once it can be reached.
        for run in waiting.iter().filter(|run| newest.is_ok() && run.view.borrow().is_none()) {
            run.is_outdated.set(run.is_outdated.get() || run.reads_everything.get());
        }
        let is_done = |run: &Run| run.is_outdated.get() && run.waiter.take().is_some();
        self.live.runs.borrow_mut().retain(|_, run| !is_done(run));
    }

    /// Marks those of `runs` that a change between the two views may concern.
    async fn compare(self: &Rc<Self>, older: &View, newer: &View, runs: &[&Run]) -> Result<()> {
        let has_new_history = runs.iter().any(|run| run.reads_history.get())
            && (history::latest(older) != history::latest(newer)
                || !older.is_of_same_database(newer)
                || history::id(older).await? != history::id(newer).await?);
        let mut names: Vec<String> = Vec::new();
        for run in runs {
            if run.reads_everything.get() || (run.reads_history.get() && has_new_history) {
                run.is_outdated.set(true);
            }
            for (name, _) in run.filters.borrow().iter() {
                if !names.contains(name) {
                    names.push(name.clone());
                }
            }
        }
        for name in &names {
            let mut users: Vec<_> = runs.iter().filter(|run| run.uses(name)).collect();
            match (self.catalog.get(older, name).await?, self.catalog.get(newer, name).await?) {
                (None, None) => {}
                (Some(old), Some(new)) if old.tree == new.tree && old.is_defined_like(&new) => {
                    // Expiry reaches live queries as the timer's deletes, even for documents from another tab.
                    self.expire_at(new.next_deletion(newer).await?);
                    let mut visit = |bytes: &[u8]| {
                        users.retain(|run| {
                            run.is_outdated.set(run.is_outdated.get() || run.could_match(name, Record::read(bytes)));
                            !run.is_outdated.get()
                        });
                        !users.is_empty()
                    };
                    newer.diff(older, new.tree, &mut visit).await?;
                }
                _ => users.iter().for_each(|run| run.is_outdated.set(true)),
            }
        }
        Ok(())
    }
}
