//! `$facet`, which feeds each document to several pipelines, and `$unionWith`, which appends another's results.

use super::held::check_budget;
use super::optimize;
use super::parse::{self, Place, collection_name};
use super::run::{Env, Next, Released, Run, Stage};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Meta, Reads, check_depth, check_field_name, check_size, named, present, wrong};
use crate::plan::Flow;
use crate::value::{Doc, Value, Writer};

pub struct Facet {
    branches: Vec<(Box<str>, Run, Writer)>,
    reads: Reads,
    is_paused: bool,
}

fn collect(results: &mut Writer, doc: Doc) -> Result<Flow> {
    check_size(results.item(doc).size()).map(|()| Flow::More)
}

impl Facet {
    pub fn compile(spec: Value, context: &Context, place: Place) -> Result<Facet> {
        let fields = spec.as_doc().filter(|fields| !fields.is_empty());
        let (mut branches, mut reads) = (Vec::new(), Reads::default());
        for field in fields.ok_or_else(|| wrong(40169, "$facet", "an object of pipelines", Some(spec)))? {
            check_field_name(field.name)?;
            let stages = parse::stage_list(field.value(), [40170, 40171])?;
            let (run, needed) = optimize::without_source(parse::pipeline(&stages, context, place.inside(true)?)?);
            reads.add(&needed);
            branches.push((field.name.into(), run, Writer::array()));
        }
        Ok(Facet { branches, reads, is_paused: false })
    }
}

impl Stage for Facet {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        let mut bytes = 0;
        for (_, run, results) in &mut self.branches {
            self.is_paused |= run.push(doc, meta, next.view(), &mut |doc, _| collect(results, doc))? == Flow::Enough;
            bytes += results.size();
        }
        check_budget("$facet", bytes)?;
        Ok(if self.is_paused || next.is_due(self.branches.len()) { Flow::Enough } else { Flow::More })
    }

    fn has_pending(&self) -> bool {
        self.is_paused
    }

    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, input_ended: bool) -> Released<'a> {
        Box::pin(async move {
            let mut bytes = 0;
            for (_, run, results) in &mut self.branches {
                if input_ended {
                    run.end_input();
                }
                run.each(env, &mut |doc| collect(results, doc)).await?;
                bytes += results.size();
                check_budget("$facet", bytes)?;
            }
            self.is_paused = false;
            if input_ended {
                let mut out = Writer::new();
                for (name, _, results) in self.branches.drain(..) {
                    out.field(&name, Value::Array(results.finish().as_doc()));
                }
                let out = out.finish();
                check_depth(out.as_doc())?;
                next.push(out.as_doc(), &Meta::NONE)?;
            }
            Ok(true)
        })
    }

    fn resume(&mut self) {
        self.branches.iter_mut().for_each(|(_, run, _)| run.resume());
    }

    fn memory(&self) -> usize {
        self.branches.iter().map(|(_, run, results)| run.memory() + results.size()).sum()
    }

    fn needs(&self, reads: &mut Reads) {
        reads.clear_fields();
        reads.add(&self.reads);
    }
}

pub struct Union(Run);

impl Union {
    pub fn compile(spec: Value, context: &Context, place: Place) -> Result<Union> {
        let parts = match spec {
            Value::String(_) => vec![Some(spec), None],
            _ => named("$unionWith", spec, "coll? pipeline?", &[9, 40415])?,
        };
        let name = present(parts[0]).map(|name| collection_name("$unionWith", name, 14)).transpose()?;
        let stages = parts[1].map(|stages| parse::stage_list(stages, [14, 14])).transpose()?.unwrap_or_default();
        if name.is_none() && stages.first().is_none_or(|first| first.get("$documents").is_none()) {
            bail!(FailedToParse, "$unionWith needs a collection, or a pipeline that starts with $documents");
        }
        parse::pipeline(&stages, context, place.inside(false)?)?.start(name, None).map(Union)
    }
}

impl Stage for Union {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        next.push(doc, meta)
    }

    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, _: bool) -> Released<'a> {
        Box::pin(async move { self.0.each_with_meta(env, &mut |doc, meta| next.push(doc, meta)).await })
    }

    fn resume(&mut self) {
        self.0.resume();
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }

    fn can_retry(&self) -> bool {
        self.0.can_retry()
    }

    fn needs(&self, reads: &mut Reads) {
        // Its pipeline may sample.
        reads.random = true;
    }
}
