//! Reads lameduck's descendants, and their sockets, for the engine.

mod activity;
mod connections;
mod listeners;
pub mod memory;
mod walk;

use super::health::Responder;
use crate::engine::{Depth, ProcessTracker, Scan, is_known_program};
use crate::sys::proc::Proc;
use crate::sys::{self, children, signals};
use crate::types::{Coverage, Identity, Pgid, Pid, Process, Signal, Snapshot};
use std::collections::HashSet;
use std::time::Instant;
use walk::{Listing, Walk};

const MAX_ANCESTORS: usize = 1000;

#[derive(Default)]
struct Found {
    /// The processes that the scan asks for.
    processes: Vec<Process>,
    /// Whether lameduck has any child, asked for or not.
    saw_child: bool,
}

pub struct Scanner {
    pub responder: Responder,
    own_pid: Pid,
    adopts_orphans: bool,
    /// Opened at the first need. `None` while there is no usable `/proc`.
    proc: Option<Proc>,
    uses_tags: bool,
    health_port: Option<u16>,
    /// The descendants from before `exec lameduck`, unless it is PID 1. They are left alone.
    inherited: HashSet<Identity>,
    /// The process groups of those descendants, and lameduck's own. Only the group tells an orphan
    /// that they leave from an orphan that the command leaves.
    inherited_groups: HashSet<Pgid>,
    closed_listeners: listeners::ClosedListeners,
    /// Children that do lameduck's own work. They belong to no unit, and are never signalled.
    helpers: HashSet<Pid>,
    has_warned: bool,
}

impl Scanner {
    /// Must run before lameduck starts anything.
    pub fn new(uses_tags: bool, health_port: Option<u16>) -> Self {
        let own_pid = sys::own_pid();
        // With SIGCHLD ignored the kernel would reap children itself, and their status be lost.
        signals::restore_default(Signal::CHLD);
        let mut scanner = Self {
            responder: Responder::default(),
            own_pid,
            adopts_orphans: own_pid == Pid::INIT || children::become_subreaper(),
            proc: None,
            uses_tags,
            health_port,
            inherited: HashSet::new(),
            inherited_groups: HashSet::new(),
            closed_listeners: Default::default(),
            helpers: HashSet::new(),
            has_warned: false,
        };
        if own_pid != Pid::INIT && children::any() {
            let found = scanner.all_descendants();
            scanner.inherited = found.iter().map(Process::identity).collect();
            scanner.inherited_groups =
                found.iter().map(|process| process.pgid).chain([sys::own_group()]).collect();
        }
        scanner
    }

    /// Call this in a forked child, so that the scanner goes on seeing lameduck's descendants.
    pub fn move_to_child(&mut self) {
        // The child has closed the descriptors that `proc` holds.
        std::mem::forget(self.proc.take());
        self.responder = Responder::default();
        self.proc = Proc::open().map(|proc| proc.on_behalf_of(self.own_pid));
    }

    pub fn adopts_orphans(&self) -> bool {
        self.adopts_orphans
    }

    pub fn is_inherited(&self, child: &Process) -> bool {
        self.inherited.contains(&child.identity()) || self.inherited_groups.contains(&child.pgid)
    }

    pub fn add_helper(&mut self, pid: Pid) {
        self.helpers.insert(pid);
    }

    pub fn has_helpers_and_proc(&mut self) -> bool {
        !self.helpers.is_empty() && self.proc().is_some()
    }

    /// A helper counts as one until it is reaped.
    pub fn is_helper(&self, pid: Pid) -> bool {
        self.helpers.contains(&pid)
    }

    /// Returns whether `pid` was a helper.
    pub fn on_reaped(&mut self, pid: Pid) -> bool {
        self.helpers.remove(&pid)
    }

    fn proc(&mut self) -> Option<&mut Proc> {
        self.proc = self.proc.take().or_else(Proc::open);
        self.proc.as_mut()
    }

    pub fn all_descendants(&mut self) -> Vec<Process> {
        let found = self.find(&Scan::default(), &ProcessTracker::default(), &mut Walk::default());
        found.unwrap_or_default().processes
    }

    /// All that can be read of a child of lameduck's, which may be a zombie.
    pub fn child(&mut self, pid: Pid) -> Process {
        let process = self.read_with_tag(pid).unwrap_or_else(|| {
            // `hidepid` hides a child that has changed user.
            let pgid = sys::group_of(pid).unwrap_or_default();
            Process { pid, pgid, state: '?', ..Process::default() }
        });
        Process { is_our_child: true, ..process }
    }

    fn read_with_tag(&mut self, pid: Pid) -> Option<Process> {
        let uses_tags = self.uses_tags;
        let proc = self.proc()?;
        let mut process = proc.process(pid)?;
        if uses_tags {
            process.tag = proc.tag(pid);
        }
        Some(process)
    }

    /// The child of lameduck's that `pid` is, or descends from. Without `/proc`, the process itself
    /// with nothing but its group.
    pub fn our_child_above(&mut self, mut pid: Pid) -> Option<Process> {
        let own_pid = self.own_pid;
        let Some(proc) = self.proc() else {
            // The kernel gives 0 for a process outside this namespace.
            if pid <= Pid(0) {
                return None;
            }
            return Some(Process { pid, pgid: sys::group_of(pid)?, ..Process::default() });
        };
        for _ in 0..MAX_ANCESTORS {
            let parent = proc.process(pid)?.parent;
            if parent == own_pid {
                return Some(self.child(pid)).filter(|child| !self.is_inherited(child));
            }
            pid = parent;
        }
        None
    }

    pub fn catches(&mut self, pid: Pid, signal: Signal) -> bool {
        let Some(proc) = self.proc() else { return false };
        let Some(mut process) = proc.process(pid) else { return false };
        proc.read_signals_and_arguments(&mut process);
        process.details.catches(signal)
    }

    /// `kept` has the inodes of the listening sockets that lameduck keeps open. `epoch` is what the
    /// scan's time limit counts from.
    pub fn scan(
        &mut self,
        scan: &Scan,
        tracker: &ProcessTracker,
        kept: &[u64],
        epoch: Instant,
    ) -> Snapshot {
        let start = Instant::now();
        let deadline = scan.until.map(|until| epoch + until);
        let mut walk = Walk::until(deadline, self.responder.clone());
        let mut found = self.find_with_listeners(scan, tracker, &mut walk);
        if self.proc.take_if(|proc| proc.ran_short()).is_some() || walk.memory.is_exhausted() {
            self.warn_of_shortage();
            found = None;
            walk = Walk::default();
        }
        let coverage = match found {
            None => Coverage::NoProc,
            Some(_) if walk.is_out_of_time() => Coverage::Partial,
            Some(_) => Coverage::Complete,
        };
        let Found { mut processes, saw_child } = found.unwrap_or_default();

        let mut ports = scan.ports.clone();
        if scan.depth >= Depth::Full && coverage == Coverage::NoProc {
            let all_ports = listeners::all_ports().into_iter();
            ports.extend(all_ports.filter(|&port| Some(port) != self.health_port));
        }
        let mut connections = connections::read(&processes, &ports, &mut walk);
        if let (Some(connections), Some(proc)) = (&mut connections, &mut self.proc) {
            connections.remove_foreign(proc, &processes, &walk.listeners.shared(&processes, kept));
            if scan.depth == Depth::Activity && !walk.is_out_of_time() {
                activity::read(proc, &mut processes, &connections.awaiting);
            }
        }

        Snapshot {
            has_unlisted_child: !saw_child
                && self.inherited_groups.is_empty()
                && self.helpers.is_empty()
                && children::any(),
            connections: connections.map(|connections| connections.accepted),
            processes,
            coverage,
            cost: start.elapsed(),
        }
    }

    fn warn_of_shortage(&mut self) {
        if !self.has_warned {
            self.has_warned = true;
            log::warn!(
                "too little memory or too few descriptors to list the processes; going by process groups"
            );
        }
    }

    /// Runs `find`, and adds the listening sockets that a process has closed or that cannot be
    /// read.
    fn find_with_listeners(
        &mut self,
        scan: &Scan,
        tracker: &ProcessTracker,
        walk: &mut Walk,
    ) -> Option<Found> {
        if !walk.memory.charge(memory::PER_PROCESS) {
            return None;
        }
        let mut found = self.find(scan, tracker, walk)?;
        if scan.depth >= Depth::Full && !walk.is_out_of_time() {
            self.guess_listeners(&mut found.processes, walk);
            self.closed_listeners.fill_in(&mut found.processes);
        }
        Some(found)
    }

    fn find(&mut self, scan: &Scan, tracker: &ProcessTracker, walk: &mut Walk) -> Option<Found> {
        let own_pid = self.own_pid;
        let is_main = |pid: Pid| tracker.unit_of_main(pid).is_some();
        let mut listing = None;
        let children = match self.proc()?.children(own_pid, 1) {
            Some(children) if self.adopts_orphans => children,
            _ => {
                let host = listing.insert(walk.list_host(self.proc()?)?);
                self.children_in(host, tracker)
            }
        };

        let mut processes = Vec::new();
        for &pid in &children {
            if scan.skips(tracker.unit_of_main(pid)) || self.is_helper(pid) {
                continue;
            }
            if !walk.may_read_another() {
                break;
            }
            let child = self.child(pid);
            if is_main(pid) || !(self.is_inherited(&child) || scan.skips(tracker.trace(&child))) {
                processes.push(child);
            }
        }

        let proc = self.proc()?;
        // With one process there is nobody to spare from a signal, so its name is mostly enough.
        if let [only] = &mut processes[..]
            && scan.depth == Depth::Signals
            && listing.is_none()
            && proc.children(only.pid, only.threads) == Some(Vec::new())
        {
            only.details.cmdline = proc.cmdline(only);
            if !is_known_program(only) {
                return Some(Found { processes, saw_child: true });
            }
        }
        walk.descend(proc, &mut processes, scan.depth, listing);
        Some(Found { processes, saw_child: !children.is_empty() })
    }

    /// Where the kernel refused to make lameduck a subreaper, only an orphan's group marks it as
    /// ours.
    fn children_in(&self, listing: &Listing, tracker: &ProcessTracker) -> Vec<Pid> {
        let is_ours = |pgid: Pgid| tracker.unit_of_group(pgid).is_some();
        let is_orphan = |process: &Process| {
            !self.adopts_orphans
                && !process.is_zombie
                && is_ours(process.pgid)
                && !sys::group_of(process.parent).is_some_and(is_ours)
        };
        let all = listing.values().flatten();
        let children = all.filter(|process| process.parent == self.own_pid || is_orphan(process));
        children.map(|child| child.pid).collect()
    }

    /// Root cannot read the descriptors of some processes. Each such process is assumed to have the
    /// listening sockets that no other process has. A server's workers are left out, since they
    /// only have what they inherited.
    fn guess_listeners(&mut self, processes: &mut [Process], walk: &mut Walk) {
        let servers = processes.iter().filter(|process| !process.details.listeners.is_empty());
        let servers: HashSet<Pid> = servers.map(|server| server.pid).collect();
        let is_hidden = |process: &Process| {
            !process.is_zombie
                && process.details.stdin.is_none()
                && !servers.contains(&process.parent)
        };
        if !processes.iter().any(is_hidden) || !nix::unistd::geteuid().is_root() {
            return;
        }
        if self.uses_tags {
            // This claims the listening sockets of the units that the scan has skipped.
            let everything = Scan { depth: Depth::Full, ..Scan::default() };
            self.find(&everything, &ProcessTracker::default(), walk);
        }
        let unclaimed = walk.listeners.unclaimed(&mut walk.memory);
        for process in processes.iter_mut().filter(|process| is_hidden(process)) {
            if !walk.memory.charge(unclaimed.len() * memory::PER_SOCKET) {
                return;
            }
            process.details.listeners = unclaimed.clone();
        }
    }
}
