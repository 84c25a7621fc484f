//! The end of what each `exec:` check prints, which says why it has failed.

use crate::config::CheckId;
use crate::sys::poll::{Interest, PollSet};
use crate::types::Pid;
use nix::errno::Errno;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

const MAX_KEPT: usize = 200;
const PIPE_SIZE: usize = 64 << 10;

#[derive(Default)]
pub struct CheckOutputs {
    running: BTreeMap<Pid, Output>,
}

struct Output {
    check: CheckId,
    /// `None` once the pipe has no writer left.
    pipe: Option<OwnedFd>,
    end: Vec<u8>,
}

pub struct Printed {
    pub check: CheckId,
    pub text: String,
}

impl CheckOutputs {
    pub fn add(&mut self, pid: Pid, check: CheckId, pipe: OwnedFd) {
        self.running.insert(pid, Output { check, pipe: Some(pipe), end: Vec::new() });
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for pipe in self.running.values().filter_map(|output| output.pipe.as_ref()) {
            poll_set.add(pipe, Interest::Read);
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet) {
        for output in self.running.values_mut() {
            if output.pipe.as_ref().is_some_and(|pipe| poll_set.is_ready(pipe)) {
                output.read();
            }
        }
    }

    /// Returns what the check printed. `None` if `pid` was not a check, or printed nothing.
    pub fn on_reaped(&mut self, pid: Pid) -> Option<Printed> {
        let mut output = self.running.remove(&pid)?;
        output.read();
        let text = String::from_utf8_lossy(output.end.trim_ascii()).into_owned();
        if text.is_empty() {
            return None;
        }
        Some(Printed { check: output.check, text })
    }
}

impl Output {
    fn read(&mut self) {
        let Some(pipe) = &self.pipe else {
            return;
        };
        let mut buffer = vec![0; crate::sys::descriptors::unread(pipe).clamp(1, PIPE_SIZE)];
        match nix::unistd::read(pipe, &mut buffer) {
            Ok(length @ 1..) => {
                self.end.extend(&buffer[length.saturating_sub(MAX_KEPT)..length]);
                self.end.drain(..self.end.len().saturating_sub(MAX_KEPT));
            }
            Err(Errno::EAGAIN) => {}
            Ok(0) | Err(_) => self.pipe = None,
        }
    }
}
