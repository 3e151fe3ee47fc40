//! Roots, powers, logarithms and trigonometry on decimals, from series carried to 60 digits.
//!
//! Each function covers ordinary finite arguments and gives `None` for the rest, where the answer is a zero, an
//! infinity or NaN that doubles can supply. Results are correctly rounded; the server's can differ in the last digit.

use super::wide::{PRECISION, Rounding, Wide};
use super::{Decimal, Number};

const WORKING: usize = 60;
const PI: &str = "3.14159265358979323846264338327950288419716939937510582097494459230781640628620899862803482534211706";
const LN_10: &str = "2.30258509299404568401799145468436420760110148862877297603332790096757";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Sqrt,
    Exp,
    Ln,
    Log10,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

fn whole(n: i32) -> Wide {
    Wide::new(n < 0, n.unsigned_abs().into(), 0)
}

fn constant(text: &str) -> Wide {
    Wide::of_digits(false, text, 2 - text.len() as i32)
}

fn add(a: &Wide, b: &Wide) -> Wide {
    a.plus(b).rounded(WORKING)
}

fn subtract(a: &Wide, b: &Wide) -> Wide {
    add(a, &b.negated())
}

fn multiply(a: &Wide, b: &Wide) -> Wide {
    a.times(b).rounded(WORKING)
}

fn divide(a: &Wide, b: &Wide) -> Wide {
    a.over(b, WORKING).rounded(WORKING)
}

fn half(x: &Wide) -> Wide {
    multiply(x, &Wide::new(false, 5, -1))
}

/// The sum of terms that start at `first`, where the n-th is the one before times `ratio` and the fraction `step(n)`.
fn series(first: Wide, ratio: &Wide, step: fn(i32) -> (i32, i32)) -> Wide {
    let (mut sum, mut term) = (first.clone(), first);
    for n in 1..1000 {
        let (above, below) = step(n);
        term = divide(&multiply(&term, ratio).times(&whole(above)), &whole(below));
        if term.is_zero() || term.magnitude() < sum.magnitude() - WORKING as i32 {
            break;
        }
        sum = add(&sum, &term);
    }
    sum
}

/// Newton's method, from a double's estimate.
fn sqrt(x: &Wide) -> Wide {
    let scale = x.magnitude() / 2;
    let estimate = Wide { exponent: x.exponent - 2 * scale, ..x.clone() }.to_decimal().to_f64().sqrt();
    let Some(mut root) = Decimal::from_f64(estimate).to_wide().filter(|root| !root.is_zero()) else { return whole(0) };
    root.exponent += scale;
    (0..3).fold(root, |root, _| half(&add(&root, &divide(x, &root))))
}

fn exp(x: &Wide) -> Option<Wide> {
    let tens = divide(x, &constant(LN_10)).to_decimal().to_f64().round();
    let tens = (tens.abs() < 100_000.0).then_some(tens as i32)?;
    let mut power = series(whole(1), &subtract(x, &constant(LN_10).times(&whole(tens))), |n| (1, n));
    power.exponent += tens;
    Some(power)
}

/// `x + x³/3 + x⁵/5 ...`, which is atanh; with alternating signs it is atan.
fn odd_series(x: Wide, alternates: bool) -> Wide {
    let square = Wide { negative: alternates, ..multiply(&x, &x) };
    series(x, &square, |n| (2 * n - 1, 2 * n + 1))
}

fn ln(x: &Wide) -> Option<Wide> {
    let tens = x.magnitude() - i32::from(*x.digits.last().filter(|_| !x.negative)? < 3);
    let near_one = Wide { exponent: x.exponent - tens, ..x.clone() };
    let atanh = odd_series(divide(&subtract(&near_one, &whole(1)), &add(&near_one, &whole(1))), false);
    Some(add(&atanh.times(&whole(2)), &constant(LN_10).times(&whole(tens))))
}

/// The sine of `x` plus so many right angles.
fn sin(x: &Wide, right_angles: i32) -> Option<Wide> {
    let pi = (x.magnitude() < 50).then(|| constant(PI))?;
    let angle = x.plus(&pi.times(&Wide::new(false, 5 * right_angles as u128, -1))).remainder(&pi.times(&whole(2)));
    let angle = angle.rounded(WORKING);
    Some(series(angle.clone(), &multiply(&angle, &angle), |n| (-1, 2 * n * (2 * n + 1))))
}

fn sinh(x: &Wide) -> Option<Wide> {
    if x.magnitude() < 0 {
        return Some(series(x.clone(), &multiply(x, x), |n| (1, 2 * n * (2 * n + 1))));
    }
    Some(half(&subtract(&exp(x)?, &exp(&x.negated())?)))
}

fn hypotenuse(a: &Wide, b: &Wide) -> Wide {
    sqrt(&add(&multiply(a, a), &multiply(b, b)))
}

/// The angle of the point (x, y), by halving it until the series is quick.
fn angle(y: &Wide, x: &Wide) -> Option<Wide> {
    let run = (0..4).fold(x.clone(), |x, _| add(&x, &hypotenuse(&x, y)));
    if run.is_zero() {
        return x.negative.then(|| Wide { negative: y.negative, ..constant(PI) });
    }
    Some(odd_series(divide(y, &run), true).times(&whole(16)))
}

/// With all 34 digits, as the server gives inexact results.
fn padded(x: &Wide) -> Decimal {
    let x = x.rounded(PRECISION);
    x.rescaled(if x.is_zero() { -6176 } else { x.magnitude() - PRECISION as i32 }, Rounding::HalfEven).to_decimal()
}

impl Decimal {
    pub fn apply(self, function: Function) -> Option<Decimal> {
        let (x, one) = (&if function == Function::Atan { self.to_wide_or_huge() } else { self.to_wide() }?, &whole(1));
        let below_one = || Some(one.plus(&x.times(x).negated())).filter(|rest| !rest.negative);
        let cosh = || Some(half(&add(&exp(x)?, &exp(&x.negated())?)));
        let result = match function {
            Function::Cos | Function::Cosh if x.is_zero() => one.clone(),
            Function::Acos => angle(&sqrt(&below_one()?), x)?,
            Function::Sqrt if x.negative && !x.is_zero() => return None,
            Function::Sqrt => {
                let root = Wide { negative: x.negative, ..sqrt(x).rounded(PRECISION) };
                let is_exact = root.times(&root).plus(&x.negated()).is_zero();
                return Some(if is_exact {
                    root.reduced(x.exponent.div_euclid(2)).to_decimal()
                } else {
                    padded(&root)
                });
            }
            Function::Exp if x.is_zero() => return None,
            _ if x.is_zero() => return Some(self),
            Function::Exp => exp(x)?,
            Function::Ln => Some(ln(x)?).filter(|log| !log.is_zero())?,
            Function::Log10 if !x.negative && x.reduced(i32::MAX).digits == [1] => {
                return Some(whole(x.magnitude() - 1).to_decimal());
            }
            Function::Log10 => divide(&ln(x)?, &constant(LN_10)),
            Function::Sin => sin(x, 0)?,
            Function::Cos => sin(x, 1)?,
            Function::Tan => divide(&sin(x, 0)?, &sin(x, 1).filter(|cos| !cos.is_zero())?),
            Function::Asin => angle(x, &sqrt(&below_one()?))?,
            Function::Atan => angle(x, one)?,
            Function::Sinh => sinh(x)?,
            Function::Cosh => cosh()?,
            Function::Tanh => divide(&sinh(x)?, &cosh()?),
            Function::Asinh | Function::Atanh if x.magnitude() < -20 => x.clone(),
            Function::Asinh => {
                Wide { negative: x.negative, ..ln(&add(&Wide { negative: false, ..x.clone() }, &hypotenuse(x, one)))? }
            }
            Function::Acosh => Some(ln(&add(x, &sqrt(&subtract(&x.times(x), one))))?).filter(|log| !log.is_zero())?,
            Function::Atanh => half(&subtract(&ln(&add(one, x))?, &ln(&subtract(one, x))?)),
        };
        Some(padded(&result))
    }

    /// An infinity stands as a number beyond every finite one.
    fn to_wide_or_huge(self) -> Option<Wide> {
        self.to_wide().or_else(|| (!Number::Decimal(self).is_nan()).then(|| Wide::new(self.is_negative(), 1, 13_000)))
    }

    pub fn pow(self, exponent: Decimal) -> Option<Decimal> {
        let (base, power) = (self.to_wide_or_huge()?, exponent.to_wide()?);
        if power.is_zero() || base.is_zero() {
            return Some(padded(&whole(power.is_zero().into())));
        }
        let is_odd = base.negative && Number::Decimal(exponent).to_exact_i64()? % 2 != 0;
        let size = exp(&multiply(&power, &ln(&self.abs().to_wide()?)?))?;
        Some(padded(&Wide { negative: is_odd, ..size }))
    }

    pub fn atan2(self, x: Decimal) -> Option<Decimal> {
        Some(padded(&angle(&self.to_wide_or_huge()?, &x.to_wide_or_huge()?).filter(|angle| !angle.is_zero())?))
    }
}
