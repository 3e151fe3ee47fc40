//! The integers and byte strings that pages and revisions are made of.

use std::cmp::Ordering;

/// LEB128: seven bits a byte, low bits first.
#[inline]
pub fn put_varint(out: &mut Vec<u8>, mut n: u64) {
    while n >= 0x80 {
        out.push(n as u8 | 0x80);
        n >>= 7;
    }
    out.push(n as u8);
}

pub fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Every method gives `None` where the bytes run out.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let (mut n, mut shift) = (0, 0);
        loop {
            let byte = *self.0.split_off_first()?;
            n |= u64::from(byte & 0x7F).checked_shl(shift)?;
            if byte < 0x80 {
                return Some(n);
            }
            shift += 7;
        }
    }

    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.varint()?.try_into().ok()
    }

    pub fn fixed(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    #[inline(always)]
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let len = self.number::<usize>()?;
        self.0.split_off(..len)
    }

    /// A count, then that many items.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.varint()? {
            items.push(item(self)?);
        }
        Some(items)
    }
}

/// The order of `[u8]`, eight bytes at a time: wasm's `memcmp` takes them one by one.
#[inline]
pub fn compare_keys(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while let (Some((x, a_rest)), Some((y, b_rest))) = (a.split_first_chunk::<8>(), b.split_first_chunk::<8>()) {
        let differing = u64::from_le_bytes(*x) ^ u64::from_le_bytes(*y);
        if differing != 0 {
            let at = differing.trailing_zeros() as usize / 8;
            return x[at].cmp(&y[at]);
        }
        (a, b) = (a_rest, b_rest);
    }
    a.iter().zip(b).find(|(x, y)| x != y).map_or(a.len().cmp(&b.len()), |(x, y)| x.cmp(y))
}
