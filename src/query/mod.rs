//! Filters, sorts, projections and index keys: compiled once, then run over raw BSON. Nothing here does I/O.

mod bounds;
mod condition;
mod field_bounds;
mod filter;
mod intervals;
mod keys;
pub(crate) mod operands;
mod order;
mod parse;
mod partial;
mod projection;
mod sort;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod traverse;
mod value_set;

pub use bounds::Bounds;
pub use condition::{Comparison, Condition, Test};
pub use filter::Filter;
pub use intervals::after_prefix;
pub use keys::{KeyField, KeyKind, KeyPattern, Keys, index_path};
pub use order::sorted_order;
pub use parse::is_field_operator;
pub use projection::Projection;
pub use sort::Sort;
pub use traverse::distinct_values;
pub use value_set::ValueSet;
