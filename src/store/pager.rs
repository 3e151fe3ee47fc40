//! Brings stored pages into the cache, several to a round trip.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_util::lock::Mutex;

use super::cache::Cache;
use super::page::{Link, Page};
use super::record::{self, Address, PART_BYTES};
use super::{Backend, Record, TreeId};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::pace::Pace;

/// About 4 MB, which decodes well within one slice of time.
const MAX_PARTS_PER_READ: usize = 64;

pub struct Pager {
    pub host: Rc<dyn Host>,
    pub backend: Rc<dyn Backend>,
    pub pace: Pace,
    pub cache: RefCell<Cache>,
    /// For cached and dirty pages together.
    pub budget: usize,
    dirty_bytes: Cell<usize>,
    /// One read at a time, so that a crowd of commands that miss the same page reads it once.
    reading: Mutex<()>,
    /// Reads since the cache was last full. A cache that keeps missing while it has room should be filled.
    misses_with_room: Cell<usize>,
}

impl Pager {
    pub fn new(host: Rc<dyn Host>, backend: Rc<dyn Backend>, budget: usize) -> Pager {
        Pager {
            pace: Pace::new(host.clone()),
            host,
            backend,
            cache: RefCell::default(),
            budget,
            dirty_bytes: Cell::new(0),
            reading: Mutex::new(()),
            misses_with_room: Cell::new(0),
        }
    }

    fn cache_budget(&self) -> usize {
        self.budget.saturating_sub(self.dirty_bytes.get())
    }

    /// Makes way for this many bytes of dirty pages.
    pub fn set_dirty_bytes(&self, bytes: usize) {
        self.dirty_bytes.set(bytes);
        self.cache.borrow_mut().shrink_to(self.cache_budget());
    }

    pub fn keep(&self, address: Address, page: Rc<Page>) {
        self.cache.borrow_mut().insert(address, page, self.cache_budget());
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
        let _reading = self.reading.lock().await;
        self.pace.breathe().await;
        if let Some(page) = self.cache.borrow_mut().get(wanted) {
            return Ok(page);
        }
        let has_room = self.cache.borrow().bytes() < self.cache_budget() / 8 * 7;
        self.misses_with_room.set(if has_room { self.misses_with_room.get() + 1 } else { 0 });
        also.retain(|address| *address != wanted);
        let mut records = loop {
            let addresses = also.iter().chain([&wanted]);
            let keys = addresses.flat_map(|address| (0..address.parts).map(|part| address.key(tree, part)));
            match self.backend.read(keys.collect()).await {
                Ok(records) => break records.into_iter(),
                // One unreadable neighbour fails the whole read.
                Err(_) if !also.is_empty() => also.clear(),
                Err(error) => return Err(error),
            }
        };
        for address in also {
            let _ = self.admit(tree, address, &mut records);
        }
        self.admit(tree, wanted, &mut records)
    }

    /// Takes the parts of one page from `records`.
    fn admit(
        &self,
        tree: TreeId,
        address: Address,
        records: &mut std::vec::IntoIter<Option<Record>>,
    ) -> Result<Rc<Page>> {
        let parts: Vec<_> = records.take(address.parts as usize).collect();
        let mut bytes = Vec::with_capacity(if parts.len() > 1 { parts.len() * PART_BYTES } else { 0 });
        let mut kind = None;
        for (part, record) in (0..).zip(parts) {
            let Some(Record::Bytes(record)) = record else { return Err(missing("page")) };
            kind = Some(record::unseal(&address.key(tree, part), &record, &mut bytes)?.0);
        }
        let page = kind.and_then(|kind| Page::decode(kind, bytes));
        let page = Rc::new(page.ok_or_else(|| record::damaged("a page is malformed"))?);
        self.keep(address, page.clone());
        Ok(page)
    }
}

/// Whether this is damage depends on whether the view is still the newest, which `Store::diagnose` finds out.
pub fn missing(what: &str) -> Error {
    crate::error!(StaleSnapshot, "a {what} is missing from storage")
}
