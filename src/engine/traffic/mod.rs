//! TODO

pub mod drain;
pub mod dropped;
pub mod in_flight;
