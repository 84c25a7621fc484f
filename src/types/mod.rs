//! TODO

pub mod process;
pub mod signal;
pub mod socket;
pub mod text;
