//! Operators that search a string for a regular expression, or for text in its place.

use std::ops::Range;

use crate::bail;
use crate::error::{Code, Error, Result};
use crate::expr::arena::{check_size, push};
use crate::expr::call::{Call, Evaluated, NULL, Operator, Syntax, TWO, ok, operator, present};
use crate::regex::{Captures, Regex};
use crate::value::{Value, Writer};

const REGEX: Syntax = Syntax::Named("input regex options?", &[51103, 31024, 31022, 31023]);
const REPLACE: Syntax = Syntax::Named("input find replacement", &[51751, 51750, 51749, 51748, 51747]);

pub const OPERATORS: &[Operator] = &[
    operator("$regexMatch", REGEX, |call| ok(search(call)?.map_or(Ok(false), |(text, regex)| regex.is_match(text))?)),
    operator("$regexFind", REGEX, find),
    operator("$regexFindAll", REGEX, find_all),
    operator("$replaceOne", REPLACE, |call| replace(call, 1)),
    operator("$replaceAll", REPLACE, |call| replace(call, usize::MAX)),
    operator("$split", TWO, split),
];

/// Where a match lies, and its groups.
type Found = (Range<usize>, Captures);

fn compiled(call: &Call, pattern: &str, options: &str) -> Result<Regex> {
    let mut last = call.node.last_regex.borrow_mut();
    if let Some((_, _, regex)) = last.as_ref().filter(|last| last.0 == pattern && last.1 == options) {
        return Ok(regex.clone());
    }
    let regex = Regex::compile(pattern, options).map_err(|error| match error.code() {
        Code::Location(51091) => Error::new(Code::Location(51111), error.message()),
        Code::BadValue => Error::new(Code::Location(51109), error.message()),
        _ => error,
    })?;
    *last = Some((pattern.into(), options.into(), regex.clone()));
    Ok(regex)
}

/// `None` when the input or the pattern is null.
fn search<'a>(call: &Call<'a>) -> Result<Option<(&'a str, Regex)>> {
    let regex = match (call.present(1)?, call.string(2, 51106)?) {
        (None, _) => None,
        (Some(Value::String(pattern) | Value::Regex { pattern, options: "" }), options) => {
            Some(compiled(call, pattern, options.unwrap_or_default())?)
        }
        (Some(Value::Regex { pattern, options }), None) => Some(compiled(call, pattern, options)?),
        (Some(Value::Regex { .. }), _) => bail!(Location(51107), "give options in 'regex' or in 'options', not both"),
        (other, _) => return Err(call.wrong(51105, "a string or a regular expression as 'regex'", other)),
    };
    Ok(call.string(0, 51104)?.zip(regex))
}

/// Each match with its groups. After an empty match the search moves on by a character.
fn matches(text: &str, regex: Regex) -> impl Iterator<Item = Result<Found>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let mut groups = match regex.captures(text, from.take()?) {
            Ok(found) => found?,
            Err(error) => return Some(Err(error)),
        };
        let whole = groups.remove(0)?;
        let step = if whole.is_empty() { text[whole.end..].chars().next().map(char::len_utf8) } else { Some(0) };
        from = step.map(|step| whole.end + step);
        Some(Ok((whole, groups)))
    })
}

fn describe(out: &mut Writer, text: &str, whole: Range<usize>, position: usize, groups: Captures) {
    out.field("match", &text[whole]).field("idx", position).begin_array("captures");
    for group in groups {
        out.item(group.map_or(Value::Null, |group| Value::String(&text[group])));
    }
    out.end();
}

fn find<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some((text, regex)) = search(call)? else { return NULL };
    let Some((whole, groups)) = matches(text, regex).next().transpose()? else { return NULL };
    let mut found = Writer::new();
    describe(&mut found, text, whole.clone(), text[..whole.start].chars().count(), groups);
    call.arena().object(found)
}

fn find_all<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let mut found = Writer::array();
    if let Some((text, regex)) = search(call)? {
        let (mut counted, mut position) = (0, 0);
        for next in matches(text, regex) {
            let (whole, groups) = next?;
            position += text[std::mem::replace(&mut counted, whole.start)..whole.start].chars().count();
            let reaches_end = whole.end == text.len() || whole.is_empty() && text[whole.end..].chars().nth(1).is_none();
            describe(found.begin_doc(""), text, whole, position, groups);
            check_size(found.end().size())?;
            if reaches_end {
                break;
            }
        }
    }
    call.arena().array(found)
}

fn occurrences<'a>(
    call: &Call<'a>,
    text: &'a str,
    wanted: Value<'a>,
    code: i32,
) -> Result<Box<dyn Iterator<Item = Result<Found>> + 'a>> {
    Ok(match wanted {
        Value::String(wanted) => {
            Box::new(text.match_indices(wanted).map(|(at, _)| Ok((at..at + wanted.len(), Vec::new()))))
        }
        Value::Regex { pattern, options } => Box::new(matches(text, compiled(call, pattern, options)?)),
        _ => return Err(call.wrong(code, "a string or a regular expression to look for", wanted)),
    })
}

fn replace<'a>(call: &Call<'a>, limit: usize) -> Evaluated<'a> {
    let [text, wanted, replacement] = call.all()?.map(present);
    let string = |value: Value<'a>, code| value.as_str().ok_or_else(|| call.wrong(code, "a string", value));
    let text = text.map(|text| string(text, 10503904)).transpose()?;
    let found = wanted.map(|wanted| occurrences(call, text.unwrap_or_default(), wanted, 10503903)).transpose()?;
    let replacement = replacement.map(|replacement| string(replacement, 10503902)).transpose()?;
    let (Some(text), Some(found), Some(replacement)) = (text, found, replacement) else {
        return NULL;
    };
    let (mut result, mut copied) = (String::new(), 0);
    for next in found.take(limit) {
        let (whole, _) = next?;
        result.push_str(&text[std::mem::replace(&mut copied, whole.end)..whole.start]);
        result.push_str(replacement);
        check_size(result.len())?;
    }
    call.arena().string(result + &text[copied..])
}

fn split<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (Some(text), Some(separator)) = (call.present(0)?, call.present(1)?) else { return NULL };
    let text = text.as_str().ok_or_else(|| call.wrong(40085, "a string", text))?;
    if separator.as_str() == Some("") {
        bail!(Location(40087), "$split needs a separator that is not empty");
    }
    let (mut parts, mut copied) = (Writer::array(), 0);
    for next in occurrences(call, text, separator, 40086)? {
        let (whole, groups) = next?;
        let before = std::mem::replace(&mut copied, whole.end)..whole.start;
        for part in [Some(before)].into_iter().chain(groups) {
            push(&mut parts, Some(Value::String(part.map_or("", |part| &text[part]))))?;
        }
    }
    parts.item(&text[copied..]);
    call.arena().array(parts)
}
