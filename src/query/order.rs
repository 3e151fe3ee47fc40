//! One sorting routine for the many things that are sorted seldom, since each copy of it adds to the download.

use std::cmp::Ordering;

/// The numbers below `count`, in the order that `compare` gives them. Equal ones keep their order.
#[inline(never)]
pub fn sorted_order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    order
}
