//! Whether a listener, or what it runs, is at work.

use crate::engine::is_known_program;
use crate::sys::proc::{self, Proc};
use crate::types::{Pid, Process, Socket, SocketState};
use std::collections::HashSet;

const MAX_REQUEST_SEGMENTS: u32 = 4;

/// Whether the near end of a connection is waiting for the far end.
pub fn awaits_reply(socket: &Socket) -> bool {
    socket.state == SocketState::Established
        && socket.tcp_info.is_some_and(|it| {
            match it.segments_received {
                // Many segments and never an answer is a stream, such as of logs.
                0 => (1..=MAX_REQUEST_SEGMENTS).contains(&it.segments_sent),
                _ => it.segments_sent > 0 && it.since_sent < it.since_received,
            }
        })
}

/// `awaiting` has the inodes of the outgoing connections that await a reply.
pub fn read(proc: &mut Proc, processes: &mut [Process], awaiting: &HashSet<u64>) {
    let (mut wanted, mut of_known_servers): (HashSet<Pid>, HashSet<Pid>) = Default::default();
    for process in processes.iter_mut().filter(|it| !it.is_zombie) {
        let listens = !process.details.listeners.is_empty();
        if listens && (of_known_servers.contains(&process.parent) || is_known_program(process)) {
            of_known_servers.insert(process.pid);
        } else if listens || wanted.contains(&process.parent) {
            wanted.insert(process.pid);
            process.details.cpu_time = proc::cpu_time(process.pid);
            process.details.is_runnable = proc.has_runnable_thread(process);
            process.details.awaits_reply = !awaiting.is_empty()
                && proc
                    .sockets(process.pid)
                    .is_some_and(|all| all.iter().any(|it| awaiting.contains(it)));
        }
    }
}
