//! The keys of a document in an index, or in a sort.
//!
//! A key is the value keys of its fields, joined; a descending field is inverted. An array gives a key for each item,
//! an empty one the key of `undefined`, and a missing field that of null. Fields that go through the same array are
//! paired item by item, and two different arrays are refused. Stored indexes hold these bytes, so they never change.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::traverse::{Reached, descend};
use crate::bail;
use crate::error::Result;
use crate::value::{Collation, Doc, DocBuf, Element, Number, Part, Path, Type, Value, Writer, key};

/// One bit of the multikey mask for each.
pub const MAX_KEY_FIELDS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    Ascending,
    Descending,
    /// Eight bytes: the XXH3 of the value's key, big-endian.
    Hashed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyField {
    pub path: Path,
    pub kind: KeyKind,
}

impl KeyField {
    pub(super) fn write(&self, value: Value, collation: Collation, out: &mut Vec<u8>) {
        let start = out.len();
        key::write(value, collation, out);
        match self.kind {
            KeyKind::Ascending => {}
            KeyKind::Descending => key::invert(&mut out[start..]),
            KeyKind::Hashed => {
                let hash = hash(&out[start..]);
                out.truncate(start);
                out.extend_from_slice(&hash);
            }
        }
    }
}

pub(super) fn hash(key: &[u8]) -> [u8; 8] {
    xxh3_64(key).to_be_bytes()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyPattern {
    pub fields: Vec<KeyField>,
}

/// The distinct keys of one document, in order. Reuse it, and the common case allocates nothing.
#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
    /// Bit `n` is set if the path of field `n` met an array.
    pub multikey: u32,
}

impl Keys {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.spans.iter().map(|span| &self.bytes[span.clone()])
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.spans.binary_search_by(|span| self.bytes[span.clone()].cmp(key)).is_ok()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.multikey = 0;
    }

    /// Adds the key that `write` appends. Call [`Keys::finish`] after the last.
    #[inline]
    pub(super) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.spans.push(start..self.bytes.len());
    }

    pub(super) fn finish(&mut self) {
        let bytes = &self.bytes;
        self.spans.sort_unstable_by(|a, b| bytes[a.clone()].cmp(&bytes[b.clone()]));
        self.spans.dedup_by(|a, b| bytes[a.clone()] == bytes[b.clone()]);
    }

    /// A long value beside a long array multiplies; the server stops at the same size.
    pub(super) fn check_size(&self) -> Result<()> {
        if self.bytes.len() > 64 << 20 {
            bail!(ExceededMemoryLimit, "the index keys of one document may take at most 64 MiB");
        }
        Ok(())
    }
}

/// The path of an indexed field, if an index can have it.
pub fn index_path(name: &str) -> Result<Path> {
    let path = Path::new(name);
    for (at, part) in path.parts().iter().enumerate() {
        match &*part.name {
            "" => bail!(CannotCreateIndex, "the index key '{name}' has an empty part"),
            "$**" => bail!(CannotCreateIndex, "wildcard indexes are not supported; index the fields by name"),
            "$ref" | "$id" | "$db" if at > 0 => {}
            part if part.starts_with('$') => bail!(CannotCreateIndex, "a part of the index key '{name}' starts with $"),
            _ => {}
        }
    }
    Ok(path)
}

impl KeyPattern {
    pub fn parse(pattern: Doc) -> Result<KeyPattern> {
        let mut fields: Vec<KeyField> = Vec::new();
        for element in pattern {
            let value = element.value();
            let kind = match (value, value.as_number().map(Number::to_f64)) {
                (_, Some(direction)) if direction > 0.0 => KeyKind::Ascending,
                (_, Some(direction)) if direction < 0.0 => KeyKind::Descending,
                (Value::String("hashed"), _) if fields.iter().any(|field| field.kind == KeyKind::Hashed) => {
                    bail!(Location(31303), "an index can have only one hashed field: {pattern}")
                }
                (Value::String("hashed"), _) => KeyKind::Hashed,
                _ => {
                    bail!(CannotCreateIndex, "{value} is not a kind of index key; use 1, -1, hashed, text or 2dsphere")
                }
            };
            fields.push(KeyField { path: index_path(element.name)?, kind });
            if fields.len() > MAX_KEY_FIELDS {
                bail!(Location(13103), "an index can have at most {MAX_KEY_FIELDS} fields");
            }
        }
        if fields.is_empty() {
            bail!(CannotCreateIndex, "an index needs at least one field");
        }
        Ok(KeyPattern { fields })
    }

    /// Replaces `keys` with those of `doc`. A sparse index has none where all its fields are missing.
    pub fn write_keys(&self, doc: Doc, sparse: bool, collation: Collation, keys: &mut Keys) -> Result<()> {
        keys.clear();
        if let Some(present) = self.write_only_key(doc, collation, &mut keys.bytes) {
            if present || !sparse {
                keys.spans.push(0..keys.bytes.len());
            }
            return Ok(());
        }
        keys.clear();
        keys.multikey = self.each_row(doc, &mut |row| {
            if !sparse || row.iter().any(|slot| slot.value.is_some()) {
                keys.push(|out| self.write_row(row, collation, out));
            }
            keys.check_size()
        })?;
        keys.finish();
        Ok(())
    }

    /// The fields behind one of the keys of `doc`: the `keyValue` of a duplicate key error.
    pub fn key_values(&self, doc: Doc, key: &[u8], collation: Collation) -> DocBuf {
        let (mut values, mut candidate) = (None, Vec::new());
        // The document gave `key`, so it gives no error.
        let _ = self.each_row(doc, &mut |row| {
            candidate.clear();
            self.write_row(row, collation, &mut candidate);
            if values.is_none() && key.starts_with(&candidate) {
                let writer = values.insert(Writer::new());
                for (field, slot) in self.fields.iter().zip(row) {
                    writer.field(field.path.as_str(), slot.value.unwrap_or(Value::Null));
                }
            }
            Ok(())
        });
        values.map(Writer::finish).unwrap_or_default()
    }

    /// Appends the one key of a document that has no array on these paths, and says whether any field was present.
    #[inline]
    pub(super) fn write_only_key(&self, doc: Doc, collation: Collation, out: &mut Vec<u8>) -> Option<bool> {
        let mut present = false;
        for field in &self.fields {
            match descend(doc, field.path.parts()) {
                Reached::Array(..) => return None,
                Reached::Missing => field.write(Value::Null, collation, out),
                Reached::Value(element) => {
                    present = true;
                    field.write(element.value(), collation, out);
                }
            }
        }
        Some(present)
    }

    fn write_row(&self, row: &[Slot], collation: Collation, out: &mut Vec<u8>) {
        for (field, slot) in self.fields.iter().zip(row) {
            field.write(slot.value.unwrap_or(Value::Null), collation, out);
        }
    }

    /// Calls `visit` with the values of each key, and returns the multikey mask.
    pub(super) fn each_row(&self, doc: Doc, visit: &mut dyn FnMut(&[Slot]) -> Result<()>) -> Result<u32> {
        let mut row: Vec<_> =
            self.fields.iter().map(|field| Slot { rest: field.path.parts(), value: None, picked: None }).collect();
        let mut expansion = Expansion { fields: &self.fields, multikey: 0, visit };
        expansion.expand(doc, &mut row)?;
        if expansion.multikey != 0 && self.fields.iter().any(|field| field.kind == KeyKind::Hashed) {
            bail!(Location(16766), "a hashed index cannot hold an array, but its fields meet one in {doc}");
        }
        Ok(expansion.multikey)
    }
}

/// One field of a key, on its way down a document.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    /// Empty once the value is settled.
    rest: &'a [Part],
    pub value: Option<Value<'a>>,
    /// The array that is being expanded, and its item that the next part names by position.
    picked: Option<(Doc<'a>, Type)>,
}

struct Expansion<'e> {
    fields: &'e [KeyField],
    multikey: u32,
    visit: &'e mut dyn FnMut(&[Slot]) -> Result<()>,
}

impl Expansion<'_> {
    fn check_unambiguous(&self, item: Doc, row: &[Slot]) -> Result<()> {
        for (slot, KeyField { path, .. }) in row.iter().zip(self.fields) {
            if let (Some(_), [next, ..]) = (slot.picked, slot.rest)
                && item.element(&next.name).is_some()
            {
                bail!(Location(16746), "'{}' in '{path}' is both a position and a field of an item", next.name);
            }
        }
        Ok(())
    }

    fn expand<'a>(&mut self, doc: Doc<'a>, row: &mut [Slot<'a>]) -> Result<()> {
        self.check_unambiguous(doc, row)?;
        let mut array: Option<(Element, usize)> = None;
        let mut through_array = 0u32;
        let mut keep_whole = false;
        for (at, slot) in row.iter_mut().enumerate() {
            if slot.rest.is_empty() {
                continue;
            }
            let path = &self.fields[at].path;
            let reached = match slot.picked.take() {
                Some((items, kind)) => {
                    let reached = descend(items, slot.rest);
                    keep_whole |= kind == Type::Array && matches!(reached, Reached::Array(..));
                    reached
                }
                None => descend(doc, slot.rest),
            };
            (slot.rest, slot.value) = match reached {
                Reached::Missing => (&[][..], None),
                Reached::Value(element) => (&[][..], Some(element.value())),
                Reached::Array(element, rest) => {
                    let (first, other) = *array.get_or_insert((element, at));
                    if !std::ptr::eq(first.payload(), element.payload()) {
                        let other = &self.fields[other].path;
                        bail!(CannotIndexParallelArrays, "'{other}' and '{path}' are parallel arrays");
                    }
                    through_array |= 1 << at;
                    (rest, None)
                }
            };
        }
        let Some((array, _)) = array else { return (self.visit)(row) };
        self.multikey |= through_array;
        let items = Doc::trusted(array.payload());
        for slot in row.iter_mut() {
            let next = slot.rest.first().filter(|part| part.position.is_some());
            slot.picked = next.and_then(|part| items.element(&part.name)).map(|item| (items, item.kind));
        }
        let only_picked =
            row.iter().enumerate().all(|(at, slot)| through_array >> at & 1 == 0 || slot.picked.is_some());
        let (mut branch, mut is_repeat) = (Vec::new(), false);
        for item in items.values().chain(items.is_empty().then_some(Value::Undefined)) {
            branch.clear();
            branch.extend_from_slice(row);
            for (at, slot) in branch.iter_mut().enumerate() {
                if through_array >> at & 1 == 1 && slot.rest.is_empty() {
                    slot.value = Some(if keep_whole && !items.is_empty() { array.value() } else { item });
                }
            }
            let fields = item.as_doc().unwrap_or(Doc::EMPTY);
            // Fields picked by position give the same keys for every item, so a long array is not walked twice over.
            if std::mem::replace(&mut is_repeat, only_picked) {
                self.check_unambiguous(fields, row)?;
            } else {
                self.expand(fields, &mut branch)?;
            }
        }
        Ok(())
    }
}
