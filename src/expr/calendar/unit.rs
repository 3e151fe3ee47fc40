//! Adding, counting and truncating to units of time.

use super::{Civil, DAY, Zone, days, days_in_month, in_range};
use crate::bail;
use crate::error::Result;

/// 2000-01-01, a Saturday, from which bins are counted.
const ORIGIN_DAYS: i64 = 10_957;

/// More of any calendar unit than the range of dates holds.
const MAX_AMOUNT: i64 = 1 << 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// So many milliseconds, whatever the clocks do.
    Fixed(i64),
    Day,
    Week,
    Months(i64),
}

impl Unit {
    pub fn parse(name: &str) -> Result<Unit> {
        Ok(match name {
            "millisecond" => Unit::Fixed(1),
            "second" => Unit::Fixed(1000),
            "minute" => Unit::Fixed(60_000),
            "hour" => Unit::Fixed(3_600_000),
            "day" => Unit::Day,
            "week" => Unit::Week,
            "month" => Unit::Months(1),
            "quarter" => Unit::Months(3),
            "year" => Unit::Months(12),
            _ => bail!(FailedToParse, "unknown time unit '{name}'; units are singular, from millisecond to year"),
        })
    }

    /// `None` for the units whose length varies in UTC.
    pub fn millis(self) -> Option<i64> {
        match self {
            Unit::Fixed(millis) => Some(millis),
            Unit::Day => Some(DAY),
            Unit::Week => Some(7 * DAY),
            Unit::Months(_) => None,
        }
    }

    /// Days and longer units keep the time on the wall clock; months stop at the last day of a shorter month.
    pub fn add(self, date: i64, amount: i64, zone: Zone) -> Result<i64> {
        let offset = zone.offset(date);
        let civil = Civil::at(date, offset);
        let day_count = match self {
            Unit::Fixed(millis) => return in_range(i128::from(date) + i128::from(amount) * i128::from(millis)),
            _ if !(-MAX_AMOUNT..MAX_AMOUNT).contains(&amount) => return in_range(i128::MAX),
            Unit::Day => amount,
            Unit::Week => amount * 7,
            Unit::Months(months) => {
                let month = civil.month + amount * months;
                days(civil.year, month, civil.day.min(days_in_month(civil.year, month))) - civil.days
            }
        };
        let moved = in_range(i128::from(date) + i128::from(day_count) * i128::from(DAY))?;
        if zone.offset(moved) == offset { Ok(moved) } else { zone.instant(i128::from(moved) + i128::from(offset)) }
    }

    /// How many of this calendar unit lie between the origin and a day.
    fn index(self, civil: Civil, week_start: i64) -> i64 {
        match self {
            Unit::Months(months) => ((civil.year - 2000) * 12 + civil.month - 1).div_euclid(months),
            Unit::Week => (civil.days - first_week(week_start)).div_euclid(7),
            _ => civil.days - ORIGIN_DAYS,
        }
    }

    /// How many boundaries between units are crossed. `week_start` is in days after Sunday.
    pub fn difference(self, start: i64, end: i64, zone: Zone, week_start: i64) -> Result<i64> {
        let index = |date: i64| match self {
            Unit::Fixed(millis) => date.saturating_add(zone.offset(date)).div_euclid(millis),
            _ => self.index(zone.civil(date), week_start),
        };
        // Whole units that the clocks were moved by do not count.
        let moved = if let Unit::Fixed(millis) = self { (zone.offset(end) - zone.offset(start)) / millis } else { 0 };
        in_range(i128::from(index(end)) - i128::from(index(start)) - i128::from(moved))
    }

    /// The start of the bin of `size` units that holds `date`.
    pub fn truncate(self, date: i64, size: i64, zone: Zone, week_start: i64) -> Result<i64> {
        if let Unit::Fixed(millis) = self {
            let origin = i128::from(zone.instant((ORIGIN_DAYS * DAY).into())?);
            let excess = (i128::from(date) - origin).rem_euclid(i128::from(size) * i128::from(millis));
            return in_range(i128::from(date) - excess);
        }
        let size = size.min(MAX_AMOUNT);
        let index = self.index(zone.civil(date), week_start).div_euclid(size) * size;
        let day = match self {
            Unit::Months(months) => days(2000, 1 + index * months, 1),
            Unit::Week => first_week(week_start) + index * 7,
            _ => ORIGIN_DAYS + index,
        };
        zone.instant(i128::from(day) * i128::from(DAY))
    }
}

/// The first day on or after the origin that starts a week.
fn first_week(week_start: i64) -> i64 {
    ORIGIN_DAYS + (week_start + 1) % 7
}
