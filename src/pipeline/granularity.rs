//! The series of preferred numbers to which `$bucketAuto` can round its boundaries.

use crate::error::Result;
use crate::expr::wrong;
use crate::value::{Number, Value, ValueBuf};

/// Coarser series of a family take every second or fourth of these.
const R40: [u16; 40] = [
    100, 106, 112, 118, 125, 132, 140, 150, 160, 170, 180, 190, 200, 212, 224, 236, 250, 265, 280, 300, 315, 335, 355,
    375, 400, 425, 450, 475, 500, 530, 560, 600, 630, 670, 710, 750, 800, 850, 900, 950,
];
const R80: [u16; 40] = [
    103, 109, 115, 122, 128, 136, 145, 155, 165, 175, 185, 195, 206, 218, 230, 243, 258, 272, 290, 307, 325, 345, 365,
    387, 412, 437, 462, 487, 515, 545, 575, 615, 650, 690, 730, 775, 825, 875, 925, 975,
];
const E24: [u16; 24] = [10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91];

pub enum Granularity {
    PowersOfTwo,
    /// One decade, ascending.
    Series(Vec<u16>),
}

impl Granularity {
    pub fn parse(name: Value) -> Result<Granularity> {
        // The standard departs from its own formula at 920.
        let e192 =
            |step: u8| (100.0 * fpmath::pow(10.0, f64::from(step) / 192.0)).round() as u16 + u16::from(step == 185);
        let e192: Vec<u16> = (0..192).map(e192).collect();
        let (series, step): (&[u16], usize) = match name.as_str() {
            Some("POWERSOF2") => return Ok(Granularity::PowersOfTwo),
            Some("1-2-5") => (&[10, 20, 50], 1),
            Some("R5") => (&[10, 16, 25, 40, 63], 1),
            Some("R10") => (&R40, 4),
            Some("R20") => (&R40, 2),
            Some("R40") => (&R40, 1),
            Some("R80") => (&R80, 1),
            Some("E6") => (&E24, 4),
            Some("E12") => (&E24, 2),
            Some("E24") => (&E24, 1),
            Some("E48") => (&e192, 4),
            Some("E96") => (&e192, 2),
            Some("E192") => (&e192, 1),
            other => {
                let code = if other.is_some() { 40257 } else { 40261 };
                return Err(wrong(code, "$bucketAuto", "a granularity like R5, E12, 1-2-5 or POWERSOF2", Some(name)));
            }
        };
        Ok(Granularity::Series(series.iter().copied().step_by(step).collect()))
    }

    pub fn check(value: Value) -> Result<Number> {
        let code = match value.as_number() {
            Some(number) if number.to_f64() >= 0.0 => return Ok(number),
            Some(number) => {
                if number.is_nan() {
                    40259
                } else {
                    40260
                }
            }
            None => 40258,
        };
        Err(wrong(code, "$bucketAuto with a granularity", "numbers that are not negative", Some(value)))
    }

    /// The nearest member of the series strictly above or below `value`. Zero stays.
    pub fn round(&self, value: Value, up: bool) -> Result<ValueBuf> {
        let number = Granularity::check(value)?;
        let x = number.to_f64();
        if !x.is_normal() {
            return Ok(ValueBuf::new(value));
        }
        let rounded = match self {
            Granularity::PowersOfTwo => {
                fpmath::pow(2.0, if up { x.log2().floor() + 1.0 } else { x.log2().ceil() - 1.0 })
            }
            Granularity::Series(series) => {
                let decade = x.log10().floor() as i32 - series[0].ilog10() as i32;
                // In steps of ten, which rounds as the server does.
                let scale = |power: i32| {
                    (0..power.abs()).fold(1.0, |scale, _| if power < 0 { scale / 10.0 } else { scale * 10.0 })
                };
                let member = |&digits: &u16, power: i32| f64::from(digits) * scale(power);
                let mut near = (decade - 1..=decade + 1).flat_map(|power| series.iter().map(move |n| member(n, power)));
                if up { near.find(|&member| member > x) } else { near.rfind(|&member| member < x) }.unwrap_or(x)
            }
        };
        Ok(ValueBuf::new(Value::from(match (self, number, Number::Double(rounded).to_exact_i64()) {
            (_, Number::Decimal(_), _) => Number::Decimal(Number::Double(rounded).to_decimal()),
            (Granularity::PowersOfTwo, Number::Int32(_) | Number::Int64(_), Some(whole)) => {
                Number::integer(whole, true)
            }
            _ => Number::Double(rounded),
        })))
    }
}
