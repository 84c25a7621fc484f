//! Sharing out the descriptors, so that nothing can take those that a stop needs.

use crate::sys::descriptors;

/// The standard streams, the signals, and one for each option that keeps something open.
const KEPT_OPEN: usize = 10;
/// For scans, files and hooks.
const RESERVE: usize = 6;
const MOST_CLIENTS: usize = 64;

#[derive(Clone, Copy)]
pub struct Allowance {
    /// Of the health port.
    pub clients: usize,
    /// Starts whose result is not yet known, and as many tries of checks.
    pub errands: usize,
}

impl Allowance {
    pub fn new() -> Self {
        let spare = descriptors::limit().saturating_sub(KEPT_OPEN + RESERVE);
        Self {
            clients: (spare / 2).clamp(1, MOST_CLIENTS),
            errands: (spare / 4).max(1),
        }
    }
}
