//! A page from the server, applied in one commit with its checkpoint.
//!
//! The server reads a page's documents and this client's counter at one time, so the documents include exactly the
//! writes up to that counter. Those leave the outbox first, and the rest are replayed on what has come.

use super::confirm::{Theirs, Verdicts, confirm};
use super::copy::{is_own_write, part_from_original};
use super::kept;
use super::replica::{Replica, id_of};
use super::reply::{Section, attached};
use super::{change_state, stored_state};
use crate::catalog::outbox::{self, subject};
use crate::catalog::{DOWNLOADS, OUTBOX, Record, STALE, SYNC_STATE, Schema, set_server_time};
use crate::command::call::Call;
use crate::error::Result;
use crate::store::{Draft, Scan};
use crate::value::{Doc, DocBuf, Fields, Value, Writer};

pub async fn apply_page(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (version, page, mut reply) = (call.allow(&[])?.count(call.name)?, attached(call).await?, Writer::new());
    let mut rest = &page[..];
    let header = Section::take(&mut rest)?;
    let (header, own_version) = (header.fields(), Schema::of(draft).await?.version);
    let server_version = header.integer("schemaVersion")?;
    // Another page has been applied, or a migration has run, since this one was asked for.
    if version != Some(draft.sequence(SYNC_STATE)) || server_version.is_some_and(|version| version != own_version) {
        return Ok(reply);
    } else if !is_own_write(draft, header).await? || header.count("confirmed")? > Some(outbox::confirmed(draft).await?)
    {
        // In the second case it made the same writes as its original, but what became of them is no longer known.
        return part_from_original(draft, header.need("seq", Fields::count)?).await.map(|()| reply);
    }
    if stored_state(draft).await?.as_doc().get("serverVersion").is_none() {
        kept::forget_received(draft).await?;
    }
    if header.flag("begins")? {
        mark_stale(call, draft).await?;
    }
    let (mut verdicts, mut changes) = (Verdicts::parse(header)?, Vec::new());
    while !rest.is_empty() {
        let section = Section::take(&mut rest)?;
        let fields = section.fields();
        let Some(first) = fields.count("theirs")? else {
            changes.push(section);
            continue;
        };
        let doc = section.docs.first().map(|doc| doc.to_buf()).or(section.unreadable.first().map(|it| it.0.clone()));
        let (last, schema_version) = (fields.need("last", Fields::count)?, fields.integer("schemaVersion")?);
        verdicts.overwritten.insert(first, Theirs { doc, last, schema_version });
    }
    confirm(call, draft, verdicts).await?;
    for section in changes {
        receive(call, draft, &section).await?;
    }
    let ends = header.flag("ends")?;
    if ends {
        remove_stale(call, draft).await?;
    }
    if let Some(Value::Date(now)) = header.get("now") {
        set_server_time(draft, now).await?;
        for collection in call.engine.catalog.all(draft).await?.iter().filter(|it| it.is_synced) {
            call.arm_expiry(draft, collection).await?;
        }
    }
    let is_complete = ends || Fields::new(stored_state(draft).await?.as_doc(), "sync").flag("isComplete")?;
    let state = [
        ("checkpoint", header.need("checkpoint", Fields::any)?),
        ("user", header.need("user", Fields::any)?),
        ("isComplete", is_complete.into()),
        ("serverVersion", server_version.map_or(Value::Null, Value::Int64)),
    ];
    change_state(draft, &state).await?;
    reply.field("applied", true);
    Ok(reply)
}

/// `{ c, removed, docs }`.
async fn receive(call: &Call<'_>, draft: &mut Draft, section: &Section<'_>) -> Result<()> {
    let fields = section.fields();
    let Some(mut replica) = Replica::open(call, draft, fields.need("c", Fields::string)?).await? else { return Ok(()) };
    for id in fields.array("removed")?.unwrap_or(Doc::EMPTY).values() {
        replica.receive(id, None).await?;
    }
    for doc in &section.docs {
        replica.receive(id_of(*doc), Some(*doc)).await?;
    }
    for (stand_in, error) in &section.unreadable {
        replica.receive_unreadable(stand_in.as_doc(), error).await?;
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
                let key = outbox::document_key(name, id);
                // Chunks come and go with their file.
                if !name.ends_with(".chunks") && !draft.has_prefix(STALE, &key).await? {
                    let mark = DocBuf::build(|mark| _ = mark.field("c", name).field("id", id));
                    draft.put(STALE, &key, mark.as_doc().bytes()).await?;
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
    Section::take(&mut rest)?;
    while !rest.is_empty() {
        let section = Section::take(&mut rest)?;
        let name = section.fields().need("c", Fields::string)?;
        let Some(mut files) = Replica::open(call, draft, name).await? else { continue };
        files.receive_chunks(section.fields(), &section.docs).await?;
        files.arm_expiry().await?;
    }
    let mut reply = Writer::new();
    reply.field("applied", draft.edits() != edits_before);
    Ok(reply)
}
