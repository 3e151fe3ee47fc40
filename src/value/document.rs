//! Views of well-formed BSON, and the skip-only walk over them.

use super::{Decimal, Number, Type, Value, Writer};

/// A well-formed BSON document or array. `==` compares bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Doc<'a>(&'a [u8]);

impl<'a> Doc<'a> {
    pub const EMPTY: Doc<'static> = Doc(&[5, 0, 0, 0, 0]);

    /// For bytes that passed [`Doc::checked`] earlier, or that a [`Writer`] made.
    #[inline]
    pub fn trusted(bytes: &'a [u8]) -> Self {
        Doc(bytes)
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.len() <= 5
    }

    #[inline]
    pub fn iter(self) -> Elements<'a> {
        Elements(self.0.get(4..).unwrap_or_default())
    }

    pub fn values(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.iter().map(|element| element.value())
    }

    pub fn first(self) -> Option<Element<'a>> {
        self.iter().next()
    }

    /// The first field of this name.
    pub fn element(self, name: &str) -> Option<Element<'a>> {
        let mut rest = self.0.get(4..)?;
        loop {
            let element = take_element(&mut rest)?;
            if crate::bytes::same(element.name.as_bytes(), name.as_bytes()) {
                return Some(element);
            }
        }
    }

    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.element(name).map(|element| element.value())
    }

    pub fn to_buf(self) -> DocBuf {
        DocBuf(self.0.to_vec())
    }
}

impl<'a> IntoIterator for Doc<'a> {
    type Item = Element<'a>;
    type IntoIter = Elements<'a>;

    fn into_iter(self) -> Elements<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct Elements<'a>(&'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    fn next(&mut self) -> Option<Element<'a>> {
        take_element(&mut self.0)
    }
}

#[inline(always)]
fn take_element<'a>(bytes: &mut &'a [u8]) -> Option<Element<'a>> {
    let (&tag, rest) = bytes.split_first()?;
    let kind = Type::from_tag(tag)?;
    let (name, rest) = split_cstring(rest)?;
    let payload;
    (payload, *bytes) = rest.split_at_checked(payload_len(kind, rest)?)?;
    Some(Element { kind, name: text(name), payload })
}

/// The bytes before the first zero, and those after it.
#[inline(always)]
pub(super) fn split_cstring(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut end = 0;
    // A bit trick finds the zero a word at a time.
    while let Some(word) = bytes[end..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
        end += zeros.trailing_zeros() as usize / 8;
        if zeros != 0 {
            break;
        }
    }
    while *bytes.get(end)? != 0 {
        end += 1;
    }
    Some((&bytes[..end], &bytes[end + 1..]))
}

#[inline(always)]
pub(super) fn length_prefix(bytes: &[u8]) -> Option<usize> {
    usize::try_from(i32::from_le_bytes(*bytes.first_chunk()?)).ok()
}

/// How many of `bytes` the value at their start claims.
#[inline(always)]
pub(super) fn payload_len(kind: Type, bytes: &[u8]) -> Option<usize> {
    // A table, because the processor cannot predict a jump on the type.
    static SIZES: [Size; 256] = {
        let (mut sizes, mut position) = ([Size { fixed: 0, has_length: false }; 256], 0);
        while position < Type::ALL.len() {
            sizes[Type::ALL[position] as usize] = Size::of(Type::ALL[position]);
            position += 1;
        }
        sizes
    };
    match SIZES[kind as usize] {
        Size { fixed, has_length: true } => Some(length_prefix(bytes)? + usize::from(fixed)),
        _ if kind == Type::Regex => regex_len(bytes),
        Size { fixed, .. } => Some(fixed.into()),
    }
}

/// A value takes `fixed` bytes, and also as many as the length at its start says if it has one.
#[derive(Clone, Copy)]
struct Size {
    fixed: u8,
    has_length: bool,
}

impl Size {
    const fn of(kind: Type) -> Size {
        let (fixed, has_length) = match kind {
            Type::Undefined | Type::Null | Type::MinKey | Type::MaxKey | Type::Regex => (0, false),
            Type::Bool => (1, false),
            Type::Int32 => (4, false),
            Type::Double | Type::Date | Type::Timestamp | Type::Int64 => (8, false),
            Type::ObjectId => (12, false),
            Type::Decimal => (16, false),
            Type::Doc | Type::Array | Type::CodeWithScope => (0, true),
            Type::String | Type::Code | Type::Symbol => (4, true),
            Type::Binary => (5, true),
            Type::DbPointer => (16, true),
        };
        Size { fixed, has_length }
    }
}

#[cold]
fn regex_len(bytes: &[u8]) -> Option<usize> {
    Some(bytes.len() - split_cstring(split_cstring(bytes)?.1)?.1.len())
}

#[inline(always)]
fn text(bytes: &[u8]) -> &str {
    // SAFETY: every name and string of a `Doc` was checked as UTF-8 on the way in, or written from a `&str`.
    unsafe { std::str::from_utf8_unchecked(bytes) }
}

/// One field, with its value still encoded.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub kind: Type,
    pub name: &'a str,
    pub(super) payload: &'a [u8],
}

impl<'a> Element<'a> {
    #[inline]
    pub fn value(&self) -> Value<'a> {
        decode(self.kind, self.payload).unwrap_or(Value::Undefined)
    }

    /// Quicker than [`Element::value`] for the usual types.
    #[inline(always)]
    pub fn as_number(&self) -> Option<Number> {
        match self.kind {
            Type::Double => Some(Number::Double(f64::from_le_bytes(*self.payload.first_chunk()?))),
            Type::Int32 => Some(Number::Int32(i32::from_le_bytes(*self.payload.first_chunk()?))),
            _ => self.value().as_number(),
        }
    }

    #[inline(always)]
    pub fn as_str(&self) -> Option<&'a str> {
        if self.kind == Type::String { self.payload.get(4..)?.split_last().map(|(_, bytes)| text(bytes)) } else { None }
    }

    /// The encoded value, without tag and name.
    #[inline]
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }

    /// The fields of a document or array.
    #[inline]
    pub fn children(&self) -> Option<Doc<'a>> {
        matches!(self.kind, Type::Doc | Type::Array).then_some(Doc(self.payload))
    }
}

#[inline]
fn decode(kind: Type, payload: &[u8]) -> Option<Value<'_>> {
    fn string(bytes: &[u8]) -> Option<&str> {
        bytes.get(4..length_prefix(bytes)? + 3).map(text)
    }
    Some(match kind {
        Type::Double => Value::Double(f64::from_le_bytes(*payload.first_chunk()?)),
        Type::String => Value::String(string(payload)?),
        Type::Doc => Value::Doc(Doc(payload)),
        Type::Array => Value::Array(Doc(payload)),
        Type::Binary => Value::Binary { subtype: *payload.get(4)?, bytes: payload.get(5..)? },
        Type::Undefined => Value::Undefined,
        Type::ObjectId => Value::ObjectId(payload.first_chunk()?),
        Type::Bool => Value::Bool(*payload.first()? != 0),
        Type::Date => Value::Date(i64::from_le_bytes(*payload.first_chunk()?)),
        Type::Null => Value::Null,
        Type::Regex => {
            let (pattern, options) = split_cstring(payload)?;
            Value::Regex { pattern: text(pattern), options: text(options.split_last()?.1) }
        }
        Type::DbPointer => Value::DbPointer { namespace: string(payload)?, id: payload.last_chunk()? },
        Type::Code => Value::Code(string(payload)?),
        Type::Symbol => Value::Symbol(string(payload)?),
        Type::CodeWithScope => {
            let code = string(payload.get(4..)?)?;
            Value::CodeWithScope { code, scope: Doc(payload.get(code.len() + 9..)?) }
        }
        Type::Int32 => Value::Int32(i32::from_le_bytes(*payload.first_chunk()?)),
        Type::Timestamp => Value::Timestamp(u64::from_le_bytes(*payload.first_chunk()?)),
        Type::Int64 => Value::Int64(i64::from_le_bytes(*payload.first_chunk()?)),
        Type::Decimal => Value::Decimal(Decimal::from_bytes(*payload.first_chunk()?)),
        Type::MaxKey => Value::MaxKey,
        Type::MinKey => Value::MinKey,
    })
}

/// An owned [`Doc`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DocBuf(Vec<u8>);

impl DocBuf {
    /// See [`Doc::trusted`].
    pub fn trusted(bytes: Vec<u8>) -> Self {
        DocBuf(bytes)
    }

    pub fn build(fill: impl FnOnce(&mut Writer)) -> Self {
        let mut writer = Writer::new();
        fill(&mut writer);
        writer.finish()
    }

    #[inline]
    pub fn as_doc(&self) -> Doc<'_> {
        Doc(&self.0)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl Default for DocBuf {
    fn default() -> Self {
        Doc::EMPTY.to_buf()
    }
}

/// An owned [`Value`], for operands that outlive their command.
#[derive(Clone)]
pub struct ValueBuf {
    kind: Type,
    payload: Box<[u8]>,
}

impl ValueBuf {
    pub fn new(value: Value) -> Self {
        let mut payload = Vec::new();
        super::writer::write_payload(&mut payload, value);
        ValueBuf { kind: value.kind(), payload: payload.into() }
    }

    /// The value as a field with an empty name.
    #[inline]
    pub fn element(&self) -> Element<'_> {
        Element { kind: self.kind, name: "", payload: &self.payload }
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        self.element().value()
    }
}
