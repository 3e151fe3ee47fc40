//! From a specification to a [`Projection`], with the server's errors.

use super::{Mode, Node, Projection, Rule};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Expr, Reads, field_path};
use crate::query::Filter;
use crate::query::parse::DBREF_FIELDS;
use crate::value::{Doc, DocBuf, Element, Number, Path, Value};

/// Each field of a nested projection repeats the path to it.
const MAX_PARENT_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Find,
    Project,
    AddFields,
}

impl Projection {
    /// The projection of `find`. An empty one keeps everything.
    pub fn compile(spec: Doc, context: &Context) -> Result<Projection> {
        Parser::parse(spec, Dialect::Find, context)
    }

    /// The stage `$project`.
    pub fn project(spec: Value, context: &Context) -> Result<Projection> {
        match spec {
            Value::Doc(fields) if fields.is_empty() => bail!(Location(51272), "$project needs at least one field"),
            Value::Doc(fields) => Parser::parse(fields, Dialect::Project, context),
            _ => bail!(Location(15969), "$project needs a document, not {spec}"),
        }
    }

    /// The stages `$addFields` and `$set`.
    pub fn add_fields(spec: Value, context: &Context) -> Result<Projection> {
        let Some(fields) = spec.as_doc() else { bail!(Location(40272), "$addFields needs a document, not {spec}") };
        Parser::parse(fields, Dialect::AddFields, context)
    }

    /// The stage `$unset`.
    pub fn unset(spec: Value, context: &Context) -> Result<Projection> {
        let paths = match spec {
            Value::String(_) => vec![spec],
            Value::Array(paths) if paths.is_empty() => bail!(Location(31119), "$unset needs at least one field"),
            Value::Array(paths) => paths.values().collect(),
            _ => bail!(Location(31002), "$unset needs a field name or an array of them, not {spec}"),
        };
        let mut parser = Parser::new(Dialect::Project, context);
        for path in paths {
            let Some(path) = path.as_str() else { bail!(Location(31120), "$unset needs field names, not {path}") };
            parser.add(&field_path(path)?, Rule::Drop)?;
        }
        Ok(parser.finish(Mode::Exclude))
    }
}

struct Parser<'a> {
    dialect: Dialect,
    context: &'a Context,
    root: Node,
    reads: Reads,
    positional: Option<Path>,
    /// Settled by the first field that only one mode allows.
    mode: Option<Mode>,
    has_elem_match: bool,
    has_slice: bool,
    has_meta: bool,
}

impl<'a> Parser<'a> {
    fn new(dialect: Dialect, context: &'a Context) -> Self {
        let (root, reads) = Default::default();
        Parser {
            dialect,
            context,
            root,
            reads,
            positional: None,
            mode: None,
            has_elem_match: false,
            has_slice: false,
            has_meta: false,
        }
    }

    fn parse(spec: Doc, dialect: Dialect, context: &'a Context) -> Result<Projection> {
        let mut parser = Parser::new(dialect, context);
        for element in spec {
            parser.field(element.name, element.value())?;
        }
        let id = parser.root.place("_id").map(|place| &parser.root.children[place].1);
        let includes = match id {
            _ if dialect == Dialect::AddFields => false,
            Some(Rule::Keep) => true,
            _ if parser.has_slice => false,
            _ => parser.has_elem_match || dialect == Dialect::Project && parser.has_meta,
        };
        let mode = parser.mode.unwrap_or(if includes { Mode::Include } else { Mode::Exclude });
        if mode == Mode::Include && id.is_none() {
            parser.add(&Path::new("_id"), Rule::Keep)?;
        }
        Ok(parser.finish(mode))
    }

    fn finish(self, mode: Mode) -> Projection {
        Projection { root: self.root, mode, positional: self.positional, reads: self.reads }
    }

    fn field(&mut self, name: &str, value: Value) -> Result<()> {
        if self.dialect != Dialect::AddFields {
            if name.contains(".$.") {
                bail!(Location(31394), "the positional $ must end its path, but '{name}' goes on");
            }
            if let Some(array) = name.strip_suffix(".$") {
                return self.position(array, value);
            }
        }
        let path = field_path(name)?;
        let rule = match (value, flag(value)) {
            (Value::Doc(spec), _) => match spec.first() {
                None if self.dialect == Dialect::AddFields => self.expression(value)?,
                None => bail!(Location(51270), "the projection of '{name}' is an empty document"),
                Some(first) if self.is_operator(first.name) && spec.iter().nth(1).is_none() => {
                    self.operator(&path, first, value)?
                }
                Some(_) => return spec.iter().try_for_each(|inner| self.nested(name, inner)),
            },
            _ if self.dialect == Dialect::AddFields => self.expression(value)?,
            (_, Some(keep)) => {
                match (keep, name) {
                    (_, "_id") => {}
                    (true, _) => self.settle(Mode::Include, name, 31253)?,
                    (false, _) => self.settle(Mode::Exclude, name, 31254)?,
                }
                if keep { Rule::Keep } else { Rule::Drop }
            }
            _ => {
                self.settle(Mode::Include, name, 31310)?;
                self.expression(value)?
            }
        };
        self.add(&path, rule)
    }

    /// In a projection, `{ $id: 1 }` names a field of a DBRef. `$addFields` has no such exception on the server.
    fn is_operator(&self, name: &str) -> bool {
        name.starts_with('$') && (self.dialect == Dialect::AddFields || !DBREF_FIELDS.contains(&name))
    }

    fn nested(&mut self, parent: &str, inner: Element) -> Result<()> {
        if self.dialect == Dialect::AddFields && inner.name.contains('.') {
            bail!(Location(40183), "the dotted name '{}' cannot stand inside '{parent}'", inner.name);
        } else if parent.len() > MAX_PARENT_BYTES {
            bail!(Overflow, "the path to a nested projection may be at most {MAX_PARENT_BYTES} bytes long");
        }
        self.field(&format!("{parent}.{}", inner.name), inner.value())
    }

    fn settle(&mut self, mode: Mode, name: &str, code: i32) -> Result<()> {
        if *self.mode.get_or_insert(mode) != mode {
            bail!(
                Location(code),
                "a projection cannot both exclude fields and include or compute them, as at '{name}'"
            );
        }
        Ok(())
    }

    fn expression(&mut self, spec: Value) -> Result<Rule> {
        let expr = Expr::compile(spec, self.context)?;
        self.reads.add(expr.reads());
        Ok(Rule::Compute(expr))
    }

    fn operator(&mut self, path: &Path, operator: Element, whole: Value) -> Result<Rule> {
        match (self.dialect, operator.name, slice(operator.value())) {
            (Dialect::Find, "$elemMatch", _) => return self.elem_match(path, operator),
            (Dialect::Find, "$slice", Some(rule)) => {
                self.has_slice = true;
                return Ok(rule);
            }
            (Dialect::AddFields, ..) => {}
            (_, "$meta", _) => self.has_meta = true,
            _ => self.settle(Mode::Include, path.as_str(), 31252)?,
        }
        self.expression(whole)
    }

    fn elem_match(&mut self, path: &Path, operator: Element) -> Result<Rule> {
        if operator.value().as_doc().is_none() {
            bail!(Location(31274), "$elemMatch needs a document, not {}", operator.value());
        } else if path.parts().len() > 1 {
            bail!(Location(31275), "$elemMatch cannot project the nested field '{path}'; use $filter");
        } else if self.positional.is_some() {
            bail!(Location(31255), "a projection cannot have both the positional $ and $elemMatch");
        }
        self.has_elem_match = true;
        let test = DocBuf::build(|test| _ = test.element(operator));
        Filter::compile_field(path.as_str(), test.as_doc().into(), self.context).map(Rule::ElemMatch)
    }

    fn position(&mut self, name: &str, value: Value) -> Result<()> {
        match flag(value) {
            _ if self.dialect != Dialect::Find => bail!(Location(31324), "$project cannot use the positional $"),
            None => bail!(Location(31308), "the positional '{name}.$' takes 1, not {value}"),
            Some(false) => bail!(Location(31395), "the positional '{name}.$' cannot be excluded"),
            _ if self.positional.is_some() => bail!(Location(31276), "a projection can have only one positional $"),
            _ if self.has_elem_match => {
                bail!(Location(31256), "a projection cannot have both the positional $ and $elemMatch")
            }
            Some(true) => self.settle(Mode::Include, name, 31253)?,
        }
        let path = field_path(name)?;
        self.add(&path, Rule::Keep)?;
        self.positional = Some(path);
        Ok(())
    }

    fn add(&mut self, path: &Path, rule: Rule) -> Result<()> {
        let computes = matches!(rule, Rule::Compute(_));
        let Some((last, parents)) = path.parts().split_last() else { return Ok(()) };
        let name = parents.first().unwrap_or(last);
        if !matches!(rule, Rule::Drop) && (!computes || !parents.is_empty()) {
            self.reads.add_path(&name.name);
        }
        let collision = |code| {
            let code = if self.dialect == Dialect::AddFields { 40176 } else { code };
            Err(crate::error!(Location(code), "path collision: '{path}' overlaps another field of the projection"))
        };
        let mut node = &mut self.root;
        for part in parents {
            node.computes |= computes;
            let place = node.place(&part.name).unwrap_or_else(|| node.push(&part.name, Rule::Nested(Node::default())));
            let Rule::Nested(child) = &mut node.children[place].1 else { return collision(31249) };
            node = child;
        }
        if node.place(&last.name).is_some() {
            return collision(31250);
        }
        node.computes |= computes;
        node.push(&last.name, rule);
        Ok(())
    }
}

/// A number or a boolean says whether to keep a field.
fn flag(value: Value) -> Option<bool> {
    (matches!(value, Value::Bool(_)) || value.as_number().is_some()).then(|| value.is_truthy())
}

/// Anything else is the `$slice` of expressions.
fn slice(argument: Value) -> Option<Rule> {
    let int = |value: Value| value.as_number().map(Number::to_f64).map(|n| n as i32);
    if let Some(count) = int(argument) {
        return Some(Rule::Slice { skip: count.min(0), limit: count.saturating_abs() });
    }
    let mut numbers = argument.as_array()?.values().map(int);
    match (numbers.next()??, numbers.next()??, numbers.next()) {
        (skip, limit @ 1.., None) => Some(Rule::Slice { skip, limit }),
        _ => None,
    }
}
