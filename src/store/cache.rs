//! Stored pages in memory, within a budget. A page that was used since the hand last passed it gets a second chance.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::page::Page;
use super::record::Address;

#[derive(Default)]
pub struct Cache {
    slots: FxHashMap<Address, Slot>,
    /// May also name pages that were removed.
    clock: VecDeque<Address>,
    bytes: usize,
}

struct Slot {
    page: Rc<Page>,
    used: bool,
}

impl Cache {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn contains(&self, address: Address) -> bool {
        self.slots.contains_key(&address)
    }

    #[inline]
    pub fn get(&mut self, address: Address) -> Option<Rc<Page>> {
        let slot = self.slots.get_mut(&address)?;
        slot.used = true;
        Some(slot.page.clone())
    }

    /// The page stays at least until the next insert, however small the budget.
    pub fn insert(&mut self, address: Address, page: Rc<Page>, budget: usize) {
        self.remove(address);
        self.shrink_to(budget.saturating_sub(page.memory()));
        self.bytes += page.memory();
        self.slots.insert(address, Slot { page, used: false });
        // A big value leaves first, so that reading many does not flush everything else.
        if address.parts > 1 {
            self.clock.push_front(address)
        } else {
            self.clock.push_back(address)
        }
        if self.clock.len() > 2 * self.slots.len() + 64 {
            self.clock = self.slots.keys().copied().collect();
        }
    }

    pub fn remove(&mut self, address: Address) {
        if let Some(slot) = self.slots.remove(&address) {
            self.bytes -= slot.page.memory();
        }
    }

    pub fn shrink_to(&mut self, budget: usize) {
        while self.bytes > budget
            && let Some(address) = self.clock.pop_front()
        {
            match self.slots.get_mut(&address) {
                Some(slot) if slot.used && address.parts == 1 => {
                    slot.used = false;
                    self.clock.push_back(address);
                }
                _ => self.remove(address),
            }
        }
    }
}
