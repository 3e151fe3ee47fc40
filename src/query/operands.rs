//! The arguments of filter operators, checked.

use super::Test;
use super::condition::{Bits, Pattern, TypeSet};
use crate::context::Context;
use crate::error::Result;
use crate::regex::Regex;
use crate::value::{Doc, Element, Type, Value, ValueBuf};
use crate::{bail, error};

/// A number of any type that has no fraction.
pub(crate) fn whole(value: Value) -> Option<i64> {
    value.as_number()?.to_exact_i64()
}

/// A whole number from 0 to the largest int.
pub(super) fn count(value: Value) -> Option<u32> {
    i32::try_from(whole(value)?).ok()?.try_into().ok()
}

pub(crate) fn array(operator: Element<'_>) -> Result<Doc<'_>> {
    let value = operator.value();
    value.as_array().ok_or_else(|| error!(BadValue, "{} needs an array, not {value}", operator.name))
}

pub(super) fn types(value: Value) -> Result<TypeSet> {
    match value {
        Value::Array(names) if names.is_empty() => bail!(FailedToParse, "$type needs at least one type"),
        Value::Array(names) => names.values().try_fold(TypeSet::default(), |set, name| Ok(set.union(one_type(name)?))),
        name => one_type(name),
    }
}

pub(super) fn one_type(name: Value) -> Result<TypeSet> {
    let kind = match name {
        Value::String("number") => return Ok(TypeSet::NUMBERS),
        Value::String(alias) => Type::ALL.iter().copied().find(|kind| kind.alias() == alias),
        _ if name.as_number().is_none() => bail!(TypeMismatch, "a type is a name or a number, not {name}"),
        _ => whole(name).and_then(|tag| i8::try_from(tag).ok()).and_then(|tag| Type::from_tag(tag as u8)),
    };
    kind.map(|kind| TypeSet::default().with(kind)).ok_or_else(|| error!(BadValue, "unknown type: {name}"))
}

pub(super) fn modulo(value: Value) -> Result<Test> {
    let mut numbers = value.as_array().unwrap_or(Doc::EMPTY).values().map(|n| n.as_number()?.to_truncated_i64());
    match (numbers.next().flatten(), numbers.next().flatten(), numbers.next()) {
        (Some(0), ..) => bail!(BadValue, "the divisor of $mod cannot be 0"),
        (Some(divisor), Some(remainder), None) => Ok(Test::Mod { divisor, remainder }),
        _ => bail!(BadValue, "$mod needs [divisor, remainder], two finite numbers, not {value}"),
    }
}

pub(super) fn bits(name: &str, value: Value) -> Result<Test> {
    let set_in =
        |mask: &[u8]| (0..mask.len() as u32 * 8).filter(|at| mask[*at as usize / 8] >> (at % 8) & 1 == 1).collect();
    let positions = match (value, whole(value)) {
        (Value::Array(positions), _) => (positions.values().map(count).collect::<Option<_>>())
            .ok_or_else(|| error!(BadValue, "the positions of {name} must be whole and not negative: {value}"))?,
        (Value::Binary { bytes, .. }, _) => set_in(bytes),
        (_, Some(mask @ 0..)) => set_in(&mask.to_le_bytes()),
        _ if value.as_number().is_some() => bail!(FailedToParse, "the mask of {name} must be whole and not negative"),
        _ => bail!(BadValue, "{name} needs a mask or an array of positions, not {value}"),
    };
    Ok(Test::Bits(Bits { positions, every: name.starts_with("$bitsAll"), set: name.ends_with("Set") }))
}

/// The pattern and options of `{$regex, $options}`.
pub(super) fn regex(operators: Doc<'_>) -> Result<(&str, &str)> {
    let (mut pattern, mut options) = ("", "");
    for operator in operators {
        let (more_options, conflict) = match (operator.name, operator.value()) {
            ("$regex", Value::String(text)) => {
                pattern = text;
                continue;
            }
            ("$regex", Value::Regex { pattern: text, options }) => {
                pattern = text;
                (options, 51074)
            }
            ("$options", Value::String(text)) => (text, 51075),
            (name @ ("$regex" | "$options"), value) => bail!(BadValue, "{name} needs a string, not {value}"),
            _ => continue,
        };
        if options.is_empty() {
            options = more_options;
        } else if !more_options.is_empty() || operator.name == "$options" {
            bail!(Location(conflict), "options are set in both $regex and $options");
        }
    }
    Ok((pattern, options))
}

impl Pattern {
    pub(super) fn compile(pattern: &str, options: &str, context: &Context) -> Result<Pattern> {
        let regex = Regex::compile_in(context, pattern, options)?;
        Ok(Pattern { regex, source: ValueBuf::new(Value::Regex { pattern, options }) })
    }
}
