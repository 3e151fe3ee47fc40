//! Operators that tell a value's type, or change it.

use super::{binary, stringify};
use crate::error::{Code, Result};
use crate::expr::calendar;
use crate::expr::call::{Call, Evaluated, NULL, ONE, Operator, Syntax, ok, operator, present};
use crate::value::{Decimal, Number, Type, Value, ValueBuf};
use crate::{bail, error};

pub const OPERATORS: &[Operator] = &[
    operator("$type", ONE, |call| ok(call.get(0)?.map_or("missing", |value| value.type_name()))),
    operator("$isNumber", ONE, |call| ok(call.get(0)?.is_some_and(|value| value.as_number().is_some()))),
    operator("$convert", Syntax::Named("input to onError? onNull? format? byteOrder? base?", &[9]), convert),
    operator("$toBool", ONE, |call| shorthand(call, Type::Bool)),
    operator("$toInt", ONE, |call| shorthand(call, Type::Int32)),
    operator("$toLong", ONE, |call| shorthand(call, Type::Int64)),
    operator("$toDouble", ONE, |call| shorthand(call, Type::Double)),
    operator("$toDecimal", ONE, |call| shorthand(call, Type::Decimal)),
    operator("$toString", ONE, |call| shorthand(call, Type::String)),
    operator("$toDate", ONE, |call| shorthand(call, Type::Date)),
    operator("$toObjectId", ONE, |call| shorthand(call, Type::ObjectId)),
    operator("$toUUID", ONE, |call| shorthand(call, Type::Binary)),
    operator("$binarySize", ONE, |call| match call.present(0)? {
        None => NULL,
        Some(Value::String(text)) => ok(text.len()),
        Some(Value::Binary { bytes, .. }) => ok(bytes.len()),
        other => Err(call.wrong(51276, "a string or binary data", other)),
    }),
    operator("$subtype", ONE, |call| match call.present(0)? {
        None => NULL,
        Some(Value::Binary { subtype, .. }) => ok(i32::from(subtype)),
        other => Err(call.wrong(10389300, "binary data", other)),
    }),
    operator("$tsSecond", ONE, |call| timestamp_half(call, 32, 5687301)),
    operator("$tsIncrement", ONE, |call| timestamp_half(call, 0, 5687302)),
];

struct Target<'a> {
    kind: Type,
    subtype: u8,
    format: Option<&'a str>,
    is_big_endian: bool,
    base: Option<u32>,
}

fn timestamp_half<'a>(call: &Call<'a>, shift: u32, code: i32) -> Evaluated<'a> {
    match call.present(0)? {
        None => NULL,
        Some(Value::Timestamp(time)) => ok(i64::from((time >> shift) as u32)),
        other => Err(call.wrong(code, "a timestamp", other)),
    }
}

fn shorthand<'a>(call: &Call<'a>, kind: Type) -> Evaluated<'a> {
    let format = Some(if kind == Type::Binary { "uuid" } else { "auto" });
    let target = Target { kind, subtype: binary::UUID_SUBTYPE, format, is_big_endian: false, base: None };
    call.present(0)?.map_or(NULL, |input| converted(call, input, &target))
}

fn target<'a>(call: &Call<'a>) -> Result<Option<Target<'a>>> {
    let (to, subtype) = match call.get(1)? {
        Some(Value::Doc(to)) => (to.get("type").or(Some(to.into())), to.get("subtype")),
        to => (to, None),
    };
    let Some(to) = present(to) else { return Ok(None) };
    let whole = |value: Value| value.as_number()?.to_exact_i64();
    let is_named = |kind: &&Type| to.as_str() == Some(kind.alias()) || whole(to) == Some((**kind as i8).into());
    let code = if to.as_str().is_some() { 2 } else { 9 };
    let kind = *Type::ALL.iter().find(is_named).ok_or_else(|| call.wrong(code, "a type's name or number", to))?;
    let subtype = match subtype.map(whole) {
        None => 0,
        Some(Some(subtype @ (0..=9 | 128..=255))) => subtype as u8,
        _ => return Err(call.wrong(4341107, "a binary subtype", subtype)),
    };
    let format = call.string(4, 4341114)?;
    if format.is_some_and(|format| !binary::FORMATS.contains(&format)) {
        return Err(call.wrong(4341125, "the format auto, base64, base64url, hex, utf8 or uuid", call.get(4)?));
    }
    let is_big_endian = match call.string(5, 9130001)? {
        None | Some("little") => false,
        Some("big") => true,
        _ => return Err(call.wrong(9130002, "the byteOrder 'big' or 'little'", call.get(5)?)),
    };
    let base = match call.present(6)?.map(whole) {
        None => None,
        Some(Some(base @ (2 | 8 | 10 | 16))) => Some(base as u32),
        _ => return Err(call.wrong(3501301, "the base 2, 8, 10 or 16", call.get(6)?)),
    };
    Ok(Some(Target { kind, subtype, format, is_big_endian, base }))
}

fn convert<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let target = target(call)?;
    let Some(input) = call.present(0)? else { return if call.has(3) { call.get(3) } else { NULL } };
    match target.map_or(NULL, |target| converted(call, input, &target)) {
        Err(error) if error.code() == Code::ConversionFailure && call.has(2) => call.get(2),
        result => result,
    }
}

fn converted<'a>(call: &Call<'a>, input: Value<'a>, target: &Target) -> Evaluated<'a> {
    let failure = || {
        let (from, to) = (input.type_name(), target.kind.alias());
        error!(ConversionFailure, "cannot convert the {from} {input} to {to}; $convert's onError can supply a value")
    };
    let format = || target.format.ok_or_else(|| error!(Location(4341115), "$convert needs a 'format' for binData"));
    let keep = |value: Value| call.arena().keep(Some(ValueBuf::new(value)));
    let subtype = target.subtype;
    match (input, target.kind) {
        (Value::Binary { subtype: own, .. }, Type::Binary) if own != subtype => Err(failure()),
        (_, Type::Bool) => ok(input.is_truthy()),
        (_, Type::String | Type::Date | Type::ObjectId | Type::Binary | Type::Doc | Type::Array)
            if input.kind() == target.kind =>
        {
            ok(input)
        }
        (Value::Binary { subtype, bytes }, Type::String) => {
            call.arena().string(binary::encode(bytes, format()?, subtype).ok_or_else(failure)?)
        }
        (_, Type::String) => call.arena().string(to_text(input, target.base).ok_or_else(failure)?),
        (Value::String(text), Type::Binary) => {
            let format = format()?;
            let bytes =
                binary::decode(text, format).filter(|_| (format == "uuid") == (subtype == binary::UUID_SUBTYPE));
            keep(Value::Binary { subtype, bytes: &bytes.ok_or_else(failure)? })
        }
        (Value::Int32(_) | Value::Int64(_) | Value::Double(_), Type::Binary) => {
            let mut bytes = ValueBuf::new(input).element().payload().to_vec();
            if target.is_big_endian {
                bytes.reverse();
            }
            keep(Value::Binary { subtype, bytes: &bytes })
        }
        (Value::String(text), Type::ObjectId) => {
            let id: Option<[u8; 12]> = binary::decode(text, "hex").and_then(|bytes| bytes.try_into().ok());
            keep(Value::ObjectId(&id.ok_or_else(failure)?))
        }
        (Value::String(text), Type::Date) => ok(Value::Date(calendar::parse(text, None, None)?)),
        (Value::String(_), Type::Doc | Type::Array) => {
            bail!(NotImplemented, "$convert from JSON text is not supported; parse it before it is stored")
        }
        (Value::Array(items), Type::Binary)
            if items.values().any(|item| item.as_number().is_none() && !matches!(item, Value::Bool(_))) =>
        {
            Err(failure())
        }
        (Value::Array(_), Type::Binary) | (Value::Binary { .. }, Type::Array) => {
            bail!(NotImplemented, "$convert between arrays and binary vectors is not supported")
        }
        (Value::Int32(_), Type::Date) => Err(failure()),
        (_, Type::Date) => {
            let millis = calendar::instant(input).or_else(|| input.as_number()?.to_truncated_i64());
            ok(Value::Date(millis.ok_or_else(failure)?))
        }
        _ => ok(to_number(input, target).ok_or_else(failure)?),
    }
}

fn to_text(input: Value, base: Option<u32>) -> Option<String> {
    let (Some(base), Some(number)) = (base, input.as_number()) else { return stringify::to_string(input) };
    let whole = number.to_exact_i64()?;
    let (sign, size) = (if whole < 0 { "-" } else { "" }, whole.unsigned_abs());
    Some(match base {
        2 => format!("{sign}{size:b}"),
        8 => format!("{sign}{size:o}"),
        16 => format!("{sign}{size:X}"),
        _ => format!("{sign}{size}"),
    })
}

fn to_number(input: Value, target: &Target) -> Option<Number> {
    let number = match (input, target.kind) {
        (Value::Bool(truth), _) => Number::Int32(truth.into()),
        (Value::Date(_), Type::Int32) | (Value::Binary { .. }, Type::Decimal) => return None,
        (Value::Date(millis), _) => Number::Int64(millis),
        (Value::String(text), Type::Double | Type::Decimal) if target.base.is_none() => {
            parse_fraction(text, target.kind)?
        }
        (Value::String(text), _) => Number::Int64(i64::from_str_radix(text, target.base.unwrap_or(10)).ok()?),
        (Value::Binary { bytes, .. }, _) => from_bytes(bytes, target)?,
        _ => input.as_number()?,
    };
    match target.kind {
        Type::Int32 => {
            let in_range = !matches!(number, Number::Double(n) if n > i32::MAX.into() || n < i32::MIN.into());
            number.to_truncated_i64().filter(|_| in_range)?.try_into().ok().map(Number::Int32)
        }
        Type::Int64 => number.to_truncated_i64().map(Number::Int64),
        Type::Double => Some(Number::Double(number.to_f64())).filter(|&double| keeps_size(number, double)),
        Type::Decimal => Some(Number::Decimal(number.to_decimal())),
        _ => None,
    }
}

/// Whether `after` did not overflow to infinity or lose digits by being too near zero.
fn keeps_size(before: Number, after: Number) -> bool {
    before.compare(after).is_eq() || after.to_f64().is_normal()
}

fn parse_fraction(text: &str, kind: Type) -> Option<Number> {
    let decimal = Decimal::parse(text)?;
    let digits = text.split(['e', 'E']).next()?;
    let number = if kind == Type::Double { Number::Double(text.parse().ok()?) } else { Number::Decimal(decimal) };
    let is_extreme =
        number.is_zero() || Number::Double(f64::INFINITY).compare(Number::Decimal(number.to_decimal().abs())).is_eq();
    (!is_extreme || !digits.contains(|digit| ('1'..='9').contains(&digit))).then_some(number)
}

fn from_bytes(bytes: &[u8], target: &Target) -> Option<Number> {
    let push = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
    let bits = if target.is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) };
    match (target.kind, bytes.len()) {
        (Type::Double, 4) => Some(Number::Double(f32::from_bits(bits as u32).into())),
        (Type::Double, 8) => Some(Number::Double(f64::from_bits(bits))),
        (Type::Int32 | Type::Int64, size @ (1 | 2 | 4)) | (Type::Int64, size @ 8) => {
            Some(Number::Int64((bits << (64 - 8 * size)) as i64 >> (64 - 8 * size)))
        }
        _ => None,
    }
}
