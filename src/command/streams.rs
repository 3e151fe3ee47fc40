//! The change streams that are being read. Each pins its place, so that the history is not trimmed past it.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::call::Call;
use super::idle::TIMEOUT_MILLIS;
use super::live::Run;
use crate::catalog::history;
use crate::error::Result;
use crate::store::Pin;
use crate::value::{Fields, Writer};

/// Moving a pin costs a lock, so it may lag this many events behind its stream while the history is of normal size.
const MAX_LAG: u64 = 1024;

struct Stream {
    /// The number of the event that the pin is after.
    position: u64,
    pin: Rc<Pin>,
    /// On the monotonic clock.
    used_at: f64,
    /// The live run of its latest read, which lasts for as long as the stream waits for an event.
    run: Weak<Run>,
}

/// By the ids that their clients chose.
#[derive(Default)]
pub struct Streams(RefCell<FxHashMap<i64, Stream>>);

impl Streams {
    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn clear(&self) {
        self.0.take();
    }

    /// A stream that has timed out can still be read, for as long as the history reaches back to its place.
    pub fn close_timed_out(&self, now: f64) {
        self.0.borrow_mut().retain(|_, stream| {
            if stream.run.strong_count() > 0 {
                stream.used_at = now;
            }
            now - stream.used_at < TIMEOUT_MILLIS
        });
    }
}

/// Notes that the stream `id` needs the events after `position`.
pub fn note_position(call: &Call, id: i64, position: u64) {
    let (engine, store) = (call.engine, &call.engine.store);
    let is_near = |stream: &Stream| {
        let may_lag = if history::is_overgrown(&store.last_known()) { 0 } else { MAX_LAG };
        (stream.position..=stream.position + may_lag).contains(&position)
    };
    let mut streams = engine.streams.0.borrow_mut();
    let (position, pin) = match streams.get(&id).filter(|stream| is_near(stream)) {
        Some(stream) => (stream.position, stream.pin.clone()),
        None => (position, history::pin(store, position)),
    };
    let run = call.live.as_ref().map(Rc::downgrade).unwrap_or_default();
    streams.insert(id, Stream { position, pin, used_at: store.host().monotonic(), run });
    drop(streams);
    engine.note_held(0);
}

/// Pins the whole history at the call, for a stream whose first read must still wait for its `startWatch`.
pub fn open_stream(call: &Call) -> Result<Writer> {
    note_position(call, call.allow(&[])?.need(call.name, Fields::integer)?, 0);
    Ok(Writer::new())
}

pub fn close_stream(call: &Call) -> Result<Writer> {
    let id = call.allow(&[])?.need(call.name, Fields::integer)?;
    call.engine.streams.0.borrow_mut().remove(&id);
    Ok(Writer::new())
}
