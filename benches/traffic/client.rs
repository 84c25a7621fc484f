//! One kept-alive connection that never retries.

use crate::support::PATIENCE;
use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, recv, setsockopt, sockopt};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;

pub struct Client {
    port: u16,
    stream: Option<TcpStream>,
}

impl Client {
    pub fn new(port: u16) -> Self {
        Self { port, stream: None }
    }

    /// Sends a POST that takes the server `millis`. Like any pool, it first replaces a connection
    /// that was closed while idle.
    pub fn send(&mut self, millis: u64) {
        let request =
            format!("POST /{millis} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\nwork");
        let stream = self.stream.take().filter(is_open).or_else(|| connect(self.port));
        self.stream = stream.filter(|mut stream| stream.write_all(request.as_bytes()).is_ok());
    }

    /// Whether the request that was sent got its whole answer.
    pub fn is_answered(&mut self) -> bool {
        self.stream = self.stream.take().filter(is_answered);
        self.stream.is_some()
    }
}

fn connect(port: u16) -> Option<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // Close by reset: thousands of sockets in TIME_WAIT would weigh on the next figure.
    let reset = libc::linger { l_onoff: 1, l_linger: 0 };
    setsockopt(&stream, sockopt::Linger, &reset).unwrap();
    Some(stream)
}

fn is_open(stream: &TcpStream) -> bool {
    let glance = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
    recv(stream.as_raw_fd(), &mut [0], glance) == Err(Errno::EAGAIN)
}

fn is_answered(stream: &TcpStream) -> bool {
    let (mut reader, mut body) = (BufReader::new(stream), [0; 4]);
    let mut head = reader.by_ref().lines().map_while(Result::ok);
    head.next().is_some_and(|line| line.starts_with("HTTP/1.1 200"))
        && head.any(|line| line.is_empty())
        && reader.read_exact(&mut body).is_ok()
        && body == *b"done"
}
