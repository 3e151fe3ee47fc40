//! When a command must stop: at its `maxTimeMS`, or at a `killOp`. That holds while it waits, too.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture, select};

use crate::error::{Error, Result};
use crate::store::{Store, View};

/// How often a command that waits looks at its limits.
const LOOK_EVERY_MILLIS: f64 = 20.0;

#[derive(Clone, Default)]
pub struct Limits {
    /// On the monotonic clock.
    pub deadline: Option<f64>,
    pub interrupt: Option<Rc<Cell<bool>>>,
}

impl Limits {
    pub fn are_set(&self) -> bool {
        self.deadline.is_some() || self.interrupt.is_some()
    }

    /// Makes work on `view` stop at these limits, and fails if it must already.
    pub fn apply(&self, view: &mut View) -> Result<()> {
        (view.deadline, view.interrupt) = (self.deadline, self.interrupt.clone());
        view.check_limits()
    }

    /// Resolves when the command must stop.
    pub async fn passed(&self, store: &Store) -> Error {
        loop {
            if let Err(error) = self.apply(&mut store.last_known()) {
                return error;
            }
            store.host().sleep(LOOK_EVERY_MILLIS).await;
        }
    }

    /// Stops waiting at the limits, and leaves `work` to end by itself.
    pub async fn wait<T: 'static>(&self, store: &Store, work: LocalBoxFuture<'static, T>) -> Result<T> {
        if !self.are_set() {
            return Ok(work.await);
        }
        match select(work, Box::pin(self.passed(store))).await {
            Either::Left((output, _)) => Ok(output),
            Either::Right((error, work)) => {
                store.host().spawn(Box::pin(work.map(drop)));
                Err(error)
            }
        }
    }
}
