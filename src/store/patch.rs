//! A value as its difference from the one before, so that the log of an update grows with the change alone.

use xxhash_rust::xxh3::xxh3_64;

use super::bytes::{Reader, put_counted, put_varint};
use crate::bytes::{same, shared_length};

/// A shorter stretch of equal bytes costs about as much to name as to repeat.
const MIN_KEPT_BYTES: usize = 8;

fn checksum(value: &[u8]) -> [u8; 4] {
    (xxh3_64(value) as u32).to_le_bytes()
}

/// It finds bytes that are in the same place from the start or from the end. That covers a document in which one field
/// has changed its size, with the lengths around it.
pub fn between(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut patch = Vec::with_capacity(64);
    patch.extend_from_slice(&checksum(old));
    let moved = if old.len() == new.len() { 0 } else { shared_ending(old, new) };
    let (mut old, mut new) = (&old[..old.len() - moved], &new[..new.len() - moved]);
    loop {
        let kept = shared_length(old, new);
        (old, new) = (&old[kept..], &new[kept..]);
        if old.is_empty() && new.is_empty() {
            return patch;
        }
        let agreeing = old.windows(MIN_KEPT_BYTES).zip(new.windows(MIN_KEPT_BYTES)).position(|(a, b)| same(a, b));
        let (removed, added) = agreeing.map_or((old.len(), new.len()), |at| (at, at));
        put_varint(&mut patch, kept as u64);
        put_varint(&mut patch, removed as u64);
        put_counted(&mut patch, &new[..added]);
        (old, new) = (&old[removed..], &new[added..]);
    }
}

fn shared_ending(a: &[u8], b: &[u8]) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

/// `None` unless the patch was made from this very value.
pub fn apply(patch: &[u8], mut old: &[u8]) -> Option<Vec<u8>> {
    let (mut pieces, mut new) = (Reader(patch.strip_prefix(&checksum(old))?), Vec::with_capacity(old.len()));
    while !pieces.0.is_empty() {
        new.extend_from_slice(old.split_off(..pieces.number()?)?);
        old.split_off(..pieces.number()?)?;
        new.extend_from_slice(pieces.counted()?);
    }
    new.extend_from_slice(old);
    Some(new)
}

#[cfg(test)]
mod tests {
    use super::{apply, between};

    #[test]
    fn rebuilds_the_new_value_from_the_old_one_only() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let old: Vec<u8> = (0..random.usize(..200)).map(|_| random.u8(..3)).collect();
            let mut new = old.clone();
            for _ in 0..random.usize(..4) {
                let start = random.usize(..=new.len());
                let end = random.usize(start..=new.len().min(start + 12));
                new.splice(start..end, vec![random.u8(..4); random.usize(..12)]);
            }
            let patch = between(&old, &new);
            assert_eq!(apply(&patch, &[&old[..], &[0]].concat()), None);
            assert_eq!(apply(&patch, &old), Some(new));
        }
    }

    #[test]
    fn stays_small_when_a_length_and_a_distant_field_change() {
        let old: Vec<u8> = (0..100_000u32).map(|n| (n % 251) as u8).collect();
        let new = [&[9], &old[1..70_000], b"more", &old[70_000..]].concat();
        assert!(between(&old, &new).len() < 24);
    }
}
