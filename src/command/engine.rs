//! One open database.

use std::cell::Cell;
use std::future::ready;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use super::call::Call;
use super::cursors::Cursors;
use super::dispatch::{self, Handler, Read};
use super::expiry::ExpiryTimer;
use super::profile::Profiler;
use super::queue::Queue;
use super::{Options, Reply, options};
use crate::catalog::Catalog;
use crate::error::{Code, Result};
use crate::host::Host;
use crate::store::{Backend, Blob, Event, Sharing, Store};
use crate::value::{Doc, DocBuf, ObjectIds};
use crate::{bail, error};

/// How often a command is run again after losing its connection, or its pages to another tab's checkpoint.
pub(super) const MAX_RESTARTS: u32 = 4;

pub struct Engine {
    pub(super) name: String,
    pub(super) store: Rc<Store>,
    pub(super) catalog: Catalog,
    pub(super) object_ids: ObjectIds,
    pub(super) cursors: Cursors,
    pub(super) queue: Queue,
    pub(super) expiry: ExpiryTimer,
    pub(super) profiler: Profiler,
    pub(super) is_closed: Cell<bool>,
    reads_running: Cell<usize>,
}

/// A command whose BSON has been checked.
pub(super) struct Request {
    pub command: DocBuf,
    pub attachments: Vec<Rc<dyn Blob>>,
    /// On the monotonic clock, from `maxTimeMS`.
    pub deadline: Option<f64>,
}

impl Engine {
    /// Touches no storage until the first command.
    pub fn new(options: Options, host: Rc<dyn Host>, backend: Rc<dyn Backend>, sharing: Sharing) -> Rc<Engine> {
        Rc::new(Engine {
            name: options.name,
            object_ids: ObjectIds::new(&*host),
            profiler: Profiler::new(host.now()),
            store: Store::new(host, backend, sharing, options.cache_bytes),
            catalog: Catalog::default(),
            cursors: Cursors::default(),
            queue: Queue::default(),
            expiry: ExpiryTimer::default(),
            is_closed: Cell::new(false),
            reads_running: Cell::new(0),
        })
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
        let fields = crate::value::Fields::new(doc, "command");
        let limit = fields.count("maxTimeMS")?.filter(|millis| *millis > 0);
        let deadline = limit.map(|millis| self.store.host().monotonic() + millis as f64);
        let request = |command| Request { command: DocBuf::trusted(command), attachments, deadline };
        Ok(match handler {
            Handler::Write(write) => {
                let durability = options::durability(fields)?;
                self.enqueue(write, request(command), durability)
            }
            Handler::Read(read) => {
                let (engine, request, earlier_writes) = (self.clone(), request(command), self.queue.barrier());
                self.reads_running.set(self.reads_running.get() + 1);
                Box::pin(async move {
                    if let Some(earlier_writes) = earlier_writes {
                        let _ = earlier_writes.await;
                    }
                    let reply = engine.read(read, &request).await;
                    engine.reads_running.set(engine.reads_running.get() - 1);
                    reply.unwrap_or_else(|error| Reply::failure(&error))
                })
            }
        })
    }

    async fn read(self: &Rc<Self>, read: Read, request: &Request) -> Result<Reply> {
        self.store.breathe().await;
        let started = self.profiler.start(&**self.store.host());
        for _ in 0..MAX_RESTARTS {
            let mut call = Call::new(self, request.command.as_doc(), &request.attachments);
            let mut view = self.store.view(options::freshness(call.fields)?).await?;
            self.watch_expiry();
            // Waiting for storage takes time, in which documents may have expired.
            (call.context.now, view.deadline) = (self.store.host().now(), request.deadline);
            let error = match read(&call, &view).await {
                Ok(body) => {
                    self.profile(&call, started);
                    return Ok(Reply { attachments: call.reply_attachments.take(), ..Reply::success(body) });
                }
                Err(error) => error,
            };
            let revision = view.revision();
            drop(view);
            Box::pin(self.store.diagnose(error, revision)).await?;
        }
        Err(error!(StorageFailure, "storage kept failing or changing during this read; try again"))
    }

    /// Refuses new commands, finishes those that were issued, and lets go of storage.
    pub fn close(self: &Rc<Self>) -> LocalBoxFuture<'static, ()> {
        self.is_closed.set(true);
        let (engine, written) = (self.clone(), self.finish_writing());
        Box::pin(async move {
            written.await;
            while engine.reads_running.get() > 0 {
                engine.store.host().next_task().await;
            }
            engine.expiry.stop();
            engine.cursors.clear();
            engine.store.close();
        })
    }
}

/// Whether an error ends the whole command, where others only fail one of its writes.
pub(super) fn is_fatal(error: &crate::error::Error) -> bool {
    error.is_storage_fault() || matches!(error.code(), Code::MaxTimeMSExpired | Code::Interrupted)
}
