//! Operators that evaluate an expression for each item of an array.

use crate::error::Result;
use crate::expr::arena::push;
use crate::expr::call::{Call, Evaluated, NULL, Operator, Syntax, operator, wrong};
use crate::expr::node::{Node, within_depth};
use crate::expr::parse::{Parser, check_variable_name, named};
use crate::value::{Value, ValueBuf, Writer};

pub const OPERATORS: &[Operator] = &[
    operator("$map", Syntax::Custom(parse), map),
    operator("$filter", Syntax::Custom(parse), filter),
    operator("$reduce", Syntax::Custom(parse), reduce),
];

const INPUT: usize = 0;
/// The limit of `$filter`, or the initial value of `$reduce`.
const EXTRA: usize = 1;
const BODY: usize = 2;

fn parse(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let mut parts = match name {
        "$map" => named(name, spec, "input in arrayIndexAs? as?", &[16878, 16879, 16880, 16882])?,
        "$filter" => named(name, spec, "input limit? cond arrayIndexAs? as?", &[28646, 28647, 28648, 28650])?,
        _ => {
            named(name, spec, "input initialValue in arrayIndexAs? as? valueAs?", &[40075, 40076, 40077, 40078, 40079])?
        }
    };
    if name == "$map" {
        parts.insert(EXTRA, None);
    }
    let mut variables = Vec::new();
    for (given, default) in parts[BODY + 1..].iter().zip(["IDX", "this", "value"]) {
        variables.push(match given {
            None => default,
            Some(Value::String(variable)) => check_variable_name(variable).map(|()| *variable)?,
            _ => return Err(wrong(9, name, "a string to name a variable", *given)),
        });
    }
    let mut nodes = parser.optional(&parts[..BODY])?;
    nodes.push(parser.with_variables(&variables, parts[BODY])?);
    Ok(nodes)
}

fn map<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(input) = call.array(INPUT, 16883)? else { return NULL };
    let mut results = Writer::array();
    for (position, item) in input.values().enumerate() {
        call.with_variables(BODY, &[Some(position.into()), Some(item)], &mut |result| push(&mut results, result))?;
    }
    within_depth(call.arena().array(results)?)
}

fn filter<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(input) = call.array(INPUT, 28651)? else { return NULL };
    let limit = if input.is_empty() { None } else { call.present(EXTRA)? };
    let mut room = if limit.is_some() { call.to_int(limit, [327391; 2])? } else { i32::MAX };
    if room < 1 {
        return Err(call.wrong(327392, "a positive limit", limit));
    }
    let mut kept = Writer::array();
    for (position, item) in input.values().enumerate() {
        call.with_variables(BODY, &[Some(position.into()), Some(item)], &mut |verdict| {
            if verdict.is_some_and(|verdict| verdict.is_truthy()) {
                kept.item(item);
                room -= 1;
            }
            Ok(())
        })?;
        if room == 0 {
            break;
        }
    }
    call.arena().array(kept)
}

fn reduce<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(input) = call.array(INPUT, 40080)? else { return NULL };
    let mut value = call.get(EXTRA)?.map(ValueBuf::new);
    for (position, item) in input.values().enumerate() {
        let before = value.take();
        let variables = [Some(position.into()), Some(item), before.as_ref().map(ValueBuf::value)];
        call.with_variables(BODY, &variables, &mut |result| {
            value = result.map(ValueBuf::new);
            Ok(())
        })?;
    }
    call.arena().keep(value)
}
