//! Stopping everything: the signal that begins it, its stages, and its hooks.

pub mod clock;
pub mod hooks;
pub mod sequence;
pub mod teardown;
pub mod trigger;
