//! One node of a B+tree: a flat buffer of entries, searched in place through a table of offsets.
//!
//! A leaf's entries are keys with values. A branch's are the least key that each child may hold; its first key is
//! never consulted. An entry too large for a page gets a page to itself, so keys and values have no limit of their own.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use memchr::memmem::Finder;

use super::bytes::{Reader, put_counted, put_varint};
use super::heads::Heads;
use super::record::{Address, Kind, PART_BYTES};

/// Keeps a branch cheap to copy, which every commit does.
const MAX_CHILDREN: usize = 512;

/// The same for the leaves of an index, of which a commit copies one for each key.
const MAX_ENTRIES: usize = 1024;

/// Far more entries than a browser can store, and few enough that sums cannot overflow.
pub const MAX_COUNT: u64 = 1 << 36;

#[derive(Clone)]
pub enum Link {
    Stored(Address),
    /// Changed since its tree was last written. The log can rebuild it.
    Dirty(Rc<Page>),
}

#[derive(Clone)]
pub struct Child {
    pub link: Link,
    /// Entries in all the leaves below, which makes counting a range as cheap as finding its ends.
    pub count: u64,
}

impl Child {
    pub fn dirty(page: Page) -> Child {
        Child { count: page.count(), link: Link::Dirty(Rc::new(page)) }
    }
}

#[derive(Default)]
pub struct Page {
    /// Entries in the order that they came, with gaps where some were removed.
    data: Vec<u8>,
    /// Where each entry starts, in the order of keys.
    offsets: Vec<u32>,
    /// Bytes of `data` that are not gaps.
    live: usize,
    /// Whether `offsets` may not ascend.
    is_shuffled: bool,
    /// Empty in a leaf.
    pub children: Vec<Child>,
    /// The position after the latest insert, to notice ascending runs.
    after_last_insert: usize,
    /// Set from when the page is stored until it is next changed.
    heads: OnceCell<Option<Heads>>,
}

impl Clone for Page {
    /// A page is copied to be changed, so the copy has room for one more small entry.
    fn clone(&self) -> Page {
        fn with_room<T: Copy>(items: &[T], room: usize) -> Vec<T> {
            let mut copy = Vec::with_capacity(items.len() + room);
            copy.extend_from_slice(items);
            copy
        }
        let (data, offsets) = (with_room(&self.data, 1024), with_room(&self.offsets, 8));
        Page { data, offsets, children: self.children.clone(), heads: OnceCell::new(), ..*self }
    }
}

impl Page {
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn count(&self) -> u64 {
        if self.is_leaf() { self.len() as u64 } else { self.children.iter().map(|child| child.count).sum() }
    }

    pub fn memory(&self) -> usize {
        let tables = 4 * (self.offsets.capacity() + self.len());
        size_of::<Page>() + self.data.capacity() + tables + size_of_val(&self.children[..])
    }

    pub fn live_bytes(&self) -> usize {
        self.live
    }

    /// A branch's first key is stale, and counts as below everything.
    #[inline(always)]
    fn first_searched(&self) -> usize {
        usize::from(!self.is_leaf())
    }

    /// Readies a page that is not expected to change for being searched.
    pub fn settle(&self) {
        let first = self.first_searched();
        self.heads
            .get_or_init(|| (self.len() > first).then(|| Heads::new(self.len() - first, |at| self.key(first + at))));
    }

    #[inline(always)]
    fn reader(&self, position: usize) -> Reader<'_> {
        Reader(&self.data[self.offsets[position] as usize..])
    }

    #[inline(always)]
    pub fn key(&self, position: usize) -> &[u8] {
        self.reader(position).counted().unwrap_or_default()
    }

    #[inline(always)]
    pub fn entry(&self, position: usize) -> (&[u8], &[u8]) {
        let mut reader = self.reader(position);
        (reader.counted().unwrap_or_default(), reader.counted().unwrap_or_default())
    }

    /// Starts bringing an entry into the processor's cache.
    #[inline(always)]
    pub fn touch(&self, position: usize) {
        let start = self.offsets[position] as usize;
        std::hint::black_box([0, 64].map(|ahead| self.data.get(start + ahead).copied()));
    }

    /// The entry as it is encoded.
    fn span(&self, position: usize) -> Range<usize> {
        let mut reader = self.reader(position);
        let _ = (reader.counted(), reader.counted());
        self.offsets[position] as usize..self.data.len() - reader.0.len()
    }

    /// Like `binary_search`: where `key` is, or where it would go.
    pub fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let first = self.first_searched();
        let (mut low, mut high) = match self.heads.get() {
            Some(Some(heads)) => {
                let candidates = heads.candidates(key);
                if candidates.len() == 1 && heads.is_decisive_for(key) {
                    return Ok(first + candidates.start);
                }
                (first + candidates.start, first + candidates.end)
            }
            _ => (first, self.len()),
        };
        // The last key goes first, because most inserts are appends.
        let mut middle = high.saturating_sub(1);
        while low < high {
            match crate::bytes::compare(self.key(middle), key) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
            middle = (low + high) / 2;
        }
        Err(low)
    }

    pub fn lies_in_order(&self) -> bool {
        !self.is_shuffled
    }

    /// In a page that [`Page::lies_in_order`]: no entry from `from` up to this position holds what `finder` seeks.
    pub fn first_holding(&self, finder: &Finder, from: usize) -> usize {
        let start = self.offsets[from] as usize;
        let Some(found) = finder.find(&self.data[start..]) else { return self.len() };
        from + self.offsets[from + 1..].partition_point(|offset| *offset as usize <= start + found)
    }

    /// How many keys are below `key`.
    pub fn lower_bound(&self, key: &[u8]) -> usize {
        self.search(key).unwrap_or_else(|position| position)
    }

    /// In a branch, the child that holds `key` if any does.
    pub fn child_for(&self, key: &[u8]) -> usize {
        self.search(key).unwrap_or_else(|position| position - 1)
    }

    pub fn has_room_for(&self, key: &[u8], value: &[u8]) -> bool {
        self.live + key.len() + value.len() + 6 <= PART_BYTES && self.len() < MAX_ENTRIES
    }

    pub fn insert(&mut self, position: usize, key: &[u8], value: &[u8]) {
        self.heads.take();
        let needed = key.len() + value.len() + 10;
        if self.data.capacity() - self.data.len() < needed {
            self.make_room(needed);
        }
        let start = self.data.len();
        put_counted(&mut self.data, key);
        put_counted(&mut self.data, value);
        self.is_shuffled |= position < self.len();
        self.offsets.insert(position, start as u32);
        self.live += self.data.len() - start;
    }

    /// Grows by doubling, but not far past a page, and closes the gaps first if they are worth it.
    fn make_room(&mut self, needed: usize) {
        let full = (self.live / self.len().max(1)).saturating_mul(self.max_len()).min(PART_BYTES);
        let wanted = (2 * self.live).min(full + full / 8).max(256).max(self.live + needed);
        if self.data.len() + needed > wanted {
            let mut packed = Page { data: Vec::with_capacity(wanted), ..Page::default() };
            packed.copy_entries(self, 0..self.len());
            (self.data, self.offsets, self.is_shuffled) = (packed.data, packed.offsets, false);
        }
        self.data.reserve_exact(wanted - self.data.len());
    }

    pub fn remove(&mut self, position: usize) {
        self.heads.take();
        self.live -= self.span(position).len();
        self.offsets.remove(position);
    }

    pub fn set_value(&mut self, position: usize, key: &[u8], value: &[u8]) {
        if self.entry(position).1.len() == value.len() {
            let end = self.span(position).end;
            self.data[end - value.len()..end].copy_from_slice(value);
        } else {
            self.remove(position);
            self.insert(position, key, value);
        }
    }

    pub fn insert_child(&mut self, position: usize, least_key: &[u8], child: Child) {
        self.insert(position, least_key, &[]);
        self.children.insert(position, child);
    }

    pub fn remove_child(&mut self, position: usize) -> Child {
        self.remove(position);
        self.children.remove(position)
    }

    /// Notes an insert, and says whether it followed the one before.
    pub fn continues_run(&mut self, position: usize) -> bool {
        std::mem::replace(&mut self.after_last_insert, position + 1) == position
    }

    fn max_len(&self) -> usize {
        if self.is_leaf() { MAX_ENTRIES } else { MAX_CHILDREN }
    }

    pub fn is_overfull(&self) -> bool {
        // A stored branch also holds an address and a count for each child.
        let stored = self.live + 32 * self.children.len();
        let least_to_split = if self.is_leaf() { 2 } else { 4 };
        self.len() >= least_to_split && (stored > PART_BYTES || self.len() > self.max_len())
    }

    /// How full the page is, in hundredths.
    pub fn fill(&self) -> usize {
        (self.live / (PART_BYTES / 100)).max(self.len() * 100 / self.max_len())
    }

    /// Where to split so that both halves are about as large.
    pub fn middle(&self) -> usize {
        if !self.is_leaf() {
            return self.len() / 2;
        }
        let mut bytes = 0;
        let past_half = (0..self.len()).position(|position| {
            bytes += self.span(position).len();
            bytes > self.live / 2
        });
        past_half.unwrap_or(1).max(1)
    }

    pub fn slice(&self, positions: Range<usize>) -> Page {
        let bytes = positions.clone().map(|position| self.span(position).len()).sum();
        let mut page = Page { data: Vec::with_capacity(bytes), ..Page::default() };
        page.copy_entries(self, positions);
        page
    }

    /// Appends entries of `other`, which are all above ours.
    pub fn copy_entries(&mut self, other: &Page, positions: Range<usize>) {
        self.heads.take();
        self.children.extend_from_slice(other.children.get(positions.clone()).unwrap_or_default());
        self.offsets.reserve(positions.len());
        for position in positions {
            let entry = &other.data[other.span(position)];
            self.offsets.push(self.data.len() as u32);
            crate::bytes::append(&mut self.data, entry);
            self.live += entry.len();
        }
    }

    /// The stored form. A branch's children must all be stored.
    pub fn encode(&self) -> (Kind, Cow<'_, [u8]>) {
        if self.is_leaf() {
            let is_packed = self.live == self.data.len() && self.lies_in_order();
            let bytes = if is_packed { Cow::from(&self.data) } else { self.slice(0..self.len()).data.into() };
            return (Kind::Leaf, bytes);
        }
        let mut bytes = Vec::new();
        for (position, child) in self.children.iter().enumerate() {
            put_counted(&mut bytes, self.key(position));
            put_varint(&mut bytes, child.count);
            let Link::Stored(address) = child.link else { unreachable!("children are written before their parent") };
            address.write(&mut bytes);
        }
        (Kind::Branch, bytes.into())
    }

    pub fn decode(kind: Kind, bytes: Vec<u8>) -> Option<Page> {
        let (mut page, mut reader) = (Page::default(), Reader(&bytes));
        let mut previous = None;
        while !reader.0.is_empty() {
            let offset = bytes.len() - reader.0.len();
            let key = reader.counted()?;
            // Scans would not end on keys that are out of order. A branch's first key is stale.
            if previous.is_some_and(|previous| crate::bytes::compare(previous, key).is_ge()) {
                return None;
            }
            previous = (kind == Kind::Leaf || offset > 0).then_some(key);
            match kind {
                Kind::Leaf => {
                    reader.counted()?;
                    page.offsets.push(offset as u32);
                }
                Kind::Branch => {
                    let count = reader.varint().filter(|count| (1..MAX_COUNT).contains(count))?;
                    page.insert_child(
                        page.len(),
                        key,
                        Child { count, link: Link::Stored(Address::read(&mut reader)?) },
                    );
                }
                _ => return None,
            }
        }
        if kind == Kind::Leaf {
            (page.live, page.data) = (bytes.len(), bytes);
        }
        (page.len() > 0).then_some(page)
    }
}
