//! Which process has which listening socket, and the connections that those have accepted.

use super::memory::{MemoryBudget, PER_SOCKET};
use crate::sys::sockets::{self, Which};
use crate::sys::{self, proc_fd};
use crate::types::{Address, Process, Socket};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Docker's resolver, which listens in every container of a user-defined network.
const DOCKER_DNS: u128 = 0x7f00_000b;

/// The listeners of the network namespace, for one scan. They are read when the first socket is met.
#[derive(Default)]
pub struct Listeners {
    by_inode: Option<HashMap<u64, Address>>,
    /// The inodes of those that some process is known to have open.
    claimed: HashSet<u64>,
}

fn read_listeners(memory: &mut MemoryBudget) -> HashMap<u64, Address> {
    let mut all = HashMap::new();
    let mut add =
        |it: Socket| all.extend(memory.charge(PER_SOCKET).then_some((it.inode, it.address)));
    sockets::tcp(Which::Listeners, &mut add);
    sockets::unix(Which::Listeners, &mut add);
    all
}

impl Listeners {
    /// The listeners among a process's sockets. A busy server has thousands of sockets, so the
    /// reading ends once there is no listener left to find.
    pub fn among(
        &mut self,
        inodes: impl Iterator<Item = u64>,
        memory: &mut MemoryBudget,
    ) -> Vec<Address> {
        let mut found = Vec::new();
        for inode in inodes {
            let all = self.by_inode.get_or_insert_with(|| read_listeners(memory));
            if let Some(address) = all.get(&inode).filter(|_| memory.charge(PER_SOCKET)) {
                found.push(address.clone());
                self.claimed.insert(inode);
            }
            if found.len() >= all.len() {
                break;
            }
        }
        found
    }

    /// Those that no process is known to have open.
    pub fn unclaimed(&mut self, memory: &mut MemoryBudget) -> Vec<Address> {
        self.among(proc_fd::sockets(sys::own_pid()), memory);
        let all = self.by_inode.get_or_insert_with(|| read_listeners(memory)).iter();
        let free =
            all.filter(|(inode, address)| !self.claimed.contains(inode) && !is_foreign(address));
        free.map(|it| it.1.clone()).collect()
    }
}

/// Containers can share a network namespace, and then see each other's Unix sockets listed.
fn is_foreign(address: &Address) -> bool {
    match address {
        Address::Tcp { ip, .. } => *ip == DOCKER_DNS,
        Address::Unix(name) => {
            name.starts_with(b"/") && !Path::new(OsStr::from_bytes(name)).exists()
        }
    }
}

/// Every port that anything listens on.
pub fn all_ports() -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    sockets::tcp(Which::Listeners, |it| ports.extend(it.address.port()));
    ports
}

/// The connections to the listeners of `processes`, and every socket on `ports`. `None` if the
/// kernel does not list them, or they do not fit in memory.
pub fn connections(
    processes: &[Process],
    ports: &[u16],
    memory: &mut MemoryBudget,
) -> Option<Vec<Socket>> {
    let of_ports = ports.iter().map(|&port| Address::Tcp { ip: 0, port });
    let of_processes = processes.iter().flat_map(|it| it.details.listeners.clone());
    let wanted: BTreeSet<Address> = of_ports.chain(of_processes).collect();
    let mut found = Vec::new();
    let mut keep = |socket: Socket| {
        if wanted.iter().any(|it| it.covers(&socket.address)) && memory.charge(PER_SOCKET) {
            found.push(socket);
        }
    };
    if wanted.iter().any(|address| address.port().is_none()) {
        sockets::unix(Which::Connections, &mut keep)?;
    }
    if !ports.is_empty() {
        sockets::tcp(Which::Listeners, &mut keep)?;
    }
    // Last, so that the signal follows as closely as possible on finding no request in flight.
    if wanted.iter().any(|address| address.port().is_some()) {
        sockets::tcp(Which::Connections, &mut keep)?;
    }
    (!memory.is_exhausted()).then_some(found)
}
