//! The side that sends a request. It has nothing else to do, so it blocks.

use super::protocol::{self, Processes, Query, Request};
use super::reply::{Refusal, Reply};
use super::status::Status;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::unix::UnixSocket;
use crate::sys::{self, signals};
use crate::types::Pid;
use nix::errno::Errno;
use std::time::{Duration, Instant};

/// A SIGURG is lost if another is still pending, so it is repeated.
const WAKE_INTERVAL: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// `--restart` does not wait longer to hear whether the files have changed.
const CHANGES_TIMEOUT: Duration = Duration::from_secs(1);

/// Waits for as long as lameduck has no room for the request.
pub fn send(pid: Pid, request: &Request) -> Result<Reply, String> {
    loop {
        match exchange(pid, request, None) {
            Ok(Reply::Busy) => std::thread::sleep(WAKE_INTERVAL),
            Ok(reply) => return Ok(reply),
            Err(errno) => return Err(why(pid, errno)),
        }
    }
}

/// False if that cannot be told soon.
pub fn have_files_changed(pid: Pid) -> bool {
    match exchange(pid, &Request::Query(Query::Changes), Some(CHANGES_TIMEOUT)) {
        Ok(Reply::Changes(changes)) => !changes.is_empty(),
        reply => matches!(reply, Ok(Reply::Refused(Refusal::BadFiles(_)))),
    }
}

/// Without the processes. `None` if it does not answer.
pub fn brief_status(pid: Pid) -> Option<Status> {
    let query = Query::Status { names: Vec::new(), processes: Processes::No };
    match send(pid, &Request::Query(query)) {
        Ok(Reply::Status(status)) => Some(status),
        _ => None,
    }
}

fn why(pid: Pid, errno: Errno) -> String {
    match errno {
        Errno::EPERM => format!("pid {pid} takes requests only from root and from its own user"),
        Errno::ESRCH => format!("there is no pid {pid}"),
        Errno::ETIMEDOUT => format!("pid {pid} does not answer; it is stuck, or is no lameduck"),
        Errno::ECONNRESET => format!("pid {pid} hung up before it had answered"),
        Errno::EPROTO => format!("pid {pid} is another version of lameduck"),
        errno => format!("cannot reach pid {pid}: {}", sys::reason(errno)),
    }
}

fn exchange(pid: Pid, request: &Request, timeout: Option<Duration>) -> nix::Result<Reply> {
    let (socket, mut received) = connect(pid)?;
    let mut unsent = protocol::encode(request);
    while !unsent.is_empty() {
        wait(&socket, Interest::Write, None);
        match socket.send(&unsent) {
            Ok(sent) => drop(unsent.drain(..sent)),
            Err(Errno::EAGAIN) => {}
            // It may have said why before it hung up.
            Err(_) => break,
        }
    }
    loop {
        if let Some(reply) = protocol::decode(&received) {
            return reply.or(Err(Errno::EPROTO));
        }
        if !wait(&socket, Interest::Read, timeout) {
            return Err(Errno::ETIMEDOUT);
        }
        match socket.receive() {
            Ok((_, piece)) if piece.is_empty() => return Err(Errno::ECONNRESET),
            Ok((_, piece)) => received.extend(piece),
            Err(Errno::EAGAIN) => {}
            Err(errno) => return Err(errno),
        }
    }
}

/// Anyone in the network namespace could connect first, so the peer's pid is checked.
/// Also returns what came after its greeting.
fn connect(pid: Pid) -> nix::Result<(UnixSocket, Vec<u8>)> {
    let (listener, start) = (UnixSocket::listen()?, Instant::now());
    let number = u32::from_str_radix(&listener.name()?[1..], 16).or(Err(Errno::EPROTO))?;
    while start.elapsed() < CONNECT_TIMEOUT {
        signals::wake(pid, number)?;
        wait(&listener, Interest::Read, Some(WAKE_INTERVAL));
        if let Ok(socket) = listener.accept() {
            wait(&socket, Interest::Read, Some(WAKE_INTERVAL));
            if let Ok((peer, greeting)) = socket.receive()
                && peer.pid == pid
                && let [_, rest @ ..] = &greeting[..]
            {
                return Ok((socket, rest.into()));
            }
        }
    }
    Err(Errno::ETIMEDOUT)
}

/// Returns false if the timeout has run out.
fn wait(socket: &UnixSocket, interest: Interest, timeout: Option<Duration>) -> bool {
    let mut poll_set = PollSet::default();
    poll_set.add(socket, interest);
    poll_set.wait(timeout);
    timeout.is_none() || poll_set.is_ready(socket)
}
