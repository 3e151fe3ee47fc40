//! Operators that take arrays apart and put them together.

use crate::bail;
use crate::error::Result;
use crate::expr::arena::{check_size, push};
use crate::expr::call::{ANY, Call, Evaluated, NULL, ONE, Operator, Syntax, TWO, ok, operator, wrong};
use crate::expr::node::{Node, within_depth};
use crate::expr::parse::{Parser, field_path, named};
use crate::expr::ranking::Ranking;
use crate::value::{Doc, Path, Value, Writer, equal, key};

pub const OPERATORS: &[Operator] = &[
    operator("$size", ONE, |call| ok(call.required_array(0, 17124)?.iter().count())),
    operator("$isArray", ONE, |call| ok(matches!(call.get(0)?, Some(Value::Array(_))))),
    operator("$arrayElemAt", TWO, element_at),
    operator("$first", ONE, |call| call.array(0, 28689)?.map_or(NULL, |array| Ok(array.values().next()))),
    operator("$last", ONE, |call| call.array(0, 28689)?.map_or(NULL, |array| Ok(item(array, -1)))),
    operator("$in", TWO, |call| {
        let wanted = call.get(0)?.unwrap_or(Value::Undefined);
        ok(call.required_array(1, 40081)?.values().any(|item| equal(item, wanted, call.collation())))
    }),
    operator("$indexOfArray", Syntax::List(2, 4), index_of),
    operator("$concatArrays", ANY, concat),
    operator("$reverseArray", ONE, |call| {
        let Some(array) = call.array(0, 34435)? else { return NULL };
        call.arena().array_of(&mut array.values().collect::<Vec<_>>().into_iter().rev())
    }),
    operator("$slice", Syntax::List(2, 3), slice),
    operator("$range", Syntax::List(2, 3), range),
    operator("$zip", Syntax::Custom(parse_zip), zip),
    operator("$sortArray", Syntax::Custom(parse_sort), sort),
];

/// Negative positions count from the end.
fn item(array: Doc<'_>, position: i32) -> Option<Value<'_>> {
    let start = if position < 0 { array.iter().count() } else { 0 };
    Some(array.iter().nth(start.checked_add_signed(position as isize)?)?.value())
}

fn element_at<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (Some(array), Some(position)) = (call.present(0)?, call.present(1)?) else { return NULL };
    Ok(item(call.to_array(array, 28689)?, call.to_int(Some(position), [28690, 28691])?))
}

fn index_of<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(array) = call.array(0, 40090)? else { return NULL };
    let (range, wanted) = (call.search_range([9711600, 9711601])?, call.get(1)?.unwrap_or(Value::Undefined));
    let mut items = array.values().enumerate().take(range.end).skip(range.start);
    ok(items.find(|&(_, item)| equal(item, wanted, call.collation())).map_or(-1, |(position, _)| position as i32))
}

fn concat<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let mut joined = Writer::array();
    for position in 0..call.count() {
        let Some(array) = call.array(position, 28664)? else { return NULL };
        check_size(joined.extend(array).size())?;
    }
    call.arena().array(joined)
}

fn slice<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (Some(array), Some(first)) = (call.present(0)?, call.present(1)?) else { return NULL };
    let (array, first) = (call.to_array(array, 28724)?, call.to_int(Some(first), [28725, 28726])?);
    let size = first.unsigned_abs() as usize;
    let start = if first < 0 { array.iter().count().saturating_sub(size) } else { size };
    let (start, count) = if call.has(2) {
        let Some(count) = call.present(2)? else { return NULL };
        match call.to_int(Some(count), [28727, 28728])? {
            count @ 1.. => (start, count as usize),
            _ => return Err(call.wrong(28729, "a positive count", count)),
        }
    } else {
        (if first < 0 { start } else { 0 }, size)
    };
    call.arena().array_of(&mut array.values().skip(start).take(count))
}

fn range<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let start = i64::from(call.to_int(call.get(0)?, [34443, 34444])?);
    let end = i64::from(call.to_int(call.get(1)?, [34445, 34446])?);
    let step = if call.has(2) { call.to_int(call.get(2)?, [34447, 34448])?.into() } else { 1i64 };
    if step == 0 {
        bail!(Location(34449), "$range needs a step other than zero");
    }
    let count = ((end - start + step - step.signum()) / step).max(0);
    check_size(usize::try_from(count * 12).unwrap_or(usize::MAX))?;
    call.arena().array_of(&mut (0..count).map(|turn| Value::Int32((start + turn * step) as i32)))
}

/// Whether to use the longest length, then each input and its default.
fn parse_zip(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let parts = named(name, spec, "inputs defaults? useLongestLength?", &[34460, 34464, 34465])?;
    let list = |part: Option<Value<'_>>, code| match part {
        Some(Value::Array(items)) => Ok(items.iter().count()),
        None => Ok(0),
        _ => Err(wrong(code, name, "arrays as 'inputs' and 'defaults'", part)),
    };
    let (inputs, defaults) = (list(parts[0], 34461)?, list(parts[1], 34462)?);
    let Value::Bool(longest) = parts[2].unwrap_or(Value::Bool(false)) else {
        return Err(wrong(34463, name, "a boolean as 'useLongestLength'", parts[2]));
    };
    if inputs == 0 {
        bail!(Location(34465), "$zip needs at least one input");
    } else if defaults > 0 && !(longest && defaults == inputs) {
        let code = if longest { 34467 } else { 34466 };
        bail!(Location(code), "the defaults of $zip need useLongestLength: true, and one for each input");
    }
    let items = |part: usize| parts[part].and_then(|list| list.as_array()).unwrap_or(Doc::EMPTY).values();
    let (mut specs, mut defaults) = (vec![Some(Value::Bool(longest))], items(1));
    items(0).for_each(|input| specs.extend([Some(input), defaults.next()]));
    parser.optional(&specs)
}

fn zip<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let mut columns = Vec::new();
    for position in (1..call.count()).step_by(2) {
        let Some(array) = call.array(position, 34468)? else { return NULL };
        columns.push((array.iter(), None));
    }
    let lengths = columns.iter().map(|(items, _)| items.clone().count());
    let (shortest, longest) = (lengths.clone().min().unwrap_or(0), lengths.max().unwrap_or(0));
    for (column, (_, default)) in columns.iter_mut().enumerate().filter(|_| shortest < longest) {
        *default = call.get(2 * column + 2)?;
    }
    let mut rows = Writer::array();
    for _ in 0..if call.is_true(0)? { longest } else { shortest } {
        rows.begin_array("");
        for (items, default) in &mut columns {
            push(&mut rows, items.next().map(|item| item.value()).or(*default))?;
        }
        rows.end();
    }
    within_depth(call.arena().array(rows)?)
}

fn parse_sort(parser: &mut Parser, name: &'static str, spec: Value) -> Result<Vec<Node>> {
    let parts = named(name, spec, "input sortBy", &[2942500, 2942501, 2942502, 2942503])?;
    let is_direction = |value: Value| value.as_number().is_some_and(|n| n.to_f64().abs() == 1.0);
    match parts[1] {
        Some(Value::Doc(fields)) if !fields.is_empty() && fields.values().all(is_direction) => {
            fields.iter().try_for_each(|field| field_path(field.name).map(drop))?;
        }
        Some(direction) if is_direction(direction) => {}
        other => return Err(wrong(2942507, name, "1, -1 or an object of them as 'sortBy'", other)),
    }
    let mut nodes = parser.optional(&parts[..1])?;
    nodes.push(Node::constant(parts[1]));
    Ok(nodes)
}

fn sort<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (Some(array), Some(order)) = (call.array(0, 2942504)?, call.get(1)?) else { return NULL };
    let criteria: Vec<(Option<Path>, Value)> = match order {
        Value::Doc(fields) => fields.iter().map(|field| (Some(Path::new(field.name)), field.value())).collect(),
        direction => vec![(None, direction)],
    };
    let (mut ranking, mut sort_key) = (Ranking::new(usize::MAX), Vec::new());
    for item in array.values() {
        sort_key.clear();
        for (path, direction) in &criteria {
            let start = sort_key.len();
            let value = path.as_ref().map_or(Some(item), |path| path.lookup(item.as_doc()?));
            key::write(value.unwrap_or(Value::Null), call.collation(), &mut sort_key);
            if direction.as_number().is_some_and(|n| n.to_f64() < 0.0) {
                key::invert(&mut sort_key[start..]);
            }
        }
        ranking.add(&sort_key, item);
    }
    call.arena().array_of(&mut ranking.values())
}
