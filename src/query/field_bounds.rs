//! What one filter says about the keys of one indexed field.

use std::cmp::Ordering;

use super::condition::{Pattern, is_nan};
use super::intervals::{Interval, Intervals};
use super::{Comparison, Condition, Filter, KeyField, KeyKind, Test};
use crate::value::{Collation, Part, Type, Value, key, rank};

/// Every document that matches has a key in `keys`.
pub(super) struct Span {
    pub keys: Intervals,
    /// And every document with a key there matches.
    pub exact: bool,
}

impl Span {
    fn new(intervals: Vec<Interval>, exact: bool) -> Span {
        Span { keys: Intervals::union_of(intervals), exact }
    }

    fn loose(self) -> Span {
        Span { exact: false, ..self }
    }

    pub fn and(self, other: Span) -> Span {
        Span { keys: self.keys.intersection(&other.keys), exact: self.exact && other.exact }
    }

    /// For choosing between spans that cannot be combined.
    pub fn is_narrower_than(&self, other: &Span) -> bool {
        (self.keys.are_points(), self.exact) > (other.keys.are_points(), other.exact)
    }
}

/// Whether a collation could change how this value compares.
pub(super) fn is_collatable(value: Value) -> bool {
    matches!(value, Value::String(_) | Value::Symbol(_) | Value::Doc(_) | Value::Array(_))
}

pub(super) struct IndexedField<'a> {
    pub field: &'a KeyField,
    pub multikey: bool,
    pub sparse: bool,
    pub collation: Collation,
}

impl IndexedField<'_> {
    /// Whether the path may pick array items by position. Filters and keys then disagree on what is missing.
    pub fn is_positional(&self) -> bool {
        self.multikey && self.field.path.parts()[1..].iter().any(|part| part.position.is_some())
    }

    pub fn span(&self, filter: &Filter) -> Option<Span> {
        let span = self.span_at(filter, self.field.path.parts())?;
        if self.field.kind == KeyKind::Hashed {
            return Some(span.loose()).filter(|span| span.keys.are_points());
        }
        // A sparse index leaves out the items that lack the field, even if others in their array have it.
        let may_lack_null = self.is_positional() || self.sparse && self.multikey && self.field.path.parts().len() > 1;
        if may_lack_null && span.keys.contains(&[rank(Type::Null)]) {
            return None;
        }
        Some(if self.is_positional() { span.loose() } else { span })
    }

    /// `rest` is the part of the field's path that lies inside `$elemMatch`; it is empty for the item itself.
    fn span_at(&self, filter: &Filter, rest: &[Part]) -> Option<Span> {
        let has_one_value = !self.multikey || rest.is_empty();
        match filter {
            Filter::Field(condition) => self.of_condition(condition, rest),
            Filter::And(children) => {
                let mut spans = children.iter().filter_map(|child| self.span_at(child, rest));
                let first = spans.next()?;
                let mut used = 1;
                let span = spans.fold(first, |span, next| match has_one_value {
                    true => {
                        used += 1;
                        span.and(next)
                    }
                    false if next.is_narrower_than(&span) => next,
                    false => span,
                });
                Some(if used == children.len() { span } else { span.loose() })
            }
            Filter::Or(children) => {
                let (mut intervals, mut exact) = (Vec::new(), true);
                for child in children {
                    let span = self.span_at(child, rest)?;
                    intervals.extend(span.keys.0);
                    exact &= span.exact;
                }
                Some(Span::new(intervals, exact))
            }
            Filter::Not(_) if self.is_positional() => None,
            Filter::Not(inner) => match &**inner {
                Filter::Field(condition)
                    if matches!(condition.test, Test::Exists) && condition.path.parts() == rest =>
                {
                    Some(Span::new(vec![self.point(Value::Null)], false))
                }
                _ if self.field.kind == KeyKind::Hashed => None,
                _ => {
                    let excluded = self.span_at(inner, rest).filter(|span| span.exact)?;
                    Some(Span { keys: excluded.keys.complement(), exact: has_one_value })
                }
            },
            _ => None,
        }
    }

    fn of_condition(&self, condition: &Condition, rest: &[Part]) -> Option<Span> {
        let inside = if rest.is_empty() { rest } else { rest.strip_prefix(condition.path.parts())? };
        let mut intervals = Vec::new();
        let exact = match &condition.test {
            Test::ItemFields(_) | Test::ItemValue(_) if rest.is_empty() || self.is_positional() => return None,
            Test::ItemFields(filter) if !inside.is_empty() => return self.span_at(filter, inside).map(Span::loose),
            _ if !inside.is_empty() => return None,
            Test::ItemValue(filter) => return self.span_at(filter, &[]).map(Span::loose),
            Test::Compare(comparison, operand) => {
                self.add_comparison(*comparison, operand.value(), condition.collation, &mut intervals)?
            }
            Test::In(list) => {
                let mut exact = true;
                for value in list.items.as_doc().values().filter(|value| value.kind() != Type::Regex) {
                    exact &= self.add_comparison(Comparison::Eq, value, condition.collation, &mut intervals)?;
                }
                for pattern in &list.patterns {
                    exact &= self.add_pattern(pattern, &mut intervals);
                }
                exact
            }
            Test::Regex(pattern) => self.add_pattern(pattern, &mut intervals),
            Test::Exists => return Some(Span::new(vec![Interval::everything()], false)),
            Test::Mod { .. } => return Some(Span::new(vec![Interval::bracket(Type::Double)], false)),
            Test::Type(types) if !types.contains(Type::Array) => {
                let kinds = || Type::ALL.iter().copied();
                intervals.extend(kinds().filter(|&kind| types.contains(kind)).map(Interval::bracket));
                let is_covered = |kind| intervals.iter().any(|bracket| bracket.start == [rank(kind)]);
                kinds().all(|kind| is_covered(kind) == types.contains(kind))
                    && !types.contains(Type::Null)
                    && !types.contains(Type::Undefined)
            }
            _ => return None,
        };
        Some(Span::new(intervals, exact))
    }

    fn point(&self, value: Value) -> Interval {
        Interval::point(key::of(value, self.collation))
    }

    /// Returns whether the intervals that it adds are exact, or `None` if the keys cannot tell.
    fn add_comparison(
        &self,
        comparison: Comparison,
        value: Value,
        collation: Collation,
        out: &mut Vec<Interval>,
    ) -> Option<bool> {
        if collation != self.collation && is_collatable(value) {
            return None;
        }
        let is_range = comparison != Comparison::Eq;
        let bracket = match value {
            // An array passes these tests as a whole, but has no key as a whole.
            Value::Array(_) | Value::MinKey | Value::MaxKey if is_range && self.multikey => return None,
            Value::Array(items) if !is_range => {
                out.extend([self.point(value), self.point(items.values().next().unwrap_or(Value::Undefined))]);
                return Some(false);
            }
            _ if !is_range || is_nan(value) || value.kind() == Type::Null => {
                out.extend(comparison.passes(Ordering::Equal).then(|| self.point(value)));
                // A scalar where the path expects a document gives the key of null, but does not match it.
                return Some(value.kind() != Type::Null || !self.multikey || self.field.path.parts().len() == 1);
            }
            Value::MinKey | Value::MaxKey => Interval::everything(),
            _ if value.as_number().is_some() => {
                Interval { start: self.point(Value::Double(f64::NAN)).end, ..Interval::bracket(Type::Double) }
            }
            _ => Interval::bracket(value.kind()),
        };
        let at = self.point(value);
        out.push(match comparison {
            Comparison::Lt => Interval::between(bracket.start, at.start),
            Comparison::Lte => Interval::between(bracket.start, at.end),
            Comparison::Gt => Interval::between(at.end, bracket.end),
            Comparison::Gte | Comparison::Eq => Interval::between(at.start, bracket.end),
        });
        Some(true)
    }

    fn add_pattern(&self, pattern: &Pattern, out: &mut Vec<Interval>) -> bool {
        let prefix = pattern.regex.literal_prefix().filter(|_| self.collation == Collation::BINARY);
        let (prefix, exact) = prefix.map_or(("", false), |prefix| (prefix.text, prefix.is_whole_test));
        out.extend([Interval::with_prefix(key::of_string_prefix(prefix)), self.point(pattern.source.value())]);
        exact
    }
}
