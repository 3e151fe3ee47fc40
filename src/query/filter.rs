//! A compiled filter: a tree that is cheap to clone and that the planner can take apart.
//!
//! The tree is normal. An `And` holds no `And` and an `Or` no `Or`; neither has exactly one child; the empty `And` is
//! true and the empty `Or` false. `$ne`, `$nin`, `$nor` and `$exists: false` are a `Not`, and `$all` is an `And`.

use std::rc::Rc;

use super::traverse::try_any;
use super::{Condition, GeoTest, Near, Schema, Test, TextQuery};
use crate::bail;
use crate::error::Result;
use crate::expr::{Expr, Meta, Reads};
use crate::host::Host;
use crate::value::{Doc, Element};

#[derive(Clone)]
pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Rc<Filter>),
    Field(Rc<Condition>),
    Expr(Expr),
    Schema(Rc<Schema>),
    Text(Rc<TextQuery>),
    /// `$sampleRate`: each document matches with this probability.
    Sample(f64, Rc<dyn Host>),
}

impl Filter {
    pub const ALWAYS: Filter = Filter::And(Vec::new());
    pub const NEVER: Filter = Filter::Or(Vec::new());

    /// Matches what every one of `filters` does.
    pub fn all(filters: Vec<Filter>) -> Filter {
        Filter::join(filters, true)
    }

    pub fn any(filters: Vec<Filter>) -> Filter {
        Filter::join(filters, false)
    }

    fn join(mut filters: Vec<Filter>, is_and: bool) -> Filter {
        if filters.len() > 1 {
            for filter in std::mem::take(&mut filters) {
                match (filter, is_and) {
                    (Filter::And(inner), true) | (Filter::Or(inner), false) => filters.extend(inner),
                    (other, _) => filters.push(other),
                }
            }
        }
        match (filters.len(), is_and) {
            (1, _) => filters.remove(0),
            (_, true) => Filter::And(filters),
            (_, false) => Filter::Or(filters),
        }
    }

    pub fn negated(self) -> Filter {
        Filter::Not(Rc::new(self))
    }

    pub fn is_always(&self) -> bool {
        self.conjuncts().is_empty()
    }

    /// The filters that must all match: the children of an `And`, or this one alone.
    pub fn conjuncts(&self) -> &[Filter] {
        if let Filter::And(children) = self { children } else { std::slice::from_ref(self) }
    }

    pub fn as_near(&self) -> Option<(&Rc<Condition>, Near)> {
        let Filter::Field(condition) = self else { return None };
        let Test::Geo(test) = &condition.test else { return None };
        if let GeoTest::Near(near) = **test { Some((condition, near)) } else { None }
    }

    pub fn has_text(&self) -> bool {
        self.contains(&mut |part| matches!(part, Filter::Text(_)))
    }

    /// Refuses a `$meta` that a query with this filter does not give.
    pub fn check_meta(&self, reads: &Reads) -> Result<()> {
        if reads.text_score && !self.has_text() {
            bail!(Location(40218), "$meta: \"textScore\" needs a filter, or a first $match, with $text");
        } else if reads.geo_distance && !self.contains(&mut |part| part.as_near().is_some()) {
            bail!(Location(40218), "$meta: \"geoNearDistance\" needs a filter with $near, or the stage $geoNear");
        }
        Ok(())
    }

    /// What a document must match to be found by way of the `$text`: the conjuncts of the branch of `$or` that holds
    /// it, if there is one, and those around that branch.
    pub fn conjuncts_beside_text(&self) -> Vec<Filter> {
        let mut found = Vec::new();
        for conjunct in self.conjuncts() {
            let branches = if let Filter::Or(branches) = conjunct { &branches[..] } else { &[] };
            match branches.iter().find(|branch| branch.has_text()) {
                Some(branch) => found.extend(branch.conjuncts_beside_text()),
                None => found.push(conjunct.clone()),
            }
        }
        found
    }

    /// Only `$expr`, `$text`, a regular expression and running out of time can fail.
    #[inline]
    pub fn matches(&self, doc: Doc) -> Result<bool> {
        self.matches_with(doc, &Meta::NONE)
    }

    pub fn matches_with(&self, doc: Doc, meta: &Meta) -> Result<bool> {
        Ok(match self {
            Filter::Field(condition) => condition.matches(doc)?,
            Filter::And(children) | Filter::Or(children) => {
                let decisive = matches!(self, Filter::Or(_));
                for child in children {
                    if children.len() > 8 {
                        crate::pace::spend(1 + doc.bytes().len() / 4096)?;
                    }
                    if child.matches_with(doc, meta)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
            Filter::Not(inner) => !inner.matches_with(doc, meta)?,
            Filter::Expr(expr) => expr.is_true(doc, meta)?,
            Filter::Schema(schema) => schema.accepts(doc.into())?,
            Filter::Text(text) => text.matches(doc)?,
            Filter::Sample(rate, host) => ((host.random() >> 11) as f64) < rate * (1u64 << 53) as f64,
        })
    }

    /// Applies the tests to one value, whatever their paths, without looking into its items.
    pub(super) fn accepts(&self, value: Element) -> Result<bool> {
        Ok(match self {
            Filter::Field(condition) => condition.accepts(value)?,
            Filter::And(children) => !try_any(children, |child| Ok(!child.accepts(value)?))?,
            Filter::Or(children) => try_any(children, |child| child.accepts(value))?,
            Filter::Not(inner) => !inner.accepts(value)?,
            _ => false,
        })
    }

    /// What `$` stands for in an update or a projection of a document that matches.
    ///
    /// When several conditions go through arrays, the one that the server tests last decides.
    pub fn matched_position(&self, doc: Doc) -> Result<Option<usize>> {
        let mut last = None;
        for conjunct in self.conjuncts() {
            let (order, condition) = match conjunct {
                Filter::Field(condition) => (condition.test.server_order(), condition),
                // The server turns alternatives for one field into `$in`, and no other `$or` gives a position.
                Filter::Or(branches) => match earliest_alternative(branches, doc)? {
                    Some(condition) => (Test::IN_ORDER, condition),
                    None => continue,
                },
                _ => continue,
            };
            let order = (order, condition.path.as_str());
            if let Some(position) = condition.position(doc)?
                && last.is_none_or(|(latest, _)| order >= latest)
            {
                last = Some((order, position));
            }
        }
        Ok(last.map(|(_, position)| position))
    }

    /// Whether `found` holds for this filter or any part of it, those inside `$elemMatch` aside.
    pub fn contains(&self, found: &mut dyn FnMut(&Filter) -> bool) -> bool {
        found(self)
            || match self {
                Filter::And(children) | Filter::Or(children) => children.iter().any(|child| child.contains(found)),
                Filter::Not(inner) => inner.contains(found),
                _ => false,
            }
    }

    /// Bytes that the BSON of every match holds. `None` also if leaving a document untested could hide an error.
    pub fn required_bytes(&self) -> Option<&[u8]> {
        let required = self.conjuncts().iter().filter_map(|part| match part {
            Filter::Field(condition) => condition.required_bytes(),
            _ => None,
        });
        let may_fail = |part: &Filter| matches!(part, Filter::Expr(_) | Filter::Text(_));
        required.max_by_key(|bytes| bytes.len()).filter(|_| !self.contains(&mut |part| may_fail(part)))
    }

    pub fn reads(&self) -> Reads {
        let mut reads = Reads::default();
        self.contains(&mut |part| {
            match part {
                Filter::Field(condition) => reads.add_path(condition.path.as_str()),
                Filter::Expr(expr) => reads.add(expr.reads()),
                Filter::Schema(_) | Filter::Text(_) => reads.whole_document = true,
                Filter::Sample(..) => reads.random = true,
                Filter::And(_) | Filter::Or(_) | Filter::Not(_) => {}
            }
            false
        });
        reads
    }

    /// Whether the same document may match one time and not the next.
    pub fn is_random(&self) -> bool {
        self.contains(&mut |part| {
            matches!(part, Filter::Sample(..)) || matches!(part, Filter::Expr(expr) if expr.reads().random)
        })
    }

    /// Whether the answer may depend on this top-level field.
    pub fn reads_field(&self, name: &str) -> bool {
        let reads = self.reads();
        reads.whole_document || reads.fields.iter().any(|field| **field == *name)
    }
}

/// Of the [`alternatives`] that match, the one that does so earliest in its array.
fn earliest_alternative<'a>(branches: &'a [Filter], doc: Doc) -> Result<Option<&'a Rc<Condition>>> {
    let mut earliest = None;
    for condition in alternatives(branches) {
        let position = condition.position(doc)?;
        if condition.matches(doc)? && earliest.is_none_or(|(least, _)| position < least) {
            earliest = Some((position, condition));
        }
    }
    Ok(earliest.map(|(_, condition)| condition))
}

/// The branches, if they all offer values for one field.
fn alternatives(branches: &[Filter]) -> impl Iterator<Item = &Rc<Condition>> {
    fn alternative(branch: &Filter) -> Option<&Rc<Condition>> {
        if let Filter::Field(condition) = branch { Some(condition).filter(|c| c.test.lists_values()) } else { None }
    }
    let path = |branch| alternative(branch).map(|condition| &condition.path);
    let uniform = branches.windows(2).all(|pair| path(&pair[0]) == path(&pair[1]));
    branches.iter().filter_map(alternative).filter(move |_| uniform)
}
