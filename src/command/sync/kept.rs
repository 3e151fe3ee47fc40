//! Rejections and conflicts: what sync could not put on the server, or took off it, kept until the app dismisses it.

use crate::catalog::{CONFLICTS, REJECTED};
use crate::command::call::Call;
use crate::error::Result;
use crate::store::{Draft, Scan, TreeId, View};
use crate::value::{Doc, DocBuf, Fields, Value, Writer, overlay};

/// An absent document is stored as null.
pub fn nullable(doc: &Option<DocBuf>) -> Value<'_> {
    doc.as_ref().map_or(Value::Null, |doc| doc.as_doc().into())
}

/// Stores an entry in [`REJECTED`] or [`CONFLICTS`], and gives its number, which no entry of either has had.
pub async fn add(draft: &mut Draft, tree: TreeId, details: &dyn Fn(&mut Writer)) -> Result<u64> {
    let (number, now) = (draft.next_in_sequence(REJECTED), draft.host().now());
    let entry = DocBuf::build(details);
    put(draft, tree, number, &overlay(entry.as_doc(), &[("number", number.into()), ("at", Value::Date(now))])).await?;
    Ok(number)
}

/// `None` also if it has been dismissed.
pub async fn get(view: &View, tree: TreeId, number: Option<u64>) -> Result<Option<DocBuf>> {
    let Some(number) = number else { return Ok(None) };
    Ok(view.get(tree, &number.to_be_bytes()).await?.map(|entry| Doc::trusted(entry.value()).to_buf()))
}

pub async fn put(draft: &mut Draft, tree: TreeId, number: u64, entry: &DocBuf) -> Result<()> {
    draft.put(tree, &number.to_be_bytes(), entry.as_doc().bytes()).await
}

/// Says whether it was there.
pub async fn remove(draft: &mut Draft, number: u64) -> Result<bool> {
    Ok(draft.delete(REJECTED, &number.to_be_bytes()).await? || draft.delete(CONFLICTS, &number.to_be_bytes()).await?)
}

/// 0.1.0 listed each document that an index refused. The next snapshot brings those, or lists them again.
pub async fn forget_received(draft: &mut Draft) -> Result<()> {
    let mut scan = Scan::all(REJECTED);
    while let Some(run) = scan.next(draft).await? {
        for (key, _) in run.entries().filter(|(_, entry)| Doc::trusted(entry).get("received").is_some()) {
            draft.delete(REJECTED, key).await?;
        }
        draft.pace(run.len()).await?;
    }
    Ok(())
}

/// Forgets the entries with these numbers, and says how many there were.
pub async fn dismiss(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (mut found, mut reply) = (0, Writer::new());
    for number in call.allow(&[])?.need(call.name, Fields::array)?.values() {
        let number = number.as_number().and_then(|number| number.to_exact_i64()).unwrap_or(0);
        found += u64::from(remove(draft, number as u64).await?);
        draft.pace(1).await?;
    }
    reply.field("n", found);
    Ok(reply)
}
