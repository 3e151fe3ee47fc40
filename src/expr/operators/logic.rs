//! Comparison, logic, conditions and variables.

use std::cmp::Ordering;

use crate::bail;
use crate::error::Result;
use crate::expr::call::{Call, Evaluated, ONE, Operator, Syntax, TWO, ok, operator, wrong};
use crate::expr::node::Node;
use crate::expr::parse::{Parser, check_variable_name, named};
use crate::value::{Value, ValueBuf, compare, is_among};

pub const OPERATORS: &[Operator] = &[
    operator("$eq", TWO, |call| ok(order(call)?.is_eq())),
    operator("$ne", TWO, |call| ok(order(call)?.is_ne())),
    operator("$gt", TWO, |call| ok(order(call)?.is_gt())),
    operator("$gte", TWO, |call| ok(order(call)?.is_ge())),
    operator("$lt", TWO, |call| ok(order(call)?.is_lt())),
    operator("$lte", TWO, |call| ok(order(call)?.is_le())),
    operator("$cmp", TWO, |call| ok(order(call)? as i32)),
    operator("$and", Syntax::Custom(parse_junction), |call| ok(!any_is(call, false)?)),
    operator("$or", Syntax::Custom(parse_junction), |call| ok(any_is(call, true)?)),
    operator("$not", ONE, |call| ok(!call.is_true(0)?)),
    operator("$cond", Syntax::Custom(parse_cond), |call| call.get(if call.is_true(0)? { 1 } else { 2 })),
    operator("$ifNull", Syntax::List(2, u8::MAX), if_null),
    operator("$switch", Syntax::Custom(parse_switch), switch),
    operator("$let", Syntax::Custom(parse_let), with_let),
    operator("$meta", Syntax::Custom(parse_meta), meta),
    operator("$rand", Syntax::Custom(parse_rand), |call| {
        ok((call.scope.context.host.random() >> 11) as f64 / (1u64 << 53) as f64)
    }),
];

/// Missing sorts as undefined does: below null.
fn order(call: &Call) -> Result<Ordering> {
    let [a, b] = call.both()?;
    Ok(compare(a.unwrap_or(Value::Undefined), b.unwrap_or(Value::Undefined), call.collation()))
}

/// A constant that decides the result stands alone, so that the other operands cannot fail.
fn parse_junction(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let mut operands = parser.list(name, spec, 0, u8::MAX)?;
    let is_true = |constant: Option<Value>| constant.is_some_and(|constant| constant.is_truthy());
    Ok(match operands.iter().position(|operand| operand.as_constant().map(is_true) == Some(name == "$or")) {
        Some(deciding) => vec![operands.swap_remove(deciding)],
        None => operands,
    })
}

fn any_is(call: &Call, truth: bool) -> Result<bool> {
    for position in 0..call.count() {
        if call.is_true(position)? == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

fn parse_cond(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    match spec {
        Value::Doc(_) => parser.optional(&named(name, spec, "if then else", &[0, 17083, 17080, 17081, 17082])?),
        _ => parser.list(name, spec, 3, 3),
    }
}

fn if_null<'a>(call: &Call<'a>) -> Evaluated<'a> {
    for position in 0..call.count() - 1 {
        if let Some(value) = call.present(position)? {
            return ok(value);
        }
    }
    call.get(call.count() - 1)
}

/// The default, then each case and its result.
fn parse_switch(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let parts = named(name, spec, "default? branches", &[40060, 40067, 40068])?;
    let branches = parts[1].and_then(|branches| branches.as_array());
    let branches = branches.ok_or_else(|| wrong(40061, name, "an array of branches", parts[1]))?;
    if branches.is_empty() {
        bail!(Location(40068), "$switch needs at least one branch");
    }
    let (mut nodes, mut is_decided) = (parser.optional(&parts[..1])?, false);
    for branch in branches.values() {
        let specs = named("a branch of $switch", branch, "case then", &[40062, 40063, 40064, 40065])?;
        let parsed = parser.deferring_errors(is_decided, |parser| parser.optional(&specs))?;
        is_decided |= parsed[0].as_constant().flatten().is_some_and(|case| case.is_truthy());
        nodes.extend(parsed);
    }
    Ok(nodes)
}

fn switch<'a>(call: &Call<'a>) -> Evaluated<'a> {
    for case in (1..call.count()).step_by(2) {
        if call.is_true(case)? {
            return call.get(case + 1);
        }
    }
    if !call.has(0) {
        bail!(Location(40066), "no branch of $switch matched, and it has no default");
    }
    call.get(0)
}

/// Each variable's value, then the body.
fn parse_let(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let parts = named(name, spec, "vars in", &[16874, 16875, 16876, 16877])?;
    let variables = parts[0].and_then(|variables| variables.as_doc());
    let variables = variables.ok_or_else(|| wrong(10065, name, "an object as 'vars'", parts[0]))?;
    variables.iter().try_for_each(|variable| check_variable_name(variable.name))?;
    let mut nodes = parser.each(variables)?;
    nodes.push(parser.with_variables(&variables.iter().map(|field| field.name).collect::<Vec<_>>(), parts[1])?);
    Ok(nodes)
}

fn with_let<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (mut values, mut result) = (Vec::new(), None);
    for position in 0..call.count() - 1 {
        values.push(call.get(position)?);
    }
    call.with_variables(values.len(), &values, &mut |value| {
        result = value.map(ValueBuf::new);
        Ok(())
    })?;
    call.arena().keep(result)
}

/// One argument: whether the text score is wanted.
fn parse_meta(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    match spec.as_str() {
        Some("textScore") => parser.reads.text_score = true,
        Some("geoNearDistance") => parser.reads.geo_distance = true,
        Some(kind) if is_among("geoNearPoint sortKey recordId indexKey randVal score", kind) => {
            bail!(NotImplemented, "$meta: \"{kind}\" is not supported; only textScore and geoNearDistance are")
        }
        other => {
            let code = if other.is_some() { 17308 } else { 17307 };
            return Err(wrong(code, name, "'textScore' or 'geoNearDistance'", Some(spec)));
        }
    }
    Ok(vec![Node::constant(Some((spec.as_str() == Some("textScore")).into()))])
}

fn meta<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let meta = call.scope.meta;
    Ok(if call.is_true(0)? { meta.text_score } else { meta.geo_distance }.map(Value::Double))
}

fn parse_rand(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    parser.reads.random = true;
    match spec {
        Value::Doc(doc) | Value::Array(doc) if doc.is_empty() => Ok(Vec::new()),
        Value::Doc(_) | Value::Array(_) => Err(wrong(3040501, name, "{}", Some(spec))),
        _ => Err(wrong(10065, name, "{}", Some(spec))),
    }
}
