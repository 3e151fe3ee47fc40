//! Looks up several keys before any of their values is read, so that the waits for memory overlap.

use super::{Entry, TreeId, View};

const KEYS_AT_ONCE: usize = 16;

impl View {
    /// [`View::get_cached`] for the first few `keys`, up to one whose page is not cached.
    pub fn get_many_cached(&self, tree: TreeId, keys: &mut dyn Iterator<Item = &[u8]>) -> Vec<Option<Entry>> {
        let mut entries = Vec::with_capacity(KEYS_AT_ONCE);
        entries.extend(keys.take(KEYS_AT_ONCE).map_while(|key| self.get_cached(tree, key)));
        entries.iter().flatten().for_each(|entry| entry.page.touch(entry.position));
        entries
    }
}
