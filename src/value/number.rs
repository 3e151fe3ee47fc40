//! The four number types, and their one order.

use std::cmp::Ordering;

use super::{Decimal, DecimalParts};

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int32(i32),
    Int64(i64),
    Double(f64),
    Decimal(Decimal),
}

impl Number {
    /// The nearest double.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Int32(n) => n.into(),
            Number::Int64(n) => n as f64,
            Number::Double(n) => n,
            Number::Decimal(n) => n.to_f64(),
        }
    }

    /// The value, if it is a whole number that fits.
    pub fn to_exact_i64(self) -> Option<i64> {
        self.to_truncated_i64().filter(|&whole| self.compare(Number::Int64(whole)).is_eq())
    }

    /// The value without its fraction, if that fits.
    pub fn to_truncated_i64(self) -> Option<i64> {
        match self {
            Number::Int32(n) => Some(n.into()),
            Number::Int64(n) => Some(n),
            Number::Double(n) => (i64::MIN as f64..-(i64::MIN as f64)).contains(&n).then_some(n as i64),
            Number::Decimal(n) => {
                let DecimalParts::Finite { negative, coefficient, exponent } = n.parts() else { return None };
                let scale = 10u128.checked_pow(exponent.unsigned_abs());
                let whole = if exponent < 0 || coefficient == 0 {
                    scale.map_or(0, |scale| coefficient / scale)
                } else {
                    coefficient.checked_mul(scale?)?
                };
                i64::try_from(i128::try_from(whole).ok()? * if negative { -1 } else { 1 }).ok()
            }
        }
    }

    pub fn is_nan(self) -> bool {
        match self {
            Number::Double(n) => n.is_nan(),
            Number::Decimal(n) => n.parts() == DecimalParts::NaN,
            _ => false,
        }
    }

    pub fn is_zero(self) -> bool {
        match self {
            Number::Decimal(n) => matches!(n.parts(), DecimalParts::Finite { coefficient: 0, .. }),
            other => other.to_f64() == 0.0,
        }
    }

    /// By value, whatever the types. NaN equals itself and is below every other number.
    #[inline]
    pub fn compare(self, other: Number) -> Ordering {
        match (self, other) {
            (Number::Int32(a), Number::Int32(b)) => a.cmp(&b),
            (Number::Int64(a), Number::Int64(b)) => a.cmp(&b),
            _ => {
                let (a, b) = (self.place(), other.place());
                a.floor.cmp(&b.floor).then_with(|| a.beyond.cmp(&b.beyond))
            }
        }
    }

    #[inline]
    pub(super) fn place(self) -> Place {
        match self {
            Number::Int32(n) => Place::of_double(n.into()),
            Number::Double(n) => Place::of_double(n),
            Number::Int64(n) if n.unsigned_abs() <= 1 << 53 => Place::of_double(n as f64),
            _ => self.place_between_doubles(),
        }
    }

    #[cold]
    fn place_between_doubles(self) -> Place {
        let nearest = self.to_f64();
        let exact = match self {
            Number::Int64(n) => Digits::new(n < 0, n.unsigned_abs().into(), 0),
            Number::Decimal(n) => match n.parts() {
                DecimalParts::Finite { negative, coefficient: coefficient @ 1.., exponent } => {
                    Digits::new(negative, coefficient, exponent)
                }
                _ => return Place::of_double(nearest),
            },
            _ => return Place::of_double(nearest),
        };
        let side = if nearest == 0.0 {
            if nearest.is_sign_negative() { Ordering::Less } else { Ordering::Greater }
        } else if nearest.is_infinite() {
            0f64.total_cmp(&nearest)
        } else {
            exact.cmp(&Digits::of_double(nearest))
        };
        let floor = if side.is_lt() { nearest.next_down() } else { nearest };
        Place { beyond: side.is_ne().then_some(exact), ..Place::of_double(floor) }
    }
}

/// Where a number lies: the greatest double that is not above it, and its digits if it is not that double.
/// Comparison and index keys both use this, so they cannot disagree.
pub(super) struct Place {
    /// The double's bits, rearranged to sort as an integer.
    pub floor: u64,
    pub beyond: Option<Digits>,
}

impl Place {
    #[inline]
    fn of_double(n: f64) -> Place {
        // Adding zero turns -0 into 0.
        let bits = (n + 0.0).to_bits();
        let floor = if n.is_nan() {
            0
        } else if bits >> 63 == 1 {
            !bits
        } else {
            bits | 1 << 63
        };
        Place { floor, beyond: None }
    }
}

/// A number other than zero, as bytes that sort among numbers of the same sign: its exponent, then 34 digits.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Digits(pub [u8; 18]);

impl Digits {
    fn new(negative: bool, coefficient: u128, exponent: i32) -> Digits {
        let missing = 33 - coefficient.ilog10();
        let mut bytes = [0; 18];
        bytes[..2].copy_from_slice(&((exponent - missing as i32 + 0x4000) as u16).to_be_bytes());
        bytes[2..].copy_from_slice(&(coefficient * 10u128.pow(missing)).to_be_bytes());
        Digits(if negative { bytes.map(|byte| !byte) } else { bytes })
    }

    /// Rounded to 34 digits, which is how the server compares a double with a decimal.
    fn of_double(n: f64) -> Digits {
        let text = format!("{:.33e}", n.abs());
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        let coefficient = digits.bytes().filter(u8::is_ascii_digit).fold(0, |sum, d| sum * 10 + u128::from(d - b'0'));
        Digits::new(n < 0.0, coefficient, exponent.parse().unwrap_or(0) - 33)
    }
}
