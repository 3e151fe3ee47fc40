//! Revisions as they are stored.
//!
//! A log record says what changed in some trees: a list of puts and deletes, a newly written root page, or both.
//! A root record has the same form, but lists every tree and so needs nothing before it.

use std::rc::Rc;

use super::bytes::{Reader, put_counted, put_varint};
use super::garbage::Garbage;
use super::logged::Logged;
use super::page::{Child, Link, MAX_COUNT};
use super::record::{self, Address, Kind, SECOND_COPY, damaged};
use super::reserve::MOST_PARTS;
use super::state::{State, Tree};
use super::{Keyed, TreeId};
use crate::error::{Code, Error, Result};

const DROPPED: u64 = 0;
const EDITED: u64 = 1;
const WRITTEN: u64 = 2;

/// Far more than a browser can store, and little enough that sums cannot overflow.
const MAX_TREE_BYTES: u64 = 1 << 44;

/// Bits for what a release must understand to use the database. None are defined yet.
const KNOWN_FEATURES: u64 = 0;

/// What one revision did to one tree.
#[derive(Clone, Default)]
pub struct Change {
    pub dropped: bool,
    /// The tree as it stood when its pages were last written in this revision.
    pub written: Option<Tree>,
    /// Puts and deletes after that.
    pub edits: Vec<u8>,
    pub sequence: u64,
}

impl Change {
    /// For a tree whose pages are all stored.
    pub fn writing(tree: &Tree) -> Change {
        Change { written: Some(tree.clone()), edits: tree.set_aside.to_vec(), ..Change::default() }
    }
}

#[derive(Default)]
pub struct Revision {
    pub number: u64,
    pub is_root: bool,
    /// Then only its number is known.
    pub is_damaged: bool,
    /// Random. It also names the batch of pages that came with the commit.
    pub commit_id: u64,
    pub database_id: u64,
    pub trees_allocated: u32,
    pub reserve: u32,
    pub changes: Vec<(TreeId, Change)>,
    pub garbage: Vec<Rc<Garbage>>,
}

impl Revision {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64 + self.log_bytes());
        put_varint(&mut out, KNOWN_FEATURES);
        out.extend_from_slice(&self.commit_id.to_be_bytes());
        out.extend_from_slice(&self.database_id.to_be_bytes());
        put_varint(&mut out, self.trees_allocated.into());
        put_varint(&mut out, self.reserve.into());
        put_varint(&mut out, self.changes.len() as u64);
        for (id, change) in &self.changes {
            put_varint(&mut out, id.0.into());
            put_varint(
                &mut out,
                if change.dropped { DROPPED } else { change.written.as_ref().map_or(EDITED, |_| WRITTEN) },
            );
            if let Some(tree) = &change.written {
                put_varint(&mut out, tree.bytes);
                put_varint(&mut out, tree.count());
                if let Some(Child { link: Link::Stored(address), .. }) = tree.root {
                    address.write(&mut out);
                }
            }
            put_varint(&mut out, change.sequence);
            put_counted(&mut out, &change.edits);
        }
        put_varint(&mut out, self.garbage.len() as u64);
        self.garbage.iter().for_each(|garbage| garbage.write(&mut out));
        out
    }

    pub fn log_bytes(&self) -> usize {
        self.changes.iter().map(|(_, change)| change.edits.len() + 16).sum()
    }

    /// Reads the copy whose parts are numbered from `first`.
    fn decode(number: u64, first: u32, records: &[Keyed]) -> Result<Revision> {
        let (mut bytes, mut last, first_key) = (Vec::new(), None, record::revision_key(number, first));
        for (part, (_, record)) in (first..).zip(records.iter().skip_while(|(key, _)| *key < first_key)) {
            last = Some(record::unseal(&record::revision_key(number, part), record, &mut bytes)?);
            if matches!(last, Some((_, true))) {
                break;
            }
        }
        let Some((kind, true)) = last else { return Err(damaged("the end of a revision is missing")) };
        let mut reader = Reader(&bytes);
        if let Some(features @ 1..) = reader.varint().map(|features| features & !KNOWN_FEATURES) {
            return Err(record::newer_format(format_args!("features {features:#x}")));
        }
        let mut read = || {
            Some(Revision {
                number,
                is_root: kind == Kind::Root,
                commit_id: reader.fixed()?,
                database_id: reader.fixed()?,
                is_damaged: false,
                trees_allocated: reader.number().filter(|trees| *trees < u32::MAX / 2)?,
                reserve: reader.number().filter(|parts| *parts <= MOST_PARTS)?,
                changes: reader.list(|reader| Some((TreeId(reader.number()?), read_change(reader)?)))?,
                garbage: reader.list(|reader| Garbage::read(reader).map(Rc::new))?,
            })
        };
        read().ok_or_else(|| damaged("a revision is malformed"))
    }

    /// The revisions in `records` from the newest root on, or all of them if none is a root.
    pub fn decode_all(records: &[Keyed]) -> Result<Vec<Revision>> {
        let mut revisions = Vec::new();
        // Newest first, so that whatever a lost commit left below the newest root is never read.
        for parts in records.chunk_by(|a, b| record::number_in(&a.0) == record::number_in(&b.0)).rev() {
            let number = record::number_in(&parts[0].0);
            let unless_newer = |error: Error| if error.code() == Code::DataCorruption { Ok(()) } else { Err(error) };
            let revision = Revision::decode(number, 0, parts)
                .or_else(|error| unless_newer(error).and_then(|()| Revision::decode(number, SECOND_COPY, parts)))
                .or_else(|error| {
                    unless_newer(error).map(|()| Revision { number, is_damaged: true, ..Revision::default() })
                })?;
            let is_root = revision.is_root;
            revisions.push(revision);
            if is_root {
                break;
            }
        }
        revisions.reverse();
        Ok(revisions)
    }

    /// Moves `state` to this revision in all but its trees.
    pub fn stamp(&self, state: &mut State) {
        if self.is_root {
            (state.log_records, state.log_bytes, state.lost_revisions) = (0, 0, 0);
            state.garbage.clear();
        } else {
            state.log_records += 1;
            state.log_bytes += self.log_bytes();
        }
        (state.revision, state.database_id) = (self.number, self.database_id);
        (state.trees_allocated, state.reserve) = (self.trees_allocated, self.reserve);
        state.garbage.extend(self.garbage.iter().cloned());
        state.unsaved_segments.clear();
        state.spilled_records = None;
        state.trees.iter_mut().for_each(|(_, tree)| tree.copied_bytes = 0);
    }
}

fn read_change(reader: &mut Reader) -> Option<Change> {
    let tag = reader.varint().filter(|tag| *tag <= WRITTEN)?;
    let mut written = None;
    if tag == WRITTEN {
        let bytes = reader.varint().filter(|bytes| *bytes < MAX_TREE_BYTES)?;
        let count = reader.varint().filter(|count| *count < MAX_COUNT)?;
        let root = if count > 0 { Some(Child { count, link: Link::Stored(Address::read(reader)?) }) } else { None };
        written = Some(Tree { root, bytes, written_bytes: bytes, ..Tree::default() });
    }
    let (sequence, edits) = (reader.varint().filter(|sequence| *sequence < 1 << 48)?, reader.counted()?);
    let mut rest = Reader(edits);
    while !rest.0.is_empty() {
        Logged::read(&mut rest)?;
    }
    Some(Change { dropped: tag == DROPPED, written, sequence, edits: edits.to_vec() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_no_tree_can_have_is_damage() {
        let is_damaged = |bytes| {
            let changes = vec![(TreeId(16), Change::writing(&Tree { bytes, ..Tree::default() }))];
            let encoded = Revision { changes, ..Revision::default() }.encode();
            let stored = record::seal(Kind::Log, &encoded, 0, record::revision_key(1, 0));
            Revision::decode_all(&[stored]).unwrap()[0].is_damaged
        };
        assert_eq!([1 << 30, u64::MAX].map(is_damaged), [false, true]);
    }
}
