//! The bits of a Decimal128 (IEEE 754-2008, binary integer encoding), and its text.

use std::fmt;

const EXPONENT_BIAS: i32 = 6176;
const COEFFICIENT_BITS: u32 = 113;

#[derive(Clone, Copy, Debug)]
pub struct Decimal([u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalParts {
    NaN,
    Infinite {
        negative: bool,
    },
    /// `coefficient * 10^exponent`, with at most 34 digits and an exponent from -6176 to 6111.
    Finite {
        negative: bool,
        coefficient: u128,
        exponent: i32,
    },
}

impl Decimal {
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Decimal(bytes)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    pub fn from_parts(parts: DecimalParts) -> Self {
        let (negative, magnitude) = match parts {
            DecimalParts::NaN => (false, 0x7C << 120),
            DecimalParts::Infinite { negative } => (negative, 0x78 << 120),
            DecimalParts::Finite { negative, coefficient, exponent } => {
                (negative, ((exponent + EXPONENT_BIAS) as u128) << COEFFICIENT_BITS | coefficient)
            }
        };
        Decimal((u128::from(negative) << 127 | magnitude).to_le_bytes())
    }

    pub fn parts(self) -> DecimalParts {
        let bits = u128::from_le_bytes(self.0);
        let negative = bits >> 127 == 1;
        let (exponent_shift, coefficient) = match (bits >> 122) & 0b11111 {
            0b11111 => return DecimalParts::NaN,
            0b11110 => return DecimalParts::Infinite { negative },
            0b11000.. => (COEFFICIENT_BITS - 2, 0),
            _ => (COEFFICIENT_BITS, bits & ((1 << COEFFICIENT_BITS) - 1)),
        };
        // The standard reads a coefficient of more than 34 digits as zero.
        let coefficient = if coefficient < 10u128.pow(34) { coefficient } else { 0 };
        let exponent = ((bits >> exponent_shift) & 0x3FFF) as i32 - EXPONENT_BIAS;
        DecimalParts::Finite { negative, coefficient, exponent }
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = |negative| if negative { "-" } else { "" };
        let (sign, digits, exponent) = match self.parts() {
            DecimalParts::NaN => return f.write_str("NaN"),
            DecimalParts::Infinite { negative } => return write!(f, "{}Infinity", sign(negative)),
            DecimalParts::Finite { negative, coefficient, exponent } => {
                (sign(negative), coefficient.to_string(), exponent)
            }
        };
        let whole_digits = digits.len() as i32 + exponent;
        if exponent > 0 || whole_digits < -5 {
            let (first, rest) = digits.split_at(1);
            write!(f, "{sign}{first}{}{rest}E{:+}", if rest.is_empty() { "" } else { "." }, whole_digits - 1)
        } else if exponent == 0 {
            write!(f, "{sign}{digits}")
        } else if whole_digits > 0 {
            let (whole, fraction) = digits.split_at(whole_digits as usize);
            write!(f, "{sign}{whole}.{fraction}")
        } else {
            write!(f, "{sign}0.{}{digits}", "0".repeat(-whole_digits as usize))
        }
    }
}
