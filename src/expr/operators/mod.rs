//! The operators, one family a file. Each file starts with its table.

mod logic;

use super::call::Operator;

const FAMILIES: &[&[Operator]] = &[logic::OPERATORS];

pub fn find(name: &str) -> Option<&'static Operator> {
    FAMILIES.iter().copied().flatten().find(|operator| operator.name == name)
}
