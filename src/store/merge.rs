//! The keys of several trees in one order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Run, Scan, TreeId, View};
use crate::error::Result;

pub struct Merge {
    /// For each tree: its scan, the latest run, and how much of that has been taken.
    sources: Vec<(Scan, Option<Run>, usize)>,
    /// The next key of each source that has one.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

impl Merge {
    pub async fn of(view: &View, trees: &[TreeId]) -> Result<Merge> {
        let sources = trees.iter().map(|tree| (Scan::all(*tree), None, 0)).collect();
        let mut merge = Merge { sources, heads: BinaryHeap::new() };
        for source in 0..trees.len() {
            merge.advance(view, source).await?;
        }
        Ok(merge)
    }

    pub async fn next(&mut self, view: &View) -> Result<Option<Vec<u8>>> {
        let Some(Reverse((key, source))) = self.heads.pop() else { return Ok(None) };
        self.advance(view, source).await.map(|()| Some(key))
    }

    async fn advance(&mut self, view: &View, source: usize) -> Result<()> {
        let (scan, run, taken) = &mut self.sources[source];
        if run.as_ref().is_none_or(|run| *taken == run.len()) {
            (*run, *taken) = (scan.next(view).await?, 0);
        }
        self.heads.extend(run.as_ref().map(|run| Reverse((run.entry(*taken).0.to_vec(), source))));
        *taken += 1;
        Ok(())
    }
}
