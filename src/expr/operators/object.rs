//! Operators on the fields of objects, whatever their names.

use crate::bail;
use crate::error::Result;
use crate::expr::call::{Call, Evaluated, NULL, ONE, Operator, Syntax, ok, operator, present, wrong};
use crate::expr::node::{Node, within_depth};
use crate::expr::numbering::Fields;
use crate::expr::parse::{Parser, named};
use crate::value::{Doc, Value, Writer};

pub const OPERATORS: &[Operator] = &[
    operator("$getField", Syntax::Custom(parse_get), get),
    operator("$setField", Syntax::Custom(parse_set), set),
    operator("$unsetField", Syntax::Custom(parse_set), set),
    operator("$objectToArray", ONE, to_array),
    operator("$arrayToObject", ONE, from_array),
    operator("$bsonSize", ONE, |call| object(call, 0, 31393)?.map_or(NULL, |doc| ok(doc.bytes().len()))),
];

fn object<'a>(call: &Call<'a>, position: usize, code: i32) -> Result<Option<Doc<'a>>> {
    call.present(position)?.map(|value| value.as_doc().ok_or_else(|| call.wrong(code, "an object", value))).transpose()
}

fn parse_get(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    match spec.as_doc().filter(|doc| doc.first().is_none_or(|first| !first.name.starts_with('$'))) {
        Some(_) => parser.optional(&named(name, spec, "field input", &[0, 3041701, 3041702, 3041703])?),
        None => parser.optional(&[Some(spec), Some("$$CURRENT".into())]),
    }
}

fn get<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let name = call.required_string(0, 3041704)?;
    match call.get(1)? {
        Some(Value::Doc(doc)) => Ok(doc.get(name)),
        Some(Value::Null | Value::Undefined) => NULL,
        _ => Ok(None),
    }
}

fn parse_set(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let names = if name == "$setField" { "field input value" } else { "field input" };
    let nodes = parser.optional(&named(name, spec, names, &[4161100, 4161101, 4161102, 4161109, 4161103])?)?;
    match nodes[0].as_constant() {
        Some(Some(Value::String(field))) if !field.contains('\0') => Ok(nodes),
        Some(other) => Err(wrong(4161107, name, "a string without null bytes as 'field'", other)),
        None => bail!(Location(4161106), "{name} needs a constant as 'field'; use $literal for a name with a '$'"),
    }
}

fn set<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(input) = object(call, 1, 4161105)? else { return NULL };
    let (name, mut value, mut changed) = (call.required_string(0, 4161107)?, call.get(2)?, Writer::new());
    for field in input {
        if field.name != name {
            changed.element(field);
        } else if let Some(value) = value.take() {
            changed.field(name, value);
        }
    }
    if let Some(value) = value {
        changed.field(name, value);
    }
    within_depth(call.arena().object(changed)?)
}

fn to_array<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(input) = object(call, 0, 40390)? else { return NULL };
    let mut pairs = Writer::array();
    for field in input {
        pairs.begin_doc("").field("k", field.name).field("v", field.value()).end();
    }
    within_depth(call.arena().array(pairs)?)
}

fn from_array<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(pairs) = call.array(0, 40386)? else { return NULL };
    let first = present(pairs.values().next());
    let mut fields = Fields::default();
    for pair in pairs.values() {
        let refuse = |code| call.wrong(code, "either [name, value] pairs or {k: name, v: value} objects", pair);
        let (name, value, codes) = match (first, pair) {
            (Some(Value::Array(_)), Value::Array(two)) if two.iter().count() == 2 => {
                (two.values().next(), two.values().nth(1), [40395, 4940400])
            }
            (Some(Value::Doc(_)), Value::Doc(two)) if two.iter().count() == 2 => {
                (two.get("k"), two.get("v"), [40394, 4940401])
            }
            (Some(Value::Array(_)), Value::Array(_)) => return Err(refuse(40397)),
            (Some(Value::Array(_)), _) => return Err(refuse(40396)),
            (Some(Value::Doc(_)), Value::Doc(_)) => return Err(refuse(40392)),
            (Some(Value::Doc(_)), _) => return Err(refuse(40391)),
            _ => return Err(refuse(40398)),
        };
        let (name, value) = name.zip(value).ok_or_else(|| refuse(40393))?;
        let name = name.as_str().ok_or_else(|| refuse(codes[0]))?;
        if name.contains('\0') {
            bail!(Location(codes[1]), "a field name cannot hold a null byte");
        }
        fields.set(name, value);
    }
    call.arena().object(fields.to_writer())
}
