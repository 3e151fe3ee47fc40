//! The number of the app's latest migration, and the claim of whoever is running the next.

use super::SETTINGS;
use crate::error::Result;
use crate::store::{Draft, View};

const KEY: &[u8] = b"schema";

#[derive(Clone, Copy, Default)]
pub struct Schema {
    pub version: i64,
    /// A random token, or 0 while no migration is under way.
    pub claim: i64,
    /// When others may take the claim away, in milliseconds since the Unix epoch.
    pub claimed_until: i64,
}

/// The big-endian numbers of a setting, with 0 for any that it lacks.
pub(super) fn numbers_in(bytes: &[u8]) -> [i64; 3] {
    [0, 8, 16].map(|at| bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |number| i64::from_be_bytes(*number)))
}

impl Schema {
    pub async fn of(view: &View) -> Result<Schema> {
        let entry = if view.count(SETTINGS) > 0 { Box::pin(view.get(SETTINGS, KEY)).await? } else { None };
        let [version, claim, claimed_until] = numbers_in(entry.as_ref().map_or(&[], |entry| entry.value()));
        Ok(Schema { version, claim, claimed_until })
    }

    pub async fn save(self, draft: &mut Draft) -> Result<()> {
        let numbers = [self.version, self.claim, self.claimed_until].map(i64::to_be_bytes);
        Box::pin(draft.put(SETTINGS, KEY, numbers.as_flattened())).await
    }

    /// For the commit that stores a new claim, so that [`Schema::stage`] can follow.
    pub fn prepare_for_staging(draft: &mut Draft) {
        draft.prepare_for_staging(SETTINGS);
    }

    /// A draft for the migration that has the claim in `view`. Its pages are kept for as long as that claim stands.
    pub fn stage(self, view: View) -> Draft {
        Draft::staged(view, SETTINGS, KEY, [self.version, self.claim].map(i64::to_be_bytes).as_flattened())
    }

    /// At a version, with no claim.
    pub fn at(version: i64) -> Schema {
        Schema { version, ..Schema::default() }
    }
}
