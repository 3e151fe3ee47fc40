//! All that JavaScript can call. Commands and replies cross as BSON.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::FutureExt;
use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;

use super::blob::{self, JsBlob};
use super::host::BrowserHost;
use super::indexeddb::{self, IndexedDb};
use super::tabs::BrowserTabs;
use crate::command::{self, Options, Reply, Storage};
use crate::error::Result;
use crate::store::{Backend, MemoryBackend, Sharing};
use crate::value::Writer;

#[wasm_bindgen]
pub struct Engine {
    /// Bad options fail each command, as storage that cannot be opened does.
    engine: Result<Rc<command::Engine>>,
    /// The latest reply that came at once, for as long as JavaScript may be reading it.
    last_reply: RefCell<Vec<u8>>,
}

#[wasm_bindgen]
impl Engine {
    #[wasm_bindgen(constructor)]
    pub fn new(name: &str, options: &[u8]) -> Engine {
        let engine = Options::parse(name, options).map(|options| {
            let (backend, sharing): (Rc<dyn Backend>, _) = match options.storage {
                Storage::Memory => (Rc::new(MemoryBackend::default()), Sharing::Sole),
                Storage::IndexedDb => {
                    let tabs = BrowserTabs::new(indexeddb::qualified_name(name));
                    (Rc::new(IndexedDb::new(name)), Sharing::With(Rc::new(tabs)))
                }
            };
            command::Engine::new(options, BrowserHost::shared(), backend, sharing)
        });
        Engine { engine, last_reply: RefCell::default() }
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
