//! What we hold of the browser's. A trap runs no `Drop`, so the binding layer lets go of these for us.

use js_sys::Map;
use wasm_bindgen::prelude::*;

thread_local!(static HELD: Map = Map::new());

/// Each thing that is held, with its kind: one of those in `pkg/src/engine/release.ts`.
pub fn all() -> Map {
    HELD.with(Map::clone)
}

/// Lists a thing for as long as it lives.
pub struct Held(JsValue);

impl Held {
    pub fn new(kind: &str, thing: &JsValue) -> Held {
        HELD.with(|held| held.set(thing, &kind.into()));
        Held(thing.clone())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.with(|held| held.delete(&self.0));
    }
}
