//! Decimal numbers of any length. Decimal128 arithmetic is done exactly in these, then rounded once.

use std::cmp::Ordering;

use super::{Decimal, DecimalParts};

pub const PRECISION: usize = 34;
const MIN_EXPONENT: i32 = -6176;
const MAX_EXPONENT: i32 = 6111;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    HalfEven,
    TowardZero,
    Floor,
    Ceiling,
}

/// `digits * 10^exponent`.
#[derive(Clone, Default)]
pub struct Wide {
    pub negative: bool,
    /// Least significant first, with no leading zero: zero has none at all.
    pub digits: Vec<u8>,
    pub exponent: i32,
}

fn trim(digits: &mut Vec<u8>) {
    while digits.pop_if(|digit| *digit == 0).is_some() {}
}

fn compare(a: &[u8], b: &[u8]) -> Ordering {
    a.len().cmp(&b.len()).then_with(|| a.iter().rev().cmp(b.iter().rev()))
}

/// Adds `other * factor * 10^shift` to `digits`. The sum must not be negative.
fn add_multiple(digits: &mut Vec<u8>, other: &[u8], factor: i32, shift: usize) {
    digits.resize(digits.len().max(other.len() + shift) + 1, 0);
    let mut carry = 0;
    for (position, digit) in digits.iter_mut().skip(shift).enumerate() {
        carry += i32::from(*digit) + factor * other.get(position).map_or(0, |&digit| i32::from(digit));
        *digit = carry.rem_euclid(10) as u8;
        carry = carry.div_euclid(10);
    }
    trim(digits);
}

/// Quotient and remainder. The divisor is not zero.
fn long_division(dividend: &[u8], divisor: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut quotient, mut remainder) = (vec![0; dividend.len()], Vec::new());
    for (out, &digit) in quotient.iter_mut().zip(dividend).rev() {
        remainder.insert(0, digit);
        trim(&mut remainder);
        while compare(&remainder, divisor).is_ge() {
            add_multiple(&mut remainder, divisor, -1, 0);
            *out += 1;
        }
    }
    trim(&mut quotient);
    (quotient, remainder)
}

impl Wide {
    pub fn new(negative: bool, coefficient: u128, exponent: i32) -> Wide {
        Wide::of_digits(negative, &coefficient.to_string(), exponent)
    }

    /// Characters other than digits are passed over.
    pub fn of_digits(negative: bool, text: &str, exponent: i32) -> Wide {
        let mut digits = text.bytes().rev().filter(u8::is_ascii_digit).map(|digit| digit - b'0').collect();
        trim(&mut digits);
        Wide { negative, digits, exponent }
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// How many digits stand before the point; negative when zeros follow it.
    pub fn magnitude(&self) -> i32 {
        self.digits.len() as i32 + self.exponent
    }

    pub fn negated(&self) -> Wide {
        Wide { negative: !self.negative, ..self.clone() }
    }

    /// The same number with this exponent, rounded if it loses digits.
    pub fn rescaled(&self, exponent: i32, rounding: Rounding) -> Wide {
        let distance = exponent.abs_diff(self.exponent) as usize;
        let mut digits = Vec::new();
        if exponent <= self.exponent {
            add_multiple(&mut digits, &self.digits, 1, distance);
        } else {
            let (lost, kept) = self.digits.split_at(distance.min(self.digits.len()));
            let nonzero = lost.iter().filter(|&&digit| digit != 0).count();
            let goes_up = match rounding {
                Rounding::HalfEven => match lost.get(distance - 1) {
                    Some(5) => nonzero > 1 || kept.first().is_some_and(|digit| digit % 2 == 1),
                    first_lost => first_lost.is_some_and(|&digit| digit > 5),
                },
                Rounding::TowardZero => false,
                Rounding::Floor => nonzero > 0 && self.negative,
                Rounding::Ceiling => nonzero > 0 && !self.negative,
            };
            digits.extend_from_slice(kept);
            add_multiple(&mut digits, &[1], goes_up.into(), 0);
        }
        Wide { negative: self.negative, digits, exponent }
    }

    /// With at most this many digits.
    pub fn rounded(&self, precision: usize) -> Wide {
        let exponent = self.exponent.max(self.magnitude() - precision as i32);
        let rounded = self.rescaled(exponent, Rounding::HalfEven);
        if rounded.digits.len() > precision { rounded.rounded(precision) } else { rounded }
    }

    /// Drops trailing zeros, but does not raise the exponent past `limit`.
    pub fn reduced(&self, limit: i32) -> Wide {
        let zeros = self.digits.iter().position(|&digit| digit != 0);
        let exponent = zeros.map_or(limit, |zeros| limit.min(self.exponent + zeros as i32).max(self.exponent));
        self.rescaled(exponent, Rounding::TowardZero)
    }

    fn aligned(&self, other: &Wide) -> (Wide, Wide) {
        let exponent = self.exponent.min(other.exponent);
        (self.rescaled(exponent, Rounding::TowardZero), other.rescaled(exponent, Rounding::TowardZero))
    }

    pub fn plus(&self, other: &Wide) -> Wide {
        let (a, b) = self.aligned(other);
        let (mut larger, smaller) = if compare(&a.digits, &b.digits).is_ge() { (a, b) } else { (b, a) };
        add_multiple(&mut larger.digits, &smaller.digits, if self.negative == other.negative { 1 } else { -1 }, 0);
        larger.negative &= !larger.is_zero() || smaller.negative;
        larger
    }

    pub fn times(&self, other: &Wide) -> Wide {
        let mut digits = Vec::new();
        for (shift, &digit) in other.digits.iter().enumerate() {
            add_multiple(&mut digits, &self.digits, digit.into(), shift);
        }
        Wide { negative: self.negative != other.negative, digits, exponent: self.exponent + other.exponent }
    }

    /// Exact, or long enough to round correctly to `precision` digits. The divisor is not zero.
    pub fn over(&self, divisor: &Wide, precision: usize) -> Wide {
        let shift = (precision + 2 + divisor.digits.len()).saturating_sub(self.digits.len());
        let dividend = self.rescaled(self.exponent - shift as i32, Rounding::TowardZero);
        let (mut digits, remainder) = long_division(&dividend.digits, &divisor.digits);
        if let Some(last @ (0 | 5)) = digits.first_mut().filter(|_| !remainder.is_empty()) {
            // So that it looks like neither an exact result nor a tie.
            *last += 1;
        }
        Wide { negative: self.negative != divisor.negative, digits, exponent: dividend.exponent - divisor.exponent }
            .reduced(self.exponent - divisor.exponent)
    }

    /// With the sign of `self`. The divisor is not zero.
    pub fn remainder(&self, divisor: &Wide) -> Wide {
        let (a, b) = self.aligned(divisor);
        Wide { digits: long_division(&a.digits, &b.digits).1, ..a }
    }

    /// The nearest Decimal128.
    pub fn to_decimal(&self) -> Decimal {
        let negative = self.negative;
        let mut fitted = if self.magnitude() - (PRECISION as i32) < MIN_EXPONENT && self.exponent < MIN_EXPONENT {
            self.rescaled(MIN_EXPONENT, Rounding::HalfEven).rounded(PRECISION)
        } else {
            self.rounded(PRECISION)
        };
        if fitted.is_zero() {
            fitted.exponent = fitted.exponent.min(MAX_EXPONENT);
        } else if fitted.magnitude() > MAX_EXPONENT + PRECISION as i32 {
            return Decimal::from_parts(DecimalParts::Infinite { negative });
        } else if fitted.exponent > MAX_EXPONENT {
            fitted = fitted.rescaled(MAX_EXPONENT, Rounding::TowardZero);
        }
        let coefficient = fitted.digits.iter().rev().fold(0, |sum, &digit| sum * 10 + u128::from(digit));
        Decimal::from_parts(DecimalParts::Finite { negative, coefficient, exponent: fitted.exponent })
    }
}
