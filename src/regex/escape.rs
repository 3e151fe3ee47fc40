//! The syntax that starts with a backslash.

use super::ast::{Anchor, Group, Node};
use super::class::{HORIZONTAL_SPACE, VERTICAL_SPACE, property};
use super::parse::Parser;
use super::set::CharSet;
use super::{invalid, unsupported};
use crate::error::Result;

/// What an escape stands for, of the things that may also stand in a class.
pub enum Item {
    Char(char),
    Set(CharSet),
}

impl<'a> Parser<'a> {
    /// After a backslash outside a class.
    pub fn escape(&mut self) -> Result<Node<'a>> {
        let before = self.rest;
        match self.next().unwrap_or_default() {
            'A' => return Ok(Node::Anchor(Anchor::TextStart)),
            'G' => return Ok(Node::Anchor(Anchor::SearchStart)),
            'Z' => return Ok(Node::Anchor(Anchor::LastLineEnd)),
            'z' => return Ok(Node::Anchor(Anchor::TextEnd)),
            letter @ ('b' | 'B') => {
                let word = self.intern(self.posix_class("word")?)?;
                return Ok(Node::Anchor(if letter == 'b' { Anchor::WordBoundary } else { Anchor::NoWordBoundary }(
                    word,
                )));
            }
            'K' if self.is_in_lookaround => return Err(invalid("\\K cannot stand in a lookaround")),
            'K' => return Ok(Node::ResetStart),
            'R' => return self.line_break(),
            'N' if !self.rest.starts_with("{U+") => return self.not_newline(),
            letter @ ('X' | 'C') => return Err(unsupported(&format!("\\{letter}"))),
            letter @ ('g' | 'k') => return self.reference(letter),
            digit @ '1'..='9' => {
                self.rest = before;
                // A larger number is a character in octal, unless that many groups have been opened.
                let number = self.number(10, usize::MAX).unwrap_or_default();
                if number < 10 || digit >= '8' || number <= self.last_group {
                    return Ok(Node::Backreference { group: Group::Number(number), any_case: self.flags.any_case });
                }
            }
            _ => {}
        }
        self.rest = before;
        match self.escaped_item()? {
            Item::Char(char) => self.literal(char),
            Item::Set(set) => self.set(set),
        }
    }

    /// After a backslash, in a class or outside.
    pub fn escaped_item(&mut self) -> Result<Item> {
        if let Some(code) = self.number(8, 3) {
            return character(Some(code));
        }
        let letter = self.next().ok_or_else(|| invalid("it ends in a backslash"))?;
        let set = match letter {
            'd' | 'D' => self.posix_class("digit")?,
            's' | 'S' => self.posix_class("space")?,
            'w' | 'W' => self.posix_class("word")?,
            'h' | 'H' => CharSet::of_ranges(HORIZONTAL_SPACE),
            'v' | 'V' => CharSet::of_ranges(VERTICAL_SPACE),
            'p' | 'P' => self.property()?,
            _ => return self.escaped_char(letter),
        };
        Ok(Item::Set(set.negated_if(letter.is_ascii_uppercase())))
    }

    fn escaped_char(&mut self, letter: char) -> Result<Item> {
        Ok(Item::Char(match letter {
            'a' => '\x07',
            'b' => '\x08',
            'e' => '\x1B',
            'f' => '\x0C',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'c' => match self.next() {
                Some(control @ ' '..='~') => (control.to_ascii_uppercase() as u8 ^ 0x40).into(),
                _ => return Err(invalid("\\c needs a printable ASCII character")),
            },
            'N' if self.eat("{U+") => return self.code_in_braces(16),
            'o' if self.eat("{") => return self.code_in_braces(8),
            'x' if self.eat("{") => return self.code_in_braces(16),
            'x' => return character(self.number(16, 2).or(Some(0))),
            'u' => return Err(invalid("PCRE has no \\u; write \\x{...}")),
            // Only a class lets `\g` get this far, and there it stands for itself.
            'g' => 'g',
            'A'..='Z' | 'a'..='z' => return Err(invalid(&format!("\\{letter} has no meaning here"))),
            _ => letter,
        }))
    }

    fn code_in_braces(&mut self, radix: u32) -> Result<Item> {
        let code = self.number(radix, usize::MAX);
        self.expect("}")?;
        character(code)
    }

    /// After `\p`.
    fn property(&mut self) -> Result<CharSet> {
        if !self.eat("{") {
            return property(self.next().unwrap_or_default().encode_utf8(&mut [0; 4]));
        }
        let is_negated = self.eat("^");
        let name = self.take_while(&|char| char != '}');
        self.expect("}")?;
        Ok(property(name)?.negated_if(is_negated))
    }

    /// After `\N`, where a brace can only start a quantifier.
    fn not_newline(&mut self) -> Result<Node<'a>> {
        let before = self.rest;
        if before.starts_with('{') && self.counts()?.is_none() {
            return Err(invalid("PCRE has no \\N{name}; write \\N{U+...}"));
        }
        self.rest = before;
        self.set(CharSet::of_ranges("\n\n").negated_if(true))
    }

    /// `\R`
    fn line_break(&mut self) -> Result<Node<'a>> {
        let pair = Node::Sequence(vec![self.literal('\r')?, self.literal('\n')?]);
        let single = self.set(CharSet::of_ranges(VERTICAL_SPACE))?;
        Ok(Node::Atomic(Box::new(Node::Alternatives(vec![pair, single]))))
    }

    /// After `\g` or `\k`. It is a backreference, except that `\g<…>` and `\g'…'` call the group.
    fn reference(&mut self, letter: char) -> Result<Node<'a>> {
        let end = self.opening("<'{");
        let number = if letter == 'g' { self.group_number()? } else { None };
        let group = match (number, end) {
            (Some(group), _) => group,
            (None, Some(_)) => Group::Name(self.name()?),
            (None, None) => return Err(invalid("\\g or \\k names no group")),
        };
        self.expect(end.unwrap_or_default())?;
        Ok(match (letter, end) {
            ('g', Some(">" | "'")) => Node::Call(group),
            _ => Node::Backreference { group, any_case: self.flags.any_case },
        })
    }
}

fn character(code: Option<u32>) -> Result<Item> {
    code.and_then(char::from_u32).map(Item::Char).ok_or_else(|| invalid("an escape holds no valid code point"))
}
