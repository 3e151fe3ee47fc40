//! Partial indexes: which filters may define one, and which queries may use it.

use std::cmp::Ordering;

use super::condition::order_in_bracket;
use super::field_bounds::is_collatable;
use super::{Comparison, Condition, Filter, Test};
use crate::bail;
use crate::error::Result;
use crate::value::{Element, Type, Value, rank};

const MAX_PARTIAL_DEPTH: usize = 4;

impl Filter {
    /// Refuses what a `partialFilterExpression` may not hold.
    pub fn check_partial(&self) -> Result<()> {
        self.check_partial_at(1)
    }

    fn check_partial_at(&self, depth: usize) -> Result<()> {
        if depth > MAX_PARTIAL_DEPTH {
            bail!(CannotCreateIndex, "a partialFilterExpression may be at most {MAX_PARTIAL_DEPTH} levels deep");
        }
        match self {
            Filter::And(children) | Filter::Or(children) => {
                children.iter().try_for_each(|child| child.check_partial_at(depth + 1))
            }
            Filter::Field(c) if matches!(c.test, Test::Compare(..) | Test::In(_) | Test::Exists | Test::Type(_)) => {
                Ok(())
            }
            _ => bail!(
                CannotCreateIndex,
                "a partialFilterExpression may use only $eq, $gt, $gte, $lt, $lte, $in, $type, $exists: true, $and and $or"
            ),
        }
    }

    /// True only if every document that matches this also matches `other`. It may miss some such pairs.
    pub fn implies(&self, other: &Filter) -> bool {
        match (self, other) {
            (_, Filter::And(needs)) => needs.iter().all(|need| self.implies(need)),
            (Filter::Or(branches), _) => branches.iter().all(|branch| branch.implies(other)),
            (_, Filter::Or(options)) if options.iter().any(|option| self.implies(option)) => true,
            (Filter::And(facts), _) => facts.iter().any(|fact| fact.implies(other)),
            (_, Filter::Field(need)) if matches!(need.test, Test::Exists) => self.requires(need.path.parts()),
            (Filter::Field(fact), Filter::Field(need)) => fact.path == need.path && fact.implies(need),
            _ => false,
        }
    }
}

impl Condition {
    fn implies(&self, need: &Condition) -> bool {
        let is_comparable = |value: Value| self.collation == need.collation || !is_collatable(value);
        // Whether `need` accepts everything that equals this value.
        let accepts_equals = |element: Element| match &need.test {
            Test::Compare(..) => is_comparable(element.value()) && need.accepts(element).unwrap_or(false),
            Test::In(list) => is_comparable(element.value()) && list.values.contains(element.value()),
            Test::Type(types) => {
                element.kind != Type::Null
                    && Type::ALL.iter().all(|&kind| rank(kind) != rank(element.kind) || types.contains(kind))
            }
            _ => false,
        };
        match (&self.test, &need.test) {
            (Test::Compare(Comparison::Eq, operand), _) => accepts_equals(operand.element()),
            (Test::In(list), _) => list.patterns.is_empty() && list.items.as_doc().iter().all(accepts_equals),
            (Test::Type(ours), Test::Type(theirs)) => ours.union(*theirs) == *theirs,
            (Test::Compare(ours, limit), Test::Compare(theirs, their_limit)) => {
                let side = if ours.passes(Ordering::Less) { Ordering::Less } else { Ordering::Greater };
                let (limit, their_limit) = (limit.value(), their_limit.value());
                is_comparable(limit)
                    && theirs.passes(side)
                    && match order_in_bracket(limit, their_limit, need.collation) {
                        Some(Ordering::Equal) => theirs.passes(Ordering::Equal) || !ours.passes(Ordering::Equal),
                        order => order == Some(side),
                    }
            }
            _ => false,
        }
    }
}
