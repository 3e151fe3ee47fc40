//! MongoDB's regular expressions (PCRE2, in UTF mode), without an engine in the download.
//!
//! A pattern that is plain text is matched here. Any other is translated to ECMAScript and run by the host, after
//! a search for text that every match must hold, because a call to the host copies the string. What ECMAScript
//! cannot express (recursion, conditions, `\K`) is refused by name.

mod class;
mod literal;
mod translate;

use std::ops::Range;
use std::rc::Rc;

use self::literal::Literals;
use crate::error::Result;
use crate::host::{Host, HostRegex};
use crate::{bail, error};

/// As on the server.
const MAX_PATTERN_BYTES: usize = 16_384;

/// Cheap to clone.
#[derive(Clone)]
pub struct Regex(Rc<Compiled>);

struct Compiled {
    host: Box<dyn HostRegex>,
    literals: Literals,
    /// The host's number for each of the user's groups; the translation adds groups of its own.
    groups: Vec<usize>,
}

/// What every matching string starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix<'a> {
    /// Never empty.
    pub text: &'a str,
    /// Whether every string that starts so matches.
    pub is_whole_test: bool,
}

impl Regex {
    /// Fails with code 51108 for an unknown option and 51091 for a bad pattern.
    pub fn compile(pattern: &str, options: &str, host: &dyn Host) -> Result<Regex> {
        if pattern.contains('\0') || options.contains('\0') {
            bail!(BadValue, "a regular expression cannot hold a null byte; write \\0");
        }
        if let Some(option) = options.chars().find(|&option| !"imsxu".contains(option)) {
            bail!(Location(51108), "invalid flag in regex options: {option}; the flags are i, m, s, x and u");
        }
        let invalid = |why: &str| error!(Location(51091), "the regular expression /{pattern}/ is invalid: {why}");
        if pattern.len() > MAX_PATTERN_BYTES {
            bail!(Location(51091), "a regular expression may be at most {MAX_PATTERN_BYTES} bytes long");
        }
        let translation = translate::translate(pattern, options).map_err(|why| invalid(&why))?;
        let flags = if translation.ignores_case { "iu" } else { "u" };
        let host = host.regex(&translation.source, flags).map_err(|why| invalid(&why))?;
        Ok(Regex(Rc::new(Compiled { host, literals: Literals::of(&translation.outline), groups: translation.groups })))
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.literals.decide(text).unwrap_or_else(|| self.0.host.is_match(text))
    }

    /// The first match at or after byte `from`: the byte range of the whole match, then that of each group.
    pub fn captures(&self, text: &str, from: usize) -> Option<Vec<Option<Range<usize>>>> {
        if from == 0 && self.0.literals.decide(text) == Some(false) {
            return None;
        }
        let found = self.0.host.captures(text, from)?;
        Some([0].iter().chain(&self.0.groups).map(|&group| found.get(group).cloned().flatten()).collect())
    }

    /// Bytes that every matching string holds.
    pub fn required_text(&self) -> Option<&[u8]> {
        self.0.literals.required()
    }

    pub fn literal_prefix(&self) -> Option<Prefix<'_>> {
        self.0.literals.prefix()
    }
}
