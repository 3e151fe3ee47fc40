//! Reservations, by which a transaction that keeps losing to other writes gets its turn.
//!
//! Transactions are optimistic, so a slow one can lose to quick writes for ever. After a few conflicts its client
//! therefore reserves the collections that it writes, and runs it again. The reservation is stored, so every tab sees
//! it in the very draft that it is about to commit, and delays its own writes to those collections.
//!
//! A reservation is a lease. The client renews it while the callback runs, so that of a frozen tab soon lapses. The
//! client also gives it up after a time limit, in case the callback is itself waiting for a delayed write. Safety
//! never depends on it: the commit still checks for conflicts.
//!
//! Calls on one collection keep their order. Whatever follows a delayed write and uses its collection waits for it.

use std::cell::RefCell;
use std::rc::Rc;

use futures_channel::oneshot;

use super::Engine;
use super::call::Call;
use crate::catalog::{Reservation, check_name};
use crate::error::Result;
use crate::store::{Draft, View};
use crate::value::{Doc, Fields, Value, Writer, is_among};

/// How long a frozen tab can delay the others.
const TERM_MILLIS: i64 = 1500;

/// The writes that change only the collection that they name.
const ON_ONE_COLLECTION: &str = "insert update delete batchWrite findAndModify create drop collMod createIndexes \
    dropIndexes reIndex compact startWatch";

/// The collections that a command may use.
#[derive(Clone)]
pub enum Targets {
    All,
    Only(Vec<String>),
}

impl Targets {
    fn overlap(&self, other: &Targets) -> bool {
        match (self, other) {
            (Targets::Only(ours), Targets::Only(theirs)) => ours.iter().any(|name| theirs.contains(name)),
            (Targets::Only(names), Targets::All) | (Targets::All, Targets::Only(names)) => !names.is_empty(),
            (Targets::All, Targets::All) => true,
        }
    }

    fn add(&mut self, other: &Targets) {
        match (&mut *self, other) {
            (Targets::Only(ours), Targets::Only(theirs)) => {
                let new: Vec<_> = theirs.iter().filter(|name| !ours.contains(name)).cloned().collect();
                ours.extend(new);
            }
            _ => *self = Targets::All,
        }
    }
}

/// Lasts from when a write is first delayed until it has been answered.
pub struct Delay {
    targets: Targets,
    /// Dropping a sender lets its read go.
    waiting_reads: RefCell<Vec<oneshot::Sender<()>>>,
}

impl Delay {
    fn end(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.waiting_reads.borrow_mut().push(sender);
        receiver
    }
}

/// Goes through writes in the order of their calls, and says which must wait.
pub struct Blocked {
    tokens: Vec<i64>,
    /// What is reserved, and what the writes that were delayed so far use.
    targets: Targets,
}

impl Blocked {
    /// `None` if nothing is reserved in `view`.
    pub async fn by_reservations(engine: &Engine, view: &View) -> Option<Blocked> {
        // If they cannot be read, the repair must still get through.
        let mut all = Reservation::all(view).await.ok()?;
        all.retain(|reservation| is_in_force(reservation, engine));
        let tokens = all.iter().map(|reservation| reservation.token).collect();
        let names: Vec<_> = all.into_iter().map(|reservation| reservation.collection).collect();
        (!names.is_empty()).then_some(Blocked { tokens, targets: Targets::Only(names) })
    }

    /// Says whether a write must wait, and then gives it a `delay` unless it has one.
    pub fn must_wait(&mut self, engine: &Engine, command: Doc, delay: &mut Option<Rc<Delay>>) -> bool {
        let token = Fields::new(command, "command").integer("reservation").ok().flatten();
        if token.is_some_and(|token| self.tokens.contains(&token)) {
            return false;
        }
        let targets = delay.as_ref().map_or_else(|| written_by(engine, command), |delay| delay.targets.clone());
        if !targets.overlap(&self.targets) {
            return false;
        }
        self.targets.add(&targets);
        delay.get_or_insert_with(|| Rc::new(Delay { targets, waiting_reads: RefCell::default() }));
        true
    }
}

fn is_in_force(reservation: &Reservation, engine: &Engine) -> bool {
    // One that seems to last longer than a term was made before the clock was set back.
    let is_current = (1..=TERM_MILLIS).contains(&reservation.until.saturating_sub(engine.store.host().now()));
    let has_owner = if reservation.engine == engine.id { !engine.is_closed.get() } else { engine.store.is_shared() };
    is_current && has_owner
}

fn names_in(list: Option<Value>) -> Vec<String> {
    let names = list.and_then(|list| list.as_array()).into_iter().flat_map(Doc::values);
    names.filter_map(|name| name.as_str().map(String::from)).collect()
}

fn written_by(engine: &Engine, command: Doc) -> Targets {
    match command.first().map(|first| (first.name, first.value())) {
        Some((command, Value::String(name))) if is_among(ON_ONE_COLLECTION, command) => {
            Targets::Only(vec![name.into()])
        }
        Some(("putFilePart" | "abortUpload" | "deleteFile", Value::String(bucket))) => {
            Targets::Only(vec![format!("{bucket}.files"), format!("{bucket}.chunks")])
        }
        Some(("reserveCollections", names)) => Targets::Only(names_in(Some(names))),
        Some(("commitTransaction", _)) => engine.transactions.written_by(command).map_or(Targets::All, Targets::Only),
        // The engine's own writes. If they waited, every later call would wait behind them.
        Some(("profile" | "deleteExpired", _)) => Targets::Only(Vec::new()),
        _ => Targets::All,
    }
}

async fn read_by(engine: &Engine, command: Doc<'_>) -> Targets {
    let joins = |stage: Value| {
        let name = stage.as_doc().and_then(Doc::first).map_or("", |first| first.name);
        is_among("$lookup $graphLookup $unionWith $facet", name)
    };
    match command.first().map(|first| (first.name, first.value())) {
        Some(("getMore" | "killCursors" | "ping" | "readChanges", _)) => Targets::Only(Vec::new()),
        Some(("find" | "count" | "distinct" | "search" | "aggregate", Value::String(name))) => {
            let stages = command.get("pipeline").and_then(|stages| stages.as_array()).unwrap_or(Doc::EMPTY);
            let found = engine.catalog.get(&engine.store.last_known(), name).await;
            let is_plain = found.is_ok_and(|found| found.is_none_or(|found| !found.is_view()));
            if is_plain && !stages.values().any(joins) { Targets::Only(vec![name.into()]) } else { Targets::All }
        }
        _ => Targets::All,
    }
}

impl Engine {
    /// Resolves once the delayed writes that a read must see have been answered. A transaction may read anything.
    pub(super) async fn await_delayed_writes(&self, read: Option<Doc<'_>>) {
        let targets = match read {
            Some(command) => read_by(self, command).await,
            None => Targets::All,
        };
        let delays = self.queue.delays().into_iter().filter(|delay| delay.targets.overlap(&targets));
        for end in delays.map(|delay| delay.end()).collect::<Vec<_>>() {
            let _ = end.await;
        }
    }
}

/// Makes these collections the ones that `reservation` holds, for a term from now. An empty list releases them all.
/// `reserved` is false if another reservation was stored in the same commit; a second try then waits for that to end.
pub async fn reserve(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let fields = call.allow(&[])?;
    let token = fields.need("reservation", Fields::integer)?;
    let names = names_in(Some(Value::Array(fields.need(call.name, Fields::array)?)));
    names.iter().try_for_each(|name| check_name(name))?;
    let mut is_free = true;
    for stored in Reservation::all(draft).await? {
        if stored.token == token || !is_in_force(&stored, call.engine) {
            stored.delete(draft).await?;
        } else if names.contains(&stored.collection) {
            is_free = false;
        }
    }
    let until = call.context.now + TERM_MILLIS;
    for collection in names.into_iter().filter(|_| is_free) {
        Reservation { collection, token, engine: call.engine.id, until }.save(draft).await?;
    }
    call.engine.queue.retry_delayed();
    let mut reply = Writer::new();
    reply.field("reserved", is_free);
    Ok(reply)
}
