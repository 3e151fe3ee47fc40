//! Writes a projected document.

use super::{Mode, Node, Projection, Rule};
use crate::bail;
use crate::error::Result;
use crate::expr::Meta;
use crate::query::Filter;
use crate::value::{Doc, Element, Part, Type, Value, Writer};

impl Projection {
    /// Writes the fields of the result into the document that `out` has open. `query` gives `$` its meaning.
    pub fn write(&self, doc: Doc, query: &Filter, meta: &Meta, out: &mut Writer) -> Result<()> {
        let run = Run { root: doc, meta, mode: self.mode, slices: true };
        let Some(path) = &self.positional else { return run.fields(&self.root, doc, out) };
        let mut whole = Writer::new();
        run.fields(&self.root, doc, &mut whole)?;
        keep_position(whole.finish().as_doc(), path.parts(), query.matched_position(doc)?, out)
    }
}

#[derive(Clone, Copy)]
struct Run<'a> {
    root: Doc<'a>,
    meta: &'a Meta,
    mode: Mode,
    /// `$slice` does not reach into an array that lies directly in another.
    slices: bool,
}

/// Which children of a node have been written. It allocates only for unusually many.
#[derive(Default)]
struct Written {
    first: u64,
    later: Vec<bool>,
}

impl Written {
    fn insert(&mut self, place: usize) {
        let Some(later) = place.checked_sub(64) else { return self.first |= 1 << place };
        self.later.resize(self.later.len().max(later + 1), false);
        self.later[later] = true;
    }

    fn contains(&self, place: usize) -> bool {
        place.checked_sub(64).map_or_else(|| self.first >> place & 1 == 1, |later| self.later.get(later) == Some(&true))
    }
}

impl Run<'_> {
    fn fields(self, node: &Node, doc: Doc, out: &mut Writer) -> Result<()> {
        let includes = self.mode == Mode::Include;
        let (mut written, mut unseen) = (Written::default(), node.children.len());
        for element in doc {
            let Some(place) = node.place(element.name) else {
                if !includes {
                    out.element(element);
                }
                continue;
            };
            let rule = &node.children[place].1;
            if !(includes && matches!(rule, Rule::Compute(_) | Rule::ElemMatch(_))) {
                written.insert(place);
                self.field(rule, element.name, Some(element), out)?;
            }
            unseen = unseen.saturating_sub(1);
            if includes && unseen == 0 {
                break;
            }
        }
        for (place, (name, rule)) in node.children.iter().enumerate() {
            if !written.contains(place) {
                self.field(rule, name, None, out)?;
            }
        }
        Ok(())
    }

    fn field(self, rule: &Rule, name: &str, found: Option<Element>, out: &mut Writer) -> Result<()> {
        match (rule, found) {
            (Rule::Compute(expr), _) => expr.write(self.root, self.meta, name, out)?,
            (Rule::Nested(node), _) => self.nested(node, name, found, out)?,
            (Rule::ElemMatch(filter), _) => {
                let items = self.root.get(name).and_then(|value| value.as_array());
                let position = filter.matched_position(self.root)?;
                if let Some(item) = items.and_then(|items| items.iter().nth(position?)) {
                    out.begin_array(name).element(item).end();
                }
            }
            (&Rule::Slice { skip, limit }, Some(array)) if array.kind == Type::Array && self.slices => {
                let items = Doc::trusted(array.payload()).iter();
                let distance = skip.unsigned_abs() as usize;
                let skip = if skip < 0 { items.clone().count().saturating_sub(distance) } else { distance };
                out.begin_array(name);
                items.skip(skip).take(limit as usize).for_each(|item| _ = out.element(item));
                out.end();
            }
            (Rule::Keep | Rule::Slice { .. }, Some(element)) => _ = out.element(element),
            (Rule::Drop, _) | (_, None) => {}
        }
        Ok(())
    }

    fn nested(self, node: &Node, name: &str, found: Option<Element>, out: &mut Writer) -> Result<()> {
        match found.map(|element| element.value()) {
            Some(Value::Array(items)) => {
                out.begin_array(name);
                for item in items {
                    Run { slices: self.slices && item.kind != Type::Array, ..self }.nested(
                        node,
                        "",
                        Some(item),
                        out,
                    )?;
                }
            }
            Some(Value::Doc(doc)) => self.fields(node, doc, out.begin_doc(name))?,
            _ if node.computes => self.fields(node, Doc::EMPTY, out.begin_doc(name))?,
            _ => {
                if let Some(scalar) = found.filter(|_| self.mode == Mode::Exclude) {
                    out.element(scalar);
                }
                return Ok(());
            }
        }
        out.end();
        Ok(())
    }
}

/// Copies `doc`, with the first array on the path cut down to one item.
fn keep_position(doc: Doc, path: &[Part], position: Option<usize>, out: &mut Writer) -> Result<()> {
    for element in doc {
        match (path.split_first().filter(|(part, _)| *part.name == *element.name), element.value()) {
            (Some(_), Value::Array(items)) => {
                let Some(position) = position else {
                    bail!(Location(51246), "the positional $ needs a filter that matches an item of '{}'", element.name)
                };
                let Some(item) = items.iter().nth(position) else {
                    bail!(Location(51247), "the filter matched position {position}, which '{}' lacks", element.name)
                };
                out.begin_array(element.name).element(item).end();
            }
            (Some((_, rest)), Value::Doc(inner)) => {
                keep_position(inner, rest, position, out.begin_doc(element.name))?;
                out.end();
            }
            _ => _ = out.element(element),
        }
    }
    Ok(())
}
