//! The sd_notify socket, which takes the services' messages and sends lameduck's messages to
//! systemd.

use super::scan::Scanner;
use crate::config::{Check, Options, ServiceSpec};
use crate::engine::Event;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::reason;
use crate::sys::unix;
use crate::sys::unix::{Message, UnixSocket};
use crate::types::Time;
use nix::errno::Errno;
use nix::sys::socket::UnixAddr;
use std::time::{Duration, SystemTime};

const FOLDERS: [&str; 3] = ["/run", "/dev/shm", "/tmp"];
/// Anyone can write to the socket, and a flood must not hold up the loop.
const MESSAGES_PER_TURN: usize = 16;
const MAX_UNSENT: usize = 64;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub struct NotifySocket {
    socket: UnixSocket,
    name: String,
    systemd: Option<UnixAddr>,
    unsent: Vec<String>,
    has_warned: bool,
}

struct Bound {
    socket: UnixSocket,
    name: String,
}

fn bind_to_path() -> Option<Bound> {
    // Containers can share these folders, and are all PID 1.
    let unique = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    for folder in FOLDERS {
        let name = format!("{folder}/.lameduck-notify-{unique:x}");
        if let Ok(socket) = UnixSocket::for_datagrams_at(name.as_ref()) {
            return Some(Bound { socket, name });
        }
    }
    None
}

fn bind_to_abstract_name() -> nix::Result<Bound> {
    let socket = UnixSocket::for_datagrams()?;
    let name = socket.name()?;
    Ok(Bound { socket, name })
}

impl Drop for NotifySocket {
    fn drop(&mut self) {
        if self.name.starts_with('/') {
            let _ = std::fs::remove_file(&self.name);
        }
    }
}

impl NotifySocket {
    /// Opens the socket, or returns `None` if nothing would use it.
    pub fn open<'a>(
        options: &Options,
        mut services: impl Iterator<Item = &'a ServiceSpec>,
    ) -> Result<Option<Self>, String> {
        let is_checked = services.any(|spec| spec.ready_check == Some(Check::Notify));
        if !is_checked && options.notify_socket.is_none() {
            return Ok(None);
        }
        match Self::bind(options) {
            Ok(socket) => Ok(Some(socket)),
            Err(errno) => Err(format!("cannot open a socket for NOTIFY_SOCKET: {}", reason(errno))),
        }
    }

    fn bind(options: &Options) -> nix::Result<Self> {
        // Puma and Sidekiq take an abstract name for a path, so such a name is the last resort.
        let Bound { socket, name } = match bind_to_path() {
            Some(bound) => bound,
            None => bind_to_abstract_name()?,
        };
        let systemd = options.notify_socket.as_deref().map(unix::address).transpose()?;
        Ok(Self { socket, name, systemd, unsent: Vec::new(), has_warned: false })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        poll_set.add(&self.socket, Interest::Read);
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        if self.unsent.is_empty() { None } else { Some(now + RETRY_INTERVAL) }
    }

    pub fn send(&mut self, message: String) {
        if self.unsent.len() < MAX_UNSENT {
            self.unsent.push(message);
        }
        self.send_unsent();
    }

    fn send_unsent(&mut self) {
        let Some(systemd) = &self.systemd else {
            return;
        };
        while let Some(message) = self.unsent.first() {
            match self.socket.send_to(message.as_bytes(), systemd) {
                Err(Errno::EAGAIN) => return,
                Err(errno) if !self.has_warned => {
                    self.has_warned = true;
                    log::warn!("cannot write to NOTIFY_SOCKET: {}", reason(errno));
                }
                Ok(_) | Err(_) => {}
            }
            self.unsent.remove(0);
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, scanner: &mut Scanner, events: &mut Vec<Event>) {
        self.send_unsent();
        if !poll_set.is_ready(&self.socket) {
            return;
        }
        for _ in 0..MESSAGES_PER_TURN {
            let Ok(Message { sender, bytes: message }) = self.socket.receive() else {
                break;
            };
            if let Some(child) = scanner.our_child_above(sender.pid) {
                events.push(Event::Notified(child, String::from_utf8_lossy(&message).into()));
            }
        }
    }
}
