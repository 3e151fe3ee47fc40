//! Moves documents through stages.
//!
//! A document goes as far as it can in one chain of plain calls. Any stage may ask for a pause by answering
//! [`Flow::Enough`]; the driver then serves the last stage that has work left over, so that little piles up. Only the
//! driver awaits, and between its turns a run holds no page, so a cursor can stop and go on later.

use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, ready};

use super::source::Scan;
use crate::catalog::{Collection, Index};
use crate::error::Result;
use crate::expr::{Meta, Reads};
use crate::plan::{Flow, Query, Rows};
use crate::store::View;
use crate::value::Doc;

/// What a run asks of the engine, which notes its reads for live queries, the profiler and `$indexStats`.
pub trait Database {
    fn collection<'a>(&'a self, view: &'a View, name: &'a str) -> LocalBoxFuture<'a, Result<Option<Rc<Collection>>>>;
    fn rows<'a>(&'a self, view: &'a View, collection: Rc<Collection>, query: Query)
    -> LocalBoxFuture<'a, Result<Rows>>;
    fn note_examined(&self, rows: &mut Rows);
    /// How many queries have used an index, and since when.
    fn uses_of(&self, index: &Index) -> (u64, i64);
}

#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub view: &'a View,
    pub database: &'a dyn Database,
    /// Documents that have expired by now are left out.
    pub now: i64,
    /// How much of the stack the pipelines around this one may take, in stages.
    pub depth: usize,
    /// Through how many views this pipeline is being read.
    pub view_depth: usize,
}

/// A document passes through all stages of a view or `$unionWith` and of the pipelines around it in one chain of calls.
const MAX_DEPTH: usize = 1400;
const DEPTH_OF_A_RUN: usize = 30;

impl Env<'_> {
    fn inside(self, stages: usize) -> Result<Self> {
        let depth = self.depth + DEPTH_OF_A_RUN + stages;
        if self.depth > 0 && depth > MAX_DEPTH {
            crate::bail!(Overflow, "this pipeline and the views and pipelines that it reads are nested too deeply");
        }
        Ok(Env { depth, ..self })
    }
}

pub type Sink<'s> = &'s mut dyn FnMut(Doc) -> Result<Flow>;

/// For results that go on to further stages, which may read their scores and distances.
pub type MetaSink<'s> = &'s mut dyn FnMut(Doc, &Meta) -> Result<Flow>;

/// Resolves to whether the stage has nothing more to give for the input that it has had.
pub type Released<'a> = LocalBoxFuture<'a, Result<bool>>;

pub trait Stage {
    /// Takes a document. Even after [`Flow::Enough`] it has been taken.
    fn accept(&mut self, _doc: Doc, _meta: &Meta, _next: &mut Next) -> Result<Flow> {
        Ok(Flow::More)
    }

    /// Takes so many documents that need not be read. Only for a stage that asked for this when it was planned.
    fn accept_count(&mut self, _count: u64) -> Result<()> {
        Ok(())
    }

    /// Whether it has work left over that must be done before more input comes.
    fn has_pending(&self) -> bool {
        false
    }

    /// Whether it wants no more input, ever.
    fn is_satisfied(&self) -> bool {
        false
    }

    /// Passes on what is left over or, once the input has ended, what it has held back. Stops at a pause.
    fn drain(&mut self, _next: &mut Next) -> Result<bool> {
        Ok(true)
    }

    /// [`Stage::drain`] for a stage that reads storage.
    fn release<'a>(&'a mut self, _env: Env<'a>, mut next: Next<'a>, _input_ended: bool) -> Released<'a> {
        Box::pin(ready(self.drain(&mut next)))
    }

    /// The next call is for another batch, by when more documents may have expired.
    fn resume(&mut self) {}

    /// An estimate of the bytes that it holds, beyond what was compiled.
    fn memory(&self) -> usize {
        0
    }

    /// Whether it lost nothing if its last [`Stage::release`] failed for want of a page.
    fn can_retry(&self) -> bool {
        true
    }

    /// Turns what later stages read into what this one needs of its input.
    fn needs(&self, reads: &mut Reads) {
        reads.whole_document = true;
    }

    /// Whether a filter on this top-level field may as well come before it.
    fn preserves(&self, _name: &str) -> bool {
        false
    }

    /// Whether it copies whole documents, so that it pays to drop the fields that nobody reads first.
    fn copies(&self) -> bool {
        false
    }

    fn as_scan(&mut self) -> Option<&mut Scan> {
        None
    }
}

/// The rest of the pipeline, as one stage sees it.
pub struct Next<'a> {
    stages: &'a mut [Box<dyn Stage>],
    sink: MetaSink<'a>,
    view: &'a View,
}

impl Next<'_> {
    #[inline]
    pub fn push(&mut self, doc: Doc, meta: &Meta) -> Result<Flow> {
        match self.stages.split_first_mut() {
            Some((first, stages)) => first.accept(doc, meta, &mut Next { stages, sink: self.sink, view: self.view }),
            None => (self.sink)(doc, meta),
        }
    }

    pub fn push_count(&mut self, count: u64) -> Result<()> {
        self.stages.first_mut().map_or(Ok(()), |first| first.accept_count(count))
    }

    /// [`Next::push`] for a stage that gives many documents in a loop. Says whether it must pause.
    pub fn emit(&mut self, doc: Doc, meta: &Meta) -> Result<bool> {
        Ok(self.push(doc, meta)? == Flow::Enough || self.is_due(1 + doc.bytes().len() / 1024))
    }

    /// Counts work, and says whether to pause so that the event loop can turn.
    pub fn is_due(&self, steps: usize) -> bool {
        self.view.count_steps(steps)
    }

    pub fn view(&self) -> &View {
        self.view
    }
}

pub struct Run {
    stages: Vec<Box<dyn Stage>>,
    /// How many of the first stages have given all that is wanted of them.
    finished: usize,
    input_ended: bool,
}

impl Run {
    /// Unless it `has_source` as its first stage, documents come through [`Run::push`].
    pub(super) fn new(stages: Vec<Box<dyn Stage>>, has_source: bool) -> Run {
        Run { stages, finished: 0, input_ended: has_source }
    }

    pub(super) fn push(&mut self, doc: Doc, meta: &Meta, view: &View, sink: MetaSink) -> Result<Flow> {
        if self.input_ended { Ok(Flow::More) } else { Next { stages: &mut self.stages, sink, view }.push(doc, meta) }
    }

    pub(super) fn end_input(&mut self) {
        self.input_ended = true;
    }

    /// Call this between two batches of a cursor.
    pub fn resume(&mut self) {
        // A group that has given everything to a sort need not stay in memory while the cursor is open.
        self.stages.drain(..std::mem::take(&mut self.finished));
        self.stages.iter_mut().for_each(|stage| stage.resume());
    }

    pub fn memory(&self) -> usize {
        self.stages.iter().map(|stage| stage.memory()).sum()
    }

    /// Plans the reading of the collection, which otherwise waits for the first result.
    pub async fn plan(&mut self, env: Env<'_>) -> Result<()> {
        let Some(scan) = self.stages.first_mut().and_then(|first| first.as_scan()) else { return Ok(()) };
        Box::pin(scan.prepare(env.inside(0)?)).await
    }

    /// `None` before it is planned, and when there is no collection to read.
    pub fn rows(&mut self) -> Option<&Rows> {
        self.stages.first_mut()?.as_scan()?.rows()
    }

    /// Whether [`Run::each`] may be called again after it failed for want of a page.
    pub fn can_retry(&self) -> bool {
        self.stages.iter().all(|stage| stage.can_retry())
    }

    /// How many results are left.
    pub async fn count(&mut self, env: Env<'_>) -> Result<u64> {
        let mut count = 0;
        let mut tally = |_: Doc| {
            count += 1;
            Ok(Flow::More)
        };
        self.each(env, &mut tally).await?;
        Ok(count)
    }

    /// Gives results to `sink` until it has had enough. Says whether the results are known to have ended.
    pub fn each<'a>(&'a mut self, env: Env<'a>, sink: Sink<'a>) -> Released<'a> {
        Box::pin(async move { self.each_with_meta(env, &mut |doc, _| sink(doc)).await })
    }

    pub fn each_with_meta<'a>(&'a mut self, env: Env<'a>, sink: MetaSink<'a>) -> Released<'a> {
        Box::pin(async move {
            let (env, mut is_full) = (env.inside(self.stages.len())?, false);
            loop {
                if let Some(satisfied) = self.stages.iter().rposition(|stage| stage.is_satisfied()) {
                    (self.finished, self.input_ended) = (self.finished.max(satisfied + 1), true);
                }
                let live = &mut self.stages[self.finished..];
                let turn = match live.iter().rposition(|stage| stage.has_pending()) {
                    _ if live.is_empty() || is_full => return Ok(live.is_empty()),
                    None if !self.input_ended => return Ok(false),
                    pending => pending.unwrap_or(0),
                };
                let (current, stages) = live.split_at_mut(turn + 1);
                let mut sink = |doc: Doc, meta: &Meta| sink(doc, meta).inspect(|flow| is_full = *flow == Flow::Enough);
                let input_ended = self.input_ended && turn == 0;
                let next = Next { stages, sink: &mut sink, view: env.view };
                if current[turn].release(env, next, input_ended).await? && input_ended {
                    self.finished += 1;
                }
                env.view.pace(1).await?;
            }
        })
    }
}
