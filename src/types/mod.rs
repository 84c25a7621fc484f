//! Plain values that every other module may use. Nothing here does I/O.

mod names;
mod process;
mod signal;
mod socket;
mod text;

pub use {names::*, process::*, signal::*, socket::*, text::*};

/// A point in time, counted from lameduck's start.
pub type Time = std::time::Duration;

/// The first of several timers, any of which may be unset.
pub fn earliest(timers: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    timers.into_iter().flatten().min()
}
