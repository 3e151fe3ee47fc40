//! All that the store asks of storage: records under ordered byte keys, written atomically.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::error::Result;

pub type Key = Vec<u8>;

/// A record of bytes, with its key.
pub type Keyed = (Key, Vec<u8>);

/// Bytes that the host may keep outside our memory, such as a browser's `Blob`.
pub trait Blob: Any {
    fn size(&self) -> usize;

    /// `range` lies within the size.
    fn slice(&self, range: Range<usize>) -> Rc<dyn Blob>;

    fn read(&self) -> LocalBoxFuture<'_, Result<Vec<u8>>>;

    /// The same bytes in the host's memory, from where slices are read without waiting.
    /// Loading starts at this call, so that several blobs can load at once.
    fn load(&self) -> LocalBoxFuture<'static, Result<Rc<dyn Blob>>>;
}

#[derive(Clone)]
pub enum Record {
    Bytes(Vec<u8>),
    Blob(Rc<dyn Blob>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// Survives a crash of the browser, but perhaps not a power cut.
    #[default]
    Relaxed,
    Strict,
}

/// One transaction: deletes, then puts, then the fence.
#[derive(Default)]
pub struct Batch {
    pub deletes: Vec<Range<Key>>,
    pub puts: Vec<(Key, Record)>,
    pub fence: Option<Fence>,
    pub durability: Durability,
}

pub struct Fence {
    /// If any of these keys exists, the batch is lost and none of it is stored.
    pub adds: Vec<Keyed>,
    /// If any key in this range exists, the batch is lost but may be stored all the same.
    pub vacant: Range<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Won,
    Lost,
}

/// A failed write stored nothing, unless its code is `StorageDisconnected`: then it may have stored everything.
pub trait Backend {
    /// Connects, or connects again. Nothing else does, so that the store always learns of a new connection.
    fn open(&self) -> LocalBoxFuture<'_, Result<()>>;

    fn is_open(&self) -> bool;

    fn close(&self);

    fn read(&self, keys: Vec<Key>) -> LocalBoxFuture<'_, Result<Vec<Option<Record>>>>;

    /// Every record in a range that holds no blobs, in order, as of one moment.
    fn scan(&self, range: Range<Key>) -> LocalBoxFuture<'_, Result<Vec<Keyed>>>;

    fn write(&self, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>>;
}
