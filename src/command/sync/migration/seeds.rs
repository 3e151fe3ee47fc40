//! The documents that a new install's migrations make, before sync has been switched on.
//!
//! Switching it on sends whatever a collection holds. But a server that runs the same migrations has made these itself,
//! and the user may have edited or deleted them since. So their digests are noted, and their inserts are sent as
//! `seed`s: such a server refuses them, and the device drops them without listing them.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{SYNC_STATE, outbox};
use crate::command::call::Call;
use crate::error::Result;
use crate::store::{Draft, Scan, View};

const KEY: &[u8] = b"seeds";

/// More than this many are taken for the app's own data.
const MAX_SEEDS: u64 = 10_000;

pub struct Seeds(FxHashSet<u64>);

impl Seeds {
    pub async fn stored(view: &View) -> Result<Seeds> {
        let entry = view.get(SYNC_STATE, KEY).await?;
        let (digests, _) = entry.as_ref().map_or(&[][..], |entry| entry.value()).as_chunks();
        Ok(Seeds(digests.iter().map(|digest| u64::from_le_bytes(*digest)).collect()))
    }

    /// Those of all of a database's documents, unless it has more than `most`.
    async fn of_all(call: &Call<'_>, view: &View, most: u64) -> Result<Option<Seeds>> {
        let collections = call.engine.catalog.all(view).await?;
        if collections.iter().map(|collection| collection.count(view)).sum::<u64>() > most {
            return Ok(None);
        }
        let mut digests = FxHashSet::default();
        for collection in collections {
            let mut scan = Scan::all(collection.tree);
            while let Some(run) = scan.next(view).await? {
                digests.extend(run.entries().map(|(_, record)| xxh3_64(record)));
                view.pace(run.len()).await?;
            }
        }
        Ok(Some(Seeds(digests)))
    }

    /// At the end of a migration. If it found nothing but seeds, then all that it leaves are seeds.
    pub async fn note(call: &Call<'_>, draft: &mut Draft, original: &View) -> Result<()> {
        let known = Seeds::stored(original).await?;
        let found = Seeds::of_all(call, original, known.0.len() as u64).await?;
        if found.is_some_and(|found| found.0.is_subset(&known.0))
            && let Some(left) = Seeds::of_all(call, draft, MAX_SEEDS).await?.filter(|left| left.0 != known.0)
        {
            let digests: Vec<_> = left.0.iter().flat_map(|digest| digest.to_le_bytes()).collect();
            draft.put(SYNC_STATE, KEY, &digests).await?;
        }
        Ok(())
    }

    /// Marks the insert `number` of `record`, if that is a seed.
    pub async fn mark(&self, draft: &mut Draft, number: u64, record: &[u8]) -> Result<()> {
        if !self.0.is_empty() && self.0.contains(&xxh3_64(record)) {
            outbox::annotate(draft, number, "shape", 0.into()).await?;
            outbox::annotate(draft, number, "seed", true.into()).await?;
        }
        Ok(())
    }
}
