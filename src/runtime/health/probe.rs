//! One run of a network check, advanced as its socket becomes ready or time runs out.

use super::head::{MAX_HEAD, read_more};
use crate::config::{Addresses, Check};
use crate::engine::{CheckError, CheckResult};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::{reason, tcp};
use crate::types::{Limit, Time};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// How long the rest of a response is read after its status is known. Hanging up sooner puts a
/// broken pipe in the server's log.
const BODY_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Probe {
    /// The HTTP request to send, or `None` for a TCP check.
    request: Option<String>,
    untried: std::vec::IntoIter<SocketAddr>,
    /// `None` if no connection could be begun.
    stream: Option<TcpStream>,
    state: State,
    deadline: Time,
    /// The result if nothing more is learnt by the deadline.
    result: CheckResult,
}

enum State {
    Connecting,
    ReadingHead(Vec<u8>),
    ReadingBody,
}

impl Probe {
    pub fn start(check: &Check, addresses: Addresses, timeout: Duration, now: Time) -> Self {
        let mut probe = Self {
            request: match check {
                Check::Http { host, path, .. } => Some(format!(
                    "GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: lameduck\r\nAccept: */*\r\nConnection: close\r\n\r\n"
                )),
                _ => None,
            },
            untried: addresses.into_iter(),
            stream: None,
            state: State::Connecting,
            deadline: now + timeout,
            result: Err(format!("no answer in {}", Limit(Some(timeout))).into()),
        };
        if let Err(error) = probe.connect(None) {
            probe.result = Err(check_error(error));
            probe.deadline = now;
        }
        probe
    }

    pub fn deadline(&self) -> Time {
        self.deadline
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        let Some(stream) = &self.stream else {
            return;
        };
        let interest = match self.state {
            State::Connecting => Interest::Write,
            State::ReadingHead(_) | State::ReadingBody => Interest::Read,
        };
        poll_set.add(stream, interest);
    }

    /// Returns the result, or `None` while the check is undecided.
    pub fn advance(&mut self, poll_set: &PollSet, now: Time) -> Option<CheckResult> {
        let is_ready = self.stream.as_ref().is_some_and(|stream| poll_set.is_ready(stream));
        let mut has_more_to_do = true;
        if is_ready {
            match self.use_socket(now) {
                Ok(has_more) => has_more_to_do = has_more,
                Err(error) => return Some(Err(check_error(error))),
            }
        }
        if has_more_to_do && now < self.deadline {
            return None;
        }
        Some(self.result.clone())
    }

    /// Returns whether there is more to do.
    fn use_socket(&mut self, now: Time) -> io::Result<bool> {
        let Some(stream) = &mut self.stream else {
            return Ok(false);
        };
        match &mut self.state {
            State::Connecting => match (connected(stream), &self.request) {
                (Err(error), _) => self.connect(Some(error))?,
                (Ok(()), Some(request)) => {
                    stream.write_all(request.as_bytes())?;
                    self.state = State::ReadingHead(Vec::new());
                }
                (Ok(()), None) => {
                    self.result = Ok(());
                    return Ok(false);
                }
            },
            State::ReadingHead(head) => {
                let is_open = read_more(stream, head)?;
                if let Some(result) = judge(head, is_open && head.len() < MAX_HEAD) {
                    self.result = result;
                    self.state = State::ReadingBody;
                    self.deadline = self.deadline.min(now + BODY_TIMEOUT);
                }
            }
            State::ReadingBody => return Ok(read_more(stream, &mut Vec::new()).unwrap_or(false)),
        }
        Ok(true)
    }

    /// Tries the next addresses. The first error is the one reported, because a later one may only
    /// say that this machine has no IPv6.
    fn connect(&mut self, mut first_error: Option<io::Error>) -> io::Result<()> {
        for address in &mut self.untried {
            match tcp::connect(address) {
                Ok(stream) => {
                    self.stream = Some(stream);
                    return Ok(());
                }
                Err(error) => {
                    first_error.get_or_insert(error);
                }
            }
        }

        self.stream = None;
        match first_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

fn check_error(error: io::Error) -> CheckError {
    match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS) => {
            CheckError::NotRun(reason(error))
        }
        _ => CheckError::Failed(reason(error)),
    }
}

fn connected(stream: &TcpStream) -> io::Result<()> {
    if let Some(error) = stream.take_error()? {
        return Err(error);
    }
    // With nobody listening, a socket that is given the very port it connects to connects to itself.
    match (stream.local_addr(), stream.peer_addr()) {
        (Ok(local), Ok(peer)) if local == peer => Err(io::ErrorKind::ConnectionRefused.into()),
        _ => Ok(()),
    }
}

/// Only the status matters. Interim responses, such as early hints, are skipped.
fn judge(mut bytes: &[u8], more_may_come: bool) -> Option<CheckResult> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    loop {
        let mut response = httparse::Response::new(&mut headers);
        let parsed = response.parse(bytes);
        match (parsed, response.code) {
            (Ok(httparse::Status::Partial), _) if more_may_come => return None,
            (Ok(httparse::Status::Complete(length)), Some(100..200)) => bytes = &bytes[length..],
            (_, Some(200..400)) => return Some(Ok(())),
            (_, Some(code)) => return Some(Err(format!("HTTP status {code}").into())),
            (_, None) => return Some(Err(CheckError::Failed("no HTTP response".into()))),
        }
    }
}
