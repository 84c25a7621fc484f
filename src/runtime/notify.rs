//! The sd_notify socket. It takes the services' messages, and sends lameduck's own to systemd.

use super::scan::Scanner;
use crate::config::{Check, Options, ServiceSpec};
use crate::engine::Event;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::reason;
use crate::sys::unix;
use crate::sys::unix::UnixSocket;
use crate::types::Time;
use nix::errno::Errno;
use nix::sys::socket::UnixAddr;
use std::time::{Duration, SystemTime};

const FOLDERS: [&str; 3] = ["/run", "/dev/shm", "/tmp"];
/// Anyone can write to the socket, and must not hold up the loop.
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

/// Puma and Sidekiq take an abstract name for a path, so that is only for where no file can be made.
fn bind() -> nix::Result<(UnixSocket, String)> {
    // Containers can share these folders, and are all PID 1.
    let unique = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut paths =
        FOLDERS.into_iter().map(|folder| format!("{folder}/.lameduck-notify-{unique:x}"));
    match paths.find_map(|path| Some((UnixSocket::for_datagrams_at(path.as_ref()).ok()?, path))) {
        Some(bound) => Ok(bound),
        None => {
            UnixSocket::for_datagrams().and_then(|socket| socket.name().map(|name| (socket, name)))
        }
    }
}

impl Drop for NotifySocket {
    fn drop(&mut self) {
        if self.name.starts_with('/') {
            let _ = std::fs::remove_file(&self.name);
        }
    }
}

impl NotifySocket {
    /// `None` if nothing would use it.
    pub fn open<'a>(
        options: &Options,
        mut services: impl Iterator<Item = &'a ServiceSpec>,
    ) -> Result<Option<Self>, String> {
        let is_checked = services.any(|it| it.ready_check == Some(Check::Notify));
        let open = || {
            let (socket, name) = bind()?;
            Ok(Self {
                name,
                socket,
                systemd: options.notify_socket.as_deref().map(unix::address).transpose()?,
                unsent: Vec::new(),
                has_warned: false,
            })
        };
        let refuse =
            |errno: Errno| format!("cannot open a socket for NOTIFY_SOCKET: {}", reason(errno));
        (is_checked || options.notify_socket.is_some()).then(open).transpose().map_err(refuse)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        poll_set.add(&self.socket, Interest::Read);
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        (!self.unsent.is_empty()).then_some(now + RETRY_INTERVAL)
    }

    pub fn send(&mut self, message: String) {
        self.unsent.extend((self.unsent.len() < MAX_UNSENT).then_some(message));
        self.send_unsent();
    }

    fn send_unsent(&mut self) {
        while let Some((message, systemd)) = self.unsent.first().zip(self.systemd.as_ref()) {
            match self.socket.send_to(message.as_bytes(), systemd) {
                Err(Errno::EAGAIN) => return,
                Err(errno) if !std::mem::replace(&mut self.has_warned, true) => {
                    log::warn!("cannot write to NOTIFY_SOCKET: {}", reason(errno));
                }
                _ => {}
            }
            self.unsent.remove(0);
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, scanner: &mut Scanner, events: &mut Vec<Event>) {
        self.send_unsent();
        if !poll_set.is_ready(&self.socket) {
            return;
        }
        for (sender, message) in (0..MESSAGES_PER_TURN).map_while(|_| self.socket.receive().ok()) {
            let message = String::from_utf8_lossy(&message).into();
            events
                .extend(scanner.our_child_above(sender.pid).map(|it| Event::Notified(it, message)));
        }
    }
}
