//! A document that has unconfirmed writes: its base, and what the app saw of it.
//!
//! When a pull changes the base, the writes are replayed on the new one, and the app reads that result. But they were
//! made on the old one, which is needed later to tell what a write overwrote unseen, and what the app's own version
//! was if a write is rejected. So each rebase starts a new [`Branch`], and stores the start of the previous one.

use super::kept::nullable;
use crate::catalog::{BASES, SEEN, outbox};
use crate::context::Context;
use crate::error::Result;
use crate::store::{Draft, Scan, View};
use crate::value::{Doc, DocBuf, Fields};

/// A run of writes of which each was made on the result of the one before, as far as it has been followed.
#[derive(Clone, Default)]
pub struct Branch {
    /// What the app saw just before the next write.
    pub doc: Option<DocBuf>,
    /// The entries that its earlier writes have led to. Its later writes go into the same ones.
    pub rejection: Option<u64>,
    pub conflict: Option<u64>,
}

impl Branch {
    pub fn from(doc: Option<DocBuf>) -> Branch {
        Branch { doc, ..Branch::default() }
    }

    /// It holds for the document's writes from `number` on, up to the next branch.
    pub async fn store(&self, draft: &mut Draft, key: &[u8], number: u64) -> Result<()> {
        let entry = DocBuf::build(|entry| {
            entry.field("doc", nullable(&self.doc));
            self.rejection.into_iter().for_each(|number| _ = entry.field("rejection", number));
            self.conflict.into_iter().for_each(|number| _ = entry.field("conflict", number));
        });
        draft.put(SEEN, &[key, &number.to_be_bytes()].concat(), entry.as_doc().bytes()).await
    }

    /// Removes the stored branches up to the write `number`, and gives the last of them.
    pub async fn take(draft: &mut Draft, key: &[u8], number: u64) -> Result<Option<Branch>> {
        let (mut scan, mut last) = (Scan::new(SEEN, outbox::numbered(key, 0..number + 1), false), None);
        while draft.count(SEEN) > 0
            && let Some(run) = scan.next(draft).await?
        {
            for (stored, entry) in run.entries() {
                let entry = Fields::new(Doc::trusted(entry), "a branch");
                let (rejection, conflict) = (entry.count("rejection")?, entry.count("conflict")?);
                last = Some(Branch { doc: entry.doc("doc")?.map(Doc::to_buf), rejection, conflict });
                draft.delete(SEEN, stored).await?;
            }
        }
        Ok(last)
    }
}

pub fn borrowed(doc: &Option<DocBuf>) -> Option<Doc<'_>> {
    doc.as_ref().map(DocBuf::as_doc)
}

/// Whether a document has been rebased since its oldest unconfirmed write.
pub async fn is_rebased(view: &View, key: &[u8]) -> Result<bool> {
    Ok(view.count(SEEN) > 0 && view.has_prefix(SEEN, key).await?)
}

/// `None` if the document has no unconfirmed writes, and `Some(None)` if the server had no version of it.
pub async fn base(view: &View, key: &[u8]) -> Result<Option<Option<DocBuf>>> {
    let entry = view.get(BASES, key).await?;
    Ok(entry.map(|entry| Some(entry.value()).filter(|it| !it.is_empty()).map(|it| Doc::trusted(it).to_buf())))
}

pub async fn set_base(draft: &mut Draft, key: &[u8], base: Option<Doc<'_>>) -> Result<()> {
    draft.put(BASES, key, base.map_or(&[], Doc::bytes)).await
}

/// The numbers of all its unconfirmed writes.
pub async fn numbers(view: &View, key: &[u8]) -> Result<Vec<u64>> {
    outbox::pending(view, key, 0..u64::MAX).await
}

pub async fn has_insert(view: &View, numbers: &[u64]) -> Result<bool> {
    for number in numbers {
        if outbox::entry(view, *number).await?.is_some_and(|write| write.as_doc().get("insert").is_some()) {
            return Ok(true);
        }
        view.pace(2).await?;
    }
    Ok(false)
}

/// `doc` after the writes with these numbers, apart from those that have fallen with an insert.
pub async fn replayed(view: &View, mut doc: Option<DocBuf>, numbers: &[u64]) -> Result<Option<DocBuf>> {
    let context = Context::new(view.host().clone());
    for number in numbers {
        if let Some(write) = outbox::entry(view, *number).await?.filter(|it| it.as_doc().get("orphan").is_none()) {
            doc = outbox::replay(write.as_doc(), borrowed(&doc), &context);
        }
        view.pace(4 + borrowed(&doc).map_or(0, |doc| doc.bytes().len() / 512)).await?;
    }
    Ok(doc)
}

/// Call this before the base changes. The writes with these `numbers` stay on their branch, and later ones are made
/// on `shown`.
pub async fn start_branch(draft: &mut Draft, key: &[u8], numbers: &[u64], shown: Option<DocBuf>) -> Result<()> {
    let (Some(&first), Some(&last)) = (numbers.first(), numbers.last()) else { return Ok(()) };
    if Scan::new(SEEN, outbox::numbered(key, 0..first + 1), false).first_key(draft).await?.is_none() {
        Branch::from(base(draft, key).await?.flatten()).store(draft, key, first).await?;
    }
    outbox::seal(draft, key, last).await?;
    Branch::from(shown).store(draft, key, last + 1).await
}

/// After the last of a document's writes has left the outbox.
pub async fn forget(draft: &mut Draft, key: &[u8]) -> Result<()> {
    Branch::take(draft, key, u64::MAX - 1).await?;
    draft.delete(BASES, key).await.map(drop)
}
