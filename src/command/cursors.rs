//! Cursors: results that leave a batch at a time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use rustc_hash::FxHashMap;

use super::call::Call;
use crate::error::Result;
use crate::plan::Flow;
use crate::store::View;
use crate::value::{Doc, DocBuf, Fields, MAX_DOCUMENT_BYTES, Writer};
use crate::{bail, error};

const FIRST_BATCH_DOCUMENTS: u64 = 101;

/// The binding layer decodes a batch in one go, and this much takes it under ten milliseconds.
const BATCH_BYTES: usize = 1 << 20;

pub trait Cursor {
    /// Adds documents until the batch has had enough. Says whether there are no more.
    /// Every call but the first may be given a later view than the one before.
    fn fill<'a>(&'a mut self, call: &'a Call, view: &'a View, batch: &'a mut Batch)
    -> LocalBoxFuture<'a, Result<bool>>;

    /// Whether it can go on in a new view after `fill` failed for want of a page or a connection.
    fn can_retry(&self) -> bool {
        false
    }
}

/// A reply whose array of documents is open.
pub struct Batch {
    out: Writer,
    room: u64,
    /// It ends with the document that takes it to this size.
    max_bytes: usize,
    is_empty: bool,
    /// Whether this batch or an earlier one passed over damage.
    is_partial: bool,
}

impl Batch {
    fn new(name: &str, room: u64) -> Batch {
        let mut out = Writer::reusing(Vec::with_capacity(1024));
        out.begin_doc("cursor").begin_array(name);
        Batch { out, room, max_bytes: BATCH_BYTES, is_empty: true, is_partial: false }
    }

    pub fn push(&mut self, doc: Doc) -> Result<Flow> {
        self.push_with(|out| {
            out.item(doc);
            Ok(())
        })
    }

    /// For a document that `write` adds as the next item of the array.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<Flow> {
        let before = self.out.size();
        write(&mut self.out)?;
        // The slack is for the item's tag and name.
        if self.out.size() - before > MAX_DOCUMENT_BYTES + 16 {
            bail!(BSONObjectTooLarge, "a result is over the limit of 16 MiB for one document");
        }
        (self.room, self.is_empty) = (self.room.saturating_sub(1), false);
        Ok(if self.room == 0 || self.out.size() >= self.max_bytes { Flow::Enough } else { Flow::More })
    }

    fn finish(mut self, id: i64, namespace: &str) -> Writer {
        self.out.end();
        if self.is_partial {
            self.out.field("partialResultsReturned", true);
        }
        self.out.field("id", id).field("ns", namespace).end();
        self.out
    }
}

pub struct Cursors {
    /// A cursor is taken out while it is in use.
    open: RefCell<FxHashMap<i64, Option<Box<dyn Cursor>>>>,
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

    fn keep(&self, cursor: Box<dyn Cursor>) -> i64 {
        self.last_id.set(self.last_id.get().checked_add(1).unwrap_or(1));
        self.open.borrow_mut().insert(self.last_id.get().into(), Some(cursor));
        self.last_id.get().into()
    }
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
    let id = if has_ended || batching.is_single { 0 } else { call.engine.cursors.keep(cursor) };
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
    let open = &call.engine.cursors.open;
    let taken =
        open.borrow_mut().get_mut(&id).ok_or_else(|| error!(CursorNotFound, "cursor id {id} not found"))?.take();
    let mut cursor = taken.ok_or_else(|| error!(IllegalOperation, "cursor id {id} is already in use"))?;
    let (keeps, outcome) = match cursor.fill(call, view, &mut batch).await {
        Ok(has_ended) => (!has_ended, Ok(())),
        // The documents so far must not be lost, and the next call will meet the fault again.
        Err(error) if error.is_storage_fault() && cursor.can_retry() => {
            (true, if batch.is_empty { Err(error) } else { Ok(()) })
        }
        Err(error) if error.is_passing() => (false, Err(error!(QueryPlanKilled, "the cursor was cut off: {error}"))),
        Err(error) => (false, Err(error)),
    };
    // It may have been killed meanwhile.
    let keeps = open.borrow_mut().remove(&id).is_some() && keeps;
    if keeps {
        open.borrow_mut().insert(id, Some(cursor));
    }
    outcome.map(|()| batch.finish(if keeps { id } else { 0 }, &call.namespace(collection)))
}

pub async fn kill_cursors(call: &Call<'_>, _: &View) -> Result<Writer> {
    let ids = call.allow(&["cursors"])?.need("cursors", Fields::array)?;
    let ids = ids.values().filter_map(|id| id.as_number()?.to_exact_i64());
    let (killed, unknown): (Vec<_>, _) = ids.partition(|id| call.engine.cursors.open.borrow_mut().remove(id).is_some());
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

    fn can_retry(&self) -> bool {
        self.cursor.can_retry()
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
}
