//! One seed on stored records: some are removed, garbled, or changed and given a valid checksum. Then all is used.
//!
//! The envelope is written here from `docs/format.md`, so this also checks that page.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use bson::{Document, doc};
use fastrand::Rng;
use satcheldb::store::{MemoryBackend, Record};
use xxhash_rust::xxh3::xxh3_64;

use crate::mutate::{self, pick};
use crate::{Target, support};

type Image = BTreeMap<Vec<u8>, Vec<u8>>;

pub const BRANCH: u8 = 4;

/// A root, a log with patches, trees with branches, a value of several parts, a file and a history.
static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let backend = Rc::new(MemoryBackend::default());
    let run = |target: &Target, command| target.host.run(support::ok(&target.engine, command));
    let document = |id: i32| {
        let (long, when) = (format!("{id:0>700}"), bson::DateTime::from_millis(i64::MAX / 2));
        doc! { "_id": id, "a": [id % 7, { "b": "é" }], "long": long, "t": when }
    };
    let first = Target::new(1, backend.clone(), 64 << 20);
    let indexes = [
        doc! { "key": { "a": 1 }, "name": "a", "partialFilterExpression": { "_id": { "$gt": 5 } } },
        doc! { "key": { "long": -1 }, "name": "long", "unique": true },
        doc! { "key": { "t": 1 }, "name": "t", "expireAfterSeconds": 1 },
    ];
    run(&first, doc! { "createIndexes": "c", "indexes": indexes.to_vec() });
    run(&first, doc! { "insert": "c", "documents": (0..120).map(document).collect::<Vec<_>>() });
    run(
        &first,
        doc! { "create": "log", "capped": true, "size": 200_000, "max": 3, "validator": { "x": { "$ne": 1 } } },
    );
    run(&first, doc! { "insert": "log", "documents": [{}, { "big": "x".repeat(100_000) }, {}] });
    run(&first, doc! { "startWatch": "log" });
    first.host.run(support::upload(&first.engine, 1, vec![7; 50_000]));
    // A log this long is checkpointed on closing.
    for n in 0..40 {
        run(&first, doc! { "update": "c", "updates": [{ "q": { "_id": 1 }, "u": { "$set": { "n": n } } }] });
    }
    first.host.run(first.engine.close());
    let second = Target::new(2, backend.clone(), 64 << 20);
    run(&second, doc! { "insert": "c", "documents": [document(500)] });
    run(&second, doc! { "delete": "c", "deletes": [{ "q": { "_id": 3 }, "limit": 1 }] });
    run(&second, doc! { "update": "c", "updates": [{ "q": { "a": 1 }, "u": { "$push": { "a": 9 } }, "multi": true }] });
    run(&second, doc! { "drop": "gone" });
    run(&second, doc! { "insert": "log", "documents": [{}] });
    let records = backend.records.borrow().clone();
    let bytes = |record| match record {
        Record::Bytes(bytes) => bytes,
        Record::Blob(blob) => second.host.run(blob.read()).unwrap(),
    };
    records.into_iter().map(|(key, record)| (key, bytes(record))).collect()
});

fn checksum(key: &[u8], record: &[u8]) -> [u8; 8] {
    (xxh3_64(key) ^ xxh3_64(record)).to_le_bytes()
}

/// The first four bytes of the envelope, and the contents. `None` if there is no sound envelope.
pub fn unseal(key: &[u8], record: &[u8]) -> Option<([u8; 4], Vec<u8>)> {
    let (sealed, _) = record.split_last_chunk().filter(|(sealed, sum)| checksum(key, sealed) == **sum)?;
    let ((header, rest), len) = (sealed.split_first_chunk()?, u32::from_le_bytes(*sealed.get(4..)?.first_chunk()?));
    let mut contents = rest[4..].to_vec();
    if let [_, _, 1, _] = header {
        contents = vec![0; len as usize];
        lz4_flex::block::decompress_into(&rest[4..], &mut contents).ok()?;
    }
    Some((*header, contents))
}

pub fn seal(key: &[u8], [version, kind, _, is_last]: [u8; 4], contents: &[u8]) -> Vec<u8> {
    let record = [&[version, kind, 0, is_last][..], &(contents.len() as u32).to_le_bytes(), contents].concat();
    [&record[..], &checksum(key, &record)].concat()
}

fn damage(rng: &mut Rng, image: &mut Image) {
    let keys: Vec<_> = image.keys().cloned().collect();
    let at = rng.usize(..keys.len());
    let (key, neighbour) = (&keys[at], &keys[(at + rng.usize(1..4)) % keys.len()]);
    let (opened, mut record) = (unseal(key, &image[key]), image.remove(key).unwrap());
    match (rng.u8(..10), opened, unseal(neighbour, &image[neighbour])) {
        (0, ..) => return,
        (1, ..) | (_, None, _) => mutate::bytes(rng, &mut record),
        // A branch in the place of its child makes a cycle.
        (2..5, _, Some((header @ [_, BRANCH, ..], branch))) => record = seal(key, header, &branch),
        (2, Some((mut header, contents)), _) => {
            header[rng.usize(..4)] = rng.u8(..7);
            record = seal(key, header, &contents)
        }
        (_, Some((header, mut contents)), _) => {
            // Most of a leaf is filler, and its start is not.
            let rest = contents.split_off(contents.len().min(*pick(rng, &[60, 900, usize::MAX])));
            mutate::bytes(rng, &mut contents);
            record = seal(key, header, &[contents, rest].concat())
        }
    }
    image.insert(key.clone(), record);
}

fn uses() -> Vec<Document> {
    vec![
        doc! { "find": "c", "sort": { "$natural": -1 }, "skip": 70, "projection": { "a.b": 1 } },
        doc! { "find": "c", "filter": { "a.b": { "$regex": "^é" } }, "allowPartialResults": true, "batchSize": 500 },
        doc! { "find": "c", "filter": { "long": { "$gt": "0" } }, "hint": "long", "skip": 3 },
        doc! { "find": "c", "sort": { "a": 1 }, "limit": 3, "projection": { "n": { "$toUpper": "$long" } } },
        doc! { "count": "c", "query": { "_id": { "$gte": 50 } } },
        doc! { "distinct": "c", "key": "a" },
        doc! { "insert": "c", "documents": [{ "long": "new" }, { "_id": 1 }], "ordered": false },
        doc! { "update": "c", "updates": [{ "q": {}, "u": { "$push": { "a": 1 } }, "multi": true }] },
        doc! { "delete": "c", "deletes": [{ "q": { "_id": { "$lt": 100 } }, "limit": 0 }] },
        doc! { "insert": "log", "documents": [{}, {}, {}] },
        doc! { "find": "log", "tailable": true },
        doc! { "readChanges": "log" },
        doc! { "forgetChanges": 1 },
        doc! { "readFile": "fs", "id": 1 },
        doc! { "find": "fs.chunks" },
        doc! { "deleteFile": "fs", "id": 1 },
        doc! { "validate": "c" },
        doc! { "dbStats": 1 },
        doc! { "listCollections": 1 },
        doc! { "create": "new" },
        doc! { "reIndex": "c" },
        doc! { "compact": "c", "salvage": true },
        doc! { "repairDatabase": 1 },
        doc! { "dropDatabase": 1 },
    ]
}

pub fn fuzz(rng: &mut Rng) {
    let mut image = IMAGE.clone();
    for _ in 0..rng.usize(1..4) {
        damage(rng, &mut image);
    }
    let backend = Rc::new(MemoryBackend::default());
    backend.records.replace(image.into_iter().map(|(key, bytes)| (key, Record::Bytes(bytes))).collect());
    for _ in 0..2 {
        let target = Target::new(rng.u64(..), backend.clone(), *pick(rng, &[1, 64 << 20, 64 << 20]));
        for command in uses().iter().filter(|_| rng.u8(..3) == 0) {
            target.execute(command.to_vec().unwrap(), None);
        }
    }
}

#[test]
fn the_image_has_every_kind_of_page_and_revision() {
    let kinds: Vec<_> = IMAGE.iter().filter_map(|(key, record)| Some(unseal(key, record)?.0[1])).collect();
    assert!((1..=BRANCH).all(|kind| kinds.contains(&kind)), "{kinds:?}");
}
