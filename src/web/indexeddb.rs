//! The backend on IndexedDB: one object store, with binary keys.
//!
//! Requests are issued on the raw store and never awaited one by one. Only the end of a transaction is, because a
//! request that succeeded may still not be stored, and because a listener for each would cost more than the request.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use indexed_db_futures::Build;
use indexed_db_futures::database::Database;
use indexed_db_futures::error::{Error as IdbError, OpenDbError};
use indexed_db_futures::internals::SystemRepr;
use indexed_db_futures::transaction::{Transaction, TransactionDurability, TransactionMode, TransactionOptions};
use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{IdbFactory, IdbKeyRange, IdbObjectStore, IdbRequest};

use super::blob::{self, JsBlob};
use super::early_commit::EarlyCommit;
use super::held::Held;
use super::host::within;
use super::js::{Listener, first_of, global, object, property, text_of};
use super::reclaim::{Deleted, delete_nothing};
use crate::error::{Code, Error, Result};
use crate::store::{Backend, Batch, Durability, Key, Keyed, Outcome, Record};
use crate::{bail, error};

const NAME_PREFIX: &str = "satcheldb:";
const STORE: &str = "records";

/// No record has this key.
pub(super) const UNUSED_KEY: &[u8] = &[0];

const OPEN_TIMEOUT_SECONDS: u32 = 10;
const TRANSACTION_TIMEOUT_SECONDS: u32 = 30;

/// How often a write that does not fit is tried again after reclaiming room.
const RECLAIM_ROUNDS: usize = 3;

const DENIED: &str = "; this page or frame is not allowed to store data: give a sandboxed frame allow-same-origin, \
    allow site data, or use storage: 'memory'";

type Thrown<T> = std::result::Result<T, JsValue>;

pub fn qualified_name(name: &str) -> String {
    format!("{NAME_PREFIX}{name}")
}

pub struct IndexedDb {
    name: String,
    connection: RefCell<Option<Connection>>,
    /// Safari refuses Blobs in private windows, and sometimes in others.
    stores_blobs_as_bytes: Cell<bool>,
    early_commit: EarlyCommit,
    deleted: Deleted,
}

struct Connection {
    database: Database,
    is_open: Rc<Cell<bool>>,
    _listeners: [Listener; 2],
    _held: Held,
}

impl Connection {
    fn new(database: Database) -> Connection {
        let is_open = Rc::new(Cell::new(true));
        // The first means that storage was cleared or lost, the second that another tab is deleting the database.
        let listeners = ["close", "versionchange"].map(|event| {
            let (is_open, raw) = (is_open.clone(), database.as_sys().clone());
            let closed = move |_| {
                is_open.set(false);
                raw.close();
                super::tabs::tell_of_disconnection(&raw.name());
            };
            Listener::new(database.as_sys(), event, Box::new(closed))
        });
        Connection { _held: Held::new("connection", database.as_sys()), database, is_open, _listeners: listeners }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.database.as_sys().close();
    }
}

impl IndexedDb {
    pub fn new(name: &str) -> IndexedDb {
        IndexedDb {
            name: qualified_name(name),
            connection: RefCell::new(None),
            stores_blobs_as_bytes: Cell::new(false),
            early_commit: EarlyCommit::default(),
            deleted: Deleted::default(),
        }
    }

    async fn connect(&self) -> Result<()> {
        self.close();
        let mut connection = open(self.name.clone(), None).await?;
        // An upgrade that never ran, in a tab that trapped or in other code that opened our name, leaves no store.
        if connection.database.object_store_names().next().is_none() {
            let version = connection.database.version() + 1.0;
            drop(connection);
            connection = open(self.name.clone(), Some(version)).await?;
        }
        if !connection.database.object_store_names().eq([STORE]) {
            bail!(UnsupportedFormat, "a newer satcheldb, or something else, made this database; it was left untouched");
        }
        self.connection.replace(Some(connection));
        Ok(())
    }

    /// Runs one transaction, in which `issue` makes all the requests. `durability` is `None` for reading.
    /// `issue` says whether it may be committed at once, after which nothing waits for this tab.
    pub(super) async fn transact(
        &self,
        durability: Option<Durability>,
        issue: &mut dyn FnMut(&IdbObjectStore) -> Thrown<bool>,
    ) -> Result<Thrown<()>> {
        let database = self.connection.borrow().as_ref().map(|connection| connection.database.clone());
        let database = database.ok_or_else(|| error!(StorageDisconnected, "the connection to IndexedDB is closed"))?;
        let finished = async {
            let transaction = begin(&database, durability).map_err(thrown_by)?;
            let raw = transaction.as_sys().clone();
            let _held = Held::new("transaction", &raw);
            // A failed request is followed by an abort, and only the abort is final.
            raw.set_onerror(None);
            let ended = match issue(&raw.object_store(STORE)?)? {
                true => transaction.commit().await.map_err(thrown_by),
                false if first_of(&raw, ["complete", "abort"]).await == "complete" => Ok(()),
                false => Err(aborted()),
            };
            ended.map_err(|thrown| raw.error().map_or(thrown, Into::into))
        };
        // A write that has timed out may yet be stored, which is what a lost connection means too.
        let code = if durability.is_some() { Code::StorageDisconnected } else { Code::StorageFailure };
        within(TRANSACTION_TIMEOUT_SECONDS, finished).await.ok_or_else(|| timed_out(code, TRANSACTION_TIMEOUT_SECONDS))
    }

    async fn query(&self, issue: &dyn Fn(&IdbObjectStore) -> Thrown<Vec<IdbRequest>>) -> Result<Vec<JsValue>> {
        let mut requests = Vec::new();
        let finished =
            self.transact(None, &mut |store| issue(store).map(|issued| requests = issued).and(Ok(true))).await?;
        // Chromium fetches a large value from its file after the transaction has ended. Answers come in order.
        if let Some(last) = requests.last().filter(|last| finished.is_ok() && property(last, "readyState") != "done") {
            answer(last, TRANSACTION_TIMEOUT_SECONDS).await?;
        }
        let results = requests.iter().map(|request| match request.error()? {
            Some(error) => Err(error.into()),
            None => request.result(),
        });
        // A request's own error says more than that of the transaction which it brought down.
        let results = results.collect::<Thrown<Vec<_>>>().and_then(|results| finished.map(|()| results));
        results.map_err(|thrown| classify(&thrown, "read"))
    }

    async fn store(&self, mut batch: Batch) -> Result<Outcome> {
        let mut refusal = None;
        if !self.stores_blobs_as_bytes.get() {
            let has_blobs = batch.puts.iter().any(|(_, record)| matches!(record, Record::Blob(_)));
            match self.attempt_with_room(&batch).await? {
                Err(error) if has_blobs && error.code() != Code::QuotaExceeded => refusal = Some(error),
                outcome => return outcome,
            }
        }
        for (_, record) in &mut batch.puts {
            if let Record::Blob(blob) = record {
                *record = Record::Bytes(blob.read().await?);
            }
        }
        match (self.attempt_with_room(&batch).await?, refusal) {
            (outcome, None) => outcome,
            (Ok(Outcome::Won), Some(_)) => {
                self.stores_blobs_as_bytes.set(true);
                Ok(Outcome::Won)
            }
            (Err(full), _) if full.code() == Code::QuotaExceeded => Err(full),
            // The first attempt may have landed after all, which this has the store look up.
            (_, Some(error)) if error.code() == Code::StorageDisconnected => Err(error),
            (outcome, Some(_)) => outcome,
        }
    }

    async fn attempt_with_room(&self, batch: &Batch) -> Result<Result<Outcome>> {
        let mut rounds = 0;
        loop {
            let outcome = self.attempt(batch).await?;
            match &outcome {
                Ok(_) => self.deleted.note(&batch.deletes),
                // Firefox lifts the quota for the next transaction, if that only deletes.
                Err(error)
                    if error.code() == Code::QuotaExceeded
                        && rounds == 0
                        && batch.puts.is_empty()
                        && batch.fence.is_none() =>
                {
                    rounds += 1;
                    continue;
                }
                Err(error) if error.code() == Code::QuotaExceeded => {
                    let may_fit = delete_nothing(self).await
                        && (rounds == 0
                            || (rounds <= RECLAIM_ROUNDS && self.deleted.reclaim(self, batch, rounds).await));
                    if may_fit {
                        rounds += 1;
                        continue;
                    }
                }
                Err(_) => {}
            }
            return Ok(outcome);
        }
    }

    /// The inner error is IndexedDB's answer, and the outer one means that there was none.
    async fn attempt(&self, batch: &Batch) -> Result<Result<Outcome>> {
        let commits_early = self.early_commit.suits(batch, self).await?;
        let (mut rival, mut puts, mut adds) = (None, Vec::new(), Vec::new());
        let mut issue = |store: &IdbObjectStore| {
            // First, because WebKit never ends a transaction in which it refuses a Blob behind other requests.
            for (key, record) in &batch.puts {
                if let Record::Blob(blob) = record {
                    puts.push(store.put_with_key(&blob::to_js(&**blob), &copy(key))?);
                }
            }
            if let Some(fence) = &batch.fence {
                rival = Some(store.get_key(&key_range(&fence.vacant)?)?);
            }
            for range in &batch.deletes {
                store.delete(&key_range(range)?)?;
            }
            for (key, record) in &batch.puts {
                if let Record::Bytes(bytes) = record {
                    puts.push(store.put_with_key(&copy(bytes), &copy(key))?);
                }
            }
            // Last, so that whatever cuts this short cannot store a revision without its pages.
            for (key, bytes) in batch.fence.iter().flat_map(|fence| &fence.adds) {
                adds.push(store.add_with_key(&copy(bytes), &copy(key))?);
            }
            Ok(commits_early)
        };
        let finished = self.transact(Some(batch.durability), &mut issue).await?;
        // A browser that passed the trial may still ignore some other failure. Such a write must never be acknowledged.
        if finished.is_ok()
            && let Some(error) = puts.iter().find_map(|put| put.error().ok().flatten())
        {
            self.early_commit.rule_out();
            bail!(UnknownCommitResult, "the browser stored only part of a write: {}", classify(&error, "write"));
        }
        // An abort fails every request that was left, which says nothing about the cause.
        let mut refusals = adds.iter().filter_map(|add| add.error().ok().flatten());
        let refusal = refusals.find(|error| error.name() != "AbortError");
        let has_rival = rival.is_some_and(|rival| rival.result().is_ok_and(|key| !key.is_undefined()));
        Ok(match (refusal, finished) {
            (Some(error), _) if error.name() == "ConstraintError" => Ok(Outcome::Lost),
            (Some(error), _) => Err(classify(&error, "write")),
            (None, Err(thrown)) => Err(classify(&thrown, "write")),
            (None, Ok(())) => Ok(if has_rival { Outcome::Lost } else { Outcome::Won }),
        })
    }
}

impl Backend for IndexedDb {
    fn open(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.connect())
    }

    fn is_open(&self) -> bool {
        self.connection.borrow().as_ref().is_some_and(|connection| connection.is_open.get())
    }

    fn close(&self) {
        self.connection.take();
    }

    fn read(&self, keys: Vec<Key>) -> LocalBoxFuture<'_, Result<Vec<Option<Record>>>> {
        Box::pin(async move {
            let values = self.query(&|store| keys.iter().map(|key| store.get(&copy(key))).collect()).await?;
            let record = |value: JsValue| match value.dyn_ref::<Uint8Array>() {
                Some(bytes) => Some(Record::Bytes(bytes.to_vec())),
                None => value.is_instance_of::<web_sys::Blob>().then(|| Record::Blob(JsBlob::stored(value))),
            };
            Ok(values.into_iter().map(record).collect())
        })
    }

    fn scan(&self, range: Range<Key>) -> LocalBoxFuture<'_, Result<Vec<Keyed>>> {
        Box::pin(async move {
            let issue = |store: &IdbObjectStore| {
                let range = key_range(&range)?;
                Ok(vec![store.get_all_keys_with_key(&range)?, store.get_all_with_key(&range)?])
            };
            let lists = self.query(&issue).await?;
            let [keys, values] = [&lists[0], &lists[1]].map(|list| list.unchecked_ref::<Array>().iter());
            let record = |value: JsValue| value.dyn_ref().map(Uint8Array::to_vec).unwrap_or_default();
            Ok(keys.zip(values).map(|(key, value)| (Uint8Array::new(&key).to_vec(), record(value))).collect())
        })
    }

    fn write(&self, batch: Batch) -> LocalBoxFuture<'_, Result<Outcome>> {
        Box::pin(self.store(batch))
    }
}

/// Opens a version, or whichever there is.
async fn open(name: String, version: Option<f64>) -> Result<Connection> {
    let (answer, answered) = oneshot::channel();
    let request = Database::open(name)
        .with_on_upgrade_needed(|_, database| database.create_object_store(STORE).build().map(drop));
    // In a task of its own, so that a connection that comes after the timeout is still closed.
    let connected = async move {
        let request = match version {
            Some(version) => request.with_version(version).build()?,
            None => request.build()?,
        };
        let _held = Held::new("opening", request.as_sys());
        request.await.map(Connection::new)
    };
    wasm_bindgen_futures::spawn_local(async { drop(answer.send(connected.await)) });
    match within(OPEN_TIMEOUT_SECONDS, answered).await {
        Some(Ok(Ok(connection))) => Ok(connection),
        Some(Ok(Err(OpenDbError::Base(error)))) => Err(classify(&thrown_by(error), "open")),
        // The crate gives this for whatever `open` throws, which for our arguments can only be a refusal.
        Some(Ok(Err(OpenDbError::VersionZero))) => bail!(StorageFailure, "IndexedDB could not open{DENIED}"),
        Some(_) => bail!(StorageFailure, "there is no IndexedDB here; open with {{ storage: 'memory' }} to do without"),
        None => Err(timed_out(Code::StorageFailure, OPEN_TIMEOUT_SECONDS)),
    }
}

fn begin(database: &Database, durability: Option<Durability>) -> indexed_db_futures::Result<Transaction<'_>> {
    let (mode, durability) = match durability {
        None => (TransactionMode::Readonly, TransactionDurability::Default),
        Some(Durability::Relaxed) => (TransactionMode::Readwrite, TransactionDurability::Relaxed),
        Some(Durability::Strict) => (TransactionMode::Readwrite, TransactionDurability::Strict),
    };
    let mut options = TransactionOptions::new();
    options.set_durability(durability);
    database.transaction(STORE).with_mode(mode).with_options(options).build()
}

/// A view of wasm memory would be cloned with the whole of that memory.
pub(super) fn copy(bytes: &[u8]) -> JsValue {
    Uint8Array::from(bytes).into()
}

pub(super) fn key_range(range: &Range<Key>) -> Thrown<JsValue> {
    IdbKeyRange::bound_with_lower_open_and_upper_open(&copy(&range.start), &copy(&range.end), false, true)
        .map(Into::into)
}

/// Waits until a request has succeeded or failed.
async fn answer(request: &JsValue, seconds: u32) -> Result<()> {
    let answered = within(seconds, first_of(request, ["success", "error"])).await;
    answered.map(drop).ok_or_else(|| timed_out(Code::StorageFailure, seconds))
}

fn timed_out(code: Code, seconds: u32) -> Error {
    Error::new(
        code,
        format!("IndexedDB did not answer within {seconds} seconds; the browser or another tab may block it"),
    )
}

fn thrown_by(error: IdbError) -> JsValue {
    match error {
        IdbError::DomException(exception) => exception.into(),
        IdbError::Unknown(error) => error.into(),
        _ => aborted(),
    }
}

fn aborted() -> JsValue {
    object(&[("name", "AbortError".into()), ("message", "the transaction was aborted".into())]).into()
}

fn classify(thrown: &JsValue, action: &str) -> Error {
    let name = text_of(thrown, "name");
    let (code, advice) = match name.as_str() {
        "QuotaExceededError" => (Code::QuotaExceeded, "; delete data or free disk space"),
        "SecurityError" => (Code::StorageFailure, DENIED),
        "UnknownError" if action == "open" => (Code::StorageDisconnected, "; is another process using this profile?"),
        "UnknownError" | "InvalidStateError" | "AbortError" | "TimeoutError" => (Code::StorageDisconnected, ""),
        "NotReadableError" | "NotFoundError" | "DataError" if action == "read" => (Code::DataCorruption, ""),
        _ => (Code::StorageFailure, ""),
    };
    let cause = format!("{name}: {}", text_of(thrown, "message"));
    Error::new(code, format!("IndexedDB could not {action} ({}){advice}", cause.trim_end_matches([':', ' '])))
}

#[wasm_bindgen]
extern "C" {
    type Factory;

    #[wasm_bindgen(method, catch)]
    fn databases(this: &Factory) -> Thrown<Promise>;
}

pub async fn list_databases() -> Result<Vec<String>> {
    let listed = async { JsFuture::from(global("indexedDB").unchecked_ref::<Factory>().databases()?).await };
    let listed = within(OPEN_TIMEOUT_SECONDS, listed).await;
    let listed = listed.ok_or_else(|| timed_out(Code::StorageFailure, OPEN_TIMEOUT_SECONDS))?;
    let listed: Array = listed.map_err(|thrown| classify(&thrown, "list databases"))?.unchecked_into();
    Ok(listed.iter().filter_map(|info| Some(text_of(&info, "name").strip_prefix(NAME_PREFIX)?.to_owned())).collect())
}

pub(super) async fn create_and_delete(qualified_name: &str) -> Result<()> {
    open(qualified_name.into(), None).await?;
    delete(qualified_name).await
}

pub async fn delete_database(name: &str) -> Result<()> {
    delete(&qualified_name(name)).await
}

async fn delete(qualified_name: &str) -> Result<()> {
    let refused = |thrown: JsValue| classify(&thrown, "delete the database");
    let request = global("indexedDB").unchecked_ref::<IdbFactory>().delete_database(qualified_name);
    let request = request.map_err(refused)?;
    answer(&request, OPEN_TIMEOUT_SECONDS).await?;
    request.error().map_err(refused)?.map_or(Ok(()), |error| Err(refused(error.into())))
}
