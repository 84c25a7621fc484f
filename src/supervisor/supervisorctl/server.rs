//! Finding the running lameduck, and asking it.

use super::program::{self, Program};
use crate::config::ServerPlace;
use crate::control::client;
use crate::control::protocol::{Processes, Query, Request};
use crate::control::reply::Reply;
use crate::control::status::Status;
use crate::output::replies;
use crate::sys::unix::{self, UnixSocket};
use crate::sys::{files, servers};
use crate::types::Pid;
use nix::errno::Errno;
use std::path::{Path, PathBuf};

pub const UNEXPECTED: &str = "the server has answered another question";

#[derive(Clone, Copy)]
pub struct Server(pub Pid);

/// Why there is none to ask.
pub struct Absent {
    pub why: String,
    /// Something is there, but does not answer.
    pub has_refused: bool,
}

/// What the flags and the file say of the server.
pub struct Wanted {
    /// Of `-s`.
    pub url: Option<String>,
    /// Of `-c`.
    pub file: Option<PathBuf>,
    pub place: ServerPlace,
}

impl Wanted {
    fn socket(&self) -> Option<PathBuf> {
        let of_url =
            self.url.as_ref().or(self.place.url.as_ref()).and_then(|it| it.strip_prefix("unix://"));
        of_url.map(PathBuf::from).or(self.place.socket.clone())
    }

    /// No other server may be taken for one that `-s` names.
    fn has_foreign_url(&self) -> bool {
        let port =
            |address: &str| address.trim_end_matches('/').rsplit(':').next().map(String::from);
        let is_of_file = |url: &&String| {
            Some(*url) == self.place.url.as_ref()
                || port(url) == self.place.port.as_deref().and_then(port)
        };
        self.url.as_ref().is_some_and(|it| !is_of_file(&it))
    }

    /// Whether the server runs the file of `-c`, or with no `-c` any file.
    fn is_of_file(&self, status: &Status) -> bool {
        let wanted = self.file.as_ref().map(|file| file.canonicalize().ok());
        let is_wanted =
            |file: &Path| wanted.as_ref().is_none_or(|wanted| *wanted == file.canonicalize().ok());
        status.files.iter().any(|file| is_wanted(file.as_ref()))
    }

    /// Whether a server that was not found by its socket is the one that `-c` means.
    fn accepts(&self, status: &Status) -> bool {
        let names_server = self.socket().is_some() || self.place.pid_file.is_some();
        // PID 1 may be a lameduck that only stands in for tini.
        if names_server { self.is_of_file(status) } else { !status.files.is_empty() }
    }
}

impl Server {
    /// By its socket, or else its pidfile, or else as PID 1, or else by a search. Also returns its programs.
    pub fn find(wanted: &Wanted) -> Result<(Self, Vec<Program>), Absent> {
        let refused = |why: String| Absent { why, has_refused: true };
        if let Some(url) =
            wanted.url.as_ref().filter(|it| !it.starts_with("unix://") && wanted.has_foreign_url())
        {
            return Err(refused(format!("{url} refused connection")));
        }
        let socket = wanted.socket();
        let connected = socket.as_ref().map(|it| {
            UnixSocket::connect(&unix::address(it.as_os_str().as_encoded_bytes())?)?.peer_pid()
        });
        if let Some(server) = connected.and_then(Result::ok).filter(|it| it.0 > 0).map(Self) {
            return Ok((server, server.programs().map_err(refused)?));
        }
        let pid_file = wanted.place.pid_file.as_deref().unwrap_or("supervisord.pid".as_ref());
        let others =
            pid_in(pid_file).into_iter().chain([Pid::INIT]).filter(|_| !wanted.has_foreign_url());
        for server in others.filter(|&it| may_be_lameduck(it)).map(Self) {
            let status = server.status().map_err(refused)?;
            if wanted.accepts(&status) {
                return Ok((server, program::programs(status)));
            }
        }
        if !wanted.has_foreign_url()
            && let Some(found) = Self::search(wanted)?
        {
            return Ok(found);
        }
        let place =
            socket.map_or(pid_file.display().to_string(), |it| format!("unix://{}", it.display()));
        Err(match connected {
            None | Some(Err(Errno::ENOENT)) => {
                Absent { why: format!("{place} no such file"), has_refused: false }
            }
            Some(Err(Errno::EACCES)) => {
                refused(format!("{place} takes requests only from root and from its own user"))
            }
            Some(_) => refused(format!("{place} refused connection")),
        })
    }

    /// Among all that are running. It takes none if several would do.
    fn search(wanted: &Wanted) -> Result<Option<(Self, Vec<Program>)>, Absent> {
        let mut found = Vec::new();
        for server in servers::all() {
            if let Some(status) = client::brief_status(server.pid)
                && wanted.is_of_file(&status)
            {
                found.push((Self(server.pid), program::programs(status)));
            }
        }
        if found.len() > 1 {
            let pids = Vec::from_iter(found.iter().map(|(Self(pid), _)| pid.to_string()));
            let why =
                format!("several servers are running, with pids {}; give -c", pids.join(", "));
            return Err(Absent { why, has_refused: true });
        }
        Ok(found.pop())
    }

    fn status(self) -> Result<Status, String> {
        match self
            .ask(Request::Query(Query::Status { names: Vec::new(), processes: Processes::No }))?
        {
            Reply::Status(status) => Ok(status),
            _ => Err(UNEXPECTED.into()),
        }
    }

    pub fn programs(self) -> Result<Vec<Program>, String> {
        self.status().map(program::programs)
    }

    /// An order that has failed for only some services is no error, since its reply names them.
    pub fn ask(self, request: Request) -> Result<Reply, String> {
        match client::send(self.0, &request)? {
            Reply::Refused(refusal) => Err(replies::refusal(&refusal).join("; ")),
            reply => Ok(reply),
        }
    }
}

fn pid_in(file: &Path) -> Option<Pid> {
    crate::config::values::pid(&files::read_start(file, 32).ok().filter(|_| file.is_file())?).ok()
}

/// A pidfile may be stale. Without `/proc`, only asking can tell.
fn may_be_lameduck(pid: Pid) -> bool {
    !servers::can_see_processes() || servers::runs_lameduck(pid)
}
