//! Small helpers for talking to JavaScript.

use std::cell::Cell;
use std::rc::Rc;

use futures_channel::oneshot;
use js_sys::{Array, Object, Reflect};
use wasm_bindgen::prelude::*;

use super::held::Held;

/// `undefined` for whatever is absent, the target included.
pub fn property(target: &JsValue, name: &str) -> JsValue {
    Reflect::get(target, &name.into()).unwrap_or_default()
}

pub fn global(name: &str) -> JsValue {
    property(&js_sys::global(), name)
}

pub fn object(fields: &[(&str, JsValue)]) -> Object {
    let object = Object::new();
    for (name, value) in fields {
        let _ = Reflect::set(&object, &(*name).into(), value);
    }
    object
}

/// A string property of something thrown, such as `name` or `message`.
pub fn text_of(thrown: &JsValue, name: &str) -> String {
    property(thrown, name).as_string().unwrap_or_default()
}

/// Waits for one of two events, and says which came.
pub async fn first_of(target: &JsValue, events: [&'static str; 2]) -> &'static str {
    let (fire, fired) = oneshot::channel();
    let fire = Rc::new(Cell::new(Some(fire)));
    let _listeners = events.map(|event| {
        let fire = fire.clone();
        Listener::new(target, event, Box::new(move |_| _ = fire.take().map(|fire| fire.send(event))))
    });
    fired.await.unwrap_or_default()
}

/// Listens for as long as it lives.
pub struct Listener {
    target: web_sys::EventTarget,
    event: &'static str,
    callback: Closure<dyn FnMut(JsValue)>,
    _held: Held,
}

impl Listener {
    pub fn new(target: &JsValue, event: &'static str, callback: Box<dyn FnMut(JsValue)>) -> Listener {
        let callback = Closure::wrap(callback);
        let _held = Held::new("listener", &Array::of3(target, &event.into(), callback.as_ref()));
        let listener = Listener { target: target.clone().unchecked_into(), event, callback, _held };
        // Workers lack some of the targets that pages have.
        let _ = listener.target.add_event_listener_with_callback(event, listener.callback.as_ref().unchecked_ref());
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.target.remove_event_listener_with_callback(self.event, self.callback.as_ref().unchecked_ref());
    }
}
