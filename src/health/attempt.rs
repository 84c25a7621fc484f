//! One try of a check, advanced as its socket becomes ready or its process ends.

use super::{LONGEST_HEAD, read_more};
use crate::plan::Check;
use crate::process::{Pid, Status, Target};
use crate::signal::Signal;
use crate::sys::poll::{Interest, Watchlist};
use crate::sys::spawn::{Failure, Launch, Streams};
use crate::sys::{reason, signals, socket};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;

/// `Err` says why the check failed.
pub type Verdict = Result<(), String>;

/// Starts a check's process, in the right folder and environment.
pub type Spawner<'a> = &'a dyn Fn(Launch<'_>) -> Result<Pid, Failure>;

pub enum Attempt<'p> {
    Connecting {
        stream: TcpStream,
        check: &'p Check,
        untried: &'p [SocketAddr],
    },
    Reading {
        stream: TcpStream,
        response: Vec<u8>,
    },
    Running(Pid),
}

impl<'p> Attempt<'p> {
    /// `Err` if it failed at once.
    pub fn begin(check: &'p Check, streams: Streams, spawn: Spawner<'_>) -> Result<Self, String> {
        match check {
            Check::Tcp(addresses) | Check::Http { addresses, .. } => {
                Self::connect(check, addresses, None)
            }
            Check::Exec(words) => spawn(Launch::new(words, streams))
                .map(Self::Running)
                .map_err(|failure| {
                    format!("cannot run \"{}\": {}", words[0].display(), failure.cause)
                }),
        }
    }

    /// The first address's error is the one reported: the rest are fallbacks.
    fn connect(
        check: &'p Check,
        mut untried: &'p [SocketAddr],
        mut first_error: Option<io::Error>,
    ) -> Result<Self, String> {
        while let Some(&address) = untried.split_off_first() {
            match socket::connect(address) {
                Ok(stream) => {
                    return Ok(Self::Connecting {
                        stream,
                        check,
                        untried,
                    });
                }
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.as_ref().map(reason).unwrap_or_default())
    }

    pub fn watch(&self, watchlist: &mut Watchlist) {
        match self {
            Self::Connecting { stream, .. } => watchlist.add(stream.as_raw_fd(), Interest::Write),
            Self::Reading { stream, .. } => watchlist.add(stream.as_raw_fd(), Interest::Read),
            Self::Running(_) => {}
        }
    }

    pub fn pid(&self) -> Option<Pid> {
        match *self {
            Self::Running(pid) => Some(pid),
            _ => None,
        }
    }

    /// `None` while it is undecided.
    pub fn advance(&mut self, watchlist: &Watchlist) -> Option<Verdict> {
        match self {
            Self::Connecting {
                stream,
                check,
                untried,
            } if watchlist.is_ready(stream.as_raw_fd()) => {
                let next = match (connected(stream), *check) {
                    (Err(error), _) => Self::connect(check, untried, Some(error)),
                    (Ok(()), Check::Http { host, path, .. }) => send_request(stream, host, path)
                        .map(|stream| Self::Reading {
                            stream,
                            response: Vec::new(),
                        })
                        .map_err(|error| reason(&error)),
                    (Ok(()), _) => return Some(Ok(())),
                };
                next.map(|next| *self = next).err().map(Err)
            }
            Self::Reading { stream, response } if watchlist.is_ready(stream.as_raw_fd()) => {
                match read_more(stream, response) {
                    Ok(open) => judge(response, open && response.len() < LONGEST_HEAD),
                    Err(error) => Some(Err(reason(&error))),
                }
            }
            _ => None,
        }
    }

    /// The verdict of a check whose process has been reaped. What it left in its group is killed.
    pub fn ended(pid: Pid, status: Status) -> Verdict {
        let _ = signals::send(Target::Remnant(pid), Signal::KILL, true);
        match status.code() {
            0 => Ok(()),
            code => Err(format!("exit code {code}")),
        }
    }

    pub fn abandon(self) {
        if let Self::Running(pid) = self {
            let _ = signals::send(Target::Job(pid), Signal::KILL, true);
        }
    }
}

fn connected(stream: &TcpStream) -> io::Result<()> {
    if let Some(error) = stream.take_error()? {
        return Err(error);
    }
    // With nobody listening, a socket that is given the very port it dials connects to itself.
    match (stream.local_addr(), stream.peer_addr()) {
        (Ok(local), Ok(peer)) if local == peer => Err(io::ErrorKind::ConnectionRefused.into()),
        _ => Ok(()),
    }
}

fn send_request(stream: &mut TcpStream, host: &str, path: &str) -> io::Result<TcpStream> {
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: lameduck\r\nAccept: */*\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(request.as_bytes())?;
    stream.try_clone()
}

/// Only the status matters. Interim responses, such as early hints, are skipped.
fn judge(bytes: &[u8], more_may_come: bool) -> Option<Verdict> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut response = httparse::Response::new(&mut headers);
    let parsed = response.parse(bytes);
    match (parsed, response.code) {
        (Ok(httparse::Status::Partial), _) if more_may_come => None,
        (Ok(httparse::Status::Complete(length)), Some(100..200)) => {
            judge(&bytes[length..], more_may_come)
        }
        (_, Some(200..400)) => Some(Ok(())),
        (_, Some(code)) => Some(Err(format!("HTTP status {code}"))),
        (_, None) => Some(Err("no HTTP response".into())),
    }
}
