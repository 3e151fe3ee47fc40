//! Escapes and character classes.

use std::fmt::Write;

use super::translate::{Outcome, Translator, unsupported};

/// What an escape stands for, inside a class or outside.
pub enum Item {
    Char(char),
    /// The text that goes between brackets.
    Set(String),
}

/// Sets are pairs of first and last character, in order. Unlike the host's `\s`, PCRE's is ASCII only.
const SPACE: &str = "\t\r  ";
const HORIZONTAL_SPACE: &str = "\t\t  \u{A0}\u{A0}\u{1680}\u{1680}\u{180E}\u{180E}\u{2000}\u{200A}\u{202F}\u{202F}\u{205F}\u{205F}\u{3000}\u{3000}";
const VERTICAL_SPACE: &str = "\n\r\u{85}\u{85}\u{2028}\u{2029}";
const POSIX: [(&str, &str); 14] = [
    ("alnum", "09AZaz"),
    ("alpha", "AZaz"),
    ("ascii", "\0\x7F"),
    ("blank", "\t\t  "),
    ("cntrl", "\0\x1F\x7F\x7F"),
    ("digit", "09"),
    ("graph", "!~"),
    ("lower", "az"),
    ("print", " ~"),
    ("punct", "!/:@[`{~"),
    ("space", SPACE),
    ("upper", "AZ"),
    ("word", "09AZ__az"),
    ("xdigit", "09AFaf"),
];

/// Writes a character so that it means itself anywhere in a pattern.
pub fn push_char(out: &mut String, char: char) {
    if char.is_ascii_alphanumeric() { out.push(char) } else { push_code(out, char.into()) }
}

fn push_code(out: &mut String, code: u32) {
    let _ = write!(out, "\\u{{{code:x}}}");
}

fn push_range(out: &mut String, first: u32, last: u32) {
    if first <= last {
        push_code(out, first);
        out.push('-');
        push_code(out, last);
    }
}

fn set(pairs: &str, negated: bool) -> Item {
    let (mut out, mut next) = (String::new(), 0);
    let mut codes = pairs.chars().map(u32::from);
    while let (Some(first), Some(last)) = (codes.next(), codes.next()) {
        if !negated {
            push_range(&mut out, first, last);
        } else if first > 0 {
            push_range(&mut out, next, first - 1);
        }
        next = last + 1;
    }
    if negated {
        push_range(&mut out, next, char::MAX.into());
    }
    Item::Set(out)
}

impl Translator<'_> {
    /// After a backslash.
    pub fn escape(&mut self) -> Outcome<Item> {
        let letter = self.next().ok_or("\\ at the end of the pattern")?;
        let negated = letter.is_ascii_uppercase();
        Ok(Item::Char(match letter {
            'd' | 'D' | 'w' | 'W' => return Ok(Item::Set(format!("\\{letter}"))),
            's' | 'S' => return Ok(set(SPACE, negated)),
            'h' | 'H' => return Ok(set(HORIZONTAL_SPACE, negated)),
            'v' | 'V' => return Ok(set(VERTICAL_SPACE, negated)),
            'p' | 'P' => return self.property(negated),
            'a' => '\x07',
            'b' => '\x08',
            'e' => '\x1B',
            'f' => '\x0C',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'c' => {
                let control = self.next().filter(char::is_ascii).ok_or("\\c needs an ASCII character")?;
                (control.to_ascii_uppercase() as u8 ^ 0x40).into()
            }
            'x' | 'o' if self.eat("{") => {
                let code = u32::from_str_radix(self.until('}')?, if letter == 'x' { 16 } else { 8 });
                code.ok().and_then(char::from_u32).ok_or("the braces of \\x or \\o hold no code point")?
            }
            'x' => self.digits(0, 16),
            '0'..='7' => self.digits(letter as u32 - '0' as u32, 8),
            'u' => return Err("PCRE has no \\u; write \\x{...}".into()),
            _ if letter.is_ascii_alphabetic() => return Err(unsupported(&format!("\\{letter}"))),
            _ => letter,
        }))
    }

    /// Adds up to two digits to `code`.
    fn digits(&mut self, mut code: u32, radix: u32) -> char {
        for _ in 0..2 {
            let Some(digit) = self.rest.chars().next().and_then(|digit| digit.to_digit(radix)) else { break };
            code = code * radix + digit;
            self.next();
        }
        char::from_u32(code).unwrap_or_default()
    }

    fn property(&mut self, negated: bool) -> Outcome<Item> {
        let name = if self.eat("{") { self.until('}')?.to_owned() } else { self.next().into_iter().collect() };
        let (name, negated) = name.strip_prefix('^').map_or((&*name, negated), |name| (name, !negated));
        let escape = if negated { 'P' } else { 'p' };
        let is_binary = ["Any", "ASCII", "Alpha", "Emoji", "Extended_", "Ideographic", "Lower", "Upper", "White_"];
        Ok(Item::Set(match name {
            "L&" => format!("\\{escape}{{LC}}"),
            "Xan" if !negated => "\\p{L}\\p{N}".into(),
            "Xwd" if !negated => "\\p{L}\\p{N}_".into(),
            _ if name.len() <= 2 && name != "Yi"
                || name.contains('=')
                || is_binary.iter().any(|b| name.starts_with(b)) =>
            {
                format!("\\{escape}{{{name}}}")
            }
            _ => format!("\\{escape}{{scx={name}}}"),
        }))
    }

    /// After `[`.
    pub fn class(&mut self) -> Outcome<String> {
        if self.posix_name().is_some() {
            return Err("a POSIX class belongs inside brackets, as in [[:alpha:]]".into());
        }
        let mut out = String::from(if self.eat("^") { "[^" } else { "[" });
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.eat_syntax("]") {
            let item = self.class_item()?;
            let is_range = !self.rest.starts_with("-]") && self.eat_syntax("-");
            let (first, last) = match (item, if is_range { Some(self.class_item()?) } else { None }) {
                (Item::Set(set), None) => {
                    out.push_str(&set);
                    continue;
                }
                (Item::Char(only), None) => (only, only),
                (Item::Char(first), Some(Item::Char(last))) if first <= last => (first, last),
                _ => return Err("invalid range in a character class".into()),
            };
            push_range(&mut out, first.into(), last.into());
            if self.folds_by_hand() {
                for other in (first..=last).flat_map(other_cases) {
                    push_char(&mut out, other);
                }
            }
        }
        Ok(out + "]")
    }

    fn class_item(&mut self) -> Outcome<Item> {
        self.skip_quote_marks();
        match self.next().ok_or("a character class has no closing ]")? {
            '\\' if !self.quoting => self.escape(),
            '[' if !self.quoting => {
                let Some(name) = self.posix_name() else { return Ok(Item::Char('[')) };
                self.rest = &self.rest[name.len() + 3..];
                let bare = name.trim_start_matches('^');
                let wanted = if self.flags.any_case && matches!(bare, "upper" | "lower") { "alpha" } else { bare };
                let (_, pairs) = POSIX.iter().find(|(known, _)| *known == wanted).ok_or("unknown POSIX class")?;
                Ok(set(pairs, bare != name))
            }
            char => Ok(Item::Char(char)),
        }
    }
}

/// The single characters that differ from this one only in case.
pub fn other_cases(char: char) -> impl Iterator<Item = char> {
    let (mut lower, mut upper) = (char.to_lowercase(), char.to_uppercase());
    let cases = [lower.next().filter(|_| lower.len() == 0), upper.next().filter(|_| upper.len() == 0)];
    cases.into_iter().flatten().filter(move |&other| other != char)
}
