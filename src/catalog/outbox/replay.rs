//! Runs a write from the outbox on a version of its document.

use super::digest;
use crate::context::Context;
use crate::query::Filter;
use crate::update::Update;
use crate::value::{Doc, DocBuf};

/// `doc` after `write`. A write that does not fit it changes nothing: the server will judge that one.
pub fn replay(write: Doc, doc: Option<Doc>, context: &Context) -> Option<DocBuf> {
    let part = |name| write.get(name)?.as_doc();
    // An insert that saw a document took its place because it had expired.
    let is_displaced =
        |doc: Doc| part("insert").and(write.get("saw")).is_some_and(|saw| saw.is_identical(&digest(doc).into()));
    let Some(doc) = doc.filter(|doc| !is_displaced(*doc)) else { return part("insert").map(Doc::to_buf) };
    let matching = |filter| Filter::compile(filter, context).ok().filter(|it| it.matches(doc).unwrap_or(false));
    let applies = part("base").is_none_or(|base| base == doc) && part("filter").is_none_or(|it| matching(it).is_some());
    let changed = match write.get("update") {
        _ if !applies => None,
        _ if write.get("delete").is_some() => return None,
        Some(update) => matching(part("match").unwrap_or(Doc::EMPTY)).and_then(|positions| {
            let array_filters = write.get("arrayFilters").and_then(|filters| filters.as_array());
            Update::compile(update, array_filters, context).ok()?.apply(doc, &positions).ok()?
        }),
        None => part("insert").or(part("replace")).map(Doc::to_buf),
    };
    Some(changed.unwrap_or_else(|| doc.to_buf()))
}
