//! The operators, one family a file. Each file starts with its table.

mod accumulate;
mod arithmetic;
mod array;
mod binary;
mod convert;
mod date;
mod iterate;
mod logic;
mod math;
mod object;
mod pattern;
mod set;
mod string;
mod stringify;

use super::call::Operator;

const FAMILIES: &[&[Operator]] = &[
    logic::OPERATORS,
    arithmetic::OPERATORS,
    accumulate::OPERATORS,
    array::OPERATORS,
    iterate::OPERATORS,
    string::OPERATORS,
    date::OPERATORS,
    convert::OPERATORS,
    object::OPERATORS,
    set::OPERATORS,
    pattern::OPERATORS,
    math::OPERATORS,
];

pub fn find(name: &str) -> Option<&'static Operator> {
    FAMILIES.iter().copied().flatten().find(|operator| operator.name == name)
}
