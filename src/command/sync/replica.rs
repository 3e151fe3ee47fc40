//! One synced collection, as the server's answers change it.
//!
//! These changes do not enter the outbox. Nor can a validator or an index refuse them: the server has judged them,
//! and a page may hold one half of a swap.

use super::kept;
use super::migration::is_alike;
use super::pending::{self, borrowed};
use crate::catalog::outbox::{self, Note};
use crate::catalog::{BASES, Collection, CollectionWriter, REJECTED, RecordId, STALE, SYNC_STATE, Strictness};
use crate::command::call::Call;
use crate::command::statements::{Fetched, fetch};
use crate::error::{Code, Error, Result};
use crate::store::{Draft, KeyRange, Scan, View};
use crate::value::{Collation, Doc, DocBuf, Value, Writer, equal, key};

pub fn id_of(doc: Doc<'_>) -> Value<'_> {
    doc.get("_id").unwrap_or(Value::Null)
}

/// The stored document with exactly this `_id`, whether or not it has expired.
pub async fn find(view: &View, collection: &Collection, id: Value<'_>) -> Result<Option<(RecordId, Fetched)>> {
    let (index, key) = (collection.indexes[0].tree, key::of(id, collection.indexes[0].collation));
    if !view.has_prefix(index, &key).await? {
        return Ok(None);
    }
    // Under a collation, ids that differ on the server may share a key here.
    let mut scan = Scan::new(index, KeyRange::starting_with(&key), false);
    while let Some(run) = scan.next(view).await? {
        for record in run.entries().map(|(entry, _)| RecordId::ending(entry)) {
            let found = fetch(view, collection, record).await?;
            if equal(id_of(found.doc.as_doc()), id, Collation::BINARY) {
                return Ok(Some((record, found)));
            }
        }
    }
    Ok(None)
}

pub struct Replica<'a> {
    pub(super) call: &'a Call<'a>,
    pub(super) writer: CollectionWriter<'a>,
}

impl<'a> Replica<'a> {
    /// `None` unless the collection is synced.
    pub async fn open(call: &'a Call<'a>, draft: &'a mut Draft, name: &str) -> Result<Option<Replica<'a>>> {
        let Some(collection) = call.collection(draft, name).await?.filter(|it| it.is_synced) else { return Ok(None) };
        let mut writer = call.writer(draft, collection).await?;
        (writer.is_sent, writer.skips_validation, writer.strictness) = (false, true, Strictness::Lenient);
        Ok(Some(Replica { call, writer }))
    }

    pub async fn arm_expiry(&self) -> Result<()> {
        self.call.arm_expiry(self.writer.draft, &self.writer.collection).await
    }

    pub fn key(&self, id: Value) -> Vec<u8> {
        outbox::document_key(&self.writer.collection.name, id)
    }

    pub fn holds_files(&self) -> bool {
        self.writer.collection.name.ends_with(".files")
    }

    pub async fn find(&self, id: Value<'_>) -> Result<Option<(RecordId, Fetched)>> {
        find(self.writer.draft, &self.writer.collection, id).await
    }

    /// The server's version of a document, or `None` if it has none for this user.
    pub async fn receive(&mut self, id: Value<'_>, doc: Option<Doc<'_>>) -> Result<()> {
        if [STALE, BASES, REJECTED].iter().any(|tree| self.writer.draft.count(*tree) > 0) {
            let key = self.key(id);
            let mark = self.writer.draft.get(STALE, &key).await?.map(|it| Doc::trusted(it.value()).to_buf());
            let is_in_snapshot = mark.is_some() && self.writer.draft.delete(STALE, &key).await?;
            if mark.is_some_and(|mark| mark.as_doc().get("isOwn").is_some()) {
                Box::pin(self.keep_migrated(id, doc)).await?;
            }
            self.forget_unreadable(&key).await?;
            if let Some(base) = pending::base(self.writer.draft, &key).await? {
                // Mostly it is the echo of this device's own writes, and replaying the rest each time would be quadratic.
                if borrowed(&base) == doc && !is_in_snapshot {
                    return self.writer.draft.pace(4).await;
                }
                return Box::pin(self.rebase(id, doc.map(Doc::to_buf))).await;
            }
        }
        self.show(id, doc).await
    }

    /// A migration may have put data that only this device had into the document, and the server's is coming.
    async fn keep_migrated(&mut self, id: Value<'_>, coming: Option<Doc<'_>>) -> Result<()> {
        let own = self.find(id).await?.map(|(_, found)| found.doc);
        let Some(doc) = borrowed(&own).filter(|_| !is_alike(&own, &coming.map(Doc::to_buf))) else { return Ok(()) };
        let details = |entry: &mut Writer| {
            entry.field("c", self.writer.collection.name.as_str()).field("id", id).field("replace", doc);
            entry.field("document", doc).field("code", Code::WriteConflict.number());
            entry.field("message", "a migration made this version on the device, and the server does not have it");
        };
        kept::add(self.writer.draft, REJECTED, &details).await?;
        if self.holds_files() && coming.is_none() { self.note_rejected_file(id).await } else { Ok(()) }
    }

    /// For a server's document that is not valid BSON. The app gets its bytes in a rejection.
    pub async fn receive_unreadable(&mut self, stand_in: Doc<'_>, error: &Error) -> Result<()> {
        self.receive(id_of(stand_in), None).await?;
        self.keep_unreadable(stand_in, error).await
    }

    async fn keep_unreadable(&mut self, doc: Doc<'_>, error: &Error) -> Result<()> {
        let (key, name) = (self.key(id_of(doc)), self.writer.collection.name.clone());
        self.forget_unreadable(&key).await?;
        let details = |entry: &mut Writer| {
            entry.field("c", name.as_str()).field("id", id_of(doc)).field("received", doc);
            entry.field("code", error.code().number()).field("message", error.message());
        };
        let number = kept::add(self.writer.draft, REJECTED, &details).await?;
        self.writer.draft.put(SYNC_STATE, &Note::Unreadable.key(&key), &number.to_be_bytes()).await
    }

    async fn forget_unreadable(&mut self, key: &[u8]) -> Result<()> {
        let (draft, key) = (&mut *self.writer.draft, Note::Unreadable.key(key));
        if let Some(number) = draft.get(SYNC_STATE, &key).await?.map(|note| outbox::number_ending(note.value())) {
            kept::remove(draft, number).await?;
            draft.delete(SYNC_STATE, &key).await?;
        }
        Ok(())
    }

    /// Gives a document with unconfirmed writes this base, and shows them replayed on it.
    pub async fn rebase(&mut self, id: Value<'_>, base: Option<DocBuf>) -> Result<()> {
        let (key, draft) = (self.key(id), &mut *self.writer.draft);
        let mut numbers = pending::numbers(draft, &key).await?;
        // Damage may have taken some of the writes, and with the last of them the reason to keep a base.
        let confirmed = outbox::confirmed(draft).await?;
        for lost in numbers.extract_if(.., |number| *number <= confirmed).collect::<Vec<_>>() {
            draft.delete(BASES, &[&key[..], &lost.to_be_bytes()].concat()).await?;
        }
        let shown = pending::replayed(draft, base.clone(), &numbers).await?;
        if numbers.is_empty() {
            pending::forget(draft, &key).await?;
        } else if pending::base(draft, &key).await? != Some(base.clone()) || pending::is_rebased(draft, &key).await? {
            pending::start_branch(draft, &key, &numbers, shown.clone()).await?;
            pending::set_base(draft, &key, borrowed(&base)).await?;
        }
        self.show(id, borrowed(&shown)).await
    }

    /// Makes `doc` what the app reads, at once or, for a file, when its chunks have come.
    pub async fn show(&mut self, id: Value<'_>, doc: Option<Doc<'_>>) -> Result<()> {
        let is_withheld = self.holds_files() && Box::pin(self.withhold(id, doc)).await?;
        self.store(id, doc.filter(|_| !is_withheld)).await
    }

    pub async fn store(&mut self, id: Value<'_>, doc: Option<Doc<'_>>) -> Result<()> {
        let old = self.find(id).await?;
        let outcome = match (&old, doc) {
            (None, Some(doc)) => self.writer.insert(doc).await,
            (Some((record, old)), Some(doc)) if old.doc.as_doc() != doc => {
                Box::pin(self.writer.replace(*record, old.record(), doc, false)).await
            }
            (_, Some(_)) => return self.writer.draft.pace(4).await,
            (_, None) => self.writer.draft.pace(1).await,
        };
        match (outcome, doc) {
            (Ok(()), Some(_)) => return Ok(()),
            // One document that is too large or too deep must not stop all the others.
            (Err(error), Some(doc)) if !error.is_fatal() => Box::pin(self.keep_unreadable(doc, &error)).await?,
            (outcome, _) => outcome?,
        }
        match old {
            Some((record, _)) => Box::pin(self.writer.delete(record)).await,
            None => Ok(()),
        }
    }
}
