//! The way in for a child process that has given up the right to signal lameduck.
//!
//! For each request the child makes a pair of sockets, and sends one of them down the channel that
//! it inherited. Holding the channel is all the proof that lameduck asks for.

use crate::sys::poll::Interest;
use crate::sys::stream_socket::StreamSocket;
use crate::sys::unix::{self, UnixSocket};
use nix::errno::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

/// lameduck's end.
pub struct Acceptor {
    socket: StreamSocket,
}

/// The child's end, which becomes readable once lameduck wants the child to finish.
pub struct Connector {
    socket: StreamSocket,
}

/// The child has ended.
pub struct Closed;

pub fn pair() -> io::Result<(Acceptor, Connector)> {
    let (own_end, childs_end) = UnixStream::pair()?;
    childs_end.set_nonblocking(true)?;
    let acceptor = Acceptor { socket: StreamSocket::new(own_end) };
    let connector = Connector { socket: StreamSocket::new(childs_end) };
    Ok((acceptor, connector))
}

impl Acceptor {
    /// Never waits.
    pub fn accept(&self) -> Result<Option<UnixSocket>, Closed> {
        match unix::receive_with_descriptor(self, &mut [0]) {
            Ok(message) if message.length == 0 => Err(Closed),
            Ok(message) => Ok(message.descriptor.and_then(|fd| UnixSocket::wrap(fd).ok())),
            Err(Errno::EAGAIN) => Ok(None),
            Err(_) => Err(Closed),
        }
    }

    pub fn ask_to_finish(&self) {
        self.socket.end_writing();
    }
}

impl Connector {
    pub fn connect(&self) -> nix::Result<UnixSocket> {
        let (own_end, far_end) = UnixSocket::pair()?;
        loop {
            match unix::send_with_descriptor(self, b"?", Some(far_end.as_fd())) {
                Ok(()) => return Ok(own_end),
                Err(Errno::EAGAIN) => self.socket.wait(Interest::Write, None)?,
                Err(errno) => return Err(errno),
            }
        }
    }
}

impl AsFd for Acceptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsFd for Connector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
