//! GridFS files in a synced bucket. A file's document is withheld until its chunks have come.

use super::kept;
use super::pending;
use super::replica::{Replica, id_of};
use crate::catalog::outbox::{self, Note, subject};
use crate::catalog::{DOWNLOADS, REJECTED, RecordId, SYNC_STATE, UPLOADS};
use crate::command::call::where_equal;
use crate::command::statements::{fetch, find_targets};
use crate::error::{Code, Result};
use crate::value::{Doc, DocBuf, Fields, Value, Writer, key};

/// A GridFS file never changes, but another may take its id.
fn has_same_content(file: Doc, other: Doc) -> bool {
    let part = |file, name| Doc::get(file, name).map(|value| key::of(value, Default::default()));
    ["length", "uploadDate"].iter().all(|name| part(file, name) == part(other, name))
}

impl Replica<'_> {
    /// Whether a rejected write is a chunk that stays here, unlisted, because its file is about to be rejected too.
    pub(super) async fn keeps_rejected(&self, write: Doc<'_>) -> Result<bool> {
        let file = write.get("insert").and_then(|chunk| chunk.as_doc()?.get("files_id"));
        let (Some(bucket), Some(file)) = (subject(write).0.strip_suffix(".chunks"), file) else { return Ok(false) };
        let draft = &*self.writer.draft;
        let of_file = pending::numbers(draft, &outbox::document_key(&format!("{bucket}.files"), file)).await?;
        Ok(pending::has_insert(draft, &of_file).await?
            || draft.has_prefix(UPLOADS, &outbox::document_key(bucket, file)).await?)
    }

    /// The chunks of a file whose insert was rejected are the only copy. This notes them, so that they are kept, and
    /// sent again if the app inserts the file again.
    pub(super) async fn note_rejected_file(&mut self, id: Value<'_>) -> Result<()> {
        let key = self.key(id);
        // The chunks that are here belong to a later upload under the same id.
        if pending::has_insert(self.writer.draft, &pending::numbers(self.writer.draft, &key).await?).await? {
            return Ok(());
        }
        let key = Note::RejectedFile.key(&key);
        let Some(chunks) = self.chunks().await? else { return Ok(()) };
        let (records, collection) = (chunks.of_file(id).await?, &chunks.writer.collection);
        let bytes: Vec<_> = records.iter().flat_map(|record| record.0).collect();
        let note = DocBuf::build(|note| {
            note.field("c", collection.name.as_str()).field("tree", i64::from(collection.tree.0));
            note.field("records", Value::Binary { subtype: 0, bytes: &bytes });
        });
        if bytes.is_empty() { Ok(()) } else { chunks.writer.draft.put(SYNC_STATE, &key, note.as_doc().bytes()).await }
    }

    /// For a collection of chunks.
    async fn of_file(&self, id: Value<'_>) -> Result<Vec<RecordId>> {
        find_targets(self.call, &self.writer, &where_equal(&self.call.context, "files_id", id)?).await
    }

    /// Those of a rejected file go to the list of rejections, since another file is taking its id.
    async fn delete_chunks(&mut self, id: Value<'_>) -> Result<()> {
        let is_only_copy = self.writer.draft.delete(SYNC_STATE, &Note::RejectedFile.key(&self.key(id))).await?;
        let Some(mut chunks) = self.chunks().await? else { return Ok(()) };
        for record in chunks.of_file(id).await? {
            let writer = &mut chunks.writer;
            if is_only_copy {
                let chunk = fetch(writer.draft, &writer.collection, record).await?.doc;
                let details = |entry: &mut Writer| {
                    entry.field("c", writer.collection.name.as_str()).field("id", id_of(chunk.as_doc()));
                    entry.field("document", chunk.as_doc()).field("code", Code::DuplicateKey.number());
                    entry.field("message", "this is part of a rejected file, whose id another file has taken");
                };
                kept::add(writer.draft, REJECTED, &details).await?;
            }
            writer.delete(record).await?;
        }
        Ok(())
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
    pub(super) async fn withhold(&mut self, id: Value<'_>, file: Option<Doc<'_>>) -> Result<bool> {
        let (key, shown) = (self.key(id), self.find(id).await?.map(|(_, old)| old.doc));
        let is_same = |known: &DocBuf| file.is_some_and(|file| has_same_content(file, known.as_doc()));
        let download = self.download(&key).await?;
        self.writer.draft.delete(DOWNLOADS, &key).await?;
        let is_rejected = self.writer.draft.has_prefix(SYNC_STATE, &Note::RejectedFile.key(&key)).await?;
        if shown.as_ref().is_some_and(is_same) && !is_rejected {
            return Ok(false);
        }
        // Chunks without a file belong to an upload that is under way, or to a file that was rejected.
        let has_old_chunks = file.is_some() || download.is_some() || (shown.is_some() && !is_rejected);
        let next = download.filter(|(waiting, _)| is_same(waiting)).map(|(_, next)| next);
        if has_old_chunks && next.is_none() {
            self.delete_chunks(id).await?;
        }
        let Some(file) = file else { return Ok(false) };
        self.set_download(&key, file, next.unwrap_or(0)).await.map(|()| true)
    }

    /// `{ file, n, isWhole }`: `docs` are the chunks of `file` from number `n` on.
    pub async fn receive_chunks(&mut self, section: Fields<'_>, docs: &[Doc<'_>]) -> Result<()> {
        let file = section.need("file", Fields::doc)?;
        let (key, first) = (self.key(id_of(file)), section.need("n", Fields::count)?);
        let is_awaited = |(waiting, next): &(DocBuf, u64)| *next == first && has_same_content(file, waiting.as_doc());
        let Some((file, _)) = self.download(&key).await?.filter(is_awaited) else { return Ok(()) };
        if let Some(mut chunks) = self.chunks().await? {
            for doc in docs {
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
