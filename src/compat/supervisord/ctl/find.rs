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
    /// By the mode of its socket.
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
    /// Of `-s`.
    pub url: Option<String>,
    /// Of `-c`.
    pub file: Option<PathBuf>,
    pub place: ServerPlace,
}

impl Wanted {
    fn address(&self) -> Option<Address> {
        let on_loopback =
            || Some(Address::Tcp(format!("localhost:{}", port_of(self.place.port.as_ref()?))));
        match self.url.as_ref().or(self.place.url.as_ref()) {
            Some(url) => Address::of_url(url),
            None => self.place.socket.clone().map(Address::Unix).or_else(on_loopback),
        }
    }

    fn pid_file(&self) -> &Path {
        self.place.pid_file.as_deref().unwrap_or("supervisord.pid".as_ref())
    }

    /// No other server may be taken for one that `-s` names.
    fn has_foreign_url(&self) -> bool {
        self.url.as_ref().is_some_and(|url| {
            self.place.url.as_ref() != Some(url)
                && self.place.port.as_deref().map(port_of) != Some(port_of(url))
        })
    }

    /// Whether the server runs the file of `-c`, or with no `-c` any file.
    fn is_of_file(&self, status: &Status) -> bool {
        self.file.as_ref().map_or(!status.files.is_empty(), |file| has_file(status, file))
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

/// By its socket or port, or else its pidfile, or else as PID 1, or else by a search.
///
/// Root and the server's own user need no password. One that is given must be right, for them too.
pub fn find(wanted: &Wanted) -> Result<Link, Absent> {
    let credentials = wanted.place.credentials();
    let has_credentials = credentials.is_some();
    let absent = match wanted.address() {
        Some(address) => {
            if !has_credentials && let Some(server) = lameduck_behind(&address) {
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
        Err(why) if !needs_password && !matches!(absent, Absent::Denied(_)) => {
            Err(Absent::Refused(why))
        }
        Ok(None) | Err(_) => Err(absent),
    }
}

/// The process that listens on a Unix socket, if it takes this user's requests.
fn lameduck_behind(address: &Address) -> Option<Server> {
    let Address::Unix(path) = address else {
        return None;
    };
    let socket =
        UnixSocket::connect(&unix::address(path.as_os_str().as_encoded_bytes()).ok()?).ok()?;
    let pid = socket.peer_pid().ok()?;
    let server = Server::with_pid(pid);
    (pid.0 > 0 && may_be_lameduck(pid) && server.is_shutting_down().is_ok()).then_some(server)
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
    let likely = pid_in(wanted.pid_file()).into_iter().chain([Pid::INIT]);
    for server in likely.filter(|&pid| may_be_lameduck(pid)).map(Server::with_pid) {
        if wanted.accepts(&server.status(Vec::new()).map_err(|fault| fault.text)?) {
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
