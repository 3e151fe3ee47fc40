//! Filters, sorts, projections and index keys: compiled once, then run over raw BSON. Nothing here does I/O.

mod bounds;
mod condition;
mod field_bounds;
mod filter;
mod geo;
mod intervals;
mod keys;
pub(crate) mod operands;
mod order;
mod parse;
mod partial;
mod projection;
mod schema;
mod sort;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod text;
mod traverse;
mod validator;
mod value_set;

pub use bounds::Bounds;
pub use condition::{Comparison, Condition, Test};
pub use filter::Filter;
pub use geo::{Cap, GeoTest, Located, Near, SphereIndex};
pub use intervals::after_prefix;
pub use keys::{KeyField, KeyKind, KeyPattern, Keys, index_path};
pub use order::sorted_order;
pub use parse::is_field_operator;
pub use projection::Projection;
pub use schema::Schema;
pub use sort::Sort;
pub use text::{Lookup, Posting, TextIndex, TextQuery};
pub use traverse::distinct_values;
pub use validator::Validator;
pub use value_set::ValueSet;
