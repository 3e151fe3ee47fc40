//! The parts of an index that a filter needs.

use std::ops::Range;

use super::field_bounds::{IndexedField, Span};
use super::intervals::{Interval, Intervals, after_prefix};
use super::{Filter, KeyKind, KeyPattern, Test};
use crate::value::{Collation, Part};

/// A later field does not multiply the ranges beyond this; it is left to the filter instead.
const MAX_PRODUCT: usize = 4096;

pub struct Bounds {
    /// Sorted and disjoint, over entries that are a key and then a record id. Every document that matches, and is in
    /// the index at all, has an entry inside.
    pub ranges: Vec<Range<Vec<u8>>>,
    /// For each conjunct, whether every document in the ranges satisfies it.
    pub exact: Vec<bool>,
    /// How many leading fields the ranges constrain. With none, the one range is the whole index.
    pub constrained: usize,
    /// How many leading fields have just one value, so that the entries are in the order of the later fields.
    pub pinned: usize,
}

impl KeyPattern {
    /// `collation` is the index's own; each condition knows the query's. See also [`KeyPattern::is_sparse_safe`].
    pub fn bounds(&self, conjuncts: &[Filter], multikey: u32, sparse: bool, collation: Collation) -> Bounds {
        let indexed =
            |at: usize| IndexedField { field: &self.fields[at], multikey: multikey >> at & 1 == 1, sparse, collation };
        let mut bounds = Bounds { ranges: Vec::new(), exact: vec![false; conjuncts.len()], constrained: 0, pinned: 0 };
        let mut prefixes = vec![Vec::new()];
        // For each multikey field so far, the conjunct that bounds it.
        let mut chosen: Vec<(usize, usize)> = Vec::new();
        for at in 0..self.fields.len() {
            let field = indexed(at);
            let shared_with = |other: usize| match other != at && field.multikey && indexed(other).multikey {
                true => common_parts(field.field.path.parts(), self.fields[other].path.parts()),
                false => 0,
            };
            if (0..self.fields.len()).any(|other| shared_with(other) > 0 && indexed(other).is_positional()) {
                break;
            }
            // Fields that go through one array are paired item by item, which only one `$elemMatch` also does.
            let is_usable = |number: usize| {
                chosen.iter().all(|&(other, its)| match shared_with(other) {
                    0 => true,
                    shared => its == number && item_depth(&conjuncts[number]) == Some(shared),
                })
            };
            let Some((span, sources)) = combined_span(&field, conjuncts, &is_usable) else { break };
            if at > 0 && span.keys.0.len() > 1 && prefixes.len().saturating_mul(span.keys.0.len()) > MAX_PRODUCT {
                break;
            }
            for &(number, exact) in &sources {
                bounds.exact[number] |= exact;
                chosen.extend(field.multikey.then_some((at, number)));
            }
            bounds.constrained += 1;
            let are_points = span.keys.are_points();
            let intervals = directed(span.keys, field.field.kind).0;
            let pairs = prefixes.iter().flat_map(|prefix| intervals.iter().map(move |interval| (prefix, interval)));
            let joined = |prefix: &[u8], rest: &[u8]| [prefix, rest].concat();
            if !are_points {
                bounds.ranges =
                    pairs.map(|(p, interval)| joined(p, &interval.start)..joined(p, &interval.end)).collect();
                return bounds;
            }
            prefixes = pairs.map(|(prefix, point)| joined(prefix, &point.start)).collect();
            bounds.pinned += usize::from(prefixes.len() <= 1);
        }
        let with_prefix = |prefix: Vec<u8>| {
            let end = after_prefix(&prefix);
            prefix..end
        };
        bounds.ranges = prefixes.into_iter().map(with_prefix).collect();
        bounds
    }

    /// Whether every document that matches has one of these fields, and so is in a sparse index.
    pub fn is_sparse_safe(&self, conjuncts: &[Filter]) -> bool {
        self.fields.iter().any(|field| conjuncts.iter().any(|conjunct| conjunct.requires(field.path.parts())))
    }
}

impl Filter {
    /// Whether a document can match only if this path exists in it.
    pub(super) fn requires(&self, path: &[Part]) -> bool {
        match self {
            Filter::And(children) => children.iter().any(|child| child.requires(path)),
            Filter::Or(children) => children.iter().all(|child| child.requires(path)),
            Filter::Field(condition) => match (path.strip_prefix(condition.path.parts()), &condition.test) {
                (Some([]), _) => !condition.accepts_missing(),
                (Some(inside), Test::ItemFields(filter)) => inside[0].position.is_none() && filter.requires(inside),
                _ => false,
            },
            // A longer path can reach nothing at all, as in an array of scalars, and then `$ne: null` matches.
            Filter::Not(inner) if path.len() == 1 => {
                matches!(&**inner, Filter::Field(condition) if condition.path.parts() == path && condition.accepts_missing())
            }
            _ => false,
        }
    }
}

/// The span of a field under all the conjuncts, and for each one that it uses, its number and whether it is exact.
fn combined_span(
    field: &IndexedField,
    conjuncts: &[Filter],
    is_usable: &dyn Fn(usize) -> bool,
) -> Option<(Span, Vec<(usize, bool)>)> {
    let (mut combined, mut sources): (Option<Span>, _) = (None, Vec::new());
    for (number, conjunct) in conjuncts.iter().enumerate().filter(|(number, _)| is_usable(*number)) {
        let Some(span) = field.span(conjunct) else { continue };
        let source = (number, span.exact);
        combined = Some(match combined {
            // Different items of an array may satisfy different conjuncts, so only one of them can be used.
            Some(best) if field.multikey && !span.is_narrower_than(&best) => best,
            Some(so_far) if !field.multikey => {
                sources.push(source);
                so_far.and(span)
            }
            _ => {
                sources = vec![source];
                span
            }
        });
    }
    Some((combined?, sources))
}

fn directed(keys: Intervals, kind: KeyKind) -> Intervals {
    let intervals = keys.0.into_iter();
    match kind {
        KeyKind::Ascending => Intervals(intervals.collect()),
        KeyKind::Descending => Intervals(intervals.rev().map(Interval::inverted).collect()),
        KeyKind::Hashed => Intervals::union_of(
            intervals.map(|point| Interval::point(super::keys::hash(&point.start).into())).collect(),
        ),
    }
}

fn common_parts(a: &[Part], b: &[Part]) -> usize {
    a.iter().zip(b).take_while(|(x, y)| x == y).count()
}

/// How many parts the path of an `$elemMatch` on fields has.
fn item_depth(filter: &Filter) -> Option<usize> {
    let Filter::Field(condition) = filter else { return None };
    matches!(condition.test, Test::ItemFields(_)).then(|| condition.path.parts().len())
}
