//! Character classes in brackets, and the classes that have names: POSIX's and Unicode's.

use super::ast::{Anchor, Look, Node};
use super::escape::Item;
use super::parse::Parser;
use super::set::CharSet;
use super::{invalid, unicode, unsupported};
use crate::error::Result;
use crate::pace::spend;

/// These are the ranges of [`CharSet::of_ranges`].
pub const HORIZONTAL_SPACE: &str = "\t\t  \u{A0}\u{A0}\u{1680}\u{1680}\u{180E}\u{180E}\u{2000}\u{200A}\u{202F}\u{202F}\u{205F}\u{205F}\u{3000}\u{3000}";
pub const VERTICAL_SPACE: &str = "\n\r\u{85}\u{85}\u{2028}\u{2029}";

/// Each class with its ranges, and the property that `(*UCP)` makes of it.
const POSIX: [(&str, &str, Option<&str>); 14] = [
    ("alnum", "09AZaz", Some("Xan")),
    ("alpha", "AZaz", Some("L")),
    ("ascii", "\0\x7F", Some("ASCII")),
    ("blank", "\t\t  ", None),
    ("cntrl", "\0\x1F\x7F\x7F", Some("Cc")),
    ("digit", "09", Some("Nd")),
    ("graph", "!~", None),
    ("lower", "az", Some("Ll")),
    ("print", " ~", None),
    ("punct", "!/:@[`{~", None),
    ("space", "\t\r  ", Some("Xsp")),
    ("upper", "AZ", Some("Lu")),
    ("word", "09AZ__az", Some("Xwd")),
    ("xdigit", "09AFaf", Some("AHex")),
];

/// Unpacking a property takes about as long as filtering this many documents.
const PROPERTY_STEPS: usize = 500;

/// The characters of `\p{name}`. The names that start with X are PCRE's own.
pub fn property(name: &str) -> Result<CharSet> {
    spend(PROPERTY_STEPS)?;
    let is_significant = |char: &char| !matches!(char, '_' | '-' | ' ' | '\t'..='\r');
    let key: String = name.chars().filter(is_significant).map(|char| char.to_ascii_lowercase()).collect();
    Ok(match key.as_str() {
        "l&" => property("LC")?,
        "xan" => property("L")?.union(&property("N")?),
        "xwd" => property("Xan")?.union(&CharSet::of_ranges("__")),
        "xsp" | "xps" => CharSet::of_ranges(HORIZONTAL_SPACE).union(&CharSet::of_ranges(VERTICAL_SPACE)),
        "xuc" => CharSet::of_ranges("$$@@``\u{A0}\u{10FFFF}"),
        key => match unicode::property(key) {
            Some(set) => set,
            None if key.starts_with("bidi") || key.starts_with("bc") => {
                return Err(unsupported(&format!("\\p{{{name}}}")));
            }
            None => return Err(invalid(&format!("\\p{{{name}}} is no property of Unicode 14"))),
        },
    })
}

impl<'a> Parser<'a> {
    pub fn posix_class(&self, name: &str) -> Result<CharSet> {
        let is_widened = self.flags.any_case && !self.has_unicode_classes && matches!(name, "upper" | "lower");
        let name = if is_widened { "alpha" } else { name };
        match POSIX.iter().find(|class| class.0 == name) {
            None => Err(invalid(&format!("[:{name}:] is no POSIX class"))),
            Some((_, ranges, _)) if !self.has_unicode_classes => Ok(CharSet::of_ranges(ranges)),
            Some((_, _, Some(name))) => property(name),
            Some(_) => Err(unsupported(&format!("[:{name}:] after (*UCP)"))),
        }
    }

    /// After `[`.
    pub fn class(&mut self) -> Result<Node<'a>> {
        if let Some(edge) = ["[:<:]]", "[:>:]]"].into_iter().find(|edge| self.eat(edge)) {
            return self.word_edge(edge == "[:>:]]");
        }
        if self.rest.starts_with(':') && self.posix_name()?.is_some() {
            return Err(invalid("a POSIX class belongs inside brackets, as in [[:alpha:]]"));
        }
        self.skip_ignored_in_class();
        let is_negated = self.eat_syntax("^");
        let mut set = CharSet::default();
        // A bracket that comes first stands for itself.
        loop {
            match self.class_item()? {
                Item::Set(_) if self.rest.starts_with('-') && !self.rest.starts_with("-]") => {
                    return Err(invalid("a range in a class starts with a class; write \\- for a hyphen"));
                }
                Item::Set(more) => set = set.union(&more),
                Item::Char(first) => {
                    let last = self.range_end(first)?;
                    spend((last as usize - first as usize).min(4096) / 16)?;
                    set.add_with_case(first.into(), last.into(), self.flags.any_case);
                }
            }
            self.skip_ignored_in_class();
            if self.eat_syntax("]") {
                return self.set(set.negated_if(is_negated));
            }
        }
    }

    /// The last character of the range that starts with `first`, which is `first` itself if no hyphen follows.
    fn range_end(&mut self, first: char) -> Result<char> {
        self.skip_ignored_in_class();
        let before = self.rest;
        if !self.eat_syntax("-") {
            return Ok(first);
        }
        self.skip_ignored_in_class();
        if self.eat_syntax("]") {
            self.rest = before;
            return Ok(first);
        }
        match self.class_item()? {
            Item::Char(last) if first <= last => Ok(last),
            _ => Err(invalid("a range in a class is out of order, or ends with a class")),
        }
    }

    fn skip_ignored_in_class(&mut self) {
        while self.eat_quote_mark() || (self.flags.extended_classes && (self.eat_syntax(" ") || self.eat_syntax("\t")))
        {
        }
    }

    fn class_item(&mut self) -> Result<Item> {
        self.skip_ignored_in_class();
        match self.next().ok_or_else(|| invalid("a closing ] is missing"))? {
            '\\' if !self.is_quoting => self.escaped_item(),
            '[' if !self.is_quoting => {
                let Some(name) = self.posix_name()? else { return Ok(Item::Char('[')) };
                let negated = name.strip_prefix('^');
                Ok(Item::Set(self.posix_class(negated.unwrap_or(name))?.negated_if(negated.is_some())))
            }
            char => Ok(Item::Char(char)),
        }
    }

    /// After `[`: consumes `:alpha:]` and gives `alpha`, if something of that shape is next.
    fn posix_name(&mut self) -> Result<Option<&'a str>> {
        let [mark @ (b':' | b'.' | b'='), inside @ ..] = self.rest.as_bytes() else { return Ok(None) };
        let mut length = 0;
        loop {
            match &inside[length..] {
                [b'\\', b']' | b'\\', ..] => length += 2,
                [] | [b']', ..] => return Ok(None),
                [b'[', next, ..] if next == mark => return Ok(None),
                [last, b']', ..] if last == mark => break,
                _ => length += 1,
            }
        }
        if *mark != b':' {
            return Err(invalid("PCRE has no POSIX collating elements, such as [.a.] and [=a=]"));
        }
        let name = &self.rest[1..=length];
        self.rest = &self.rest[length + 3..];
        Ok(Some(name))
    }

    /// `[[:<:]]` is `\b(?=\w)`, and `[[:>:]]` is `\b(?<=\w)`. A quantifier applies to the second part alone.
    fn word_edge(&mut self, is_end: bool) -> Result<Node<'a>> {
        let word = self.intern(self.posix_class("word")?)?;
        let look = Look { is_behind: is_end, is_negated: false, branches: vec![Node::Set(word, None)] };
        let look = self.quantified(Node::Look(look))?;
        self.refuse_quantifier()?;
        Ok(Node::Sequence(vec![Node::Anchor(Anchor::WordBoundary(word)), look]))
    }
}
