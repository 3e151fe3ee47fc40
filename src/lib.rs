//! The satcheldb engine: a MongoDB command document in, a reply document out.
//!
//! Each module uses only those listed before it. `docs/architecture.md` follows one command through all of them.

pub mod error;

pub mod host;

pub mod pace;

pub mod value;

pub mod context;

pub mod regex;

pub mod expr;
pub mod store;

pub mod query;

pub mod update;

#[cfg(not(target_arch = "wasm32"))]
pub mod native;
