//! Which documents of a partition are in a document's window.

use std::ops::Range;

use super::Member;
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::calendar::{Unit, Zone};
use crate::expr::{Expr, named, wrong};
use crate::pipeline::paths;
use crate::query::Sort;
use crate::value::{Collation, Number, Path, Value, compare};

/// `None` at either end is "unbounded".
pub struct Bounds {
    ends: [Option<Number>; 2],
    /// Set for a window by `range`: the field that the ends are added to.
    field: Option<Path>,
    unit: Option<Unit>,
}

impl Bounds {
    pub fn compile(spec: Option<Value>, sort: Option<&Sort>, context: &Context) -> Result<Bounds> {
        let mut bounds = Bounds { ends: [None; 2], field: None, unit: None };
        let Some(spec) = spec else { return Ok(bounds) };
        let parts = named("a window", spec, "documents? range? unit?", &[9])?;
        let (pair, is_range) = match parts[..] {
            [None, None, None] => return Ok(bounds),
            [Some(pair), None, None] => (pair, false),
            [None, Some(pair), _] => (pair, true),
            _ => bail!(FailedToParse, "a window has either 'documents', or 'range' and perhaps a 'unit'"),
        };
        let refuse = |wanted| wrong(9, "a window", wanted, Some(spec));
        bounds.unit = parts[2].map(|unit| Unit::parse(unit.as_str().unwrap_or_default())).transpose()?;
        let pair = pair.as_array().filter(|pair| pair.iter().count() == 2).ok_or_else(|| refuse("two bounds"))?;
        for (end, spec) in bounds.ends.iter_mut().zip(pair.values()) {
            let number = match spec.as_str() {
                Some("unbounded") => continue,
                Some("current") => Some(Number::Int32(0)),
                _ => Expr::compile(spec, context)?.as_constant().and_then(|value| value?.as_number()),
            };
            let is_valid = |number: &Number| is_range && bounds.unit.is_none() || number.to_exact_i64().is_some();
            *end = Some(number.filter(is_valid).ok_or_else(|| refuse("'unbounded', 'current' or numbers as bounds"))?);
        }
        match (bounds.ends, sort.map(|sort| &sort.fields[..])) {
            ([Some(lower), Some(upper)], _) if lower.compare(upper).is_gt() => {
                bail!(Location(5339900), "the lower bound of a window cannot exceed its upper bound: {spec}")
            }
            (_, Some([(path, false)])) if is_range => bounds.field = Some(path.clone()),
            (_, Some([_])) if is_range => bail!(Location(8947401), "a window by range needs an ascending sortBy"),
            _ if is_range => bail!(Location(5339902), "a window by range needs a sortBy of one field"),
            ([Some(_), _] | [_, Some(_)], None) => bail!(Location(5339901), "a window by documents needs a sortBy"),
            _ => {}
        }
        Ok(bounds)
    }

    pub fn has_moving_start(&self) -> bool {
        self.ends[0].is_some()
    }

    pub fn around(&self, partition: &[Member], position: usize) -> Result<Range<usize>> {
        let start = self.ends[0].map_or(Ok(0), |offset| self.edge(partition, position, offset, false))?;
        let end = self.ends[1].map_or(Ok(partition.len()), |offset| self.edge(partition, position, offset, true))?;
        Ok(start..end.max(start))
    }

    fn edge(&self, partition: &[Member], position: usize, offset: Number, is_end: bool) -> Result<usize> {
        let whole = offset.to_exact_i64().unwrap_or(0);
        let Some(field) = &self.field else {
            return Ok(
                whole.saturating_add(position as i64 + i64::from(is_end)).clamp(0, partition.len() as i64) as usize
            );
        };
        let own = paths::get(partition[position].doc.as_doc(), field);
        let limit = match (own, own.and_then(|own| own.as_number()), self.unit) {
            (Some(Value::Date(date)), _, Some(unit)) => Value::Date(unit.add(date, whole, Zone::UTC)?),
            (_, Some(number), None) => number.plus(offset).into(),
            (_, _, Some(_)) => return Err(wrong(5429513, "a window with a unit", "dates to sort by", own)),
            _ => return Err(wrong(5429413, "a window by range without a unit", "numbers to sort by", own)),
        };
        Ok(partition.partition_point(|member| {
            let value = paths::get(member.doc.as_doc(), field).unwrap_or(Value::Null);
            let order = compare(value, limit, Collation::BINARY);
            order.is_lt() || is_end && order.is_eq()
        }))
    }
}
