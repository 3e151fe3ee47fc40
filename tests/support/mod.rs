//! What the tests of whole engines share.

// Each test program uses its own part of this.
#![allow(dead_code)]

pub mod disk;

use std::ops::Range;
use std::rc::Rc;

use bson::{Binary, Bson, Document, doc};
use satcheldb::command::{Engine, Options, Reply};
use satcheldb::host::Host;
use satcheldb::store::{Backend, BytesBlob, Sharing};

pub fn open(host: Rc<dyn Host>, backend: Rc<dyn Backend>, sharing: Sharing, cache_bytes: usize) -> Rc<Engine> {
    let options = Options::parse("test", &doc! { "cacheBytes": cache_bytes as i64 }.to_vec().unwrap()).unwrap();
    Engine::new(options, host, backend, sharing)
}

pub fn body(reply: Reply) -> Document {
    Document::from_reader(reply.body.as_doc().bytes()).unwrap()
}

/// The command takes its place at the call.
pub fn send(engine: &Rc<Engine>, command: Document) -> impl Future<Output = Document> + use<> {
    let reply = engine.execute(command.to_vec().unwrap(), Vec::new());
    async { body(reply.await) }
}

/// Zero for success.
pub fn code(reply: &Document) -> i32 {
    reply.get_i32("code").unwrap_or(0)
}

pub async fn ok(engine: &Rc<Engine>, command: Document) -> Document {
    let (name, reply) = (command.keys().next().cloned(), send(engine, command).await);
    assert!(code(&reply) == 0 && !reply.contains_key("writeErrors"), "{name:?} failed: {reply}");
    reply
}

/// Every document of a command's cursor, or the reply that failed.
pub async fn drain(engine: &Rc<Engine>, mut command: Document) -> Result<Vec<Document>, Document> {
    let (mut found, size) = (Vec::new(), command.get_i32("batchSize").unwrap_or(0));
    loop {
        let reply = send(engine, command).await;
        let Ok(cursor) = reply.get_document("cursor") else { return Err(reply) };
        let batch = cursor.get_array("firstBatch").or(cursor.get_array("nextBatch")).unwrap();
        found.extend(batch.iter().map(|doc| doc.as_document().unwrap().clone()));
        match cursor.get_i64("id").unwrap() {
            0 => return Ok(found),
            id => command = doc! { "getMore": id, "collection": "c", "batchSize": size },
        }
    }
}

/// Stores a file of the bucket `fs` in one part.
pub fn upload(engine: &Rc<Engine>, id: i32, bytes: Vec<u8>) -> impl Future<Output = Document> + use<> {
    let file = doc! { "filename": format!("file {id}") };
    let command = doc! { "putFilePart": "fs", "id": id, "upload": id, "n": 0, "chunkSize": 20_000, "file": file };
    let reply = engine.execute(command.to_vec().unwrap(), vec![BytesBlob::shared(bytes)]);
    async { body(reply.await) }
}

pub async fn download(engine: &Rc<Engine>, id: i32) -> Result<Vec<u8>, Document> {
    let reply = engine.execute(doc! { "readFile": "fs", "id": id }.to_vec().unwrap(), Vec::new()).await;
    let mut bytes = Vec::new();
    for blob in &reply.attachments {
        bytes.extend(blob.read().await.unwrap());
    }
    Some(body(reply)).filter(|reply| code(reply) != 0).map_or(Ok(bytes), Err)
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn binary(bytes: Vec<u8>) -> Bson {
    Binary { subtype: bson::spec::BinarySubtype::Generic, bytes }.into()
}

/// The seeds that an environment variable names as `first..end`, or else the `quick` ones.
pub fn seeds(variable: &str, quick: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var(variable) else { return quick };
    let parse = || text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    parse().unwrap_or_else(|| panic!("{variable} takes a range such as 0..1000"))
}
