//! The side that sends a request. It has nothing else to do, so it blocks.

use super::protocol::{self, ControlRequest, ReplyText};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::unix::UnixSocket;
use crate::sys::{self, signals};
use crate::types::Pid;
use nix::errno::Errno;
use std::time::{Duration, Instant};

/// A SIGURG is lost if another is still pending, so it is repeated.
const WAKE_INTERVAL: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub fn send(pid: Pid, request: &ControlRequest) -> ReplyText {
    exchange(pid, request).map_err(|errno| match errno {
        Errno::EPERM => format!("pid {pid} takes requests only from root and from its own user"),
        Errno::ESRCH => format!("there is no pid {pid}"),
        Errno::ETIMEDOUT => format!(
            "pid {pid} does not answer; if it is not the lameduck that you mean, give --pid"
        ),
        Errno::ECONNRESET => format!("pid {pid} hung up before it had answered"),
        errno => format!("cannot reach pid {pid}: {}", sys::reason(errno)),
    })?
}

fn exchange(pid: Pid, request: &ControlRequest) -> nix::Result<ReplyText> {
    let socket = connect(pid)?;
    socket.send(request.encode().as_bytes())?;
    let mut received = Vec::new();
    loop {
        wait(&socket, None);
        match socket.receive() {
            Ok((_, piece)) if piece.is_empty() => return Err(Errno::ECONNRESET),
            Ok((_, piece)) => received.extend(piece),
            Err(Errno::EAGAIN) => {}
            Err(errno) => return Err(errno),
        }
        if let Some(reply) = protocol::decode_reply(&received) {
            return Ok(reply);
        }
    }
}

/// Anyone in the network namespace could connect first, so the peer's pid is checked.
fn connect(pid: Pid) -> nix::Result<UnixSocket> {
    let (listener, start) = (UnixSocket::listen()?, Instant::now());
    let number = u32::from_str_radix(&listener.name()?[1..], 16).or(Err(Errno::EPROTO))?;
    while start.elapsed() < CONNECT_TIMEOUT {
        signals::wake(pid, number)?;
        wait(&listener, Some(WAKE_INTERVAL));
        if let Ok(socket) = listener.accept() {
            wait(&socket, Some(WAKE_INTERVAL));
            if socket
                .receive()
                .is_ok_and(|(peer, greeting)| peer.pid == pid && !greeting.is_empty())
            {
                return Ok(socket);
            }
        }
    }
    Err(Errno::ETIMEDOUT)
}

fn wait(socket: &UnixSocket, timeout: Option<Duration>) {
    let mut poll_set = PollSet::default();
    poll_set.add(socket, Interest::Read);
    poll_set.wait(timeout);
}
