//! The side that asks. It has nothing else to do, so it waits.

use crate::config::ControlRequest;
use crate::sys;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::signals;
use crate::sys::unix::UnixSocket;
use crate::types::process::Pid;
use nix::errno::Errno;
use std::time::{Duration, Instant};

/// A knock is lost if another is still pending, so it is repeated.
const KNOCK_INTERVAL: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(3);

/// The answer's text, or the reason for a refusal.
pub fn ask(pid: Pid, errand: &ControlRequest) -> Result<String, String> {
    let failure = |errno: Errno| match errno {
        Errno::EPERM => format!("pid {pid} takes orders only from root and from its own user"),
        Errno::ESRCH => format!("there is no pid {pid}"),
        Errno::ETIMEDOUT => format!(
            "pid {pid} does not answer; if it is not the lameduck that you mean, give --pid"
        ),
        Errno::ECONNRESET => format!("pid {pid} hung up before it had answered"),
        errno => format!("cannot reach pid {pid}: {}", sys::reason(&errno.into())),
    };
    let answer = exchange(pid, errand).map_err(failure)?;
    let text = String::from_utf8_lossy(answer.get(1..answer.len() - 1).unwrap_or_default()).into();
    if answer.starts_with(b"0") {
        Ok(text)
    } else {
        Err(text)
    }
}

fn exchange(pid: Pid, errand: &ControlRequest) -> nix::Result<Vec<u8>> {
    let socket = meet(pid)?;
    socket.send(super::encode(errand).as_bytes())?;
    let mut answer = Vec::new();
    while !answer.ends_with(b"\0") {
        wait(&socket, None);
        match socket.receive() {
            Ok((_, piece)) if piece.is_empty() => return Err(Errno::ECONNRESET),
            Ok((_, piece)) => answer.extend(piece),
            Err(Errno::EAGAIN) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(answer)
}

/// Anyone on the network could connect first, and is turned away.
fn meet(pid: Pid) -> nix::Result<UnixSocket> {
    let (listener, began) = (UnixSocket::listen()?, Instant::now());
    let name = u32::from_str_radix(&listener.name()?[1..], 16).or(Err(Errno::EPROTO))?;
    while began.elapsed() < PATIENCE {
        signals::wake(pid, name)?;
        wait(&listener, Some(KNOCK_INTERVAL));
        if let Ok(socket) = listener.accept() {
            wait(&socket, Some(KNOCK_INTERVAL));
            if socket
                .receive()
                .is_ok_and(|(sender, greeting)| sender.pid == pid && !greeting.is_empty())
            {
                return Ok(socket);
            }
        }
    }
    Err(Errno::ETIMEDOUT)
}

fn wait(socket: &UnixSocket, timeout: Option<Duration>) {
    let mut poll_set = PollSet::default();
    poll_set.add(socket.fd(), Interest::Read);
    poll_set.wait(timeout);
}
