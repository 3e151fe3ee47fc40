//! Text as a date: by a `%` format, or in the usual written forms.
//!
//! Without a format the server accepts whatever PHP's `strtotime` does. This covers ISO 8601, RFC 2822, numeric
//! dates and dates with a month's name; relative phrases such as "next monday" are refused.

use super::{DAY, MONTHS, WEEKDAYS, Zone, days, days_in_month, find_name, iso_days};
use crate::error::Result;
use crate::{bail, error};

/// Abbreviations, with minutes east of UTC.
#[rustfmt::skip]
const ZONES: [(&str, i16); 31] = [
    ("UTC", 0), ("UT", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("BST", 60), ("CET", 60), ("CEST", 120), ("EET", 120),
    ("EEST", 180), ("MSK", 180), ("JST", 540), ("KST", 540), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780),
    ("AST", -240), ("ADT", -180), ("EST", -300), ("EDT", -240), ("CST", -360), ("CDT", -300), ("MST", -420),
    ("MDT", -360), ("PST", -480), ("PDT", -420), ("AKST", -540), ("AKDT", -480), ("HST", -600), ("HKT", 480),
];

/// Tried in order. Beside the usual letters, `y` is a year of two digits or four, `E` one of exactly four, `n` and
/// `e` a month and a day of exactly two digits, `o` an ordinal's ending, and a space any run of separators.
#[rustfmt::skip]
const DATES: [&str; 18] = [
    "%E-%m-%d", "%E/%m/%d", "%E-W%V-%u", "%EW%V%u", "%E-W%V", "%E%n%e", "%E-%m", "%m/%d/%y",
    "%d-%m-%E", "%d.%m.%E", "%y-%m-%d", "%E-%b-%d", "%b %E", "%b %d%o %y", "%d%o %b %y", "%E %b %d", "%E %b", "%E:%n:%e",
];

#[derive(Clone, Copy, Default)]
struct Reader<'a> {
    rest: &'a str,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    iso_year: Option<i64>,
    week: Option<i64>,
    iso_weekday: Option<i64>,
    /// A day's name moves the date forward to that day.
    weekday: Option<i64>,
    /// Milliseconds since midnight.
    time: Option<i64>,
    offset: Option<i64>,
}

pub fn parse(text: &str, format: Option<&str>, zone: Option<Zone>) -> Result<i64> {
    if let Some(seconds) = text.strip_prefix('@').and_then(|seconds| seconds.parse::<i64>().ok()) {
        return Zone::UTC.instant(i128::from(seconds) * 1000);
    }
    let mut reader = Reader { rest: text, ..Reader::default() };
    let read = match format {
        Some(format) => reader.formatted(format, true).filter(|()| reader.rest.is_empty()),
        None => reader.free_form(),
    };
    let local = read.and_then(|()| reader.local_millis()).ok_or_else(|| {
        error!(ConversionFailure, "cannot read '{text}' as a date like '{}'", format.unwrap_or("2030-12-31T23:59:00Z"))
    })?;
    match (reader.offset, zone.filter(|zone| !zone.is_utc())) {
        (Some(_), Some(_)) => bail!(ConversionFailure, "'{text}' has a time zone, so 'timezone' cannot be given too"),
        (offset, zone) => zone.unwrap_or(Zone::Fixed(offset.unwrap_or(0))).instant(local.into()),
    }
}

impl<'a> Reader<'a> {
    fn take(&mut self, most: usize, is_wanted: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(is_wanted).count());
        self.rest = rest;
        taken
    }

    fn eat(&mut self, char: char) -> bool {
        self.rest.strip_prefix(char).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        self.take(usize::MAX, u8::is_ascii_alphabetic)
    }

    fn number(&mut self, least_digits: usize, most_digits: usize, max: i64) -> Option<i64> {
        let digits = self.take(most_digits, u8::is_ascii_digit);
        digits.parse().ok().filter(|&number| digits.len() >= least_digits && number <= max)
    }

    fn fraction(&mut self, most_digits: usize) -> Option<i64> {
        let digits = Some(self.take(most_digits, u8::is_ascii_digit)).filter(|digits| !digits.is_empty())?;
        Some(digits.bytes().zip([100, 10, 1]).map(|(digit, unit)| i64::from(digit - b'0') * unit).sum())
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat('-') { Some(-1) } else { self.eat('+').then_some(1) }
    }

    /// Keeps what `read` did only if it succeeds.
    fn attempt(&mut self, read: &dyn Fn(&mut Self) -> Option<()>) -> bool {
        let mut trial = *self;
        read(&mut trial).map(|()| *self = trial).is_some()
    }

    fn add_time(&mut self, millis: i64) {
        *self.time.get_or_insert(0) += millis;
    }

    fn formatted(&mut self, format: &str, is_users: bool) -> Option<()> {
        let mut chars = format.chars();
        while let Some(char) = chars.next() {
            match if char == '%' { chars.next()? } else { '%' } {
                '%' if char == ' ' && !is_users => _ = self.take(usize::MAX, |byte| b" ,.-\t".contains(byte)),
                '%' => self.eat(char).then_some(())?,
                letter => self.part(letter)?,
            }
        }
        if is_users {
            let is_real_day = |((year, month), day)| month > 0 && (1..=days_in_month(year, month)).contains(&day);
            let is_iso = self.iso_year.is_some() && self.year.or(self.month).or(self.day).is_none();
            let has_date =
                self.day_of_year.is_some() || self.year.zip(self.month).zip(self.day).is_some_and(is_real_day);
            return (is_iso || has_date && self.iso_year.or(self.week).or(self.iso_weekday).is_none()).then_some(());
        }
        (!self.rest.starts_with(|next: char| next.is_ascii_digit() || next == ':' || next == '-' && self.day.is_none()))
            .then_some(())
    }

    fn part(&mut self, letter: char) -> Option<()> {
        let time = match letter {
            'H' => self.number(1, 2, 23)? * 3_600_000,
            'M' => self.number(2, 2, 59)? * 60_000,
            'S' => self.number(2, 2, 59)? * 1000,
            'L' => self.fraction(3)?,
            _ => 0,
        };
        if time > 0 {
            self.add_time(time);
        }
        match letter {
            'Y' | 'E' => self.year = Some(self.number(4, 4, 9999)?),
            'y' => {
                let (length, year) = (self.rest.len(), self.number(1, 4, 9999)?);
                let century = if year < 70 { 2000 } else { 1900 };
                self.year = Some(if length - self.rest.len() < 4 && year < 100 { year + century } else { year });
            }
            'm' | 'n' => self.month = Some(self.number(if letter == 'n' { 2 } else { 1 }, 2, 12)?),
            'd' | 'e' => self.day = Some(self.number(if letter == 'e' { 2 } else { 1 }, 2, 31)?),
            'b' | 'B' => {
                let word = self.word();
                self.month =
                    Some(find_name(&MONTHS, if word.eq_ignore_ascii_case("sept") { "sep" } else { word })? + 1);
            }
            'j' => self.day_of_year = Some(self.number(1, 3, 365)? + 1),

            'G' => self.iso_year = Some(self.number(1, 4, 9999)?),
            'V' => self.week = Some(self.number(1, 2, 53).filter(|&week| week > 0)?),
            'u' => self.iso_weekday = Some(self.number(1, 1, 7).filter(|&day| day > 0)?),
            'z' => self.zone()?,
            'Z' => self.offset = Some(self.sign()? * self.number(1, 4, 9999)? * 60_000),
            'o' => _ = self.attempt(&|reader| ["st", "nd", "rd", "th"].contains(&reader.word()).then_some(())),
            _ => {}
        }
        Some(())
    }

    fn free_form(&mut self) -> Option<()> {
        loop {
            self.take(usize::MAX, |byte| b" ,\t\n".contains(byte));
            if self.rest.is_empty() {
                return Some(());
            }
            let is_read = self.year.is_none() && DATES.iter().any(|date| self.attempt(&|r| r.formatted(date, false)))
                || self.time.is_none() && self.attempt(&Self::clock)
                || self.attempt(&|reader| find_name(&WEEKDAYS, reader.word()).map(|day| reader.weekday = Some(day)))
                || self.offset.is_none() && self.attempt(&Self::zone);
            is_read.then_some(())?;
        }
    }

    fn clock(&mut self) -> Option<()> {
        let is_marked = self.eat('T') || self.eat('t');
        let mut hour = self.number(1, 2, 23)?;
        let has_colon = self.eat(':') || self.eat('.');
        let (mut rest, mut has_minutes) = (0, false);
        if has_colon || self.rest.starts_with(|next: char| next.is_ascii_digit()) {
            (rest, has_minutes) = (self.number(1, 2, 59)? * 60_000, true);
            if self.eat(':') || !has_colon && self.rest.starts_with(|next: char| next.is_ascii_digit()) {
                rest += self.number(1, 2, 59)? * 1000 + if self.eat('.') { self.fraction(usize::MAX)? } else { 0 };
            }
        }
        let mut after = *self;
        after.take(usize::MAX, |&byte| byte == b' ');
        let half = after.word();
        if let Some(is_pm) = ["am", "pm"].iter().position(|name| name.eq_ignore_ascii_case(half)) {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * is_pm as i64;
            *self = after;
        } else if !has_minutes && !is_marked {
            return None;
        }
        self.add_time(hour * 3_600_000 + rest);
        Some(())
    }

    fn zone(&mut self) -> Option<()> {
        let name = self.word().to_ascii_uppercase();
        let minutes = match (name.as_bytes(), self.sign()) {
            (b"" | b"GMT" | b"UTC", Some(sign)) => {
                let digits = self.take(4, u8::is_ascii_digit);
                let (hours, minutes) = digits.split_at(if digits.len() > 2 { digits.len() - 2 } else { digits.len() });
                let minutes = if self.eat(':') { self.number(1, 2, 59)? } else { minutes.parse().unwrap_or(0) };
                sign * (hours.parse::<i64>().ok()? * 60 + minutes)
            }
            (_, Some(_)) => return None,
            // The military zones.
            ([b'Z'], _) => 0,
            (&[letter @ b'A'..=b'I'], _) => i64::from(letter - b'A' + 1) * 60,
            (&[letter @ b'K'..=b'M'], _) => i64::from(letter - b'A') * 60,
            (&[letter @ b'N'..=b'Y'], _) => i64::from(letter - b'M') * -60,
            _ => ZONES.iter().find(|zone| zone.0 == name)?.1.into(),
        };
        self.offset = Some(minutes * 60_000);
        Some(())
    }

    fn local_millis(&self) -> Option<i64> {
        let day = if self.iso_year.or(self.week).is_some() {
            iso_days(self.iso_year.or(self.year)?, self.week.unwrap_or(1), self.iso_weekday.unwrap_or(1))
        } else if let Some(day) = self.day_of_year {
            days(self.year?, 1, day)
        } else {
            let (year, month, day) = (self.year?, self.month?, self.day.unwrap_or(1));
            (month > 0 && (1..=days_in_month(year, month)).contains(&day)).then(|| days(year, month, day))?
        };
        let ahead = self.weekday.map_or(0, |weekday| (weekday - day - 4).rem_euclid(7));
        Some((day + ahead) * DAY + self.time.unwrap_or(0))
    }
}
