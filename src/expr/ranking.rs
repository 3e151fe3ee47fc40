//! Values in the order of their keys.

use super::ENTRY_OVERHEAD;
use crate::value::{Value, ValueBuf};

/// Keeps the values with the smallest keys, in no more than twice their memory. Ties keep their order.
#[derive(Clone)]
pub struct Ranking {
    limit: usize,
    entries: Vec<(Box<[u8]>, ValueBuf)>,
    /// Whether the first `limit` entries are in order, so that later ones must beat the last of them.
    is_full: bool,
    bytes: usize,
}

fn cost((key, value): &(Box<[u8]>, ValueBuf)) -> usize {
    key.len() + value.element().payload().len() + ENTRY_OVERHEAD
}

impl Ranking {
    pub fn new(limit: usize) -> Ranking {
        Ranking { limit: limit.max(1), entries: Vec::new(), is_full: false, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, key: &[u8], value: Value) {
        if self.is_full && *key >= *self.entries[self.limit - 1].0 {
            return;
        }
        let entry = (key.into(), ValueBuf::new(value));
        self.bytes += cost(&entry);
        self.entries.push(entry);
        if self.entries.len() / 2 >= self.limit {
            self.settle();
        }
    }

    fn settle(&mut self) {
        self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        self.entries.truncate(self.limit);
        self.is_full = self.entries.len() == self.limit;
        self.bytes = self.entries.iter().map(cost).sum();
    }

    pub fn values(&mut self) -> impl DoubleEndedIterator<Item = Value<'_>> {
        self.settle();
        self.entries.iter().map(|(_, value)| value.value())
    }
}
