//! Serves control clients. None of them can make lameduck wait.

use crate::control::protocol::{self, ControlRequest, ReplyText};
use crate::engine::{Event, RequestId};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::unix::{self, UnixSocket};
use crate::types::Time;
use nix::errno::Errno;
use std::time::Duration;

/// A client has this long to send its request, and again to read the reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ControlServer {
    /// Oldest first.
    clients: Vec<Client>,
    max_clients: usize,
    last_id: u32,
}

struct Client {
    socket: UnixSocket,
    id: RequestId,
    /// There is none while the engine works on its request.
    deadline: Option<Time>,
    unsent: Vec<u8>,
}

impl ControlServer {
    pub fn new(max_clients: usize) -> Self {
        Self { clients: Vec::new(), max_clients, last_id: 0 }
    }

    /// Connects to the client that listens on the socket with this number.
    pub fn on_wake(&mut self, number: u32, now: Time) {
        let Ok(socket) = unix::numbered(number).and_then(|it| UnixSocket::connect(&it)) else {
            return;
        };
        if self.clients.len() >= self.max_clients {
            let stalled = self.clients.iter().position(|it| it.deadline.is_some());
            self.clients.remove(stalled.unwrap_or(0));
        }
        let _ = socket.send(b"?");
        self.last_id = self.last_id.wrapping_add(1);
        self.clients.push(Client {
            socket,
            id: RequestId(self.last_id),
            deadline: Some(now + CLIENT_TIMEOUT),
            unsent: Vec::new(),
        });
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for client in &self.clients {
            let interest = if client.unsent.is_empty() { Interest::Read } else { Interest::Write };
            poll_set.add(&client.socket, interest);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.clients.iter().filter_map(|it| it.deadline).min()
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time, events: &mut Vec<Event>) {
        self.clients.retain_mut(|client| {
            let is_open = !poll_set.is_ready(&client.socket) || client.advance(now, events);
            is_open && client.deadline.is_none_or(|deadline| now < deadline)
        });
    }

    pub fn reply(&mut self, id: RequestId, reply: &ReplyText, now: Time) {
        self.clients.retain_mut(|client| client.id != id || client.reply(reply, now));
    }
}

/// Each method returns whether the connection stays open.
impl Client {
    fn advance(&mut self, now: Time, events: &mut Vec<Event>) -> bool {
        if !self.unsent.is_empty() {
            return self.write();
        }
        let (peer, line) = match self.socket.receive() {
            Ok((peer, line)) if !line.is_empty() && self.deadline.is_some() => (peer, line),
            result => return matches!(result, Err(Errno::EAGAIN)),
        };
        let refusal = if peer.pid.0 == 0 {
            "lameduck takes requests only from inside its own PID namespace"
        } else if ![0, nix::unistd::geteuid().as_raw()].contains(&peer.uid) {
            "lameduck takes requests only from root and from its own user"
        } else if let Some(request) = ControlRequest::decode(&String::from_utf8_lossy(&line)) {
            self.deadline = None;
            events.push(Event::Control(self.id, request));
            return true;
        } else {
            "the running lameduck does not know this request"
        };
        self.reply(&Err(refusal.into()), now)
    }

    fn reply(&mut self, reply: &ReplyText, now: Time) -> bool {
        self.unsent = protocol::encode_reply(reply);
        self.deadline = Some(now + CLIENT_TIMEOUT);
        self.write()
    }

    fn write(&mut self) -> bool {
        match self.socket.send(&self.unsent) {
            Ok(sent) => drop(self.unsent.drain(..sent)),
            Err(Errno::EAGAIN) => {}
            Err(_) => return false,
        }
        !self.unsent.is_empty()
    }
}
