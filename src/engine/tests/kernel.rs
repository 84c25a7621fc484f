//! A model kernel, which reuses pids as soon as it may and cuts some scans short.

use super::scenario::{PORT, Program, Scenario};
use crate::engine::*;
use crate::types::{
    Coverage, Details, ExitStatus, Pgid, Pid, Process, Signal, Snapshot, Socket, SocketState,
    Target,
};

/// A signal that lameduck sent to a process, and that the process did not ignore.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub signal: Signal,
    /// The length of `World::record` at the time.
    pub place: usize,
}

/// A process, with all that has happened to it.
pub struct Modelled {
    pub process: Process,
    pub program: Program,
    pub unit: Unit,
    /// The tag or the group shows who owns this process, whatever becomes of its parent.
    pub traceable: bool,
    pub in_roots_group: bool,
    /// lameduck started this process itself.
    pub is_root: bool,
    /// The index of the process that forked it.
    pub forked_by: Option<usize>,
    pub ended_at: Option<Time>,
    /// `born` and `ended` are places in `World::record`.
    pub born: usize,
    pub exits_at: Option<Time>,
    pub status: Option<ExitStatus>,
    pub ended: Option<usize>,
    pub reaped: bool,
    /// The signals that reached the process.
    pub heard: Vec<Delivery>,
}

pub struct Kernel<'s> {
    scenario: &'s Scenario,
    /// In order of birth, the dead included.
    pub processes: Vec<Modelled>,
    pub now: Time,
    /// The length of `World::record`.
    pub place: usize,
    scans: usize,
}

impl<'s> Kernel<'s> {
    pub fn new(scenario: &'s Scenario) -> Self {
        Self { scenario, processes: Vec::new(), now: Time::ZERO, place: 0, scans: 0 }
    }

    pub fn living(&self) -> impl Iterator<Item = &Modelled> {
        self.processes.iter().filter(|modelled| modelled.status.is_none())
    }

    fn present(&self) -> impl Iterator<Item = &Modelled> {
        self.processes.iter().filter(|modelled| !modelled.reaped)
    }

    pub fn has_members(&self, group: Pgid) -> bool {
        self.present().any(|modelled| modelled.process.pgid == group)
    }

    pub fn has_children(&self) -> bool {
        self.present().next().is_some()
    }

    /// The index of the living process that the random number `who` stands for.
    pub fn pick(&self, who: usize) -> Option<usize> {
        let living: Vec<usize> = (0..self.processes.len())
            .filter(|&index| self.processes[index].status.is_none())
            .collect();
        if living.is_empty() {
            return None;
        }
        Some(living[who % living.len()])
    }

    fn lowest_free_pid(&self) -> Pid {
        let is_taken = |pid: Pid| {
            self.present().any(|modelled| modelled.process.pid == pid)
                || self.has_members(pid.as_pgid())
        };
        (2..).map(Pid).find(|&pid| !is_taken(pid)).unwrap()
    }

    pub fn fork(&mut self, unit: Unit, forked_by: Option<usize>, program: &Program) {
        let pid = self.lowest_free_pid();
        let parent = forked_by.map(|index| &self.processes[index]);
        let pgid = match parent {
            Some(parent) if !program.own_group => parent.process.pgid,
            _ => pid.as_pgid(),
        };
        let in_roots_group =
            parent.is_none_or(|parent| parent.in_roots_group && !program.own_group);
        let tag = match parent {
            _ if program.drops_tag => None,
            Some(parent) => parent.process.tag,
            None => Some(unit.tag()),
        };

        let process = Process {
            pid,
            parent: parent.map_or(Pid::INIT, |parent| parent.process.pid),
            pgid,
            start_time: self.processes.len() as u64 + 1,
            state: 'S',
            tag,
            details: program.details.clone(),
            ..Process::default()
        };
        let has_readable_tag = tag.is_some() && !self.scenario.blind;
        self.processes.push(Modelled {
            process,
            program: program.clone(),
            unit,
            traceable: parent.is_none_or(|parent| parent.traceable)
                && (in_roots_group || has_readable_tag),
            in_roots_group,
            is_root: parent.is_none(),
            forked_by,
            ended_at: None,
            born: self.place,
            exits_at: program.lives.map(|lives| self.now + lives),
            status: None,
            ended: None,
            reaped: false,
            heard: Vec::new(),
        });
    }

    pub fn end(&mut self, who: usize, status: ExitStatus) {
        let ended = &mut self.processes[who];
        ended.status = Some(status);
        ended.ended = Some(self.place);
        ended.ended_at = Some(self.now);
        ended.reaped = ended.process.parent != Pid::INIT;
        let pid = ended.process.pid;
        for orphan in self.processes.iter_mut().filter(|modelled| modelled.process.parent == pid) {
            orphan.process.parent = Pid::INIT;
        }
    }

    pub fn end_those_due(&mut self) {
        for who in 0..self.processes.len() {
            let modelled = &self.processes[who];
            if modelled.status.is_none() && modelled.exits_at.is_some_and(|at| at <= self.now) {
                self.end(who, ExitStatus::Exited(modelled.program.code));
            }
        }
    }

    pub fn has_zombie(&self) -> bool {
        self.present().any(|modelled| modelled.status.is_some())
    }

    pub fn reap(&mut self, is_traced: bool) -> Option<Exit> {
        let zombie = self
            .processes
            .iter_mut()
            .find(|modelled| modelled.status.is_some() && !modelled.reaped)?;
        zombie.reaped = true;
        let Process { pid, pgid, .. } = zombie.process;
        let process = match (is_traced, self.scenario.blind) {
            (true, false) => zombie.process.clone(),
            (true, true) => Process { pid, pgid, ..Process::default() },
            (false, _) => Process { pid, ..Process::default() },
        };
        Some(Exit { process, status: zombie.status?, tty: None })
    }

    pub fn send(&mut self, target: Target, signal: Signal) {
        if let Target::Process(pid) | Target::Leader(pid) = target {
            let holder =
                self.processes.iter().rfind(|modelled| modelled.process.pid == pid).unwrap();
            let is_known_to_be_free =
                holder.reaped && holder.process.parent == Pid::INIT && holder.is_root;
            assert!(!is_known_to_be_free, "signalled pid {pid}, which is free for reuse");
        }
        for who in 0..self.processes.len() {
            let Modelled { process, program, status, heard, exits_at, .. } =
                &mut self.processes[who];
            let is_target = match target {
                Target::Process(pid) => process.pid == pid,
                Target::Leader(pid) => process.pgid == pid.as_pgid(),
                Target::Group(group) => process.pgid == group,
                Target::Everyone => self.scenario.is_pid_1,
            };
            if !is_target || status.is_some() || process.details.ignores(signal) {
                continue;
            }
            heard.push(Delivery { signal, place: self.place });
            if process.details.catches(signal) {
                *exits_at = exits_at.or(program.drains_in.map(|time| self.now + time));
            } else if !program.unkillable && signal != Signal::HUP {
                self.end(who, ExitStatus::Killed(signal));
            }
        }
    }

    /// The processes that a complete scan would list.
    fn list(&self, scan: &Scan, tracker: &ProcessTracker) -> Vec<Process> {
        let mut processes: Vec<Process> = Vec::new();
        for Modelled { process, status, .. } in self.present() {
            let is_our_child = process.parent == Pid::INIT;
            let is_listed = if is_our_child {
                !scan.skips(tracker.trace(process))
            } else {
                processes.iter().any(|parent| parent.pid == process.parent)
            };
            let details =
                if scan.depth > Depth::Stat { process.details.clone() } else { Details::default() };
            if is_listed {
                let tag = if is_our_child { process.tag } else { None };
                processes.push(Process {
                    is_our_child,
                    is_zombie: status.is_some(),
                    tag,
                    details,
                    ..process.clone()
                });
            }
        }
        processes
    }

    fn connections(&self) -> Vec<Socket> {
        if self.now >= self.scenario.connections_close_at {
            return Vec::new();
        }
        vec![Socket {
            address: PORT,
            state: SocketState::Established,
            inode: 1,
            unread: 0,
            tcp_info: None,
        }]
    }

    pub fn scan(&mut self, scan: &Scan, tracker: &ProcessTracker) -> Snapshot {
        self.scans += 1;
        let mut processes = if self.scenario.blind { Vec::new() } else { self.list(scan, tracker) };
        let is_cut_short =
            scan.until.is_some() && self.scenario.cuts_scans && self.scans.is_multiple_of(3);
        let coverage = match (self.scenario.blind, is_cut_short) {
            (true, _) => Coverage::NoProc,
            (false, true) => Coverage::Partial,
            (false, false) => Coverage::Complete,
        };
        if coverage == Coverage::Partial {
            processes.truncate(processes.len() / 2);
        }
        Snapshot {
            processes,
            coverage,
            connections: Some(self.connections()),
            has_unlisted_child: self.scenario.blind && self.has_children(),
            cost: Time::ZERO,
        }
    }
}
