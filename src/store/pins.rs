//! Pins: what readers in any tab still need, and so must not be deleted yet.
//!
//! A cursor or a transaction pins the revision that it reads, and a change stream pins its place in the history.
//! Other tabs learn of a pin through a Web Lock that is named after it, which the browser drops if the tab dies.
//!
//! A pin is a request, and no result depends on its being honoured. Stored pages never change, so a reader whose
//! pages were deleted all the same finds them missing and fails. It never reads anything else in their place.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use super::lease::Lease;
use super::{Store, TreeId, View};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pinned {
    Snapshot(SnapshotPin),
    /// The entries after this number, in a tree of numbered entries such as the change history.
    Position(TreeId, u64),
}

/// Every page of one revision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SnapshotPin {
    pub revision: u64,
    /// Trees from this one on were made later.
    pub next_tree: TreeId,
    /// Whether its owner is sure to release it. Other pins may have been forgotten, so their room is limited.
    pub is_scoped: bool,
}

impl SnapshotPin {
    pub fn of(view: &View, is_scoped: bool) -> SnapshotPin {
        SnapshotPin { revision: view.revision(), next_tree: view.next_tree(), is_scoped }
    }
}

impl Pinned {
    fn encode(self) -> String {
        let (kind, tree, number) = match self {
            Pinned::Snapshot(pin) => (if pin.is_scoped { "scoped" } else { "snapshot" }, pin.next_tree, pin.revision),
            Pinned::Position(tree, number) => ("position", tree, number),
        };
        format!("{kind}:{}:{number}", tree.0)
    }

    fn decode(text: &str) -> Option<Pinned> {
        let mut parts = text.split(':');
        let kind = parts.next()?;
        let tree = TreeId(parts.next()?.parse().ok()?);
        let number = parts.next()?.parse().ok()?;
        Some(match kind {
            "position" => Pinned::Position(tree, number),
            _ => Pinned::Snapshot(SnapshotPin { revision: number, next_tree: tree, is_scoped: kind == "scoped" }),
        })
    }
}

/// The pin lasts until the last copy of this is dropped.
pub struct Pin {
    pinned: Pinned,
    /// What tells other tabs of it: a lock or, where there are none, the lease's sign that this tab is reading.
    notice: RefCell<Rc<dyn Any>>,
    is_published: Cell<bool>,
}

pub struct Pins {
    lease: Rc<Lease>,
    own: RefCell<Vec<Weak<Pin>>>,
    /// Set while a write is tried again on a full disk. The write may be the only copy, and a read can be repeated.
    pub(super) are_overridden: Cell<bool>,
}

impl Pins {
    pub(super) fn new(lease: Rc<Lease>) -> Rc<Pins> {
        Rc::new(Pins { lease, own: RefCell::default(), are_overridden: Cell::new(false) })
    }

    fn alive(&self) -> Vec<Rc<Pin>> {
        let mut own = self.own.borrow_mut();
        own.retain(|pin| pin.strong_count() > 0);
        own.iter().filter_map(Weak::upgrade).collect()
    }

    fn add(&self, pinned: Pinned) -> Rc<Pin> {
        self.alive().into_iter().find(|pin| pin.pinned == pinned).unwrap_or_else(|| {
            let pin =
                Rc::new(Pin { pinned, notice: RefCell::new(self.lease.reading()), is_published: Cell::new(false) });
            self.own.borrow_mut().push(Rc::downgrade(&pin));
            pin
        })
    }

    fn publish(&self, pin: &Pin) {
        if !pin.is_published.replace(true)
            && let Some(lock) = self.lease.tabs().and_then(|tabs| tabs.publish(&pin.pinned.encode()))
        {
            pin.notice.replace(lock);
        }
    }

    /// Those of this tab and of the others.
    pub(super) async fn all(&self) -> Vec<Pinned> {
        let published = match self.lease.tabs() {
            Some(tabs) => tabs.published_by_others().await,
            None => Vec::new(),
        };
        let others = published.iter().filter_map(|text| Pinned::decode(text));
        others.chain(self.alive().iter().map(|pin| pin.pinned)).collect()
    }
}

impl Store {
    /// Until the result is dropped, a tab that starts to write is told to keep replaced pages for a while.
    pub fn reading(&self) -> Rc<dyn Any> {
        self.lease.reading()
    }

    /// Keeps the stored pages of `view`. A pin that `is_scoped` is one that its owner is sure to release.
    pub fn pin(&self, view: &View, is_scoped: bool) -> Rc<Pin> {
        let pin = self.pager.pins.add(Pinned::Snapshot(SnapshotPin::of(view, is_scoped)));
        if self.is_shared() && !pin.is_published.get() {
            // In a later microtask, so that a cursor which is read to its end at once never pays for a lock.
            let (pins, pin) = (self.pager.pins.clone(), Rc::downgrade(&pin));
            self.host().spawn(Box::pin(async move { pin.upgrade().iter().for_each(|pin| pins.publish(pin)) }));
        }
        pin
    }

    /// Asks whoever trims `tree` to keep the entries after `number`. To move such a pin, make the new one first.
    pub fn pin_position(&self, tree: TreeId, number: u64) -> Rc<Pin> {
        let pin = self.pager.pins.add(Pinned::Position(tree, number));
        self.pager.pins.publish(&pin);
        pin
    }
}

impl View {
    /// The least position in `tree` that any tab has pinned.
    pub async fn pinned_position(&self, tree: TreeId) -> Option<u64> {
        let position = |pinned| match pinned {
            Pinned::Position(of, number) if of == tree => Some(number),
            _ => None,
        };
        self.pager.pins.all().await.into_iter().filter_map(position).min()
    }

    /// Whether the write under way has failed for lack of room, so that nothing should be kept for readers' sake.
    pub fn is_out_of_room(&self) -> bool {
        self.pager.pins.are_overridden.get()
    }
}
