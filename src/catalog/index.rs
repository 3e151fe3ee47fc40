//! One index: its specification, checked and compiled, and the keys that it gives a document.

use super::{Collection, RecordId, Special, Strictness};
use crate::context::Context;
use crate::error::{Code, Error, Result};
use crate::query::{Filter, KeyKind, KeyPattern, Keys, Test};
use crate::store::{TreeId, View};
use crate::value::{Collation, Doc, DocBuf, Fields, Value, Writer};
use crate::{bail, error};

pub const ID_INDEX: &str = "_id_";

const OPTIONS: &[&str] = &[
    "v",
    "key",
    "name",
    "background",
    "unique",
    "prepareUnique",
    "hidden",
    "partialFilterExpression",
    "sparse",
    "expireAfterSeconds",
    "collation",
    "clustered",
];

#[derive(Clone)]
pub struct Index {
    pub name: String,
    /// As `listIndexes` shows it.
    pub spec: DocBuf,
    pub tree: TreeId,
    pub is_id: bool,
    /// Empty in a special index.
    pub pattern: KeyPattern,
    pub special: Option<Special>,
    /// Bit `n` is set once field `n` has met an array in any document.
    pub multikey: u32,
    /// How many documents from the server it cannot hold. While there are any, only queries that need it use it.
    pub unindexed: u64,
    pub unique: bool,
    /// Also true under `prepareUnique`, where old duplicates may remain.
    pub refuses_duplicates: bool,
    pub sparse: bool,
    pub hidden: bool,
    pub partial: Option<Filter>,
    pub collation: Collation,
    pub expire_after_millis: Option<i64>,
}

impl Index {
    /// `context.collation` is used if the specification names none. The index has no tree yet.
    pub fn parse(spec: Doc, context: &Context) -> Result<Index> {
        let known = [OPTIONS, Special::OPTIONS[0], Special::OPTIONS[1]];
        let fields = Fields::new(spec, "an index").allow_or(&known, Code::InvalidIndexSpecificationOption)?;
        fields.refuse_null("key collation partialFilterExpression")?;
        let is_clustered = fields.flag("clustered")?;
        let key = fields.doc("key")?.ok_or_else(|| error!(FailedToParse, "the index {spec} needs a 'key'"))?;
        let name = fields.string("name")?.ok_or_else(|| error!(FailedToParse, "the index {spec} needs a 'name'"))?;
        let special = Special::parse(key, fields)?;
        let pattern = if special.is_some() { KeyPattern::default() } else { KeyPattern::parse(key)? };
        let is_id =
            matches!(&pattern.fields[..], [only] if only.path.as_str() == "_id" && only.kind != KeyKind::Hashed);
        if is_id {
            let clustering: &[&str] = if is_clustered { &["unique", "clustered"] } else { &[] };
            let known = [&["v", "key", "name", "background", "collation"], clustering];
            fields.allow_or(&known, Code::InvalidIndexSpecificationOption)?;
            if pattern.fields[0].kind != KeyKind::Ascending {
                bail!(BadValue, "the index on _id is {{ _id: 1 }}, which serves both directions");
            }
        } else if is_clustered {
            bail!(CannotCreateIndex, "only _id can be clustered, by the option clusteredIndex of a new collection");
        }
        let name = if is_id && !is_clustered { ID_INDEX } else { name };
        if (name == ID_INDEX && !is_id) || name == "*" {
            bail!(BadValue, "the index name '{name}' is reserved");
        } else if name.is_empty() || name.contains('\0') {
            bail!(CannotCreateIndex, "an index name cannot be empty or hold a zero byte");
        }
        let collation = fields.doc("collation")?.map_or(Ok(context.collation), Collation::parse)?;
        let key = match &special {
            Some(Special::Text(_)) if collation != Collation::BINARY => {
                bail!(CannotCreateIndex, "a text index has no collation; give it collation: {{ locale: \"simple\" }}")
            }
            Some(Special::Text(text)) => text.key.as_doc(),
            _ => key,
        };
        let (unique, sparse) = (is_id || fields.loose_flag("unique")?, fields.loose_flag("sparse")?);
        let refuses_duplicates = unique || fields.loose_flag("prepareUnique")?;
        if refuses_duplicates && pattern.fields.iter().any(|field| field.kind == KeyKind::Hashed) {
            bail!(Location(16764), "a hashed index cannot be unique; use an ascending one");
        }
        let context = Context { collation, variables: None, ..context.clone() };
        let partial = fields.doc("partialFilterExpression")?.map(|rule| Filter::compile(rule, &context)).transpose()?;
        if let Some(partial) = &partial {
            if sparse {
                bail!(CannotCreateIndex, "an index cannot be both sparse and partial");
            }
            partial.check_partial()?;
        }
        let seconds = parse_lifetime(fields, &pattern)?;
        Ok(Index {
            name: name.into(),
            spec: describe(fields, key, name, seconds, collation, special.as_ref())?,
            tree: TreeId(0),
            is_id,
            pattern,
            special,
            multikey: 0,
            unindexed: 0,
            unique,
            refuses_duplicates,
            sparse,
            hidden: fields.loose_flag("hidden")?,
            partial,
            collation,
            expire_after_millis: seconds.map(|seconds| i64::from(seconds) * 1000),
        })
    }

    /// `clustered_by` is as in the collection's settings.
    pub(super) fn on_id(clustered_by: Option<&str>, context: &Context) -> Result<Index> {
        let spec = DocBuf::build(|spec| {
            spec.begin_doc("key").field("_id", 1).end().field("name", clustered_by.unwrap_or(ID_INDEX));
            if clustered_by.is_some() {
                spec.field("unique", true).field("clustered", true);
            }
        });
        Index::parse(spec.as_doc(), context)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.special, Some(Special::Text(_)))
    }

    pub fn key(&self) -> Doc<'_> {
        self.spec.as_doc().get("key").and_then(|key| key.as_doc()).unwrap_or(Doc::EMPTY)
    }

    /// Whether a hint or a command means this index by this name or key pattern.
    pub fn is_called(&self, name_or_key: Value) -> bool {
        match name_or_key {
            Value::String(name) => name == self.name,
            key => crate::value::equal(key, self.key().into(), Collation::BINARY),
        }
    }

    /// Whether two indexes would hold and refuse the same entries.
    pub fn is_equivalent(&self, other: &Index) -> bool {
        let covers = |a: &Index, b: &Index| match (&a.partial, &b.partial) {
            (Some(a), Some(b)) => a.implies(b),
            (a, b) => a.is_none() && b.is_none(),
        };
        self.is_called(other.key().into())
            && (self.unique, self.sparse, self.collation) == (other.unique, other.sparse, other.collation)
            && covers(self, other)
            && covers(other, self)
    }

    /// Whether two entries of an index differ only in their record ids.
    pub fn have_same_key(entry: &[u8], other: &[u8]) -> bool {
        entry.len() == other.len() && other.starts_with(&entry[..entry.len().saturating_sub(RecordId::LEN)])
    }

    /// Replaces `keys` with those of `doc`. Gives false if it cannot hold that, which is an error unless lenient.
    #[inline]
    pub fn write_keys(&self, doc: Doc, keys: &mut Keys, strictness: Strictness) -> Result<bool> {
        keys.clear();
        let outcome = match self.partial.as_ref().map_or(Ok(true), |partial| partial.matches(doc)) {
            Ok(true) => self.write_unfiltered_keys(doc, keys),
            left_out => left_out.map(drop),
        };
        match outcome {
            Ok(()) => Ok(true),
            Err(error) if strictness == Strictness::Strict || error.is_fatal() => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// After an error, `keys` has those that can be had regardless.
    #[inline]
    fn write_unfiltered_keys(&self, doc: Doc, keys: &mut Keys) -> Result<()> {
        let outcome = match &self.special {
            Some(special) => special.write_keys(doc, keys),
            None => self.pattern.write_keys(doc, self.sparse, self.collation, keys),
        };
        outcome.inspect_err(|_| keys.clear())?;
        match &self.special {
            // Text in an unknown language has the keys of the default one, so that a search still finds it.
            Some(Special::Text(text)) => text.check_languages(doc),
            _ => Ok(()),
        }
    }

    /// Whether a regular expression decides which documents are in it. An earlier release, which used the browser's
    /// engine, may have decided otherwise, so only [`Index::write_stored_keys`] knows what it holds.
    pub(super) fn depends_on_regex(&self) -> bool {
        let has_regex = &mut |part: &Filter| match part {
            Filter::Field(condition) => matches!(&condition.test, Test::In(list) if !list.patterns.is_empty()),
            _ => false,
        };
        self.partial.as_ref().is_some_and(|partial| partial.contains(has_regex))
    }

    /// Like a lenient [`Index::write_keys`], with the keys that the tree holds whatever the partial filter says.
    pub(super) async fn write_stored_keys(
        &self,
        view: &View,
        id: RecordId,
        doc: Doc<'_>,
        keys: &mut Keys,
    ) -> Result<bool> {
        let is_held = match self.write_unfiltered_keys(doc, keys) {
            Err(error) if error.is_fatal() => return Err(error),
            outcome => outcome.is_ok() || self.partial.as_ref().is_some_and(|it| !it.matches(doc).unwrap_or(true)),
        };
        let first_entry = keys.iter().next().map(|key| [key, &id.0].concat());
        match first_entry {
            Some(entry) if view.has_prefix(self.tree, &entry).await? => {}
            _ => keys.clear(),
        }
        Ok(is_held)
    }

    pub(super) fn reads_field(&self, name: &str) -> bool {
        self.pattern.fields.iter().any(|field| *field.path.parts()[0].name == *name)
            || self.special.as_ref().is_some_and(|special| special.reads_field(name))
            || self.partial.as_ref().is_some_and(|partial| partial.reads_field(name))
    }

    /// The error for `doc`, whose `key` another document already has.
    pub(super) fn duplicate(&self, collection: &Collection, doc: Doc, key: &[u8]) -> Error {
        let values = self.pattern.key_values(doc, key, self.collation);
        let (name, values) = (&self.name, values.as_doc());
        let namespace = format!("{}.{}", collection.database, collection.name);
        let extra = DocBuf::build(|extra| _ = extra.field("keyPattern", self.key()).field("keyValue", values));
        error!(DuplicateKey, "E11000 duplicate key error collection: {namespace} index: {name} dup key: {values}")
            .with_extra(extra.into_bytes())
    }
}

fn parse_lifetime(fields: Fields, pattern: &KeyPattern) -> Result<Option<i32>> {
    let Some(value) = fields.doc.get("expireAfterSeconds") else { return Ok(None) };
    let seconds = value.as_number().and_then(|number| i32::try_from(number.to_truncated_i64()?).ok());
    if seconds.is_none_or(|seconds| seconds < 0) {
        bail!(CannotCreateIndex, "expireAfterSeconds must be a number from 0 to 2147483647, not {value}");
    }
    if !matches!(&pattern.fields[..], [only] if matches!(only.kind, KeyKind::Ascending | KeyKind::Descending)) {
        bail!(CannotCreateIndex, "expireAfterSeconds needs an ascending or descending index on one field");
    }
    Ok(seconds)
}

fn describe(
    fields: Fields,
    key: Doc,
    name: &str,
    seconds: Option<i32>,
    collation: Collation,
    special: Option<&Special>,
) -> Result<DocBuf> {
    let mut spec = Writer::new();
    spec.field("v", 2).field("key", key).field("name", name);
    for option in OPTIONS {
        match (*option, fields.get(option)) {
            ("background" | "sparse", Some(_)) if name != ID_INDEX => spec.field(option, fields.loose_flag(option)?),
            ("unique" | "prepareUnique" | "hidden", Some(_)) if fields.loose_flag(option)? => spec.field(option, true),
            ("partialFilterExpression", Some(rule)) => spec.field(option, rule),
            _ => &mut spec,
        };
    }
    if let Some(seconds) = seconds {
        spec.field("expireAfterSeconds", seconds);
    }
    if let Some(collation) = collation.describe() {
        spec.field("collation", collation.as_doc());
    }
    if fields.flag("clustered")? {
        spec.field("clustered", true);
    }
    spec.extend(special.map_or(Doc::EMPTY, Special::options));
    Ok(spec.finish())
}
