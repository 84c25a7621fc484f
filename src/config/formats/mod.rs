//! What every reader of a file shares, and the reader for TOML. A reader turns text into
//! `ServiceSpec`s, and notes its faults.

mod collector;
mod nesting;
pub mod toml;

pub use collector::{Collector, MAX_SERVICES, too_many};
