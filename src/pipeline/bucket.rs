//! `$bucket`, which is a group by a `$switch`, and `$bucketAuto`.

use super::granularity::Granularity;
use super::group::Outputs;
use super::held::Held;
use super::run::{Next, Stage};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::accumulator::Accumulator;
use crate::expr::{Arena, Expr, Meta, Reads, named, wrong};
use crate::plan::Flow;
use crate::value::{Collation, Doc, DocBuf, Value, ValueBuf, Writer, compare, key, rank};

/// Refuses a constant, which is most likely a path that lacks its `$`.
pub fn group_by<'a>(stage: &str, code: i32, spec: Option<Value<'a>>) -> Result<Value<'a>> {
    let text = |spec: &Value<'a>| spec.as_str().or_else(|| Some(spec.as_doc()?.first()?.name));
    let computed = spec.filter(|spec| text(spec).is_some_and(|text| text.starts_with('$')));
    computed.ok_or_else(|| wrong(code, stage, "a path with a $, or an operator, to group by", spec))
}

fn output_fields(stage: &str, code: i32, spec: Option<Value>) -> Result<DocBuf> {
    match spec {
        None => Ok(DocBuf::build(|output| _ = output.begin_doc("count").field("$sum", 1).end())),
        Some(Value::Doc(fields)) => Ok(fields.to_buf()),
        _ => Err(wrong(code, stage, "an object as 'output'", spec)),
    }
}

fn constant(spec: Value, code: i32, context: &Context) -> Result<ValueBuf> {
    let expr = Expr::compile(spec, context)?;
    Ok(ValueBuf::new(expr.as_constant().flatten().ok_or_else(|| wrong(code, "$bucket", "a constant", Some(spec)))?))
}

/// The specification of the `$group` that a `$bucket` stands for.
pub fn as_group(spec: Value, context: &Context) -> Result<DocBuf> {
    let parts = named("$bucket", spec, "groupBy boundaries default? output?", &[40201, 40197, 40198])?;
    let by = group_by("$bucket", 40202, parts[0])?;
    let list =
        parts[1].and_then(|list| list.as_array()).ok_or_else(|| wrong(40200, "$bucket", "an array", parts[1]))?;
    let bounds = list.values().map(|bound| constant(bound, 40191, context)).collect::<Result<Vec<_>>>()?;
    let [lowest, .., highest] = &bounds[..] else { bail!(Location(40192), "$bucket needs at least two boundaries") };
    let is_below = |a: &ValueBuf, b: &ValueBuf| compare(a.value(), b.value(), context.collation).is_lt();
    let mut group = Writer::new();
    group.begin_doc("_id").begin_doc("$let").begin_doc("vars").field("by", by).end();
    group.begin_doc("in").begin_doc("$switch").begin_array("branches");
    for (lower, upper) in bounds.iter().zip(&bounds[1..]) {
        if rank(lower.value().kind()) != rank(upper.value().kind()) {
            bail!(Location(40193), "the boundaries of $bucket must have one type, unlike {lower:?} and {upper:?}");
        } else if !is_below(lower, upper) {
            bail!(Location(40194), "the boundaries of $bucket must ascend, unlike {lower:?} and {upper:?}");
        }
        group.begin_doc("").begin_doc("case").begin_array("$and");
        for (test, bound) in [("$lt", upper), ("$gte", lower)] {
            group.begin_doc("").begin_array(test).item("$$by").begin_doc("").field("$literal", bound.value());
            group.end().end().end();
        }
        group.end().end().begin_doc("then").field("$literal", lower.value()).end().end();
    }
    group.end();
    if let Some(default) = parts[2].map(|default| constant(default, 40195, context)).transpose()? {
        if !is_below(&default, lowest) && is_below(&default, highest) {
            bail!(Location(40199), "the default of $bucket must lie outside its boundaries, unlike {default:?}");
        }
        group.begin_doc("default").field("$literal", default.value()).end();
    }
    group.end().end().end().end().extend(output_fields("$bucket", 40196, parts[3])?.as_doc());
    Ok(group.finish())
}

pub struct BucketAuto {
    by: Expr,
    outputs: Outputs,
    granularity: Option<Granularity>,
    collation: Collation,
    buckets: u64,
    held: Held,
    total: u64,
    given: u64,
    filling: Option<Bucket>,
}

struct Bucket {
    min: ValueBuf,
    /// The greatest value so far.
    max: ValueBuf,
    count: u64,
    /// With a granularity, the rounded end, which is fixed once the bucket has its share.
    end: Option<ValueBuf>,
    accumulators: Vec<Accumulator>,
    bytes: usize,
}

impl BucketAuto {
    pub fn compile(spec: Value, context: &Context) -> Result<BucketAuto> {
        const NAME: &str = "$bucketAuto";
        let parts = named(NAME, spec, "groupBy buckets output? granularity?", &[40240, 40245, 40246])?;
        let buckets = match parts[1].and_then(|count| count.as_number()).map(|count| count.to_exact_i64()) {
            Some(Some(count @ 1..=0x7FFF_FFFF)) => count as u64,
            other => {
                let code =
                    other.map_or(40241, |whole| if whole.is_some_and(|whole| whole < 1) { 40243 } else { 40242 });
                return Err(wrong(code, NAME, "a positive whole number of buckets", parts[1]));
            }
        };
        Ok(BucketAuto {
            by: Expr::compile(group_by(NAME, 40239, parts[0])?, context)?,
            outputs: Outputs::compile(output_fields(NAME, 40244, parts[2])?.as_doc(), context)?,
            granularity: parts[3].map(Granularity::parse).transpose()?,
            collation: context.collation,
            buckets,
            held: Held::new(None),
            total: 0,
            given: 0,
            filling: None,
        })
    }
}

impl Bucket {
    /// Whether `value` must join a bucket that has its share: equal values stay together.
    fn absorbs(&mut self, value: Value, granularity: Option<&Granularity>, collation: Collation) -> Result<bool> {
        let Some(granularity) = granularity else { return Ok(compare(value, self.max.value(), collation).is_eq()) };
        let end = self.end.take().map_or_else(|| granularity.round(self.max.value(), true), Ok)?;
        Ok(compare(value, self.end.insert(end).value(), collation).is_lt() || !value.is_truthy())
    }

    fn finish(mut self, outputs: &Outputs, max: Value) -> Result<DocBuf> {
        let id = DocBuf::build(|id| _ = id.field("min", self.min.value()).field("max", max));
        outputs.finish(id.as_doc().into(), &mut self.accumulators)
    }
}

impl Stage for BucketAuto {
    fn accept(&mut self, doc: Doc, meta: &Meta, _: &mut Next) -> Result<Flow> {
        let arena = Arena::new();
        let value = self.by.evaluate(doc, meta, &arena)?.unwrap_or(Value::Null);
        if self.granularity.is_some() {
            Granularity::check(value)?;
        }
        key::write(value, self.collation, &mut self.held.key);
        self.total += 1;
        self.held.push(DocBuf::build(|pair| _ = pair.field("value", value).field("doc", doc)).as_doc(), meta)
    }

    fn drain(&mut self, next: &mut Next) -> Result<bool> {
        let (share, granularity) =
            (((2 * self.total + self.buckets) / (2 * self.buckets)).max(1), self.granularity.as_ref());
        while let Some((_, pair, meta)) = self.held.pop()
            && let (Some(value), Some(Value::Doc(doc))) = (pair.get("value"), pair.get("doc"))
        {
            let (mut min, mut must_pause) = (None, next.is_due(2));
            if let Some(bucket) = &mut self.filling
                && bucket.count >= share
                && self.given + 1 < self.buckets
                && !bucket.absorbs(value, granularity, self.collation)?
                && let Some(mut bucket) = self.filling.take()
            {
                let end = match (granularity, bucket.end.take()) {
                    (_, Some(end)) if end.value().is_truthy() => end,
                    (Some(granularity), _) => granularity.round(value, false)?,
                    (None, _) => ValueBuf::new(value),
                };
                must_pause |= next.emit(bucket.finish(&self.outputs, end.value())?.as_doc(), &Meta::NONE)?;
                (min, self.given) = (Some(end), self.given + 1);
            }
            let bucket = match &mut self.filling {
                Some(bucket) => bucket,
                empty => {
                    let first = || granularity.map_or(Ok(ValueBuf::new(value)), |series| series.round(value, false));
                    let (min, mut accumulators) = (min.map_or_else(first, Ok)?, Vec::new());
                    self.outputs.start(Value::Null, &mut accumulators)?;
                    empty.insert(Bucket { max: min.clone(), min, count: 0, end: None, accumulators, bytes: 0 })
                }
            };
            (bucket.max, bucket.count) = (ValueBuf::new(value), bucket.count + 1);
            self.outputs.feed(&mut bucket.accumulators, doc, &meta, &mut bucket.bytes)?;
            if must_pause {
                return Ok(false);
            }
        }
        if let Some(last) = self.filling.take() {
            let end = granularity.map_or(Ok(last.max.clone()), |series| series.round(last.max.value(), true))?;
            next.push(last.finish(&self.outputs, end.value())?.as_doc(), &Meta::NONE)?;
        }
        Ok(true)
    }

    fn memory(&self) -> usize {
        self.held.memory() + self.filling.as_ref().map_or(0, |bucket| bucket.bytes)
    }

    fn needs(&self, reads: &mut Reads) {
        self.outputs.needs(&self.by, reads);
    }

    fn copies(&self) -> bool {
        true
    }
}
