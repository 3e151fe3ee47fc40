//! The syntax that starts with a parenthesis, and the names and numbers that refer to groups.

use super::ast::{Condition, Group, Look, Node};
use super::parse::{Flags, Parser};
use super::{invalid, unsupported};
use crate::error::Result;

impl<'a> Parser<'a> {
    /// After `(`. `None` if it only sets flags, which then hold to the end of the enclosing group.
    pub fn group(&mut self) -> Result<Option<Node<'a>>> {
        let outer_flags = self.flags;
        let node = if let Some(look) = self.lookaround()? {
            Node::Look(look)
        } else if !self.eat("?") {
            if self.flags.no_captures { self.body(false)? } else { self.capture(None)? }
        } else if self.eat("P<") || self.eat("<") {
            self.capture(Some(">"))?
        } else if self.eat("'") {
            self.capture(Some("'"))?
        } else if self.eat(">") {
            Node::Atomic(Box::new(self.body(false)?))
        } else if self.eat("|") {
            self.body(true)?
        } else if self.eat("(") {
            self.conditional()?
        } else if self.eat("P=") {
            Node::Backreference { group: Group::Name(self.name()?), any_case: self.flags.any_case }
        } else if self.eat("P>") || self.eat("&") {
            Node::Call(Group::Name(self.name()?))
        } else if self.eat("R") {
            Node::Call(Group::Number(0))
        } else if let Some(group) = self.group_number()? {
            Node::Call(group)
        } else {
            self.set_flags()?;
            if !self.eat(":") {
                return self.expect(")").map(|()| None);
            }
            self.body(false)?
        };
        self.flags = outer_flags;
        self.expect(")")?;
        Ok(Some(node))
    }

    fn body(&mut self, share_numbers: bool) -> Result<Node<'a>> {
        let branches = self.branches(share_numbers)?;
        self.one_of(branches)
    }

    /// After `(`, and up to `)`.
    fn lookaround(&mut self) -> Result<Option<Look<'a>>> {
        let Some(opening) = ["?=", "?!", "?<=", "?<!"].into_iter().find(|opening| self.eat(opening)) else {
            return Ok(None);
        };
        let outer = (std::mem::replace(&mut self.is_in_lookaround, true), self.flags);
        let branches = self.branches(false)?;
        (self.is_in_lookaround, self.flags) = outer;
        Ok(Some(Look { is_behind: opening.len() == 3, is_negated: opening.ends_with('!'), branches }))
    }

    /// `name_end` is what closes the group's name, if it has one.
    fn capture(&mut self, name_end: Option<&str>) -> Result<Node<'a>> {
        self.last_group += 1;
        let number = self.last_group;
        if let Some(end) = name_end {
            let name = self.name()?;
            self.expect(end)?;
            if self.names.iter().any(|known| (known.0 == name) != (known.1 == number)) {
                return Err(invalid("two groups have one name, or one group has two"));
            }
            self.names.push((name, number));
        }
        Ok(Node::Capture(number, Box::new(self.body(false)?)))
    }

    /// After `(?(`.
    fn conditional(&mut self) -> Result<Node<'a>> {
        let condition = if let Some(look) = self.lookaround()? {
            Condition::Look(look)
        } else if let Some(group) = self.group_number()? {
            Condition::Captured(group)
        } else if let Some(end) = self.opening("<'") {
            let name = self.name()?;
            self.expect(end)?;
            Condition::Captured(Group::Name(name))
        } else {
            match self.name()? {
                "DEFINE" => Condition::Define,
                name if matches!(name.trim_end_matches(|char: char| char.is_ascii_digit()), "R" | "VERSION") => {
                    return Err(unsupported("a condition on recursion or on the version of PCRE"));
                }
                name => Condition::Captured(Group::Name(name)),
            }
        };
        self.expect(")")?;
        let mut branches = self.branches(false)?;
        if branches.len() > if matches!(condition, Condition::Define) { 1 } else { 2 } {
            return Err(invalid("a conditional group has too many alternatives"));
        }
        let yes = branches.remove(0);
        Ok(Node::Conditional(condition, Box::new([yes, branches.pop().unwrap_or(Node::Sequence(Vec::new()))])))
    }

    /// After `(?`, and up to `:` or `)`.
    fn set_flags(&mut self) -> Result<()> {
        let is_reset = self.eat("^");
        if is_reset {
            self.flags = Flags { ungreedy: self.flags.ungreedy, ..Flags::default() };
        }
        let letters = self.take_while(&|char| char != ':' && char != ')');
        let (on, off) = letters.split_once('-').filter(|_| !is_reset).unwrap_or((letters, ""));
        for (letters, is_on) in [(on, true), (off, false)] {
            for letter in letters.chars() {
                match letter {
                    'i' => self.flags.any_case = is_on,
                    'm' => self.flags.multiline = is_on,
                    's' => self.flags.dot_all = is_on,
                    'n' => self.flags.no_captures = is_on,
                    'U' => self.flags.ungreedy = is_on,
                    'x' => {
                        self.flags.extended = is_on;
                        self.flags.extended_classes = is_on && letters.contains("xx");
                    }
                    'J' | 'C' | '*' => return Err(unsupported(&format!("(?{letter}"))),
                    _ => return Err(invalid(&format!("(? is followed by {letter}, which is no flag"))),
                }
            }
        }
        Ok(())
    }

    /// Consumes one of the `allowed` marks that open a name, and gives the mark that closes it.
    pub fn opening(&mut self, allowed: &str) -> Option<&'static str> {
        let pairs = [("<", ">"), ("'", "'"), ("{", "}")];
        pairs.into_iter().find(|(opening, _)| allowed.contains(opening) && self.eat(opening)).map(|pair| pair.1)
    }

    /// The server allows only 32 bytes and no `$`. JavaScript allows both, so a `RegExp` may have them.
    pub fn name(&mut self) -> Result<&'a str> {
        let name =
            self.take_while(&|char| matches!(char, '_' | '$') || char.is_ascii_alphanumeric() || !char.is_ascii());
        if name.chars().next().is_none_or(char::is_numeric) {
            return Err(invalid("a group's name is missing, or starts with a digit"));
        }
        Ok(name)
    }

    /// The number of a group, if one is next. With a sign it counts from here: -1 is the group that was opened last.
    pub fn group_number(&mut self) -> Result<Option<Group<'a>>> {
        let before = self.rest;
        let sign = ["+", "-"].into_iter().find(|sign| self.eat(sign));
        let number = match (sign, self.number(10, usize::MAX)) {
            (_, None) => {
                self.rest = before;
                return Ok(None);
            }
            (None, Some(number)) => number,
            (Some("+"), Some(ahead @ 1..)) => self.last_group.saturating_add(ahead),
            (Some("-"), Some(back @ 1..)) if back <= self.last_group => self.last_group + 1 - back,
            _ => return Err(invalid("it refers to a group that does not exist")),
        };
        Ok(Some(Group::Number(number)))
    }
}
