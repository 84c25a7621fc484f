//! The sockets of the `listen` key. lameduck keeps them open, so that clients queue during a restart.

use crate::config::{Listen, ServiceSpec};
use crate::sys::safe_path::{SafePath, is_kind};
use crate::sys::{reason, tcp, unix};
use crate::types::path_name;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

#[derive(Default)]
pub struct KeptSockets(BTreeMap<Listen, Kept>);

struct Kept {
    /// `None` once the shutdown has begun.
    fd: Option<OwnedFd>,
    file: Option<SafePath>,
}

impl Drop for Kept {
    fn drop(&mut self) {
        let is_socket = |it: &&SafePath| {
            it.status().ok().flatten().is_some_and(|it| is_kind(&it, libc::S_IFSOCK))
        };
        let _ = self.file.as_ref().filter(is_socket).map(SafePath::remove);
    }
}

impl KeptSockets {
    /// Binds those that are not open yet.
    pub fn open(&mut self, specs: &[ServiceSpec]) -> Result<(), String> {
        for (spec, address) in
            specs.iter().flat_map(|spec| spec.listen.iter().map(move |it| (spec, it)))
        {
            if !self.0.contains_key(address) {
                let kept = bind(address).map_err(|error| {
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
fn bind(address: &Listen) -> io::Result<Kept> {
    match address {
        Listen::Tcp(addresses) => {
            let listener = tcp::listen(addresses)?;
            listener.set_nonblocking(false)?;
            Ok(Kept { fd: Some(listener.into()), file: None })
        }
        Listen::Unix(path) => bind_path(path),
    }
}

fn bind_path(path: &Path) -> io::Result<Kept> {
    let file = SafePath::find(path, false)?;
    let is_socket = file.status()?.is_some_and(|it| is_kind(&it, libc::S_IFSOCK));
    if is_socket
        && unix::UnixSocket::connect(&nix::sys::socket::UnixAddr::new(path)?).err()
            == Some(nix::errno::Errno::ECONNREFUSED)
    {
        file.remove()?;
    }
    let listener = unix::for_all_users(|| std::os::unix::net::UnixListener::bind(path))?;
    Ok(Kept { fd: Some(listener.into()), file: Some(file) })
}
