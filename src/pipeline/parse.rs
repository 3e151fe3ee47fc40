//! Stage documents to [`Step`]s. Stages that stand for others are rewritten here.

use super::bucket::{self, BucketAuto};
use super::facet::{Facet, Union};
use super::graph::GraphLookup;
use super::group::Group;
use super::held::Sorted;
use super::lookup::Lookup;
use super::simple::Redact;
use super::source::{Documents, Scan};
use super::unwind::Unwind;
use super::window::{self, Windows};
use super::{Pipeline, Reshape, Step, optimize};
use crate::catalog::check_name;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::expr::{named, wrong};
use crate::query::{Filter, Sort};
use crate::value::{Doc, DocBuf, Value, Writer, is_among};
use crate::{bail, error};

/// Both as on the server. They also bound the stack.
const MAX_STAGES: usize = 1000;
const MAX_NESTING: usize = 20;

/// Stages of a server, a cluster or Atlas.
const UNSUPPORTED: &str = "$changeStream $collStats $currentOp $listLocalSessions $listSessions $listSearchIndexes \
    $listCatalog $planCacheStats $queryStats $querySettings $rankFusion $scoreFusion $score $shardedDataDistribution";

/// Where a pipeline stands.
#[derive(Clone, Copy)]
pub struct Place {
    depth: usize,
    is_facet: bool,
}

impl Place {
    pub const TOP: Place = Place { depth: 0, is_facet: false };

    pub fn inside(self, is_facet: bool) -> Result<Place> {
        if self.depth == MAX_NESTING {
            bail!(Location(232), "pipelines may be nested at most {MAX_NESTING} deep");
        }
        Ok(Place { depth: self.depth + 1, is_facet })
    }
}

/// The codes are for something other than an array, and for an item that is not an object.
pub fn stage_list(list: Value<'_>, codes: [i32; 2]) -> Result<Vec<Doc<'_>>> {
    let stages = list.as_array().ok_or_else(|| wrong(codes[0], "a pipeline", "an array of stages", Some(list)))?;
    stages
        .values()
        .map(|stage| stage.as_doc().ok_or_else(|| wrong(codes[1], "a stage", "an object", Some(stage))))
        .collect()
}

/// A stage's name and specification.
pub fn stage_parts(stage: Doc<'_>) -> Result<(&str, Value<'_>)> {
    match (stage.first(), stage.iter().nth(1)) {
        (Some(only), None) => Ok((only.name, only.value())),
        _ => bail!(Location(40323), "a stage must have exactly one field, unlike {stage}"),
    }
}

pub fn collection_name<'a>(stage: &str, name: Value<'a>, code: i32) -> Result<&'a str> {
    let text =
        name.as_str().ok_or_else(|| wrong(code, stage, "the name of a collection in this database", Some(name)))?;
    check_name(text).map(|()| text)
}

pub fn pipeline(stages: &[Doc], context: &Context, place: Place) -> Result<Pipeline> {
    if stages.len() > MAX_STAGES {
        bail!(Location(7749501), "a pipeline may have at most {MAX_STAGES} stages");
    }
    let mut pipeline = Pipeline { steps: Vec::new(), context: context.clone() };
    for (position, &stage) in stages.iter().enumerate() {
        let (name, spec) = stage_parts(stage)?;
        let must_be_first = matches!(name, "$documents" | "$indexStats" | "$geoNear");
        if place.is_facet && (must_be_first || matches!(name, "$facet" | "$out" | "$merge")) {
            bail!(Location(40600), "{name} cannot be used within $facet");
        } else if must_be_first && position > 0 {
            bail!(Location(40602), "{name} can only be the first stage of a pipeline");
        }
        pipeline.add(name, spec, place)?;
    }
    Ok(pipeline)
}

fn count(stage: &str, spec: Value, code: i32) -> Result<u64> {
    let count = spec.as_number().and_then(|count| count.to_exact_i64()?.try_into().ok());
    count.ok_or_else(|| wrong(code, stage, "a whole number that is not negative", Some(spec)))
}

impl Pipeline {
    fn add(&mut self, name: &str, spec: Value, place: Place) -> Result<()> {
        let context = &self.context;
        let object = |code| spec.as_doc().ok_or_else(|| wrong(code, name, "an object", Some(spec)));
        let step = match name {
            "$match" => {
                return Filter::compile(object(15959)?, context)
                    .map(|filter| optimize::add_filter(&mut self.steps, &filter));
            }
            "$sort" if object(15973)?.is_empty() => bail!(Location(15976), "$sort needs at least one field"),
            "$sort" => Step::Sort(Sort::compile(object(15973)?, context)?),
            "$skip" => Step::Skip(count(name, spec, 5107200)?),
            "$limit" => match count(name, spec, 5107201)? {
                0 => bail!(Location(15958), "the limit must be positive"),
                limit => Step::Limit(limit),
            },
            "$sample" => {
                let size = named(name, spec, "size", &[28745, 28748, 28749])?[0];
                match size.and_then(|size| size.as_number()).map(|size| size.to_f64() as u64) {
                    Some(size @ 1..) => Step::Other(Box::new(Sorted::new(None, Some(size)))),
                    other => {
                        return Err(wrong(if other.is_some() { 28747 } else { 28746 }, name, "a positive size", size));
                    }
                }
            }
            "$group" => Step::Group(Box::new(Group::compile(spec, context)?)),
            "$count" | "$sortByCount" | "$bucket" | "$fill" => {
                return expansion(name, spec, context)?
                    .as_doc()
                    .iter()
                    .try_for_each(|s| self.add(s.name, s.value(), place));
            }
            "$bucketAuto" => Step::Other(Box::new(BucketAuto::compile(spec, context)?)),
            "$unwind" => Step::Other(Box::new(Unwind::compile(spec)?)),
            "$lookup" => Step::Other(Box::new(Lookup::compile(spec, context, place)?)),
            "$graphLookup" => Step::Other(Box::new(GraphLookup::compile(spec, context)?)),
            "$facet" => Step::Other(Box::new(Facet::compile(spec, context, place)?)),
            "$unionWith" => Step::Other(Box::new(Union::compile(spec, context, place)?)),
            "$setWindowFields" => Step::Other(Box::new(Windows::compile(spec, context)?)),
            "$redact" => Step::Other(Box::new(Redact::compile(spec, context)?)),
            "$documents" => Step::Source(Box::new(Documents::compile(spec, context)?)),
            "$geoNear" => Step::Source(Box::new(Scan::near(spec, context)?)),
            "$indexStats" => named(name, spec, "", &[28803]).map(|_| Step::IndexStats)?,
            _ => Step::Reshape(Reshape::compile(name, spec, context)?.ok_or_else(|| refusal(name, place))?),
        };
        self.steps.push(step);
        Ok(())
    }
}

fn refusal(name: &str, place: Place) -> Error {
    match name {
        "$out" | "$merge" if place.depth > 0 => error!(Location(51047), "{name} cannot be used in a nested pipeline"),
        "$out" | "$merge" => error!(Location(40601), "{name} can only be the last stage of a pipeline"),
        "$search" | "$searchMeta" | "$vectorSearch" => {
            error!(NotImplemented, "{name} is not supported; use $text or collection.search()")
        }
        "$densify" => error!(NotImplemented, "$densify is not supported; make the missing rows with $unionWith"),
        _ if is_among(UNSUPPORTED, name) => error!(NotImplemented, "{name} is not supported"),
        _ => error!(Location(40324), "unrecognized pipeline stage name: '{name}'"),
    }
}

/// The stages that one stands for, as the fields of one document.
fn expansion(name: &str, spec: Value, context: &Context) -> Result<DocBuf> {
    let mut out = Writer::new();
    match name {
        "$count" => {
            let code = match spec.as_str() {
                None => 40156,
                Some("") => 40157,
                Some(field) if field.starts_with('$') => 40158,
                Some(field) if field.contains('\0') => 40159,
                Some(field) if field.contains('.') => 40160,
                Some("_id") => 9039800,
                Some(field) => {
                    out.begin_doc("$group").field("_id", Value::Null).begin_doc(field).field("$sum", 1).end().end();
                    out.field("$unset", "_id");
                    return Ok(out.finish());
                }
            };
            return Err(wrong(code, name, "a plain field name other than _id", Some(spec)));
        }
        "$sortByCount" => {
            let code = spec.as_doc().map_or(if spec.as_str().is_some() { 40148 } else { 40149 }, |_| 40147);
            out.begin_doc("$group").field("_id", bucket::group_by(name, code, Some(spec))?);
            out.begin_doc("count").field("$sum", 1).end().end().begin_doc("$sort").field("count", -1).end();
        }
        "$bucket" => {
            _ = out.field("$group", bucket::as_group(spec, context)?.as_doc()).begin_doc("$sort").field("_id", 1).end()
        }
        _ => window::expand_fill(spec, &mut out)?,
    }
    Ok(out.finish())
}
