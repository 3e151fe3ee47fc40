//! The syntax of PCRE2 10.40, which MongoDB 8 has: sequences, alternatives and quantifiers.
//!
//! `group.rs` goes on with what starts with a parenthesis, `escape.rs` with a backslash and `class.rs` with a bracket.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::ast::{Anchor, Ast, Greed, Literal, Node, Quantifier, SetId, UNBOUNDED};
use super::set::CharSet;
use super::{invalid, unsupported};
use crate::error::Result;
use crate::pace::spend;

/// As on the server.
const MAX_GROUP_DEPTH: usize = 250;

/// What the flag `x` skips.
const WHITE_SPACE: [char; 11] =
    [' ', '\t', '\n', '\x0B', '\x0C', '\r', '\u{85}', '\u{200E}', '\u{200F}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub any_case: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub extended: bool,
    /// `(?xx)`, which also skips spaces and tabs in a class.
    pub extended_classes: bool,
    pub ungreedy: bool,
    pub no_captures: bool,
}

#[derive(Default)]
pub struct Parser<'a> {
    pub rest: &'a str,
    pub flags: Flags,
    /// Between `\Q` and `\E`.
    pub is_quoting: bool,
    /// `(*UCP)`: whether `\w`, `\d`, `\s`, `\b` and the POSIX classes go beyond ASCII.
    pub has_unicode_classes: bool,
    pub is_in_lookaround: bool,
    /// The number of the capture group that was opened last.
    pub last_group: u32,
    pub names: Vec<(&'a str, u32)>,
    sets: Vec<CharSet>,
    /// One for each set. Large sets that differ only near their ends would be slow to compare.
    set_hashes: Vec<u64>,
    depth: usize,
}

pub fn parse<'a>(pattern: &'a str, options: &str) -> Result<Ast<'a>> {
    let [any_case, multiline, dot_all, extended] = ['i', 'm', 's', 'x'].map(|option| options.contains(option));
    let flags = Flags { any_case, multiline, dot_all, extended, ..Flags::default() };
    let mut parser = Parser { rest: pattern, flags, ..Parser::default() };
    while let Some(setting) = ["(*UCP)", "(*UTF)", "(*UTF8)"].into_iter().find(|setting| parser.eat(setting)) {
        parser.has_unicode_classes |= setting == "(*UCP)";
    }
    let branches = parser.branches(false)?;
    if !parser.rest.is_empty() {
        return Err(invalid("a closing parenthesis has no opening one"));
    }
    let root = parser.one_of(branches)?;
    Ok(Ast { root, sets: parser.sets, group_count: parser.last_group, names: parser.names })
}

impl<'a> Parser<'a> {
    pub fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    #[inline(never)]
    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// Like [`Parser::eat`], for text that has no special meaning when it is quoted.
    pub fn eat_syntax(&mut self, text: &str) -> bool {
        !self.is_quoting && self.eat(text)
    }

    pub fn expect(&mut self, closing: &str) -> Result<()> {
        if self.eat(closing) { Ok(()) } else { Err(invalid(&format!("a closing {closing} is missing"))) }
    }

    #[inline(never)]
    pub fn take_while(&mut self, is_wanted: &dyn Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|char| !is_wanted(char)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// Reads up to `most` digits. A number that is too large for 32 bits becomes the largest that is not.
    pub fn number(&mut self, radix: u32, most: usize) -> Option<u32> {
        let mut number = None;
        for digit in self.rest.chars().take(most).map_while(|digit| digit.to_digit(radix)) {
            number = Some(number.unwrap_or(0u32).saturating_mul(radix).saturating_add(digit));
            self.next();
        }
        number
    }

    /// Consumes one `\Q` or `\E`, if that is next.
    pub fn eat_quote_mark(&mut self) -> bool {
        if self.eat("\\E") {
            self.is_quoting = false;
        } else if self.eat_syntax("\\Q") {
            self.is_quoting = true;
        } else {
            return false;
        }
        true
    }

    /// Skips quote marks, comments and, under the flag `x`, white space.
    pub fn skip_ignored(&mut self) -> Result<()> {
        loop {
            if self.eat_syntax("(?#") {
                self.take_while(&|char| char != ')');
                self.expect(")")?;
            } else if self.flags.extended && self.eat_syntax("#") {
                self.take_while(&|char| char != '\n');
            } else if self.flags.extended && !self.is_quoting && self.rest.starts_with(WHITE_SPACE) {
                self.next();
            } else if !self.eat_quote_mark() {
                return Ok(());
            }
        }
    }

    pub fn intern(&mut self, set: CharSet) -> Result<SetId> {
        spend((self.sets.len() + set.boundaries().len()) / 32)?;
        let hash = FxBuildHasher.hash_one(set.boundaries());
        let known = (0..self.sets.len()).find(|&at| self.set_hashes[at] == hash && self.sets[at] == set);
        let position = known.unwrap_or_else(|| {
            self.set_hashes.push(hash);
            self.sets.push(set);
            self.sets.len() - 1
        });
        Ok(position as SetId)
    }

    pub fn set(&mut self, set: CharSet) -> Result<Node<'a>> {
        Ok(Node::Set(self.intern(set)?, None))
    }

    pub fn literal(&mut self, char: char) -> Result<Node<'a>> {
        let (mut set, any_case) = (CharSet::default(), self.flags.any_case);
        set.add_with_case(char.into(), char.into(), any_case);
        Ok(Node::Set(self.intern(set)?, Some(Literal { char, any_case })))
    }

    /// The alternatives up to a closing parenthesis or the end of the pattern. With `share_numbers`, as in `(?|`,
    /// each numbers its groups from the same start.
    pub fn branches(&mut self, share_numbers: bool) -> Result<Vec<Node<'a>>> {
        if self.depth > MAX_GROUP_DEPTH {
            return Err(invalid("parentheses are nested more than 250 deep"));
        }
        self.depth += 1;
        let (mut branches, first_group, mut last_group) = (Vec::new(), self.last_group, 0);
        while branches.is_empty() || self.eat("|") {
            if share_numbers {
                self.last_group = first_group;
            }
            branches.push(self.sequence()?);
            last_group = last_group.max(self.last_group);
        }
        self.last_group = last_group;
        self.depth -= 1;
        Ok(branches)
    }

    /// A choice between single characters, as in `(?:.|\n)`, becomes one set, which repeats without using memory.
    pub fn one_of(&mut self, mut branches: Vec<Node<'a>>) -> Result<Node<'a>> {
        if branches.len() == 1 {
            return Ok(branches.remove(0));
        }
        let mut union = CharSet::default();
        for branch in &branches {
            let Node::Set(set, _) = *branch else { return Ok(Node::Alternatives(branches)) };
            union = union.union(&self.sets[set as usize]);
        }
        self.set(union)
    }

    fn sequence(&mut self) -> Result<Node<'a>> {
        let mut items = Vec::new();
        loop {
            self.skip_ignored()?;
            if self.rest.is_empty() || (!self.is_quoting && self.rest.starts_with(['|', ')'])) {
                return Ok(if items.len() == 1 { items.remove(0) } else { Node::Sequence(items) });
            }
            self.refuse_quantifier()?;
            let is_group = self.rest.starts_with('(');
            match self.atom()? {
                Some(anchor @ (Node::Anchor(_) | Node::ResetStart)) if !is_group => items.push(anchor),
                Some(atom) => items.push(self.quantified(atom)?),
                None => {}
            }
        }
    }

    /// `None` for `(?i)` and the like, which only set flags.
    fn atom(&mut self) -> Result<Option<Node<'a>>> {
        let Flags { multiline, dot_all, .. } = self.flags;
        Ok(Some(match self.next().unwrap_or_default() {
            char if self.is_quoting => self.literal(char)?,
            '(' if self.eat("*") => return Err(unsupported("a verb or setting such as (*SKIP) or (*CRLF)")),
            '(' => return self.group(),
            '[' => self.class()?,
            '\\' => self.escape()?,
            '^' => Node::Anchor(if multiline { Anchor::LineStart } else { Anchor::TextStart }),
            '$' => Node::Anchor(if multiline { Anchor::LineEnd } else { Anchor::LastLineEnd }),
            '.' => self.set(CharSet::of_ranges(if dot_all { "" } else { "\n\n" }).negated_if(true))?,
            char => self.literal(char)?,
        }))
    }

    pub fn refuse_quantifier(&mut self) -> Result<()> {
        self.skip_ignored()?;
        self.counts()?.map_or(Ok(()), |_| Err(invalid("a quantifier follows nothing that can be repeated")))
    }

    /// Applies the quantifier that follows an atom, if one does.
    pub fn quantified(&mut self, atom: Node<'a>) -> Result<Node<'a>> {
        self.skip_ignored()?;
        let Some((min, max)) = self.counts()? else { return Ok(atom) };
        self.skip_ignored()?;
        let greed = if self.eat_syntax("+") {
            Greed::Possessive
        } else if self.eat_syntax("?") == self.flags.ungreedy {
            Greed::Greedy
        } else {
            Greed::Lazy
        };
        Ok(Node::Repeat(Box::new(atom), Quantifier { min, max, greed }))
    }

    /// The least and most repetitions, if a quantifier is next. A brace that starts none stands for itself.
    pub fn counts(&mut self) -> Result<Option<(u32, u32)>> {
        for (sign, counts) in [("*", (0, UNBOUNDED)), ("+", (1, UNBOUNDED)), ("?", (0, 1))] {
            if self.eat_syntax(sign) {
                return Ok(Some(counts));
            }
        }
        let before = self.rest;
        if self.eat_syntax("{")
            && let Some(min) = self.number(10, usize::MAX)
            && let max = if self.eat(",") { self.number(10, usize::MAX) } else { Some(min) }
            && self.eat("}")
        {
            if !(min..=u16::MAX.into()).contains(&max.unwrap_or(min)) {
                return Err(invalid("the numbers of a quantifier are out of order, or over 65535"));
            }
            return Ok(Some((min, max.unwrap_or(UNBOUNDED))));
        }
        self.rest = before;
        Ok(None)
    }
}
