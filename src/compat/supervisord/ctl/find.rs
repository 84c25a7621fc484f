//! Finds the server that the flags and the file mean.

use super::link::{Link, NEEDS_PASSWORD};
use crate::compat::supervisord::api::{Fault, Server};
use crate::compat::supervisord::file::ServerPlace;
use crate::compat::supervisord::pid_file::pid_in;
use crate::compat::supervisord::rpc::client::{self, Address, Client};
use crate::control::client::brief_status;
use crate::control::find::has_file;
use crate::control::status::Status;
use crate::sys::unix::{self, UnixSocket};
use crate::sys::{own_pid, reason, servers};
use crate::types::Pid;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Why there is no server to ask.
pub enum Absent {
    NoSuchFile(String),
    /// Something may be there, but does not answer.
    Refused(String),
    /// The mode of the socket shuts this user out.
    Denied(String),
    NeedsPassword,
}

impl Absent {
    pub fn message(&self) -> &str {
        match self {
            Self::NoSuchFile(why) | Self::Refused(why) | Self::Denied(why) => why,
            Self::NeedsPassword => NEEDS_PASSWORD,
        }
    }
}

/// What the flags and the file say of the server.
pub struct Wanted {
    /// The value of `-s`.
    pub url: Option<String>,
    /// The value of `-c`.
    pub file: Option<PathBuf>,
    pub place: ServerPlace,
}

impl Wanted {
    fn address(&self) -> Option<Address> {
        if let Some(url) = self.url.as_ref().or(self.place.url.as_ref()) {
            return Address::of_url(url);
        }
        if let Some(socket) = &self.place.socket {
            return Some(Address::Unix(socket.clone()));
        }
        let port = port_of(self.place.port.as_ref()?);
        Some(Address::Tcp(format!("localhost:{port}")))
    }

    fn pid_file(&self) -> &Path {
        self.place.pid_file.as_deref().unwrap_or("supervisord.pid".as_ref())
    }

    /// Whether `-s` names another server than the file does. Then there is no further search.
    fn has_foreign_url(&self) -> bool {
        let Some(url) = &self.url else {
            return false;
        };
        let is_url_of_file = self.place.url.as_ref() == Some(url);
        let is_port_of_file = self.place.port.as_deref().map(port_of) == Some(port_of(url));
        !is_url_of_file && !is_port_of_file
    }

    /// Whether the server runs the file of `-c`, or with no `-c` any file.
    fn is_of_file(&self, status: &Status) -> bool {
        match &self.file {
            Some(file) => has_file(status, file),
            None => !status.files.is_empty(),
        }
    }

    /// Whether a server that was not found by its socket is the one that `-c` means.
    fn accepts(&self, status: &Status) -> bool {
        let has_socket =
            self.place.socket.is_some() || matches!(self.address(), Some(Address::Unix(_)));
        // PID 1 may be a lameduck that only stands in for tini.
        if has_socket || self.place.pid_file.is_some() {
            self.is_of_file(status)
        } else {
            !status.files.is_empty()
        }
    }
}

fn port_of(address: &str) -> &str {
    address.trim_end_matches('/').rsplit(':').next().unwrap_or(address)
}

/// Finds the server by its socket or port, or else by its pidfile, as PID 1, or by a search.
///
/// Root and the server's own user need no password. If they give one, it must be right.
pub fn find(wanted: &Wanted) -> Result<Link, Absent> {
    let credentials = wanted.place.credentials();
    let has_credentials = credentials.is_some();
    let absent = match wanted.address() {
        Some(address) => {
            let server = if has_credentials { None } else { lameduck_behind(&address) };
            if let Some(server) = server {
                return Ok(Link::Control(server));
            }
            match connect(Client { address, credentials }) {
                Ok(client) => return Ok(Link::Http(client)),
                Err(absent) => absent,
            }
        }
        None => match &wanted.url {
            Some(url) => {
                Absent::Refused(format!("{url} is neither unix://PATH nor http://HOST:PORT"))
            }
            None => Absent::NoSuchFile(format!("{} no such file", wanted.pid_file().display())),
        },
    };

    let needs_password = matches!(absent, Absent::NeedsPassword);
    if wanted.has_foreign_url() || (needs_password && has_credentials) {
        return Err(absent);
    }
    match find_process(wanted) {
        Ok(Some(server)) => Ok(Link::Control(server)),
        Ok(None) => Err(absent),
        Err(why) => match absent {
            Absent::NeedsPassword | Absent::Denied(_) => Err(absent),
            Absent::NoSuchFile(_) | Absent::Refused(_) => Err(Absent::Refused(why)),
        },
    }
}

/// The process that listens on a Unix socket, if it takes this user's requests.
fn lameduck_behind(address: &Address) -> Option<Server> {
    let Address::Unix(path) = address else {
        return None;
    };
    let address = unix::address(path.as_os_str().as_encoded_bytes()).ok()?;
    let socket = UnixSocket::connect(&address).ok()?;
    let pid = socket.peer_pid().ok()?;
    // A peer outside this PID namespace has the pid 0.
    if pid <= Pid(0) || !may_be_lameduck(pid) {
        return None;
    }

    let server = Server::with_pid(pid);
    let answers = server.is_shutting_down().is_ok();
    if answers { Some(server) } else { None }
}

fn connect(client: Client) -> Result<Client, Absent> {
    let url = client.address.url();
    match client.call("system.methodSignature", &["system.multicall".into()]) {
        Ok(_) => Ok(client),
        Err(client::Error::Unauthorized) => Err(Absent::NeedsPassword),
        Err(client::Error::Io(error)) => Err(match error.kind() {
            ErrorKind::NotFound => Absent::NoSuchFile(format!("{url} no such file")),
            ErrorKind::ConnectionRefused => Absent::Refused(format!("{url} refused connection")),
            ErrorKind::PermissionDenied => Absent::Denied(format!("{url}: {}", reason(error))),
            _ => Absent::Refused(format!("{url}: {}", reason(error))),
        }),
        Err(other) => Err(Absent::Refused(format!("{url}: {}", Fault::from(other).text))),
    }
}

fn find_process(wanted: &Wanted) -> Result<Option<Server>, String> {
    for pid in [pid_in(wanted.pid_file()), Some(Pid::INIT)].into_iter().flatten() {
        if !may_be_lameduck(pid) {
            continue;
        }
        let server = Server::with_pid(pid);
        let status = server.status(Vec::new()).map_err(|fault| fault.text)?;
        if wanted.accepts(&status) {
            return Ok(Some(server));
        }
    }

    let mut pids: Vec<Pid> = servers::all().iter().map(|server| server.pid).collect();
    pids.retain(|&pid| brief_status(pid).is_some_and(|status| wanted.is_of_file(&status)));
    if pids.len() > 1 {
        let list = Vec::from_iter(pids.iter().map(Pid::to_string)).join(", ");
        return Err(format!("several servers are running, with pids {list}; give -c"));
    }
    Ok(pids.pop().map(Server::with_pid))
}

/// A pidfile may be stale. Without `/proc`, only asking can tell.
fn may_be_lameduck(pid: Pid) -> bool {
    pid != own_pid() && (!servers::can_see_processes() || servers::runs_lameduck(pid))
}
