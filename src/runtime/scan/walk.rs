//! One pass over lameduck's descendants in `/proc`, from its children down.

use super::listeners::Listeners;
use super::memory::{MemoryBudget, PER_PROCESS, UNCHECKED};
use crate::engine::{Depth, is_shell_process};
use crate::runtime::health::Responder;
use crate::sys::proc::Proc;
use crate::sys::proc_fd;
use crate::types::{Pid, Process};
use std::collections::{HashMap, HashSet};
use std::time::Instant;

/// Every process on the host by its parent, for when the kernel keeps no lists of children.
pub type Listing = HashMap<Pid, Vec<Process>>;

/// For so many processes, it pays to ask once what would otherwise be asked of each: who its
/// children are, if they are most of the host, and whether anything listens at all.
const CROWD: usize = 64;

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
        self.is_out_of_time |= self.deadline.is_some_and(|it| Instant::now() >= it);
        !self.is_out_of_time
    }

    pub fn list_host(&mut self, proc: &mut Proc) -> Option<Listing> {
        self.list_host_up_to(proc, usize::MAX)
    }

    fn list_host_up_to(&mut self, proc: &mut Proc, most: usize) -> Option<Listing> {
        let (mut listing, pids) = (Listing::new(), proc.pids().filter(|it| it.len() <= most)?);
        for pid in pids.take_while(|_| self.may_read_another()) {
            if let Some(process) = proc.process(pid) {
                listing.entry(process.parent).or_default().push(process);
            }
        }
        listing.values_mut().for_each(|siblings| siblings.sort_by_key(|it| it.start_time));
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
        let (mut visited, mut is_crowd, mut shells) = (0, false, HashSet::new());
        while let Some(parent) = found.get_mut(visited).filter(|_| self.has_time()) {
            visited += 1;
            if parent.is_zombie {
                continue;
            }
            let (pid, threads) = (parent.pid, parent.threads);
            if depth > Depth::Stat {
                let lists_sockets = !is_crowd || self.listeners.any(&mut self.memory);
                let sockets = || lists_sockets.then(|| proc_fd::sockets(pid)).into_iter().flatten();
                let listeners = || self.listeners.among(sockets(), &mut self.memory);
                // It shows which of a shell's commands is in the foreground.
                let needs_mode = |it: &Process| {
                    shells.extend(is_shell_process(it).then_some(pid));
                    shells.contains(&pid) || shells.contains(&it.parent)
                };
                proc.read_details(parent, (depth >= Depth::Full).then_some(listeners), needs_mode);
                if !self.memory.charge(parent.details.cmdline.len()) {
                    return;
                }
            }
            let children = if listing.is_none() {
                proc.children(pid, threads).unwrap_or_default()
            } else {
                Vec::new()
            };
            let unread = found.len() - visited + children.len();
            if unread >= CROWD && !std::mem::replace(&mut is_crowd, true) && listing.is_none() {
                listing = self.list_host_up_to(proc, 2 * unread + CROWD);
            }
            if let Some(listing) = &mut listing {
                found.extend(listing.remove(&pid).unwrap_or_default());
                continue;
            }
            for child in children.into_iter().take_while(|_| self.may_read_another()) {
                // Its parent may have exited meanwhile. With any other parent, the pid was reused.
                let parents = [pid, proc.own_pid()];
                let child = proc.process(child).filter(|it| parents.contains(&it.parent));
                found.extend(child.map(|child| Process { parent: pid, ..child }));
            }
        }
    }
}
