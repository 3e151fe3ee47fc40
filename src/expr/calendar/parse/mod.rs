//! Text as a date: by a `%` format, or in any form that the server reads without one.
//!
//! The server uses timelib, the library behind PHP's `strtotime`, and its oddities are kept. A text that we read
//! differently, or refused under `onError`, would give a wrong answer with no error.

mod formatted;
mod free_form;
mod grammar;
mod offset;
mod pattern;
mod reader;
mod relative;

use self::relative::Relative;
use super::{DAY, ISO_FORMAT, Zone, days_in_month};
use crate::error::Result;
use crate::{bail, error};

/// No date lies beyond this year.
const MAX_YEAR: i64 = 300_000_000;

/// What a text has said so far.
#[derive(Default)]
struct Parts {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    time: Time,
    /// Seconds east of UTC.
    offset: Option<i64>,
    relative: Relative,
}

#[derive(Clone, Copy, Default)]
struct Time {
    hour: i64,
    minute: i64,
    second: i64,
    microsecond: i64,
}

pub fn parse(text: &str, format: Option<&str>, zone: Option<Zone>) -> Result<i64> {
    let parts = match format {
        Some(format) => formatted::parse(text, format),
        None if let Some(parts) = plain_iso(text) => Some(parts),
        None => free_form::parse(text)?,
    };
    let (local_micros, offset) =
        parts.and_then(|parts| Some((parts.local_micros()?, parts.offset))).ok_or_else(|| {
            error!(
                ConversionFailure,
                "cannot read '{text}' as a date like '{}'",
                format.unwrap_or("2030-12-31T23:59:00Z")
            )
        })?;
    let zone = match (offset, zone.filter(|zone| !zone.is_utc())) {
        (Some(_), Some(_)) => bail!(ConversionFailure, "'{text}' has a time zone, so 'timezone' cannot be given too"),
        (offset, zone) => zone.unwrap_or(Zone::Fixed(offset.unwrap_or(0) * 1000)),
    };
    // The server cuts microseconds off toward 1970, so before that year it rounds up.
    let micros = i128::from(zone.instant(local_micros.div_euclid(1000))?) * 1000 + local_micros.rem_euclid(1000);
    let overflow = |_| error!(DurationOverflow, "'{text}' is too far from 1970 to be counted in microseconds");
    Ok(i64::try_from(micros).map_err(overflow)? / 1000)
}

/// A short cut for the two commonest forms. At these lengths every field has its full width, and so only one reading.
fn plain_iso(text: &str) -> Option<Parts> {
    match text.len() {
        10 => formatted::parse(text, "%Y-%m-%d"),
        24 => formatted::parse(text, ISO_FORMAT).map(|parts| Parts { offset: Some(0), ..parts }),
        _ => None,
    }
}

impl Parts {
    /// Microseconds since 1970 on the wall clock. `None` unless the date is whole, and it and the time exist.
    fn local_micros(&self) -> Option<i128> {
        let (year, month, day) = (self.year?, self.month?, self.day?);
        let Time { hour, minute, second, microsecond } = self.time;
        let is_date =
            year.abs() < MAX_YEAR && (1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day);
        if !is_date || !(0..24).contains(&hour) || minute > 59 || second > 59 {
            return None;
        }
        let time = ((hour * 60 + minute) * 60 + second) * 1_000_000 + microsecond;
        let (day, time) = self.relative.apply([year, month, day], time)?;
        Some((i128::from(day) * i128::from(DAY)) * 1000 + i128::from(time))
    }
}
