//! The window functions.

use std::ops::Range;

use super::Member;
use super::bounds::Bounds;
use super::sliding::Sliding;
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::accumulator::Accumulator;
use crate::expr::calendar::Unit;
use crate::expr::{Arena, Evaluated, Expr, Reads, named, present, wrong};
use crate::pipeline::group::Aggregate;
use crate::pipeline::held::check_budget;
use crate::pipeline::paths;
use crate::query::Sort;
use crate::value::{Collation, Doc, Number, Path, Value, ValueBuf};

pub struct Function {
    kind: Kind,
    name: Box<str>,
    input: Expr,
    bounds: Bounds,
    /// The field that the partition is sorted by, if there is exactly one.
    axis: Option<Path>,
    collation: Collation,
    state: State,
}

enum Kind {
    Aggregate(Aggregate),
    Covariance {
        is_sample: bool,
    },
    /// With the milliseconds of its unit.
    Derivative(Option<i64>),
    Integral(Option<i64>),
    Rank,
    DenseRank,
    DocumentNumber,
    Shift {
        by: i64,
        default: Expr,
    },
    MovingAverage {
        alpha: Number,
    },
    LastObserved,
    LinearFill,
}

/// What a function carries from one document of a partition to the next.
#[derive(Default)]
struct State {
    sliding: Sliding,
    rank: usize,
    kept: Option<ValueBuf>,
    /// For `$linearFill`: the last document that had a value, and the next that has one.
    known: (Option<usize>, usize),
}

fn to_number(name: &str, value: Option<Value>, code: i32) -> Result<Number> {
    value.and_then(|value| value.as_number()).ok_or_else(|| wrong(code, name, "a number", value))
}

/// The kind, and the specification of its input.
fn kind<'a>(name: &str, spec: Value<'a>, context: &Context) -> Result<(Kind, Option<Value<'a>>)> {
    Ok(match name {
        "$rank" | "$denseRank" | "$documentNumber" => {
            named(name, spec, "", &[5371603])?;
            (
                if name == "$rank" {
                    Kind::Rank
                } else if name == "$denseRank" {
                    Kind::DenseRank
                } else {
                    Kind::DocumentNumber
                },
                None,
            )
        }
        "$covariancePop" | "$covarianceSamp" => (Kind::Covariance { is_sample: name == "$covarianceSamp" }, Some(spec)),
        "$derivative" | "$integral" => {
            let parts = named(name, spec, "input unit?", &[9])?;
            let unit = parts[1].map(|unit| Unit::parse(unit.as_str().unwrap_or_default())).transpose()?;
            let millis = unit.map(|unit| unit.millis().ok_or_else(|| wrong(5490710, name, "a week or less", parts[1])));
            (if name == "$integral" { Kind::Integral } else { Kind::Derivative }(millis.transpose()?), parts[0])
        }
        "$shift" => {
            let parts = named(name, spec, "output by default?", &[9])?;
            let by = to_number(name, parts[1], 9)?.to_exact_i64();
            let default = Expr::compile(parts[2].unwrap_or(Value::Null), context)?;
            let (Some(by), Some(_)) = (by, default.as_constant()) else {
                bail!(FailedToParse, "$shift needs a whole number as 'by' and a constant as 'default'")
            };
            (Kind::Shift { by, default }, parts[0])
        }
        "$expMovingAvg" => {
            let parts = named(name, spec, "input N? alpha?", &[9])?;
            let [n, alpha] = [parts[1], parts[2]].map(|part| part.map(|part| part.as_number()));
            let alpha = match (n.map(|n| n?.to_exact_i64()), alpha) {
                (Some(Some(n @ 1..)), None) => Number::Double(2.0 / (n as f64 + 1.0)),
                (None, Some(Some(alpha))) if alpha.to_f64() > 0.0 && alpha.to_f64() < 1.0 => alpha,
                _ => return Err(wrong(9, name, "either a positive whole N, or an alpha between 0 and 1", Some(spec))),
            };
            (Kind::MovingAverage { alpha }, parts[0])
        }
        "$locf" => (Kind::LastObserved, Some(spec)),
        "$linearFill" => (Kind::LinearFill, Some(spec)),
        _ => match Aggregate::compile(name, spec, context)? {
            Some(aggregate) => (Kind::Aggregate(aggregate), None),
            None => bail!(FailedToParse, "the window function '{name}' is unknown or not supported"),
        },
    })
}

impl Function {
    pub fn compile(spec: Value, sort: Option<&Sort>, context: &Context) -> Result<Function> {
        let fields = spec.as_doc().unwrap_or(Doc::EMPTY);
        let mut calls = fields.iter().filter(|field| field.name != "window");
        let (Some(call), None, window) = (calls.next(), calls.next(), fields.get("window")) else {
            bail!(FailedToParse, "an output of $setWindowFields is one function and perhaps a window, unlike {spec}")
        };
        let (name, (kind, input)) = (call.name, kind(call.name, call.value(), context)?);
        let axis = sort.filter(|sort| sort.fields.len() == 1).map(|sort| sort.fields[0].0.clone());
        let is_rank = matches!(kind, Kind::Rank | Kind::DenseRank | Kind::DocumentNumber);
        let (takes_window, is_sorted) = match kind {
            Kind::Aggregate(_) | Kind::Covariance { .. } => (true, true),
            Kind::Derivative(_) if window.is_none() => bail!(FailedToParse, "$derivative needs a window"),
            Kind::Derivative(_) | Kind::Integral(_) => (true, axis.is_some()),
            Kind::Shift { .. } | Kind::MovingAverage { .. } => (false, sort.is_some()),
            Kind::LastObserved => (false, true),
            _ => (false, axis.is_some()),
        };
        if window.is_some() && !takes_window {
            return Err(wrong(if is_rank { 5371601 } else { 9 }, name, "no window", window));
        } else if !is_sorted {
            let code = if is_rank {
                5371602
            } else if name == "$linearFill" {
                605001
            } else {
                9
            };
            return Err(wrong(code, name, "a sortBy of one field", None));
        }
        let (input, bounds) =
            (Expr::compile(input.unwrap_or(Value::Null), context)?, Bounds::compile(window, sort, context)?);
        Ok(Function {
            kind,
            name: name.into(),
            input,
            bounds,
            axis,
            collation: context.collation,
            state: State::default(),
        })
    }

    pub fn add_reads(&self, reads: &mut Reads) {
        reads.add(self.input.reads());
        if let Kind::Aggregate(aggregate) = &self.kind {
            aggregate.add_reads(reads);
        }
    }

    /// Must be called for each position in turn. Adds the documents that it reads to `steps`.
    pub(super) fn value<'a>(
        &'a mut self,
        partition: &'a [Member],
        position: usize,
        arena: &'a Arena,
        steps: &mut usize,
    ) -> Evaluated<'a> {
        let Function { kind, name, input, bounds, axis, collation, state } = self;
        if position == 0 {
            *state = State::default();
        }
        let series = Series { name, input, axis: axis.as_ref(), partition, arena };
        let window = bounds.around(partition, position)?;
        let mut accumulate = |window, empty, feed: &dyn Fn(&mut Accumulator, usize) -> Result<()>| {
            let mut feed = |accumulator: &mut Accumulator, position| {
                *steps += 1;
                feed(accumulator, position).and_then(|()| check_budget("a window", accumulator.bytes()))
            };
            match state.sliding.over(window, &empty, &mut feed, *collation)? {
                // The server's sliding version gives an int here.
                Accumulator::Deviation(moments) if moments.is_deviation_of_one() && bounds.has_moving_start() => {
                    Ok(Some(Value::Int32(0)))
                }
                accumulator => accumulator.result(arena),
            }
        };
        match kind {
            Kind::Aggregate(aggregate) => {
                let window = narrowed(window, aggregate)?;
                // The server fails for a document's input even if no result depends on it.
                if !window.contains(&position) && !matches!(aggregate.operator, "$first" | "$last") {
                    aggregate.input.evaluate(partition[position].doc.as_doc(), &partition[position].meta, arena)?;
                }
                let feed = |accumulator: &mut Accumulator, position: usize| {
                    aggregate.feed(
                        accumulator,
                        partition[position].doc.as_doc(),
                        &partition[position].meta,
                        &Arena::new(),
                    )
                };
                let empty = match aggregate.operator {
                    // Of equal values, such as 1 and 1.0, the server's sliding version gives the latest.
                    "$max" if bounds.has_moving_start() => {
                        Accumulator::Extreme { beats: std::cmp::Ordering::is_ge, best: None }
                    }
                    _ => aggregate.start(Value::Null)?,
                };
                accumulate(window, empty, &feed)
            }
            Kind::Covariance { is_sample } => {
                accumulate(window, Accumulator::covariance(*is_sample), &|sums, position| {
                    let pair = series.input(position)?.and_then(|pair| pair.as_array()).unwrap_or(Doc::EMPTY);
                    if let [Some(x), Some(y)] = pair.values().map(|value| value.as_number()).collect::<Vec<_>>()[..] {
                        sums.add_pair(x.to_f64(), y.to_f64());
                    }
                    Ok(())
                })
            }
            Kind::Integral(_) | Kind::Derivative(_) if window.is_empty() => Ok(None),
            Kind::Integral(unit) => {
                series.point(window.start, *unit)?;
                let total = accumulate(window.start..window.end - 1, Accumulator::new("$sum", 0), &|sum, position| {
                    let ((x0, y0), (x1, y1)) = (series.point(position, *unit)?, series.point(position + 1, *unit)?);
                    let area = y0.plus(y1).times(x1.minus(x0)).divided_by(Number::Int32(2));
                    sum.add(area.map(Value::from), Collation::BINARY)
                })?;
                let Some(millis) = *unit else { return Ok(total) };
                Ok(to_number(name, total, 9)?.divided_by(Number::Int64(millis)).map(Value::from))
            }
            Kind::Derivative(unit) => {
                let ((x0, y0), (x1, y1)) = (series.point(window.start, *unit)?, series.point(window.end - 1, *unit)?);
                let run = x1.minus(x0).divided_by(Number::Int64(unit.unwrap_or(1)));
                Ok(run.and_then(|run| y1.minus(y0).divided_by(run)).map(Value::from))
            }
            Kind::DocumentNumber => Ok(Some((position + 1).into())),
            Kind::Rank | Kind::DenseRank => {
                if position == 0 || partition[position].key != partition[position - 1].key {
                    state.rank = 1 + if matches!(kind, Kind::Rank) { position } else { state.rank };
                }
                Ok(Some(state.rank.into()))
            }
            Kind::Shift { by, default } => match usize::try_from(by.saturating_add(position as i64)) {
                Ok(other) if other < partition.len() => Ok(series.input(other)?.or(default.as_constant().flatten())),
                _ => Ok(default.as_constant().flatten()),
            },
            Kind::MovingAverage { alpha } => {
                let before = state.kept.as_ref().and_then(|before| before.value().as_number());
                let Some(number) = series.input(position)?.and_then(|value| value.as_number()) else {
                    return Ok(before.map(Value::from));
                };
                let blend = |before: Number| number.times(*alpha).plus(before.times(Number::Int32(1).minus(*alpha)));
                let first = if let Number::Decimal(_) = number { number } else { Number::Double(number.to_f64()) };
                Ok(Some(state.kept.insert(ValueBuf::new(before.map_or(first, blend).into())).value()))
            }
            Kind::LastObserved => {
                state.kept = present(series.input(position)?).map(ValueBuf::new).or(state.kept.take());
                Ok(state.kept.as_ref().map(ValueBuf::value))
            }
            Kind::LinearFill => series.interpolated(position, &mut state.known),
        }
    }
}

/// The part of a window that an accumulator looks at.
fn narrowed(window: Range<usize>, aggregate: &Aggregate) -> Result<Range<usize>> {
    let count = window.len().min(if aggregate.operator.ends_with('N') { aggregate.limit(Value::Null)? } else { 1 });
    Ok(match aggregate.operator {
        "$first" | "$firstN" => window.start..window.start + count,
        "$last" | "$lastN" => window.end - count..window.end,
        _ => window,
    })
}

/// A function's input along the sorted field.
struct Series<'a> {
    name: &'a str,
    input: &'a Expr,
    axis: Option<&'a Path>,
    partition: &'a [Member],
    arena: &'a Arena,
}

impl<'a> Series<'a> {
    fn input(&self, position: usize) -> Evaluated<'a> {
        let member = &self.partition[position];
        self.input.evaluate(member.doc.as_doc(), &member.meta, self.arena)
    }

    fn place(&self, position: usize) -> Option<Value<'a>> {
        paths::get(self.partition[position].doc.as_doc(), self.axis?)
    }

    /// With a unit, the sorted field must be a date, and counts in milliseconds.
    fn point(&self, position: usize, unit: Option<i64>) -> Result<(Number, Number)> {
        let x = match (self.place(position), unit) {
            (Some(Value::Date(millis)), Some(_)) => Number::Int64(millis),
            (other, Some(_)) => return Err(wrong(5624900, self.name, "dates to sort by, as it has a unit", other)),
            (other, None) => to_number(self.name, other, 5624901)?,
        };
        Ok((x, to_number(self.name, self.input(position)?, 5423900)?))
    }

    fn interpolated(&self, position: usize, (before, after): &mut (Option<usize>, usize)) -> Evaluated<'a> {
        let x = |position| match self.place(position) {
            Some(Value::Date(millis)) => Ok(Number::Int64(millis)),
            other => to_number(self.name, other, 14),
        };
        let own = x(position)?;
        if position > 0 && x(position - 1)?.compare(own).is_eq() {
            bail!(Location(6050106), "$linearFill needs a sortBy field without repeated values");
        }
        if let Some(value) = present(self.input(position)?) {
            *before = Some(position);
            return to_number(self.name, Some(value), 14).map(|_| Some(value));
        }
        *after = position.max(*after);
        while *after < self.partition.len() && present(self.input(*after)?).is_none() {
            *after += 1;
        }
        let Some(before) = before.filter(|_| *after < self.partition.len()) else { return Ok(None) };
        let (y0, y1) = (to_number(self.name, self.input(before)?, 14)?, to_number(self.name, self.input(*after)?, 14)?);
        let slope = y1.minus(y0).divided_by(x(*after)?.minus(x(before)?));
        let run = own.minus(x(before)?);
        Ok(slope.map(|slope| y0.plus(slope.times(run)).into()))
    }
}
