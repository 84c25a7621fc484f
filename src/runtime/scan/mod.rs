//! Reads lameduck's descendants, and their sockets, for the engine.

mod activity;
mod connections;
mod listeners;
pub mod memory;
mod orphans;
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
    /// Their groups, which are all that tells their future orphans from the command's.
    inherited_groups: HashSet<Pgid>,
    closed_listeners: listeners::ClosedListeners,
    /// Children that do lameduck's own work. They belong to no unit, and are never signalled.
    helpers: HashSet<Pid>,
    orphans: orphans::KnownOrphans,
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
            orphans: Default::default(),
            has_warned: false,
        };
        if own_pid != Pid::INIT && children::any() {
            let found = scanner.all_descendants();
            scanner.inherited = found.iter().map(Process::identity).collect();
            scanner.inherited_groups =
                found.iter().map(|it| it.pgid).chain([sys::own_group()]).collect();
        }
        scanner
    }

    /// In a forked child, it goes on seeing lameduck's descendants.
    pub fn move_to_child(&mut self) {
        // The child has closed the descriptors that this holds.
        std::mem::forget(self.proc.take());
        self.responder = Responder::default();
        self.proc = Proc::open().map(|proc| proc.on_behalf_of(self.own_pid));
        self.orphans = Default::default();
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

    /// It stays one until it is reaped.
    pub fn is_helper(&self, pid: Pid) -> bool {
        self.helpers.contains(&pid)
    }

    /// Returns whether it was a helper.
    pub fn on_reaped(&mut self, pid: Pid) -> bool {
        self.orphans.on_reaped(pid);
        self.helpers.remove(&pid)
    }

    fn proc(&mut self) -> Option<&mut Proc> {
        self.proc = self.proc.take().or_else(Proc::open);
        self.proc.as_mut()
    }

    pub fn all_descendants(&mut self) -> Vec<Process> {
        let found = self.find(&Scan::default(), &ProcessTracker::default(), &mut Walk::default());
        found.unwrap_or_default().0
    }

    /// All that can be read of a child of lameduck's, which may be a zombie.
    pub fn child(&mut self, pid: Pid) -> Process {
        let uses_tags = self.uses_tags;
        let read = self.proc().and_then(|proc| {
            let process = proc.process(pid)?;
            let tag = uses_tags.then(|| proc.tag(pid)).flatten();
            Some(Process { tag, ..process })
        });
        // `hidepid` hides a child that has changed user.
        let hidden = || Process {
            pid,
            pgid: sys::group_of(pid).unwrap_or_default(),
            state: '?',
            ..Process::default()
        };
        Process { is_our_child: true, ..read.unwrap_or_else(hidden) }
    }

    /// The child of lameduck's that `pid` is, or descends from. Without `/proc`, the process itself
    /// with nothing but its group.
    pub fn our_child_above(&mut self, mut pid: Pid) -> Option<Process> {
        let own_pid = self.own_pid;
        let Some(proc) = self.proc() else {
            let pgid = sys::group_of(pid).filter(|_| pid.0 > 0)?;
            return Some(Process { pid, pgid, ..Process::default() });
        };
        for _ in 0..MAX_ANCESTORS {
            match proc.process(pid)?.parent {
                parent if parent == own_pid => {
                    return Some(self.child(pid)).filter(|it| !self.is_inherited(it));
                }
                parent => pid = parent,
            }
        }
        None
    }

    pub fn catches(&mut self, pid: Pid, signal: Signal) -> bool {
        self.proc().is_some_and(|proc| {
            proc.process(pid).is_some_and(|mut process| {
                proc.read_details(&mut process, None::<fn() -> _>, |_| false);
                process.details.catches(signal)
            })
        })
    }

    /// `kept` has the inodes of the listeners that lameduck keeps open. `epoch` is what the scan's
    /// time limit counts from.
    pub fn scan(
        &mut self,
        scan: &Scan,
        tracker: &ProcessTracker,
        kept: &[u64],
        epoch: Instant,
    ) -> Snapshot {
        let start = Instant::now();
        let mut walk = Walk::until(scan.until.map(|until| epoch + until), self.responder.clone());
        let mut found = walk
            .memory
            .charge(memory::PER_PROCESS)
            .then(|| self.find(scan, tracker, &mut walk))
            .flatten();
        if let Some((processes, _)) =
            found.as_mut().filter(|_| scan.depth >= Depth::Full && !walk.is_out_of_time())
        {
            self.guess_listeners(processes, &mut walk);
            self.closed_listeners.fill_in(processes);
        }
        let ran_short =
            self.proc.take_if(|it| it.ran_short()).is_some() || walk.memory.is_exhausted();
        let coverage = match found {
            Some(_) if !ran_short && walk.is_out_of_time() => Coverage::Partial,
            Some(_) if !ran_short => Coverage::Complete,
            _ => Coverage::NoProc,
        };
        let (mut processes, saw_child) = found.filter(|_| !ran_short).unwrap_or_default();
        let mut ports = scan.ports.clone();
        if ran_short {
            walk = Walk::default();
            if !std::mem::replace(&mut self.has_warned, true) {
                log::warn!(
                    "too little memory or too few descriptors to list the processes; going by process groups"
                );
            }
        }
        if scan.depth >= Depth::Full && coverage == Coverage::NoProc {
            ports.extend(
                listeners::all_ports().into_iter().filter(|&it| Some(it) != self.health_port),
            );
        }
        let mut connections = connections::read(&processes, &ports, &mut walk);
        if let Some((connections, proc)) = connections.as_mut().zip(self.proc.as_mut()) {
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
            connections: connections.map(|it| it.accepted),
            processes,
            coverage,
            cost: start.elapsed(),
        }
    }

    /// Returns the wanted processes, and whether lameduck has any child, wanted or not.
    fn find(
        &mut self,
        scan: &Scan,
        tracker: &ProcessTracker,
        walk: &mut Walk,
    ) -> Option<(Vec<Process>, bool)> {
        let adopts_orphans = self.adopts_orphans;
        self.proc()?.keep_files_open(scan.depth == Depth::Signals);
        let mains = scan.units.iter().filter_map(|&unit| tracker.main(unit));
        let listed = self
            .orphans
            .children(self.proc.as_mut()?, mains, |pid| tracker.unit_of_main(pid).is_some());
        let (children, listing) = match listed.filter(|_| adopts_orphans) {
            Some(children) => (children, None),
            None => {
                let listing = walk.list_host(self.proc()?)?;
                (self.children_in(&listing, tracker), Some(listing))
            }
        };
        let mut found = Vec::new();
        let wanted = children
            .iter()
            .filter(|&&pid| !scan.skips(tracker.unit_of_main(pid)) && !self.is_helper(pid));
        let wanted = Vec::from_iter(wanted);
        for &pid in wanted.into_iter().take_while(|_| walk.may_read_another()) {
            let child = self.child(pid);
            if tracker.unit_of_main(pid).is_some()
                || !(self.is_inherited(&child) || scan.skips(tracker.trace(&child)))
            {
                found.push(child);
            }
        }
        let proc = self.proc()?;
        // With one process there is nobody to spare from a signal, so its name is mostly enough.
        if let ([only], Depth::Signals, None) = (&mut found[..], scan.depth, &listing)
            && proc.children(only.pid, only.threads).is_some_and(|it| it.is_empty())
        {
            only.details.cmdline = proc.cmdline(only);
            if !is_known_program(only) {
                return Some((found, true));
            }
        }
        proc.keep_files_open(false);
        walk.descend(proc, &mut found, scan.depth, listing);
        self.orphans.on_scan(&found);
        Some((found, !children.is_empty() || self.orphans.has_listing()))
    }

    /// Where the kernel refused to make lameduck a subreaper, only its group marks an orphan as ours.
    fn children_in(&self, listing: &Listing, tracker: &ProcessTracker) -> Vec<Pid> {
        let is_ours = |pgid: Pgid| tracker.unit_of_group(pgid).is_some();
        let is_orphan = |it: &Process| {
            !self.adopts_orphans
                && !it.is_zombie
                && is_ours(it.pgid)
                && !sys::group_of(it.parent).is_some_and(is_ours)
        };
        let all = listing.values().flatten();
        let children = all.filter(|it| it.parent == self.own_pid || is_orphan(it));
        children.map(|it| it.pid).collect()
    }

    /// Root cannot read the descriptors of some processes. Each of those is given the listeners
    /// that nobody else has. A server's workers are not, since they only have what they inherited.
    fn guess_listeners(&mut self, processes: &mut [Process], walk: &mut Walk) {
        let servers = processes.iter().filter(|it| !it.details.listeners.is_empty());
        let servers: HashSet<Pid> = servers.map(|it| it.pid).collect();
        let is_hidden = |it: &&mut Process| {
            !it.is_zombie && it.details.stdin.is_none() && !servers.contains(&it.parent)
        };
        let mut hidden = processes.iter_mut().filter(is_hidden).peekable();
        if hidden.peek().is_none() || !nix::unistd::geteuid().is_root() {
            return;
        }
        if self.uses_tags {
            // This claims the listeners of the units that the scan has skipped.
            self.orphans = Default::default();
            let everything = Scan { depth: Depth::Full, ..Scan::default() };
            self.find(&everything, &ProcessTracker::default(), walk);
            self.orphans = Default::default();
        }
        let unclaimed = walk.listeners.unclaimed(&mut walk.memory);
        for process in
            hidden.take_while(|_| walk.memory.charge(unclaimed.len() * memory::PER_SOCKET))
        {
            process.details.listeners = unclaimed.clone();
        }
    }
}
