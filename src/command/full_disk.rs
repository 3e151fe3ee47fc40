//! What the write queue gives up so that a write fits on a full disk: first garbage, then what readers are keeping.

use super::Engine;
use crate::catalog::history;
use crate::error::Result;
use crate::store::{Effect, Outcome};

impl Engine {
    /// After a commit has failed on a full disk: frees what it can, and says whether to try again.
    /// `keeps_extra_history` says that the commit held more change history than the usual limit.
    pub(super) async fn make_room(&self, effect: Effect, keeps_extra_history: bool) -> bool {
        if self.store.make_room(effect).await {
            return true;
        }
        // The write may be the only copy of its data, whereas a reader can start again.
        if !((keeps_extra_history || self.store.has_pins().await) && self.store.override_pins()) {
            return false;
        }
        if history::is_overgrown(&self.store.last_known())
            && self.trim_history().await.is_err()
            && self.store.make_room(Effect::Shrinks).await
        {
            let _ = self.trim_history().await;
        }
        // The first call deletes the pages that were kept, and the second those of the trimmed history.
        for _ in 0..2 {
            self.store.make_room(effect).await;
        }
        true
    }

    /// In a commit of its own, since the room is free only after that commit.
    async fn trim_history(&self) -> Result<Outcome> {
        let mut draft = self.store.begin().await?;
        history::trim(&mut draft).await?;
        self.store.commit(draft).await
    }
}
