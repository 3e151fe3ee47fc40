//! The other tabs of an origin, through Web Locks and a BroadcastChannel.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use js_sys::{Array, Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::BroadcastChannel;

use super::held::Held;
use super::host::{BrowserHost, within};
use super::js::{Listener, global, object, property, text_of};
use crate::store::{Lock, LockMode, Signal, Tabs};

/// For a request that waits for no other tab. From then until it is answered, we go on as if there were no locks.
const ANSWER_SECONDS: u32 = 10;

/// Writes wait while we ask what other tabs have published, so we soon go on without an answer.
const QUERY_SECONDS: u32 = 2;

#[wasm_bindgen]
extern "C" {
    type LockManager;

    #[wasm_bindgen(method, catch)]
    fn request(this: &LockManager, name: &str, options: &JsValue, granted: &JsValue) -> Result<Promise, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn query(this: &LockManager) -> Result<Promise, JsValue>;
}

/// `undefined` outside secure contexts, where calling it throws.
fn lock_manager() -> LockManager {
    property(&global("navigator"), "locks").unchecked_into()
}

type OnSignal = dyn Fn(Signal);

thread_local!(static LISTENING: RefCell<Vec<(String, Weak<OnSignal>)>> = RefCell::default());

/// Tells this thread's engines on a database that the browser has closed a connection to it.
pub fn tell_of_disconnection(name: &str) {
    for (_, listener) in LISTENING.with_borrow(Vec::clone).iter().filter(|(known, _)| known == name) {
        listener.upgrade().inspect(|listener| listener(Signal::Hidden));
    }
}

pub struct BrowserTabs {
    name: String,
    channel: Option<BroadcastChannel>,
    listeners: RefCell<Vec<Listener>>,
    _held: Option<Held>,
    /// Alive while a request is overdue.
    overdue: Rc<RefCell<Weak<Cell<bool>>>>,
    /// Random. It tells what this tab has published from what others have.
    id: u64,
    published: Rc<RefCell<Vec<Weak<Publication>>>>,
}

/// A lock whose name holds the text.
struct Publication {
    name: String,
    /// Empty until the lock is granted, and while the page is in the back/forward cache.
    lock: RefCell<Option<Box<dyn Lock>>>,
    overdue: Rc<RefCell<Weak<Cell<bool>>>>,
}

impl Publication {
    fn show(self: &Rc<Self>) {
        self.hide();
        let (wanted, lock) = (Rc::downgrade(self), request(self.name.clone(), LockMode::Wait, self.overdue.clone()));
        spawn_local(async move {
            let lock = lock.await;
            wanted.upgrade().map(|publication| publication.lock.replace(lock));
        });
    }

    fn hide(self: &Rc<Self>) {
        self.lock.take();
    }
}

impl BrowserTabs {
    pub fn new(name: String) -> BrowserTabs {
        let channel = BroadcastChannel::new(&name).ok();
        let _held = channel.as_ref().map(|channel| Held::new("connection", channel));
        let id = BrowserHost::shared().random();
        BrowserTabs {
            channel,
            name,
            listeners: RefCell::default(),
            _held,
            overdue: Rc::default(),
            id,
            published: Rc::default(),
        }
    }

    /// A database's name has no space, so no other lock of ours starts like this.
    fn publication_prefix(&self) -> String {
        format!("{} pins ", self.name)
    }
}

/// The browser holds the lock until the promise that `release` resolves is settled.
struct WebLock {
    release: Function,
    stolen: Rc<Cell<bool>>,
    _held: Held,
}

impl Lock for WebLock {
    fn is_stolen(&self) -> bool {
        self.stolen.get()
    }
}

impl Drop for WebLock {
    fn drop(&mut self) {
        let _ = self.release.call0(&JsValue::UNDEFINED);
    }
}

async fn request(name: String, mode: LockMode, overdue: Rc<RefCell<Weak<Cell<bool>>>>) -> Option<Box<dyn Lock>> {
    if overdue.borrow().strong_count() > 0 {
        return None;
    }
    // A lock that was just dropped is released a few microtasks later, and must not look taken to this request.
    for _ in 0..3 {
        let _ = JsFuture::from(Promise::resolve(&JsValue::NULL)).await;
    }
    let (answer, answered) = oneshot::channel::<Box<dyn Lock>>();
    let stolen = Rc::new(Cell::new(false));
    let (mut answer, flag) = (Some(answer), stolen.clone());
    let granted = Closure::<dyn FnMut(JsValue) -> Promise>::new(move |lock: JsValue| {
        Promise::new(&mut |release, _| {
            let held = Box::new(WebLock { _held: Held::new("lock", &release), release, stolen: flag.clone() });
            if let Some(answer) = answer.take().filter(|_| !lock.is_null()) {
                let _ = answer.send(held);
            }
        })
    });
    let options = [("ifAvailable", (mode == LockMode::IfFree).into()), ("steal", (mode == LockMode::Steal).into())];
    // Only secure contexts have locks. Elsewhere this throws, as it does where storage is denied.
    let ended = JsFuture::from(lock_manager().request(&name, &object(&options), granted.as_ref()).ok()?);
    let until_ended = Rc::downgrade(&stolen);
    spawn_local(async move {
        stolen.set(ended.await.is_err());
        drop(granted);
    });
    let answer = if mode == LockMode::Wait { Some(answered.await) } else { within(ANSWER_SECONDS, answered).await };
    if answer.is_none() {
        overdue.replace(until_ended);
    }
    answer?.ok()
}

impl Tabs for BrowserTabs {
    fn lock(&self, mode: LockMode) -> LocalBoxFuture<'static, Option<Box<dyn Lock>>> {
        Box::pin(request(self.name.clone(), mode, self.overdue.clone()))
    }

    fn post(&self, signal: Signal) {
        if let Some(channel) = &self.channel {
            let _ = channel.post_message(&(signal as u8).into());
        }
    }

    fn publish(&self, text: &str) -> Option<Rc<dyn Any>> {
        if lock_manager().is_undefined() {
            return None;
        }
        let name = format!("{}{} {text}", self.publication_prefix(), self.id);
        let publication = Rc::new(Publication { name, lock: RefCell::default(), overdue: self.overdue.clone() });
        publication.show();
        let mut published = self.published.borrow_mut();
        published.retain(|known| known.strong_count() > 0);
        published.push(Rc::downgrade(&publication));
        Some(publication)
    }

    fn published_by_others(&self) -> LocalBoxFuture<'static, Vec<String>> {
        let query = (self.overdue.borrow().strong_count() == 0).then(|| lock_manager().query().ok()).flatten();
        let (prefix, own) = (self.publication_prefix(), self.id.to_string());
        Box::pin(async move {
            let Some(query) = query else { return Vec::new() };
            let Some(Ok(locks)) = within(QUERY_SECONDS, JsFuture::from(query)).await else { return Vec::new() };
            let text_in = |lock: JsValue| {
                let name = text_of(&lock, "name");
                let (tab, text) = name.strip_prefix(&prefix)?.split_once(' ')?;
                (tab != own).then(|| text.to_owned())
            };
            let lists = ["held", "pending"].map(|list| property(&locks, list).unchecked_into::<Array>());
            lists.iter().flat_map(Array::iter).filter_map(text_in).collect()
        })
    }

    fn listen(&self, listener: Option<Box<dyn Fn(Signal)>>) {
        self.listeners.take();
        let Some(listener) = listener.map(Rc::<dyn Fn(Signal)>::from) else {
            self.channel.iter().for_each(BroadcastChannel::close);
            return;
        };
        LISTENING.with_borrow_mut(|all| {
            all.retain(|(_, listener)| listener.strong_count() > 0);
            all.push((self.name.clone(), Rc::downgrade(&listener)));
        });
        let listen = |target: &JsValue, event, read: fn(JsValue) -> Option<Signal>| {
            let listener = listener.clone();
            let callback = move |event| read(event).into_iter().for_each(&*listener);
            self.listeners.borrow_mut().push(Listener::new(target, event, Box::new(callback)));
        };
        if let Some(channel) = &self.channel {
            listen(channel, "message", |message| {
                let number = property(&message, "data").as_f64()?;
                let signals = [Signal::Want, Signal::Busy, Signal::Reading, Signal::Committed];
                signals.into_iter().find(|signal| f64::from(*signal as u8) == number)
            });
        }
        let (window, document) = (js_sys::global(), global("document"));
        listen(&window, "pagehide", |_| Some(Signal::Leaving));
        // A page that holds any lock is kept out of the back/forward cache.
        for (event, change) in
            [("pagehide", Publication::hide as fn(&Rc<Publication>)), ("pageshow", Publication::show)]
        {
            let published = self.published.clone();
            let callback = move |_| published.borrow().iter().filter_map(Weak::upgrade).for_each(|one| change(&one));
            self.listeners.borrow_mut().push(Listener::new(&window, event, Box::new(callback)));
        }
        listen(&window, "pageshow", |_| Some(Signal::Hidden));
        listen(&document, "freeze", |_| Some(Signal::Leaving));
        listen(&document, "resume", |_| Some(Signal::Hidden));
        listen(&document, "visibilitychange", |_| {
            Some(if property(&global("document"), "hidden").is_truthy() { Signal::Leaving } else { Signal::Hidden })
        });
    }
}
