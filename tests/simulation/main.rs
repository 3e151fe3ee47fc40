//! Several tabs on one faulty disk, deterministically, checked against a plain model.
//!
//! `SATCHEL_SIMULATE=0..100000 cargo test --test simulation no_seed -- --nocapture` runs more seeds, and prints what
//! they went through.

mod model;
#[path = "../support/mod.rs"]
mod support;
mod tab;
mod user;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;

use bson::doc;
use futures_util::future::{Either, join_all, select};
use satcheldb::command::Engine;
use satcheldb::host::Host;
use satcheldb::native::{Origin, SimulatedTabs};
use satcheldb::store::Sharing;

use model::{Fate, Snapshot};
use support::disk::{Disk, Fencing, OPEN_BATCH, PAGE};
use support::{drain, ok};
use tab::{Hazards, Tab};
use user::Users;

const ACTS: u64 = 30;

/// On the simulated clock.
const PATIENCE_MILLIS: f64 = 600_000.0;

fn pick<T: Copy>(disk: &Disk, choices: &[T]) -> T {
    choices[disk.below(choices.len() as u64) as usize]
}

fn open_alone(disk: &Rc<Disk>) -> Rc<Engine> {
    support::open(disk.host.clone(), disk.connection(), Sharing::With(SimulatedTabs::unconnected()), 64 << 20)
}

async fn simulate(disk: &Rc<Disk>) {
    let first = open_alone(disk);
    let indexes = [
        doc! { "key": { "badge": 1 }, "name": "badge", "unique": true, "sparse": true },
        doc! { "key": { "n": -1 }, "name": "n" },
    ];
    ok(&first, doc! { "createIndexes": "c", "indexes": indexes.to_vec() }).await;
    first.close().await;

    let hazards = Hazards {
        has_locks: disk.below(4) > 0,
        pauses: pick(disk, &[0, 30, 300]),
        freezes: pick(disk, &[0, 5, 30]),
        kills: pick(disk, &[0, 0, 2, 10]),
        lost_messages: pick(disk, &[0, 0, 300, 1000]),
    };
    disk.fault_rate.set(pick(disk, &[0, 0, 3, 15]));
    disk.quota.set(pick(disk, &[usize::MAX, usize::MAX, usize::MAX, usize::MAX, 400_000, 700_000]));
    // When work takes time, commands yield in the middle.
    disk.host.tick.set(pick(disk, &[0, 0, 1, 9]));
    let forgets = disk.below(16) == 0;
    // Without messages, tabs do not know to keep old pages for each other.
    let has_faults = disk.fault_rate.get() > 0 || disk.quota.get() < usize::MAX || hazards.lost_messages > 0;
    let (history, files, moment) = Default::default();
    let users = Rc::new(Users { disk: disk.clone(), history, files, moment, forgets, has_faults });

    let origin = Rc::<Origin>::default();
    let open = || Tab::open(disk, &origin, hazards, pick(disk, &[1, 100_000, 64 << 20, 64 << 20]));
    let tabs: Vec<_> = (0..2 + disk.below(2)).map(|_| RefCell::new(open())).collect();
    let crowd = tabs.len() + disk.below(3) as usize;
    let visit = async |tab: &RefCell<Rc<Tab>>| {
        for _ in 0..ACTS / crowd as u64 {
            disk.host.sleep(pick(disk, &[0.0, 0.0, 0.0, 3.0, 20.0, 300.0, 900.0])).await;
            if forgets && disk.below(10) == 0 {
                disk.note("clearings");
                disk.clear();
            }
            if !tab.borrow().is_alive() {
                tab.replace(open());
            }
            let current = tab.borrow().clone();
            if current.run(|engine| users.clone().act(engine)).await == Some(true) {
                current.kill();
            }
        }
    };
    let visits = join_all(tabs.iter().cycle().take(crowd).map(visit));
    assert!(matches!(select(pin!(visits), disk.host.sleep(PATIENCE_MILLIS)).await, Either::Left(_)), "a call hangs");
    tabs.iter().for_each(|tab| tab.borrow().kill());

    disk.host.tick.set(0);
    disk.fault_rate.set(0);
    disk.quota.set(usize::MAX);
    check_what_is_stored(disk, &users).await;
}

async fn check_what_is_stored(disk: &Rc<Disk>, users: &Users) {
    let engine = open_alone(disk);
    let stored = Snapshot::of(&drain(&engine, user::find_all()).await.unwrap());
    if !users.forgets {
        users.history.borrow().check(&stored);
        check_files(&engine, users).await;
    }
    // This checkpoints and deletes all garbage. Validating then reads every page that is in use.
    ok(&engine, doc! { "create": "empty" }).await;
    ok(&engine, doc! { "compact": "empty" }).await;
    disk.keys_read.take();
    for collection in drain(&engine, doc! { "listCollections": 1, "nameOnly": true }).await.unwrap() {
        let reply = ok(&engine, doc! { "validate": collection.get("name") }).await;
        assert!(reply.get_bool("valid").unwrap(), "{reply}");
    }
    let is_of_collection = |key: &Vec<u8>| key[1..5] >= 16_u32.to_be_bytes()[..];
    let mut leaked = disk.keys(&[PAGE]);
    leaked.retain(|key| is_of_collection(key) && !disk.keys_read.borrow().contains(key));
    leaked.retain(|key| !disk.batches_of_losers.borrow().contains(&key[5..13]));
    leaked.extend(disk.keys(&[OPEN_BATCH]));
    assert!(leaked.is_empty(), "these records are leaked: {leaked:02x?}");
}

async fn check_files(engine: &Rc<Engine>, users: &Users) {
    for (id, file) in users.files.take().into_iter().enumerate() {
        let bytes = support::download(engine, id as i32).await.ok();
        let should_exist = match (file.upload, file.deletion) {
            (Fate::Unknown, _) | (_, Some(Fate::Unknown)) => bytes.is_some(),
            (Fate::Rejected, _) | (_, Some(Fate::Acknowledged(_))) => false,
            _ => true,
        };
        assert!(bytes == should_exist.then(|| user::file_bytes(id)), "file {id} is wrong");
    }
}

/// Gives what the seed went through, or why it failed.
fn run(seed: u64, fencing: Fencing) -> Result<BTreeMap<&'static str, u64>, String> {
    let disk = Disk::new(seed);
    disk.fencing.set(fencing);
    let outcome = catch_unwind(AssertUnwindSafe(|| disk.host.run(simulate(&disk))));
    disk.host.stop();
    outcome.map(|()| disk.tally.take()).map_err(|panic| panic.downcast_ref::<String>().cloned().unwrap_or_default())
}

#[test]
fn no_seed_fails() {
    let (mut failed, mut total) = (Vec::new(), BTreeMap::new());
    let seeds = support::seeds("SATCHEL_SIMULATE", 0..1500);
    for seed in seeds.clone() {
        match run(seed, Fencing::Sound) {
            Ok(tally) => tally.into_iter().for_each(|(what, count)| *total.entry(what).or_insert(0) += count),
            Err(why) => {
                println!("seed {seed} fails: {why}");
                failed.push(seed);
            }
        }
    }
    println!("seeds {seeds:?}: {total:#?}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    let hazards = "failed writes,lost writes,half-reported writes,writes over quota,stolen leases,killed tabs,spills,\
        checkpoints,committed transactions,commits fenced by a later revision,commits fenced by their own revision";
    assert!(
        seeds.count() < 200 || hazards.split(',').all(|hazard| total.contains_key(hazard)),
        "the runs are too tame"
    );
}

#[test]
fn a_seed_runs_the_same_way_twice() {
    assert!((0..5).all(|seed| run(seed, Fencing::Sound) == run(seed, Fencing::Sound)));
}

#[test]
fn it_catches_either_half_of_the_fence_being_broken() {
    for fencing in [Fencing::IgnoresLaterRevisions, Fencing::Overwrites] {
        let loses_a_write =
            |seed: &u64| run(*seed, fencing).is_err_and(|why| why.contains("acknowledged and then lost"));
        let seed = (0..500).find(loses_a_write).unwrap_or_else(|| panic!("{fencing:?} goes unnoticed"));
        println!("{fencing:?} loses a write with seed {seed}");
        assert_eq!(run(seed, Fencing::Sound).err(), None);
    }
}
