//! Whether a listening process, or any of its descendants, is at work.

use crate::engine::is_known_program;
use crate::sys::proc::{self, Proc};
use crate::types::{Pid, Process, Socket, SocketState};
use std::collections::HashSet;

const MAX_REQUEST_SEGMENTS: u32 = 4;

/// Whether the near end of a connection is waiting for the far end.
pub fn awaits_reply(socket: &Socket) -> bool {
    let Some(info) = socket.tcp_info else { return false };
    if socket.state != SocketState::Established || info.segments_sent == 0 {
        return false;
    }
    if info.segments_received == 0 {
        // Many segments and never an answer is a stream, such as of logs.
        return info.segments_sent <= MAX_REQUEST_SEGMENTS;
    }
    info.since_sent < info.since_received
}

/// Fills in the activity of each listening process and its descendants. Servers that
/// [`is_known_program`] recognises are skipped. `awaiting` has the inodes of the outgoing
/// connections that await a reply.
pub fn read(proc: &mut Proc, processes: &mut [Process], awaiting: &HashSet<u64>) {
    let mut watched: HashSet<Pid> = HashSet::new();
    let mut known_servers: HashSet<Pid> = HashSet::new();
    for process in processes.iter_mut().filter(|process| !process.is_zombie) {
        let listens = !process.details.listeners.is_empty();
        if listens && (known_servers.contains(&process.parent) || is_known_program(process)) {
            known_servers.insert(process.pid);
        } else if listens || watched.contains(&process.parent) {
            watched.insert(process.pid);
            process.details.cpu_time = proc::cpu_time(process.pid);
            process.details.is_runnable = proc.has_runnable_thread(process);
            process.details.awaits_reply = has_any_of(proc, process.pid, awaiting);
        }
    }
}

fn has_any_of(proc: &mut Proc, pid: Pid, inodes: &HashSet<u64>) -> bool {
    if inodes.is_empty() {
        return false;
    }
    let open = proc.sockets(pid).unwrap_or_default();
    open.iter().any(|inode| inodes.contains(inode))
}
