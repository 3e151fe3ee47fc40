//! Gets back the room of deleted records when the quota is used up.
//!
//! Where Chromium keeps IndexedDB in LevelDB, a delete makes usage grow until the files are compacted. Writes set that
//! off, so a full origin would stay full. Two other things do: deleting any database flushes the write buffer, and a
//! file is compacted once enough reads have had to look past it. Other stores lose a moment to this, and no more.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;

use super::host::BrowserHost;
use super::indexeddb::{IndexedDb, UNUSED_KEY, copy, create_and_delete, key_range};
use crate::store::{Batch, Durability, Key};

const SCRATCH_DATABASE: &str = "satcheldb-scratch";

const MAX_RANGES: usize = 512;

/// A file is compacted after 100 to 256 reads. A scan counts as one for each megabyte, and a file may hide twenty.
const PASSES: usize = 10;
const PLACES: usize = 4;
const LOOKUPS_PER_PLACE: usize = 32;

/// Compaction runs in the background, and nothing says when it has ended. Each round waits longer.
const SETTLE_MILLIS: f64 = 50.0;

/// The latest ranges that were deleted, whose room may still be taken.
#[derive(Default)]
pub struct Deleted(RefCell<VecDeque<Range<Key>>>);

impl Deleted {
    pub fn note(&self, ranges: &[Range<Key>]) {
        let mut all = self.0.borrow_mut();
        all.extend(ranges.iter().cloned());
        let excess = all.len().saturating_sub(MAX_RANGES);
        all.drain(..excess);
    }

    /// Says whether there may be more room now.
    pub async fn reclaim(&self, database: &IndexedDb, failed: &Batch, round: usize) -> bool {
        let mut ranges = self.0.borrow().clone();
        // A write that was rolled back leaves dead records too, as may a tab that has gone.
        ranges.extend(failed.fence.as_ref().map(|fence| fence.vacant.clone()));
        // Firefox has no room for it, and no need.
        let _ = create_and_delete(SCRATCH_DATABASE).await;
        for _ in 0..PASSES {
            let mut read = |store: &web_sys::IdbObjectStore| {
                for (position, range) in ranges.iter().rev().enumerate() {
                    store.count_with_key(&key_range(range)?)?;
                    if position % ranges.len().div_ceil(PLACES) == 0 {
                        let absent = copy(&[&range.start[..], &[0]].concat());
                        (0..LOOKUPS_PER_PLACE).try_for_each(|_| store.get_key(&absent).map(drop))?;
                    }
                }
                Ok(true)
            };
            if database.transact(None, &mut read).await.is_err() {
                return false;
            }
        }
        BrowserHost::shared().sleep(SETTLE_MILLIS * (round * round) as f64).await;
        delete_nothing(database).await
    }
}

/// After this Chromium measures usage again. And Firefox allows only deletes in the transaction that follows a quota
/// error, which it ends by emptying its journal. Says whether it worked.
pub async fn delete_nothing(database: &IndexedDb) -> bool {
    let mut delete = |store: &web_sys::IdbObjectStore| store.delete(&copy(UNUSED_KEY)).and(Ok(true));
    database.transact(Some(Durability::Relaxed), &mut delete).await.is_ok()
}
