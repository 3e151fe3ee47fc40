//! Keeps the page responsive: work that has held the thread for a slice of time lets the event loop turn.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::bail;
use crate::error::Result;
use crate::host::Host;

/// A third of the 50 ms that we promise, which leaves room for the last step and for decoding a reply.
const SLICE_MILLIS: f64 = 16.0;

/// Queueing a task to learn when the loop turns is costly beside a small write, so it is done only this often.
const UNWATCHED_MILLIS: f64 = SLICE_MILLIS / 2.0;

/// Reading the clock costs as much as filtering a few documents, so it is read once in this many steps.
const STEPS_PER_LOOK: usize = 128;

/// Work that cannot yield is stopped after this long even without `maxTimeMS`, since nothing else can stop it.
const LONGEST_STALL_MILLIS: f64 = 30_000.0;

thread_local! {
    /// Since the clock was last looked at. There is one thread to share, whichever engine is using it.
    static STEPS: Cell<usize> = const { Cell::new(0) };
    static RUNNING: RefCell<Option<Running>> = const { RefCell::new(None) };
}

/// The command that has the thread now.
struct Running {
    host: Rc<dyn Host>,
    deadline: Option<f64>,
    stalls_since: Option<f64>,
}

/// Runs a command so that [`spend`] knows its deadline, which is on the monotonic clock.
pub fn watched<'a, T>(
    host: &'a Rc<dyn Host>,
    deadline: Option<f64>,
    mut command: LocalBoxFuture<'a, T>,
) -> impl Future<Output = T> {
    poll_fn(move |context| {
        RUNNING.set(Some(Running { host: host.clone(), deadline, stalls_since: None }));
        let polled = command.as_mut().poll(context);
        RUNNING.set(None);
        polled
    })
}

/// Counts steps inside one document, where work cannot yield, and fails if the command must stop.
#[inline]
pub fn spend(steps: usize) -> Result<()> {
    let before = STEPS.replace(STEPS.get().saturating_add(steps));
    if before % STEPS_PER_LOOK + steps < STEPS_PER_LOOK { Ok(()) } else { check_running() }
}

fn check_running() -> Result<()> {
    // It stays due for a pause, without counting up for ever.
    STEPS.set(STEPS_PER_LOOK);
    RUNNING.with_borrow_mut(|running| {
        let Some(Running { host, deadline, stalls_since }) = running else { return Ok(()) };
        let now = host.monotonic();
        if now - *stalls_since.get_or_insert(now) > LONGEST_STALL_MILLIS {
            bail!(MaxTimeMSExpired, "an expression ran for 30 seconds on one document; split it with $unwind");
        }
        check_deadline(now, *deadline)
    })
}

pub fn check_deadline(now: f64, deadline: Option<f64>) -> Result<()> {
    if deadline.is_some_and(|deadline| now > deadline) {
        bail!(MaxTimeMSExpired, "operation exceeded time limit");
    }
    Ok(())
}

pub struct Pace {
    host: Rc<dyn Host>,
    slice: Rc<Cell<Slice>>,
}

/// What is known of this turn of the event loop. The times are when we first looked at the clock.
#[derive(Clone, Copy, Default)]
enum Slice {
    #[default]
    New,
    /// The loop may have turned since.
    Unwatched(f64),
    /// A task of ours is queued, and will tell when it has.
    Watched(f64),
}

impl Pace {
    pub fn new(host: Rc<dyn Host>) -> Self {
        STEPS.set(0);
        Pace { host, slice: Rc::default() }
    }

    /// Counts steps of about one small document each, and says whether it is time to call [`Pace::breathe`].
    #[inline]
    pub fn count(&self, steps: usize) -> bool {
        STEPS.set(STEPS.get() + steps);
        STEPS.get() >= STEPS_PER_LOOK
    }

    /// Yields if this turn's slice is used up.
    pub async fn breathe(&self) {
        while self.is_slice_over() {
            self.host.next_task().await;
        }
    }

    fn is_slice_over(&self) -> bool {
        STEPS.set(0);
        let now = self.host.monotonic();
        match self.slice.get() {
            Slice::Watched(start) => return now - start > SLICE_MILLIS,
            Slice::New => self.slice.set(Slice::Unwatched(now)),
            Slice::Unwatched(start) if now - start < UNWATCHED_MILLIS => {}
            Slice::Unwatched(_) => {
                self.slice.set(Slice::Watched(now - UNWATCHED_MILLIS));
                let (slice, next_task) = (self.slice.clone(), self.host.next_task());
                self.host.spawn(Box::pin(async move {
                    next_task.await;
                    slice.take();
                }));
            }
        }
        false
    }
}
