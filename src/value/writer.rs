//! Builds BSON front to back in one buffer.

use super::{Doc, DocBuf, Element, Type, Value};
use crate::bytes::append;

/// Inside an array the names that callers give are ignored, and positions are written instead.
/// Names must not hold a zero byte; callers check those that come from string values.
pub struct Writer {
    bytes: Vec<u8>,
    current: Level,
    outer: Vec<Level>,
}

#[derive(Clone, Copy)]
struct Level {
    start: usize,
    /// `Some` inside an array.
    next_position: Option<u32>,
}

impl Default for Writer {
    fn default() -> Self {
        Writer::new()
    }
}

impl Writer {
    pub fn new() -> Self {
        Writer::reusing(Vec::with_capacity(128))
    }

    /// Starts a document in the memory of an old buffer.
    pub fn reusing(mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        bytes.extend_from_slice(&[0; 4]);
        Writer { bytes, current: Level { start: 0, next_position: None }, outer: Vec::new() }
    }

    /// Starts a top-level array.
    pub fn array() -> Self {
        let mut writer = Writer::new();
        writer.current.next_position = Some(0);
        writer
    }

    /// Bytes written so far.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn field<'a>(&mut self, name: &str, value: impl Into<Value<'a>>) -> &mut Self {
        self.value(name, value.into())
    }

    /// The next item of an array.
    #[inline]
    pub fn item<'a>(&mut self, value: impl Into<Value<'a>>) -> &mut Self {
        self.value("", value.into())
    }

    fn value(&mut self, name: &str, value: Value) -> &mut Self {
        self.header(value.kind(), name);
        write_payload(&mut self.bytes, value);
        self
    }

    /// Copies a field without decoding it.
    pub fn element(&mut self, element: Element) -> &mut Self {
        self.header(element.kind, element.name);
        append(&mut self.bytes, element.payload);
        self
    }

    /// Copies every field of `doc`.
    pub fn extend(&mut self, doc: Doc) -> &mut Self {
        for element in doc {
            self.element(element);
        }
        self
    }

    /// Opens a nested document, until the matching [`Writer::end`].
    pub fn begin_doc(&mut self, name: &str) -> &mut Self {
        self.begin(Type::Doc, name, None)
    }

    pub fn begin_array(&mut self, name: &str) -> &mut Self {
        self.begin(Type::Array, name, Some(0))
    }

    fn begin(&mut self, kind: Type, name: &str, next_position: Option<u32>) -> &mut Self {
        self.header(kind, name);
        self.outer.push(self.current);
        self.current = Level { start: self.bytes.len(), next_position };
        self.bytes.extend_from_slice(&[0; 4]);
        self
    }

    pub fn end(&mut self) -> &mut Self {
        self.close();
        self.current = self.outer.pop().expect("end() without begin");
        self
    }

    pub fn finish(mut self) -> DocBuf {
        debug_assert!(self.outer.is_empty(), "begin without end()");
        self.close();
        DocBuf::trusted(self.bytes)
    }

    fn close(&mut self) {
        self.bytes.push(0);
        let start = self.current.start;
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    fn header(&mut self, kind: Type, name: &str) {
        self.bytes.push(kind as u8);
        match &mut self.current.next_position {
            Some(position) => {
                append(&mut self.bytes, itoa::Buffer::new().format(*position).as_bytes());
                *position += 1;
            }
            None => append(&mut self.bytes, name.as_bytes()),
        }
        self.bytes.push(0);
    }
}

/// `base`, with each of `changes` in place of the field of its name.
pub fn overlay(base: Doc, changes: &[(&str, Value)]) -> DocBuf {
    let mut merged = Writer::new();
    for old in base.iter().filter(|old| changes.iter().all(|(name, _)| *name != old.name)) {
        merged.element(old);
    }
    changes.iter().for_each(|(name, value)| _ = merged.field(name, *value));
    merged.finish()
}

pub(super) fn write_payload(out: &mut Vec<u8>, value: Value) {
    fn length(out: &mut Vec<u8>, length: usize) {
        out.extend_from_slice(&(length as u32).to_le_bytes());
    }
    fn cstring(out: &mut Vec<u8>, text: &str) {
        append(out, text.as_bytes());
        out.push(0);
    }
    fn string(out: &mut Vec<u8>, text: &str) {
        length(out, text.len() + 1);
        cstring(out, text);
    }
    match value {
        Value::Double(n) => out.extend_from_slice(&n.to_le_bytes()),
        Value::String(text) | Value::Code(text) | Value::Symbol(text) => string(out, text),
        Value::Doc(doc) | Value::Array(doc) => append(out, doc.bytes()),
        Value::Binary { subtype, bytes } => {
            length(out, bytes.len());
            out.push(subtype);
            out.extend_from_slice(bytes);
        }
        Value::Undefined | Value::Null | Value::MinKey | Value::MaxKey => {}
        Value::ObjectId(id) => out.extend_from_slice(id),
        Value::Bool(truth) => out.push(truth.into()),
        Value::Date(n) | Value::Int64(n) => out.extend_from_slice(&n.to_le_bytes()),
        Value::Regex { pattern, options } => {
            cstring(out, pattern);
            cstring(out, options);
        }
        Value::DbPointer { namespace, id } => {
            string(out, namespace);
            out.extend_from_slice(id);
        }
        Value::CodeWithScope { code, scope } => {
            length(out, code.len() + 9 + scope.bytes().len());
            string(out, code);
            out.extend_from_slice(scope.bytes());
        }
        Value::Int32(n) => out.extend_from_slice(&n.to_le_bytes()),
        Value::Timestamp(n) => out.extend_from_slice(&n.to_le_bytes()),
        Value::Decimal(n) => out.extend_from_slice(&n.to_bytes()),
    }
}
