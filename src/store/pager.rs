//! Brings stored pages into the cache, several to a round trip.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use rustc_hash::FxHashSet;

use super::cache::Cache;
use super::extracts::Extracts;
use super::gate::Gate;
use super::page::{Link, Page};
use super::pins::Pins;
use super::record::{self, Address, PART_BYTES};
use super::{Backend, Batch, Key, Outcome, Record, TreeId};
use crate::error::{Code, Error, Result};
use crate::host::Host;
use crate::pace::Pace;

/// About 4 MB, which decodes well within one slice of time.
const MAX_PARTS_PER_READ: usize = 64;

/// Adds to an error about a damaged record what the tree holds, and what to do.
pub type Explain = Box<dyn Fn(TreeId, Error) -> Error>;

pub struct Pager {
    pub host: Rc<dyn Host>,
    pub backend: Rc<dyn Backend>,
    pub pace: Pace,
    pub pins: Rc<Pins>,
    pub cache: RefCell<Cache>,
    pub extracts: RefCell<Extracts>,
    /// For cached pages, dirty pages and extracts together.
    pub budget: usize,
    dirty_bytes: Cell<usize>,
    /// One read at a time, so that a crowd of commands that miss the same page reads it once.
    reading: Gate,
    /// Reads since the cache was last full. A cache that keeps missing while it has room should be filled.
    misses_with_room: Cell<usize>,
    /// Counts the attempts to connect.
    pub connection: Cell<u64>,
    /// Pages whose logged edits were set aside. If one could be read after all, it would be out of date.
    pub condemned: RefCell<FxHashSet<Address>>,
    pub explain: OnceCell<Explain>,
    /// Random.
    pub instance: u64,
}

impl Pager {
    pub fn new(host: Rc<dyn Host>, backend: Rc<dyn Backend>, pins: Rc<Pins>, budget: usize) -> Pager {
        Pager {
            pace: Pace::new(host.clone()),
            instance: host.random(),
            host,
            backend,
            pins,
            cache: RefCell::default(),
            extracts: RefCell::default(),
            budget,
            dirty_bytes: Cell::new(0),
            reading: Gate::default(),
            connection: Cell::new(0),
            condemned: RefCell::default(),
            explain: OnceCell::new(),
            misses_with_room: Cell::new(0),
        }
    }

    /// Storage may have been cleared between two connections, so what was worked out on one never goes to the next.
    pub fn write(&self, connection: u64, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>> {
        if connection == self.connection.get() {
            return self.backend.write(batch);
        }
        Box::pin(std::future::ready(Err(crate::error!(StaleSnapshot, "storage was connected again during this write"))))
    }

    fn cache_budget(&self) -> usize {
        self.budget.saturating_sub(self.dirty_bytes.get() + self.extracts.borrow().bytes())
    }

    /// Of cached pages and extracts.
    pub fn memory(&self) -> usize {
        self.cache.borrow().bytes() + self.extracts.borrow().bytes()
    }

    pub fn clear(&self) {
        self.cache.take();
        self.extracts.take();
    }

    /// Drops cached pages until all is within the budget.
    pub fn trim(&self) {
        self.cache.borrow_mut().shrink_to(self.cache_budget());
    }

    /// Makes way for this many bytes of dirty pages.
    pub fn set_dirty_bytes(&self, bytes: usize) {
        self.dirty_bytes.set(bytes);
        self.trim();
    }

    pub fn keep(&self, address: Address, page: Rc<Page>) {
        page.settle();
        self.cache.borrow_mut().insert(address, page, self.cache_budget());
    }

    pub fn condemn(&self, address: Address) {
        self.cache.borrow_mut().remove(address);
        self.condemned.borrow_mut().insert(address);
    }

    /// The page, or the address to load.
    #[inline]
    pub fn cached(&self, link: &Link) -> std::result::Result<Rc<Page>, Address> {
        match link {
            Link::Dirty(page) => Ok(page.clone()),
            Link::Stored(address) => self.cache.borrow_mut().get(*address).ok_or(*address),
        }
    }

    /// Whether a miss should bring its neighbours too: misses keep coming, and a tree of this size would fit.
    pub fn should_fill(&self, tree_bytes: u64) -> bool {
        self.misses_with_room.get() >= 8 && tree_bytes < self.budget as u64 / 2
    }

    /// Of these pages, as many uncached ones as one read should bring.
    pub fn worth_reading(&self, stored: &mut dyn Iterator<Item = Address>) -> Vec<Address> {
        let cache = self.cache.borrow();
        let mut parts = MAX_PARTS_PER_READ.min(self.cache_budget() / 4 / PART_BYTES);
        let fits = |address: &Address| parts.checked_sub(address.parts as usize).map(|left| parts = left).is_some();
        stored.filter(|address| !cache.contains(*address)).take_while(fits).collect()
    }

    /// Reads `wanted`, and `also` if they can be read. `wanted` is in the cache until the caller next suspends.
    pub async fn load(&self, tree: TreeId, wanted: Address, mut also: Vec<Address>) -> Result<Rc<Page>> {
        let _reading = self.reading.enter().await?;
        self.pace.breathe().await;
        if let Some(page) = self.cache.borrow_mut().get(wanted) {
            return Ok(page);
        }
        let has_room = self.cache.borrow().bytes() < self.cache_budget() / 8 * 7;
        self.misses_with_room.set(if has_room { self.misses_with_room.get() + 1 } else { 0 });
        also.retain(|address| *address != wanted);
        let mut records = loop {
            let keys = also.iter().chain([&wanted]).flat_map(|address| part_keys(tree, *address));
            match self.backend.read(keys.collect()).await {
                Ok(records) => break records.into_iter(),
                // One unreadable neighbour fails the whole read.
                Err(error) if error.code() == Code::DataCorruption && !also.is_empty() => also.clear(),
                Err(error) if error.code() == Code::StorageFailure => return Err(self.reading.fail(error)),
                Err(error) => return Err(error),
            }
        };
        let mut admit =
            |address| self.decode(tree, address, &mut records).inspect(|page| self.keep(address, page.clone()));
        also.into_iter().for_each(|address| _ = admit(address));
        admit(wanted)
    }

    /// Reads a page without the cache.
    pub async fn fetch(&self, tree: TreeId, address: Address) -> Result<Rc<Page>> {
        self.decode(tree, address, &mut self.backend.read(part_keys(tree, address).collect()).await?.into_iter())
    }

    /// Takes the parts of one page from `records`.
    fn decode(
        &self,
        tree: TreeId,
        address: Address,
        records: &mut std::vec::IntoIter<Option<Record>>,
    ) -> Result<Rc<Page>> {
        let parts: Vec<_> = records.take(address.parts as usize).collect();
        if self.condemned.borrow().contains(&address) {
            return Err(record::damaged("a page could not be read"));
        }
        let present = parts.iter().flatten().count();
        let mut bytes = Vec::with_capacity(if present > 1 { present * PART_BYTES } else { 0 });
        let mut kind = None;
        for (part, record) in (0..).zip(parts) {
            let Some(Record::Bytes(record)) = record else { return Err(missing("page")) };
            kind = Some(record::unseal(&address.key(tree, part), &record, &mut bytes)?.0);
        }
        let page = kind.and_then(|kind| Page::decode(kind, bytes));
        page.map(Rc::new).ok_or_else(|| record::damaged("a page is malformed"))
    }
}

fn part_keys(tree: TreeId, address: Address) -> impl Iterator<Item = Key> {
    (0..address.parts).map(move |part| address.key(tree, part))
}

/// Whether this is damage depends on whether the view is still the newest, which `View::judge` finds out.
pub fn missing(what: &str) -> Error {
    crate::error!(StaleSnapshot, "a {what} is missing from storage")
}
