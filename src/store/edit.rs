//! Puts and deletes in one tree, copying the pages on their path unless those are already its own.
//!
//! An edit never waits. At a page that is not cached it stops, having changed no entry, and names the page.

use std::rc::Rc;

use super::logged::Logged;
use super::page::{Child, Link, Page};
use super::pager::Pager;
use super::patch;
use super::record::Address;
use super::state::Tree;
use super::view::MAX_DEPTH;

/// A page under a quarter full joins a neighbour, if they are at most this full together.
const MERGED_FILL: usize = 80;

/// The error is the page to load, or `None` if the pages form a cycle.
pub type Attempt<T> = Result<T, Option<Address>>;

/// New pages to the right of one that was changed, each with its least key.
type Siblings = Vec<(Vec<u8>, Child)>;

/// Says whether the key was there.
pub fn apply(pager: &Pager, tree: &mut Tree, key: &[u8], change: Logged) -> Attempt<bool> {
    let mut root = tree.root.take().unwrap_or_else(|| Child::dirty(Page::default()));
    let mut edit = Edit { pager, tree, key, change, existed: false, depth: 0 };
    let (outcome, existed) = (edit.descend(&mut root), edit.existed);
    let missed = outcome.as_ref().err().copied();
    let siblings = outcome.unwrap_or_default();
    if !siblings.is_empty() {
        let mut branch = Page::default();
        branch.insert_child(0, &[], root);
        adopt(&mut branch, 0, siblings);
        root = Child::dirty(branch);
    }
    while let Link::Dirty(page) = &root.link
        && let [only] = &page.children[..]
    {
        root = only.clone();
    }
    tree.root = Some(root).filter(|root| root.count > 0);
    missed.map_or(Ok(existed), Err)
}

struct Edit<'a> {
    pager: &'a Pager,
    tree: &'a mut Tree,
    key: &'a [u8],
    change: Logged<'a>,
    existed: bool,
    depth: usize,
}

impl Edit<'_> {
    fn descend(&mut self, child: &mut Child) -> Attempt<Siblings> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(None);
        }
        let patched;
        let (found, is_leaf, value) = {
            let page = self.pager.cached(&child.link)?;
            let found = page.search(self.key);
            let value = match self.change {
                Logged::Put(value) => Some(value),
                Logged::Patch(patch) if page.is_leaf() => {
                    patched = found.ok().and_then(|position| patch::apply(patch, page.entry(position).1));
                    // Its base went with a revision or a page that is lost, and reported as such.
                    let Some(value) = &patched else { return Ok(Vec::new()) };
                    self.tree.patched_bytes += value.len() as u64;
                    Some(&value[..])
                }
                _ => None,
            };
            if page.is_leaf()
                && let Err(position) = found
            {
                let Some(value) = value else { return Ok(Vec::new()) };
                if position == page.len() && position > 0 && !page.has_room_for(self.key, value) {
                    return Ok(self.start_leaf(page.key(position - 1), value));
                }
            }
            (found, page.is_leaf(), value)
        };
        let page = self.own(&mut child.link)?;
        let cut = if is_leaf {
            self.edit_leaf(page, found, value)
        } else {
            self.edit_branch(page, found.unwrap_or_else(|position| position - 1), &mut child.count)?;
            None
        };
        let mut siblings = Vec::new();
        split(page, cut, &mut siblings);
        if is_leaf || !siblings.is_empty() {
            child.count = page.count();
        }
        Ok(siblings)
    }

    /// Appends leave a full leaf as it is, so that bulk loads fill their pages and big values are written once.
    fn start_leaf(&mut self, key_before: &[u8], value: &[u8]) -> Siblings {
        let mut leaf = Page::default();
        leaf.insert(0, self.key, value);
        self.count_added(value);
        vec![(separator(key_before, self.key), Child::dirty(leaf))]
    }

    fn count_added(&mut self, value: &[u8]) {
        self.tree.bytes = self.tree.bytes.saturating_add((self.key.len() + value.len()) as u64);
        self.tree.dirty_bytes += self.key.len() + value.len() + 8;
    }

    /// Gives the best place to split, should the leaf need it.
    fn edit_leaf(&mut self, leaf: &mut Page, found: Result<usize, usize>, value: Option<&[u8]>) -> Option<usize> {
        if let Ok(position) = found {
            self.existed = true;
            let removed = self.key.len() + leaf.entry(position).1.len();
            self.tree.bytes = self.tree.bytes.saturating_sub(removed as u64);
            self.tree.dirty_bytes = self.tree.dirty_bytes.saturating_sub(removed).max(1);
        }
        match (found, value) {
            (Ok(position), Some(value)) => leaf.set_value(position, self.key, value),
            (Ok(position), None) => leaf.remove(position),
            (Err(position), value) => leaf.insert(position, self.key, value?),
        }
        self.count_added(value?);
        // An ascending run in mid-leaf then goes on at the end of a leaf, where it fills its pages.
        found.err().filter(|&position| leaf.continues_run(position)).map(|position| position + 1)
    }

    fn edit_branch(&mut self, branch: &mut Page, position: usize, count: &mut u64) -> Attempt<()> {
        let siblings = self.descend(&mut branch.children[position])?;
        adopt(branch, position, siblings);
        match (self.existed, self.change) {
            (false, Logged::Put(_)) => *count += 1,
            (true, Logged::Delete) => {
                *count = count.saturating_sub(1);
                self.tidy(branch, position);
            }
            _ => {}
        }
        Ok(())
    }

    /// Removes a child that is empty, or merges one that is nearly so with a neighbour that is in memory.
    fn tidy(&mut self, branch: &mut Page, position: usize) {
        if branch.children[position].count == 0 {
            branch.remove_child(position);
            return;
        }
        let fill = |position: usize| Some(self.pager.cached(&branch.children.get(position)?.link).ok()?.fill());
        let Some(own_fill @ ..25) = fill(position) else { return };
        let fits = |neighbour: usize| fill(neighbour).is_some_and(|other| own_fill + other <= MERGED_FILL);
        let left = match position.checked_sub(1) {
            Some(before) if fits(before) => before,
            _ if fits(position + 1) => position,
            _ => return,
        };
        let pages = [left, left + 1].map(|position| self.pager.cached(&branch.children[position].link));
        let [Ok(first), Ok(second)] = pages else { return };
        // Only in a damaged tree.
        if first.is_leaf() != second.is_leaf() {
            return;
        }
        let mut merged = first.slice(0..first.len());
        if let Some(child) = second.children.first() {
            merged.insert_child(merged.len(), branch.key(left + 1), child.clone());
        }
        merged.copy_entries(&second, usize::from(!second.is_leaf())..second.len());
        self.tree.dirty_bytes += merged.memory();
        let old = [branch.remove_child(left + 1), std::mem::replace(&mut branch.children[left], Child::dirty(merged))];
        for child in old {
            if let Link::Stored(address) = child.link {
                Rc::make_mut(&mut self.tree.replaced).push(address);
            }
        }
    }

    /// The page behind `link`, as a dirty page that nothing else shares.
    fn own<'l>(&mut self, link: &'l mut Link) -> Attempt<&'l mut Page> {
        match *link {
            Link::Stored(address) => {
                let page = self.pager.cached(link)?;
                self.tree.dirty_bytes += page.memory();
                Rc::make_mut(&mut self.tree.replaced).push(address);
                *link = Link::Dirty(page);
            }
            Link::Dirty(ref page) if Rc::strong_count(page) > 1 => self.tree.copied_bytes += page.memory(),
            Link::Dirty(_) => {}
        }
        let Link::Dirty(page) = link else { unreachable!() };
        Ok(Rc::make_mut(page))
    }
}

fn adopt(branch: &mut Page, after: usize, siblings: Siblings) {
    for (position, (least_key, child)) in (after + 1..).zip(siblings) {
        branch.insert_child(position, &least_key, child);
    }
}

/// Splits `page` until no piece is overfull. The first piece stays.
fn split(page: &mut Page, cut: Option<usize>, siblings: &mut Siblings) {
    if !page.is_overfull() {
        return;
    }
    let cut = cut.filter(|&cut| cut < page.len()).unwrap_or_else(|| page.middle());
    let least_key = if page.is_leaf() { separator(page.key(cut - 1), page.key(cut)) } else { page.key(cut).to_vec() };
    let mut right = page.slice(cut..page.len());
    *page = page.slice(0..cut);
    split(page, None, siblings);
    let mut beyond = Vec::new();
    split(&mut right, None, &mut beyond);
    siblings.push((least_key, Child::dirty(right)));
    siblings.append(&mut beyond);
}

/// The shortest key above `before` and not above `after`.
fn separator(before: &[u8], after: &[u8]) -> Vec<u8> {
    let shared = crate::bytes::shared_length(before, after);
    after[..after.len().min(shared + 1)].to_vec()
}
