//! Sets of characters. Every part of a pattern that matches one character is compiled to one.

use super::unicode::{cased_between, other_cases};

/// One more than the last code point.
const END: u32 = char::MAX as u32 + 1;

/// An inversion list: the sorted code points at which the set begins, ceases, begins again and so on.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct CharSet(Vec<u32>);

impl CharSet {
    /// `pairs` has the first and last character of each range, as in `"09AF"`.
    pub fn of_ranges(pairs: &str) -> CharSet {
        let (mut set, mut chars) = (CharSet::default(), pairs.chars());
        while let (Some(first), Some(last)) = (chars.next(), chars.next()) {
            set.add(first.into(), last.into());
        }
        set
    }

    pub fn boundaries(&self) -> &[u32] {
        &self.0
    }

    /// The first and last character of each range.
    pub fn ranges(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.chunks(2).map(|range| (range[0], range.get(1).unwrap_or(&END) - 1))
    }

    pub fn contains(&self, char: u32) -> bool {
        self.0.partition_point(|&boundary| boundary <= char) % 2 == 1
    }

    pub fn add(&mut self, first: u32, last: u32) {
        let from = self.0.partition_point(|&boundary| boundary < first);
        let to = self.0.partition_point(|&boundary| boundary <= last + 1);
        self.0.drain(from..to);
        // An even number of boundaries before a point means that the point was outside the set.
        if to % 2 == 0 && last + 1 < END {
            self.0.insert(from, last + 1);
        }
        if from % 2 == 0 {
            self.0.insert(from, first);
        }
    }

    /// Adds a range, and with `any_case` the other cases of its characters.
    pub fn add_with_case(&mut self, first: u32, last: u32, any_case: bool) {
        self.add(first, last);
        if any_case {
            for case in cased_between(first, last).flat_map(other_cases) {
                self.add(case, case);
            }
        }
    }

    pub fn union(mut self, other: &CharSet) -> CharSet {
        other.ranges().for_each(|(first, last)| self.add(first, last));
        self
    }

    /// Takes the characters from `boundary` on out of the set if they are in it, and puts them in if not.
    pub fn toggle_from(&mut self, boundary: u32) {
        match self.0.binary_search(&boundary) {
            Ok(position) => _ = self.0.remove(position),
            Err(position) if boundary < END => self.0.insert(position, boundary),
            Err(_) => {}
        }
    }

    pub fn negated_if(mut self, is_negated: bool) -> CharSet {
        if is_negated {
            self.toggle_from(0);
        }
        self
    }
}

/// A set of bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ByteSet([u32; 8]);

impl ByteSet {
    /// The bytes that the characters of a set begin with in UTF-8.
    pub fn leading(set: &CharSet) -> ByteSet {
        let lead = |char: u32| match char {
            0..0x80 => char,
            0x80..0x800 => 0xC0 | char >> 6,
            0x800..0x10000 => 0xE0 | char >> 12,
            _ => 0xF0 | char >> 18,
        };
        let mut bytes = ByteSet::default();
        for byte in set.ranges().flat_map(|(first, last)| lead(first)..lead(last) + 1) {
            bytes.0[byte as usize / 32] |= 1 << (byte % 32);
        }
        // The bytes from 0x80 to 0xBF continue a character.
        bytes.0[4..6].fill(0);
        bytes
    }

    #[inline]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 32)] >> (byte % 32) & 1 == 1
    }

    #[inline]
    pub fn is_disjoint(&self, other: &ByteSet) -> bool {
        self.0.iter().zip(other.0).fold(0, |shared, (bits, more)| shared | bits & more) == 0
    }

    pub fn add_all(&mut self, other: &ByteSet) {
        self.0.iter_mut().zip(other.0).for_each(|(bits, more)| *bits |= more);
    }
}
