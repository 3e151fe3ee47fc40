//! Fills a new index from the documents of its collection, and checks an old one against them.

use super::{CHUNK_DATA, Collection, Index, Record, RecordId};
use crate::error::Result;
use crate::query::Keys;
use crate::sorter::Sorter;
use crate::store::{Draft, Merge, Scan, TreeId, View};
use crate::value::DocBuf;

/// Entries are sorted this many bytes at a time, so that most go in as appends and memory stays bounded.
const SORTED_BYTES: usize = 16 << 20;

/// What an index does about a duplicate of a unique key, or a document that it cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// It refuses them.
    Strict,
    /// It refuses only a duplicate `_id`.
    IdOnly,
    /// It lets them in. A server that has other indexes may have accepted them, and they must not be kept out.
    Lenient,
}

/// The entries that an index should hold, a sorted batch at a time.
struct Entries<'a> {
    documents: Scan,
    tree: TreeId,
    index: &'a Index,
    strictness: Strictness,
    multikey: u32,
    unindexed: u64,
}

impl<'a> Entries<'a> {
    fn new(collection: &Collection, index: &'a Index, strictness: Strictness) -> Self {
        let tree = collection.tree;
        Entries { documents: Scan::all(tree), tree, index, strictness, multikey: 0, unindexed: 0 }
    }

    async fn next_batch(&mut self, view: &View) -> Result<Option<Sorter>> {
        let (mut sorter, mut keys, mut entry) = (Sorter::new(None), Keys::default(), Vec::new());
        let reads_data = self.index.reads_field(CHUNK_DATA);
        while sorter.memory() < SORTED_BYTES
            && let Some(run) = self.documents.next(view).await?
        {
            for (id, bytes) in run.entries() {
                let record = Record::read(bytes);
                let whole = if reads_data { record.assembled(view, self.tree).await? } else { None };
                let doc = whole.as_ref().map_or(record.doc, DocBuf::as_doc);
                self.unindexed += u64::from(!self.index.write_keys(doc, &mut keys, self.strictness)?);
                self.multikey |= keys.multikey;
                for key in keys.iter() {
                    entry.clear();
                    entry.extend_from_slice(key);
                    entry.extend_from_slice(&RecordId::ending(id).0);
                    sorter.push(&entry, &[])?;
                }
                view.pace(1 + keys.len() + bytes.len() / 4096).await?;
            }
        }
        Ok((sorter.memory() > 0).then_some(sorter))
    }
}

impl Collection {
    /// Gives `index` a new tree with an entry for every document. The caller saves it in the collection.
    pub async fn build_index(&self, draft: &mut Draft, index: &Index, strictness: Strictness) -> Result<Index> {
        let (mut tree, mut entries, mut parts) =
            (draft.create_tree(), Entries::new(self, index, strictness), Vec::new());
        let unique = Some(index).filter(|index| index.unique && strictness == Strictness::Strict);
        while let Some(mut batch) = entries.next_batch(draft).await? {
            // A batch changes every page of its tree, so one that had outgrown memory would be stored again for each.
            if !draft.is_cheap_to_change(tree) {
                parts.push(std::mem::replace(&mut tree, draft.create_tree()));
            }
            while let Some((entry, _)) = batch.pop() {
                self.add_entry(draft, unique, tree, entry).await?;
            }
        }
        if !parts.is_empty() {
            parts.push(std::mem::replace(&mut tree, draft.create_tree()));
            let mut merge = Merge::of(draft, &parts).await?;
            while let Some(entry) = merge.next(draft).await? {
                self.add_entry(draft, unique, tree, &entry).await?;
            }
            parts.into_iter().for_each(|part| draft.drop_tree(part));
        }
        Ok(Index { tree, multikey: entries.multikey, unindexed: entries.unindexed, ..index.clone() })
    }

    async fn add_entry(&self, draft: &mut Draft, unique: Option<&Index>, tree: TreeId, entry: &[u8]) -> Result<()> {
        let key = &entry[..entry.len().saturating_sub(RecordId::LEN)];
        if let Some(index) = unique
            && draft.has_prefix(tree, key).await?
            && let Some(record) = draft.get(self.tree, &RecordId::ending(entry).0).await?
        {
            return Err(index.duplicate(self, Record::read(record.value()).doc, key));
        }
        draft.put(tree, entry, &[]).await?;
        draft.pace(1).await
    }

    /// What is wrong with an index, if anything.
    pub async fn check_index(&self, view: &View, index: &Index) -> Result<Option<String>> {
        let (mut entries, mut found, mut missing) = (Entries::new(self, index, Strictness::Lenient), 0, 0);
        while let Some(mut batch) = entries.next_batch(view).await? {
            while let Some((entry, _)) = batch.pop() {
                *if view.get(index.tree, entry).await?.is_some() { &mut found } else { &mut missing } += 1;
                view.pace(1).await?;
            }
        }
        let (name, extra) = (&index.name, view.count(index.tree).saturating_sub(found));
        Ok(if missing > 0 || extra > 0 {
            Some(format!("index '{name}' lacks {missing} entries and has {extra} too many"))
        } else if entries.unindexed > index.unindexed {
            Some(format!("index '{name}' cannot hold {} documents", entries.unindexed))
        } else {
            (entries.multikey & !index.multikey != 0).then(|| format!("index '{name}' holds arrays without knowing it"))
        })
    }
}
