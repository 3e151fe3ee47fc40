//! BSON to [`Node`]s, with constants folded.

use std::cell::RefCell;

use super::arena::Arena;
use super::call::{Operator, Syntax, wrong};
use super::node::{CallNode, Node, Scope, Source, follow};
use super::numbering::Numbering;
use super::{Meta, Reads, operators};
use crate::bail;
use crate::context::Context;
use crate::error::{Code, Error, Result};
use crate::value::{Doc, MAX_COMMAND_DEPTH, Path, Value, is_among};

/// Each variable in scope takes a stack frame.
const MAX_VARIABLES: usize = 1000;
const UNSUPPORTED: &str = "$toArray $toObject $toHashedIndexKey $createUUID $createObjectId $hash $hexHash \
    $serializeEJSON $deserializeEJSON $similarityCosine $similarityDotProduct $similarityEuclidean";
/// The server never folds these, so they fail only for a document.
const FAIL_LATE: &str = "$filter $map $reduce $zip $sortArray $regexMatch $regexFind $regexFindAll $replaceOne \
    $replaceAll";
/// Nor these, or anything inside them.
const NEVER_ENTERED: &str = "$getField $setField $unsetField $firstN $lastN $minN $maxN $median $percentile";

pub struct Parser<'c> {
    pub context: &'c Context,
    pub reads: Reads,
    /// The variables in scope, innermost last.
    variables: Vec<Box<str>>,
    /// How many variables of the context, and operators that the server never folds, have been met.
    unsettled: usize,
    /// Whether a constant that cannot be evaluated is left to fail for a document.
    defers_errors: bool,
}

/// Refuses a name that cannot be part of a path.
pub fn check_field_name(name: &str) -> Result<()> {
    if name.is_empty() {
        bail!(Location(15998), "a field name in a path cannot be empty");
    } else if name.starts_with('$') && !matches!(name, "$id" | "$ref" | "$db") {
        bail!(Location(16410), "the field name '{name}' cannot start with '$'; use $getField or $setField");
    } else if name.contains('\0') {
        bail!(Location(16411), "a field name cannot hold a null byte");
    } else if name.contains('.') {
        bail!(Location(16412), "the field name '{name}' cannot hold a '.'; use $getField or $setField");
    }
    Ok(())
}

/// A dotted path as pipelines accept it.
pub fn field_path(text: &str) -> Result<Path> {
    if text.is_empty() {
        bail!(Location(40352), "a field path cannot be empty");
    } else if text.ends_with('.') {
        bail!(Location(40353), "the field path '{text}' cannot end with a '.'");
    } else if text.split('.').count() > MAX_COMMAND_DEPTH {
        bail!(Overflow, "a field path may have at most {MAX_COMMAND_DEPTH} parts");
    }
    text.split('.').try_for_each(check_field_name)?;
    Ok(Path::new(text))
}

/// Refuses a name that users cannot give to a variable.
pub fn check_variable_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_lowercase() || !first.is_ascii());
    if name == "CURRENT" || starts_well && is_word(name) {
        return Ok(());
    }
    bail!(FailedToParse, "'{name}' cannot name a variable: use a lower-case letter, then letters, digits or _")
}

fn is_word(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii())
}

/// The values of an object's fields, in the order of `names`. See [`Syntax::Named`].
pub fn named<'v>(who: &str, spec: Value<'v>, names: &str, codes: &[i32]) -> Result<Vec<Option<Value<'v>>>> {
    let code = |position: usize| codes.get(position).or(codes.last()).copied().unwrap_or(9);
    let fail = |position, message| Err(Error::new(Code::from_number(code(position)), message));
    let spec = spec.as_doc().ok_or_else(|| wrong(code(0), who, "an object", Some(spec)))?;
    let bare_names = || names.split_terminator(' ').map(|name| name.trim_end_matches('?'));
    if let Some(unknown) = spec.iter().find(|field| bare_names().all(|name| name != field.name)) {
        return fail(1, format!("{who} has no argument '{}'; it takes {{{names}}}", unknown.name));
    }
    let mut required = names.split_terminator(' ').filter(|name| !name.ends_with('?')).enumerate();
    if let Some((position, name)) = required.find(|(_, name)| spec.get(name).is_none()) {
        return fail(2 + position, format!("{who} needs the argument '{name}'"));
    }
    Ok(bare_names().map(|name| spec.get(name)).collect())
}

impl<'c> Parser<'c> {
    pub fn new(context: &'c Context) -> Self {
        Parser {
            context,
            reads: Reads::default(),
            variables: Vec::new(),
            unsettled: 0,
            defers_errors: context.defers_errors,
        }
    }

    pub fn parse(&mut self, spec: Value) -> Result<Node> {
        let unsettled = self.unsettled;
        let node = match spec {
            Value::String(text) if text.starts_with('$') => return self.path(&text[1..]),
            Value::Array(items) => Node::Array(self.each(items)?),
            Value::Doc(doc) => self.object(doc)?,
            _ => return Ok(Node::constant(Some(spec))),
        };
        match self.fold(&node) {
            Ok(folded) => Ok(folded.unwrap_or(node)),
            // To the server such a part is no constant, and this may be a branch that guards against its value.
            Err(_) if self.unsettled > unsettled || self.defers_errors => Ok(node),
            Err(error) => Err(error),
        }
    }

    fn fold(&self, node: &Node) -> Result<Option<Node>> {
        let is_fixed = |node: &Node| matches!(node, Node::Constant(_) | Node::Absent);
        let can_fold = match node {
            Node::Array(items) => items.iter().all(is_fixed),
            Node::Object(fields) => fields.iter().all(|(_, node)| is_fixed(node)),
            Node::Call(call) => !matches!(call.operator.name, "$rand" | "$meta") && call.arguments.iter().all(is_fixed),
            _ => false,
        };
        let arena = Arena::new();
        let scope =
            Scope { root: Doc::EMPTY, meta: &Meta::NONE, arena: &arena, context: self.context, variables: None };
        can_fold.then(|| node.evaluate(&scope).map(Node::constant)).transpose()
    }

    pub fn each(&mut self, items: Doc) -> Result<Vec<Node>> {
        self.optional(&items.values().map(Some).collect::<Vec<_>>())
    }

    pub fn optional(&mut self, specs: &[Option<Value>]) -> Result<Vec<Node>> {
        let mut nodes = Vec::with_capacity(specs.len());
        for spec in specs {
            nodes.push(spec.map_or(Ok(Node::Absent), |spec| self.parse(spec))?);
        }
        Ok(nodes)
    }

    /// If `defers`, a constant in what `parse` reads fails only when a document needs it.
    pub fn deferring_errors<T>(&mut self, defers: bool, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outside = self.defers_errors;
        self.defers_errors |= defers;
        let parsed = parse(self);
        self.defers_errors = outside;
        parsed
    }

    /// Parses `spec` with more variables in scope.
    pub fn with_variables(&mut self, names: &[&str], spec: Option<Value>) -> Result<Node> {
        let outer = self.variables.len();
        if outer + names.len() > MAX_VARIABLES {
            bail!(Overflow, "an expression may have at most {MAX_VARIABLES} variables in scope");
        }
        for &name in names {
            self.variables.push(name.into());
        }
        let node = self.parse(spec.unwrap_or(Value::Null));
        self.variables.truncate(outer);
        node
    }

    /// What follows the first `$`.
    pub fn path(&mut self, text: &str) -> Result<Node> {
        let (variable, path) = match text.strip_prefix('$') {
            None if text.is_empty() => bail!(Location(16872), "'$' by itself is not a field path; use $literal"),
            None => ("CURRENT", Some(text)),
            Some(text) => text.split_once('.').map_or((text, None), |(name, path)| (name, Some(path))),
        };
        if !variable.starts_with(|first: char| first.is_ascii_alphabetic() || !first.is_ascii()) || !is_word(variable) {
            bail!(FailedToParse, "'{variable}' is not a variable's name");
        }
        let path = path.map(field_path).transpose()?;
        let source = if let Some(distance) = self.variables.iter().rev().position(|name| **name == *variable) {
            Source::Variable(distance)
        } else if matches!(variable, "ROOT" | "CURRENT") {
            match &path {
                Some(path) => self.reads.add_path(path.as_str()),
                None => self.reads.whole_document = true,
            }
            Source::Root
        } else {
            let value = self.constant_variable(variable)?;
            return Ok(Node::constant(follow(value, path.as_ref().map_or(&[], Path::parts), &Arena::new())?));
        };
        Ok(path.map_or(Node::Whole(source), |path| Node::Path(source, path)))
    }

    fn constant_variable(&mut self, name: &str) -> Result<Option<Value<'c>>> {
        if let Some(value) = self.context.variables.as_ref().and_then(|variables| variables.as_doc().get(name)) {
            self.unsettled += 1;
            return Ok(Some(value).filter(|value| !matches!(value, Value::Undefined)));
        }
        match name {
            "NOW" => Ok(Some(Value::Date(self.context.now))),
            "REMOVE" => Ok(None),
            "CLUSTER_TIME" | "USER_ROLES" | "SEARCH_META" => {
                bail!(NotImplemented, "$${name} is not supported: there is no cluster, user or search service")
            }
            _ => bail!(Location(17276), "use of undefined variable: {name}"),
        }
    }

    fn object(&mut self, doc: Doc) -> Result<Node> {
        if let Some(first) = doc.first().filter(|first| first.name.starts_with('$')) {
            if doc.iter().nth(1).is_some() {
                bail!(Location(15983), "an object with an operator must have no other field: {doc}");
            }
            return self.call(first.name, first.value());
        }
        let mut fields: Vec<(Box<str>, Node)> = Vec::new();
        let mut names = Numbering::default();
        for field in doc {
            check_field_name(field.name)?;
            if !names.add_key(field.name.as_bytes()).1 {
                bail!(Location(16406), "the field '{}' appears twice in an object", field.name);
            }
            fields.push((field.name.into(), self.parse(field.value())?));
        }
        Ok(Node::Object(fields))
    }

    fn call(&mut self, name: &str, spec: Value) -> Result<Node> {
        let operator = match name {
            "$literal" | "$const" => return Ok(Node::constant(Some(spec))),
            "$function" | "$accumulator" => {
                bail!(
                    NotImplemented,
                    "{name} is not supported, as no JavaScript runs in a query; use operators such as $map, $reduce and $switch"
                )
            }
            "$top" | "$bottom" | "$topN" | "$bottomN" => {
                bail!(NotImplemented, "{name} is supported only as an accumulator; for an array use $sortArray")
            }
            _ if is_among(UNSUPPORTED, name) => {
                bail!(NotImplemented, "{name} is not supported; compute the value in JavaScript")
            }
            _ => operators::find(name),
        };
        let Some(operator) = operator else { bail!(InvalidPipelineOperator, "unrecognized expression '{name}'") };
        let is_never_entered = is_among(NEVER_ENTERED, name);
        self.unsettled += usize::from(is_never_entered || is_among(FAIL_LATE, name));
        let arguments = self.deferring_errors(is_never_entered, |parser| match operator.syntax {
            Syntax::List(least, most) => parser.list(operator.name, spec, least, most),
            Syntax::Named(names, codes) => parser.optional(&named(name, spec, names, codes)?),
            Syntax::Custom(parse) => parse(parser, operator.name, spec),
        })?;
        Ok(call_node(operator, if name == "$sum" { terms(arguments) } else { arguments }))
    }

    /// See [`Syntax::List`].
    pub fn list(&mut self, name: &str, spec: Value, least: u8, most: u8) -> Result<Vec<Node>> {
        let arguments = spec.as_array().map_or_else(|| vec![Some(spec)], |items| items.values().map(Some).collect());
        let (arguments, count) = (self.optional(&arguments)?, arguments.len());
        if least == most && count != usize::from(least) {
            bail!(Location(16020), "{name} takes exactly {least} arguments, but was given {count}");
        } else if count < least.into() && most == u8::MAX {
            let code = if name == "$ifNull" { 1257300 } else { 17045 };
            bail!(Location(code), "{name} takes at least {least} arguments, but was given {count}");
        } else if count < least.into() || (most < u8::MAX && count > most.into()) {
            bail!(Location(28667), "{name} takes {least} to {most} arguments, but was given {count}");
        }
        Ok(arguments)
    }
}

/// The server adds the terms of nested sums together, and so rounds once. A lone argument may be an array of terms.
fn terms(arguments: Vec<Node>) -> Vec<Node> {
    let is_list = arguments.len() > 1;
    let spread = |node| match node {
        Node::Call(call) if is_list && call.operator.name == "$sum" && call.arguments.len() > 1 => call.arguments,
        other => vec![other],
    };
    arguments.into_iter().flat_map(spread).collect()
}

fn call_node(operator: &'static Operator, arguments: Vec<Node>) -> Node {
    Node::Call(Box::new(CallNode { operator, arguments, last_regex: RefCell::new(None) }))
}
