//! `aggregate`, and its `explain`. One that ends in `$out` or `$merge` is a write: see [`super::output`].

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::batch::Batch;
use super::call::Call;
use super::cursors::{Batching, Cursor, first_batch};
use super::explain::{describe_execution, describe_plan, winning_plan};
use crate::bail;
use crate::catalog::{Collection, Index};
use crate::context::Context;
use crate::error::Result;
use crate::pipeline::{Database, Env, Pipeline, Run, stage_parts};
use crate::plan::{Hint, Query, Rows};
use crate::store::View;
use crate::value::{Doc, Fields, Value, Writer};

const FIELDS: &[&str] =
    &["pipeline", "cursor", "explain", "allowDiskUse", "collation", "hint", "let", "bypassDocumentValidation"];

pub struct Aggregation<'a> {
    pub run: Run,
    pub context: Context,
    /// As replies name it.
    pub source: &'a str,
    /// The name and specification of a final `$out` or `$merge`.
    pub output: Option<(&'a str, Value<'a>)>,
}

pub fn is_output(stage: Doc) -> bool {
    stage.first().is_some_and(|first| matches!(first.name, "$out" | "$merge"))
}

/// Whether this `aggregate` command changes a collection.
pub fn writes(command: Doc) -> bool {
    let last = command.get("pipeline").and_then(|stages| stages.as_array()?.values().last()?.as_doc());
    last.is_some_and(is_output) && !command.get("explain").is_some_and(|explain| explain.is_truthy())
}

pub async fn parse<'a>(call: &Call<'a>, view: &View) -> Result<Aggregation<'a>> {
    let fields = call.allow(FIELDS)?;
    let mut stages = fields.need("pipeline", Fields::docs)?;
    let output = stages.pop_if(|last| is_output(*last)).map(stage_parts).transpose()?;
    let (name, collection) = match fields.get("aggregate").and_then(|target| target.as_number()) {
        Some(number) if number.to_exact_i64() == Some(1) => (None, None),
        Some(_) => bail!(FailedToParse, "aggregate takes the name of a collection, or 1 for none"),
        None => (Some(call.target()?), call.collection_or_view(view, call.target()?).await?),
    };
    fields.flag("allowDiskUse")?;
    let context = call.context_for(fields, collection.as_deref())?;
    let hint = fields.get("hint").map(Hint::parse).transpose()?.flatten();
    let run = Pipeline::compile(&stages, &context)?.start(name, hint)?;
    Ok(Aggregation { run, context, source: name.unwrap_or("$cmd.aggregate"), output })
}

pub fn batching(call: &Call) -> Result<Batching> {
    if call.fields.doc("cursor")?.is_none() {
        bail!(FailedToParse, "aggregate needs the field 'cursor', which may be {{}}");
    }
    Batching::parse(call.fields)
}

pub async fn aggregate(call: &Call<'_>, view: &View) -> Result<Writer> {
    if call.fields.flag("explain")? {
        return Box::pin(explain(call, view, false)).await;
    }
    let (batching, Aggregation { run, source, .. }) = (batching(call)?, parse(call, view).await?);
    first_batch(call, view, source, Box::new(Results(run)), batching).await
}

pub struct Results(pub Run);

impl Cursor for Results {
    fn fill<'a>(
        &'a mut self,
        call: &'a Call,
        view: &'a View,
        batch: &'a mut Batch,
    ) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async {
            let mut returned = 0;
            let mut add = |doc: Doc| {
                returned += 1;
                batch.push(doc)
            };
            let has_ended = self.0.each(call.env(view), &mut add).await;
            call.usage.borrow_mut().returned += returned;
            self.0.resume();
            has_ended
        })
    }

    fn memory(&self) -> usize {
        self.0.memory()
    }

    fn can_retry(&self) -> bool {
        self.0.can_retry()
    }
}

/// The plan for the collection, then the stages as they were given. `$out` and `$merge` write nothing here.
pub async fn explain(call: &Call<'_>, view: &View, runs: bool) -> Result<Writer> {
    let Aggregation { run, source, .. } = parse(call, view).await?;
    explain_run(call, view, run, source, runs).await
}

pub async fn explain_run(call: &Call<'_>, view: &View, mut run: Run, source: &str, runs: bool) -> Result<Writer> {
    let started = view.host().monotonic();
    run.plan(call.env(view)).await?;
    let mut reply = Writer::new();
    describe_plan(&mut reply, &call.namespace(source), winning_plan(run.rows()).as_doc());
    if runs {
        let returned = run.count(call.env(view)).await?;
        describe_execution(&mut reply, returned, call.usage.borrow().examined, view.host().monotonic() - started);
    }
    reply.field("command", call.fields.doc);
    Ok(reply)
}

impl Call<'_> {
    pub fn env<'a>(&'a self, view: &'a View) -> Env<'a> {
        Env { view, database: self, now: self.context.now, depth: 0, view_depth: 0 }
    }
}

impl Database for Call<'_> {
    fn collection<'a>(&'a self, view: &'a View, name: &'a str) -> LocalBoxFuture<'a, Result<Option<Rc<Collection>>>> {
        Box::pin(self.collection_or_view(view, name))
    }

    fn rows<'a>(
        &'a self,
        view: &'a View,
        collection: Rc<Collection>,
        query: Query,
    ) -> LocalBoxFuture<'a, Result<Rows>> {
        Box::pin(Call::rows(self, view, collection, query))
    }

    fn note_examined(&self, rows: &mut Rows) {
        self.usage.borrow_mut().add(rows, 0);
    }

    fn uses_of(&self, index: &Index) -> (u64, i64) {
        (self.engine.profiler.uses_of(index), self.engine.profiler.since)
    }
}
