//! What the scans show of a unit's processes.

pub mod busy;
mod cmdline;
pub mod detached;
pub mod history;
pub mod identify;
pub mod shell;
pub mod tree;
pub mod work;
