//! `--health-listen`: `/readyz`, `/livez` and `/metrics`, one request for each connection.

use super::head::{MAX_HEAD, read_more};
use crate::control::status::Readiness;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::tcp;
use crate::types::{Time, earliest};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::Duration;

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// Few enough that a flood cannot keep signals waiting, or push out a client before it is read.
const ACCEPTS_PER_TURN: usize = 16;
/// If no descriptor is free, the listening socket stays readable, and would spin the loop.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Endpoint {
    pub readiness: Readiness,
    listener: TcpListener,
    paused_until: Option<Time>,
    max_clients: usize,
    /// Oldest first.
    clients: Vec<Client>,
}

struct Client {
    stream: TcpStream,
    stage: Stage,
    deadline: Time,
}

enum Stage {
    /// Holds the request so far.
    Reading(Vec<u8>),
    /// The loop has yet to hand over the metrics.
    AwaitingMetrics { wants_body: bool },
    /// `sent` counts the bytes of the response that have been sent.
    Writing { response: Rc<str>, sent: usize },
}

/// A response whose body is one line of plain text.
struct Answer {
    status: &'static str,
    line: &'static str,
}

impl Endpoint {
    pub fn open(addresses: &[SocketAddr], max_clients: usize) -> io::Result<Self> {
        let listener = tcp::listen(addresses)?;
        Ok(Self {
            readiness: Readiness::Starting,
            listener,
            max_clients,
            paused_until: None,
            clients: Vec::new(),
        })
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if self.paused_until.is_none() {
            poll_set.add(&self.listener, Interest::Read);
        }
        for client in &self.clients {
            let interest = match client.stage {
                Stage::Reading(_) => Interest::Read,
                Stage::AwaitingMetrics { .. } | Stage::Writing { .. } => Interest::Write,
            };
            poll_set.add(&client.stream, interest);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        let oldest = self.clients.first().map(|client| client.deadline);
        earliest([oldest, self.paused_until])
    }

    pub fn serve(&mut self, poll_set: &PollSet, now: Time) {
        let readiness = self.readiness;
        if self.paused_until.is_some_and(|until| now >= until) {
            self.paused_until = None;
        }
        self.clients.retain_mut(|client| {
            let done = poll_set.is_ready(&client.stream) && client.answer(readiness);
            !done && now < client.deadline
        });
        if poll_set.is_ready(&self.listener) {
            self.accept(readiness, now);
        }
    }

    pub fn wants_metrics(&self) -> bool {
        self.clients.iter().any(|client| matches!(client.stage, Stage::AwaitingMetrics { .. }))
    }

    pub fn serve_metrics(&mut self, page: &str) {
        let head = head("200 OK", METRICS_TYPE, page.len());
        let whole: Rc<str> = (head.clone() + page).into();
        self.clients.retain_mut(|client| {
            let Stage::AwaitingMetrics { wants_body } = client.stage else {
                return true;
            };
            let response = if wants_body { whole.clone() } else { head.as_str().into() };
            client.stage = Stage::Writing { response, sent: 0 };
            !client.answer(self.readiness)
        });
    }

    fn accept(&mut self, readiness: Readiness, now: Time) {
        for _ in 0..ACCEPTS_PER_TURN {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(_) if !self.clients.is_empty() => {
                    self.clients.remove(0);
                    continue;
                }
                Err(_) => {
                    self.paused_until = Some(now + ACCEPT_PAUSE);
                    return;
                }
            };
            let mut client = Client {
                stream,
                stage: Stage::Reading(Vec::new()),
                deadline: now + CLIENT_TIMEOUT,
            };
            if client.stream.set_nonblocking(true).is_ok() && !client.answer(readiness) {
                if self.clients.len() == self.max_clients {
                    self.clients.remove(0);
                }
                self.clients.push(client);
            }
        }
    }
}

impl Client {
    /// Reads, and replies if the request is whole. Returns whether the connection can be closed.
    fn answer(&mut self, readiness: Readiness) -> bool {
        if let Stage::Reading(request) = &mut self.stage {
            if !read_more(&mut self.stream, request).unwrap_or(false) {
                return true;
            }
            if let Some(next) = respond(request, readiness) {
                self.stage = next;
            }
        }
        let Stage::Writing { response, sent } = &mut self.stage else {
            return false;
        };
        match self.stream.write(&response.as_bytes()[*sent..]) {
            Ok(length) => *sent += length,
            Err(error) => return error.kind() != io::ErrorKind::WouldBlock,
        }
        *sent == response.len()
    }
}

/// Returns the client's next stage, or `None` while the request is incomplete.
fn respond(bytes: &[u8], readiness: Readiness) -> Option<Stage> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let parsed = request.parse(after_proxy_header(bytes));
    let path = path_of(request.path.unwrap_or_default());
    let wants_body = request.method != Some("HEAD");

    let answer = match parsed {
        Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            Answer { status: "431 Request Header Fields Too Large", line: "too large" }
        }
        Err(_) => Answer { status: "400 Bad Request", line: "bad request" },
        // HAProxy checks like this, unless it is given a path.
        Ok(_) if request.method == Some("OPTIONS") && matches!(request.path, Some("/" | "*")) => {
            route("/readyz", readiness)
        }
        Ok(_) if !matches!(request.method, Some("GET" | "HEAD" | "OPTIONS")) => Answer {
            status: "405 Method Not Allowed\r\nAllow: GET, HEAD, OPTIONS",
            line: "method not allowed",
        },
        Ok(_) if path == "/metrics" => return Some(Stage::AwaitingMetrics { wants_body }),
        Ok(_) => route(path, readiness),
    };

    let mut response = head(answer.status, "text/plain", answer.line.len() + 1);
    if wants_body {
        response += answer.line;
        response.push('\n');
    }
    Some(Stage::Writing { response: response.into(), sent: 0 })
}

fn head(status: &str, content_type: &str, length: usize) -> String {
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n"
    )
}

/// Skips a PROXY protocol header, if there is one. Returns no bytes while the header is incomplete.
fn after_proxy_header(bytes: &[u8]) -> &[u8] {
    const BINARY: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
    let length = match bytes.strip_prefix(BINARY) {
        Some([_, _, high, low, ..]) => Some(16 + usize::from(u16::from_be_bytes([*high, *low]))),
        Some(_) => None,
        None if BINARY.starts_with(bytes) => None,
        None if bytes.starts_with(b"PROXY ") => {
            bytes.iter().position(|&byte| byte == b'\n').map(|newline| newline + 1)
        }
        None => Some(0),
    };
    length.and_then(|length| bytes.get(length..)).unwrap_or_default()
}

fn path_of(target: &str) -> &str {
    // A proxy sends the whole URL.
    let after_host = target.strip_prefix("http://").and_then(|rest| Some(&rest[rest.find('/')?..]));
    after_host.unwrap_or(target).split('?').next().unwrap_or_default()
}

fn route(path: &str, readiness: Readiness) -> Answer {
    let line = readiness.word();
    match path {
        "/livez" => Answer { status: "200 OK", line },
        "/readyz" if readiness == Readiness::Ready => Answer { status: "200 OK", line },
        "/readyz" => Answer { status: "503 Service Unavailable", line },
        _ => Answer { status: "404 Not Found", line: "not found" },
    }
}
