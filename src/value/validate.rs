//! The check that bytes pass once, on the way in, and the limits on what may be stored.

use super::document::{length_prefix, payload_len, split_cstring};
use super::{Doc, MAX_COMMAND_DEPTH, MAX_DOCUMENT_BYTES, MAX_DOCUMENT_DEPTH, Type, Writer};
use crate::error::{Error, Result};
use crate::{bail, error};

enum Fault {
    Malformed(&'static str),
    TooDeep,
}

impl Fault {
    fn into_error(self) -> Error {
        match self {
            Fault::Malformed(what) => error!(InvalidBSON, "malformed BSON: {what}"),
            Fault::TooDeep => error!(Overflow, "a command may be nested at most {MAX_COMMAND_DEPTH} levels deep"),
        }
    }
}

type Checked = std::result::Result<(), Fault>;

impl<'a> Doc<'a> {
    /// Accepts only well-formed BSON that is at most [`MAX_COMMAND_DEPTH`] levels deep.
    pub fn checked(bytes: &'a [u8]) -> Result<Self> {
        check_document(bytes, MAX_COMMAND_DEPTH).map(|()| Doc::trusted(bytes)).map_err(Fault::into_error)
    }

    /// Refuses a document that is too large or too deep to store.
    pub fn check_limits(self) -> Result<()> {
        let size = self.bytes().len();
        if size > MAX_DOCUMENT_BYTES {
            bail!(BSONObjectTooLarge, "a document of {size} bytes is over the limit of 16 MiB; keep files in GridFS");
        }
        if self.is_deeper_than(MAX_DOCUMENT_DEPTH) {
            bail!(Overflow, "a document may be nested at most {MAX_DOCUMENT_DEPTH} levels deep");
        }
        Ok(())
    }

    pub fn is_deeper_than(self, levels: usize) -> bool {
        // Each further level takes at least a tag, an empty name, a length and a terminator.
        self.bytes().len() >= 5 + 7 * levels
            && (levels == 0 || self.iter().filter_map(|e| e.children()).any(|doc| doc.is_deeper_than(levels - 1)))
    }
}

/// A field whose name and value have not been checked.
pub struct RawField<'a> {
    pub name: &'a [u8],
    pub payload: &'a [u8],
    /// With its type and name.
    whole: &'a [u8],
}

impl RawField<'_> {
    /// The fields of a document, so that one which is malformed need not cost the others.
    pub fn all(bytes: &[u8]) -> Result<Vec<RawField<'_>>> {
        let (mut rest, mut fields) = (fields_of(bytes).map_err(Fault::into_error)?, Vec::new());
        while !rest.is_empty() {
            let start = rest;
            let (_, name, payload) = take_field(&mut rest).map_err(Fault::into_error)?;
            fields.push(RawField { name, payload, whole: &start[..start.len() - rest.len()] });
        }
        Ok(fields)
    }

    /// Checks it, and adds it to `out`.
    pub fn copy_to(&self, out: &mut Writer) -> Result<()> {
        let alone = [&(self.whole.len() as u32 + 5).to_le_bytes(), self.whole, &[0]].concat();
        Doc::checked(&alone).map(|field| _ = out.extend(field))
    }
}

fn require(condition: bool, what: &'static str) -> Checked {
    if condition { Ok(()) } else { Err(Fault::Malformed(what)) }
}

#[inline]
fn check_text(bytes: &[u8]) -> Checked {
    require(bytes.is_ascii() || std::str::from_utf8(bytes).is_ok(), "text is not UTF-8")
}

/// `bytes` is exactly a length, text and a terminator.
#[inline]
fn check_string(bytes: &[u8]) -> Checked {
    match bytes {
        [_, _, _, _, text @ .., 0] => check_text(text),
        _ => Err(Fault::Malformed("a string does not end where its length says")),
    }
}

/// What lies between a document's length and its terminator.
#[inline(always)]
fn fields_of(bytes: &[u8]) -> std::result::Result<&[u8], Fault> {
    match (bytes, length_prefix(bytes) == Some(bytes.len())) {
        ([_, _, _, _, fields @ .., 0], true) => Ok(fields),
        _ => Err(Fault::Malformed("a document does not end where its length says")),
    }
}

/// The type, name and payload of the first of `fields`.
#[inline(always)]
fn take_field<'a>(fields: &mut &'a [u8]) -> std::result::Result<(Type, &'a [u8], &'a [u8]), Fault> {
    let kind = fields.first().and_then(|tag| Type::from_tag(*tag)).ok_or(Fault::Malformed("unknown type"))?;
    let (name, after_name) = split_cstring(&fields[1..]).ok_or(Fault::Malformed("a field name does not end"))?;
    let split = payload_len(kind, after_name).and_then(|len| after_name.split_at_checked(len));
    let payload;
    (payload, *fields) = split.ok_or(Fault::Malformed("a value runs past the end of its document"))?;
    Ok((kind, name, payload))
}

fn check_document(bytes: &[u8], levels: usize) -> Checked {
    let (levels, mut rest) = (levels.checked_sub(1).ok_or(Fault::TooDeep)?, fields_of(bytes)?);
    while !rest.is_empty() {
        let (kind, name, payload) = take_field(&mut rest)?;
        check_text(name)?;
        match kind {
            Type::String | Type::Code | Type::Symbol => check_string(payload)?,
            Type::Doc | Type::Array => check_document(payload, levels)?,
            Type::Bool => require(payload[0] <= 1, "a boolean is neither 0 nor 1")?,
            Type::Regex => check_text(payload)?,
            Type::DbPointer => check_string(&payload[..payload.len() - 12])?,
            Type::Binary if payload[4] == 2 => {
                let inner = length_prefix(&payload[5..]);
                require(inner.is_some_and(|len| len + 9 == payload.len()), "the lengths of an old binary disagree")?;
            }
            Type::CodeWithScope => {
                let parts = payload.get(4..).and_then(|both| both.split_at_checked(length_prefix(both)? + 4));
                let (code, scope) = parts.ok_or(Fault::Malformed("code runs past the end of its value"))?;
                check_string(code)?;
                check_document(scope, levels)?;
            }
            _ => {}
        }
    }
    Ok(())
}
