//! One fault at a time: a full disk, damaged records, storage that is cleared or silent, and work that must stop.

mod connection;
mod damage;
mod full;
mod lease;
mod pins;
mod stopping;
#[path = "../support/mod.rs"]
mod support;

use std::rc::Rc;

use bson::{Document, doc};
use satcheldb::command::Engine;
use satcheldb::native::SimulatedTabs;
use satcheldb::store::Sharing;

use support::disk::Disk;

fn open(disk: &Rc<Disk>) -> Rc<Engine> {
    support::open(disk.host.clone(), disk.connection(), Sharing::With(SimulatedTabs::unconnected()), 64 << 20)
}

/// Inserts documents of about a kilobyte that does not compress.
fn insert(collection: &str, ids: std::ops::Range<i32>) -> Document {
    let document =
        |id| doc! { "_id": id, "k": id * 7919 % 1000, "noise": support::binary(support::noise(id as u64, 1000)) };
    doc! { "insert": collection, "documents": ids.map(document).collect::<Vec<_>>() }
}

fn delete(collection: &str, filter: Document) -> Document {
    doc! { "delete": collection, "deletes": [{ "q": filter, "limit": 0 }] }
}

fn index_on_k(collection: &str) -> Document {
    doc! { "createIndexes": collection, "indexes": [{ "key": { "k": 1 }, "name": "k" }] }
}

async fn ids(engine: &Rc<Engine>, mut find: Document) -> Result<Vec<i32>, Document> {
    find.insert("projection", doc! { "_id": 1 });
    Ok(support::drain(engine, find).await?.iter().map(|found| found.get_i32("_id").unwrap()).collect())
}

async fn errors_of(engine: &Rc<Engine>, collection: &str) -> Vec<String> {
    let reply = support::ok(engine, doc! { "validate": collection }).await;
    let errors: Vec<_> = reply.get_array("errors").unwrap().iter().map(|error| error.to_string()).collect();
    assert_eq!(reply.get_bool("valid").unwrap(), errors.is_empty());
    errors
}

async fn assert_valid(engine: &Rc<Engine>, collection: &str) {
    assert_eq!(errors_of(engine, collection).await, [""; 0]);
}
