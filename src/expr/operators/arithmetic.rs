//! Exact arithmetic, rounding and bitwise operators.

use crate::error::{Error, Result};
use crate::expr::call::{ANY, Call, Evaluated, NULL, ONE, Operator, Syntax, TWO, ok, operator, present};
use crate::value::{Decimal, DecimalParts, Number, Rounding, Value};
use crate::{bail, error};

pub const OPERATORS: &[Operator] = &[
    operator("$add", ANY, add),
    operator("$subtract", TWO, subtract),
    operator("$multiply", ANY, multiply),
    operator("$divide", TWO, |call| divide(call, Number::divided_by, 14, 2)),
    operator("$mod", TWO, |call| divide(call, Number::remainder, 16611, 16610)),
    operator("$abs", ONE, abs),
    operator("$ceil", ONE, |call| to_whole(call, f64::ceil, Rounding::Ceiling)),
    operator("$floor", ONE, |call| to_whole(call, f64::floor, Rounding::Floor)),
    operator("$round", Syntax::List(1, 2), |call| round(call, Rounding::HalfEven)),
    operator("$trunc", Syntax::List(1, 2), |call| round(call, Rounding::TowardZero)),
    operator("$bitAnd", ANY, |call| bitwise(call, -1, |a, b| a & b)),
    operator("$bitOr", ANY, |call| bitwise(call, 0, |a, b| a | b)),
    operator("$bitXor", ANY, |call| bitwise(call, 0, |a, b| a ^ b)),
    operator("$bitNot", ONE, |call| bitwise(call, -1, |a, b| a ^ b)),
];

fn date_overflow() -> Error {
    error!(Overflow, "the result is outside the range of dates")
}

/// The nearest whole number of milliseconds.
fn millis(number: Number) -> Result<i64> {
    let whole = match number {
        Number::Double(n) => Number::Double(n.round()),
        Number::Decimal(n) => Number::Decimal(n.quantize(0, Rounding::HalfEven)),
        whole => whole,
    };
    whole.to_truncated_i64().ok_or_else(date_overflow)
}

fn add<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (mut total, mut date) = (Number::Int32(0), None::<i64>);
    let mut only_ints = true;
    for position in 0..call.count() {
        let Some(value) = call.present(position)? else { return NULL };
        match (value, value.as_number(), date) {
            (_, Some(number), None) => total = total.plus(number),
            (_, Some(number), Some(at)) => date = Some(at.checked_add(millis(number)?).ok_or_else(date_overflow)?),
            (Value::Date(at), _, None) => date = Some(at.checked_add(millis(total)?).ok_or_else(date_overflow)?),
            (Value::Date(_), ..) => bail!(Location(16612), "only one date is allowed in $add"),
            _ => return Err(call.wrong(14, "numbers or a date", value)),
        }
        only_ints &= matches!(value, Value::Int32(_));
    }
    ok(date.map_or(narrowed(total, only_ints).into(), Value::Date))
}

/// A total of ints that overflowed on the way is an int again if it ends up fitting.
fn narrowed(total: Number, only_ints: bool) -> Number {
    if let Number::Int64(n) = total { Number::integer(n, only_ints) } else { total }
}

fn multiply<'a>(call: &Call<'a>) -> Evaluated<'a> {
    // The server multiplies as doubles alongside, and goes on with that product once the exact one will not do.
    let (mut product, mut as_doubles, mut only_ints) = (Number::Int32(1), 1.0, true);
    for position in 0..call.count() {
        let Some(number) = call.number(position, 14)? else { return NULL };
        product = product.times(number);
        if !matches!(product, Number::Decimal(_)) {
            as_doubles *= number.to_f64();
        }
        if let Number::Double(rounded) = &mut product {
            *rounded = as_doubles;
        }
        only_ints &= matches!(number, Number::Int32(_));
    }
    ok(narrowed(product, only_ints))
}

fn subtract<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let [Some(a), Some(b)] = call.both()?.map(present) else { return NULL };
    match (a, b, a.as_number(), b.as_number()) {
        (_, _, Some(a), Some(b)) => ok(a.minus(b)),
        (Value::Date(a), Value::Date(b), ..) => ok(a.checked_sub(b).ok_or_else(date_overflow)?),
        (Value::Date(a), _, _, Some(b)) => ok(Value::Date(a.checked_sub(millis(b)?).ok_or_else(date_overflow)?)),
        _ => bail!(TypeMismatch, "cannot $subtract the {} {b} from the {} {a}", b.type_name(), a.type_name()),
    }
}

fn divide<'a>(
    call: &Call<'a>,
    operation: fn(Number, Number) -> Option<Number>,
    type_code: i32,
    zero_code: i32,
) -> Evaluated<'a> {
    let [Some(a), Some(b)] = call.both()?.map(present) else { return NULL };
    let result = operation(call.to_number(a, type_code)?, call.to_number(b, type_code)?);
    ok(result.ok_or_else(|| call.wrong(zero_code, "a divisor other than zero", b))?)
}

fn abs<'a>(call: &Call<'a>) -> Evaluated<'a> {
    match call.number(0, 28765)? {
        None => NULL,
        Some(Number::Int32(n)) => ok(Number::integer(i64::from(n).abs(), true)),
        Some(Number::Int64(n)) => {
            ok(n.checked_abs().ok_or_else(|| error!(Location(28680), "$abs of the smallest long is not a long"))?)
        }
        Some(Number::Double(n)) => ok(n.abs()),
        Some(Number::Decimal(n)) => ok(Value::Decimal(n.abs())),
    }
}

fn to_whole<'a>(call: &Call<'a>, of_double: fn(f64) -> f64, rounding: Rounding) -> Evaluated<'a> {
    match call.number(0, 28765)? {
        Some(Number::Double(n)) => ok(of_double(n)),
        Some(Number::Decimal(n)) => ok(Value::Decimal(n.quantize(0, rounding))),
        other => other.map_or(NULL, ok),
    }
}

fn round<'a>(call: &Call<'a>, rounding: Rounding) -> Evaluated<'a> {
    let Some(number) = call.number(0, 51081)? else { return NULL };
    let Some(place) = (if call.has(1) { call.present(1)? } else { Some(Value::Int32(0)) }) else { return NULL };
    let places = match call.to_number(place, 16004)?.to_exact_i64() {
        Some(places @ -20..=100) => places as i32,
        other => return Err(call.wrong(if other.is_some() { 51083 } else { 51082 }, "a place from -20 to 100", place)),
    };
    let rounded = |n: Decimal| match n.parts() {
        DecimalParts::Finite { coefficient, exponent, .. } => {
            let finest = coefficient.checked_ilog10().map_or(i32::MIN, |log| exponent + log as i32 - 33);
            n.quantize(finest.max(-places), rounding)
        }
        _ => n,
    };
    match number {
        Number::Decimal(n) => ok(Value::Decimal(rounded(n))),
        Number::Double(n) => {
            ok(round_quickly(n, places, rounding).unwrap_or_else(|| rounded(Decimal::from_f64_exactly(n)).to_f64()))
        }
        whole if places >= 0 => ok(whole),
        whole => {
            let result = Number::Decimal(rounded(whole.to_decimal())).to_exact_i64();
            let result = result.ok_or_else(|| call.wrong(51080, "a result that fits a long", Value::from(whole)))?;
            ok(Number::integer(result, matches!(whole, Number::Int32(_))))
        }
    }
}

/// `None` when the scaled double is so near a boundary that its own rounding could decide the result.
fn round_quickly(n: f64, places: i32, rounding: Rounding) -> Option<f64> {
    let scale = 10u32.checked_pow(places.try_into().ok()?)? as f64;
    let scaled = n * scale;
    let (whole, boundary) =
        if rounding == Rounding::HalfEven { (scaled.round_ties_even(), 0.5) } else { (scaled.trunc(), 0.0) };
    (places == 0 || scaled.abs() < 1e15 && scaled.fract().abs() != boundary).then_some(whole / scale)
}

fn bitwise<'a>(call: &Call<'a>, mut bits: i64, combine: fn(i64, i64) -> i64) -> Evaluated<'a> {
    let mut only_ints = true;
    // The server takes the constants last, so a constant null does not hide the failure of another operand.
    let positions = |of_constants| (0..call.count()).filter(move |&at| call.is_constant(at) == of_constants);
    for position in positions(false).chain(positions(true)) {
        let Some(value) = call.present(position)? else { return NULL };
        let number = call.to_number(value, if call.name() == "$bitNot" { 28765 } else { 14 })?;
        bits = combine(bits, number.as_integer().ok_or_else(|| call.wrong(14, "ints or longs", value))?);
        only_ints &= matches!(value, Value::Int32(_));
    }
    ok(Number::integer(bits, only_ints))
}
