//! The kinds of index whose keys are not the values of their fields.

use std::rc::Rc;

use crate::bail;
use crate::error::Result;
use crate::query::{Keys, SphereIndex, TextIndex};
use crate::value::{Doc, Fields};

#[derive(Clone)]
pub enum Special {
    Text(Rc<TextIndex>),
    Sphere(Rc<SphereIndex>),
}

impl Special {
    pub(super) const OPTIONS: [&[&str]; 2] = [TextIndex::OPTIONS, SphereIndex::OPTIONS];

    /// `None` for an ordinary key pattern.
    pub(super) fn parse(key: Doc, options: Fields) -> Result<Option<Special>> {
        let has = |kind| key.values().any(|value| value.as_str() == Some(kind));
        for (kind, names) in ["text", "2dsphere"].into_iter().zip(Special::OPTIONS) {
            if let Some(stray) = names.iter().find(|name| !has(kind) && options.get(name).is_some()) {
                bail!(CannotCreateIndex, "'{stray}' is an option of {kind} indexes only");
            }
        }
        let special = if has("text") {
            Special::Text(Rc::new(TextIndex::parse(key, options)?))
        } else if has("2dsphere") {
            Special::Sphere(Rc::new(SphereIndex::parse(key, options)?))
        } else if has("2d") {
            bail!(CannotCreateIndex, "2d indexes are not supported; use 2dsphere")
        } else {
            return Ok(None);
        };
        if options.loose_flag("unique")? || options.loose_flag("prepareUnique")? {
            bail!(CannotCreateIndex, "a text or 2dsphere index cannot be unique");
        }
        Ok(Some(special))
    }

    /// Its own options, as `listIndexes` shows them.
    pub(super) fn options(&self) -> Doc<'_> {
        match self {
            Special::Text(text) => text.options.as_doc(),
            Special::Sphere(sphere) => sphere.options.as_doc(),
        }
    }

    pub(super) fn write_keys(&self, doc: Doc, keys: &mut Keys) -> Result<()> {
        match self {
            Special::Text(text) => text.write_keys(doc, keys),
            Special::Sphere(sphere) => sphere.write_keys(doc, keys),
        }
    }

    pub(super) fn reads_field(&self, name: &str) -> bool {
        match self {
            Special::Text(text) => text.reads_field(name),
            Special::Sphere(sphere) => sphere.paths.iter().any(|path| *path.parts()[0].name == *name),
        }
    }
}
