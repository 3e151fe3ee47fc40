//! What an operator is, and what it is given: arguments that are evaluated only when it asks for them.

use std::ops::Range;

use super::arena::Arena;
use super::node::{CallNode, Node, Scope, Variable};
use super::parse::Parser;
use crate::error::{Code, Error, Result};
use crate::value::{Collation, Doc, Number, Value};

/// `None` is "missing".
pub type Evaluated<'a> = Result<Option<Value<'a>>>;

pub const NULL: Evaluated = Ok(Some(Value::Null));

pub struct Operator {
    pub name: &'static str,
    pub syntax: Syntax,
    pub run: for<'a> fn(&Call<'a>) -> Evaluated<'a>,
}

pub enum Syntax {
    /// An array of at least and at most so many arguments, or a single one without the array.
    List(u8, u8),
    /// An object. The names are separated by spaces, and optional ones end in `?`. The codes are those for
    /// something other than an object, for an unknown name, and for each required name when it is absent.
    Named(&'static str, &'static [i32]),
    Custom(fn(&mut Parser, &'static str, Value) -> Result<Vec<Node>>),
}

pub const ANY: Syntax = Syntax::List(0, u8::MAX);
pub const ONE: Syntax = Syntax::List(1, 1);
pub const TWO: Syntax = Syntax::List(2, 2);

pub const fn operator(name: &'static str, syntax: Syntax, run: for<'a> fn(&Call<'a>) -> Evaluated<'a>) -> Operator {
    Operator { name, syntax, run }
}

pub struct Call<'a> {
    pub node: &'a CallNode,
    pub scope: Scope<'a>,
}

pub fn ok<'a>(value: impl Into<Value<'a>>) -> Evaluated<'a> {
    Ok(Some(value.into()))
}

/// `None` for missing, null and undefined.
#[inline]
pub fn present(value: Option<Value>) -> Option<Value> {
    value.filter(|value| !matches!(value, Value::Null | Value::Undefined))
}

/// The error for an operand that `who` cannot use.
#[cold]
#[inline(never)]
pub fn wrong(code: i32, who: &str, wanted: &str, found: Option<Value>) -> Error {
    Error::new(
        Code::from_number(code),
        match found {
            Some(value) => format!("{who} needs {wanted}, but found the {} {value}", value.type_name()),
            None => format!("{who} needs {wanted}, but the value is missing"),
        },
    )
}

impl<'a> Call<'a> {
    pub fn name(&self) -> &'static str {
        self.node.operator.name
    }

    pub fn arena(&self) -> &'a Arena {
        self.scope.arena
    }

    pub fn collation(&self) -> Collation {
        self.scope.context.collation
    }

    pub fn count(&self) -> usize {
        self.node.arguments.len()
    }

    /// Whether an optional argument was given.
    pub fn has(&self, position: usize) -> bool {
        !matches!(self.node.arguments.get(position), None | Some(Node::Absent))
    }

    pub fn is_constant(&self, position: usize) -> bool {
        matches!(self.node.arguments.get(position), Some(Node::Constant(_)))
    }

    #[inline(never)]
    pub fn get(&self, position: usize) -> Evaluated<'a> {
        self.node.arguments.get(position).map_or(Ok(None), |node| node.evaluate(&self.scope))
    }

    /// `None` for missing, null and undefined.
    #[inline(never)]
    pub fn present(&self, position: usize) -> Evaluated<'a> {
        self.get(position).map(present)
    }

    /// The first arguments, for an operator that looks at none until all have been evaluated.
    pub fn all<const N: usize>(&self) -> Result<[Option<Value<'a>>; N]> {
        let mut values = [None; N];
        for (position, value) in values.iter_mut().enumerate() {
            *value = self.get(position)?;
        }
        Ok(values)
    }

    /// The two arguments. Like the server, it reports the failure of the second if both fail.
    #[inline]
    pub fn both(&self) -> Result<[Option<Value<'a>>; 2]> {
        let second = self.get(1)?;
        Ok([self.get(0)?, second])
    }

    pub fn is_true(&self, position: usize) -> Result<bool> {
        Ok(self.get(position)?.is_some_and(|value| value.is_truthy()))
    }

    pub fn wrong(&self, code: i32, wanted: &str, found: impl Into<Option<Value<'a>>>) -> Error {
        wrong(code, self.name(), wanted, found.into())
    }

    pub fn to_number(&self, value: Value<'a>, code: i32) -> Result<Number> {
        value.as_number().ok_or_else(|| self.wrong(code, "a number", value))
    }

    pub fn to_array(&self, value: Value<'a>, code: i32) -> Result<Doc<'a>> {
        value.as_array().ok_or_else(|| self.wrong(code, "an array", value))
    }

    /// The codes are for something other than a number, and for a number that is no int.
    #[inline(never)]
    pub fn to_int(&self, value: Option<Value<'a>>, codes: [i32; 2]) -> Result<i32> {
        let number = value.and_then(|value| value.as_number());
        let int = number.and_then(|number| number.to_exact_i64()?.try_into().ok());
        int.ok_or_else(|| self.wrong(codes[usize::from(number.is_some())], "a whole number of 32 bits", value))
    }

    /// This and the next two give `None` for missing, null and undefined, and fail with `code` for another type.
    #[inline(never)]
    pub fn number(&self, position: usize, code: i32) -> Result<Option<Number>> {
        self.present(position)?.map(|value| self.to_number(value, code)).transpose()
    }

    #[inline(never)]
    pub fn array(&self, position: usize, code: i32) -> Result<Option<Doc<'a>>> {
        self.present(position)?.map(|value| self.to_array(value, code)).transpose()
    }

    #[inline(never)]
    pub fn string(&self, position: usize, code: i32) -> Result<Option<&'a str>> {
        let text = |value: Value<'a>| value.as_str().ok_or_else(|| self.wrong(code, "a string", value));
        self.present(position)?.map(text).transpose()
    }

    #[inline(never)]
    pub fn required_array(&self, position: usize, code: i32) -> Result<Doc<'a>> {
        let value = self.get(position)?;
        value.and_then(|value| value.as_array()).ok_or_else(|| self.wrong(code, "an array", value))
    }

    #[inline(never)]
    pub fn required_string(&self, position: usize, code: i32) -> Result<&'a str> {
        let value = self.get(position)?;
        value.and_then(|value| value.as_str()).ok_or_else(|| self.wrong(code, "a string", value))
    }

    /// The optional start and end of the `$indexOf` operators. The codes are for no int, and for a negative one.
    pub fn search_range(&self, codes: [i32; 2]) -> Result<Range<usize>> {
        let bound = |position, default| {
            if !self.has(position) {
                return Ok(default);
            }
            let value = self.get(position)?;
            let bound = usize::try_from(self.to_int(value, [codes[0]; 2])?);
            bound.map_err(|_| self.wrong(codes[1], "a position that is not negative", value))
        };
        Ok(bound(2, 0)?..bound(3, usize::MAX)?)
    }

    /// Evaluates an argument with more variables, and lends the result to `then`. What it computed is then freed.
    pub fn with_variables(
        &self,
        position: usize,
        values: &[Option<Value>],
        then: &mut dyn FnMut(Option<Value>) -> Result<()>,
    ) -> Result<()> {
        crate::pace::spend(1)?;
        let arena = self.arena().nested();
        let node = self.node.arguments.get(position).unwrap_or(&Node::Absent);
        bind(node, Scope { arena: &arena, ..self.scope }, values, then)
    }
}

fn bind(
    node: &Node,
    scope: Scope,
    values: &[Option<Value>],
    then: &mut dyn FnMut(Option<Value>) -> Result<()>,
) -> Result<()> {
    let Some((&value, rest)) = values.split_first() else { return then(node.evaluate(&scope)?) };
    bind(node, Scope { variables: Some(&Variable { value, outer: scope.variables }), ..scope }, rest, then)
}
