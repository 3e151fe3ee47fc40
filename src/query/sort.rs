//! Sort specifications. A document sorts by the least of the keys that an index on the same fields would give it.

use super::keys::MAX_KEY_FIELDS;
use super::{KeyField, KeyKind, KeyPattern};
use crate::context::Context;
use crate::error::{Code, Result};
use crate::expr::{Meta, Reads, field_path};
use crate::value::{Collation, Doc, Number, Path, Value};
use crate::{bail, error};

const TEXT_SCORE: &str = "$textScore";
const GEO_DISTANCE: &str = "$geoNearDistance";

#[derive(Clone)]
pub struct Sort {
    /// Each path, and whether it is descending. That of a `$meta` sort starts with `$`, so no index has it.
    pub fields: Vec<(Path, bool)>,
    pattern: KeyPattern,
    collation: Collation,
    reads: Reads,
}

impl Sort {
    pub fn compile(spec: Doc, context: &Context) -> Result<Sort> {
        let mut fields: Vec<(Path, bool)> = Vec::new();
        for element in spec {
            let (name, value) = (element.name, element.value());
            fields.push(match value.as_number().map(Number::to_truncated_i64) {
                Some(Some(direction @ (1 | -1))) => (field_path(name)?, direction < 0),
                Some(_) => bail!(Location(15975), "the sort direction of '{name}' must be 1 or -1, not {value}"),
                None => by_metadata(name, value)?,
            });
            if fields.len() > MAX_KEY_FIELDS {
                bail!(Location(13103), "a sort can have at most {MAX_KEY_FIELDS} fields");
            }
        }
        let key_field = |(path, descending): &(Path, bool)| KeyField {
            path: path.clone(),
            kind: if *descending { KeyKind::Descending } else { KeyKind::Ascending },
        };
        let pattern = KeyPattern { fields: fields.iter().map(key_field).collect() };
        let mut reads = Reads::default();
        for (path, _) in &fields {
            match path.as_str() {
                TEXT_SCORE => reads.text_score = true,
                GEO_DISTANCE => reads.geo_distance = true,
                path => reads.add_path(path),
            }
        }
        Ok(Sort { fields, pattern, collation: context.collation, reads })
    }

    pub fn is_by_text_score(&self) -> bool {
        self.reads.text_score && self.fields.len() == 1
    }

    pub fn reads(&self) -> &Reads {
        &self.reads
    }

    /// Appends bytes that order documents as the sort does. No key is a prefix of another.
    pub fn write_key_with(&self, doc: Doc, meta: &Meta, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        if !self.reads.has_meta() && self.pattern.write_only_key(doc, self.collation, out).is_some() {
            return Ok(());
        }
        out.truncate(start);
        let expanded = self.pattern.each_row(doc, &mut |row| {
            let least_end = out.len();
            for (field, slot) in self.pattern.fields.iter().zip(row) {
                let value = match field.path.as_str() {
                    TEXT_SCORE => meta.text_score.map(Value::Double),
                    GEO_DISTANCE => meta.geo_distance.map(Value::Double),
                    _ => slot.value,
                };
                field.write(value.unwrap_or(Value::Null), self.collation, out);
            }
            if least_end == start || out[least_end..] < out[start..least_end] {
                out.drain(start..least_end);
            } else {
                out.truncate(least_end);
            }
            Ok(())
        });
        expanded.map(drop).map_err(|error| match error.code() {
            Code::CannotIndexParallelArrays => error!(BadValue, "cannot sort: {error}"),
            _ => error,
        })
    }
}

/// The path that stands for a `$meta` sort, and whether it is descending.
fn by_metadata(name: &str, value: Value) -> Result<(Path, bool)> {
    let Some(spec) = value.as_doc() else {
        bail!(Location(15974), "the sort direction of '{name}' must be 1 or -1, not {value}")
    };
    field_path(name)?;
    match spec.get("$meta") {
        None => bail!(Location(17312), "a sort can compute nothing but $meta, but '{name}' has {value}"),
        Some(_) if spec.iter().count() > 1 => bail!(FailedToParse, "$meta must stand alone in {value}"),
        Some(Value::String("textScore")) => Ok((Path::new(TEXT_SCORE), true)),
        Some(Value::String("geoNearDistance")) => Ok((Path::new(GEO_DISTANCE), true)),
        Some(kind) => bail!(Location(31138), "cannot sort by $meta {kind}"),
    }
}
