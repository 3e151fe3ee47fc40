//! What an `_id` may be.

use crate::error::{Error, Result};
use crate::value::{Doc, DocBuf, Type, Value, Writer};
use crate::{bail, error};

pub fn check_id(id: Value) -> Result<()> {
    match id {
        Value::Array(_) | Value::Regex { .. } | Value::Undefined => {
            bail!(InvalidIdField, "an _id cannot be of type {}", id.type_name())
        }
        Value::Doc(fields) => check_names(fields),
        _ => Ok(()),
    }
}

/// No name may start with `$`, but for those of a well-formed DBRef.
fn check_names(doc: Doc) -> Result<()> {
    let mut previous = "";
    let mut fields = doc.iter().peekable();
    while let Some(field) = fields.next() {
        let is_allowed = match field.name {
            "$ref" => field.kind == Type::String && fields.peek().is_some_and(|next| next.name == "$id"),
            "$id" => previous == "$ref",
            "$db" => field.kind == Type::String && previous == "$id",
            name => !name.starts_with('$'),
        };
        if !is_allowed {
            bail!(DollarPrefixedFieldName, "a name inside an _id cannot start with $, as '{}' does", field.name);
        }
        field.children().map(check_names).transpose()?;
        previous = field.name;
    }
    Ok(())
}

pub(super) fn immutable(id: Value) -> Error {
    error!(ImmutableField, "the update would change the immutable field '_id' of {{ _id: {id} }}")
}

pub fn with_id_first(id: Value, doc: Doc) -> DocBuf {
    let mut out = Writer::reusing(Vec::with_capacity(doc.bytes().len() + 32));
    out.field("_id", id);
    doc.iter().filter(|field| field.name != "_id").for_each(|field| _ = out.element(field));
    out.finish()
}
