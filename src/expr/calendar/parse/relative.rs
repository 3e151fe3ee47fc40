//! Phrases that move a date: "+2 days", "next friday", "last day of".

use super::reader::Reader;
use crate::expr::calendar::{DAY, WEEKDAYS, date_of, days, find_name, weekday_of};

const ORDINALS: [&str; 12] = [
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh",
    "twelfth",
];

#[derive(Clone, Copy)]
pub enum Phrase {
    /// "yesterday" and "tomorrow", with their distance, or "today".
    Day(Option<i64>),
    DayOfMonth(Anchor),
    WeekdayOfMonth,
    /// A day's name alone.
    Weekday,
    /// "next week" and the like.
    Week,
    /// "next month", "third friday".
    Ordinal,
    /// "+2 days".
    Amount,
    Ago,
}

/// An end of a month.
#[derive(Clone, Copy)]
pub enum Anchor {
    First,
    Last,
}

/// Which of the days with a name is meant.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Search {
    #[default]
    After,
    OnOrAfter,
    /// The one in the same week, from Monday to Sunday.
    SameWeek,
}

/// The server has room for only one of these, so the later phrase wins.
#[derive(Clone, Copy)]
enum Count {
    WorkingDays(i64),
    /// Weekdays are counted from this end of the month.
    InMonth(Anchor),
}

#[derive(Default)]
pub struct Relative {
    years: i64,
    months: i64,
    pub days: i64,
    pub seconds: i128,
    pub microseconds: i64,
    /// Days after Sunday. "ago" negates it, and Sunday then becomes -7.
    weekday: Option<i64>,
    search: Search,
    day_of_month: Option<Anchor>,
    count: Option<Count>,
}

/// What a phrase does to a time that came before it.
#[derive(PartialEq, Eq)]
pub enum EarlierTime {
    Kept,
    Cleared,
}

impl Relative {
    pub fn read(&mut self, phrase: Phrase, token: &mut Reader) -> Option<EarlierTime> {
        match phrase {
            Phrase::Day(distance) => self.days = distance.unwrap_or(self.days),
            Phrase::DayOfMonth(anchor) => self.day_of_month = Some(anchor),
            Phrase::WeekdayOfMonth => {
                let (amount, search) = ordinal(token)?;
                self.count = Some(Count::InMonth(if amount > 0 { Anchor::First } else { Anchor::Last }));
                self.add(amount, if amount > 0 { Search::OnOrAfter } else { search }, token)?;
            }
            Phrase::Weekday => {
                // "weekday" alone means Monday to the server.
                self.weekday = Some(find_name(&WEEKDAYS, token.rest.get(..3)?).unwrap_or(1));
                if self.search != Search::SameWeek {
                    self.search = Search::OnOrAfter;
                }
            }
            Phrase::Week => {
                self.days += 7 * ordinal(token)?.0;
                (self.weekday, self.search) = (self.weekday.or(Some(1)), Search::SameWeek);
                return Some(EarlierTime::Kept);
            }
            Phrase::Ordinal => return ordinal(token).and_then(|(amount, search)| self.add(amount, search, token)),
            Phrase::Amount => {
                return self.add(token.signed_number()?, Search::OnOrAfter, token).map(|_| EarlierTime::Kept);
            }
            Phrase::Ago => {
                (self.years, self.months) = (-self.years, -self.months);
                (self.days, self.seconds) = (-self.days, -self.seconds);
                self.weekday = self.weekday.map(|weekday| if weekday == 0 { -7 } else { -weekday });
                if let Some(Count::WorkingDays(amount)) = &mut self.count {
                    *amount = -*amount;
                }
                return Some(EarlierTime::Kept);
            }
        }
        Some(EarlierTime::Cleared)
    }

    /// Adds so many of the unit that `token` names next.
    fn add(&mut self, amount: i64, search: Search, token: &Reader) -> Option<EarlierTime> {
        let unit = token.rest.split_whitespace().next()?.to_ascii_lowercase();
        match unit.strip_suffix('s').unwrap_or(&unit) {
            "µ" | "µsec" | "usec" | "microsecond" => self.microseconds += amount,
            "m" | "msec" | "millisecond" => self.microseconds += amount * 1000,
            "sec" | "second" => self.seconds += i128::from(amount),
            "min" | "minute" => self.seconds += i128::from(amount * 60),
            "hour" => self.seconds += i128::from(amount * 3600),
            "day" => self.days += amount,
            "week" => self.days += amount * 7,
            "fortnight" | "forthnight" => self.days += amount * 14,
            "month" => self.months += amount,
            "year" => self.years += amount,
            "weekday" => {
                self.count = Some(Count::WorkingDays(amount));
                return Some(EarlierTime::Cleared);
            }
            name => {
                (self.weekday, self.search) = (Some(find_name(&WEEKDAYS, name)?), search);
                self.days += 7 * if amount > 0 { amount - 1 } else { amount };
                return Some(EarlierTime::Cleared);
            }
        }
        Some(EarlierTime::Kept)
    }

    /// Moves a date and its microseconds since midnight. Gives days since 1970, and the new microseconds.
    pub fn apply(&self, [year, month, day]: [i64; 3], time: i64) -> Option<(i64, i64)> {
        let (month, day, months) = match self.count {
            Some(Count::InMonth(Anchor::First)) => (month + self.months, 1, 0),
            Some(Count::InMonth(Anchor::Last)) => (month + self.months + 1, 1, 0),
            _ => (month, day, self.months),
        };
        let start = self.day_in(year, month, day);
        let (year, month, day) = date_of(start + self.days_to_weekday(weekday_of(start)));
        let micros = self.seconds * 1_000_000 + i128::from(self.microseconds + time);
        let day_micros = i128::from(DAY) * 1000;
        let day = self.day_in(year + self.years, month + months, day + self.days)
            + i64::try_from(micros.div_euclid(day_micros)).ok()?;
        let day = if let Some(Count::WorkingDays(amount)) = self.count { add_working_days(day, amount) } else { day };
        Some((day, micros.rem_euclid(day_micros) as i64))
    }

    /// Days since 1970 of this day, or of the end of its month that a phrase asked for.
    fn day_in(&self, year: i64, month: i64, day: i64) -> i64 {
        match self.day_of_month {
            Some(Anchor::First) => days(year, month, 1),
            Some(Anchor::Last) => days(year, month + 1, 0),
            None => days(year, month, day),
        }
    }

    fn days_to_weekday(&self, from: i64) -> i64 {
        let Some(wanted) = self.weekday else { return 0 };
        let sunday_last = |weekday: i64| if weekday == 0 { 7 } else { weekday };
        let is_passed = wanted < from || (wanted == from && self.search == Search::After && self.days >= 0);
        match self.search {
            Search::SameWeek => sunday_last(wanted) - sunday_last(from),
            _ if wanted < 0 => -wanted - from - 7,
            _ => wanted - from + if is_passed { 7 } else { 0 },
        }
    }
}

/// The number that a word like "next" or "third" stands for.
fn ordinal(token: &mut Reader) -> Option<(i64, Search)> {
    let amount = match &*token.word().to_ascii_lowercase() {
        "this" => return Some((0, Search::OnOrAfter)),
        "last" | "previous" => -1,
        "next" => 1,
        "eight" => 8,
        word => ORDINALS.iter().position(|known| *known == word)? as i64 + 1,
    };
    Some((amount, Search::After))
}

/// Counts Monday to Friday only. From a weekend, counting forward starts at Friday, and otherwise at Monday.
fn add_working_days(day: i64, amount: i64) -> i64 {
    let after_monday = (weekday_of(day) + 6) % 7;
    let target = after_monday.min(if amount > 0 { 4 } else { 5 }) + amount;
    day - after_monday + target.div_euclid(5) * 7 + target.rem_euclid(5)
}
