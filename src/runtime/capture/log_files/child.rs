//! lameduck's side of the child process that writes the log files.

use super::protocol::{Counters, Instruction, MAX_MESSAGE, Notice};
use super::writer::Writer;
use crate::sys::folder::StartFolder;
use crate::sys::poll::{Interest, PollSet};
use crate::sys::{spawn, unix};
use crate::types::Pid;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;

/// A flood of excerpts must not keep the loop from other work.
const NOTICES_PER_TURN: usize = 16;

pub struct Child {
    pub pid: Pid,
    socket: UnixDatagram,
    /// Instructions wait here while the child is held up by a stalled volume.
    unsent: VecDeque<Instruction>,
}

impl Child {
    pub fn fork(folder: &StartFolder, counters: Counters) -> io::Result<Self> {
        let (socket, far_socket) = UnixDatagram::pair()?;
        socket.set_nonblocking(true)?;
        far_socket.set_nonblocking(true)?;
        let child = spawn::fork(folder, None, &[far_socket.as_raw_fd()], || {
            Writer::new(&far_socket, counters).run();
            Ok(())
        })?;
        Ok(Self { pid: child.pid, socket, unsent: VecDeque::new() })
    }

    pub fn queue(&mut self, instruction: Instruction) {
        // These two can be repeated without end, and one queued copy serves for all the repeats.
        let may_repeat = matches!(instruction, Instruction::RunEnded(_) | Instruction::Reopen);
        if !(may_repeat && self.unsent.contains(&instruction)) {
            self.unsent.push_back(instruction);
        }
    }

    /// Sends as many queued instructions as the socket takes. `read_end` gives the descriptor that
    /// goes with an instruction.
    pub fn flush<'a>(&mut self, read_end: impl Fn(&Instruction) -> Option<BorrowedFd<'a>>) {
        while let Some(instruction) = self.unsent.front() {
            let message = serde_json::to_vec(instruction).unwrap_or_default();
            if unix::send_with_descriptor(&self.socket, &message, read_end(instruction)).is_err() {
                return;
            }
            self.unsent.pop_front();
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        poll_set.add(&self.socket, Interest::Read);
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn has_notices(&self, poll_set: &PollSet) -> bool {
        poll_set.is_ready(&self.socket)
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        while notices.len() < NOTICES_PER_TURN
            && let Some(message) = receive(&self.socket)
        {
            if let Ok(notice) = postcard::from_bytes(&message) {
                notices.push(notice);
            }
        }
        notices
    }
}

fn receive(socket: &UnixDatagram) -> Option<Vec<u8>> {
    let mut message = vec![0; MAX_MESSAGE];
    let length = socket.recv(&mut message).ok()?;
    message.truncate(length);
    Some(message)
}
