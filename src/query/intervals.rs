//! Sets of the ascending keys of one field, as sorted intervals that do not overlap.

use crate::value::{Type, key, rank};

/// From `start` up to but not including `end`. Neither falls inside a key, so each key is wholly in or out.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interval {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
    /// `start` is a whole key, and the only one inside.
    pub is_point: bool,
}

/// The least bytes that sort after every index entry that starts with `prefix`.
pub fn after_prefix(prefix: &[u8]) -> Vec<u8> {
    // Only a hash can be all ones, and with a record id it is still shorter than this.
    let Some(last) = prefix.iter().rposition(|&byte| byte != 0xFF) else { return vec![0xFF; 16] };
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    end
}

impl Interval {
    pub fn between(start: Vec<u8>, end: Vec<u8>) -> Interval {
        Interval { start, end, is_point: false }
    }

    pub fn point(key: Vec<u8>) -> Interval {
        Interval { end: after_prefix(&key), start: key, is_point: true }
    }

    pub fn with_prefix(prefix: Vec<u8>) -> Interval {
        Interval { is_point: false, ..Interval::point(prefix) }
    }

    /// Every value that compares with this type.
    pub fn bracket(kind: Type) -> Interval {
        Interval::with_prefix(vec![rank(kind)])
    }

    pub fn everything() -> Interval {
        Interval::between(vec![rank(Type::MinKey)], vec![rank(Type::MaxKey) + 1])
    }

    /// The same values in a descending field.
    pub fn inverted(mut self) -> Interval {
        key::invert(&mut self.start);
        if self.is_point {
            return Interval::point(self.start);
        }
        key::invert(&mut self.end);
        Interval::between(after_prefix(&self.end), after_prefix(&self.start))
    }
}

#[derive(Clone, Default)]
pub(super) struct Intervals(pub Vec<Interval>);

impl Intervals {
    pub fn union_of(mut intervals: Vec<Interval>) -> Intervals {
        intervals.retain(|interval| interval.start < interval.end);
        intervals.sort_unstable();
        intervals.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps && next.end > kept.end {
                (kept.end, kept.is_point) = (std::mem::take(&mut next.end), false);
            }
            overlaps
        });
        Intervals(intervals)
    }

    pub fn are_points(&self) -> bool {
        self.0.iter().all(|interval| interval.is_point)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.0.iter().any(|interval| *interval.start <= *key && *key < *interval.end)
    }

    pub fn intersection(&self, other: &Intervals) -> Intervals {
        let (mut ours, mut theirs, mut shared) = (&self.0[..], &other.0[..], Vec::new());
        while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs) {
            let (start, end) = (Ord::max(&a.start, &b.start), Ord::min(&a.end, &b.end));
            if start < end {
                let point = [a, b].into_iter().find(|interval| interval.is_point);
                shared.push(point.cloned().unwrap_or_else(|| Interval::between(start.clone(), end.clone())));
            }
            if a.end < b.end {
                ours = our_rest;
            } else {
                theirs = their_rest;
            }
        }
        Intervals(shared)
    }

    pub fn complement(self) -> Intervals {
        let Interval { mut start, end, .. } = Interval::everything();
        let mut gaps = Vec::new();
        for interval in self.0 {
            gaps.push(Interval::between(std::mem::replace(&mut start, interval.end), interval.start));
        }
        gaps.push(Interval::between(start, end));
        Intervals::union_of(gaps)
    }
}
