//! What has been done to each process, so that nobody is asked twice.

use crate::plan::ServiceId;
use crate::process::{Pid, Process};
use crate::signal::Signal;
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Untouched,
    /// The walk reached it, but it would have ignored the signal.
    Deaf,
    Asked(Signal),
    Killed,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    started: u64,
    /// Remembered because an orphan in a group of its own shows no trace of its service.
    pub owner: ServiceId,
    pub group: Pid,
    pub mark: Mark,
}

#[derive(Debug, Default)]
pub struct Ledger(HashMap<Pid, Entry>);

impl Ledger {
    pub fn find(&self, process: &Process) -> Option<&Entry> {
        let entry = self.0.get(&process.pid);
        entry.filter(|entry| entry.started == process.started)
    }

    pub fn mark_of(&self, process: &Process) -> Mark {
        self.find(process)
            .map_or(Mark::Untouched, |entry| entry.mark)
    }

    pub fn enter(&mut self, process: &Process, owner: ServiceId) {
        let entry = Entry {
            started: process.started,
            owner,
            group: process.group,
            mark: self.mark_of(process),
        };
        self.0.insert(process.pid, entry);
    }

    pub fn mark(&mut self, process: &Process, mark: Mark) {
        if let Some(entry) = self.0.get_mut(&process.pid) {
            entry.mark = mark;
        }
    }

    pub fn remove(&mut self, pid: Pid) -> Option<Entry> {
        self.0.remove(&pid)
    }

    pub fn forget_service(&mut self, owner: ServiceId) {
        self.0.retain(|_, entry| entry.owner != owner);
    }
}
