//! Storage that is cleared, goes back in time or never answers, and a lock that is stolen.

use std::cell::RefCell;
use std::rc::Rc;

use bson::doc;
use futures_util::future::{join, join_all};
use satcheldb::host::Host;
use satcheldb::native::SimulatedTabs;
use satcheldb::store::{EventKind, LockMode, Sharing, Tabs};

use crate::support::disk::{Disk, TIMEOUT_MILLIS};
use crate::support::{self, code, ok, send};
use crate::{assert_valid, ids, insert, open};

#[test]
fn nothing_of_a_cleared_database_reaches_its_successor() {
    for moment in 0..30 {
        let disk = Disk::new(moment);
        disk.host.run(async {
            let engine = open(&disk);
            ok(&engine, insert("c", 0..5)).await;
            ok(&engine, insert("c", 5..10)).await;
            // Work takes time, and a read that is under way connects again in the middle of the write.
            disk.host.tick.set(8);
            let clear = async {
                disk.host.sleep(moment as f64 * 4.0).await;
                disk.clear();
                send(&engine, doc! { "find": "c", "lsid": { "id": 1 }, "txnNumber": 1, "startTransaction": true }).await
            };
            let early = send(&engine, doc! { "find": "c" });
            let late = async {
                disk.host.sleep(moment as f64 * 4.0 + 1.0).await;
                early.await
            };
            join(join(send(&engine, insert("c", 10..300)), late), clear).await;
            disk.host.tick.set(0);
            let stored = ids(&open(&disk), doc! { "find": "c" }).await.unwrap();
            assert!(stored.is_empty() || stored == Vec::from_iter(10..300));
        });
    }
}

#[test]
fn writes_that_the_browser_forgot_are_reported_and_not_built_on() {
    let (disk, events) = (Disk::new(1), Rc::new(RefCell::new(Vec::new())));
    disk.host.run(async {
        let (engine, heard) = (open(&disk), events.clone());
        engine.on_event(move |event| heard.borrow_mut().push(event.kind));
        ok(&engine, insert("c", 0..1)).await;
        let flushed = disk.memory.records.borrow().clone();
        ok(&engine, insert("c", 1..2)).await;
        disk.disconnect();
        disk.memory.records.replace(flushed);
        ok(&engine, insert("c", 2..3)).await;
        assert_eq!(ids(&open(&disk), doc! { "find": "c" }).await.unwrap(), [0, 2]);
    });
    assert_eq!(events.take(), [EventKind::ConnectionLost, EventKind::StorageCleared]);
}

#[test]
fn closing_does_not_make_a_deleted_database_again() {
    let disk = Disk::new(1);
    disk.host.run(async {
        let engine = open(&disk);
        ok(&engine, insert("c", 0..50)).await;
        ok(&engine, insert("c", 50..100)).await;
        disk.clear();
        engine.close().await;
        assert_eq!(disk.usage(), 0);
    });
}

#[test]
fn calls_that_wait_on_silent_storage_time_out_together_and_the_handle_lives_on() {
    let disk = Disk::new(1);
    disk.host.run(async {
        let engine = open(&disk);
        ok(&engine, insert("c", 0..1)).await;
        disk.is_silent.set(true);
        let began = disk.host.monotonic();
        let reads = (0..50).map(|_| doc! { "find": "c" });
        let calls = reads.chain((1..50).map(|id| insert("c", id..id + 1))).map(|command| send(&engine, command));
        assert!(join_all(calls.collect::<Vec<_>>()).await.iter().all(|reply| code(reply) == 900_001));
        assert!(disk.host.monotonic() - began < 2.1 * TIMEOUT_MILLIS);

        for mut command in [doc! { "find": "c" }, insert("c", 50..51), doc! { "find": "c" }] {
            let began = disk.host.monotonic();
            command.insert("maxTimeMS", 100);
            assert_eq!(code(&send(&engine, command).await), 50);
            assert!(disk.host.monotonic() - began < 150.0);
        }

        disk.is_silent.set(false);
        disk.host.sleep(2.0 * TIMEOUT_MILLIS).await;
        ok(&engine, insert("c", 60..61)).await;
        assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap(), [0, 60]);
        assert_valid(&engine, "c").await;
    });
}

#[test]
fn no_read_is_stale_when_a_thief_dies_before_its_own_commit() {
    for seed in 0..100 {
        let (disk, origin) = (Disk::new(seed), Rc::default());
        let join_tabs = || SimulatedTabs::join(&origin, disk.host.clone());
        let [writer, reader] =
            [(); 2].map(|()| support::open(disk.host.clone(), disk.connection(), Sharing::With(join_tabs()), 1 << 20));
        disk.host.run(async {
            ok(&reader, insert("c", 0..1)).await;
            ok(&writer, insert("c", 1..2)).await;
            let steal_and_read = async {
                disk.host.next_task().await;
                drop(join_tabs().lock(LockMode::Steal).await);
                ids(&reader, doc! { "find": "c" }).await
            };
            let _ = join(ok(&writer, insert("c", 2..3)), steal_and_read).await;
            assert_eq!(ids(&reader, doc! { "find": "c" }).await.unwrap(), [0, 1, 2], "seed {seed}");
        });
    }
}
