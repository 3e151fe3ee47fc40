//! Updates in the form in which they can run again: later, on the server, and on another version of the document.

use crate::context::Context;
use crate::query::Filter;
use crate::update::Update;
use crate::value::{Doc, DocBuf, Value};

/// With a whole document beside it, an intent must still fit in one request.
const MAX_INTENT_BYTES: usize = 16 << 20;

/// The `a.b` of `a.b.$` and of `a.b.$.c`.
fn positional_array(path: &str) -> Option<&str> {
    path.strip_suffix(".$").or_else(|| Some(path.split_once(".$.")?.0))
}

/// `{ update, arrayFilters?, match? }` for an update statement or a `findAndModify` that has operators.
pub fn intent(statement: Doc, now: i64) -> Option<DocBuf> {
    let part = |short, long| statement.get(short).or(statement.get(long))?.as_doc();
    let update = part("u", "update").filter(|update| update.first().is_some_and(|it| it.name.starts_with('$')))?;
    let operands = |operator| update.get(operator).and_then(|fields| fields.as_doc()).unwrap_or(Doc::EMPTY);
    let paths = update.values().filter_map(|fields| fields.as_doc()).flatten();
    let arrays: Vec<_> = paths.filter_map(|path| positional_array(path.name)).collect();
    let intent = DocBuf::build(|intent| {
        intent.begin_doc("update");
        // The time is that of the write, not that of its arrival.
        let dates = operands("$currentDate");
        if !dates.is_empty() {
            intent.begin_doc("$set").extend(operands("$set"));
            dates.iter().for_each(|date| _ = intent.field(date.name, Value::Date(now)));
            intent.end();
        }
        let is_kept = |name| dates.is_empty() || !matches!(name, "$set" | "$currentDate");
        update.iter().filter(|operator| is_kept(operator.name)).for_each(|operator| _ = intent.element(operator));
        intent.end();
        if let Some(filters @ Value::Array(_)) = statement.get("arrayFilters") {
            intent.field("arrayFilters", filters);
        }
        if !arrays.is_empty() {
            // Items move, so `$` must find its own again.
            intent.begin_doc("match");
            for condition in part("q", "query").unwrap_or(Doc::EMPTY) {
                let rests = arrays.iter().filter_map(|array| condition.name.strip_prefix(array));
                if rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with('.')) {
                    intent.element(condition);
                }
            }
            intent.end();
        }
    });
    Some(intent).filter(|intent| intent.as_doc().bytes().len() <= MAX_INTENT_BYTES)
}

/// `doc` after a write from the outbox. Operators that do not fit it change nothing: the server will judge them.
pub fn replay(write: Doc, doc: Option<Doc>, context: &Context) -> Option<DocBuf> {
    let part = |name| write.get(name)?.as_doc();
    let (Some(update), Some(doc)) = (write.get("update"), doc) else {
        return part("insert").or(part("replace").filter(|_| doc.is_some())).map(Doc::to_buf);
    };
    let updated = || {
        let filter = Filter::compile(part("match").unwrap_or(Doc::EMPTY), context).ok()?;
        let update = Update::compile(update, write.get("arrayFilters").and_then(|it| it.as_array()), context).ok()?;
        filter.matches(doc).ok()?.then(|| update.apply(doc, &filter).ok())??
    };
    Some(updated().unwrap_or_else(|| doc.to_buf()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doc;
    use crate::query::testing::context;

    #[test]
    fn a_path_that_ends_in_the_positional_finds_its_item_again() {
        let statement = doc! { "q": { "_id": 1, "tags": "old" }, "u": { "$set": { "tags.$": "new" } } };
        let (intent, moved) = (intent(statement.as_doc(), 0).unwrap(), doc! { "_id": 1, "tags": ["first", "old"] });
        let replayed = replay(intent.as_doc(), Some(moved.as_doc()), &context());
        assert_eq!(replayed, Some(doc! { "_id": 1, "tags": ["first", "new"] }));
    }
}
