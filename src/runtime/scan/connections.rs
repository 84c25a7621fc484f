//! The connections that the scanned processes have accepted, and those on which they await a reply.

use super::activity;
use super::listeners::SharedWith;
use super::memory::PER_SOCKET;
use super::walk::Walk;
use crate::sys::proc::Proc;
use crate::sys::sockets::{self, Which};
use crate::types::{Address, Process, Socket, SocketState};
use std::collections::{BTreeMap, BTreeSet, HashSet};

#[derive(Default)]
pub struct Connections {
    /// The connections that the processes have accepted, and every socket on the scan's ports.
    pub accepted: Vec<Socket>,
    /// The inodes of any process's outgoing connections that await a reply.
    pub awaiting: HashSet<u64>,
}

/// Reads the connections. `None` if the kernel does not list sockets, or they do not fit in memory.
pub fn read(processes: &[Process], ports: &[u16], walk: &mut Walk) -> Option<Connections> {
    let of_ports = ports.iter().map(|&port| Address::Tcp { ip: 0, port });
    let of_processes = processes.iter().flat_map(|process| process.details.addresses().cloned());
    let wanted: BTreeSet<Address> = of_ports.chain(of_processes).collect();

    let mut found = Connections::default();
    let mut keep = |socket: Socket| {
        if wanted.iter().any(|address| address.covers(&socket.address)) {
            if walk.memory.charge(PER_SOCKET) {
                found.accepted.push(socket);
            }
        } else if activity::awaits_reply(&socket)
            && !walk.listeners.covers(&socket.address)
            && walk.memory.charge(PER_SOCKET)
        {
            found.awaiting.insert(socket.inode);
        }
    };
    if wanted.iter().any(|address| address.port().is_none()) {
        sockets::unix(Which::Connections, &mut keep)?;
    }
    if !ports.is_empty() {
        sockets::tcp(Which::Listeners, &mut keep)?;
    }
    // These are read last, so that the signal follows as closely as possible on finding no request
    // in flight.
    if wanted.iter().any(|address| address.port().is_some()) {
        sockets::tcp(Which::Connections, &mut keep)?;
    }

    if walk.memory.is_exhausted() {
        return None;
    }
    Some(found)
}

impl Connections {
    /// Removes the connections of other processes. On a `shared` address, only the descriptors tell
    /// which process has a connection. A connection that nobody has accepted yet may go to any
    /// process, so it stays, unless it will wait in a socket that lameduck keeps.
    pub fn remove_foreign(
        &mut self,
        proc: &mut Proc,
        processes: &[Process],
        shared: &BTreeMap<Address, SharedWith>,
    ) {
        if shared.is_empty() {
            return;
        }
        // A worker may have closed the listening socket and kept its connection.
        let mut own: HashSet<u64> = HashSet::new();
        for process in processes.iter().filter(|process| !process.is_zombie) {
            let Some(inodes) = proc.sockets(process.pid) else { return };
            own.extend(inodes);
        }
        self.accepted.retain(|socket| {
            let listener = shared.iter().find(|(address, _)| address.covers(&socket.address));
            let Some((_, shared_with)) = listener else { return true };
            if socket.inode != 0 {
                return own.contains(&socket.inode);
            }
            match shared_with {
                SharedWith::Stranger => true,
                SharedWith::Lameduck => socket.state != SocketState::Established,
            }
        });
    }
}
