//! Values and fields looked up by their keys.

use std::hash::Hasher;

use hashbrown::HashTable;
use rustc_hash::FxHasher;

use super::ENTRY_OVERHEAD;
use crate::value::{Collation, Value, ValueBuf, Writer, key};

/// Gives each distinct key a number, from 0 up, in order of first appearance.
#[derive(Clone, Default)]
pub struct Numbering {
    /// Not a `HashMap`, which would compare keys with wasm's slow `memcmp`.
    numbers: HashTable<(Box<[u8]>, usize)>,
    scratch: Vec<u8>,
}

impl Numbering {
    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    /// The key's number, and whether it is new.
    #[inline]
    pub fn add_key(&mut self, key: &[u8]) -> (usize, bool) {
        self.find_key(key).map_or_else(|| (self.insert(key), true), |number| (number, false))
    }

    #[cold]
    fn insert(&mut self, key: &[u8]) -> usize {
        self.numbers.insert_unique(hash(key), (key.into(), self.count()), |(key, _)| hash(key));
        self.count() - 1
    }

    /// One numbering takes either values or keys, not both.
    #[inline]
    pub fn add(&mut self, value: Value, collation: Collation) -> (usize, bool) {
        let mut scratch = std::mem::take(&mut self.scratch);
        let added = self.add_key(identity(value, collation, &mut scratch));
        self.scratch = scratch;
        added
    }

    pub fn find(&self, value: Value, collation: Collation) -> Option<usize> {
        self.find_key(identity(value, collation, &mut Vec::new()))
    }

    /// A quick [`Numbering::find`], which may miss.
    #[inline(always)]
    pub fn find_text(&self, text: &str, collation: Collation) -> Option<usize> {
        if collation == Collation::BINARY { self.find_key(text.as_bytes()) } else { None }
    }

    #[inline(always)]
    pub fn find_key(&self, key: &[u8]) -> Option<usize> {
        self.numbers.find(hash(key), |(known, _)| crate::bytes::same(known, key)).map(|(_, number)| *number)
    }
}

#[inline(always)]
fn hash(key: &[u8]) -> u64 {
    let mut hasher = FxHasher::default();
    hasher.write(key);
    hasher.finish()
}

/// Bytes that are the same for equal values. Text stands for itself, and the rest starts with a byte that text lacks.
#[inline(always)]
fn identity<'a>(value: Value<'a>, collation: Collation, scratch: &'a mut Vec<u8>) -> &'a [u8] {
    if let (Value::String(text) | Value::Symbol(text), Collation::BINARY) = (value, collation) {
        return text.as_bytes();
    }
    scratch.clear();
    scratch.push(0xFF);
    key::write(value, collation, scratch);
    scratch
}

/// An object under construction in which a later field replaces an earlier one of its name, in the same place.
#[derive(Clone, Default)]
pub struct Fields {
    names: Numbering,
    fields: Vec<(Box<str>, ValueBuf)>,
    bytes: usize,
}

impl Fields {
    pub fn set(&mut self, name: &str, value: Value) {
        let size =
            |field: &(Box<str>, ValueBuf)| 2 * field.0.len() + field.1.element().payload().len() + ENTRY_OVERHEAD;
        let field = (name.into(), ValueBuf::new(value));
        self.bytes += size(&field);
        match self.names.add_key(name.as_bytes()) {
            (_, true) => self.fields.push(field),
            (place, false) => self.bytes -= size(&std::mem::replace(&mut self.fields[place], field)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn to_writer(&self) -> Writer {
        let mut object = Writer::new();
        for (name, value) in &self.fields {
            object.field(name, value.value());
        }
        object
    }
}
