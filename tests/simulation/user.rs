//! What users do in their tabs, noted in the history as it happens.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bson::{Document, doc};
use satcheldb::command::Engine;

use crate::model::{Change, Counts, Fate, History, Read, Row, Snapshot, Write};
use crate::support::disk::Disk;
use crate::support::{self, code, drain, send};

const ROWS: u64 = 8;

/// Errors that a fault may cause, after which nothing was stored.
const FAULTS: &[&str] = &["StorageFailure", "QuotaExceeded", "StorageDisconnected", "StaleSnapshot"];
const ALWAYS_POSSIBLE: &[&str] = &[
    "WriteConflict",
    "SnapshotUnavailable",
    "ShutdownInProgress",
    "NamespaceNotFound",
    "QueryPlanKilled",
    "CursorNotFound",
];

#[derive(Clone, Copy, Default)]
pub struct File {
    pub upload: Fate,
    pub deletion: Option<Fate>,
}

pub struct Users {
    pub disk: Rc<Disk>,
    pub history: RefCell<History>,
    pub files: RefCell<Vec<File>>,
    /// Whether storage is cleared in this run, after which the history says nothing.
    pub forgets: bool,
    pub has_faults: bool,
    pub moment: Cell<u64>,
}

pub fn file_bytes(id: usize) -> Vec<u8> {
    support::noise(id as u64, [100, 33_000][id % 2])
}

pub fn find_all() -> Document {
    doc! { "find": "c", "projection": Snapshot::projection(), "batchSize": 1000, "singleBatch": true }
}

impl Users {
    fn now(&self) -> u64 {
        self.moment.replace(self.moment.get() + 1) + 1
    }

    fn below(&self, bound: u64) -> i32 {
        self.disk.below(bound) as i32
    }

    /// Fails the run on an error that nothing in it excuses.
    fn fate(&self, reply: &Document) -> Fate {
        let Ok(name) = reply.get_str("codeName") else { return Fate::Acknowledged(self.now()) };
        let is_fault = FAULTS.contains(&name) || name == "UnknownCommitResult";
        assert!(
            ALWAYS_POSSIBLE.contains(&name)
                || (self.has_faults && is_fault)
                || (self.forgets && name != "DataCorruption"),
            "{reply}"
        );
        self.disk.note(if name == "UnknownCommitResult" { "unknown outcomes" } else { "rejected commands" });
        if name == "UnknownCommitResult" { Fate::Unknown } else { Fate::Rejected }
    }

    /// Does one thing, and says whether that was to close the database.
    pub async fn act(self: Rc<Self>, engine: Rc<Engine>) -> bool {
        let choice = self.below(60);
        match choice {
            0 => engine.close().await,
            1..22 => self.write(&engine).await,
            22..37 => self.read(&engine, doc! {}).await,
            37..40 => self.read_in_batches(&engine).await,
            40..43 => self.write_nothing(&engine).await,
            43..49 => self.transact(&engine).await,
            49..54 => self.use_files(&engine).await,
            _ => self.rearrange(&engine).await,
        }
        choice == 0
    }

    fn change(&self) -> Change {
        let id = self.below(ROWS);
        let padding = [0, 0, 0, 300, 300, 9000, 25_000, 65_000][self.below(8) as usize];
        match self.below(8) {
            0..4 => {
                Change::Put(id, Row { badge: Some(self.below(12)).filter(|it| *it < 6), n: self.below(99), padding })
            }
            4 | 5 => Change::Add(id),
            6 => Change::AddToAll,
            _ => Change::DeleteFrom(id, id + 1 + self.below(3)),
        }
    }

    /// Gives the write's number and its stamp.
    fn begin(&self, changes: &[Change]) -> (usize, Document) {
        let writes = &mut self.history.borrow_mut().writes;
        writes.push(Write { changes: changes.to_vec(), began: self.now(), ..Write::default() });
        // A fresh `_id` each time that it runs, so that running twice would show.
        (writes.len() - 1, doc! { "insert": { "stamp": writes.len() as i32 - 1 } })
    }

    async fn write(&self, engine: &Rc<Engine>) {
        let changes: Vec<_> = (0..=self.below(3)).map(|_| self.change()).collect();
        let (number, stamp) = self.begin(&changes);
        let mut ops: Vec<_> = changes.iter().map(|change| change.op()).collect();
        ops.insert(self.below(ops.len() as u64 + 1) as usize, stamp);
        let reply = send(engine, doc! { "batchWrite": "c", "ops": ops, "ordered": false }).await;
        let write = &mut self.history.borrow_mut().writes[number];
        write.fate = self.fate(&reply);
        if let (Ok(matched), Ok(removed)) = (reply.get_i32("nMatched"), reply.get_i32("nRemoved")) {
            let refused = reply.get_array("writeErrors").map_or(0, Vec::len);
            write.counts = Some(Counts { matched: matched as usize, removed: removed as usize, refused });
            self.disk.note("acknowledged writes");
        }
    }

    async fn read(&self, engine: &Rc<Engine>, session: Document) {
        let (mut command, mut began) = (find_all(), self.now());
        match self.below(6) {
            0 => command.extend(doc! { "hint": "n" }),
            1 => command.extend(doc! { "hint": "_id_" }),
            2 if session.is_empty() => {
                command.extend(doc! { "$readPreference": { "mode": "nearest" } });
                began = 0;
            }
            _ => {}
        }
        command.extend(session);
        match drain(engine, command).await {
            Ok(found) => self.history.borrow_mut().reads.push(Read { began, saw: Snapshot::of(&found) }),
            Err(reply) => _ = self.fate(&reply),
        }
    }

    /// All the batches of a cursor must show one state, as a single read does.
    async fn read_in_batches(&self, engine: &Rc<Engine>) {
        let (began, mut command) = (self.now(), find_all());
        command.extend(doc! { "batchSize": 2, "singleBatch": false });
        command.extend((self.below(2) == 0).then(|| ("hint".into(), "n".into())));
        match drain(engine, command).await {
            Ok(found) => self.history.borrow_mut().reads.push(Read { began, saw: Snapshot::of(&found) }),
            Err(reply) => _ = self.fate(&reply),
        }
    }

    /// A reply that stores nothing passes no fence, and must be current all the same.
    async fn write_nothing(&self, engine: &Rc<Engine>) {
        let Some(stamp) = self.history.borrow().acknowledged_before(self.now()).last() else { return };
        let same = doc! { "stamp": stamp as i32 };
        let reply = send(engine, doc! { "update": "c", "updates": [{ "q": &same, "u": { "$set": &same } }] }).await;
        self.fate(&reply);
        assert!(self.forgets || reply.get_i32("n").unwrap_or(1) == 1, "a write is stale: it missed write {stamp}");
    }

    async fn transact(&self, engine: &Rc<Engine>) {
        let changes = [Change::Add(self.below(ROWS)), Change::Add(self.below(ROWS))];
        let (number, stamp) = self.begin(&changes);
        let session = doc! { "lsid": { "id": number as i32 }, "txnNumber": 1 };
        let within = |mut command: Document| {
            command.extend(session.clone());
            command
        };
        self.history.borrow_mut().writes[number].fate = Fate::Rejected;
        self.read(engine, within(doc! { "startTransaction": true })).await;
        for op in [changes[0].op(), stamp, changes[1].op()] {
            if code(&send(engine, within(doc! { "batchWrite": "c", "ops": [op] })).await) != 0 {
                send(engine, within(doc! { "abortTransaction": 1 })).await;
                return;
            }
        }
        self.history.borrow_mut().writes[number].fate = Fate::Unknown;
        let reply = send(engine, within(doc! { "commitTransaction": 1 })).await;
        self.history.borrow_mut().writes[number].fate = self.fate(&reply);
        self.disk.note(if code(&reply) == 0 { "committed transactions" } else { "failed transactions" });
    }

    async fn use_files(&self, engine: &Rc<Engine>) {
        let is_kept = |file: &File| matches!(file, File { upload: Fate::Acknowledged(_), deletion: None });
        let kept = self.files.borrow().iter().position(is_kept).filter(|_| self.below(2) == 0);
        if let Some(id) = kept {
            self.files.borrow_mut()[id].deletion = Some(Fate::Unknown);
            let reply = send(engine, doc! { "deleteFile": "fs", "id": id as i32 }).await;
            self.files.borrow_mut()[id].deletion = Some(self.fate(&reply));
        } else {
            let id = self.files.borrow().len();
            self.files.borrow_mut().push(File::default());
            let reply = support::upload(engine, id as i32, file_bytes(id)).await;
            self.files.borrow_mut()[id].upload = self.fate(&reply);
        }
    }

    /// Commands that must leave the rows as they are.
    async fn rearrange(&self, engine: &Rc<Engine>) {
        let command = match self.below(8) {
            0 => doc! { "createIndexes": "c", "indexes": [{ "key": { "tags": 1 }, "name": "tags" }] },
            1 => doc! { "dropIndexes": "c", "index": "tags" },
            2 => doc! { "reIndex": "c" },
            3 => doc! { "compact": "c" },
            4 => doc! { "aggregate": "c", "pipeline": [{ "$limit": 3 }, { "$out": "copy" }], "cursor": {} },
            5 => doc! { "drop": "copy" },
            6 => doc! { "startWatch": "c" },
            _ => doc! { "validate": "c" },
        };
        let reply = send(engine, command).await;
        self.fate(&reply);
        assert!(reply.get_bool("valid").unwrap_or(true), "{reply}");
    }
}
