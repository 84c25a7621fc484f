//! Bounds the memory of one scan.
//!
//! Rust aborts when an allocation fails, and PID 1 must not. So a scan counts what it has found,
//! checks ahead that the memory for it can be had, and gives up if it cannot.

use std::hint::black_box;

/// Enough for over 100,000 processes, or a million connections.
const MAX_BYTES: usize = 512 << 20;
/// What the scan and the engine together need for each process or socket, besides its strings.
pub const PER_PROCESS: usize = 3 << 10;
pub const PER_SOCKET: usize = 512;
/// Room for all that is not counted, and for a stop that goes without a scan. glibc would hand a
/// larger block back to the kernel.
const SLACK: usize = 120 << 10;

/// A scan may take this much from the slack, so that a childless command needs no trial allocation.
pub const UNCHECKED: usize = 16 << 10;

/// Leaves the heap with room that a limit set later cannot take away. The pages are not touched.
/// Call this before any other allocation, so that the heap stays in one piece.
pub fn reserve() {
    black_box(Vec::<u8>::with_capacity(SLACK));
}

#[derive(Default)]
pub struct MemoryBudget {
    used: usize,
    available: usize,
    is_exhausted: bool,
}

impl MemoryBudget {
    /// Returns whether there is room for `bytes` more.
    pub fn charge(&mut self, bytes: usize) -> bool {
        self.used += bytes;
        if self.used > self.available.max(UNCHECKED) && !self.is_exhausted {
            // Doubling keeps the number of trial allocations small.
            self.available = MAX_BYTES.min(2 * self.used);
            let mut trial: Vec<u8> = Vec::new();
            self.is_exhausted =
                self.used > MAX_BYTES || trial.try_reserve_exact(self.available + SLACK).is_err();
            // The compiler may remove an allocation that is never used.
            black_box(trial);
        }
        !self.is_exhausted
    }

    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }
}
