//! A collection's validator, and the error that says which fields break which of its rules.

use super::Filter;
use super::schema::{MAX_VIOLATIONS, Violation};
use crate::context::Context;
use crate::error::{Code, Error, Result};
use crate::value::{Doc, DocBuf, Path, Value, ValueBuf, Writer};
use crate::{bail, error};

/// Larger values are left out of `errInfo`, which must fit in a reply beside those of other documents.
const MAX_QUOTED_BYTES: usize = 1024;

/// How many violations the error's message describes.
const MAX_IN_MESSAGE: usize = 3;

#[derive(Clone)]
pub struct Validator {
    /// Each is one field of the validator or of an `$and` in it: as written, and compiled.
    clauses: Vec<(DocBuf, Filter)>,
}

impl Validator {
    pub fn compile(rules: Doc, context: &Context) -> Result<Validator> {
        let mut validator = Validator { clauses: Vec::new() };
        validator.add(rules, context)?;
        Ok(validator)
    }

    fn add(&mut self, rules: Doc, context: &Context) -> Result<()> {
        for rule in rules {
            let source = DocBuf::build(|source| _ = source.element(rule));
            let filter = Filter::compile(source.as_doc(), context)?;
            if filter.has_text() {
                bail!(BadValue, "a validator cannot use $text");
            }
            match rule.children().filter(|_| rule.name == "$and") {
                Some(parts) => {
                    parts.iter().filter_map(|part| part.children()).try_for_each(|part| self.add(part, context))?
                }
                None => self.clauses.push((source, filter)),
            }
        }
        Ok(())
    }

    /// An `$expr` or a pattern that fails rejects the document, unless it only ran out of time.
    pub fn accepts(&self, doc: Doc) -> Result<bool> {
        for (_, filter) in &self.clauses {
            match filter.matches(doc) {
                Ok(true) => {}
                Err(error) if matches!(error.code(), Code::MaxTimeMSExpired | Code::Interrupted) => return Err(error),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The error for a document that it does not accept.
    pub fn rejection(&self, doc: Doc) -> Error {
        let (mut violations, mut reasons) = (Vec::new(), Vec::new());
        for (source, filter) in &self.clauses {
            match filter.matches(doc) {
                Ok(true) => continue,
                Err(error) if reasons.is_empty() => reasons.push(error.to_string()),
                _ => {}
            }
            match (filter, source.as_doc().first()) {
                (Filter::Schema(schema), _) => violations.extend(schema.violations(doc)),
                (_, Some(rule)) => {
                    let path = if rule.name.starts_with('$') { "" } else { rule.name };
                    let value = Path::new(path).lookup(doc);
                    violations.push(Violation { path: path.into(), rule, description: None, value });
                }
                (_, None) => {}
            }
        }
        violations.truncate(MAX_VIOLATIONS);
        let mut info = Writer::new();
        info.begin_doc("errInfo");
        quote(&mut info, "failingDocumentId", doc.get("_id"));
        info.begin_doc("details").begin_array("rulesNotSatisfied");
        for Violation { path, rule, description, value } in &violations {
            info.begin_doc("").field("path", path.as_str()).begin_doc("specifiedAs");
            quote(&mut info, rule.name, Some(rule.value()));
            quote(info.end(), "description", description.map(Value::String));
            quote(&mut info, "consideredValue", value.filter(|_| !path.is_empty()));
            info.end();
        }
        info.end().end().end();
        reasons.extend(violations.iter().take(MAX_IN_MESSAGE).map(Violation::to_text));
        let more = if violations.len() > MAX_IN_MESSAGE { "; errInfo lists more" } else { "" };
        error!(DocumentValidationFailure, "Document failed validation: {}{more}", reasons.join("; "))
            .with_extra(info.finish().into_bytes())
    }
}

fn quote(out: &mut Writer, name: &str, value: Option<Value>) {
    if let Some(value) = value.filter(|&value| ValueBuf::new(value).element().payload().len() <= MAX_QUOTED_BYTES) {
        out.field(name, value);
    }
}

impl Violation<'_> {
    fn to_text(&self) -> String {
        let subject = match (self.path.as_str(), self.value) {
            ("", _) => "the document".into(),
            (path, Some(value)) => format!("'{path}' is the {} {value}, which", value.type_name()),
            (path, None) => format!("'{path}' is missing, which"),
        };
        let note = self.description.map(|text| format!(" ({text})")).unwrap_or_default();
        format!("{subject} breaks {{ {}: {} }}{note}", self.rule.name, self.rule.value())
    }
}
