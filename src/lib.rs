//! The satcheldb engine: a MongoDB command document in, a reply document out.
//!
//! Each module uses only those listed before it. `docs/architecture.md` follows one command through all of them.

pub mod bytes;
pub mod error;

pub mod host;

pub mod pace;
pub mod sorter;
pub mod value;

pub mod context;
pub mod regex;

pub mod expr;

pub mod query;

pub mod update;

pub mod store;

pub mod catalog;

pub mod plan;

pub mod pipeline;

pub mod command;

#[cfg(not(target_arch = "wasm32"))]
pub mod native;
#[cfg(target_arch = "wasm32")]
mod web;
