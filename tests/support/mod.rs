//! What the tests and the benchmarks share.

pub mod crowd;
pub mod docker;
pub mod http;
pub mod processes;
pub mod programs;
pub mod pty;
pub mod run;
pub mod services;

pub use run::{Place, Run, Scratch};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io::{PipeWriter, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// How long an event may take before a test calls it missing. No test passes by waiting it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for a state that nothing announces.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until a pipe has no room for another write.
#[track_caller]
pub fn await_full(pipe: &PipeWriter) {
    eventually("the pipe is full", || {
        poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(0)
    });
}

/// Says that the running test cannot do its work here, and fails it in CI.
pub fn cannot_run(why: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(std::env::var_os("CI").is_none(), "cannot run: {why}");
    // Not `eprintln!`, which the harness hides for a test that passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED part of {test}: {why}");
}

/// Says so if it is not.
pub fn is_root() -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    if !is_root {
        cannot_run("only root can act as another user");
    }
    is_root
}
