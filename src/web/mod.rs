//! The browser's side of the engine's traits, and what JavaScript may call.

mod blob;
mod crypto;
mod disk;
mod early_commit;
mod exports;
mod heap;
mod held;
mod host;
mod indexeddb;
mod js;
mod reclaim;
mod tabs;
mod zones;
