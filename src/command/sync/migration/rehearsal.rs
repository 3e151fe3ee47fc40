//! What is learnt about a migration while it runs.
//!
//! Where there are unsent writes, it first runs as a rehearsal, on the documents without them, and is aborted. That
//! gives each base in the new shape. Compared with the real run, it also shows whether unsent work has reached other
//! documents.

use std::cell::{RefCell, RefMut};

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::unsent::Unsent;
use super::{claim, stored};
use crate::catalog::Record;
use crate::catalog::outbox::{self, subject};
use crate::command::call::Call;
use crate::command::sync::pending::{self, borrowed};
use crate::command::sync::replica::{Replica, id_of};
use crate::error::Result;
use crate::store::{Draft, View};
use crate::value::{DocBuf, Writer, is_among};

#[derive(Default)]
pub struct Migrating(RefCell<Findings>);

#[derive(Default)]
pub struct Findings {
    claim: i64,
    /// The collections and buckets that its commands have named.
    pub named: FxHashSet<String>,
    /// The collections whose documents it has been given.
    pub read: FxHashSet<String>,
    /// As the rehearsal left them, by document key.
    pub bases: FxHashMap<Vec<u8>, Option<DocBuf>>,
    /// The rehearsal's [`other_changes`].
    pub other_changes: Option<u64>,
}

impl Migrating {
    pub(super) fn findings(&self, claim: i64) -> RefMut<'_, Findings> {
        let mut findings = self.0.borrow_mut();
        if findings.claim != claim {
            *findings = Findings { claim, ..Findings::default() };
        }
        findings
    }

    /// Call this for each command of a migration.
    pub fn note_command(&self, call: &Call) {
        if let (Ok(Some(claim)), Ok(name)) = (call.fields.integer("migrationClaim"), call.target()) {
            self.findings(claim).named.insert(name.into());
        }
    }

    /// Call this for each query, whether or not it is a migration's.
    pub fn note_query(&self, call: &Call, collection: &str) {
        let mut findings = self.0.borrow_mut();
        if findings.claim != 0 && call.is_in_migration() && !is_among("update delete batchWrite", call.name) {
            findings.read.insert(collection.into());
        }
    }
}

/// Takes the unsent writes off their documents.
pub async fn begin_rehearsal(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    claim(call)?;
    for document in Unsent::read(draft).await?.documents {
        let (name, id) = subject(document.as_doc());
        let Some(mut replica) = Replica::open(call, draft, name).await? else { continue };
        let base = pending::base(replica.writer.draft, &replica.key(id)).await?.flatten();
        replica.store(id, borrowed(&base)).await?;
    }
    Ok(Writer::new())
}

pub async fn end_rehearsal(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (claim, unsent, mut bases) = (claim(call)?, Unsent::read(draft).await?, FxHashMap::default());
    for document in &unsent.documents {
        let (name, id) = subject(document.as_doc());
        let key = outbox::document_key(name, id);
        if let (Some(Some(_)), Some(collection)) =
            (pending::base(draft, &key).await?, call.collection(draft, name).await?)
        {
            bases.insert(key, stored(draft, &collection, id).await?);
        }
    }
    let other_changes = Some(other_changes(call, draft, &draft.original(), &unsent).await?);
    let mut findings = call.engine.migrating.findings(claim);
    (findings.bases, findings.other_changes) = (bases, other_changes);
    Ok(Writer::new())
}

/// A digest of what the migration has done to the synced documents that have no unsent writes.
pub async fn other_changes(call: &Call<'_>, view: &View, original: &View, unsent: &Unsent) -> Result<u64> {
    let key_of = |document: &DocBuf| {
        let (name, id) = subject(document.as_doc());
        outbox::document_key(name, id)
    };
    let (edited, mut sum): (FxHashSet<_>, u64) = (unsent.documents.iter().map(key_of).collect(), 0);
    for collection in call.engine.catalog.all(original).await?.iter().filter(|it| it.is_synced) {
        let mut add = |record: &[u8]| {
            if !edited.contains(&outbox::document_key(&collection.name, id_of(Record::read(record).doc))) {
                sum = sum.wrapping_add(xxh3_64(record));
            }
            true
        };
        view.diff(original, collection.tree, &mut add).await?;
    }
    Ok(sum)
}
