//! The patterns in which the grammar of dates is written.
//!
//! The grammar needs the longest match, where a regular expression gives the first. So a pattern maps a set of
//! positions in the text to the set of all positions at which it can end, which also needs no backtracking.

/// Bit `n` stands for the position after `n` bytes.
type Positions = u128;

/// The longest text whose positions all fit in a set.
const WINDOW_BYTES: usize = Positions::BITS as usize - 1;

/// Matching stops after so many bytes. That leaves room in the window for the longest word of the grammar.
pub const MAX_MATCH_BYTES: usize = 100;

pub enum Pattern {
    /// So many digits, whatever their value.
    Digits {
        least: u8,
        most: u8,
    },
    /// One or two digits, or if `is_padded` exactly two, with a value in this range.
    Number {
        least: u8,
        most: u8,
        is_padded: bool,
    },
    /// One of these ASCII characters.
    Char(&'static str),
    /// One of these texts, which `|` separates.
    Text(&'static str),
    /// The same, in upper or lower case.
    Word(&'static str),
    /// From one to so many bytes of a class.
    Class(fn(&u8) -> bool, u8),
    All(&'static [Pattern]),
    Any(&'static [Pattern]),
    Optional(&'static Pattern),
    /// Once or more.
    Repeated(&'static Pattern),
}

/// The length of the longest start of `text` that matches `patterns` in turn. A length over
/// [`MAX_MATCH_BYTES`] only says that the text still matched when matching stopped.
pub fn longest_match(patterns: &[Pattern], text: &[u8]) -> Option<usize> {
    ends_of_all(patterns, &text[..text.len().min(WINDOW_BYTES)], 1).checked_ilog2().map(|end| end as usize)
}

fn ends_of_all(patterns: &[Pattern], text: &[u8], starts: Positions) -> Positions {
    let step = |starts, pattern: &Pattern| Some(pattern.ends(text, starts)).filter(|&ends| ends != 0);
    patterns.iter().try_fold(starts, step).unwrap_or(0)
}

impl Pattern {
    fn ends(&self, text: &[u8], mut starts: Positions) -> Positions {
        let mut ends = 0;
        match self {
            Pattern::All(patterns) => ends = ends_of_all(patterns, text, starts),
            Pattern::Any(patterns) => patterns.iter().for_each(|pattern| ends |= pattern.ends(text, starts)),
            Pattern::Optional(pattern) => ends = starts | pattern.ends(text, starts),
            Pattern::Repeated(pattern) => {
                while starts != 0 {
                    starts = pattern.ends(text, starts) & !ends;
                    ends |= starts;
                }
            }
            _ => {
                while starts != 0 {
                    let start = starts.trailing_zeros() as usize;
                    ends |= if start > MAX_MATCH_BYTES { 1 } else { self.lengths(&text[start..]) } << start;
                    starts &= starts - 1;
                }
            }
        }
        ends
    }

    /// For a pattern that holds no other: the lengths with which it matches the start of `text`.
    fn lengths(&self, text: &[u8]) -> Positions {
        let run =
            |class: fn(&u8) -> bool, most: u8| text.iter().take(most.into()).take_while(|byte| class(byte)).count();
        let mut lengths = 0;
        match *self {
            Pattern::Digits { least, most } => {
                (least.into()..=run(u8::is_ascii_digit, most)).for_each(|length| lengths |= 1 << length)
            }
            Pattern::Class(class, most) => (1..=run(class, most)).for_each(|length| lengths |= 1 << length),
            Pattern::Number { least, most, is_padded } => {
                let mut value = 0;
                for length in 1..=run(u8::is_ascii_digit, 2) {
                    value = value * 10 + (text[length - 1] - b'0');
                    lengths |=
                        Positions::from((least..=most).contains(&value) && (length == 2 || !is_padded)) << length;
                }
            }
            Pattern::Char(choices) if text.first().is_some_and(|first| choices.as_bytes().contains(first)) => {
                lengths = 1 << 1
            }
            // Most of a date is digits and punctuation, with which no word starts.
            Pattern::Text(choices) | Pattern::Word(choices) if text.first().is_some_and(|&first| first >= b'A') => {
                for choice in choices.as_bytes().split(|&byte| byte == b'|') {
                    let Some(start) = text.get(..choice.len()) else { continue };
                    let is_match =
                        if let Pattern::Word(_) = self { start.eq_ignore_ascii_case(choice) } else { start == choice };
                    lengths |= Positions::from(is_match) << choice.len();
                }
            }
            _ => {}
        }
        lengths
    }
}
