//! Passes over documents that lack some bytes which every match must hold, with one search through a whole leaf.

use std::cell::OnceCell;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use crate::query::Filter;
use crate::store::Run;

/// Fewer bytes than this turn up by chance too often.
const MIN_BYTES: usize = 2;
const SAMPLED_BYTES: usize = 4096;

pub struct Sieve {
    required: Vec<u8>,
    finder: OnceCell<Finder<'static>>,
}

/// How often each byte occurs. The search looks for the two rarest, and the values of one field have much in common.
struct Frequencies([u8; 256]);

impl HeuristicFrequencyRank for Frequencies {
    fn rank(&self, byte: u8) -> u8 {
        self.0[usize::from(byte)]
    }
}

impl Sieve {
    pub fn new(test: &Filter) -> Option<Sieve> {
        let required = test.required_bytes().filter(|bytes| bytes.len() >= MIN_BYTES)?;
        Some(Sieve { required: required.to_vec(), finder: OnceCell::new() })
    }

    /// Calls to [`Run::first_holding`] need this.
    pub fn finder(&self, sample: &Run) -> &Finder<'static> {
        self.finder.get_or_init(|| {
            let mut counts = [0u8; 256];
            for byte in sample.entries().flat_map(|(_, value)| value).take(SAMPLED_BYTES) {
                counts[usize::from(*byte)] = counts[usize::from(*byte)].saturating_add(1);
            }
            FinderBuilder::new().build_forward_with_ranker(Frequencies(counts), &self.required).into_owned()
        })
    }
}
