//! Cursors: results that leave a batch at a time.
//!
//! A cursor keeps the view that it was opened on, so all its batches come from one snapshot whatever is written
//! meanwhile. Only a tailable cursor moves on to newer views. [`super::idle`] bounds what open cursors may hold.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::call::Call;
use super::idle::{BASE_BYTES, Handle, Idle};
use crate::error::{Code, Error, Result};
use crate::plan::Flow;
use crate::store::{Pin, View};
use crate::value::{Doc, DocBuf, Fields, MAX_DOCUMENT_BYTES, Writer};
use crate::{bail, error};

const FIRST_BATCH_DOCUMENTS: u64 = 101;

/// About how much larger a compiled filter or pipeline is than its BSON.
const COMPILED_GROWTH: usize = 8;

pub trait Cursor {
    /// Adds documents until the batch has had enough. Says whether there are no more.
    fn fill<'a>(&'a mut self, call: &'a Call, view: &'a View, batch: &'a mut Batch)
    -> LocalBoxFuture<'a, Result<bool>>;

    /// An estimate of the bytes that it holds between batches.
    fn memory(&self) -> usize;

    /// Whether it can go on after `fill` failed for want of a page or a connection.
    fn can_retry(&self) -> bool {
        false
    }

    /// Whether each batch is to be read from the newest view.
    fn is_tailable(&self) -> bool {
        false
    }
}

struct OpenCursor {
    cursor: Box<dyn Cursor>,
    /// `None` for a tailable cursor.
    snapshot: Option<(View, Rc<Pin>)>,
    /// Of all but what [`Cursor::memory`] counts.
    fixed_bytes: usize,
    used_at: f64,
    is_scoped: bool,
    can_time_out: bool,
    was_continued: bool,
}

impl OpenCursor {
    fn new(call: &Call, view: &View, cursor: Box<dyn Cursor>) -> Result<OpenCursor> {
        let is_scoped = call.fields.flag("scoped")?;
        Ok(OpenCursor {
            snapshot: (!cursor.is_tailable()).then(|| (view.clone(), call.engine.store.pin(view, is_scoped))),
            fixed_bytes: BASE_BYTES + COMPILED_GROWTH * call.fields.doc.bytes().len(),
            used_at: view.host().monotonic(),
            is_scoped,
            // A tailable cursor may wait for hours without a command, and keeps no pages meanwhile.
            can_time_out: !(is_scoped || cursor.is_tailable() || call.fields.flag("noCursorTimeout")?),
            was_continued: false,
            cursor,
        })
    }

    /// For a cursor that was begun by `next()`, and is now being read to its end.
    fn make_scoped(&mut self, call: &Call) {
        if let Some((view, pin)) = self.snapshot.as_mut().filter(|_| !self.is_scoped) {
            *pin = call.engine.store.pin(view, true);
        }
        (self.is_scoped, self.can_time_out) = (true, false);
    }

    fn memory(&self) -> usize {
        self.fixed_bytes + self.cursor.memory()
    }

    /// `newest` is the view that the command was given, with that command's limits.
    async fn fill(&mut self, call: &Call<'_>, newest: &View, batch: &mut Batch) -> Result<bool> {
        let Some((snapshot, _)) = &mut self.snapshot else { return self.cursor.fill(call, newest, batch).await };
        if !snapshot.is_of_same_database(newest) {
            bail!(QueryPlanKilled, "the database was cleared or deleted while a cursor was reading it");
        }
        (snapshot.deadline, snapshot.interrupt) = (newest.deadline, newest.interrupt.clone());
        self.cursor.fill(call, snapshot, batch).await.map_err(|error| match error.code() {
            Code::StaleSnapshot => error!(
                CursorNotFound,
                "the cursor was closed, because pages of its snapshot were deleted to free room; run the query again"
            ),
            _ => error,
        })
    }
}

pub struct Cursors {
    /// A cursor is taken out while it is in use.
    open: RefCell<FxHashMap<i64, Option<OpenCursor>>>,
    last_id: Cell<i32>,
}

impl Cursors {
    /// Ids start at random, so that a cursor of an engine that crashed is not taken for one of its successor's.
    pub fn new(random: u64) -> Cursors {
        Cursors { open: RefCell::default(), last_id: Cell::new((random >> 33) as i32) }
    }

    pub fn clear(&self) {
        self.open.take();
    }

    pub fn count(&self) -> usize {
        self.open.borrow().len()
    }

    /// Says whether it was open.
    pub fn close(&self, id: i64) -> bool {
        self.open.borrow_mut().remove(&id).is_some()
    }

    pub fn idle(&self) -> Vec<Idle> {
        let describe = |(id, open): (&i64, &Option<OpenCursor>)| {
            open.as_ref().map(|open| Idle {
                handle: Handle::Cursor(*id),
                used_at: open.used_at,
                is_scoped: open.is_scoped,
                can_time_out: open.can_time_out,
                was_continued: open.was_continued,
                bytes: open.memory(),
                view: open.snapshot.as_ref().map(|(view, _)| view.clone()),
            })
        };
        self.open.borrow().iter().filter_map(describe).collect()
    }

    fn take(&self, id: i64) -> Result<OpenCursor> {
        let taken = self.open.borrow_mut().get_mut(&id).ok_or_else(|| not_found(id))?.take();
        taken.ok_or_else(|| error!(IllegalOperation, "cursor id {id} is already in use"))
    }
}

fn not_found(id: i64) -> Error {
    error!(
        CursorNotFound,
        "cursor id {id} not found: it was closed, or idle for 10 minutes, or unclosed cursors held too much memory"
    )
}

/// Keeps a cursor for its later batches, and gives its id.
fn keep(call: &Call, view: &View, cursor: Box<dyn Cursor>) -> Result<i64> {
    let (cursors, open) = (&call.engine.cursors, OpenCursor::new(call, view, cursor)?);
    cursors.last_id.set(cursors.last_id.get().checked_add(1).unwrap_or(1));
    let id = cursors.last_id.get().into();
    // The snapshot's pages can have been counted already only if another cursor has the same pin.
    let is_new_snapshot = open.snapshot.as_ref().is_some_and(|(_, pin)| Rc::strong_count(pin) == 1);
    let bytes = open.memory() + if is_new_snapshot || call.is_in_transaction() { view.dirty_bytes() } else { 0 };
    cursors.open.borrow_mut().insert(id, Some(open));
    call.opened_cursor.set(Some(id));
    call.engine.note_held(bytes);
    Ok(id)
}

/// How large a first batch is, and whether it is the only one.
#[derive(Clone, Copy, Default)]
pub struct Batching {
    pub size: Option<u64>,
    pub is_single: bool,
}

impl Batching {
    /// From the `cursor: { batchSize }` of commands other than `find`.
    pub fn parse(command: Fields) -> Result<Batching> {
        let cursor = Fields::new(command.doc("cursor")?.unwrap_or(Doc::EMPTY), "cursor").allow(&[&["batchSize"]])?;
        Ok(Batching { size: cursor.count("batchSize")?, is_single: false })
    }
}

/// Replies with the first batch, and keeps the cursor if there may be more.
pub async fn first_batch(
    call: &Call<'_>,
    view: &View,
    collection: &str,
    mut cursor: Box<dyn Cursor>,
    batching: Batching,
) -> Result<Writer> {
    if call.fields.flag("allowPartialResults")? {
        cursor = Box::new(Partial { cursor, has_skipped: Rc::default() });
    }
    let mut batch = Batch::new("firstBatch", batching.size.unwrap_or(FIRST_BATCH_DOCUMENTS));
    if batching.is_single {
        // What does not fit is lost, so it takes as much as the server's.
        batch.max_bytes = MAX_DOCUMENT_BYTES;
    }
    let has_ended = batch.room > 0 && cursor.fill(call, view, &mut batch).await?;
    let id = if has_ended || batching.is_single { 0 } else { keep(call, view, cursor)? };
    Ok(batch.finish(id, &call.namespace(collection)))
}

/// The reply for a cursor that has one document.
pub fn only_document(call: &Call, collection: &str, doc: Doc) -> Result<Writer> {
    let mut batch = Batch::new("firstBatch", 1);
    batch.push(doc)?;
    Ok(batch.finish(0, &call.namespace(collection)))
}

pub async fn get_more(call: &Call<'_>, view: &View) -> Result<Writer> {
    let fields = call.allow(&["collection", "batchSize"])?;
    let (id, collection) = (fields.need("getMore", Fields::integer)?, fields.need("collection", Fields::string)?);
    let mut batch = Batch::new("nextBatch", fields.count("batchSize")?.filter(|size| *size > 0).unwrap_or(u64::MAX));
    let cursors = &call.engine.cursors;
    let mut open = cursors.take(id)?;
    let memory_before = open.memory();
    if fields.flag("scoped")? {
        open.make_scoped(call);
    }
    let (keeps, outcome) = match open.fill(call, view, &mut batch).await {
        Ok(has_ended) => (!has_ended, Ok(())),
        // The documents so far must not be lost, and the next call will meet the fault again.
        Err(error) if error.is_storage_fault() && open.cursor.can_retry() => {
            (true, if batch.is_empty { Err(error) } else { Ok(()) })
        }
        Err(error) if error.is_passing() => (false, Err(error!(QueryPlanKilled, "the cursor was cut off: {error}"))),
        Err(error) => (false, Err(error)),
    };
    // It may have been killed meanwhile.
    let keeps = cursors.close(id) && keeps;
    if keeps {
        (open.used_at, open.was_continued) = (view.host().monotonic(), true);
        let growth = open.memory().saturating_sub(memory_before);
        cursors.open.borrow_mut().insert(id, Some(open));
        call.engine.note_held(growth);
    }
    outcome.map(|()| batch.finish(if keeps { id } else { 0 }, &call.namespace(collection)))
}

pub async fn kill_cursors(call: &Call<'_>, _: &View) -> Result<Writer> {
    let ids = call.allow(&["cursors"])?.need("cursors", Fields::array)?;
    let ids = ids.values().filter_map(|id| id.as_number()?.to_exact_i64());
    let (killed, unknown): (Vec<_>, _) = ids.partition(|id| call.engine.cursors.close(*id));
    let mut reply = Writer::new();
    for (name, ids) in [("cursorsKilled", killed), ("cursorsNotFound", unknown)] {
        reply.begin_array(name);
        ids.into_iter().for_each(|id| _ = reply.item(id));
        reply.end();
    }
    Ok(reply)
}

/// `allowPartialResults`: a cursor that passes over damaged pages, and says that it did.
struct Partial {
    cursor: Box<dyn Cursor>,
    has_skipped: Rc<Cell<bool>>,
}

impl Cursor for Partial {
    fn fill<'a>(
        &'a mut self,
        call: &'a Call,
        view: &'a View,
        batch: &'a mut Batch,
    ) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async {
            let mut view = view.clone();
            view.skipped_damage = Some(self.has_skipped.clone());
            let has_ended = self.cursor.fill(call, &view, batch).await;
            batch.is_partial = self.has_skipped.get() || view.lost_revisions() > 0;
            has_ended
        })
    }

    fn memory(&self) -> usize {
        self.cursor.memory()
    }

    fn can_retry(&self) -> bool {
        self.cursor.can_retry()
    }

    fn is_tailable(&self) -> bool {
        self.cursor.is_tailable()
    }
}

/// A cursor over documents that are all at hand.
pub struct Listed(pub std::vec::IntoIter<DocBuf>);

impl Listed {
    pub fn boxed(documents: Vec<DocBuf>) -> Box<dyn Cursor> {
        Box::new(Listed(documents.into_iter()))
    }
}

impl Cursor for Listed {
    fn fill<'a>(&'a mut self, _: &'a Call, _: &'a View, batch: &'a mut Batch) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async {
            while let Some(doc) = self.0.next()
                && batch.push(doc.as_doc())? == Flow::More
            {}
            Ok(self.0.len() == 0)
        })
    }

    fn memory(&self) -> usize {
        self.0.as_slice().iter().map(|doc| doc.as_doc().bytes().len()).sum()
    }
}
