//! Date operators.

use crate::bail;
use crate::error::{Code, Result};
use crate::expr::calendar::{self, Civil, Unit, Zone};
use crate::expr::call::{Call, Evaluated, NULL, Operator, Syntax, ok, operator, present};
use crate::expr::node::Node;
use crate::expr::parse::{Parser, named};
use crate::value::{Number, Value, Writer};

const PART: Syntax = Syntax::Custom(parse_part);
const ADD: Syntax = Syntax::Named("startDate unit amount timezone?", &[5166400, 5166401, 5166402]);
const FROM_PARTS: &str =
    "year? month? day? isoWeekYear? isoWeek? isoDayOfWeek? hour? minute? second? millisecond? timezone?";

pub const OPERATORS: &[Operator] = &[
    operator("$year", PART, |call| part(call, |civil| civil.year)),
    operator("$month", PART, |call| part(call, |civil| civil.month)),
    operator("$dayOfMonth", PART, |call| part(call, |civil| civil.day)),
    operator("$hour", PART, |call| part(call, |civil| civil.hour)),
    operator("$minute", PART, |call| part(call, |civil| civil.minute)),
    operator("$second", PART, |call| part(call, |civil| civil.second)),
    operator("$millisecond", PART, |call| part(call, |civil| civil.millisecond)),
    operator("$dayOfYear", PART, |call| part(call, Civil::day_of_year)),
    operator("$dayOfWeek", PART, |call| part(call, |civil| civil.weekday() + 1)),
    operator("$week", PART, |call| part(call, Civil::week)),
    operator("$isoWeekYear", PART, |call| part(call, |civil| civil.iso_date()[0])),
    operator("$isoWeek", PART, |call| part(call, |civil| civil.iso_date()[1])),
    operator("$isoDayOfWeek", PART, |call| part(call, |civil| civil.iso_date()[2])),
    operator("$dateToParts", Syntax::Named("date timezone? iso8601?", &[40524, 40520, 40522]), to_parts),
    operator("$dateFromParts", Syntax::Custom(parse_from_parts), from_parts),
    operator("$dateToString", Syntax::Named("date timezone? format? onNull?", &[18629, 18534, 18628]), to_string),
    operator(
        "$dateFromString",
        Syntax::Named("dateString timezone? format? onNull? onError?", &[40540, 40541, 40542]),
        from_string,
    ),
    operator("$dateAdd", ADD, |call| add(call, 1)),
    operator("$dateSubtract", ADD, |call| add(call, -1)),
    operator(
        "$dateDiff",
        Syntax::Named("startDate endDate unit timezone? startOfWeek?", &[5166301, 5166302, 5166303, 5166304, 5166305]),
        difference,
    ),
    operator(
        "$dateTrunc",
        Syntax::Named("date unit binSize? timezone? startOfWeek?", &[5439007, 5439008, 5439009, 5439010]),
        truncate,
    ),
    operator("$currentDate", Syntax::Named("", &[9940500]), |call| ok(Value::Date(call.scope.context.now))),
];

/// UTC if none is given; `None` if it is null.
fn zone<'a>(call: &Call<'a>, position: usize) -> Result<Option<Zone<'a>>> {
    if !call.has(position) {
        return Ok(Some(Zone::UTC));
    }
    call.string(position, 40517)?.map(|name| Zone::parse(name, &*call.scope.context.host)).transpose()
}

fn instant<'a>(call: &Call<'a>, value: Value<'a>, code: i32) -> Result<i64> {
    calendar::instant(value).ok_or_else(|| call.wrong(code, "a date", value))
}

fn parse_part(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    match spec {
        Value::Doc(doc) if doc.first().is_none_or(|first| !first.name.starts_with('$')) => {
            parser.optional(&named(name, spec, "date timezone?", &[0, 40535, 40539])?)
        }
        Value::Array(items) if items.iter().count() != 1 => bail!(Location(40536), "{name} takes one argument"),
        _ => parser.list(name, spec, 1, 1),
    }
}

fn part<'a>(call: &Call<'a>, pick: fn(&Civil) -> i64) -> Evaluated<'a> {
    let Some(date) = call.present(0)? else { return NULL };
    let Some(zone) = zone(call, 1)? else { return NULL };
    ok(Number::integer(pick(&zone.civil(instant(call, date, 16006)?)), call.name() != "$isoWeekYear"))
}

fn to_parts<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(zone) = zone(call, 1)? else { return NULL };
    let is_iso = match call.present(2)? {
        Some(Value::Bool(is_iso)) => is_iso,
        None if call.has(2) => return NULL,
        None => false,
        other => return Err(call.wrong(40521, "a boolean as 'iso8601'", other)),
    };
    let Some(date) = call.present(0)? else { return NULL };
    let civil = zone.civil(instant(call, date, 16006)?);
    let ([year, week, weekday], Civil { month, day, hour, minute, second, millisecond, .. }) =
        (civil.iso_date(), civil);
    let values = [civil.year, month, day, year, week, weekday, hour, minute, second, millisecond];
    let mut parts = Writer::new();
    for (position, (name, value)) in FROM_PARTS.split("? ").zip(values).enumerate() {
        if position >= 6 || (position >= 3) == is_iso {
            parts.field(name, value as i32);
        }
    }
    call.arena().object(parts)
}

fn parse_from_parts(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let parts = named(name, spec, FROM_PARTS, &[40519, 40518])?;
    if parts[0].is_none() && parts[3].is_none() {
        bail!(Location(40516), "$dateFromParts needs 'year' or 'isoWeekYear'");
    } else if parts[..3].iter().any(Option::is_some) && parts[3..6].iter().any(Option::is_some) {
        let code = if parts[0].is_some() { 40489 } else { 40525 };
        bail!(Location(code), "$dateFromParts cannot mix calendar dates with ISO week dates");
    }
    parser.optional(&parts)
}

fn from_parts<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let mut parts = [1, 1, 1, 1, 1, 1, 0, 0, 0, 0];
    for position in [6, 7, 8, 9, 0, 1, 2, 3, 4, 5].into_iter().filter(|&position| call.has(position)) {
        let Some(value) = call.present(position)? else { return NULL };
        let whole = value.as_number().and_then(|number| number.to_exact_i64());
        parts[position] = whole.ok_or_else(|| call.wrong(40515, "whole numbers", value))?;
        let (range, code, wanted) = match position {
            0 | 3 => (1..=9999, if position == 0 { 40523 } else { 31095 }, "a year from 1 to 9999"),
            8 | 9 => continue,
            _ => (-32768..=32767, 31034, "parts from -32768 to 32767"),
        };
        if !range.contains(&parts[position]) {
            return Err(call.wrong(code, wanted, value));
        }
    }
    let Some(zone) = zone(call, 10)? else { return NULL };
    let [year, month, day, iso_year, week, weekday, hour, minute, second, millisecond] = parts;
    // The server counts these two in the next finer unit.
    if second.checked_mul(1000).and(millisecond.checked_mul(1000)).is_none() {
        bail!(DurationOverflow, "$dateFromParts was given too many seconds or milliseconds");
    }
    let days = if call.has(0) { calendar::days(year, month, day) } else { calendar::iso_days(iso_year, week, weekday) };
    let seconds = i128::from(((days * 24 + hour) * 60 + minute) * 60) + i128::from(second);
    ok(Value::Date(zone.instant(seconds * 1000 + i128::from(millisecond))?))
}

fn to_string<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let format = call.string(2, 18533)?;
    format.map(|format| calendar::check_format(format, false)).transpose()?;
    let Some(zone) = zone(call, 1)? else { return NULL };
    let Some(date) = call.present(0)? else { return if call.has(3) { call.get(3) } else { NULL } };
    let default = calendar::ISO_FORMAT.trim_end_matches(if zone.is_utc() { ' ' } else { 'Z' });
    let Some(format) = (if call.has(2) { format } else { Some(default) }) else { return NULL };
    let millis = instant(call, date, 16006)?;
    call.arena().string(calendar::format(format, millis, zone.offset(millis))?)
}

fn from_string<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let format = call.string(2, 40684)?;
    format.map(|format| calendar::check_format(format, true)).transpose()?;
    let zone = zone(call, 1)?;
    let Some(input) = call.present(0)? else { return if call.has(3) { call.get(3) } else { NULL } };
    let parsed = match input {
        Value::String(_) if zone.is_none() || call.has(2) && format.is_none() => return NULL,
        Value::String(text) => calendar::parse(text, format, zone),
        _ => Err(call.wrong(241, "a string as 'dateString'", input)),
    };
    match parsed {
        Err(error) if error.code() == Code::ConversionFailure && call.has(4) => call.get(4),
        parsed => ok(Value::Date(parsed?)),
    }
}

fn unit(call: &Call, position: usize) -> Result<Option<Unit>> {
    call.string(position, 5439013)?.map(Unit::parse).transpose()
}

/// Days after Sunday; `None` if it is null and matters.
fn start_of_week(call: &Call, unit: Unit) -> Result<Option<i64>> {
    if unit != Unit::Week || !call.has(4) {
        return Ok(Some(0));
    }
    let Some(name) = call.string(4, 5439015)? else { return Ok(None) };
    let day = calendar::find_name(&calendar::WEEKDAYS, name);
    Ok(Some(day.ok_or_else(|| call.wrong(5439016, "a day's name as 'startOfWeek'", Value::String(name)))?))
}

fn add<'a>(call: &Call<'a>, sign: i64) -> Evaluated<'a> {
    let (Some(unit), Some(zone), Some(date), Some(amount)) =
        (unit(call, 1)?, zone(call, 3)?, call.present(0)?, call.present(2)?)
    else {
        return NULL;
    };
    let date = instant(call, date, 5166403)?;
    let whole = amount.as_number().and_then(|amount| amount.to_exact_i64()?.checked_mul(sign));
    ok(Value::Date(unit.add(date, whole.ok_or_else(|| call.wrong(5166405, "a whole amount", amount))?, zone)?))
}

fn difference<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(start) = call.present(0)? else { return NULL };
    let Some(end) = call.present(1)? else { return NULL };
    let (Some(unit), Some(zone)) = (unit(call, 2)?, zone(call, 3)?) else { return NULL };
    let Some(week_start) = start_of_week(call, unit)? else { return NULL };
    ok(unit.difference(instant(call, start, 5166307)?, instant(call, end, 5166307)?, zone, week_start)?)
}

fn truncate<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let size = if call.has(2) { call.get(2)? } else { Some(Value::Int32(1)) };
    let (Some(unit), Some(zone), Some(size)) = (unit(call, 1)?, zone(call, 3)?, present(size)) else { return NULL };
    let size = match size.as_number().and_then(|size| size.to_exact_i64()) {
        Some(size @ 1..) => size,
        other => return Err(call.wrong(if other.is_some() { 5439018 } else { 5439017 }, "a positive binSize", size)),
    };
    let (Some(week_start), Some(date)) = (start_of_week(call, unit)?, call.present(0)?) else { return NULL };
    ok(Value::Date(unit.truncate(instant(call, date, 5439012)?, size, zone, week_start)?))
}
