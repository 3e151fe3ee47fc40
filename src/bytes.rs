//! Copying and comparing short byte strings. In wasm a copy of unknown length is a call to the host, and `memcmp`
//! takes a byte at a time; names, keys and most values are short enough for either to dominate.

use std::cmp::Ordering;

/// `extend_from_slice`.
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    /// Two copies of a known length, which overlap. `bytes` is from `N` to twice `N` long.
    #[inline(always)]
    unsafe fn copy_ends<const N: usize>(bytes: &[u8], to: *mut u8) {
        for start in [0, bytes.len() - N] {
            // SAFETY: both ranges lie within the length of `bytes`, for which `to` has room.
            unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr().add(start), to.add(start), N) };
        }
    }
    out.reserve(bytes.len());
    // SAFETY: there is room for `bytes` past the end, and each arm fills all of it.
    unsafe {
        let to = out.as_mut_ptr().add(out.len());
        match bytes.len() {
            0 => {}
            1 => copy_ends::<1>(bytes, to),
            2..4 => copy_ends::<2>(bytes, to),
            4..8 => copy_ends::<4>(bytes, to),
            8..16 => copy_ends::<8>(bytes, to),
            16..=32 => copy_ends::<16>(bytes, to),
            len => std::ptr::copy_nonoverlapping(bytes.as_ptr(), to, len),
        }
        out.set_len(out.len() + bytes.len());
    }
}

/// `==`.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match (a.first_chunk::<4>(), b.first_chunk::<4>()) {
            (Some(x), Some(y)) => {
                x == y && a.last_chunk::<4>() == b.last_chunk() && (a.len() <= 8 || compare(a, b).is_eq())
            }
            _ => a.is_empty() || (a[0] == b[0] && a[a.len() / 2] == b[a.len() / 2] && a.last() == b.last()),
        }
}

/// `cmp`.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let shared = shared_length(a, b);
    a.get(shared).cmp(&b.get(shared))
}

/// How many bytes at the start are the same.
#[inline]
pub fn shared_length(a: &[u8], b: &[u8]) -> usize {
    let (mut at, len) = (0, a.len().min(b.len()));
    while let (Some(x), Some(y)) = (a[at..].first_chunk::<8>(), b[at..].first_chunk::<8>()) {
        let differing = u64::from_le_bytes(*x) ^ u64::from_le_bytes(*y);
        if differing != 0 {
            return at + differing.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while at < len && a[at] == b[at] {
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    #[test]
    fn agree_with_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let a: Vec<u8> = (0..random.usize(..40)).map(|_| random.u8(..)).collect();
            let mut b = a[..if random.bool() { a.len() } else { random.usize(..=a.len()) }].to_vec();
            if let Some(byte) = b.get_mut(random.usize(..=a.len())) {
                *byte = random.u8(..);
            }
            assert_eq!((super::same(&a, &b), super::compare(&a, &b)), (a == b, a.cmp(&b)));
            let joined = [&b[..], &a].concat();
            super::append(&mut b, &a);
            assert_eq!(b, joined);
        }
    }
}
