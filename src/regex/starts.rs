//! The places in a text where a match can start, told by one byte. Both matchers skip the rest.

use super::ast::Anchor;
use super::program::{Instruction, Program, jump};
use super::set::ByteSet;

/// Where a match can start, besides the place where the search begins.
pub enum Starts {
    /// The pattern is anchored.
    Nowhere,
    /// At one of up to three bytes, which `memchr` finds many at a time.
    AtFew([u8; 3]),
    At(Box<[bool; 256]>),
    /// Even at the end of the text.
    Anywhere,
}

impl Starts {
    pub fn of(program: &Program) -> Starts {
        let (mut bytes, mut pending) = (ByteSet::default(), vec![0]);
        let mut is_seen = vec![false; program.instructions.len()];
        while let Some(at) = pending.pop() {
            let instruction = program.instructions[at];
            match instruction {
                _ if std::mem::replace(&mut is_seen[at], true) => continue,
                Instruction::Anchor(Anchor::TextStart | Anchor::SearchStart) => continue,
                Instruction::Set(set) | Instruction::Run(set, _) => bytes.add_all(&program.set(set).leading),
                Instruction::Match | Instruction::Backreference { .. } | Instruction::Call(_) => {
                    return Starts::Anywhere;
                }
                _ => {}
            }
            pending.extend(instruction.successors().into_iter().flatten().map(|offset| jump(at, offset)));
        }
        match (0..=u8::MAX).filter(|&byte| bytes.contains(byte)).collect::<Vec<u8>>()[..] {
            [] => Starts::Nowhere,
            [only] => Starts::AtFew([only; 3]),
            [first, second] => Starts::AtFew([first, second, second]),
            [first, second, third] => Starts::AtFew([first, second, third]),
            _ => Starts::At(Box::new(std::array::from_fn(|byte| bytes.contains(byte as u8)))),
        }
    }

    /// Whether they are likely to be far apart in ordinary text, so that searching for the next one pays.
    pub fn are_rare(&self) -> bool {
        match self {
            Starts::Nowhere | Starts::AtFew(_) => true,
            Starts::At(bytes) => b" aeinost\xD0\xE5".iter().all(|&common| !bytes[usize::from(common)]),
            Starts::Anywhere => false,
        }
    }

    /// The first at or after byte `from`, which may lie inside a character.
    #[inline]
    pub fn next(&self, text: &str, from: usize) -> Option<usize> {
        let rest = text.as_bytes().get(from..)?;
        let distance = match self {
            Starts::Nowhere => None,
            &Starts::AtFew([first, second, third]) => memchr::memchr3(first, second, third, rest),
            Starts::At(bytes) if rest.first().is_some_and(|&byte| bytes[usize::from(byte)]) => Some(0),
            Starts::At(bytes) => {
                let is_start = |byte: &u8| bytes[usize::from(*byte)];
                // Testing eight bytes without a branch between them is about twice as fast.
                let is_clear = |eight: &&[u8; 8]| !eight.iter().fold(false, |found, byte| found | is_start(byte));
                let clear = 8 * rest.as_chunks().0.iter().take_while(is_clear).count();
                rest[clear..].iter().position(is_start).map(|distance| clear + distance)
            }
            Starts::Anywhere => (0..4).find(|distance| text.is_char_boundary(from + distance)),
        };
        Some(from + distance?)
    }
}
