//! Projections: those of `find`, and the stages `$project`, `$addFields` and `$unset`.
//!
//! Kept fields are copied as bytes, in the document's order. Computed ones follow in the specification's order,
//! except that `$addFields` overwrites a field where it stands.

mod apply;
mod parse;

use rustc_hash::FxHashMap;

use super::Filter;
use crate::expr::{Expr, Reads};
use crate::value::Path;

pub struct Projection {
    root: Node,
    mode: Mode,
    /// The `a.b` of `"a.b.$"`.
    positional: Option<Path>,
    reads: Reads,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Include,
    /// Also `$addFields`, which excludes nothing.
    Exclude,
}

#[derive(Default)]
struct Node {
    children: Vec<(Box<str>, Rule)>,
    /// Where each child is, once there are too many to look through.
    places: FxHashMap<Box<str>, usize>,
    /// Whether there is an expression anywhere below, so that the node appears even where the document lacks it.
    computes: bool,
}

enum Rule {
    Keep,
    Drop,
    Compute(Expr),
    Nested(Node),
    /// A negative `skip` counts from the end.
    Slice {
        skip: i32,
        limit: i32,
    },
    ElemMatch(Filter),
}

impl Node {
    const FEW: usize = 16;

    #[inline]
    fn place(&self, name: &str) -> Option<usize> {
        if self.children.len() > Node::FEW {
            return self.places.get(name).copied();
        }
        self.children.iter().position(|(known, _)| **known == *name)
    }

    fn push(&mut self, name: &str, rule: Rule) -> usize {
        self.children.push((name.into(), rule));
        if self.children.len() > Node::FEW {
            for (place, (name, _)) in self.children.iter().enumerate().skip(self.places.len()) {
                self.places.insert(name.clone(), place);
            }
        }
        self.children.len() - 1
    }
}

impl Projection {
    /// The fields that it names or computes from. Unless it [is an inclusion](Self::is_inclusion), it also copies
    /// every other field.
    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    pub fn is_positional(&self) -> bool {
        self.positional.is_some()
    }

    pub fn is_inclusion(&self) -> bool {
        self.mode == Mode::Include
    }

    /// Whether this top-level field comes out as it went in.
    pub fn preserves(&self, name: &str) -> bool {
        match self.root.place(name) {
            Some(place) => matches!(self.root.children[place].1, Rule::Keep) && self.positional.is_none(),
            None => !self.is_inclusion(),
        }
    }
}
