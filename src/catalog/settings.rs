//! The options of a collection: checked, put in the form that `listCollections` shows, and compiled.

use super::Derivation;
use super::index::ID_INDEX;
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::query::Validator;
use crate::value::{Collation, Doc, DocBuf, Fields, Value, Writer, equal};

#[derive(Clone, Copy)]
pub struct Capped {
    pub bytes: u64,
    pub documents: u64,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub options: DocBuf,
    pub capped: Option<Capped>,
    pub collation: Collation,
    /// Set in a view, whose own trees stay empty.
    pub derivation: Option<Derivation>,
    /// In a clustered collection, whose natural order is that of `_id`: the name of that index.
    pub clustered_by: Option<String>,
    /// Whether change events keep the whole document, before and after.
    pub keeps_images: bool,
    /// `None` also when validation is off or only warns.
    validator: Option<Validator>,
    /// `validationLevel: "moderate"`: a document that is already invalid may stay so.
    is_lenient: bool,
}

impl Settings {
    pub const OPTIONS: &[&str] = &[
        "capped",
        "size",
        "max",
        "validator",
        "validationLevel",
        "validationAction",
        "collation",
        "changeStreamPreAndPostImages",
        "clusteredIndex",
        "viewOn",
        "pipeline",
    ];

    /// Reads [`Settings::OPTIONS`], and ignores other fields.
    pub fn parse(fields: Fields, context: &Context) -> Result<Settings> {
        let mut options = Writer::new();
        let capped = parse_capped(fields, &mut options)?;
        let derivation = Derivation::parse(fields, &mut options)?;
        let is_for_storage = |name: &&&str| !Derivation::OPTIONS.contains(name) && fields.get(name).is_some();
        if let Some(option) = Settings::OPTIONS.iter().find(is_for_storage).filter(|_| derivation.is_some()) {
            bail!(InvalidOptions, "a view cannot have the option '{option}'");
        }
        let collation = fields.doc("collation")?.map(Collation::parse).transpose()?.unwrap_or_default();
        let rules = fields.doc("validator")?.filter(|rules| !rules.is_empty());
        let context = Context { collation, variables: None, ..context.clone() };
        let validator = rules.map(|rules| Validator::compile(rules, &context)).transpose()?;
        if let Some(rules) = rules {
            options.field("validator", rules);
        }
        let mut word =
            |name, words| -> Result<_> { Ok(fields.word(name, words)?.inspect(|word| _ = options.field(name, *word))) };
        let level = word("validationLevel", &["strict", "moderate", "off"])?;
        let action = word("validationAction", &["error", "errorAndLog", "warn"])?;
        if let Some(described) = collation.describe() {
            options.field("collation", described.as_doc());
        }
        let mut keeps_images = false;
        if let Some(images) = fields.doc("changeStreamPreAndPostImages")? {
            let images = Fields::new(images, "changeStreamPreAndPostImages").allow(&[&["enabled"]])?;
            keeps_images = images.need("enabled", Fields::bool)?;
            if keeps_images {
                options.field("changeStreamPreAndPostImages", images.doc);
            }
        }
        let clustered_by = parse_clustered(fields, &mut options)?;
        Ok(Settings {
            options: options.finish(),
            capped,
            collation,
            derivation,
            clustered_by,
            keeps_images,
            validator: validator.filter(|_| level != Some("off") && action != Some("warn")),
            is_lenient: level == Some("moderate"),
        })
    }

    pub fn validates(&self) -> bool {
        self.validator.is_some()
    }

    /// Refuses `doc`, which replaces `old` if there is one, when the validator does.
    pub fn validate(&self, doc: Doc, old: Option<Doc>) -> Result<()> {
        let Some(validator) = &self.validator else { return Ok(()) };
        if validator.accepts(doc)? || (self.is_lenient && !old.map_or(Ok(true), |old| validator.accepts(old))?) {
            return Ok(());
        }
        Err(validator.rejection(doc))
    }
}

fn parse_capped(fields: Fields, options: &mut Writer) -> Result<Option<Capped>> {
    let (size, max) = (fields.integer("size")?, fields.integer("max")?);
    match (fields.loose_flag("capped")?, size) {
        (_, Some(size @ (..=0 | 0x4_0000_0000_0001..))) => {
            bail!(BadValue, "a capped size of {size} is not from 1 to 2^50")
        }
        (true, None) => bail!(InvalidOptions, "a capped collection needs a 'size' in bytes"),
        (false, _) if size.or(max).is_some() => bail!(InvalidOptions, "'size' and 'max' need 'capped: true'"),
        (false, _) => Ok(None),
        (true, Some(size)) => {
            options.field("capped", true).field("size", size as u64);
            let unlimited = i32::MAX as u64;
            let documents = max.filter(|max| *max > 0).map_or(unlimited, |max| max as u64);
            if documents > unlimited {
                bail!(BadValue, "a capped collection's 'max' must be under 2^31");
            }
            if max.is_some() {
                options.field("max", documents);
            }
            Ok(Some(Capped { bytes: size as u64, documents }))
        }
    }
}

fn parse_clustered(fields: Fields, options: &mut Writer) -> Result<Option<String>> {
    if matches!(fields.get("clusteredIndex"), None | Some(Value::Bool(false))) {
        return Ok(None);
    }
    let spec = Fields::new(fields.need("clusteredIndex", Fields::doc)?, "clusteredIndex");
    let spec = spec.allow(&[&["v", "key", "name", "unique"]])?;
    let (key, name) = (DocBuf::build(|key| _ = key.field("_id", 1)), spec.string("name")?.unwrap_or(ID_INDEX));
    if !equal(spec.need("key", Fields::any)?, key.as_doc().into(), Collation::BINARY) {
        bail!(InvalidIndexSpecificationOption, "the key of a clusteredIndex must be {{ _id: 1 }}");
    } else if !spec.need("unique", Fields::bool)? || spec.integer("v")?.is_some_and(|version| version != 2) {
        bail!(Location(5979700), "a clusteredIndex must have unique: true, and no version but 2");
    } else if fields.loose_flag("capped")? {
        bail!(Location(6049200), "a clustered collection cannot be capped");
    }
    options.begin_doc("clusteredIndex").field("v", 2).field("key", key.as_doc());
    options.field("name", name).field("unique", true).end();
    Ok(Some(name.into()))
}
