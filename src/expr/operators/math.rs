//! Roots, powers, logarithms and trigonometry.

use std::f64::consts::PI;

use crate::bail;
use crate::error::Result;
use crate::expr::call::{Call, Evaluated, NULL, ONE, Operator, Syntax, TWO, ok, operator};
use crate::value::{Decimal, Function, Number, Value};

pub const OPERATORS: &[Operator] = &[
    operator("$sqrt", ONE, |call| unary(call, Function::Sqrt)),
    operator("$exp", ONE, |call| unary(call, Function::Exp)),
    operator("$ln", ONE, |call| unary(call, Function::Ln)),
    operator("$log10", ONE, |call| unary(call, Function::Log10)),
    operator("$sin", ONE, |call| unary(call, Function::Sin)),
    operator("$cos", ONE, |call| unary(call, Function::Cos)),
    operator("$tan", ONE, |call| unary(call, Function::Tan)),
    operator("$asin", ONE, |call| unary(call, Function::Asin)),
    operator("$acos", ONE, |call| unary(call, Function::Acos)),
    operator("$atan", ONE, |call| unary(call, Function::Atan)),
    operator("$sinh", ONE, |call| unary(call, Function::Sinh)),
    operator("$cosh", ONE, |call| unary(call, Function::Cosh)),
    operator("$tanh", ONE, |call| unary(call, Function::Tanh)),
    operator("$asinh", ONE, |call| unary(call, Function::Asinh)),
    operator("$acosh", ONE, |call| unary(call, Function::Acosh)),
    operator("$atanh", ONE, |call| unary(call, Function::Atanh)),
    operator("$atan2", TWO, atan2),
    operator("$log", TWO, log),
    operator("$pow", TWO, pow),
    operator("$sigmoid", Syntax::Custom(|parser, _, spec| parser.optional(&[Some(spec)])), sigmoid),
    operator("$degreesToRadians", ONE, |call| scale(call, PI / 180.0, "0.01745329251994329576923690768488613")),
    operator("$radiansToDegrees", ONE, |call| scale(call, 180.0 / PI, "57.29577951308232087679815481410517")),
];

fn apply(function: Function, number: Number) -> Number {
    let double = function.of_double(number.to_f64());
    let Number::Decimal(decimal) = number else { return Number::Double(double) };
    Number::Decimal(decimal.apply(function).unwrap_or_else(|| Decimal::from_f64_exactly(double)))
}

fn unary<'a>(call: &Call<'a>, function: Function) -> Evaluated<'a> {
    let Some(number) = call.number(0, 28765)? else { return NULL };
    let to = |bound: f64| number.compare(Number::Double(bound));
    let (is_allowed, code, wanted) = match function {
        Function::Sqrt => (to(0.0).is_ge(), 28714, "a number that is not negative"),
        Function::Ln => (to(0.0).is_gt(), 28766, "a positive number"),
        Function::Log10 => (to(0.0).is_gt(), 28761, "a positive number"),
        Function::Sin | Function::Cos | Function::Tan => {
            (to(f64::NEG_INFINITY).is_gt() && to(f64::INFINITY).is_lt(), 50989, "a finite number")
        }
        Function::Asin | Function::Acos | Function::Atanh => (to(-1.0).is_ge() && to(1.0).is_le(), 50989, "-1 to 1"),
        Function::Acosh => (to(1.0).is_ge(), 50989, "a number of at least 1"),
        _ => (true, 0, ""),
    };
    if !is_allowed && !number.is_nan() {
        return Err(call.wrong(code, wanted, Value::from(number)));
    }
    if number.is_nan() && matches!(function, Function::Ln | Function::Log10) {
        ok(f64::NAN)
    } else {
        ok(apply(function, number))
    }
}

/// In decimals if either operand is one.
fn binary(a: Number, b: Number, double: f64, decimal: fn(Decimal, Decimal) -> Option<Decimal>) -> Number {
    if !matches!(a, Number::Decimal(_)) && !matches!(b, Number::Decimal(_)) {
        return Number::Double(double);
    }
    Number::Decimal(decimal(a.to_decimal(), b.to_decimal()).unwrap_or_else(|| Decimal::from_f64_exactly(double)))
}

fn operands(call: &Call, codes: [i32; 2]) -> Result<Option<(Number, Number)>> {
    let (Some(a), Some(b)) = (call.present(0)?, call.present(1)?) else { return Ok(None) };
    Ok(Some((call.to_number(a, codes[0])?, call.to_number(b, codes[1])?)))
}

fn atan2<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(y) = call.number(0, 51044)? else { return NULL };
    let Some(x) = call.number(1, 51045)? else { return NULL };
    ok(binary(y, x, fpmath::atan2(y.to_f64(), x.to_f64()), Decimal::atan2))
}

fn log<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some((x, base)) = operands(call, [28756, 28757])? else { return NULL };
    let is_positive = |n: Number| n.is_nan() || n.compare(Number::Int32(0)).is_gt();
    if !is_positive(x) {
        return Err(call.wrong(28758, "a positive number", Value::from(x)));
    } else if !is_positive(base) || base.compare(Number::Int32(1)).is_eq() {
        return Err(call.wrong(28759, "a positive base other than 1", Value::from(base)));
    }
    let double = fpmath::ln(x.to_f64()) / fpmath::ln(base.to_f64());
    if x.is_nan() || base.is_nan() {
        return ok(double);
    }
    ok(binary(x, base, double, |x, base| {
        let ln = |n| apply(Function::Ln, Number::Decimal(n)).to_decimal();
        Some(ln(x) / ln(base))
    }))
}

fn pow<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some((base, exponent)) = operands(call, [28762, 28763])? else { return NULL };
    if base.is_zero() && exponent.to_f64() < 0.0 {
        bail!(Location(28764), "$pow cannot raise 0 to a negative exponent");
    }
    let whole = base.as_integer().zip(exponent.as_integer()).and_then(|(base, exponent)| match base {
        -1..=1 if exponent != 0 => Some(if exponent % 2 == 0 { base.abs() } else { base }),
        _ => base.checked_pow(exponent.try_into().ok()?),
    });
    ok(match whole {
        Some(whole) => Number::integer(whole, matches!((base, exponent), (Number::Int32(_), Number::Int32(_)))),
        None => binary(base, exponent, fpmath::pow(base.to_f64(), exponent.to_f64()), Decimal::pow),
    })
}

fn sigmoid<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(x) = call.number(0, 14)? else { return NULL };
    let one = Number::Int32(1);
    one.divided_by(one.plus(apply(Function::Exp, x.times(Number::Int32(-1))))).map_or(NULL, ok)
}

fn scale<'a>(call: &Call<'a>, factor: f64, decimal_factor: &str) -> Evaluated<'a> {
    match call.number(0, 28765)? {
        Some(Number::Decimal(n)) => Ok(Decimal::parse(decimal_factor).map(|factor| Value::Decimal(n * factor))),
        other => other.map_or(NULL, |n| ok(n.to_f64() * factor)),
    }
}
