//! All that JavaScript can call. Commands and replies cross as BSON.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::FutureExt;
use js_sys::{Array, Function, Map, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::blob::{self, JsBlob};
use super::crypto::WebSecret;
use super::disk::Disk;
use super::held;
use super::host::BrowserHost;
use super::indexeddb::{self, IndexedDb};
use super::tabs::BrowserTabs;
use crate::command::{self, Options, Reply, Storage};
use crate::error;
use crate::error::Result;
use crate::store::{Backend, Encryption, Event, MemoryBackend, Sharing};
use crate::value::Writer;

/// Readies a new instance, and gives what the binding layer must let go of if it traps.
#[wasm_bindgen]
pub fn prepare() -> Map {
    // A bare trap would say only "unreachable".
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
    held::all()
}

#[wasm_bindgen]
pub struct Engine {
    /// Bad options fail each command, as storage that cannot be opened does.
    engine: Result<Rc<command::Engine>>,
    encryption: Option<Rc<Encryption>>,
    /// The latest reply that came at once, for as long as JavaScript may be reading it.
    last_reply: RefCell<Vec<u8>>,
}

#[wasm_bindgen]
impl Engine {
    /// `secret` is a passphrase, a `CryptoKey` or `undefined`. `disk` is for a database in files.
    /// `report` gets each fault as a failed reply.
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, options: &[u8], secret: JsValue, report: Function, disk: Option<Disk>) -> Engine {
        let mut encryption = None;
        let engine = Options::parse(name, options).map(|options| {
            let report = Rc::new(move |error| {
                let _ = report.call1(&JsValue::UNDEFINED, &Uint8Array::from(&reply_bytes(Err(error))[..]));
            });
            let (backend, sharing): (Rc<dyn Backend>, _) = match (options.storage, disk) {
                (_, Some(disk)) => {
                    disk.report_damage(report.clone());
                    (Rc::new(disk), Sharing::Sole)
                }
                (Storage::Memory, _) => (Rc::new(MemoryBackend::default()), Sharing::Sole),
                _ => {
                    let tabs = BrowserTabs::new(indexeddb::qualified_name(name));
                    (Rc::new(IndexedDb::new(name)), Sharing::With(Rc::new(tabs)))
                }
            };
            let secret = (!secret.is_undefined()).then(|| WebSecret::shared(secret));
            let backend = encryption.insert(Rc::new(Encryption::new(backend, secret))).clone();
            let engine = command::Engine::new(options, BrowserHost::shared(), backend, sharing);
            engine.on_outdated_write(report.clone());
            engine.on_event(move |event: Event| report(event.error));
            engine
        });
        Engine { engine, encryption, last_reply: RefCell::default() }
    }

    /// Changes the secret or, given `undefined`, checks that it is still in force. Storage must be connected.
    #[wasm_bindgen(js_name = useSecret, unchecked_return_type = "Promise<Uint8Array>")]
    pub fn use_secret(&self, new: JsValue) -> Promise {
        let encryption = self.encryption.clone();
        promise_of(Box::pin(async move {
            let outcome = match encryption {
                Some(encryption) if new.is_undefined() => encryption.check_secret().await,
                Some(encryption) => encryption.change_secret(WebSecret::shared(new)).await,
                None => Err(error!(IllegalOperation, "the database is not open")),
            };
            reply_bytes(outcome.map(|()| Writer::new()))
        }))
    }

    /// A reply that comes at once is a view of wasm memory, valid until the next call.
    /// `attachments` carries file contents in, and is filled with those that come out.
    #[wasm_bindgen(unchecked_return_type = "Uint8Array | Promise<Uint8Array>")]
    pub fn execute(
        &self,
        command: Vec<u8>,
        #[wasm_bindgen(unchecked_optional_param_type = "(Blob | Uint8Array)[]")] attachments: Option<Array>,
    ) -> JsValue {
        let blobs = attachments.iter().flat_map(Array::iter).map(|blob| JsBlob::shared(blob::own_copy(&blob)));
        let mut reply = match &self.engine {
            Ok(engine) => engine.execute(command, blobs.collect()),
            Err(error) => Box::pin(std::future::ready(Reply::failure(error))),
        };
        let detach = move |reply: Reply| {
            if let Some(attachments) = &attachments {
                attachments.set_length(0);
                for blob in &reply.attachments {
                    attachments.push(&blob::to_js(&**blob));
                }
            }
            reply.body.into_bytes()
        };
        let Some(reply) = (&mut reply).now_or_never() else {
            return promise_of(Box::pin(reply.map(detach))).into();
        };
        let mut last_reply = self.last_reply.borrow_mut();
        *last_reply = detach(reply);
        // SAFETY: the buffer lives until the next call, and nothing allocates between here and the caller.
        unsafe { Uint8Array::view(&last_reply) }.into()
    }

    /// Finishes the writes that were issued, and lets go of storage.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn close(&self) -> Promise {
        let closed = self.engine.as_ref().ok().map(command::Engine::close);
        future_to_promise(async {
            if let Some(closed) = closed {
                closed.await;
            }
            Ok(JsValue::UNDEFINED)
        })
    }
}

#[wasm_bindgen(js_name = deleteDatabase, unchecked_return_type = "Promise<Uint8Array>")]
pub fn delete_database(name: String) -> Promise {
    promise_of(Box::pin(async move { reply_bytes(indexeddb::delete_database(&name).await.map(|()| Writer::new())) }))
}

#[wasm_bindgen(js_name = listDatabases, unchecked_return_type = "Promise<Uint8Array>")]
pub fn list_databases() -> Promise {
    let describe = |names: Vec<String>| {
        let mut reply = Writer::new();
        reply.begin_array("databases");
        for name in &names {
            reply.begin_doc("").field("name", name.as_str()).end();
        }
        reply.end();
        reply
    };
    promise_of(Box::pin(async move { reply_bytes(indexeddb::list_databases().await.map(describe)) }))
}

fn reply_bytes(outcome: Result<Writer>) -> Vec<u8> {
    outcome.map_or_else(|error| Reply::failure(&error), Reply::success).body.into_bytes()
}

fn promise_of(bytes: futures_util::future::LocalBoxFuture<'static, Vec<u8>>) -> Promise {
    future_to_promise(async { Ok(Uint8Array::from(&bytes.await[..]).into()) })
}
