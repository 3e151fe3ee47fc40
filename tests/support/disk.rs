//! Storage that several tabs share, which is slow, fails, fills up and loses connections as a browser's does.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use satcheldb::error;
use satcheldb::error::Result;
use satcheldb::host::Host;
use satcheldb::native::SimulatedHost;
use satcheldb::store::{Backend, Batch, Key, Keyed, MemoryBackend, Outcome, Record};

/// The first bytes of keys, from `docs/format.md`.
pub const RESERVE: u8 = 0x08;
pub const REVISION: u8 = 0x10;
pub const OPEN_BATCH: u8 = 0x20;
pub const PAGE: u8 = 0x30;

/// After this long, the IndexedDB backend gives up on a transaction.
pub const TIMEOUT_MILLIS: f64 = 30_000.0;

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Fencing {
    #[default]
    Sound,
    /// A commit wins although there is a later revision.
    IgnoresLaterRevisions,
    /// A commit wins although its own revision is taken.
    Overwrites,
}

pub struct Disk {
    pub host: Rc<SimulatedHost>,
    pub memory: MemoryBackend,
    /// Of a hundred operations, how many meet a fault.
    pub fault_rate: Cell<u64>,
    pub quota: Cell<usize>,
    pub is_silent: Cell<bool>,
    pub fencing: Cell<Fencing>,
    /// Connections made before this changed are closed.
    generation: Cell<u64>,
    /// How often each kind of thing has happened.
    pub tally: RefCell<BTreeMap<&'static str, u64>>,
    pub keys_read: RefCell<BTreeSet<Key>>,
    /// Of commits that were stored although they lost. Only their own tab knows to delete their pages.
    pub batches_of_losers: RefCell<BTreeSet<Vec<u8>>>,
}

pub fn size(record: &Record) -> usize {
    match record {
        Record::Bytes(bytes) => bytes.len(),
        Record::Blob(blob) => blob.size(),
    }
}

impl Disk {
    pub fn new(seed: u64) -> Rc<Disk> {
        Rc::new(Disk {
            host: SimulatedHost::new(seed),
            memory: MemoryBackend::default(),
            fault_rate: Cell::new(0),
            quota: Cell::new(usize::MAX),
            is_silent: Cell::new(false),
            fencing: Cell::default(),
            generation: Cell::new(1),
            tally: RefCell::default(),
            keys_read: RefCell::default(),
            batches_of_losers: RefCell::default(),
        })
    }

    pub fn connection(self: &Rc<Self>) -> Rc<dyn Backend> {
        Rc::new(Connection { disk: self.clone(), generation: Cell::new(0), opened: Cell::new(0) })
    }

    /// Closes every connection, as the browser does before it clears storage.
    pub fn disconnect(&self) {
        self.generation.set(self.generation.get() + 1);
    }

    pub fn clear(&self) {
        self.disconnect();
        self.memory.records.take();
    }

    pub fn usage(&self) -> usize {
        self.memory.records.borrow().values().map(size).sum()
    }

    pub fn keys(&self, prefix: &[u8]) -> Vec<Key> {
        self.memory.records.borrow().keys().filter(|key| key.starts_with(prefix)).cloned().collect()
    }

    pub fn below(&self, bound: u64) -> u64 {
        self.host.random() % bound
    }

    pub fn note(&self, what: &'static str) {
        *self.tally.borrow_mut().entry(what).or_default() += 1;
    }

    pub fn count(&self, what: &str) -> u64 {
        self.tally.borrow().get(what).copied().unwrap_or(0)
    }

    fn apply(&self, mut batch: Batch) -> Result<Outcome> {
        self.note("writes");
        let adds = batch.fence.iter().flat_map(|fence| &fence.adds).map(|(_, bytes)| bytes.len());
        // Like Chromium, it gives no credit for what the same transaction deletes.
        let added: usize = batch.puts.iter().map(|(_, record)| size(record)).chain(adds).sum();
        if added > 0 && self.quota.get() < usize::MAX && self.usage() + added > self.quota.get() {
            self.note("writes over quota");
            return Err(error!(QuotaExceeded, "the quota is used up"));
        }
        let pages = batch.puts.iter().filter(|(key, _)| key[0] == PAGE).map(|(key, _)| &key[5..13]);
        let markers = batch.deletes.iter().filter(|keys| keys.start[0] == OPEN_BATCH).map(|keys| &keys.start[1..9]);
        let id = pages.chain(markers).next().map(<[u8]>::to_vec);
        if batch.puts.iter().any(|(key, _)| key[0] == OPEN_BATCH) {
            self.note("spills");
        }
        let mut is_taken = false;
        if let Some(fence) = batch.fence.as_mut().filter(|fence| fence.adds[0].0[0] == REVISION) {
            self.note(if fence.adds[0].1[1] == 2 { "checkpoints" } else { "log records" });
            let mut records = self.memory.records.borrow_mut();
            match self.fencing.get() {
                Fencing::Sound => is_taken = records.contains_key(&fence.adds[0].0),
                Fencing::IgnoresLaterRevisions => fence.vacant.end = fence.vacant.start.clone(),
                Fencing::Overwrites => fence.adds.iter().for_each(|(key, _)| drop(records.remove(key))),
            }
        }
        let outcome = self.memory.write(batch).now_or_never().unwrap()?;
        if outcome == Outcome::Lost && !is_taken {
            self.note("commits fenced by a later revision");
            self.batches_of_losers.borrow_mut().extend(id);
        } else if is_taken {
            self.note("commits fenced by their own revision");
        }
        Ok(outcome)
    }
}

struct Connection {
    disk: Rc<Disk>,
    /// Zero while closed.
    generation: Cell<u64>,
    opened: Cell<u64>,
}

impl Connection {
    async fn pause(&self) {
        if self.disk.below(4) > 0 {
            self.disk.host.sleep(self.disk.below(4) as f64).await;
        }
    }

    fn lose<T>(&self) -> Result<T> {
        self.close();
        Err(error!(StorageDisconnected, "the connection was lost"))
    }

    /// One transaction. It takes effect at one moment, which is neither that of the call nor that of the answer.
    async fn transact<T>(&self, writes: bool, effect: impl FnOnce() -> Result<T>) -> Result<T> {
        let (disk, opened) = (&self.disk, self.opened.get());
        if disk.is_silent.get() {
            disk.host.sleep(TIMEOUT_MILLIS).await;
            return if writes { self.lose() } else { Err(error!(StorageFailure, "storage did not answer")) };
        }
        // Encrypting takes time too.
        self.pause().await;
        if !self.is_open() || self.opened.get() != opened {
            return Err(error!(StorageDisconnected, "the connection is closed"));
        }
        let fault = (disk.below(100) < disk.fault_rate.get()).then(|| disk.below(4));
        let outcome = match fault {
            None => effect(),
            Some(0) => Err(error!(StorageFailure, "the disk failed")),
            Some(1) => self.lose(),
            Some(_) => effect().and_then(|_| self.lose()),
        };
        if let Some(fault) = fault.filter(|_| writes) {
            disk.note(["failed writes", "lost writes", "half-reported writes"][fault.min(2) as usize]);
        }
        disk.host.sleep(1.0).await;
        self.pause().await;
        outcome
    }
}

impl Backend for Connection {
    fn open(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.close();
            self.pause().await;
            if self.disk.below(100) < self.disk.fault_rate.get() {
                return self.lose();
            }
            self.generation.set(self.disk.generation.get());
            self.opened.set(self.opened.get() + 1);
            Ok(())
        })
    }

    fn is_open(&self) -> bool {
        self.generation.get() == self.disk.generation.get()
    }

    fn close(&self) {
        self.generation.set(0);
    }

    fn read(&self, keys: Vec<Key>) -> LocalBoxFuture<'_, Result<Vec<Option<Record>>>> {
        self.disk.keys_read.borrow_mut().extend(keys.iter().cloned());
        Box::pin(self.transact(false, || self.disk.memory.read(keys).now_or_never().unwrap()))
    }

    fn scan(&self, range: Range<Key>) -> LocalBoxFuture<'_, Result<Vec<Keyed>>> {
        Box::pin(self.transact(false, || self.disk.memory.scan(range).now_or_never().unwrap()))
    }

    fn write(&self, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(self.transact(true, || self.disk.apply(batch)))
    }
}
