//! The writing end of a pipe, and the bytes that the pipe has had no room for.

use super::poll::{Interest, PollSet};
use nix::errno::Errno;
use std::collections::VecDeque;
use std::os::fd::OwnedFd;

pub struct WriteQueue {
    pipe: OwnedFd,
    unsent: VecDeque<u8>,
}

/// The pipe has no reader any more. What was queued is gone.
#[derive(Debug)]
pub struct Closed;

impl WriteQueue {
    /// `pipe` must have `O_NONBLOCK`.
    pub fn new(pipe: OwnedFd) -> Self {
        Self { pipe, unsent: VecDeque::new() }
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Closed> {
        self.unsent.extend(bytes);
        self.flush()
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if !self.unsent.is_empty() {
            poll_set.add(&self.pipe, Interest::Write);
        }
    }

    /// Writes what the pipe takes now.
    pub fn flush(&mut self) -> Result<(), Closed> {
        while !self.unsent.is_empty() {
            let (first_part, _) = self.unsent.as_slices();
            match nix::unistd::write(&self.pipe, first_part) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(Errno::EAGAIN) => return Ok(()),
                Err(_) => {
                    self.unsent = VecDeque::new();
                    return Err(Closed);
                }
            }
        }
        // A burst must not keep its memory.
        self.unsent = VecDeque::new();
        Ok(())
    }
}
