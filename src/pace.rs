//! Keeps the page responsive: work that has held the thread for a slice of time lets the event loop turn.

use std::cell::Cell;
use std::rc::Rc;

use crate::host::Host;

/// A third of the 50 ms that we promise, which leaves room for the last step and for decoding a reply.
const SLICE_MILLIS: f64 = 16.0;

/// Reading the clock costs as much as filtering a few documents, so it is read once in this many steps.
const STEPS_PER_LOOK: usize = 128;

pub struct Pace {
    host: Rc<dyn Host>,
    /// When we first looked at the clock in this turn of the event loop.
    slice_start: Rc<Cell<Option<f64>>>,
    steps: Cell<usize>,
}

impl Pace {
    pub fn new(host: Rc<dyn Host>) -> Self {
        Pace { host, slice_start: Rc::default(), steps: Cell::new(0) }
    }

    /// Counts steps of about one small document each, and says whether it is time to call [`Pace::breathe`].
    #[inline]
    pub fn count(&self, steps: usize) -> bool {
        self.steps.set(self.steps.get() + steps);
        self.steps.get() >= STEPS_PER_LOOK
    }

    /// Yields if this turn's slice is used up.
    pub async fn breathe(&self) {
        while self.is_slice_over() {
            self.host.next_task().await;
        }
    }

    fn is_slice_over(&self) -> bool {
        self.steps.set(0);
        let now = self.host.monotonic();
        if let Some(start) = self.slice_start.get() {
            return now - start > SLICE_MILLIS;
        }
        self.slice_start.set(Some(now));
        let (slice_start, next_task) = (self.slice_start.clone(), self.host.next_task());
        self.host.spawn(Box::pin(async move {
            next_task.await;
            slice_start.set(None);
        }));
        false
    }
}
