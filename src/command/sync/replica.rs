//! One synced collection, as the server's answers change it.
//!
//! These changes do not enter the outbox. Nor do they meet the validator or unique indexes: the server has judged
//! them, and a page may hold one half of a swap.

use crate::catalog::{BASES, CollectionWriter, DOWNLOADS, REJECTED, RecordId, STALE, outbox};
use crate::command::call::{Call, where_equal};
use crate::command::statements::{Fetched, fetch, find_targets};
use crate::error::Result;
use crate::store::{Draft, KeyRange, Scan};
use crate::value::{Doc, DocBuf, Fields, Value, Writer, key};

pub fn id_of(doc: Doc<'_>) -> Value<'_> {
    doc.get("_id").unwrap_or(Value::Null)
}

/// The collection and id that an entry of sync's trees is about.
pub fn subject(entry: Doc<'_>) -> (&str, Value<'_>) {
    (entry.get("c").and_then(|name| name.as_str()).unwrap_or_default(), entry.get("id").unwrap_or(Value::Null))
}

pub async fn keep_rejected(draft: &mut Draft, details: &dyn Fn(&mut Writer)) -> Result<()> {
    let (number, now) = (draft.next_in_sequence(REJECTED), draft.host().now());
    let kept = DocBuf::build(|kept| details(kept.field("number", number).field("at", Value::Date(now))));
    draft.put(REJECTED, &number.to_be_bytes(), kept.as_doc().bytes()).await
}

/// A GridFS file never changes, but another may take its id.
fn has_same_content(file: Doc, other: Doc) -> bool {
    let part = |file, name| Doc::get(file, name).map(|value| key::of(value, Default::default()));
    ["length", "uploadDate"].iter().all(|name| part(file, name) == part(other, name))
}

pub struct Replica<'a> {
    call: &'a Call<'a>,
    writer: CollectionWriter<'a>,
    /// A file whose insert is undone keeps its chunks, which are the only copy.
    pub is_undoing: bool,
}

impl<'a> Replica<'a> {
    /// `None` unless the collection is synced.
    pub async fn open(call: &'a Call<'a>, draft: &'a mut Draft, name: &str) -> Result<Option<Replica<'a>>> {
        let Some(collection) = call.collection(draft, name).await?.filter(|it| it.is_synced) else { return Ok(None) };
        let mut writer = call.writer(draft, collection).await?;
        (writer.is_sent, writer.skips_validation, writer.allows_duplicates) = (false, true, true);
        Ok(Some(Replica { call, writer, is_undoing: false }))
    }

    pub async fn close(self) -> Result<()> {
        self.call.arm_expiry(self.writer.draft, &self.writer.collection).await
    }

    fn key(&self, id: Value) -> Vec<u8> {
        outbox::document_key(&self.writer.collection.name, id)
    }

    /// The server's version of a document, or `None` if it has none for this user.
    pub async fn receive(&mut self, id: Value<'_>, doc: Option<Doc<'_>>) -> Result<()> {
        if self.writer.draft.count(STALE) + self.writer.draft.count(BASES) > 0 {
            let key = self.key(id);
            self.writer.draft.delete(STALE, &key).await?;
            if self.writer.draft.get(BASES, &key).await?.is_some() {
                self.writer.draft.put(BASES, &key, doc.map_or(&[], Doc::bytes)).await?;
                return Box::pin(self.rebase(id)).await;
            }
        }
        self.show(id, doc).await
    }

    async fn base(&self, key: &[u8]) -> Result<Option<DocBuf>> {
        let base = self.writer.draft.get(BASES, key).await?.filter(|base| !base.value().is_empty());
        Ok(base.map(|base| Doc::trusted(base.value()).to_buf()))
    }

    fn pending(key: &[u8]) -> Scan {
        Scan::new(BASES, KeyRange { start: [key, &[0]].concat(), ..KeyRange::starting_with(key) }, false)
    }

    /// A write has left the outbox. If it was `accepted`, it is now part of the base, and what the app reads stays.
    pub async fn advance_base(
        &mut self,
        key: &[u8],
        number: u64,
        accepted: Option<Doc<'_>>,
        awaits_rebase: bool,
    ) -> Result<()> {
        if !self.writer.draft.delete(BASES, &[key, &number.to_be_bytes()].concat()).await? {
            return Ok(());
        }
        if !awaits_rebase && Self::pending(key).peek(self.writer.draft).await?.is_none() {
            self.writer.draft.delete(BASES, key).await?;
        } else if let Some(write) = accepted {
            let base = self.base(key).await?;
            let base = outbox::replay(write, base.as_ref().map(DocBuf::as_doc), &self.writer.context());
            self.writer.draft.put(BASES, key, base.as_ref().map_or(&[], |base| base.as_doc().bytes())).await?;
        }
        self.writer.draft.pace(8).await
    }

    /// Shows a document's base with its pending writes replayed on it.
    pub async fn rebase(&mut self, id: Value<'_>) -> Result<()> {
        let (key, context) = (self.key(id), self.writer.context());
        if self.writer.draft.get(BASES, &key).await?.is_none() {
            return Ok(());
        }
        let (mut doc, mut pending, mut is_settled) = (self.base(&key).await?, Self::pending(&key), true);
        while let Some(run) = pending.next(self.writer.draft).await? {
            for (entry, _) in run.entries() {
                match outbox::entry(self.writer.draft, outbox::number_ending(entry)).await? {
                    Some(write) => {
                        doc = outbox::replay(write.as_doc(), doc.as_ref().map(DocBuf::as_doc), &context);
                        is_settled = false;
                    }
                    // Damage has taken it.
                    None => _ = self.writer.draft.delete(BASES, entry).await?,
                }
                self.writer.draft.pace(4).await?;
            }
        }
        if is_settled {
            self.writer.draft.delete(BASES, &key).await?;
        }
        self.show(id, doc.as_ref().map(DocBuf::as_doc)).await
    }

    async fn find(&self, id: Value<'_>) -> Result<Option<(RecordId, Fetched)>> {
        let (draft, collection) = (&*self.writer.draft, &self.writer.collection);
        let (index, key) = (collection.indexes[0].tree, key::of(id, collection.indexes[0].collation));
        if !draft.has_prefix(index, &key).await? {
            return Ok(None);
        }
        let entry = Scan::new(index, KeyRange::starting_with(&key), false).first_key(draft).await?;
        let record = RecordId::ending(&entry.unwrap_or_default());
        Ok(Some((record, fetch(draft, collection, record).await?)))
    }

    async fn show(&mut self, id: Value<'_>, doc: Option<Doc<'_>>) -> Result<()> {
        let is_withheld = self.writer.collection.name.ends_with(".files") && Box::pin(self.withhold(id, doc)).await?;
        self.store(id, doc.filter(|_| !is_withheld)).await
    }

    async fn store(&mut self, id: Value<'_>, doc: Option<Doc<'_>>) -> Result<()> {
        let old = self.find(id).await?;
        let outcome = match (&old, doc) {
            (None, Some(doc)) => self.writer.insert(doc).await,
            (Some((record, old)), Some(doc)) if old.doc.as_doc().bytes() != doc.bytes() => {
                Box::pin(self.writer.replace(*record, old.record(), doc, false)).await
            }
            (_, Some(_)) => return self.writer.draft.pace(4).await,
            (_, None) => self.writer.draft.pace(1).await,
        };
        match (outcome, doc) {
            (Ok(()), Some(_)) => return Ok(()),
            // One document that a local index cannot hold must not stop all the others.
            (Err(error), Some(doc)) if !error.is_fatal() => {
                let name = self.writer.collection.name.as_str();
                let details = |kept: &mut Writer| {
                    kept.field("c", name).field("id", id).field("received", doc);
                    kept.field("code", error.code().number()).field("message", error.message());
                };
                Box::pin(keep_rejected(self.writer.draft, &details)).await?;
            }
            (outcome, _) => outcome?,
        }
        match old {
            Some((record, _)) => Box::pin(self.writer.delete(record)).await,
            None => Ok(()),
        }
    }

    async fn chunks(&mut self) -> Result<Option<Replica<'_>>> {
        let name = [self.writer.collection.name.trim_end_matches("files"), "chunks"].concat();
        Replica::open(self.call, self.writer.draft, &name).await
    }

    /// The file that waits under this key, and how many of its chunks have come.
    async fn download(&self, key: &[u8]) -> Result<Option<(DocBuf, u64)>> {
        let Some(entry) = self.writer.draft.get(DOWNLOADS, key).await? else { return Ok(None) };
        let entry = Fields::new(Doc::trusted(entry.value()), "a download");
        Ok(Some((entry.need("file", Fields::doc)?.to_buf(), entry.need("n", Fields::count)?)))
    }

    async fn set_download(&mut self, key: &[u8], file: Doc<'_>, next: u64) -> Result<()> {
        let entry = DocBuf::build(|entry| {
            entry.field("c", self.writer.collection.name.as_str()).field("id", id_of(file));
            entry.field("n", next).field("file", file);
        });
        self.writer.draft.put(DOWNLOADS, key, entry.as_doc().bytes()).await
    }

    /// Keeps a file's chunks in step with its document. True if the file must wait for them.
    async fn withhold(&mut self, id: Value<'_>, file: Option<Doc<'_>>) -> Result<bool> {
        let (key, shown) = (self.key(id), self.find(id).await?.map(|(_, old)| old.doc));
        let is_same = |known: &DocBuf| file.is_some_and(|file| has_same_content(file, known.as_doc()));
        let download = self.download(&key).await?;
        self.writer.draft.delete(DOWNLOADS, &key).await?;
        if shown.as_ref().is_some_and(is_same) {
            return Ok(false);
        }
        // Chunks without a file belong to an upload that is under way.
        let has_old_chunks = file.is_some() || download.is_some() || (shown.is_some() && !self.is_undoing);
        let next = download.filter(|(waiting, _)| is_same(waiting)).map(|(_, next)| next);
        if has_old_chunks
            && next.is_none()
            && let Some(Replica { call, mut writer, .. }) = self.chunks().await?
        {
            for chunk in find_targets(call, &writer, &where_equal(&call.context, "files_id", id)?).await? {
                writer.delete(chunk).await?;
            }
        }
        let Some(file) = file else { return Ok(false) };
        self.set_download(&key, file, next.unwrap_or(0)).await.map(|()| true)
    }

    /// `{ file, n, docs, isWhole }`: the chunks of `file` from number `n` on.
    pub async fn receive_chunks(&mut self, section: Fields<'_>) -> Result<()> {
        let (file, docs) = (section.need("file", Fields::doc)?, section.need("docs", Fields::docs)?);
        let (key, first) = (self.key(id_of(file)), section.need("n", Fields::count)?);
        let is_awaited = |(waiting, next): &(DocBuf, u64)| *next == first && has_same_content(file, waiting.as_doc());
        let Some((file, _)) = self.download(&key).await?.filter(is_awaited) else { return Ok(()) };
        if let Some(mut chunks) = self.chunks().await? {
            for doc in &docs {
                chunks.store(id_of(*doc), Some(*doc)).await?;
            }
        }
        if !section.flag("isWhole")? {
            return self.set_download(&key, file.as_doc(), first + docs.len() as u64).await;
        }
        self.writer.draft.delete(DOWNLOADS, &key).await?;
        self.store(id_of(file.as_doc()), Some(file.as_doc())).await
    }
}
