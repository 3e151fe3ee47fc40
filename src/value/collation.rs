//! How strings compare: by code point, or as a language orders them.

use std::cmp::Ordering;

use super::{Doc, DocBuf, Number, Value, collation_key};
use crate::error::Result;
use crate::{bail, error};

pub(super) struct Locale {
    name: &'static str,
    /// Pairs of a letter and an accent that make a letter of their own, which follows the plain one.
    pub letters: &'static str,
    /// The first and last letter of a script that comes before Latin.
    pub script: Option<(char, char)>,
}

const fn locale(name: &'static str) -> Locale {
    Locale { name, letters: "", script: None }
}

/// Languages with other rules are refused.
const LOCALES: &[Locale] = &[
    locale("simple"),
    locale("en"),
    locale("en_US"),
    locale("ca"),
    locale("de"),
    locale("de_AT"),
    locale("fr"),
    locale("ga"),
    locale("id"),
    locale("it"),
    locale("lb"),
    locale("ms"),
    locale("nl"),
    locale("pt"),
    locale("sw"),
    locale("zu"),
    Locale { letters: "n\u{303}", ..locale("es") },
    Locale { letters: "a\u{328}c\u{301}e\u{328}l\u{335}n\u{301}o\u{301}s\u{301}z\u{301}z\u{307}", ..locale("pl") },
    Locale { script: Some(('α', 'ϸ')), ..locale("el") },
    Locale { script: Some(('а', 'ӏ')), ..locale("bg") },
    Locale { script: Some(('а', 'ӏ')), ..locale("ru") },
];

const CASE_FIRST: [&str; 3] = ["off", "lower", "upper"];
const ALTERNATE: [&str; 2] = ["non-ignorable", "shifted"];
const MAX_VARIABLE: [&str; 2] = ["punct", "space"];

/// The ICU data that the server reports, and whose order is followed.
const VERSION: &str = "57.1";

/// Small, because it is passed by value to every comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collation {
    /// A place in [`LOCALES`].
    locale: u8,
    pub(super) strength: u8,
    /// A place in [`CASE_FIRST`].
    case_first: u8,
    flags: u8,
}

impl Collation {
    /// By code point: MongoDB's `simple` locale.
    pub const BINARY: Collation = Collation { locale: 0, strength: 0, case_first: 0, flags: 0 };

    pub(super) const CASE_LEVEL: u8 = 1;
    pub(super) const NUMERIC: u8 = 2;
    pub(super) const SHIFTED: u8 = 4;
    pub(super) const ONLY_SPACE_SHIFTED: u8 = 8;

    pub fn parse(spec: Doc) -> Result<Collation> {
        let mut collation = Collation { strength: 3, ..Collation::BINARY };
        let mut locale = spec.is_empty().then_some("simple");
        for option in spec {
            let (name, value) = (option.name, option.value());
            let mistyped = || error!(TypeMismatch, "the collation option '{name}' cannot be {value}");
            let flag = || if let Value::Bool(flag) = value { Ok(u8::from(flag)) } else { Err(mistyped()) };
            let choice = |choices: &[&str]| {
                let text = value.as_str().ok_or_else(mistyped)?;
                let place = choices.iter().position(|choice| *choice == text).map(|place| place as u8);
                place.ok_or_else(|| error!(BadValue, "the collation option '{name}' is one of {}", choices.join(", ")))
            };
            match name {
                _ if matches!(value, Value::Null) => {}
                "locale" => locale = Some(value.as_str().ok_or_else(mistyped)?),
                "strength" => match Number::to_truncated_i64(value.as_number().ok_or_else(mistyped)?) {
                    Some(strength @ 1..=3) => collation.strength = strength as u8,
                    Some(4 | 5) => bail!(NotImplemented, "collation strength {value} is not supported; use 1, 2 or 3"),
                    _ => bail!(BadValue, "the collation strength must be 1, 2 or 3, not {value}"),
                },
                "caseLevel" => collation.flags |= flag()? * Collation::CASE_LEVEL,
                "numericOrdering" => collation.flags |= flag()? * Collation::NUMERIC,
                "caseFirst" => collation.case_first = choice(&CASE_FIRST)?,
                "alternate" => collation.flags |= choice(&ALTERNATE)? * Collation::SHIFTED,
                "maxVariable" => collation.flags |= choice(&MAX_VARIABLE)? * Collation::ONLY_SPACE_SHIFTED,
                "normalization" | "backwards" if flag()? == 0 => {}
                "normalization" | "backwards" => {
                    bail!(NotImplemented, "the collation option '{name}' is not supported")
                }
                "version" if value.as_str().ok_or_else(mistyped)? == VERSION => {}
                "version" => bail!(IncompatibleCollationVersion, "the only collation version is {VERSION}"),
                _ => bail!(IDLUnknownField, "a collation has no option '{name}'"),
            }
        }
        let Some(locale) = locale else { bail!(IDLFailedToParse, "a collation needs a locale: {spec}") };
        collation.locale = match LOCALES.iter().position(|known| known.name == locale) {
            Some(0) => return Ok(Collation::BINARY),
            Some(place) => place as u8,
            None => {
                let known: Vec<_> = LOCALES.iter().map(|known| known.name).collect();
                bail!(BadValue, "the collation locale '{locale}' is not supported; these are: {}", known.join(", "))
            }
        };
        if collation.case_first != 0 && collation.strength < 3 && !collation.has(Collation::CASE_LEVEL) {
            bail!(BadValue, "the collation option 'caseFirst' needs strength 3 or caseLevel");
        }
        Ok(collation)
    }

    /// The full specification, as `listIndexes` and `listCollections` show it; `None` for [`Collation::BINARY`].
    pub fn describe(self) -> Option<DocBuf> {
        let place = |flag| usize::from(self.has(flag));
        (self != Collation::BINARY).then(|| {
            DocBuf::build(|spec| {
                spec.field("locale", self.locale().name)
                    .field("caseLevel", self.has(Collation::CASE_LEVEL))
                    .field("caseFirst", CASE_FIRST[usize::from(self.case_first)])
                    .field("strength", i32::from(self.strength))
                    .field("numericOrdering", self.has(Collation::NUMERIC))
                    .field("alternate", ALTERNATE[place(Collation::SHIFTED)])
                    .field("maxVariable", MAX_VARIABLE[place(Collation::ONLY_SPACE_SHIFTED)])
                    .field("normalization", false)
                    .field("backwards", false)
                    .field("version", VERSION);
            })
        })
    }

    pub(super) fn locale(self) -> &'static Locale {
        &LOCALES[usize::from(self.locale)]
    }

    pub(super) fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub(super) fn is_upper_first(self) -> bool {
        CASE_FIRST[usize::from(self.case_first)] == "upper"
    }

    #[inline]
    pub fn compare(self, a: &str, b: &str) -> Ordering {
        if self.locale == 0 { a.cmp(b) } else { collation_key::compare(self, a, b) }
    }

    /// Appends bytes that sort as [`Collation::compare`] does, and of which no other string's are a prefix.
    #[inline]
    pub(super) fn write_key(self, text: &str, out: &mut Vec<u8>) {
        if self.locale == 0 { super::key::write_text(text, out) } else { collation_key::write(self, text, out) }
    }
}
