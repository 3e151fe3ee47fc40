//! A statement's filter, as the condition that the server checks again for each document that it changed.

use crate::context::Context;
use crate::expr::Reads;
use crate::query::Filter;
use crate::value::{Collation, Doc, DocBuf, Element, Value, Writer, is_among};

/// A condition goes with every document that a statement changes, so a long list of values would multiply.
const MAX_CONDITION_BYTES: usize = 1024;

// The sync handler runs only these operators, since it cannot trust a device. It has the same lists.
const COMPARISONS: &str = "$eq $ne $gt $gte $lt $lte $in $nin $exists $type $mod $regex $options $size $geoWithin \
    $geoIntersects $bitsAllSet $bitsAllClear $bitsAnySet $bitsAnyClear";
const CONNECTIVES: &str = "$and $or $nor $not $elemMatch $all";
const EXPRESSIONS: &str =
    "$and $or $not $eq $ne $gt $gte $lt $lte $in $add $subtract $multiply $divide $mod $abs $size $ifNull $cond";

#[derive(Default)]
pub(super) struct Guard {
    /// Those that the server can test as they are.
    conditions: Vec<DocBuf>,
    /// The fields that the other conditions read. While these keep their values, the conditions still hold.
    pinned: Reads,
}

impl Guard {
    /// `None` if the filter depends on the whole document, as `$text` does.
    pub fn new(filter: Doc, context: &Context) -> Option<Guard> {
        let mut guard = Guard::default();
        guard.add(filter, context)?;
        (!guard.pinned.whole_document).then_some(guard)
    }

    fn add(&mut self, filter: Doc, context: &Context) -> Option<()> {
        for part in filter {
            // An `_id` never changes.
            if part.name == "$comment" || part.name.split('.').next() == Some("_id") {
                continue;
            } else if part.name == "$and" {
                part.children()?.values().try_for_each(|branch| self.add(branch.as_doc()?, context))?;
                continue;
            }
            let condition = DocBuf::build(|condition| _ = condition.element(part));
            // The server compares strings byte by byte.
            if context.collation == Collation::BINARY
                && part.payload().len() <= MAX_CONDITION_BYTES
                && is_portable(part)
            {
                self.conditions.push(condition);
            } else {
                self.pinned.add(&Filter::compile_query(condition.as_doc(), context).ok()?.reads());
            }
        }
        Some(())
    }

    /// Adds the `filter` of a write to `doc`, unless it needs none.
    pub fn write(&self, doc: Doc, out: &mut Writer) {
        let pin = |name: &str| {
            DocBuf::build(|pin| match doc.get(name) {
                Some(value) => _ = pin.begin_doc(name).field("$eq", value).end(),
                None => _ = pin.begin_doc(name).field("$exists", false).end(),
            })
        };
        let pins: Vec<_> = self.pinned.fields.iter().filter(|name| &***name != "_id").map(|name| pin(name)).collect();
        match &self.conditions.iter().chain(&pins).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => _ = out.field("filter", only.as_doc()),
            all => {
                out.begin_doc("filter").begin_array("$and");
                all.iter().for_each(|condition| _ = out.item(condition.as_doc()));
                out.end().end();
            }
        }
    }
}

fn is_portable(part: Element) -> bool {
    match part.name {
        "$expr" => is_portable_expression(part.value()),
        name if is_among(COMPARISONS, name) => true,
        name if name.starts_with('$') && !is_among(CONNECTIVES, name) => false,
        _ => part.children().is_none_or(|children| children.iter().all(is_portable)),
    }
}

fn is_portable_expression(expression: Value) -> bool {
    match expression {
        Value::String(text) => !text.starts_with("$$"),
        Value::Array(items) => items.values().all(is_portable_expression),
        Value::Doc(fields) => fields.iter().all(|field| {
            let is_known = !field.name.starts_with('$') || is_among(EXPRESSIONS, field.name);
            field.name == "$literal" || (is_known && is_portable_expression(field.value()))
        }),
        _ => true,
    }
}
