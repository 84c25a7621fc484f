//! One try of a check, advanced as its socket becomes ready, its process ends or time runs out.

use super::{LONGEST_HEAD, read_more};
use crate::lifecycle::Time;
use crate::plan::Check;
use crate::process::{Pid, Status, Target};
use crate::signal::Signal;
use crate::sys::poll::{Interest, Watchlist};
use crate::sys::spawn::{Failure, Launch, Streams};
use crate::sys::{reason, signals, socket};
use crate::text::Limit;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

/// How long the rest of a response is read after its status is known. Hanging up sooner puts a
/// broken pipe in the server's log.
const BODY_TIME: Duration = Duration::from_millis(250);

/// `Err` says why the check failed.
pub type Verdict = Result<(), String>;

/// Starts a check's process, in the right folder and environment.
pub type Spawner<'a> = &'a dyn Fn(Launch<'_>) -> Result<Pid, Failure>;

/// Dropping it kills the check's process group.
pub struct Attempt<'p> {
    check: &'p Check,
    stage: Stage<'p>,
    pub deadline: Time,
    /// The verdict if nothing more is learnt by the deadline.
    so_far: Verdict,
}

enum Stage<'p> {
    Connecting {
        stream: TcpStream,
        untried: &'p [SocketAddr],
    },
    ReadingHead {
        stream: TcpStream,
        head: Vec<u8>,
    },
    ReadingBody(TcpStream),
    Running(Pid),
    Over,
}

impl<'p> Attempt<'p> {
    /// `Err` if it failed at once.
    pub fn begin(
        check: &'p Check,
        streams: Streams,
        spawn: Spawner<'_>,
        limit: Duration,
        now: Time,
    ) -> Result<Self, String> {
        let stage = match check {
            Check::Tcp(addresses) | Check::Http { addresses, .. } => connect(addresses, None)?,
            Check::Exec(words) => {
                Stage::Running(spawn(Launch::new(words, streams)).map_err(|failure| {
                    format!("cannot run \"{}\": {}", words[0].display(), failure.cause)
                })?)
            }
        };
        let so_far = Err(format!("no answer in {}", Limit(Some(limit))));
        Ok(Self {
            check,
            stage,
            deadline: now + limit,
            so_far,
        })
    }

    fn socket(&self) -> Option<(&TcpStream, Interest)> {
        match &self.stage {
            Stage::Connecting { stream, .. } => Some((stream, Interest::Write)),
            Stage::ReadingHead { stream, .. } | Stage::ReadingBody(stream) => {
                Some((stream, Interest::Read))
            }
            Stage::Running(_) | Stage::Over => None,
        }
    }

    pub fn watch(&self, watchlist: &mut Watchlist) {
        if let Some((stream, interest)) = self.socket() {
            watchlist.add(stream.as_raw_fd(), interest);
        }
    }

    pub fn pid(&self) -> Option<Pid> {
        match self.stage {
            Stage::Running(pid) => Some(pid),
            _ => None,
        }
    }

    /// `None` while it is undecided.
    pub fn advance(&mut self, watchlist: &Watchlist, now: Time) -> Option<Verdict> {
        let is_ready = self
            .socket()
            .is_some_and(|(stream, _)| watchlist.is_ready(stream.as_raw_fd()));
        let is_over = is_ready
            && !self.use_socket(now).unwrap_or_else(|why| {
                self.so_far = Err(why);
                false
            });
        (is_over || now >= self.deadline).then(|| self.so_far.clone())
    }

    /// Returns whether there is more to do.
    fn use_socket(&mut self, now: Time) -> Result<bool, String> {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Connecting {
                mut stream,
                untried,
            } => match (connected(&stream), self.check) {
                (Err(error), _) => connect(untried, Some(error))?,
                (Ok(()), Check::Http { host, path, .. }) => {
                    send_request(&mut stream, host, path).map_err(|error| reason(&error))?;
                    Stage::ReadingHead {
                        stream,
                        head: Vec::new(),
                    }
                }
                (Ok(()), _) => {
                    self.so_far = Ok(());
                    return Ok(false);
                }
            },
            Stage::ReadingHead {
                mut stream,
                mut head,
            } => {
                let open = read_more(&mut stream, &mut head).map_err(|error| reason(&error))?;
                match judge(&head, open && head.len() < LONGEST_HEAD) {
                    None => Stage::ReadingHead { stream, head },
                    Some(verdict) => {
                        (self.so_far, self.deadline) =
                            (verdict, self.deadline.min(now + BODY_TIME));
                        Stage::ReadingBody(stream)
                    }
                }
            }
            Stage::ReadingBody(mut stream) => match read_more(&mut stream, &mut Vec::new()) {
                Ok(true) => Stage::ReadingBody(stream),
                Ok(false) | Err(_) => return Ok(false),
            },
            other @ (Stage::Running(_) | Stage::Over) => other,
        };
        Ok(true)
    }

    /// The verdict of a check whose process has been reaped. What it left in its group is killed.
    pub fn ended(mut self, status: Status) -> Verdict {
        if let Stage::Running(group) = std::mem::replace(&mut self.stage, Stage::Over) {
            let _ = signals::send(Target::Remnant(group), Signal::KILL, true);
        }
        match status.code() {
            0 => Ok(()),
            code => Err(format!("exit code {code}")),
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if let Some(pid) = self.pid() {
            let _ = signals::send(Target::Job(pid), Signal::KILL, true);
        }
    }
}

/// `earlier` is why the address before these failed. It is preferred to an error of theirs that
/// comes at once, which only says that this machine lacks their family.
fn connect(
    mut untried: &[SocketAddr],
    mut earlier: Option<io::Error>,
) -> Result<Stage<'_>, String> {
    while let Some(&address) = untried.split_off_first() {
        match socket::connect(address) {
            Ok(stream) => return Ok(Stage::Connecting { stream, untried }),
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
