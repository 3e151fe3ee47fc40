//! From a filter document to a [`Filter`], with the server's errors.

use std::rc::Rc;

use super::condition::{List, Operand, Pattern};
use super::{Comparison, Condition, Filter, GeoTest, Schema, Test, TextQuery, ValueSet, operands};
use crate::context::Context;
use crate::error::Result;
use crate::expr::Expr;
use crate::value::{Doc, Element, MAX_COMMAND_DEPTH, Number, Path, Type, Value, is_among};
use crate::{bail, error};

/// A number in a path is tried both as a name and as a position, so each one can double the work.
const MAX_NUMERIC_PARTS: usize = 16;

pub(super) const DBREF_FIELDS: [&str; 3] = ["$ref", "$id", "$db"];

/// The operators that stand where a field name would.
const PATHLESS_OPERATORS: &str =
    "$and $or $nor $expr $where $text $jsonSchema $comment $alwaysTrue $alwaysFalse $sampleRate";

pub(super) const FIELD_OPERATORS: &str = "$eq $ne $gt $gte $lt $lte $in $nin $exists $type $size $all $elemMatch \
    $mod $regex $options $bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear $geoWithin $within $geoIntersects $near \
    $geoNear $nearSphere";

/// Whether this is an operator that applies to a field, such as `$gt`. The server does not count `$not`.
pub fn is_field_operator(name: &str) -> bool {
    is_among(FIELD_OPERATORS, name)
}

impl Filter {
    pub fn compile(filter: Doc, context: &Context) -> Result<Filter> {
        Parser { context, place: Place::Document }.filter(filter)
    }

    /// The filter of a command, which alone may have `$near`.
    pub fn compile_query(filter: Doc, context: &Context) -> Result<Filter> {
        Parser { context, place: Place::Query }.filter(filter)
    }

    /// A filter of one field, as `{path: value}` would give.
    pub fn compile_field(path: &str, value: Value, context: &Context) -> Result<Filter> {
        Parser { context, place: Place::Document }.field(path, value)
    }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    context: &'a Context,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Query,
    Document,
    /// Inside `$elemMatch`.
    Item,
}

/// `{$gt: 1}` holds operators; `{a: 1}` and a DBRef are values.
pub(super) fn operators_of(value: Value<'_>) -> Option<Doc<'_>> {
    let doc = value.as_doc().filter(|doc| doc.first().is_some_and(|first| first.name.starts_with('$')))?;
    (doc.element("$ref").is_none() || doc.element("$id").is_none()).then_some(doc)
}

impl Parser<'_> {
    fn filter(self, filter: Doc) -> Result<Filter> {
        let mut clauses = Vec::new();
        for element in filter {
            clauses.push(if element.name.starts_with('$') && !DBREF_FIELDS.contains(&element.name) {
                self.pathless(element.name, element.value())?
            } else {
                self.field(element.name, element.value())?
            });
        }
        Ok(Filter::all(clauses))
    }

    fn pathless(self, name: &str, value: Value) -> Result<Filter> {
        Ok(match name {
            "$and" => Filter::all(self.branches(name, value)?),
            "$or" => Filter::any(self.branches(name, value)?),
            "$nor" => match Filter::any(self.branches(name, value)?) {
                branches if branches.has_text() => bail!(BadValue, "$text cannot be inside $nor; write -word instead"),
                branches => branches.negated(),
            },
            "$jsonSchema" => Filter::Schema(Rc::new(Schema::compile(value, self.context)?)),
            "$comment" => Filter::ALWAYS,
            "$alwaysTrue" | "$alwaysFalse" if operands::whole(value) != Some(1) => {
                bail!(FailedToParse, "{name} must be 1, not {value}")
            }
            "$alwaysTrue" => Filter::ALWAYS,
            "$alwaysFalse" => Filter::NEVER,
            "$expr" | "$sampleRate" | "$text" | "$where" if self.place == Place::Item => {
                bail!(BadValue, "{name} applies to the whole document, so it cannot be inside $elemMatch")
            }
            "$expr" => self.expression(Expr::compile(value, self.context)?)?,
            "$text" => Filter::Text(Rc::new(TextQuery::parse(value)?)),
            "$sampleRate" => match value.as_number().map(Number::to_f64) {
                Some(rate @ 0.0..=1.0) => Filter::Sample(rate, self.context.host.clone()),
                _ => bail!(BadValue, "$sampleRate needs a number from 0 to 1, not {value}"),
            },
            "$where" => bail!(NotImplemented, "$where is not supported, because it runs JavaScript; use $expr"),
            "$not" => bail!(BadValue, "unknown top level operator: $not; use $nor to negate a whole filter"),
            _ => bail!(BadValue, "unknown top level operator: {name}"),
        })
    }

    /// `$expr`, after the plain equalities that it implies, which an index can serve.
    fn expression(self, expr: Expr) -> Result<Filter> {
        let mut parts = Vec::new();
        for (path, constant) in expr.equalities() {
            if !matches!(constant, Value::Array(_) | Value::Undefined) {
                parts.push(self.comparison(path.as_str(), Comparison::Eq, constant)?);
            }
        }
        parts.push(Filter::Expr(expr));
        Ok(Filter::all(parts))
    }

    fn branches(self, name: &str, value: Value) -> Result<Vec<Filter>> {
        let malformed = || error!(BadValue, "{name} needs an array of one or more filters, not {value}");
        let mut branches = Vec::new();
        for branch in value.as_array().filter(|array| !array.is_empty()).ok_or_else(malformed)?.values() {
            branches.push(self.filter(branch.as_doc().ok_or_else(malformed)?)?);
        }
        Ok(branches)
    }

    fn field(self, path: &str, value: Value) -> Result<Filter> {
        match operators_of(value) {
            Some(operators) => self.operators(path, operators),
            None => self.equal_or_matching(path, value),
        }
    }

    fn equal_or_matching(self, path: &str, value: Value) -> Result<Filter> {
        match value {
            Value::Regex { pattern, options } => self.regex(path, pattern, options),
            _ => self.comparison(path, Comparison::Eq, value),
        }
    }

    fn condition(self, path: &str, test: Test) -> Result<Filter> {
        let path = Path::new(path);
        if path.parts().len() > MAX_COMMAND_DEPTH {
            bail!(Overflow, "a path may have at most {MAX_COMMAND_DEPTH} parts");
        }
        if path.parts().iter().filter(|part| part.position.is_some()).count() > MAX_NUMERIC_PARTS {
            bail!(Overflow, "a filter's path may have at most {MAX_NUMERIC_PARTS} numeric parts; '{path}' has more");
        }
        Ok(Filter::Field(Rc::new(Condition { path, test, collation: self.context.collation })))
    }

    fn comparison(self, path: &str, comparison: Comparison, value: Value) -> Result<Filter> {
        if value.kind() == Type::Undefined {
            bail!(BadValue, "cannot compare '{path}' to undefined");
        }
        self.condition(path, Test::Compare(comparison, Operand::new(value)))
    }

    fn regex(self, path: &str, pattern: &str, options: &str) -> Result<Filter> {
        self.condition(path, Test::Regex(Box::new(Pattern::compile(pattern, options, self.context)?)))
    }

    fn operators(self, path: &str, operators: Doc) -> Result<Filter> {
        if let Some(geo) = operators.iter().find(|operator| GeoTest::is_operator(operator.name)) {
            if GeoTest::is_near_operator(geo.name) && self.place != Place::Query {
                bail!(BadValue, "{} sorts, so it cannot be used here; use $geoWithin, or the stage $geoNear", geo.name);
            }
            return self.condition(path, Test::Geo(Box::new(GeoTest::parse(geo, operators)?)));
        }
        let mut tests = Vec::new();
        for operator in operators {
            tests.push(self.operator(path, operator, operators)?);
        }
        Ok(Filter::all(tests))
    }

    fn operator(self, path: &str, operator: Element, siblings: Doc) -> Result<Filter> {
        let (name, value) = (operator.name, operator.value());
        let test = match name {
            "$ne" | "$lt" | "$lte" | "$gt" | "$gte" if operator.kind == Type::Regex => {
                bail!(BadValue, "{name} of '{path}' cannot take a regular expression; use $regex or $not")
            }
            "$eq" => return self.comparison(path, Comparison::Eq, value),
            "$ne" => return self.comparison(path, Comparison::Eq, value).map(Filter::negated),
            "$lt" => return self.comparison(path, Comparison::Lt, value),
            "$lte" => return self.comparison(path, Comparison::Lte, value),
            "$gt" => return self.comparison(path, Comparison::Gt, value),
            "$gte" => return self.comparison(path, Comparison::Gte, value),
            "$in" => return self.list(path, operator),
            "$nin" => return self.list(path, operator).map(Filter::negated),
            "$all" => return self.all(path, operator),
            "$not" => return self.negation(path, value),
            "$exists" if value.is_truthy() => Test::Exists,
            "$exists" => return self.condition(path, Test::Exists).map(Filter::negated),
            "$type" => Test::Type(operands::types(value)?),
            "$size" => match operands::count(value) {
                Some(size) => Test::Size(size as usize),
                None => bail!(BadValue, "$size needs a whole number that is not negative, not {value}"),
            },
            "$mod" => operands::modulo(value)?,
            "$bitsAllSet" | "$bitsAllClear" | "$bitsAnySet" | "$bitsAnyClear" => operands::bits(name, value)?,
            "$regex" => {
                let (pattern, options) = operands::regex(siblings)?;
                return self.regex(path, pattern, options);
            }
            "$options" if siblings.element("$regex").is_some() => return Ok(Filter::ALWAYS),
            "$options" => bail!(BadValue, "$options needs a $regex"),
            "$elemMatch" => self.item_test(value)?,
            _ => bail!(BadValue, "unknown operator: {name}"),
        };
        self.condition(path, test)
    }

    fn negation(self, path: &str, value: Value) -> Result<Filter> {
        match value {
            Value::Regex { pattern, options } => self.regex(path, pattern, options),
            Value::Doc(operators) if !operators.is_empty() => self.operators(path, operators),
            _ => bail!(BadValue, "$not needs a regular expression or a document of operators, not {value}"),
        }
        .map(Filter::negated)
    }

    fn list(self, path: &str, operator: Element) -> Result<Filter> {
        let items = operands::array(operator)?;
        let mut patterns = Vec::new();
        for item in items.values() {
            match item {
                Value::Regex { pattern, options } => patterns.push(Pattern::compile(pattern, options, self.context)?),
                Value::Undefined => bail!(BadValue, "{} of '{path}' cannot hold undefined", operator.name),
                _ if operators_of(item).is_some() => bail!(BadValue, "{} cannot hold operators: {item}", operator.name),
                _ => {}
            }
        }
        let values = &mut items.values().filter(|item| item.kind() != Type::Regex);
        let values = ValueSet::new(values, self.context.collation);
        match items.first() {
            Some(only) if values.len() + patterns.len() == 1 => self.equal_or_matching(path, only.value()),
            _ => self.condition(path, Test::In(Box::new(List { items: items.to_buf(), values, patterns }))),
        }
    }

    fn all(self, path: &str, operator: Element) -> Result<Filter> {
        let items = operands::array(operator)?;
        let Some(first) = items.values().next() else { return Ok(Filter::NEVER) };
        fn leading(item: Value<'_>) -> Option<Element<'_>> {
            item.as_doc()?.first().filter(|field| is_field_operator(field.name))
        }
        let of_items = leading(first).is_some_and(|field| field.name == "$elemMatch");
        let mut tests = Vec::new();
        for item in items.values() {
            tests.push(match leading(item) {
                Some(field) if of_items && field.name == "$elemMatch" => {
                    self.condition(path, self.item_test(field.value())?)?
                }
                None if !of_items => self.equal_or_matching(path, item)?,
                _ => bail!(BadValue, "$all needs either only values or only $elemMatch, but holds {item}"),
            });
        }
        Ok(Filter::all(tests))
    }

    fn item_test(self, value: Value) -> Result<Test> {
        let Some(spec) = value.as_doc() else { bail!(BadValue, "$elemMatch needs a document, not {value}") };
        let parser = Parser { place: Place::Item, ..self };
        let is_of_value = operators_of(value).and_then(Doc::first).is_some_and(|first| {
            !is_among(PATHLESS_OPERATORS, first.name) && !DBREF_FIELDS.iter().any(|name| spec.element(name).is_some())
        });
        Ok(if is_of_value {
            Test::ItemValue(parser.operators("", spec)?)
        } else {
            Test::ItemFields(parser.filter(spec)?)
        })
    }
}
