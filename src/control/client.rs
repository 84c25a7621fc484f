//! The side that sends a request. A client has nothing else to do, so it blocks.

use super::channel::Connector;
use super::protocol::{self, Processes, Query, Request};
use super::reply::{Refusal, Reply};
use super::status::Status;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::stream_socket::StreamSocket;
use crate::sys::unix::{Message, UnixSocket};
use crate::sys::{self, signals};
use crate::types::Pid;
use nix::errno::Errno;
use std::time::{Duration, Instant};

/// A SIGURG is lost if another is still pending, so it is repeated.
const WAKE_INTERVAL: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// `--restart` does not wait longer to hear whether the files have changed.
const CHANGES_TIMEOUT: Duration = Duration::from_secs(1);

/// How lameduck is reached.
#[derive(Clone, Copy)]
pub enum Route<'a> {
    /// By a signal to this process.
    Pid(Pid),
    Inherited(&'a Connector),
}

/// Sends `request`, and tries again for as long as lameduck answers that it is busy.
pub fn send(pid: Pid, request: &Request) -> Result<Reply, String> {
    send_by(Route::Pid(pid), request, None).map_err(|errno| describe_error(pid, errno))
}

/// Like [`send`], but each try waits no longer than `timeout` for its reply.
pub fn send_by(
    route: Route<'_>,
    request: &Request,
    timeout: Option<Duration>,
) -> nix::Result<Reply> {
    loop {
        match exchange(route, request, timeout)? {
            Reply::Busy => std::thread::sleep(WAKE_INTERVAL),
            reply => return Ok(reply),
        }
    }
}

/// False if lameduck does not answer soon.
pub fn have_files_changed(pid: Pid) -> bool {
    match exchange(Route::Pid(pid), &Request::Query(Query::Changes), Some(CHANGES_TIMEOUT)) {
        Ok(Reply::Changes(changes)) => !changes.is_empty(),
        Ok(Reply::Refused(Refusal::BadFiles(_))) => true,
        _ => false,
    }
}

/// The status without the processes. `None` if lameduck does not answer.
pub fn brief_status(pid: Pid) -> Option<Status> {
    let query = Query::Status { names: Vec::new(), processes: Processes::No };
    match send(pid, &Request::Query(query)) {
        Ok(Reply::Status(status)) => Some(status),
        _ => None,
    }
}

pub fn refuses_other_users(server: &str) -> String {
    format!("{server} takes requests only from root and from its own user")
}

pub fn describe_error(pid: Pid, errno: Errno) -> String {
    match errno {
        Errno::EPERM => refuses_other_users(&format!("pid {pid}")),
        Errno::ESRCH => format!("there is no pid {pid}"),
        Errno::ETIMEDOUT => format!("pid {pid} does not answer; it is stuck, or is no lameduck"),
        Errno::ECONNRESET => format!("pid {pid} hung up before it had answered"),
        Errno::EPROTO => format!("pid {pid} is another version of lameduck"),
        errno => format!("cannot reach pid {pid}: {}", sys::reason(errno)),
    }
}

struct Connection {
    socket: UnixSocket,
    /// The part of the reply that came along with the greeting.
    received: Vec<u8>,
}

fn exchange(route: Route<'_>, request: &Request, timeout: Option<Duration>) -> nix::Result<Reply> {
    let Connection { socket, mut received } = match route {
        Route::Pid(pid) => connect(pid)?,
        Route::Inherited(connector) => {
            Connection { socket: connector.connect()?, received: Vec::new() }
        }
    };
    let socket = StreamSocket::new(socket);
    // If this fails, lameduck may still have said why before it hung up.
    let _ = socket.write_all(&request.encode(), None);

    let deadline = timeout.map(|timeout| Instant::now() + timeout);
    loop {
        if let Some(reply) = protocol::decode_reply(&received).or(Err(Errno::EPROTO))? {
            return Ok(reply);
        }
        match socket.read_into(&mut received) {
            Ok(0) => return Err(Errno::ECONNRESET),
            Ok(_) => {}
            Err(Errno::EAGAIN) => socket.wait(Interest::Read, deadline)?,
            Err(errno) => return Err(errno),
        }
    }
}

/// Anyone in the network namespace could connect first, so the peer's pid is checked.
fn connect(pid: Pid) -> nix::Result<Connection> {
    let listener = UnixSocket::listen()?;
    let start = Instant::now();
    let name = listener.name()?;
    let number = u32::from_str_radix(name.trim_start_matches('@'), 16).or(Err(Errno::EPROTO))?;

    while start.elapsed() < CONNECT_TIMEOUT {
        signals::wake(pid, number)?;
        await_input(&listener);
        let Ok(socket) = listener.accept() else {
            continue;
        };
        await_input(&socket);
        let Ok(Message { sender: peer, bytes: message }) = socket.receive() else {
            continue;
        };
        if peer.pid != pid {
            continue;
        }
        if let [_greeting, rest @ ..] = &message[..] {
            return Ok(Connection { socket, received: rest.into() });
        }
    }
    Err(Errno::ETIMEDOUT)
}

/// Gives up when it is time to signal again.
fn await_input(socket: &UnixSocket) {
    let mut poll_set = PollSet::default();
    poll_set.add(socket, Interest::Read);
    poll_set.wait(Some(WAKE_INTERVAL));
}
