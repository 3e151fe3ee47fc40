//! Chooses how to reach the documents of a query.

use super::geo::region_scan;
use super::ranked::Ranking;
use super::{Hint, Query, hinted_index};
use crate::catalog::{Collection, Index};
use crate::error::Result;
use crate::query::{Bounds, Filter, KeyKind, Sort};
use crate::store::{KeyRange, View};

/// Of more ranges than this, an even sample is counted.
const COUNTED_RANGES: usize = 16;

/// Of more conditions on one array than this, the rest are not weighed against each other.
const MAX_RIVALS: usize = 8;
/// An `$or` with more branches than this is planned without the conditions beside it.
const MAX_BRANCHES_WITH_CONTEXT: usize = 16;

/// Some ranges of one index.
#[derive(Clone)]
pub struct IndexScan {
    /// Its position in the collection's indexes.
    pub index: usize,
    /// Ascending and disjoint.
    pub ranges: Vec<KeyRange>,
    pub backward: bool,
    /// How many leading fields the ranges constrain.
    pub constrained: usize,
    /// Whether the ranges are a single whole key, which a document can have only once.
    pub is_point: bool,
}

pub enum Access {
    Collection {
        backward: bool,
    },
    /// More than one for an `$or`.
    Indexes(Vec<IndexScan>),
    /// The position of a text or `2dsphere` index that gives documents best first, and the name of that stage.
    Ranked(usize, &'static str),
}

impl Access {
    /// The positions of the indexes that it reads.
    pub fn indexes(&self) -> impl Iterator<Item = usize> {
        let scans = if let Access::Indexes(scans) = self { &scans[..] } else { &[] };
        let ranked = if let Access::Ranked(index, _) = self { Some(*index) } else { None };
        scans.iter().map(|scan| scan.index).chain(ranked)
    }
}

pub struct Plan {
    pub access: Access,
    /// What the access leaves to be tested on each document.
    pub residual: Filter,
    /// Whether documents come in the order of the query's sort.
    pub is_sorted: bool,
}

struct Candidate {
    scans: Vec<IndexScan>,
    /// For each conjunct, whether the scans answer it.
    exact: Vec<bool>,
    is_sorted: bool,
    entries: f64,
}

pub async fn choose(view: &View, collection: &Collection, query: &Query, ranking: Option<&Ranking>) -> Result<Plan> {
    let conjuncts = query.filter.conjuncts();
    if let Some((index, stage)) = ranking.and_then(Ranking::source) {
        let is_answered = |part: &&Filter| matches!(part, Filter::Text(text) if text.is_answered_by_index());
        let residual = Filter::all(conjuncts.iter().filter(|part| !is_answered(part)).cloned().collect());
        let is_sorted = query.sort.as_ref().is_some_and(Sort::is_by_text_score);
        return Ok(Plan { access: Access::Ranked(index, stage), residual, is_sorted });
    }
    let chosen = match &query.hint {
        Some(Hint::Natural { .. }) => None,
        Some(Hint::Index(hint)) => {
            let position = hinted_index(collection, hint.value())?;
            match collection.indexes[position].special {
                _ if collection.indexes[position].unindexed > 0 => None,
                Some(_) => region_candidate(collection, position, conjuncts),
                None => Some(candidate(collection, position, conjuncts, query)),
            }
        }
        None => best(view, collection, conjuncts, query, false).await?,
    };
    let Some(Candidate { scans, exact, is_sorted, .. }) = chosen else {
        let access = in_natural_order(collection, matches!(query.hint, Some(Hint::Natural { backward: true })));
        return Ok(Plan { access, residual: query.filter.clone(), is_sorted: false });
    };
    let unanswered = conjuncts.iter().zip(exact).filter(|(_, exact)| !exact).map(|(conjunct, _)| conjunct.clone());
    Ok(Plan { access: Access::Indexes(scans), residual: Filter::all(unanswered.collect()), is_sorted })
}

fn in_natural_order(collection: &Collection, backward: bool) -> Access {
    if collection.settings.clustered_by.is_none() {
        return Access::Collection { backward };
    }
    let ranges = vec![KeyRange::default()];
    Access::Indexes(vec![IndexScan { index: 0, ranges, backward, constrained: 0, is_point: false }])
}

/// The cheapest use of indexes, if any helps. Sizes are counted only to compare, or for a branch of an `$or`.
async fn best(
    view: &View,
    collection: &Collection,
    conjuncts: &[Filter],
    query: &Query,
    is_branch: bool,
) -> Result<Option<Candidate>> {
    let mut candidates = Vec::new();
    for (position, index) in collection.indexes.iter().enumerate().filter(|(_, index)| index.unindexed == 0) {
        if index.special.is_some() {
            candidates.extend(region_candidate(collection, position, conjuncts));
            continue;
        } else if !covers(index, conjuncts) || (index.sparse && !index.pattern.is_sparse_safe(conjuncts)) {
            continue;
        }
        let found = candidate(collection, position, conjuncts, query);
        if index.unique && found.scans[0].is_point {
            return Ok(Some(found));
        }
        if found.scans[0].constrained > 0 || (found.is_sorted && !is_branch) {
            candidates.push(found);
        }
        if index.multikey & 1 == 1 {
            candidates.extend(rivals(collection, position, conjuncts, query));
        }
    }
    if is_branch || candidates.len() > 1 || conjuncts.iter().any(|conjunct| matches!(conjunct, Filter::Or(_))) {
        return Box::pin(cheapest(view, collection, conjuncts, query, candidates)).await;
    }
    Ok(candidates.pop())
}

async fn cheapest(
    view: &View,
    collection: &Collection,
    conjuncts: &[Filter],
    query: &Query,
    mut candidates: Vec<Candidate>,
) -> Result<Option<Candidate>> {
    for candidate in &mut candidates {
        candidate.entries = count_entries(view, collection, &candidate.scans[0]).await?;
    }
    for position in 0..conjuncts.len() {
        candidates.extend(union(view, collection, conjuncts, position, query).await?);
    }
    // No more documents match than the narrowest candidate has entries.
    let matches = candidates.iter().map(|candidate| candidate.entries).fold(f64::MAX, f64::min).max(1.0);
    let wanted = query.limit.map_or(f64::MAX, |limit| limit as f64 + query.skip as f64);
    let cost = |candidate: &Candidate| {
        let read = match (&query.sort, candidate.is_sorted) {
            (Some(_), false) => candidate.entries * 1.5,
            (Some(_), true) => candidate.entries * (wanted / matches).min(1.0),
            (None, _) => candidate.entries,
        };
        // Between equals, the one that leaves less to test.
        read + 0.01 * candidate.exact.iter().filter(|exact| !**exact).count() as f64
    };
    Ok(candidates.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b))))
}

/// A scan for each branch of the conjunct at `position`, if it is an `$or` and every branch has one.
async fn union(
    view: &View,
    collection: &Collection,
    conjuncts: &[Filter],
    position: usize,
    query: &Query,
) -> Result<Option<Candidate>> {
    let Filter::Or(branches) = &conjuncts[position] else { return Ok(None) };
    let is_context = |other: &&Filter| branches.len() <= MAX_BRANCHES_WITH_CONTEXT && !matches!(other, Filter::Or(_));
    let context = conjuncts.iter().filter(is_context).take(MAX_BRANCHES_WITH_CONTEXT);
    let mut all = Candidate { scans: Vec::new(), exact: vec![false; conjuncts.len()], is_sorted: false, entries: 0.0 };
    all.exact[position] = true;
    for branch in branches {
        let together: Vec<_> = branch.conjuncts().iter().chain(context.clone()).cloned().collect();
        let Some(found) = best(view, collection, &together, query, true).await? else { return Ok(None) };
        all.exact[position] &= found.exact[..branch.conjuncts().len()].iter().all(|exact| *exact);
        all.entries += found.entries;
        all.scans.extend(found.scans);
        view.pace(16).await?;
    }
    Ok(Some(all))
}

/// Whether the index may be used, and its partial filter lets in every match.
pub fn covers(index: &Index, conjuncts: &[Filter]) -> bool {
    !index.hidden && index.partial.as_ref().is_none_or(|partial| Filter::all(conjuncts.to_vec()).implies(partial))
}

fn region_candidate(collection: &Collection, position: usize, conjuncts: &[Filter]) -> Option<Candidate> {
    let scans = vec![region_scan(collection, position, conjuncts)?];
    Some(Candidate { scans, exact: vec![false; conjuncts.len()], is_sorted: false, entries: 1.0 })
}

fn candidate(collection: &Collection, position: usize, conjuncts: &[Filter], query: &Query) -> Candidate {
    let index = &collection.indexes[position];
    let bounds = index.pattern.bounds(conjuncts, index.multikey, index.sparse, index.collation);
    let backward = sort_direction(index, &bounds, query);
    let Bounds { ranges, exact, constrained, pinned, .. } = bounds;
    let scan = IndexScan {
        index: position,
        ranges: ranges.into_iter().map(|range| KeyRange { start: range.start, end: Some(range.end) }).collect(),
        backward: backward.unwrap_or(false),
        constrained,
        is_point: pinned == index.pattern.fields.len(),
    };
    Candidate { scans: vec![scan], exact, is_sorted: backward.is_some(), entries: 1.0 }
}

/// Only one condition on an array can bound a scan. These try the later ones, such as the later values of `$all`.
fn rivals(collection: &Collection, position: usize, conjuncts: &[Filter], query: &Query) -> Vec<Candidate> {
    let path = &collection.indexes[position].pattern.fields[0].path;
    let is_rival = |at: &usize| matches!(&conjuncts[*at], Filter::Field(condition) if condition.path == *path);
    let (mut later, mut found) = (conjuncts.to_vec(), Vec::new());
    let places: Vec<_> = (0..conjuncts.len()).filter(is_rival).take(MAX_RIVALS).collect();
    for &earlier in places.split_last().map_or(&[][..], |(_, earlier)| earlier) {
        later[earlier] = Filter::ALWAYS;
        found.push(candidate(collection, position, &later, query));
    }
    found
}

/// If the index gives the query's order: whether it must be read backward.
fn sort_direction(index: &Index, bounds: &Bounds, query: &Query) -> Option<bool> {
    let sort = query.sort.as_ref().filter(|_| index.collation == query.collation)?;
    let (mut next, mut backward) = (bounds.pinned, None);
    for (path, descending) in &sort.fields {
        let position = index.pattern.fields.iter().position(|field| field.path == *path)?;
        // A document sorts by the least of all its keys, but a range may hold any one of them.
        let kind = (index.multikey >> position & 1 == 0).then_some(index.pattern.fields[position].kind)?;
        if kind == KeyKind::Hashed {
            return None;
        } else if position >= bounds.pinned {
            let is_reversed = *descending != (kind == KeyKind::Descending);
            if position != next || *backward.get_or_insert(is_reversed) != is_reversed {
                return None;
            }
            next += 1;
        }
    }
    Some(backward.unwrap_or(false))
}

async fn count_entries(view: &View, collection: &Collection, scan: &IndexScan) -> Result<f64> {
    let (step, mut entries) = (scan.ranges.len().div_ceil(COUNTED_RANGES).max(1), 0);
    for range in scan.ranges.iter().step_by(step) {
        entries += view.count_range(collection.indexes[scan.index].tree, range).await?;
    }
    Ok(entries as f64 * step as f64)
}
