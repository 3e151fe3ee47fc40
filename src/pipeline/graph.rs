//! `$graphLookup`: a breadth-first search, with one query for each level.

use super::foreign::{Foreign, Queue, equals_any};
use super::held::check_budget;
use super::parse::collection_name;
use super::run::{Env, Next, Released, Stage};
use super::{Pipeline, Step, paths};
use crate::context::Context;
use crate::error::Result;
use crate::expr::numbering::Numbering;
use crate::expr::{Arena, Expr, Meta, Reads, field_path, named, wrong};
use crate::plan::Flow;
use crate::query::{Filter, distinct_values};
use crate::value::{Collation, Doc, DocBuf, Path, Value, Writer};

const NAME: &str = "$graphLookup";
const OPTIONS: &str =
    "from startWith connectFromField connectToField as depthField? maxDepth? restrictSearchWithMatch?";

pub struct GraphLookup {
    foreign: Foreign,
    start: Expr,
    from_field: Path,
    to_field: Path,
    output: Path,
    depth_field: Option<Path>,
    max_depth: i64,
    restriction: Filter,
    context: Context,
    queue: Queue,
}

impl GraphLookup {
    pub fn compile(spec: Value, context: &Context) -> Result<GraphLookup> {
        let parts = named(NAME, spec, OPTIONS, &[9, 40104, 9, 40105])?;
        let path = |position: usize| {
            let text = parts[position].and_then(|text| text.as_str());
            field_path(text.ok_or_else(|| wrong(40103, NAME, "strings as field names", parts[position]))?)
        };
        let max_depth = match parts[6].map(|depth| depth.as_number().map(|depth| depth.to_exact_i64())) {
            None => i64::MAX,
            Some(Some(Some(depth @ 0..))) => depth,
            Some(number) => {
                let code = number.map_or(40100, |whole| if whole.is_some() { 40101 } else { 40102 });
                return Err(wrong(code, NAME, "a whole maxDepth that is not negative", parts[6]));
            }
        };
        let restriction = parts[7].map_or(Some(Doc::EMPTY), |filter| filter.as_doc());
        Ok(GraphLookup {
            foreign: Foreign::new(parts[0].map(|from| collection_name(NAME, from, 9)).transpose()?),
            start: Expr::compile(parts[1].unwrap_or(Value::Null), context)?,
            from_field: path(2)?,
            to_field: path(3)?,
            output: path(4)?,
            depth_field: parts[5].map(|_| path(5)).transpose()?,
            max_depth,
            restriction: Filter::compile(
                restriction.ok_or_else(|| wrong(40185, NAME, "a filter", parts[7]))?,
                context,
            )?,
            context: context.clone(),
            queue: Queue::default(),
        })
    }

    async fn search(&mut self, env: Env<'_>, doc: Doc<'_>, meta: &Meta) -> Result<DocBuf> {
        let (mut frontier, mut found) = (Writer::array(), Writer::array());
        match self.start.evaluate(doc, meta, &Arena::new())? {
            Some(Value::Array(values)) => _ = frontier.extend(values),
            Some(single) => _ = frontier.item(single),
            None => {}
        }
        let (mut visited, mut asked) = (Numbering::default(), Numbering::default());
        for depth in 0..=self.max_depth {
            let values = std::mem::replace(&mut frontier, Writer::array()).finish();
            if values.as_doc().is_empty() {
                break;
            }
            let mut tests = vec![equals_any(&self.to_field, values.as_doc(), &self.context)?, self.restriction.clone()];
            // Unlike in `$lookup`, null does not connect to a missing field.
            if values.as_doc().values().any(|value| matches!(value, Value::Null)) {
                let exists = DocBuf::build(|test| _ = test.field("$exists", true));
                tests.push(Filter::compile_field(self.to_field.as_str(), exists.as_doc().into(), &self.context)?);
            }
            let steps = vec![Step::Match(Filter::all(tests))];
            let mut visit = |node: Doc| {
                if visited.add(node.get("_id").unwrap_or(Value::Doc(node)), Collation::BINARY).1 {
                    distinct_values(node, self.from_field.parts(), &mut |link| {
                        if asked.add(link.value(), self.context.collation).1 {
                            frontier.element(link);
                        }
                    });
                    match &self.depth_field {
                        Some(path) => found.item(paths::with(node, path, Some(depth.into()), Vec::new())?.as_doc()),
                        None => found.item(node),
                    };
                }
                check_budget(NAME, found.size()).map(|()| Flow::More)
            };
            let pipeline = Pipeline { steps, context: self.context.clone() };
            self.foreign.search(env, pipeline, Some(&self.to_field), &mut visit).await?;
            env.view.pace(8).await?;
        }
        paths::with(doc, &self.output, Some(Value::Array(found.finish().as_doc())), Vec::new())
    }
}

impl Stage for GraphLookup {
    fn accept(&mut self, doc: Doc, meta: &Meta, _: &mut Next) -> Result<Flow> {
        Ok(self.queue.push(doc, meta))
    }

    fn has_pending(&self) -> bool {
        !self.queue.0.is_empty()
    }

    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, _: bool) -> Released<'a> {
        Box::pin(async move {
            if let Some((doc, meta)) = self.queue.0.front().cloned() {
                let result = self.search(env, doc.as_doc(), &meta).await?;
                self.queue.0.pop_front();
                next.push(result.as_doc(), &meta)?;
            }
            Ok(self.queue.0.is_empty())
        })
    }

    fn resume(&mut self) {
        self.foreign.resume();
    }

    fn memory(&self) -> usize {
        self.foreign.memory() + self.queue.memory()
    }

    fn needs(&self, reads: &mut Reads) {
        reads.add(self.start.reads());
        reads.random |= self.restriction.reads().random;
    }

    fn preserves(&self, name: &str) -> bool {
        !paths::starts_in(&self.output, name)
    }
}
