//! MongoDB's regular expressions: those of PCRE2 10.40 in UTF mode, with the tables of Unicode 14.
//!
//! A pattern is parsed (`parse.rs`) and compiled to a program (`compile.rs`). A text then meets up to three tests,
//! and the first that can decide does:
//!
//! 1. `literal.rs` looks for plain text that every match must hold.
//! 2. `dfa.rs` tells in linear time whether there is a match.
//! 3. `backtrack.rs` finds the captures, and decides for lookarounds, backreferences and the like.
//!
//! All of them stop at the command's deadline. `docs/architecture.md` says why this is not a crate.

mod alphabet;
mod ast;
mod backtrack;
mod class;
mod compile;
mod dfa;
mod escape;
mod group;
mod literal;
mod memory;
mod parse;
mod program;
mod set;
mod starts;
#[cfg(test)]
mod tests;
mod unicode;

use std::cell::RefCell;
use std::rc::Rc;

pub use self::backtrack::Captures;
use self::backtrack::Matcher;
use self::dfa::Dfa;
use self::literal::Literals;
use self::memory::Reservation;
use self::program::Program;
use self::starts::Starts;
use crate::context::Context;
use crate::error::{Code, Error, Result};
use crate::pace::spend;
use crate::{bail, error};

/// As on the server.
const MAX_PATTERN_BYTES: usize = 32_764;

/// While all patterns together hold more than this, no DFA is kept from one text to the next.
const MAX_BYTES_WITH_DFAS: usize = 48 << 20;

/// While they hold more than this, no further pattern is compiled.
const MAX_BYTES: usize = 128 << 20;

/// Searching this much text takes about as long as one step of [`spend`].
const BYTES_PER_STEP: usize = 64;

/// How much of a pattern an error quotes.
const MAX_QUOTED_CHARS: usize = 100;

/// Cheap to clone. It holds an error only if it comes from [`Regex::compile_in`].
#[derive(Clone)]
pub struct Regex(Rc<Result<Compiled>>);

struct Compiled {
    /// The start of the pattern, for errors.
    quoted: String,
    literals: Literals,
    program: Program,
    starts: Starts,
    is_dfa_exact: bool,
    dfa: RefCell<DfaSlot>,
    _memory: Reservation,
}

enum DfaSlot {
    Empty,
    Kept(Box<Dfa>),
    Impossible,
}

/// What every matching string starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix<'a> {
    /// Never empty.
    pub text: &'a str,
    /// Whether every string that starts so matches.
    pub is_whole_test: bool,
}

/// For a pattern that the server refuses too.
fn invalid(why: &str) -> Error {
    error!(Location(51091), "it is invalid: {why}")
}

/// For a pattern that the server takes.
fn unsupported(what: &str) -> Error {
    error!(Location(51091), "{what} is not supported")
}

/// Adds the pattern to an error that is about it.
fn naming(quoted: &str, error: Error) -> Error {
    match error.code() {
        code @ Code::Location(_) => Error::new(code, format!("the regular expression /{quoted}/ failed: {error}")),
        _ => error,
    }
}

impl Regex {
    /// Fails with code 51108 for an unknown option and 51091 for a bad pattern.
    pub fn compile(pattern: &str, options: &str) -> Result<Regex> {
        if memory::total() > MAX_BYTES {
            bail!(ExceededMemoryLimit, "the regular expressions of all running commands take over 128 MB; use fewer");
        }
        Ok(Regex(Rc::new(Ok(Compiled::new(pattern, options)?))))
    }

    /// Like [`Regex::compile`], but a bad pattern in a stored validator or index fails only when it is used. An
    /// earlier release may have accepted it, and its collection must still open.
    pub fn compile_in(context: &Context, pattern: &str, options: &str) -> Result<Regex> {
        if !context.is_stored {
            return Regex::compile(pattern, options);
        }
        match Compiled::new(pattern, options) {
            // Running out of time says nothing about the pattern, so it must not be remembered.
            Err(error) if error.is_fatal() => Err(error),
            compiled => Ok(Regex(Rc::new(compiled))),
        }
    }

    fn compiled(&self) -> Result<&Compiled> {
        (*self.0).as_ref().map_err(Error::clone)
    }

    /// Fails with code 51156 at a limit of backtracking, and when the command's time is up.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        let compiled = self.compiled()?;
        match compiled.decide(text)? {
            Some(is_match) => Ok(is_match),
            None => Ok(compiled.search(&mut Matcher::new(&compiled.program, text, 0))?.is_some()),
        }
    }

    /// The first match at or after byte `from`. It fails as [`Regex::is_match`] does.
    pub fn captures(&self, text: &str, from: usize) -> Result<Option<Captures>> {
        let compiled = self.compiled()?;
        if from == 0 && compiled.decide(text)? == Some(false) {
            return Ok(None);
        }
        let mut matcher = Matcher::new(&compiled.program, text, from);
        compiled.search(&mut matcher)?.map(|end| matcher.captures(end)).transpose()
    }

    /// Bytes that every matching string holds.
    pub fn required_text(&self) -> Option<&[u8]> {
        self.compiled().ok()?.literals.required()
    }

    pub fn literal_prefix(&self) -> Option<Prefix<'_>> {
        self.compiled().ok()?.literals.prefix()
    }
}

impl Compiled {
    fn new(pattern: &str, options: &str) -> Result<Compiled> {
        if pattern.contains('\0') || options.contains('\0') {
            bail!(BadValue, "a regular expression cannot hold a null byte; write \\0");
        }
        if let Some(option) = options.chars().find(|&option| !"imsxu".contains(option)) {
            bail!(Location(51108), "invalid flag in regex options: {option}; the flags are i, m, s, x and u");
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            bail!(Location(51091), "a regular expression may be at most {MAX_PATTERN_BYTES} bytes long");
        }
        let quoted = match pattern.char_indices().nth(MAX_QUOTED_CHARS) {
            Some((end, _)) => format!("{}…", &pattern[..end]),
            None => pattern.to_owned(),
        };
        let ast = parse::parse(pattern, options).map_err(|error| naming(&quoted, error))?;
        let literals = Literals::of(&ast.root);
        let program = compile::compile(ast).map_err(|error| naming(&quoted, error))?;
        spend(program.instructions.len() / 4)?;
        Ok(Compiled {
            quoted,
            literals,
            starts: Starts::of(&program),
            is_dfa_exact: dfa::is_exact(&program),
            dfa: RefCell::new(DfaSlot::Empty),
            _memory: Reservation::new(size_of::<Compiled>() + program.bytes()),
            program,
        })
    }

    /// Whether the text matches, if that can be told without backtracking.
    #[inline]
    fn decide(&self, text: &str) -> Result<Option<bool>> {
        spend(1 + text.len() / BYTES_PER_STEP)?;
        match self.literals.decide(text) {
            None => Ok(self.run_dfa(text)?.filter(|&is_match| self.is_dfa_exact || !is_match)),
            decided => Ok(decided),
        }
    }

    fn run_dfa(&self, text: &str) -> Result<Option<bool>> {
        let slot = &mut *self.dfa.borrow_mut();
        loop {
            let is_new = matches!(slot, DfaSlot::Empty);
            if is_new {
                *slot = Dfa::new(&self.program, &self.starts)?.map_or(DfaSlot::Impossible, DfaSlot::Kept);
            }
            let DfaSlot::Kept(dfa) = slot else { return Ok(None) };
            let answer = dfa.is_match(&self.program, &self.starts, text)?;
            if answer.is_none() || memory::total() > MAX_BYTES_WITH_DFAS {
                *slot = DfaSlot::Empty;
            }
            // If the states of earlier texts took up the room, this text gets a new DFA to itself.
            if answer.is_some() || is_new {
                return Ok(answer);
            }
        }
    }

    fn search(&self, matcher: &mut Matcher) -> Result<Option<usize>> {
        matcher.search(&self.starts).map_err(|error| naming(&self.quoted, error))
    }
}
