//! A parsed pattern. Flags have been applied, so that each node means the same wherever it stands.

use super::set::CharSet;

/// The `max` of `*`, `+` and `{n,}`.
pub const UNBOUNDED: u32 = u32::MAX;

/// A position in [`Ast::sets`].
pub type SetId = u32;

pub struct Ast<'a> {
    pub root: Node<'a>,
    /// No two are equal.
    pub sets: Vec<CharSet>,
    pub group_count: u32,
    pub names: Vec<(&'a str, u32)>,
}

pub enum Node<'a> {
    /// One character of a set. A character that stands for itself also has its [`Literal`].
    Set(SetId, Option<Literal>),
    Anchor(Anchor),
    Sequence(Vec<Node<'a>>),
    Alternatives(Vec<Node<'a>>),
    Capture(u32, Box<Node<'a>>),
    Atomic(Box<Node<'a>>),
    Look(Look<'a>),
    Repeat(Box<Node<'a>>, Quantifier),
    Backreference {
        group: Group<'a>,
        any_case: bool,
    },
    /// Runs a group's pattern again, as in `(?1)`. Group 0 is the whole pattern.
    Call(Group<'a>),
    /// What to match if the condition holds, and what if not.
    Conditional(Condition<'a>, Box<[Node<'a>; 2]>),
    /// `\K`, which leaves what has matched so far out of the reported match.
    ResetStart,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Literal {
    pub char: char,
    pub any_case: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    TextStart,
    /// `\G`: where the search began.
    SearchStart,
    LineStart,
    TextEnd,
    /// `$`: at the end of the text, or before a newline that ends it.
    LastLineEnd,
    LineEnd,
    /// `\b`, with the set of word characters.
    WordBoundary(SetId),
    NoWordBoundary(SetId),
}

/// A lookahead or a lookbehind.
pub struct Look<'a> {
    pub is_behind: bool,
    pub is_negated: bool,
    pub branches: Vec<Node<'a>>,
}

#[derive(Clone, Copy)]
pub struct Quantifier {
    pub min: u32,
    pub max: u32,
    pub greed: Greed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Greed {
    Greedy,
    Lazy,
    Possessive,
}

/// A reference to a capture group, which may stand later in the pattern.
#[derive(Clone, Copy)]
pub enum Group<'a> {
    Number(u32),
    Name(&'a str),
}

pub enum Condition<'a> {
    Captured(Group<'a>),
    Look(Look<'a>),
    /// `(?(DEFINE)…)`, which never holds. Its groups are there to be called.
    Define,
}
