//! The keys of strings under a collation. Stored indexes hold them, so they never change.
//!
//! A key has a level for letters, then as the strength asks one each for accents, case and variants; a zero ends each.
//! A letter takes two bytes: its place in the alphabet times four, which leaves room for a language's own letters.
//! The later levels have a byte for each letter or accent, less any plain ones at the end.

use std::cmp::Ordering;

use super::Collation;
use super::letters::{CAPITAL, Letter, decompose, letter};

const FIRST_WEIGHT: u16 = 0x0100;
/// Unlisted scripts come last, and are followed by their code point.
const UNLISTED_WEIGHT: u16 = 0xF000;
const PLAIN: u8 = 1;

/// A letter or an accent.
struct Unit {
    /// Zero for an accent.
    weight: u16,
    accent: u8,
    variant: u8,
    /// The base letter, digit or unlisted character.
    source: char,
    is_unlisted: bool,
    /// A digit that counts as part of a number.
    is_numeric: bool,
    /// A digit straight after another, with not even an ignored character between them.
    continues_number: bool,
}

fn weight(base: char) -> u16 {
    if let Letter::Base(place) = letter(base) { FIRST_WEIGHT + place * 4 } else { UNLISTED_WEIGHT }
}

/// The weight of `base` with `accent`, if that is a letter of its own.
fn own_letter(letters: &str, base: char, accent: char) -> Option<u16> {
    // Short I is one in every locale.
    if (base, accent) == ('и', '\u{306}') {
        return Some(weight('і') + 1);
    }
    let pairs = letters.chars().step_by(2).zip(letters.chars().skip(1).step_by(2));
    pairs.filter(|pair| pair.0 == base).position(|pair| pair.1 == accent).map(|place| weight(base) + place as u16 + 1)
}

fn units(collation: Collation, text: &str) -> Vec<Unit> {
    let locale = collation.locale();
    let first_kept = match (collation.has(Collation::SHIFTED), collation.has(Collation::ONLY_SPACE_SHIFTED)) {
        (false, _) => 0,
        (true, true) => weight(' ') + 1,
        (true, false) => weight('`'),
    };
    let mut units: Vec<Unit> = Vec::with_capacity(text.len());
    let mut is_skipping = false;
    let mut add = |source: char, letter: Letter, variant: u8, is_numeric: bool, continues_number: bool| {
        let unit = Unit { weight: 0, accent: PLAIN, variant, source, is_unlisted: false, is_numeric, continues_number };
        match letter {
            Letter::Accent(_) if is_skipping => {}
            Letter::Accent(place) => {
                let base = units.last_mut().filter(|last| last.weight % 4 == 0);
                match base.and_then(|base| Some((own_letter(locale.letters, base.source, source)?, base))) {
                    Some((weight, base)) => base.weight = weight,
                    None => units.push(Unit { accent: PLAIN + 1 + place, variant: 0, ..unit }),
                }
            }
            Letter::Base(place) => {
                let weight = FIRST_WEIGHT + place * 4;
                is_skipping = weight < first_kept;
                units.extend((!is_skipping).then_some(Unit { weight, ..unit }));
            }
            _ => {
                is_skipping = false;
                let is_symbol = matches!(source, '\u{2100}'..='\u{2BFF}' | '\u{1F000}'..='\u{1FAFF}');
                let weight = if is_symbol { weight('ː') - 1 } else { UNLISTED_WEIGHT };
                units.push(Unit { weight, is_unlisted: true, ..unit });
            }
        }
    };
    let mut was_numeric = false;
    for c in text.chars() {
        let is_numeric = collation.has(Collation::NUMERIC) && matches!(c, '0'..='9' | '０'..='９');
        decompose(c, &mut |source, letter, variant| {
            add(source, letter, variant, is_numeric, is_numeric && was_numeric)
        });
        was_numeric = is_numeric;
    }
    if let Some((first, last)) = locale.script {
        let (latin, start, end) = (weight('a'), weight(first), weight(last) + 4);
        for unit in units.iter_mut().filter(|unit| (latin..end).contains(&unit.weight)) {
            unit.weight =
                if unit.weight >= start { unit.weight - (start - latin) } else { unit.weight + (end - start) };
        }
    }
    units
}

pub(super) fn write(collation: Collation, text: &str, out: &mut Vec<u8>) {
    let mut units = units(collation, text);
    for run in units.chunk_by(|_, next| next.continues_number).filter(|run| run[0].weight != 0) {
        if run[0].is_numeric {
            let digits = &run[run.iter().take_while(|digit| digit.source == '0').count()..];
            out.extend_from_slice(&(weight('0') - 1).to_be_bytes());
            out.extend_from_slice(&(digits.len() as u32).to_be_bytes());
            out.extend(digits.iter().map(|digit| digit.source as u8));
        } else {
            out.extend_from_slice(&run[0].weight.to_be_bytes());
            if run[0].is_unlisted {
                out.extend_from_slice(&u32::from(run[0].source).to_be_bytes()[1..]);
            }
        }
    }
    out.push(0);
    // A number counts as one letter, however many zeros lead it.
    units.retain(|unit| !unit.continues_number);
    let flip = if collation.is_upper_first() { CAPITAL } else { 0 };
    let mut level = |weight: &dyn Fn(&Unit) -> Option<u8>| {
        let start = out.len();
        out.extend(units.iter().filter_map(weight));
        while out.len() > start && out.last() == Some(&PLAIN) {
            out.pop();
        }
        out.push(0);
    };
    if collation.strength >= 2 {
        level(&|unit| Some(unit.accent));
    }
    if collation.has(Collation::CASE_LEVEL) {
        level(&|unit| (unit.weight != 0).then_some(PLAIN + ((unit.variant ^ flip) & CAPITAL)));
    }
    if collation.strength >= 3 {
        level(&|unit| Some(PLAIN + (unit.variant ^ flip)));
    }
}

#[inline(never)]
pub(super) fn compare(collation: Collation, a: &str, b: &str) -> Ordering {
    if a == b {
        return Ordering::Equal;
    }
    let [a, b] = [a, b].map(|text| {
        let mut key = Vec::with_capacity(text.len() * 4 + 4);
        write(collation, text, &mut key);
        key
    });
    a.cmp(&b)
}
