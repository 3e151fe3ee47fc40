//! Lets callers go to storage one at a time, without making each of them sit out the same timeout.

use std::cell::{Cell, RefCell};

use futures_util::lock::{Mutex, MutexGuard};

use crate::error::{Error, Result};

#[derive(Default)]
pub struct Gate {
    turn: Mutex<()>,
    failures: Cell<u64>,
    last_failure: RefCell<Option<Error>>,
}

impl Gate {
    /// Fails if a caller ahead of this one did.
    pub async fn enter(&self) -> Result<MutexGuard<'_, ()>> {
        let failures = self.failures.get();
        let turn = self.turn.lock().await;
        self.last_failure.borrow().as_ref().filter(|_| self.failures.get() != failures).cloned().map_or(Ok(turn), Err)
    }

    /// Passes `error` on to all who are waiting.
    pub fn fail(&self, error: Error) -> Error {
        self.failures.set(self.failures.get() + 1);
        self.last_failure.replace(Some(error.clone()));
        error
    }
}
