//! The proleptic Gregorian calendar over the whole range of BSON dates, with time zones from the host.

mod format;
mod parse;
mod unit;

pub use self::format::{ISO_FORMAT, check_format, format};
pub use self::parse::parse;
pub use self::unit::Unit;
use crate::error::Result;
use crate::host::Host;
use crate::value::Value;
use crate::{bail, error};

const DAY: i64 = 86_400_000;

/// Days from 0000-03-01 to 1970-01-01, and in 400 years. A year that starts in March ends with its leap day.
const EPOCH_DAYS: i64 = 719_468;
const ERA_DAYS: i64 = 146_097;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The position of a name, given whole or by its first three letters, in any case.
pub fn find_name(names: &[&str], word: &str) -> Option<i64> {
    let is_named = |name: &&str| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word);
    names.iter().position(is_named).map(|position| position as i64)
}

/// The time that a date, timestamp or ObjectId holds.
pub fn instant(value: Value) -> Option<i64> {
    match value {
        Value::Date(millis) => Some(millis),
        Value::Timestamp(time) => Some((time >> 32) as i64 * 1000),
        Value::ObjectId(id) => Some(i64::from(u32::from_be_bytes(*id.first_chunk()?)) * 1000),
        _ => None,
    }
}

/// Days since 1970. Months and days out of range carry over.
pub fn days(year: i64, month: i64, day: i64) -> i64 {
    let months = year * 12 + month - 3;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 1 - EPOCH_DAYS
}

/// The same for an ISO week date. January 4 is always in week 1.
pub fn iso_days(year: i64, week: i64, weekday: i64) -> i64 {
    let anchor = days(year, 1, 4);
    anchor - (anchor + 3).rem_euclid(7) + (week - 1) * 7 + weekday - 1
}

fn days_in_month(year: i64, month: i64) -> i64 {
    days(year, month + 1, 1) - days(year, month, 1)
}

/// Days after Sunday.
fn weekday_of(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

fn date_of(days: i64) -> (i64, i64, i64) {
    let (era, day) = ((days + EPOCH_DAYS).div_euclid(ERA_DAYS), (days + EPOCH_DAYS).rem_euclid(ERA_DAYS));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    (era * 400 + year + (month + 2) / 12, (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1)
}

/// What a clock and a calendar on the wall show.
#[derive(Clone, Copy)]
pub struct Civil {
    /// Since 1970.
    days: i64,
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub millisecond: i64,
}

impl Civil {
    /// `offset` is in milliseconds east of UTC.
    pub fn at(millis: i64, offset: i64) -> Civil {
        let local = millis.saturating_add(offset);
        let (days, time) = (local.div_euclid(DAY), local.rem_euclid(DAY));
        let (year, month, day) = date_of(days);
        let (hour, minute, second) = (time / 3_600_000, time / 60_000 % 60, time / 1000 % 60);
        Civil { days, year, month, day, hour, minute, second, millisecond: time % 1000 }
    }

    /// Days after Sunday.
    pub fn weekday(&self) -> i64 {
        weekday_of(self.days)
    }

    pub fn day_of_year(&self) -> i64 {
        self.days - days(self.year, 1, 1) + 1
    }

    /// Week 1 starts on the year's first Sunday.
    pub fn week(&self) -> i64 {
        (self.day_of_year() + 6 - self.weekday()) / 7
    }

    /// Year, week and day. A week belongs to the year of its Thursday.
    pub fn iso_date(&self) -> [i64; 3] {
        let weekday = (self.days + 3).rem_euclid(7);
        let thursday = self.days - weekday + 3;
        let year = date_of(thursday).0;
        [year, (thursday - days(year, 1, 1)) / 7 + 1, weekday + 1]
    }
}

#[derive(Clone, Copy)]
pub enum Zone<'a> {
    /// Milliseconds east of UTC.
    Fixed(i64),
    Named(&'a str, &'a dyn Host),
}

/// `+hh`, `+hhmm` or `+hh:mm`, in milliseconds.
fn parse_offset(text: &str) -> Option<i64> {
    let (hours, minutes) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    let two_digits = |text: &str| text.parse::<u8>().ok().filter(|_| text.len() == 2 && !text.starts_with('+'));
    let size = (i64::from(two_digits(hours)?) * 60 + i64::from(two_digits(minutes)?)) * 60_000;
    Some(if text.starts_with('-') { -size } else { size })
}

impl<'a> Zone<'a> {
    pub const UTC: Zone<'static> = Zone::Fixed(0);

    pub fn parse(name: &'a str, host: &'a dyn Host) -> Result<Zone<'a>> {
        if let Some(offset) = if name == "UTC" { Some(0) } else { parse_offset(name) } {
            return Ok(Zone::Fixed(offset));
        }
        if host.zone_offset(name, 0).is_none() {
            bail!(
                Location(40485),
                "unrecognized time zone '{name}'; use a name like Europe/Paris or an offset like +02:00"
            );
        }
        Ok(Zone::Named(name, host))
    }

    pub fn is_utc(self) -> bool {
        matches!(self, Zone::Fixed(0))
    }

    /// Milliseconds east of UTC.
    pub fn offset(self, millis: i64) -> i64 {
        match self {
            Zone::Fixed(offset) => offset,
            Zone::Named(name, host) => i64::from(host.zone_offset(name, millis).unwrap_or(0)) * 1000,
        }
    }

    pub fn civil(self, millis: i64) -> Civil {
        Civil::at(millis, self.offset(millis))
    }

    /// When the wall clock shows `local`. A time that comes twice is the later; one that is skipped moves forward.
    pub fn instant(self, local: i128) -> Result<i64> {
        let local = in_range(local)?;
        let later = self.offset(local.saturating_add(DAY));
        let is_later = self.offset(local.saturating_sub(later)) == later;
        in_range(i128::from(local) - i128::from(if is_later { later } else { self.offset(local.saturating_sub(DAY)) }))
    }
}

fn in_range(millis: i128) -> Result<i64> {
    millis.try_into().map_err(|_| error!(Location(5166406), "the result is outside the range of dates"))
}
