//! The timer that deletes expired documents, abandoned uploads and old change events.
//! It is set for the next expiry, and never polls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::{Either, select};

use super::call::Call;
use super::{Engine, gridfs};
use crate::catalog::history;
use crate::error::Result;
use crate::store::{Draft, View};
use crate::value::{DocBuf, Writer};

/// Documents that expire close together share a commit, and the first look does not compete with the first query.
const MIN_DELAY_MILLIS: i64 = 50;

/// After a sweep that failed.
const RETRY_MILLIS: i64 = 60_000;

#[derive(Default)]
pub struct ExpiryTimer {
    /// When it fires, and what cancels it by being dropped.
    set: RefCell<Option<(i64, oneshot::Sender<()>)>>,
    has_started: Cell<bool>,
}

impl ExpiryTimer {
    pub fn stop(&self) {
        self.set.take();
    }
}

impl Engine {
    /// Once connected, looks for what expires first. After a write, notices a history that will need trimming.
    pub(super) fn watch_expiry(self: &Rc<Self>) {
        if !self.expiry.has_started.replace(true) {
            self.expire_at(Some(0));
        }
        if history::is_overgrown(&self.store.last_known()) {
            self.expire_at(Some(self.store.host().now() + history::TRIM_AFTER_MILLIS));
        }
    }

    /// Makes sure that the timer fires by `time`.
    pub(super) fn expire_at(self: &Rc<Self>, time: Option<i64>) {
        let (host, mut set) = (self.store.host(), self.expiry.set.borrow_mut());
        let Some(time) = time.filter(|time| set.as_ref().is_none_or(|(due, _)| time < due)) else { return };
        let (cancel, cancelled) = oneshot::channel();
        *set = Some((time, cancel));
        let timer = host.sleep(time.saturating_sub(host.now()).max(MIN_DELAY_MILLIS) as f64);
        let engine = Rc::downgrade(self);
        host.spawn(Box::pin(async move {
            if let (Either::Left(_), Some(engine)) = (select(timer, cancelled).await, engine.upgrade()) {
                engine.expiry.stop();
                let next = engine.sweep().await;
                if !engine.is_closed.get() {
                    engine.expire_at(engine.outdate_expired_runs());
                    engine.expire_at(next.unwrap_or(Some(engine.store.host().now() + RETRY_MILLIS)));
                }
            }
        }));
    }

    /// Deletes what has expired, and says when to look again. It takes a turn to write only if something has.
    async fn sweep(self: &Rc<Self>) -> Result<Option<i64>> {
        // A write that set the timer may not be stored yet.
        if let Some(earlier_writes) = self.queue.barrier() {
            let _ = earlier_writes.await;
        }
        let now = self.store.host().now();
        if self.is_closed.get() {
            return Ok(None);
        }
        let next = self.next_expiry(&self.store.last_known()).await?;
        if next.is_none_or(|next| next > now) {
            return Ok(next);
        }
        let command = DocBuf::build(|command| {
            _ = command.field("deleteExpired", 1).begin_doc("writeConcern").field("j", false).end()
        });
        self.execute(command.into_bytes(), Vec::new()).await;
        let next = self.next_expiry(&self.store.last_known()).await?;
        Ok(next.map(|next| if next > now { next } else { now + RETRY_MILLIS }))
    }

    async fn next_expiry(&self, view: &View) -> Result<Option<i64>> {
        let abandonment = gridfs::next_abandonment(view).await?;
        let mut next = abandonment.into_iter().chain(history::next_trim(view).await?).min();
        for collection in self.catalog.all(view).await? {
            next = next.into_iter().chain(collection.next_deletion(view).await?).min();
        }
        Ok(next)
    }
}

pub async fn delete_expired(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    for collection in call.engine.catalog.all(draft).await? {
        // Opening a writer is what deletes them.
        call.writer(draft, collection).await?;
    }
    if history::next_trim(draft).await?.is_some_and(|time| time <= call.context.now) {
        history::trim(draft).await?;
    }
    gridfs::delete_abandoned(call, draft).await.map(|()| Writer::new())
}
