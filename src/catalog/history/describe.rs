//! The `updateDescription` of an event, worked out from the document before and after.
//!
//! Applying it to the old document gives the new one. It names the narrowest paths that do, which are not always
//! those that the update named.

use rustc_hash::FxHashMap;

use crate::value::{Doc, Element, Type, Value, Writer};

#[derive(Default)]
struct Description<'a> {
    /// From the document down to the field being compared, with whether each step is a position in an array.
    path: Vec<(&'a str, bool)>,
    updated: Writer,
    removed: Vec<String>,
    truncated: Vec<(String, usize)>,
    disambiguated: Writer,
}

pub fn update(old: Doc, new: Doc, event: &mut Writer) {
    let mut found = Description::default();
    found.compare_fields(old, new, false);
    event.begin_doc("updateDescription").field("updatedFields", found.updated.finish().as_doc());
    event.begin_array("removedFields");
    found.removed.iter().for_each(|path| _ = event.item(path.as_str()));
    event.end().begin_array("truncatedArrays");
    for (path, size) in &found.truncated {
        event.begin_doc("").field("field", path.as_str()).field("newSize", *size).end();
    }
    event.end().field("disambiguatedPaths", found.disambiguated.finish().as_doc()).end();
}

impl<'a> Description<'a> {
    fn compare_fields(&mut self, old: Doc<'a>, new: Doc<'a>, is_array: bool) {
        let mut unmatched: FxHashMap<&str, Element> = old.iter().map(|field| (field.name, field)).collect();
        for field in new {
            self.path.push((field.name, is_array));
            self.compare(unmatched.remove(field.name), field);
            self.path.pop();
        }
        if is_array && !unmatched.is_empty() {
            let path = self.name_path();
            self.truncated.push((path, new.iter().count()));
        }
        for field in old.iter().filter(|field| !is_array && unmatched.contains_key(field.name)) {
            self.path.push((field.name, false));
            let path = self.name_path();
            self.removed.push(path);
            self.path.pop();
        }
    }

    fn compare(&mut self, old: Option<Element<'a>>, new: Element<'a>) {
        let old = old.filter(|old| old.kind == new.kind);
        match (old.and_then(|old| old.children()), new.children()) {
            _ if old.is_some_and(|old| old.payload() == new.payload()) => {}
            (Some(before), Some(after)) if new.kind == Type::Array || keeps_order(before, after) => {
                self.compare_fields(before, after, new.kind == Type::Array)
            }
            _ => {
                let path = self.name_path();
                self.updated.field(&path, new.value());
            }
        }
    }

    /// The dotted path. One that could be read in two ways is spelt out as well.
    fn name_path(&mut self) -> String {
        let dotted = self.path.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(".");
        let is_ambiguous = |(depth, (name, is_position)): (usize, &(&str, bool))| {
            name.contains('.') || (depth > 0 && !is_position && name.bytes().all(|byte| byte.is_ascii_digit()))
        };
        if self.path.iter().enumerate().any(is_ambiguous) {
            self.disambiguated.begin_array(&dotted);
            for (name, is_position) in &self.path {
                self.disambiguated
                    .item(name.parse().ok().filter(|_| *is_position).map_or(Value::String(name), Value::Int32));
            }
            self.disambiguated.end();
        }
        dotted
    }
}

/// Whether the new fields are old ones in their old order, then only fields that did not exist.
/// Otherwise setting and removing fields cannot give the new order.
fn keeps_order(old: Doc, new: Doc) -> bool {
    let mut remaining = old.iter();
    let added: FxHashMap<&str, Element> = new
        .iter()
        .skip_while(|field| remaining.any(|old| old.name == field.name))
        .map(|field| (field.name, field))
        .collect();
    added.is_empty() || old.iter().all(|field| !added.contains_key(field.name))
}
