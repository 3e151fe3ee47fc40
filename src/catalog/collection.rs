//! One collection's entry in the directory.

use std::rc::Rc;

use super::{Derivation, Index, RecordId, Settings, segments};
use crate::context::Context;
use crate::error::Result;
use crate::store::{TreeId, View};
use crate::value::{Collation, Doc, DocBuf, Fields, Value};
use crate::{bail, error};

const MAX_NAME_BYTES: usize = 255;

/// The only encoding of index keys so far: that of `value::key`.
const KEY_ENCODING: i64 = 1;

#[derive(Clone)]
pub struct Collection {
    /// The name of its database, for messages.
    pub database: Rc<str>,
    pub name: String,
    /// Its documents. A collection that is dropped and made again gets another.
    pub tree: TreeId,
    pub uuid: [u8; 16],
    pub settings: Settings,
    /// The index on `_id` comes first.
    pub indexes: Vec<Index>,
    /// Whether its writes enter the outbox.
    pub is_synced: bool,
}

pub fn check_name(name: &str) -> Result<()> {
    let fault = match name.as_bytes() {
        [] => "it is empty",
        [b'.', ..] => "it starts with a dot",
        bytes if bytes.len() > MAX_NAME_BYTES => "it is longer than 255 bytes",
        bytes if bytes.iter().any(|byte| matches!(byte, b'$' | 0)) => "it holds a $ or a zero byte",
        _ => return Ok(()),
    };
    bail!(InvalidNamespace, "{} cannot name a collection: {fault}", Value::String(name))
}

pub fn check_writable_name(name: &str) -> Result<()> {
    if name.starts_with("system.") {
        bail!(InvalidNamespace, "cannot write to '{name}': names that start with 'system.' are reserved");
    }
    check_name(name)
}

impl Collection {
    pub fn is_view(&self) -> bool {
        self.settings.derivation.is_some()
    }

    /// As listings and change events name it.
    pub fn kind(&self) -> &'static str {
        if self.is_view() { "view" } else { "collection" }
    }

    pub fn refuse_view(&self) -> Result<()> {
        let Some(Derivation { source, .. }) = &self.settings.derivation else { return Ok(()) };
        bail!(CommandNotSupportedOnView, "'{}' is a view on '{source}', not a collection", self.name)
    }

    /// Including documents that have expired but are not yet deleted.
    pub fn count(&self, view: &View) -> u64 {
        view.count(self.tree)
    }

    pub(super) fn record_bytes(&self, view: &View) -> u64 {
        view.bytes(self.tree).saturating_sub(self.count(view) * RecordId::LEN as u64)
    }

    /// The size of all documents as BSON.
    pub async fn size(&self, view: &View) -> Result<u64> {
        Ok(self.record_bytes(view).saturating_add_signed(segments::outside_bytes(view, self.tree).await?))
    }

    /// Whether both have the same options and indexes.
    pub fn is_defined_like(&self, other: &Collection) -> bool {
        self.settings.options == other.settings.options
            && self.indexes.iter().map(|index| &index.spec).eq(other.indexes.iter().map(|index| &index.spec))
    }

    pub fn uuid(&self) -> Value<'_> {
        Value::Binary { subtype: 4, bytes: &self.uuid }
    }

    pub(super) fn encode(&self) -> DocBuf {
        DocBuf::build(|entry| {
            entry.field("tree", i64::from(self.tree.0)).field("uuid", self.uuid());
            entry.field("options", self.settings.options.as_doc()).begin_array("indexes");
            for index in &self.indexes {
                entry.begin_doc("").field("tree", i64::from(index.tree.0)).field("keyEncoding", KEY_ENCODING);
                entry.field("multikey", i64::from(index.multikey)).field("spec", index.spec.as_doc());
                if index.unindexed > 0 {
                    entry.field("unindexed", index.unindexed);
                }
                entry.end();
            }
            entry.end();
            if self.is_synced {
                entry.field("synced", true);
            }
        })
    }

    pub(super) fn decode(database: &Rc<str>, name: &str, entry: &[u8], context: &Context) -> Result<Collection> {
        let entry = Fields::new(Doc::checked(entry)?, "collection");
        let number = |fields: Fields, name| fields.need(name, Fields::integer).map(|number| number as u32);
        // A stored specification names its collation unless that is binary. Errors are deferred because what an older
        // release accepted may hold a constant or a pattern that now fails, and that must not lock the data away.
        let context = Context { collation: Collation::BINARY, defers_errors: true, is_stored: true, ..context.clone() };
        let mut indexes = Vec::new();
        for index in entry.need("indexes", Fields::docs)? {
            let index = Fields::new(index, "index");
            if index.integer("keyEncoding")? != Some(KEY_ENCODING) {
                bail!(UnsupportedFormat, "an index of '{name}' was made by a newer satcheldb. Upgrade");
            }
            let (tree, multikey) = (TreeId(number(index, "tree")?), number(index, "multikey")?);
            let unindexed = index.count("unindexed")?.unwrap_or(0);
            indexes.push(Index {
                tree,
                multikey,
                unindexed,
                ..Index::parse(index.need("spec", Fields::doc)?, &context)?
            });
        }
        let uuid = match entry.get("uuid") {
            Some(Value::Binary { bytes, .. }) if !indexes.is_empty() => bytes.try_into().ok(),
            _ => None,
        };
        Ok(Collection {
            database: database.clone(),
            name: name.into(),
            tree: TreeId(number(entry, "tree")?),
            uuid: uuid.ok_or_else(|| error!(DataCorruption, "stored data is damaged: the entry of '{name}'"))?,
            settings: Settings::parse(Fields::new(entry.need("options", Fields::doc)?, "options"), &context)?,
            indexes,
            is_synced: entry.flag("synced")?,
        })
    }
}
