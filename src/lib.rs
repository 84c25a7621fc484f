//! lameduck: a PID 1 supervisor that stops its command gracefully.
//!
//! The library exists for the binary and its tests, and has no stable interface.
//! docs/architecture.md explains how the modules fit together.

#![deny(unsafe_code)]
// A panic in PID 1 takes the container with it, and the print macros panic on a broken pipe.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod cli;
pub mod compat;
pub mod config;
pub mod control;
pub mod engine;
pub mod output;
pub mod runtime;
pub mod sys;
pub mod types;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_global_rejects: cases,
        ..Default::default()
    }
}
