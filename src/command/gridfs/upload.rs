//! Uploads, a part at a time. The document in `files` comes with the last part, so a file appears only when whole.
//!
//! Until then a marker says who is uploading and until when. Chunks whose marker has run out are deleted.

use super::{Bucket, count_where, delete_where};
use crate::catalog::{UPLOADS, outbox};
use crate::command::call::Call;
use crate::command::indexes;
use crate::command::statements::with_id;
use crate::error::Result;
use crate::store::{Draft, Scan, View};
use crate::value::{Collation, Doc, DocBuf, Fields, Value, Writer, key};
use crate::{bail, error};

/// An upload that stores no part for this long is taken to be dead.
const PATIENCE_MILLIS: i64 = 60 * 60 * 1000;

/// Leaves room in a document for a chunk's other fields.
const MAX_CHUNK_BYTES: u64 = (16 << 20) - (16 << 10);

struct Upload<'a> {
    bucket: Bucket,
    id: Value<'a>,
    /// Tells this upload from another with the same file id.
    token: Value<'a>,
}

impl<'a> Upload<'a> {
    fn parse(bucket: &str, fields: Fields<'a>) -> Result<Upload<'a>> {
        let (id, token) = (fields.need("id", Fields::any)?, fields.need("upload", Fields::any)?);
        Ok(Upload { bucket: Bucket::new(bucket)?, id, token })
    }

    fn marker_key(&self) -> Vec<u8> {
        [self.bucket.name.as_str().into(), self.id].map(|part| key::of(part, Collation::BINARY)).concat()
    }

    /// If this file id has a marker: whether it is this upload's.
    async fn owns_marker(&self, view: &View) -> Result<Option<bool>> {
        let marker = view.get(UPLOADS, &self.marker_key()).await?;
        Ok(marker
            .map(|marker| Doc::trusted(marker.value()).get("upload").is_some_and(|it| it.is_identical(&self.token))))
    }

    async fn undo(&self, call: &Call<'_>, draft: &mut Draft) -> Result<()> {
        // A file document that someone wrote by hand meanwhile has made the chunks its own.
        if count_where(call, draft, &self.bucket.files, "_id", self.id).await? == 0 {
            delete_where(call, draft, &self.bucket.chunks, "files_id", self.id).await?;
        }
        draft.delete(UPLOADS, &self.marker_key()).await.map(drop)
    }

    async fn begin(&self, call: &Call<'_>, draft: &mut Draft) -> Result<()> {
        let wanted =
            [(&self.bucket.files, ["filename", "uploadDate"], false), (&self.bucket.chunks, ["files_id", "n"], true)];
        for (name, [first, second], unique) in wanted {
            let key = DocBuf::build(|key| _ = key.field(first, 1).field(second, 1));
            let collection = call.collection_to_write(draft, name).await?;
            if !collection.indexes.iter().any(|index| index.is_called(key.as_doc().into())) {
                let name = format!("{first}_1_{second}_1");
                let spec = DocBuf::build(|spec| {
                    _ = spec.field("key", key.as_doc()).field("name", &*name).field("unique", unique)
                });
                indexes::ensure(call, draft, collection, &[spec.as_doc()]).await?;
            }
        }
        if count_where(call, draft, &self.bucket.files, "_id", self.id).await? > 0 {
            bail!(DuplicateKey, "E11000 duplicate key error: a file with the id {} exists", self.id);
        }
        outbox::refuse_awaited_file(draft, &self.bucket.files, self.id).await?;
        // Trying again after a crash must not trip over the first try.
        if self.owns_marker(draft).await?.is_some() {
            self.undo(call, draft).await?;
        }
        Ok(())
    }

    fn cut_off(&self) -> crate::error::Error {
        error!(
            NoSuchKey,
            "the upload of {} lost its earlier chunks: it was aborted, replaced or idle for an hour", self.id
        )
    }
}

pub async fn put_part(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let fields = call.allow(&["id", "upload", "n", "chunkSize", "file"])?;
    let (upload, file) = (Upload::parse(call.target()?, fields)?, fields.doc("file")?);
    let (first, chunk_size) = (fields.need("n", Fields::count)?, fields.need("chunkSize", Fields::count)?);
    let [data] = call.attachments else { bail!(BadValue, "putFilePart needs one attachment") };
    if !(1..=MAX_CHUNK_BYTES).contains(&chunk_size) {
        bail!(BadValue, "a chunk size must be from 1 to {MAX_CHUNK_BYTES} bytes, not {chunk_size}");
    } else if file.is_none() && !(data.size() as u64).is_multiple_of(chunk_size) {
        bail!(BadValue, "only the last part of a file may end inside a chunk");
    }
    if first == 0 {
        upload.begin(call, draft).await?;
    } else if upload.owns_marker(draft).await? != Some(true)
        || count_where(call, draft, &upload.bucket.chunks, "files_id", upload.id).await? != first
    {
        return Err(upload.cut_off());
    }

    // The same ids each time that this runs, so that a transaction finds its own chunks again when it commits.
    let [_, _, _, _, first_id @ ..] =
        xxhash_rust::xxh3::xxh3_128(&key::of(upload.token, Collation::BINARY)).to_be_bytes();
    let chunk = |n: u64| {
        let (mut id, [a, b, c, d]) = (first_id, ((first + n) as u32).to_be_bytes());
        id[..4].copy_from_slice(&((call.context.now / 1000) as u32).to_be_bytes());
        id[9..].copy_from_slice(&[b, c, d]);
        id[8] ^= a;
        DocBuf::build(|chunk| {
            chunk.field("_id", Value::ObjectId(&id));
            chunk
                .field("files_id", upload.id)
                .field("n", first + n)
                .field("data", Value::Binary { subtype: 0, bytes: &[] });
        })
    };
    let chunks = call.existing_collection(draft, &upload.bucket.chunks).await?;
    let mut writer = call.writer(draft, chunks).await?;
    writer.insert_chunks(&chunk, chunk_size as usize, data.clone()).await?;

    let mut reply = Writer::new();
    let Some(file) = file else {
        let deadline = call.context.now + PATIENCE_MILLIS;
        let marker = DocBuf::build(|marker| {
            marker.field("bucket", upload.bucket.name.as_str()).field("id", upload.id).field("upload", upload.token);
            marker.field("deadline", deadline);
        });
        call.engine.expire_at(Some(deadline));
        return draft.put(UPLOADS, &upload.marker_key(), marker.as_doc().bytes()).await.map(|()| reply);
    };
    let file = DocBuf::build(|whole| {
        whole.field("_id", upload.id).field("length", first * chunk_size + data.size() as u64);
        whole.field("chunkSize", chunk_size).field("uploadDate", Value::Date(call.context.now)).extend(file);
    });
    let files = call.existing_collection(draft, &upload.bucket.files).await?;
    call.writer(draft, files.clone()).await?.insert(Doc::trusted(&with_id(call, file.as_doc())?)).await?;
    draft.delete(UPLOADS, &upload.marker_key()).await?;
    reply.field("file", file.as_doc());
    call.arm_expiry(draft, &files).await.map(|()| reply)
}

pub async fn abort_upload(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let upload = Upload::parse(call.target()?, call.allow(&["id", "upload"])?)?;
    if upload.owns_marker(draft).await? == Some(true) {
        upload.undo(call, draft).await?;
    }
    Ok(Writer::new())
}

/// Each unfinished upload's deadline and marker.
async fn markers(view: &View) -> Result<Vec<(i64, DocBuf)>> {
    let (mut scan, mut markers) = (Scan::all(UPLOADS), Vec::new());
    while let Some(run) = scan.next(view).await? {
        for marker in run.entries().map(|(_, marker)| Doc::trusted(marker)) {
            markers.push((Fields::new(marker, "upload").need("deadline", Fields::integer)?, marker.to_buf()));
        }
    }
    Ok(markers)
}

pub async fn next_abandonment(view: &View) -> Result<Option<i64>> {
    Ok(markers(view).await?.iter().map(|(deadline, _)| *deadline).min())
}

pub async fn delete_abandoned(call: &Call<'_>, draft: &mut Draft) -> Result<()> {
    for (_, marker) in markers(draft).await?.iter().filter(|(deadline, _)| *deadline <= call.context.now) {
        let marker = Fields::new(marker.as_doc(), "upload");
        Upload::parse(marker.need("bucket", Fields::string)?, marker)?.undo(call, draft).await?;
    }
    Ok(())
}
