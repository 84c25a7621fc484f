//! The sockets of the `listen` key. lameduck keeps them open, so that clients queue during a restart.

use crate::config::{Listen, ServiceSpec};
use crate::engine::{Intent, Service, ServiceSet};
use crate::sys::socket_file::SocketFile;
use crate::sys::{reason, tcp, users};
use crate::types::{User, path_name};
use nix::unistd::{getegid, geteuid};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

const DEFAULT_MODE: u32 = 0o666;

#[derive(Default)]
pub struct KeptSockets {
    kept: BTreeMap<Listen, Kept>,
    is_shutting_down: bool,
}

struct Kept {
    /// `None` once the shutdown has begun.
    fd: Option<OwnedFd>,
    path: Option<KeptPath>,
}

struct KeptPath {
    file: SocketFile,
    access: Access,
}

/// Who may connect to a path.
#[derive(Clone, PartialEq)]
struct Access {
    mode: u32,
    owner: Option<User>,
}

impl Access {
    fn of(spec: &ServiceSpec) -> Self {
        Self { mode: spec.listen_mode.unwrap_or(DEFAULT_MODE), owner: spec.listen_owner.clone() }
    }

    fn set_owner_of(&self, file: &SocketFile) -> io::Result<()> {
        let Some(owner) = &self.owner else {
            return Ok(());
        };
        let account = users::find(owner).map_err(io::Error::other)?;
        file.set_owner(account.uid, account.gid)
    }
}

pub fn cannot_listen(address: &Listen, error: io::Error) -> String {
    format!("cannot listen on {}: {}", place(address), reason(error))
}

fn place(address: &Listen) -> String {
    match address {
        Listen::Tcp(_) => format!("port {}", address.port().unwrap_or_default()),
        Listen::Unix(path) => path_name(path),
    }
}

/// Whether lameduck keeps sockets for the service. A service that a reload has not got running gets
/// none, so that it cannot hold the port of a service that comes back.
fn has_sockets(service: &Service) -> bool {
    !service.spec().listen.is_empty()
        && (service.intent() != Intent::Deferred || service.state().is_active())
}

/// Each socket that is wanted, and the first service that wants it.
fn wanted(services: &ServiceSet) -> BTreeMap<&Listen, &ServiceSpec> {
    let mut wanted = BTreeMap::new();
    for (_, service) in services.iter().filter(|(_, service)| has_sockets(service)) {
        for address in &service.spec().listen {
            wanted.entry(address).or_insert(&**service.spec());
        }
    }
    wanted
}

impl KeptSockets {
    /// Closes, binds and changes sockets until they match the services' `listen` keys. Returns the
    /// first error.
    pub fn reconcile(&mut self, services: &ServiceSet) -> Result<(), String> {
        if self.is_shutting_down {
            return Ok(());
        }
        let wanted = wanted(services);
        self.kept.retain(|address, _| wanted.contains_key(address));
        let mut result = Ok(());
        for (address, spec) in wanted {
            let Err(error) = self.keep(address, Access::of(spec)) else {
                continue;
            };
            if result.is_ok() {
                result = Err(format!(
                    "cannot listen on {} for {}: {}",
                    place(address),
                    spec.title(),
                    reason(error)
                ));
            }
        }
        result
    }

    /// Runs before each start, since a path may have been deleted, or a port may only now be free.
    pub fn prepare_for(&mut self, spec: &ServiceSpec, services: &ServiceSet) -> Result<(), String> {
        for address in &spec.listen {
            if !self.has(address) {
                self.free_port_for(address, services);
            }
            let is_user =
                |other: &&Service| has_sockets(other) && other.spec().listen.contains(address);
            let first_user = services.iter().map(|(_, service)| service).find(is_user);
            let access = Access::of(first_user.map_or(spec, |service| service.spec()));
            self.keep(address, access).map_err(|error| cannot_listen(address, error))?;
        }
        Ok(())
    }

    /// Closes the sockets on the same port that only services which are down still name.
    fn free_port_for(&mut self, address: &Listen, services: &ServiceSet) {
        let is_in_use = |other: &Listen| {
            services.iter().any(|(_, service)| {
                service.state().has_process() && service.spec().listen.contains(other)
            })
        };
        self.kept.retain(|other, _| !other.overlaps(address) || is_in_use(other));
    }

    fn keep(&mut self, address: &Listen, access: Access) -> io::Result<()> {
        if let Some(kept) = self.kept.get_mut(address) {
            let is_usable = match (address, &mut kept.path) {
                (Listen::Unix(path), Some(kept)) => kept.update(path, &access),
                _ => true,
            };
            if is_usable {
                return Ok(());
            }
            self.kept.remove(address);
        }
        self.kept.insert(address.clone(), bind(address, access)?);
        Ok(())
    }

    fn has(&self, address: &Listen) -> bool {
        self.kept.contains_key(address)
    }

    /// Whether a kept socket is at `path`, however that is spelt.
    pub fn has_file_at(&self, path: &Path) -> bool {
        self.kept.values().filter_map(|kept| kept.path.as_ref()).any(|kept| kept.file.is_at(path))
    }

    pub fn has_port_of(&self, address: &Listen) -> bool {
        self.has(address) || self.kept.keys().any(|other| other.overlaps(address))
    }

    /// Nothing starts again, so a client is better refused than queued once the server has gone.
    pub fn on_shutdown(&mut self) {
        if !self.is_shutting_down {
            self.is_shutting_down = true;
            for kept in self.kept.values_mut() {
                kept.fd = None;
            }
        }
    }

    pub fn of(&self, spec: &ServiceSpec) -> Vec<BorrowedFd<'_>> {
        spec.listen.iter().filter_map(|address| self.kept.get(address)?.fd()).collect()
    }

    pub fn inodes(&self) -> Vec<u64> {
        let sockets = self.kept.values().filter_map(Kept::fd);
        let statuses = sockets.filter_map(|socket| nix::sys::stat::fstat(socket).ok());
        statuses.map(|status| status.st_ino).collect()
    }
}

impl Kept {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.fd.as_ref().map(AsFd::as_fd)
    }
}

impl KeptPath {
    /// Changes the socket in place, which keeps its queue. Returns false if it has to be made anew.
    fn update(&mut self, path: &Path, access: &Access) -> bool {
        if !self.file.is_at(path) {
            return false;
        }
        if self.access == *access {
            return true;
        }
        let was_owned = self.access.owner.is_some();
        self.access = access.clone();
        let chowned = if was_owned && access.owner.is_none() {
            self.file.set_owner(geteuid().as_raw(), getegid().as_raw())
        } else {
            access.set_owner_of(&self.file)
        };
        chowned.is_ok() && self.file.set_mode(access.mode).is_ok()
    }
}

/// As under systemd, the sockets block.
fn bind(address: &Listen, access: Access) -> io::Result<Kept> {
    match address {
        Listen::Tcp(addresses) => {
            let listener = tcp::listen(addresses)?;
            listener.set_nonblocking(false)?;
            Ok(Kept { fd: Some(listener.into()), path: None })
        }
        Listen::Unix(path) => {
            let (listener, file) = SocketFile::bind(path, access.mode)?;
            access.set_owner_of(&file)?;
            Ok(Kept { fd: Some(listener.into()), path: Some(KeptPath { file, access }) })
        }
    }
}
