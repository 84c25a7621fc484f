//! Reading the files that options name.

use super::poll::{Interest, PollSet};
use super::signals::SignalFd;
use crate::types::signal::{Signal, SignalSet};
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Reads up to `most` bytes. A FIFO's writer is waited for, until a signal says to give up.
pub fn read_start(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(flags)
        .open(path)?;
    let (is_plain, mut contents) = (file.metadata()?.is_file(), Vec::new());
    loop {
        if !is_plain {
            await_input(&file)?;
        }
        match (&file)
            .take((most - contents.len()) as u64)
            .read_to_end(&mut contents)
        {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => return result.map(|_| contents),
        }
    }
}

/// Before its first writer has come, a FIFO reads as empty but does not poll as ready.
fn await_input(file: &File) -> io::Result<()> {
    let endings = SignalSet::EMPTY
        .with(Signal::TERM)
        .with(Signal::INT)
        .with(Signal::HUP)
        .with(Signal::QUIT)
        .with(Signal::USR1);
    let (signal_fd, mut poll_set) = (SignalFd::open(endings)?, PollSet::default());
    poll_set.add(file.as_raw_fd(), Interest::Read);
    poll_set.add(signal_fd.fd(), Interest::Read);
    while !poll_set.is_ready(file.as_raw_fd()) {
        if poll_set.is_ready(signal_fd.fd()) {
            return Err(io::Error::other("a signal came before its writer did"));
        }
        poll_set.wait(None);
    }
    Ok(())
}
