//! Documents that a stage holds back, and the sort that is the simplest such stage.

use super::run::{Next, Stage};
use crate::bail;
use crate::error::Result;
use crate::expr::{Meta, Reads};
use crate::plan::Flow;
use crate::query::Sort;
use crate::sorter::{MEMORY_BUDGET, Sorter};
use crate::value::Doc;

pub fn check_budget(stage: &str, bytes: usize) -> Result<()> {
    if bytes > MEMORY_BUDGET {
        bail!(QueryExceededMemoryLimitNoDiskUseAllowed, "{stage} may use at most 100 MB; filter or project before it");
    }
    Ok(())
}

/// Documents with their metadata, in the order of their keys.
pub struct Held {
    sorter: Sorter,
    /// The key of the next document to be pushed.
    pub key: Vec<u8>,
    payload: Vec<u8>,
}

impl Held {
    pub fn new(limit: Option<u64>) -> Held {
        Held { sorter: Sorter::new(limit), key: Vec::new(), payload: Vec::new() }
    }

    pub fn push(&mut self, doc: Doc, meta: &Meta) -> Result<Flow> {
        if self.sorter.admits(&self.key) {
            self.payload.clear();
            self.payload.extend_from_slice(doc.bytes());
            for number in [meta.text_score, meta.geo_distance] {
                self.payload.extend_from_slice(&number.unwrap_or(f64::NAN).to_le_bytes());
            }
            self.sorter.push(&self.key, &self.payload)?;
        }
        self.key.clear();
        Ok(Flow::More)
    }

    pub fn memory(&self) -> usize {
        self.sorter.allocated() + self.payload.capacity()
    }

    pub fn pop(&mut self) -> Option<(&[u8], Doc<'_>, Meta)> {
        let (key, payload) = self.sorter.pop()?;
        let (payload, distance) = payload.split_last_chunk()?;
        let (doc, score) = payload.split_last_chunk()?;
        let number = |bytes: &[u8; 8]| Some(f64::from_le_bytes(*bytes)).filter(|number| !number.is_nan());
        Some((key, Doc::trusted(doc), Meta { text_score: number(score), geo_distance: number(distance) }))
    }
}

/// `$sort`; and `$sample`, which is a sort by random keys.
pub struct Sorted {
    sort: Option<Sort>,
    held: Held,
    to_give: u64,
}

impl Sorted {
    pub fn new(sort: Option<Sort>, limit: Option<u64>) -> Sorted {
        Sorted { sort, held: Held::new(limit), to_give: limit.unwrap_or(u64::MAX) }
    }
}

impl Stage for Sorted {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        match &self.sort {
            Some(sort) => sort.write_key_with(doc, meta, &mut self.held.key)?,
            None => self.held.key.extend_from_slice(&next.view().host().random().to_le_bytes()),
        }
        self.held.push(doc, meta)
    }

    fn drain(&mut self, next: &mut Next) -> Result<bool> {
        while self.to_give > 0
            && let Some((_, doc, meta)) = self.held.pop()
        {
            self.to_give -= 1;
            if next.emit(doc, &meta)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn memory(&self) -> usize {
        self.held.memory()
    }

    fn needs(&self, reads: &mut Reads) {
        match &self.sort {
            Some(sort) => reads.add(sort.reads()),
            None => reads.random = true,
        }
    }

    fn copies(&self) -> bool {
        // Under a limit, few documents get as far as being copied.
        self.to_give == u64::MAX
    }
}
