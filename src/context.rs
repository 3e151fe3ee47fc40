//! What filters, expressions and updates are compiled against.

use std::rc::Rc;

use crate::host::Host;
use crate::value::{Collation, DocBuf};

#[derive(Clone)]
pub struct Context {
    pub host: Rc<dyn Host>,
    pub collation: Collation,
    /// When the command started, in milliseconds since the Unix epoch: `$$NOW` and `$currentDate`.
    pub now: i64,
    /// The values of the command's `let` variables, by name. They are constants to whatever is compiled.
    pub variables: Option<Rc<DocBuf>>,
    /// Whether a constant expression fails only once it is evaluated for a document, as in a pipeline update.
    pub defers_errors: bool,
    /// Whether the source is a stored definition, such as a validator, which was checked when it was made.
    pub is_stored: bool,
}

impl Context {
    pub fn new(host: Rc<dyn Host>) -> Self {
        Context {
            now: host.now(),
            host,
            collation: Collation::BINARY,
            variables: None,
            defers_errors: false,
            is_stored: false,
        }
    }
}
