//! musl's `malloc`, replaced as its manual allows. Its own would be a second heap, for nothing but
//! open folders and the lookup of users.

use dlmalloc::GlobalDlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

/// Before each block there is room for its layout, which C does not pass to `free`.
const HEADER: usize = 16;

fn allocate(size: usize, align: usize) -> *mut u8 {
    let Ok(layout) = Layout::from_size_align(size.saturating_add(align), align) else {
        return ptr::null_mut();
    };
    // SAFETY: the layout is not empty, and `align` bytes of it, at least a header, come first.
    unsafe {
        let start = GlobalDlmalloc.alloc(layout);
        if start.is_null() {
            return start;
        }
        start.add(align - HEADER).cast::<Layout>().write(layout);
        start.add(align)
    }
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    allocate(size, HEADER)
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut u8 {
    allocate(size, align.max(HEADER))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    if !block.is_null() {
        // SAFETY: the block came from `allocate`.
        unsafe {
            let layout = block.sub(HEADER).cast::<Layout>().read();
            GlobalDlmalloc.dealloc(block.sub(layout.align()), layout);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: *mut u8, size: usize) -> *mut u8 {
    let new = allocate(size, HEADER);
    if !old.is_null() && !new.is_null() {
        // SAFETY: both came from `allocate`, and each holds what is copied.
        unsafe {
            let layout = old.sub(HEADER).cast::<Layout>().read();
            ptr::copy_nonoverlapping(old, new, size.min(layout.size() - layout.align()));
            free(old);
        }
    }
    new
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, each: usize) -> *mut u8 {
    let size = count.saturating_mul(each);
    let block = allocate(size, HEADER);
    if !block.is_null() {
        // SAFETY: it has that size.
        unsafe { block.write_bytes(0, size) };
    }
    block
}
