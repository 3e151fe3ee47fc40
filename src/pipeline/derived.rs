//! A query on a view is the view's pipeline with the query's steps after it, so that they can still reach an index.

use super::run::{Env, Run};
use super::{Pipeline, Step, optimize};
use crate::bail;
use crate::catalog::{Collection, Derivation};
use crate::context::Context;
use crate::error::Result;
use crate::plan::Query;

/// The surroundings in which the pipeline of the view `name` runs. Creating a view checks its depth too, but an older
/// release may have stored one that is too deep.
pub fn enter<'a>(env: Env<'a>, name: &str) -> Result<Env<'a>> {
    if env.view_depth == Derivation::MAX_DEPTH {
        let limit = Derivation::MAX_DEPTH;
        bail!(ViewDepthLimitExceeded, "the view '{name}' is read through {limit} other views, which is too deep");
    }
    Ok(Env { view_depth: env.view_depth + 1, ..env })
}

/// `derivation` is that of `named`.
pub fn start(named: &Collection, derivation: &Derivation, query: Query, context: Context) -> Result<Run> {
    let name = &named.name;
    if query.collation != named.settings.collation {
        bail!(OptionNotSupportedOnView, "the view '{name}' can be read only with its own collation");
    } else if query.filter.has_text() {
        bail!(IndexNotFound, "the view '{name}' has no text index; put the $text in its pipeline");
    } else if query.filter.contains(&mut |part| part.as_near().is_some()) {
        bail!(Location(5626500), "$near cannot order the view '{name}'; put a $geoNear in its pipeline");
    }
    let mut pipeline = Pipeline::compile(&derivation.stages(), &Context { collation: query.collation, ..context })?;
    optimize::add_filter(&mut pipeline.steps, &query.filter);
    pipeline.steps.extend(query.sort.map(Step::Sort));
    pipeline.steps.extend((query.skip > 0).then_some(Step::Skip(query.skip)));
    pipeline.steps.extend(query.limit.map(Step::Limit));
    pipeline.start(Some(&derivation.source), query.hint)
}
