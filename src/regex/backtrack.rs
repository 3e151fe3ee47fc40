//! Runs a program as PCRE does: it tries each choice in order, and goes back to the latest when one fails.
//!
//! This gives PCRE's captures and handles every construct, but it can take exponential time. So steps and memory are
//! counted, and past a limit the search fails with an error. It never passes that off as "no match".

use std::cell::Cell;
use std::ops::Range;

use super::ast::{Anchor, Greed, Quantifier, UNBOUNDED};
use super::program::{
    CALLS_LENGTH, CURRENT_CALL, FirstTest, HIGHEST_GROUP, Instruction, MATCH_START, Program, Register, Set,
    group_register, jump,
};
use super::starts::Starts;
use super::unicode::other_cases;
use crate::error::{Error, Result};
use crate::{error, pace};

/// A step is one instruction, or one character of a run. This limit is for one starting position, as the server's
/// is, and is many times as high.
const MAX_STEPS_PER_START: u64 = 10_000_000;

/// For all starting positions together. It takes a few seconds to reach.
const MAX_STEPS_PER_SEARCH: u64 = 1_000_000_000;

/// Both limits grow with the text, so that no text is too long for a pattern that takes linear time.
const STEPS_PER_BYTE: u64 = 32;

/// The limits and the command's deadline are checked this often.
const STEPS_PER_CHECK: usize = 4096;

/// This many steps take about as long as one of [`pace::spend`].
const STEPS_PER_PACE_STEP: usize = 32;

const MAX_STACK_BYTES: usize = 32 << 20;

/// Stacks up to this size are kept for the next search.
const MAX_KEPT_BYTES: usize = 64 << 10;

const UNSET: u32 = u32::MAX;

/// The whole match, then each group, in bytes.
pub type Captures = Vec<Option<Range<usize>>>;

/// A place to go back to.
#[derive(Clone, Copy)]
struct Choice {
    way: Way,
    /// The instruction to go on with.
    next: u32,
    position: u32,
    undo_length: u32,
}

#[derive(Clone, Copy)]
enum Way {
    Resume,
    /// A greedy run gives back a character, down to this position.
    Shorter(u32),
    /// A lazy run takes another character, up to this many more.
    Longer(u32),
}

#[derive(Default)]
struct Stacks {
    registers: Vec<u32>,
    choices: Vec<Choice>,
    /// The earlier values of registers that were set while there was a choice to go back to.
    undo: Vec<(Register, u32)>,
    /// For each call: its group, the instruction to return to, and the caller's registers.
    calls: Vec<u32>,
}

thread_local! {
    static SPARE: Cell<Stacks> = Cell::default();
}

impl Stacks {
    fn bytes(&self) -> usize {
        size_of_val(&self.choices[..]) + size_of_val(&self.undo[..]) + size_of_val(&self.calls[..])
    }
}

pub struct Matcher<'a> {
    program: &'a Program,
    text: &'a str,
    search_start: usize,
    stacks: Stacks,
    /// Since the last check.
    new_steps: usize,
    steps: u64,
    steps_before_this_start: u64,
}

/// An instruction, and a position in the text.
type Place = (usize, usize);

impl Drop for Matcher<'_> {
    fn drop(&mut self) {
        let Stacks { choices, undo, calls, .. } = &self.stacks;
        if (choices.capacity() + undo.capacity() + calls.capacity()) * size_of::<Choice>() <= MAX_KEPT_BYTES {
            SPARE.set(std::mem::take(&mut self.stacks));
        }
    }
}

impl<'a> Matcher<'a> {
    pub fn new(program: &'a Program, text: &'a str, search_start: usize) -> Self {
        let stacks = SPARE.take();
        Matcher { program, text, search_start, stacks, new_steps: 0, steps: 0, steps_before_this_start: 0 }
    }

    /// The end of the first match.
    pub fn search(&mut self, starts: &Starts) -> Result<Option<usize>> {
        let (mut start, mut end) = (Some(self.search_start), None);
        while let (Some(position), None) = (start, end) {
            if self.may_match(0, position) {
                end = self.attempt(position)?;
            } else {
                self.steps_before_this_start = self.steps;
                self.count_step()?;
            }
            if end.is_none() {
                start = starts.next(self.text, self.last_futile_start(position) + 1);
            }
        }
        pace::spend(1 + self.new_steps / STEPS_PER_PACE_STEP)?;
        Ok(end)
    }

    /// Those of the match that [`Matcher::search`] found.
    pub fn captures(&self, end: usize) -> Result<Captures> {
        let start = self.get(MATCH_START) as usize;
        if !(self.search_start..=end).contains(&start) {
            return Err(error!(Location(51156), "a lookaround calls a group with \\K, which leaves no valid match"));
        }
        let groups = (1..self.program.group_starts.len()).map(|group| self.captured(group as u32));
        Ok([Some(start..end)].into_iter().chain(groups).collect())
    }

    /// A pattern such as `\w+x` that failed at `start` fails at each later character of that run too, because it has
    /// already tried every end of the run. Skipping them makes a quadratic search linear.
    fn last_futile_start(&mut self, start: usize) -> usize {
        match self.program.leading_run {
            Some(set) => self.run(self.program.set(set), start, UNBOUNDED).0,
            None => start,
        }
    }

    /// The end of the match that starts here.
    fn attempt(&mut self, start: usize) -> Result<Option<usize>> {
        let Stacks { registers, choices, undo, .. } = &mut self.stacks;
        choices.clear();
        undo.clear();
        registers.clear();
        registers.resize(self.program.register_count as usize, UNSET);
        registers[MATCH_START as usize] = start as u32;
        registers[CALLS_LENGTH as usize] = 0;
        // Only a call can leave a capture above the highest group, so other patterns need not keep track of it.
        registers[HIGHEST_GROUP as usize] = if self.program.has_calls { 0 } else { u32::MAX };
        self.new_steps += registers.len() / 8;
        self.steps_before_this_start = self.steps;
        let (mut at, mut position) = (0, start);
        while at < self.program.instructions.len() {
            self.count_step()?;
            let Some(place) = self.execute(at, position).or_else(|| self.go_back()) else { return Ok(None) };
            (at, position) = place;
        }
        Ok(Some(position))
    }

    #[inline(always)]
    fn count_step(&mut self) -> Result<()> {
        self.new_steps += 1;
        if self.new_steps >= STEPS_PER_CHECK { self.check_limits() } else { Ok(()) }
    }

    #[cold]
    fn check_limits(&mut self) -> Result<()> {
        let new_steps = std::mem::take(&mut self.new_steps);
        self.steps += new_steps as u64;
        let counted = |steps: u64| steps.saturating_sub(STEPS_PER_BYTE * self.text.len() as u64);
        if counted(self.steps - self.steps_before_this_start) > MAX_STEPS_PER_START
            || counted(self.steps) > MAX_STEPS_PER_SEARCH
        {
            return Err(self.exceeded("steps"));
        }
        if self.stacks.bytes() > MAX_STACK_BYTES {
            return Err(self.exceeded("memory"));
        }
        pace::spend(new_steps / STEPS_PER_PACE_STEP)
    }

    fn exceeded(&self, limit: &str) -> Error {
        let length = self.text.len();
        error!(Location(51156), "it exceeded its limit of {limit} on a text of {length} bytes; make it backtrack less")
    }

    /// Where to go on, or `None` if the instruction fails.
    #[inline(always)]
    fn execute(&mut self, at: usize, mut position: usize) -> Option<Place> {
        let mut offset = 1;
        match self.program.instructions[at] {
            Instruction::Set(set) => position = self.after(self.program.set(set), position)?,
            Instruction::Run(set, count) => {
                position = self.start_run(self.program.set(set), count, at + 1, position)?
            }
            Instruction::Anchor(anchor) => self.holds(anchor, position).then_some(())?,
            Instruction::Split(first, second) if self.may_match(jump(at, first), position) => {
                if self.may_match(jump(at, second), position) {
                    self.leave_choice(Way::Resume, jump(at, second), position);
                }
                offset = first;
            }
            Instruction::Split(_, to) | Instruction::Jump(to) => offset = to,
            Instruction::Fail => return None,
            Instruction::Save(register) => self.set(register, position as u32),
            Instruction::JumpIfAt(register, to) if self.get(register) as usize == position => offset = to,
            Instruction::JumpUnlessCaptured(group, to) if self.captured(group).is_none() => offset = to,
            Instruction::JumpIfAt(..) | Instruction::JumpUnlessCaptured(..) => {}
            Instruction::Open(group) => self.set(group_register(group) + 2, position as u32),
            Instruction::Close(group) if self.is_in_call(group) => return Some((self.return_from_call(), position)),
            Instruction::Close(group) => {
                let register = group_register(group);
                // In a lookbehind that is matched from right to left, the group was opened at its end.
                let (opened, closed) = (self.get(register + 2), position as u32);
                self.set(register, opened.min(closed));
                self.set(register + 1, opened.max(closed));
                self.set(HIGHEST_GROUP, self.get(HIGHEST_GROUP).max(group));
            }
            Instruction::Backreference { group, any_case } => position = self.after_copy(group, any_case, position)?,
            Instruction::Call(group) => return Some((self.call(group, at + 1), position)),
            // A negative lookaround holds at once if its body, which follows a split, cannot even begin.
            Instruction::Mark { is_negated: true, skip, .. } if !self.may_match(at + 2, position) => offset = skip,
            Instruction::Mark { register, .. } => {
                self.set(register, position as u32);
                self.set(register + 1, self.stacks.choices.len() as u32);
            }
            Instruction::Cut(register) => {
                self.stacks.choices.truncate(self.get(register + 1) as usize);
                if self.stacks.choices.is_empty() {
                    self.stacks.undo.clear();
                }
            }
            Instruction::Rewind(register) => position = self.get(register) as usize,
            Instruction::Back(count) => {
                self.new_steps += position.min(count as usize);
                position = (0..count).try_fold(position, |position, _| self.before(position))?;
            }
            Instruction::Match if self.is_in_call(0) => return Some((self.return_from_call(), position)),
            Instruction::Match => {}
        }
        Some((jump(at, offset), position))
    }

    /// Takes the latest choice that is left.
    fn go_back(&mut self) -> Option<Place> {
        loop {
            let Choice { way, next, position, undo_length } = self.stacks.choices.pop()?;
            while self.stacks.undo.len() > undo_length as usize
                && let Some((register, value)) = self.stacks.undo.pop()
            {
                self.stacks.registers[register as usize] = value;
            }
            let (next, position) = (next as usize, position as usize);
            let found = match (way, self.program.instructions[next.saturating_sub(1)]) {
                (Way::Shorter(least), _) => self.shorten(least as usize, next, position - 1),
                (Way::Longer(more), Instruction::Run(set, _)) => {
                    let set = self.program.set(set);
                    self.after(set, position).and_then(|position| self.lengthen(set, more - 1, next, position))
                }
                _ => Some(position),
            };
            if let Some(position) = found {
                return Some((next, position));
            }
        }
    }

    #[inline]
    fn get(&self, register: Register) -> u32 {
        self.stacks.registers[register as usize]
    }

    #[inline(always)]
    fn set(&mut self, register: Register, value: u32) {
        let old = std::mem::replace(&mut self.stacks.registers[register as usize], value);
        if old != value && !self.stacks.choices.is_empty() {
            self.stacks.undo.push((register, old));
        }
    }

    fn leave_choice(&mut self, way: Way, next: usize, position: usize) {
        let undo_length = self.stacks.undo.len() as u32;
        self.stacks.choices.push(Choice { way, next: next as u32, position: position as u32, undo_length });
    }

    /// False if the instruction is sure to fail here. Such a choice need be neither tried nor remembered.
    #[inline(always)]
    fn may_match(&self, at: usize, position: usize) -> bool {
        match self.program.first_tests[at] {
            FirstTest::Set(set) => {
                self.text.as_bytes().get(position).is_some_and(|&byte| self.program.set(set).leading.contains(byte))
            }
            FirstTest::Anchor(anchor) => self.holds(anchor, position),
            FirstTest::Unknown => true,
        }
    }

    /// The position after the next character, if that is in the set.
    #[inline(always)]
    fn after(&self, set: &Set, position: usize) -> Option<usize> {
        match *self.text.as_bytes().get(position)? {
            byte if !set.leading.contains(byte) => None,
            ..0x80 => Some(position + 1),
            _ => self.after_multibyte(set, position),
        }
    }

    #[inline(never)]
    fn after_multibyte(&self, set: &Set, position: usize) -> Option<usize> {
        let char = self.text.get(position..)?.chars().next()?;
        set.chars.contains(char.into()).then_some(position + char.len_utf8())
    }

    /// The start of the character that ends here.
    fn before(&self, position: usize) -> Option<usize> {
        (0..position).rev().find(|&earlier| self.text.is_char_boundary(earlier))
    }

    #[inline]
    fn holds(&self, anchor: Anchor, position: usize) -> bool {
        let (before, rest) = self.text.as_bytes().split_at(position);
        match anchor {
            Anchor::TextStart => position == 0,
            Anchor::SearchStart => position == self.search_start,
            Anchor::LineStart => matches!((before, rest), ([], _) | ([.., b'\n'], [_, ..])),
            Anchor::TextEnd => rest.is_empty(),
            Anchor::LastLineEnd => matches!(rest, [] | [b'\n']),
            Anchor::LineEnd => matches!(rest, [] | [b'\n', ..]),
            Anchor::WordBoundary(word) | Anchor::NoWordBoundary(word) => {
                let word = self.program.set(word);
                let is_word = |position: usize| self.after(word, position).is_some();
                let follows_word = match before.last() {
                    Some(&byte @ ..0x80) => word.leading.contains(byte),
                    _ => self.before(position).is_some_and(is_word),
                };
                let is_boundary = follows_word != is_word(position);
                is_boundary == matches!(anchor, Anchor::WordBoundary(_))
            }
        }
    }

    /// The end of the longest run of up to `most` characters, and how many they are. Without a bound that may be 0.
    #[inline(always)]
    fn run(&mut self, set: &Set, start: usize, most: u32) -> (usize, u32) {
        if let (UNBOUNDED, &[0, stop @ ..0x80, resume]) = (most, set.chars.boundaries())
            && resume == stop + 1
        {
            // The set is everything but one ASCII character, as in `.*` and `[^"]*`.
            let rest = &self.text.as_bytes()[start..];
            let length = memchr::memchr(stop as u8, rest).unwrap_or(rest.len());
            self.new_steps += length / 16;
            return (start + length, 0);
        }
        let (mut position, mut count) = (start, 0);
        while count < most
            && let Some(after) = self.after(set, position)
        {
            (position, count) = (after, count + 1);
        }
        self.new_steps += count as usize;
        (position, count)
    }

    fn start_run(&mut self, set: &Set, count: Quantifier, next: usize, start: usize) -> Option<usize> {
        let (least, taken) = self.run(set, start, count.min);
        let more = if count.max == UNBOUNDED { UNBOUNDED } else { count.max - count.min };
        match count.greed {
            _ if taken < count.min => None,
            _ if more == 0 => Some(least),
            Greed::Possessive => Some(self.run(set, least, more).0),
            Greed::Lazy => self.lengthen(set, more, next, least),
            Greed::Greedy => {
                let (end, _) = self.run(set, least, more);
                match self.program.first_tests[next] {
                    // What follows cannot begin inside the run, so there is no point in giving characters back.
                    FirstTest::Set(following) if set.leading.is_disjoint(&self.program.set(following).leading) => {
                        Some(end)
                    }
                    _ => self.shorten(least, next, end),
                }
            }
        }
    }

    /// The last end of a greedy run, from `most` down to `least`, at which the next instruction may match.
    fn shorten(&mut self, least: usize, next: usize, most: usize) -> Option<usize> {
        let found = if let FirstTest::Set(set) = self.program.first_tests[next] {
            let leading = &self.program.set(set).leading;
            let candidates = &self.text.as_bytes()[least..self.text.len().min(most + 1)];
            candidates.iter().rposition(|&byte| leading.contains(byte)).map(|distance| least + distance)
        } else {
            (least..most + 1).rfind(|&end| self.text.is_char_boundary(end) && self.may_match(next, end))
        };
        self.new_steps += most - found.unwrap_or(least);
        if found? > least {
            self.leave_choice(Way::Shorter(least as u32), next, found?);
        }
        found
    }

    /// The first end of a lazy run, from `position` to `more` characters on, at which the next instruction may match.
    fn lengthen(&mut self, set: &Set, mut more: u32, next: usize, mut position: usize) -> Option<usize> {
        while !self.may_match(next, position) {
            more = more.checked_sub(1)?;
            position = self.after(set, position)?;
            self.new_steps += 1;
        }
        if more > 0 {
            self.leave_choice(Way::Longer(more), next, position);
        }
        Some(position)
    }

    fn captured(&self, group: u32) -> Option<Range<usize>> {
        let [start, end] = [0, 1].map(|part| self.get(group_register(group) + part));
        (end != UNSET && group <= self.get(HIGHEST_GROUP)).then_some(start as usize..end as usize)
    }

    /// The position after another copy of what a group captured. A group that captured nothing matches nothing.
    fn after_copy(&mut self, group: u32, any_case: bool, position: usize) -> Option<usize> {
        let mut rest = self.text.get(position..)?.chars();
        for wanted in self.text.get(self.captured(group)?)?.chars() {
            self.new_steps += 1;
            let found = rest.next()?;
            if found != wanted && !(any_case && other_cases(wanted.into()).any(|case| case == u32::from(found))) {
                return None;
            }
        }
        Some(self.text.len() - rest.as_str().len())
    }

    #[inline]
    fn is_in_call(&self, group: u32) -> bool {
        self.stacks.calls.get(self.get(CURRENT_CALL) as usize) == Some(&group)
    }

    /// Gives the group's first instruction. A call's record outlives its return, since backtracking may lead into it.
    fn call(&mut self, group: u32, next: usize) -> usize {
        let record = self.get(CALLS_LENGTH);
        let Stacks { calls, registers, .. } = &mut self.stacks;
        calls.truncate(record as usize);
        calls.extend_from_slice(&[group, next as u32]);
        calls.extend_from_slice(registers);
        self.new_steps += registers.len();
        self.set(CALLS_LENGTH, self.stacks.calls.len() as u32);
        self.set(CURRENT_CALL, record);
        self.program.group_starts[group as usize] as usize
    }

    /// Gives the instruction after the call, and forgets what the call captured. As on the server, the call of a group
    /// leaves its captures above the caller's highest group behind, and they show once a still higher group captures.
    fn return_from_call(&mut self) -> usize {
        let record = self.get(CURRENT_CALL) as usize;
        let saved = |stacks: &Stacks, register: Register| stacks.calls[record + 2 + register as usize];
        let groups_end = group_register(self.program.group_starts.len() as u32);
        let left_behind = match self.is_in_call(0) {
            true => 0..0,
            false => group_register(saved(&self.stacks, HIGHEST_GROUP) + 1)..groups_end,
        };
        for register in CURRENT_CALL..self.program.register_count {
            // The third register of a group belongs to a capture that the caller has under way.
            if !left_behind.contains(&register) || (register - left_behind.start) % 3 == 2 {
                self.set(register, saved(&self.stacks, register));
            }
        }
        self.new_steps += self.stacks.registers.len();
        self.stacks.calls[record + 1] as usize
    }
}
