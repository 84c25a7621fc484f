//! The sockets of the `listen` key. lameduck keeps them open, so that clients queue during a restart.

use crate::config::{Listen, ServiceSpec};
use crate::sys::safe_path::{SafePath, is_kind};
use crate::sys::{reason, tcp, unix, users};
use crate::types::path_name;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;

#[derive(Default)]
pub struct KeptSockets(BTreeMap<Listen, Kept>);

struct Kept {
    /// `None` once the shutdown has begun.
    fd: Option<OwnedFd>,
    _file: Option<SocketFile>,
}

/// It is removed when this is dropped.
pub struct SocketFile(SafePath);

impl SocketFile {
    /// It replaces a stale socket.
    pub fn bind(path: &Path, mode: u32) -> io::Result<(UnixListener, Self)> {
        let file = SafePath::find(path, false)?;
        if holds_socket(&file)
            && unix::UnixSocket::connect(&nix::sys::socket::UnixAddr::new(path)?).err()
                == Some(nix::errno::Errno::ECONNREFUSED)
        {
            file.remove()?;
        }
        Ok((unix::with_mode(mode, || UnixListener::bind(path))?, Self(file)))
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = holds_socket(&self.0).then(|| self.0.remove());
    }
}

fn holds_socket(file: &SafePath) -> bool {
    file.status().ok().flatten().is_some_and(|it| is_kind(&it, libc::S_IFSOCK))
}

impl KeptSockets {
    /// Binds those that are not open yet.
    pub fn open(&mut self, specs: &[ServiceSpec]) -> Result<(), String> {
        for (spec, address) in
            specs.iter().flat_map(|spec| spec.listen.iter().map(move |it| (spec, it)))
        {
            if !self.0.contains_key(address) {
                let kept = bind(address, spec).map_err(|error| {
                    let place = match address {
                        Listen::Tcp(addresses) => {
                            format!("port {}", addresses.first().map_or(0, |it| it.port()))
                        }
                        Listen::Unix(path) => path_name(path),
                    };
                    format!("cannot listen on {place} for {}: {}", spec.title(), reason(error))
                })?;
                self.0.insert(address.clone(), kept);
            }
        }
        Ok(())
    }

    pub fn close_unused<'a>(&mut self, specs: impl Iterator<Item = &'a ServiceSpec>) {
        let used: BTreeSet<&Listen> = specs.flat_map(|it| &it.listen).collect();
        self.0.retain(|address, _| used.contains(address));
    }

    /// Nothing starts again, so a client is better refused than queued once the server has gone.
    pub fn on_shutdown(&mut self) {
        self.0.values_mut().for_each(|it| it.fd = None);
    }

    pub fn of(&self, spec: &ServiceSpec) -> Vec<BorrowedFd<'_>> {
        spec.listen.iter().filter_map(|it| Some(self.0.get(it)?.fd.as_ref()?.as_fd())).collect()
    }

    pub fn inodes(&self) -> Vec<u64> {
        let statuses = self.0.values().filter_map(|it| nix::sys::stat::fstat(it.fd.as_ref()?).ok());
        statuses.map(|it| it.st_ino).collect()
    }
}

/// As under systemd, the sockets block.
fn bind(address: &Listen, spec: &ServiceSpec) -> io::Result<Kept> {
    match address {
        Listen::Tcp(addresses) => {
            let listener = tcp::listen(addresses)?;
            listener.set_nonblocking(false)?;
            Ok(Kept { fd: Some(listener.into()), _file: None })
        }
        Listen::Unix(path) => {
            let owner = spec
                .listen_owner
                .as_ref()
                .map(users::find)
                .transpose()
                .map_err(io::Error::other)?;
            let (listener, file) = SocketFile::bind(path, spec.listen_mode.unwrap_or(0o666))?;
            owner.map(|it| file.0.set_owner(it.uid, it.gid)).transpose()?;
            Ok(Kept { fd: Some(listener.into()), _file: Some(file) })
        }
    }
}
