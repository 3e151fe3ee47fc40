//! A full disk, and storage that stays bounded.

use std::rc::Rc;

use bson::{Document, doc};
use satcheldb::command::Engine;
use satcheldb::host::Host;

use crate::support::disk::{Disk, RESERVE, REVISION};
use crate::support::{self, code, ok, send};
use crate::{assert_valid, delete, ids, index_on_k, insert, open};

const QUOTA_EXCEEDED: i32 = 900_002;

fn disk_of(bytes: usize) -> Rc<Disk> {
    let disk = Disk::new(1);
    disk.quota.set(bytes);
    disk
}

/// Inserts in ever smaller batches until not even one document fits. Gives the next id.
async fn fill(engine: &Rc<Engine>, mut next: i32, mut batch: i32) -> i32 {
    while batch > 0 {
        match code(&send(engine, insert("c", next..next + batch)).await) {
            0 => next += batch,
            QUOTA_EXCEEDED => batch /= 4,
            other => panic!("code {other}"),
        }
    }
    next
}

#[test]
fn each_way_of_deleting_makes_room_on_the_same_handle() {
    let ways: [fn(i32) -> Document; 4] = [
        |_| doc! { "drop": "c" },
        |_| doc! { "dropDatabase": 1 },
        |_| delete("c", doc! {}),
        |count| delete("c", doc! { "_id": { "$lt": count / 2 } }),
    ];
    // Small batches stay in the log, and large ones go straight to pages.
    for (way, batch) in ways.iter().flat_map(|way| [(way, 16), (way, 256)]) {
        let disk = disk_of(2 << 20);
        disk.host.run(async {
            let engine = open(&disk);
            ok(&engine, index_on_k("c")).await;
            let count = fill(&engine, 0, batch).await;
            assert!(count > 1400, "only {count} kilobytes fit");
            assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap(), Vec::from_iter(0..count));
            ok(&engine, way(count)).await;
            assert!(fill(&engine, count, batch).await > count + 600, "{} in batches of {batch}", way(count));
            assert_valid(&open(&disk), "c").await;
        });
    }
}

#[test]
fn a_disk_that_something_else_filled_can_be_read_and_freed_by_a_new_tab() {
    let disk = Disk::new(1);
    disk.host.run(async {
        let first = open(&disk);
        for id in (0..1500).step_by(10) {
            ok(&first, insert("c", id..id + 10)).await;
        }
        assert_eq!(code(&support::upload(&first, 1, support::noise(1, 500_000)).await), 0);
        disk.quota.set(disk.usage());

        let (engine, writes) = (open(&disk), disk.count("writes"));
        assert_eq!(ids(&engine, doc! { "find": "c" }).await.unwrap().len(), 1500);
        assert_eq!(disk.count("writes"), writes, "opening and reading write nothing");
        ok(&engine, doc! { "deleteFile": "fs", "id": 1 }).await;
        ok(&engine, insert("c", 2000..2300)).await;
        ok(&engine, delete("c", doc! { "_id": { "$lt": 1000 } })).await;
        ok(&engine, insert("c", 3000..3800)).await;
    });
}

#[test]
fn a_delete_is_not_failed_by_the_inserts_around_it() {
    let disk = disk_of(1 << 20);
    disk.host.run(async {
        let engine = open(&disk);
        fill(&engine, 0, 64).await;
        let commands = [insert("c", 5000..7000), delete("c", doc! { "_id": { "$lt": 300 } }), insert("c", 8000..8100)];
        let replies = futures_util::future::join_all(commands.map(|command| send(&engine, command))).await;
        assert_eq!(replies.iter().map(code).collect::<Vec<_>>(), [QUOTA_EXCEEDED, 0, 0]);
    });
}

#[test]
fn deleting_one_at_a_time_keeps_a_full_disk_in_use() {
    let disk = disk_of(1 << 20);
    disk.host.run(async {
        let engine = open(&disk);
        let (mut oldest, mut next) = (0, fill(&engine, 0, 64).await);
        for _ in 0..150 {
            while code(&send(&engine, insert("c", next..next + 1)).await) == QUOTA_EXCEEDED {
                ok(&engine, delete("c", doc! { "_id": oldest })).await;
                oldest += 1;
            }
            next += 1;
        }
        assert!(oldest < 220, "{oldest} deletes made room for 150 inserts");
    });
}

#[test]
fn a_reserve_that_a_dying_tab_spent_comes_back() {
    let disk = Disk::new(1);
    disk.host.run(async {
        ok(&open(&disk), insert("c", 0..1)).await;
        let reserve = disk.keys(&[RESERVE]);
        disk.memory.records.borrow_mut().retain(|key, _| key[0] != RESERVE);
        let engine = open(&disk);
        ok(&engine, insert("c", 1..2)).await;
        disk.host.sleep(1000.0).await;
        assert_eq!((disk.keys(&[RESERVE]), reserve.len()), (reserve, 8));
    });
}

#[test]
fn storage_stays_bounded_over_many_short_visits() {
    let disk = Disk::new(1);
    disk.host.run(async {
        let mut sizes = Vec::new();
        for visit in 0..25 {
            let engine = open(&disk);
            ok(&engine, insert("c", visit * 100..visit * 100 + 100)).await;
            for id in (visit * 100 - 100..visit * 100).step_by(3) {
                ok(&engine, delete("c", doc! { "_id": { "$lt": id + 3 } })).await;
            }
            engine.close().await;
            let log = disk
                .memory
                .records
                .borrow()
                .iter()
                .filter(|(key, _)| key[0] == REVISION)
                .map(|(_, record)| support::disk::size(record))
                .sum::<usize>();
            sizes.push((disk.usage(), log));
        }
        assert!(sizes[1..].iter().all(|(all, log)| *all < 450_000 && *log < 700), "{sizes:?}");
    });
}

#[test]
fn endless_churn_takes_bounded_room() {
    let disk = Disk::new(1);
    let (engine, mut peaks) = (open(&disk), [0; 2]);
    let touch = doc! { "update": "c", "updates": [{ "q": {}, "u": { "$inc": { "k": 1 } }, "multi": true }] };
    disk.host.run(async {
        ok(&engine, index_on_k("c")).await;
        for round in 0..600 {
            ok(&engine, insert("c", round * 100..round * 100 + 100)).await;
            ok(&engine, touch.clone()).await;
            ok(&engine, delete("c", doc! { "_id": { "$lt": round * 100 - 200 } })).await;
            let peak = &mut peaks[round as usize / 300];
            *peak = disk.usage().max(*peak);
        }
    });
    assert!(peaks[1] < peaks[0] / 4 * 5, "{peaks:?}");
}
