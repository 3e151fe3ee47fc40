//! Storage that lasts as long as the process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::ready;
use std::ops::Range;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::{Backend, Batch, Blob, Key, Keyed, Outcome, Record};
use crate::error::Result;

#[derive(Default)]
pub struct MemoryBackend {
    pub records: RefCell<BTreeMap<Key, Record>>,
}

impl MemoryBackend {
    fn apply(&self, batch: Batch) -> Outcome {
        let mut records = self.records.borrow_mut();
        let mut outcome = Outcome::Won;
        if let Some(fence) = &batch.fence {
            if fence.adds.iter().any(|(key, _)| records.contains_key(key)) {
                return Outcome::Lost;
            }
            if records.range(fence.vacant.clone()).next().is_some() {
                outcome = Outcome::Lost;
            }
        }
        for range in batch.deletes {
            while let Some(key) = records.range(range.clone()).next().map(|(key, _)| key.clone()) {
                records.remove(&key);
            }
        }
        let adds = batch.fence.into_iter().flat_map(|fence| fence.adds);
        records.extend(batch.puts.into_iter().chain(adds.map(|(key, bytes)| (key, Record::Bytes(bytes)))));
        outcome
    }
}

impl Backend for MemoryBackend {
    fn open(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(ready(Ok(())))
    }

    fn is_open(&self) -> bool {
        true
    }

    fn close(&self) {}

    fn read(&self, keys: Vec<Key>) -> LocalBoxFuture<'_, Result<Vec<Option<Record>>>> {
        let records = self.records.borrow();
        Box::pin(ready(Ok(keys.iter().map(|key| records.get(key).cloned()).collect())))
    }

    fn scan(&self, range: Range<Key>) -> LocalBoxFuture<'_, Result<Vec<Keyed>>> {
        let records = self.records.borrow();
        let found = records.range(range).filter_map(|(key, record)| match record {
            Record::Bytes(bytes) => Some((key.clone(), bytes.clone())),
            Record::Blob(_) => None,
        });
        Box::pin(ready(Ok(found.collect())))
    }

    fn write(&self, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(ready(Ok(self.apply(batch))))
    }
}

/// A [`Blob`] in our own memory.
pub struct BytesBlob {
    bytes: Rc<Vec<u8>>,
    range: Range<usize>,
}

impl BytesBlob {
    pub fn shared(bytes: Vec<u8>) -> Rc<dyn Blob> {
        Rc::new(BytesBlob { range: 0..bytes.len(), bytes: Rc::new(bytes) })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.range.clone()]
    }
}

impl Blob for BytesBlob {
    fn size(&self) -> usize {
        self.range.len()
    }

    fn slice(&self, range: Range<usize>) -> Rc<dyn Blob> {
        let start = self.range.start;
        Rc::new(BytesBlob { bytes: self.bytes.clone(), range: start + range.start..start + range.end })
    }

    fn read(&self) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(ready(Ok(self.bytes().to_vec())))
    }

    fn load(&self) -> LocalBoxFuture<'static, Result<Rc<dyn Blob>>> {
        Box::pin(ready(Ok(self.slice(0..self.size()))))
    }
}
