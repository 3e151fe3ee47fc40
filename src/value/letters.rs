//! Splits characters into base letters and accents, for collation and text search.
//!
//! `letters.txt` covers Latin, Greek, Cyrillic, punctuation and currency signs. Its order is that of ICU 57's root
//! locale, as mongod 8 reports it. Index keys depend on it, so it never changes. The first line lists the base
//! characters in order, and the second the accents. Each further line is a character, its variant, and what it
//! stands for. A variant is a hexadecimal digit, from 8 up for capitals; `L` and `U` are 0 and 8 for a character that
//! is nothing but a letter with accents.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// The variant of a plain capital.
pub const CAPITAL: u8 = 8;

/// White space that cannot be listed in a file of lines. It sorts first.
const CONTROLS: &str = "\t\n\u{B}\u{C}\r\u{85}\u{2028}\u{2029}";

#[derive(Clone, Copy)]
pub enum Letter {
    /// Its place in the alphabet.
    Base(u16),
    /// Its place among the accents.
    Accent(u8),
    /// It stands for `parts`, which are bases and accents. With none, it is ignored.
    Composed {
        parts: &'static str,
        variant: u8,
        is_plain: bool,
    },
    Unlisted,
}

/// Looking up a character costs an index for the scripts at the start of Unicode, and a hash for the rest.
struct Table {
    low: Vec<Letter>,
    high: FxHashMap<u32, Letter>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table { low: vec![Letter::Unlisted; 0x500], high: FxHashMap::default() };
    let mut set = |c: char, letter| match table.low.get_mut(c as usize) {
        Some(slot) => *slot = letter,
        None => _ = table.high.insert(c.into(), letter),
    };
    for c in ('\0'..' ').chain('\u{7F}'..'\u{A0}').chain('\u{FE00}'..='\u{FE0F}').chain(['\u{FEFF}']) {
        set(c, Letter::Composed { parts: "", variant: 0, is_plain: false });
    }
    let mut lines = include_str!("letters.txt").lines().map(str::chars);
    for (c, place) in CONTROLS.chars().chain(lines.next().into_iter().flatten()).zip(0..) {
        set(c, Letter::Base(place));
    }
    for (c, place) in lines.next().into_iter().flatten().zip(0..) {
        set(c, Letter::Accent(place));
    }
    for mut line in lines {
        let (Some(c), Some(code)) = (line.next(), line.next()) else { continue };
        let variant = code.to_digit(16).map_or(if code == 'U' { CAPITAL } else { 0 }, |digit| digit as u8);
        set(c, Letter::Composed { parts: line.as_str(), variant, is_plain: matches!(code, 'L' | 'U') });
    }
    table
});

#[inline]
pub fn letter(c: char) -> Letter {
    let table = &*TABLE;
    table.low.get(c as usize).or_else(|| table.high.get(&c.into())).copied().unwrap_or(Letter::Unlisted)
}

/// Calls `visit` with the bases, accents and unlisted characters that `c` is made of, each with its variant.
pub fn decompose(c: char, visit: &mut dyn FnMut(char, Letter, u8)) {
    // The full-width forms of East Asian text are variants of ASCII.
    let narrow = char::from_u32((c as u32).wrapping_sub(0xFEE0)).filter(char::is_ascii_graphic);
    let (c, width) = narrow.map_or((c, 0), |ascii| (ascii, 1));
    match letter(c) {
        Letter::Composed { parts, variant, .. } => {
            parts.chars().for_each(|part| visit(part, letter(part), variant + width));
        }
        whole => visit(c, whole, width),
    }
}
