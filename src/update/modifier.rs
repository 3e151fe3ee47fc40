//! What each update operator does to one field.

use std::cell::Cell;
use std::cmp::Ordering;

use super::arrays::ArrayChange;
use crate::context::Context;
use crate::error::{Code, Error, Result};
use crate::value::{Collation, Doc, Element, Number, Path, Type, Value, ValueBuf, Writer, compare, timestamp_at};
use crate::{bail, error};

pub(super) enum Modifier {
    Set(ValueBuf),
    SetOnInsert(ValueBuf),
    Unset,
    /// The target of `$rename`. Its source is an `Unset`.
    MoveFrom(Path),
    Inc(Number),
    Mul(Number),
    /// `$min` and `$max`: the value is taken if it compares so with the present one.
    Extreme(Ordering, ValueBuf, Collation),
    Bit(Vec<(BitOperation, Number)>),
    Array(ArrayChange),
}

type BitOperation = fn(i64, i64) -> i64;

/// A field that is being changed.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub root: Doc<'a>,
    pub path: &'a Path,
    pub name: &'a str,
    pub present: Option<Value<'a>>,
    pub is_item: bool,
    pub inserting: bool,
    /// Set by a change that the server counts even if it leaves the same bytes.
    pub rewrote: &'a Cell<bool>,
}

impl Target<'_> {
    #[cold]
    pub fn unsuitable(&self, code: Code, operator: &str, wanted: &str) -> Error {
        let found = self.present.map_or("nothing", |value| value.type_name());
        let (path, id) = (self.path, self.root.get("_id").unwrap_or(Value::Null));
        Error::new(code, format!("{operator} needs {wanted}, but '{path}' is of type {found} in {{ _id: {id} }}"))
    }
}

impl Modifier {
    pub fn parse(operator: &str, field: Element, context: &Context) -> Result<Modifier> {
        let value = field.value();
        let number = || {
            let message = || error!(TypeMismatch, "{operator} of '{}' needs a number, not {value}", field.name);
            value.as_number().ok_or_else(message)
        };
        Ok(match operator {
            "$set" => Modifier::Set(ValueBuf::new(value)),
            "$setOnInsert" => Modifier::SetOnInsert(ValueBuf::new(value)),
            "$unset" => Modifier::Unset,
            "$inc" => Modifier::Inc(number()?),
            "$mul" => Modifier::Mul(number()?),
            "$min" => Modifier::Extreme(Ordering::Less, ValueBuf::new(value), context.collation),
            "$max" => Modifier::Extreme(Ordering::Greater, ValueBuf::new(value), context.collation),
            "$currentDate" => Modifier::Set(ValueBuf::new(current_date(value, context.now)?)),
            "$bit" => Modifier::Bit(bit_operations(value)?),
            _ => Modifier::Array(ArrayChange::parse(operator, value, context)?),
        })
    }

    /// Whether it makes its field, and the documents around it, where they are missing.
    pub fn creates(&self, target: Target) -> Result<bool> {
        Ok(match self {
            Modifier::SetOnInsert(_) => target.inserting,
            Modifier::Unset => false,
            Modifier::MoveFrom(source) => moved_value(source, target)?.is_some(),
            Modifier::Array(change) => change.adds(),
            _ => true,
        })
    }

    /// Writes the new field, if there is to be one.
    pub fn apply(&self, target: Target, out: &mut Writer) -> Result<()> {
        let present = target.present;
        let new = match self {
            Modifier::Set(value) => Some(value.value()),
            Modifier::SetOnInsert(value) if target.inserting => Some(value.value()),
            Modifier::SetOnInsert(_) => present,
            Modifier::Unset => present.filter(|_| target.is_item).map(|_| {
                target.rewrote.set(true);
                Value::Null
            }),
            Modifier::MoveFrom(source) => moved_value(source, target)?.or(present),
            Modifier::Inc(step) if present.is_none() => Some((*step).into()),
            Modifier::Inc(step) => Some(calculate("$inc", Number::checked_add, *step, target)?),
            Modifier::Mul(factor) => Some(calculate("$mul", Number::checked_mul, *factor, target)?),
            Modifier::Extreme(side, value, collation) => {
                present.filter(|&old| compare(value.value(), old, *collation) != *side).or(Some(value.value()))
            }
            Modifier::Bit(operations) => Some(apply_bits(operations, target)?),
            Modifier::Array(change) => return change.apply(target, out),
        };
        if let Some(value) = new {
            out.field(target.name, value);
        }
        Ok(())
    }
}

fn calculate(
    operator: &str,
    operation: fn(Number, Number) -> Option<Number>,
    operand: Number,
    target: Target,
) -> Result<Value<'static>> {
    let present = target.present.unwrap_or(Value::Int32(0));
    let number = present.as_number().ok_or_else(|| target.unsuitable(Code::TypeMismatch, operator, "a number"))?;
    let overflow = || error!(BadValue, "{operator} of '{}', which is {present}, overflows a long", target.path);
    let result = operation(operand, number).ok_or_else(overflow)?;
    if result.is_nan() {
        target.rewrote.set(true);
    }
    // An equal result of the same type is no change, so a decimal keeps its digits and a zero its sign.
    let is_same =
        target.present.is_some() && Value::from(result).kind() == present.kind() && result.compare(number).is_eq();
    Ok(if is_same { number } else { result }.into())
}

fn current_date(spec: Value, now: i64) -> Result<Value<'static>> {
    let kind = spec.as_doc().filter(|doc| doc.iter().count() == 1).and_then(|doc| doc.get("$type")?.as_str());
    match (spec, kind) {
        (Value::Bool(_), _) | (_, Some("date")) => Ok(Value::Date(now)),
        (_, Some("timestamp")) => Ok(Value::Timestamp(timestamp_at(now))),
        _ => bail!(BadValue, "$currentDate needs true, or {{ $type: \"date\" or \"timestamp\" }}, not {spec}"),
    }
}

fn bit_operations(spec: Value) -> Result<Vec<(BitOperation, Number)>> {
    let parse = |field: Element| {
        let operation: BitOperation = match field.name {
            "and" => |a, b| a & b,
            "or" => |a, b| a | b,
            "xor" => |a, b| a ^ b,
            _ => return None,
        };
        Some((operation, field.value().as_number().filter(|number| number.as_integer().is_some())?))
    };
    let operations = spec.as_doc().filter(|doc| !doc.is_empty()).and_then(|doc| doc.iter().map(parse).collect());
    operations.ok_or_else(|| error!(BadValue, "$bit needs and, or or xor with an int or a long, not {spec}"))
}

fn apply_bits(operations: &[(BitOperation, Number)], target: Target) -> Result<Value<'static>> {
    let present = target.present.unwrap_or(Value::Int32(0));
    let Some(mut bits) = present.as_number().and_then(Number::as_integer) else {
        return Err(target.unsuitable(Code::BadValue, "$bit", "an int or a long"));
    };
    let mut is_int = present.kind() == Type::Int32;
    for (operation, operand) in operations {
        bits = operation(bits, operand.as_integer().unwrap_or(0));
        is_int &= matches!(operand, Number::Int32(_));
    }
    Ok(Number::integer(bits, is_int).into())
}

/// The value that `$rename` moves to `target`, if the document has it.
fn moved_value<'a>(source: &Path, target: Target<'a>) -> Result<Option<Value<'a>>> {
    let (mut value, mut through_array) = (Value::Doc(target.root), false);
    for part in source.parts() {
        through_array |= value.kind() == Type::Array;
        let fields = match value {
            Value::Doc(fields) => fields,
            Value::Array(items) if super::tree::loose_position(part).is_some() => items,
            _ => bail!(PathNotViable, "$rename cannot find '{}' of '{source}' in {value}", part.name),
        };
        let Some(inner) = fields.get(&part.name) else { return Ok(None) };
        value = inner;
    }
    let parents = target.path.parts().split_last().map_or(&[][..], |(_, parents)| parents);
    parents.iter().try_fold(target.root, |doc, part| {
        let inner = doc.get(&part.name)?;
        through_array |= inner.kind() == Type::Array;
        inner.as_doc()
    });
    if through_array {
        bail!(BadValue, "$rename of '{source}' to '{}' cannot go through an array", target.path);
    }
    Ok(Some(value))
}
