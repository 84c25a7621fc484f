//! TODO

pub mod hooks;
pub mod sequence;
pub mod trigger;
