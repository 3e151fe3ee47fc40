//! From text to the terms of `$text` and the words of `search()`. Indexes store them, so they never change.

use std::borrow::Cow;
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use rustc_hash::FxHashSet;

use crate::value::letters::{CAPITAL, Letter, decompose, letter};

/// The server's list for English.
const STOP_WORDS: &str = "a about above after again against all am an and any are aren't as at be because been \
    before being below between both but by can't cannot could couldn't did didn't do does doesn't doing don't down \
    during each few for from further had hadn't has hasn't have haven't having he he'd he'll he's her here here's \
    hers herself him himself his how how's i i'd i'll i'm i've if in into is isn't it it's its itself let's me more \
    most mustn't my myself no nor not of off on once only or other ought our ours ourselves out over own same shan't \
    she she'd she'll she's should shouldn't so some such than that that's the their theirs them themselves then there \
    there's these they they'd they'll they're they've this those through to too under until up very was wasn't we \
    we'd we'll we're we've were weren't what what's when when's where where's which while who who's whom why why's \
    with won't would wouldn't you you'd you'll you're you've your yours yourself yourselves";

static STOP_SET: LazyLock<FxHashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());

/// Anything longer is no word, and would be slow to stem.
const MAX_STEMMED_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    English,
    /// No stemming and no stop words.
    None,
}

impl Language {
    pub const ADVICE: &str = "the languages are \"english\" and \"none\"";

    pub fn named(name: &str) -> Option<Language> {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        if is("english") || is("en") { Some(Language::English) } else { is("none").then_some(Language::None) }
    }
}

/// Which differences between letters count.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sensitivity {
    pub case: bool,
    pub accents: bool,
}

/// Spaces, punctuation and symbols, as the server has them.
pub fn is_delimiter(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_ascii_alphanumeric()
            && c != '_'
            && !matches!(c, '\u{1}'..='\u{8}' | '\u{E}'..='\u{1F}' | '\u{7F}');
    }
    matches!(c as u32,
        0x85 | 0xA0..=0xA7 | 0xA9 | 0xAB..=0xAE | 0xB0 | 0xB1 | 0xB6 | 0xBB | 0xBF | 0xD7 | 0xF7 | 0x37E | 0x387
        | 0x589 | 0x58A | 0x5BE | 0x5C3 | 0x60C | 0x61B | 0x61F | 0x6D4 | 0x964 | 0x965 | 0xE5A | 0xE5B
        | 0x104A | 0x104B | 0x1361..=0x1368 | 0x17D4..=0x17D6 | 0x2000..=0x200A | 0x2010..=0x2029 | 0x202F..=0x203E
        | 0x2041..=0x2053 | 0x2055..=0x205F | 0x2190..=0x245F | 0x2500..=0x2775 | 0x2794..=0x2BFF | 0x2E00..=0x2E7F
        | 0x3000..=0x3003 | 0x3008..=0x3020 | 0x3030 | 0x30A0 | 0x30FB | 0xFE50..=0xFE58 | 0xFF01 | 0xFF02 | 0xFF07
        | 0xFF0C..=0xFF0E | 0xFF1A | 0xFF1B | 0xFF1F | 0xFF61..=0xFF65)
}

/// Those of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic.
fn is_diacritic(c: char) -> bool {
    matches!(c as u32, 0xA8 | 0xAF | 0xB4 | 0xB7 | 0xB8 | 0x2B0..=0x362 | 0x591..=0x5BD | 0x5BF | 0x5C1 | 0x5C2 | 0x64B..=0x652)
}

/// Chinese, Japanese, Korean, Thai, Lao, Burmese and Khmer.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32,
        0xE00..=0xEFF | 0x1000..=0x11FF | 0x1780..=0x17FF | 0x2E80..=0x9FFF | 0xAC00..=0xD7FF | 0xF900..=0xFAFF
        | 0xFF66..=0xFFDC | 0x20000..=0x3FFFF)
}

/// Appends `text` in a form that is equal wherever `$text` sees no difference. `ø` and `ß` stay letters of their own.
pub fn fold(text: &str, sensitivity: Sensitivity, out: &mut String) {
    for c in text.chars() {
        match letter(c) {
            _ if c.is_ascii() => out.push(if sensitivity.case { c } else { c.to_ascii_lowercase() }),
            _ if is_diacritic(c) && !sensitivity.accents => {}
            Letter::Composed { parts, variant, is_plain: true } if !sensitivity.accents => match parts.chars().next() {
                Some(base) if sensitivity.case && variant >= CAPITAL => out.extend(base.to_uppercase()),
                base => out.extend(base),
            },
            _ if sensitivity.case => out.push(c),
            _ if c == 'ς' => out.push('σ'),
            // Unicode has not changed the case of these for decades, and promises not to.
            Letter::Composed { .. } => out.extend(c.to_lowercase()),
            _ => out.push(c),
        }
    }
}

/// Calls `visit` with each term of `$text`.
pub fn terms(text: &str, language: Language, sensitivity: Sensitivity, visit: &mut dyn FnMut(&str)) {
    stems(text, language, sensitivity, false, visit);
}

/// [`terms`], with the stop words if they are wanted.
pub fn stems(text: &str, language: Language, sensitivity: Sensitivity, keeps_all: bool, visit: &mut dyn FnMut(&str)) {
    let is_english = language == Language::English;
    let (stemmer, mut lower, mut term) = (Stemmer::create(Algorithm::English), String::new(), String::new());
    for word in text.split(|c| is_delimiter(c) && !(is_english && c == '\'')).filter(|word| !word.is_empty()) {
        word.clone_into(&mut lower);
        lower.make_ascii_lowercase();
        if is_english && !keeps_all && STOP_SET.contains(lower.as_str()) {
            continue;
        }
        // Accents go only after stemming, as on the server.
        let word = if sensitivity.case { word } else { &lower };
        let stem = if is_english && word.len() <= MAX_STEMMED_BYTES { stemmer.stem(word) } else { Cow::from(word) };
        term.clear();
        fold(&stem, sensitivity, &mut term);
        visit(&term);
    }
}

/// What [`words`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    Spaced,
    /// Two neighbours in a script without spaces.
    Pair,
    /// The last character of such a run.
    Tail,
    /// A run of one character.
    Single,
}

/// Calls `visit` with each word of `search()`, without case or accents.
pub fn words(text: &str, visit: &mut dyn FnMut(&str, Word)) {
    let (mut word, mut kind) = (String::new(), Word::Spaced);
    let mut add = |c: char| {
        let is_break = is_delimiter(c) || c == '_' || matches!(c as u32, 0x1F000..=0x1FAFF);
        let continues = !is_break && is_unspaced(c) == (kind != Word::Spaced);
        if !continues {
            if !word.is_empty() {
                visit(&word, kind);
            }
            word.clear();
            kind = if !is_break && is_unspaced(c) { Word::Single } else { Word::Spaced };
        }
        word.extend((!is_break).then_some(c));
        if continues && kind != Word::Spaced {
            visit(&word, Word::Pair);
            word.remove(0);
            kind = Word::Tail;
        }
    };
    for c in text.chars().chain([' ']) {
        if c.is_ascii() {
            add(c.to_ascii_lowercase());
        } else if !is_diacritic(c) {
            decompose(c, &mut |part, letter, _| match letter {
                Letter::Accent(_) => {}
                _ => add(part),
            });
        }
    }
}
