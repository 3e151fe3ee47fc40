//! What `$text` or `search()` looks for. It means nothing until it is bound to a collection's text index.

use std::cell::OnceCell;
use std::rc::Rc;

use memchr::memmem;

use super::TextIndex;
use super::tokens::{Language, Sensitivity, Word, fold, stems, terms, words};
use crate::error::Result;
use crate::value::{Doc, Value};
use crate::{bail, error};

/// Each word costs a lookup, and each phrase a pass over every candidate.
const MAX_QUERY_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct TextQuery {
    text: Box<str>,
    /// For `search()`: whether the last word may be unfinished.
    search: Option<bool>,
    language: Option<Language>,
    sensitivity: Sensitivity,
    bound: OnceCell<Bound>,
}

/// A token to find in the index.
pub struct Lookup {
    pub token: Vec<u8>,
    /// Longer tokens that start so count as well.
    pub is_prefix: bool,
}

struct Bound {
    index: Rc<TextIndex>,
    lookups: Vec<Lookup>,
    /// Sorted terms and folded phrases: those that are wanted, then those that are not.
    terms: [Vec<Vec<u8>>; 2],
    phrases: [Vec<String>; 2],
}

impl TextQuery {
    pub fn parse(spec: Value) -> Result<TextQuery> {
        let Some(options) = spec.as_doc() else { bail!(BadValue, "$text needs a document, not {spec}") };
        let Some(text) = options.get("$search") else { bail!(NoSuchKey, "$text needs $search") };
        let mut query = TextQuery::of(text.as_str().unwrap_or_default())?;
        for option in options {
            match (option.name, option.value()) {
                ("$search", Value::String(_)) => {}
                ("$language", Value::String(name)) => {
                    let unknown = || error!(BadValue, "the $language '{name}' is not supported; {}", Language::ADVICE);
                    query.language = Some(Language::named(name).ok_or_else(unknown)?);
                }
                ("$caseSensitive", Value::Bool(flag)) => query.sensitivity.case = flag,
                ("$diacriticSensitive", Value::Bool(flag)) => query.sensitivity.accents = flag,
                (name @ ("$search" | "$language" | "$caseSensitive" | "$diacriticSensitive"), value) => {
                    bail!(TypeMismatch, "{name} cannot be the {} {value}", value.type_name())
                }
                (name, _) => bail!(BadValue, "$text has no option '{name}'"),
            }
        }
        Ok(query)
    }

    /// The query of `search()`: every word must be there, but with `prefix` the last may be unfinished.
    pub fn search(text: &str, prefix: bool) -> Result<TextQuery> {
        Ok(TextQuery { search: Some(prefix), ..TextQuery::of(text)? })
    }

    fn of(text: &str) -> Result<TextQuery> {
        if text.len() > MAX_QUERY_BYTES {
            bail!(BadValue, "the text to search for may be at most 64 KiB long");
        }
        Ok(TextQuery { text: text.into(), ..TextQuery::default() })
    }

    pub fn is_search(&self) -> bool {
        self.search.is_some()
    }

    /// Gives the query its meaning, and returns the tokens to look up: any of them for `$text`, all for `search()`.
    pub fn bind(&self, index: &Rc<TextIndex>) -> &[Lookup] {
        &self.bound.get_or_init(|| self.analyze(index.clone())).lookups
    }

    /// Whether the lookups alone decide what matches.
    pub fn is_answered_by_index(&self) -> bool {
        self.sensitivity == Sensitivity::default()
            && self.bound.get().is_some_and(|b| b.terms[1].is_empty() && b.phrases.iter().all(Vec::is_empty))
    }

    fn analyze(&self, index: Rc<TextIndex>) -> Bound {
        let language = self.language.unwrap_or(index.language);
        let mut bound = Bound { index, lookups: Vec::new(), terms: Default::default(), phrases: Default::default() };
        // Each is a token and then whether it is a prefix, so that one kind of sort serves.
        let mut lookups: Vec<Vec<u8>> = Vec::new();
        let mut look_up = |token: &str, is_prefix: bool| lookups.push([token.as_bytes(), &[is_prefix.into()]].concat());
        match self.search {
            Some(prefix) => {
                let mut unfinished: Option<String> = None;
                words(&self.text, &mut |word, kind| {
                    if let Some(finished) = unfinished.take() {
                        look_up(&finished, false);
                    }
                    match kind {
                        Word::Tail => {}
                        Word::Pair => look_up(word, false),
                        Word::Single => look_up(word, true),
                        Word::Spaced => unfinished = Some(word.to_owned()),
                    }
                });
                unfinished.iter().for_each(|last| look_up(last, prefix));
            }
            None => each_piece(&self.text, &mut |piece, is_phrase, is_negated| {
                let side = usize::from(is_negated);
                if is_phrase {
                    let mut folded = String::new();
                    fold(piece, self.sensitivity, &mut folded);
                    bound.phrases[side].push(folded);
                }
                if !is_negated {
                    terms(piece, language, Sensitivity::default(), &mut |term| look_up(term, false));
                }
                if !(is_negated && is_phrase) {
                    terms(piece, language, self.sensitivity, &mut |term| bound.terms[side].push(term.into()));
                }
            }),
        }
        for tokens in bound.terms.iter_mut().chain([&mut lookups]) {
            tokens.sort_unstable();
            tokens.dedup();
        }
        bound.lookups =
            lookups.into_iter().map(|mut token| Lookup { is_prefix: token.pop() == Some(1), token }).collect();
        bound
    }

    fn bound(&self) -> Result<&Bound> {
        self.bound.get().ok_or_else(|| error!(IndexNotFound, "$text needs a text index"))
    }

    pub fn matches(&self, doc: Doc) -> Result<bool> {
        let Bound { index, lookups, terms: listed, phrases } = self.bound()?;
        if self.is_search() {
            let scores = index.scores(doc);
            let mut found = scores.iter().filter(|(_, [_, score])| *score > 0.0).map(|(word, _)| word.as_bytes());
            let fits = |lookup: &Lookup, word: &[u8]| {
                if lookup.is_prefix { word.starts_with(&lookup.token) } else { word == lookup.token }
            };
            return Ok(
                lookups.iter().all(|lookup| found.clone().any(|word| fits(lookup, word))) && found.next().is_some()
            );
        }
        let (mut has_term, mut is_excluded, mut folded) = ([false; 2], false, String::new());
        let is_sensitive = self.sensitivity != Sensitivity::default();
        let mut missing: Vec<_> = phrases[0].iter().collect();
        index.each_string(doc, &mut |text, language, _| {
            // A stop word finds nothing. A query in another language can still exclude by one, or confirm by one
            // a sensitive match that the index has found.
            for (side, listed) in listed.iter().enumerate().filter(|(_, listed)| !listed.is_empty()) {
                stems(text, language, self.sensitivity, side == 1 || is_sensitive, &mut |term| {
                    has_term[side] |= listed.binary_search_by(|known| known[..].cmp(term.as_bytes())).is_ok();
                });
            }
            folded.clear();
            if !missing.is_empty() || !phrases[1].is_empty() {
                fold(text, self.sensitivity, &mut folded);
            }
            let has_phrase = |phrase: &String| memmem::find(folded.as_bytes(), phrase.as_bytes()).is_some();
            missing.retain(|phrase| !has_phrase(phrase));
            is_excluded |= phrases[1].iter().any(has_phrase);
        });
        Ok(has_term == [true, false]
            && missing.is_empty()
            && !is_excluded
            && (!is_sensitive || self.score(doc)?.is_some()))
    }

    /// The `textScore` of a document that was not found through the index.
    pub fn score(&self, doc: Doc) -> Result<Option<f64>> {
        let Bound { index, lookups, .. } = self.bound()?;
        let is_wanted = |term: &str| lookups.iter().any(|lookup| lookup.token == term.as_bytes());
        let score: f64 =
            index.scores(doc).iter().filter(|(term, _)| is_wanted(term)).map(|(_, [score, _])| score).sum();
        Ok((score > 0.0).then_some(score))
    }
}

/// Calls `visit` with each word or quoted phrase of a `$search`, whether it is a phrase, and whether it is negated.
/// A minus after white space negates everything up to the next white space outside quotes.
fn each_piece(search: &str, visit: &mut dyn FnMut(&str, bool, bool)) {
    let (mut rest, mut is_negated, mut after_space) = (search, false, true);
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match (c, rest.strip_prefix('"').and_then(|quoted| quoted.split_once('"'))) {
            (_, Some((phrase, _))) => {
                visit(phrase, true, is_negated);
                length += phrase.len() + 1;
            }
            ('-', _) => is_negated |= after_space,
            ('"', _) => {}
            _ if c.is_ascii_whitespace() => is_negated = false,
            _ => {
                let ends_word = |c: char| c.is_ascii_whitespace() || matches!(c, '"' | '-');
                length = rest.find(ends_word).unwrap_or(rest.len());
                visit(&rest[..length], false, is_negated);
            }
        }
        after_space = c.is_ascii_whitespace();
        rest = &rest[length..];
    }
}
