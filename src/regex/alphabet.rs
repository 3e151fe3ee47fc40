//! Sorts all characters into classes that a program cannot tell apart, so that a DFA needs one column for each.

use super::program::Program;
use super::set::CharSet;
use crate::error::Result;
use crate::pace::spend;

/// Finding the classes tests each set against each interval. A pattern that needs more tests gets no DFA.
const MAX_TESTS: usize = 4_000_000;

/// How many characters have their classes remembered. An alphabet's letters are neighbours, so they all fit.
const CACHED_CHARS: usize = 256;

pub struct Alphabet {
    /// The first character of each interval that no set divides.
    intervals: Vec<u32>,
    class_of_interval: Vec<u32>,
    /// One character of each class.
    pub samples: Vec<u32>,
    /// Recent characters with their classes. It starts full of NUL, which is always in class 0.
    cache: [(char, u32); CACHED_CHARS],
}

impl Alphabet {
    pub fn of(program: &Program) -> Result<Option<Alphabet>> {
        // The anchors tell a newline from other characters.
        let newline = CharSet::of_ranges("\n\n");
        let sets = || program.sets.iter().map(|set| &set.chars).chain([&newline]);
        let mut intervals = vec![0];
        for &boundary in sets().flat_map(CharSet::boundaries) {
            if let Err(position) = intervals.binary_search(&boundary) {
                intervals.insert(position, boundary);
            }
            if intervals.len() * program.sets.len() > MAX_TESTS {
                return Ok(None);
            }
        }
        let (mut class_of_interval, mut samples) = (vec![0; intervals.len()], vec![0]);
        for set in sets() {
            spend(intervals.len() / 16)?;
            // Each class splits into its characters outside this set and those inside.
            let mut halves = vec![None; 2 * samples.len()];
            samples.clear();
            for (class, &char) in class_of_interval.iter_mut().zip(&intervals) {
                *class = *halves[2 * *class as usize + usize::from(set.contains(char))].get_or_insert_with(|| {
                    samples.push(char);
                    samples.len() as u32 - 1
                });
            }
        }
        Ok(Some(Alphabet { intervals, class_of_interval, samples, cache: [('\0', 0); CACHED_CHARS] }))
    }

    #[inline]
    pub fn class(&mut self, char: char) -> usize {
        // Each block of 256 is turned by another amount, so that Cyrillic, say, does not evict the space and digits.
        let cached = &mut self.cache[(char as usize + (char as usize >> 8) * 32) % CACHED_CHARS];
        if cached.0 != char {
            let interval = self.intervals.partition_point(|&first| first <= char.into()) - 1;
            *cached = (char, self.class_of_interval[interval]);
        }
        cached.1 as usize
    }

    pub fn bytes(&self) -> usize {
        3 * size_of_val(&self.intervals[..])
    }
}
