//! Which process has which listening socket. In this file, a "listener" is always such a socket.

use super::memory::{MemoryBudget, PER_SOCKET};
use crate::sys::sockets::{self, Which};
use crate::sys::{self, proc_fd};
use crate::types::{Address, Identity, Pid, Process, Socket};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Docker's resolver, which listens in every container of a user-defined network.
const DOCKER_DNS: u128 = 0x7f00_000b;

/// Who else has a listener on a process's address.
#[derive(Clone, Copy)]
pub enum SharedWith {
    /// lameduck keeps the socket, for replicas or a next run.
    Lameduck,
    /// A process outside the scan has bound the port too, with SO_REUSEPORT.
    Stranger,
}

/// The listeners of the network namespace, for one scan. They are read when the first socket is met.
#[derive(Default)]
pub struct Listeners {
    table: Option<Table>,
    /// The inodes of the listeners that some process is known to have open.
    claimed: HashSet<u64>,
    /// The descriptors of the last process that had every listener.
    usual_fds: Vec<RawFd>,
}

struct Table {
    by_inode: HashMap<u64, Address>,
    /// How many of the listeners a process in the container can have.
    local_count: usize,
}

/// The listeners among some of a process's sockets.
#[derive(Default)]
struct Matches {
    addresses: Vec<Address>,
    fds: Vec<RawFd>,
    /// The process has every listener, so its other sockets need no reading.
    is_complete: bool,
}

impl Table {
    fn read(memory: &mut MemoryBudget) -> Self {
        let mut by_inode = HashMap::new();
        let mut add = |socket: Socket| {
            if memory.charge(PER_SOCKET) {
                by_inode.insert(socket.inode, socket.address);
            }
        };
        sockets::tcp(Which::Listeners, &mut add);
        sockets::unix(Which::Listeners, &mut add);
        let local_count = by_inode.values().filter(|address| !is_docker_dns(address)).count();
        Self { by_inode, local_count }
    }
}

impl Listeners {
    /// Reads the listeners now, unless that has been done.
    pub fn read(&mut self, memory: &mut MemoryBudget) {
        self.table.get_or_insert_with(|| Table::read(memory));
    }

    /// The listeners that `pid` has open, lowest descriptor first.
    pub fn of_process(&mut self, pid: Pid, memory: &mut MemoryBudget) -> Vec<Address> {
        if self.table.as_ref().is_some_and(|table| table.by_inode.is_empty()) {
            return Vec::new();
        }
        // A worker has its parent's listeners under the same numbers, which spares the listing.
        let usual = std::mem::take(&mut self.usual_fds);
        let at_usual_fds = usual.into_iter().filter_map(|fd| proc_fd::socket(pid, fd));
        let mut found = self.among(at_usual_fds, memory);
        if !found.is_complete {
            found = self.among(proc_fd::sockets(pid), memory);
        }
        if found.is_complete {
            self.usual_fds = found.fds;
        }
        found.addresses
    }

    /// A busy server has thousands of sockets, so the reading ends once every listener is found.
    fn among(
        &mut self,
        sockets: impl Iterator<Item = proc_fd::OpenSocket>,
        memory: &mut MemoryBudget,
    ) -> Matches {
        let mut found = Matches::default();
        let mut local_inodes = HashSet::new();
        for socket in sockets {
            let table = self.table.get_or_insert_with(|| Table::read(memory));
            if let Some(address) = table.by_inode.get(&socket.inode)
                && memory.charge(PER_SOCKET)
            {
                found.addresses.push(address.clone());
                found.fds.push(socket.fd);
                self.claimed.insert(socket.inode);
                if !is_docker_dns(address) {
                    local_inodes.insert(socket.inode);
                }
            }
            if local_inodes.len() >= table.local_count {
                found.is_complete = true;
                break;
            }
        }
        found
    }

    fn all(&self) -> impl Iterator<Item = (&u64, &Address)> {
        self.table.iter().flat_map(|table| &table.by_inode)
    }

    /// Whether anything in the network namespace would accept a connection to `local`.
    pub fn covers(&self, local: &Address) -> bool {
        self.all().any(|(_, address)| address.covers(local))
    }

    /// The addresses of `processes` on which others accept connections too. `kept` has the inodes
    /// of the listeners that lameduck keeps open.
    pub fn shared(&self, processes: &[Process], kept: &[u64]) -> BTreeMap<Address, SharedWith> {
        let mut shared: BTreeMap<&Address, SharedWith> = BTreeMap::new();
        for (inode, address) in self.all() {
            if kept.contains(inode) {
                shared.insert(address, SharedWith::Lameduck);
            } else if !self.claimed.contains(inode) && address.port().is_some() {
                shared.insert(address, SharedWith::Stranger);
            }
        }
        let addresses = processes.iter().flat_map(|process| process.details.addresses());
        addresses.filter_map(|address| Some((address.clone(), *shared.get(address)?))).collect()
    }

    /// The listeners that no process is known to have open.
    pub fn unclaimed(&mut self, memory: &mut MemoryBudget) -> Vec<Address> {
        self.read(memory);
        self.of_process(sys::own_pid(), memory);
        let unclaimed = self
            .all()
            .filter(|(inode, address)| !self.claimed.contains(inode) && !is_foreign(address));
        unclaimed.map(|(_, address)| address.clone()).collect()
    }
}

fn is_docker_dns(address: &Address) -> bool {
    matches!(address, Address::Tcp { ip: DOCKER_DNS, .. })
}

/// Containers can share a network namespace, and then see each other's Unix sockets listed.
fn is_foreign(address: &Address) -> bool {
    match address {
        Address::Tcp { .. } => is_docker_dns(address),
        Address::Unix(name) => {
            name.starts_with(b"/") && !Path::new(OsStr::from_bytes(name)).exists()
        }
    }
}

/// Every port that anything listens on.
pub fn all_ports() -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    sockets::tcp(Which::Listeners, |socket| {
        if let Some(port) = socket.address.port() {
            ports.insert(port);
        }
    });
    ports
}

/// A server closes its listeners as it begins to stop. This remembers them from scan to scan.
#[derive(Default)]
pub struct ClosedListeners {
    addresses: HashMap<Identity, Vec<Address>>,
}

impl ClosedListeners {
    pub fn fill_in(&mut self, processes: &mut [Process]) {
        let mut earlier = std::mem::take(&mut self.addresses);
        for process in processes {
            let mut closed = earlier.remove(&process.identity()).unwrap_or_default();
            closed.retain(|address| !process.details.listeners.contains(address));
            process.details.closed_listeners = closed;

            let all: Vec<Address> = process.details.addresses().cloned().collect();
            if !all.is_empty() {
                self.addresses.insert(process.identity(), all);
            }
        }
    }
}
