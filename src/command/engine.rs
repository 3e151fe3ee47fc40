//! One open database.

use std::cell::{Cell, RefCell};
use std::future::ready;
use std::rc::{Rc, Weak};

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::call::Call;
use super::cursors::Cursors;
use super::dispatch::{self, Handler, Read, Running};
use super::expiry::ExpiryTimer;
use super::idle::Reaper;
use super::limits::Limits;
use super::live::{Live, Run};
use super::migration::{self, Versions};
use super::profile::Profiler;
use super::queue::Queue;
use super::streams::Streams;
use super::sync::Migrating;
use super::transaction::Transactions;
use super::{Options, Reply, options};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::host::Host;
use crate::store::{Backend, Blob, Event, Sharing, Store, View};
use crate::value::{Doc, DocBuf, Fields, ObjectIds, Timestamps, Value, Writer};
use crate::{bail, error};

/// How often a command is run again after losing its connection, or its pages to another tab's checkpoint.
pub(super) const MAX_RESTARTS: u32 = 4;

pub struct Engine {
    pub(super) name: String,
    /// Random.
    pub(super) id: i64,
    pub(super) store: Rc<Store>,
    pub(super) catalog: Catalog,
    pub(super) object_ids: ObjectIds,
    pub(super) timestamps: Timestamps,
    pub(super) cursors: Cursors,
    pub(super) streams: Streams,
    pub(super) reaper: Reaper,
    pub(super) queue: Queue,
    pub(super) expiry: ExpiryTimer,
    pub(super) profiler: Profiler,
    pub(super) is_closed: Cell<bool>,
    pub(super) transactions: Transactions,
    pub(super) live: Live,
    pub(super) versions: Versions,
    pub(super) migrating: Migrating,
    /// Each command outside the write queue holds a copy, so the last one to end tells `close`.
    pub(super) running: RefCell<Rc<Cell<Option<oneshot::Sender<()>>>>>,
    /// The commands that came with an `opId`, for `killOp`.
    interrupts: RefCell<Vec<(i64, Weak<Cell<bool>>)>>,
}

/// A command whose BSON has been checked.
pub(super) struct Request {
    pub command: DocBuf,
    pub attachments: Vec<Rc<dyn Blob>>,
    pub limits: Limits,
}

impl Request {
    /// A command of the engine's own.
    pub fn new(command: DocBuf) -> Request {
        Request { command, attachments: Vec::new(), limits: Limits::default() }
    }

    /// Makes work on `view` stop when this command must, and fails if that is already so.
    pub fn limit(&self, view: &mut View) -> Result<()> {
        if view.lost_revisions() > 0 && !self.bears_a_damaged_log() {
            bail!(
                DataCorruption,
                "stored data is damaged: {} of the latest commits cannot be read, and may have changed any collection; \
                 read the rest with allowPartialResults, or keep the rest with {{ repairDatabase: 1 }}",
                view.lost_revisions()
            );
        }
        self.limits.apply(view)
    }

    /// Runs a handler so that even its work on one document stops at the deadline.
    pub fn watch<'a>(&self, call: &'a Call, running: Running<'a>) -> impl Future<Output = Result<Writer>> + use<'a> {
        crate::pace::watched(&call.context.host, self.limits.deadline, running)
    }

    fn bears_a_damaged_log(&self) -> bool {
        let command = self.command.as_doc();
        let ways_out = ["repairDatabase", "ping", "listCollections", "listIndexes", "getMore", "killCursors"];
        command.first().is_some_and(|first| ways_out.contains(&first.name))
            || matches!(command.get("allowPartialResults"), Some(Value::Bool(true)))
    }
}

impl Engine {
    /// Touches no storage until the first command.
    pub fn new(options: Options, host: Rc<dyn Host>, backend: Rc<dyn Backend>, sharing: Sharing) -> Rc<Engine> {
        let engine = Rc::new(Engine {
            catalog: Catalog::new(&options.name),
            name: options.name,
            id: host.random() as i64,
            object_ids: ObjectIds::new(&*host),
            timestamps: Timestamps::default(),
            profiler: Profiler::new(host.now()),
            cursors: Cursors::new(host.random()),
            store: Store::new(host, backend, sharing, options.cache_bytes),
            streams: Streams::default(),
            reaper: Reaper::default(),
            queue: Queue::default(),
            expiry: ExpiryTimer::default(),
            is_closed: Cell::new(false),
            transactions: Transactions::default(),
            live: Live::default(),
            versions: Versions::default(),
            migrating: Migrating::default(),
            running: RefCell::default(),
            interrupts: RefCell::default(),
        });
        let weak = Rc::downgrade(&engine);
        engine.store.on_change(Box::new(move || {
            if let Some(engine) = weak.upgrade() {
                engine.check_live();
                engine.check_delayed();
            }
        }));
        let weak = Rc::downgrade(&engine);
        engine.store.on_damage(Box::new(move |tree, error| match weak.upgrade() {
            Some(engine) => engine.catalog.explain(tree, error),
            None => error,
        }));
        engine
    }

    /// Tells `listener`, in place of any earlier one, of faults in storage as the engine meets them.
    pub fn on_event(&self, listener: impl Fn(Event) + 'static) {
        self.store.on_event(Rc::new(listener));
    }

    /// Commands take their places at this call: a write runs after every earlier one, and a read sees them all.
    /// The future must be run to its end. That of a read whose pages are cached is ready when first polled.
    pub fn execute(
        self: &Rc<Self>,
        command: Vec<u8>,
        attachments: Vec<Rc<dyn Blob>>,
    ) -> LocalBoxFuture<'static, Reply> {
        self.start(command, attachments).unwrap_or_else(|error| Box::pin(ready(Reply::failure(&error))))
    }

    fn start(
        self: &Rc<Self>,
        command: Vec<u8>,
        attachments: Vec<Rc<dyn Blob>>,
    ) -> Result<LocalBoxFuture<'static, Reply>> {
        if self.is_closed.get() {
            bail!(ShutdownInProgress, "the database '{}' is closed", self.name);
        }
        let doc = Doc::checked(&command)?;
        let handler = dispatch::handler(doc)?;
        let fields = Fields::new(doc, "command");
        let limit = fields.count("maxTimeMS")?.filter(|millis| *millis > 0);
        let deadline = limit.map(|millis| self.store.host().monotonic() + millis as f64);
        let interrupt = fields.integer("opId")?.map(|id| self.register_operation(id));
        let request = |command| Request {
            command: DocBuf::trusted(command),
            attachments,
            limits: Limits { deadline, interrupt },
        };
        let live = fields.integer("live")?;
        match handler {
            _ if fields.get("txnNumber").is_some() => self.run_in_transaction(handler, request(command)),
            Handler::Control(control) => control(&Call::new(self, doc, &[])),
            Handler::Write(_) if live.is_some() => bail!(IllegalOperation, "a live query can only read"),
            Handler::Write(_) => {
                let durability = options::durability(fields)?;
                Ok(self.enqueue(|call, draft| Box::pin(migration::guarded(call, draft)), request(command), durability))
            }
            Handler::Read(read) => {
                let (engine, request, earlier_writes) = (self.clone(), request(command), self.queue.barrier());
                let (running, live) = (self.running.borrow().clone(), live.map(|id| self.live.run(id)));
                Ok(Box::pin(async move {
                    let reply = engine.read(read, &request, earlier_writes, live.as_ref()).await;
                    drop(running);
                    reply.unwrap_or_else(|error| {
                        live.iter().filter(|_| error.is_storage_fault()).for_each(|run| run.depend_on_everything());
                        Reply::failure(&error)
                    })
                }))
            }
        }
    }

    fn register_operation(&self, id: i64) -> Rc<Cell<bool>> {
        let (interrupt, mut interrupts) = (Rc::default(), self.interrupts.borrow_mut());
        if interrupts.len() == interrupts.capacity() {
            interrupts.retain(|(_, interrupt)| interrupt.strong_count() > 0);
        }
        interrupts.push((id, Rc::downgrade(&interrupt)));
        interrupt
    }

    async fn read(
        self: &Rc<Self>,
        read: Read,
        request: &Request,
        earlier_writes: Option<oneshot::Receiver<()>>,
        live: Option<&Rc<Run>>,
    ) -> Result<Reply> {
        if let Some(earlier_writes) = earlier_writes {
            request.limits.wait(&self.store, Box::pin(earlier_writes.map(drop))).await?;
        }
        if self.queue.has_delays() {
            let (engine, command) = (self.clone(), request.command.clone());
            let delayed = async move { engine.await_delayed_writes(Some(command.as_doc())).await };
            request.limits.wait(&self.store, Box::pin(delayed)).await?;
        }
        self.store.breathe().await;
        let _reading = self.store.reading();
        let (started, command) = (self.profiler.start(&**self.store.host()), request.command.as_doc());
        for _ in 0..MAX_RESTARTS {
            let freshness = options::freshness(Fields::new(command, "command"))?;
            let mut view = if request.limits.are_set() {
                let (store, running) = (self.store.clone(), self.running.borrow().clone());
                let view = async move { (store.view(freshness).await, running).0 };
                request.limits.wait(&self.store, Box::pin(view)).await??
            } else {
                self.store.view(freshness).await?
            };
            if !self.versions.has_looked() {
                // A fault here must not keep the data from being read.
                let _ = Box::pin(self.versions.look(&view)).await;
            }
            self.watch_expiry();
            // Made after the wait for storage, in which documents may have expired.
            let mut call = Call::new(self, command, &request.attachments);
            if let Some(run) = live {
                (view, call.live) = (run.pin(view, call.name), Some(run.clone()));
            }
            request.limit(&mut view)?;
            let error = match request.watch(&call, read(&call, &view)).await {
                Ok(body) => {
                    self.profile(&call, started);
                    return Ok(Reply { attachments: call.reply_attachments.take(), ..Reply::success(body) });
                }
                Err(error) => error,
            };
            drop(view);
            Box::pin(self.store.recover(error)).await?;
            live.iter().for_each(|run| run.unpin());
        }
        Err(error!(StorageFailure, "storage kept failing or changing during this read; try again"))
    }

    /// Refuses new commands, finishes those that were issued, and lets go of storage.
    pub fn close(self: &Rc<Self>) -> LocalBoxFuture<'static, ()> {
        self.is_closed.set(true);
        let (engine, (last_one, all_ended)) = (self.clone(), oneshot::channel());
        self.running.take().set(Some(last_one));
        Box::pin(async move {
            let _ = all_ended.await;
            engine.finish_writing().await;
            engine.live.clear();
            engine.transactions.clear();
            engine.expiry.stop();
            engine.cursors.clear();
            engine.streams.clear();
            engine.store.close();
        })
    }
}

/// Interrupts the commands that were given this `opId`. A write that is interrupted stores nothing.
pub(super) fn kill_operation(call: &Call) -> Result<Writer> {
    let id = call.allow(&["op"])?.need("op", Fields::integer)?;
    let interrupts = call.engine.interrupts.borrow();
    interrupts
        .iter()
        .filter(|(known, _)| *known == id)
        .filter_map(|(_, flag)| flag.upgrade())
        .for_each(|flag| flag.set(true));
    Ok(Writer::new())
}
