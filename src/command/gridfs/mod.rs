//! GridFS: files as `<bucket>.files` and `<bucket>.chunks`, exactly as MongoDB defines them.
//!
//! The server leaves GridFS to its drivers. These commands are ours, so that file contents can travel beside the BSON
//! and go to storage without being copied, and so that a file comes and goes in one commit.

mod download;
mod upload;

pub use download::read_file;
pub use upload::{abort_upload, delete_abandoned, next_abandonment, put_part};

use std::rc::Rc;

use super::call::{Call, where_equal};
use super::statements::find_targets;
use crate::catalog::outbox;
use crate::error::Result;
use crate::store::{Draft, View};
use crate::value::{Fields, Value, Writer};

struct Bucket {
    name: String,
    files: String,
    chunks: String,
}

impl Bucket {
    fn new(name: &str) -> Result<Bucket> {
        let bucket = Bucket { name: name.into(), files: format!("{name}.files"), chunks: format!("{name}.chunks") };
        crate::catalog::check_writable_name(&bucket.chunks).map(|()| bucket)
    }
}

async fn count_where(call: &Call<'_>, view: &View, name: &str, field: &str, value: Value<'_>) -> Result<u64> {
    let Some(collection) = call.collection(view, name).await? else { return Ok(0) };
    call.rows(view, collection, where_equal(&call.context, field, value)?.reading(&[])).await?.count(view).await
}

async fn delete_where(call: &Call<'_>, draft: &mut Draft, name: &str, field: &str, value: Value<'_>) -> Result<usize> {
    let Some(collection) = call.collection(draft, name).await? else { return Ok(0) };
    let mut writer = call.writer(draft, collection).await?;
    let targets = find_targets(call, &writer, &where_equal(&call.context, field, value)?).await?;
    if field == "files_id" && writer.is_sent && !targets.is_empty() {
        // One write for all the chunks, and no copy of them: if the server keeps the file, it is downloaded again.
        writer.is_sent = false;
        // A transaction's commit makes only its changes of documents again. There the file's own delete does this work.
        if writer.journal.is_none() {
            outbox::append(writer.draft, name, value, &|write| _ = write.field("discard", true)).await?;
        }
    }
    writer.intent = Some(Rc::new(outbox::Intent::plain_delete()));
    for id in &targets {
        writer.delete(*id).await?;
    }
    Ok(targets.len())
}

/// Chunks are deleted even if there is no such file, as the GridFS specification asks.
pub async fn delete_file(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (bucket, id) = (Bucket::new(call.target()?)?, call.allow(&["id"])?.need("id", Fields::any)?);
    let mut reply = Writer::new();
    reply.field("n", delete_where(call, draft, &bucket.files, "_id", id).await?);
    delete_where(call, draft, &bucket.chunks, "files_id", id).await.map(|_| reply)
}
