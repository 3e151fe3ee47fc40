//! What the engine asks of its surroundings: time, randomness, scheduling, and a browser's time zones.

use futures_util::future::LocalBoxFuture;

pub trait Host {
    /// Milliseconds since the Unix epoch. It may jump either way.
    fn now(&self) -> i64;

    /// Milliseconds since some fixed moment. It never goes back, but may stand still while the machine sleeps.
    fn monotonic(&self) -> f64;

    fn random(&self) -> u64;

    /// Seconds east of UTC in an IANA time zone at an instant; `None` unless IANA spells a name exactly so.
    fn zone_offset(&self, zone: &str, unix_millis: i64) -> Option<i32>;

    fn spawn(&self, task: LocalBoxFuture<'static, ()>);

    /// A timer that does not keep a Node process alive. Dropping it cancels it.
    fn sleep(&self, millis: f64) -> LocalBoxFuture<'static, ()>;

    /// Resolves in a later task of the event loop, without a timer's throttling.
    fn next_task(&self) -> LocalBoxFuture<'static, ()>;
}
