//! Says what a damaged tree holds, finds damage, and saves what is left after it.

use std::rc::Rc;

use super::{Catalog, Collection, CollectionWriter, Index, Record, RecordId, Settings, Slice, Strictness};
use super::{DIRECTORY, HISTORY, segments};
use crate::error;
use crate::error::{Code, Error, Result};
use crate::store::{Blob, Draft, Scan, SegmentId, TreeId, View};
use crate::value::{Doc, DocBuf};

/// Where a repair puts documents that cannot stay where they were.
const LOST_AND_FOUND: &str = "lost_and_found";

/// What a repair gave up.
#[derive(Default)]
pub struct Losses {
    pub documents: u64,
    /// Documents that went to [`LOST_AND_FOUND`].
    pub moved: u64,
}

impl Catalog {
    /// Adds to an error about a record of `tree` what it belongs to, and the way out.
    pub fn explain(&self, tree: TreeId, error: Error) -> Error {
        let Some(collection) = self.owner(tree) else {
            let what = match tree {
                DIRECTORY => "the list of collections",
                HISTORY => "the change history",
                _ => "the database's own records",
            };
            return error!(DataCorruption, "{error}, in {what}; run {{ repairDatabase: 1 }} to save the rest");
        };
        let (name, index) = (&collection.name, collection.indexes.iter().find(|index| index.tree == tree));
        let affected = DocBuf::build(|affected| {
            affected.field("collection", name.as_str());
            index.into_iter().for_each(|index| _ = affected.field("index", index.name.as_str()));
        });
        match index {
            Some(Index { name: index, .. }) => {
                error!(DataCorruption, "{error}, in the index '{index}' of '{name}'; {{ reIndex: '{name}' }} mends it")
            }
            None => error!(
                DataCorruption,
                "{error}, in the documents of '{name}'; read the rest with allowPartialResults, or keep only the rest \
                 with {{ compact: '{name}', salvage: true }}"
            ),
        }
        .with_extra(affected.into_bytes())
    }

    /// Makes the directory agree with the trees, as it may not after losing a revision or one of its own pages.
    /// Documents whose collection is not listed get one of their own.
    pub async fn adopt_strays(&self, draft: &mut Draft) -> Result<()> {
        let mut strays = draft.trees();
        let mut listed = Vec::new();
        for collection in self.all(draft).await? {
            // One collection has two names if its renaming was lost.
            if listed.contains(&collection.tree) {
                draft.delete(DIRECTORY, collection.name.as_bytes()).await?;
            }
            listed.push(collection.tree);
            listed.extend(collection.indexes.iter().map(|index| index.tree));
        }
        strays.retain(|tree| *tree >= TreeId::FIRST_ALLOCATED && !listed.contains(tree));
        for tree in strays {
            // Only documents are numbered.
            let mut unused = tree;
            if draft.sequence(tree) > 0 {
                let made = self.create(draft, &format!("{LOST_AND_FOUND}.{}", tree.0), Settings::default()).await?;
                unused = made.tree;
                Collection { tree, ..Collection::clone(&made) }.save(draft).await?;
            }
            draft.drop_tree(unused);
        }
        Ok(())
    }

    /// Keeps the documents that can be read, and builds the indexes anew.
    pub async fn salvage(&self, draft: &mut Draft, old: &Collection, losses: &mut Losses) -> Result<()> {
        let damage = draft.rewrite(old.tree).await?;
        losses.documents += damage.entries;
        segments::forget(draft, old.tree).await?;
        let (mut scan, mut checked) = (Scan::all(old.tree), Segments::default());
        while let Some(run) = scan.next(draft).await? {
            for (id, bytes) in run.entries() {
                let record = Record::read(bytes);
                if checked.fault(draft, old.tree, record).await?.is_some() {
                    draft.delete(old.tree, id).await?;
                    losses.documents += 1;
                } else if let Some(slice) = record.slice {
                    segments::count(draft, old.tree, slice, true).await?;
                }
                draft.pace(1 + bytes.len() / 4096).await?;
            }
        }
        let (mut collection, mut clashing) = (old.clone(), Vec::new());
        for index in &mut collection.indexes {
            draft.drop_tree(index.tree);
            *index = old.build_index(draft, index, Strictness::Lenient).await?;
            // A synced collection may rightly hold duplicates, since the server has unique indexes of its own.
            if index.is_id || (index.unique && !old.is_synced) {
                find_duplicates(draft, index.tree, &mut clashing).await?;
            }
        }
        let (collection, now) = (collection.save(draft).await?, draft.host().now());
        for id in clashing {
            let Some(entry) = draft.get(old.tree, &id.0).await? else { continue };
            let record = Record::read(entry.value());
            let whole = record.assembled(draft, old.tree).await?;
            let mut writer = CollectionWriter::open(draft, collection.clone(), now).await?;
            // The server would delete the document that stays, which has the same `_id`.
            writer.is_sent = false;
            writer.delete(id).await?;
            let found = DocBuf::build(|found| {
                found.field("_id", draft.host().random() as i64).field("collection", old.name.as_str());
                found.field("document", whole.as_ref().map_or(record.doc, DocBuf::as_doc));
            });
            let refuge = self.get_or_create(draft, LOST_AND_FOUND).await?;
            CollectionWriter::open(draft, refuge, now).await?.insert(found.as_doc()).await?;
            losses.moved += 1;
        }
        Ok(())
    }
}

/// Of documents with one key, all but the newest: a lost delete brings back the older.
async fn find_duplicates(view: &View, index: TreeId, older: &mut Vec<RecordId>) -> Result<()> {
    let (mut scan, mut previous) = (Scan::all(index), Vec::new());
    while let Some(run) = scan.next(view).await? {
        for (entry, _) in run.entries() {
            if Index::have_same_key(entry, &previous) {
                older.push(RecordId::ending(&previous));
            }
            entry.clone_into(&mut previous);
        }
        view.pace(run.len()).await?;
    }
    Ok(())
}

/// The file segment that was read last, or why it could not be. The chunks of a segment lie next to each other.
#[derive(Default)]
struct Segments(Option<(SegmentId, Result<Rc<dyn Blob>>)>);

impl Segments {
    /// What is wrong with a record, if anything.
    async fn fault(&mut self, view: &View, tree: TreeId, record: Record<'_>) -> Result<Option<String>> {
        if Doc::checked(record.doc.bytes()).is_err() {
            return Ok(Some("a document is not BSON".into()));
        }
        let Some(slice) = record.slice else { return Ok(None) };
        match self.check(view, tree, slice).await {
            Err(error) if error.code() == Code::DataCorruption => {
                Ok(record.doc.get("files_id").map(|file| format!("part of the file {file} is lost")))
            }
            outcome => outcome.map(|()| None),
        }
    }

    async fn check(&mut self, view: &View, tree: TreeId, slice: Slice) -> Result<()> {
        let loaded = match self.0.take() {
            Some((last, loaded)) if last == slice.segment => loaded,
            _ => async { view.segments(tree, &[slice.segment]).await?[0].load().await }.await,
        };
        self.0 = Some((slice.segment, loaded.clone()));
        slice.read_from(&*loaded?).await?;
        view.pace(slice.len as usize / 4096).await
    }
}

impl Collection {
    /// Reads all that is stored of it, checks its indexes against its documents, and says what is wrong.
    pub async fn faults(&self, view: &View) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        let are_documents_sound = check_pages(view, self.tree, &mut faults).await? && {
            let (mut scan, mut checked) = (Scan::all(self.tree), Segments::default());
            while let Some(run) = scan.next(view).await? {
                for (_, bytes) in run.entries() {
                    let fault = checked.fault(view, self.tree, Record::read(bytes)).await?;
                    faults.extend(fault.filter(|fault| faults.last() != Some(fault)));
                    view.pace(1 + bytes.len() / 512).await?;
                }
            }
            faults.is_empty()
        };
        for index in &self.indexes {
            if check_pages(view, index.tree, &mut faults).await? && are_documents_sound {
                faults.extend(self.check_index(view, index).await?);
            }
        }
        Ok(faults)
    }
}

/// Says whether all can be read.
async fn check_pages(view: &View, tree: TreeId, faults: &mut Vec<String>) -> Result<bool> {
    let damage = view.verify(tree).await?;
    faults.extend(damage.first.iter().map(|error| format!("{} entries cannot be read: {error}", damage.entries)));
    Ok(damage.first.is_none())
}
