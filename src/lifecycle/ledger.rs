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
    /// Its own group, or that of the wrapper shell that ran it in another.
    pub group: Pid,
    pub mark: Mark,
}

#[derive(Debug, Default)]
pub struct Ledger {
    entries: HashMap<Pid, Entry>,
    /// With no process table, PID 1 has asked every process at once.
    pub everyone_asked: bool,
}

impl Ledger {
    pub fn find(&self, process: &Process) -> Option<&Entry> {
        let entry = self.entries.get(&process.pid);
        entry.filter(|entry| entry.started == process.started)
    }

    pub fn mark_of(&self, process: &Process) -> Mark {
        self.find(process)
            .map_or(Mark::Untouched, |entry| entry.mark)
    }

    pub fn enter(&mut self, process: &Process, owner: ServiceId) {
        let fresh = Entry {
            started: process.started,
            owner,
            group: process.group,
            mark: Mark::Untouched,
        };
        let entry = self
            .find(process)
            .map_or(fresh, |&known| Entry { owner, ..known });
        self.entries.insert(process.pid, entry);
    }

    pub fn count_in_group(&mut self, process: &Process, group: Pid) {
        if let Some(entry) = self.entries.get_mut(&process.pid) {
            entry.group = group;
        }
    }

    pub fn has_asked_with(&self, owner: ServiceId, signal: Signal) -> bool {
        self.entries
            .values()
            .any(|entry| entry.owner == owner && entry.mark == Mark::Asked(signal))
    }

    pub fn mark(&mut self, process: &Process, mark: Mark) {
        if let Some(entry) = self.entries.get_mut(&process.pid) {
            entry.mark = mark;
        }
    }

    pub fn remove(&mut self, pid: Pid) -> Option<Entry> {
        self.entries.remove(&pid)
    }

    pub fn forget_service(&mut self, owner: ServiceId) {
        self.entries.retain(|_, entry| entry.owner != owner);
    }
}
