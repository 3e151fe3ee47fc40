//! Ordered trees of bytes that survive crashes and are shared safely between tabs. It knows nothing of documents.
//!
//! A [`View`] is one revision of every tree, and never changes. A [`Draft`] is a view being changed, which
//! [`Store::commit`] turns into the next revision, or not at all. `docs/format.md` describes what is stored, and
//! `docs/architecture.md` why.

mod backend;
mod bytes;
mod cache;
mod clear;
mod commit;
mod diff;
mod draft;
mod edit;
mod encryption;
mod event;
mod extracts;
mod footprint;
mod garbage;
mod gate;
mod gather;
mod heads;
mod high_water;
mod lease;
mod logged;
mod memory;
mod merge;
mod page;
mod pager;
mod patch;
mod pins;
mod record;
mod replay;
mod reserve;
mod retention;
mod revision;
mod rewrite;
mod scan;
mod shared;
mod staging;
mod state;
mod upkeep;
mod view;

pub use backend::{Backend, Batch, Blob, Durability, Fence, Key, Keyed, Outcome, Record};
pub use draft::Draft;
pub use encryption::{Cipher, Encryption, Secret};
pub use event::{Event, EventKind};
pub use footprint::Footprint;
pub use lease::{Lock, LockMode, Sharing, Signal, Tabs};
pub use memory::{BytesBlob, MemoryBackend};
pub use merge::Merge;
pub use pins::Pin;
pub use record::SegmentId;
pub use reserve::Effect;
pub use rewrite::Damage;
pub use scan::{KeyRange, Run, Scan};
pub use shared::{Freshness, Store};
pub use state::TreeId;
pub use view::{Entry, View};
