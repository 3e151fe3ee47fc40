//! From steps to stages: filters move forward, the first steps go to the planner, sorts learn their limits, and
//! fields that nobody reads are dropped before a stage that copies documents.

use super::held::Sorted;
use super::run::{Run, Stage};
use super::simple::{Rewrite, RewriteKind, Slice};
use super::source::{IndexStats, Scan};
use super::{Pipeline, Step};
use crate::bail;
use crate::error::Result;
use crate::expr::Reads;
use crate::plan::{Hint, Query};
use crate::query::Filter;

pub fn start(pipeline: Pipeline, collection: Option<&str>, hint: Option<Hint>) -> Result<Run> {
    let Pipeline { mut steps, context } = pipeline;
    let name = match (steps.first(), collection) {
        (Some(Step::Source(_)), None) => return from_source(steps),
        (Some(Step::IndexStats), Some(name)) => {
            steps[0] = Step::Source(Box::new(IndexStats { collection: name.into(), given: 0 }));
            return from_source(steps);
        }
        (Some(Step::Source(_)), Some(_)) => {
            bail!(InvalidNamespace, "$documents reads no collection: use db.aggregate()")
        }
        (_, None) => bail!(InvalidNamespace, "a pipeline without a collection must start with $documents"),
        (_, Some(name)) => name,
    };
    let mut query = Query { hint, ..Query::new(Filter::ALWAYS, context.collation) };
    let mut steps = steps.into_iter().peekable();
    if let Some(Step::Match(filter)) = steps.next_if(|step| matches!(step, Step::Match(_))) {
        // Scores and distances are given to the documents that this filter finds, so it cannot read them itself.
        Filter::ALWAYS.check_meta(&filter.reads())?;
        query.filter = filter;
    }
    let mut rest: Vec<Step> = steps.collect();
    if let Some(Step::Sort(sort)) = rest.first() {
        query.sort = Some(sort.clone());
        rest.remove(0);
    }
    (query.skip, query.limit) = window(&rest);
    let sliced = rest.iter().take_while(|step| passes_each(step)).count();
    rest.extract_if(..sliced, |step| !matches!(step, Step::Reshape(_))).for_each(drop);
    Ok(scanning(name, query, rest))
}

/// For steps of which the first makes its own documents.
fn from_source(steps: Vec<Step>) -> Result<Run> {
    let (mut stages, reads) = stages(steps);
    match stages.first_mut().and_then(|first| first.as_scan()) {
        Some(scan) => scan.expect_meta(reads),
        None => Filter::ALWAYS.check_meta(&reads)?,
    }
    Ok(Run::new(stages, true))
}

pub fn scanning(name: &str, query: Query, rest: Vec<Step>) -> Run {
    let only_counts = matches!(rest.first(), Some(Step::Group(group)) if group.only_counts());
    let (mut stages, mut reads) = stages(rest);
    let query = if reads.whole_document { query } else { query.reading(&reads.fields) };
    query.sort.iter().for_each(|sort| reads.add(sort.reads()));
    let mut scan = Scan::new(name, query, only_counts);
    scan.expect_meta(reads);
    stages.insert(0, Box::new(scan));
    Run::new(stages, true)
}

/// For documents that are pushed in. Also gives what is read of them.
pub fn without_source(pipeline: Pipeline) -> (Run, Reads) {
    let (stages, reads) = stages(pipeline.steps);
    (Run::new(stages, false), reads)
}

/// Adds a filter to the end of `steps`, each part of it as early as it means the same.
pub fn add_filter(steps: &mut Vec<Step>, filter: &Filter) {
    for part in filter.conjuncts() {
        let reads = part.reads();
        if reads.has_meta() {
            steps.push(Step::Match(part.clone()));
            continue;
        }
        let is_plain = !reads.whole_document && !reads.random;
        let can_pass = |step: &Step| match step {
            Step::Match(_) | Step::Sort(_) => true,
            Step::Reshape(reshape) => is_plain && reads.fields.iter().all(|name| reshape.preserves(name)),
            Step::Other(stage) => {
                is_plain && !reads.fields.is_empty() && reads.fields.iter().all(|name| stage.preserves(name))
            }
            _ => false,
        };
        // An expression may fail, so it stays behind any filter that could be its guard.
        let may_fail = part.contains(&mut |inner| matches!(inner, Filter::Expr(_)));
        let mut place = steps.len();
        while place > 0 && can_pass(&steps[place - 1]) {
            place -= 1;
            if may_fail && matches!(steps[place], Step::Match(_)) {
                break;
            }
        }

        match steps.get_mut(place) {
            Some(Step::Match(Filter::And(earlier))) => earlier.push(part.clone()),
            Some(Step::Match(earlier)) => *earlier = Filter::all(vec![earlier.clone(), part.clone()]),
            _ => steps.insert(place, Step::Match(part.clone())),
        }
    }
}

/// Whether a limit after this step can be applied before it.
fn passes_each(step: &Step) -> bool {
    matches!(step, Step::Skip(_) | Step::Limit(_) | Step::Reshape(_))
}

/// The skip and the limit that the first steps add up to.
fn window(steps: &[Step]) -> (u64, Option<u64>) {
    steps.iter().take_while(|step| passes_each(step)).fold((0, None), |(skip, limit), step| match *step {
        Step::Skip(more) => (more.saturating_add(skip), limit.map(|limit: u64| limit.saturating_sub(more))),
        Step::Limit(most) => (skip, Some(most.min(limit.unwrap_or(most)))),
        _ => (skip, limit),
    })
}

/// The stages, and what they read of their input.
fn stages(steps: Vec<Step>) -> (Vec<Box<dyn Stage>>, Reads) {
    let mut reads = Reads { whole_document: true, ..Reads::default() };
    let mut stages: Vec<Box<dyn Stage>> = Vec::new();
    let mut limit = None::<u64>;
    for step in steps.into_iter().rev() {
        let later_limit = limit.take();
        let stage: Box<dyn Stage> = match step {
            Step::Skip(skip) => {
                limit = later_limit.map(|limit| limit.saturating_add(skip));
                Box::new(Slice { skip, limit: u64::MAX })
            }
            Step::Limit(most) => {
                limit = Some(most.min(later_limit.unwrap_or(most)));
                Box::new(Slice { skip: 0, limit: most })
            }
            Step::Reshape(reshape) => {
                limit = later_limit;
                Box::new(Rewrite::new(RewriteKind::Reshape(reshape)))
            }
            Step::Match(filter) => Box::new(filter),
            Step::Sort(sort) => Box::new(Sorted::new(Some(sort), later_limit)),
            Step::Group(group) => group,
            Step::Source(stage) | Step::Other(stage) => stage,
            Step::IndexStats => continue,
        };
        stage.needs(&mut reads);
        let should_trim = stage.copies() && !reads.whole_document;
        stages.push(stage);
        if should_trim {
            stages.push(Box::new(Rewrite::new(RewriteKind::Trim(reads.fields.clone()))));
        }
    }
    stages.reverse();
    (stages, reads)
}
