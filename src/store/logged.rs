//! One edit of a tree, as the log holds it.

use super::bytes::{Reader, put_counted, put_varint};

#[derive(Clone, Copy)]
pub enum Logged<'a> {
    Delete,
    Put(&'a [u8]),
    /// See [`super::patch`].
    Patch(&'a [u8]),
}

impl<'a> Logged<'a> {
    pub fn write(self, key: &[u8], out: &mut Vec<u8>) {
        let (tag, bytes) = match self {
            Logged::Delete => (0, None),
            Logged::Put(value) => (1, Some(value)),
            Logged::Patch(patch) => (2, Some(patch)),
        };
        put_varint(out, (key.len() as u64) << 2 | tag);
        out.extend_from_slice(key);
        bytes.into_iter().for_each(|bytes| put_counted(out, bytes));
    }

    /// With its key.
    pub fn read(reader: &mut Reader<'a>) -> Option<(&'a [u8], Logged<'a>)> {
        let header = reader.number::<usize>()?;
        let key = reader.0.split_off(..header >> 2)?;
        match header & 3 {
            0 => Some((key, Logged::Delete)),
            1 => Some((key, Logged::Put(reader.counted()?))),
            2 => Some((key, Logged::Patch(reader.counted()?))),
            _ => None,
        }
    }
}
