//! The side that is asked. No client can make it wait.

use crate::engine::{Event, RequestId, Time};
use crate::sys::poll::{Interest, PollSet};
use crate::sys::unix;
use crate::sys::unix::UnixSocket;
use nix::errno::Errno;
use std::time::Duration;

/// To send its line, and again to take the answer.
const CLIENT_TIME: Duration = Duration::from_secs(5);

pub struct Server {
    /// Oldest first.
    clients: Vec<Client>,
    most_clients: usize,
    last_ticket: RequestId,
}

struct Client {
    socket: UnixSocket,
    request_id: RequestId,
    /// There is none while the lifecycle has its errand.
    deadline: Option<Time>,
    unsent: Vec<u8>,
}

impl Server {
    pub fn new(most_clients: usize) -> Self {
        Self {
            clients: Vec::new(),
            most_clients,
            last_ticket: RequestId(0),
        }
    }

    pub fn on_wake(&mut self, name: u32, now: Time) {
        let address = unix::numbered(name);
        let Ok(socket) = address.and_then(|address| UnixSocket::connect(&address)) else {
            return;
        };
        if self.clients.len() >= self.most_clients {
            let stalled = self.clients.iter().position(|it| it.deadline.is_some());
            self.clients.remove(stalled.unwrap_or(0));
        }
        let _ = socket.send(b"?");
        self.last_ticket.0 = self.last_ticket.0.wrapping_add(1);
        self.clients.push(Client {
            socket,
            request_id: self.last_ticket,
            deadline: Some(now + CLIENT_TIME),
            unsent: Vec::new(),
        });
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        for client in &self.clients {
            let interest = if client.unsent.is_empty() {
                Interest::Read
            } else {
                Interest::Write
            };
            poll_set.add(client.socket.fd(), interest);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.clients.iter().filter_map(|it| it.deadline).min()
    }

    pub fn listen(&mut self, poll_set: &PollSet, now: Time, tell: &mut dyn FnMut(Event)) {
        self.clients.retain_mut(|client| {
            let goes_on = !poll_set.is_ready(client.socket.fd()) || client.advance(now, tell);
            goes_on && client.deadline.is_none_or(|deadline| now < deadline)
        });
    }

    pub fn answer(&mut self, request_id: RequestId, answer: Result<String, String>, now: Time) {
        self.clients
            .retain_mut(|client| client.request_id != request_id || client.answer(&answer, now));
    }
}

/// Each method returns whether there is more to do.
impl Client {
    fn advance(&mut self, now: Time, tell: &mut dyn FnMut(Event)) -> bool {
        if !self.unsent.is_empty() {
            return self.write();
        }
        let (sender, line) = match self.socket.receive() {
            Ok((sender, line)) if !line.is_empty() && self.deadline.is_some() => (sender, line),
            result => return matches!(result, Err(Errno::EAGAIN)),
        };
        let refusal = match super::decode(&String::from_utf8_lossy(&line)) {
            _ if sender.pid.0 == 0 => {
                "lameduck takes orders only from inside its own PID namespace"
            }
            _ if ![0, nix::unistd::geteuid().as_raw()].contains(&sender.uid) => {
                "lameduck takes orders only from root and from its own user"
            }
            None => "the running lameduck does not know this order",
            Some(errand) => {
                self.deadline = None;
                tell(Event::ControlRequest(self.request_id, errand));
                return true;
            }
        };
        self.answer(&Err(refusal.into()), now)
    }

    fn answer(&mut self, answer: &Result<String, String>, now: Time) -> bool {
        let (Ok(text) | Err(text)) = answer;
        self.unsent = format!("{}{text}\0", u8::from(answer.is_err())).into_bytes();
        self.deadline = Some(now + CLIENT_TIME);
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
