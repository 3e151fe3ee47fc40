//! Values as text, in the server's formats.

use std::borrow::Cow;
use std::fmt::Write;

use super::binary;
use crate::expr::calendar;
use crate::value::{Doc, Value};

/// C's `%g`: plain notation from 0.0001 up to `limit` whole digits. `scientific` is Rust's `{:e}` of the number.
fn general(scientific: &str, limit: i32) -> String {
    let (digits, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    let exponent = exponent.parse().unwrap_or(0);
    if (-4..limit).contains(&exponent) {
        return scientific.parse().unwrap_or(f64::NAN).to_string();
    }
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    format!("{digits}e{exponent:+03}")
}

/// For the operators that accept more than strings, such as `$toLower`.
pub fn coerce_to_string(value: Value<'_>) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => text.into(),
        Value::Null | Value::Undefined => "".into(),
        Value::Double(n) => general(&format!("{n:.5e}"), 6).to_ascii_lowercase().into(),
        Value::Timestamp(time) => {
            let civil = calendar::Civil::at((time >> 32) as i64 * 1000, 0);
            let (month, day) = (&calendar::MONTHS[civil.month as usize - 1][..3], civil.day);
            format!("{month} {day:2} {:02}:{:02}:{:02}:{}", civil.hour, civil.minute, civil.second, time as u32).into()
        }
        Value::Int32(_) | Value::Int64(_) | Value::Decimal(_) | Value::Date(_) => to_string(value)?.into(),
        _ => return None,
    })
}

/// For `$toString`. `None` for a date outside the years 0 to 9999.
pub fn to_string(value: Value) -> Option<String> {
    Some(match value {
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => text.to_owned(),
        Value::CodeWithScope { code, scope } => format!("CodeWScope(\"{code}\", {scope})"),
        Value::Double(n) if n.is_infinite() => if n < 0.0 { "-Infinity" } else { "Infinity" }.to_owned(),
        Value::Double(n) => general(&format!("{n:e}"), 16),
        Value::Date(millis) => calendar::format(calendar::ISO_FORMAT, millis, 0).ok()?,
        Value::ObjectId(id) => binary::encode(id, "hex", 0)?.to_ascii_lowercase(),
        Value::Binary { subtype, bytes } => binary::encode(bytes, "auto", subtype)?,
        Value::MinKey => "MinKey".to_owned(),
        Value::MaxKey => "MaxKey".to_owned(),
        Value::Doc(_) | Value::Array(_) => {
            let mut json = String::new();
            write_json(value, &mut json)?;
            json
        }
        _ => value.to_string(),
    })
}

fn write_json(value: Value, out: &mut String) -> Option<()> {
    match value {
        Value::Doc(doc) => return write_json_fields(doc, true, out),
        Value::Array(array) => return write_json_fields(array, false, out),
        Value::Null | Value::Undefined => out.push_str("null"),
        _ => {
            let text = to_string(value)?;
            let is_number = value.as_number().is_some() && text.ends_with(|last: char| last.is_ascii_digit());
            if is_number || matches!(value, Value::Bool(_)) { out.push_str(&text) } else { quote(&text, out) }
        }
    }
    Some(())
}

fn write_json_fields(doc: Doc, named: bool, out: &mut String) -> Option<()> {
    out.push(if named { '{' } else { '[' });
    for (position, field) in doc.iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        if named {
            quote(field.name, out);
            out.push(':');
        }
        write_json(field.value(), out)?;
    }
    out.push(if named { '}' } else { ']' });
    Some(())
}

fn quote(text: &str, out: &mut String) {
    out.push('"');
    for char in text.chars() {
        let _ = match "\"\\\x08\x0C\n\r\t".find(char) {
            Some(position) => write!(out, "\\{}", &"\"\\bfnrt"[position..=position]),
            None if char < ' ' => write!(out, "\\u{:04x}", u32::from(char)),
            None => out.write_char(char),
        };
    }
    out.push('"');
}
