//! Walks a range of keys one leaf at a time. A scan remembers only keys, so it can go on in any later view.

use std::ops::Range;
use std::rc::Rc;

use memchr::memmem::Finder;

use super::extracts::Cut;
use super::page::Page;
use super::view::{MAX_DEPTH, too_deep};
use super::{TreeId, View};
use crate::error::Result;

#[derive(Clone, Debug, Default)]
pub struct KeyRange {
    pub start: Vec<u8>,
    /// Exclusive. `None` runs to the end of the tree.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    pub fn starting_with(prefix: &[u8]) -> KeyRange {
        let last = prefix.iter().rposition(|&byte| byte != 0xFF);
        KeyRange { start: prefix.to_vec(), end: last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat()) }
    }

    pub fn is_empty(&self) -> bool {
        self.end.as_ref().is_some_and(|end| *end <= self.start)
    }
}

#[derive(Clone)]
pub struct Scan {
    tree: TreeId,
    /// What is still to come.
    range: KeyRange,
    backward: bool,
    /// Leaves to read with the next one. It grows as the scan proves long.
    ahead: usize,
    /// Whether it stays open at its end, for entries that later views add.
    pub follows: bool,
}

/// Entries of one leaf, in the scan's order. Never empty.
pub struct Run {
    page: Rc<Page>,
    positions: Range<usize>,
    backward: bool,
    /// The branch, and the position there of the key at which the range goes on in another leaf.
    fork: Option<(Rc<Page>, usize)>,
}

impl Run {
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// The key and value of the run's `index`th entry.
    #[inline(always)]
    pub fn entry(&self, index: usize) -> (&[u8], &[u8]) {
        self.page.entry(if self.backward { self.positions.end - 1 - index } else { self.positions.start + index })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..self.len()).map(|index| self.entry(index))
    }

    pub fn can_be_searched(&self) -> bool {
        !self.backward && self.page.lies_in_order()
    }

    /// The first index, of `from` and above, whose entry may hold the bytes that `finder` seeks; or else the length.
    /// Only for a run that [`Run::can_be_searched`].
    pub fn first_holding(&self, finder: &Finder, from: usize) -> usize {
        self.page.first_holding(finder, self.positions.start + from).min(self.positions.end) - self.positions.start
    }

    /// The same entries with their values cut down, if that is worth keeping. `name` stands for what `cut` does.
    pub fn extract(&self, view: &View, tree: TreeId, name: &str, cut: Cut) -> Option<Run> {
        let page = view.pager.extracts.borrow_mut().of(tree, name, &self.page, cut, view.pager.budget / 4)?;
        view.pager.trim();
        Some(Run { page, positions: self.positions.clone(), backward: self.backward, fork: self.fork.clone() })
    }
}

impl View {
    /// Notes a scan that could use the extracts of this name, and says whether it should.
    pub fn expects_extracts(&self, tree: TreeId, name: &str) -> bool {
        // They last only as long as their leaves stay cached.
        self.bytes(tree) < self.pager.budget as u64 / 3 * 2 && self.pager.extracts.borrow_mut().note_scan(tree, name)
    }
}

impl Scan {
    pub fn new(tree: TreeId, range: KeyRange, backward: bool) -> Scan {
        Scan { tree, range, backward, ahead: 0, follows: false }
    }

    pub fn all(tree: TreeId) -> Scan {
        Scan::new(tree, KeyRange::default(), false)
    }

    /// The next entries, which the scan then moves past.
    pub async fn next(&mut self, view: &View) -> Result<Option<Run>> {
        let run = self.peek(view).await?;
        if let Some(run) = &run {
            self.pass(run, run.len());
        }
        Ok(run)
    }

    pub async fn first_key(mut self, view: &View) -> Result<Option<Vec<u8>>> {
        Ok(self.peek(view).await?.map(|run| run.entry(0).0.to_vec()))
    }

    /// Moves past `count` entries without reading the leaves between.
    pub async fn skip(&mut self, view: &View, count: u64) -> Result<()> {
        let left = view.count_range(self.tree, &self.range).await?;
        let first = view.rank(self.tree, &self.range.start).await?;
        if count >= left {
            self.range.end = Some(Vec::new());
        } else if self.backward && count > 0 {
            self.range.end = view.key_at(self.tree, first + left - count).await?;
        } else if let Some(start) = view.key_at(self.tree, first + count).await? {
            self.range.start = start;
        }
        Ok(())
    }

    /// Moves past the first `count` entries of a run from [`Scan::peek`].
    pub fn pass(&mut self, run: &Run, count: usize) {
        if count == run.len() {
            self.ahead = (4 * self.ahead + 2).min(64);
            match &run.fork {
                Some((branch, border)) => return self.go_to(branch.key(*border)),
                None if !self.follows => return self.range.end = Some(Vec::new()),
                None => {}
            }
        }
        let Some(last) = count.checked_sub(1) else { return };
        let key = run.entry(last).0;
        if self.backward {
            self.range.end = Some(key.to_vec());
        } else {
            self.range.start = [key, &[0]].concat();
        }
    }

    fn go_to(&mut self, border: &[u8]) {
        border.clone_into(if self.backward { self.range.end.get_or_insert_default() } else { &mut self.range.start });
    }

    /// The next entries, without moving.
    pub async fn peek(&mut self, view: &View) -> Result<Option<Run>> {
        while !self.range.is_empty() {
            let Some(mut page) = view.root_page(self.tree).await? else { break };
            // The nearest branch where the range goes on in another child, with the position of the key between them.
            let mut fork = None;
            for depth in 0.. {
                if page.is_leaf() {
                    break;
                } else if depth == MAX_DEPTH {
                    return Err(too_deep());
                }
                let (position, ahead, border) = self.choose(&page);
                let child = view.child_page(self.tree, &page, position, ahead).await?;
                if let Some(border) = border {
                    fork = Some((page, border));
                }
                page = child;
            }
            let end = self.range.end.as_ref().map_or(page.len(), |end| page.lower_bound(end));
            let positions = page.lower_bound(&self.range.start)..end;
            if !positions.is_empty() {
                return Ok(Some(Run { page, positions, backward: self.backward, fork }));
            }
            let Some((branch, border)) = fork else { break };
            self.go_to(branch.key(border));
        }
        Ok(None)
    }

    /// The child to enter, the siblings worth reading with it, and the position of the next border inside the range.
    fn choose(&self, branch: &Page) -> (usize, Range<usize>, Option<usize>) {
        let first = branch.child_for(&self.range.start);
        let end = self.range.end.as_ref().map_or(branch.len(), |end| branch.lower_bound(end));
        let last = end.max(first + 1) - 1;
        if self.backward {
            (last, last.saturating_sub(self.ahead).max(first)..last, (first < last).then_some(last))
        } else {
            (first, first + 1..(first + self.ahead).min(last) + 1, (first < last).then_some(first + 1))
        }
    }
}
