//! The allocator. It grows memory in large steps, because each step is a costly call to the host.

use std::alloc::Layout;
use std::arch::wasm32::memory_grow;
use std::ptr::NonNull;

use talc::base::Talc;
use talc::base::binning::Binning;
use talc::cell::TalcSyncCell;
use talc::source::Source;
use talc::wasm::WasmBinning;

const WASM_PAGE_BYTES: usize = 64 << 10;
const MIN_STEP_PAGES: usize = 32;

#[global_allocator]
static HEAP: TalcSyncCell<Growth, WasmBinning> = TalcSyncCell::new_wasm(Growth { end: None });

#[derive(Debug)]
struct Growth {
    end: Option<NonNull<u8>>,
}

// SAFETY: it allocates nothing.
unsafe impl Source for Growth {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        // The extra pages cover the rounding, the alignment and the allocator's own records.
        let pages = (layout.size() / WASM_PAGE_BYTES + 2).max(MIN_STEP_PAGES);
        let start = memory_grow::<0>(pages).checked_mul(WASM_PAGE_BYTES).ok_or(())?;
        let end = start.checked_add(pages * WASM_PAGE_BYTES).ok_or(())?;
        // SAFETY: the new pages are nobody else's.
        talc.source.end = unsafe {
            match talc.source.end.filter(|known| known.addr().get() == start) {
                Some(known) => Some(talc.extend(known, end as *mut u8)),
                None => talc.claim(start as *mut u8, end - start),
            }
        };
        Ok(())
    }
}
