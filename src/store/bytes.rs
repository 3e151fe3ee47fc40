//! The integers and byte strings that pages and revisions are made of.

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
    crate::bytes::append(out, bytes);
}

/// Every method gives `None` where the bytes run out.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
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

    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.varint()?.try_into().ok()
    }

    pub fn fixed(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    #[inline(always)]
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        // Keys, and most values, need no more than two bytes for their length.
        let len;
        (len, self.0) = match *self.0 {
            [low @ ..0x80, ref rest @ ..] => (usize::from(low), rest),
            [low, high @ ..0x80, ref rest @ ..] => (usize::from(low & 0x7F) | usize::from(high) << 7, rest),
            _ => self.long_length()?,
        };
        self.0.split_off(..len)
    }

    #[inline(never)]
    fn long_length(mut self) -> Option<(usize, &'a [u8])> {
        Some((self.number()?, self.0))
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
