//! Commands on whole collections: create, drop, rename, modify and list.

use super::call::Call;
use super::cursors::{Batching, Listed, first_batch};
use super::options::GENERIC_FIELDS;
use super::{derived, indexes, profile};
use crate::catalog::{Collection, Settings, check_writable_name, history};
use crate::error::Result;
use crate::query::Filter;
use crate::store::{Draft, View};
use crate::value::{Doc, DocBuf, Fields, Value, Writer, overlay};
use crate::{bail, error};

/// Options of the server's `create` that we refuse, and what to use instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("autoIndexId", "every collection has an index on _id"),
    ("timeseries", "use an ordinary collection with an index on the time"),
    ("expireAfterSeconds", "create a TTL index"),
    ("encryptedFields", "open the database with a passphrase"),
];

/// The profiler's collection may be made and dropped, to set its size, but not written.
fn managed_target<'a>(call: &Call<'a>) -> Result<&'a str> {
    call.target().and_then(|name| if name == profile::COLLECTION { Ok(name) } else { call.writable_target() })
}

pub async fn create(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    if let Some((option, instead)) = UNSUPPORTED.iter().find(|(option, _)| call.fields.get(option).is_some()) {
        bail!(InvalidOptions, "the collection option '{option}' is not supported: {instead}");
    }
    let fields = call.fields.allow(&[Settings::OPTIONS, GENERIC_FIELDS])?;
    let (name, settings) = (managed_target(call)?, Settings::parse(fields, &call.context)?);
    if settings.derivation.is_some() {
        check_writable_name(name)?;
    }
    match call.collection_or_view(draft, name).await? {
        None => {
            derived::check(call, draft, name, &settings).await?;
            call.engine.catalog.create(draft, name, settings).await?;
        }
        Some(existing) if existing.settings.options == settings.options => {}
        Some(existing) => {
            let options = existing.settings.options.as_doc();
            bail!(NamespaceExists, "the {} '{name}' already exists with other options: {options}", existing.kind());
        }
    }
    Ok(Writer::new())
}

pub async fn drop(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    let mut reply = Writer::new();
    if let Some(collection) = call.collection_or_view(draft, managed_target(call)?).await? {
        Collection::drop(&collection, draft).await?;
        if !collection.is_view() {
            reply.field("nIndexesWas", collection.indexes.len());
        }
        reply.field("ns", call.namespace(&collection.name).as_str());
    }
    Ok(reply)
}

pub async fn drop_database(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    for collection in call.engine.catalog.all(draft).await? {
        Collection::drop(&collection, draft).await?;
        draft.pace(8).await?;
    }
    history::record(draft, "dropDatabase", None, None, &|_| {}).await?;
    Ok(Writer::new())
}

pub async fn rename(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let fields = call.allow(&["to", "dropTarget"])?;
    let local_name = |field| -> Result<&str> {
        let namespace = fields.need(field, Fields::string)?;
        let name = namespace.strip_prefix(&call.namespace(""));
        let name =
            name.ok_or_else(|| error!(InvalidNamespace, "'{namespace}' must start with '{}'", call.namespace("")))?;
        check_writable_name(name).map(|()| name)
    };
    let (from, to) = (local_name(call.name)?, local_name("to")?);
    let collection = call.existing_collection(draft, from).await?;
    if from == to {
        bail!(IllegalOperation, "cannot rename '{from}' to itself");
    }
    let replaced = call.collection_or_view(draft, to).await?;
    if replaced.as_ref().is_some_and(|replaced| replaced.is_view()) {
        bail!(NamespaceExists, "the view '{to}' exists; drop it first");
    } else if replaced.is_some() && !fields.loose_flag("dropTarget")? {
        bail!(NamespaceExists, "the collection '{to}' exists; pass dropTarget to replace it");
    }
    collection.rename(draft, to, replaced.as_deref()).await?;
    Ok(Writer::new())
}

pub async fn modify(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    const SAME: [&str; 6] =
        ["validator", "validationLevel", "validationAction", "changeStreamPreAndPostImages", "viewOn", "pipeline"];
    let fields = call.fields.allow(&[&SAME, &["index", "cappedSize", "cappedMax"], GENERIC_FIELDS])?;
    let name = call.writable_target()?;
    let mut collection =
        Collection::clone(&*call.collection_or_view(draft, name).await?.ok_or_else(|| call.not_found(name))?);
    let misplaced = if collection.is_view() { "index" } else { "viewOn" };
    if fields.get(misplaced).is_some() {
        bail!(InvalidOptions, "the {} '{name}' cannot have the option '{misplaced}'", collection.kind());
    }
    let options = collection.settings.options.as_doc();
    let mut changes: Vec<_> = SAME.into_iter().filter_map(|name| Some((name, fields.get(name)?))).collect();
    if changes.iter().any(|(name, _)| name.starts_with("valid")) {
        let defaults = [("validationLevel", Value::String("strict")), ("validationAction", Value::String("error"))];
        changes.extend(defaults.into_iter().filter(|(name, _)| options.get(name).or(fields.get(name)).is_none()));
    }
    for (given, option) in [("cappedSize", "size"), ("cappedMax", "max")] {
        if fields.get(given).is_some() && collection.settings.capped.is_none() {
            bail!(InvalidOptions, "'{given}' needs a capped collection, and '{}' is not one", collection.name);
        }
        changes.extend(fields.get(given).map(|value| (option, value)));
    }
    collection.settings = Settings::parse(Fields::new(overlay(options, &changes).as_doc(), "collMod"), &call.context)?;
    derived::check(call, draft, name, &collection.settings).await?;
    let mut reply = Writer::new();
    if let Some(change) = fields.doc("index")? {
        indexes::modify(call, draft, &mut collection, change, &mut reply).await?;
    }
    let details = |event: &mut Writer| {
        event.begin_doc("operationDescription");
        fields
            .doc
            .iter()
            .skip(1)
            .filter(|field| !GENERIC_FIELDS.contains(&field.name))
            .for_each(|field| _ = event.element(field));
        event.end();
    };
    history::record(draft, "modify", Some(&collection), None, &details).await?;
    let collection = collection.save(draft).await?;
    call.arm_expiry(draft, &collection).await.map(|()| reply)
}

pub async fn list(call: &Call<'_>, view: &View) -> Result<Writer> {
    let fields = call.allow(&["filter", "nameOnly", "authorizedCollections", "cursor"])?;
    let filter = Filter::compile(fields.doc("filter")?.unwrap_or(Doc::EMPTY), &call.context)?;
    let (is_brief, mut listed) = (fields.loose_flag("nameOnly")?, Vec::new());
    for collection in call.engine.catalog.all(view).await? {
        let description = DocBuf::build(|out| {
            out.field("name", collection.name.as_str()).field("type", collection.kind());
            if !is_brief {
                describe(&collection, out);
            }
        });
        if filter.matches(description.as_doc())? {
            listed.push(description);
        }
    }
    first_batch(call, view, "$cmd.listCollections", Listed::boxed(listed), Batching::parse(fields)?).await
}

fn describe(collection: &Collection, out: &mut Writer) {
    let Settings { options, clustered_by, .. } = &collection.settings;
    out.field("options", options.as_doc()).begin_doc("info").field("readOnly", collection.is_view());
    if !collection.is_view() {
        out.field("uuid", collection.uuid());
    }
    out.end();
    if !collection.is_view() && clustered_by.is_none() {
        out.field("idIndex", collection.indexes[0].spec.as_doc());
    }
}
