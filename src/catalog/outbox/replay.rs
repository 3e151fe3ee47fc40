//! Runs a write from the outbox on a version of its document.

use super::digest;
use crate::context::Context;
use crate::query::Filter;
use crate::update::Update;
use crate::value::{Doc, DocBuf};

/// `doc` after `write`. A write that does not fit it changes nothing: the server will judge that one.
pub fn replay(write: Doc, doc: Option<Doc>, context: &Context) -> Option<DocBuf> {
    let part = |name| write.get(name)?.as_doc();
    let fits = |doc| {
        part("base").is_none_or(|base| base == doc)
            && part("filter").is_none_or(|it| matching(it, doc, context).is_some())
    };
    match doc {
        Some(doc) if displaces(write, doc) => perform(write, None, context),
        Some(doc) if !fits(doc) => Some(doc.to_buf()),
        Some(doc) => change(write, doc, context),
        None => perform(write, None, context),
    }
}

/// What `write` made on the device, where `seen` was the result of the write before it. Its conditions held then, and
/// an insert met no document: if `seen` is one, it had expired or been evicted.
pub fn perform(write: Doc, seen: Option<Doc>, context: &Context) -> Option<DocBuf> {
    match write.get("insert").and_then(|inserted| inserted.as_doc()) {
        Some(inserted) => Some(inserted.to_buf()),
        None => change(write, seen?, context),
    }
}

fn change(write: Doc, doc: Doc, context: &Context) -> Option<DocBuf> {
    let part = |name| write.get(name)?.as_doc();
    let changed = match write.get("update") {
        _ if write.get("delete").is_some() => return None,
        Some(update) => matching(part("match").unwrap_or(Doc::EMPTY), doc, context).and_then(|positions| {
            let array_filters = write.get("arrayFilters").and_then(|filters| filters.as_array());
            Update::compile(update, array_filters, context).ok()?.apply(doc, &positions).ok()?
        }),
        None => part("insert").or(part("replace")).map(Doc::to_buf),
    };
    Some(changed.unwrap_or_else(|| doc.to_buf()))
}

fn matching(filter: Doc, doc: Doc, context: &Context) -> Option<Filter> {
    Filter::compile(filter, context).ok().filter(|filter| filter.matches(doc).unwrap_or(false))
}

/// Whether an insert took the place of this document, because it had expired.
fn displaces(write: Doc, doc: Doc) -> bool {
    write.get("displaced").is_some_and(|displaced| displaced.is_identical(&digest(doc).into()))
}
