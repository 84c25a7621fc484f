//! The heap, and a way to bound what one piece of work may take of it.

use dlmalloc::GlobalDlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

/// musl's allocator maps and unmaps memory some thirty times while the options are parsed.
pub struct Heap;

#[derive(Clone, Copy)]
struct Bound {
    room: isize,
    on_excess: *const dyn Fn(),
}

thread_local! {
    static BOUND: Cell<Option<Bound>> = const { Cell::new(None) };
}

/// Runs `work`. If it comes to hold more than `most` bytes, `on_excess` is to end the process.
pub fn bounded<T>(most: usize, on_excess: impl Fn() + 'static, work: impl FnOnce() -> T) -> T {
    BOUND.set(Some(Bound {
        room: most as isize,
        on_excess: &raw const on_excess,
    }));
    let result = work();
    BOUND.set(None);
    result
}

fn account(old_size: usize, new_size: usize) {
    let Some(bound) = BOUND.take() else { return };
    match bound.room + old_size as isize - new_size as isize {
        // SAFETY: a bound is set only while `bounded` keeps the closure alive.
        ..0 => unsafe { (*bound.on_excess)() },
        room => BOUND.set(Some(Bound { room, ..bound })),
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
