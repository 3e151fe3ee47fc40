//! A search aid for a page that no longer changes.
//!
//! A binary search over the entries themselves misses the processor's cache at almost every step. Here each key is
//! stood for by four bytes, those after the prefix that all keys share, and these lie side by side.

use std::ops::Range;

use crate::bytes::shared_length;

const MAX_PREFIX_BYTES: usize = 32;

pub struct Heads {
    prefix: [u8; MAX_PREFIX_BYTES],
    prefix_len: usize,
    /// The first and last of `heads`, at hand for guessing a position.
    ends: (u32, u32),
    heads: Box<[u32]>,
    /// Set if all keys have this length, and end within their heads.
    whole_len: Option<usize>,
}

#[inline]
fn head(key: &[u8], prefix_len: usize) -> u32 {
    let rest = key.get(prefix_len..).unwrap_or_default();
    match rest.first_chunk() {
        Some(head) => u32::from_be_bytes(*head),
        None => (0..3).fold(0, |head, at| head << 8 | u32::from(*rest.get(at).unwrap_or(&0))) << 8,
    }
}

impl Heads {
    /// `key` gives each of `count` keys, in order. There is at least one.
    pub fn new<'a>(count: usize, key: impl Fn(usize) -> &'a [u8]) -> Heads {
        let (first, last) = (key(0), key(count - 1));
        let (mut prefix, prefix_len) = ([0; MAX_PREFIX_BYTES], shared_length(first, last).min(MAX_PREFIX_BYTES));
        prefix[..prefix_len].copy_from_slice(&first[..prefix_len]);
        let mut whole_len = Some(first.len()).filter(|len| *len <= prefix_len + 4);
        let heads = (0..count).map(key).inspect(|key| whole_len = whole_len.filter(|len| *len == key.len()));
        let heads = heads.map(|key| head(key, prefix_len)).collect();
        Heads { prefix, prefix_len, ends: (head(first, prefix_len), head(last, prefix_len)), heads, whole_len }
    }

    /// Whether a candidate for `key` can only be `key` itself.
    pub fn is_decisive_for(&self, key: &[u8]) -> bool {
        self.whole_len == Some(key.len())
    }

    /// The positions whose keys must be compared with `key`. Those before are below it, and those after above.
    pub fn candidates(&self, key: &[u8]) -> Range<usize> {
        let (heads, (least, most)) = (&self.heads[..], self.ends);
        let (shared, wanted) = (shared_length(key, &self.prefix[..self.prefix_len]), head(key, self.prefix_len));
        if shared < self.prefix_len || wanted < least || wanted > most {
            let is_below =
                if shared < self.prefix_len { key.get(shared) < self.prefix.get(shared) } else { wanted < least };
            return if is_below { 0..0 } else { heads.len()..heads.len() };
        }
        // Insertion numbers are mostly consecutive, and then the guess is right.
        let guess = (u64::from(wanted - least) * (heads.len() as u64 - 1) / u64::from(most - least).max(1)) as usize;
        let is_first = heads[guess] == wanted && (guess == 0 || heads[guess - 1] < wanted);
        let start = if is_first { guess } else { heads.partition_point(|&head| head < wanted) };
        match heads[start..] {
            [_, next, ..] if next == wanted => start..heads.partition_point(|&head| head <= wanted).max(start),
            [only, ..] if only == wanted => start..start + 1,
            _ => start..start,
        }
    }
}
