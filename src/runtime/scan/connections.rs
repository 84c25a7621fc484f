//! The connections that the scanned processes have accepted, and those on which they await a reply.

use super::activity;
use super::memory::PER_SOCKET;
use super::walk::Walk;
use crate::sys::proc::Proc;
use crate::sys::sockets::{self, Which};
use crate::types::{Address, Process, Socket, SocketState};
use std::collections::{BTreeMap, BTreeSet, HashSet};

#[derive(Default)]
pub struct Connections {
    /// By the listeners of the processes. Every socket on the scan's ports is here too.
    pub accepted: Vec<Socket>,
    /// The inodes of any process's outgoing connections that await a reply.
    pub awaiting: HashSet<u64>,
}

/// `None` if the kernel does not list sockets, or they do not fit in memory.
pub fn read(processes: &[Process], ports: &[u16], walk: &mut Walk) -> Option<Connections> {
    let of_ports = ports.iter().map(|&port| Address::Tcp { ip: 0, port });
    let of_processes = processes.iter().flat_map(|it| it.details.addresses().cloned());
    let wanted: BTreeSet<Address> = of_ports.chain(of_processes).collect();
    let mut found = Connections::default();
    let mut keep = |socket: Socket| {
        if wanted.iter().any(|it| it.covers(&socket.address)) {
            found.accepted.extend(walk.memory.charge(PER_SOCKET).then_some(socket));
        } else if activity::awaits_reply(&socket) && !walk.listeners.covers(&socket.address) {
            found.awaiting.extend(walk.memory.charge(PER_SOCKET).then_some(socket.inode));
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
    (!walk.memory.is_exhausted()).then_some(found)
}

impl Connections {
    /// On a `shared` address, only the descriptors tell whose a connection is. One that nobody has
    /// accepted yet may be anyone's and stays, unless it will wait in a socket that lameduck keeps.
    pub fn remove_foreign(
        &mut self,
        proc: &mut Proc,
        processes: &[Process],
        shared: &BTreeMap<Address, bool>,
    ) {
        if shared.is_empty() {
            return;
        }
        // A worker may have closed the listener and kept its connection.
        let mut own: HashSet<u64> = HashSet::new();
        for process in processes.iter().filter(|it| !it.is_zombie) {
            match proc.sockets(process.pid) {
                Some(inodes) => own.extend(inodes),
                None => return,
            }
        }
        self.accepted.retain(|socket| {
            match shared.iter().find(|it| it.0.covers(&socket.address)) {
                Some((_, is_kept)) if socket.inode == 0 => {
                    !is_kept || socket.state != SocketState::Established
                }
                Some(_) => own.contains(&socket.inode),
                None => true,
            }
        });
    }
}
