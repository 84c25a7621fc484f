//! One pass over lameduck's descendants in `/proc`, from its children down.

use super::listeners::Listeners;
use super::memory::{MemoryBudget, PER_PROCESS, UNCHECKED};
use crate::engine::{Depth, is_shell_process};
use crate::runtime::health::Responder;
use crate::sys::proc::Proc;
use crate::types::{Pid, Process};
use std::collections::{HashMap, HashSet};
use std::time::Instant;

/// Every process on the host by its parent, for when the kernel keeps no lists of children.
pub type Listing = HashMap<Pid, Vec<Process>>;

/// Asking for a process's children costs one file for each of its threads. For a process with this
/// many threads, the whole host is listed instead, unless it has more processes than that process
/// has threads. This takes a quarter off a scan of 500 threads.
const MANY_THREADS: usize = 64;
/// From this many processes, the walk first asks whether anything listens at all. If nothing does,
/// no descriptors are listed, which takes a quarter off the stop of 500 processes.
const MANY_PROCESSES: usize = 64;

#[derive(Default)]
pub struct Walk {
    pub listeners: Listeners,
    pub memory: MemoryBudget,
    responder: Responder,
    deadline: Option<Instant>,
    is_out_of_time: bool,
}

impl Walk {
    pub fn until(deadline: Option<Instant>, responder: Responder) -> Self {
        Self { deadline, responder, ..Self::default() }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.is_out_of_time
    }

    /// Call this before reading each process.
    pub fn may_read_another(&mut self) -> bool {
        self.has_time() && self.memory.charge(PER_PROCESS)
    }

    fn has_time(&mut self) -> bool {
        self.responder.serve_if_overdue();
        self.is_out_of_time |= self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        !self.is_out_of_time
    }

    pub fn list_host(&mut self, proc: &mut Proc) -> Option<Listing> {
        self.list_host_up_to(proc, usize::MAX)
    }

    fn list_host_up_to(&mut self, proc: &mut Proc, most: usize) -> Option<Listing> {
        let pids = proc.pids()?;
        if pids.len() > most {
            return None;
        }
        let mut listing = Listing::new();
        for pid in pids {
            if !self.may_read_another() {
                break;
            }
            if let Some(process) = proc.process(pid) {
                listing.entry(process.parent).or_default().push(process);
            }
        }
        for siblings in listing.values_mut() {
            siblings.sort_by_key(|process| process.start_time);
        }
        Some(listing)
    }

    /// Adds all descendants of the processes in `found`, and reads each to `depth`.
    pub fn descend(
        &mut self,
        proc: &mut Proc,
        found: &mut Vec<Process>,
        depth: Depth,
        mut listing: Option<Listing>,
    ) {
        if !self.memory.charge(UNCHECKED) {
            return;
        }
        let mut has_tried_listing = listing.is_some();
        let mut shells: HashSet<Pid> = HashSet::new();
        let mut visited = 0;
        while visited < found.len() && self.has_time() {
            if depth >= Depth::Full && found.len() >= MANY_PROCESSES {
                self.listeners.read(&mut self.memory);
            }
            let parent = &mut found[visited];
            visited += 1;
            if parent.is_zombie {
                continue;
            }
            if depth > Depth::Stat {
                self.read_details(proc, parent, depth, &mut shells);
                if !self.memory.charge(parent.details.cmdline.len()) {
                    return;
                }
            }

            let pid = parent.pid;
            let threads = parent.threads;
            if threads as usize >= MANY_THREADS && !has_tried_listing {
                has_tried_listing = true;
                listing = self.list_host_up_to(proc, threads as usize);
            }
            match &mut listing {
                Some(listing) => found.extend(listing.remove(&pid).unwrap_or_default()),
                None => self.add_children(proc, pid, threads, found),
            }
        }
    }

    /// `shells` has the shells that the walk has met so far.
    fn read_details(
        &mut self,
        proc: &mut Proc,
        process: &mut Process,
        depth: Depth,
        shells: &mut HashSet<Pid>,
    ) {
        let owner = proc.read_signals_and_arguments(process);
        if is_shell_process(process) {
            shells.insert(process.pid);
        }
        if depth < Depth::Full {
            proc.read_wchan(process, owner);
            return;
        }
        let pid = process.pid;
        // How standard input is open shows which of a shell's commands is in the foreground.
        let needs_mode = shells.contains(&pid) || shells.contains(&process.parent);
        let listeners = || self.listeners.of_process(pid, &mut self.memory);
        proc.read_wchan_and_descriptors(process, owner, needs_mode, listeners);
    }

    fn add_children(
        &mut self,
        proc: &mut Proc,
        parent: Pid,
        threads: u32,
        found: &mut Vec<Process>,
    ) {
        for pid in proc.children(parent, threads).unwrap_or_default() {
            if !self.may_read_another() {
                return;
            }
            let Some(child) = proc.process(pid) else { continue };
            // The parent may have exited meanwhile. With any other parent, the pid was reused.
            if child.parent == parent || child.parent == proc.own_pid() {
                found.push(Process { parent, ..child });
            }
        }
    }
}
