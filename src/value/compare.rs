//! MongoDB's order of values: by the rank of their types, then within a rank.

use std::cmp::Ordering;

use super::{Collation, Doc, Type, Value};

/// Types of one rank compare by value. Ranks are the first byte of an index key, so they never change.
#[inline]
pub fn rank(kind: Type) -> u8 {
    match kind {
        Type::MinKey => 0x08,
        Type::Undefined => 0x10,
        Type::Null => 0x18,
        Type::Double | Type::Int32 | Type::Int64 | Type::Decimal => 0x20,
        Type::String | Type::Symbol => 0x28,
        Type::Doc => 0x30,
        Type::Array => 0x38,
        Type::Binary => 0x40,
        Type::ObjectId => 0x48,
        Type::Bool => 0x50,
        Type::Date => 0x58,
        Type::Timestamp => 0x60,
        Type::Regex => 0x68,
        Type::DbPointer => 0x70,
        Type::Code => 0x78,
        Type::CodeWithScope => 0x80,
        Type::MaxKey => 0xF0,
    }
}

#[inline]
pub fn equal(a: Value, b: Value, collation: Collation) -> bool {
    compare(a, b, collation).is_eq()
}

pub fn compare(a: Value, b: Value, collation: Collation) -> Ordering {
    use Value::*;
    if let (Some(a), Some(b)) = (a.as_number(), b.as_number()) {
        return a.compare(b);
    }
    match (a, b) {
        (String(a) | Symbol(a), String(b) | Symbol(b)) => collation.compare(a, b),
        (Doc(a), Doc(b)) => compare_fields(a, b, true, collation),
        (Array(a), Array(b)) => compare_fields(a, b, false, collation),
        (Binary { subtype: s, bytes: a }, Binary { subtype: t, bytes: b }) => (a.len(), s, a).cmp(&(b.len(), t, b)),
        (ObjectId(a), ObjectId(b)) => a.cmp(b),
        (Bool(a), Bool(b)) => a.cmp(&b),
        (Date(a), Date(b)) => a.cmp(&b),
        (Timestamp(a), Timestamp(b)) => a.cmp(&b),
        (Regex { pattern: a, options: x }, Regex { pattern: b, options: y }) => (a, x).cmp(&(b, y)),
        (DbPointer { namespace: a, id: x }, DbPointer { namespace: b, id: y }) => (a.len(), a, x).cmp(&(b.len(), b, y)),
        (Code(a), Code(b)) => a.cmp(b),
        (CodeWithScope { code: a, scope: x }, CodeWithScope { code: b, scope: y }) => {
            a.cmp(b).then_with(|| compare_fields(x, y, true, Collation::BINARY))
        }
        _ => rank(a.kind()).cmp(&rank(b.kind())),
    }
}

fn compare_fields(a: Doc, b: Doc, named: bool, collation: Collation) -> Ordering {
    let (mut a, mut b) = (a.iter(), b.iter());
    loop {
        let (x, y) = match (a.next(), b.next()) {
            (Some(x), Some(y)) => (x, y),
            (x, y) => return x.is_some().cmp(&y.is_some()),
        };
        let order = (rank(x.kind).cmp(&rank(y.kind)))
            .then_with(|| if named { x.name.cmp(y.name) } else { Ordering::Equal })
            .then_with(|| compare(x.value(), y.value(), collation));
        if order.is_ne() {
            return order;
        }
    }
}
