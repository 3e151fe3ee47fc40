//! What the engine asks of its surroundings: time, randomness, scheduling, and the tables that a browser already has.

use std::ops::Range;

use futures_util::future::LocalBoxFuture;

pub trait Host {
    /// Milliseconds since the Unix epoch. It may jump either way.
    fn now(&self) -> i64;

    /// Milliseconds since some fixed moment. It never goes back, but may stand still while the machine sleeps.
    fn monotonic(&self) -> f64;

    fn random(&self) -> u64;

    /// Compiles an ECMAScript pattern. `flags` holds any of `i`, `m`, `s` and `u`. The error is the host's message.
    fn regex(&self, source: &str, flags: &str) -> Result<Box<dyn HostRegex>, String>;

    /// Seconds east of UTC in an IANA time zone at an instant; `None` unless IANA spells a name exactly so.
    fn zone_offset(&self, zone: &str, unix_millis: i64) -> Option<i32>;

    fn spawn(&self, task: LocalBoxFuture<'static, ()>);

    /// A timer that does not keep a Node process alive. Dropping it cancels it.
    fn sleep(&self, millis: f64) -> LocalBoxFuture<'static, ()>;

    /// Resolves in a later task of the event loop, without a timer's throttling.
    fn next_task(&self) -> LocalBoxFuture<'static, ()>;
}

pub trait HostRegex {
    fn is_match(&self, text: &str) -> bool;

    /// The first match at or after byte `from`: the byte range of the whole match, then that of each group.
    /// A search starts with `from` zero; later calls go on through the same text.
    fn captures(&self, text: &str, from: usize) -> Option<Vec<Option<Range<usize>>>>;
}
