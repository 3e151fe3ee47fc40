//! How strings compare.

use std::cmp::Ordering;

use super::Doc;
use crate::bail;
use crate::error::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collation {}

impl Collation {
    /// By code point: MongoDB's `simple` locale.
    pub const BINARY: Collation = Collation {};

    pub fn parse(spec: Doc) -> Result<Collation> {
        if !spec.is_empty() && spec.get("locale").and_then(|locale| locale.as_str()) != Some("simple") {
            bail!(NotImplemented, "the collation {spec} is not supported; only {{locale: \"simple\"}} is");
        }
        Ok(Collation::BINARY)
    }

    /// The full specification, as `listIndexes` and `listCollections` show it; `None` for [`Collation::BINARY`].
    pub fn describe(self) -> Option<super::DocBuf> {
        None
    }

    #[inline]
    pub fn compare(self, a: &str, b: &str) -> Ordering {
        a.cmp(b)
    }

    /// Appends bytes that sort as [`Collation::compare`] does, and of which no other string's are a prefix.
    #[inline]
    pub(super) fn write_key(self, text: &str, out: &mut Vec<u8>) {
        super::key::write_text(text, out);
    }
}
