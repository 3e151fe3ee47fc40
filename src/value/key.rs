//! Keys: bytes that sort the way MongoDB sorts values. Indexes, sorts and groups all use them.
//!
//! A key is a type rank, then a payload. No key is a prefix of another, so keys can be joined to make a compound
//! key, and inverted to sort backwards. All numbers share one rank, so 1 and 1.0 are the same key and a unique
//! index treats them as duplicates. The price is that a key forgets its number type: read values from the document.
//!
//! Stored indexes hold these bytes, so they never change. `docs/format.md` lists them.

use super::{Collation, Doc, Value, rank};

pub fn of(value: Value, collation: Collation) -> Vec<u8> {
    let mut key = Vec::with_capacity(24);
    write(value, collation, &mut key);
    key
}

pub fn write(value: Value, collation: Collation, out: &mut Vec<u8>) {
    out.push(rank(value.kind()));
    write_payload(value, collation, out);
}

/// Turns a key into one that sorts in the opposite direction.
pub fn invert(key: &mut [u8]) {
    key.iter_mut().for_each(|byte| *byte = !*byte);
}

/// What the binary key of every string that starts with `prefix` starts with.
pub fn of_string_prefix(prefix: &str) -> Vec<u8> {
    let mut key = of(Value::String(prefix), Collation::BINARY);
    key.pop();
    key
}

/// The milliseconds of a key that starts with a date.
pub fn read_date(key: &[u8]) -> Option<i64> {
    Some(i64::from_be_bytes(*key.get(1..)?.first_chunk()?) ^ i64::MIN)
}

/// UTF-8 never uses 0xFF, so adding one to each byte frees zero to end the text.
pub(super) fn write_text(text: &str, out: &mut Vec<u8>) {
    out.extend(text.bytes().map(|byte| byte.wrapping_add(1)));
    out.push(0);
}

fn write_payload(value: Value, collation: Collation, out: &mut Vec<u8>) {
    if let Some(number) = value.as_number() {
        let place = number.place();
        out.extend_from_slice(&place.floor.to_be_bytes());
        out.push(place.beyond.is_some().into());
        if let Some(digits) = place.beyond {
            out.extend_from_slice(&digits.0);
        }
        return;
    }
    match value {
        Value::String(text) | Value::Symbol(text) => collation.write_key(text, out),
        Value::Doc(doc) => write_fields(doc, true, collation, out),
        Value::Array(array) => write_fields(array, false, collation, out),
        Value::Binary { subtype, bytes } => {
            out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
            out.push(subtype);
            out.extend_from_slice(bytes);
        }
        Value::ObjectId(id) => out.extend_from_slice(id),
        Value::Bool(truth) => out.push(truth.into()),
        Value::Date(millis) => out.extend_from_slice(&(millis ^ i64::MIN).to_be_bytes()),
        Value::Timestamp(time) => out.extend_from_slice(&time.to_be_bytes()),
        Value::Regex { pattern, options } => {
            write_text(pattern, out);
            write_text(options, out);
        }
        Value::DbPointer { namespace, id } => {
            out.extend_from_slice(&(namespace.len() as u32).to_be_bytes());
            out.extend_from_slice(namespace.as_bytes());
            out.extend_from_slice(id);
        }
        Value::Code(code) => write_text(code, out),
        Value::CodeWithScope { code, scope } => {
            write_text(code, out);
            write_fields(scope, true, Collation::BINARY, out);
        }
        _ => {}
    }
}

fn write_fields(doc: Doc, named: bool, collation: Collation, out: &mut Vec<u8>) {
    for element in doc {
        out.push(rank(element.kind));
        if named {
            write_text(element.name, out);
        }
        write_payload(element.value(), collation, out);
    }
    out.push(0);
}
