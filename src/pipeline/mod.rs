//! Aggregation pipelines.
//!
//! A pipeline is parsed into [`Step`]s, reordered so that as much as possible reaches the planner, and then [`Run`]:
//! documents are pushed through its stages as borrowed bytes, and copied only by a stage that must hold them.

mod bucket;
mod derived;
mod facet;
mod foreign;
mod granularity;
mod graph;
mod group;
mod held;
mod lookup;
mod near;
mod optimize;
mod parse;
mod paths;
mod run;
mod simple;
mod source;
mod unwind;
mod window;

use self::group::Group;
pub use self::parse::stage_parts;
use self::run::Stage;
pub use self::run::{Database, Env, Run, Sink};
use crate::context::Context;
use crate::error::Result;
use crate::plan::{Hint, Query};
use crate::query::{Filter, Sort};
use crate::update::Stage as Reshape;
use crate::value::Doc;

/// The stages that can be moved or given to the planner, and the rest.
enum Step {
    Match(Filter),
    Sort(Sort),
    Skip(u64),
    Limit(u64),
    Reshape(Reshape),
    Group(Box<Group>),
    /// A first stage that makes its own documents.
    Source(Box<dyn Stage>),
    IndexStats,
    Other(Box<dyn Stage>),
}

pub struct Pipeline {
    steps: Vec<Step>,
    context: Context,
}

impl Pipeline {
    /// `stages` holds no `$out` or `$merge`: those are writes, and the command's business.
    pub fn compile(stages: &[Doc], context: &Context) -> Result<Pipeline> {
        parse::pipeline(stages, context, parse::Place::TOP)
    }

    /// Runs on what a query finds.
    pub fn after(self, collection: &str, query: Query) -> Run {
        optimize::scanning(collection, query, self.steps)
    }

    /// `collection` is `None` for `{ aggregate: 1 }`.
    pub fn start(mut self, mut collection: Option<&str>, hint: Option<Hint>) -> Result<Run> {
        // `$geoNear` reads the collection by itself.
        if let Some(Step::Source(first)) = self.steps.first_mut()
            && let Some(scan) = first.as_scan()
        {
            if hint.is_some() {
                crate::bail!(BadValue, "$geoNear takes no hint; its 'key' chooses the index");
            }
            scan.name =
                collection.take().ok_or_else(|| crate::error!(InvalidNamespace, "$geoNear needs a collection"))?.into();
        }
        optimize::start(self, collection, hint)
    }
}
