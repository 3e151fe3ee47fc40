//! A host for running the engine outside a browser, as the tests do.

mod host;

pub use host::SimulatedHost;
