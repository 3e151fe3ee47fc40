//! Brings a state up to date with the revisions that storage has after it.

use std::rc::Rc;

use super::bytes::Reader;
use super::logged::Logged;
use super::record::damaged;
use super::revision::Revision;
use super::view::too_deep;
use super::{TreeId, View, edit};
use crate::error::{Code, Result};

/// Applies `revisions`, as [`Revision::decode_all`] gave them, to `view`. Those that are lost are only counted.
pub async fn replay(view: &mut View, revisions: Vec<Revision>) -> Result<()> {
    let state = Rc::make_mut(&mut view.state);
    // Edits wait until all revisions are seen, because a tree that was written later needs none of the earlier ones,
    // and the pages that they touched may be gone.
    let mut pending: Vec<(TreeId, Vec<u8>)> = Vec::new();
    for revision in revisions {
        let missing = revision.number.checked_sub(state.revision + 1);
        state.lost_revisions += missing.ok_or_else(|| damaged("the log holds a record that is not ours"))?;
        if revision.is_damaged {
            (state.revision, state.lost_revisions) = (revision.number, state.lost_revisions + 1);
            continue;
        } else if revision.is_root {
            state.trees.clear();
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

/// An edit of a damaged page is set aside, so that the damage spreads to no other page and the edit is not lost.
pub async fn replay_edits(view: &mut View, id: TreeId, edits: &[u8]) -> Result<()> {
    let mut reader = Reader(edits);
    while let (mut coming, Some((key, logged))) = (reader, Logged::read(&mut reader)) {
        let edit = &coming.0[..coming.0.len() - reader.0.len()];
        let patched = |view: &View| view.state.tree(id).map_or(0, |tree| tree.patched_bytes);
        let patched_before = patched(view);
        while let Err(address) = edit::apply(&view.pager, Rc::make_mut(&mut view.state).tree_mut(id), key, logged) {
            let error = match address {
                Some(address) if view.pager.condemned.borrow().contains(&address) => damaged("a page is lost"),
                Some(address) => {
                    let mut keys = std::iter::from_fn(|| Some(Logged::read(&mut coming)?.0)).take(1024);
                    view.prefetch(id, &mut keys).await;
                    let Err(error) = view.load(id, address, Vec::new()).await else { continue };
                    error
                }
                None => too_deep(),
            };
            if error.code() != Code::DataCorruption {
                return Err(error);
            }
            address.into_iter().for_each(|address| view.pager.condemn(address));
            Rc::make_mut(&mut Rc::make_mut(&mut view.state).tree_mut(id).set_aside).extend_from_slice(edit);
            break;
        }
        view.pace(1 + (edit.len() + (patched(view) - patched_before) as usize) / 1024).await?;
    }
    Ok(())
}
