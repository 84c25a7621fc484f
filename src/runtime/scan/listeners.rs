//! Which process has which listening socket.

use super::memory::{MemoryBudget, PER_SOCKET};
use crate::sys::sockets::{self, Which};
use crate::sys::{self, proc_fd};
use crate::types::{Address, Identity, Process, Socket};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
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
    pub fn any(&mut self, memory: &mut MemoryBudget) -> bool {
        !self.by_inode.get_or_insert_with(|| read_listeners(memory)).is_empty()
    }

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

    /// Whether anything in the network namespace would accept a connection to `local`.
    pub fn covers(&self, local: &Address) -> bool {
        self.by_inode.iter().flatten().any(|it| it.1.covers(local))
    }

    /// The addresses on which others accept connections too: by SO_REUSEPORT, or because lameduck
    /// has `kept` the socket for replicas or a next run. With each is whether it is such a one.
    pub fn shared(&self, processes: &[Process], kept: &[u64]) -> BTreeMap<Address, bool> {
        let is_shared = |it: &(&u64, &Address)| {
            kept.contains(it.0) || (!self.claimed.contains(it.0) && it.1.port().is_some())
        };
        let shared: BTreeMap<&Address, bool> = self
            .by_inode
            .iter()
            .flatten()
            .filter(is_shared)
            .map(|it| (it.1, kept.contains(it.0)))
            .collect();
        let addresses = processes.iter().flat_map(|it| it.details.addresses());
        addresses.filter_map(|it| Some((it.clone(), *shared.get(it)?))).collect()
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

/// A server closes its listeners as it begins to stop. This remembers them from scan to scan.
#[derive(Default)]
pub struct ClosedListeners(HashMap<Identity, Vec<Address>>);

impl ClosedListeners {
    pub fn fill_in(&mut self, processes: &mut [Process]) {
        let mut earlier = std::mem::take(&mut self.0);
        for process in processes {
            let mut closed = earlier.remove(&process.identity()).unwrap_or_default();
            closed.retain(|it| !process.details.listeners.contains(it));
            process.details.closed_listeners = closed;
            let all = Vec::from_iter(process.details.addresses().cloned());
            self.0.extend((!all.is_empty()).then(|| (process.identity(), all)));
        }
    }
}
