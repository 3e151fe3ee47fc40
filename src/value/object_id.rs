//! Generates ObjectIds: seconds, five random bytes for this engine, and a counter.

use std::cell::Cell;

use crate::host::Host;

pub struct ObjectIds {
    /// The random bytes, then the counter in the low three.
    next: Cell<u64>,
}

impl ObjectIds {
    pub fn new(host: &dyn Host) -> Self {
        ObjectIds { next: Cell::new(host.random()) }
    }

    pub fn generate(&self, unix_millis: i64) -> [u8; 12] {
        let tail = self.next.replace(self.next.get().wrapping_add(1));
        let mut id = [0; 12];
        id[..4].copy_from_slice(&((unix_millis / 1000) as u32).to_be_bytes());
        id[4..].copy_from_slice(&tail.to_be_bytes());
        id
    }
}
