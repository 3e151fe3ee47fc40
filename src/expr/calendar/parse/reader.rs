//! A position in date text, and the numbers and names that can be read there.

use crate::expr::calendar::{MONTHS, find_name};

const ROMAN_MONTHS: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

pub struct Reader<'a> {
    pub rest: &'a str,
}

impl<'a> Reader<'a> {
    /// Takes up to `most` bytes. `is_wanted` must take all of a character or none of it.
    pub fn take(&mut self, most: usize, is_wanted: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.bytes().take(most).take_while(is_wanted).count());
        self.rest = rest;
        taken
    }

    pub fn skip_to(&mut self, is_wanted: fn(char) -> bool) {
        self.rest = self.rest.trim_start_matches(|next| !is_wanted(next));
    }

    /// Takes the next character if it is one of `choices`.
    pub fn eat(&mut self, choices: &str) -> bool {
        self.rest.strip_prefix(|next| choices.contains(next)).map(|rest| self.rest = rest).is_some()
    }

    pub fn is_at_digit(&self) -> bool {
        self.rest.starts_with(|next: char| next.is_ascii_digit())
    }

    pub fn digits(&mut self, most: usize) -> &'a str {
        self.take(most, u8::is_ascii_digit)
    }

    pub fn number(&mut self, most_digits: usize) -> Option<i64> {
        self.digits(most_digits).parse().ok()
    }

    /// Passes over whatever stands before the digits.
    pub fn next_digits(&mut self, most: usize) -> &'a str {
        self.skip_to(|next| next.is_ascii_digit());
        self.digits(most)
    }

    pub fn next_number(&mut self, most_digits: usize) -> Option<i64> {
        self.next_digits(most_digits).parse().ok()
    }

    /// Each minus before the digits changes the sign.
    pub fn signed_number(&mut self) -> Option<i64> {
        let signs = self.take(usize::MAX, |byte| !byte.is_ascii_digit());
        Some(self.number(usize::MAX)? * if signs.matches('-').count() % 2 == 1 { -1 } else { 1 })
    }

    /// The digits after a decimal point, in millionths. The server scales them as a double, and so do we.
    pub fn microseconds(&mut self, most_digits: usize) -> Option<i64> {
        let digits = self.digits(most_digits);
        Some((digits.parse::<f64>().ok()? * fpmath::pow(10.0, 6.0 - digits.len() as f64)) as i64)
    }

    pub fn word(&mut self) -> &'a str {
        self.take(usize::MAX, u8::is_ascii_alphabetic)
    }

    /// From 1 to 12.
    pub fn month_name(&mut self) -> Option<i64> {
        let word = self.word();
        let roman = ROMAN_MONTHS.iter().position(|numeral| numeral.eq_ignore_ascii_case(word));
        let named = find_name(&MONTHS, if word.eq_ignore_ascii_case("sept") { "sep" } else { word });
        Some(named.or(roman.map(|position| position as i64))? + 1)
    }
}
