//! `$out` and `$merge`. The pipeline reads the database as it was before them, and all their writes are one commit.

use std::rc::Rc;

use super::aggregate::{Aggregation, batching, parse};
use super::call::Call;
use super::cursors::{Listed, first_batch};
use super::statements::{compile_update, fetch, find_target, update_one, with_id};
use crate::catalog::{Collection, CollectionWriter, Index, Strictness, check_writable_name};
use crate::context::Context;
use crate::error::{Code, Result};
use crate::expr::{Arena, Expr, Meta, check_variable_name, field_path, named, present, set_variable, wrong};
use crate::plan::{Flow, Query};
use crate::query::Filter;
use crate::store::{Draft, View};
use crate::update::Update;
use crate::value::{Doc, DocBuf, Fields, Path, Value, ValueBuf, Writer};
use crate::{bail, error};

/// How much of the results is held between turns of reading and writing.
const BATCH_BYTES: usize = 256 << 10;

pub async fn write(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (batching, before) = (batching(call)?, View::clone(draft));
    let Aggregation { mut run, context, source, output } = parse(call, &before).await?;
    let (merge, collection) = match output.unwrap_or(("$out", Value::Null)) {
        ("$out", spec) => (None, emptied(call, draft, target(call, spec, 16990)?).await?),
        (_, spec) => {
            let mut merge = Merge::parse(call, spec, context)?;
            let collection = call.collection_to_write(draft, merge.into).await?;
            merge.has_sparse_index = merge.key_index(&collection)?.sparse;
            (Some(merge), collection)
        }
    };
    let mut writer = call.writer(draft, collection).await?;
    let (mut has_ended, mut duplicate) = (false, None);
    while !has_ended {
        let (mut batch, mut metas) = (Writer::array(), Vec::new());
        let mut add = |doc: Doc, meta: &Meta| {
            metas.push(*meta);
            Ok(if batch.item(doc).size() < BATCH_BYTES { Flow::More } else { Flow::Enough })
        };
        has_ended = run.each_with_meta(call.env(&before), &mut add).await?;
        for (doc, meta) in batch.finish().as_doc().values().filter_map(|doc| doc.as_doc()).zip(&metas) {
            match store(call, &mut writer, merge.as_ref(), doc, meta).await {
                Err(error)
                    if error.code() == Code::DuplicateKey
                        && merge.as_ref().is_some_and(Merge::reports_duplicates_last) =>
                {
                    _ = duplicate.get_or_insert(error)
                }
                outcome => outcome?,
            }
            writer.draft.pace(1).await?;
        }
        duplicate.take().map_or(Ok(()), Err)?;
    }
    call.arm_expiry(writer.draft, &writer.collection).await?;
    first_batch(call, &before, source, Listed::boxed(Vec::new()), batching).await
}

async fn store(
    call: &Call<'_>,
    writer: &mut CollectionWriter<'_>,
    merge: Option<&Merge<'_>>,
    doc: Doc<'_>,
    meta: &Meta,
) -> Result<()> {
    if let Some(merge) = merge
        && !Box::pin(merge.apply(call, writer, doc, meta)).await?
    {
        return Ok(());
    }
    writer.insert(Doc::trusted(&with_id(call, doc)?)).await
}

/// A name, or `{ db, coll }` with this database's name.
fn target<'a>(call: &Call, spec: Value<'a>, code: i32) -> Result<&'a str> {
    let name = match spec {
        Value::String(name) => name,
        Value::Doc(fields) => {
            let fields = Fields::new(fields, "an output collection").allow(&[&["db", "coll"]])?;
            if let Some(other) = fields.string("db")?.filter(|db| *db != call.engine.name) {
                bail!(NotImplemented, "a pipeline can write only to its own database, not to '{other}'");
            }
            fields.need("coll", Fields::string)?
        }
        _ => return Err(wrong(code, "$out or $merge", "the name of a collection", Some(spec))),
    };
    check_writable_name(name).map(|()| name)
}

/// A new collection in place of the old one, with its options and indexes.
async fn emptied(call: &Call<'_>, draft: &mut Draft, name: &str) -> Result<Rc<Collection>> {
    let Some(old) = call.collection(draft, name).await? else {
        return call.collection_to_write(draft, name).await;
    };
    if old.settings.capped.is_some() {
        bail!(Location(17152), "$out cannot replace the capped collection '{name}'");
    }
    Collection::drop(&old, draft).await?;
    let mut new = Collection::clone(&*call.engine.catalog.create(draft, name, old.settings.clone()).await?);
    for index in &old.indexes[1..] {
        new.indexes.push(new.build_index(draft, index, Strictness::Strict).await?);
    }
    new.save(draft).await
}

struct Merge<'a> {
    into: &'a str,
    on: Vec<Path>,
    /// A sparse index on the `on` fields does not make a missing key unique.
    has_sparse_index: bool,
    /// A mode's name, or a pipeline.
    when_matched: Value<'a>,
    when_not_matched: &'a str,
    variables: Vec<(&'a str, Expr)>,
    context: Context,
}

impl<'a> Merge<'a> {
    fn parse(call: &Call, spec: Value<'a>, context: Context) -> Result<Merge<'a>> {
        let parts = match spec {
            Value::String(_) => vec![Some(spec), None, None],
            _ => named("$merge", spec, "into on? whenMatched? whenNotMatched? let?", &[14, 40415, 40414])?,
        };
        let options = Fields::new(spec.as_doc().unwrap_or(Doc::EMPTY), "$merge");
        let names = match parts[1].unwrap_or("_id".into()) {
            Value::Array(names) if !names.is_empty() => names.values().collect(),
            single => vec![single],
        };
        let path =
            |name: Value| field_path(name.as_str().ok_or_else(|| wrong(51186, "$merge", "names as 'on'", parts[1]))?);
        let when_matched = match parts[2] {
            Some(pipeline @ Value::Array(_)) => pipeline,
            _ => options.word("whenMatched", &["merge", "replace", "keepExisting", "fail"])?.unwrap_or("merge").into(),
        };
        let when_not_matched = options.word("whenNotMatched", &["insert", "discard", "fail"])?.unwrap_or("insert");
        if matches!(when_matched.as_str(), Some("keepExisting" | "fail")) && when_not_matched != "insert" {
            bail!(Location(51181), "$merge with whenMatched: {when_matched} needs whenNotMatched: \"insert\"");
        }
        let mut variables = vec![("new", Expr::compile("$$ROOT".into(), &context)?)];
        for variable in options.doc("let")?.unwrap_or(Doc::EMPTY) {
            if when_matched.as_str().is_some() {
                bail!(Location(51199), "the 'let' of $merge is only for a pipeline as whenMatched");
            }
            check_variable_name(variable.name)?;
            variables.push((variable.name, Expr::compile(variable.value(), &context)?));
        }
        let (into, on) = (parts[0].unwrap_or(Value::Null), names.into_iter().map(path).collect::<Result<_>>()?);
        let merge = Merge {
            into: target(call, into, 51178)?,
            on,
            has_sparse_index: false,
            when_matched,
            when_not_matched,
            variables,
            context,
        };
        merge.update(call, None, &Meta::NONE).map(|_| merge)
    }

    /// In these modes the server inserts a whole batch first, and then looks into the duplicates.
    fn reports_duplicates_last(&self) -> bool {
        self.when_not_matched == "insert" && self.when_matched.as_str().is_some_and(|mode| mode != "fail")
    }

    /// The unique index on the `on` fields, and one that is not sparse if there are several.
    fn key_index<'c>(&self, collection: &'c Collection) -> Result<&'c Index> {
        let is_on = |name: &str| self.on.iter().any(|path| path.as_str() == name);
        let fitting = collection.indexes.iter().filter(|index| {
            let has_fields =
                index.key().iter().count() == self.on.len() && index.key().iter().all(|key| is_on(key.name));
            let collates = index.collation == self.context.collation;
            has_fields && (index.is_id || index.unique && index.partial.is_none() && collates)
        });
        fitting.min_by_key(|index| index.sparse).ok_or_else(|| {
            error!(Location(51183), "$merge needs a unique index on exactly its 'on' fields in '{}'", self.into)
        })
    }

    /// The value of one `on` field, which must identify a single document.
    fn key_value<'d>(&self, doc: Doc<'d>, path: &Path) -> Result<Option<Value<'d>>> {
        let mut value = Some(Value::Doc(doc));
        for part in path.parts() {
            value = value.and_then(|parent| parent.as_doc()?.get(&part.name));
            if let Some(found @ (Value::Array(_) | Value::Undefined)) = value {
                bail!(
                    Location(51185),
                    "$merge needs one value in its 'on' field '{path}', but '{}' is {found}",
                    part.name
                );
            }
        }
        if self.has_sparse_index && present(value).is_none() {
            bail!(
                Location(51132),
                "the 'on' field '{path}' of $merge has a sparse index, so it cannot be null or missing"
            );
        }
        Ok(value)
    }

    /// What a match is updated with. Without a document, this only checks the pipeline.
    fn update(&self, call: &Call, doc: Option<Doc>, meta: &Meta) -> Result<Option<Update>> {
        let mut context = self.context.clone();
        let spec = match (self.when_matched, doc) {
            (Value::Array(_), _) => {
                for (name, expr) in &self.variables {
                    let arena = Arena::new();
                    let value = doc.map(|doc| expr.evaluate(doc, meta, &arena)).transpose()?;
                    set_variable(&mut context, name, value.flatten());
                }
                ValueBuf::new(self.when_matched)
            }
            (Value::String("replace"), Some(doc)) => ValueBuf::new(doc.into()),
            (Value::String("merge"), Some(doc)) => {
                ValueBuf::new(DocBuf::build(|update| _ = update.field("$set", doc)).as_doc().into())
            }
            _ => return Ok(None),
        };
        compile_update(call, spec.value(), None, &context).map(Some)
    }

    /// Updates the match, if there is one. Says whether `doc` is to be inserted.
    async fn apply(
        &self,
        call: &Call<'_>,
        writer: &mut CollectionWriter<'_>,
        doc: Doc<'_>,
        meta: &Meta,
    ) -> Result<bool> {
        let mut filter = Writer::new();
        for path in &self.on {
            match (self.key_value(doc, path)?, path.as_str()) {
                // It will be given a new `_id`, which nothing matches.
                (None, "_id") => _ = filter.begin_doc("_id").begin_array("$in").end().end(),
                (value, name) => _ = filter.begin_doc(name).field("$eq", present(value).unwrap_or(Value::Null)).end(),
            }
        }
        let collation = if self.on.len() == 1 && self.on[0].as_str() == "_id" {
            writer.collection.settings.collation
        } else {
            self.context.collation
        };
        let filter = Filter::compile(filter.finish().as_doc(), &Context { collation, ..self.context.clone() })?;
        let query = Query { limit: Some(1), ..Query::new(filter, collation) };
        let Some((id, _)) = find_target(call, writer, &query).await? else {
            if self.when_not_matched == "fail" {
                bail!(Location(13113), "$merge found no match in '{}' for {doc}", self.into);
            }
            return Ok(self.when_not_matched == "insert");
        };
        if let Some(update) = self.update(call, Some(doc), meta)? {
            let old = fetch(writer.draft, &writer.collection, id).await?;
            update_one(writer, id, &old, &update, &query).await?;
        }
        // The unique index then refuses it.
        Ok(self.when_matched.as_str() == Some("fail"))
    }
}
