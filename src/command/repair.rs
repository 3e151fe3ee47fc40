//! `validate`, `compact` and `repairDatabase`.

use super::call::Call;
use super::sync::ask_for_snapshot;
use crate::catalog::{Losses, SYNC_STATE, history};
use crate::error::Result;
use crate::store::{Draft, TreeId, View};
use crate::value::Writer;

/// Reads every document and index entry of a collection from storage, and checks them against each other.
pub async fn validate(call: &Call<'_>, view: &View) -> Result<Writer> {
    call.allow(&["full"])?;
    let collection = call.existing_collection(view, call.target()?).await?;
    let faults = collection.faults(view).await?;
    let mut reply = Writer::new();
    reply.field("ns", call.namespace(&collection.name).as_str()).field("valid", faults.is_empty());
    reply.field("nrecords", collection.count(view)).field("nIndexes", collection.indexes.len());
    reply.begin_doc("keysPerIndex");
    collection.indexes.iter().for_each(|index| _ = reply.field(&index.name, view.count(index.tree)));
    reply.end().begin_array("errors");
    faults.iter().for_each(|fault| _ = reply.item(fault.as_str()));
    reply.end();
    Ok(reply)
}

/// Copies a collection into full pages, and deletes the log and all garbage. Only `salvage` gives anything up.
pub async fn compact(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let salvages = call.allow(&["salvage", "force"])?.flag("salvage")?;
    let collection = call.existing_collection(draft, call.target()?).await?;
    if salvages {
        let mut losses = Losses::default();
        call.engine.catalog.salvage(draft, &collection, &mut losses).await?;
        return report(draft, losses, false).await;
    }
    for tree in collection.indexes.iter().map(|index| index.tree).chain([collection.tree]) {
        draft.rewrite(tree).await?.first.map_or(Ok(()), Err)?;
    }
    Ok(Writer::new())
}

/// Salvages everything, and accepts the loss of any damaged log record.
pub async fn repair_database(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    let (commits, mut own_records, mut losses) = (draft.lost_revisions(), 0, Losses::default());
    draft.forget_lost_revisions();
    for tree in draft.trees().into_iter().filter(|tree| *tree < TreeId::FIRST_ALLOCATED) {
        own_records += draft.rewrite(tree).await?.entries;
    }
    call.engine.catalog.adopt_strays(draft).await?;
    for listed in call.engine.catalog.all(draft).await?.iter().filter(|listed| !listed.is_view()) {
        // Salvaging one collection may change another, by moving documents there.
        let collection = call.existing_collection(draft, &listed.name).await?;
        call.engine.catalog.salvage(draft, &collection, &mut losses).await?;
    }
    let mut reply = report(draft, losses, commits + own_records > 0).await?;
    reply.field("lostCommits", commits).field("lostInternalRecords", own_records);
    Ok(reply)
}

async fn report(draft: &mut Draft, losses: Losses, has_lost_more: bool) -> Result<Writer> {
    // Neither a change stream nor sync may carry on as if it had seen everything.
    if has_lost_more || losses.documents > 0 {
        history::forget(draft).await?;
        if draft.sequence(SYNC_STATE) > 0 {
            ask_for_snapshot(draft).await?;
        }
    }
    let mut reply = Writer::new();
    reply.field("lostDocuments", losses.documents).field("movedDocuments", losses.moved);
    Ok(reply)
}
