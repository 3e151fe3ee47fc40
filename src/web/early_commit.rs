//! Finds out whether this browser may be told to commit a transaction before its requests are answered.
//!
//! After `commit()`, a transaction no longer waits for its tab, so a tab that stalls blocks nobody. The standard says
//! that a request which then fails still aborts the transaction, but Firefox heeds only the failure of the last one
//! and stores the others. Browsers give each other's names, so the only way to know is to try.

use std::cell::Cell;

use web_sys::IdbObjectStore;

use super::indexeddb::{IndexedDb, UNUSED_KEY, copy};
use super::js::text_of;
use super::reclaim::delete_nothing;
use crate::error::Result;
use crate::store::{Batch, Durability, Record};

#[derive(Default)]
pub struct EarlyCommit {
    /// `None` until a trial has given an answer.
    is_safe: Cell<Option<bool>>,
}

impl EarlyCommit {
    /// Whether `batch` would be stored whole or not at all, even if it were committed early.
    pub async fn suits(&self, batch: &Batch, database: &IndexedDb) -> Result<bool> {
        // WebKit passes the trial, yet commits without a Blob that it failed to store. No trial can provoke that.
        if batch.puts.iter().any(|(_, record)| matches!(record, Record::Blob(_))) {
            return Ok(false);
        }
        let adds = batch.fence.as_ref().map_or(0, |fence| fence.adds.len());
        if batch.puts.len() + batch.deletes.len() + adds <= 1 {
            return Ok(true);
        }
        if self.is_safe.get().is_none() {
            self.try_out(database).await?;
        }
        Ok(self.is_safe.get() == Some(true))
    }

    pub fn rule_out(&self) {
        self.is_safe.set(Some(false));
    }

    /// Commits a transaction whose second request must fail and whose last succeeds. It leaves no record behind.
    async fn try_out(&self, database: &IndexedDb) -> Result<()> {
        let mut issue = |store: &IdbObjectStore| {
            let key = copy(UNUSED_KEY);
            store.put_with_key(&key, &key)?;
            store.add_with_key(&key, &key)?;
            store.delete(&key).and(Ok(true))
        };
        let abort = database.transact(Some(Durability::Relaxed), &mut issue).await?.err();
        match abort.map(|thrown| text_of(&thrown, "name")).as_deref() {
            Some("ConstraintError") => self.is_safe.set(Some(true)),
            // A full disk or a lost connection says nothing about the browser, so the next write tries again.
            Some("QuotaExceededError") => _ = delete_nothing(database).await,
            Some("UnknownError" | "InvalidStateError") => {}
            _ => self.rule_out(),
        }
        Ok(())
    }
}
