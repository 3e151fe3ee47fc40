//! Collections and their indexes, as trees in the store.
//!
//! A collection is a tree of documents by [`RecordId`], and a tree for each index whose keys are an index key and
//! then a record id. Every change to a document goes through [`CollectionWriter`], which keeps them in step.

mod build;
mod collection;
mod derived;
mod directory;
mod expiry;
pub mod history;
mod index;
mod journal;
pub mod outbox;
mod record;
mod repair;
mod reservation;
mod schema;
mod segments;
mod settings;
mod special;
mod writer;

pub use build::Strictness;
pub use collection::{Collection, check_name, check_writable_name};
pub use derived::Derivation;
pub use directory::Catalog;
pub use expiry::set_server_time;
pub use index::{ID_INDEX, Index};
pub use journal::{Version, Written};
pub use record::{Record, RecordId};
pub use repair::Losses;
pub use reservation::Reservation;
pub use schema::Schema;
pub use segments::{CHUNK_DATA, Slice};
pub use settings::{Capped, Settings};
pub use special::Special;
pub use writer::CollectionWriter;

use crate::store::TreeId;

/// Collections by name.
const DIRECTORY: TreeId = TreeId::MIRRORED;

/// How many chunks use each GridFS segment.
const SEGMENTS: TreeId = TreeId(2);

/// GridFS uploads that have not finished.
pub const UPLOADS: TreeId = TreeId(3);

/// Change events by number.
const HISTORY: TreeId = TreeId(4);

/// What is switched on for the whole database, by name.
const SETTINGS: TreeId = TreeId(5);

/// Unconfirmed writes to synced collections, by number.
pub const OUTBOX: TreeId = TreeId(6);

/// For each document with such writes: the version that the server last confirmed, then the writes' numbers.
pub const BASES: TreeId = TreeId(7);

/// Writes that the server refused, until the app dismisses them.
pub const REJECTED: TreeId = TreeId(8);

/// The documents that the snapshot under way has not brought yet.
pub const STALE: TreeId = TreeId(9);

/// Files from the server that wait for their chunks.
pub const DOWNLOADS: TreeId = TreeId(10);

/// The client id, user and checkpoint of sync, the server's time, and [notes](outbox::Note) on single documents.
pub const SYNC_STATE: TreeId = TreeId(11);

/// What the app saw of a document when it made a write, where the base and the earlier writes no longer give that.
pub const SEEN: TreeId = TreeId(12);

/// Versions that this device overwrote without having seen them, until the app dismisses them.
pub const CONFLICTS: TreeId = TreeId(13);
