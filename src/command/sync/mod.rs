//! The engine's half of sync: what to send, and what the server's answers do. `satcheldb/sync` carries the bytes.
//!
//! Any number of tabs may run these at once. A page of changes applies only to the state that it was asked for.

mod confirm;
mod conflict;
mod copy;
mod files;
mod kept;
mod migration;
mod pending;
mod pull;
mod replica;
mod reply;

pub use kept::dismiss;
pub use migration::{Migrating, begin_rehearsal, end_rehearsal, reconcile_migration};
pub use pull::{apply_chunks, apply_page};

use self::migration::Seeds;
use super::call::Call;
use crate::bail;
use crate::catalog::outbox::{self, Note};
use crate::catalog::{
    CONFLICTS, Collection, DOWNLOADS, OUTBOX, REJECTED, Record, STALE, SYNC_STATE, Schema, check_writable_name,
};
use crate::error::Result;
use crate::store::{Draft, KeyRange, Scan, View};
use crate::value::{Collation, Doc, DocBuf, Fields, Value, Writer, key, overlay};

/// A push stays under the megabyte that many proxies allow, unless one write or transaction is larger.
const BATCH_BYTES: u64 = 900 << 10;
const BATCH_ENTRIES: u64 = 1000;

async fn stored_state(view: &View) -> Result<DocBuf> {
    Ok(view.get(SYNC_STATE, b"state").await?.map(|entry| Doc::trusted(entry.value()).to_buf()).unwrap_or_default())
}

/// Stores the next version of the state. Without a client id, it gets a new one.
async fn change_state(draft: &mut Draft, changes: &[(&str, Value<'_>)]) -> Result<()> {
    let mut state = overlay(stored_state(draft).await?.as_doc(), changes);
    if !matches!(state.as_doc().get("client"), Some(Value::String(_))) {
        let client = format!("{:016x}{:016x}", draft.host().random(), draft.host().random());
        state = overlay(state.as_doc(), &[("client", client.as_str().into())]);
    }
    draft.next_in_sequence(SYNC_STATE);
    draft.put(SYNC_STATE, b"state", state.as_doc().bytes()).await
}

/// Makes the next pull bring every document again.
pub async fn forget_checkpoint(draft: &mut Draft) -> Result<()> {
    change_state(draft, &[("checkpoint", Value::Null)]).await
}

/// [`forget_checkpoint`] for a copy that may lack documents until then.
pub async fn ask_for_snapshot(draft: &mut Draft) -> Result<()> {
    change_state(draft, &[("checkpoint", Value::Null), ("isComplete", false.into())]).await
}

/// Switches sync on or off for some collections. The documents that they have already are queued as inserts.
pub async fn configure(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let fields = call.allow(&["collections"])?;
    let is_synced = fields.flag(call.name)?;
    if !is_synced && draft.count(OUTBOX) > 0 {
        bail!(IllegalOperation, "sync cannot be switched off while writes are unsent; flush() them first");
    }
    let seeds = Seeds::stored(draft).await?;
    for name in fields.need("collections", Fields::array)?.values() {
        let name = name.as_str().unwrap_or_default();
        check_writable_name(name)?;
        if call.collection(draft, name).await?.is_some_and(|known| known.is_synced) == is_synced {
            continue;
        }
        let collection = call.engine.catalog.get_or_create(draft, name).await?;
        let collection = call.writer(draft, collection).await?.collection;
        let collection = Collection { is_synced, ..Collection::clone(&collection) }.save(draft).await?;
        let mut scan = Scan::all(collection.tree);
        while is_synced && let Some(run) = scan.next(draft).await? {
            for (_, bytes) in run.entries() {
                let number = outbox::adopt(draft, name, collection.tree, Record::read(bytes)).await?;
                // A file goes with its chunks, which the server would take.
                if !name.ends_with(".files") && !name.ends_with(".chunks") {
                    seeds.mark(draft, number, bytes).await?;
                }
            }
        }
        let prefix = key::of(name.into(), Collation::BINARY);
        for (tree, prefix) in [(DOWNLOADS, &prefix), (STALE, &prefix), (SYNC_STATE, &Note::RejectedFile.key(&prefix))] {
            draft.clear(tree, KeyRange::starting_with(prefix)).await?;
        }
        ask_for_snapshot(draft).await?;
    }
    Ok(Writer::new())
}

pub async fn state(call: &Call<'_>, view: &View) -> Result<Writer> {
    call.allow(&[])?;
    let (confirmed, mut reply) = (outbox::confirmed(view).await?, Writer::new());
    reply.extend(stored_state(view).await?.as_doc()).field("version", view.sequence(SYNC_STATE));
    if !call.engine.store.is_shared() {
        reply.field("engine", format!("{:x}", call.engine.id).as_str());
    }
    reply.field("confirmed", confirmed).field("pending", outbox::latest(view).saturating_sub(confirmed));
    reply.field("rejected", view.count(REJECTED)).field("conflicts", view.count(CONFLICTS));
    reply.field("downloads", view.count(DOWNLOADS)).field("schemaVersion", Schema::of(view).await?.version);
    reply.begin_array("collections");
    for collection in call.engine.catalog.all(view).await?.iter().filter(|collection| collection.is_synced) {
        reply.item(collection.name.as_str());
    }
    reply.end();
    Ok(reply)
}

/// The next writes after the server's counter, as BSON documents end to end, and how many `units` they are: single
/// writes and whole transactions. It is a write because they must no longer be merged, even after a crash.
///
/// Where a proxy has refused a request for its size, `maxBytes` asks for a smaller one. If that was the first unit
/// alone, `tooLarge` asks for stubs in its place, which the server rejects.
pub async fn read_outbox(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (fields, confirmed) = (call.allow(&["seq", "stamp", "maxBytes", "tooLarge"])?, outbox::confirmed(draft).await?);
    let (after, mut writes) = (fields.count("seq")?.unwrap_or(0).max(confirmed), Vec::new());
    let max_bytes = fields.count("maxBytes")?.unwrap_or(BATCH_BYTES) as usize;
    let is_too_large = fields.count("tooLarge")? == Some(after + 1);
    let (mut last, mut whole_bytes, mut left, mut units) = (after, 0, 0, 0);
    // A server that ran 0.1.0 did not note which inserts it rejected, so the device must first hear that in a page.
    let has_pulled = stored_state(draft).await?.as_doc().get("serverVersion").is_some();
    let may_send = has_pulled && copy::is_own_write(draft, fields).await?;
    while may_send && last < outbox::latest(draft) {
        let mut entry = outbox::entry_or_blank(draft, last + 1).await?;
        if left == 0 {
            left = Fields::new(entry.as_doc(), "a write").count("span")?.unwrap_or(1).max(1);
        }
        if is_too_large && units == 0 {
            entry = stub(entry.as_doc());
        }
        writes.extend_from_slice(entry.as_doc().bytes());
        (last, left) = (last + 1, left - 1);
        if units > 0 && (writes.len() > max_bytes || last - after > BATCH_ENTRIES) {
            break;
        } else if left == 0 {
            (whole_bytes, units) = (writes.len(), units + 1);
        }
        let (name, id) = outbox::subject(entry.as_doc());
        outbox::seal(draft, &outbox::document_key(name, id), last).await?;
        draft.pace(2).await?;
    }
    let mut reply = Writer::new();
    reply.field("after", after).field("confirmed", confirmed).field("schemaVersion", Schema::of(draft).await?.version);
    reply.field("units", units).field("writes", Value::Binary { subtype: 0, bytes: &writes[..whole_bytes] });
    Ok(reply)
}

fn stub(write: Doc) -> DocBuf {
    let mut stub = outbox::envelope(write);
    if write.get("insert").is_some() {
        stub.begin_doc("insert").field("_id", outbox::subject(write).1).end();
    }
    stub.field("tooLarge", true);
    stub.finish()
}

/// For `flush()`: keeps the work of every write under its own number, and gives the state.
pub async fn seal_outbox(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    outbox::seal_all(draft).await?;
    state(call, draft).await
}

/// Some of the `"rejected"` writes, the `"conflicts"` or the `"downloads"`, from a key on, with the key to go on from.
pub async fn list(call: &Call<'_>, view: &View) -> Result<Writer> {
    let fields = call.allow(&["from"])?;
    let tree = match fields.word(call.name, &["rejected", "conflicts", "downloads"])? {
        Some("rejected") => REJECTED,
        Some("conflicts") => CONFLICTS,
        _ => DOWNLOADS,
    };
    let start = if let Some(Value::Binary { bytes, .. }) = fields.get("from") { bytes.to_vec() } else { Vec::new() };
    let mut reply = Writer::new();
    if let Some(run) = Scan::new(tree, KeyRange { start, end: None }, false).next(view).await? {
        reply.field("next", Value::Binary { subtype: 0, bytes: &[run.entry(run.len() - 1).0, &[0]].concat() });
        reply.begin_array("entries");
        run.entries().for_each(|(_, entry)| _ = reply.item(Doc::trusted(entry)));
        reply.end();
    }
    Ok(reply)
}
