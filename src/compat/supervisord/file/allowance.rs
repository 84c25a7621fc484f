//! The limits on the work that one file and its includes may cause.
//!
//! Widths, variables, `numprocs`, `[DEFAULT]` and groups all multiply a file's text. So
//! text is counted each time that it is read, whether or not it is kept.

use crate::config::values::Parsed;
use std::cell::Cell;

const MAX_BYTES: usize = 128 << 20;
const MAX_PIECES: usize = 4_000_000;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub bytes: usize,
    /// Words, items of lists and the like, which cost far more than their bytes.
    pub pieces: usize,
}

#[derive(Default)]
pub struct Allowance {
    spent: Cell<Cost>,
}

impl Cost {
    /// The cost of reading the value `written`, which expands to `expanded`.
    pub fn of_value(written: &str, expanded: &str) -> Self {
        let formats = memchr::memchr_iter(b'%', written.as_bytes()).count();
        // Every word, item and variable of a value comes with one of these.
        let separators = memchr::memchr3_iter(b' ', b',', b'=', expanded.as_bytes()).count()
            + memchr::memchr3_iter(b'\n', b'\t', b'\r', expanded.as_bytes()).count()
            + memchr::memchr_iter(b'\x0c', expanded.as_bytes()).count();
        Self { bytes: written.len().max(expanded.len()), pieces: 1 + formats + separators }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            pieces: self.pieces.saturating_add(other.pieces),
        }
    }

    fn check(self) -> Parsed<()> {
        if self.bytes > MAX_BYTES {
            return Err("the values expand to more than 128 MiB, over all processes");
        }
        if self.pieces > MAX_PIECES {
            return Err("the values expand to more than 4,000,000 words, over all processes");
        }
        Ok(())
    }
}

impl Allowance {
    pub fn spent(&self) -> Cost {
        self.spent.get()
    }

    pub fn is_used_up(&self) -> bool {
        self.spent().check().is_err()
    }

    pub fn charge(&self, cost: Cost) -> Parsed<()> {
        self.spent.set(self.spent().plus(cost));
        self.spent().check()
    }

    /// Whether all that was spent since `earlier` could be spent `times` more.
    pub fn check_repeats(&self, earlier: Cost, times: usize) -> Parsed<()> {
        let spent = self.spent();
        let repeats = Cost {
            bytes: (spent.bytes - earlier.bytes).saturating_mul(times),
            pieces: (spent.pieces - earlier.pieces).saturating_mul(times),
        };
        spent.plus(repeats).check()
    }
}
