//! The heap, and a way to bound what one piece of work may take of it.

use dlmalloc::GlobalDlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::sync::Mutex;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// musl's allocator maps and unmaps memory some thirty times while the options are parsed.
pub struct Heap;

type OnExcess = Box<dyn Fn() + Send>;

static ROOM: AtomicIsize = AtomicIsize::new(isize::MAX / 2);
static ON_EXCESS: Mutex<Option<OnExcess>> = Mutex::new(None);

fn swap_on_excess(new: Option<OnExcess>) -> Option<OnExcess> {
    std::mem::replace(&mut *ON_EXCESS.lock().ok()?, new)
}

/// Runs `work`. If it comes to hold more than `most` bytes, `on_excess` is to end the process.
pub fn bounded<T>(most: usize, on_excess: OnExcess, work: impl FnOnce() -> T) -> T {
    swap_on_excess(Some(on_excess));
    let unbounded = ROOM.swap(most as isize, Relaxed);
    let result = work();
    ROOM.store(unbounded, Relaxed);
    swap_on_excess(None);
    result
}

fn account(old_size: usize, new_size: usize) {
    let room = ROOM.load(Relaxed) + old_size as isize - new_size as isize;
    ROOM.store(room, Relaxed);
    if room < 0
        && let Some(on_excess) = swap_on_excess(None)
    {
        on_excess();
    }
}

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        account(0, layout.size());
        // SAFETY: the caller's promises are dlmalloc's terms too.
        unsafe { GlobalDlmalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        account(layout.size(), 0);
        // SAFETY: as for `alloc`.
        unsafe { GlobalDlmalloc.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        account(layout.size(), new_size);
        // SAFETY: as for `alloc`.
        unsafe { GlobalDlmalloc.realloc(block, layout, new_size) }
    }
}
