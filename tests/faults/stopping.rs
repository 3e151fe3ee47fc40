//! Long work yields to the event loop, and stops at `maxTimeMS` or `killOp`. Here a look at the clock takes a millisecond.

use std::rc::Rc;

use bson::{Document, doc};
use futures_util::future::join;
use satcheldb::command::Engine;
use satcheldb::host::Host;

use crate::open;
use crate::support::disk::Disk;
use crate::support::{code, ok, send};

const MAX_TIME_EXPIRED: i32 = 50;
const INTERRUPTED: i32 = 11601;

const DOCUMENTS: i32 = 12_000;

fn documents(count: i32) -> Vec<Document> {
    let document = |id: i32| {
        doc! { "_id": id, "k": id * 7919 % 10_007, "text": format!("word w{id}"), "at": [id % 170, id % 80] }
    };
    (0..count).map(document).collect()
}

fn aggregate(collection: &str, pipeline: &[Document]) -> Document {
    doc! { "aggregate": collection, "pipeline": pipeline, "cursor": { "batchSize": 1_000_000 } }
}

fn long_commands() -> Vec<Document> {
    let find = |filter: Document| doc! { "find": "c", "filter": filter, "batchSize": 1_000_000 };
    let range = doc! { "$project": { "n": { "$range": [0, 20_000] } } };
    let then_count = |stage: Document| aggregate("c", &[stage, doc! { "$count": "n" }]);
    let index = |key: Document| doc! { "createIndexes": "c", "indexes": [{ "key": key, "name": "new" }] };
    vec![
        find(doc! { "absent": 1 }),
        find(doc! { "k": { "$gte": 5 }, "absent": 1 }),
        find(doc! { "k": { "$in": Vec::from_iter(20_000..30_000) } }),
        find(doc! { "$text": { "$search": "word" }, "absent": 1 }),
        find(
            doc! { "at": { "$nearSphere": { "$geometry": { "type": "Point", "coordinates": [0, 0] } } }, "absent": 1 },
        ),
        doc! { "find": "c", "sort": { "text": 1 }, "limit": 1 },
        doc! { "find": "c", "hint": "k", "skip": DOCUMENTS - 1 },
        doc! { "search": "c", "text": "w", "prefix": true, "filter": { "absent": 1 } },
        doc! { "count": "c", "query": { "absent": 1 } },
        doc! { "distinct": "c", "key": "text" },
        doc! { "explain": find(doc! { "absent": 1 }), "verbosity": "executionStats" },
        doc! { "validate": "c" },
        then_count(doc! { "$group": { "_id": "$text" } }),
        then_count(doc! { "$sample": { "size": 9000 } }),
        then_count(doc! { "$bucketAuto": { "groupBy": "$k", "buckets": 5 } }),
        then_count(doc! { "$facet": { "a": [{ "$sortByCount": "$k" }] } }),
        then_count(doc! { "$setWindowFields": { "sortBy": { "k": 1 }, "output": { "r": { "$rank": {} } } } }),
        then_count(doc! { "$lookup": { "from": "c", "localField": "k", "foreignField": "_id", "as": "x" } }),
        aggregate("one", &[range, doc! { "$unwind": "$n" }, doc! { "$match": { "n": -1 } }]),
        aggregate("one", &[doc! { "$unionWith": "c" }, doc! { "$match": { "absent": 1 } }]),
        aggregate(
            "one",
            &[doc! { "$lookup": { "from": "c", "pipeline": [{ "$match": { "absent": 1 } }], "as": "x" } }],
        ),
        aggregate(
            "c",
            &[doc! { "$graphLookup": {
                "from": "c", "startWith": "$k", "connectFromField": "k", "connectToField": "_id", "as": "x",
            } }],
        ),
        aggregate("c", &[doc! { "$out": "copy" }]),
        aggregate("c", &[doc! { "$merge": { "into": "one", "whenNotMatched": "discard" } }]),
        doc! { "insert": "copy", "documents": documents(DOCUMENTS) },
        doc! { "update": "c", "updates": [{ "q": {}, "u": { "$inc": { "k": 1 } }, "multi": true }] },
        doc! { "update": "c", "updates": [{ "q": {}, "u": { "$unset": { "absent": 1 } }, "multi": true }] },
        doc! { "delete": "c", "deletes": [{ "q": {}, "limit": 0 }] },
        doc! { "findAndModify": "c", "sort": { "text": 1 }, "remove": true },
        index(doc! { "text": -1 }),
        doc! { "reIndex": "c" },
        doc! { "compact": "c" },
        doc! { "repairDatabase": 1 },
    ]
}

fn with_documents(count: i32, test: impl AsyncFn(&Rc<Disk>, &Rc<Engine>)) {
    let disk = Disk::new(1);
    disk.host.run(async {
        let engine = open(&disk);
        let keys = [("k", doc! { "k": 1 }), ("text", doc! { "text": "text" }), ("at", doc! { "at": "2dsphere" })];
        let indexes = keys.map(|(name, key)| doc! { "key": key, "name": name });
        ok(&engine, doc! { "insert": "one", "documents": [{}] }).await;
        ok(&engine, doc! { "insert": "c", "documents": documents(count) }).await;
        ok(&engine, doc! { "createIndexes": "c", "indexes": indexes.to_vec() }).await;
        disk.host.sleep(2000.0).await;
        disk.host.tick.set(1);
        test(&disk, &engine).await;
    });
}

#[test]
fn long_work_stops_at_its_time_limit_or_when_killed_and_stores_nothing() {
    with_documents(DOCUMENTS, async |disk, engine| {
        let commits = disk.count("log records") + disk.count("checkpoints");
        for (id, mut command) in (1..).zip(long_commands()) {
            let shown: String = command.to_string().chars().take(200).collect();
            let began = disk.host.monotonic();
            command.insert("maxTimeMS", 50);
            assert_eq!(code(&send(engine, command.clone()).await), MAX_TIME_EXPIRED, "{shown}");
            assert!(disk.host.monotonic() - began < 85.0, "{shown} stops late");

            // A timer can fire only if the work yields.
            command.remove("maxTimeMS");
            command.insert("opId", id);
            let kill = async {
                disk.host.sleep(40.0).await;
                ok(engine, doc! { "killOp": 1, "op": id }).await
            };
            assert_eq!(code(&join(send(engine, command), kill).await.0), INTERRUPTED, "{shown}");
        }
        assert_eq!(disk.count("log records") + disk.count("checkpoints"), commits);
    });
}

#[test]
fn calls_that_wait_behind_a_long_write_stop_too() {
    with_documents(DOCUMENTS, async |disk, engine| {
        let (long, began) = (send(engine, doc! { "reIndex": "c" }), disk.host.monotonic());
        disk.host.sleep(30.0).await;
        let write = send(engine, doc! { "drop": "one", "maxTimeMS": 20 });
        let (write, read) = join(write, send(engine, doc! { "find": "one", "maxTimeMS": 20 })).await;
        assert_eq!([code(&write), code(&read)], [MAX_TIME_EXPIRED; 2]);
        assert!(disk.host.monotonic() - began < 200.0);
        assert_eq!(code(&long.await), 0);
        assert_eq!(ok(engine, doc! { "count": "one" }).await.get_i32("n").unwrap(), 1);
    });
}

#[test]
fn one_endless_expression_stops_even_without_a_limit() {
    let many = doc! { "$range": [0, { "$add": ["$k", 1000] }] };
    let nest = |inner: Document| doc! { "$reduce": { "input": &many, "initialValue": 0, "in": inner } };
    let endless = nest(nest(nest(nest(doc! { "$add": ["$$value", 1] }))));
    with_documents(1, async |disk, engine| {
        let commands = [
            aggregate("c", &[doc! { "$project": { "n": &endless } }]),
            doc! { "count": "c", "query": { "$expr": &endless } },
            doc! { "update": "c", "updates": [{ "q": {}, "u": [{ "$set": { "n": &endless } }] }] },
        ];
        disk.host.tick.set(20);
        for (mut command, limit) in commands.into_iter().zip([2000, 0, 2000]) {
            let began = disk.host.monotonic();
            command.insert("maxTimeMS", limit);
            assert_eq!(code(&send(engine, command).await), MAX_TIME_EXPIRED);
            assert!(disk.host.monotonic() - began < if limit == 0 { 31_000.0 } else { 2500.0 });
        }
    });
}
