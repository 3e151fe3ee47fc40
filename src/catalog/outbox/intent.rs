//! What a statement meant, in a form that can run again: later, on the server, and on another version of the document.

use super::guard::Guard;
use super::replay;
use crate::catalog::history::Change;
use crate::context::Context;
use crate::value::{Doc, DocBuf, Value, Writer, is_among};

/// With a whole document beside them, operators must still fit in one request.
const MAX_OPERATOR_BYTES: usize = 16 << 20;

/// Operators that build on whatever value they find, so that no other device's change is lost to them.
const ADDITIVE: &str = "$inc $mul $min $max $bit $addToSet $push $setOnInsert";

pub struct Intent {
    action: Action,
    guard: Guard,
}

enum Action {
    /// `{ update, arrayFilters?, match?, additive? }`.
    Operators(DocBuf),
    Replace,
    Delete,
}

impl Intent {
    /// From an update, a delete or a `findAndModify`. `None` for a pipeline, of which only the result can be sent.
    pub fn of(statement: Doc, context: &Context) -> Option<Intent> {
        let part = |short, long| statement.get(short).or(statement.get(long));
        let filter = part("q", "query").and_then(|filter| filter.as_doc()).unwrap_or(Doc::EMPTY);
        let action = match part("u", "update") {
            Some(Value::Doc(update)) if update.first().is_some_and(|first| first.name.starts_with('$')) => {
                Action::Operators(operators(update, statement.get("arrayFilters"), filter, context.now)?)
            }
            Some(Value::Doc(_)) => Action::Replace,
            None | Some(Value::Null) => Action::Delete,
            Some(_) => return None,
        };
        Some(Intent { action, guard: Guard::new(filter, context)? })
    }

    /// For a delete that has no filter, such as that of a file by its id.
    pub fn plain_delete() -> Intent {
        Intent { action: Action::Delete, guard: Guard::default() }
    }

    /// The fields of a write that has this meaning, if `change` is what it gives when it runs again.
    fn express(&self, change: Change, context: &Context) -> Option<DocBuf> {
        let [old, new] = change.docs();
        let mut write = Writer::new();
        match (&self.action, change) {
            (Action::Operators(operators), _) => write.extend(operators.as_doc()),
            (Action::Replace, Change::Insert(_)) => write.field("overwrite", true),
            (Action::Replace, _) => write.field("replace", new?),
            (Action::Delete, _) => write.field("delete", true),
        };
        self.guard.write(old.or(new)?, &mut write);
        let write = write.finish();
        let is_faithful = old.is_none() || replay(write.as_doc(), old, context).as_ref().map(DocBuf::as_doc) == new;
        is_faithful.then_some(write)
    }
}

/// What the server is to do for `change`. A result that cannot be worked out again applies only to the same `base`.
pub(in crate::catalog) fn describe(change: Change, intent: Option<&Intent>, context: &Context, out: &mut Writer) {
    let expressed = intent.and_then(|intent| intent.express(change, context));
    match (change, expressed.as_ref().map(DocBuf::as_doc)) {
        (Change::Insert(new), upsert) => out.field("insert", new).extend(upsert.unwrap_or(Doc::EMPTY)),
        (_, Some(write)) => out.extend(write),
        (Change::Update { old, new } | Change::Replace { old, new }, _) => out.field("replace", new).field("base", old),
        (Change::Delete(old), None) => out.field("delete", true).field("base", old),
    };
}

/// The `a.b` of `a.b.$` and of `a.b.$.c`.
fn positional_array(path: &str) -> Option<&str> {
    path.strip_suffix(".$").or_else(|| Some(path.split_once(".$.")?.0))
}

/// Whether the operand of a `$push` also drops items.
pub fn is_sliced(operand: Value) -> bool {
    operand.as_doc().is_some_and(|modifiers| modifiers.get("$slice").is_some())
}

fn operators(update: Doc, array_filters: Option<Value>, filter: Doc, now: i64) -> Option<DocBuf> {
    let operands = |operator| update.get(operator).and_then(|fields| fields.as_doc()).unwrap_or(Doc::EMPTY);
    let paths = update.values().filter_map(|fields| fields.as_doc()).flatten();
    let arrays: Vec<_> = paths.filter_map(|path| positional_array(path.name)).collect();
    let fields = DocBuf::build(|out| {
        out.begin_doc("update");
        // The time is that of the write, not that of its arrival.
        let dates = operands("$currentDate");
        if !dates.is_empty() {
            out.begin_doc("$set").extend(operands("$set"));
            dates.iter().for_each(|date| _ = out.field(date.name, Value::Date(now)));
            out.end();
        }
        let is_kept = |name| dates.is_empty() || !matches!(name, "$set" | "$currentDate");
        update.iter().filter(|operator| is_kept(operator.name)).for_each(|operator| _ = out.element(operator));
        out.end();
        if let Some(filters @ Value::Array(_)) = array_filters {
            out.field("arrayFilters", filters);
        }
        if !arrays.is_empty() {
            // Items move, so `$` must find its own again.
            out.begin_doc("match");
            for condition in filter {
                let rests = arrays.iter().filter_map(|array| condition.name.strip_prefix(array));
                if rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with('.')) {
                    out.element(condition);
                }
            }
            out.end();
        }
        if update.iter().all(|operator| is_among(ADDITIVE, operator.name)) && !operands("$push").values().any(is_sliced)
        {
            out.field("additive", true);
        }
    });
    Some(fields).filter(|fields| fields.as_doc().bytes().len() <= MAX_OPERATOR_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doc;
    use crate::query::testing::context;

    fn sent(statement: DocBuf, old: &DocBuf, new: &DocBuf) -> DocBuf {
        let change = Change::Update { old: old.as_doc(), new: new.as_doc() };
        DocBuf::build(|out| describe(change, Intent::of(statement.as_doc(), &context()).as_ref(), &context(), out))
    }

    #[test]
    fn a_path_that_ends_in_the_positional_finds_its_item_again() {
        let statement = doc! { "q": { "_id": 1, "tags": "old" }, "u": { "$set": { "tags.$": "new" } } };
        let write = sent(statement, &doc! { "_id": 1, "tags": ["old"] }, &doc! { "_id": 1, "tags": ["new"] });
        let replayed = replay(write.as_doc(), Some(doc! { "_id": 1, "tags": ["first", "old"] }.as_doc()), &context());
        assert_eq!(replayed, Some(doc! { "_id": 1, "tags": ["first", "new"] }));
    }

    #[test]
    fn a_condition_that_cannot_be_sent_becomes_the_values_that_it_read() {
        let filter = doc! { "_id": 1, "n": { "$gt": 0 }, "$expr": { "$eq": [{ "$toLower": "$name" }, "tea"] } };
        let statement = doc! { "u": { "$inc": { "n": 1 } } };
        let statement = DocBuf::build(|whole| _ = whole.field("q", filter.as_doc()).extend(statement.as_doc()));
        let [old, new] = [1, 2].map(|n| doc! { "_id": 1, "n": n, "name": "Tea" });
        let expected = doc! { "$and": [{ "n": { "$gt": 0 } }, { "name": { "$eq": "Tea" } }] };
        assert_eq!(sent(statement, &old, &new).as_doc().get("filter").unwrap().as_doc(), Some(expected.as_doc()));
    }
}
