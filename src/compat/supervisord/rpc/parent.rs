//! lameduck's side of the XML-RPC server: its sockets, and the child that serves them.

use super::child;
use super::sockets::Socket;
use crate::compat::supervisord::api::Server;
use crate::compat::supervisord::file::{HttpServer, ServerAddress};
use crate::control::channel::{self, Acceptor, Closed};
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::unix::UnixSocket;
use crate::sys::{descriptors, own_pid, reason, spawn, users};
use crate::types::{Pid, Time};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The least time between two tries to start a child.
const FORK_INTERVAL: Duration = Duration::from_secs(1);
/// How long the exit waits for the last replies, such as the reply to `shutdown`.
const FINISH_TIMEOUT: Duration = Duration::from_millis(250);
const CONNECTIONS_PER_TURN: usize = 16;

#[derive(Default)]
pub struct RpcServer {
    /// What the sockets and the child were made for.
    wanted: Vec<HttpServer>,
    identifier: String,
    sockets: Vec<Socket>,
    /// The channel lasts as long as the child lives.
    channel: Option<Acceptor>,
    next_fork: Time,
    has_fork_failed: bool,
    /// The deadline for the last replies, once the run has ended.
    finish_by: Option<Time>,
}

/// Another program is listening on this path.
pub struct SocketInUse(pub PathBuf);

impl RpcServer {
    /// If anything differs, the sockets and the child are made anew. The old child finishes its
    /// replies.
    pub fn reconcile(
        &mut self,
        wanted: &[HttpServer],
        identifier: String,
        start_folder: &Path,
    ) -> Result<(), SocketInUse> {
        let reachable = self.sockets.iter().filter(|socket| socket.is_reachable()).count();
        if self.wanted == wanted && self.identifier == identifier && reachable == wanted.len() {
            return Ok(());
        }
        *self = Self { wanted: wanted.into(), identifier, ..Self::default() };
        let mut result = Ok(());
        for server in wanted {
            match (Socket::bind(server, start_folder), &server.address) {
                (Ok(socket), _) => self.sockets.push(socket),
                (Err(error), ServerAddress::Unix { file, .. })
                    if error.kind() == io::ErrorKind::AddrInUse =>
                {
                    result = Err(SocketInUse(start_folder.join(&file.path)));
                }
                (Err(error), ServerAddress::Unix { file, .. }) => {
                    log::warn!("cannot listen on {file}: {}", reason(error))
                }
                (Err(error), ServerAddress::Tcp { address, .. }) => {
                    log::warn!("cannot listen on {address}: {}", reason(error))
                }
            }
        }
        result
    }

    pub fn url(&self) -> Option<String> {
        Some(self.sockets.first()?.url.clone())
    }

    fn needs_child(&self) -> bool {
        !self.sockets.is_empty() && self.channel.is_none() && self.finish_by.is_none()
    }

    /// Returns the pid of a new child.
    pub fn ensure_child(&mut self, folder: &StartFolder, now: Time) -> Option<Pid> {
        if !self.needs_child() || now < self.next_fork {
            return None;
        }
        self.next_fork = now + FORK_INTERVAL;
        let forked = self.fork(folder);
        let is_news = !self.has_fork_failed;
        self.has_fork_failed = forked.is_err();
        match forked {
            Ok(pid) => return Some(pid),
            Err(error) if is_news => log::error!(
                "cannot start the XML-RPC server: {}; its clients will wait for it",
                reason(error)
            ),
            Err(_) => {}
        }
        None
    }

    fn fork(&mut self, folder: &StartFolder) -> io::Result<Pid> {
        let (acceptor, connector) = channel::pair()?;
        let mut kept: Vec<RawFd> =
            self.sockets.iter().map(|socket| socket.listener.as_raw_fd()).collect();
        kept.push(connector.as_fd().as_raw_fd());
        let server = Server::inherited(own_pid(), connector, self.identifier.clone());
        let child = spawn::fork(folder, None, &kept, || {
            descriptors::redirect_streams_to_null();
            let _ = std::env::set_current_dir("/");
            if users::drop_privileges().is_err() {
                return Err(String::new());
            }
            child::serve(&self.sockets, &server);
            Ok(())
        })?;
        self.channel = Some(acceptor);
        Ok(child.pid)
    }

    pub fn finish(&mut self, now: Time) {
        self.finish_by = Some(now + FINISH_TIMEOUT);
        if let Some(channel) = &self.channel {
            channel.ask_to_finish();
        }
    }

    pub fn is_finishing(&self, now: Time) -> bool {
        self.channel.is_some() && self.finish_by.is_some_and(|deadline| now < deadline)
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let Some(channel) = &self.channel {
            poll_set.add(channel, Interest::Read);
        }
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        if self.is_finishing(now) {
            self.finish_by
        } else if self.needs_child() {
            Some(self.next_fork)
        } else {
            None
        }
    }

    /// Returns the control connections that the child has made.
    pub fn on_ready(&mut self, poll_set: &PollSet) -> Vec<UnixSocket> {
        let mut connections = Vec::new();
        while let Some(channel) = &self.channel {
            if !poll_set.is_ready(channel) || connections.len() >= CONNECTIONS_PER_TURN {
                break;
            }
            match channel.accept() {
                Ok(Some(connection)) => connections.push(connection),
                Ok(None) => break,
                Err(Closed) => {
                    self.channel = None;
                    if self.needs_child() {
                        log::warn!("the XML-RPC server has ended; starting another");
                    }
                }
            }
        }
        connections
    }
}
