//! One test of one path: the leaves of a filter.

use std::cmp::Ordering;

use super::traverse::{Found, Reached, Search, descend, try_any, try_position};
use super::{Filter, GeoTest, ValueSet};
use crate::error::Result;
use crate::regex::Regex;
use crate::value::{Collation, Doc, DocBuf, Element, Number, Path, Type, Value, ValueBuf, compare, rank};

pub struct Condition {
    pub path: Path,
    pub test: Test,
    pub collation: Collation,
}

pub enum Test {
    Compare(Comparison, Operand),
    In(Box<List>),
    Exists,
    Type(TypeSet),
    Size(usize),
    Mod {
        divisor: i64,
        remainder: i64,
    },
    Regex(Box<Pattern>),
    Bits(Bits),
    Geo(Box<GeoTest>),
    /// `$elemMatch` with a filter for the fields of an item.
    ItemFields(Filter),
    /// `$elemMatch` with operators for the item itself. Their paths are not used.
    ItemValue(Filter),
}

/// The discriminant has a bit for each outcome that passes: less, equal, greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Lt = 0b001,
    Eq = 0b010,
    Lte = 0b011,
    Gt = 0b100,
    Gte = 0b110,
}

impl Comparison {
    #[inline]
    pub fn passes(self, order: Ordering) -> bool {
        self as u8 & 1 << (order as i8 + 1) != 0
    }
}

pub struct Operand {
    value: ValueBuf,
    /// Set for a number other than NaN that a double holds exactly, which nearly all are.
    double: Option<f64>,
}

impl Operand {
    pub fn new(value: Value) -> Operand {
        let exact = |number: &Number| !number.is_nan() && number.compare(Number::Double(number.to_f64())).is_eq();
        let double = value.as_number().filter(|number| !matches!(number, Number::Decimal(_))).filter(exact);
        Operand { value: ValueBuf::new(value), double: double.map(Number::to_f64) }
    }

    pub fn value(&self) -> Value<'_> {
        self.value.value()
    }

    pub fn element(&self) -> Element<'_> {
        self.value.element()
    }

    /// How `element` stands to this; `None` across types, and between NaN and another number.
    #[inline]
    fn order_of(&self, element: Element, collation: Collation) -> Option<Ordering> {
        let operand = self.value.element();
        match (element.kind, self.double, element.payload()) {
            (Type::Int32, Some(n), &[a, b, c, d]) => f64::from(i32::from_le_bytes([a, b, c, d])).partial_cmp(&n),
            (Type::Double, Some(n), bytes) => f64::from_le_bytes(*bytes.first_chunk()?).partial_cmp(&n),
            _ => order_in_bracket(element.value(), operand.value(), collation),
        }
    }
}

pub(super) fn is_nan(value: Value) -> bool {
    value.as_number().is_some_and(Number::is_nan)
}

pub(super) fn order_in_bracket(value: Value, operand: Value, collation: Collation) -> Option<Ordering> {
    let comparable = matches!(operand, Value::MinKey | Value::MaxKey)
        || rank(value.kind()) == rank(operand.kind()) && is_nan(value) == is_nan(operand);
    comparable.then(|| compare(value, operand, collation))
}

/// The operand of `$in`.
pub struct List {
    /// The array as it was given.
    pub items: DocBuf,
    pub values: ValueSet,
    pub patterns: Vec<Pattern>,
}

pub struct Pattern {
    pub regex: Regex,
    /// The pattern as a value, which also matches a stored copy of itself.
    pub source: ValueBuf,
}

impl Pattern {
    fn accepts(&self, value: Value) -> Result<bool> {
        match value {
            Value::String(text) | Value::Symbol(text) => self.regex.is_match(text),
            Value::Regex { .. } => Ok(value.is_identical(&self.source.value())),
            _ => Ok(false),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct TypeSet(u32);

impl TypeSet {
    pub const NUMBERS: TypeSet = TypeSet(0).with(Type::Int32).with(Type::Int64).with(Type::Double).with(Type::Decimal);

    pub const fn with(self, kind: Type) -> TypeSet {
        let bit = match kind {
            Type::MinKey => 30,
            Type::MaxKey => 31,
            other => other as u32,
        };
        TypeSet(self.0 | 1 << bit)
    }

    pub fn union(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 | other.0)
    }

    pub fn contains(self, kind: Type) -> bool {
        self.with(kind) == self
    }
}

pub struct Bits {
    pub positions: Vec<u32>,
    /// Whether every bit must be as wanted, or one is enough.
    pub every: bool,
    pub set: bool,
}

impl Bits {
    fn accepts(&self, value: Value) -> bool {
        let whole = value.as_number().and_then(Number::to_exact_i64);
        let little_endian = whole.unwrap_or(0).to_le_bytes();
        let (bytes, beyond) = match (value, whole) {
            (Value::Binary { bytes, .. }, _) => (bytes, false),
            (_, Some(whole)) => (&little_endian[..], whole < 0),
            _ => return false,
        };
        let is_wanted = |&at: &u32| bytes.get(at as usize / 8).map_or(beyond, |b| b >> (at % 8) & 1 == 1) == self.set;
        if self.every { self.positions.iter().all(is_wanted) } else { self.positions.iter().any(is_wanted) }
    }
}

impl Test {
    pub(super) const IN_ORDER: u8 = 11;

    /// The server sorts the conditions of a filter by operator, in this order.
    pub(super) fn server_order(&self) -> u8 {
        match self {
            Test::ItemFields(_) => 0,
            Test::ItemValue(_) => 1,
            Test::Size(_) => 2,
            Test::Compare(Comparison::Eq, _) => 3,
            Test::Compare(Comparison::Lte, _) => 4,
            Test::Compare(Comparison::Lt, _) => 5,
            Test::Compare(Comparison::Gt, _) => 6,
            Test::Compare(Comparison::Gte, _) => 7,
            Test::Regex(_) => 8,
            Test::Mod { .. } => 9,
            Test::Exists => 10,
            Test::In(_) => Test::IN_ORDER,
            Test::Bits(_) => 12,
            _ => 13,
        }
    }

    pub(super) fn lists_values(&self) -> bool {
        matches!(self, Test::Compare(Comparison::Eq, _) | Test::In(_) | Test::Regex(_))
    }

    /// Whether it tests an array as a whole, and so is not offered the items.
    fn is_of_array(&self) -> bool {
        matches!(self, Test::Size(_) | Test::ItemFields(_) | Test::ItemValue(_))
    }
}

impl Condition {
    /// The value that the field must equal, if that is the test.
    pub fn equality(&self) -> Option<Value<'_>> {
        if let Test::Compare(Comparison::Eq, operand) = &self.test { Some(operand.value()) } else { None }
    }

    /// See [`Filter::required_bytes`].
    pub(super) fn required_bytes(&self) -> Option<&[u8]> {
        match &self.test {
            Test::Compare(Comparison::Eq, operand) => match (operand.element().kind, self.collation) {
                (Type::String, Collation::BINARY) | (Type::ObjectId, _) => Some(operand.element().payload()),
                _ => None,
            },
            Test::Regex(pattern) => {
                // A stored copy of the pattern matches too.
                let is_in_source =
                    |text: &&[u8]| memchr::memmem::find(pattern.source.element().payload(), text).is_some();
                pattern.regex.required_text().filter(is_in_source)
            }
            Test::ItemFields(filter) | Test::ItemValue(filter) => filter.required_bytes(),
            _ => None,
        }
    }

    /// Only a regular expression can make it fail.
    #[inline]
    pub fn matches(&self, doc: Doc) -> Result<bool> {
        match descend(doc, self.path.parts()) {
            Reached::Value(element) => self.accepts(element),
            Reached::Missing => Ok(self.accepts_missing()),
            Reached::Array(array, rest) => {
                let accepts = &mut |value| self.accepts_found(value);
                Ok(Search { expand: !self.test.is_of_array(), accepts }.in_array(array, rest)?.is_some())
            }
        }
    }

    /// The position of the array item that makes the condition match.
    pub fn position(&self, doc: Doc) -> Result<Option<usize>> {
        let mut item = None;
        let accepts = &mut |value: Option<Element>| {
            item = value.map_or(Ok(None), |array| self.matching_item(array))?;
            self.accepts_found(value)
        };
        let found = Search { expand: !self.test.is_of_array(), accepts }.in_doc(doc, self.path.parts())?;
        Ok(found.and_then(|Found(outer)| outer.or(item)))
    }

    fn accepts_found(&self, value: Option<Element>) -> Result<bool> {
        value.map_or_else(|| Ok(self.accepts_missing()), |element| self.accepts(element))
    }

    /// A missing value compares as null does.
    pub(super) fn accepts_missing(&self) -> bool {
        match &self.test {
            Test::Compare(comparison, operand) => {
                order_in_bracket(Value::Null, operand.value(), self.collation).is_some_and(|o| comparison.passes(o))
            }
            Test::In(list) => list.values.contains(Value::Null),
            _ => false,
        }
    }

    #[inline]
    pub(super) fn accepts(&self, element: Element) -> Result<bool> {
        let Test::Compare(comparison, operand) = &self.test else { return self.accepts_otherwise(element) };
        let expected = operand.value.element();
        if (*comparison, element.kind, expected.kind, self.collation)
            == (Comparison::Eq, Type::String, Type::String, Collation::BINARY)
        {
            return Ok(crate::bytes::same(element.payload(), expected.payload()));
        }
        Ok(operand.order_of(element, self.collation).is_some_and(|order| comparison.passes(order)))
    }

    fn accepts_otherwise(&self, element: Element) -> Result<bool> {
        let value = element.value();
        Ok(match &self.test {
            Test::Compare(..) => self.accepts(element)?,
            Test::In(list) => list.values.contains(value) || try_any(&list.patterns, |regex| regex.accepts(value))?,
            Test::Exists => true,
            Test::Type(types) => types.contains(element.kind),
            Test::Size(size) => value.as_array().is_some_and(|items| items.iter().count() == *size),
            Test::Mod { divisor, remainder } => (value.as_number().and_then(Number::to_truncated_i64))
                .is_some_and(|whole| whole.wrapping_rem(*divisor) == *remainder),
            Test::Regex(pattern) => pattern.accepts(value)?,
            Test::Bits(bits) => bits.accepts(value),
            Test::Geo(test) => test.accepts(element),
            Test::ItemFields(_) | Test::ItemValue(_) => self.matching_item(element)?.is_some(),
        })
    }

    /// The first item of `array` that `$elemMatch` takes.
    fn matching_item(&self, array: Element) -> Result<Option<usize>> {
        let Some(items) = array.value().as_array() else { return Ok(None) };
        match &self.test {
            Test::ItemFields(filter) => {
                try_position(items, |item| item.children().map_or(Ok(false), |fields| filter.matches(fields)))
            }
            Test::ItemValue(filter) => try_position(items, |item| filter.accepts(item)),
            _ => Ok(None),
        }
    }
}
