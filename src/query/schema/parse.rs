//! From a schema document to its rules, with the server's errors.

use super::{Measure, Rule, Schema, distinct_keys};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::query::Comparison;
use crate::query::condition::TypeSet;
use crate::query::operands::{one_type, whole};
use crate::regex::Regex;
use crate::value::{Doc, Number, Path, Value, is_among};
use crate::{bail, error};

impl Schema {
    pub fn compile(spec: Value, context: &Context) -> Result<Schema> {
        let Some(source) = spec.as_doc() else { bail!(TypeMismatch, "a $jsonSchema is a document, not {spec}") };
        let mut rules = Vec::new();
        for field in source {
            let keyword = Keyword { name: field.name, value: field.value(), siblings: source, context };
            rules.extend(keyword.rule()?.map(|rule| (field.name.into(), rule)));
        }
        Ok(Schema { source: source.to_buf(), rules })
    }
}

#[derive(Clone, Copy)]
struct Keyword<'a> {
    name: &'a str,
    value: Value<'a>,
    siblings: Doc<'a>,
    context: &'a Context,
}

impl<'a> Keyword<'a> {
    fn rule(self) -> Result<Option<Rule>> {
        let Keyword { name, value, siblings, context } = self;
        Ok(Some(match (name, value) {
            ("title" | "description", _) => return self.text().map(|_| None),
            ("type", _) if siblings.element("bsonType").is_some() => {
                return Err(self.invalid("cannot go with 'bsonType'"));
            }
            ("type" | "bsonType", _) => Rule::Type(self.types()?),
            ("enum", _) => Rule::Enum(self.distinct()?),
            ("minimum", _) => self.bound("exclusiveMinimum", Comparison::Gte, Comparison::Gt)?,
            ("maximum", _) => self.bound("exclusiveMaximum", Comparison::Lte, Comparison::Lt)?,
            ("exclusiveMinimum" | "exclusiveMaximum", _) => {
                let limit = if name == "exclusiveMinimum" { "minimum" } else { "maximum" };
                siblings.element(limit).ok_or_else(|| self.invalid("needs its minimum or maximum"))?;
                return self.flag().map(|_| None);
            }
            ("minLength" | "maxLength", _) => self.size(Measure::Characters)?,
            ("minItems" | "maxItems", _) => self.size(Measure::Items)?,
            ("minProperties" | "maxProperties", _) => self.size(Measure::Fields)?,
            ("multipleOf", _) if self.number()?.to_f64() > 0.0 => {
                Rule::MultipleOf(Number::Decimal(self.number()?.to_decimal()))
            }
            ("multipleOf", _) => return Err(self.invalid("must be positive")),
            ("pattern", _) => Rule::Pattern(Regex::compile_in(context, self.text()?, "")?),
            ("required", _) => Rule::Required(self.paths()?),
            ("properties", _) => {
                let mut properties = Vec::new();
                for field in self.doc()? {
                    properties.push((Path::new(field.name), Schema::compile(field.value(), context)?));
                }
                Rule::Properties(properties)
            }
            ("patternProperties", _) => {
                let mut patterns = Vec::new();
                for field in self.doc()? {
                    patterns.push((self.name_pattern(field.name)?, Schema::compile(field.value(), context)?));
                }
                Rule::PatternProperties(patterns)
            }
            ("additionalProperties" | "additionalItems", Value::Bool(true)) => return Ok(None),
            ("additionalProperties", _) => self.other_properties()?,
            ("additionalItems", _) => match (self.schema_or_false()?, siblings.get("items")) {
                (schema, Some(Value::Array(tuple))) => Rule::Items(tuple.iter().count(), schema),
                _ => return Ok(None),
            },
            ("items", Value::Array(_)) => Rule::Tuple(self.schemas()?),
            ("items", _) => Rule::Items(0, Some(Schema::compile(value, context)?)),
            ("uniqueItems", _) => return Ok(self.flag()?.then_some(Rule::UniqueItems)),
            ("dependencies", _) => self.dependencies()?,
            ("allOf" | "anyOf" | "oneOf", Value::Array(schemas)) if schemas.is_empty() => {
                bail!(BadValue, "the $jsonSchema keyword '{name}' needs at least one schema")
            }
            ("allOf", _) => Rule::AllOf(self.schemas()?),
            ("anyOf", _) => Rule::AnyOf(self.schemas()?),
            ("oneOf", _) => Rule::OneOf(self.schemas()?),
            ("not", _) => Rule::Not(Schema::compile(value, context)?),
            _ => return Err(self.invalid("is not supported")),
        }))
    }

    fn invalid(self, why: &str) -> Error {
        error!(FailedToParse, "the $jsonSchema keyword '{}' {why}: {}", self.name, self.value)
    }

    fn mistyped(self, wanted: &str) -> Error {
        error!(TypeMismatch, "the $jsonSchema keyword '{}' needs {wanted}, not {}", self.name, self.value)
    }

    fn text(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.mistyped("a string"))
    }

    fn number(self) -> Result<Number> {
        self.value.as_number().ok_or_else(|| self.mistyped("a number"))
    }

    fn flag(self) -> Result<bool> {
        if let Value::Bool(flag) = self.value { Ok(flag) } else { Err(self.mistyped("true or false")) }
    }

    fn doc(self) -> Result<Doc<'a>> {
        self.value.as_doc().ok_or_else(|| self.mistyped("a document"))
    }

    fn array(self) -> Result<Doc<'a>> {
        self.value.as_array().ok_or_else(|| self.mistyped("an array"))
    }

    fn distinct(self) -> Result<Vec<Vec<u8>>> {
        let keys = distinct_keys(self.array()?).filter(|keys| !keys.is_empty());
        keys.ok_or_else(|| self.invalid("needs one or more values, all different"))
    }

    fn names(self) -> Result<Vec<&'a str>> {
        let names = self.array()?.values().map(|name| name.as_str()).collect::<Option<_>>();
        let names = names.ok_or_else(|| self.mistyped("an array of strings"))?;
        self.distinct().map(|_| names)
    }

    fn paths(self) -> Result<Vec<Path>> {
        Ok(self.names()?.into_iter().map(Path::new).collect())
    }

    fn schemas(self) -> Result<Vec<Schema>> {
        self.array()?.values().map(|spec| Schema::compile(spec, self.context)).collect()
    }

    fn schema_or_false(self) -> Result<Option<Schema>> {
        if let Value::Bool(false) = self.value { Ok(None) } else { Schema::compile(self.value, self.context).map(Some) }
    }

    fn types(self) -> Result<TypeSet> {
        let mut types = TypeSet::default();
        for name in self.value.as_str().map_or_else(|| self.names(), |name| Ok(vec![name]))? {
            types = types.union(match (self.name, name) {
                (_, "integer") => return Err(self.invalid("has no type 'integer'; use bsonType 'int' or 'long'")),
                ("type", "boolean") => one_type("bool".into())?,
                ("type", _) if !is_among("object array number string null", name) => {
                    bail!(BadValue, "'{name}' is not a JSON type; use bsonType")
                }
                _ => one_type(name.into())?,
            });
        }
        Ok(types)
    }

    fn bound(self, flag: &str, inclusive: Comparison, exclusive: Comparison) -> Result<Rule> {
        let is_exclusive = matches!(self.siblings.get(flag), Some(Value::Bool(true)));
        Ok(Rule::Limit(Measure::Number, if is_exclusive { exclusive } else { inclusive }, self.number()?))
    }

    fn size(self, measure: Measure) -> Result<Rule> {
        let size = whole(self.value).filter(|size| *size >= 0).ok_or_else(|| self.invalid("needs a count"))?;
        let comparison = if self.name.starts_with("min") { Comparison::Gte } else { Comparison::Lte };
        Ok(Rule::Limit(measure, comparison, Number::Int64(size)))
    }

    fn name_pattern(self, pattern: &str) -> Result<Regex> {
        Regex::compile_in(self.context, pattern, "")
            .map_err(|error| if error.is_fatal() { error } else { error!(BadValue, "{error}") })
    }

    fn other_properties(self) -> Result<Rule> {
        let fields_of =
            |keyword| self.siblings.get(keyword).and_then(|value| value.as_doc()).unwrap_or(Doc::EMPTY).iter();
        let mut names: Vec<Vec<u8>> = fields_of("properties").map(|field| field.name.into()).collect();
        names.sort_unstable();
        let patterns =
            fields_of("patternProperties").map(|field| self.name_pattern(field.name)).collect::<Result<_>>()?;
        Ok(Rule::OtherProperties(names, patterns, self.schema_or_false()?))
    }

    fn dependencies(self) -> Result<Rule> {
        let mut rules = Vec::new();
        for field in self.doc()? {
            let rule = match field.value() {
                value @ Value::Array(_) => Rule::Required(Keyword { value, ..self }.paths()?),
                value => Rule::AllOf(vec![Schema::compile(value, self.context)?]),
            };
            rules.push((Path::new(field.name), rule));
        }
        Ok(Rule::Dependencies(rules))
    }
}
