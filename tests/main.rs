//! The real binary, with real processes. Tests that need Docker or Debian's packages are marked
//! `ignore`; `.ci/run` installs what they need and runs them.

mod support;

mod asking;
mod containers;
mod exit_codes;
mod forwarding;
mod hostile_starts;
mod log;
mod options;
mod peers;
mod reaping;
mod stop_sequence;
mod stress;
mod terminal;
