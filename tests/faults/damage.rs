//! Records that are missing or garbled.

use std::rc::Rc;

use bson::{Document, doc};
use satcheldb::command::Engine;
use satcheldb::store::{BytesBlob, Record};

use crate::support::disk::{Disk, PAGE, REVISION};
use crate::support::{self, code, ok, send};
use crate::{assert_valid, delete, errors_of, ids, index_on_k, insert, open};

const DATA_CORRUPTION: i32 = 900_003;

const HIGH_WATER: u8 = 0x0F;

/// Trees of the first collection.
const DOCUMENTS: u8 = 16;
const INDEX_ON_K: u8 = 18;

type Harm = fn(&Disk, &Vec<u8>);

const HARMS: [Harm; 2] = [
    |disk, key| drop(disk.memory.records.borrow_mut().remove(key).unwrap()),
    |disk, key| drop(disk.memory.records.borrow_mut().insert(key.clone(), Record::Bytes(vec![1; 100])).unwrap()),
];

fn pages(disk: &Disk, tree: u8) -> Vec<Vec<u8>> {
    disk.keys(&[PAGE, 0, 0, 0, tree])
}

/// Runs `test` for each harm, on 300 documents in `c` and 5 in `other`, all in pages.
fn with_each_harm(test: impl AsyncFn(&Rc<Disk>, Rc<Engine>, Harm)) {
    for harm in HARMS {
        let disk = Disk::new(1);
        disk.host.run(async {
            let engine = open(&disk);
            for command in [index_on_k("c"), insert("c", 0..300), insert("other", 0..5), doc! { "compact": "c" }] {
                ok(&engine, command).await;
            }
            test(&disk, engine, harm).await;
        });
    }
}

fn assert_damaged(reply: &Document, words: &str) {
    assert!(code(reply) == DATA_CORRUPTION && reply.get_str("errmsg").unwrap().contains(words), "{reply}");
}

#[test]
fn a_damaged_index_is_named_and_rebuilt() {
    with_each_harm(async |disk, _, harm| {
        harm(disk, &pages(disk, INDEX_ON_K)[0]);
        let engine = open(disk);
        for command in [doc! { "find": "c", "filter": { "k": 919 } }, insert("c", 500..501)] {
            let reply = send(&engine, command).await;
            assert_damaged(&reply, "reIndex");
            assert_eq!((reply.get_str("collection").unwrap(), reply.get_str("index").unwrap()), ("c", "k"));
        }
        assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap().len(), 300);
        assert!(errors_of(&engine, "c").await[0].contains("300 entries cannot be read"));
        ok(&engine, doc! { "reIndex": "c" }).await;
        assert_eq!(ids(&engine, doc! { "find": "c", "filter": { "k": 919 } }).await.unwrap(), [1]);
        assert_valid(&engine, "c").await;
    });
}

#[test]
fn a_damaged_page_costs_only_its_own_documents() {
    with_each_harm(async |disk, _, harm| {
        harm(disk, &pages(disk, DOCUMENTS)[1]);
        let engine = open(disk);
        let reply = ids(&engine, doc! { "find": "c" }).await.unwrap_err();
        assert_damaged(&reply, "in the documents of 'c'");
        assert_damaged(&send(&engine, doc! { "compact": "c" }).await, "salvage");
        let in_transaction = doc! { "find": "c", "lsid": { "id": 1 }, "txnNumber": 1, "startTransaction": true };
        assert_damaged(&send(&engine, in_transaction).await, "'c'");
        assert_eq!(ids(&engine, doc! { "find": "c", "filter": { "_id": 299 } }).await.unwrap(), [299]);
        ok(&engine, insert("c", 300..301)).await;

        let partial = doc! { "find": "c", "allowPartialResults": true };
        let cursor = ok(&engine, partial.clone()).await.get_document("cursor").unwrap().clone();
        assert_eq!(cursor.get_bool("partialResultsReturned").ok(), Some(true));
        let rest = ids(&engine, doc! { "find": "c", "allowPartialResults": true, "batchSize": 7 }).await.unwrap();
        assert!((240..300).contains(&rest.len()) && rest.contains(&0) && rest.contains(&300));

        let reply = ok(&engine, doc! { "compact": "c", "salvage": true }).await;
        assert_eq!(reply.get_i32("lostDocuments").unwrap() as usize, 301 - rest.len());
        let engine = open(disk);
        assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap(), rest);
        assert!(!ok(&engine, partial).await.get_document("cursor").unwrap().contains_key("partialResultsReturned"));
        assert_valid(&engine, "c").await;
    });
}

#[test]
fn a_collection_with_no_readable_page_can_be_dropped() {
    with_each_harm(async |disk, _, harm| {
        (DOCUMENTS..=INDEX_ON_K).flat_map(|tree| pages(disk, tree)).for_each(|key| harm(disk, &key));
        let engine = open(disk);
        ok(&engine, doc! { "drop": "c" }).await;
        ok(&engine, insert("c", 0..1)).await;
        engine.close().await;
        assert_eq!(pages(disk, DOCUMENTS).len(), 0);
    });
}

#[test]
fn logged_changes_to_a_damaged_page_neither_stop_opening_nor_get_lost() {
    with_each_harm(async |disk, first, harm| {
        ok(&first, doc! { "update": "c", "updates": [{ "q": { "_id": 1 }, "u": { "k": -1 } }] }).await;
        let key = pages(disk, DOCUMENTS).remove(0);
        let sound = disk.memory.records.borrow()[&key].clone();
        harm(disk, &key);

        let (engine, changed) = (open(disk), doc! { "find": "c", "filter": { "_id": 1, "k": -1 } });
        ok(&engine, doc! { "compact": "other" }).await;
        assert_damaged(&ids(&engine, changed.clone()).await.unwrap_err(), "'c'");

        // The fault passes, after a checkpoint has ended the log.
        disk.memory.records.borrow_mut().insert(key.clone(), sound);
        assert_damaged(&ids(&engine, changed.clone()).await.unwrap_err(), "'c'");
        assert_eq!(ids(&open(disk), changed.clone()).await.unwrap(), [1]);

        harm(disk, &key);
        ok(&open(disk), doc! { "compact": "c", "salvage": true }).await;
        assert_eq!(ids(&open(disk), changed).await.unwrap(), [1]);
        assert_valid(&open(disk), "c").await;
    });
}

#[test]
fn validate_sees_past_the_cache_and_compact_mends_from_it() {
    with_each_harm(async |disk, engine, harm| {
        harm(disk, &pages(disk, DOCUMENTS)[2]);
        assert_eq!(errors_of(&engine, "c").await.len(), 1);
        ok(&engine, doc! { "compact": "c" }).await;
        assert_eq!(ids(&open(disk), doc! { "find": "c" }).await.unwrap().len(), 300);
    });
}

#[test]
fn one_copy_of_the_root_and_of_the_directory_is_enough() {
    for copy in 0..2 {
        with_each_harm(async |disk, _, harm| {
            harm(disk, &disk.keys(&[REVISION])[copy]);
            harm(disk, &pages(disk, copy as u8)[0]);
            assert_eq!(ids(&open(disk), doc! { "find": "c" }).await.unwrap().len(), 300);
        });
    }
}

#[test]
fn documents_outlive_both_copies_of_the_directory() {
    with_each_harm(async |disk, _, harm| {
        (0..2).for_each(|copy| harm(disk, &pages(disk, copy)[0]));
        let engine = open(disk);
        assert_damaged(&send(&engine, doc! { "find": "c" }).await, "the list of collections");
        assert_eq!(ok(&engine, doc! { "repairDatabase": 1 }).await.get_i32("lostInternalRecords").unwrap(), 2);
        assert_eq!(ids(&engine, doc! { "find": "lost_and_found.16", "hint": "_id_" }).await.unwrap().len(), 300);
    });
}

#[test]
fn a_damaged_log_record_is_reported_and_costs_only_its_own_commit() {
    with_each_harm(async |disk, first, harm| {
        let again = doc! { "insert": "c", "documents": [{ "_id": 7, "k": -7 }] };
        for command in [insert("c", 300..301), delete("c", doc! { "_id": 7 }), again, insert("other", 5..6)] {
            ok(&first, command).await;
        }
        // Two copies of the root, the insert, and then the delete.
        harm(disk, &disk.keys(&[REVISION])[3]);

        let engine = open(disk);
        for command in [doc! { "find": "other" }, insert("other", 9..10), doc! { "compact": "c" }] {
            assert_damaged(&send(&engine, command).await, "repairDatabase");
        }
        assert_eq!(ids(&engine, doc! { "find": "other", "allowPartialResults": true }).await.unwrap().len(), 6);
        engine.close().await;

        let engine = open(disk);
        let reply = ok(&engine, doc! { "repairDatabase": 1 }).await;
        assert_eq!(
            ["lostCommits", "lostDocuments", "movedDocuments"].map(|name| reply.get_i32(name).unwrap()),
            [1, 0, 1]
        );
        let engine = open(disk);
        assert_eq!(ids(&engine, doc! { "find": "c", "filter": { "k": -7 } }).await.unwrap(), [7]);
        assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap().len(), 301);
        assert_eq!(
            ok(&engine, doc! { "count": "lost_and_found", "query": { "document._id": 7 } }).await.get_i32("n").unwrap(),
            1
        );
        assert_valid(&engine, "c").await;
    });
}

/// The writes that sync would send after this one, and the state that it would send them from.
#[test]
fn a_patch_is_never_applied_to_another_version_of_its_document() {
    let disk = Disk::new(1);
    let engine = open(&disk);
    let set = |change| doc! { "update": "c", "updates": [{ "q": {}, "u": { "$set": change } }] };
    let original = doc! { "_id": 1, "a": "", "text": "long ".repeat(1000), "b": 0 };
    disk.host.run(async {
        ok(&engine, doc! { "insert": "c", "documents": [&original] }).await;
        ok(&engine, set(doc! { "a": "moves what follows" })).await;
        ok(&engine, set(doc! { "b": 1 })).await;
        HARMS[0](&disk, &disk.keys(&[REVISION])[1]);
        let found = support::drain(&open(&disk), doc! { "find": "c", "allowPartialResults": true }).await;
        assert_eq!(found.unwrap(), [original]);
    });
}

async fn unsent(engine: &Rc<Engine>, after: i32) -> (Vec<Document>, Document) {
    let reply = ok(engine, doc! { "readOutbox": 1, "seq": after }).await;
    let mut bytes = &reply.get_binary_generic("writes").unwrap()[..];
    let writes = std::iter::from_fn(|| Document::from_reader(&mut bytes).ok()).collect();
    (writes, ok(engine, doc! { "syncState": 1 }).await)
}

/// Applies a page of the server's that confirms the writes up to `seq`, and brings `docs` for `c`.
async fn pull(engine: &Rc<Engine>, seq: i32, docs: Vec<Document>) {
    // A device sends nothing before its first page.
    apply_page(engine, doc! { "seq": 0 }, Vec::new()).await;
    let (writes, state) = unsent(engine, 0).await;
    let position = seq - 1 - state.get_i32("confirmed").unwrap();
    apply_page(engine, doc! { "seq": seq, "stamp": writes[position as usize].get("stamp") }, docs).await;
}

async fn apply_page(engine: &Rc<Engine>, mut header: Document, docs: Vec<Document>) {
    let version = ok(engine, doc! { "syncState": 1 }).await.remove("version");
    header.extend(doc! { "checkpoint": "here", "user": "ann" });
    let page = [header, doc! { "c": "c", "docs": docs }].map(|part| part.to_vec().unwrap()).concat();
    let reply = engine.execute(doc! { "applyPage": version }.to_vec().unwrap(), vec![BytesBlob::shared(page)]).await;
    assert_eq!(support::body(reply), doc! { "applied": true, "ok": 1.0 });
}

#[test]
fn a_repair_sends_no_delete_and_sync_goes_on_past_a_lost_write() {
    with_each_harm(async |disk, first, harm| {
        ok(&first, doc! { "setSynced": true, "collections": ["c"] }).await;
        pull(&first, 300, Vec::new()).await;
        let again = doc! { "insert": "c", "documents": [{ "_id": 7, "k": -7 }] };
        for command in [insert("c", 300..301), delete("c", doc! { "_id": 7 }), again] {
            ok(&first, command).await;
        }
        harm(disk, disk.keys(&[REVISION]).iter().nth_back(1).unwrap());

        let engine = open(disk);
        assert_eq!(ok(&engine, doc! { "repairDatabase": 1 }).await.get_i32("movedDocuments").unwrap(), 1);
        let (writes, state) = unsent(&engine, 300).await;
        let kinds: Vec<_> = writes.iter().map(|write| write.keys().nth(3).map(String::as_str)).collect();
        assert_eq!(kinds, [Some("insert"), None, Some("insert")]);
        assert_eq!(["confirmed", "pending"].map(|name| state.get_i32(name).unwrap()), [300, 3]);
        assert_eq!(state.get("checkpoint"), Some(&bson::Bson::Null));

        pull(&engine, 303, Vec::new()).await;
        assert_eq!(unsent(&engine, 303).await.1.get_i32("pending").unwrap(), 0);
        assert_eq!(ids(&engine, doc! { "find": "c", "filter": { "k": -7 } }).await.unwrap(), [7]);
    });
}

#[test]
fn a_repair_keeps_the_duplicates_that_came_from_the_server() {
    let disk = Disk::new(1);
    disk.host.run(async {
        let engine = open(&disk);
        let unique = doc! { "createIndexes": "c", "indexes": [{ "key": { "k": 1 }, "name": "k", "unique": true }] };
        for command in [unique, doc! { "setSynced": true, "collections": ["c"] }, insert("c", 0..1)] {
            ok(&engine, command).await;
        }
        pull(&engine, 1, vec![doc! { "_id": 1, "k": 0 }]).await;
        ok(&engine, doc! { "repairDatabase": 1 }).await;
        assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap(), [0, 1]);
    });
}

#[test]
fn a_lost_root_is_never_taken_for_an_empty_database() {
    with_each_harm(async |disk, first, harm| {
        let root = disk.keys(&[REVISION]);
        ok(&first, insert("other", 5..6)).await;
        root.iter().for_each(|key| harm(disk, key));
        assert_damaged(&send(&open(disk), doc! { "find": "c" }).await, "cannot be read");
    });
}

#[test]
fn the_loss_of_every_revision_is_never_taken_for_an_empty_database() {
    with_each_harm(async |disk, first, harm| {
        first.close().await;
        disk.keys(&[REVISION]).iter().for_each(|key| harm(disk, key));
        assert_damaged(&send(&open(disk), doc! { "find": "c" }).await, "cannot be read");
    });
}

#[test]
fn a_damaged_high_water_mark_costs_nothing() {
    with_each_harm(async |disk, first, harm| {
        first.close().await;
        harm(disk, &vec![HIGH_WATER]);
        assert_eq!(ids(&open(disk), doc! { "find": "c" }).await.unwrap().len(), 300);
    });
}

#[test]
fn a_lost_segment_costs_one_file() {
    with_each_harm(async |disk, engine, harm| {
        let before = disk.keys(&[PAGE]);
        support::upload(&engine, 1, vec![1; 50_000]).await;
        let segment = disk.keys(&[PAGE]).into_iter().find(|key| !before.contains(key)).unwrap();
        support::upload(&engine, 2, vec![2; 50_000]).await;
        harm(disk, &segment);
        assert_damaged(&support::download(&engine, 1).await.unwrap_err(), "segment");
        assert_eq!(errors_of(&engine, "fs.chunks").await, ["\"part of the file 1 is lost\""]);
        ok(&engine, doc! { "compact": "fs.chunks", "salvage": true }).await;
        assert_valid(&engine, "fs.chunks").await;
        assert_eq!(support::download(&open(disk), 2).await.unwrap(), [2; 50_000]);
    });
}
