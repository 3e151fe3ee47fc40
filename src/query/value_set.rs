//! A set of values with MongoDB's equality, for `$in` and its relatives.

use std::cell::RefCell;

use crate::value::{Collation, Value, key};

pub struct ValueSet {
    /// Sorted and distinct.
    keys: Vec<Vec<u8>>,
    collation: Collation,
    scratch: RefCell<Vec<u8>>,
}

impl ValueSet {
    pub fn new(values: &mut dyn Iterator<Item = Value>, collation: Collation) -> ValueSet {
        let mut keys: Vec<_> = values.map(|value| key::of(value, collation)).collect();
        keys.sort_unstable();
        keys.dedup();
        ValueSet { keys, collation, scratch: RefCell::default() }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn contains(&self, value: Value) -> bool {
        self.position(value).is_some()
    }

    /// Where the value stands among the members, in MongoDB's order.
    pub fn position(&self, value: Value) -> Option<usize> {
        let mut key = self.scratch.borrow_mut();
        key.clear();
        key::write(value, self.collation, &mut key);
        self.keys.binary_search(&key).ok()
    }
}
