//! A lock manager whose answers take longer than a turn of the event loop.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use satcheldb::host::Host;
use satcheldb::native::SimulatedTabs;
use satcheldb::store::{Lock, LockMode, Sharing, Signal, Tabs};

use crate::insert;
use crate::support::disk::Disk;
use crate::support::{self, ok};

/// Its grant is on the way when the wait becomes long enough to steal, as it is for a tab that wakes.
struct SlowGrant(Rc<Disk>);

struct Granted;

impl Lock for Granted {
    fn is_stolen(&self) -> bool {
        false
    }
}

impl Tabs for SlowGrant {
    fn lock(&self, mode: LockMode) -> LocalBoxFuture<'static, Option<Box<dyn Lock>>> {
        assert_ne!(mode, LockMode::Steal, "the holder by now may be a later tab that still trusts its cache");
        let answer = self.0.host.sleep(if mode == LockMode::Wait { 1503.0 } else { 5.0 });
        Box::pin(async move {
            answer.await;
            (mode == LockMode::Wait).then(|| Box::new(Granted) as Box<dyn Lock>)
        })
    }

    fn post(&self, _: Signal) {}

    fn listen(&self, _: Option<Box<dyn Fn(Signal)>>) {}
}

#[test]
fn a_tab_whose_grant_is_on_its_way_does_not_steal() {
    let disk = Disk::new(1);
    let sharing = Sharing::With(Rc::new(SlowGrant(disk.clone())));
    disk.host.run(ok(&support::open(disk.host.clone(), disk.connection(), sharing, 1 << 20), insert("c", 0..1)));
}

/// A tab that dies before any message reaches it.
struct Deaf(Rc<SimulatedTabs>, Rc<Cell<u32>>);

impl Tabs for Deaf {
    fn lock(&self, mode: LockMode) -> LocalBoxFuture<'static, Option<Box<dyn Lock>>> {
        self.0.lock(mode)
    }

    fn post(&self, signal: Signal) {
        self.1.set(self.1.get() + u32::from(signal == Signal::Committed));
        self.0.post(signal);
    }

    fn listen(&self, _: Option<Box<dyn Fn(Signal)>>) {}
}

#[test]
fn commits_that_a_lone_writer_never_announced_are_found_after_its_term() {
    let (disk, origin, announcements) = (Disk::new(1), Rc::default(), Rc::new(Cell::new(0)));
    let open = |tabs: Rc<dyn Tabs>| support::open(disk.host.clone(), disk.connection(), Sharing::With(tabs), 1 << 20);
    let join = || SimulatedTabs::join(&origin, disk.host.clone());
    let (writer, reader) = (open(Rc::new(Deaf(join(), announcements.clone()))), open(join()));
    let nearest = || crate::ids(&reader, bson::doc! { "find": "c", "$readPreference": { "mode": "nearest" } });
    disk.host.run(async {
        ok(&writer, insert("c", 0..1)).await;
        assert_eq!(nearest().await.unwrap(), [0]);
        let announced = announcements.get();
        ok(&writer, insert("c", 1..2)).await;
        assert_eq!((announcements.get(), nearest().await.unwrap()), (announced, vec![0]));
        disk.host.sleep(1100.0).await;
        assert_eq!(nearest().await.unwrap(), [0, 1]);
    });
}
