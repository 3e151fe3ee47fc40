//! Accumulators as expressions: over their arguments, or over the items of a single array.

use crate::expr::accumulator::{Accumulator, count_argument, fractions};
use crate::expr::call::{ANY, Call, Evaluated, Operator, Syntax, operator};
use crate::value::Value;

const FIRST_N: Syntax = Syntax::Named("n input", &[5787801, 5787901, 5787906, 5787907]);
const MIN_N: Syntax = Syntax::Named("n input", &[5787900, 5787901, 5787906, 5787907]);

pub const OPERATORS: &[Operator] = &[
    operator("$sum", ANY, over_arguments),
    operator("$avg", ANY, over_arguments),
    operator("$min", ANY, over_arguments),
    operator("$max", ANY, over_arguments),
    operator("$stdDevPop", ANY, over_arguments),
    operator("$stdDevSamp", ANY, over_arguments),
    operator("$mergeObjects", ANY, over_arguments),
    operator("$firstN", FIRST_N, pick_n),
    operator("$lastN", FIRST_N, pick_n),
    operator("$minN", MIN_N, pick_n),
    operator("$maxN", MIN_N, pick_n),
    operator("$median", Syntax::Named("input method", &[7436201, 40415, 40414]), percentiles),
    operator("$percentile", Syntax::Named("input method p", &[7436200, 40415, 40414]), percentiles),
];

fn over_items<'a>(call: &Call<'a>, mut accumulator: Accumulator, input: Option<Value>) -> Evaluated<'a> {
    match input {
        Some(Value::Array(items)) => {
            items.values().try_for_each(|item| accumulator.add(Some(item), call.collation()))?
        }
        single => accumulator.add(single, call.collation())?,
    }
    accumulator.result(call.arena())
}

fn over_arguments<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let mut accumulator = Accumulator::new(call.name(), usize::MAX);
    if call.count() == 1 {
        return over_items(call, accumulator, call.get(0)?);
    }
    for position in 0..call.count() {
        accumulator.add(call.get(position)?, call.collation())?;
    }
    accumulator.result(call.arena())
}

fn pick_n<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let accumulator = Accumulator::new(call.name(), count_argument(call.name(), call.get(0)?)?);
    match call.get(1)? {
        input @ Some(Value::Array(_)) => over_items(call, accumulator, input),
        other => Err(call.wrong(5788200, "an array", other)),
    }
}

fn percentiles<'a>(call: &Call<'a>) -> Evaluated<'a> {
    let fractions = fractions(call.name(), call.get(1)?, call.get(2)?)?;
    let (mut accumulator, input) = (Accumulator::percentiles(call.name(), fractions), call.get(0)?);
    // The server leaves NaN out of an array, but not when it stands alone.
    if input.and_then(|input| input.as_number()).is_some_and(|number| number.is_nan()) {
        accumulator.add_keyed(&mut [], Some(f64::NAN.into()));
    }
    over_items(call, accumulator, input)
}
