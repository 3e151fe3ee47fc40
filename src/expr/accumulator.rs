//! Accumulators: many values in, one out. Groups, buckets, windows and expressions over arrays all use these.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::rc::Rc;

use super::ENTRY_OVERHEAD;
use super::arena::Arena;
use super::call::{Evaluated, NULL, ok, present, wrong};
use super::numbering::{Fields, Numbering};
use super::ranking::Ranking;
use super::sum::{Moments, Sum};
use crate::error::Result;
use crate::value::{Collation, Number, Value, ValueBuf, compare, key};

#[derive(Clone)]
pub enum Accumulator {
    Sum(Sum),
    Mean(Sum),
    Deviation(Moments),
    /// A value takes the place of the best if `beats` holds for how it compares.
    Extreme {
        beats: fn(Ordering) -> bool,
        best: Option<ValueBuf>,
    },
    First(Option<ValueBuf>),
    Last(Option<ValueBuf>),
    List(Box<List>),
    Merge(Box<Fields>),
    Ranked(Box<Ranked>),
}

/// `$push`, `$addToSet`, `$concatArrays`, `$setUnion`, `$firstN` and `$lastN`.
#[derive(Clone)]
pub struct List {
    name: &'static str,
    items: VecDeque<ValueBuf>,
    seen: Option<Numbering>,
    limit: usize,
    bytes: usize,
}

/// What needs its values in order.
#[derive(Clone)]
pub struct Ranked {
    name: &'static str,
    ranking: Ranking,
    fractions: Rc<[f64]>,
}

fn cost(value: &ValueBuf) -> usize {
    value.element().payload().len() + ENTRY_OVERHEAD
}

/// The `n` of `$firstN` and the like.
pub fn count_argument(name: &str, n: Option<Value>) -> Result<usize> {
    let code = match n.and_then(|n| n.as_number()).map(Number::to_exact_i64) {
        Some(Some(n @ 1..)) => return Ok(usize::try_from(n).unwrap_or(usize::MAX)),
        Some(Some(_)) => 5787908,
        Some(None) => 5787903,
        None => 5787902,
    };
    Err(wrong(code, name, "a positive whole number as 'n'", n))
}

/// Checks the `method` and `p` of `$median` or `$percentile`, and gives the fractions.
pub fn fractions(name: &str, method: Option<Value>, p: Option<Value>) -> Result<Rc<[f64]>> {
    match method.and_then(|method| method.as_str()) {
        Some("approximate") => {}
        other => return Err(wrong(if other.is_some() { 2 } else { 14 }, name, "the method 'approximate'", method)),
    }
    if name == "$median" {
        return Ok(Rc::new([0.5]));
    }
    let refuse = |code| wrong(code, name, "an array of numbers from 0 to 1 as 'p'", p);
    let mut fractions = Vec::new();
    for item in p.and_then(|p| p.as_array()).filter(|p| !p.is_empty()).ok_or_else(|| refuse(7750301))?.values() {
        let fraction = item.as_number().ok_or_else(|| refuse(7750302))?.to_f64();
        fractions.push(Some(fraction).filter(|p| (0.0..=1.0).contains(p)).ok_or_else(|| refuse(7750303))?);
    }
    Ok(fractions.into())
}

impl Accumulator {
    /// `limit` is the `n` of those that take one.
    pub fn new(name: &'static str, limit: usize) -> Accumulator {
        match name {
            "$sum" | "$count" => Accumulator::Sum(Sum::default()),
            "$avg" => Accumulator::Mean(Sum::default()),
            "$stdDevPop" | "$stdDevSamp" => Accumulator::Deviation(Moments::new(name == "$stdDevSamp", true)),
            "$min" => Accumulator::Extreme { beats: Ordering::is_lt, best: None },
            "$max" => Accumulator::Extreme { beats: Ordering::is_gt, best: None },
            "$first" => Accumulator::First(None),
            "$last" => Accumulator::Last(None),
            "$mergeObjects" => Accumulator::Merge(Box::default()),
            "$minN" | "$maxN" | "$topN" | "$bottomN" => Accumulator::ranked(name, limit, Rc::new([])),
            "$top" | "$bottom" => Accumulator::ranked(name, 1, Rc::new([])),
            _ => {
                let seen = matches!(name, "$addToSet" | "$setUnion").then(Numbering::default);
                Accumulator::List(Box::new(List { name, items: VecDeque::new(), seen, limit, bytes: 0 }))
            }
        }
    }

    /// For `$median` and `$percentile`, which are exact.
    pub fn percentiles(name: &'static str, fractions: Rc<[f64]>) -> Accumulator {
        Accumulator::ranked(name, usize::MAX, fractions)
    }

    fn ranked(name: &'static str, limit: usize, fractions: Rc<[f64]>) -> Accumulator {
        Accumulator::Ranked(Box::new(Ranked { name, ranking: Ranking::new(limit), fractions }))
    }

    /// Memory held, beyond its own size.
    #[inline]
    pub fn bytes(&self) -> usize {
        match self {
            Accumulator::Sum(_) | Accumulator::Mean(_) | Accumulator::Deviation(_) => 0,
            Accumulator::Extreme { best: kept, .. } | Accumulator::First(kept) | Accumulator::Last(kept) => {
                kept.as_ref().map_or(0, cost)
            }
            Accumulator::List(list) => list.bytes,
            Accumulator::Merge(fields) => fields.bytes(),
            Accumulator::Ranked(ranked) => ranked.ranking.bytes(),
        }
    }

    #[inline]
    pub fn add(&mut self, value: Option<Value>, collation: Collation) -> Result<()> {
        let (Accumulator::Sum(sum) | Accumulator::Mean(sum)) = self else { return self.add_other(value, collation) };
        if let Some(number) = value.and_then(|value| value.as_number()) {
            sum.add(number);
        }
        Ok(())
    }

    fn add_other(&mut self, value: Option<Value>, collation: Collation) -> Result<()> {
        match (self, present(value)) {
            (Accumulator::First(kept @ None) | Accumulator::Last(kept), _) => {
                *kept = Some(ValueBuf::new(value.unwrap_or(Value::Null)));
            }
            (Accumulator::List(list), _) => list.add(value, collation)?,
            (Accumulator::Deviation(moments), Some(value)) => {
                value.as_number().map(Number::to_f64).into_iter().for_each(|n| moments.add(n, n));
            }
            (Accumulator::Extreme { beats, best }, Some(value))
                if best.as_ref().is_none_or(|best| beats(compare(value, best.value(), collation))) =>
            {
                *best = Some(ValueBuf::new(value));
            }
            (Accumulator::Merge(fields), Some(value)) => {
                for field in value.as_doc().ok_or_else(|| wrong(40400, "$mergeObjects", "objects", Some(value)))? {
                    fields.set(field.name, field.value());
                }
            }
            (Accumulator::Ranked(ranked), Some(value)) if ranked.fractions.is_empty() => {
                ranked.add(&mut key::of(value, collation), value);
            }
            (Accumulator::Ranked(ranked), Some(value)) => {
                if let Some(n) = value.as_number().filter(|n| !n.is_nan()).map(|n| Value::Double(n.to_f64())) {
                    ranked.add(&mut key::of(n, collation), n);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// For `$top` and the like, whose order is not that of their values.
    pub fn add_keyed(&mut self, sort_key: &mut [u8], value: Option<Value>) {
        if let Accumulator::Ranked(ranked) = self {
            ranked.add(sort_key, value.unwrap_or(Value::Null));
        }
    }

    pub fn covariance(is_sample: bool) -> Accumulator {
        Accumulator::Deviation(Moments::new(is_sample, false))
    }

    /// For [`Accumulator::covariance`].
    pub fn add_pair(&mut self, x: f64, y: f64) {
        if let Accumulator::Deviation(moments) = self {
            moments.add(x, y);
        }
    }

    /// Whether no further value can change the result.
    #[inline]
    pub fn is_settled(&self) -> bool {
        match self {
            Accumulator::First(kept) => kept.is_some(),
            Accumulator::List(list) => list.items.len() == list.limit && list.name == "$firstN",
            _ => false,
        }
    }

    pub fn can_merge(&self) -> bool {
        use Accumulator::*;
        matches!(self, Sum(_) | Mean(_) | Deviation(_) | Extreme { .. })
    }

    /// Adds all that another of the same kind has had.
    pub fn merge(&mut self, later: &Accumulator, collation: Collation) -> Result<()> {
        use Accumulator::*;
        match (self, later) {
            (Sum(sum) | Mean(sum), Sum(other) | Mean(other)) => sum.merge(other),
            (Deviation(moments), Deviation(other)) => moments.merge(other),
            (this, Extreme { best: Some(best), .. }) => this.add(Some(best.value()), collation)?,
            _ => {}
        }
        Ok(())
    }

    /// The result so far. More values may follow.
    pub fn result<'a>(&mut self, arena: &'a Arena) -> Evaluated<'a> {
        match self {
            Accumulator::Sum(sum) => ok(sum.total()),
            Accumulator::Mean(sum) => sum.mean().map_or(NULL, ok),
            Accumulator::Deviation(moments) => moments.result().map_or(NULL, ok),
            Accumulator::Extreme { best: kept, .. } | Accumulator::First(kept) | Accumulator::Last(kept) => {
                arena.keep(kept.clone()).map(|kept| kept.or(Some(Value::Null)))
            }
            Accumulator::List(list) => arena.array_of(&mut list.items.iter().map(ValueBuf::value)),
            Accumulator::Merge(fields) => arena.object(fields.to_writer()),
            Accumulator::Ranked(ranked) => ranked.result(arena),
        }
    }
}

impl List {
    fn add(&mut self, value: Option<Value>, collation: Collation) -> Result<()> {
        match (self.name, value) {
            ("$firstN", _) if self.items.len() == self.limit => {}
            ("$firstN" | "$lastN", _) => self.push(value.unwrap_or(Value::Null), collation),
            (_, None) => {}
            ("$push" | "$addToSet", Some(value)) => self.push(value, collation),
            (_, Some(Value::Array(items))) => items.values().for_each(|item| self.push(item, collation)),
            _ => return Err(wrong(14, self.name, "arrays", value)),
        }
        Ok(())
    }

    fn push(&mut self, value: Value, collation: Collation) {
        if self.seen.as_mut().is_none_or(|seen| seen.add(value, collation).1) {
            let item = ValueBuf::new(value);
            self.bytes += cost(&item) << u32::from(self.seen.is_some());
            self.items.push_back(item);
            if self.items.len() > self.limit {
                self.bytes -= self.items.pop_front().as_ref().map_or(0, cost);
            }
        }
    }
}

impl Ranked {
    fn add(&mut self, sort_key: &mut [u8], value: Value) {
        if matches!(self.name, "$maxN" | "$bottom" | "$bottomN") {
            key::invert(sort_key);
        }
        self.ranking.add(sort_key, value);
    }

    fn result<'a>(&mut self, arena: &'a Arena) -> Evaluated<'a> {
        let mut values: Vec<Value> = self.ranking.values().collect();
        if self.name == "$bottomN" {
            values.reverse();
        } else if !self.fractions.is_empty() {
            let place = |fraction: f64| ((fraction * values.len() as f64).ceil() as usize).saturating_sub(1);
            values = self.fractions.iter().map(|&p| values.get(place(p)).copied().unwrap_or(Value::Null)).collect();
        }
        match self.name {
            "$top" | "$bottom" | "$median" => arena.keep(Some(ValueBuf::new(*values.first().unwrap_or(&Value::Null)))),
            _ => arena.array_of(&mut values.into_iter()),
        }
    }
}
