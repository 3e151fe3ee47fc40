//! Time zone offsets from the host's `Intl`, which spares us a table of them.

use std::cell::RefCell;

use wasm_bindgen::prelude::*;

use super::js::object;
use crate::value::is_among;

const DAY_MILLIS: i64 = 86_400_000;

/// The range of a JavaScript `Date`, less a day.
const LAST_INSTANT: i64 = 8_640_000_000_000_000 - DAY_MILLIS;

/// The words in IANA's names that are not one capital and then small letters.
const IRREGULAR_WORDS: &str = "ACT BajaNorte BajaSur CET CHAT ComodRivadavia CST6CDT DeNoronha DumontDUrville \
    EasterIsland EET EST EST5EDT GB GMT GMT0 HST IN LHI McMurdo MET MST MST7MDT NSW NZ PRC PST8PDT ROC ROK SU UCT US \
    UTC WET au es of";

/// Names that are spelt like IANA's, but that IANA has dropped or never had.
const ONLY_IN_INTL: &str = "ACT Canada/East-Saskatchewan Etc/Unknown US/Pacific-New";

const REMEMBERED_DAYS: usize = 4096;
const REMEMBERED_ZONES: usize = 32;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = Intl)]
    type DateTimeFormat;

    #[wasm_bindgen(js_namespace = Intl, constructor, catch)]
    fn new(locale: &str, options: &JsValue) -> Result<DateTimeFormat, JsValue>;

    #[wasm_bindgen(method)]
    fn format(this: &DateTimeFormat, unix_millis: f64) -> String;
}

#[derive(Default)]
pub struct Zones(RefCell<Vec<Zone>>);

struct Zone {
    name: String,
    format: DateTimeFormat,
    /// The offset at the start of a UTC day, by day. Asking `Intl` takes microseconds.
    days: Vec<Option<(i32, i32)>>,
}

impl Zones {
    pub fn offset(&self, name: &str, unix_millis: i64) -> Option<i32> {
        let mut zones = self.0.borrow_mut();
        let position = zones.iter().position(|zone| zone.name == name).or_else(|| {
            if !is_spelt_like_iana(name) {
                return None;
            }
            let options = object(&[("timeZone", name.into()), ("timeZoneName", "longOffset".into())]);
            let format = DateTimeFormat::new("en-US", &options).ok()?;
            zones.truncate(REMEMBERED_ZONES - 1);
            zones.push(Zone { name: name.into(), format, days: vec![None; REMEMBERED_DAYS] });
            Some(zones.len() - 1)
        })?;
        let (zone, instant) = (&mut zones[position], unix_millis.clamp(-LAST_INSTANT, LAST_INSTANT));
        let day = instant.div_euclid(DAY_MILLIS) as i32;
        let at_start = zone.at_start_of(day);
        // No zone has changed its offset and changed it back within one day.
        Some(if at_start == zone.at_start_of(day + 1) { at_start } else { ask(&zone.format, instant) })
    }
}

impl Zone {
    fn at_start_of(&mut self, day: i32) -> i32 {
        let slot = &mut self.days[day.rem_euclid(REMEMBERED_DAYS as i32) as usize];
        slot.take_if(|(known, _)| *known != day);
        slot.get_or_insert_with(|| (day, ask(&self.format, i64::from(day) * DAY_MILLIS))).1
    }
}

/// `Intl` takes more names than the server does: IANA's in any case, and some of ICU's own, in which `BST` means
/// Bangladesh. This tells them apart without a list of all names. It leaves to `Intl` whether the zone exists.
fn is_spelt_like_iana(name: &str) -> bool {
    let is_word = |word: &str| match IRREGULAR_WORDS.split(' ').find(|known| known.eq_ignore_ascii_case(word)) {
        Some(known) => known == word,
        None => is_capitalized(word) || word.bytes().all(|byte| byte.is_ascii_digit()),
    };
    // Each of ICU's own abbreviations has three letters, and so would pass for a word if it were written like `Bst`.
    let is_abbreviation = name.len() <= 3 && !is_among(IRREGULAR_WORDS, name);
    name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.split(['/', '_', '-', '+']).all(is_word)
        && !is_abbreviation
        && !is_among(ONLY_IN_INTL, name)
}

fn is_capitalized(word: &str) -> bool {
    word.bytes()
        .enumerate()
        .all(|(at, byte)| if at == 0 { byte.is_ascii_uppercase() } else { byte.is_ascii_lowercase() })
}

/// The text ends like `GMT`, `GMT+05:30` or `GMT-04:56:02`.
fn ask(format: &DateTimeFormat, unix_millis: i64) -> i32 {
    let text = format.format(unix_millis as f64);
    let mut offset = text.rsplit('T').next().unwrap_or_default().chars();
    let sign = if offset.next() == Some('+') { 1 } else { -1 };
    let parts = offset.as_str().split(':').zip([3600, 60, 1]);
    sign * parts.map(|(digits, seconds)| digits.parse().unwrap_or(0) * seconds).sum::<i32>()
}
