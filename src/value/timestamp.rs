//! Generates Timestamps: seconds, then an increment that orders those of one second.

use std::cell::Cell;

/// The first Timestamp of a millisecond. Each millisecond has a million increments to itself, so Timestamps rise with
/// the clock even when different tabs make them.
pub fn timestamp_at(unix_millis: i64) -> u64 {
    let millis = unix_millis as u64;
    ((millis / 1000) << 32) + millis % 1000 * 1_000_000 + 1
}

#[derive(Default)]
pub struct Timestamps {
    latest: Cell<u64>,
}

impl Timestamps {
    /// Each is greater than the one before, even if the clock goes back.
    pub fn generate(&self, unix_millis: i64) -> u64 {
        self.latest.set(timestamp_at(unix_millis).max(self.latest.get().saturating_add(1)));
        self.latest.get()
    }
}
