//! Dotted paths, split once. What a path means across arrays differs by feature, and is left to each.

use std::fmt;

use super::{Doc, Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    text: Box<str>,
    parts: Box<[Part]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub name: Box<str>,
    /// Set when the name can also be an array position: digits without a leading zero.
    pub position: Option<usize>,
}

impl Part {
    pub fn new(name: &str) -> Part {
        let is_position = name.bytes().all(|byte| byte.is_ascii_digit()) && (name == "0" || !name.starts_with('0'));
        Part { name: name.into(), position: name.parse().ok().filter(|_| is_position) }
    }
}

impl Path {
    /// Any text is a path; callers refuse the parts that they cannot use.
    pub fn new(text: &str) -> Path {
        Path { text: text.into(), parts: text.split('.').map(Part::new).collect() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Never empty.
    #[inline]
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Whether `other` is this path or lies inside it.
    pub fn contains(&self, other: &Path) -> bool {
        other.parts.starts_with(&self.parts)
    }

    /// Follows field names and array positions, without looking into each item of an array.
    pub fn lookup<'a>(&self, doc: Doc<'a>) -> Option<Value<'a>> {
        let (last, parents) = self.parts.split_last()?;
        parents.iter().try_fold(doc, |doc, part| doc.element(&part.name)?.children())?.get(&last.name)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
