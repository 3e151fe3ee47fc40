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

impl Schema {
    pub async fn of(view: &View) -> Result<Schema> {
        let entry = if view.count(SETTINGS) > 0 { Box::pin(view.get(SETTINGS, KEY)).await? } else { None };
        let bytes = entry.as_ref().map_or(&[][..], |entry| entry.value());
        let number = |at: usize| bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |n| i64::from_be_bytes(*n));
        Ok(Schema { version: number(0), claim: number(8), claimed_until: number(16) })
    }

    pub async fn save(self, draft: &mut Draft) -> Result<()> {
        let numbers = [self.version, self.claim, self.claimed_until].map(i64::to_be_bytes);
        Box::pin(draft.put(SETTINGS, KEY, numbers.as_flattened())).await
    }

    /// At a version, with no claim.
    pub fn at(version: i64) -> Schema {
        Schema { version, ..Schema::default() }
    }
}
