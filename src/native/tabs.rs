//! Web Locks and BroadcastChannel, for engines in one process.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::ready;
use std::rc::{Rc, Weak};

use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;

use crate::host::Host;
use crate::store::{Lock, LockMode, Signal, Tabs};

/// What the tabs of one origin share.
#[derive(Default)]
pub struct Origin {
    /// The holder's flag for having been robbed.
    holder: RefCell<Option<Rc<Cell<bool>>>>,
    queue: RefCell<VecDeque<oneshot::Sender<Box<dyn Lock>>>>,
    tabs: RefCell<Vec<Weak<SimulatedTabs>>>,
}

impl Origin {
    fn grant(self: &Rc<Self>) -> Box<dyn Lock> {
        let stolen = Rc::new(Cell::new(false));
        if let Some(robbed) = self.holder.replace(Some(stolen.clone())) {
            robbed.set(true);
        }
        Box::new(SimulatedLock { origin: self.clone(), stolen })
    }
}

struct SimulatedLock {
    origin: Rc<Origin>,
    stolen: Rc<Cell<bool>>,
}

impl Lock for SimulatedLock {
    fn is_stolen(&self) -> bool {
        self.stolen.get()
    }
}

impl Drop for SimulatedLock {
    fn drop(&mut self) {
        if !self.stolen.get() {
            self.origin.holder.take();
            let next = self.origin.queue.borrow_mut().pop_front();
            if let Some(next) = next {
                // If that tab has gone, the lock is dropped again and moves on.
                let _ = next.send(self.origin.grant());
            }
        }
    }
}

type Listener = Box<dyn Fn(Signal)>;

/// One tab's end.
#[derive(Default)]
pub struct SimulatedTabs {
    origin: Option<Rc<Origin>>,
    /// Delivers messages to this tab.
    host: Option<Rc<dyn Host>>,
    listener: RefCell<Option<Listener>>,
    published: RefCell<Vec<Weak<String>>>,
}

impl SimulatedTabs {
    /// A tab without locks, whose messages are all lost.
    pub fn unconnected() -> Rc<SimulatedTabs> {
        Rc::default()
    }

    pub fn join(origin: &Rc<Origin>, host: Rc<dyn Host>) -> Rc<SimulatedTabs> {
        let tab = Rc::new(SimulatedTabs { origin: Some(origin.clone()), host: Some(host), ..SimulatedTabs::default() });
        origin.tabs.borrow_mut().push(Rc::downgrade(&tab));
        tab
    }

    fn others(&self) -> Vec<Rc<SimulatedTabs>> {
        let Some(origin) = &self.origin else { return Vec::new() };
        origin.tabs.borrow().iter().filter_map(Weak::upgrade).filter(|tab| !std::ptr::eq(&**tab, self)).collect()
    }
}

impl Tabs for SimulatedTabs {
    fn lock(&self, mode: LockMode) -> LocalBoxFuture<'static, Option<Box<dyn Lock>>> {
        let Some(origin) = &self.origin else { return Box::pin(ready(None)) };
        let is_free = origin.holder.borrow().is_none();
        if is_free || mode != LockMode::Wait {
            return Box::pin(ready((is_free || mode == LockMode::Steal).then(|| origin.grant())));
        }
        let (grant, granted) = oneshot::channel();
        origin.queue.borrow_mut().push_back(grant);
        Box::pin(async { granted.await.ok() })
    }

    fn post(&self, signal: Signal) {
        for tab in self.others() {
            if let Some(host) = tab.host.clone() {
                host.spawn(Box::pin(async move {
                    if let Some(listener) = &*tab.listener.borrow() {
                        listener(signal);
                    }
                }));
            }
        }
    }

    fn listen(&self, listener: Option<Listener>) {
        self.listener.replace(listener);
    }

    fn publish(&self, text: &str) -> Option<Rc<dyn Any>> {
        self.origin.as_ref()?;
        let text = Rc::new(text.to_owned());
        self.published.borrow_mut().push(Rc::downgrade(&text));
        Some(text)
    }

    fn published_by_others(&self) -> LocalBoxFuture<'static, Vec<String>> {
        let mut texts = Vec::new();
        for tab in self.others() {
            texts.extend(tab.published.borrow().iter().filter_map(Weak::upgrade).map(|text| text.to_string()));
        }
        Box::pin(ready(texts))
    }
}
