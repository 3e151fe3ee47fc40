//! What the database should hold, as a plain map, and the check of a run's history against it.
//!
//! Every write also inserts a stamp with its number, in the same command or transaction. So the stamps that are stored
//! at the end give the order of all writes, and those that a read saw say which state it must have seen.

use std::collections::BTreeMap;

use bson::{Document, doc};

use crate::support::{binary, noise};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Row {
    /// Has a unique index.
    pub badge: Option<i32>,
    pub n: i32,
    pub padding: usize,
}

pub type Rows = BTreeMap<i32, Row>;

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Put(i32, Row),
    Add(i32),
    AddToAll,
    DeleteFrom(i32, i32),
}

impl Change {
    /// As one of the `ops` of a `batchWrite`.
    pub fn op(self) -> Document {
        let add = doc! { "$inc": { "n": 1 } };
        match self {
            Change::Put(id, Row { badge, n, padding }) => {
                let mut row = doc! { "n": n, "tags": [id, n], "padding": binary(noise(n as u64, padding)) };
                row.extend(badge.map(|badge| ("badge".into(), badge.into())));
                doc! { "update": { "q": { "_id": id }, "u": row, "upsert": true } }
            }
            Change::Add(id) => doc! { "update": { "q": { "_id": id }, "u": add, "upsert": true } },
            Change::AddToAll => doc! { "update": { "q": { "n": { "$gte": 0 } }, "u": add, "multi": true } },
            Change::DeleteFrom(id, end) => {
                doc! { "delete": { "q": { "_id": { "$gte": id, "$lt": end } }, "limit": 0 } }
            }
        }
    }

    fn apply(self, rows: &mut Rows, counts: &mut Counts) {
        let before = rows.len();
        match self {
            Change::Put(id, Row { badge: badge @ Some(_), .. })
                if rows.iter().any(|(other, row)| *other != id && row.badge == badge) =>
            {
                counts.refused += 1
            }
            Change::Put(id, row) => counts.matched += usize::from(rows.insert(id, row).is_some()),
            Change::Add(id) => {
                rows.entry(id).or_default().n += 1;
                counts.matched += usize::from(rows.len() == before);
            }
            Change::AddToAll => {
                rows.values_mut().for_each(|row| row.n += 1);
                counts.matched += before;
            }
            Change::DeleteFrom(first, end) => {
                rows.retain(|id, _| !(first..end).contains(id));
                counts.removed += before - rows.len();
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub matched: usize,
    pub removed: usize,
    pub refused: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    /// Its tab died, or was told that the outcome is unknown.
    #[default]
    Unknown,
    Rejected,
    /// At this moment.
    Acknowledged(u64),
}

/// Moments are steps of one counter for all tabs.
#[derive(Debug, Default)]
pub struct Write {
    pub changes: Vec<Change>,
    pub began: u64,
    pub fate: Fate,
    pub counts: Option<Counts>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    pub stamps: Vec<usize>,
    pub rows: Rows,
}

impl Snapshot {
    pub fn projection() -> Document {
        doc! { "stamp": 1, "badge": 1, "n": 1, "padding": { "$binarySize": "$padding" } }
    }

    pub fn of(documents: &[Document]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for found in documents {
            let number = |name| found.get_i32(name).ok();
            if let Some(stamp) = number("stamp") {
                snapshot.stamps.push(stamp as usize);
                continue;
            }
            let row = Row {
                badge: number("badge"),
                n: number("n").unwrap(),
                padding: number("padding").unwrap_or(0) as usize,
            };
            assert!(snapshot.rows.insert(number("_id").unwrap(), row).is_none(), "a read gave {found} twice");
        }
        snapshot
    }
}

pub struct Read {
    /// It must see what was acknowledged before this moment.
    pub began: u64,
    pub saw: Snapshot,
}

#[derive(Default)]
pub struct History {
    pub writes: Vec<Write>,
    pub reads: Vec<Read>,
}

impl History {
    pub fn acknowledged_before(&self, moment: u64) -> impl Iterator<Item = usize> {
        (0..self.writes.len())
            .filter(move |&at| matches!(self.writes[at].fate, Fate::Acknowledged(then) if then < moment))
    }

    /// `stored` has its stamps in the order of insertion.
    pub fn check(&self, stored: &Snapshot) {
        let order = &stored.stamps;
        for number in self.acknowledged_before(u64::MAX) {
            assert!(order.contains(&number), "write {number} was acknowledged and then lost");
        }
        let mut states = vec![Rows::new()];
        for (position, &number) in order.iter().enumerate() {
            let (write, earlier) = (&self.writes[number], &order[..position]);
            assert!(!earlier.contains(&number), "write {number} was applied twice");
            assert_ne!(write.fate, Fate::Rejected, "write {number} was stored");
            for before in self.acknowledged_before(write.began) {
                assert!(earlier.contains(&before), "write {number} overtook write {before}");
            }
            let (mut rows, mut counts) = (states[position].clone(), Counts::default());
            write.changes.iter().for_each(|change| change.apply(&mut rows, &mut counts));
            assert_eq!(write.counts.unwrap_or(counts), counts, "the reply to write {number} is wrong");
            states.push(rows);
        }
        assert_eq!(stored.rows, states[order.len()], "what is stored is not what the writes made");
        for Read { began, saw } in &self.reads {
            let is_prefix =
                order.get(..saw.stamps.len()).is_some_and(|all| all.iter().all(|it| saw.stamps.contains(it)));
            assert!(is_prefix, "a read saw {:?}, but the order is {order:?}", saw.stamps);
            assert_eq!(saw.rows, states[saw.stamps.len()], "a read saw a state that never was");
            for number in self.acknowledged_before(*began) {
                assert!(saw.stamps.contains(&number), "a read is stale: it missed write {number}");
            }
        }
    }
}
