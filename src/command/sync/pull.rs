//! A page from the server, applied in one commit with its checkpoint.
//!
//! The server reads a page's documents and this client's counter at one time, so the documents include exactly the
//! writes up to that counter. Those leave the outbox first, and the rest are replayed on what has come.

use rustc_hash::FxHashSet;

use super::replica::{Replica, id_of, keep_rejected, subject};
use super::{change_state, is_own_write, stored_state};
use crate::bail;
use crate::catalog::{DOWNLOADS, OUTBOX, Record, STALE, SYNC_STATE, outbox};
use crate::command::call::Call;
use crate::error::Result;
use crate::store::{Draft, Scan};
use crate::value::{Doc, DocBuf, Fields, Value, Writer};

/// The command's attachment: a reply of the server.
async fn attached(call: &Call<'_>) -> Result<Vec<u8>> {
    let [reply] = call.attachments else { bail!(BadValue, "{} needs one attachment", call.name) };
    reply.read().await
}

/// Takes the first of some documents that lie end to end.
fn take<'a>(bytes: &mut &'a [u8]) -> Result<Fields<'a>> {
    let len = bytes.first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
    let doc;
    (doc, *bytes) = bytes.split_at(len.min(bytes.len()));
    Ok(Fields::new(Doc::checked(doc)?, "the server's reply"))
}

pub async fn apply_page(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (version, page, mut reply) = (call.allow(&[])?.count(call.name)?, attached(call).await?, Writer::new());
    let mut rest = &page[..];
    let header = take(&mut rest)?;
    if version != Some(draft.sequence(SYNC_STATE)) {
        return Ok(reply);
    } else if !is_own_write(draft, header).await? {
        // This database is a copy, or was restored from one. Under the old id its writes would pass for repeats.
        return change_state(draft, &[("client", Value::Null)]).await.map(|()| reply);
    }
    if header.flag("begins")? {
        mark_stale(call, draft).await?;
    }
    confirm(call, draft, header).await?;
    while !rest.is_empty() {
        let section = take(&mut rest)?;
        let Some(mut replica) = Replica::open(call, draft, section.need("c", Fields::string)?).await? else { continue };
        for id in section.array("removed")?.unwrap_or(Doc::EMPTY).values() {
            replica.receive(id, None).await?;
        }
        for doc in section.docs("docs")?.unwrap_or_default() {
            replica.receive(id_of(doc), Some(doc)).await?;
        }
        replica.close().await?;
    }
    let ends = header.flag("ends")?;
    if ends {
        remove_stale(call, draft).await?;
    }
    let is_complete = ends || Fields::new(stored_state(draft).await?.as_doc(), "sync").flag("isComplete")?;
    let (checkpoint, user) = (header.need("checkpoint", Fields::any)?, header.need("user", Fields::any)?);
    change_state(draft, &[("checkpoint", checkpoint), ("user", user), ("isComplete", is_complete.into())]).await?;
    reply.field("applied", true);
    Ok(reply)
}

/// Takes the writes up to the counter out of the outbox, and undoes those that were rejected.
async fn confirm(call: &Call<'_>, draft: &mut Draft, header: Fields<'_>) -> Result<()> {
    let outcomes = header.docs("outcomes")?.unwrap_or_default();
    let (mut outcomes, mut undone, mut undone_keys) = (&outcomes[..], Vec::new(), FxHashSet::default());
    let bound = |outcome: &Doc, name| Fields::new(*outcome, "an outcome").need(name, Fields::count);
    for number in outbox::confirmed(draft).await? + 1..=header.count("seq")?.unwrap_or(0) {
        let write = outbox::entry_or_blank(draft, number).await?;
        draft.delete(OUTBOX, &number.to_be_bytes()).await?;
        while let [passed, later @ ..] = outcomes
            && bound(passed, "last")? < number
        {
            outcomes = later;
        }
        let outcome = outcomes.first().filter(|outcome| bound(outcome, "first").is_ok_and(|first| first <= number));
        let reason = outcome.and_then(|outcome| outcome.get("reason")?.as_doc());
        let (name, id) = subject(write.as_doc());
        let key = outbox::document_key(name, id);
        if let Some(reason) = reason {
            keep_rejected(draft, &|kept| _ = kept.extend(write.as_doc()).extend(reason).field("seq", number)).await?;
            if undone_keys.insert(key.clone()) {
                undone.push(write.clone());
            }
        }
        if let Some(mut replica) = Replica::open(call, draft, name).await? {
            let accepted = reason.is_none().then_some(write.as_doc());
            replica.advance_base(&key, number, accepted, undone_keys.contains(&key)).await?;
            // The server took an insert that this user may not read.
            if outcome.is_some() && reason.is_none() {
                replica.receive(id, None).await?;
            }
        }
    }
    for write in undone {
        let (name, id) = subject(write.as_doc());
        let Some(mut replica) = Replica::open(call, draft, name).await? else { continue };
        replica.is_undoing = true;
        replica.rebase(id).await?;
        replica.close().await?;
    }
    Ok(())
}

/// A snapshot begins. Whatever it does not bring again is gone from the server, or from this user's view.
async fn mark_stale(call: &Call<'_>, draft: &mut Draft) -> Result<()> {
    let collections = call.engine.catalog.all(draft).await?;
    let synced = collections.iter().filter(|it| it.is_synced).map(|it| (it.tree, Some(it.name.as_str())));
    for (tree, collection) in synced.chain([(OUTBOX, None), (DOWNLOADS, None)]) {
        let mut scan = Scan::all(tree);
        while let Some(run) = scan.next(draft).await? {
            for doc in run.entries().map(|(_, bytes)| Record::read(bytes).doc) {
                let (name, id) = collection.map_or_else(|| subject(doc), |name| (name, id_of(doc)));
                // Chunks come and go with their file.
                if !name.ends_with(".chunks") {
                    let mark = DocBuf::build(|mark| _ = mark.field("c", name).field("id", id));
                    draft.put(STALE, &outbox::document_key(name, id), mark.as_doc().bytes()).await?;
                }
                draft.pace(2).await?;
            }
        }
    }
    Ok(())
}

async fn remove_stale(call: &Call<'_>, draft: &mut Draft) -> Result<()> {
    let mut scan = Scan::all(STALE);
    while let Some(run) = scan.next(draft).await? {
        for (key, mark) in run.entries() {
            let (name, id) = subject(Doc::trusted(mark));
            if let Some(mut replica) = Replica::open(call, draft, name).await? {
                replica.receive(id, None).await?;
            }
            draft.delete(STALE, key).await?;
            draft.pace(1).await?;
        }
    }
    Ok(())
}

/// Stores chunks of files that are being downloaded. A file appears with its last.
pub async fn apply_chunks(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    let reply = attached(call).await?;
    let (mut rest, edits_before) = (&reply[..], draft.edits());
    take(&mut rest)?;
    while !rest.is_empty() {
        let section = take(&mut rest)?;
        let Some(mut files) = Replica::open(call, draft, section.need("c", Fields::string)?).await? else { continue };
        files.receive_chunks(section).await?;
        files.close().await?;
    }
    let mut reply = Writer::new();
    reply.field("applied", draft.edits() != edits_before);
    Ok(reply)
}
