//! Arrays as sets. Membership goes by key, so it follows the collation and takes linear time.

use crate::error::Result;
use crate::expr::call::{ANY, Call, Evaluated, NULL, ONE, Operator, Syntax, TWO, ok, operator};
use crate::expr::numbering::Numbering;
use crate::expr::ranking::Ranking;
use crate::value::{Doc, Value, key};

pub const OPERATORS: &[Operator] = &[
    operator("$setUnion", ANY, union),
    operator("$setIntersection", ANY, intersection),
    operator("$setDifference", TWO, difference),
    operator("$setEquals", Syntax::List(2, u8::MAX), equals),
    operator("$setIsSubset", TWO, |call| {
        ok(is_subset(call, call.required_array(0, 17046)?, call.required_array(1, 17042)?))
    }),
    operator("$allElementsTrue", ONE, |call| ok(call.required_array(0, 17040)?.values().all(|item| item.is_truthy()))),
    operator("$anyElementTrue", ONE, |call| ok(call.required_array(0, 17041)?.values().any(|item| item.is_truthy()))),
];

fn members<'a>(call: &Call, items: impl Iterator<Item = Value<'a>>) -> Numbering {
    let mut members = Numbering::default();
    for item in items {
        members.add(item, call.collation());
    }
    members
}

fn distinct<'a>(call: &Call, array: Doc<'a>) -> Vec<Value<'a>> {
    let mut seen = Numbering::default();
    array.values().filter(|item| seen.add(*item, call.collation()).1).collect()
}

fn is_subset(call: &Call, part: Doc, whole: Doc) -> bool {
    let whole = members(call, whole.values());
    part.values().all(|item| whole.find(item, call.collation()).is_some())
}

fn all_arrays<'a>(call: &Call<'a>, code: i32) -> Result<Option<Vec<Doc<'a>>>> {
    (0..call.count()).map(|position| call.array(position, code)).collect()
}

/// The server promises no order, but gives this one.
fn sorted_set<'a>(call: &Call<'a>, items: &mut dyn Iterator<Item = Value<'a>>) -> Evaluated<'a> {
    let (mut seen, mut ranking) = (Numbering::default(), Ranking::new(usize::MAX));
    for item in items {
        let key = key::of(item, call.collation());
        if seen.add_key(&key).1 {
            ranking.add(&key, item);
        }
    }
    call.arena().array_of(&mut ranking.values())
}

fn union<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(arrays) = all_arrays(call, 17043)? else { return NULL };
    sorted_set(call, &mut arrays.iter().flat_map(|array| array.values()))
}

fn intersection<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let Some(arrays) = all_arrays(call, 17047)? else { return NULL };
    let mut shared = distinct(call, arrays.first().copied().unwrap_or(Doc::EMPTY));
    for array in arrays.into_iter().skip(1) {
        // Of equal values, such as 1 and 1.0, the server keeps that of the smaller set.
        let mut other = distinct(call, array);
        if other.len() < shared.len() {
            std::mem::swap(&mut shared, &mut other);
        }
        let other = members(call, other.into_iter());
        shared.retain(|item| other.find(*item, call.collation()).is_some());
    }
    sorted_set(call, &mut shared.into_iter())
}

fn difference<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let (Some(whole), Some(part)) = (call.present(0)?, call.present(1)?) else { return NULL };
    let (whole, mut seen) = (call.to_array(whole, 17048)?, members(call, call.to_array(part, 17049)?.values()));
    call.arena().array_of(&mut whole.values().filter(|&item| seen.add(item, call.collation()).1))
}

fn equals<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let first = call.required_array(0, 17044)?;
    for position in 1..call.count() {
        let other = call.required_array(position, 17044)?;
        if !is_subset(call, first, other) || !is_subset(call, other, first) {
            return ok(false);
        }
    }
    ok(true)
}
