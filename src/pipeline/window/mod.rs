//! `$setWindowFields`: sorts its input, then computes each document's fields from its partition.

mod bounds;
mod function;
mod sliding;

use self::function::Function;
use super::held::Held;
use super::paths;
use super::run::{Next, Stage};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Arena, Expr, Meta, Reads, field_path, named, wrong};
use crate::plan::Flow;
use crate::query::Sort;
use crate::value::{Collation, Doc, DocBuf, Fields, Path, Value, Writer, key};

const NAME: &str = "$setWindowFields";

/// A document of the current partition.
struct Member {
    doc: DocBuf,
    meta: Meta,
    /// The partition's key, then the sort's.
    key: Vec<u8>,
}

pub struct Windows {
    partition_by: Expr,
    sort: Option<Sort>,
    outputs: Vec<(Path, Function)>,
    collation: Collation,
    held: Held,
    partition_key: Vec<u8>,
    partition: Vec<Member>,
    /// Set once the partition is whole: the first member of the next, if there is one.
    following: Option<Option<Member>>,
    given: usize,
}

impl Windows {
    pub fn compile(spec: Value, context: &Context) -> Result<Windows> {
        let parts = named(NAME, spec, "partitionBy? sortBy? output", &[9, 40415, 40414])?;
        let options = Fields::new(spec.as_doc().unwrap_or(Doc::EMPTY), NAME);
        let sort = options.doc("sortBy")?.map(|sort| Sort::compile(sort, context)).transpose()?;
        let sort = sort.filter(|sort| !sort.fields.is_empty());
        let mut outputs: Vec<(Path, Function)> = Vec::new();
        for output in options.need("output", Fields::doc)? {
            let path = field_path(output.name)?;
            if outputs.iter().any(|(other, _)| other.contains(&path) || path.contains(other)) {
                bail!(Location(6307900), "the output '{path}' of {NAME} collides with another");
            }
            outputs.push((path, Function::compile(output.value(), sort.as_ref(), context)?));
        }
        Ok(Windows {
            partition_by: Expr::compile(parts[0].unwrap_or(Value::Null), context)?,
            sort,
            outputs,
            collation: context.collation,
            held: Held::new(None),
            partition_key: Vec::new(),
            partition: Vec::new(),
            following: None,
            given: 0,
        })
    }

    fn partition_key(&self, doc: Doc, meta: &Meta) -> Result<Vec<u8>> {
        match self.partition_by.evaluate(doc, meta, &Arena::new())? {
            array @ Some(Value::Array(_)) => Err(wrong(14, "partitionBy", "something other than an array", array)),
            value => Ok(key::of(value.unwrap_or(Value::Null), self.collation)),
        }
    }

    fn take_member(&mut self, member: Option<Member>) -> Result<()> {
        match member {
            Some(member) if self.partition.is_empty() => {
                self.partition_key = self.partition_key(member.doc.as_doc(), &member.meta)?;
                self.partition.push(member);
            }
            Some(member) if member.key.starts_with(&self.partition_key) => self.partition.push(member),
            other => self.following = Some(other),
        }
        Ok(())
    }

    /// The next document of the partition with its new fields, and how much work that took.
    fn compute(&mut self) -> Result<(DocBuf, usize)> {
        let (mut doc, mut steps) = (self.partition[self.given].doc.clone(), 0);
        for (path, function) in &mut self.outputs {
            let arena = Arena::new();
            let value = function.value(&self.partition, self.given, &arena, &mut steps)?;
            doc = paths::with(doc.as_doc(), path, value.or(Some(Value::Null)), Vec::new())?;
        }
        Ok((doc, steps))
    }
}

impl Stage for Windows {
    fn accept(&mut self, doc: Doc, meta: &Meta, _: &mut Next) -> Result<Flow> {
        self.held.key = self.partition_key(doc, meta)?;
        if let Some(sort) = &self.sort {
            sort.write_key_with(doc, meta, &mut self.held.key)?;
        }
        self.held.push(doc, meta)
    }

    fn drain(&mut self, next: &mut Next) -> Result<bool> {
        while !next.is_due(2) {
            if self.following.is_none() {
                let member =
                    self.held.pop().map(|(key, doc, meta)| Member { doc: doc.to_buf(), meta, key: key.into() });
                self.take_member(member)?;
            } else if self.given < self.partition.len() {
                let (doc, steps) = self.compute()?;
                self.given += 1;
                if next.emit(doc.as_doc(), &self.partition[self.given - 1].meta)? || next.is_due(steps) {
                    break;
                }
            } else {
                let Some(first @ Some(_)) = self.following.take() else { return Ok(true) };
                (self.partition, self.given) = (Vec::new(), 0);
                self.take_member(first)?;
            }
        }
        Ok(false)
    }

    fn memory(&self) -> usize {
        // The partition is a copy of part of what is held, and is never larger.
        self.held.memory() * 2
    }

    fn needs(&self, reads: &mut Reads) {
        reads.add(self.partition_by.reads());
        self.sort.iter().for_each(|sort| reads.add(sort.reads()));
        self.outputs.iter().for_each(|(_, function)| function.add_reads(reads));
    }

    fn copies(&self) -> bool {
        true
    }
}

/// Writes the `$setWindowFields` and the `$set` that a `$fill` stands for.
pub fn expand_fill(spec: Value, out: &mut Writer) -> Result<()> {
    let parts = named("$fill", spec, "partitionBy? partitionByFields? sortBy? output", &[9, 40415, 40414])?;
    let options = Fields::new(spec.as_doc().unwrap_or(Doc::EMPTY), "$fill");
    let (mut by_method, mut by_value) = (Writer::new(), Writer::new());
    for output in options.need("output", Fields::doc)? {
        let path = format!("${}", output.name);
        match named("an output of $fill", output.value(), "method? value?", &[6050200, 40415])?[..] {
            [Some(Value::String("locf")), None] => by_method.begin_doc(output.name).field("$locf", &*path).end(),
            [Some(Value::String("linear")), None] => {
                by_method.begin_doc(output.name).field("$linearFill", &*path).end()
            }
            [None | Some(Value::Null), Some(value)] => {
                by_value.begin_doc(output.name).begin_array("$ifNull").item(&*path).item(value).end().end()
            }
            _ => {
                return Err(wrong(6050202, "$fill", "a value, or the method 'locf' or 'linear'", Some(output.value())));
            }
        };
    }
    let by_method = by_method.finish();
    if !by_method.as_doc().is_empty() {
        out.begin_doc(NAME).field("output", by_method.as_doc());
        out.field("sortBy", parts[2].unwrap_or(Value::Doc(Doc::EMPTY)));
        match (parts[0], options.array("partitionByFields")?) {
            (Some(_), Some(_)) => bail!(Location(6050204), "$fill takes partitionBy or partitionByFields, not both"),
            (by, None) => _ = out.field("partitionBy", by.unwrap_or(Value::Null)),
            (None, Some(names)) => {
                out.begin_doc("partitionBy");
                for name in names {
                    let path =
                        name.value().as_str().ok_or_else(|| wrong(14, "$fill", "field names", Some(name.value())))?;
                    out.field(name.name, &*format!("${path}"));
                }
                out.end();
            }
        }
        out.end();
    }
    out.field("$set", by_value.finish().as_doc());
    Ok(())
}
