//! The host's `RegExp`, with its UTF-16 positions turned into those of our UTF-8.

use std::cell::RefCell;
use std::ops::Range;

use js_sys::{Array, JsString};
use wasm_bindgen::prelude::*;

use super::js::text_of;
use crate::host::HostRegex;

/// Up to this length, `fromCharCode` makes a string sooner than `TextDecoder` does.
const MAX_SHORT_BYTES: usize = 96;

#[wasm_bindgen]
extern "C" {
    type RegExp;
    type Match;

    #[wasm_bindgen(constructor, catch)]
    fn new(source: &str, flags: &str) -> Result<RegExp, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn test(this: &RegExp, text: &str) -> Result<bool, JsValue>;

    #[wasm_bindgen(method, catch, js_name = test)]
    fn test_string(this: &RegExp, text: &JsString) -> Result<bool, JsValue>;

    #[wasm_bindgen(js_namespace = ["String", "fromCharCode"], js_name = apply)]
    fn from_ascii(this: u32, codes: &[u8]) -> JsString;

    #[wasm_bindgen(method, catch)]
    fn exec(this: &RegExp, text: &JsString) -> Result<Option<Match>, JsValue>;

    #[wasm_bindgen(method, setter = lastIndex)]
    fn set_last_index(this: &RegExp, index: u32);

    #[wasm_bindgen(method, getter)]
    fn indices(this: &Match) -> Array;
}

pub struct JsRegex {
    tester: RegExp,
    /// The same pattern, reporting positions and starting where it is told.
    finder: RegExp,
    /// The text of the search that is going on, so that finding many matches converts it once.
    search: RefCell<(JsString, Position)>,
}

/// One place in a text, in both units.
#[derive(Clone, Copy, Default)]
struct Position {
    bytes: usize,
    units: usize,
}

impl Position {
    /// Moves to a UTF-16 offset, and gives its UTF-8 one.
    fn seek(&mut self, text: &str, units: usize) -> usize {
        while let Some(before) = text[..self.bytes].chars().next_back().filter(|_| self.units > units) {
            (self.bytes, self.units) = (self.bytes - before.len_utf8(), self.units - before.len_utf16());
        }
        while let Some(next) = text[self.bytes..].chars().next().filter(|_| self.units < units) {
            (self.bytes, self.units) = (self.bytes + next.len_utf8(), self.units + next.len_utf16());
        }
        self.bytes
    }
}

impl JsRegex {
    pub fn compile(source: &str, flags: &str) -> Result<JsRegex, String> {
        let compiled = RegExp::new(source, flags).and_then(|tester| {
            // V8 finds a pattern too large only when it first runs.
            tester.test("")?;
            let finder = RegExp::new(source, &format!("{flags}dg"))?;
            Ok(JsRegex { tester, finder, search: RefCell::new(("".into(), Position::default())) })
        });
        compiled.map_err(|thrown| text_of(&thrown, "message"))
    }
}

/// A host that runs out of stack while matching throws. That counts as no match, as it does on the server.
impl HostRegex for JsRegex {
    fn is_match(&self, text: &str) -> bool {
        let is_short = text.len() <= MAX_SHORT_BYTES && text.is_ascii();
        if is_short { self.tester.test_string(&from_ascii(0, text.as_bytes())) } else { self.tester.test(text) }
            .unwrap_or(false)
    }

    fn captures(&self, text: &str, from: usize) -> Option<Vec<Option<Range<usize>>>> {
        let (converted, start) = &mut *self.search.borrow_mut();
        if from == 0 {
            (*converted, *start) = (text.into(), Position::default());
        }
        *start = Position { bytes: from, units: start.units + text.get(start.bytes..from)?.encode_utf16().count() };
        self.finder.set_last_index(start.units as u32);
        let (found, mut position) = (self.finder.exec(converted).ok()??, *start);
        let range = |pair: JsValue| {
            let pair = pair.dyn_into::<Array>().ok()?;
            let mut offset = |end| Some(position.seek(text, pair.get(end).as_f64()? as usize));
            Some(offset(0)?..offset(1)?)
        };
        Some(found.indices().iter().map(range).collect())
    }
}
