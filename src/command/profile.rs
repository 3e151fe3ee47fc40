//! The profiler, which writes slow or all commands to the capped `system.profile`, and the counts behind `$indexStats`.
//!
//! As on the server, both belong to the running engine and start afresh with it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Engine;
use super::call::Call;
use super::engine::Request;
use crate::bail;
use crate::catalog::{Index, Settings};
use crate::error::Result;
use crate::host::Host;
use crate::plan::{Examined, Rows};
use crate::store::{Draft, Durability, TreeId, View};
use crate::value::{Doc, DocBuf, Fields, Value, Writer};

pub const COLLECTION: &str = "system.profile";
const COLLECTION_BYTES: i32 = 1 << 20;

/// A longer command is recorded as shortened text.
const MAX_COMMAND_BYTES: usize = 50 << 10;

pub struct Profiler {
    /// 0 for nothing, 1 for slow commands and 2 for all.
    level: Cell<i32>,
    slow_millis: Cell<i64>,
    /// Queries that have used each index, by its tree and in that order.
    index_uses: RefCell<Vec<(TreeId, u64)>>,
    /// When the counting of index uses began.
    pub since: i64,
}

/// What one command did.
#[derive(Default)]
pub struct Usage {
    pub examined: Examined,
    pub returned: u64,
    plan: Option<String>,
}

impl Usage {
    /// Takes over what `rows` has examined so far.
    pub fn add(&mut self, rows: &mut Rows, returned: u64) {
        let examined = std::mem::take(&mut rows.examined);
        self.examined.keys += examined.keys;
        self.examined.docs += examined.docs;
        self.returned += returned;
    }
}

impl Profiler {
    pub fn new(since: i64) -> Profiler {
        Profiler { level: Cell::new(0), slow_millis: Cell::new(100), index_uses: RefCell::default(), since }
    }

    pub fn is_on(&self) -> bool {
        self.level.get() > 0
    }

    pub fn note_use(&self, index: &Index) {
        let mut uses = self.index_uses.borrow_mut();
        match uses.binary_search_by_key(&index.tree, |(tree, _)| *tree) {
            Ok(position) => uses[position].1 += 1,
            Err(position) => uses.insert(position, (index.tree, 1)),
        }
    }

    /// The time, if commands are being timed.
    pub fn start(&self, host: &dyn Host) -> Option<f64> {
        self.is_on().then(|| host.monotonic())
    }

    pub fn note_plan(&self, rows: &Rows, usage: &mut Usage) {
        rows.used_indexes().for_each(|index| self.note_use(index));
        if self.is_on() && usage.plan.is_none() {
            usage.plan = Some(rows.summary());
        }
    }

    pub fn uses_of(&self, index: &Index) -> u64 {
        self.index_uses.borrow().iter().find(|(tree, _)| *tree == index.tree).map_or(0, |(_, uses)| *uses)
    }
}

pub async fn configure(call: &Call<'_>, _: &View) -> Result<Writer> {
    let (fields, profiler, mut reply) = (call.allow(&["slowms"])?, &call.engine.profiler, Writer::new());
    reply.field("was", profiler.level.get()).field("slowms", profiler.slow_millis.get() as i32);
    let slow_millis = fields.integer("slowms")?;
    match fields.need("profile", Fields::integer)? {
        level @ 0..=2 => profiler.level.set(level as i32),
        -1 => {}
        level => bail!(BadValue, "the profiling level is 0, 1 or 2, or -1 to ask; not {level}"),
    }
    profiler.slow_millis.set(slow_millis.unwrap_or(profiler.slow_millis.get()));
    Ok(reply)
}

impl Engine {
    /// Records a command that began at `started`, if the level asks for it.
    pub(super) fn profile(self: &Rc<Self>, call: &Call, started: Option<f64>) {
        let Some(started) = started.filter(|_| !self.is_closed.get()) else { return };
        let millis = (self.store.host().monotonic() - started) as i64;
        let collection =
            call.fields.string(if call.name == "getMore" { "collection" } else { call.name }).ok().flatten();
        // Reading the profile must not add to it, or a live view of it would never rest.
        let is_own = collection == Some(COLLECTION) || matches!(call.name, "profile" | "deleteExpired");
        if is_own || (self.profiler.level.get() < 2 && millis < self.profiler.slow_millis.get()) {
            return;
        }
        let command = DocBuf::build(|command| {
            command.field("profile", 1).begin_doc("entry");
            describe(call, collection.unwrap_or("$cmd"), millis, command);
            command.end();
        });
        let request = Request::new(command);
        drop(self.enqueue(|call, draft| Box::pin(store_entry(call, draft)), request, Durability::Relaxed));
    }
}

fn describe(call: &Call, collection: &str, millis: i64, entry: &mut Writer) {
    let operation = match call.name {
        "find" => "query",
        "getMore" => "getmore",
        "delete" => "remove",
        same @ ("insert" | "update") => same,
        _ => "command",
    };
    entry.field("_id", Value::ObjectId(&call.engine.object_ids.generate(call.context.now)));
    entry.field("op", operation).field("ns", call.namespace(collection).as_str());
    let (command, usage) = (call.fields.doc, call.usage.borrow());
    if command.bytes().len() > MAX_COMMAND_BYTES || command.is_deeper_than(50) {
        let text: String = command.to_string().chars().take(MAX_COMMAND_BYTES / 4).collect();
        entry.begin_doc("command").field("$truncated", text.as_str()).end();
    } else {
        entry.field("command", command);
    }
    entry.field("keysExamined", usage.examined.keys).field("docsExamined", usage.examined.docs);
    entry.field("nreturned", usage.returned).field("millis", millis as u64).field("ts", Value::Date(call.context.now));
    if let Some(plan) = &usage.plan {
        entry.field("planSummary", plan.as_str());
    }
}

async fn store_entry(call: &Call<'_>, draft: &mut Draft) -> Result<Writer> {
    let collection = match call.collection(draft, COLLECTION).await? {
        Some(collection) => collection,
        None => {
            let options = DocBuf::build(|options| _ = options.field("capped", true).field("size", COLLECTION_BYTES));
            call.engine
                .catalog
                .create(draft, COLLECTION, Settings::parse(Fields::new(options.as_doc(), ""), &call.context)?)
                .await?
        }
    };
    let entry: Doc = call.fields.need("entry", Fields::doc)?;
    call.writer(draft, collection).await?.insert(entry).await.map(|()| Writer::new())
}
