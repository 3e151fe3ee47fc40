//! The values that a dotted path reaches in a document, as a filter sees them.
//!
//! A path goes into each document of an array, but not into an array inside an array. A part that is a number also
//! picks that position. A document that lacks the field gives a missing value; a scalar in an array gives nothing.

use crate::error::Result;
use crate::value::{Doc, Element, Part, Type};

/// Where a path ends, or first meets an array.
pub(super) enum Reached<'a, 'p> {
    Missing,
    Value(Element<'a>),
    /// An array, and the parts that are left.
    Array(Element<'a>, &'p [Part]),
}

#[inline]
pub(super) fn descend<'a, 'p>(mut doc: Doc<'a>, mut parts: &'p [Part]) -> Reached<'a, 'p> {
    while let Some((part, rest)) = parts.split_first() {
        match doc.element(&part.name) {
            Some(element) if element.kind == Type::Array => return Reached::Array(element, rest),
            Some(element) if rest.is_empty() => return Reached::Value(element),
            Some(element) if element.kind == Type::Doc => (doc, parts) = (Doc::trusted(element.payload()), rest),
            _ => break,
        }
    }
    Reached::Missing
}

/// A search for a value that `accepts` takes. It is given `None` for a missing value.
pub(super) struct Search<'v, 'a> {
    /// Whether an array at the end of the path offers its items before itself.
    pub expand: bool,
    pub accepts: &'v mut dyn FnMut(Option<Element<'a>>) -> Result<bool>,
}

/// A value was accepted, at this position of the outermost array that the search went through.
pub(super) struct Found(pub Option<usize>);

impl<'a> Search<'_, 'a> {
    pub fn in_doc(&mut self, doc: Doc<'a>, parts: &[Part]) -> Result<Option<Found>> {
        match descend(doc, parts) {
            Reached::Missing => self.offer(None, None),
            Reached::Value(element) => self.offer(Some(element), None),
            Reached::Array(array, rest) => self.in_array(array, rest),
        }
    }

    pub fn in_array(&mut self, array: Element<'a>, parts: &[Part]) -> Result<Option<Found>> {
        let items = Doc::trusted(array.payload()).iter().enumerate();
        let Some((part, rest)) = parts.split_first() else {
            if self.expand {
                for (at, item) in items {
                    if (self.accepts)(Some(item))? {
                        return Ok(Some(Found(Some(at))));
                    }
                }
            }
            return self.offer(Some(array), None);
        };
        for (at, item) in items {
            let fields = Doc::trusted(item.payload());
            if item.kind == Type::Doc && self.in_doc(fields, parts)?.is_some() {
                return Ok(Some(Found(Some(at))));
            }
            let found = match item.kind {
                _ if part.position != Some(at) => None,
                _ if rest.is_empty() => self.offer(Some(item), None)?,
                Type::Doc => self.in_doc(fields, rest)?,
                Type::Array => self.in_array(item, rest)?,
                _ => None,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn offer(&mut self, value: Option<Element<'a>>, position: Option<usize>) -> Result<Option<Found>> {
        Ok((self.accepts)(value)?.then_some(Found(position)))
    }
}

/// Like [`Iterator::position`], for a test that can fail.
#[inline]
pub(super) fn try_position<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool>,
) -> Result<Option<usize>> {
    for (position, item) in items.into_iter().enumerate() {
        if test(item)? {
            return Ok(Some(position));
        }
    }
    Ok(None)
}

/// Like [`Iterator::any`], for a test that can fail.
#[inline]
pub(super) fn try_any<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    Ok(try_position(items, test)?.is_some())
}

/// Calls `visit` with each value that `distinct` takes from a document: an array at the end gives its items.
pub fn distinct_values<'a>(doc: Doc<'a>, parts: &[Part], visit: &mut dyn FnMut(Element<'a>)) {
    let Some((part, rest)) = parts.split_first() else { return };
    let Some(element) = doc.element(&part.name) else { return };
    match (element.children(), rest.first()) {
        (Some(items), None) if element.kind == Type::Array => items.iter().for_each(visit),
        (_, None) => visit(element),
        (Some(items), Some(next)) if element.kind == Type::Array && !next.name.bytes().all(|b| b.is_ascii_digit()) => {
            items.iter().filter_map(|item| item.children()).for_each(|item| distinct_values(item, rest, visit));
        }
        (Some(fields), _) => distinct_values(fields, rest, visit),
        (None, _) => {}
    }
}
