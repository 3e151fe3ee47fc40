//! A short cut for the commonest read of all: `findOne({ _id })` on pages that are cached.

use super::call::Call;
use crate::catalog::{Collection, Record, RecordId};
use crate::store::{Entry, View};
use crate::value::{Doc, Type, Value, key};

/// The `_id` that a command asks for, if that is all that it asks.
pub fn wanted_id(command: Doc) -> Option<Value> {
    let mut fields = command.iter().map(|field| (field.name, field.value()));
    let [Some(("find", _)), Some(("filter", Value::Doc(filter))), Some(("limit", Value::Int32(1))), single, None] =
        std::array::from_fn(|_| fields.next())
    else {
        return None;
    };
    let mut conditions = filter.iter();
    let (id, is_single) = (conditions.next()?, matches!(single, Some(("singleBatch", Value::Bool(true)))));
    let is_plain = matches!(id.kind, Type::ObjectId | Type::String | Type::Int32 | Type::Double | Type::Binary);
    (is_single && is_plain && id.name == "_id" && conditions.next().is_none()).then(|| id.value())
}

/// The document's entry. `None` leaves the answer to the planner, whatever the reason.
pub fn look_up(call: &Call, view: &View, collection: &Collection, id: Value) -> Option<Entry> {
    let index = collection.indexes.first().filter(|index| index.is_id)?;
    if call.live.is_some() || call.engine.profiler.is_on() || collection.can_expire() {
        return None;
    }
    let record_id = RecordId::ending(view.cached_with_prefix(index.tree, &key::of(id, index.collation))?.key());
    let entry = view.get_cached(collection.tree, &record_id.0)??;
    Record::read(entry.value()).slice.is_none().then(|| {
        call.engine.profiler.note_use(index);
        entry
    })
}
