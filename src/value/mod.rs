//! BSON, read where it lies.
//!
//! Bytes are checked once, on the way in ([`Doc::checked`]). After that a [`Doc`] is walked by skipping from field
//! to field, and only the values that are asked for are decoded. Nothing here builds a tree.

mod arithmetic;
mod collation;
mod collation_key;
mod compare;
mod decimal;
mod decimal_arithmetic;
mod decimal_functions;
mod display;
mod document;
mod double_functions;
mod fields;
pub mod key;
pub mod letters;
mod number;
mod object_id;
#[cfg(test)]
mod order_tests;
mod path;
mod timestamp;
mod types;
mod validate;
mod wide;
mod writer;

pub use collation::Collation;
pub use compare::{compare, equal, rank};
pub use decimal::{Decimal, DecimalParts};
pub use decimal_functions::Function;
pub use document::{Doc, DocBuf, Element, Elements, ValueBuf};
pub use fields::{Fields, is_among, suggestion};
pub use number::Number;
pub use object_id::ObjectIds;
pub use path::{Part, Path};
pub use timestamp::{Timestamps, timestamp_at};
pub use types::{Type, Value};
pub use validate::RawField;
pub use wide::Rounding;
pub use writer::{Writer, overlay};

/// The largest document that can be stored or returned.
pub const MAX_DOCUMENT_BYTES: usize = 16 * 1024 * 1024;

/// How many documents and arrays may lie one inside another in a stored document, itself included.
pub const MAX_DOCUMENT_DEPTH: usize = 100;

/// The same for a command, which wraps documents and paths in levels of its own.
pub const MAX_COMMAND_DEPTH: usize = 200;

/// Builds a [`DocBuf`] in tests, in the syntax of `bson::doc!`.
#[cfg(test)]
#[macro_export]
macro_rules! doc {
    ($($fields:tt)*) => {
        $crate::value::DocBuf::trusted(bson::doc! { $($fields)* }.to_vec().unwrap())
    };
}
