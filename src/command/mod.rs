//! The one door: a MongoDB command document in, a reply document out.
//!
//! A read runs at once on a view of the newest revision. A write joins a queue, and runs on the draft of the next
//! commit. Either may be run again from the start, so a command changes nothing outside its draft.

mod aggregate;
mod batch;
mod by_id;
mod call;
mod changes;
mod collections;
mod cursors;
mod derived;
mod dispatch;
mod engine;
mod expiry;
mod explain;
mod find;
mod find_and_modify;
mod full_disk;
mod gridfs;
mod idle;
mod indexes;
mod limits;
mod live;
mod migration;
mod options;
mod output;
mod profile;
mod queue;
mod repair;
mod reply;
mod reservation;
mod statements;
mod statistics;
mod streams;
mod sync;
mod transaction;
mod write;

pub use engine::Engine;
pub use options::{Options, Storage};
pub use reply::Reply;
