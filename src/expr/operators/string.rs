//! String operators. As on the server, case operators know only ASCII, and none follows the collation.

use std::borrow::Cow;

use super::stringify::coerce_to_string;
use crate::error::Result;
use crate::expr::arena::check_size;
use crate::expr::call::{ANY, Call, Evaluated, NULL, ONE, Operator, Syntax, TWO, ok, operator};
use crate::value::{Number, Value};
use crate::{bail, error};

const TRIM: Syntax = Syntax::Named("input chars?", &[50696, 50694, 50695]);

/// What `$trim` removes by default, besides U+2000 to U+200A.
const SPACES: &str = "\0\t\n\x0B\x0C\r \u{A0}\u{1680}";

pub const OPERATORS: &[Operator] = &[
    operator("$concat", ANY, concat),
    operator("$toLower", ONE, |call| call.arena().string(coerced(call, call.get(0)?)?.to_ascii_lowercase())),
    operator("$toUpper", ONE, |call| call.arena().string(coerced(call, call.get(0)?)?.to_ascii_uppercase())),
    operator("$strcasecmp", TWO, |call| {
        let [a, b] = call.all()?;
        ok(coerced(call, a)?.to_ascii_uppercase().cmp(&coerced(call, b)?.to_ascii_uppercase()) as i32)
    }),
    operator("$strLenBytes", ONE, |call| ok(call.required_string(0, 34473)?.len())),
    operator("$strLenCP", ONE, |call| ok(call.required_string(0, 34471)?.chars().count())),
    operator("$substr", Syntax::List(3, 3), substring_of_bytes),
    operator("$substrBytes", Syntax::List(3, 3), substring_of_bytes),
    operator("$substrCP", Syntax::List(3, 3), substring_of_chars),
    operator("$indexOfBytes", Syntax::List(2, 4), index_of_bytes),
    operator("$indexOfCP", Syntax::List(2, 4), index_of_chars),
    operator("$trim", TRIM, trim),
    operator("$ltrim", TRIM, trim),
    operator("$rtrim", TRIM, trim),
];

fn coerced<'a>(call: &Call<'a>, value: Option<Value<'a>>) -> Result<Cow<'a, str>> {
    let value = value.unwrap_or(Value::Null);
    coerce_to_string(value).ok_or_else(|| call.wrong(16007, "a string", value))
}

fn concat<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let mut joined = String::new();
    for position in 0..call.count() {
        let Some(text) = call.string(position, 16702)? else { return NULL };
        check_size(joined.len() + text.len())?;
        joined.push_str(text);
    }
    call.arena().string(joined)
}

fn part<'a>(call: &Call<'a>, text: Cow<'a, str>, start: usize, end: usize) -> Evaluated<'a> {
    let (start, end) = (start.min(text.len()), end.min(text.len()));
    if !text.is_char_boundary(start) || !text.is_char_boundary(end) {
        let code = if text.is_char_boundary(start) { 28657 } else { 28656 };
        bail!(Location(code), "{} would cut a character in two; use $substrCP", call.name());
    }
    match text {
        Cow::Borrowed(text) => ok(&text[start..end]),
        Cow::Owned(text) => call.arena().string(text[start..end].to_owned()),
    }
}

fn substring_of_bytes<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let [text, start, length] = call.all()?;
    let text = coerced(call, text)?;
    let whole = |value: Option<Value<'a>>, code| {
        let number = value.and_then(|value| value.as_number()).ok_or_else(|| call.wrong(code, "a number", value))?;
        // The server is lenient only with decimals.
        let whole = number.to_truncated_i64().or(matches!(number, Number::Decimal(_)).then_some(i64::MIN));
        whole.ok_or_else(|| call.wrong(31109, "a number that fits a long", value))
    };
    let (start, length) = (whole(start, 16034)?, whole(length, 16035)?);
    if start < 0 {
        return Err(error!(Location(50752), "{} needs a start that is not negative", call.name()));
    }
    let [start, length] = [start, length].map(|n| usize::try_from(n).unwrap_or(usize::MAX));
    part(call, text, start, start.saturating_add(length))
}

/// Where the character at this position starts; the end counts as one.
fn byte_offset(text: &str, position: usize) -> Option<usize> {
    text.char_indices().map(|(offset, _)| offset).chain([text.len()]).nth(position)
}

fn substring_of_chars<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let [text, start, length] = call.all()?;
    let text = coerced(call, text)?;
    let (start, length) = (call.to_int(start, [34450, 34451])?, call.to_int(length, [34452, 34453])?);
    if start < 0 || length < 0 {
        bail!(Location(if length < 0 { 34454 } else { 34455 }), "$substrCP needs numbers that are not negative");
    }
    let offset = |position| byte_offset(&text, position).unwrap_or(usize::MAX);
    let (start, end) = (offset(start as usize), offset(start as usize + length as usize));
    part(call, text, start, end)
}

fn index_of_bytes<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(text) = call.string(0, 40091)? else { return NULL };
    let (wanted, range) = (call.required_string(1, 40092)?, call.search_range([40096, 40097])?);
    let searched = text.as_bytes().get(range.start..range.end.min(text.len()));
    let found = searched.and_then(|searched| memchr::memmem::find(searched, wanted.as_bytes()));
    ok(found.map_or(-1, |offset| (range.start + offset) as i32))
}

fn index_of_chars<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(text) = call.string(0, 40093)? else { return NULL };
    let (wanted, range) = (call.required_string(1, 40094)?, call.search_range([40096, 40097])?);
    let found = byte_offset(text, range.start).and_then(|start| {
        let position = range.start + text[start..][..text[start..].find(wanted)?].chars().count();
        (position < range.end && (start < text.len() || text.is_empty())).then_some(position)
    });
    ok(found.map_or(-1, |position| position as i32))
}

fn trim<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(mut text) = call.string(0, 50699)? else { return NULL };
    let Some(chars) = (if call.has(1) { call.string(1, 50700)? } else { Some(SPACES) }) else { return NULL };
    let is_trimmed = |char| chars.contains(char) || !call.has(1) && ('\u{2000}'..='\u{200A}').contains(&char);
    if call.name() != "$rtrim" {
        text = text.trim_start_matches(is_trimmed);
    }
    ok(if call.name() == "$ltrim" { text } else { text.trim_end_matches(is_trimmed) })
}
