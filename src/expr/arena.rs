//! Where computed values live, and the limits that stop a runaway expression quickly.

use std::cell::Cell;

use elsa::FrozenVec;

use crate::bail;
use crate::error::Result;
use crate::value::{Doc, MAX_COMMAND_DEPTH, Value, ValueBuf, Writer};

/// The largest string, array or object that can be computed.
const MAX_VALUE_BYTES: usize = 64 << 20;

/// The most that the values of one evaluation may take together.
const MAX_ARENA_BYTES: usize = 256 << 20;

/// Keeps computed values alive for as long as their evaluation's result is in use.
#[derive(Default)]
pub struct Arena {
    documents: FrozenVec<Vec<u8>>,
    strings: FrozenVec<String>,
    values: FrozenVec<Box<ValueBuf>>,
    bytes: Cell<usize>,
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        bail!(ExceededMemoryLimit, "a computed value is over the limit of 64 MiB");
    }
    Ok(())
}

/// Everything that walks a value recurses, so depth must be bounded wherever it can grow.
pub fn check_depth(doc: Doc) -> Result<()> {
    if doc.is_deeper_than(MAX_COMMAND_DEPTH) {
        bail!(Overflow, "a computed value may be nested at most {MAX_COMMAND_DEPTH} levels deep");
    }
    Ok(())
}

/// Adds an item to an array under construction, where missing becomes null.
pub fn push(array: &mut Writer, item: Option<Value>) -> Result<()> {
    check_size(array.item(item.unwrap_or(Value::Null)).size())
}

impl Arena {
    #[inline]
    pub fn new() -> Arena {
        Arena::default()
    }

    /// For one turn of a loop. It shares this arena's budget.
    pub(super) fn nested(&self) -> Arena {
        Arena { bytes: self.bytes.clone(), ..Arena::default() }
    }

    fn charge(&self, bytes: usize) -> Result<()> {
        check_size(bytes)?;
        crate::pace::spend(bytes / 256)?;
        self.bytes.set(self.bytes.get() + bytes);
        if self.bytes.get() > MAX_ARENA_BYTES {
            bail!(ExceededMemoryLimit, "an expression needs more than 256 MiB for one document");
        }
        Ok(())
    }

    fn finish(&self, writer: Writer) -> Result<Doc<'_>> {
        self.charge(writer.size())?;
        Ok(Doc::trusted(self.documents.push_get(writer.finish().into_bytes())))
    }

    pub fn array(&self, array: Writer) -> Result<Option<Value<'_>>> {
        Ok(Some(Value::Array(self.finish(array)?)))
    }

    pub fn array_of<'v>(&self, items: &mut dyn Iterator<Item = Value<'v>>) -> Result<Option<Value<'_>>> {
        let mut array = Writer::array();
        for item in items {
            push(&mut array, Some(item))?;
        }
        self.array(array)
    }

    pub fn object(&self, object: Writer) -> Result<Option<Value<'_>>> {
        Ok(Some(Value::Doc(self.finish(object)?)))
    }

    pub fn string(&self, text: String) -> Result<Option<Value<'_>>> {
        self.charge(text.len())?;
        Ok(Some(Value::String(self.strings.push_get(text))))
    }

    pub fn keep(&self, value: Option<ValueBuf>) -> Result<Option<Value<'_>>> {
        let Some(value) = value else { return Ok(None) };
        self.charge(value.element().payload().len())?;
        Ok(Some(self.values.push_get(Box::new(value)).value()))
    }
}
