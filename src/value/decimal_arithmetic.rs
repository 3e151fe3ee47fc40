//! Decimal128 arithmetic and conversions, as IEEE 754-2008 defines them, rounding half to even.
//!
//! Written here because the libraries that do this are either C or hold megabytes of tables.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use super::DecimalParts::{Finite, Infinite, NaN};
use super::wide::{PRECISION, Rounding, Wide};
use super::{Decimal, DecimalParts};

/// Coefficients below this need no rounding.
const COEFFICIENT_LIMIT: u128 = 10u128.pow(PRECISION as u32);

impl From<DecimalParts> for Decimal {
    fn from(parts: DecimalParts) -> Self {
        Decimal::from_parts(parts)
    }
}

impl From<i64> for Decimal {
    fn from(n: i64) -> Self {
        Finite { negative: n < 0, coefficient: n.unsigned_abs().into(), exponent: 0 }.into()
    }
}

impl Decimal {
    /// `None` for NaN and the infinities.
    pub(super) fn to_wide(self) -> Option<Wide> {
        let Finite { negative, coefficient, exponent } = self.parts() else { return None };
        Some(Wide::new(negative, coefficient, exponent))
    }

    pub fn is_negative(self) -> bool {
        matches!(self.parts(), Finite { negative: true, .. } | Infinite { negative: true })
    }

    pub fn abs(self) -> Decimal {
        if self.is_negative() { -self } else { self }
    }

    /// With exactly 15 digits, as the server turns a double into a decimal nearly everywhere.
    pub fn from_f64(n: f64) -> Decimal {
        Decimal::parse(&if n == 0.0 { format!("{n}") } else { format!("{n:.14e}") }).unwrap_or(NaN.into())
    }

    /// With as many of the double's digits as fit.
    pub fn from_f64_exactly(n: f64) -> Decimal {
        // No double has more digits than this.
        let exact = parse_finite(&format!("{n:.767e}"));
        exact.map_or_else(|| Decimal::from_f64(n), |exact| exact.reduced(0).to_decimal())
    }

    /// Rounds what has too many digits, and gives an infinity for what is too large.
    pub fn parse(text: &str) -> Option<Decimal> {
        let is = |word: &str| text.strip_prefix(['+', '-']).unwrap_or(text).eq_ignore_ascii_case(word);
        if is("inf") || is("infinity") {
            return Some(Infinite { negative: text.starts_with('-') }.into());
        }
        if is("nan") { Some(NaN.into()) } else { Some(parse_finite(text)?.to_decimal()) }
    }

    /// The same number with this exponent; NaN if that takes too many digits.
    pub fn quantize(self, exponent: i32, rounding: Rounding) -> Decimal {
        let rescaled = self.to_wide().map(|wide| wide.rescaled(exponent, rounding));
        rescaled.filter(|wide| wide.digits.len() <= PRECISION).map_or(NaN.into(), |wide| wide.to_decimal())
    }

    /// Sums of amounts of money take this path.
    fn add_without_rounding(self, other: Decimal) -> Option<Decimal> {
        let (Finite { exponent: a, .. }, Finite { exponent: b, .. }) = (self.parts(), other.parts()) else {
            return None;
        };
        let scaled = |decimal: Decimal| {
            let Finite { negative, coefficient, exponent } = decimal.parts() else { return None };
            let scaled = (coefficient as i128).checked_mul(10i128.checked_pow((exponent - a.min(b)) as u32)?)?;
            Some(if negative { -scaled } else { scaled })
        };
        let sum = scaled(self)?.checked_add(scaled(other)?)?;
        (1..COEFFICIENT_LIMIT)
            .contains(&sum.unsigned_abs())
            .then(|| Finite { negative: sum < 0, coefficient: sum.unsigned_abs(), exponent: a.min(b) }.into())
    }

    fn combine(self, other: Decimal, operation: fn(&Wide, &Wide) -> Wide) -> Decimal {
        self.to_wide().zip(other.to_wide()).map_or(NaN.into(), |(a, b)| operation(&a, &b).to_decimal())
    }
}

fn parse_finite(text: &str) -> Option<Wide> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number =
        whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit());
    let exponent = exponent.parse::<i64>().ok().filter(|_| is_number)?.clamp(-1 << 30, 1 << 30) as i32;
    Some(Wide::of_digits(text.starts_with('-'), digits, exponent - fraction.len() as i32))
}

impl Neg for Decimal {
    type Output = Decimal;

    fn neg(self) -> Decimal {
        Decimal::from_bytes((u128::from_le_bytes(self.to_bytes()) ^ 1 << 127).to_le_bytes())
    }
}

impl Add for Decimal {
    type Output = Decimal;

    fn add(self, other: Decimal) -> Decimal {
        match (self.parts(), other.parts()) {
            (Infinite { negative: a }, Infinite { negative: b }) if a == b => self,
            (Infinite { .. }, Finite { .. }) => self,
            (Finite { .. }, Infinite { .. }) => other,
            _ => self.add_without_rounding(other).unwrap_or_else(|| self.combine(other, Wide::plus)),
        }
    }
}

impl Sub for Decimal {
    type Output = Decimal;

    fn sub(self, other: Decimal) -> Decimal {
        self + -other
    }
}

impl Mul for Decimal {
    type Output = Decimal;

    fn mul(self, other: Decimal) -> Decimal {
        match (self.parts(), other.parts()) {
            (Infinite { .. }, Infinite { .. } | Finite { coefficient: 1.., .. })
            | (Finite { coefficient: 1.., .. }, Infinite { .. }) => {
                Infinite { negative: self.is_negative() != other.is_negative() }.into()
            }
            _ => self.combine(other, Wide::times),
        }
    }
}

impl Div for Decimal {
    type Output = Decimal;

    fn div(self, other: Decimal) -> Decimal {
        let negative = self.is_negative() != other.is_negative();
        match (self.parts(), other.parts()) {
            (Infinite { .. }, Finite { .. }) | (Finite { coefficient: 1.., .. }, Finite { coefficient: 0, .. }) => {
                Infinite { negative }.into()
            }
            (_, Finite { coefficient: 0, .. }) => NaN.into(),
            (Finite { .. }, Infinite { .. }) => Wide::new(negative, 0, i32::MIN / 2).to_decimal(),
            _ => self.combine(other, |a, b| a.over(b, PRECISION)),
        }
    }
}

impl Rem for Decimal {
    type Output = Decimal;

    fn rem(self, other: Decimal) -> Decimal {
        match (self.parts(), other.parts()) {
            (_, Finite { coefficient: 0, .. }) => NaN.into(),
            (Finite { .. }, Infinite { .. }) => self,
            _ => self.combine(other, Wide::remainder),
        }
    }
}
