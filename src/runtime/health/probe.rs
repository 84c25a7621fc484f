//! One try of a network check, advanced as its socket becomes ready or time runs out.

use super::head::{LONGEST_HEAD, read_more};
use crate::config::Check;
use crate::engine::{CheckResult, Time};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::{reason, tcp};
use crate::types::text::Limit;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

/// How long the rest of a response is read after its status is known. Hanging up sooner puts a
/// broken pipe in the server's log.
const BODY_TIME: Duration = Duration::from_millis(250);

pub struct Probe<'p> {
    check: &'p Check,
    state: State<'p>,
    deadline: Time,
    /// The verdict if nothing more is learnt by the deadline.
    so_far: CheckResult,
}

enum State<'p> {
    Connecting {
        stream: TcpStream,
        untried: &'p [SocketAddr],
    },
    ReadingHead {
        stream: TcpStream,
        head: Vec<u8>,
    },
    ReadingBody(TcpStream),
    Over,
}

impl<'p> Probe<'p> {
    pub fn begin(check: &'p Check, limit: Duration, now: Time) -> Self {
        let no_answer = format!("no answer in {}", Limit(Some(limit)));
        let (state, deadline, why) = match connect(check.addresses(), None) {
            Ok(state) => (state, now + limit, no_answer),
            Err(why) => (State::Over, now, why),
        };
        Self {
            check,
            state,
            deadline,
            so_far: Err(why),
        }
    }

    pub fn deadline(&self) -> Time {
        self.deadline
    }

    fn socket(&self) -> Option<(&TcpStream, Interest)> {
        match &self.state {
            State::Connecting { stream, .. } => Some((stream, Interest::Write)),
            State::ReadingHead { stream, .. } | State::ReadingBody(stream) => {
                Some((stream, Interest::Read))
            }
            State::Over => None,
        }
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        if let Some((stream, interest)) = self.socket() {
            poll_set.add(stream.as_raw_fd(), interest);
        }
    }

    /// `None` while it is undecided.
    pub fn advance(&mut self, poll_set: &PollSet, now: Time) -> Option<CheckResult> {
        let is_ready = self
            .socket()
            .is_some_and(|(stream, _)| poll_set.is_ready(stream.as_raw_fd()));
        let is_over = is_ready
            && !self.use_socket(now).unwrap_or_else(|why| {
                self.so_far = Err(why);
                false
            });
        (is_over || now >= self.deadline).then(|| self.so_far.clone())
    }

    /// Returns whether there is more to do.
    fn use_socket(&mut self, now: Time) -> Result<bool, String> {
        self.state = match std::mem::replace(&mut self.state, State::Over) {
            State::Connecting {
                mut stream,
                untried,
            } => match (connected(&stream), self.check) {
                (Err(error), _) => connect(untried, Some(error))?,
                (Ok(()), Check::Http { host, path, .. }) => {
                    send_request(&mut stream, host, path).map_err(|error| reason(&error))?;
                    State::ReadingHead {
                        stream,
                        head: Vec::new(),
                    }
                }
                (Ok(()), _) => {
                    self.so_far = Ok(());
                    return Ok(false);
                }
            },
            State::ReadingHead {
                mut stream,
                mut head,
            } => {
                let open = read_more(&mut stream, &mut head).map_err(|error| reason(&error))?;
                match judge(&head, open && head.len() < LONGEST_HEAD) {
                    None => State::ReadingHead { stream, head },
                    Some(verdict) => {
                        (self.so_far, self.deadline) =
                            (verdict, self.deadline.min(now + BODY_TIME));
                        State::ReadingBody(stream)
                    }
                }
            }
            State::ReadingBody(mut stream) => match read_more(&mut stream, &mut Vec::new()) {
                Ok(true) => State::ReadingBody(stream),
                Ok(false) | Err(_) => return Ok(false),
            },
            State::Over => State::Over,
        };
        Ok(true)
    }
}

/// `earlier` is why the address before these failed. It is preferred to an error of theirs that
/// comes at once, which only says that this machine lacks their family.
fn connect(
    mut untried: &[SocketAddr],
    mut earlier: Option<io::Error>,
) -> Result<State<'_>, String> {
    while let Some(&address) = untried.split_off_first() {
        match tcp::connect(address) {
            Ok(stream) => return Ok(State::Connecting { stream, untried }),
            Err(error) => earlier = earlier.or(Some(error)),
        }
    }
    Err(earlier.as_ref().map(reason).unwrap_or_default())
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

fn send_request(stream: &mut TcpStream, host: &str, path: &str) -> io::Result<()> {
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: lameduck\r\nAccept: */*\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(request.as_bytes())
}

/// Only the status matters. Interim responses, such as early hints, are skipped.
fn judge(mut bytes: &[u8], more_may_come: bool) -> Option<CheckResult> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    loop {
        let mut response = httparse::Response::new(&mut headers);
        return match (response.parse(bytes), response.code) {
            (Ok(httparse::Status::Partial), _) if more_may_come => None,
            (Ok(httparse::Status::Complete(length)), Some(100..200)) => {
                bytes = &bytes[length..];
                continue;
            }
            (_, Some(200..400)) => Some(Ok(())),
            (_, Some(code)) => Some(Err(format!("HTTP status {code}"))),
            (_, None) => Some(Err("no HTTP response".into())),
        };
    }
}
