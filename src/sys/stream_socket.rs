//! A connection, by TCP or by a Unix socket, on which every wait has a deadline.

use super::poll::{Interest, PollSet};
use nix::errno::Errno;
use nix::sys::socket::{self, MsgFlags, Shutdown, SockFlag};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

pub struct StreamSocket {
    fd: OwnedFd,
}

impl AsFd for StreamSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl StreamSocket {
    pub fn new(connected: impl Into<OwnedFd>) -> Self {
        Self { fd: connected.into() }
    }

    pub fn accept(listener: &OwnedFd) -> nix::Result<Self> {
        socket::accept4(listener, SockFlag::SOCK_CLOEXEC).map(Self::new)
    }

    /// Appends what has come, and never waits. Returns how much that was, which is 0 at the end.
    pub fn read_into(&self, received: &mut Vec<u8>) -> nix::Result<usize> {
        let mut piece = [0; 16 << 10];
        let length = socket::recv(self.fd.as_raw_fd(), &mut piece, MsgFlags::MSG_DONTWAIT)?;
        received.extend_from_slice(&piece[..length]);
        Ok(length)
    }

    /// With no `deadline`, waits for as long as the write takes.
    pub fn write_all(&self, mut bytes: &[u8], deadline: Option<Instant>) -> nix::Result<()> {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        while !bytes.is_empty() {
            match socket::send(self.fd.as_raw_fd(), bytes, flags) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::EAGAIN) => self.wait(Interest::Write, deadline)?,
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    pub fn wait(&self, interest: Interest, deadline: Option<Instant>) -> nix::Result<()> {
        let mut poll_set = PollSet::default();
        poll_set.add(self, interest);
        while !poll_set.is_ready(self) {
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return Err(Errno::ETIMEDOUT);
            }
            poll_set.wait(deadline.map(|deadline| deadline - now));
        }
        Ok(())
    }

    pub fn end_writing(&self) {
        let _ = socket::shutdown(self.fd.as_raw_fd(), Shutdown::Write);
    }
}

/// Frees a listening socket's address at once, even if another process has a copy of the socket.
pub fn stop_listening(listener: &OwnedFd) {
    let _ = socket::shutdown(listener.as_raw_fd(), Shutdown::Both);
}
