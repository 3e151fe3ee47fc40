//! Commands on whole collections: create, drop, rename, modify and list.

use super::call::Call;
use super::cursors::{Batching, Listed, first_batch};
use super::options::GENERIC_FIELDS;
use super::{indexes, profile};
use crate::catalog::{Collection, Settings, check_writable_name, history};
use crate::error::Result;
use crate::query::Filter;
use crate::store::{Draft, View};
use crate::value::{Doc, DocBuf, Fields, Value, Writer, overlay};
use crate::{bail, error};

/// Options of the server's `create` that we refuse, and what to use instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("autoIndexId", "every collection has an index on _id"),
    ("viewOn", "run the pipeline with aggregate"),
    ("timeseries", "use an ordinary collection with an index on the time"),
    ("expireAfterSeconds", "create a TTL index"),
    ("clusteredIndex", "use an ordinary collection"),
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
    match call.collection(draft, name).await? {
        None => _ = call.engine.catalog.create(draft, name, settings).await?,
        Some(existing) if existing.settings.options == settings.options => {}
        Some(existing) => {
            let options = existing.settings.options.as_doc();
            bail!(NamespaceExists, "the collection '{name}' already exists with other options: {options}");
        }
    }
    Ok(Writer::new())
}

pub async fn drop(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    let mut reply = Writer::new();
    if let Some(collection) = call.collection(draft, managed_target(call)?).await? {
        Collection::drop(&collection, draft).await?;
        reply.field("nIndexesWas", collection.indexes.len()).field("ns", call.namespace(&collection.name).as_str());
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
    let replaced = call.collection(draft, to).await?;
    if replaced.is_some() && !fields.loose_flag("dropTarget")? {
        bail!(NamespaceExists, "the collection '{to}' exists; pass dropTarget to replace it");
    }
    collection.rename(draft, to, replaced.as_deref()).await?;
    Ok(Writer::new())
}

pub async fn modify(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    const SAME: [&str; 4] = ["validator", "validationLevel", "validationAction", "changeStreamPreAndPostImages"];
    let fields = call.fields.allow(&[&SAME, &["index", "cappedSize", "cappedMax"], GENERIC_FIELDS])?;
    let mut collection = Collection::clone(&*call.existing_collection(draft, call.writable_target()?).await?);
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
            out.field("name", collection.name.as_str()).field("type", "collection");
            if !is_brief {
                out.field("options", collection.settings.options.as_doc());
                out.begin_doc("info").field("readOnly", false).field("uuid", collection.uuid()).end();
                out.field("idIndex", collection.indexes[0].spec.as_doc());
            }
        });
        if filter.matches(description.as_doc())? {
            listed.push(description);
        }
    }
    first_batch(call, view, "$cmd.listCollections", Listed::boxed(listed), Batching::parse(fields)?).await
}
