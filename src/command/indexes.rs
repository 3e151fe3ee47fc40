//! Commands on indexes: create, drop, rebuild, modify and list.

use std::rc::Rc;

use super::call::Call;
use super::cursors::{Batching, Listed, first_batch};
use super::sync::forget_checkpoint;
use crate::catalog::{Collection, CollectionWriter, ID_INDEX, Index, Record, RecordId, Strictness, history};
use crate::context::Context;
use crate::error::Result;
use crate::store::{Draft, Scan, View};
use crate::value::{Collation, Doc, Fields, Value, Writer, overlay};
use crate::{bail, error};

const MAX_INDEXES: usize = 64;

pub async fn create(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (name, specs) =
        (call.writable_target()?, call.allow(&["indexes", "replace", "lenient"])?.need("indexes", Fields::docs)?);
    if specs.is_empty() {
        bail!(BadValue, "createIndexes needs at least one index");
    }
    let existed = call.collection(draft, name).await?.is_some();
    let mut collection = call.collection_to_write(draft, name).await?;
    let before = collection.indexes.len();
    if call.fields.flag("replace")? {
        collection = drop_clashing(call, draft, collection, &specs).await?;
    }
    let collection = ensure(call, draft, collection, &specs).await?;
    let mut reply = Writer::new();
    reply.field("numIndexesBefore", before).field("numIndexesAfter", collection.indexes.len());
    reply.field("createdCollectionAutomatically", !existed);
    call.arm_expiry(draft, &collection).await.map(|()| reply)
}

/// For declared indexes: drops those that are earlier definitions of `specs`, so that they can be built anew.
async fn drop_clashing(
    call: &Call<'_>,
    draft: &mut Draft,
    collection: Rc<Collection>,
    specs: &[Doc<'_>],
) -> Result<Rc<Collection>> {
    let context = Context { collation: collection.settings.collation, ..call.context.clone() };
    let mut clashing = Vec::new();
    for spec in specs {
        let index = Index::parse(*spec, &context)?;
        for (position, old) in collection.indexes.iter().enumerate().skip(1) {
            let is_rehidden = old.name == index.name && old.hidden != index.hidden && spec.get("hidden").is_some();
            if is_rehidden || already_exists(&index, std::slice::from_ref(old)).is_err() {
                clashing.push(position);
            }
        }
    }
    remove(draft, collection, &clashing).await
}

/// Drops the indexes at these positions.
async fn remove(draft: &mut Draft, collection: Rc<Collection>, positions: &[usize]) -> Result<Rc<Collection>> {
    if positions.is_empty() {
        return Ok(collection);
    }
    let mut collection = Collection::clone(&collection);
    for position in (0..collection.indexes.len()).rev().filter(|position| positions.contains(position)) {
        let index = collection.indexes.remove(position);
        draft.drop_tree(index.tree);
        recall_expired(draft, &collection, &index).await?;
        record(draft, "dropIndexes", &collection, &index).await?;
    }
    collection.save(draft).await
}

/// When a TTL index goes or changes, the server may still have documents that it removed here.
async fn recall_expired(draft: &mut Draft, collection: &Collection, index: &Index) -> Result<()> {
    if collection.is_synced && index.expire_after_millis.is_some() { forget_checkpoint(draft).await } else { Ok(()) }
}

/// Builds those of `specs` that the collection lacks. Asking for one that exists stores nothing.
pub async fn ensure(
    call: &Call<'_>,
    draft: &mut Draft,
    collection: Rc<Collection>,
    specs: &[Doc<'_>],
) -> Result<Rc<Collection>> {
    let context = Context { collation: collection.settings.collation, ..call.context.clone() };
    let mut indexes = collection.indexes.clone();
    for spec in specs {
        let index = Index::parse(*spec, &context)?;
        if !already_exists(&index, &indexes)? {
            if index.is_id {
                bail!(
                    InvalidIndexSpecificationOption,
                    "only a new collection can be clustered, by its option clusteredIndex"
                );
            }
            indexes.push(index);
        }
        if indexes.len() > MAX_INDEXES {
            bail!(CannotCreateIndex, "a collection can have at most {MAX_INDEXES} indexes");
        }
    }
    let added = collection.indexes.len()..indexes.len();
    if added.is_empty() {
        return Ok(collection);
    }
    // Expired documents must not count as duplicates.
    let collection = CollectionWriter::open(draft, collection, context.now).await?.collection;
    // A restore asks for leniency, since its documents may once have come from a server too.
    let is_lenient = collection.is_synced || call.fields.flag("lenient")?;
    let strictness = if is_lenient { Strictness::Lenient } else { Strictness::Strict };
    for index in &mut indexes[added] {
        *index = collection.build_index(draft, index, strictness).await?;
        record(draft, "createIndexes", &collection, index).await?;
    }
    Collection { indexes, ..Collection::clone(&collection) }.save(draft).await
}

async fn record(draft: &mut Draft, operation: &str, collection: &Collection, index: &Index) -> Result<()> {
    let details = |event: &mut Writer| {
        event.begin_doc("operationDescription").begin_array("indexes").item(index.spec.as_doc()).end().end();
    };
    history::record(draft, operation, Some(collection), None, &details).await
}

/// Fails if `index` clashes with one of `existing` without being the same.
fn already_exists(index: &Index, existing: &[Index]) -> Result<bool> {
    if let Some(other) = existing.iter().find(|other| index.is_text() && other.is_text() && other.spec != index.spec) {
        bail!(IndexOptionsConflict, "a collection can have only one text index, and has {}", other.spec.as_doc());
    }
    if index.name == ID_INDEX && existing.iter().any(|other| other.is_id && other.is_equivalent(index)) {
        return Ok(true);
    }
    let same_name = existing.iter().find(|other| other.name == index.name);
    let Some(other) = same_name.or_else(|| existing.iter().find(|other| other.is_equivalent(index))) else {
        return Ok(false);
    };
    let (name, spec) = (&other.name, other.spec.as_doc());
    if !other.is_equivalent(index) {
        bail!(IndexKeySpecsConflict, "an index named '{name}' already exists with another definition: {spec}");
    } else if same_name.is_none() || other.expire_after_millis != index.expire_after_millis {
        bail!(IndexOptionsConflict, "this index already exists with another name or other options: {spec}");
    }
    Ok(true)
}

/// The position of the one index with this name or key pattern.
fn position(collection: &Collection, name_or_key: Value) -> Result<Option<usize>> {
    let mut named = (0..collection.indexes.len()).filter(|&at| collection.indexes[at].is_called(name_or_key));
    match (named.next(), named.next()) {
        (_, Some(_)) => bail!(AmbiguousIndexKeyPattern, "several indexes have the key {name_or_key}; name one"),
        (only, None) => Ok(only),
    }
}

pub async fn drop(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let fields = call.allow(&["index"])?;
    let collection = call.existing_collection(draft, call.writable_target()?).await?;
    let (before, mut doomed) = (collection.indexes.len(), Vec::new());
    match fields.need("index", Fields::any)? {
        Value::String("*") => doomed.extend(1..before),
        one @ (Value::String(_) | Value::Doc(_)) => doomed.extend(position(&collection, one)?),
        Value::Array(names) => {
            for name in names.values() {
                doomed.extend(position(&collection, name)?);
            }
        }
        other => return Err(fields.wrong_type("index", other, "a name, a list of names or a key pattern")),
    }
    if doomed.contains(&0) {
        bail!(InvalidOptions, "cannot drop _id index");
    }
    remove(draft, collection, &doomed).await?;
    let mut reply = Writer::new();
    reply.field("nIndexesWas", before);
    Ok(reply)
}

/// Reads no old index, so it also mends a damaged one.
pub async fn rebuild(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    let old = call.existing_collection(draft, call.writable_target()?).await?;
    let (mut collection, mut reply) = (Collection::clone(&old), Writer::new());
    reply.field("nIndexesWas", old.indexes.len()).field("nIndexes", old.indexes.len()).begin_array("indexes");
    for index in &mut collection.indexes {
        draft.drop_tree(index.tree);
        *index = old.build_index(draft, index, Strictness::Lenient).await?;
        reply.item(index.spec.as_doc());
    }
    reply.end();
    collection.save(draft).await.map(|_| reply)
}

/// The `index` of a `collMod`.
pub async fn modify(
    call: &Call<'_>,
    draft: &mut Draft,
    collection: &mut Collection,
    change: Doc<'_>,
    reply: &mut Writer,
) -> Result<()> {
    const CHANGEABLE: [&str; 4] = ["expireAfterSeconds", "hidden", "unique", "prepareUnique"];
    let fields = Fields::new(change, "collMod.index").allow(&[&CHANGEABLE, &["name", "keyPattern"]])?;
    let mut changes: Vec<_> = CHANGEABLE.into_iter().filter_map(|name| Some((name, fields.get(name)?))).collect();
    let which = fields.get("name").xor(fields.get("keyPattern")).filter(|_| !changes.is_empty());
    let which =
        which.ok_or_else(|| error!(InvalidOptions, "give an index's name or keyPattern, and what to change"))?;
    let position = match position(collection, which)? {
        Some(position) => position,
        // The rest of the `collMod` must still take effect on a new install.
        None if call.is_in_migration() => return Ok(()),
        None => bail!(IndexNotFound, "cannot find index {which}"),
    };
    let old = &collection.indexes[position];
    if old.is_id {
        bail!(BadValue, "the index on _id cannot be changed");
    }
    for (name, value) in &changes {
        if let Some(before) = old.spec.as_doc().get(name) {
            reply.field(&format!("{name}_old"), before);
        }
        reply.field(&format!("{name}_new"), *value);
    }
    match fields.bool("unique")? {
        Some(false) => bail!(BadValue, "an index cannot stop being unique; drop it and create it again"),
        Some(true) if !old.refuses_duplicates => {
            bail!(InvalidOptions, "set prepareUnique before making an index unique")
        }
        Some(true) => changes.push(("prepareUnique", false.into())),
        None => {}
    }
    let context = Context { collation: Collation::BINARY, ..call.context.clone() };
    let spec = overlay(old.spec.as_doc(), &changes);
    let Index { tree, multikey, unindexed, .. } = *old;
    let index = Index { tree, multikey, unindexed, ..Index::parse(spec.as_doc(), &context)? };
    if index.unique && !old.unique && !collection.is_synced {
        refuse_duplicates(draft, collection, old).await?;
    } else if index.expire_after_millis > old.expire_after_millis {
        recall_expired(draft, collection, old).await?;
    }
    collection.indexes[position] = index;
    Ok(())
}

/// Fails with the `_id`s of each set of documents that share a key of `index`, or with the first megabyte of them.
async fn refuse_duplicates(view: &View, collection: &Collection, index: &Index) -> Result<()> {
    let (mut extra, mut scan, mut previous) = (Writer::new(), Scan::all(index.tree), Vec::new());
    let (mut sets, mut is_open) = (0, false);
    extra.begin_array("violations");
    while extra.size() < 1 << 20
        && let Some(run) = scan.next(view).await?
    {
        for (entry, _) in run.entries() {
            let repeats = Index::have_same_key(entry, &previous);
            if repeats {
                if !is_open {
                    sets += 1;
                    extra.begin_doc("").begin_array("ids");
                }
                for entry in &[&previous[..], entry][usize::from(is_open)..] {
                    let record = view.get(collection.tree, &RecordId::ending(entry).0).await?;
                    extra.item(
                        record.as_ref().and_then(|it| Record::read(it.value()).doc.get("_id")).unwrap_or(Value::Null),
                    );
                }
            } else if is_open {
                extra.end().end();
            }
            is_open = repeats;
            entry.clone_into(&mut previous);
        }
        view.pace(run.len()).await?;
    }
    if sets == 0 {
        return Ok(());
    } else if is_open {
        extra.end().end();
    }
    extra.end();
    let error = error!(
        CannotConvertIndexToUnique,
        "cannot make '{}' unique: documents share {sets} of its keys; 'violations' lists them", index.name
    );
    Err(error.with_extra(extra.finish().into_bytes()))
}

pub async fn list(call: &Call<'_>, view: &View) -> Result<Writer> {
    let batching = Batching::parse(call.allow(&["cursor"])?)?;
    let collection = call.existing_collection(view, call.target()?).await?;
    let specs = collection.indexes.iter().map(|index| index.spec.clone()).collect();
    first_batch(call, view, &collection.name, Listed::boxed(specs), batching).await
}
