//! `$group`, and the accumulator fields that it shares with buckets and windows.

use std::rc::Rc;

use super::held::check_budget;
use super::run::{Next, Stage};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::accumulator::{Accumulator, count_argument, fractions};
use crate::expr::numbering::Numbering;
use crate::expr::{Arena, ENTRY_OVERHEAD, Expr, Meta, Reads, check_depth, check_size, named, wrong};
use crate::plan::Flow;
use crate::query::Sort;
use crate::value::{Collation, Doc, DocBuf, Number, Value, ValueBuf, Writer};

const ACCUMULATORS: &str = "$sum $avg $min $max $first $last $push $addToSet $count $mergeObjects $stdDevPop \
    $stdDevSamp $concatArrays $setUnion $firstN $lastN $minN $maxN $top $bottom $topN $bottomN $median $percentile";

/// One accumulator with what it is fed.
pub struct Aggregate {
    pub operator: &'static str,
    pub input: Expr,
    /// Evaluated against the group's `_id`.
    n: Option<Expr>,
    sort: Option<Sort>,
    fractions: Option<Rc<[f64]>>,
    collation: Collation,
    /// Whether it fails for an input that it no longer needs.
    checks_every_input: bool,
}

impl Aggregate {
    /// `None` if there is no accumulator of this name.
    pub fn compile(name: &str, spec: Value, context: &Context) -> Result<Option<Aggregate>> {
        if name == "$accumulator" {
            // For its refusal.
            Expr::compile(DocBuf::build(|call| _ = call.field(name, spec)).as_doc().into(), context)?;
        }
        let Some(operator) = ACCUMULATORS.split(' ').find(|known| *known == name) else { return Ok(None) };
        let parts = match operator {
            "$firstN" | "$lastN" | "$minN" | "$maxN" => {
                named(name, spec, "input n", &[5787801, 5787901, 5787907, 5787906])?
            }
            "$top" | "$bottom" => named(name, spec, "output sortBy", &[5788001, 5788002, 5788004, 5788005])?,
            "$topN" | "$bottomN" => {
                named(name, spec, "output n sortBy", &[5788001, 5788002, 5788004, 5788003, 5788005])?
            }
            "$median" => named(name, spec, "input method", &[7436100, 40415, 40414])?,
            "$percentile" => named(name, spec, "input method p", &[7429703, 40415, 40414])?,
            "$count" if spec.as_doc() != Some(Doc::EMPTY) => return Err(wrong(14, name, "{}", Some(spec))),
            "$count" => vec![Some(Value::Int32(1))],
            _ => vec![Some(spec)],
        };
        let option = |option| spec.as_doc().filter(|_| parts.len() > 1)?.get(option);
        let compile = |spec| Expr::compile(spec, context);
        let sort =
            option("sortBy").map(|sort| sort.as_doc().ok_or_else(|| wrong(5788604, name, "a sortBy", Some(sort))));
        let (p, method) = (option("p").map(compile).transpose()?, option("method"));
        let aggregate = Aggregate {
            operator,
            input: compile(parts[0].unwrap_or(Value::Null))?,
            n: option("n").map(compile).transpose()?,
            sort: sort.transpose()?.map(|sort| Sort::compile(sort, context)).transpose()?,
            fractions: method
                .map(|_| fractions(name, method, p.as_ref().and_then(|p| p.as_constant()?)))
                .transpose()?,
            collation: context.collation,
            checks_every_input: false,
        };
        if aggregate.n.as_ref().is_some_and(|n| n.as_constant().is_some()) {
            aggregate.limit(Value::Null)?;
        }
        Ok(Some(aggregate))
    }

    /// The `n` for the group with this `_id`.
    pub fn limit(&self, id: Value) -> Result<usize> {
        let Some(n) = &self.n else { return Ok(usize::MAX) };
        count_argument(self.operator, n.evaluate(id.as_doc().unwrap_or(Doc::EMPTY), &Meta::NONE, &Arena::new())?)
    }

    pub fn start(&self, id: Value) -> Result<Accumulator> {
        Ok(match &self.fractions {
            Some(fractions) => Accumulator::percentiles(self.operator, fractions.clone()),
            None => Accumulator::new(self.operator, self.limit(id)?),
        })
    }

    #[inline]
    pub fn feed(&self, accumulator: &mut Accumulator, doc: Doc, meta: &Meta, arena: &Arena) -> Result<()> {
        let is_settled = accumulator.is_settled();
        if is_settled && !self.checks_every_input {
            return Ok(());
        }
        let value = self.input.evaluate(doc, meta, arena)?;
        if is_settled {
            return Ok(());
        }
        let Some(sort) = &self.sort else { return accumulator.add(value, self.collation) };
        let mut key = Vec::new();
        sort.write_key_with(doc, meta, &mut key)?;
        accumulator.add_keyed(&mut key, value);
        Ok(())
    }

    pub fn add_reads(&self, reads: &mut Reads) {
        reads.add(self.input.reads());
        self.sort.iter().for_each(|sort| reads.add(sort.reads()));
    }
}

/// The fields of a group's result, other than `_id`.
pub struct Outputs(Vec<(Box<str>, Aggregate)>);

impl Outputs {
    pub fn compile(fields: Doc, context: &Context) -> Result<Outputs> {
        let (mut outputs, mut names) = (Vec::<(_, Aggregate)>::new(), Numbering::default());
        for field in fields.iter().filter(|field| field.name != "_id") {
            let (name, spec) = (field.name, field.value().as_doc().unwrap_or(Doc::EMPTY));
            let Some(call) = spec.first().filter(|call| call.name.starts_with('$')) else {
                bail!(Location(40234), "the field '{name}' must be an accumulator, such as {{ $sum: 1 }}")
            };
            if name.contains('.') || name.starts_with('$') {
                let code = if name.contains('.') { 40235 } else { 40236 };
                bail!(Location(code), "the output field '{name}' cannot hold a '.' or start with '$'");
            } else if spec.iter().count() > 1 || !names.add_key(name.as_bytes()).1 {
                bail!(Location(40238), "the field '{name}' must have exactly one accumulator");
            } else if call.value().as_array().is_some() {
                bail!(Location(40237), "the accumulator {} takes one expression, not an array", call.name);
            }
            let Some(aggregate) = Aggregate::compile(call.name, call.value(), context)? else {
                bail!(Location(15952), "unknown group operator '{}'", call.name)
            };
            outputs.push((name.into(), aggregate));
        }
        // A percentile moves the group to the server's older engine, whose `$firstN` does so.
        if outputs.iter().any(|(_, aggregate)| aggregate.fractions.is_some()) {
            outputs.iter_mut().for_each(|(_, aggregate)| aggregate.checks_every_input = aggregate.n.is_some());
        }
        Ok(Outputs(outputs))
    }

    pub fn start(&self, id: Value, accumulators: &mut Vec<Accumulator>) -> Result<()> {
        self.0.iter().try_for_each(|(_, aggregate)| aggregate.start(id).map(|new| accumulators.push(new)))
    }

    /// Keeps `bytes` in step with what the accumulators hold.
    #[inline(always)]
    pub fn feed(&self, accumulators: &mut [Accumulator], doc: Doc, meta: &Meta, bytes: &mut usize) -> Result<()> {
        for ((_, aggregate), accumulator) in self.0.iter().zip(accumulators) {
            if let Accumulator::Sum(sum) | Accumulator::Mean(sum) = accumulator
                && let Some(field) = aggregate.input.read_field(doc)
            {
                if let Some(number) = field.and_then(|field| field.as_number()) {
                    sum.add(number);
                }
                continue;
            }
            *bytes -= accumulator.bytes();
            aggregate.feed(accumulator, doc, meta, &Arena::new())?;
            *bytes += accumulator.bytes();
        }
        check_budget("a group", *bytes)
    }

    pub fn finish(&self, id: Value, accumulators: &mut [Accumulator]) -> Result<DocBuf> {
        let mut out = Writer::new();
        out.field("_id", id);
        for ((name, _), accumulator) in self.0.iter().zip(accumulators) {
            check_size(out.field(name, accumulator.result(&Arena::new())?.unwrap_or(Value::Null)).size())?;
        }
        let result = out.finish();
        check_depth(result.as_doc())?;
        Ok(result)
    }

    pub fn needs(&self, key: &Expr, reads: &mut Reads) {
        reads.clear_fields();
        reads.add(key.reads());
        self.0.iter().for_each(|(_, aggregate)| aggregate.add_reads(reads));
    }
}

/// Groups come out in the order in which they were first seen.
pub struct Group {
    id: Expr,
    outputs: Outputs,
    collation: Collation,
    numbers: Numbering,
    ids: Vec<ValueBuf>,
    /// Those of each group in turn.
    accumulators: Vec<Accumulator>,
    bytes: usize,
    given: usize,
}

impl Group {
    pub fn compile(spec: Value, context: &Context) -> Result<Group> {
        let fields = spec.as_doc().ok_or_else(|| wrong(15947, "$group", "an object", Some(spec)))?;
        let outputs = Outputs::compile(fields, context)?;
        let Some(id) = fields.get("_id") else { bail!(Location(15955), "$group needs an _id; use null for one group") };
        let id = match id.as_doc().filter(|id| id.first().is_some_and(|first| !first.name.starts_with('$'))) {
            Some(id) if id.values().any(|part| part.as_number().is_some() || matches!(part, Value::Bool(_))) => {
                bail!(Location(17390), "the _id of $group needs expressions such as '$field', unlike {id}")
            }
            // With one field, the server puts missing and null in one group.
            Some(id) if id.iter().count() == 1 => Expr::compile(or_null(id).as_doc().into(), context)?,
            _ => Expr::compile(id, context)?,
        };
        let (numbers, collation) = (Numbering::default(), context.collation);
        Ok(Group { id, outputs, collation, numbers, ids: Vec::new(), accumulators: Vec::new(), bytes: 0, given: 0 })
    }

    /// Whether it needs only the number of its documents, as that of `countDocuments` does.
    pub fn only_counts(&self) -> bool {
        let counts = |(_, aggregate): &(_, Aggregate)| {
            matches!(
                (aggregate.operator, aggregate.input.as_constant()),
                ("$sum" | "$count", Some(Some(Value::Int32(1))))
            )
        };
        self.id.as_constant().is_some() && self.outputs.0.iter().all(counts)
    }

    /// Where the accumulators of this document's group start.
    #[inline(always)]
    fn find(&mut self, doc: Doc, meta: &Meta) -> Result<usize> {
        let text = self.id.read_field(doc).flatten().and_then(|field| field.as_str());
        match text.and_then(|text| self.numbers.find_text(text, self.collation)) {
            Some(number) => Ok(number * self.outputs.0.len()),
            None => self.find_or_add(doc, meta),
        }
    }

    #[inline(never)]
    fn find_or_add(&mut self, doc: Doc, meta: &Meta) -> Result<usize> {
        let arena = Arena::new();
        let id = self.id.evaluate(doc, meta, &arena)?.unwrap_or(Value::Null);
        let (number, is_new) = self.numbers.add(id, self.collation);
        if is_new {
            self.outputs.start(id, &mut self.accumulators)?;
            let id = ValueBuf::new(id);
            self.bytes += 2 * (id.element().payload().len() + ENTRY_OVERHEAD);
            self.bytes += self.outputs.0.len() * size_of::<Accumulator>();
            self.ids.push(id);
        }
        Ok(number * self.outputs.0.len())
    }
}

fn or_null(fields: Doc) -> DocBuf {
    DocBuf::build(|out| {
        for field in fields {
            out.begin_doc(field.name).begin_array("$ifNull").item(field.value()).item(Value::Null).end().end();
        }
    })
}

impl Stage for Group {
    fn accept(&mut self, doc: Doc, meta: &Meta, _: &mut Next) -> Result<Flow> {
        let start = self.find(doc, meta)?;
        self.outputs.feed(&mut self.accumulators[start..], doc, meta, &mut self.bytes).map(|()| Flow::More)
    }

    fn accept_count(&mut self, count: u64) -> Result<()> {
        if count > 0 {
            self.find(Doc::EMPTY, &Meta::NONE)?;
        }
        let count = Some(Number::integer(count as i64, true).into());
        self.accumulators.iter_mut().try_for_each(|sum| sum.add(count, self.collation))
    }

    fn drain(&mut self, next: &mut Next) -> Result<bool> {
        while let Some(id) = self.ids.get(self.given) {
            let result =
                self.outputs.finish(id.value(), &mut self.accumulators[self.given * self.outputs.0.len()..])?;
            self.given += 1;
            if next.emit(result.as_doc(), &Meta::NONE)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn memory(&self) -> usize {
        self.bytes
    }

    fn needs(&self, reads: &mut Reads) {
        self.outputs.needs(&self.id, reads);
    }
}
