//! Change streams. A read needs no cursor, because the resume token that it is given says where it is.
//! [`super::streams`] only keeps the history from being trimmed past the streams that are open.

use super::call::{Call, where_equal};
use super::streams;
use crate::catalog::{CHUNK_DATA, history};
use crate::error::{Error, Result};
use crate::expr::Meta;
use crate::query::Filter;
use crate::store::{Draft, View};
use crate::update::Stage;
use crate::value::{Doc, DocBuf, Fields, Value, Writer};
use crate::{bail, error};

const FIELDS: &[&str] = &[
    "pipeline",
    "resumeAfter",
    "startAfter",
    "fullDocument",
    "fullDocumentBeforeChange",
    "showExpandedEvents",
    "collation",
    "batchSize",
    "stream",
];

const BATCH_BYTES: usize = 1 << 20;

/// Events that only `showExpandedEvents` shows.
const EXPANDED: &[&str] = &["create", "createIndexes", "dropIndexes", "modify"];

/// The place after an event.
#[derive(Clone, Copy)]
struct Token {
    history: u64,
    number: u64,
    phase: Phase,
}

/// An event that ends a stream is followed by an `invalidate`, which has the same number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Passed = 0,
    BeforeInvalidate = 1,
    Invalidated = 2,
}

impl Token {
    fn parse(token: Doc) -> Result<Token> {
        let read = || {
            let text = token.get("_data")?.as_str().filter(|text| text.len() == 33)?;
            let number = |range| u64::from_str_radix(text.get(range)?, 16).ok();
            let phases = [Phase::Passed, Phase::BeforeInvalidate, Phase::Invalidated];
            Some(Token {
                history: number(0..16)?,
                number: number(16..32)?,
                phase: *phases.get(number(32..33)? as usize)?,
            })
        };
        read().ok_or_else(|| error!(InvalidResumeToken, "{token} is not a resume token of satcheldb"))
    }

    fn to_doc(self) -> DocBuf {
        let text = format!("{:016X}{:016X}{}", self.history, self.number, self.phase as u8);
        DocBuf::build(|token| _ = token.field("_data", text.as_str()))
    }
}

enum Step {
    Match(Filter),
    Transform(Stage),
}

struct Stream<'a> {
    call: &'a Call<'a>,
    /// Empty for the whole database.
    collection: &'a str,
    steps: Vec<Step>,
    full_document: &'a str,
    document_before: &'a str,
    is_expanded: bool,
}

fn fatal(error: Error) -> Error {
    error.with_label("NonResumableChangeStreamError")
}

impl<'a> Stream<'a> {
    fn parse(call: &'a Call<'a>) -> Result<Stream<'a>> {
        let fields = call.allow(FIELDS)?;
        let collection =
            if fields.get(call.name).and_then(|one| one.as_number()).is_some() { "" } else { call.target()? };
        let (context, mut steps) = (call.context_for(fields, None)?, Vec::new());
        for stage in fields.docs("pipeline")?.unwrap_or_default() {
            steps.push(match stage.get("$match") {
                Some(Value::Doc(filter)) if stage.iter().count() == 1 => {
                    Step::Match(Filter::compile(filter, &context)?)
                }
                _ => Step::Transform(Stage::of_update(stage.into(), &context).map_err(|error| match error.code() {
                    crate::error::Code::InvalidOptions => {
                        error!(IllegalOperation, "a change stream cannot run {stage}")
                    }
                    _ => error,
                })?),
            });
        }
        Ok(Stream {
            call,
            collection,
            steps,
            full_document: fields
                .word("fullDocument", &["default", "updateLookup", "whenAvailable", "required"])?
                .unwrap_or("default"),
            document_before: fields
                .word("fullDocumentBeforeChange", &["off", "whenAvailable", "required"])?
                .unwrap_or("off"),
            is_expanded: fields.flag("showExpandedEvents")?,
        })
    }

    /// Where the command says to start, or else the present.
    async fn place(&self, view: &View) -> Result<Token> {
        let lost = || fatal(error!(ChangeStreamHistoryLost, "the changes since this resume token are no longer kept"));
        let history = history::id(view).await?.ok_or_else(lost)?;
        let token = match (self.call.fields.doc("resumeAfter")?, self.call.fields.doc("startAfter")?) {
            (None, None) => return Ok(Token { history, number: history::latest(view), phase: Phase::Passed }),
            (Some(_), Some(_)) => bail!(Location(50865), "give either resumeAfter or startAfter"),
            (Some(token), None) if Token::parse(token)?.phase == Phase::Invalidated => {
                bail!(InvalidResumeToken, "a stream cannot resume after an invalidate event; use startAfter")
            }
            (Some(token), None) | (None, Some(token)) => Token::parse(token)?,
        };
        let is_covered = history::kept_since(view, self.collection).await?.is_some_and(|since| since <= token.number);
        let is_kept = token.history == history && is_covered && history::after(view, token.number).is_some();
        if is_kept { Ok(token) } else { Err(lost()) }
    }

    fn concerns(&self, event: Fields, operation: &str) -> bool {
        let names_ours = |field| event.get(field).and_then(|name| name.as_str()) == Some(self.collection);
        !operation.is_empty()
            && (self.is_expanded || !EXPANDED.contains(&operation))
            && (self.collection.is_empty() || names_ours("coll") || names_ours("to"))
    }

    fn is_ended_by(&self, operation: &str) -> bool {
        if self.collection.is_empty() { operation == "dropDatabase" } else { matches!(operation, "drop" | "rename") }
    }

    /// A stored event, as MongoDB shows it.
    async fn present(&self, view: &View, token: Token, event: Fields<'_>, operation: &str) -> Result<DocBuf> {
        let (mut out, time) = (Writer::new(), event.get("wallTime").unwrap_or(Value::Null));
        let seconds = if let Value::Date(millis) = time { millis as u64 / 1000 } else { 0 };
        out.field("_id", token.to_doc().as_doc()).field("operationType", operation);
        out.field("clusterTime", Value::Timestamp(seconds << 32 | u64::from(token.number as u32)))
            .field("wallTime", time);
        if operation == "invalidate" {
            return Ok(out.finish());
        }
        let namespace = |out: &mut Writer, field, collection: Option<Value>| {
            out.begin_doc(field).field("db", self.call.engine.name.as_str());
            collection.into_iter().for_each(|name| _ = out.field("coll", name));
            out.end();
        };
        namespace(&mut out, "ns", event.get("coll"));
        for element in event.doc {
            match element.name {
                "documentKey" => _ = out.element(element),
                "collectionUUID" | "nsType" if self.is_expanded => _ = out.element(element),
                "operationDescription" if self.is_expanded => {
                    out.begin_doc(element.name).extend(element.children().unwrap_or(Doc::EMPTY));
                    event.get("to").into_iter().for_each(|to| namespace(&mut out, "to", Some(to)));
                    out.end();
                }
                "to" => namespace(&mut out, "to", Some(element.value())),
                "updateDescription" => {
                    let parts = element.children().into_iter().flatten();
                    out.begin_doc(element.name);
                    parts
                        .filter(|part| self.is_expanded || part.name != "disambiguatedPaths")
                        .for_each(|part| _ = out.element(part));
                    out.end();
                }
                _ => {}
            }
        }
        match (operation, self.full_document) {
            // The history leaves out a GridFS chunk's data, which would crowd out everything else.
            ("insert", _) if is_chunk_without_data(event) => {
                let whole = self.look_up(view, event).await?;
                out.field(
                    "fullDocument",
                    whole.as_ref().map_or(event.need("fullDocument", Fields::doc)?, DocBuf::as_doc),
                );
            }
            ("insert" | "replace", _) => add_image(&mut out, event, "fullDocument", "required")?,
            ("update", "updateLookup") => {
                let current = self.look_up(view, event).await?;
                out.field("fullDocument", current.as_ref().map_or(Value::Null, |doc| doc.as_doc().into()));
            }
            ("update", mode) => add_image(&mut out, event, "fullDocument", mode)?,
            _ => {}
        }
        if matches!(operation, "update" | "replace" | "delete") {
            add_image(&mut out, event, "fullDocumentBeforeChange", self.document_before)?;
        }
        Ok(out.finish())
    }

    /// The document as it is now.
    async fn look_up(&self, view: &View, event: Fields<'_>) -> Result<Option<DocBuf>> {
        let collection = self.call.engine.catalog.get(view, event.need("coll", Fields::string)?).await?;
        let collection =
            collection.filter(|now| event.get("collectionUUID").is_some_and(|then| then.is_identical(&now.uuid())));
        let Some(collection) = collection else { return Ok(None) };
        let context = self.call.context_for(Fields::new(Doc::EMPTY, ""), Some(&collection))?;
        let id = event.need("documentKey", Fields::doc)?.get("_id").unwrap_or(Value::Null);
        self.call.first(view, collection, where_equal(&context, "_id", id)?).await
    }

    /// Adds an event to the reply, if the pipeline lets it through. Says whether it did.
    fn emit(&self, mut event: DocBuf, token: Token, reply: &mut Writer) -> Result<bool> {
        for step in &self.steps {
            match step {
                Step::Match(filter) if filter.matches(event.as_doc())? => {}
                Step::Match(_) => return Ok(false),
                Step::Transform(stage) => event = stage.apply(event.as_doc(), &Meta::NONE, Writer::new())?,
            }
        }
        if event.as_doc().get("_id").and_then(|id| id.as_doc()) != Some(token.to_doc().as_doc()) {
            return Err(fatal(error!(
                ChangeStreamFatalError,
                "a change stream's pipeline must keep _id, the resume token"
            )));
        }
        reply.item(event.as_doc());
        Ok(true)
    }
}

fn is_chunk_without_data(event: Fields) -> bool {
    let data = event.get("fullDocument").and_then(|doc| doc.as_doc()?.get(CHUNK_DATA));
    matches!((event.get("coll"), data), (Some(Value::String(name)), Some(Value::Binary { bytes: [], .. })) if name.ends_with(".chunks"))
}

fn add_image(out: &mut Writer, event: Fields, name: &str, mode: &str) -> Result<()> {
    match (event.get(name), mode) {
        (_, "default" | "off") => {}
        (None, "required") => bail!(NoMatchingDocument, "{name} was not kept; enable changeStreamPreAndPostImages"),
        (image, _) => _ = out.field(name, image.unwrap_or(Value::Null)),
    }
    Ok(())
}

/// Makes sure that the changes are kept from now on, and replies with the token to read from.
pub async fn start_watch(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let (stream, mut reply) = (Stream::parse(call)?, Writer::new());
    // This fails for a view, which has no changes of its own.
    call.collection(draft, stream.collection).await?;
    history::keep(draft, stream.collection).await?;
    reply.field("resumeToken", stream.place(draft).await?.to_doc().as_doc());
    Ok(reply)
}

pub async fn forget_changes(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    call.allow(&[])?;
    history::forget(draft).await.map(|()| Writer::new())
}

/// Replies with the next events, the token to go on from, and whether the stream is now `current` or has `ended`.
pub async fn read_changes(call: &Call<'_>, view: &View) -> Result<Writer> {
    let (stream, mut reply) = (Stream::parse(call)?, Writer::new());
    let mut token = stream.place(view).await?;
    let mut room = call.fields.count("batchSize")?.filter(|size| *size > 0).unwrap_or(u64::MAX);
    let mut scan = history::after(view, token.number - u64::from(token.phase == Phase::BeforeInvalidate));
    let mut is_invalidated = false;
    reply.begin_array("events");
    'events: while let Some(scan) = &mut scan
        && let Some(run) = scan.next(view).await?
    {
        for (key, event) in run.entries() {
            let event = Fields::new(Doc::trusted(event), "an event");
            let mut operation = event.string("operationType")?.unwrap_or_default();
            is_invalidated = token.phase == Phase::BeforeInvalidate;
            let shows = stream.concerns(event, operation);
            token.number = key.first_chunk().map_or(0, |number| u64::from_be_bytes(*number));
            (operation, token.phase) = match shows && stream.is_ended_by(operation) {
                _ if is_invalidated => ("invalidate", Phase::Invalidated),
                true => (operation, Phase::BeforeInvalidate),
                false => (operation, Phase::Passed),
            };
            if shows && stream.emit(stream.present(view, token, event, operation).await?, token, &mut reply)? {
                room -= 1;
            }
            if room == 0 || reply.size() > BATCH_BYTES || token.phase != Phase::Passed {
                break 'events;
            }
            view.pace(4).await?;
        }
    }
    if let Some(id) = call.fields.integer("stream")? {
        // The event that ends a stream is read a second time, for its `invalidate`.
        streams::note_position(call, id, token.number.saturating_sub(1));
    }
    let is_current = token.number == history::latest(view) && token.phase != Phase::BeforeInvalidate;
    reply
        .end()
        .field("resumeToken", token.to_doc().as_doc())
        .field("current", is_current)
        .field("ended", is_invalidated);
    Ok(reply)
}
