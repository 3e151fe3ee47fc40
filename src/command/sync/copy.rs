//! A database that finds itself to be a copy, or restored from one: the server has writes from its client id that it
//! never made.
//!
//! It takes a new id, since under the old one its writes would pass for repeats. But the original may have sent the
//! writes that were pending when the copy was made. So each that could be among them now applies only to the very
//! document that it was made on, and is otherwise kept as rejected.

use rustc_hash::FxHashMap;

use super::change_state;
use super::pending::{self, borrowed};
use crate::catalog::outbox::{self, subject};
use crate::context::Context;
use crate::error::Result;
use crate::store::{Draft, View};
use crate::value::{Doc, DocBuf, Fields, Value};

/// `{ seq, stamp }` names the last write that the server has from this client id. False if this database never made it.
pub async fn is_own_write(view: &View, counter: Fields<'_>) -> Result<bool> {
    let number = counter.count("seq")?.unwrap_or(0);
    let Some(entry) = outbox::entry(view, number).await? else { return Ok(number <= outbox::latest(view)) };
    Ok(Fields::new(entry.as_doc(), "a write").integer("stamp")? == counter.integer("stamp")?)
}

/// `counter` is the number of the original's last write.
pub async fn part_from_original(draft: &mut Draft, counter: u64) -> Result<()> {
    let context = Context::new(draft.host().clone());
    let mut documents: FxHashMap<Vec<u8>, Option<DocBuf>> = FxHashMap::default();
    for number in outbox::confirmed(draft).await? + 1..=counter.min(outbox::latest(draft)) {
        let write = outbox::entry_or_blank(draft, number).await?;
        let (write, (name, id)) = (write.as_doc(), subject(write.as_doc()));
        let key = outbox::document_key(name, id);
        let before = match documents.remove(&key) {
            Some(known) => known,
            None => pending::base(draft, &key).await?.flatten(),
        };
        if !outbox::is_fresh(draft, write) {
            pin(draft, number, write, borrowed(&before)).await?;
        }
        documents.insert(key, outbox::replay(write, borrowed(&before), &context));
        draft.pace(8).await?;
    }
    change_state(draft, &[("client", Value::Null)]).await
}

async fn pin(draft: &mut Draft, number: u64, write: Doc<'_>, before: Option<Doc<'_>>) -> Result<()> {
    match (write.get("insert"), before) {
        // An upsert too may now only insert.
        (Some(_), None) => {
            let kept = write.iter().filter(|field| matches!(field.name, "insert" | "adopt" | "shape" | "seed"));
            outbox::rewrite(draft, number, write, &|insert| kept.clone().for_each(|it| _ = insert.element(it))).await
        }
        (_, Some(base)) if write.get("skip").is_none() => outbox::annotate(draft, number, "base", base.into()).await,
        _ => Ok(()),
    }
}
