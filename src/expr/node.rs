//! The compiled tree, and the evaluation of everything in it but operators.

use std::cell::RefCell;

use super::Meta;
use super::arena::{Arena, check_depth, check_size, push};
use super::call::{Call, Evaluated, Operator};
use crate::context::Context;
use crate::regex::Regex;
use crate::value::{Doc, Part, Path, Value, ValueBuf, Writer};

pub enum Node {
    /// An optional argument that was not given.
    Absent,
    Constant(Option<ValueBuf>),
    Whole(Source),
    Path(Source, Path),
    Array(Vec<Node>),
    Object(Vec<(Box<str>, Node)>),
    Call(Box<CallNode>),
}

#[derive(Clone, Copy)]
pub enum Source {
    Root,
    /// A variable of `$let`, `$map` and the like, counted from the innermost.
    Variable(usize),
}

pub struct CallNode {
    pub operator: &'static Operator,
    pub arguments: Vec<Node>,
    /// The pattern and options that a regex operator last ran with.
    pub last_regex: RefCell<Option<(String, String, Regex)>>,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub root: Doc<'a>,
    pub meta: &'a Meta,
    pub arena: &'a Arena,
    pub context: &'a Context,
    pub variables: Option<&'a Variable<'a>>,
}

pub struct Variable<'a> {
    pub value: Option<Value<'a>>,
    pub outer: Option<&'a Variable<'a>>,
}

impl<'a> Scope<'a> {
    #[inline]
    fn get(&self, source: Source) -> Option<Value<'a>> {
        match source {
            Source::Root => Some(Value::Doc(self.root)),
            Source::Variable(distance) => {
                std::iter::successors(self.variables, |variable| variable.outer).nth(distance)?.value
            }
        }
    }
}

impl Node {
    pub fn constant(value: Option<Value>) -> Node {
        Node::Constant(value.map(ValueBuf::new))
    }

    pub fn as_constant(&self) -> Option<Option<Value<'_>>> {
        if let Node::Constant(value) = self { Some(value.as_ref().map(ValueBuf::value)) } else { None }
    }

    pub fn as_path(&self) -> Option<&Path> {
        if let Node::Path(Source::Root, path) = self { Some(path) } else { None }
    }

    pub fn evaluate<'a>(&'a self, scope: &Scope<'a>) -> Evaluated<'a> {
        match self {
            Node::Absent => Ok(None),
            Node::Constant(value) => Ok(value.as_ref().map(ValueBuf::value)),
            Node::Whole(source) => Ok(scope.get(*source)),
            Node::Path(source, path) => follow(scope.get(*source), path.parts(), scope.arena),
            Node::Call(node) => (node.operator.run)(&Call { node, scope: *scope }),
            Node::Array(items) => build_array(items, scope),
            Node::Object(fields) => build_object(fields, scope),
        }
    }
}

#[inline(never)]
fn build_array<'a>(items: &'a [Node], scope: &Scope<'a>) -> Evaluated<'a> {
    let mut array = Writer::array();
    for item in items {
        push(&mut array, item.evaluate(scope)?)?;
    }
    within_depth(scope.arena.array(array)?)
}

#[inline(never)]
fn build_object<'a>(fields: &'a [(Box<str>, Node)], scope: &Scope<'a>) -> Evaluated<'a> {
    let mut object = Writer::new();
    for (name, node) in fields {
        if let Some(value) = node.evaluate(scope)? {
            check_size(object.field(name, value).size())?;
        }
    }
    within_depth(scope.arena.object(object)?)
}

pub fn within_depth(value: Option<Value>) -> Evaluated {
    if let Some(Value::Doc(doc) | Value::Array(doc)) = value {
        check_depth(doc)?;
    }
    Ok(value)
}

/// An expression's path knows no array positions: across an array it gives the array of what its objects hold.
#[inline]
pub fn follow<'a>(mut value: Option<Value<'a>>, mut parts: &[Part], arena: &'a Arena) -> Evaluated<'a> {
    while let Some((part, rest)) = parts.split_first() {
        value = match value {
            Some(Value::Doc(doc)) => doc.get(&part.name),
            Some(Value::Array(array)) => return follow_each(array, parts, arena),
            _ => return Ok(None),
        };
        parts = rest;
    }
    Ok(value)
}

fn follow_each<'a>(array: Doc<'a>, parts: &[Part], arena: &'a Arena) -> Evaluated<'a> {
    let mut found = Writer::array();
    for item in array.values().filter(|item| item.as_doc().is_some()) {
        if let Some(value) = follow(Some(item), parts, arena)? {
            found.item(value);
        }
    }
    arena.array(found)
}
