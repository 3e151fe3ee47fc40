//! Arithmetic across the four number types.
//!
//! A result has the wider type of its operands: int, long, double, decimal. An int that overflows becomes a long.
//! A long that overflows makes the `checked_` operations give `None`, as `$inc` and `$mul` need; the others then
//! give a double, as expressions do.

use super::{Decimal, Number};

/// Two operands in the type that their result has.
enum Pair {
    Whole { a: i64, b: i64, are_ints: bool },
    Double(f64, f64),
    Decimal(Decimal, Decimal),
}

impl Number {
    pub fn to_decimal(self) -> Decimal {
        match self {
            Number::Int32(n) => i64::from(n).into(),
            Number::Int64(n) => n.into(),
            Number::Double(n) => Decimal::from_f64(n),
            Number::Decimal(n) => n,
        }
    }

    /// The value of an int or a long.
    #[inline]
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Number::Int32(n) => Some(n.into()),
            Number::Int64(n) => Some(n),
            _ => None,
        }
    }

    /// An int if that is wanted and `n` fits, otherwise a long.
    #[inline]
    pub fn integer(n: i64, wants_int: bool) -> Number {
        i32::try_from(n).ok().filter(|_| wants_int).map_or(Number::Int64(n), Number::Int32)
    }

    fn pair(self, other: Number) -> Pair {
        match (self, other, self.as_integer().zip(other.as_integer())) {
            (_, _, Some((a, b))) => {
                Pair::Whole { a, b, are_ints: matches!((self, other), (Number::Int32(_), Number::Int32(_))) }
            }
            (Number::Decimal(_), ..) | (_, Number::Decimal(_), _) => {
                Pair::Decimal(self.to_decimal(), other.to_decimal())
            }
            _ => Pair::Double(self.to_f64(), other.to_f64()),
        }
    }

    pub fn checked_add(self, other: Number) -> Option<Number> {
        Some(match self.pair(other) {
            Pair::Whole { a, b, are_ints } => Number::integer(a.checked_add(b)?, are_ints),
            Pair::Double(a, b) => Number::Double(a + b),
            Pair::Decimal(a, b) => Number::Decimal(a + b),
        })
    }

    pub fn checked_mul(self, other: Number) -> Option<Number> {
        Some(match self.pair(other) {
            Pair::Whole { a, b, are_ints } => Number::integer(a.checked_mul(b)?, are_ints),
            Pair::Double(a, b) => Number::Double(a * b),
            Pair::Decimal(a, b) => Number::Decimal(a * b),
        })
    }

    pub fn plus(self, other: Number) -> Number {
        self.checked_add(other).unwrap_or_else(|| Number::Double(self.to_f64() + other.to_f64()))
    }

    pub fn minus(self, other: Number) -> Number {
        match self.pair(other) {
            Pair::Whole { a, b, are_ints } => {
                a.checked_sub(b).map_or(Number::Double(a as f64 - b as f64), |n| Number::integer(n, are_ints))
            }
            Pair::Double(a, b) => Number::Double(a - b),
            Pair::Decimal(a, b) => Number::Decimal(a - b),
        }
    }

    pub fn times(self, other: Number) -> Number {
        self.checked_mul(other).unwrap_or_else(|| Number::Double(self.to_f64() * other.to_f64()))
    }

    /// A double or a decimal; `None` when the divisor is zero.
    pub fn divided_by(self, divisor: Number) -> Option<Number> {
        (!divisor.is_zero()).then(|| match self.pair(divisor) {
            Pair::Decimal(a, b) => Number::Decimal(a / b),
            _ => Number::Double(self.to_f64() / divisor.to_f64()),
        })
    }

    /// With the sign of `self`; `None` when the divisor is zero.
    pub fn remainder(self, divisor: Number) -> Option<Number> {
        (!divisor.is_zero()).then(|| match self.pair(divisor) {
            Pair::Whole { a, b, are_ints } => Number::integer(a.checked_rem(b).unwrap_or(0), are_ints),
            Pair::Double(a, b) => Number::Double(a % b),
            Pair::Decimal(a, b) => Number::Decimal(a % b),
        })
    }
}
