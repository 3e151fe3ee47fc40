//! Paths as `$unwind`, `$lookup` and `$setWindowFields` use them: through objects only, never into arrays.

use crate::error::Result;
use crate::expr::{check_depth, check_size};
use crate::value::{Doc, DocBuf, Part, Path, Value, Writer};

pub fn get<'a>(doc: Doc<'a>, path: &Path) -> Option<Value<'a>> {
    path.parts().iter().try_fold(Value::Doc(doc), |value, part| value.as_doc()?.get(&part.name))
}

pub fn starts_in(path: &Path, name: &str) -> bool {
    *path.parts()[0].name == *name
}

/// A copy of `doc` with `value` at `path`, or without that field, built in the memory of `buffer`.
/// Whatever is in the way becomes an object.
pub fn with(doc: Doc, path: &Path, value: Option<Value>, buffer: Vec<u8>) -> Result<DocBuf> {
    let mut out = Writer::reusing(buffer);
    write(doc, path.parts(), value, &mut out);
    check_size(out.size())?;
    let changed = out.finish();
    check_depth(changed.as_doc())?;
    Ok(changed)
}

fn write(doc: Doc, parts: &[Part], value: Option<Value>, out: &mut Writer) {
    let Some((part, rest)) = parts.split_first() else { return };
    let (mut fields, mut old) = (doc.iter(), None);
    for field in &mut fields {
        if *field.name == *part.name {
            old = Some(field);
            break;
        }
        out.element(field);
    }
    if !rest.is_empty() {
        let inner = old.and_then(|old| old.value().as_doc());
        write(inner.unwrap_or(Doc::EMPTY), rest, value, out.begin_doc(&part.name));
        out.end();
    } else if let Some(value) = value {
        out.field(&part.name, value);
    }
    for field in fields {
        out.element(field);
    }
}
