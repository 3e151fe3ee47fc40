//! Reads a range of a file as slices of its stored segments.
//!
//! Every chunk that the range touches is first checked against its checksum. The reply can still be the stored Blobs
//! themselves, so a large file is never held in memory.

use std::ops::Range;
use std::rc::Rc;

use super::Bucket;
use crate::catalog::{CHUNK_DATA, Slice};
use crate::command::call::{Call, where_equal};
use crate::error::{Code, Result};
use crate::plan::{Flow, Query, Row, Wanted};
use crate::query::Filter;
use crate::store::{Blob, BytesBlob, TreeId, View};
use crate::value::{Doc, DocBuf, Fields, Value, Writer};
use crate::{bail, error};

/// Bounds the memory that one reply needs.
const MAX_REPLY_BYTES: u64 = 32 << 20;

enum Piece {
    Stored(Stretch),
    Inline(Vec<u8>),
}

/// Chunks that follow each other in one segment.
struct Stretch {
    chunks: Vec<Slice>,
    /// All of the chunks, as one slice.
    span: Slice,
    /// Counted from the start of `span`.
    wanted: Range<usize>,
}

impl Stretch {
    /// `loaded` holds the bytes of `span`.
    async fn check(&self, view: &View, loaded: &dyn Blob) -> Result<()> {
        for chunk in &self.chunks {
            Slice { offset: chunk.offset - self.span.offset, ..*chunk }.read_from(loaded).await?;
            view.pace(1 + chunk.len as usize / 4096).await?;
        }
        Ok(())
    }
}

pub async fn read_file(call: &Call<'_>, view: &View) -> Result<Writer> {
    let fields = call.allow(&["id", "filename", "revision", "start", "end", "maxBytes", "asBytes"])?;
    let bucket = Bucket::new(call.target()?)?;
    let file = find_file(call, view, &bucket).await?;
    let described = Fields::new(file.as_doc(), "the file");
    let length = described.need("length", Fields::count)?;
    let (start, end) = (fields.count("start")?.unwrap_or(0), fields.count("end")?.unwrap_or(length));
    if start > end || end > length {
        bail!(BadValue, "the range from {start} to {end} is not within the file's {length} bytes");
    }
    let stop = end.min(start + fields.count("maxBytes")?.unwrap_or(u64::MAX).clamp(1, MAX_REPLY_BYTES));
    if start < stop {
        let pieces = gather(call, view, &bucket, described, start..stop).await?;
        let tree = call.existing_collection(view, &bucket.chunks).await?.tree;
        let id = described.need("_id", Fields::any)?;
        let blobs = load(view, tree, pieces, fields.flag("asBytes")?).await.map_err(|error| match error.code() {
            Code::DataCorruption => error!(DataCorruption, "the file {id} cannot be read: {error}"),
            _ => error,
        })?;
        call.reply_attachments.replace(blobs);
    }
    let mut reply = Writer::new();
    reply.field("file", file.as_doc());
    if stop < end {
        reply.field("next", stop);
    }
    Ok(reply)
}

/// By id, or by name and revision: 0 is the oldest, and -1 the newest.
async fn find_file(call: &Call<'_>, view: &View, bucket: &Bucket) -> Result<DocBuf> {
    let (field, value) = match call.fields.doc.get("id") {
        Some(id) => ("_id", id),
        None => ("filename", call.fields.need("filename", Fields::any)?),
    };
    let mut query = Query { limit: Some(1), ..where_equal(&call.context, field, value)? };
    let revision = call.fields.integer("revision")?.unwrap_or(-1);
    if field == "filename" {
        // The index breaks ties by the order of insertion, in whichever direction it is read.
        let order = DocBuf::build(|order| _ = order.field("uploadDate", if revision < 0 { -1 } else { 1 }));
        query.sort_by(order.as_doc(), &call.context)?;
        query.skip = if revision < 0 { !revision } else { revision } as u64;
    }
    let found = match call.collection(view, &bucket.files).await? {
        Some(files) => call.first(view, files, query).await?,
        None => None,
    };
    let revision = if revision == -1 { String::new() } else { format!(" and the revision {revision}") };
    found.ok_or_else(|| error!(NonExistentPath, "FileNotFound: no file has the {field} {value}{revision}"))
}

async fn gather(
    call: &Call<'_>,
    view: &View,
    bucket: &Bucket,
    file: Fields<'_>,
    range: Range<u64>,
) -> Result<Vec<Piece>> {
    let (id, length) = (file.need("_id", Fields::any)?, file.need("length", Fields::count)?);
    let chunk_size = file.need("chunkSize", Fields::count)?.max(1);
    let (mut next, last) = (range.start / chunk_size, (range.end - 1) / chunk_size);
    let filter = DocBuf::build(|filter| {
        filter
            .begin_doc("files_id")
            .field("$eq", id)
            .end()
            .begin_doc("n")
            .field("$gte", next)
            .field("$lte", last)
            .end();
    });
    let mut query = Query::new(Filter::compile(filter.as_doc(), &call.context)?, call.context.collation);
    query.sort_by(DocBuf::build(|order| _ = order.field("n", 1)).as_doc(), &call.context)?;
    query.wanted = Wanted::Records;

    let mut pieces = Vec::new();
    let mut add = |row: Row| {
        if Fields::new(row.record.doc, "a chunk").count("n")? != Some(next) {
            return Ok(Flow::Enough);
        }
        let (offset, inline) = (next * chunk_size, inline_data(row.record.doc));
        let (size, expected) =
            (row.record.slice.map_or(inline.len(), |slice| slice.len as usize), chunk_size.min(length - offset));
        if size as u64 != expected {
            bail!(DataCorruption, "ChunkIsWrongSize: chunk {next} of the file {id} has {size} bytes, not {expected}");
        }
        let wanted = range.start.saturating_sub(offset) as usize..(range.end - offset).min(expected) as usize;
        push_piece(&mut pieces, row.record.slice, inline, wanted);
        next += 1;
        Ok(Flow::More)
    };
    if let Some(chunks) = call.collection(view, &bucket.chunks).await? {
        call.rows(view, chunks, query).await?.each(view, &mut add).await?;
    }
    if next <= last {
        bail!(DataCorruption, "ChunkIsMissing: chunk {next} of the file {id} is missing");
    }
    Ok(pieces)
}

fn inline_data(chunk: Doc<'_>) -> &[u8] {
    if let Some(Value::Binary { bytes, .. }) = chunk.get(CHUNK_DATA) { bytes } else { &[] }
}

/// Adds the `wanted` bytes of a chunk, to the last piece if they follow on from it.
fn push_piece(pieces: &mut Vec<Piece>, slice: Option<Slice>, inline: &[u8], wanted: Range<usize>) {
    match (pieces.last_mut(), slice) {
        (Some(Piece::Stored(last)), Some(slice))
            if last.span.segment == slice.segment
                && last.span.offset.checked_add(last.span.len) == Some(slice.offset) =>
        {
            last.chunks.push(slice);
            last.span.len = last.span.len.saturating_add(slice.len);
            last.wanted.end += wanted.len();
        }
        (_, Some(slice)) => pieces.push(Piece::Stored(Stretch { chunks: vec![slice], span: slice, wanted })),
        (Some(Piece::Inline(last)), None) => last.extend_from_slice(&inline[wanted]),
        (_, None) => pieces.push(Piece::Inline(inline[wanted].to_vec())),
    }
}

/// The checked contents of the pieces. `as_bytes` is for a caller that would read a Blob at once, and saves it that.
async fn load(view: &View, tree: TreeId, pieces: Vec<Piece>, as_bytes: bool) -> Result<Vec<Rc<dyn Blob>>> {
    let stretches: Vec<_> = pieces
        .iter()
        .filter_map(|piece| if let Piece::Stored(stretch) = piece { Some(stretch) } else { None })
        .collect();
    let ids: Vec<_> = stretches.iter().map(|stretch| stretch.span.segment).collect();
    let segments = if ids.is_empty() { Vec::new() } else { view.segments(tree, &ids).await? };
    // All start to load now, so that the browser reads the later ones while the earlier ones are checked.
    let mut spans = Vec::new();
    for (stretch, segment) in stretches.iter().zip(segments) {
        let stored = stretch.span.of(&*segment)?;
        spans.push((stored.load(), stored));
    }
    let (mut spans, mut blobs) = (spans.into_iter(), Vec::new());
    for piece in pieces {
        match piece {
            Piece::Inline(bytes) => blobs.push(BytesBlob::shared(bytes)),
            Piece::Stored(stretch) => {
                let Some((loading, stored)) = spans.next() else { break };
                let loaded = loading.await?;
                stretch.check(view, &*loaded).await?;
                blobs.push(if as_bytes { loaded } else { stored }.slice(stretch.wanted));
            }
        }
    }
    Ok(blobs)
}
