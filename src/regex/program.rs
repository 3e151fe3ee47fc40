//! A compiled pattern: instructions for `backtrack.rs`, which `dfa.rs` also reads as an automaton.

use super::ast::{Anchor, Quantifier, SetId};
use super::set::{ByteSet, CharSet};

/// The distance from an instruction to another. Being relative, a run of instructions can be copied as it is.
pub type Offset = i32;

/// A variable of the matcher, which backtracking restores.
pub type Register = u32;

/// Where the reported match starts.
pub const MATCH_START: Register = 0;
/// How much of the stack of calls is in use.
pub const CALLS_LENGTH: Register = 1;
/// Where in that stack the innermost call lies.
pub const CURRENT_CALL: Register = 2;
/// The highest group that has captured. Groups above it count as unset, whatever their registers hold.
pub const HIGHEST_GROUP: Register = 3;

/// The first of a capture group's three registers: its start, its end, and the start of a capture that is under way.
pub fn group_register(group: u32) -> Register {
    1 + 3 * group
}

#[derive(Clone, Copy)]
pub enum Instruction {
    Set(SetId),
    /// A run of characters from one set. However long it is, it leaves only one choice to come back to.
    Run(SetId, Quantifier),
    Anchor(Anchor),
    /// Goes on at the first offset, and at the second if that fails.
    Split(Offset, Offset),
    Jump(Offset),
    Fail,
    /// Notes the position.
    Save(Register),
    /// Jumps if the position is the noted one. This ends a loop whose body matched nothing.
    JumpIfAt(Register, Offset),
    Open(u32),
    /// Completes a capture, or returns from a call of that group.
    Close(u32),
    JumpUnlessCaptured(u32, Offset),
    Backreference {
        group: u32,
        any_case: bool,
    },
    Call(u32),
    /// Starts an atomic group or a lookaround: notes the position, and in the next register the number of choices.
    /// `skip` leads past a lookaround, and into an atomic group.
    Mark {
        register: Register,
        skip: Offset,
        is_negated: bool,
    },
    /// Drops the choices that were left since the mark.
    Cut(Register),
    /// Returns to the position of the mark.
    Rewind(Register),
    /// Moves back by this many characters.
    Back(u32),
    /// Ends the match, or returns from a call of the whole pattern.
    Match,
}

/// What must hold at a position for an instruction to succeed there. It spares the matcher choices that are futile.
#[derive(Clone, Copy)]
pub enum FirstTest {
    Set(SetId),
    Anchor(Anchor),
    Unknown,
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    /// One for each instruction.
    pub first_tests: Vec<FirstTest>,
    pub sets: Vec<Set>,
    pub register_count: u32,
    /// Where each group's instructions start, the whole pattern first.
    pub group_starts: Vec<u32>,
    /// The set of an unbounded run that the pattern starts with, if it matters only where that run ends.
    pub leading_run: Option<SetId>,
    pub has_calls: bool,
}

pub struct Set {
    pub chars: CharSet,
    /// For ASCII, this is the whole test.
    pub leading: ByteSet,
}

impl Program {
    #[inline]
    pub fn set(&self, id: SetId) -> &Set {
        &self.sets[id as usize]
    }

    /// Roughly, the memory that it takes.
    pub fn bytes(&self) -> usize {
        let sets = self.sets.iter().map(|set| size_of::<Set>() + size_of_val(set.chars.boundaries()));
        size_of_val(&self.instructions[..]) + size_of_val(&self.first_tests[..]) + sets.sum::<usize>()
    }
}

#[inline]
pub fn jump(from: usize, offset: Offset) -> usize {
    from.wrapping_add_signed(offset as isize)
}

impl Instruction {
    /// Where an automaton can go from here without reading a character. Having no registers, it takes both ways at
    /// each test of one, skips lookarounds and never cuts, so it accepts every match and perhaps more.
    pub fn successors(self) -> [Option<Offset>; 2] {
        match self {
            Instruction::Set(_) | Instruction::Fail | Instruction::Match => [None, None],
            Instruction::Run(_, Quantifier { min: 1.., .. }) => [None, None],
            Instruction::Split(first, second) => [Some(first), Some(second)],
            Instruction::Jump(offset) | Instruction::Mark { skip: offset, .. } => [Some(offset), None],
            Instruction::JumpIfAt(_, offset) | Instruction::JumpUnlessCaptured(_, offset) => [Some(1), Some(offset)],
            _ => [Some(1), None],
        }
    }

    /// Whether what it matches depends on a group, so that an automaton must take it to match any text.
    pub fn reads_group(self) -> bool {
        matches!(self, Instruction::Backreference { .. } | Instruction::Call(_))
    }
}
