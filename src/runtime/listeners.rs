//! Which listening sockets are whose, and the connections that they have accepted.

use crate::sys;
use crate::sys::{proc_fd, sockets};
use crate::types::process::Process;
use crate::types::socket::{Address, Socket};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Docker's resolver, which listens in every container of a user-defined network.
const DOCKER_DNS: u128 = 0x7f00_000b;

/// The listeners of the network namespace, for one scan. They are read only once a socket is met.
#[derive(Default)]
pub struct Listeners {
    all: Option<Vec<Socket>>,
    /// The inodes of those that some process is known to hold.
    claimed: Vec<u64>,
}

impl Listeners {
    fn all(&mut self) -> &[Socket] {
        self.all.get_or_insert_with(|| {
            let mut all = Vec::new();
            sockets::tcp(true, &mut |socket| all.push(socket));
            sockets::unix(true, &mut |socket| all.push(socket));
            all
        })
    }

    /// The listeners among a process's sockets. A busy server has thousands, so the reading ends
    /// once there is no listener left to find.
    pub fn among(&mut self, inodes: &mut dyn Iterator<Item = u64>) -> Vec<Address> {
        let mut found: Vec<Address> = Vec::new();
        for inode in inodes {
            if let Some(listener) = self.all().iter().find(|socket| socket.inode == inode) {
                found.push(listener.address.clone());
                self.claimed
                    .extend((!self.claimed.contains(&inode)).then_some(inode));
            }
            if found.len() >= self.all().len() {
                break;
            }
        }
        found
    }

    /// Those that no process is known to hold, for one whose descriptors cannot be read.
    pub fn unclaimed(&mut self) -> Vec<Address> {
        self.among(&mut proc_fd::sockets(sys::own_pid()));
        let claimed = std::mem::take(&mut self.claimed);
        let is_free =
            |socket: &&Socket| !claimed.contains(&socket.inode) && !is_foreign(&socket.address);
        let free = self.all().iter().filter(is_free);
        free.map(|socket| socket.address.clone()).collect()
    }
}

/// Containers can share a network, and still have files of their own.
fn is_foreign(address: &Address) -> bool {
    match address {
        Address::Tcp { ip, .. } => *ip == DOCKER_DNS,
        Address::Unix(name) => {
            name.starts_with(b"/") && !Path::new(OsStr::from_bytes(name)).exists()
        }
    }
}

/// Every port that is listened on but lameduck's own, for when nobody's can be told apart.
pub fn all_ports(but: Option<u16>) -> Vec<u16> {
    let mut ports = Vec::new();
    sockets::tcp(true, &mut |it| {
        ports.extend(it.address.port().filter(|&port| Some(port) != but))
    });
    ports
}

/// The connections to the listeners of `processes`, and those to `ports` with their listeners.
/// `None` if the kernel will not tell.
pub fn connections(processes: &[Process], ports: &[u16]) -> Option<Vec<Socket>> {
    let mut wanted: Vec<Address> = ports
        .iter()
        .map(|&port| Address::Tcp { ip: 0, port })
        .collect();
    for address in processes.iter().flat_map(|it| &it.details.listeners) {
        if !wanted.contains(address) {
            wanted.push(address.clone());
        }
    }
    let mut found = Vec::new();
    let keep = &mut |socket: Socket| {
        if wanted.iter().any(|address| address.covers(&socket.address)) {
            found.push(socket);
        }
    };
    if wanted.iter().any(|address| address.port().is_none()) {
        sockets::unix(false, keep)?;
    }
    if !ports.is_empty() {
        sockets::tcp(true, keep)?;
    }
    // Last, so that a signal can follow the finding of an idle instant at once.
    if wanted.iter().any(|address| address.port().is_some()) {
        sockets::tcp(false, keep)?;
    }
    Some(found)
}
