//! Changes to the documents of one collection, with its indexes, validator and cap.
//!
//! A document is checked in full before anything is changed, so one that is refused leaves no trace and the
//! command can go on with the next.

use std::cell::RefCell;
use std::rc::Rc;

use super::history::{self, Change};
use super::segments::{self, CHUNK_DATA, Slice};
use super::{Collection, Record, RecordId, Written, outbox};
use crate::context::Context;
use crate::error::Result;
use crate::query::Keys;
use crate::store::{Blob, Draft, Scan};
use crate::value::{Doc, DocBuf};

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
    /// Whether an update enters it as operators where it can, and not as the document that it made.
    pub sends_operators: bool,
    /// For the outbox: the operators of the statement that is running.
    pub intent: Option<Rc<DocBuf>>,
    /// For what comes from the server, which has unique indexes of its own.
    pub allows_duplicates: bool,
    is_watched: bool,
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
            sends_operators: true,
            intent: None,
            allows_duplicates: false,
            is_watched,
            keys,
            entry: Vec::new(),
        };
        if writer.collection.can_expire() {
            Box::pin(writer.delete_expired(now)).await?;
        }
        writer.is_sent = writer.collection.is_synced;
        Ok(writer)
    }

    /// Call this before each statement, with the statement if it is an update.
    #[inline]
    pub fn intend(&mut self, update: Option<Doc>, now: i64) {
        if self.is_sent && self.sends_operators {
            self.intent = update.and_then(|update| outbox::intent(update, now)).map(Rc::new);
        }
    }

    /// The context in which writes from the outbox are replayed.
    pub fn context(&self) -> Context {
        Context { collation: self.collection.settings.collation, ..Context::new(self.draft.host().clone()) }
    }

    /// `doc` has its `_id` first.
    pub async fn insert(&mut self, doc: Doc<'_>) -> Result<()> {
        self.insert_record(doc, doc.bytes()).await
    }

    async fn insert_record(&mut self, doc: Doc<'_>, record: &[u8]) -> Result<()> {
        self.check(None, Some(doc)).await?;
        let id = RecordId::new(self.draft.next_in_sequence(self.collection.tree));
        self.draft.put(self.collection.tree, &id.0, record).await?;
        self.update_indexes(id).await?;
        self.record(Change::Insert(doc), None).await?;
        if self.collection.settings.capped.is_some() {
            // Eviction follows from the insert, so a transaction's commit does its own, and so does the server.
            let (journal, is_sent) = (self.journal.take(), std::mem::take(&mut self.is_sent));
            Box::pin(self.evict()).await?;
            (self.journal, self.is_sent) = (journal, is_sent);
        }
        self.draft.pace(2 + record.len() / 512).await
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

    async fn record(&mut self, change: Change<'_>, old: Option<Record<'_>>) -> Result<()> {
        if let Some(journal) = &self.journal {
            let written =
                Written::new(self.collection.clone(), change, old, self.skips_validation, self.intent.clone());
            journal.borrow_mut().push(written);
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
        let (old, context) = (whole.as_ref().map(DocBuf::as_doc).or(change.docs()[0]), self.context());
        let intent = self.intent.as_deref().map(DocBuf::as_doc);
        let details = |write: &mut _| outbox::describe(change, intent, &context, write);
        outbox::add(self.draft, &self.collection.name, change.id(), old, &details).await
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
        for (index, keys) in self.collection.indexes.iter().zip(&mut self.keys) {
            match old {
                Some((id, doc)) if index.depends_on_regex() => {
                    Box::pin(index.write_stored_keys(self.draft, id, doc, &mut keys[BEFORE])).await?;
                }
                Some((_, doc)) => index.write_keys(doc, &mut keys[BEFORE])?,
                None => keys[BEFORE].clear(),
            }
            match new {
                Some(doc) => index.write_keys(doc, &mut keys[AFTER])?,
                None => keys[AFTER].clear(),
            }
            let Some(new) = new.filter(|_| index.refuses_duplicates && !self.allows_duplicates) else { continue };
            for key in keys[AFTER].iter().filter(|key| !keys[BEFORE].contains(key)) {
                if self.draft.has_prefix(index.tree, key).await? {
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
        if became_multikey {
            let mut collection = Collection::clone(&self.collection);
            for (index, keys) in collection.indexes.iter_mut().zip(&self.keys) {
                index.multikey |= keys[AFTER].multikey;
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
            self.delete(RecordId::ending(&oldest)).await?;
            if self.collection.count(self.draft) == count {
                crate::bail!(DataCorruption, "stored data is damaged: '{}' is out of order", self.collection.name);
            }
        }
        Ok(())
    }
}
