//! TODO

pub mod code;
pub mod result;
