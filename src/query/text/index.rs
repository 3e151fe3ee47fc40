//! A text index: its specification, the strings that it takes from a document, and their keys.
//!
//! A key is the keys of any leading fields, a token, a zero, and how much the token counts: one byte for `search()`
//! (zero if it is not one of its words) and then, if it is a term of `$text`, its `textScore` as a big-endian double.

use rustc_hash::FxHashMap;

use super::tokens::{Language, Sensitivity, terms, words};
use crate::error::Result;
use crate::query::field_bounds::is_collatable;
use crate::query::{Filter, KeyPattern, Keys, index_path, sorted_order};
use crate::value::{Collation, Doc, DocBuf, Fields, Path, Type, Value, Writer};
use crate::{bail, error};

const WILDCARD: &str = "$**";

pub struct TextIndex {
    /// Ordinary fields before the text, to which a query must give values.
    leading: KeyPattern,
    /// Sorted by path.
    weights: Vec<(Box<str>, i32)>,
    is_wildcard: bool,
    pub(super) language: Language,
    language_field: Box<str>,
    /// The key pattern and the options, as `listIndexes` shows them.
    pub key: DocBuf,
    pub options: DocBuf,
}

/// An entry of the index, after its leading fields and before its record id.
pub struct Posting<'a> {
    pub token: &'a [u8],
    impact: u8,
    text_score: Option<f64>,
}

/// Steps of the `search()` byte for each doubling of a score.
const IMPACT_STEPS: u8 = 8;

impl<'a> Posting<'a> {
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Option<Posting<'a>> {
        let (token, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
        let ([_, impact], score) = rest.split_first_chunk()?;
        Some(Posting { token, impact: *impact, text_score: score.first_chunk().copied().map(f64::from_be_bytes) })
    }

    #[inline]
    pub fn score(&self, is_search: bool) -> Option<f64> {
        if !is_search {
            return self.text_score;
        }
        let (doublings, steps) = (self.impact / IMPACT_STEPS, self.impact % IMPACT_STEPS);
        (self.impact != 0).then(|| f64::from(IMPACT_STEPS + steps) * f64::from(1u32 << doublings) / 32.0)
    }
}

/// A score from a half up as a tiny float: five bits of exponent and three of fraction.
fn impact(score: f64) -> u8 {
    ((score * 4.0).to_bits() >> 49).saturating_sub(1023 << 3).min(255) as u8
}

/// For `$text`, then for `search()`.
type Scores = [f64; 2];

impl TextIndex {
    pub const OPTIONS: &[&str] = &["weights", "default_language", "language_override", "textIndexVersion"];

    pub fn parse(key: Doc, options: Fields) -> Result<TextIndex> {
        let (mut shown, mut leading, mut weights) = (Writer::new(), Writer::new(), Vec::new());
        let (mut has_text, mut has_trailing) = (false, false);
        for field in key {
            if field.value().as_str() == Some("text") || field.name == "_ftsx" {
                if has_trailing {
                    bail!(CannotCreateIndex, "the text fields of an index must stand together: {key}");
                } else if !std::mem::replace(&mut has_text, true) {
                    shown.field("_fts", "text").field("_ftsx", 1);
                }
                weights.extend((!matches!(field.name, "_fts" | "_ftsx")).then_some((field.name, 1)));
            } else if field.kind == Type::String {
                bail!(CannotCreateIndex, "a text index cannot also be of the kind {}", field.value());
            } else {
                has_trailing = has_text;
                shown.element(field);
                KeyPattern::parse(DocBuf::build(|only| _ = only.element(field)).as_doc())?;
                if !has_text {
                    leading.element(field);
                }
            }
        }
        let weights = sorted_weights(options.refuse_null("weights")?.doc("weights")?.unwrap_or(Doc::EMPTY), weights)?;
        let language_name = options.string("default_language")?.unwrap_or("english");
        let Some(language) = Language::named(language_name) else {
            bail!(CannotCreateIndex, "the default_language '{language_name}' is not supported; {}", Language::ADVICE)
        };
        let language_field = options.string("language_override")?.unwrap_or("language");
        if language_field.is_empty() || language_field.starts_with('$') || language_field.contains('.') {
            bail!(CannotCreateIndex, "language_override must be the name of a field, not '{language_field}'");
        } else if options.integer("textIndexVersion")?.is_some_and(|version| version != 3) {
            bail!(CannotCreateIndex, "the only textIndexVersion is 3");
        }
        let options = DocBuf::build(|options| {
            options.begin_doc("weights");
            weights.iter().for_each(|(path, weight)| _ = options.field(path, *weight));
            options.end().field("default_language", language_name).field("language_override", language_field);
            options.field("textIndexVersion", 3);
        });
        let leading = leading.finish();
        let leading =
            if leading.as_doc().is_empty() { KeyPattern::default() } else { KeyPattern::parse(leading.as_doc())? };
        let is_wildcard = weights.iter().any(|(path, _)| **path == *WILDCARD);
        Ok(TextIndex {
            leading,
            weights,
            is_wildcard,
            language,
            language_field: language_field.into(),
            key: shown.finish(),
            options,
        })
    }

    pub fn reads_field(&self, name: &str) -> bool {
        let paths =
            self.weights.iter().map(|(path, _)| &**path).chain(self.leading.fields.iter().map(|f| f.path.as_str()));
        self.is_wildcard || paths.chain([&*self.language_field]).any(|path| path.split('.').next() == Some(name))
    }

    /// What the entries of the documents that match these conjuncts start with.
    pub fn key_prefix(&self, conjuncts: &[Filter]) -> Result<Vec<u8>> {
        if let Some(prefix) = self.prefix_of_equalities(conjuncts) {
            return Ok(prefix);
        }
        let bounds = self.leading.bounds(conjuncts, 0, false, Collation::BINARY);
        let only = bounds.ranges.into_iter().next().filter(|_| bounds.pinned == self.leading.fields.len());
        only.map(|range| range.start).ok_or_else(|| {
            error!(
                NoQueryExecutionPlans,
                "the filter must give one value to each field before the text in {}",
                self.key.as_doc()
            )
        })
    }

    /// The first equality on each leading field will do, since every conjunct is tested on the documents later.
    fn prefix_of_equalities(&self, conjuncts: &[Filter]) -> Option<Vec<u8>> {
        let mut prefix = Vec::new();
        for field in &self.leading.fields {
            let value = conjuncts.iter().find_map(|conjunct| match conjunct {
                Filter::Field(condition) if condition.path == field.path => condition
                    .equality()
                    .filter(|value| condition.collation == Collation::BINARY || !is_collatable(*value)),
                _ => None,
            })?;
            field.write(value, Collation::BINARY, &mut prefix);
        }
        Some(prefix)
    }

    /// The one value of a leading field. Its path may pass through an array only by naming a position.
    fn leading_value<'a>(&self, doc: Doc<'a>, path: &Path) -> Result<Value<'a>> {
        let refusal = || {
            let key = self.key.as_doc();
            error!(CannotBuildIndexKeys, "'{path}' comes before the text in {key}, so it cannot hold an array")
        };
        let mut value = Value::Doc(doc);
        for part in path.parts() {
            value = match value {
                Value::Array(_) if part.position.is_none() => return Err(refusal()),
                Value::Doc(inner) | Value::Array(inner) => inner.get(&part.name).unwrap_or(Value::Null),
                _ => Value::Null,
            };
        }
        if value.kind() == Type::Array { Err(refusal()) } else { Ok(value) }
    }

    pub fn write_keys(&self, doc: Doc, keys: &mut Keys) -> Result<()> {
        keys.clear();
        let mut prefix = Vec::new();
        for field in &self.leading.fields {
            field.write(self.leading_value(doc, &field.path)?, Collation::BINARY, &mut prefix);
        }
        for (token, [text_score, search_score]) in self.scores(doc) {
            keys.push(|key| {
                key.extend_from_slice(&prefix);
                key.extend_from_slice(token.as_bytes());
                key.extend([0, impact(search_score)]);
                if text_score > 0.0 {
                    key.extend(text_score.to_be_bytes());
                }
            });
            keys.check_size()?;
        }
        keys.finish();
        Ok(())
    }

    /// Every token of a document, with the server's score: repeats count less and less, and short strings more.
    pub(super) fn scores(&self, doc: Doc) -> Vec<(Box<str>, Scores)> {
        let mut places: FxHashMap<Box<str>, usize> = FxHashMap::default();
        let mut scores: Vec<(Box<str>, Scores)> = Vec::new();
        let (mut counts, mut found) = (Vec::<u32>::new(), Vec::<usize>::new());
        self.each_string(doc, &mut |text, language, weight| {
            for side in 0..2 {
                let mut count = |token: &str| {
                    let place = places.get(token).copied().unwrap_or_else(|| {
                        places.insert(token.into(), scores.len());
                        scores.push((token.into(), Scores::default()));
                        counts.push(0);
                        scores.len() - 1
                    });
                    counts[place] += 1;
                    found.push(place);
                };
                match side {
                    0 => terms(text, language, Sensitivity::default(), &mut count),
                    _ => words(text, &mut |word, _| count(word)),
                }
                let total = found.len() as f64;
                for place in found.drain(..) {
                    let count @ 1.. = std::mem::take(&mut counts[place]) else { continue };
                    let (token, score) = &mut scores[place];
                    let frequency = 2.0 - 2.0 / (1u64 << count.min(63)) as f64;
                    let bonus = if token.eq_ignore_ascii_case(text) { 1.1 } else { 1.0 };
                    score[side] += f64::from(weight) * frequency * (0.5 * f64::from(count) / total + 0.5) * bonus;
                }
            }
        });
        scores
    }

    /// Calls `visit` with each indexed string, its language and its weight. An unknown language is passed over.
    pub(super) fn each_string(&self, doc: Doc, visit: &mut dyn FnMut(&str, Language, i32)) {
        let _ = self.walk(doc.into(), &mut String::new(), self.language, visit);
    }

    pub fn check_languages(&self, doc: Doc) -> Result<()> {
        self.walk(doc.into(), &mut String::new(), self.language, &mut |_, _, _| {})
    }

    /// Visits every string, and only then fails if one of them had an unknown language.
    fn walk(
        &self,
        value: Value,
        path: &mut String,
        language: Language,
        visit: &mut dyn FnMut(&str, Language, i32),
    ) -> Result<()> {
        let next = self.weights.get(self.weights.partition_point(|(known, _)| **known < **path));
        let Some((known, weight)) =
            next.filter(|(known, _)| known.starts_with(&**path)).or(self.weights.first().filter(|_| self.is_wildcard))
        else {
            return Ok(());
        };
        let mut outcome = Ok(());
        match value {
            Value::String(text) if **known == **path => visit(text, language, *weight),
            Value::String(text) if self.is_wildcard => visit(text, language, 1),
            Value::Array(items) => {
                for item in items.values().filter(|item| self.is_wildcard || item.kind() != Type::Array) {
                    outcome = outcome.and(self.walk(item, path, language, visit));
                }
            }
            Value::Doc(fields) => {
                let named = fields.get(&self.language_field).map_or(Ok(language), |name| self.language_of(name));
                let (language, length) = (*named.as_ref().unwrap_or(&language), path.len());
                outcome = named.map(drop);
                for field in fields.iter().filter(|field| !self.is_wildcard || *field.name != *self.language_field) {
                    path.extend((length > 0).then_some('.'));
                    path.push_str(field.name);
                    outcome = outcome.and(self.walk(field.value(), path, language, visit));
                    path.truncate(length);
                }
            }
            _ => {}
        }
        outcome
    }

    fn language_of(&self, name: Value) -> Result<Language> {
        name.as_str().and_then(Language::named).ok_or_else(|| {
            let (field, code) = (&self.language_field, if name.kind() == Type::String { 17262 } else { 17261 });
            let advice = Language::ADVICE;
            error!(Location(code), "the text index reads '{field}' as a language, but it is {name}; {advice}, and language_override names another field")
        })
    }
}

/// The `given` weights, and `weights` for the paths that they leave out.
fn sorted_weights<'a>(given: Doc<'a>, mut weights: Vec<(&'a str, i32)>) -> Result<Vec<(Box<str>, i32)>> {
    for field in given {
        match field.value().as_number().map(|weight| weight.to_f64() as i32) {
            Some(weight @ 1..100_000) => weights.push((field.name, weight)),
            _ => bail!(CannotCreateIndex, "the weight of '{}' must be a number from 1 to 99999", field.name),
        }
    }
    weights.reverse();
    let mut sorted: Vec<(Box<str>, i32)> = Vec::new();
    for (path, weight) in
        sorted_order(weights.len(), &|a, b| weights[a].0.cmp(weights[b].0)).iter().map(|&at| weights[at])
    {
        if path != WILDCARD {
            index_path(path)?;
        }
        if sorted.last().is_none_or(|(last, _)| **last != *path) {
            sorted.push((path.into(), weight));
        }
    }
    if sorted.is_empty() {
        bail!(CannotCreateIndex, "a text index needs at least one field");
    }
    Ok(sorted)
}
