//! Copies a document through a tree of changes. Fields that no path enters are copied as bytes.

use std::cell::Cell;

use super::arrays::matches_as_field;
use super::modifier::{Modifier, Target};
use super::parse::{ArrayFilter, place_of};
use super::tree::{Branch, Leaf, Node, loose_position};
use crate::error::{Error, Result};
use crate::query::Filter;
use crate::value::{Doc, DocBuf, Element, Part, Value, Writer};
use crate::{bail, error};

/// How many nulls may be put before a position that lies past the end of an array, as on the server.
const MAX_PADDING: usize = 1_500_000;

/// `$[]` multiplies a value, so the result is checked while it grows. The caller applies the real limit.
const MAX_RESULT_BYTES: usize = 2 * crate::value::MAX_DOCUMENT_BYTES;

pub(super) struct Editor<'a> {
    pub root: Doc<'a>,
    /// `None` while an upsert makes its document.
    pub query: Option<&'a Filter>,
    pub array_filters: &'a [ArrayFilter],
    pub rewrote: &'a Cell<bool>,
}

impl Editor<'_> {
    pub fn edit(&self, tree: &Node) -> Result<DocBuf> {
        let mut out = Writer::reusing(Vec::with_capacity(self.root.bytes().len() + 64));
        if let Node::Branch(branch) = tree {
            for (part, node) in branch.children.iter().filter(|(part, _)| part.name.starts_with('$')) {
                if self.creates(node, None)? {
                    bail!(
                        DollarPrefixedFieldName,
                        "an update cannot set the top-level field '{}'; use $setField",
                        part.name
                    );
                }
            }
            self.fields(branch, self.root, &mut out)?;
        }
        Ok(out.finish())
    }

    fn target<'t>(&'t self, leaf: &'t Leaf) -> Target<'t> {
        let inserting = self.query.is_none();
        Target {
            root: self.root,
            path: &leaf.path,
            name: "",
            present: None,
            is_item: false,
            inserting,
            rewrote: self.rewrote,
        }
    }

    fn field(&self, node: &Node, name: &str, present: Option<Value>, is_item: bool, out: &mut Writer) -> Result<()> {
        if out.size() > MAX_RESULT_BYTES {
            bail!(BSONObjectTooLarge, "the update makes the document larger than 16 MiB");
        }
        let branch = match node {
            Node::Leaf(leaf) => {
                return leaf.modifier.apply(Target { name, present, is_item, ..self.target(leaf) }, out);
            }
            Node::Branch(branch) => branch,
        };
        let in_array = matches!(present, Some(Value::Array(_)));
        let is_loose = |(part, _): &(Part, Node)| loose_position(part) != part.position;
        if branch.positional.is_some() || in_array && !branch.of_items && branch.children.iter().any(is_loose) {
            let position = self.query.map_or(Ok(None), |query| query.matched_position(self.root))?;
            return self.field(&branch.resolved(position, in_array)?, name, present, is_item, out);
        }
        match present {
            Some(Value::Array(items)) if branch.of_items => self.each_item(branch, items, out.begin_array(name))?,
            Some(Value::Array(items)) => self.positions(branch, items, out.begin_array(name))?,
            Some(Value::Doc(fields)) if !branch.of_items => self.fields(branch, fields, out.begin_doc(name))?,
            Some(obstacle) => return self.creates(node, present).map(|_| _ = out.field(name, obstacle)),
            None if self.creates(node, None)? => self.fields(branch, Doc::EMPTY, out.begin_doc(name))?,
            None => return Ok(()),
        }
        out.end();
        Ok(())
    }

    /// Whether a path that does not exist is to be made. That is an error where an `obstacle` stands in its way.
    fn creates(&self, node: &Node, obstacle: Option<Value>) -> Result<bool> {
        match node {
            Node::Leaf(leaf) => {
                let creates = leaf.modifier.creates(self.target(leaf))?;
                match obstacle {
                    Some(obstacle) if creates || matches!(leaf.modifier, Modifier::Array(_)) => {
                        bail!(PathNotViable, "cannot update '{}', because {obstacle} is in the way", leaf.path)
                    }
                    _ => Ok(creates),
                }
            }
            Node::Branch(branch) if branch.of_items => Err(error!(
                BadValue,
                "'{}' needs an array to go through, and the document has none there",
                node.some_path()
            )),
            Node::Branch(branch) => {
                if branch.positional.is_some() {
                    branch.resolved(self.query.map_or(Ok(None), |query| query.matched_position(self.root))?, false)?;
                }
                branch.nodes().try_fold(false, |any, child| Ok(self.creates(child, obstacle)? || any))
            }
        }
    }

    fn fields(&self, branch: &Branch, doc: Doc, out: &mut Writer) -> Result<()> {
        let mut is_done = vec![false; branch.children.len()];
        // The server goes by name rather than by place in the document, which decides the error that is reported.
        let mut first_error: Option<(usize, Error)> = None;
        let mut edit = |place: usize, present: Option<Element>, out: &mut Writer| {
            let (part, node) = &branch.children[place];
            if first_error.as_ref().is_none_or(|(first, _)| place < *first)
                && let Err(error) = self.field(node, &part.name, present.map(|field| field.value()), false, out)
            {
                first_error = Some((place, error));
            }
        };
        for field in doc {
            match branch.place(field.name) {
                Some(place) if !std::mem::replace(&mut is_done[place], true) => edit(place, Some(field), out),
                _ => _ = out.element(field),
            }
        }
        (0..is_done.len()).filter(|&place| !is_done[place]).for_each(|place| edit(place, None, out));
        first_error.map_or(Ok(()), |(_, error)| Err(error))
    }

    fn positions(&self, branch: &Branch, array: Doc, out: &mut Writer) -> Result<()> {
        let (mut items, mut length) = (array.iter(), 0);
        for (part, node) in &branch.children {
            let Some(position) = part.position else {
                self.creates(node, Some(Value::Array(array)))?;
                continue;
            };
            for item in items.by_ref().take(position - length) {
                out.element(item);
                length += 1;
            }
            let present = items.next().map(|item| item.value());
            if present.is_none() {
                if !self.creates(node, None)? {
                    continue;
                }
                if position - length > MAX_PADDING {
                    bail!(CannotBackfillArray, "'{}' is over {MAX_PADDING} items past the end", node.some_path());
                }
                (length..position).for_each(|_| _ = out.item(Value::Null));
            }
            self.field(node, "", present, true, out)?;
            length = position + 1;
        }
        items.for_each(|item| _ = out.element(item));
        Ok(())
    }

    fn each_item(&self, branch: &Branch, items: Doc, out: &mut Writer) -> Result<()> {
        let mut scratch = Vec::new();
        for item in items {
            let mut merged: Option<Node> = None;
            for (identifier, node) in &branch.children {
                // `$[]` has no filter.
                if let Some(place) = place_of(self.array_filters, &identifier.name)
                    && !matches_as_field(&self.array_filters[place].filter, &identifier.name, item, &mut scratch)?
                {
                    continue;
                }
                merged = Some(merged.map_or_else(|| Ok(node.clone()), |earlier| earlier.merge(node))?);
            }
            match merged {
                Some(node) => self.field(&node, "", Some(item.value()), true, out)?,
                None => _ = out.element(item),
            }
        }
        Ok(())
    }
}
