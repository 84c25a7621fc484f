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
    let (is_plain, mut contents) =
        (file.metadata()?.is_file(), Vec::with_capacity(limit.min(4096)));
    loop {
        // Before its first writer has come, a FIFO reads as empty but does not poll as ready.
        if !is_plain {
            await_input(&file, "its writer")?;
        }
        match (&file).take((limit - contents.len()) as u64).read_to_end(&mut contents) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.map(|_| contents),
        }
    }
}

/// Waits until a signal says to give up, and leaves that signal pending. The error names `awaited`.
pub(super) fn await_input(file: &impl AsFd, awaited: &str) -> io::Result<()> {
    let stop_signals = SignalSet::EMPTY
        .with(Signal::TERM)
        .with(Signal::INT)
        .with(Signal::HUP)
        .with(Signal::QUIT)
        .with(Signal::USR1);
    let (signal_fd, mut poll_set) = (SignalFd::open(stop_signals)?, PollSet::default());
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
