//! The stored record of which transaction has reserved a collection. `command/reservation.rs` has the rules.

use super::SETTINGS;
use crate::error::Result;
use crate::store::{Draft, KeyRange, Scan, View};

/// In the settings tree. After it comes the collection's name.
const PREFIX: &str = "reserved:";

pub struct Reservation {
    pub collection: String,
    /// Random, chosen by the transaction's client.
    pub token: i64,
    /// The random id of the engine that stored it.
    pub engine: i64,
    /// When it lapses, in milliseconds since the Unix epoch.
    pub until: i64,
}

impl Reservation {
    /// Including those that have lapsed.
    pub async fn all(view: &View) -> Result<Vec<Reservation>> {
        let mut all = Vec::new();
        let mut scan = Scan::new(SETTINGS, KeyRange::starting_with(PREFIX.as_bytes()), false);
        while let Some(run) = scan.next(view).await? {
            for (key, value) in run.entries() {
                let [token, engine, until] = super::schema::numbers_in(value);
                let collection = String::from_utf8_lossy(&key[PREFIX.len()..]).into();
                all.push(Reservation { collection, token, engine, until });
            }
        }
        Ok(all)
    }

    fn key(&self) -> Vec<u8> {
        [PREFIX, &self.collection].concat().into()
    }

    pub async fn save(&self, draft: &mut Draft) -> Result<()> {
        let numbers = [self.token, self.engine, self.until].map(i64::to_be_bytes);
        draft.put(SETTINGS, &self.key(), numbers.as_flattened()).await
    }

    pub async fn delete(&self, draft: &mut Draft) -> Result<()> {
        draft.delete(SETTINGS, &self.key()).await.map(drop)
    }
}
