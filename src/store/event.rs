//! Faults that the app should hear of, though no command of its own may fail because of them.

use std::rc::Rc;

use super::Store;
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// The database was cleared or deleted while open. The handle goes on with whatever is stored now.
    StorageCleared,
    /// The connection to storage was lost. The engine connects again by itself.
    ConnectionLost,
    /// A checkpoint or the deleting of garbage failed. No write is lost, and it is tried again.
    UpkeepFailed,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: EventKind,
    pub error: Error,
}

pub type Listener = Rc<dyn Fn(Event)>;

impl Store {
    /// Replaces the listener.
    pub fn on_event(&self, listener: Listener) {
        self.listener.replace(Some(listener));
    }

    /// The listener runs in a task of its own, so it may call the engine.
    pub fn report(&self, kind: EventKind, error: Error) {
        if let Some(listener) = self.listener.borrow().clone() {
            self.host().spawn(Box::pin(async move { listener(Event { kind, error }) }));
        }
    }
}
