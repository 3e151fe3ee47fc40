//! What the fuzzer has found.

use std::rc::Rc;

use bson::{Document, doc};
use satcheldb::store::{MemoryBackend, Record};

use crate::records::{BRANCH, seal, unseal};
use crate::support::{self, disk::PAGE};
use crate::{Target, within_limits};

/// The envelope's first bytes and the contents.
type Page = ([u8; 4], Vec<u8>);

/// Stores the first collection that `setup` makes, forges the pages of its documents, and opens it again.
fn forged(setup: &[Document], forge: impl FnOnce(&mut [Page])) -> Target {
    let backend = Rc::new(MemoryBackend::default());
    let first = Target::new(1, backend.clone(), 64 << 20);
    for command in setup.iter().cloned().chain([doc! { "compact": "c" }]) {
        first.host.run(support::ok(&first.engine, command));
    }
    drop(first);
    let mut records = backend.records.take();
    let open = |(key, record): (&Vec<u8>, &Record)| match record {
        Record::Bytes(bytes) if key.starts_with(&[PAGE, 0, 0, 0, 16]) => Some((key.clone(), unseal(key, bytes)?)),
        _ => None,
    };
    let (keys, mut pages): (Vec<_>, Vec<_>) = records.iter().filter_map(open).unzip();
    forge(&mut pages);
    for (key, (header, contents)) in keys.into_iter().zip(pages) {
        records.insert(key.clone(), Record::Bytes(seal(&key, header, &contents)));
    }
    backend.records.replace(records);
    Target::new(2, backend, 64 << 20)
}

fn code(target: &Target, command: Document) -> i32 {
    support::code(&target.host.run(support::send(&target.engine, command)))
}

#[test]
fn a_capped_collection_whose_oldest_document_cannot_be_found_does_not_evict_for_ever() {
    assert!(within_limits("eviction".into(), || {
        let insert = doc! { "insert": "c", "documents": [{}] };
        let setup = [doc! { "create": "c", "capped": true, "size": 4096, "max": 1 }, insert.clone()];
        // A key of five bytes, where an insertion number has six.
        let target = forged(&setup, |pages| _ = pages[0].1.splice(..7, [5, 0, 0, 0, 0, 0]));
        assert_eq!(code(&target, insert), 900_003);
    }));
}

#[test]
fn an_index_is_built_over_a_document_whose_key_is_too_short() {
    let target = forged(&[doc! { "insert": "c", "documents": [{}] }], |pages| _ = pages[0].1.splice(..7, [0]));
    assert_eq!(code(&target, doc! { "createIndexes": "c", "indexes": [{ "key": { "a": 1 }, "name": "a" }] }), 0);
}

#[test]
fn a_leaf_is_not_merged_with_a_branch() {
    let documents: Vec<_> = (0..150).map(|id| doc! { "_id": id, "text": "x".repeat(1000) }).collect();
    let target = forged(&[doc! { "insert": "c", "documents": documents }], |pages| {
        pages[1] = pages.iter().find(|(header, _)| header[1] == BRANCH).unwrap().clone();
    });
    assert_eq!(code(&target, doc! { "find": "c", "filter": { "_id": 70 } }), 900_003);
    assert_eq!(code(&target, doc! { "delete": "c", "deletes": [{ "q": { "_id": { "$lt": 55 } }, "limit": 0 }] }), 0);
    assert_eq!(code(&target, doc! { "find": "c", "filter": { "_id": 56 } }), 0);
}

#[test]
fn a_projection_of_long_nested_names_is_refused() {
    let projection = (0..90).fold(doc! { "a": 1 }, |inner, _| doc! { "x".repeat(100_000): inner });
    let target = Target::new(1, Rc::default(), 64 << 20);
    assert_eq!(code(&target, doc! { "find": "c", "projection": projection }), 15);
}
