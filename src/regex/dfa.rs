//! A lazy DFA, which tells whether a text has a match by reading each character once, whatever the pattern.
//!
//! A state is the set of all places in the program that some attempt has reached. States and transitions are worked
//! out when a text first needs them, and kept for the next. A DFA knows no captures. For a pattern with lookarounds,
//! atomic groups or backreferences it accepts too much (see [`Instruction::successors`]), so only its "no" is final.

use std::rc::Rc;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use super::alphabet::Alphabet;
use super::ast::{Anchor, Greed, Quantifier, SetId, UNBOUNDED};
use super::memory::Reservation;
use super::program::{Instruction, Program, jump};
use super::starts::Starts;
use crate::error::Result;
use crate::pace::spend;

/// A text that needs more states than fit in this is left to backtracking.
const MAX_BYTES: usize = 8 << 20;

/// A transition is the position of a state's row in the table, or one of these.
const UNKNOWN: u32 = u32::MAX;
const MATCH: u32 = UNKNOWN - 1;
const TOO_LARGE: u32 = UNKNOWN - 2;
/// Added to a row's position when no attempt is under way in that state, and the search should skip ahead.
const IDLE: u32 = 1 << 31;

/// A row has these columns, and then one for each class of characters. This one is never filled in, so that the
/// first byte of a longer character leaves the fast loop.
const MULTIBYTE: usize = 0;
const TEXT_END: usize = 1;
/// A newline that ends the text, which `$` tells from others.
const LAST_NEWLINE: usize = 2;
const FIRST_CLASS: usize = 3;

/// After a character beyond ASCII, this many bytes are read by the loop that expects more of them.
const MULTIBYTE_STRETCH: usize = 256;

/// What the anchors need to know about the character before a position.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Previous {
    Nothing,
    Newline,
    Word,
    Other,
}

/// One attempt: its instruction and, in a run, how many characters it has taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Thread {
    at: u32,
    taken: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct State {
    previous: Previous,
    /// Sorted. The attempt that starts at every position is implied.
    threads: Vec<Thread>,
}

pub struct Dfa {
    alphabet: Alphabet,
    column_of_byte: [u8; 256],
    /// The word characters, if the program looks for their boundaries.
    word: Option<SetId>,
    skips_when_idle: bool,
    /// The first rows are for the states without threads, in the order of [`Previous`].
    table: Vec<u32>,
    states: Vec<Rc<State>>,
    rows: HashMap<Rc<State>, u32, FxBuildHasher>,
    memory: Reservation,
}

/// Whether a DFA's "yes" is final for this program.
pub fn is_exact(program: &Program) -> bool {
    !program.instructions.iter().any(|instruction| match instruction {
        Instruction::Run(_, count) => count.greed == Greed::Possessive,
        Instruction::Mark { .. } | Instruction::JumpUnlessCaptured(..) => true,
        other => other.reads_group(),
    })
}

impl Dfa {
    /// `None` if the pattern has too many different characters.
    pub fn new(program: &Program, starts: &Starts) -> Result<Option<Box<Dfa>>> {
        let Some(mut alphabet) = Alphabet::of(program)? else { return Ok(None) };
        let mut column_of_byte = [MULTIBYTE as u8; 256];
        // Classes are numbered in the order of their first characters, so those of ASCII fit in a byte.
        for byte in 0..0x80u8 {
            column_of_byte[usize::from(byte)] = (FIRST_CLASS + alphabet.class(byte.into())) as u8;
        }
        let word = program.instructions.iter().find_map(|instruction| match *instruction {
            Instruction::Anchor(Anchor::WordBoundary(word) | Anchor::NoWordBoundary(word)) => Some(word),
            _ => None,
        });
        let mut dfa = Box::new(Dfa {
            memory: Reservation::new(size_of::<Dfa>() + alphabet.bytes()),
            alphabet,
            column_of_byte,
            word,
            skips_when_idle: starts.are_rare(),
            table: Vec::new(),
            states: Vec::new(),
            rows: HashMap::default(),
        });
        for previous in [Previous::Nothing, Previous::Newline, Previous::Word, Previous::Other] {
            dfa.row(previous, Vec::new());
        }
        Ok(Some(dfa))
    }

    /// `None` if it ran out of room for states, after which it is of no more use.
    #[inline]
    pub fn is_match(&mut self, program: &Program, starts: &Starts, text: &str) -> Result<Option<bool>> {
        let body = text.strip_suffix('\n').unwrap_or(text).as_bytes();
        let (mut row, mut position) = (0, 0);
        loop {
            // Nearly all the time is spent in this loop.
            let mut next = UNKNOWN;
            while let Some(&byte) = body.get(position) {
                next = self.table[row + usize::from(self.column_of_byte[usize::from(byte)])];
                if next >= IDLE {
                    break;
                }
                (row, position) = (next as usize, position + 1);
            }
            if body.get(position).is_some_and(|byte| !byte.is_ascii()) {
                (row, position) = self.read_multibyte(row, &text[..body.len()], position);
                next = UNKNOWN;
            }
            if next == UNKNOWN || position >= body.len() {
                let (column, length) = self.column_at(text, position);
                next = self.transition(program, row, column)?;
                if column == TEXT_END && next != TOO_LARGE {
                    return Ok(Some(next == MATCH));
                }
                position += length;
            } else {
                position += 1;
            }
            if next >= TOO_LARGE {
                return Ok((next == MATCH).then_some(true));
            }
            row = (next & !IDLE) as usize;
            if next >= IDLE {
                let Some(start) = starts.next(text, position) else { return Ok(Some(false)) };
                if let Some(skipped) = text[position..start].chars().next_back() {
                    (row, position) = (self.idle_row(self.kind_of(program, skipped.into())), start);
                }
            }
        }
    }

    /// Follows known transitions by characters, and gives the row and position that it reached. It does not skip
    /// when idle, because the letters of one script share their first bytes, so there would be nothing to skip.
    fn read_multibyte(&mut self, mut row: usize, text: &str, position: usize) -> (usize, usize) {
        let end = text.floor_char_boundary(position + MULTIBYTE_STRETCH);
        for (distance, char) in text[position..end].char_indices() {
            let next = self.table[row + FIRST_CLASS + self.alphabet.class(char)];
            if next >= TOO_LARGE {
                return (row, position + distance);
            }
            row = (next & !IDLE) as usize;
        }
        (row, end)
    }

    /// The column for the character at a position, and its length in bytes.
    fn column_at(&mut self, text: &str, position: usize) -> (usize, usize) {
        match text[position..].chars().next() {
            None => (TEXT_END, 0),
            Some('\n') if position + 1 == text.len() => (LAST_NEWLINE, 1),
            Some(char) => (FIRST_CLASS + self.alphabet.class(char), char.len_utf8()),
        }
    }

    #[inline]
    fn transition(&mut self, program: &Program, row: usize, column: usize) -> Result<u32> {
        if self.table[row + column] == UNKNOWN {
            self.table[row + column] = self.work_out(program, row, column)?;
        }
        Ok(self.table[row + column])
    }

    fn width(&self) -> usize {
        FIRST_CLASS + self.alphabet.samples.len()
    }

    fn idle_row(&self, previous: Previous) -> usize {
        previous as usize * self.width()
    }

    fn work_out(&mut self, program: &Program, row: usize, column: usize) -> Result<u32> {
        let state = self.states[row / self.width()].clone();
        let (char, kind) = match column {
            TEXT_END => (None, Previous::Nothing),
            LAST_NEWLINE => (Some('\n'.into()), Previous::Newline),
            _ => {
                let char = self.alphabet.samples[column - FIRST_CLASS];
                (Some(char), self.kind_of(program, char))
            }
        };
        let holds = |anchor: Anchor| match anchor {
            Anchor::TextStart | Anchor::SearchStart => state.previous == Previous::Nothing,
            Anchor::LineStart if state.previous == Previous::Newline => column != TEXT_END,
            Anchor::LineStart => state.previous == Previous::Nothing,
            Anchor::TextEnd => column == TEXT_END,
            Anchor::LastLineEnd => matches!(column, TEXT_END | LAST_NEWLINE),
            Anchor::LineEnd => column == TEXT_END || kind == Previous::Newline,
            Anchor::WordBoundary(_) => (state.previous == Previous::Word) != (kind == Previous::Word),
            Anchor::NoWordBoundary(_) => (state.previous == Previous::Word) == (kind == Previous::Word),
        };
        let mut threads = state.threads.clone();
        if threads.is_empty() {
            threads.push(Thread { at: 0, taken: 0 });
        }
        let Some(mut threads) = advance(program, threads, char, &holds)? else { return Ok(MATCH) };
        if !state.threads.is_empty() {
            // What becomes of the attempt that starts here is the same in every state, so it is worked out once.
            let idle = self.idle_row(state.previous);
            match self.transition(program, idle, column)? {
                end @ (MATCH | TOO_LARGE) => return Ok(end),
                next => threads.extend_from_slice(&self.states[(next & !IDLE) as usize / self.width()].threads),
            }
        }
        if self.memory.bytes() > MAX_BYTES {
            return Ok(TOO_LARGE);
        }
        let flag = if threads.is_empty() && self.skips_when_idle { IDLE } else { 0 };
        Ok(self.row(kind, simplified(program, threads)) | flag)
    }

    fn kind_of(&self, program: &Program, char: u32) -> Previous {
        match self.word {
            _ if char == u32::from('\n') => Previous::Newline,
            Some(word) if program.set(word).chars.contains(char) => Previous::Word,
            _ => Previous::Other,
        }
    }

    /// The position of a state's row, which is added if it is new.
    fn row(&mut self, previous: Previous, threads: Vec<Thread>) -> u32 {
        let (state, width) = (Rc::new(State { previous, threads }), self.width());
        *self.rows.entry(state.clone()).or_insert_with(|| {
            self.memory.grow(4 * width + size_of::<Thread>() * state.threads.capacity() + 2 * size_of::<State>());
            self.table.resize(self.table.len() + width, UNKNOWN);
            self.states.push(state);
            (self.table.len() - width) as u32
        })
    }
}

/// The threads that are left after one more character, or `None` if one of them has matched before it.
fn advance(
    program: &Program,
    mut pending: Vec<Thread>,
    char: Option<u32>,
    holds: &dyn Fn(Anchor) -> bool,
) -> Result<Option<Vec<Thread>>> {
    let (mut threads, mut steps) = (Vec::new(), program.instructions.len() / 64);
    let mut is_seen = vec![false; program.instructions.len()];
    let takes = |set: SetId| char.is_some_and(|char| program.set(set).chars.contains(char));
    while let Some(Thread { at, taken }) = pending.pop() {
        steps += 1;
        let instruction = program.instructions[at as usize];
        let mut successors = instruction.successors();
        match instruction {
            _ if taken == 0 && std::mem::replace(&mut is_seen[at as usize], true) => continue,
            Instruction::Match => return Ok(None),
            Instruction::Anchor(anchor) if !holds(anchor) => continue,
            Instruction::Set(set) if takes(set) => threads.push(Thread { at: at + 1, taken: 0 }),
            Instruction::Run(set, Quantifier { min, max, .. }) => {
                if taken < max && takes(set) {
                    // Without an upper bound, all counts from the least on are alike.
                    threads.push(Thread { at, taken: (taken + 1).min(if max == UNBOUNDED { min } else { max }) });
                }
                successors[0] = (taken >= min).then_some(1);
            }
            _ if instruction.reads_group() => threads.push(Thread { at, taken }),
            _ => {}
        }
        for offset in successors.into_iter().flatten() {
            pending.push(Thread { at: jump(at as usize, offset) as u32, taken: 0 });
        }
    }
    spend(steps / 8)?;
    Ok(Some(threads))
}

/// Sorts threads, and drops each that can match nothing which another cannot. This keeps `.{0,500}` to 500 states.
fn simplified(program: &Program, mut threads: Vec<Thread>) -> Vec<Thread> {
    threads.sort_unstable();
    threads.dedup_by(|later, kept| match program.instructions[kept.at as usize] {
        _ if later.at != kept.at => false,
        Instruction::Run(_, Quantifier { max: UNBOUNDED, .. }) => {
            *kept = *later;
            true
        }
        Instruction::Run(_, Quantifier { min, .. }) => kept.taken >= min || later == kept,
        _ => true,
    });
    threads
}
