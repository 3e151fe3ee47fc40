//! `$lookup`. Its pipeline is compiled for each document, so that `let` variables are constants that can use an index.

use std::mem::take;

use super::foreign::{Foreign, Queue, equals_any};
use super::parse::{self, Place, collection_name};
use super::run::{Env, Next, Released, Stage};
use super::{Pipeline, Step, optimize, paths};
use crate::bail;
use crate::context::Context;
use crate::error::Result;
use crate::expr::numbering::Numbering;
use crate::expr::{
    Arena, ENTRY_OVERHEAD, Expr, Meta, Reads, check_size, check_variable_name, field_path, named, set_variable,
};
use crate::plan::Flow;
use crate::query::{Filter, distinct_values};
use crate::value::{Doc, DocBuf, Fields, Path, Value, Writer};

/// Results are remembered up to this size, since many documents usually join to the same few.
const MAX_REMEMBERED_BYTES: usize = 16 << 20;

pub struct Lookup {
    foreign: Foreign,
    /// `localField` and `foreignField`.
    fields: Option<(Path, Path)>,
    /// The foreign field whose value depends on the document.
    joined: Option<Path>,
    variables: Vec<(Box<str>, Expr)>,
    stages: Vec<DocBuf>,
    output: Path,
    context: Context,
    place: Place,
    is_random: bool,
    queue: Queue,
    remembered: Remembered,
    buffers: [Vec<u8>; 2],
}

#[derive(Default)]
struct Remembered {
    questions: Numbering,
    results: Vec<DocBuf>,
    bytes: usize,
}

impl Lookup {
    pub fn compile(spec: Value, context: &Context, place: Place) -> Result<Lookup> {
        let parts = named("$lookup", spec, "from? localField? foreignField? let? pipeline? as", &[9, 40415, 40414])?;
        let options = Fields::new(spec.as_doc().unwrap_or(Doc::EMPTY), "$lookup");
        let path = |name| options.string(name)?.map(field_path).transpose();
        let from = parts[0].map(|from| collection_name("$lookup", from, 9)).transpose()?;
        let fields = match (path("localField")?, path("foreignField")?, options.get("let"), parts[4]) {
            (Some(local), Some(foreign), None, _) | (Some(local), Some(foreign), _, Some(_)) => Some((local, foreign)),
            (None, None, _, Some(_)) => None,
            _ => bail!(
                FailedToParse,
                "$lookup needs localField with foreignField, or a pipeline; 'let' needs a pipeline"
            ),
        };
        let (mut variables, mut unknown) = (Vec::new(), context.clone());
        for variable in options.doc("let")?.unwrap_or(Doc::EMPTY) {
            check_variable_name(variable.name)?;
            variables.push((variable.name.into(), Expr::compile(variable.value(), context)?));
            set_variable(&mut unknown, variable.name, Some(Value::Null));
            unknown.defers_errors = true;
        }
        let stages = parts[4].map(|stages| parse::stage_list(stages, [14, 14])).transpose()?.unwrap_or_default();
        let place = place.inside(false)?;
        let trial = parse::pipeline(&stages, &unknown, place)?;
        if from.is_none() && !matches!(trial.steps.first(), Some(Step::Source(_))) {
            bail!(FailedToParse, "$lookup needs 'from', or a pipeline that starts with $documents");
        }
        Ok(Lookup {
            foreign: Foreign::new(from),
            joined: fields.as_ref().map(|(_, foreign)| foreign.clone()).or_else(|| field_equal_to_null(&trial)),
            is_random: optimize::without_source(trial).1.random,
            fields,
            variables,
            stages: stages.iter().map(|stage| stage.to_buf()).collect(),
            output: path("as")?.ok_or_else(|| options.missing("as"))?,
            context: context.clone(),
            place,
            queue: Queue::default(),
            remembered: Remembered::default(),
            buffers: Default::default(),
        })
    }

    /// All that the result depends on: the local values under an empty name, then the variables.
    fn question(&mut self, doc: Doc, meta: &Meta) -> Result<DocBuf> {
        let mut question = Writer::reusing(take(&mut self.buffers[0]));
        let start = question.begin_array("").size();
        if let Some((local, _)) = &self.fields {
            distinct_values(doc, local.parts(), &mut |value| _ = question.element(value));
            if question.size() == start {
                question.item(Value::Null);
            }
        }
        question.end();
        for (name, expr) in &self.variables {
            question.field(name, expr.evaluate(doc, meta, &Arena::new())?.unwrap_or(Value::Undefined));
        }
        Ok(question.finish())
    }

    fn pipeline(&self, question: Doc) -> Result<Pipeline> {
        let mut context = self.context.clone();
        question.iter().skip(1).for_each(|variable| set_variable(&mut context, variable.name, Some(variable.value())));
        let stages: Vec<Doc> = self.stages.iter().map(DocBuf::as_doc).collect();
        let mut pipeline = parse::pipeline(&stages, &context, self.place)?;
        if let (Some((_, foreign)), Some(Value::Array(values))) = (&self.fields, question.get("")) {
            let join = equals_any(foreign, values, &context)?;
            match pipeline.steps.first_mut() {
                Some(Step::Match(filter)) => *filter = Filter::all(vec![join, filter.clone()]),
                Some(Step::Source(_) | Step::IndexStats) => pipeline.steps.insert(1, Step::Match(join)),
                _ => pipeline.steps.insert(0, Step::Match(join)),
            }
        }
        Ok(pipeline)
    }

    /// Passes the document on if its result is remembered.
    fn answer(&mut self, doc: Doc, meta: &Meta, question: Doc, next: &mut Next) -> Result<Option<Flow>> {
        let Some(number) = self.remembered.questions.find_key(question.bytes()) else { return Ok(None) };
        let found = Value::Array(self.remembered.results[number].as_doc());
        let result = paths::with(doc, &self.output, Some(found), take(&mut self.buffers[1]))?;
        let must_pause = next.emit(result.as_doc(), meta)?;
        self.buffers[1] = result.into_bytes();
        Ok(Some(if must_pause { Flow::Enough } else { Flow::More }))
    }

    async fn search(&mut self, env: Env<'_>, question: Doc<'_>) -> Result<()> {
        let mut found = Writer::array();
        let mut collect = |doc: Doc| check_size(found.item(doc).size()).map(|()| Flow::More);
        let pipeline = self.pipeline(question)?;
        self.foreign.search(env, pipeline, self.joined.as_ref(), &mut collect).await?;
        if self.remembered.bytes > MAX_REMEMBERED_BYTES {
            self.remembered = Remembered::default();
        }
        self.remembered.bytes += question.bytes().len() + found.size() + 4 * ENTRY_OVERHEAD;
        self.remembered.questions.add_key(question.bytes());
        self.remembered.results.push(found.finish());
        env.view.pace(8).await
    }
}

/// With every variable null, the field that the pipeline's first `$expr` compares with a variable.
fn field_equal_to_null(pipeline: &Pipeline) -> Option<Path> {
    let Step::Match(filter) = pipeline.steps.first()? else { return None };
    filter.conjuncts().iter().find_map(|part| match part {
        Filter::Field(condition) if matches!(condition.equality(), Some(Value::Null)) => Some(condition.path.clone()),
        _ => None,
    })
}

impl Stage for Lookup {
    fn accept(&mut self, doc: Doc, meta: &Meta, next: &mut Next) -> Result<Flow> {
        if self.queue.0.is_empty() {
            let question = self.question(doc, meta)?;
            let flow = self.answer(doc, meta, question.as_doc(), next)?;
            self.buffers[0] = question.into_bytes();
            if let Some(flow) = flow {
                return Ok(flow);
            }
        }
        Ok(self.queue.push(doc, meta))
    }

    fn has_pending(&self) -> bool {
        !self.queue.0.is_empty()
    }

    fn release<'a>(&'a mut self, env: Env<'a>, mut next: Next<'a>, _: bool) -> Released<'a> {
        Box::pin(async move {
            // A document leaves the queue only once it is answered, so a missing page loses none.
            while let Some((doc, meta)) = self.queue.0.front().cloned() {
                let question = self.question(doc.as_doc(), &meta)?;
                if self.remembered.questions.find_key(question.as_doc().bytes()).is_none() {
                    self.search(env, question.as_doc()).await?;
                }
                self.queue.0.pop_front();
                let flow = self.answer(doc.as_doc(), &meta, question.as_doc(), &mut next)?;
                if self.is_random {
                    self.remembered = Remembered::default();
                }
                if flow == Some(Flow::Enough) {
                    break;
                }
            }
            Ok(self.queue.0.is_empty())
        })
    }

    fn resume(&mut self) {
        self.foreign.resume();
        self.remembered = Remembered::default();
    }

    fn memory(&self) -> usize {
        self.foreign.memory()
            + self.queue.memory()
            + self.remembered.bytes
            + self.buffers.iter().map(Vec::capacity).sum::<usize>()
    }

    fn needs(&self, reads: &mut Reads) {
        self.fields.iter().for_each(|(local, _)| reads.add_path(local.as_str()));
        self.variables.iter().for_each(|(_, expr)| reads.add(expr.reads()));
        reads.random |= self.is_random;
    }

    fn preserves(&self, name: &str) -> bool {
        !paths::starts_in(&self.output, name)
    }

    fn copies(&self) -> bool {
        true
    }
}
