//! Reading lameduck's descendants from `/proc`.

use super::listeners;
use super::listeners::Listeners;
use crate::engine::{Depth, ProcessTracker, Scan};
use crate::sys;
use crate::sys::proc::{PickListeners, Proc};
use crate::sys::{children, signals};
use crate::types::process::{Coverage, Identity, Pgid, Pid, Process, Snapshot};
use crate::types::signal::Signal;
use std::collections::HashMap;
use std::time::Instant;

pub struct Scanner {
    own_pid: Pid,
    adopts_orphans: bool,
    /// Opened at the first need, and `None` while there is no usable `/proc`.
    proc: Option<Proc>,
    uses_tags: bool,
    health_port: Option<u16>,
    /// Children from before `exec lameduck`, if there were any and lameduck is not PID 1.
    strangers: Option<Strangers>,
}

struct Strangers {
    processes: Vec<Identity>,
    /// Their groups, which is all that tells their future orphans from the command's.
    groups: Vec<Pgid>,
}

/// Every process on the host by its parent, for when the kernel's lists of children will not do.
type Listing = HashMap<Pid, Vec<Process>>;

impl Scanner {
    /// Must run before lameduck starts anything.
    pub fn begin(uses_tags: bool, health_port: Option<u16>) -> Self {
        let own_pid = sys::own_pid();
        // With SIGCHLD ignored the kernel would reap children itself, and their status be lost.
        signals::restore_default(Signal::CHLD);
        let mut tree = Self {
            own_pid,
            adopts_orphans: own_pid == Pid::INIT || children::become_subreaper(),
            proc: None,
            uses_tags,
            health_port,
            strangers: None,
        };
        if own_pid != Pid::INIT && children::any() {
            let found = tree.everyone();
            let groups = found.iter().map(|process| process.pgid);
            tree.strangers = Some(Strangers {
                processes: found.iter().map(Process::identity).collect(),
                groups: groups.chain([sys::own_group()]).collect(),
            });
        }
        tree
    }

    pub fn adopts_orphans(&self) -> bool {
        self.adopts_orphans
    }

    fn proc(&mut self) -> Option<&mut Proc> {
        self.proc = self.proc.take().or_else(Proc::open);
        self.proc.as_mut()
    }

    /// Every descendant, in outline.
    pub fn everyone(&mut self) -> Vec<Process> {
        self.walk_all(Depth::Outline, &mut Listeners::default())
    }

    fn walk_all(&mut self, depth: Depth, listeners: &mut Listeners) -> Vec<Process> {
        let unowned = ProcessTracker::new(self.adopts_orphans, None);
        let walked = self.walk((depth, listeners), &unowned, &mut || true);
        walked.unwrap_or_default().0
    }

    /// Gives each process that root cannot look into the listeners that nobody else has. The
    /// workers of a server have only what they inherited, which is known.
    fn guess_listeners(&mut self, processes: &mut [Process], listeners: &mut Listeners) {
        let servers = processes
            .iter()
            .filter(|it| !it.details.listeners.is_empty());
        let servers: Vec<Pid> = servers.map(|server| server.pid).collect();
        let is_hidden = |it: &&mut Process| {
            !it.is_zombie && it.details.stdin.is_none() && !servers.contains(&it.parent)
        };
        let mut hidden = processes.iter_mut().filter(is_hidden).peekable();
        if hidden.peek().is_none() || !nix::unistd::geteuid().is_root() {
            return;
        }
        if self.uses_tags {
            self.walk_all(Depth::Full, listeners);
        }
        let unclaimed = listeners.unclaimed();
        hidden.for_each(|process| process.details.listeners = unclaimed.clone());
    }

    /// All that can be read of a child of lameduck's, which may be dead but not yet reaped.
    pub fn child(&mut self, pid: Pid) -> Process {
        let uses_tags = self.uses_tags;
        let read = self.proc().and_then(|proc| {
            let process = proc.process(pid)?;
            let tag = uses_tags.then(|| proc.tag(pid)).flatten();
            Some(Process { tag, ..process })
        });
        // `hidepid` hides a child that has changed user.
        let unread = || Process {
            pid,
            pgid: sys::group_of(pid).unwrap_or_default(),
            state: '?',
            ..Process::default()
        };
        Process {
            is_our_child: true,
            ..read.unwrap_or_else(unread)
        }
    }

    /// The child of lameduck's that `pid` is, or descends from. Where there is no `/proc`, all that
    /// is known is its own group.
    pub fn topmost_ancestor(&mut self, mut pid: Pid) -> Option<Process> {
        const DEEPEST: usize = 1000;
        let own_pid = self.own_pid;
        let Some(proc) = self.proc() else {
            let group = sys::group_of(pid).filter(|_| pid.0 > 0)?;
            return Some(Process {
                pid,
                pgid: group,
                ..Process::default()
            });
        };
        for _ in 0..DEEPEST {
            match proc.process(pid)?.parent {
                parent if parent == own_pid => {
                    return Some(self.child(pid)).filter(|it| !self.is_stranger(it));
                }
                parent => pid = parent,
            }
        }
        None
    }

    pub fn is_stranger(&self, child: &Process) -> bool {
        self.strangers.as_ref().is_some_and(|strangers| {
            strangers.processes.contains(&child.identity())
                || strangers.groups.contains(&child.pgid)
        })
    }

    pub fn handles(&mut self, pid: Pid, signal: Signal) -> bool {
        let details = |proc: &mut Proc| {
            proc.process(pid)
                .map(|process| proc.details(&process, None))
        };
        let details = self.proc().and_then(details);
        details.is_some_and(|details| details.catches(signal))
    }

    /// `epoch` is what the scan's time limit counts from.
    pub fn scan(&mut self, scan: &Scan, wanted: &ProcessTracker, epoch: Instant) -> Snapshot {
        let began = Instant::now();
        let mut coverage = Coverage::Complete;
        let mut is_in_time = || {
            if scan.until.is_some_and(|until| epoch.elapsed() >= until) {
                coverage = Coverage::Partial;
            }
            coverage == Coverage::Complete
        };
        let mut listeners = Listeners::default();
        let walked = self.walk((scan.depth, &mut listeners), wanted, &mut is_in_time);
        let ran_short = self.proc.take_if(|proc| proc.ran_short()).is_some();
        let (mut processes, saw_child) = walked.filter(|_| !ran_short).unwrap_or_else(|| {
            coverage = Coverage::NoProc;
            (Vec::new(), false)
        });
        if scan.depth == Depth::Full && coverage == Coverage::Complete {
            self.guess_listeners(&mut processes, &mut listeners);
        }
        let has_unlisted_child = !saw_child && self.strangers.is_none() && children::any();
        let mut ports = scan.ports.clone();
        if scan.depth == Depth::Full && coverage == Coverage::NoProc {
            ports.extend(listeners::all_ports(self.health_port));
        }
        Snapshot {
            connections: listeners::connections(&processes, &ports),
            processes,
            coverage,
            has_unlisted_child,
            cost: began.elapsed(),
        }
    }

    /// Returns the processes, and whether lameduck has any child, wanted or not.
    fn walk(
        &mut self,
        (depth, listeners): (Depth, &mut Listeners),
        wanted: &ProcessTracker,
        is_in_time: &mut dyn FnMut() -> bool,
    ) -> Option<(Vec<Process>, bool)> {
        let (own_pid, adopts_orphans) = (self.own_pid, self.adopts_orphans);
        self.proc()?.keep_files_open(depth == Depth::Signals);
        let own_children = self.proc()?.children(own_pid, 1).filter(|_| adopts_orphans);
        let (is_our_child, mut listing) = match own_children {
            Some(children) => (children, None),
            None => {
                let listing = list(self.proc()?, is_in_time)?;
                (self.topmost_in(&listing, wanted), Some(listing))
            }
        };
        let mut found = Vec::new();
        let unskipped = is_our_child.iter().filter(|&&pid| !wanted.scan_skips(pid));
        for &pid in unskipped.take_while(|_| is_in_time()) {
            let child = self.child(pid);
            let is_root = wanted.units().owner_of_root(pid).is_some();
            if is_root || !(self.is_stranger(&child) || wanted.scan_skips_orphan(&child)) {
                found.push(child);
            }
        }
        let (proc, mut visited) = (self.proc()?, 0);
        // A signal for one process spares nobody, so it is enough to know the program.
        if let ([only], Depth::Signals, None) = (&mut found[..], depth, &listing)
            && proc
                .children(only.pid, only.threads)
                .is_some_and(|it| it.is_empty())
        {
            only.details.cmdline = proc.arguments(only);
            return Some((found, true));
        }
        proc.keep_files_open(false);
        while let Some(parent) = found.get_mut(visited).filter(|_| is_in_time()) {
            visited += 1;
            if parent.is_zombie {
                continue;
            }
            let pick: PickListeners<'_> = &mut |inodes| listeners.among(inodes);
            if depth > Depth::Outline {
                parent.details = proc.details(parent, (depth == Depth::Full).then_some(pick));
            }
            let (pid, threads) = (parent.pid, parent.threads);
            if let Some(listing) = &mut listing {
                found.extend(listing.remove(&pid).unwrap_or_default());
                continue;
            }
            let children = proc.children(pid, threads).unwrap_or_default();
            for child in children.into_iter().take_while(|_| is_in_time()) {
                // Its parent may have ended meanwhile.
                let child = proc
                    .process(child)
                    .filter(|it| [pid, own_pid].contains(&it.parent));
                found.extend(child.map(|child| Process {
                    parent: pid,
                    ..child
                }));
            }
        }
        Some((found, !is_our_child.is_empty()))
    }

    /// Where the kernel refused to make lameduck a subreaper, only its group marks an orphan.
    fn topmost_in(&self, listing: &Listing, wanted: &ProcessTracker) -> Vec<Pid> {
        let is_in_our_group = |group: Pgid| wanted.units().owner_of_group(group).is_some();
        let is_orphan = |process: &Process| {
            !self.adopts_orphans
                && !process.is_zombie
                && is_in_our_group(process.pgid)
                && !sys::group_of(process.parent).is_some_and(is_in_our_group)
        };
        let all = listing.values().flatten();
        let is_our_child =
            all.filter(|process| process.parent == self.own_pid || is_orphan(process));
        is_our_child.map(|process| process.pid).collect()
    }
}

fn list(proc: &mut Proc, is_in_time: &mut dyn FnMut() -> bool) -> Option<Listing> {
    let mut listing = Listing::new();
    for pid in proc.pids()?.take_while(|_| is_in_time()) {
        if let Some(process) = proc.process(pid) {
            let siblings = listing.entry(process.parent).or_default();
            let place = siblings.partition_point(|it| it.start_time <= process.start_time);
            siblings.insert(place, process);
        }
    }
    Some(listing)
}
