//! The operators that add items to an array or take them out.

use std::cmp::Ordering;

use super::modifier::Target;
use super::parse::item_filter;
use crate::context::Context;
use crate::error::{Code, Result};
use crate::query::operands::{array, whole};
use crate::query::{Filter, ValueSet, is_field_operator, sorted_order};
use crate::value::{Collation, Doc, DocBuf, Element, Path, Value, Writer, compare};
use crate::{bail, error};

pub(super) enum ArrayChange {
    Push(Push),
    /// The items in the order given, and as a set.
    AddToSet(DocBuf, ValueSet),
    Pop {
        first: bool,
    },
    PullValues(ValueSet),
    /// `$pull` with a filter for the fields of items.
    PullDocuments(Filter),
    /// `$pull` with operators for items, compiled for a field with an empty name.
    PullMatching(Filter),
}

#[derive(Default)]
pub(super) struct Push {
    items: DocBuf,
    position: Option<i64>,
    /// No path stands for the item itself. The flag is for descending.
    sort: Vec<(Option<Path>, bool)>,
    slice: Option<i64>,
    collation: Collation,
}

fn array_of(value: Value) -> DocBuf {
    let mut array = Writer::array();
    array.item(value);
    array.finish()
}

/// Whether `filter` matches `{ name: item }`. `scratch` is memory to reuse.
pub(super) fn matches_as_field(filter: &Filter, name: &str, item: Element, scratch: &mut Vec<u8>) -> Result<bool> {
    let mut wrapper = Writer::reusing(std::mem::take(scratch));
    wrapper.field(name, item.value());
    *scratch = wrapper.finish().into_bytes();
    filter.matches(Doc::trusted(scratch))
}

impl ArrayChange {
    pub fn parse(operator: &str, value: Value, context: &Context) -> Result<ArrayChange> {
        let set_of = |items: Doc| ValueSet::new(&mut items.values(), context.collation);
        let first = value.as_doc().and_then(Doc::first);
        Ok(match (operator, value) {
            ("$push", _) => ArrayChange::Push(Push::parse(value, context.collation)?),
            ("$addToSet", _) => {
                let items = match (first.filter(|first| first.name == "$each").map(|each| each.value()), value) {
                    (Some(Value::Array(_)), Value::Doc(spec)) if spec.iter().nth(1).is_some() => {
                        bail!(BadValue, "$addToSet takes nothing beside $each: {spec}")
                    }
                    (Some(Value::Array(items)), _) => items.to_buf(),
                    (Some(other), _) => bail!(TypeMismatch, "$each needs an array, not {other}"),
                    (None, _) => array_of(value),
                };
                let set = set_of(items.as_doc());
                ArrayChange::AddToSet(items, set)
            }
            ("$pop", _) => match whole(value) {
                Some(end @ (1 | -1)) => ArrayChange::Pop { first: end < 0 },
                _ => bail!(FailedToParse, "$pop needs 1 for the last item or -1 for the first, not {value}"),
            },
            ("$pullAll", Value::Array(items)) => ArrayChange::PullValues(set_of(items)),
            ("$pullAll", _) => bail!(BadValue, "$pullAll needs an array, not {value}"),
            (_, Value::Doc(filter)) if !first.is_some_and(|first| is_field_operator(first.name)) => {
                ArrayChange::PullDocuments(item_filter(Filter::compile(filter, context)?)?)
            }
            (_, Value::Doc(_) | Value::Regex { .. }) => {
                ArrayChange::PullMatching(Filter::compile_field("", value, context)?)
            }
            _ => ArrayChange::PullValues(set_of(array_of(value).as_doc())),
        })
    }

    pub fn adds(&self) -> bool {
        matches!(self, ArrayChange::Push(_) | ArrayChange::AddToSet(..))
    }

    pub fn apply(&self, target: Target, out: &mut Writer) -> Result<()> {
        let items = match (target.present, self) {
            (Some(Value::Array(items)), _) => items,
            (None, _) if self.adds() => Doc::EMPTY,
            (None, _) => return Ok(()),
            (_, ArrayChange::Pop { .. }) => return Err(target.unsuitable(Code::TypeMismatch, "$pop", "an array")),
            (_, ArrayChange::Push(_)) => return Err(target.unsuitable(Code::BadValue, "$push", "an array")),
            (_, ArrayChange::AddToSet(..)) => return Err(target.unsuitable(Code::BadValue, "$addToSet", "an array")),
            _ => return Err(target.unsuitable(Code::BadValue, "$pull", "an array")),
        };
        out.begin_array(target.name);
        match self {
            ArrayChange::Push(push) => {
                if !push.items.as_doc().is_empty() || !push.sort.is_empty() && !items.is_empty() {
                    target.rewrote.set(true);
                }
                push.apply(items, out);
            }
            ArrayChange::AddToSet(additions, set) => {
                let mut is_present = vec![false; set.len()];
                let mut is_new = |item: Element| {
                    set.position(item.value()).is_some_and(|place| !std::mem::replace(&mut is_present[place], true))
                };
                items.iter().for_each(|item| _ = is_new(item));
                out.extend(items);
                additions.as_doc().iter().filter(|&item| is_new(item)).for_each(|item| _ = out.element(item));
            }
            _ => {
                let (mut items, mut scratch) = (items.iter().enumerate().peekable(), Vec::new());
                while let Some((position, item)) = items.next() {
                    let is_removed = match (self, item.value()) {
                        (ArrayChange::Pop { first: true }, _) => position == 0,
                        (ArrayChange::Pop { first: false }, _) => items.peek().is_none(),
                        (ArrayChange::PullValues(values), value) => values.contains(value),
                        (ArrayChange::PullDocuments(filter), Value::Doc(fields)) => filter.matches(fields)?,
                        (ArrayChange::PullMatching(filter), _) => matches_as_field(filter, "", item, &mut scratch)?,
                        _ => false,
                    };
                    if !is_removed {
                        out.element(item);
                    }
                }
            }
        }
        out.end();
        Ok(())
    }
}

impl Push {
    fn parse(value: Value, collation: Collation) -> Result<Push> {
        let mut push = Push { collation, ..Push::default() };
        let Some(spec) = value.as_doc().filter(|spec| spec.element("$each").is_some()) else {
            return Ok(Push { items: array_of(value), ..push });
        };
        for clause in spec {
            let (name, value) = (clause.name, clause.value());
            let integer = || whole(value).ok_or_else(|| error!(BadValue, "{name} needs a whole number, not {value}"));
            match name {
                "$each" => push.items = array(clause)?.to_buf(),
                "$position" => push.position = Some(integer()?),
                "$slice" => push.slice = Some(integer()?),
                "$sort" => {
                    let malformed =
                        || error!(BadValue, "$sort needs 1, -1 or a document of fields with those, not {value}");
                    push.sort = sort_fields(value).ok_or_else(malformed)?;
                }
                _ => bail!(BadValue, "$push has no modifier '{name}'; it has $each, $position, $sort and $slice"),
            }
        }
        Ok(push)
    }

    fn apply(&self, present: Doc, out: &mut Writer) {
        let clamped = |distance: i64, count: usize| distance.unsigned_abs().min(count as u64) as usize;
        let mut items: Vec<Value> = present.values().collect();
        let count = items.len();
        let at = self.position.map_or(count, |at| if at < 0 { count - clamped(at, count) } else { clamped(at, count) });
        items.extend(self.items.as_doc().values());
        items[at..].rotate_left(count - at);
        if !self.sort.is_empty() {
            let order = sorted_order(items.len(), &|a, b| self.compare(items[a], items[b]));
            items = order.into_iter().map(|place| items[place]).collect();
        }
        let kept = self.slice.map_or(items.len(), |slice| clamped(slice, items.len()));
        let skipped = if self.slice.is_some_and(i64::is_negative) { items.len() - kept } else { 0 };
        items[skipped..][..kept].iter().for_each(|&item| _ = out.item(item));
    }

    fn compare(&self, a: Value, b: Value) -> Ordering {
        let by_field = |(path, descending): &(Option<Path>, bool)| {
            let [a, b] = [a, b].map(|item| match path {
                Some(path) => item.as_doc().and_then(|fields| path.lookup(fields)).unwrap_or(Value::Null),
                None => item,
            });
            if *descending { compare(b, a, self.collation) } else { compare(a, b, self.collation) }
        };
        self.sort.iter().map(by_field).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

fn sort_fields(spec: Value) -> Option<Vec<(Option<Path>, bool)>> {
    let is_descending = |direction| whole(direction).filter(|n| matches!(n, 1 | -1)).map(i64::is_negative);
    let Value::Doc(fields) = spec else { return Some(vec![(None, is_descending(spec)?)]) };
    let mut sort = Vec::new();
    for field in fields {
        let path = Some(Path::new(field.name)).filter(|path| path.parts().iter().all(|part| !part.name.is_empty()))?;
        sort.push((Some(path), is_descending(field.value())?));
    }
    Some(sort).filter(|sort| !sort.is_empty())
}
