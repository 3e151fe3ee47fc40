//! Changes to the documents of one collection, with its indexes, validator and cap.
//!
//! A document is checked in full before anything is changed, so one that is refused leaves no trace and the
//! command can go on with the next.

use std::cell::RefCell;
use std::rc::Rc;

use super::history::{self, Change};
use super::outbox::Intent;
use super::segments::{self, CHUNK_DATA, Slice};
use super::{Collection, Record, RecordId, Strictness, Written, outbox};
use crate::context::Context;
use crate::error::Result;
use crate::query::Keys;
use crate::store::{Blob, Draft, KeyRange, Scan};
use crate::value::{Doc, DocBuf, Writer};

/// Less file data than this is kept in the pages, because a browser gives each blob a file of its own.
const MIN_SEGMENT_BYTES: usize = 32 << 10;

pub struct CollectionWriter<'d> {
    pub draft: &'d mut Draft,
    pub collection: Rc<Collection>,
    /// `bypassDocumentValidation`.
    pub skips_validation: bool,
    /// In a transaction: where the changes that the caller asks for are noted.
    pub journal: Option<Rc<RefCell<Vec<Written>>>>,
    /// Whether changes enter the outbox.
    pub is_sent: bool,
    /// Whether they may be merged with earlier ones there. Those of a transaction must stay together.
    pub is_merged: bool,
    /// For the outbox: the statement that is running.
    pub intent: Option<Rc<Intent>>,
    /// Lenient for what comes from the server, which has indexes of its own.
    pub strictness: Strictness,
    pub(super) now: i64,
    is_watched: bool,
    /// For each index that the change adds a document to or takes one from without holding it: its position and which.
    unindexed: Vec<(usize, i64)>,
    /// For each index, the keys of the document before and after the change.
    keys: Vec<[Keys; 2]>,
    entry: Vec<u8>,
}

const BEFORE: usize = 0;
const AFTER: usize = 1;

impl<'d> CollectionWriter<'d> {
    /// First deletes what has expired by `now`, so that it neither matches nor blocks a unique key.
    pub async fn open(draft: &'d mut Draft, collection: Rc<Collection>, now: i64) -> Result<Self> {
        let keys = collection.indexes.iter().map(|_| Default::default()).collect();
        let is_watched =
            history::kept_since(draft, &collection.name).await?.is_some() && !collection.name.starts_with("system.");
        let mut writer = CollectionWriter {
            draft,
            collection,
            skips_validation: false,
            journal: None,
            is_sent: false,
            is_merged: true,
            intent: None,
            strictness: Strictness::Strict,
            now,
            is_watched,
            unindexed: Vec::new(),
            keys,
            entry: Vec::new(),
        };
        if writer.collection.can_expire() {
            Box::pin(writer.delete_expired()).await?;
        }
        writer.is_sent = writer.collection.is_synced;
        Ok(writer)
    }

    /// Call this before each statement, unless it is an insert, which has no intent.
    pub fn intend(&mut self, statement: Doc, context: &Context) {
        if self.is_sent {
            self.intent = Intent::of(statement, context).map(Rc::new);
        }
    }

    /// The context in which writes from the outbox are replayed. As on the server, it has no collation.
    pub fn context(&self) -> Context {
        Context::new(self.draft.host().clone())
    }

    /// `doc` has its `_id` first.
    pub async fn insert(&mut self, doc: Doc<'_>) -> Result<()> {
        self.insert_record(doc, doc.bytes()).await
    }

    async fn insert_record(&mut self, doc: Doc<'_>, record: &[u8]) -> Result<()> {
        self.check(None, Some(doc)).await?;
        if self.is_sent && self.collection.name.ends_with(".files") {
            Box::pin(outbox::refuse_awaited_file(self.draft, &self.collection.name, Change::Insert(doc).id())).await?;
        }
        let displaced = if self.may_hide_expired() { Box::pin(self.displace(doc)).await? } else { None };
        let id = RecordId::new(self.draft.next_in_sequence(self.collection.tree));
        self.draft.put(self.collection.tree, &id.0, record).await?;
        self.update_indexes(id).await?;
        self.record(Change::Insert(doc), displaced.as_ref().map(|old| Record { doc: old.as_doc(), slice: None }))
            .await?;
        if self.collection.settings.capped.is_some() {
            Box::pin(self.evict()).await?;
        }
        self.draft.pace(2 + record.len() / 512).await
    }

    /// Whether there may be expired documents that stay until the server's clock agrees, and must be in no one's way.
    fn may_hide_expired(&self) -> bool {
        self.collection.is_synced && self.collection.can_expire() && self.strictness != Strictness::Lenient
    }

    /// Deletes the expired document whose `_id` the checked `doc` takes, and gives it.
    async fn displace(&mut self, doc: Doc<'_>) -> Result<Option<DocBuf>> {
        let key = self.keys[0][AFTER].iter().next().unwrap_or_default();
        let holder = Scan::new(self.collection.indexes[0].tree, KeyRange::starting_with(key), false);
        let Some(id) = holder.first_key(self.draft).await?.map(|entry| RecordId::ending(&entry)) else {
            return Ok(None);
        };
        let old = self.draft.get(self.collection.tree, &id.0).await?.map(|it| Record::read(it.value()).doc.to_buf());
        self.delete_here(id).await?;
        self.check(None, Some(doc)).await.map(|()| old)
    }

    /// For a delete that follows from an insert, so that a transaction's commit makes its own, and so does the server.
    async fn delete_here(&mut self, id: RecordId) -> Result<()> {
        let (journal, is_sent) = (self.journal.take(), std::mem::take(&mut self.is_sent));
        let outcome = self.delete(id).await;
        (self.journal, self.is_sent) = (journal, is_sent);
        outcome
    }

    /// Inserts the GridFS chunks that hold `data`, `size` bytes each. `chunk` makes each, with an empty `data`.
    pub async fn insert_chunks(
        &mut self,
        chunk: &dyn Fn(u64) -> DocBuf,
        size: usize,
        data: Rc<dyn Blob>,
    ) -> Result<()> {
        let (settings, tree, total) = (&self.collection.settings, self.collection.tree, data.size());
        let ranges = (0..total).step_by(size).map(|start| start..total.min(start + size));
        let needs_data = self.is_sent || settings.capped.is_some() || settings.validates() || self.indexes_read_data();
        if total < MIN_SEGMENT_BYTES || needs_data {
            let bytes = data.read().await?;
            for (chunk, range) in (0..).map(chunk).zip(ranges) {
                self.insert(segments::with_data(chunk.as_doc(), bytes.get(range).unwrap_or_default()).as_doc()).await?;
            }
            return Ok(());
        }
        let loaded = data.load().await?;
        let segment = self.draft.add_segment(tree, data);
        for (chunk, range) in (0..).map(chunk).zip(ranges) {
            let slice = Slice::new(segment, range.start, &loaded.slice(range).read().await?);
            self.insert_record(chunk.as_doc(), &[chunk.as_doc().bytes(), &slice.to_bytes()].concat()).await?;
            segments::count(self.draft, tree, slice, true).await?;
            self.draft.pace(slice.len as usize / 4096).await?;
        }
        Ok(())
    }

    /// `old` is the record that has this id now, with its whole document.
    pub async fn replace(&mut self, id: RecordId, old: Record<'_>, new: Doc<'_>, is_replacement: bool) -> Result<()> {
        self.check(Some((id, old.doc)), Some(new)).await?;
        self.draft.replace(self.collection.tree, &id.0, new.bytes()).await?;
        let change =
            if is_replacement { Change::Replace { old: old.doc, new } } else { Change::Update { old: old.doc, new } };
        self.finish_removing(id, old, change).await
    }

    /// Does nothing if there is no such record.
    pub async fn delete(&mut self, id: RecordId) -> Result<()> {
        let tree = self.collection.tree;
        let Some(entry) = self.draft.get(tree, &id.0).await? else { return Ok(()) };
        // A copy, because holding on to the page would make the delete copy all of that.
        let bytes = entry.value().to_vec();
        drop(entry);
        let old = Record::read(&bytes);
        // A chunk whose segment is lost can still be deleted.
        let whole =
            if old.slice.is_some() && self.indexes_read_data() { old.assembled(self.draft, tree).await? } else { None };
        self.check(Some((id, whole.as_ref().map_or(old.doc, DocBuf::as_doc))), None).await?;
        self.draft.delete(tree, &id.0).await?;
        self.finish_removing(id, old, Change::Delete(old.doc)).await
    }

    async fn finish_removing(&mut self, id: RecordId, old: Record<'_>, change: Change<'_>) -> Result<()> {
        self.update_indexes(id).await?;
        self.record(change, Some(old)).await?;
        if let Some(slice) = old.slice {
            Box::pin(segments::count(self.draft, self.collection.tree, slice, false)).await?;
        }
        self.draft.pace(4 + old.doc.bytes().len() / 512).await
    }

    /// `old` is what was stored under the `_id`. For an insert, that can be a document that had expired.
    async fn record(&mut self, change: Change<'_>, old: Option<Record<'_>>) -> Result<()> {
        if let Some(journal) = &self.journal {
            let old = old.filter(|_| !matches!(change, Change::Insert(_)));
            journal.borrow_mut().push(Written::new(self, change, old));
            return Ok(());
        }
        if self.is_watched {
            Box::pin(history::record_change(self.draft, &self.collection, change)).await?;
        }
        // A write that changed no byte has nothing to send, and could only conflict with another device's.
        if self.is_sent && change.docs()[0] != change.docs()[1] {
            Box::pin(self.send(change, old)).await?;
        }
        Ok(())
    }

    async fn send(&mut self, change: Change<'_>, old: Option<Record<'_>>) -> Result<()> {
        let whole = match old {
            Some(old) => old.assembled(self.draft, self.collection.tree).await?,
            None => None,
        };
        let (old, context) = (whole.as_ref().map(DocBuf::as_doc).or(old.map(|old| old.doc)), self.context());
        let (name, is_insert) = (&self.collection.name, matches!(change, Change::Insert(_)));
        if is_insert && name.ends_with(".files") {
            outbox::resend_chunks(self.draft, name, change.id()).await?;
        }
        let details = |write: &mut Writer| {
            outbox::describe(change, self.intent.as_deref(), &context, write);
            // The app did not see an expired document whose place an insert has taken.
            old.into_iter()
                .for_each(|old| _ = write.field(if is_insert { "displaced" } else { "saw" }, outbox::digest(old)));
        };
        let number = outbox::add(self.draft, name, change.id(), old, &details).await?;
        if self.is_merged && !is_insert {
            outbox::merge(self.draft, number).await?;
        }
        Ok(())
    }

    fn indexes_read_data(&self) -> bool {
        self.collection.indexes.iter().any(|index| index.reads_field(CHUNK_DATA))
    }

    /// Works out the keys before and after, and refuses what must not be stored.
    async fn check(&mut self, old: Option<(RecordId, Doc<'_>)>, new: Option<Doc<'_>>) -> Result<()> {
        if let Some(new) = new {
            new.check_limits()?;
            if !self.skips_validation {
                self.collection.settings.validate(new, old.map(|(_, doc)| doc))?;
            }
        }
        self.unindexed.clear();
        let may_hide_expired = self.may_hide_expired();
        for (position, (index, keys)) in self.collection.indexes.iter().zip(&mut self.keys).enumerate() {
            let (mut was_held, mut is_held) = (true, true);
            match old {
                Some((id, doc)) if index.depends_on_regex() => {
                    was_held = Box::pin(index.write_stored_keys(self.draft, id, doc, &mut keys[BEFORE])).await?;
                }
                Some((_, doc)) => was_held = index.write_keys(doc, &mut keys[BEFORE], Strictness::Lenient)?,
                None => keys[BEFORE].clear(),
            }
            // The app must be able to edit a server's document that never fitted the index.
            let strictness = if was_held { self.strictness } else { Strictness::Lenient };
            match new {
                Some(doc) => is_held = index.write_keys(doc, &mut keys[AFTER], strictness)?,
                None => keys[AFTER].clear(),
            }
            if was_held != is_held {
                self.unindexed.push((position, if is_held { -1 } else { 1 }));
            }
            let is_checked =
                self.strictness == Strictness::Strict || (index.is_id && self.strictness == Strictness::IdOnly);
            let Some(new) = new.filter(|_| index.refuses_duplicates && is_checked) else { continue };
            for key in keys[AFTER].iter().filter(|key| !keys[BEFORE].contains(key)) {
                if self.draft.has_prefix(index.tree, key).await?
                    && !(may_hide_expired
                        && Box::pin(self.collection.have_expired(self.draft, index, key, self.now)).await?)
                {
                    return Err(index.duplicate(&self.collection, new, key));
                }
            }
        }
        Ok(())
    }

    async fn update_indexes(&mut self, id: RecordId) -> Result<()> {
        let mut became_multikey = false;
        for (index, keys) in self.collection.indexes.iter().zip(&self.keys) {
            became_multikey |= keys[AFTER].multikey & !index.multikey != 0;
            for side in [BEFORE, AFTER] {
                for key in keys[side].iter().filter(|key| !keys[1 - side].contains(key)) {
                    self.entry.clear();
                    self.entry.extend_from_slice(key);
                    self.entry.extend_from_slice(&id.0);
                    self.draft.set(index.tree, &self.entry, (side == AFTER).then_some(&[])).await?;
                    self.draft.pace(1).await?;
                }
            }
        }
        if became_multikey || !self.unindexed.is_empty() {
            let mut collection = Collection::clone(&self.collection);
            for (index, keys) in collection.indexes.iter_mut().zip(&self.keys) {
                index.multikey |= keys[AFTER].multikey;
            }
            for (position, change) in self.unindexed.drain(..) {
                let index = &mut collection.indexes[position];
                index.unindexed = index.unindexed.saturating_add_signed(change);
            }
            self.collection = Box::pin(collection.save(self.draft)).await?;
        }
        Ok(())
    }

    /// Deletes the oldest documents while the collection is over its cap. The newest always stays.
    async fn evict(&mut self) -> Result<()> {
        while let Some(cap) = self.collection.settings.capped
            && let count @ 2.. = self.collection.count(self.draft)
            && (count > cap.documents || self.collection.record_bytes(self.draft) > cap.bytes)
            && let Some(oldest) = Scan::all(self.collection.tree).first_key(self.draft).await?
        {
            self.delete_here(RecordId::ending(&oldest)).await?;
            if self.collection.count(self.draft) == count {
                crate::bail!(DataCorruption, "stored data is damaged: '{}' is out of order", self.collection.name);
            }
        }
        Ok(())
    }
}
