//! A host for running the engine outside a browser, as the tests do.

mod host;
mod tabs;

pub use host::SimulatedHost;
pub use tabs::{Origin, SimulatedTabs};
