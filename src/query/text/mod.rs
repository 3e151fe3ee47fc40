//! Text indexes, and the two ways to read one: MongoDB's `$text`, and `search()` for searching as you type.
//!
//! `$text` works on terms: stemmed words without the stop words. `search()` works on whole words, and on pairs of
//! characters in scripts that have no spaces. One index holds both, and a word that is its own stem has one entry.

mod index;
mod query;
mod tokens;

pub use index::{Posting, TextIndex};
pub use query::{Lookup, TextQuery};
