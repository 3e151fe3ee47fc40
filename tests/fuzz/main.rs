//! A seeded mutation fuzzer for commands, their BSON and stored records.
//!
//! A seed fails by a panic, a reply that is not BSON, an index that disagrees with its documents, or by passing a
//! limit of stack, memory or processor time. `SATCHEL_FUZZ_MINUTES=60 cargo test --test fuzz no_seed -- --nocapture`
//! runs for that much processor time, `SATCHEL_FUZZ=7..8` picks seeds, and `SATCHEL_TRACE=1` prints each command first.

mod commands;
mod corpus;
mod findings;
mod mutate;
mod records;
#[path = "../support/mod.rs"]
mod support;

use std::alloc::System;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use bson::{Document, doc};
use cap::Cap;
use cpu_time::ProcessTime;
use fastrand::Rng;
use satcheldb::command::Engine;
use satcheldb::error::Code;
use satcheldb::native::SimulatedHost;
use satcheldb::store::{BytesBlob, MemoryBackend, Sharing};
use satcheldb::value::{Doc, DocBuf};

#[global_allocator]
static MEMORY: Cap<System> = Cap::new(System, 1 << 30);

/// What wasm has.
const STACK_BYTES: usize = 1 << 20;

/// A seed takes milliseconds. This only tells a hang from work, however busy the machine is.
const HANG: Duration = Duration::from_secs(20);

const MAX_FAILURES: usize = 50;

static SENT: AtomicU64 = AtomicU64::new(0);
static ACCEPTED: AtomicU64 = AtomicU64::new(0);

/// One engine, on a clock that moves while it works.
struct Target {
    host: Rc<SimulatedHost>,
    engine: Rc<Engine>,
}

impl Target {
    fn new(seed: u64, backend: Rc<MemoryBackend>, cache_bytes: usize) -> Target {
        let host = SimulatedHost::new(seed);
        host.tick.set(1);
        Target { engine: support::open(host.clone(), backend, Sharing::Sole, cache_bytes), host }
    }

    fn execute(&self, command: Vec<u8>, attachment: Option<Vec<u8>>) -> satcheldb::command::Reply {
        if std::env::var_os("SATCHEL_TRACE").is_some() {
            let shown = || Document::from_reader(&command[..]).map_or(hex::encode(&command), |doc| doc.to_string());
            println!("{}", on_large_stack(shown));
        }
        let reply =
            self.host.run(self.engine.execute(command, attachment.into_iter().map(BytesBlob::shared).collect()));
        SENT.fetch_add(1, Relaxed);
        ACCEPTED.fetch_add(reply.body.as_doc().get("code").is_none().into(), Relaxed);
        reply
    }

    /// Runs a command on sound storage, which must get a sound reply.
    fn run(&self, command: Vec<u8>) -> DocBuf {
        let attachment = attachment_for(&command);
        let reply = self.execute(command, attachment).body;
        if let Err(error) = Doc::checked(reply.as_doc().bytes()) {
            assert_eq!(error.code(), Code::Overflow, "the reply is not BSON: {error}");
        }
        assert_ne!(
            reply.as_doc().get("codeName").and_then(|name| name.as_str()),
            Some("InternalError"),
            "{}",
            reply.as_doc()
        );
        reply
    }

    fn validate(&self) {
        let list = doc! { "listCollections": 1, "nameOnly": true, "filter": { "type": "collection" } };
        let listed = self.host.run(support::drain(&self.engine, list));
        for collection in listed.unwrap() {
            let reply = self.host.run(support::ok(&self.engine, doc! { "validate": collection.get("name") }));
            assert_eq!(reply.get_bool("valid").ok(), Some(true), "{reply}");
        }
    }
}

/// A file's contents, or the reply of a sync server, which the corpus keeps in `comment` so that it is mutated too.
fn attachment_for(command: &[u8]) -> Option<Vec<u8>> {
    let command = Doc::checked(command).ok()?;
    if command.first()?.name == "putFilePart" {
        return Some(support::noise(1, 40_000));
    }
    let documents = command.element("comment")?.children()?.values().filter_map(|value| value.as_doc());
    Some(documents.flat_map(Doc::bytes).copied().collect())
}

impl Drop for Target {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.host.run(self.engine.close());
            self.host.stop();
        }
    }
}

/// For the `bson` crate's recursion, which is not ours to test.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// Runs `work` on a small stack. An overflow ends the process, but prints the thread's name first.
fn within_limits(name: String, work: impl FnOnce() + Send + 'static) -> bool {
    let (started, (running, ended)) = (ProcessTime::now(), mpsc::channel::<()>());
    let thread = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES);
    let thread = thread.spawn(move || (work(), drop(running))).unwrap();
    while ended.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
        assert!(started.elapsed() < HANG, "{name} hangs");
    }
    thread.join().is_ok()
}

#[test]
fn no_seed_fails() {
    let minutes = std::env::var("SATCHEL_FUZZ_MINUTES").map(|minutes| minutes.parse::<f64>().unwrap());
    let (began, mut failed, mut slowest, mut seeds) = (ProcessTime::now(), Vec::new(), (Duration::ZERO, 0), 0);
    for seed in support::seeds("SATCHEL_FUZZ", 0..if minutes.is_ok() { u64::MAX } else { 3000 }) {
        let is_time_up = minutes.as_ref().is_ok_and(|minutes| began.elapsed().as_secs_f64() > 60.0 * minutes);
        if is_time_up || failed.len() == MAX_FAILURES {
            break;
        }
        // Running out of memory names no thread.
        println!("seed {seed}");
        let (fuzz, started) = (if seed % 4 == 3 { records::fuzz } else { commands::fuzz }, ProcessTime::now());
        if !within_limits(format!("seed {seed}"), move || fuzz(&mut Rng::with_seed(seed))) {
            failed.push(seed);
        }
        (slowest, seeds) = (slowest.max((started.elapsed(), seed)), seeds + 1);
    }
    let [sent, accepted] = [&SENT, &ACCEPTED].map(|count| count.load(Relaxed));
    println!("{seeds} seeds in {:?}: {sent} commands, {accepted} accepted; slowest {slowest:?}", began.elapsed());
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}
