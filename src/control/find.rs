//! Finds the running lameduck that a client means.

use super::client;
use super::status::Status;
use crate::sys::servers::{self, Server};
use crate::types::{Pid, path_name, printable, shorten};
use std::fmt;
use std::path::{Path, PathBuf};

const MAX_COMMAND_LINE: usize = 100;
const WHOSE: &str = "as you or as root; for another user's, give --pid";

#[derive(Debug)]
pub enum NotFound {
    NoServer,
    NoServerWith(Vec<PathBuf>),
    OfOtherUser(Pid),
    Several(Vec<Server>),
}

/// With `files`, only a server that was given all of those counts.
pub fn server(files: &[PathBuf]) -> Result<Pid, NotFound> {
    if !servers::can_see_processes() {
        let is_meant = files.is_empty() || has_files(Pid::INIT, files);
        return if is_meant { Ok(Pid::INIT) } else { Err(NotFound::NoServerWith(files.into())) };
    }
    if files.is_empty() && servers::is_pid_1_a_server() {
        return Ok(Pid::INIT);
    }

    let mut found = servers::all();
    if !files.is_empty() {
        found.retain(|server| has_files(server.pid, files));
    }
    // Root's server would refuse another user, so it must not hide that user's own server.
    let own_uid = nix::unistd::geteuid().as_raw();
    if found.iter().any(|server| server.uid == own_uid) {
        found.retain(|server| server.uid == own_uid);
    }

    match found.as_slice() {
        [] if files.is_empty() => Err(NotFound::NoServer),
        [] => Err(NotFound::NoServerWith(files.into())),
        [only] if only.uid != own_uid => Err(NotFound::OfOtherUser(only.pid)),
        [only] => Ok(only.pid),
        _ => Err(NotFound::Several(found)),
    }
}

fn has_files(pid: Pid, wanted: &[PathBuf]) -> bool {
    let Some(status) = client::brief_status(pid) else {
        return false;
    };
    wanted.iter().all(|file| has_file(&status, file))
}

/// Whether the server was given `file`, however its path is spelt.
pub fn has_file(status: &Status, file: &Path) -> bool {
    let Some(file) = resolve(file) else {
        return false;
    };
    status.files.iter().filter_map(|given| resolve(given.as_ref())).any(|given| given == file)
}

fn resolve(path: &Path) -> Option<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(path)).ok()
}

impl fmt::Display for NotFound {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoServer => write!(out, "no lameduck is running here {WHOSE}"),
            Self::NoServerWith(files) => {
                let names = Vec::from_iter(files.iter().map(|file| path_name(file)));
                write!(out, "no lameduck is running with {} {WHOSE}", names.join(" and "))
            }
            Self::OfOtherUser(pid) => {
                out.write_str(&client::refuses_other_users(&format!("pid {pid}")))
            }
            Self::Several(servers) => {
                let list = Vec::from_iter(servers.iter().map(describe)).join(", ");
                write!(out, "several are running, so give --pid or --config: {list}")
            }
        }
    }
}

fn describe(server: &Server) -> String {
    let mut line = printable(&servers::command_line(server.pid));
    shorten(&mut line, MAX_COMMAND_LINE);
    format!("pid {} ({line})", server.pid)
}
