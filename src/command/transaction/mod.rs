//! Transactions. Each runs on a private draft of the revision that it started in, and holds no lock.
//!
//! Its commit is one write like any other, which makes the same changes on the newest state. If a document, unique
//! key or collection that it wrote has been changed by someone else, that write fails with `WriteConflict`.
//! One that keeps failing gets its turn by a [reservation](super::reservation).
//!
//! A [migration](super::migration) is a transaction too, but it has no rivals. So it runs on a staged draft, which
//! may be of any size, and its commit adopts that draft as it is.

mod apply;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use rustc_hash::FxHashMap;

use self::apply::apply;
use super::call::Call;
use super::dispatch::{Handler, Write};
use super::engine::Request;
use super::idle::{BASE_BYTES, Handle, Idle};
use super::{Engine, Reply, migration};
use crate::catalog::{Collection, Written};
use crate::error::{Code, Error, Result};
use crate::store::{Draft, Freshness, Pin, View};
use crate::value::{Doc, Fields, Writer};
use crate::{bail, error};

/// A transaction's changes stay in memory until it commits, as pages and as its write set.
const MAX_BYTES: usize = 256 << 20;

/// Commands that are made again from the documents that they changed. Any other write is run again as a command.
const DOCUMENT_WRITES: &[&str] = &["insert", "update", "delete", "batchWrite", "findAndModify", "deleteFile"];

/// A session's id and a transaction's number.
pub type Key = (Vec<u8>, i64);

enum Step {
    Documents(Vec<Written>),
    Command {
        write: Write,
        request: Request,
        now: i64,
        /// The collections that it names, as the transaction saw them just before.
        saw: Vec<(String, Option<Rc<Collection>>)>,
    },
}

#[derive(Default)]
struct Transaction {
    /// Taken out by the command that is running.
    draft: RefCell<Option<Draft>>,
    steps: RefCell<Vec<Step>>,
    step_bytes: Cell<usize>,
    /// Trees from this one on were made by the transaction.
    first_own_tree: Cell<u32>,
    /// The error that ended it.
    failure: RefCell<Option<Error>>,
    /// Resolves when the latest command has ended, so that commands run in the order of their calls.
    latest: RefCell<Option<oneshot::Receiver<()>>>,
    /// Keeps the pages of its snapshot.
    pin: Cell<Option<Rc<Pin>>>,
    /// The ids of the cursors that it has opened, which may show its writes.
    cursors: RefCell<Vec<i64>>,
    is_migration: bool,
    is_scoped: bool,
    /// On the monotonic clock.
    used_at: Cell<f64>,
}

#[derive(Default)]
pub struct Transactions(RefCell<FxHashMap<Key, Rc<Transaction>>>);

impl Transactions {
    pub fn clear(&self) {
        self.0.take();
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn idle(&self) -> Vec<Idle> {
        let describe = |(key, transaction): (&Key, &Rc<Transaction>)| Idle {
            handle: Handle::Transaction(key.clone()),
            used_at: transaction.used_at.get(),
            is_scoped: transaction.is_scoped,
            can_time_out: !transaction.is_scoped,
            // Closing a cursor costs its client less.
            was_continued: true,
            bytes: BASE_BYTES + transaction.step_bytes.get(),
            view: transaction.draft.borrow().as_ref().map(|draft| draft.view.clone()),
        };
        // Each command that is running or waiting holds a reference.
        self.0.borrow().iter().filter(|(_, transaction)| Rc::strong_count(transaction) == 1).map(describe).collect()
    }

    /// The collections that a `commitTransaction` will write, if they are known.
    pub fn written_by(&self, commit: Doc) -> Option<Vec<String>> {
        let transaction = self.0.borrow().get(&key(Fields::new(commit, "command")).ok()?)?.clone();
        (!transaction.is_migration).then(|| collections_in(&transaction.steps.borrow()))
    }
}

fn key(command: Fields) -> Result<Key> {
    Ok((command.need("lsid", Fields::doc)?.bytes().to_vec(), command.need("txnNumber", Fields::integer)?))
}

fn collections_in(steps: &[Step]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    let mut add = |name: &str| {
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    };
    for step in steps {
        match step {
            Step::Documents(all) => all.iter().for_each(|written| add(&written.collection.name)),
            Step::Command { saw, .. } => saw.iter().for_each(|(name, _)| add(name)),
        }
    }
    names
}

fn transient(error: Error) -> Error {
    error.with_label("TransientTransactionError")
}

fn not_open() -> Error {
    transient(error!(
        NoSuchTransaction,
        "the transaction is not open: it has ended, or was idle for 10 minutes, or unclosed sessions held too much \
         memory, or the engine was restarted"
    ))
}

impl Engine {
    /// Runs a command that has a `txnNumber`, `commitTransaction` and `abortTransaction` among them.
    pub(super) fn run_in_transaction(
        self: &Rc<Self>,
        handler: Handler,
        request: Request,
    ) -> Result<LocalBoxFuture<'static, Reply>> {
        let fields = Fields::new(request.command.as_doc(), "a command in a transaction");
        if fields.get("live").is_some() {
            bail!(
                OperationNotSupportedInTransaction,
                "a live query or tailable cursor cannot be part of a transaction"
            );
        }
        let (key, is_first, mut open) =
            (key(fields)?, fields.flag("startTransaction")?, self.transactions.0.borrow_mut());
        if is_first {
            let transaction = Transaction {
                latest: self.queue.barrier().into(),
                is_migration: fields.get("migrationClaim").is_some(),
                is_scoped: fields.flag("scopedTransaction")?,
                ..Transaction::default()
            };
            open.insert(key.clone(), Rc::new(transaction));
        }
        let (engine, transaction) = (self.clone(), open.get(&key).ok_or_else(not_open)?.clone());
        let (ended, has_ended) = oneshot::channel();
        let earlier = transaction.latest.replace(Some(has_ended));
        let running = self.running.borrow().clone();
        Ok(Box::pin(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let name = request.command.as_doc().first().map_or("", |first| first.name);
            let is_commit = name == "commitTransaction";
            let reply = match name {
                "abortTransaction" => Ok(Reply::success(Writer::new())),
                "commitTransaction" => engine.commit_transaction(&transaction, request).await,
                _ => return transaction.run(&engine, handler, request, is_first).await,
            };
            let reply = reply.unwrap_or_else(|error| Reply::failure(&error));
            if is_commit && reply.error_code().is_none() {
                // What they show is stored now, so they may go on.
                transaction.cursors.take();
            }
            engine.end_transaction(&key);
            transaction.failure.replace(Some(not_open()));
            drop((ended, running));
            reply
        }))
    }

    /// Forgets a transaction, which aborts it unless it was committed.
    pub(super) fn end_transaction(&self, key: &Key) {
        let transaction = self.transactions.0.borrow_mut().remove(key);
        transaction.inspect(|transaction| transaction.release(self));
    }

    async fn commit_transaction(self: &Rc<Self>, transaction: &Transaction, request: Request) -> Result<Reply> {
        transaction.check_alive()?;
        if !transaction.is_migration {
            // Its pages are not needed to make the changes again.
            transaction.draft.take();
            if transaction.steps.borrow().is_empty() {
                return Ok(Reply::success(Writer::new()));
            }
        }
        let durability = super::options::durability(Fields::new(request.command.as_doc(), "commitTransaction"))?;
        let reply = self.enqueue(|call, draft| Box::pin(apply(call, draft)), request, durability).await;
        // A commit that lost may have deleted the markers that lead a later collection to the staged pages.
        if let Some(staged) = transaction.draft.take()
            && reply.error_code().is_some_and(|code| code != Code::UnknownCommitResult)
        {
            self.store.discard(staged).await;
        }
        Ok(reply)
    }
}

impl Transaction {
    fn check_alive(&self) -> Result<()> {
        match &*self.failure.borrow() {
            Some(cause) => Err(transient(error!(NoSuchTransaction, "the transaction was aborted: {cause}"))),
            None => Ok(()),
        }
    }

    /// As on the server, any error ends the transaction, so that none of it is stored without the rest.
    async fn run(&self, engine: &Rc<Engine>, handler: Handler, request: Request, is_first: bool) -> Reply {
        if let Err(error) = self.check_alive() {
            return Reply::failure(&error);
        }
        let (reply, failure) = match self.attempt(engine, handler, request, is_first).await {
            Ok(reply) => {
                let first_error =
                    reply.body.as_doc().element("writeErrors").and_then(|errors| errors.children()?.first());
                let message = first_error.and_then(|error| error.children()?.get("errmsg")?.as_str());
                let failure = message.map(|message| Error::new(Code::NoSuchTransaction, message));
                (reply, failure)
            }
            Err(error) if error.is_passing() => {
                let error = transient(error!(SnapshotUnavailable, "the transaction's snapshot was lost: {error}"));
                (Reply::failure(&error), Some(error))
            }
            Err(error) => (Reply::failure(&error), Some(error)),
        };
        if self.failure.replace(failure).is_none() && self.check_alive().is_err() {
            self.release(engine);
        }
        self.used_at.set(engine.store.host().monotonic());
        engine.note_held(if is_first { BASE_BYTES } else { 0 });
        reply
    }

    fn release(&self, engine: &Engine) {
        self.draft.take();
        self.steps.take();
        self.step_bytes.take();
        self.pin.take();
        self.cursors.take().into_iter().for_each(|id| _ = engine.cursors.close(id));
    }

    /// Takes the snapshot.
    async fn begin(&self, engine: &Rc<Engine>, command: Fields<'_>) -> Result<Draft> {
        // Under a reservation, the delayed writes are waiting for this very transaction.
        if engine.queue.has_delays() && command.get("reservation").is_none() {
            engine.await_delayed_writes(None).await;
        }
        let snapshot = engine.store.view(Freshness::Latest).await?;
        self.pin.set(Some(engine.store.pin(&snapshot, self.is_scoped)));
        self.first_own_tree.set(snapshot.next_tree().0);
        engine.note_held(snapshot.dirty_bytes());
        if self.is_migration { migration::stage(command, snapshot).await } else { Ok(Draft::private(snapshot)) }
    }

    async fn attempt(&self, engine: &Rc<Engine>, handler: Handler, request: Request, is_first: bool) -> Result<Reply> {
        engine.store.breathe().await;
        let mut draft = match self.draft.take() {
            None if is_first => Box::pin(self.begin(engine, Fields::new(request.command.as_doc(), "command"))).await?,
            draft => draft.ok_or_else(not_open)?,
        };
        if !draft.is_of_same_database(&engine.store.last_known()) {
            bail!(StaleSnapshot, "storage was cleared");
        }
        request.limit(&mut draft.view)?;
        let mut call = Call::new(engine, request.command.as_doc(), &request.attachments);
        let (edits_before, dirty_before, mut saw) = (draft.edits(), draft.dirty_bytes(), Vec::new());
        let body = match handler {
            _ if self.is_migration => {
                request.watch(&call, Box::pin(migration::run(&call, handler, &mut draft))).await?
            }
            Handler::Read(read) => request.watch(&call, read(&call, &draft)).await?,
            Handler::Write(write) if DOCUMENT_WRITES.contains(&call.name) => {
                call.journal = Some(Rc::default());
                request.watch(&call, write(&call, &mut draft)).await?
            }
            Handler::Write(write) => {
                for name in named_collections(&call, &draft).await? {
                    saw.push((name.clone(), call.collection_or_view(&draft, &name).await?));
                }
                request.watch(&call, write(&call, &mut draft)).await?
            }
            Handler::Control(_) => return Err(not_allowed(call.name)),
        };
        let reply = Reply { attachments: call.reply_attachments.take(), ..Reply::success(body) };
        self.cursors.borrow_mut().extend(call.opened_cursor.get());
        let (journal, now) = (call.journal.map(|journal| journal.take()), call.context.now);
        let (step, bytes) = match (handler, journal) {
            (_, Some(written)) => {
                let size = |written: &Written| 128 + written.new.as_ref().map_or(0, |new| new.as_doc().bytes().len());
                let bytes = written.iter().map(size).sum();
                ((bytes > 0).then_some(Step::Documents(written)), bytes)
            }
            (Handler::Write(write), None) if draft.edits() != edits_before && !self.is_migration => {
                (Some(Step::Command { write, request, now, saw }), 0)
            }
            _ => (None, 0),
        };
        self.steps.borrow_mut().extend(step);
        self.step_bytes.set(self.step_bytes.get() + bytes);
        if self.step_bytes.get() > MAX_BYTES {
            bail!(TransactionTooLargeForCache, "a transaction may hold at most 256 MB of written documents; split it");
        }
        engine.note_held(bytes + draft.dirty_bytes().saturating_sub(dirty_before));
        self.draft.replace(Some(draft));
        Ok(reply)
    }
}

/// The collections that a command on whole collections may change.
async fn named_collections(call: &Call<'_>, view: &View) -> Result<Vec<String>> {
    Ok(match call.name {
        "aggregate" => bail!(OperationNotSupportedInTransaction, "$out and $merge cannot run in a transaction"),
        "dropDatabase" => {
            call.engine.catalog.all(view).await?.iter().map(|collection| collection.name.clone()).collect()
        }
        "renameCollection" => {
            let local = |field| Some(call.fields.get(field)?.as_str()?.strip_prefix(&call.namespace(""))?.to_owned());
            [call.name, "to"].into_iter().filter_map(local).collect()
        }
        "drop" | "collMod" | "dropIndexes" => vec![call.target()?.into()],
        "create" | "createIndexes" | "reIndex" | "putFilePart" | "abortUpload" | "dismissSync" => Vec::new(),
        other => return Err(not_allowed(other)),
    })
}

pub fn not_allowed(command: &str) -> Error {
    error!(OperationNotSupportedInTransaction, "{command} cannot run in a transaction")
}

/// `commitTransaction` and `abortTransaction` outside a transaction.
pub fn refuse_outside(call: &Call) -> Result<Writer> {
    bail!(InvalidOptions, "{} needs the lsid and txnNumber of a transaction", call.name)
}
