//! A client whose request has not been given to a thread yet. Such a client takes no thread, and
//! never makes the server wait.

use super::auth::Password;
use super::http::{self, Head, Status};
use crate::sys::stream_socket::StreamSocket;
use nix::errno::Errno;
use std::time::{Duration, Instant};

/// A client has this long to send its request, and as long again to wait for a free thread.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A client that has been refused has this long to close its end.
const LINGER: Duration = Duration::from_secs(1);

pub struct Connection<'a> {
    pub socket: StreamSocket,
    pub deadline: Instant,
    password: Option<&'a Password>,
    received: Vec<u8>,
    state: State,
}

enum State {
    ReadingHead,
    ReadingBody(Head),
    Complete(Head),
    /// The client has been refused. Closing with input unread would reset the connection, and lose
    /// the refusal.
    Discarding,
    Closed,
}

pub struct Request {
    pub socket: StreamSocket,
    pub head: Head,
    pub body: Vec<u8>,
}

impl<'a> Connection<'a> {
    pub fn new(socket: StreamSocket, password: Option<&'a Password>) -> Self {
        Self {
            socket,
            deadline: Instant::now() + TIMEOUT,
            password,
            received: Vec::new(),
            state: State::ReadingHead,
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed)
    }

    /// The head of the request, once the whole request has come.
    pub fn complete(&self) -> Option<&Head> {
        match &self.state {
            State::Complete(head) => Some(head),
            State::ReadingHead | State::ReadingBody(_) | State::Discarding | State::Closed => None,
        }
    }

    pub fn read(&mut self) {
        match self.socket.read_into(&mut self.received) {
            Ok(0) => self.state = State::Closed,
            Ok(_) => self.parse(),
            Err(Errno::EAGAIN) => {}
            Err(_) => self.state = State::Closed,
        }
    }

    fn parse(&mut self) {
        if matches!(self.state, State::ReadingHead) {
            match http::parse_head(&self.received, self.password) {
                Ok(None) => {}
                Ok(Some(head)) => {
                    if head.expects_continue {
                        self.send_at_once(http::CONTINUE);
                    }
                    self.received.drain(..head.length);
                    self.state = State::ReadingBody(head);
                }
                Err(status) => self.refuse(status),
            }
        }
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::ReadingBody(head) if self.received.len() >= head.body_length => {
                self.received.truncate(head.body_length);
                self.deadline = Instant::now() + TIMEOUT;
                State::Complete(head)
            }
            State::Discarding => {
                self.received.clear();
                State::Discarding
            }
            state @ (State::ReadingHead
            | State::ReadingBody(_)
            | State::Complete(_)
            | State::Closed) => state,
        };
    }

    pub fn on_deadline(&mut self) {
        match self.state {
            State::ReadingHead | State::ReadingBody(_) => self.refuse(Status::RequestTimeout),
            State::Complete(_) => self.refuse(Status::Unavailable),
            State::Discarding | State::Closed => self.state = State::Closed,
        }
    }

    pub fn refuse(&mut self, status: Status) {
        self.send_at_once(http::error_response(status).as_bytes());
        self.socket.end_writing();
        self.state = State::Discarding;
        self.deadline = Instant::now() + LINGER;
    }

    /// `bytes` must be few, so that a new connection has room for them.
    fn send_at_once(&self, bytes: &[u8]) {
        let _ = self.socket.write_all(bytes, Some(Instant::now()));
    }

    pub fn into_request(self) -> Option<Request> {
        let State::Complete(head) = self.state else {
            return None;
        };
        Some(Request { socket: self.socket, head, body: self.received })
    }
}
