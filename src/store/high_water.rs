//! The high-water mark: a record that says how far the revisions had come when writes last paused.
//!
//! A revision that is missing shows as a gap in the numbers, unless it was the newest. The mark closes that hole. It
//! is written apart from the commits, so that they cost no more, and is therefore only a lower bound.

use super::bytes::Reader;
use super::record::{self, Kind};
use super::state::State;
use super::{Batch, Keyed, Record, Store};

/// More revisions than anyone can commit, and few enough that counting on cannot overflow.
const MAX_REVISION: u64 = 1 << 60;

impl Store {
    /// A failure is ignored: the earlier mark stays, and is still true.
    pub(super) async fn raise_high_water(&self) {
        let position @ (revision, connection) = self.position();
        if revision == 0 || self.marked_at.get() == position || self.is_short_of_room() {
            return;
        }
        let (key, mark) = record::seal(Kind::HighWater, &revision.to_be_bytes(), 0, record::high_water_key());
        let batch = Batch { puts: vec![(key, Record::Bytes(mark))], ..Batch::default() };
        if self.pager.write(connection, batch).await.is_ok() {
            self.marked_at.set(position);
        }
    }
}

/// Takes the mark off the front of `records`, and gives its revision. A mark that is absent or damaged gives 0.
pub fn take(records: &mut Vec<Keyed>) -> u64 {
    if records.first().is_none_or(|(key, _)| *key != record::high_water_key()) {
        return 0;
    }
    let (key, mark) = records.remove(0);
    let mut bytes = Vec::new();
    let revision = record::unseal(&key, &mark, &mut bytes).ok().and_then(|_| Reader(&bytes).fixed());
    revision.filter(|revision| *revision < MAX_REVISION).unwrap_or(0)
}

/// Counts as lost the revisions up to `mark` that `state` did not reach.
pub fn count_lost(state: &mut State, mark: u64) {
    state.lost_revisions += mark.saturating_sub(state.revision);
    state.revision = state.revision.max(mark);
}
