//! Serves control clients. None of them can make lameduck wait.

use crate::control::protocol::{self, Request, Unreadable};
use crate::control::reply::{Refusal, Reply};
use crate::engine::RequestId;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::unix::{self, Message, UnixSocket};
use crate::types::{Pid, Time};
use nix::errno::Errno;
use std::time::Duration;

/// A client has this long to send its request, and again to read the reply.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST: usize = 256 << 10;

pub struct ControlServer {
    /// Oldest first.
    clients: Vec<Client>,
    max_clients: usize,
    last_id: u32,
}

/// A request that has come whole.
pub struct Incoming {
    pub client: RequestId,
    pub request: Request,
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// Only root and lameduck's own user may ask.
    ByCredentials,
    Inherited,
}

struct Client {
    socket: UnixSocket,
    trust: Trust,
    id: RequestId,
    /// `None` while the engine works on the client's request.
    deadline: Option<Time>,
    received: Vec<u8>,
    unsent: Vec<u8>,
}

impl ControlServer {
    pub fn new(max_clients: usize) -> Self {
        Self { clients: Vec::new(), max_clients, last_id: 0 }
    }

    /// Connects to the client that listens on the socket with this number. If there is no room for
    /// another client, does nothing, and the client signals again.
    pub fn on_wake(&mut self, number: u32, now: Time) {
        if !self.make_room(now) {
            return;
        }
        let Ok(socket) = unix::numbered(number).and_then(|address| UnixSocket::connect(&address))
        else {
            return;
        };
        let _ = socket.send(b"?");
        self.add(socket, Trust::ByCredentials, now);
    }

    /// Takes on a connection that has come down an inherited channel.
    pub fn adopt(&mut self, socket: UnixSocket, now: Time) {
        if self.make_room(now) {
            self.add(socket, Trust::Inherited, now);
        } else {
            let _ = socket.send(&protocol::encode_reply(&Reply::Busy));
        }
    }

    /// Sends away a client that has not made its request yet, if necessary. Returns whether there
    /// is room.
    fn make_room(&mut self, now: Time) -> bool {
        if self.clients.len() < self.max_clients {
            return true;
        }
        let is_silent = |client: &Client| client.deadline.is_some() && client.unsent.is_empty();
        let Some(silent) = self.clients.iter().position(is_silent) else {
            return false;
        };
        self.clients.remove(silent).reply(&Reply::Busy, now);
        true
    }

    fn add(&mut self, socket: UnixSocket, trust: Trust, now: Time) {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.clients.push(Client {
            socket,
            trust,
            id: RequestId(self.last_id),
            deadline: Some(now + CLIENT_TIMEOUT),
            received: Vec::new(),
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
        self.clients.iter().filter_map(|client| client.deadline).min()
    }

    /// Returns the requests that have come.
    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) -> Vec<Incoming> {
        let waiting = self.clients.iter().filter(|client| client.deadline.is_none()).count();
        // Commands can take long, and must leave room for `--status` and for a stop.
        let room = (self.max_clients * 3 / 4).max(1).saturating_sub(waiting);

        let mut requests = Vec::new();
        self.clients.retain_mut(|client| {
            if poll_set.is_ready(&client.socket) {
                let has_room = requests.len() < room;
                let is_open = client.advance(has_room, now, &mut requests);
                if !is_open {
                    return false;
                }
            }
            client.deadline.is_none_or(|deadline| now < deadline)
        });
        requests
    }

    pub fn reply(&mut self, id: RequestId, reply: &Reply, now: Time) {
        self.clients
            .retain_mut(|client| if client.id == id { client.reply(reply, now) } else { true });
    }
}

/// Each method returns whether the connection stays open.
impl Client {
    fn advance(&mut self, has_room: bool, now: Time, requests: &mut Vec<Incoming>) -> bool {
        if !self.unsent.is_empty() {
            return self.write();
        }
        let Message { sender: peer, bytes: piece } = match self.socket.receive() {
            Ok(received) => received,
            Err(errno) => return errno == Errno::EAGAIN,
        };
        // The client has hung up, or has sent more after its request.
        if piece.is_empty() || self.deadline.is_none() {
            return false;
        }
        self.received.extend(piece);

        if peer.pid == Pid(0) {
            return self.refuse(Refusal::OtherNamespace, now);
        }
        if self.trust == Trust::ByCredentials && !is_root_or_own_user(peer.uid) {
            return self.refuse(Refusal::OtherUser, now);
        }

        match Request::decode(&self.received) {
            Ok(None) if self.received.len() < MAX_REQUEST => true,
            Ok(None) => self.refuse(Refusal::TooLong, now),
            Err(Unreadable) => self.refuse(Refusal::UnknownRequest, now),
            Ok(Some(request)) if !has_room && request.may_wait() => self.reply(&Reply::Busy, now),
            Ok(Some(request)) => {
                self.deadline = None;
                self.received = Vec::new();
                requests.push(Incoming { client: self.id, request });
                true
            }
        }
    }

    fn refuse(&mut self, refusal: Refusal, now: Time) -> bool {
        self.reply(&Reply::Refused(refusal), now)
    }

    fn reply(&mut self, reply: &Reply, now: Time) -> bool {
        self.unsent = protocol::encode_reply(reply);
        self.deadline = Some(now + CLIENT_TIMEOUT);
        self.write()
    }

    fn write(&mut self) -> bool {
        match self.socket.send(&self.unsent) {
            Ok(sent) => {
                self.unsent.drain(..sent);
            }
            Err(Errno::EAGAIN) => {}
            Err(_) => return false,
        }
        !self.unsent.is_empty()
    }
}

fn is_root_or_own_user(uid: u32) -> bool {
    let own_uid = nix::unistd::geteuid().as_raw();
    uid == 0 || uid == own_uid
}
