//! The stages that make one document from one document. Updates may use only these; pipelines use them too.

use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::{Arena, Expr, Meta, Reads};
use crate::query::{Filter, Projection};
use crate::value::{Doc, DocBuf, MAX_COMMAND_DEPTH, Value, Writer, is_among};

/// Known to pipelines, but not allowed in an update.
const OTHER_STAGES: &str = "$match $group $sort $skip $limit $count $sample $unwind $lookup $graphLookup $facet \
    $bucket $bucketAuto $sortByCount $unionWith $setWindowFields $redact $documents $out $merge $indexStats $geoNear";

pub enum Stage {
    Project(Projection),
    ReplaceRoot(Expr),
}

impl Stage {
    /// `None` if `name` is not one of these stages.
    pub fn compile(name: &str, spec: Value, context: &Context) -> Result<Option<Stage>> {
        Ok(Some(match name {
            "$project" => Stage::Project(Projection::project(spec, context)?),
            "$addFields" | "$set" => Stage::Project(Projection::add_fields(spec, context)?),
            "$unset" => Stage::Project(Projection::unset(spec, context)?),
            "$replaceWith" => Stage::ReplaceRoot(Expr::compile(spec, context)?),
            "$replaceRoot" => {
                let Some(fields) = spec.as_doc() else {
                    bail!(Location(40229), "$replaceRoot needs {{ newRoot }}, not {spec}")
                };
                if let Some(unknown) = fields.iter().find(|field| field.name != "newRoot") {
                    bail!(IDLUnknownField, "$replaceRoot has no option '{}'", unknown.name);
                }
                let Some(root) = fields.get("newRoot") else { bail!(IDLFailedToParse, "$replaceRoot needs newRoot") };
                Stage::ReplaceRoot(Expr::compile(root, context)?)
            }
            _ => return Ok(None),
        }))
    }

    pub fn of_update(stage: Value, context: &Context) -> Result<Stage> {
        let Some(fields) = stage.as_doc() else { bail!(TypeMismatch, "a stage is a document, not {stage}") };
        let (Some(only), None) = (fields.first(), fields.iter().nth(1)) else {
            bail!(Location(40323), "a stage must have exactly one field: {stage}")
        };
        match Stage::compile(only.name, only.value(), context)? {
            Some(stage) => Ok(stage),
            None if is_among(OTHER_STAGES, only.name) => {
                bail!(
                    InvalidOptions,
                    "an update cannot use {}; only $set, $unset, $project and $replaceWith",
                    only.name
                )
            }
            None => bail!(Location(40324), "unknown pipeline stage: {}", only.name),
        }
    }

    /// What it reads, apart from the fields that it passes on [unnamed](Stage::keeps_other_fields).
    pub fn reads(&self) -> &Reads {
        match self {
            Stage::Project(projection) => projection.reads(),
            Stage::ReplaceRoot(expr) => expr.reads(),
        }
    }

    pub fn keeps_other_fields(&self) -> bool {
        matches!(self, Stage::Project(projection) if !projection.is_inclusion())
    }

    /// Whether this top-level field comes out as it went in.
    pub fn preserves(&self, name: &str) -> bool {
        matches!(self, Stage::Project(projection) if projection.preserves(name))
    }

    /// `out` is an empty writer, which may reuse an old buffer.
    pub fn apply(&self, doc: Doc, meta: &Meta, mut out: Writer) -> Result<DocBuf> {
        match self {
            Stage::Project(projection) => projection.write(doc, &Filter::ALWAYS, meta, &mut out)?,
            Stage::ReplaceRoot(expr) => match expr.evaluate(doc, meta, &Arena::new())? {
                Some(Value::Doc(root)) => _ = out.extend(root),
                other => {
                    let found = other.map_or("missing", |value| value.type_name());
                    bail!(Location(40228), "the new root must be a document, but is {found}")
                }
            },
        }
        let result = out.finish();
        // Each stage can add levels, and everything that walks a document recurses.
        if result.as_doc().is_deeper_than(MAX_COMMAND_DEPTH) {
            bail!(Overflow, "a computed document may be nested at most {MAX_COMMAND_DEPTH} levels deep");
        }
        Ok(result)
    }
}
