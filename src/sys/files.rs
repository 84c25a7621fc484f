//! Reading the files that options name.

use super::poll::{Interest, PollSet};
use super::signals::SignalFd;
use crate::types::{Signal, SignalSet};
use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Reads up to `limit` bytes. A FIFO's writer is waited for, until a signal says to give up.
pub fn read_start(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let is_plain = file.metadata()?.is_file();

    let mut contents = Vec::with_capacity(limit.min(4096));
    loop {
        // Before its first writer has come, a FIFO reads as empty but does not poll as ready.
        if !is_plain {
            await_input(&file, "its writer")?;
        }
        let room = limit - contents.len();
        match (&file).take(room as u64).read_to_end(&mut contents) {
            Ok(_) => return Ok(contents),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
}

/// Waits until `file` has input. A stop signal ends the wait and stays pending, and the error then
/// names `awaited`.
pub(super) fn await_input(file: &impl AsFd, awaited: &str) -> io::Result<()> {
    let stop_signals = SignalSet::EMPTY
        .with(Signal::TERM)
        .with(Signal::INT)
        .with(Signal::HUP)
        .with(Signal::QUIT)
        .with(Signal::USR1);
    let signal_fd = SignalFd::open(stop_signals)?;

    let mut poll_set = PollSet::default();
    poll_set.add(file, Interest::Read);
    poll_set.add(&signal_fd, Interest::Read);
    while !poll_set.is_ready(file) {
        if poll_set.is_ready(&signal_fd) {
            return Err(io::Error::other(format!("a signal came before {awaited} did")));
        }
        poll_set.wait(None);
    }
    Ok(())
}
