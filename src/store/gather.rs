//! Look-ups that use only cached pages, and so never suspend.

use super::{Entry, TreeId, View};
use crate::bytes::shared_length;

const KEYS_AT_ONCE: usize = 16;

impl View {
    /// [`View::get_cached`] for the first few `keys`, up to one whose page is not cached.
    /// All are found before any value is read, so that the waits for memory overlap.
    pub fn get_many_cached(&self, tree: TreeId, keys: &mut dyn Iterator<Item = &[u8]>) -> Vec<Option<Entry>> {
        let mut entries = Vec::with_capacity(KEYS_AT_ONCE);
        entries.extend(keys.take(KEYS_AT_ONCE).map_while(|key| self.get_cached(tree, key)));
        entries.iter().flatten().for_each(|entry| entry.page.touch(entry.position));
        entries
    }

    /// The first entry whose key starts with `prefix`, if it is in the cached leaf where `prefix` belongs.
    pub fn cached_with_prefix(&self, tree: TreeId, prefix: &[u8]) -> Option<Entry> {
        let page = self.cached_leaf(tree, prefix).ok()??;
        let position = Some(page.lower_bound(prefix)).filter(|position| *position < page.len())?;
        (shared_length(page.key(position), prefix) == prefix.len()).then_some(Entry { page, position })
    }
}

impl Entry {
    pub fn key(&self) -> &[u8] {
        self.page.key(self.position)
    }
}
