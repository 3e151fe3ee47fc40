//! The fields of a command or of its options, with their types checked. An unknown field is refused, never ignored.

use super::{Doc, Type, Value};
use crate::error::{Code, Error, Result};
use crate::{bail, error};

/// A null counts as absent, as it does for most of the server's options.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub doc: Doc<'a>,
    /// What errors call the document, such as `update.updates`.
    owner: &'a str,
}

impl<'a> Fields<'a> {
    pub fn new(doc: Doc<'a>, owner: &'a str) -> Self {
        Fields { doc, owner }
    }

    /// Refuses any field that is in none of the lists, unless it is null and so asks for nothing.
    pub fn allow(self, known: &[&[&str]]) -> Result<Self> {
        self.allow_or(known, Code::IDLUnknownField)
    }

    pub fn allow_or(self, known: &[&[&str]], code: Code) -> Result<Self> {
        let is_known = |name: &str| name == self.owner || known.iter().any(|names| names.contains(&name));
        let Some(unknown) = self.doc.iter().find(|field| !is_known(field.name) && field.kind != Type::Null) else {
            return Ok(self);
        };
        let hint = suggestion(unknown.name, &mut known.iter().flat_map(|names| names.iter().copied()));
        Err(Error::new(code, format!("'{}' is not a supported field of {}{hint}", unknown.name, self.owner)))
    }

    /// For the few objects that the server does not let be null. `names` is separated by spaces.
    pub fn refuse_null(self, names: &str) -> Result<Self> {
        match self
            .doc
            .iter()
            .find(|field| matches!(field.kind, Type::Null | Type::Undefined) && is_among(names, field.name))
        {
            Some(field) => Err(self.wrong_type(field.name, field.value(), "an object")),
            None => Ok(self),
        }
    }

    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.doc.get(name).filter(|value| !matches!(value, Value::Null | Value::Undefined))
    }

    /// For a field that must be there: `fields.need("q", Fields::doc)`.
    pub fn need<T>(self, name: &str, read: fn(Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, name)?.ok_or_else(|| self.missing(name))
    }

    pub fn missing(self, name: &str) -> Error {
        error!(IDLFailedToParse, "{} needs the field '{name}'", self.owner)
    }

    pub fn wrong_type(self, name: &str, found: Value, expected: &str) -> Error {
        error!(TypeMismatch, "'{}.{name}' must be {expected}, not the {} {found}", self.owner, found.type_name())
    }

    pub fn any(self, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.doc.get(name))
    }

    pub fn doc(self, name: &str) -> Result<Option<Doc<'a>>> {
        let read = |value: Value<'a>| value.as_doc().ok_or_else(|| self.wrong_type(name, value, "an object"));
        self.get(name).map(read).transpose()
    }

    pub fn array(self, name: &str) -> Result<Option<Doc<'a>>> {
        let read = |value: Value<'a>| value.as_array().ok_or_else(|| self.wrong_type(name, value, "an array"));
        self.get(name).map(read).transpose()
    }

    /// An array of documents.
    pub fn docs(self, name: &str) -> Result<Option<Vec<Doc<'a>>>> {
        let read = |item: Value<'a>| item.as_doc().ok_or_else(|| self.wrong_type(name, item, "a list of objects"));
        self.array(name)?.map(|array| array.values().map(read).collect()).transpose()
    }

    pub fn string(self, name: &str) -> Result<Option<&'a str>> {
        self.get(name).map(|value| value.as_str().ok_or_else(|| self.wrong_type(name, value, "a string"))).transpose()
    }

    /// One of a few words.
    pub fn word(self, name: &str, words: &[&str]) -> Result<Option<&'a str>> {
        match self.string(name)? {
            Some(word) if !words.contains(&word) => {
                bail!(BadValue, "'{}.{name}' must be one of {}, not '{word}'", self.owner, words.join(", "))
            }
            word => Ok(word),
        }
    }

    pub fn bool(self, name: &str) -> Result<Option<bool>> {
        match self.get(name) {
            None => Ok(None),
            Some(Value::Bool(truth)) => Ok(Some(truth)),
            Some(other) => Err(self.wrong_type(name, other, "true or false")),
        }
    }

    /// A boolean that is false when absent.
    pub fn flag(self, name: &str) -> Result<bool> {
        Ok(self.bool(name)?.unwrap_or(false))
    }

    /// A flag that a number may stand for, as in the server's older options.
    pub fn loose_flag(self, name: &str) -> Result<bool> {
        self.get(name).and_then(|value| value.as_number()).map_or_else(|| self.flag(name), |n| Ok(!n.is_zero()))
    }

    /// Any number, without its fraction and clamped to 64 bits.
    pub fn integer(self, name: &str) -> Result<Option<i64>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let number = value.as_number().ok_or_else(|| self.wrong_type(name, value, "a number"))?;
        Ok(Some(number.to_truncated_i64().unwrap_or_else(|| number.to_f64() as i64)))
    }

    /// An integer that is not negative.
    pub fn count(self, name: &str) -> Result<Option<u64>> {
        let read = |n: i64| u64::try_from(n).map_err(|_| error!(BadValue, "'{}.{name}' cannot be {n}", self.owner));
        self.integer(name)?.map(read).transpose()
    }
}

/// Whether `name` is in a list that is separated by spaces, which is smaller in the download than a slice of names.
#[inline(never)]
pub fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// `; did you mean 'x'?` if one of `known` is close to `wrong`, and otherwise nothing.
pub fn suggestion(wrong: &str, known: &mut dyn Iterator<Item = &str>) -> String {
    let lower: String = wrong.chars().take(64).map(|letter| letter.to_ascii_lowercase()).collect();
    let scored = known.map(|name| (strsim::osa_distance(&lower, &name.to_ascii_lowercase()), name));
    let close = scored.min().filter(|(distance, name)| *distance <= name.len() / 3);
    close.map(|(_, name)| format!("; did you mean '{name}'?")).unwrap_or_default()
}
