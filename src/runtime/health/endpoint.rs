//! `--health-listen`: `/readyz` and `/livez`, one request for each connection.

use super::head::{MAX_HEAD, read_more};
use crate::control::status::Readiness;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::tcp;
use crate::types::Time;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// Few enough that a flood cannot keep signals waiting, or push out a client before it is read.
const ACCEPTS_PER_TURN: usize = 16;
/// With no descriptor to be had, the listener stays readable and would spin the loop.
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
    request: Vec<u8>,
    deadline: Time,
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
            poll_set.add(&client.stream, Interest::Read);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        let oldest = self.clients.first().map(|client| client.deadline);
        oldest.into_iter().chain(self.paused_until).min()
    }

    pub fn serve(&mut self, poll_set: &PollSet, now: Time) {
        let readiness = self.readiness;
        self.paused_until.take_if(|until| now >= *until);
        self.clients.retain_mut(|client| {
            let done = poll_set.is_ready(&client.stream) && client.answer(readiness);
            !done && now < client.deadline
        });
        if poll_set.is_ready(&self.listener) {
            self.accept(readiness, now);
        }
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
                Err(_) => return self.paused_until = Some(now + ACCEPT_PAUSE),
            };
            let mut client = Client { stream, request: Vec::new(), deadline: now + CLIENT_TIMEOUT };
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
        if !read_more(&mut self.stream, &mut self.request).unwrap_or(false) {
            return true;
        }
        let Some(response) = respond(&self.request, readiness) else {
            return false;
        };
        // The response is far smaller than the socket's buffer, so one write takes it all.
        let _ = self.stream.write(response.as_bytes());
        true
    }
}

/// `None` while the request is incomplete.
fn respond(bytes: &[u8], readiness: Readiness) -> Option<String> {
    const TOO_LARGE: (&str, &str) = ("431 Request Header Fields Too Large", "too large");
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    let (status, word) = match request.parse(after_proxy_header(bytes)) {
        Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => TOO_LARGE,
        Err(_) => ("400 Bad Request", "bad request"),
        // HAProxy's check, unless it is given a path.
        Ok(_) if request.method == Some("OPTIONS") && matches!(request.path, Some("/" | "*")) => {
            route("/readyz", readiness)
        }
        Ok(_) if !matches!(request.method, Some("GET" | "HEAD" | "OPTIONS")) => {
            ("405 Method Not Allowed\r\nAllow: GET, HEAD, OPTIONS", "method not allowed")
        }
        Ok(_) => route(request.path.unwrap_or_default(), readiness),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n",
        word.len() + 1
    );
    if request.method != Some("HEAD") {
        response += word;
        response.push('\n');
    }
    Some(response)
}

/// What follows a header of the PROXY protocol, which is nothing while that is incomplete.
fn after_proxy_header(bytes: &[u8]) -> &[u8] {
    const BINARY: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
    let length = match bytes.strip_prefix(BINARY) {
        Some([_, _, high, low, ..]) => Some(16 + usize::from(u16::from_be_bytes([*high, *low]))),
        Some(_) => None,
        None if BINARY.starts_with(bytes) => None,
        None if bytes.starts_with(b"PROXY ") => {
            bytes.iter().position(|&it| it == b'\n').map(|at| at + 1)
        }
        None => Some(0),
    };
    length.and_then(|length| bytes.get(length..)).unwrap_or_default()
}

fn route(target: &str, readiness: Readiness) -> (&'static str, &'static str) {
    // A proxy sends the whole URL.
    let after_host = target.strip_prefix("http://").and_then(|it| Some(&it[it.find('/')?..]));
    let path = after_host.unwrap_or(target);
    match (path.split('?').next(), readiness) {
        (Some("/livez"), _) | (Some("/readyz"), Readiness::Ready) => ("200 OK", readiness.word()),
        (Some("/readyz"), _) => ("503 Service Unavailable", readiness.word()),
        _ => ("404 Not Found", "not found"),
    }
}
