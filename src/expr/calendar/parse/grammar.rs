//! The forms that date text may take without a format, and what each means.
//!
//! A text is a series of tokens. Each is the longest match of any rule, and of equally long ones the first.

use super::pattern::Pattern::{self, All, Any, Char, Class, Digits, Number, Optional, Repeated, Text, Word};
use super::relative::{Anchor, Phrase};

#[derive(Clone, Copy)]
pub enum Meaning {
    Nothing,
    Date(&'static [Field]),
    Time(Clock),
    DateAndTime(&'static [Field], Clock),
    /// Four digits are a time, or the year if there is a time already.
    TimeOrYear,
    Year,
    IsoWeek,
    Zone,
    /// Seconds since 1970.
    UnixTime,
    Noon,
    /// So many minutes from the hour that follows.
    AroundHour(i64),
    Relative(Phrase),
    /// The server takes this form for one token, and then cannot read it.
    Invalid,
}

/// The fields of a date, in the order in which a form has them.
#[derive(Clone, Copy)]
pub enum Field {
    /// With fewer than four digits, 0 to 69 is in this century and 70 to 99 in the last.
    Year,
    YearAfterSlash,
    SignedYear,
    Month,
    MonthName,
    Day,
    FirstDay,
    /// The server takes this for a day of January, so only the first 31 are valid.
    DayOfYear,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// "am" or "pm" follows.
    Twelve,
    /// A zone may follow.
    TwentyFour,
}

const fn number(least: u8, most: u8) -> Pattern {
    Number { least, most, is_padded: false }
}

const fn padded(least: u8, most: u8) -> Pattern {
    Number { least, most, is_padded: true }
}

const fn digits(least: u8, most: u8) -> Pattern {
    Digits { least, most }
}

const DASH: Pattern = Char("-");
const SLASH: Pattern = Char("/");
const COLON: Pattern = Char(":");
const DOT: Pattern = Char(".");
const SIGN: Pattern = Char("+-");
/// Also the two no-break spaces, which `toLocaleString` writes.
const SPACE: Pattern = Any(&[Repeated(&Char(" \t")), Repeated(&Text("\u{a0}")), Repeated(&Text("\u{202f}"))]);
const GAP: Pattern = Optional(&Repeated(&Char(" \t.-")));
const MANY_DIGITS: Pattern = digits(1, u8::MAX);

const YEAR: Pattern = digits(1, 4);
const YYYY: Pattern = digits(4, 4);
const MONTH: Pattern = number(0, 12);
const MM: Pattern = padded(0, 12);
const DAY: Pattern = All(&[number(0, 31), Optional(&Text("st|nd|rd|th"))]);
const DD: Pattern = padded(0, 31);
/// From 001 to 366.
const DDD: Pattern =
    Any(&[All(&[Char("0"), padded(1, 99)]), All(&[Char("12"), padded(0, 99)]), All(&[Char("3"), padded(0, 66)])]);
const WEEK: Pattern = All(&[YYYY, Optional(&DASH), Char("W"), padded(1, 53)]);
const SHORT_MONTH: Pattern = Word("jan|feb|mar|apr|may|jun|jul|aug|sep|sept|oct|nov|dec");
const LONG_MONTH: Pattern = Word("january|february|march|april|june|july|august|september|october|november|december");
const MONTH_NAME: Pattern = Any(&[SHORT_MONTH, LONG_MONTH, Text("I|II|III|IV|V|VI|VII|VIII|IX|X|XI|XII")]);
const AFTER_DAY: Pattern = Repeated(&Char(",.stndrh\t "));
/// The text ends in a zero byte.
const MONTH_AND_DAY: Pattern = All(&[MONTH_NAME, GAP, DAY, Any(&[AFTER_DAY, Char("\0")])]);

const T: Pattern = Optional(&Char("Tt"));
const TICK: Pattern = Char(":.");
const HOUR: Pattern = number(0, 24);
const HOUR_OF_12: Pattern = number(1, 12);
const HH: Pattern = padded(0, 24);
const MINUTE: Pattern = number(0, 59);
const II: Pattern = padded(0, 59);
const SECOND: Pattern = number(0, 60);
const SS: Pattern = padded(0, 60);
const HH_II_SS: Pattern = All(&[HH, COLON, II, COLON, SS]);
const HOUR_AND_MINUTE: Pattern = All(&[T, HOUR, TICK, MINUTE]);
const MINUTES_OF_12: Pattern = Any(&[All(&[TICK, II]), All(&[TICK, MINUTE, TICK, SS])]);
const AM_PM: Pattern = All(&[Char("AaPp"), Optional(&DOT), Char("Mm"), Optional(&DOT), Char("\0\t ")]);
const SPACED_AM_PM: Pattern = All(&[Optional(&SPACE), AM_PM]);

const OFFSET: Pattern = All(&[
    Optional(&Text("GMT")),
    SIGN,
    Any(&[HOUR, All(&[HOUR, Optional(&COLON), MINUTE]), All(&[HH, II, SS]), HH_II_SS]),
]);
const ABBREVIATION: Pattern = All(&[Optional(&Char("(")), Class(u8::is_ascii_alphabetic, 6), Optional(&Char(")"))]);
/// Like `Europe/Paris`. The server knows the form, but refuses it inside a text.
const ZONE_NAME: Pattern = All(&[
    Class(u8::is_ascii_uppercase, 1),
    Class(u8::is_ascii_lowercase, u8::MAX),
    Repeated(&All(&[Char("_/-"), Class(u8::is_ascii_alphabetic, u8::MAX)])),
]);
const ZONE: Pattern = Any(&[OFFSET, ABBREVIATION, ZONE_NAME]);
const SECOND_AND_ZONE: Pattern = Any(&[SECOND, All(&[SS, Optional(&SPACE), ZONE])]);

const PLURAL: Pattern = Optional(&Char("Ss"));
const DAY_NAME: Pattern = Any(&[
    Word("sun|mon|tue|wed|thu|fri|sat"),
    All(&[Word("sunday|monday|tuesday|wednesday|thursday|friday|saturday"), PLURAL]),
]);
const ANY_DAY: Pattern = Any(&[DAY_NAME, Word("weekday|weekdays")]);
const UNIT: Pattern = Any(&[
    Word("ms|µs|weeks"),
    All(&[Word("msec|millisecond|µsec|microsecond|usec|sec|second|min|minute|hour"), PLURAL]),
    All(&[Word("day|fortnight|forthnight|month|year"), PLURAL]),
    ANY_DAY,
]);
const NEXT_OR_LAST: Pattern = Word("next|last|previous|this");
const ORDINAL: Pattern = Any(&[
    NEXT_OR_LAST,
    Word("first|second|third|fourth|fifth|sixth|seventh|eight|eighth|ninth|tenth|eleventh|twelfth"),
]);
const AMOUNT: Pattern = All(&[Optional(&Repeated(&SIGN)), Optional(&Repeated(&Char(" \t"))), digits(1, 13)]);

const Y_M_D: &[Field] = &[Field::Year, Field::Month, Field::Day];
const SIGNED_Y_M_D: &[Field] = &[Field::SignedYear, Field::Month, Field::Day];
const D_M_Y: &[Field] = &[Field::Day, Field::Month, Field::Year];
const D_NAME_Y: &[Field] = &[Field::Day, Field::MonthName, Field::Year];
const NAME_D_Y: &[Field] = &[Field::MonthName, Field::Day, Field::Year];
const NAME_D: &[Field] = &[Field::MonthName, Field::Day];
const TIMESTAMP: Meaning = Meaning::DateAndTime(Y_M_D, Clock::TwentyFour);

#[rustfmt::skip]
pub const RULES: &[(&[Pattern], Meaning)] = &[
    (&[Word("now")], Meaning::Nothing),
    (&[Word("noon")], Meaning::Noon),
    (&[Word("yesterday")], Meaning::Relative(Phrase::Day(Some(-1)))),
    (&[Word("today|midnight")], Meaning::Relative(Phrase::Day(None))),
    (&[Word("tomorrow")], Meaning::Relative(Phrase::Day(Some(1)))),
    (&[Word("first day of")], Meaning::Relative(Phrase::DayOfMonth(Anchor::First))),
    (&[Word("last day of")], Meaning::Relative(Phrase::DayOfMonth(Anchor::Last))),
    (&[Word("back of "), HOUR, Optional(&SPACED_AM_PM)], Meaning::AroundHour(15)),
    (&[Word("front of "), HOUR, Optional(&SPACED_AM_PM)], Meaning::AroundHour(-15)),
    // second friday of
    (&[ORDINAL, SPACE, DAY_NAME, SPACE, Word("of")], Meaning::Relative(Phrase::WeekdayOfMonth)),
    // @1614932130.5
    (&[Char("@"), Optional(&DASH), MANY_DIGITS, Optional(&All(&[DOT, digits(0, 6)]))], Meaning::UnixTime),

    // 8pm, 8:15:30 p.m.
    (&[HOUR_OF_12, Optional(&MINUTES_OF_12), SPACED_AM_PM], Meaning::Time(Clock::Twelve)),
    // 8:15:30:123PM
    (&[HOUR_OF_12, COLON, II, COLON, SS, TICK, MANY_DIGITS, AM_PM], Meaning::Time(Clock::Twelve)),
    // T08
    (&[Char("Tt"), HOUR], Meaning::Time(Clock::TwentyFour)),
    // 08:15, T08.15.30.123
    (&[HOUR_AND_MINUTE, Optional(&All(&[TICK, SECOND, Optional(&All(&[DOT, MANY_DIGITS]))]))],
        Meaning::Time(Clock::TwentyFour)),
    // 0815
    (&[T, HH, II], Meaning::TimeOrYear),
    // 081530
    (&[T, HH, II, SS], Meaning::Time(Clock::TwentyFour)),

    // 3/5, 3/5/21
    (&[MONTH, SLASH, DAY, Optional(&All(&[SLASH, YEAR]))],
        Meaning::Date(&[Field::Month, Field::Day, Field::YearAfterSlash])),
    // 2021-03-05, +12021-03-05
    (&[Any(&[YYYY, All(&[SIGN, digits(4, 19)])]), DASH, MM, DASH, DD], Meaning::Date(SIGNED_Y_M_D)),
    // 2021/3/5, 2021/03/05/
    (&[YYYY, SLASH, Any(&[All(&[MONTH, SLASH, DAY]), All(&[MM, SLASH, DD, SLASH])])], Meaning::Date(Y_M_D)),
    // 2021-03
    (&[YYYY, DASH, MONTH], Meaning::Date(&[Field::Year, Field::Month, Field::FirstDay])),
    // 21-3-5
    (&[YEAR, DASH, MONTH, DASH, DAY], Meaning::Date(Y_M_D)),
    // 5th March 2021
    (&[DAY, GAP, MONTH_NAME, GAP, YEAR], Meaning::Date(D_NAME_Y)),
    // 5.3.2021, 5-3-2021
    (&[DAY, Char(".\t-"), MONTH, Char(".-"), YYYY], Meaning::Date(D_M_Y)),
    // 5.3.99
    (&[DAY, Char(".\t"), MONTH, DOT, digits(2, 2)], Meaning::Date(D_M_Y)),
    // March 2021
    (&[MONTH_NAME, GAP, YYYY], Meaning::Date(&[Field::MonthName, Field::Year, Field::FirstDay])),
    // 2021 March
    (&[YYYY, GAP, MONTH_NAME], Meaning::Date(&[Field::Year, Field::MonthName, Field::FirstDay])),
    // March 5th, March 5th, 2021
    (&[Any(&[MONTH_AND_DAY, All(&[MONTH_NAME, GAP, DAY, AFTER_DAY, YEAR])])], Meaning::Date(NAME_D_Y)),
    // 5 March
    (&[DAY, GAP, MONTH_NAME], Meaning::Date(&[Field::Day, Field::MonthName])),
    // 20210305
    (&[YYYY, MM, DD], Meaning::Date(Y_M_D)),
    // 20210305T08:15:30, 20210305t081530
    (&[YYYY, MM, DD, Any(&[All(&[Char("T"), HOUR, COLON, II, COLON]), All(&[Char("Tt"), HOUR, II])]), SS], TIMESTAMP),
    // 2021-03-05T08:15:30.123+01:00
    (&[YYYY, DASH, MM, DASH, DD, Char("T"), HH_II_SS, DOT, MANY_DIGITS, Optional(&OFFSET)], TIMESTAMP),
    // 2021-3-5T8:15:30
    (&[YYYY, DASH, MONTH, DASH, DAY, Char("T"), HOUR, COLON, MINUTE, COLON, SECOND], TIMESTAMP),
    // 2021:03:05 08:15:30
    (&[YYYY, COLON, MM, COLON, DD, Char(" "), HH_II_SS], TIMESTAMP),
    // 2021.015
    (&[YYYY, Optional(&Char(".-")), DDD], Meaning::Date(&[Field::Year, Field::DayOfYear])),
    // 2021-W09, 2021W095
    (&[WEEK, Optional(&All(&[Optional(&DASH), Char("01234567")]))], Meaning::IsoWeek),
    // Mar-05-2021
    (&[SHORT_MONTH, DASH, DD, DASH, YEAR], Meaning::Date(NAME_D_Y)),
    // 2021-Mar-05
    (&[YEAR, DASH, SHORT_MONTH, DASH, DD], Meaning::Date(&[Field::Year, Field::MonthName, Field::Day])),
    // 05/Mar/2021:08:15:30 +0100
    (&[DAY, SLASH, SHORT_MONTH, SLASH, YYYY, COLON, HH_II_SS, SPACE, OFFSET],
        Meaning::DateAndTime(D_NAME_Y, Clock::TwentyFour)),
    (&[YYYY], Meaning::Year),

    (&[Word("ago")], Meaning::Relative(Phrase::Ago)),
    (&[ANY_DAY], Meaning::Relative(Phrase::Weekday)),
    (&[NEXT_OR_LAST, SPACE, Word("week")], Meaning::Relative(Phrase::Week)),
    // next month
    (&[ORDINAL, SPACE, UNIT], Meaning::Relative(Phrase::Ordinal)),
    (&[Any(&[SHORT_MONTH, LONG_MONTH])], Meaning::Date(&[Field::MonthName])),
    (&[ZONE], Meaning::Zone),
    // Mar 5 8:15pm
    (&[MONTH_AND_DAY, HOUR_OF_12, MINUTES_OF_12, SPACED_AM_PM], Meaning::DateAndTime(NAME_D, Clock::Twelve)),
    // Mar 5 08:15:30 UTC
    (&[MONTH_AND_DAY, HOUR_AND_MINUTE, Optional(&All(&[COLON, SECOND_AND_ZONE]))],
        Meaning::DateAndTime(NAME_D, Clock::TwentyFour)),
    (&[MONTH_AND_DAY, HOUR_AND_MINUTE, DOT, SECOND_AND_ZONE], Meaning::Invalid),
    // +2 days
    (&[AMOUNT, Optional(&SPACE), Any(&[UNIT, Word("week")])], Meaning::Relative(Phrase::Amount)),
    (&[Any(&[SPACE, Char(".,\n\0")])], Meaning::Nothing),
];
