//! Revisions as they are stored, and how a state catches up with them.
//!
//! A log record says what changed in some trees: a list of puts and deletes, a newly written root page, or both.
//! A root record has the same form, but lists every tree and so needs nothing before it.

use std::rc::Rc;

use super::bytes::{Reader, put_counted, put_varint};
use super::garbage::Garbage;
use super::page::{Child, Link};
use super::record::{self, Address, Kind, damaged};
use super::state::{State, Tree};
use super::{Key, TreeId, View};
use crate::error::Result;

const DROPPED: u64 = 0;
const EDITED: u64 = 1;
const WRITTEN: u64 = 2;

/// Bits for what a release must understand to use the database. None are defined yet.
const KNOWN_FEATURES: u64 = 0;

/// What one revision did to one tree.
#[derive(Default)]
pub struct Change {
    pub dropped: bool,
    /// The tree as it stood when its pages were last written in this revision.
    pub written: Option<Tree>,
    /// Puts and deletes after that.
    pub edits: Vec<u8>,
    pub sequence: u64,
}

impl Change {
    pub fn log(&mut self, key: &[u8], value: Option<&[u8]>) {
        put_varint(&mut self.edits, (key.len() as u64) << 1 | u64::from(value.is_some()));
        self.edits.extend_from_slice(key);
        if let Some(value) = value {
            put_counted(&mut self.edits, value);
        }
    }
}

fn read_edit<'a>(reader: &mut Reader<'a>) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    let header = reader.number::<usize>()?;
    let key = reader.0.split_off(..header >> 1)?;
    Some((key, if header & 1 == 1 { Some(reader.counted()?) } else { None }))
}

pub struct Revision {
    pub number: u64,
    pub is_root: bool,
    /// Random. It also names the batch of pages that came with the commit.
    pub commit_id: u64,
    pub database_id: u64,
    pub trees_allocated: u32,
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

    fn decode(number: u64, kind: Kind, bytes: &[u8]) -> Result<Revision> {
        let mut reader = Reader(bytes);
        if let Some(features @ 1..) = reader.varint().map(|features| features & !KNOWN_FEATURES) {
            return Err(record::newer_format(format_args!("features {features:#x}")));
        }
        let mut read = || {
            Some(Revision {
                number,
                is_root: kind == Kind::Root,
                commit_id: reader.fixed()?,
                database_id: reader.fixed()?,
                trees_allocated: reader.number()?,
                changes: reader.list(|reader| Some((TreeId(reader.number()?), read_change(reader)?)))?,
                garbage: reader.list(|reader| Garbage::read(reader).map(Rc::new))?,
            })
        };
        read().ok_or_else(|| damaged("a revision is malformed"))
    }

    /// The revisions in `records` from the newest root on, or all of them if none is a root.
    pub fn decode_all(records: &[(Key, Vec<u8>)]) -> Result<Vec<Revision>> {
        let mut revisions = Vec::new();
        // Newest first, so that whatever a lost commit left below the newest root is never read.
        for parts in records.chunk_by(|a, b| record::number_in(&a.0) == record::number_in(&b.0)).rev() {
            let number = record::number_in(&parts[0].0);
            let (mut bytes, mut last) = (Vec::new(), None);
            for (part, (_, record)) in (0..).zip(parts) {
                last = Some(record::unseal(&record::revision_key(number, part), record, &mut bytes)?);
                if matches!(last, Some((_, true))) {
                    break;
                }
            }
            let Some((kind, true)) = last else { return Err(damaged("the end of a revision is missing")) };
            revisions.push(Revision::decode(number, kind, &bytes)?);
            if kind == Kind::Root {
                break;
            }
        }
        revisions.reverse();
        Ok(revisions)
    }

    /// Moves `state` to this revision in all but its trees.
    pub fn stamp(&self, state: &mut State) {
        if self.is_root {
            (state.log_records, state.log_bytes) = (0, 0);
            state.garbage.clear();
        } else {
            state.log_records += 1;
            state.log_bytes += self.log_bytes();
        }
        (state.revision, state.database_id) = (self.number, self.database_id);
        state.trees_allocated = self.trees_allocated;
        state.garbage.extend(self.garbage.iter().cloned());
        state.unsaved_segments.clear();
    }
}

fn read_change(reader: &mut Reader) -> Option<Change> {
    let tag = reader.varint().filter(|tag| *tag <= WRITTEN)?;
    let mut written = None;
    if tag == WRITTEN {
        let (bytes, count) = (reader.varint()?, reader.varint()?);
        let root = if count > 0 { Some(Child { count, link: Link::Stored(Address::read(reader)?) }) } else { None };
        written = Some(Tree { root, bytes, ..Tree::default() });
    }
    Some(Change { dropped: tag == DROPPED, written, sequence: reader.varint()?, edits: reader.counted()?.to_vec() })
}

/// Applies `revisions`, as [`Revision::decode_all`] gave them, to `view`.
pub async fn replay(view: &mut View, revisions: Vec<Revision>) -> Result<()> {
    let state = Rc::make_mut(&mut view.state);
    // Edits wait until all revisions are seen, because a tree that was written later needs none of the earlier ones,
    // and the pages that they touched may be gone.
    let mut pending: Vec<(TreeId, Vec<u8>)> = Vec::new();
    for revision in revisions {
        if revision.is_root {
            state.trees.clear();
        } else if revision.number != state.revision + 1 {
            return Err(damaged(&format!("revision {} is missing from the log", state.revision + 1)));
        }
        revision.stamp(state);
        for (id, change) in revision.changes {
            if change.dropped || change.written.is_some() {
                pending.retain(|(tree, _)| *tree != id);
            }
            if change.dropped {
                state.remove_tree(id);
                continue;
            }
            let tree = state.tree_mut(id);
            if let Some(written) = change.written {
                *tree = written;
            }
            tree.sequence = change.sequence;
            match pending.iter_mut().find(|(tree, _)| *tree == id) {
                Some((_, edits)) => edits.extend_from_slice(&change.edits),
                None if change.edits.is_empty() => {}
                None => pending.push((id, change.edits)),
            }
        }
    }
    for (tree, edits) in pending {
        replay_edits(view, tree, &edits).await?;
    }
    Ok(())
}

async fn replay_edits(view: &mut View, tree: TreeId, edits: &[u8]) -> Result<()> {
    let mut reader = Reader(edits);
    while !reader.0.is_empty() {
        let mut coming = reader;
        let (key, value) = read_edit(&mut reader).ok_or_else(|| damaged("a log record is malformed"))?;
        if view.get_cached(tree, key).is_none() {
            let keys = std::iter::from_fn(|| Some(read_edit(&mut coming)?.0));
            view.prefetch(tree, &mut keys.take(1024)).await;
        }
        view.edit(tree, key, value).await?;
        view.pace(1 + value.map_or(0, <[u8]>::len) / 1024).await?;
    }
    Ok(())
}
