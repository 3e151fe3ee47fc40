//! Date text without a format: splits it into the tokens of the grammar, and reads each.

use std::cmp::Reverse;

use super::grammar::{Clock, Field, Meaning, RULES};
use super::pattern::{MAX_MATCH_BYTES, longest_match};
use super::reader::Reader;
use super::relative::EarlierTime;
use super::{Parts, Time, offset};
use crate::bail;
use crate::error::Result;
use crate::expr::calendar::{days, iso_days};

/// This bounds the time that one text takes, and keeps the sum of its relative phrases within an `i64`.
const MAX_TOKENS: usize = 100;

/// After a time of four digits the server leaves its mark for "not set" in the microseconds, and then adds it as a
/// number. So it reads `T0815` as ten seconds before 08:15.
const UNSET_MICROSECONDS: i64 = -9_999_999;

/// A text may give a date, a time and a zone only once each.
#[derive(Default)]
struct Parser {
    parts: Parts,
    has_date: bool,
    has_zone: bool,
    /// 2 once four digits have been taken for the year, because there was a time already.
    times: u8,
    has_cleared_time: bool,
}

/// `None` if the server cannot read the text either. One that passes our own limits is an error instead, which
/// `onError` does not replace, because the server may well read it.
pub fn parse(text: &str) -> Result<Option<Parts>> {
    let text = text.trim_matches([' ', '\t', '\n', '\x0B', '\x0C', '\r']);
    // Some patterns end in the zero byte, which stands for the end of the text.
    let text = [text, "\0"].concat();
    let (mut parser, mut rest) = (Parser::default(), &*text);
    for _ in 0..MAX_TOKENS {
        let matches = RULES.iter().filter_map(|(rule, meaning)| Some((longest_match(rule, rest.as_bytes())?, meaning)));
        let Some((length, meaning)) = matches.min_by_key(|(length, _)| Reverse(*length)) else { return Ok(None) };
        if length > MAX_MATCH_BYTES {
            bail!(Overflow, "a date in text may have no part, or run of spaces, over {MAX_MATCH_BYTES} bytes long");
        }
        let Some((token, after)) = rest.split_at_checked(length) else { return Ok(None) };
        if parser.read(*meaning, &mut Reader { rest: token.trim_end_matches('\0') }).is_none() {
            return Ok(None);
        } else if matches!(after, "" | "\0") {
            return Ok(Some(parser.parts));
        }
        rest = after;
    }
    bail!(Overflow, "a date in text may have at most {MAX_TOKENS} parts, spaces and punctuation included")
}

impl Parser {
    /// `token` has matched its rule, so its numbers can be taken as they come.
    fn read(&mut self, meaning: Meaning, token: &mut Reader) -> Option<()> {
        match meaning {
            Meaning::Nothing => {}
            Meaning::Invalid => return None,
            Meaning::Date(fields) => self.date(fields, token)?,
            Meaning::Time(clock) => self.time(clock, token)?,
            Meaning::DateAndTime(fields, clock) => self.date(fields, token).and_then(|()| self.time(clock, token))?,
            Meaning::TimeOrYear if self.times == 1 => (self.parts.year, self.times) = (token.next_number(4), 2),
            Meaning::TimeOrYear => {
                self.time(Clock::TwentyFour, token)?;
                self.parts.time.microsecond = if self.has_cleared_time { 0 } else { UNSET_MICROSECONDS };
            }
            Meaning::Year => self.parts.year = token.number(4),
            Meaning::IsoWeek => self.iso_week(token)?,
            Meaning::Zone => self.set_offset(offset::read(token)?)?,
            Meaning::UnixTime => self.unix_time(token)?,
            Meaning::Noon => (self.parts.time, self.times) = (Time { hour: 12, ..Time::default() }, 1),
            Meaning::AroundHour(minutes) => {
                let hour = token.next_number(2)? + minutes.div_euclid(60);
                let hour = if token.rest.is_empty() { hour } else { with_am_pm(hour, token) };
                self.parts.time = Time { hour, minute: minutes.rem_euclid(60), ..Time::default() };
                self.times = 1;
            }
            Meaning::Relative(phrase) => {
                if self.parts.relative.read(phrase, token)? == EarlierTime::Cleared {
                    self.clear_time();
                }
            }
        }
        Some(())
    }

    fn date(&mut self, fields: &[Field], token: &mut Reader) -> Option<()> {
        if std::mem::replace(&mut self.has_date, true) {
            return None;
        }
        let parts = &mut self.parts;
        for field in fields {
            match field {
                Field::YearAfterSlash if !token.eat("/") => {}
                Field::Year | Field::YearAfterSlash => parts.year = whole_year(token.next_digits(4)),
                Field::SignedYear => parts.year = token.signed_number(),
                Field::Month => parts.month = token.next_number(2),
                Field::MonthName => {
                    let suffix = ["st", "nd", "rd", "th"].iter().find_map(|suffix| token.rest.strip_prefix(suffix));
                    token.rest = suffix.unwrap_or(token.rest);
                    token.skip_to(|next| next.is_ascii_alphabetic());
                    parts.month = token.month_name();
                }
                Field::Day => parts.day = token.next_number(2),
                Field::FirstDay => parts.day = Some(1),
                Field::DayOfYear => (parts.month, parts.day) = (Some(1), token.next_number(3)),
            }
        }
        Some(())
    }

    fn time(&mut self, clock: Clock, token: &mut Reader) -> Option<()> {
        if std::mem::replace(&mut self.times, 1) > 0 {
            return None;
        }
        let mut time = Time { hour: token.next_number(2)?, ..Time::default() };
        for field in [&mut time.minute, &mut time.second] {
            if token.eat(":.") || token.is_at_digit() {
                *field = token.number(2)?;
            }
        }
        if token.eat(":.") {
            time.microsecond = token.microseconds(usize::MAX)?;
        }
        if clock == Clock::Twelve {
            time.hour = with_am_pm(time.hour, token);
        } else if !token.rest.is_empty() {
            // The server does not count a zone that is part of a time, so another may come before or after it.
            token.rest = token.rest.trim_start();
            self.parts.offset = Some(offset::read(token)?);
        }
        self.parts.time = time;
        Some(())
    }

    fn clear_time(&mut self) {
        (self.parts.time, self.times, self.has_cleared_time) = (Time::default(), 0, true);
    }

    fn set_offset(&mut self, offset: i64) -> Option<()> {
        self.parts.offset = Some(offset);
        (!std::mem::replace(&mut self.has_zone, true)).then_some(())
    }

    /// To the server this is January 1 and a number of days, which matters if a relative phrase follows.
    fn iso_week(&mut self, token: &mut Reader) -> Option<()> {
        self.date(&[Field::Year, Field::FirstDay], token)?;
        self.parts.month = Some(1);
        let (year, week, weekday) = (self.parts.year?, token.next_number(2)?, token.next_number(1).unwrap_or(1));
        self.parts.relative.days = iso_days(year, week, weekday) - days(year, 1, 1);
        Some(())
    }

    fn unix_time(&mut self, token: &mut Reader) -> Option<()> {
        let sign = if token.rest.starts_with("@-") { -1 } else { 1 };
        self.parts.relative.seconds += i128::from(token.signed_number()?);
        if token.eat(".") {
            self.parts.relative.microseconds = sign * token.microseconds(6)?;
        }
        (self.parts.year, self.parts.month, self.parts.day) = (Some(1970), Some(1), Some(1));
        self.has_date = false;
        self.clear_time();
        self.set_offset(0)
    }
}

fn whole_year(digits: &str) -> Option<i64> {
    Some(match (digits.parse().ok()?, digits.len()) {
        (year @ ..70, ..4) => year + 2000,
        (year @ ..100, ..4) => year + 1900,
        (year, _) => year,
    })
}

fn with_am_pm(hour: i64, token: &Reader) -> i64 {
    match (hour, token.rest.contains(['p', 'P'])) {
        (12, false) => 0,
        (12, true) | (_, false) => hour,
        (_, true) => hour + 12,
    }
}
