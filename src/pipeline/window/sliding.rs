//! An accumulator over a window whose ends only move forward.
//!
//! A window that only grows is fed as it grows. When its start moves, accumulators that can be merged are kept for
//! each suffix of its older part, so that every document is fed at most twice and nothing is ever subtracted.
//! The others (sets, top-n, percentiles) start again.

use std::ops::Range;

use crate::error::Result;
use crate::expr::accumulator::Accumulator;
use crate::value::Collation;

#[derive(Default)]
pub struct Sliding {
    /// The last is for the older part as a whole, the first for its last document.
    suffixes: Vec<Accumulator>,
    newer: Option<Accumulator>,
    /// The documents in `newer`. The older part ends where this starts.
    fed: Range<usize>,
    merged: Option<Accumulator>,
}

pub type Feed<'f> = &'f mut dyn FnMut(&mut Accumulator, usize) -> Result<()>;

impl Sliding {
    pub fn over(
        &mut self,
        window: Range<usize>,
        empty: &Accumulator,
        feed: Feed,
        collation: Collation,
    ) -> Result<&mut Accumulator> {
        if window.start > self.fed.start {
            (self.newer, self.suffixes) = (None, Vec::new());
            self.fed = window.start..window.start;
            if empty.can_merge() {
                for position in window.clone().rev() {
                    let mut suffix = empty.clone();
                    feed(&mut suffix, position)?;
                    self.suffixes.last().map_or(Ok(()), |later| suffix.merge(later, collation))?;
                    self.suffixes.push(suffix);
                }
                self.fed = window.end..window.end;
            }
        }
        self.suffixes.truncate(self.fed.start - window.start);
        let newer = self.newer.get_or_insert_with(|| empty.clone());
        (self.fed.end..window.end).try_for_each(|position| feed(newer, position))?;
        self.fed.end = self.fed.end.max(window.end);
        let Some(older) = self.suffixes.last() else { return Ok(newer) };
        let merged = self.merged.insert(older.clone());
        merged.merge(newer, collation)?;
        Ok(merged)
    }
}
