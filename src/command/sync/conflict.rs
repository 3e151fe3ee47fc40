//! Decides whether a write has destroyed a value on the server that its device had not seen.
//!
//! The write ran twice: on the device's version of the document and on the server's. Each run destroyed some values.
//! It is a conflict if the server lost one that the device did not, so edits of different fields, or of different
//! items of one array, are none.

use rustc_hash::FxHashMap;

use crate::catalog::outbox::is_sliced;
use crate::value::{Collation, Doc, Value, key};

/// A document before and after a write.
type Versions<'a> = [Option<Doc<'a>>; 2];

pub fn is_conflict(write: Doc, on_device: Versions, on_server: Versions) -> bool {
    let loses_unseen = |path: &[&str]| {
        let seen = destroyed(on_device, path);
        destroyed(on_server, path).iter().any(|(value, times)| *times > seen.get(value).copied().unwrap_or(0).max(0))
    };
    let Some(update) = write.get("update").and_then(|update| update.as_doc()) else {
        // A replacement or a delete reaches every field. One that the server has as the device saw it is safe.
        let [seen, theirs] = [on_device[0], on_server[0]].map(fields_of);
        let result = fields_of(on_server[1]);
        let is_lost = |name| theirs.get(name) != seen.get(name) && theirs.get(name) != result.get(name);
        return theirs.keys().chain(result.keys()).any(is_lost);
    };
    update.iter().any(|operator| {
        operator.children().unwrap_or(Doc::EMPTY).iter().any(|operand| {
            let mut path: Vec<_> = operand.name.split('.').collect();
            match operator.name {
                "$set" | "$unset" => {}
                "$rename" => path = operand.as_str().unwrap_or_default().split('.').collect(),
                "$pop" | "$pull" | "$pullAll" => path.push("$[]"),
                "$push" if is_sliced(operand.value()) => path.push("$[]"),
                _ => return false,
            }
            loses_unseen(&path)
        })
    })
}

/// With values as keys, which are equal where MongoDB takes the values to be.
fn fields_of(doc: Option<Doc<'_>>) -> FxHashMap<&str, Vec<u8>> {
    doc.into_iter().flatten().map(|field| (field.name, key::of(field.value(), Collation::BINARY))).collect()
}

/// For each value at `path`, how many times fewer it is there after the write.
fn destroyed([before, after]: Versions, path: &[&str]) -> FxHashMap<Vec<u8>, i64> {
    let mut counts = FxHashMap::default();
    // That a field is absent is a value too, but not that one of many items lacks it.
    let counts_absence = !path.iter().any(|part| part.starts_with('$'));
    for (doc, step) in [(before, 1), (after, -1)] {
        each_value(doc.map(Value::Doc), path, &mut |value| {
            if value.is_some() || counts_absence {
                let value = value.map(|value| key::of(value, Collation::BINARY)).unwrap_or_default();
                *counts.entry(value).or_default() += step;
            }
        });
    }
    counts
}

/// A positional part stands for every item.
fn each_value(value: Option<Value>, path: &[&str], visit: &mut dyn FnMut(Option<Value>)) {
    match (value, path) {
        (_, []) => visit(value),
        (Some(Value::Array(items)), [part, rest @ ..]) if part.starts_with('$') => {
            items.values().for_each(|item| each_value(Some(item), rest, visit));
        }
        (Some(Value::Doc(inner) | Value::Array(inner)), [part, rest @ ..]) => each_value(inner.get(part), rest, visit),
        _ => visit(None),
    }
}
