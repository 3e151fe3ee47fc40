//! The commands that mutation starts from: the conformance cases, and those of ours that MongoDB does not have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use bson::{Bson, Document, doc};
use serde_json::Value as Json;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/cases");

pub struct Case {
    pub setup: Vec<Document>,
    pub steps: Vec<Document>,
}

#[derive(Default)]
pub struct Corpus {
    /// By area, so that small areas get their share.
    pub cases: Vec<Vec<Case>>,
    /// Every value that each field name has anywhere.
    pub values: BTreeMap<String, Vec<Bson>>,
    pub names: Vec<String>,
}

pub static CORPUS: LazyLock<Corpus> = LazyLock::new(|| {
    let read = |name: &str| std::fs::read_to_string(format!("{CASES}/{name}")).unwrap();
    let fixtures: Json = serde_json::from_str(&read("fixtures.json")).unwrap();
    let files = std::fs::read_dir(CASES).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut corpus = Corpus::default();
    for area in files.filter(|name| name.ends_with(".jsonl")).collect::<BTreeSet<_>>() {
        let cases =
            read(&area).lines().map(|line| parse_case(&serde_json::from_str(line).unwrap(), &fixtures)).collect();
        corpus.cases.push(cases);
    }
    corpus.cases.push(own_cases());
    for step in corpus.cases.iter().flatten().flat_map(|case| &case.steps) {
        gather(&step.into(), &mut corpus.values);
    }
    corpus.names = corpus.values.keys().cloned().collect();
    corpus
});

fn parse_case(case: &Json, fixtures: &Json) -> Case {
    fn list(json: &Json) -> impl Iterator<Item = &Json> {
        json.as_array().into_iter().flatten()
    }
    let command = |json: &Json| Bson::try_from(json.clone()).ok()?.as_document().cloned();
    let loads = list(&case["fixtures"]).flat_map(|name| list(&fixtures[name.as_str().unwrap()]));
    Case {
        setup: loads.chain(list(&case["setup"])).filter_map(command).collect(),
        steps: list(&case["steps"]).filter_map(|step| command(&step["command"])).collect(),
    }
}

fn gather(value: &Bson, values: &mut BTreeMap<String, Vec<Bson>>) {
    value.as_array().into_iter().flatten().for_each(|item| gather(item, values));
    for (name, value) in value.as_document().into_iter().flatten() {
        values.entry(name.clone()).or_default().push(value.clone());
        gather(value, values);
    }
}

fn own_cases() -> Vec<Case> {
    let within = |mut command: Document| {
        command.extend(doc! { "lsid": { "id": 1 }, "txnNumber": 1 });
        command
    };
    let insert =
        doc! { "insert": "c", "documents": [{ "a": [1, 2], "t": bson::DateTime::from_millis(0) }, { "a": 3 }] };
    let update = doc! { "update": "c", "updates": [{ "q": {}, "u": { "$set": { "b.c": [1] } }, "multi": true }] };
    let index = doc! { "createIndexes": "c", "indexes": [{ "key": { "t": 1 }, "name": "t", "expireAfterSeconds": 1 }] };
    let page = |version: i32, seq: i32| {
        let outcomes = [doc! { "first": 1, "last": 1, "reason": { "code": 13 } }, doc! { "first": 2, "last": 9 }];
        let header = doc! { "seq": seq, "checkpoint": 1, "user": "u", "begins": true, "ends": true, "outcomes": outcomes.to_vec() };
        let file = doc! { "_id": 1, "length": 3, "chunkSize": 3, "filename": "f" };
        let sections = [
            doc! { "c": "c", "docs": [{ "_id": 1, "a": [5] }], "removed": [2] },
            doc! { "c": "fs.files", "docs": [file] },
        ];
        doc! { "applyPage": version, "comment": [header, &sections[0], &sections[1]] }
    };
    let chunks = doc! {
        "c": "fs.files", "file": { "_id": 1, "length": 3, "chunkSize": 3, "filename": "f" }, "n": 0, "isWhole": true,
        "docs": [{ "_id": 5, "files_id": 1, "n": 0, "data": crate::support::binary(vec![1; 3]) }],
    };
    let groups = [
        vec![
            doc! { "setSynced": true, "collections": ["c", "fs.files", "fs.chunks"] },
            doc! { "update": "c", "updates": [{ "q": { "_id": 1 }, "u": { "$push": { "a": 1 } }, "upsert": true }] },
            doc! { "readOutbox": 1, "seq": 0 },
            page(3, 0),
            doc! { "applyChunks": 1, "comment": [{}, chunks] },
            page(4, 2),
            doc! { "listSync": "rejected" },
            doc! { "dismissSync": [1] },
            doc! { "sealOutbox": 1 },
            doc! { "syncState": 1 },
        ],
        vec![
            doc! { "reserveCollections": ["c"], "reservation": 3 },
            doc! { "reserveCollections": [], "reservation": 3 },
            doc! { "openStream": 5 },
            doc! { "closeStream": 5 },
            doc! { "claimMigration": 7, "from": 0, "millis": 1000 },
            doc! { "schemaVersion": 1, "codeVersion": 1 },
            doc! { "beginRehearsal": 1, "migrationClaim": 7, "codeVersion": 1 },
            doc! { "endRehearsal": 1, "migrationClaim": 7 },
            doc! { "reconcileMigration": 1, "migrationClaim": 7, "codeVersion": 1 },
            doc! { "insert": "c", "documents": [{}], "codeVersion": 1 },
        ],
        vec![
            doc! { "createIndexes": "c", "indexes": [{ "key": { "$**": "text" }, "name": "words" }] },
            doc! { "insert": "c", "documents": [{ "s": "Fire extinguishers, 灭火器 and İstanbul's cafés" }] },
            doc! { "search": "c", "text": "灭火 exting", "prefix": true, "limit": 10, "skip": 0, "filter": { "a": null } },
        ],
        vec![
            doc! { "putFilePart": "fs", "id": 1, "upload": 1, "n": 0, "chunkSize": 10_000 },
            doc! { "putFilePart": "fs", "id": 1, "upload": 1, "n": 4, "chunkSize": 10_000, "file": { "filename": "f" } },
            doc! { "update": "fs.files", "updates": [{ "q": {}, "u": { "$set": { "length": 80_000, "chunkSize": 10_000 } } }] },
            doc! { "update": "fs.chunks", "updates": [{ "q": { "n": 1 }, "u": { "$set": { "n": 1, "x": 1 } } }] },
            doc! { "readFile": "fs", "filename": "f", "revision": 0, "start": 5, "end": 70_000, "maxBytes": 50_000 },
            doc! { "abortUpload": "fs", "id": 1, "upload": 1 },
            doc! { "deleteFile": "fs", "id": 1 },
        ],
        vec![
            within(doc! { "find": "c", "startTransaction": true }),
            within(update.clone()),
            within(index.clone()),
            insert.clone(),
            within(doc! { "delete": "c", "deletes": [{ "q": { "a": 3 }, "limit": 1 }] }),
            within(doc! { "commitTransaction": 1 }),
        ],
        vec![
            doc! { "startWatch": "c", "pipeline": [{ "$match": { "operationType": "update" } }] },
            update.clone(),
            doc! { "renameCollection": "test.c", "to": "test.d", "dropTarget": true },
            doc! { "readChanges": 1, "fullDocument": "updateLookup", "startAfter": { "_data": "0".repeat(33) } },
            doc! { "readChanges": "c", "showExpandedEvents": true, "batchSize": 1 },
            doc! { "forgetChanges": 1 },
        ],
        vec![
            doc! { "profile": 2, "slowms": 0 },
            doc! { "find": "c", "batchSize": 1, "sort": { "a": -1 }, "live": 1, "opId": 1, "allowPartialResults": true },
            doc! { "batchWrite": "c", "ordered": false, "ops": [{ "insert": { "_id": 1 } }, { "delete": { "q": {}, "limit": 1 } }] },
            doc! { "getMore": 1_i64, "collection": "c", "batchSize": 1 },
            doc! { "killCursors": "c", "cursors": [1_i64] },
            doc! { "killOp": 1, "op": 1 },
            doc! { "explain": update, "verbosity": "executionStats" },
            doc! { "explain": { "find": "c", "filter": { "a": { "$in": [1, 2] } }, "hint": "_id_", "skip": 1 } },
        ],
        vec![
            doc! { "create": "v", "viewOn": "c", "pipeline": [{ "$unwind": "$a" }], "collation": { "locale": "simple" } },
            doc! { "create": "w", "viewOn": "v", "pipeline": [{ "$unionWith": { "coll": "v", "pipeline": [] } }] },
            doc! { "find": "w", "filter": { "a": 1 }, "sort": { "a": 1 }, "projection": { "a": 1 }, "skip": 1, "limit": 2 },
            doc! { "collMod": "v", "viewOn": "c", "pipeline": [{ "$limit": 1 }] },
            doc! { "explain": { "count": "w", "query": { "a": 3 } } },
            doc! { "distinct": "v", "key": "a" },
            doc! { "listCollections": 1 },
        ],
        vec![
            doc! { "create": "k", "clusteredIndex": { "key": { "_id": 1 }, "unique": true, "name": "k", "v": 2 } },
            doc! { "insert": "k", "documents": [{ "_id": 2, "s": "long ".repeat(1000), "a": [] }, { "_id": 1 }] },
            doc! { "update": "k", "updates": [{ "q": { "s": { "$regex": "ong l" } }, "u": { "$push": { "a": 1 } } }] },
            doc! { "find": "k", "sort": { "$natural": -1 } },
        ],
        vec![
            index,
            doc! { "collMod": "c", "validator": { "a": 1 }, "index": { "name": "t", "expireAfterSeconds": 5 } },
            doc! { "collStats": "c", "scale": 2 },
            doc! { "dbStats": 1, "scale": 2 },
            doc! { "compact": "c", "salvage": true },
            doc! { "reIndex": "c" },
            doc! { "repairDatabase": 1 },
            doc! { "dropDatabase": 1, "writeConcern": { "w": 1, "j": false } },
        ],
    ];
    groups.into_iter().map(|steps| Case { setup: vec![insert.clone()], steps }).collect()
}
