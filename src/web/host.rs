//! Clocks, randomness and scheduling in a page, a worker or Node.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::{Either, LocalBoxFuture, select};
use wasm_bindgen::prelude::*;

use super::held::Held;
use super::js::{Listener, global, property};
use super::zones::Zones;
use crate::host::Host;

/// `setTimeout` fires at once for a delay that does not fit in 31 bits.
const LONGEST_TIMER_MILLIS: f64 = i32::MAX as f64;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn performance_now() -> f64;

    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &JsValue, millis: f64) -> JsValue;

    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(timer: &JsValue);

    #[wasm_bindgen(js_name = setImmediate)]
    fn set_immediate(callback: &JsValue);
}

#[derive(Default)]
pub struct BrowserHost {
    tasks: std::cell::OnceCell<Tasks>,
    zones: Zones,
}

impl BrowserHost {
    /// One serves every engine.
    pub fn shared() -> Rc<dyn Host> {
        thread_local!(static HOST: Rc<BrowserHost> = Rc::default());
        HOST.with(Rc::clone)
    }
}

impl Host for BrowserHost {
    fn now(&self) -> i64 {
        js_sys::Date::now() as i64
    }

    fn monotonic(&self) -> f64 {
        performance_now()
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("every supported host has crypto.getRandomValues")
    }

    fn zone_offset(&self, zone: &str, unix_millis: i64) -> Option<i32> {
        self.zones.offset(zone, unix_millis)
    }

    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        wasm_bindgen_futures::spawn_local(task);
    }

    fn sleep(&self, millis: f64) -> LocalBoxFuture<'static, ()> {
        let (timer, fired) = Timer::start(millis);
        Box::pin(async move {
            let (_timer, _) = (timer, fired.await);
            if millis > LONGEST_TIMER_MILLIS {
                BrowserHost::shared().sleep(millis - LONGEST_TIMER_MILLIS).await;
            }
        })
    }

    fn next_task(&self) -> LocalBoxFuture<'static, ()> {
        let resumed = self.tasks.get_or_init(Tasks::new).queue();
        Box::pin(async { _ = resumed.await })
    }
}

/// `None` if the browser has not answered in that time.
pub async fn within<T>(seconds: u32, future: impl Future<Output = T>) -> Option<T> {
    let timeout = async {
        // In two steps: a tab that was frozen wakes to an expired timer, with its answer still to be delivered.
        for _ in 0..2 {
            BrowserHost::shared().sleep(f64::from(seconds) * 500.0).await;
        }
    };
    match select(pin!(future), pin!(timeout)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

struct Timer {
    handle: JsValue,
    _callback: Closure<dyn FnMut(JsValue)>,
    _held: Held,
}

impl Timer {
    fn start(millis: f64) -> (Timer, oneshot::Receiver<()>) {
        let (fire, fired) = oneshot::channel();
        let mut fire = Some(fire);
        let callback = Closure::wrap(Box::new(move |_| drop(fire.take())) as Box<dyn FnMut(JsValue)>);
        let handle = set_timeout(callback.as_ref(), millis.min(LONGEST_TIMER_MILLIS));
        // A number in browsers, and in Node an object that would keep the process alive.
        if handle.is_object()
            && let Ok(unref) = property(&handle, "unref").dyn_into::<js_sys::Function>()
        {
            let _ = unref.call0(&handle);
        }
        (Timer { _held: Held::new("timer", &handle), handle, _callback: callback }, fired)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        clear_timeout(&self.handle);
    }
}

/// Queues tasks on the event loop. Hidden tabs throttle timers, but not messages.
struct Tasks {
    waiting: Rc<RefCell<VecDeque<oneshot::Sender<()>>>>,
    source: TaskSource,
}

enum TaskSource {
    /// In Node, where an open port would keep the process alive.
    Immediate(Closure<dyn FnMut(JsValue)>),
    Channel {
        port: web_sys::MessagePort,
        _listener: Listener,
    },
}

impl Tasks {
    fn new() -> Tasks {
        let waiting: Rc<RefCell<VecDeque<oneshot::Sender<()>>>> = Rc::default();
        let queue = waiting.clone();
        let resume: Box<dyn FnMut(JsValue)> = Box::new(move |_| drop(queue.borrow_mut().pop_front()));
        let source = if global("setImmediate").is_function() {
            TaskSource::Immediate(Closure::wrap(resume))
        } else {
            let channel = web_sys::MessageChannel::new().expect("every supported browser has MessageChannel");
            channel.port1().start();
            TaskSource::Channel { _listener: Listener::new(&channel.port1(), "message", resume), port: channel.port2() }
        };
        Tasks { waiting, source }
    }

    fn queue(&self) -> oneshot::Receiver<()> {
        let (resume, resumed) = oneshot::channel();
        self.waiting.borrow_mut().push_back(resume);
        match &self.source {
            TaskSource::Immediate(callback) => set_immediate(callback.as_ref()),
            TaskSource::Channel { port, .. } => drop(port.post_message(&JsValue::NULL)),
        }
        resumed
    }
}
