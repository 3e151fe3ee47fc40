//! The entries in which two views of a tree differ. Pages that they share are skipped unread, so the cost follows
//! the size of the change, whichever tab made it.

use std::cmp::Ordering;
use std::rc::Rc;

use super::page::{Child, Link, Page};
use super::view::{MAX_DEPTH, too_deep};
use super::{TreeId, View};
use crate::bytes;
use crate::error::Result;

/// One view's entries that are still to be compared, in order: the rest of a leaf, then whole subtrees.
struct Side<'v> {
    view: &'v View,
    leaf: Rc<Page>,
    position: usize,
    /// With their depths. The next one last.
    subtrees: Vec<(Child, usize)>,
}

impl<'v> Side<'v> {
    fn new(view: &'v View, tree: TreeId) -> Self {
        let root = view.state.tree(tree).and_then(|tree| tree.root.clone());
        Side { view, leaf: Rc::default(), position: 0, subtrees: root.into_iter().zip([0]).collect() }
    }

    fn entry(&self) -> Option<(&[u8], &[u8])> {
        (self.position < self.leaf.len()).then(|| self.leaf.entry(self.position))
    }

    /// The subtree that must be opened to get at the next entry.
    fn closed(&self) -> Option<&Child> {
        self.subtrees.last().map(|(child, _)| child).filter(|_| self.position == self.leaf.len())
    }

    async fn open(&mut self, tree: TreeId) -> Result<()> {
        let Some((child, depth)) = self.subtrees.pop() else { return Ok(()) };
        let page = match self.view.pager.cached(&child.link) {
            Ok(page) => page,
            Err(address) => self.view.load(tree, address, Vec::new()).await?,
        };
        if page.is_leaf() {
            (self.leaf, self.position) = (page, 0);
        } else if depth == MAX_DEPTH {
            return Err(too_deep());
        } else {
            self.subtrees.extend(page.children.iter().rev().map(|child| (child.clone(), depth + 1)));
        }
        self.view.pace(16).await
    }
}

fn is_shared(a: &Link, b: &Link) -> bool {
    match (a, b) {
        (Link::Stored(a), Link::Stored(b)) => a == b,
        (Link::Dirty(a), Link::Dirty(b)) => Rc::ptr_eq(a, b),
        _ => false,
    }
}

impl View {
    /// Calls `visit` with each value that only one of the views has under its key, until it returns false.
    pub async fn diff(&self, older: &View, tree: TreeId, visit: &mut dyn FnMut(&[u8]) -> bool) -> Result<()> {
        let [mut old, mut new] = [older, self].map(|view| Side::new(view, tree));
        loop {
            let opens_old = match (old.closed(), new.closed()) {
                (Some(a), Some(b)) if is_shared(&a.link, &b.link) => {
                    old.subtrees.pop();
                    new.subtrees.pop();
                    continue;
                }
                // The larger may have the smaller inside it.
                (Some(a), Some(b)) => Some(a.count >= b.count),
                (a, b) => a.or(b).map(|_| a.is_some()),
            };
            if let Some(opens_old) = opens_old {
                if opens_old { &mut old } else { &mut new }.open(tree).await?;
                continue;
            }
            let (order, differing) = match (old.entry(), new.entry()) {
                (None, None) => return Ok(()),
                (Some((_, gone)), None) => (Ordering::Less, [Some(gone), None]),
                (None, Some((_, added))) => (Ordering::Greater, [None, Some(added)]),
                (Some(a), Some(b)) => match bytes::compare(a.0, b.0) {
                    Ordering::Equal if bytes::same(a.1, b.1) => (Ordering::Equal, [None, None]),
                    order => (order, [order.is_le().then_some(a.1), order.is_ge().then_some(b.1)]),
                },
            };
            for value in differing.into_iter().flatten() {
                if !visit(value) {
                    return Ok(());
                }
                self.pace(8).await?;
            }
            old.position += usize::from(order.is_le());
            new.position += usize::from(order.is_ge());
        }
    }
}
