//! Aggregation expressions, compiled once and run over raw bytes.
//!
//! A result is an `Option<Value>`, where `None` is MongoDB's "missing". It borrows from the document or from the
//! expression where it can; computed strings, arrays and objects lie in an [`Arena`] that the caller supplies and
//! that allocates nothing until one is needed. Constant parts are evaluated at compile time, as on the server, so
//! their errors appear even when there is no document.

pub mod accumulator;
mod arena;
pub mod calendar;
mod call;
mod node;
pub mod numbering;
mod operators;
mod parse;
pub mod ranking;
mod sum;

use std::rc::Rc;

pub use self::arena::{Arena, check_depth, check_size};
pub use self::call::{Evaluated, present, wrong};
use self::node::{Node, Scope, Variable};
use self::parse::Parser;
pub use self::parse::{check_field_name, check_variable_name, field_path, named};
use crate::context::Context;
use crate::error::Result;
use crate::value::{Doc, DocBuf, Element, Path, Value, Writer};

/// What an entry costs beyond its bytes, for memory budgets.
pub const ENTRY_OVERHEAD: usize = 48;

/// What `$meta` reads: facts about a document that are not in it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meta {
    pub text_score: Option<f64>,
    pub geo_distance: Option<f64>,
}

impl Meta {
    pub const NONE: Meta = Meta { text_score: None, geo_distance: None };
}

/// What an expression reads besides constants.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    /// Top-level names, each once.
    pub fields: Vec<Box<str>>,
    pub whole_document: bool,
    pub text_score: bool,
    pub geo_distance: bool,
    pub random: bool,
}

impl Reads {
    /// Notes the top-level field that a dotted path starts in.
    pub fn add_path(&mut self, path: &str) {
        let name = path.split('.').next().unwrap_or(path);
        if !self.fields.iter().any(|known| **known == *name) {
            self.fields.push(name.into());
        }
    }

    pub fn has_meta(&self) -> bool {
        self.text_score || self.geo_distance
    }

    /// For a stage that passes none of its input's fields on.
    pub fn clear_fields(&mut self) {
        self.fields.clear();
        self.whole_document = false;
    }

    pub fn add(&mut self, other: &Reads) {
        other.fields.iter().for_each(|name| self.add_path(name));
        self.whole_document |= other.whole_document;
        self.text_score |= other.text_score;
        self.geo_distance |= other.geo_distance;
        self.random |= other.random;
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Expr(Rc<Compiled>);

struct Compiled {
    node: Node,
    reads: Reads,
    context: Context,
}

impl Expr {
    pub fn compile(spec: Value, context: &Context) -> Result<Expr> {
        let mut parser = Parser::new(context);
        let node = parser.parse(spec)?;
        Ok(Expr(Rc::new(Compiled { node, reads: parser.reads, context: context.clone() })))
    }

    #[inline]
    pub fn evaluate<'a>(&'a self, root: Doc<'a>, meta: &'a Meta, arena: &'a Arena) -> Result<Option<Value<'a>>> {
        self.0.node.evaluate(&Scope { root, meta, arena, context: &self.0.context, variables: None })
    }

    /// The field, if the expression is only a field's name. That needs no arena, and cannot fail.
    #[inline(always)]
    pub fn read_field<'a>(&self, root: Doc<'a>) -> Option<Option<Element<'a>>> {
        let [only] = self.as_path()?.parts() else { return None };
        Some(root.element(&only.name))
    }

    /// For `$redact`, where paths start at `$$CURRENT` and that is not the root.
    pub fn compile_with_current(spec: Value, context: &Context) -> Result<Expr> {
        let mut parser = Parser::new(context);
        let node = parser.with_variables(&["CURRENT"], Some(spec))?;
        Ok(Expr(Rc::new(Compiled { node, reads: parser.reads, context: context.clone() })))
    }

    /// The result, if it is a string.
    pub fn evaluate_with_current(&self, root: Doc, current: Doc, meta: &Meta) -> Result<Option<String>> {
        let variables = Some(&Variable { value: Some(Value::Doc(current)), outer: None });
        let scope = Scope { root, meta, arena: &Arena::new(), context: &self.0.context, variables };
        Ok(self.0.node.evaluate(&scope)?.and_then(|value| value.as_str().map(String::from)))
    }

    pub fn is_true(&self, root: Doc, meta: &Meta) -> Result<bool> {
        Ok(self.evaluate(root, meta, &Arena::new())?.is_some_and(|value| value.is_truthy()))
    }

    /// Writes the result as the field `name`, or nothing if it is missing.
    pub fn write(&self, root: Doc, meta: &Meta, name: &str, out: &mut Writer) -> Result<()> {
        if let Some(value) = self.evaluate(root, meta, &Arena::new())? {
            out.field(name, value);
        }
        arena::check_size(out.size())
    }

    pub fn reads(&self) -> &Reads {
        &self.0.reads
    }

    /// The result, if it is the same for every document. It may be missing.
    pub fn as_constant(&self) -> Option<Option<Value<'_>>> {
        self.0.node.as_constant()
    }

    /// The `a.b` of `"$a.b"`.
    pub fn as_path(&self) -> Option<&Path> {
        self.0.node.as_path()
    }

    /// The paths that equal constants whenever the expression is true, which an index may serve.
    pub fn equalities(&self) -> Vec<(&Path, Value<'_>)> {
        let mut found = Vec::new();
        collect_equalities(&self.0.node, &mut found);
        found
    }
}

fn collect_equalities<'a>(node: &'a Node, found: &mut Vec<(&'a Path, Value<'a>)>) {
    let Node::Call(call) = node else { return };
    match (call.operator.name, &*call.arguments) {
        ("$and", parts) => parts.iter().for_each(|part| collect_equalities(part, found)),
        ("$eq", [left, right]) => {
            for (field, other) in [(left, right), (right, left)] {
                found.extend(field.as_path().zip(other.as_constant().flatten()));
            }
        }
        _ => {}
    }
}

/// Evaluates a command's `let` into `context.variables`. Each variable may use those before it.
pub fn define_variables(definitions: Doc, context: &mut Context) -> Result<()> {
    for definition in definitions {
        check_variable_name(definition.name)?;
        let expr = Expr::compile(definition.value(), context)?;
        if expr.reads().whole_document || !expr.reads().fields.is_empty() || expr.reads().has_meta() {
            crate::bail!(
                Location(4890500),
                "the variable '{}' of a command's let cannot read a field or $meta",
                definition.name
            );
        }
        set_variable(context, definition.name, expr.evaluate(Doc::EMPTY, &Meta::NONE, &Arena::new())?);
    }
    Ok(())
}

/// Adds or replaces one of `context.variables`, where a missing value is kept as `undefined`.
pub fn set_variable(context: &mut Context, name: &str, value: Option<Value>) {
    let mut variables = Writer::new();
    variables.field(name, value.unwrap_or(Value::Undefined));
    for other in context.variables.as_deref().map_or(Doc::EMPTY, DocBuf::as_doc) {
        if other.name != name {
            variables.element(other);
        }
    }
    context.variables = Some(Rc::new(variables.finish()));
}
