//! Counters that a forked child shares with lameduck, and that outlive it.

use nix::sys::mman::{self, MapFlags, ProtFlags};
use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;

/// The counters start at 0, and are never freed.
pub fn counters<const N: usize>() -> io::Result<&'static [AtomicU64; N]> {
    let size = NonZeroUsize::new(size_of::<[AtomicU64; N]>()).ok_or(io::ErrorKind::InvalidInput)?;
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the kernel picks the address, so the mapping replaces nothing.
    let mapping = unsafe { mman::mmap_anonymous(None, size, access, MapFlags::MAP_SHARED) }?;
    // SAFETY: a new mapping is aligned and all zeroes, which is a valid counter.
    Ok(unsafe { mapping.cast().as_ref() })
}
