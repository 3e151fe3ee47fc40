//! Dates as text, by `%` formats.

use std::fmt::Write;

use super::{Civil, MONTHS};
use crate::bail;
use crate::error::Result;

pub const ISO_FORMAT: &str = "%Y-%m-%dT%H:%M:%S.%LZ";

pub fn check_format(format: &str, is_for_parsing: bool) -> Result<()> {
    let mut chars = format.chars();
    while chars.any(|char| char == '%') {
        match chars.next() {
            None => bail!(Location(18535), "the date format '{format}' ends in an unmatched '%'"),
            Some('w' | 'U') if !is_for_parsing => {}
            Some(letter) if "%bBdGHjLmMSuVYzZ".contains(letter) => {}
            Some(letter) => {
                bail!(Location(18536), "invalid format character '%{letter}' in the date format '{format}'")
            }
        }
    }
    Ok(())
}

/// `format` has passed [`check_format`]. `offset` is in milliseconds east of UTC.
pub fn format(format: &str, millis: i64, offset: i64) -> Result<String> {
    let (civil, minutes) = (Civil::at(millis, offset), offset / 60_000);
    let (mut out, mut chars) = (String::with_capacity(format.len() + 8), format.chars());
    while let Some(char) = chars.next() {
        let letter = if char == '%' { chars.next() } else { None };
        let (number, width) = match letter {
            Some('Y') => (civil.year, 4),
            Some('m') => (civil.month, 2),
            Some('d') => (civil.day, 2),
            Some('H') => (civil.hour, 2),
            Some('M') => (civil.minute, 2),
            Some('S') => (civil.second, 2),
            Some('L') => (civil.millisecond, 3),
            Some('j') => (civil.day_of_year(), 3),
            Some('w') => (civil.weekday() + 1, 1),
            Some('U') => (civil.week(), 2),
            Some('G') => (civil.iso_date()[0], 4),
            Some('V') => (civil.iso_date()[1], 2),
            Some('u') => (civil.iso_date()[2], 1),
            _ => {
                let (month, sign) = (MONTHS[civil.month as usize - 1], if offset < 0 { '-' } else { '+' });
                let _ = match letter {
                    Some('b') => out.write_str(&month[..3]),
                    Some('B') => out.write_str(month),
                    Some('z') => write!(out, "{sign}{:02}{:02}", minutes.abs() / 60, minutes.abs() % 60),
                    Some('Z') => write!(out, "{minutes}"),
                    _ => out.write_char(char),
                };
                continue;
            }
        };
        if !(0..=9999).contains(&number) {
            bail!(Location(18537), "the year {number} is outside the range 0 to 9999 that can be written as text");
        }
        out.extend([1000, 100, 10, 1][4 - width..].iter().map(|unit| char::from(b'0' + (number / unit % 10) as u8)));
    }
    Ok(out)
}
