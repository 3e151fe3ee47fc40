//! What a migration means for synced collections. The server owns the shape of its documents.
//!
//! A migration's writes do not enter the outbox. Before its commit, [`reconcile_migration`] looks at what it changed:
//!
//! | Document | The server records a version | It records none |
//! |---|---|---|
//! | Confirmed | Stays migrated, until a snapshot brings the server's | Is put back |
//! | Made by the migration | Stays until that snapshot | Is sent |
//! | With unsent writes | The writes are kept, converted or marked; see [`Plan`] | The same, but only inserts are converted |
//!
//! If the migration may have put this device's own data into one of the first two kinds, that document is listed as
//! rejected unless the snapshot brings the same.

mod rehearsal;
mod seeds;
mod unsent;

pub use rehearsal::{Migrating, begin_rehearsal, end_rehearsal};
pub(super) use seeds::Seeds;
pub(super) use unsent::is_alike;

use self::rehearsal::{Findings, other_changes};
use self::unsent::{Edited, Plan, Unsent};
use super::pending::{self, borrowed};
use super::replica::{Replica, find, id_of};
use super::{forget_checkpoint, stored_state};
use crate::bail;
use crate::catalog::outbox::{self, subject};
use crate::catalog::{Collection, Record, STALE, Schema};
use crate::command::call::Call;
use crate::error::Result;
use crate::store::{Draft, View};
use crate::value::{DocBuf, Fields, Value, Writer};

fn claim(call: &Call) -> Result<i64> {
    if !call.is_in_transaction() {
        bail!(IllegalOperation, "{} can run only in a migration", call.name);
    }
    call.allow(&[])?.need("migrationClaim", Fields::integer)
}

async fn stored(view: &View, collection: &Collection, id: Value<'_>) -> Result<Option<DocBuf>> {
    Ok(find(view, collection, id).await?.map(|(_, found)| found.doc))
}

/// The last command of a migration. Says how many confirmed documents were `leftAlone`.
pub async fn reconcile_migration(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (claim, original, state) = (claim(call)?, draft.original(), stored_state(draft).await?);
    let findings = std::mem::take(&mut *call.engine.migrating.findings(claim));
    let (collections, unsent) = (call.engine.catalog.all(&original).await?, Unsent::read(draft).await?);
    if state.as_doc().is_empty() {
        Seeds::note(call, draft, &original).await?;
    }
    let mut job = Reconciliation {
        is_versioned: state.as_doc().get("serverVersion").is_some_and(|version| version.as_number().is_some()),
        shape: Schema::of(&original).await?.version,
        has_moved_unsent: !unsent.documents.is_empty()
            && findings.other_changes != Some(other_changes(call, draft, &original, &unsent).await?),
        has_read_local: collections
            .iter()
            .any(|it| !it.is_synced && it.count(&original) > 0 && findings.read.contains(&it.name)),
        findings,
        left_alone: 0,
        original,
    };
    for document in &unsent.documents {
        let (name, id) = subject(document.as_doc());
        if let Some(mut replica) = Replica::open(call, draft, name).await? {
            job.reconcile_unsent(&mut replica, id, &unsent).await?;
        }
    }
    // In the order of their names, so a bucket's chunks are sent ahead of its files.
    for collection in collections.iter().filter(|it| it.is_synced) {
        if let Some(mut replica) = Replica::open(call, draft, &collection.name).await? {
            job.reconcile_others(&mut replica, collection).await?;
        }
    }
    if job.is_versioned {
        forget_checkpoint(draft).await?;
    }
    let mut reply = Writer::new();
    reply.field("leftAlone", job.left_alone);
    Ok(reply)
}

struct Reconciliation {
    original: View,
    is_versioned: bool,
    /// The version before the migration.
    shape: i64,
    findings: Findings,
    /// Whether other documents came out differently with the unsent writes than without them.
    has_moved_unsent: bool,
    /// Whether it has read documents that only this device has.
    has_read_local: bool,
    left_alone: u64,
}

impl Reconciliation {
    async fn reconcile_unsent(&mut self, replica: &mut Replica<'_>, id: Value<'_>, unsent: &Unsent) -> Result<()> {
        let (key, draft) = (replica.key(id), &mut *replica.writer.draft);
        let Some(before) = replica.call.collection(&self.original, &replica.writer.collection.name).await? else {
            return Ok(());
        };
        let (numbers, old_base) = (pending::numbers(draft, &key).await?, pending::base(draft, &key).await?.flatten());
        let shown = [stored(&self.original, &before, id).await?, stored(draft, &replica.writer.collection, id).await?];
        let bucket = before.name.strip_suffix(".files").or(before.name.strip_suffix(".chunks"));
        if shown[0] == shown[1]
            && !bucket.into_iter().chain([&*before.name]).any(|name| self.findings.named.contains(name))
        {
            return Ok(());
        }
        let rehearsed = self.findings.bases.remove(&key);
        let is_known = old_base.is_none() || rehearsed.is_some();
        let base = [old_base.clone(), rehearsed.unwrap_or(old_base)];
        // The migration has not seen a document that had expired or was evicted, so it says nothing about its writes.
        let unexpired = before.unexpired(&self.original, replica.call.context.now).await?;
        let was_seen = is_alike(&pending::replayed(draft, base[0].clone(), &numbers).await?, &shown[0])
            && unexpired.zip(borrowed(&shown[0])).is_none_or(|(filter, doc)| filter.matches(doc).unwrap_or(false));
        let can_judge = was_seen && (is_known || (shown[0].is_some() && shown[0] == shown[1]));
        let edited = Edited { key, numbers, base, shown };
        let plan = match can_judge {
            true => edited.plan(draft, unsent, self.is_versioned, self.has_moved_unsent).await?,
            false => Plan::Mark,
        };
        match plan {
            Plan::Keep => {}
            Plan::Convert => edited.convert(draft).await?,
            Plan::Mark => {
                for number in &edited.numbers {
                    outbox::annotate(draft, *number, "shape", self.shape.into()).await?;
                    draft.pace(4).await?;
                }
            }
        }
        let Edited { key, numbers, base, shown } = edited;
        outbox::seal(draft, &key, u64::MAX).await?;
        if !self.is_versioned && plan != Plan::Convert {
            self.left_alone += u64::from(shown[0] != shown[1]);
            return replica.store(id, borrowed(&shown[0])).await;
        } else if plan == Plan::Mark {
            pending::start_branch(draft, &key, &numbers, shown[1].clone()).await?;
        }
        pending::set_base(draft, &key, borrowed(&base[1])).await
    }

    /// The documents without unsent writes. `before` is their collection as the migration found it.
    async fn reconcile_others(&mut self, replica: &mut Replica<'_>, before: &Collection) -> Result<()> {
        let mut ids = Writer::array();
        let mut note = |record: &[u8]| {
            ids.item(id_of(Record::read(record).doc));
            true
        };
        replica.writer.draft.diff(&self.original, before.tree, &mut note).await?;
        let ids = ids.finish();
        // The two versions of an updated document come one after the other.
        let mut previous = None;
        for id in ids.as_doc().values().filter(|id| previous.replace(*id).is_none_or(|it| !it.is_identical(id))) {
            let (key, draft) = (replica.key(id), &mut *replica.writer.draft);
            draft.pace(4).await?;
            if pending::base(draft, &key).await?.is_some() {
                continue;
            }
            match (stored(&self.original, before, id).await?, self.is_versioned) {
                (Some(confirmed), false) => {
                    self.left_alone += 1;
                    replica.store(id, Some(confirmed.as_doc())).await?;
                }
                // Chunks come and go with their file.
                (_, true) if before.name.ends_with(".chunks") => {}
                (confirmed, true) if !(self.has_read_local || (self.has_moved_unsent && confirmed.is_none())) => {}
                (_, true) => {
                    let mark = DocBuf::build(|it| {
                        _ = it.field("c", before.name.as_str()).field("id", id).field("isOwn", true)
                    });
                    draft.put(STALE, &key, mark.as_doc().bytes()).await?;
                }
                (None, false) => {
                    let Some((_, made)) = find(draft, &replica.writer.collection, id).await? else { continue };
                    let number = outbox::adopt(draft, &before.name, before.tree, made.record()).await?;
                    outbox::annotate(draft, number, "shape", self.shape.into()).await?;
                }
            }
        }
        Ok(())
    }
}
