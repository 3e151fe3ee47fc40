//! What the tests of queries and updates share.

use crate::context::Context;
use crate::native::SimulatedHost;
use crate::value::DocBuf;

pub fn context() -> Context {
    Context::new(SimulatedHost::new(1))
}

/// A document from Extended JSON.
pub fn from_json(json: serde_json::Value) -> DocBuf {
    let bson = bson::Bson::try_from(json).unwrap();
    DocBuf::trusted(bson.as_document().unwrap().to_vec().unwrap())
}
