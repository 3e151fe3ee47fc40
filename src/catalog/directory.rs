//! Finds, makes and drops collections.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Collection, DIRECTORY, Index, Settings, history, segments};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::store::{Draft, Scan, TreeId, View};
use crate::value::{MAX_DOCUMENT_DEPTH, Writer};

/// Past this many, compiled collections are forgotten.
const MAX_REMEMBERED: usize = 1024;

/// The directory is a tree like any other, so a view always has its own. This only saves compiling entries again.
pub struct Catalog {
    database: Rc<str>,
    compiled: RefCell<FxHashMap<String, Compiled>>,
}

struct Compiled {
    entry: Vec<u8>,
    collection: Rc<Collection>,
}

impl Catalog {
    pub fn new(database: &str) -> Catalog {
        Catalog { database: database.into(), compiled: RefCell::default() }
    }

    pub async fn get(&self, view: &View, name: &str) -> Result<Option<Rc<Collection>>> {
        view.get(DIRECTORY, name.as_bytes()).await?.map(|entry| self.compile(view, name, entry.value())).transpose()
    }

    /// In the order of their names.
    pub async fn all(&self, view: &View) -> Result<Vec<Rc<Collection>>> {
        let (mut scan, mut collections) = (Scan::all(DIRECTORY), Vec::new());
        while let Some(run) = scan.next(view).await? {
            for (name, entry) in run.entries() {
                collections.push(self.compile(view, &String::from_utf8_lossy(name), entry)?);
            }
            view.breathe().await?;
        }
        Ok(collections)
    }

    fn compile(&self, view: &View, name: &str, entry: &[u8]) -> Result<Rc<Collection>> {
        let mut compiled = self.compiled.borrow_mut();
        if let Some(known) = compiled.get(name).filter(|known| known.entry == entry) {
            return Ok(known.collection.clone());
        }
        if compiled.len() >= MAX_REMEMBERED {
            compiled.clear();
        }
        let collection = Rc::new(Collection::decode(&self.database, name, entry, &Context::new(view.host().clone()))?);
        // Under an old name it would be taken for the owner of its trees.
        compiled.retain(|_, known| known.collection.tree != collection.tree);
        compiled.insert(name.into(), Compiled { entry: entry.to_vec(), collection: collection.clone() });
        Ok(collection)
    }

    /// The collection whose documents or index a tree holds, among those that were looked up lately.
    pub(super) fn owner(&self, tree: TreeId) -> Option<Rc<Collection>> {
        let owns = |known: &&Compiled| {
            known.collection.tree == tree || known.collection.indexes.iter().any(|index| index.tree == tree)
        };
        self.compiled.borrow().values().find(owns).map(|known| known.collection.clone())
    }

    /// The collection, made with default settings if this is its first write.
    pub async fn get_or_create(&self, draft: &mut Draft, name: &str) -> Result<Rc<Collection>> {
        match self.get(draft, name).await? {
            Some(collection) => collection.refuse_view().map(|()| collection),
            None => Box::pin(self.create(draft, name, Settings::default())).await,
        }
    }

    /// There must be none of this name.
    pub async fn create(&self, draft: &mut Draft, name: &str, settings: Settings) -> Result<Rc<Collection>> {
        let host = draft.host().clone();
        // A version 4 UUID.
        let random = u128::from(host.random()) << 64 | u128::from(host.random());
        let uuid = (random & !(0xF << 76 | 0b11 << 62) | 4 << 76 | 0b10 << 62).to_be_bytes();
        let context = Context { collation: settings.collation, ..Context::new(host) };
        let on_id = Index::on_id(settings.clustered_by.as_deref(), &context)?;
        let tree = draft.create_tree();
        let indexes = vec![Index { tree: draft.create_tree(), ..on_id }];
        let database = self.database.clone();
        let collection = Collection { database, name: name.into(), tree, uuid, settings, indexes, is_synced: false };
        let details = |event: &mut Writer| {
            event
                .field("nsType", collection.kind())
                .field("operationDescription", collection.settings.options.as_doc());
        };
        history::record(draft, "create", Some(&collection), None, &details).await?;
        collection.save(draft).await
    }
}

impl Collection {
    /// Stores a changed copy under its name.
    pub async fn save(self, draft: &mut Draft) -> Result<Rc<Collection>> {
        let entry = self.encode();
        // A listing holds the entry some levels further down, and must stay within the limit for a reply.
        if entry.as_doc().is_deeper_than(MAX_DOCUMENT_DEPTH) {
            bail!(Overflow, "a validator or index of '{}' is nested over {MAX_DOCUMENT_DEPTH} levels deep", self.name);
        }
        draft.put(DIRECTORY, self.name.as_bytes(), entry.as_doc().bytes()).await?;
        Ok(Rc::new(self))
    }

    /// `replaced` is the collection that has the new name now, if one does. It is dropped.
    pub async fn rename(&self, draft: &mut Draft, name: &str, replaced: Option<&Collection>) -> Result<Rc<Collection>> {
        self.check_not_synced()?;
        let details = |event: &mut Writer| {
            event.field("to", name).begin_doc("operationDescription");
            replaced.into_iter().for_each(|replaced| _ = event.field("dropTarget", replaced.uuid()));
            event.end();
        };
        history::record(draft, "rename", Some(self), Some(name), &details).await?;
        if let Some(replaced) = replaced {
            replaced.remove(draft).await?;
        }
        draft.delete(DIRECTORY, self.name.as_bytes()).await?;
        Collection { name: name.into(), ..self.clone() }.save(draft).await
    }

    pub async fn drop(&self, draft: &mut Draft) -> Result<()> {
        history::record(draft, "drop", Some(self), None, &|_| {}).await?;
        self.remove(draft).await
    }

    /// Dropping or renaming could mean either this device or all of them.
    fn check_not_synced(&self) -> Result<()> {
        if self.is_synced {
            bail!(IllegalOperation, "'{}' is synced: delete its documents everywhere, or unsync() it first", self.name);
        }
        Ok(())
    }

    async fn remove(&self, draft: &mut Draft) -> Result<()> {
        self.check_not_synced()?;
        draft.delete(DIRECTORY, self.name.as_bytes()).await?;
        segments::forget(draft, self.tree).await?;
        draft.drop_tree(self.tree);
        self.indexes.iter().for_each(|index| draft.drop_tree(index.tree));
        Ok(())
    }
}
