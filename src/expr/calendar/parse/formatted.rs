//! Date text that follows a `%` format.

use super::reader::Reader;
use super::{Parts, offset};
use crate::expr::calendar::{date_of, days, iso_days};

/// `format` has passed `check_format`.
pub fn parse(text: &str, format: &str) -> Option<Parts> {
    // The server reads both as C strings.
    let (text, format) = (text.split('\0').next()?, format.split('\0').next()?);
    let (reader, mut format) = (&mut Reader { rest: text }, format.chars());
    let mut parts = Parts::default();
    let (mut iso_year, mut iso_week, mut iso_day) = (None, None, None);
    while let Some(literal) = format.next() {
        match if literal == '%' { format.next()? } else { '%' } {
            '%' => reader.rest = reader.rest.strip_prefix(literal)?,
            'Y' => parts.year = Some(reader.number(4)?),
            'm' => parts.month = Some(reader.number(2)?),
            'b' | 'B' => parts.month = Some(reader.month_name()?),
            'd' => parts.day = Some(reader.number(2)?),
            // The server counts these days from 0 when it reads them, though from 1 when it writes them.
            'j' => parts.set_date(days(parts.year?, 1, reader.number(3)? + 1)),
            'G' => iso_year = Some(reader.next_number(4)?),
            'V' => iso_week = Some(reader.next_number(2).filter(|week| (1..=53).contains(week))?),
            'u' => iso_day = Some(reader.next_number(1).filter(|day| (1..=7).contains(day))?),
            'H' => parts.time.hour = reader.number(2)?,
            'M' => parts.time.minute = two_digits(reader)?,
            'S' => parts.time.second = two_digits(reader)?,
            'L' => parts.time.microsecond = reader.microseconds(3)?,
            'z' => parts.offset = Some(offset::read(reader)?),
            'Z' => parts.offset = Some(signed_minutes(reader)? * 60),
            _ => return None,
        }
    }
    match iso_year {
        Some(_) if parts.year.or(parts.month).or(parts.day).is_some() => return None,
        Some(year) => parts.set_date(iso_days(year, iso_week.unwrap_or(1), iso_day.unwrap_or(1))),
        None if iso_week.or(iso_day).is_some() => return None,
        None => {}
    }
    reader.rest.is_empty().then_some(parts)
}

fn two_digits(reader: &mut Reader) -> Option<i64> {
    Some(reader.digits(2)).filter(|digits| digits.len() == 2)?.parse().ok()
}

fn signed_minutes(reader: &mut Reader) -> Option<i64> {
    let sign = if reader.eat("-") { -1 } else { reader.eat("+").then_some(1)? };
    Some(sign * reader.number(7).unwrap_or(0))
}

impl Parts {
    fn set_date(&mut self, days_since_1970: i64) {
        let (year, month, day) = date_of(days_since_1970);
        (self.year, self.month, self.day) = (Some(year), Some(month), Some(day));
    }
}
