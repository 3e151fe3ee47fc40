//! Measures the memory that old views keep alive: their dirty pages, apart from those that newer views share.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::View;
use super::page::{Link, Page};

/// Counts each page once, for the first view that is added with it.
#[derive(Default)]
pub struct Footprint {
    seen: FxHashSet<*const Page>,
}

impl Footprint {
    /// The bytes in the dirty pages of `view` that no earlier call has counted.
    pub fn add(&mut self, view: &View) -> usize {
        let roots = view.state.trees.iter().filter_map(|(_, tree)| tree.root.as_ref());
        let mut pending: Vec<&Link> = roots.map(|root| &root.link).collect();
        let mut bytes = 0;
        while let Some(link) = pending.pop() {
            if let Link::Dirty(page) = link
                && self.seen.insert(Rc::as_ptr(page))
            {
                bytes += page.memory();
                pending.extend(page.children.iter().map(|child| &child.link));
            }
        }
        bytes
    }
}

impl View {
    /// An estimate of the memory in all its dirty pages, shared or not.
    pub fn dirty_bytes(&self) -> usize {
        self.state.dirty_bytes()
    }
}
