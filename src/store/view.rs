//! Reads of one revision. They suspend only at a page that is not cached.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::page::{Child, Link, Page};
use super::pager::{Pager, missing};
use super::record::{self, Address, damaged};
use super::state::State;
use super::{Blob, BytesBlob, KeyRange, Record, Scan, SegmentId, TreeId};
use crate::error::{Code, Error, Result};
use crate::host::Host;
use crate::{bail, pace};

/// A real tree of 512-way branches is far shallower; only damage makes a cycle.
pub(super) const MAX_DEPTH: usize = 40;

type Reading<'a> = LocalBoxFuture<'a, Result<Rc<Page>>>;

#[derive(Clone)]
pub struct View {
    pub(super) pager: Rc<Pager>,
    pub(super) state: Rc<State>,
    /// On the host's monotonic clock: when the work on this view must stop.
    pub deadline: Option<f64>,
    /// Set by whoever wants the work to stop now.
    pub interrupt: Option<Rc<Cell<bool>>>,
    /// If there is one, a damaged page reads as empty and sets this.
    pub skipped_damage: Option<Rc<Cell<bool>>>,
}

/// A value, which keeps its page in memory.
pub struct Entry {
    pub(super) page: Rc<Page>,
    pub(super) position: usize,
}

impl Entry {
    #[inline]
    pub fn value(&self) -> &[u8] {
        self.page.entry(self.position).1
    }
}

impl View {
    pub(super) fn new(pager: Rc<Pager>, state: Rc<State>) -> View {
        View { pager, state, deadline: None, interrupt: None, skipped_damage: None }
    }

    pub fn host(&self) -> &Rc<dyn Host> {
        &self.pager.host
    }

    /// A random number that is the same for as long as the store is open, and differs in each tab.
    pub fn instance(&self) -> u64 {
        self.pager.instance
    }

    pub fn revision(&self) -> u64 {
        self.state.revision
    }

    /// How many log records were damaged or missing. If any were, the trees may disagree with each other.
    pub fn lost_revisions(&self) -> u64 {
        self.state.lost_revisions
    }

    /// Whether both show the very same state.
    pub fn is_same(&self, other: &View) -> bool {
        Rc::ptr_eq(&self.state, &other.state)
    }

    /// False if storage was cleared between this view and a `later` one.
    pub fn is_of_same_database(&self, later: &View) -> bool {
        self.revision() == 0 || self.state.database_id == later.state.database_id
    }

    /// The id that the next new tree will get.
    pub fn next_tree(&self) -> TreeId {
        TreeId(TreeId::FIRST_ALLOCATED.0 + self.state.trees_allocated)
    }

    /// The last number that the tree's sequence gave.
    pub fn sequence(&self, tree: TreeId) -> u64 {
        self.state.tree(tree).map_or(0, |tree| tree.sequence)
    }

    pub fn count(&self, tree: TreeId) -> u64 {
        self.state.tree(tree).map_or(0, |tree| tree.count())
    }

    /// Of all keys and values, uncompressed.
    pub fn bytes(&self, tree: TreeId) -> u64 {
        self.state.tree(tree).map_or(0, |tree| tree.bytes)
    }

    /// Every loop that can run long calls this with the number of small documents that it has just handled.
    /// It lets the event loop turn when that is due, and fails when the work must stop.
    #[inline]
    pub async fn pace(&self, steps: usize) -> Result<()> {
        if self.pager.pace.count(steps) { self.breathe().await } else { Ok(()) }
    }

    /// [`View::pace`] for a loop that cannot await: when this says so, leave the loop and call [`View::breathe`].
    #[inline]
    pub fn count_steps(&self, steps: usize) -> bool {
        self.pager.pace.count(steps)
    }

    pub async fn breathe(&self) -> Result<()> {
        self.pager.pace.breathe().await;
        self.check_limits()
    }

    pub fn check_limits(&self) -> Result<()> {
        if self.interrupt.as_ref().is_some_and(|interrupt| interrupt.get()) {
            bail!(Interrupted, "the operation was aborted");
        }
        self.deadline.map_or(Ok(()), |_| pace::check_deadline(self.host().monotonic(), self.deadline))
    }

    pub(super) fn root(&self, tree: TreeId) -> Option<&Link> {
        Some(&self.state.tree(tree)?.root.as_ref()?.link)
    }

    pub(super) async fn root_page(&self, tree: TreeId) -> Result<Option<Rc<Page>>> {
        Ok(match self.root(tree).map(|link| self.pager.cached(link)) {
            None => None,
            Some(Ok(page)) => Some(page),
            Some(Err(address)) => Some(self.load(tree, address, Vec::new()).await?),
        })
    }

    /// A child of `branch`. A miss also reads the siblings at `ahead`, or all of them if the tree is worth caching.
    pub(super) async fn child_page(
        &self,
        tree: TreeId,
        branch: &Page,
        position: usize,
        ahead: std::ops::Range<usize>,
    ) -> Result<Rc<Page>> {
        let address = match self.pager.cached(&branch.children[position].link) {
            Ok(page) => return Ok(page),
            Err(address) => address,
        };
        let (before, after) = if ahead.is_empty() && self.pager.should_fill(self.bytes(tree)) {
            branch.children.split_at(position)
        } else {
            branch.children[ahead.clone()].split_at(position.clamp(ahead.start, ahead.end) - ahead.start)
        };
        let stored = |child: &Child| if let Link::Stored(address) = child.link { Some(address) } else { None };
        let also = self.pager.worth_reading(&mut after.iter().chain(before.iter().rev()).filter_map(stored));
        self.load(tree, address, also).await
    }

    /// Brings a page into the cache, and `also` if they can be read.
    pub(super) fn load(&self, tree: TreeId, address: Address, also: Vec<Address>) -> Reading<'_> {
        self.read_page(tree, address, Some(also))
    }

    /// Without `also` it goes past the cache.
    pub(super) fn read_page(&self, tree: TreeId, address: Address, mut also: Option<Vec<Address>>) -> Reading<'_> {
        Box::pin(async move {
            let mut copy = tree;
            let error = loop {
                let outcome = match &mut also {
                    Some(also) => self.pager.load(copy, address, std::mem::take(also)).await,
                    None => self.pager.fetch(copy, address).await,
                };
                match (outcome, copy.mirror()) {
                    (Ok(page), _) => return Ok(page),
                    (Err(error), Some(mirror)) if is_unreadable(&error) => copy = mirror,
                    (Err(error), _) => break self.judge(tree, error).await,
                }
            };
            self.skip_damage(error).map(|()| Rc::default())
        })
    }

    /// Gives `error` back, unless it is about damage and this view leaves out what is damaged.
    pub fn skip_damage(&self, error: Error) -> Result<()> {
        match &self.skipped_damage {
            Some(skipped) if error.code() == Code::DataCorruption => skipped.set(true),
            _ => return Err(error),
        }
        Ok(())
    }

    /// A record that is missing was deleted as garbage if there is a later revision, and is lost if there is none.
    async fn judge(&self, tree: TreeId, mut error: Error) -> Error {
        if error.code() == Code::StaleSnapshot {
            match self.pager.backend.scan(record::revision_keys(self.revision() + 1..u64::MAX)).await {
                Ok(later) if later.is_empty() && self.state.connection == self.pager.connection.get() => {
                    error = damaged(error.message())
                }
                Ok(_) => {}
                Err(failure) => return failure,
            }
        }
        self.explain(tree, error)
    }

    /// Adds to an error about damage what `tree` holds, and what to do.
    pub fn explain(&self, tree: TreeId, error: Error) -> Error {
        match self.pager.explain.get() {
            Some(explain) if error.code() == Code::DataCorruption => explain(tree, error),
            _ => error,
        }
    }

    /// The leaf where `key` belongs, and how many entries the leaves before it hold if `counting`.
    async fn leaf_for(&self, tree: TreeId, key: &[u8], counting: bool) -> Result<Option<(Rc<Page>, u64)>> {
        let Some(mut page) = self.root_page(tree).await? else { return Ok(None) };
        let mut before = 0;
        for _ in 0..MAX_DEPTH {
            if page.is_leaf() {
                return Ok(Some((page, before)));
            }
            let position = page.child_for(key);
            if counting {
                before += page.children[..position].iter().map(|child| child.count).sum::<u64>();
            }
            page = self.child_page(tree, &page, position, 0..0).await?;
        }
        Err(too_deep())
    }

    pub async fn get(&self, tree: TreeId, key: &[u8]) -> Result<Option<Entry>> {
        let leaf = self.leaf_for(tree, key, false).await?;
        Ok(leaf.and_then(|(page, _)| Some(Entry { position: page.search(key).ok()?, page })))
    }

    /// What [`View::get`] would give, or `None` if it would have to read.
    #[inline]
    pub fn get_cached(&self, tree: TreeId, key: &[u8]) -> Option<Option<Entry>> {
        let leaf = self.cached_leaf(tree, key).ok()?;
        Some(leaf.and_then(|page| Some(Entry { position: page.search(key).ok()?, page })))
    }

    /// The leaf where `key` belongs, or the first page on the way that is not cached.
    pub(super) fn cached_leaf(&self, tree: TreeId, key: &[u8]) -> std::result::Result<Option<Rc<Page>>, Address> {
        let Some(root) = self.root(tree) else { return Ok(None) };
        let mut page = self.pager.cached(root)?;
        for _ in 0..MAX_DEPTH {
            if page.is_leaf() {
                break;
            }
            page = self.pager.cached(&page.children[page.child_for(key)].link)?;
        }
        Ok(Some(page).filter(|page| page.is_leaf()))
    }

    /// Whether any key starts with `prefix`.
    pub async fn has_prefix(&self, tree: TreeId, prefix: &[u8]) -> Result<bool> {
        if let Ok(Some(leaf)) = self.cached_leaf(tree, prefix) {
            let position = leaf.lower_bound(prefix);
            if position < leaf.len() {
                return Ok(leaf.key(position).starts_with(prefix));
            } else if self.ends_in(tree, &leaf) {
                return Ok(false);
            }
        }
        Ok(Box::pin(Scan::new(tree, KeyRange::starting_with(prefix), false).peek(self)).await?.is_some())
    }

    /// Whether `leaf` is known to be the last of its tree.
    fn ends_in(&self, tree: TreeId, leaf: &Rc<Page>) -> bool {
        let root = self.root(tree).and_then(|link| self.pager.cached(link).ok());
        let edge = std::iter::successors(root, |page| self.pager.cached(&page.children.last()?.link).ok());
        edge.take(MAX_DEPTH).any(|page| Rc::ptr_eq(&page, leaf))
    }

    /// Reads, in one round trip, the next page that each of the first few `keys` lacks. Failures are left for the
    /// read that needs the page to report.
    pub async fn prefetch(&self, tree: TreeId, keys: &mut dyn Iterator<Item = &[u8]>) {
        let mut missing = Vec::new();
        for address in keys.filter_map(|key| self.cached_leaf(tree, key).err()).take(256) {
            if !missing.contains(&address) {
                missing.push(address);
            }
        }
        let addresses = self.pager.worth_reading(&mut missing.into_iter());
        if let Some(&first) = addresses.first() {
            let _ = Box::pin(self.pager.load(tree, first, addresses)).await;
        }
    }

    /// How many keys are below `key`.
    pub async fn rank(&self, tree: TreeId, key: &[u8]) -> Result<u64> {
        let leaf = self.leaf_for(tree, key, true).await?;
        Ok(leaf.map_or(0, |(page, before)| before + page.lower_bound(key) as u64))
    }

    /// How many keys are in `range`, at the cost of finding its two ends.
    pub async fn count_range(&self, tree: TreeId, range: &KeyRange) -> Result<u64> {
        let below_end = match &range.end {
            Some(end) => self.rank(tree, end).await?,
            None => self.count(tree),
        };
        Ok(below_end.saturating_sub(self.rank(tree, &range.start).await?))
    }

    /// The key that has `rank` keys below it.
    pub async fn key_at(&self, tree: TreeId, mut rank: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut page) = self.root_page(tree).await? else { return Ok(None) };
        for _ in 0..MAX_DEPTH {
            if page.is_leaf() {
                return Ok((rank < page.len() as u64).then(|| page.key(rank as usize).to_vec()));
            }
            let is_past = |count: u64| rank.checked_sub(count).map(|left| rank = left).is_some();
            let position = page.children.iter().map(|child| child.count).map(is_past).position(|past| !past);
            let Some(position) = position else { return Ok(None) };
            page = self.child_page(tree, &page, position, 0..0).await?;
        }
        Err(too_deep())
    }

    pub async fn segments(&self, tree: TreeId, ids: &[SegmentId]) -> Result<Vec<Rc<dyn Blob>>> {
        let records = self.pager.backend.read(ids.iter().map(|id| id.address().key(tree, 0)).collect()).await;
        let unsaved = |id: &SegmentId| self.state.unsaved_segments.iter().find(|(_, at, _)| *at == id.address());
        let blob = |(id, record)| match record {
            Some(Record::Blob(blob)) => Ok(blob),
            Some(Record::Bytes(bytes)) => Ok(BytesBlob::shared(bytes)),
            None => unsaved(id).map(|(_, _, blob)| blob.clone()).ok_or_else(|| missing("file segment")),
        };
        match records.and_then(|records| ids.iter().zip(records).map(blob).collect()) {
            Err(error) => Err(Box::pin(self.judge(tree, error)).await),
            blobs => blobs,
        }
    }
}

fn is_unreadable(error: &Error) -> bool {
    matches!(error.code(), Code::DataCorruption | Code::StaleSnapshot)
}

pub(super) fn too_deep() -> Error {
    damaged("a tree's pages form a cycle")
}
