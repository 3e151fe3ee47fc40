//! What open cursors, change streams and migrations keep in storage, across tabs and on a full disk.

use std::rc::Rc;

use bson::{Document, doc};
use satcheldb::command::Engine;
use satcheldb::host::Host;
use satcheldb::native::{Origin, SimulatedTabs};
use satcheldb::store::Sharing;

use crate::support::disk::Disk;
use crate::support::{self, code, drain, ok, send};
use crate::{assert_valid, delete, ids, insert};

const MINUTE: f64 = 60_000.0;
const CURSOR_NOT_FOUND: i32 = 43;
const WRITE_CONFLICT: i32 = 112;

/// A tab whose cache holds only a few pages.
fn tab(disk: &Rc<Disk>, origin: &Rc<Origin>) -> Rc<Engine> {
    let sharing = Sharing::With(SimulatedTabs::join(origin, disk.host.clone()));
    support::open(disk.host.clone(), disk.connection(), sharing, 256 << 10)
}

/// The command that goes on with a new cursor, which has given nothing yet.
async fn open_cursor(engine: &Rc<Engine>) -> Document {
    let reply = ok(engine, doc! { "find": "c", "batchSize": 0 }).await;
    doc! { "getMore": reply.get_document("cursor").unwrap().get_i64("id").unwrap(), "collection": "c" }
}

/// Replaces the megabyte in `c` with another.
async fn rewrite(engine: &Rc<Engine>, round: i32) {
    ok(engine, delete("c", doc! {})).await;
    ok(engine, insert("c", round * 1000..(round + 1) * 1000)).await;
}

#[test]
fn another_tab_keeps_the_snapshot_of_a_cursor_and_nothing_more() {
    let (disk, origin) = (Disk::new(1), Rc::default());
    let (reader, writer) = (tab(&disk, &origin), tab(&disk, &origin));
    disk.host.run(async {
        rewrite(&writer, 0).await;
        let cursor = open_cursor(&reader).await;
        for round in 1..10 {
            rewrite(&writer, round).await;
        }
        disk.host.sleep(7.0 * MINUTE).await;
        ok(&writer, doc! { "compact": "c" }).await;
        assert!(disk.usage() < 3 << 20, "{} bytes", disk.usage());

        let found = drain(&reader, cursor).await.unwrap();
        assert!(found.iter().map(|found| found.get_i32("_id").unwrap()).eq(0..1000));
        disk.host.sleep(MINUTE).await;
        assert!(disk.usage() < 3 << 19, "{} bytes", disk.usage());
    });
}

#[test]
fn a_cursor_goes_on_in_its_snapshot_after_a_lost_connection() {
    let disk = Disk::new(1);
    let engine = tab(&disk, &Rc::default());
    disk.host.run(async {
        rewrite(&engine, 0).await;
        let cursor = open_cursor(&engine).await;
        disk.disconnect();
        rewrite(&engine, 1).await;
        ok(&engine, doc! { "compact": "c" }).await;
        assert_eq!(drain(&engine, cursor).await.unwrap()[999].get_i32("_id").unwrap(), 999);
    });
}

#[test]
fn on_a_full_disk_a_write_takes_the_room_of_a_forgotten_cursor() {
    let (disk, origin) = (Disk::new(1), Rc::default());
    disk.quota.set(2 << 20);
    let (reader, writer) = (tab(&disk, &origin), tab(&disk, &origin));
    disk.host.run(async {
        rewrite(&writer, 0).await;
        let cursor = open_cursor(&reader).await;
        disk.host.sleep(1000.0).await;
        rewrite(&writer, 1).await;
        assert_eq!(code(&drain(&reader, cursor).await.unwrap_err()), CURSOR_NOT_FOUND);
    });
}

#[test]
fn the_history_waits_for_a_stream_in_another_tab_and_then_shrinks() {
    let (disk, origin) = (Disk::new(1), Rc::default());
    let (reader, writer) = (tab(&disk, &origin), tab(&disk, &origin));
    disk.host.run(async {
        let start = ok(&reader, doc! { "startWatch": "c" }).await.get_document("resumeToken").unwrap().clone();
        let read = |after: &Document| doc! { "readChanges": "c", "startAfter": after, "stream": 1 };
        ok(&reader, read(&start)).await;
        for id in 0..10 {
            let document = doc! { "_id": id, "data": support::binary(vec![0; 8 << 20]) };
            ok(&writer, doc! { "insert": "c", "documents": [document] }).await;
        }
        let mut token = start.clone();
        for _ in 0..10 {
            let reply = ok(&reader, read(&token)).await;
            assert_eq!(reply.get_array("events").unwrap().len(), 1);
            token = reply.get_document("resumeToken").unwrap().clone();
        }
        disk.host.sleep(12.0 * MINUTE).await;
        assert_eq!(code(&send(&reader, read(&start)).await), 286);
    });
}

fn in_migration(mut command: Document, is_first: bool) -> Document {
    command.extend(doc! { "lsid": { "id": 1 }, "txnNumber": 1, "migrationClaim": 7, "codeVersion": 1 });
    command.extend(doc! { "startTransaction": is_first, "scopedTransaction": true });
    command
}

/// Claims the first migration for a minute, and has it add three megabytes.
async fn begin_migration(engine: &Rc<Engine>) {
    rewrite(engine, 0).await;
    ok(engine, doc! { "claimMigration": 7, "from": 0, "millis": 60_000 }).await;
    ok(engine, in_migration(insert("c", 1000..4000), true)).await;
}

#[test]
fn the_staged_pages_of_a_migration_outlast_renewals_and_other_tabs_upkeep() {
    let (disk, origin) = (Disk::new(1), Rc::default());
    let (migrating, other) = (tab(&disk, &origin), tab(&disk, &origin));
    disk.host.run(async {
        begin_migration(&migrating).await;
        assert!(disk.usage() > 7 << 19, "its pages are stored before its commit");
        // Enough commits for a checkpoint, and the refused write starts the other tab's upkeep.
        for _ in 0..40 {
            ok(&migrating, doc! { "claimMigration": 7, "millis": 60_000 }).await;
        }
        assert_ne!(code(&send(&other, insert("c", 9000..9001)).await), 0);
        disk.host.sleep(5000.0).await;
        assert_eq!(ids(&other, doc! { "find": "c" }).await.unwrap().len(), 1000);

        ok(&migrating, in_migration(doc! { "commitTransaction": 1 }, false)).await;
        disk.host.sleep(10.0 * MINUTE).await;
        let later = tab(&disk, &origin);
        assert_eq!(ids(&later, doc! { "find": "c" }).await.unwrap(), Vec::from_iter(0..4000));
        assert_valid(&later, "c").await;
    });
}

#[test]
fn the_staged_pages_of_a_stalled_migration_go_with_its_claim() {
    let (disk, origin) = (Disk::new(1), Rc::default());
    let (stalled, other) = (tab(&disk, &origin), tab(&disk, &origin));
    disk.host.run(async {
        begin_migration(&stalled).await;
        disk.host.sleep(2.0 * MINUTE).await;
        ok(&other, insert("c", 9000..9001)).await;
        disk.host.sleep(5000.0).await;
        assert!(disk.usage() < 2 << 20, "{} bytes", disk.usage());
        assert_eq!(code(&send(&stalled, in_migration(doc! { "commitTransaction": 1 }, false)).await), WRITE_CONFLICT);
        assert_eq!(ids(&other, doc! { "find": "c" }).await.unwrap().len(), 1001);
        assert_valid(&other, "c").await;
    });
}

#[test]
fn the_reservation_of_a_tab_that_has_stopped_delays_a_write_for_under_two_seconds() {
    let (disk, origin) = (Disk::new(1), Rc::default());
    let (stopped, other) = (tab(&disk, &origin), tab(&disk, &origin));
    disk.host.run(async {
        ok(&stopped, doc! { "reserveCollections": ["c"], "reservation": 1 }).await;
        let reserved_at = disk.host.now();
        let delayed = send(&other, insert("c", 0..1));
        ok(&other, insert("free", 0..1)).await;
        assert_eq!(ids(&other, doc! { "find": "free" }).await.unwrap(), [0]);
        assert!(disk.host.now() - reserved_at < 500);
        assert_eq!(ids(&other, doc! { "find": "c" }).await.unwrap(), [0], "a read waits for the write before it");
        assert_eq!(code(&delayed.await), 0);
        assert!((1000..2000).contains(&(disk.host.now() - reserved_at)));
    });
}

#[test]
fn a_migration_that_keeps_storing_one_index_leaves_no_copies_and_spares_its_cursors() {
    let disk = Disk::new(1);
    let engine = tab(&disk, &Rc::default());
    let scatter = |step: i32| {
        let key = doc! { "$toString": { "$sin": { "$add": ["$_id", step] } } };
        in_migration(
            doc! { "update": "c", "updates": [{ "q": {}, "u": [{ "$set": { "k": key } }], "multi": true }] },
            step == 0,
        )
    };
    disk.host.run(async {
        ok(&engine, doc! { "insert": "c", "documents": Vec::from_iter((0..10_000).map(|id| doc! { "_id": id })) })
            .await;
        ok(&engine, crate::index_on_k("c")).await;
        ok(&engine, doc! { "claimMigration": 7, "from": 0, "millis": 60_000 }).await;
        disk.quota.set(3 << 20);
        ok(&engine, scatter(0)).await;
        let find = doc! { "find": "c", "hint": "k", "batchSize": 0 };
        let cursor =
            ok(&engine, in_migration(find, false)).await.get_document("cursor").unwrap().get_i64("id").unwrap();
        ok(&engine, scatter(1)).await;
        assert_eq!(drain(&engine, doc! { "getMore": cursor, "collection": "c" }).await.unwrap().len(), 10_000);
        ok(&engine, in_migration(doc! { "commitTransaction": 1 }, false)).await;
        assert_valid(&tab(&disk, &Rc::default()), "c").await;
    });
}

#[test]
fn on_a_full_disk_a_write_takes_the_room_of_history_that_a_stream_has_not_read() {
    let disk = Disk::new(1);
    let engine = tab(&disk, &Rc::default());
    let large = |collection: &str, id: u64| {
        doc! { "insert": collection, "documents": [{ "data": support::binary(support::noise(id, 8 << 20)) }] }
    };
    disk.host.run(async {
        ok(&engine, doc! { "startWatch": "c" }).await;
        ok(&engine, doc! { "openStream": 1 }).await;
        for id in 0..11 {
            ok(&engine, large("c", id)).await;
        }
        disk.host.sleep(5000.0).await;
        disk.quota.set(disk.usage() + (1 << 20));
        ok(&engine, large("unwatched", 0)).await;
    });
}

#[test]
fn pages_that_were_kept_for_a_cursor_are_not_deleted_once_a_lost_commit_has_revived_them() {
    let disk = Disk::new(1);
    let (first, second) = (tab(&disk, &Rc::default()), tab(&disk, &Rc::default()));
    disk.host.run(async {
        rewrite(&first, 0).await;
        disk.host.sleep(5000.0).await;
        let (cursor, before) = (open_cursor(&first).await, disk.memory.records.borrow().clone());
        rewrite(&first, 1).await;
        disk.host.sleep(1000.0).await;

        disk.disconnect();
        disk.memory.records.replace(before);
        for id in 0..10 {
            ok(&second, insert("other", id..id + 1)).await;
        }
        drain(&first, cursor).await.unwrap();
        disk.host.sleep(MINUTE).await;
        assert_eq!(ids(&tab(&disk, &Rc::default()), doc! { "find": "c" }).await.unwrap(), Vec::from_iter(0..1000));
    });
}
