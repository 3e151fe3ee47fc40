//! `$jsonSchema`: MongoDB's dialect of JSON Schema draft 4. One walk both decides and, when asked, says why.

mod parse;

use super::condition::TypeSet;
use super::traverse::{Reached, descend, try_any};
use super::{Comparison, sorted_order};
use crate::error::Result;
use crate::regex::Regex;
use crate::value::{Collation, Doc, DocBuf, Element, Number, Path, Value, key, rank};

pub struct Schema {
    source: DocBuf,
    /// Each with its keyword.
    rules: Vec<(Box<str>, Rule)>,
}

enum Rule {
    Type(TypeSet),
    /// Sorted [unordered keys](unordered_key).
    Enum(Vec<Vec<u8>>),
    Limit(Measure, Comparison, Number),
    MultipleOf(Number),
    Pattern(Regex),
    Required(Vec<Path>),
    Properties(Vec<(Path, Schema)>),
    PatternProperties(Vec<(Regex, Schema)>),
    /// For the fields that have none of these sorted names and match none of these patterns. `None` forbids them.
    OtherProperties(Vec<Vec<u8>>, Vec<Regex>, Option<Schema>),
    /// If the field is present, the rule applies to its document.
    Dependencies(Vec<(Path, Rule)>),
    /// For the items from this position on. `None` forbids them.
    Items(usize, Option<Schema>),
    Tuple(Vec<Schema>),
    UniqueItems,
    AllOf(Vec<Schema>),
    AnyOf(Vec<Schema>),
    OneOf(Vec<Schema>),
    Not(Schema),
}

#[derive(Clone, Copy)]
enum Measure {
    Number,
    Characters,
    Items,
    Fields,
}

/// A rule that a document breaks.
pub(super) struct Violation<'a> {
    /// Dotted; empty for the document itself.
    pub path: String,
    pub rule: Element<'a>,
    pub description: Option<&'a str>,
    /// `None` if the field is missing.
    pub value: Option<Value<'a>>,
}

pub(super) const MAX_VIOLATIONS: usize = 20;

#[derive(Default)]
struct Walk<'a> {
    /// `None` when only the verdict is wanted; the path is then not kept either.
    violations: Option<Vec<Violation<'a>>>,
    path: Vec<&'a str>,
}

impl Schema {
    pub fn accepts(&self, value: Value) -> Result<bool> {
        Walk::default().schema(self, value)
    }

    pub(super) fn violations<'a>(&'a self, doc: Doc<'a>) -> Vec<Violation<'a>> {
        let mut walk = Walk { violations: Some(Vec::new()), path: Vec::new() };
        // The caller has found that the document fails, and reports the violations up to any error.
        let _ = walk.schema(self, doc.into());
        walk.violations.unwrap_or_default()
    }
}

/// A keyword, in the schema that has it.
type Origin<'a> = (&'a Schema, &'a str);

impl<'a> Walk<'a> {
    /// Like `all`, but it goes on after a failure while there is room to report more.
    fn every<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut check: impl FnMut(&mut Self, T) -> Result<bool>,
    ) -> Result<bool> {
        let mut passes = true;
        for item in items {
            passes &= check(self, item)?;
            if !passes && self.violations.as_ref().is_none_or(|found| found.len() >= MAX_VIOLATIONS) {
                break;
            }
        }
        Ok(passes)
    }

    fn schema(&mut self, schema: &'a Schema, value: Value<'a>) -> Result<bool> {
        self.every(&schema.rules, |walk, (keyword, rule)| walk.rule((schema, keyword), rule, value))
    }

    /// Checks a field or item. With no schema, it is forbidden.
    fn inside(
        &mut self,
        origin: Origin<'a>,
        name: &'a str,
        schema: Option<&'a Schema>,
        value: Value<'a>,
    ) -> Result<bool> {
        let Some(schema) = schema else { return Ok(self.fail(origin, Some(name), Some(value))) };
        self.path.extend(self.violations.is_some().then_some(name));
        let passes = self.schema(schema, value);
        self.path.pop();
        passes
    }

    fn fail(&mut self, (schema, keyword): Origin<'a>, field: Option<&str>, value: Option<Value<'a>>) -> bool {
        let source = schema.source.as_doc();
        if let Some(violations) = &mut self.violations
            && let Some(rule) = source.element(keyword)
        {
            let path = self.path.iter().copied().chain(field).collect::<Vec<_>>().join(".");
            let description = source.get("description").and_then(|text| text.as_str());
            violations.push(Violation { path, rule, description, value });
        }
        false
    }

    /// A rule passes values of the types that it does not speak of.
    fn rule(&mut self, origin: Origin<'a>, rule: &'a Rule, value: Value<'a>) -> Result<bool> {
        match (rule, value) {
            (Rule::AllOf(schemas), _) => self.every(schemas, |walk, schema| walk.schema(schema, value)),
            (Rule::Required(paths), Value::Doc(doc)) => self.every(paths, |walk, path| {
                Ok(property(doc, path).is_some() || walk.fail(origin, Some(path.as_str()), None))
            }),
            (Rule::Properties(properties), Value::Doc(doc)) => self.every(properties, |walk, (path, schema)| {
                property(doc, path).map_or(Ok(true), |value| walk.inside(origin, path.as_str(), Some(schema), value))
            }),
            (Rule::PatternProperties(patterns), Value::Doc(doc)) => self.every(doc, |walk, field| {
                let breaks = |(pattern, schema): &'a (Regex, Schema)| {
                    Ok(pattern.is_match(field.name)?
                        && !walk.inside(origin, field.name, Some(schema), field.value())?)
                };
                Ok(!try_any(patterns, breaks)?)
            }),
            (Rule::OtherProperties(names, patterns, schema), Value::Doc(doc)) => self.every(doc, |walk, field| {
                Ok(names.binary_search_by(|name| name[..].cmp(field.name.as_bytes())).is_ok()
                    || try_any(patterns, |pattern| pattern.is_match(field.name))?
                    || walk.inside(origin, field.name, schema.as_ref(), field.value())?)
            }),
            (Rule::Dependencies(rules), Value::Doc(doc)) => self.every(rules, |walk, (path, rule)| {
                Ok(property(doc, path).is_none() || walk.rule(origin, rule, value)?)
            }),
            (Rule::Items(first, schema), Value::Array(items)) => self.every(items.iter().skip(*first), |walk, item| {
                walk.inside(origin, item.name, schema.as_ref(), item.value())
            }),
            (Rule::Tuple(schemas), Value::Array(items)) => self
                .every(items.iter().zip(schemas), |walk, (item, schema)| {
                    walk.inside(origin, item.name, Some(schema), item.value())
                }),
            _ => Ok(rule.accepts_whole(value)? || self.fail(origin, None, Some(value))),
        }
    }
}

impl Rule {
    /// The rules that fail a value as a whole, rather than one of its fields.
    fn accepts_whole(&self, value: Value) -> Result<bool> {
        Ok(match (self, value) {
            (Rule::Type(types), _) => types.contains(value.kind()),
            (Rule::Enum(keys), _) => keys.binary_search(&unordered_key(value)).is_ok(),
            (Rule::Limit(measure, comparison, limit), _) => {
                let count = |count: usize| Some(Number::Int64(count as i64));
                let measured = match (measure, value) {
                    (Measure::Number, _) => value.as_number(),
                    (Measure::Characters, Value::String(text)) => count(text.chars().count()),
                    (Measure::Items, Value::Array(inner)) | (Measure::Fields, Value::Doc(inner)) => {
                        count(inner.iter().count())
                    }
                    _ => None,
                };
                measured.is_none_or(|n| n.is_nan() == limit.is_nan() && comparison.passes(n.compare(*limit)))
            }
            // In decimal, so that 0.3 is a multiple of 0.1.
            (Rule::MultipleOf(divisor), _) => value.as_number().is_none_or(|number| {
                Number::Decimal(number.to_decimal()).remainder(*divisor).is_some_and(Number::is_zero)
            }),
            (Rule::Pattern(pattern), Value::String(text)) => pattern.is_match(text)?,
            (Rule::UniqueItems, Value::Array(items)) => distinct_keys(items).is_some(),
            (Rule::AnyOf(schemas), _) => try_any(schemas, |schema| schema.accepts(value))?,
            (Rule::OneOf(schemas), _) => {
                schemas.iter().map(|schema| schema.accepts(value).map(usize::from)).sum::<Result<usize>>()? == 1
            }
            (Rule::Not(schema), _) => !schema.accepts(value)?,
            _ => true,
        })
    }
}

/// As on the server, a dotted name is a path.
fn property<'a>(doc: Doc<'a>, path: &Path) -> Option<Value<'a>> {
    match descend(doc, path.parts()) {
        Reached::Value(element) | Reached::Array(element, []) => Some(element.value()),
        _ => None,
    }
}

/// The sorted keys of the items, unless two are equal.
fn distinct_keys(items: Doc) -> Option<Vec<Vec<u8>>> {
    let mut keys: Vec<_> = items.values().map(unordered_key).collect();
    keys.sort_unstable();
    keys.windows(2).all(|pair| pair[0] != pair[1]).then_some(keys)
}

/// Equal for values that JSON Schema calls equal: the order of fields does not count.
fn unordered_key(value: Value) -> Vec<u8> {
    let mut key = Vec::new();
    write_unordered(value, &mut key);
    key
}

fn write_unordered(value: Value, out: &mut Vec<u8>) {
    let (Value::Doc(inner) | Value::Array(inner)) = value else { return key::write(value, Collation::BINARY, out) };
    let fields: Vec<_> = inner.iter().collect();
    out.push(rank(value.kind()));
    for place in sorted_order(fields.len(), &|a, b| fields[a].name.cmp(fields[b].name)) {
        key::write(fields[place].name.into(), Collation::BINARY, out);
        write_unordered(fields[place].value(), out);
    }
    out.push(0);
}
