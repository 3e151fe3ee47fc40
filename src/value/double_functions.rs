//! Logarithms, exponentials and trigonometry on doubles, with the last bit that mongod gives on Linux.
//!
//! mongod calls glibc. For most functions glibc is all but correctly rounded, as `fpmath` is and Rust's own wasm
//! library is not. It derives `log10` and the hyperbolic functions from `exp` and `ln` instead, and rounds on the way,
//! so a correctly rounded result would differ from mongod's for up to a fifth of all arguments. Those functions use
//! the same identities here, over the same ranges.

use std::f64::consts::{LN_2, LOG10_E};

use fpmath::{exp, ln};

use super::Function;

/// From here on, `exp(-x)` is too small to change `exp(x)`.
const ONE_SIDED: f64 = 22.0;
/// From here on, 1 is too small to change `x * x`. Below its reciprocal, an odd function equals its argument.
const HUGE: f64 = (1 << 28) as f64;

impl Function {
    pub fn of_double(self, x: f64) -> f64 {
        let odd = |of_positive: fn(f64) -> f64| if x.abs() < 1.0 / HUGE { x } else { of_positive(x.abs()).copysign(x) };
        match self {
            Function::Sqrt => x.sqrt(),
            Function::Exp => exp(x),
            Function::Ln => ln(x),
            Function::Log10 => log10(x),
            Function::Sin => fpmath::sin(x),
            Function::Cos => fpmath::cos(x),
            Function::Tan => fpmath::tan(x),
            Function::Asin => fpmath::asin(x),
            Function::Acos => fpmath::acos(x),
            Function::Atan => fpmath::atan(x),
            Function::Sinh => odd(sinh),
            Function::Cosh => cosh(x.abs()),
            Function::Tanh => tanh(x.abs()).copysign(x),
            Function::Asinh => odd(asinh),
            Function::Acosh => acosh(x),
            Function::Atanh => odd(atanh),
        }
    }
}

fn log10(x: f64) -> f64 {
    // log10(2) in two parts. The first has so few bits that its product with an exponent is exact.
    const LOG10_2_HIGH: f64 = f64::from_bits(0x3FD3_4413_509F_6000);
    const LOG10_2_LOW: f64 = f64::from_bits(0x3D59_FEF3_11F1_2B36);
    let (fraction, exponent) = fpmath::frexp(x);
    // Keep the fraction on the same side of 1 as `x`, so that the terms of the sum never cancel.
    let (fraction, exponent) = if exponent > 0 { (2.0 * fraction, exponent - 1) } else { (fraction, exponent) };
    let exponent = f64::from(exponent);
    (exponent * LOG10_2_LOW + LOG10_E * ln(fraction)) + exponent * LOG10_2_HIGH
}

/// `exp(x) / 2`, also where `exp(x)` alone would overflow.
fn half_exp(x: f64) -> f64 {
    let whole = exp(x);
    if whole.is_finite() {
        return 0.5 * whole;
    }
    let root = exp(0.5 * x);
    0.5 * root * root
}

fn sinh(x: f64) -> f64 {
    if x >= ONE_SIDED {
        return half_exp(x);
    }
    let t = x.exp_m1();
    0.5 * if x < 1.0 { 2.0 * t - t * t / (t + 1.0) } else { t + t / (t + 1.0) }
}

fn cosh(x: f64) -> f64 {
    if x < 0.5 * LN_2 {
        let t = x.exp_m1();
        1.0 + t * t / (2.0 * (1.0 + t))
    } else if x < ONE_SIDED {
        let t = exp(x);
        0.5 * t + 0.5 / t
    } else {
        half_exp(x)
    }
}

fn tanh(x: f64) -> f64 {
    if x >= 1.0 {
        return 1.0 - 2.0 / ((2.0 * x).exp_m1() + 2.0);
    }
    let t = (-2.0 * x).exp_m1();
    -t / (t + 2.0)
}

fn asinh(x: f64) -> f64 {
    if x > HUGE {
        ln(x) + LN_2
    } else if x > 2.0 {
        ln(2.0 * x + 1.0 / ((x * x + 1.0).sqrt() + x))
    } else {
        (x + x * x / (1.0 + (1.0 + x * x).sqrt())).ln_1p()
    }
}

fn acosh(x: f64) -> f64 {
    if x >= HUGE {
        ln(x) + LN_2
    } else if x > 2.0 {
        ln(2.0 * x - 1.0 / (x + (x * x - 1.0).sqrt()))
    } else {
        let t = x - 1.0;
        (t + (2.0 * t + t * t).sqrt()).ln_1p()
    }
}

fn atanh(x: f64) -> f64 {
    let twice = 2.0 * x;
    0.5 * if x < 0.5 { twice + twice * x / (1.0 - x) } else { twice / (1.0 - x) }.ln_1p()
}
