//! Finding the running lameduck, and asking it.

use crate::config::Settings;
use crate::control::client;
use crate::control::programs::Program;
use crate::control::protocol::{ControlRequest, Order};
use crate::sys::files;
use crate::sys::unix::{self, UnixSocket};
use crate::types::Pid;
use nix::errno::Errno;
use serde::de::DeserializeOwned;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub struct Server(pub Pid);

/// Why there is none to ask.
pub struct Absent {
    pub why: String,
    /// Something is there, but does not answer.
    pub has_refused: bool,
}

impl Server {
    /// By its socket, or else its pidfile, or else as PID 1. Also returns its programs.
    pub fn find(
        url: Option<&str>,
        settings: Option<&Settings>,
    ) -> Result<(Self, Vec<Program>), Absent> {
        let of_url = url
            .or(settings.and_then(|it| it.server_url.as_deref()))
            .and_then(|it| it.strip_prefix("unix://"));
        let socket = of_url.map(PathBuf::from).or(settings.and_then(|it| it.socket.clone()));
        let connected = socket.as_ref().map(|it| {
            UnixSocket::connect(&unix::address(it.as_os_str().as_encoded_bytes())?)?.peer_pid()
        });
        let pid_file =
            settings.and_then(|it| it.pid_file.as_deref()).unwrap_or("supervisord.pid".as_ref());
        let named = connected
            .and_then(Result::ok)
            .filter(|it| it.0 > 0)
            .or_else(|| pid_in(pid_file).filter(|&it| may_be_lameduck(it)));
        let refused = |why: String| Absent { why, has_refused: true };
        if let Some(server) = named.or(Some(Pid::INIT).filter(|&it| may_be_lameduck(it))).map(Self)
        {
            let programs: Vec<Program> = server.query(Order::Programs).map_err(refused)?;
            // PID 1 may be a lameduck that only stands in for tini.
            if named.is_some() || !programs.is_empty() {
                return Ok((server, programs));
            }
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

    /// An order that has failed for only some services is no error, since its reply names them.
    pub fn query<T: DeserializeOwned>(self, order: Order) -> Result<T, String> {
        let reply = client::send(self.0, &ControlRequest { order, as_json: true });
        serde_json::from_str(&reply.output).map_err(|_| reply.errors.join("; "))
    }
}

fn pid_in(file: &Path) -> Option<Pid> {
    crate::config::values::pid(&files::read_start(file, 32).ok().filter(|_| file.is_file())?).ok()
}

/// A pidfile may be stale. Without `/proc`, only asking can tell.
fn may_be_lameduck(pid: Pid) -> bool {
    let program = |pid: &str| {
        std::fs::metadata(format!("/proc/{pid}/exe")).map(|it| (it.dev(), it.ino())).ok()
    };
    let own = program("self");
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    own.is_none()
        || own == program(&pid.to_string())
        || ["supervisord", "lameduck"].contains(&name.trim())
}
