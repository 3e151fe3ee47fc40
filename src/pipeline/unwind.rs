//! `$unwind`: one document for each item of an array.

use std::collections::VecDeque;
use std::mem::take;

use super::paths;
use super::run::{Next, Stage};
use crate::bail;
use crate::error::Result;
use crate::expr::{ENTRY_OVERHEAD, Meta, Reads, field_path, named, wrong};
use crate::plan::Flow;
use crate::value::{Doc, DocBuf, Path, Value, ValueBuf};

pub struct Unwind {
    path: Path,
    index_path: Option<Path>,
    keeps_empty: bool,
    buffers: [Vec<u8>; 2],
    paused: Option<Paused>,
}

/// A document whose items were interrupted by a pause.
struct Paused {
    doc: DocBuf,
    meta: Meta,
    items: VecDeque<(i64, ValueBuf)>,
}

impl Unwind {
    pub fn compile(spec: Value) -> Result<Unwind> {
        let parts = match spec {
            Value::String(_) => vec![Some(spec), None, None],
            _ => named("$unwind", spec, "path includeArrayIndex? preserveNullAndEmptyArrays?", &[15981, 28811, 28812])?,
        };
        let path = match parts[0].and_then(|path| path.as_str()) {
            None => return Err(wrong(28808, "$unwind", "a string as 'path'", parts[0])),
            Some("") => bail!(Location(28812), "$unwind needs a path"),
            Some(path) => path.strip_prefix('$').ok_or_else(|| wrong(28818, "$unwind", "a path with a $", parts[0]))?,
        };
        let index_path = match parts[1] {
            None => None,
            Some(Value::String(name)) if name.starts_with('$') => {
                bail!(Location(28822), "the includeArrayIndex of $unwind is a name without a $, unlike '{name}'")
            }
            Some(Value::String(name)) if !name.is_empty() => Some(field_path(name)?),
            other => return Err(wrong(28810, "$unwind", "a name as 'includeArrayIndex'", other)),
        };
        let Value::Bool(keeps_empty) = parts[2].unwrap_or(Value::Bool(false)) else {
            return Err(wrong(28809, "$unwind", "a boolean as 'preserveNullAndEmptyArrays'", parts[2]));
        };
        Ok(Unwind { path: field_path(path)?, index_path, keeps_empty, buffers: Default::default(), paused: None })
    }

    /// Says whether to pause.
    fn emit(&mut self, doc: Doc, meta: &Meta, item: Option<Value>, index: Value, next: &mut Next) -> Result<bool> {
        let result = paths::with(doc, &self.path, item, take(&mut self.buffers[0]))?;
        let must_pause = self.emit_indexed(result.as_doc(), meta, index, next);
        self.buffers[0] = result.into_bytes();
        must_pause
    }

    fn emit_indexed(&mut self, doc: Doc, meta: &Meta, index: Value, next: &mut Next) -> Result<bool> {
        let Some(path) = &self.index_path else { return next.emit(doc, meta) };
        let result = paths::with(doc, path, Some(index), take(&mut self.buffers[1]))?;
        let must_pause = next.emit(result.as_doc(), meta);
        self.buffers[1] = result.into_bytes();
        must_pause
    }
}

impl Stage for Unwind {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        let must_pause = match paths::get(doc, &self.path) {
            Some(Value::Array(array)) if !array.is_empty() => {
                let mut items = (0..).zip(array.values());
                while let Some((index, item)) = items.next() {
                    if self.emit(doc, meta, Some(item), Value::Int64(index), next)? {
                        let items = items.map(|(index, item)| (index, ValueBuf::new(item))).collect();
                        self.paused = Some(Paused { doc: doc.to_buf(), meta: *meta, items });
                        return Ok(Flow::Enough);
                    }
                }
                false
            }
            None | Some(Value::Null | Value::Undefined | Value::Array(_)) if !self.keeps_empty => false,
            Some(Value::Array(_)) => self.emit(doc, meta, None, Value::Null, next)?,
            _ => self.emit_indexed(doc, meta, Value::Null, next)?,
        };
        Ok(if must_pause { Flow::Enough } else { Flow::More })
    }

    fn has_pending(&self) -> bool {
        self.paused.is_some()
    }

    fn drain(&mut self, next: &mut Next) -> Result<bool> {
        let Some(mut paused) = self.paused.take() else { return Ok(true) };
        while let Some((index, item)) = paused.items.pop_front() {
            if self.emit(paused.doc.as_doc(), &paused.meta, Some(item.value()), Value::Int64(index), next)? {
                self.paused = Some(paused);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn memory(&self) -> usize {
        // The items that are left are copies from the document.
        let paused = |paused: &Paused| 2 * paused.doc.as_doc().bytes().len() + paused.items.len() * ENTRY_OVERHEAD;
        self.paused.as_ref().map_or(0, paused) + self.buffers.iter().map(Vec::capacity).sum::<usize>()
    }

    fn needs(&self, reads: &mut Reads) {
        reads.add_path(self.path.as_str());
    }

    fn preserves(&self, name: &str) -> bool {
        !self.index_path.iter().chain([&self.path]).any(|path| paths::starts_in(path, name))
    }

    fn copies(&self) -> bool {
        true
    }
}
