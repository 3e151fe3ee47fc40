//! Counts the memory of all compiled patterns and their DFAs together, since one command can hold many thousands.

use std::cell::Cell;

thread_local! {
    static TOTAL: Cell<usize> = const { Cell::new(0) };
}

/// The bytes of all reservations.
pub fn total() -> usize {
    TOTAL.get()
}

/// Counts towards the total until it is dropped.
pub struct Reservation(usize);

impl Reservation {
    pub fn new(bytes: usize) -> Reservation {
        let mut reservation = Reservation(0);
        reservation.grow(bytes);
        reservation
    }

    pub fn bytes(&self) -> usize {
        self.0
    }

    pub fn grow(&mut self, bytes: usize) {
        self.0 += bytes;
        TOTAL.set(TOTAL.get() + bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        TOTAL.set(TOTAL.get() - self.0);
    }
}
