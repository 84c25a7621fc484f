//! A child process that does what could block or take long, and sends back what it has found.

use crate::runtime::scan::Scanner;
use crate::sys::descriptors::{self, Pipe};
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::{signals, spawn};
use crate::types::{Pid, Signal, Time};
use nix::errno::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The loop takes no more than this in one turn, however much the child has to say.
const MAX_READ: usize = 64 << 10;

pub struct Helper {
    pid: Pid,
    pipe: OwnedFd,
    /// Messages that are not whole yet. Each begins with its length.
    received: Vec<u8>,
    /// The child is given up on if it has said nothing by then.
    deadline: Time,
}

/// The child's end of the pipe.
pub struct Sender {
    pipe: File,
}

/// The child has ended, or has been silent for too long.
pub struct Silent;

impl Sender {
    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_allocvec(message).unwrap_or_default();
        let _ = self.pipe.write_all(&bytes.len().to_ne_bytes());
        let _ = self.pipe.write_all(&bytes);
    }
}

impl Helper {
    /// `work` is handed a scanner that sees lameduck's descendants.
    pub fn fork(
        folder: &StartFolder,
        scanner: &mut Scanner,
        now: Time,
        work: impl FnOnce(&mut Sender, &mut Scanner),
    ) -> io::Result<Self> {
        let Pipe { read_end, write_end } = descriptors::output_pipe()?;
        let child = spawn::fork(folder, None, &[write_end.as_raw_fd()], || {
            scanner.move_to_child();
            work(&mut Sender { pipe: write_end.into() }, scanner);
            Ok(())
        })?;
        scanner.add_helper(child.pid);
        Ok(Self { pid: child.pid, pipe: read_end, received: Vec::new(), deadline: now + TIMEOUT })
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        poll_set.add(&self.pipe, Interest::Read);
    }

    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// The messages that have come whole since the last call.
    pub fn receive<T: DeserializeOwned>(&mut self, now: Time) -> Result<Vec<T>, Silent> {
        let mut piece = vec![0; MAX_READ];
        match nix::unistd::read(&self.pipe, &mut piece) {
            Ok(length @ 1..) => {
                self.received.try_reserve(length).or(Err(Silent))?;
                self.received.extend_from_slice(&piece[..length]);
                self.deadline = now + TIMEOUT;
            }
            Err(Errno::EAGAIN) if now < self.deadline => {}
            Ok(0) | Err(_) => return Err(Silent),
        }

        let mut messages = Vec::new();
        let mut rest = &self.received[..];
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((bytes, after)) = after.split_at_checked(usize::from_ne_bytes(*length))
        {
            messages.push(postcard::from_bytes(bytes).or(Err(Silent))?);
            rest = after;
        }
        self.received.drain(..self.received.len() - rest.len());
        Ok(messages)
    }

    pub fn kill(self, scanner: &Scanner) {
        if scanner.is_helper(self.pid) {
            let _ = signals::send_to_process(self.pid, Signal::KILL);
        }
    }
}
