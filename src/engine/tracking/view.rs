//! What one scan shows of each unit.

use crate::engine::Unit;
use crate::engine::traffic::in_flight::accepted_by;
use crate::types::{Address, Coverage, Pgid, Pid, Process, Snapshot, Socket};
use std::collections::{BTreeMap, BTreeSet};

/// What can be signalled of a unit without a scan.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KillTargets {
    /// The process that lameduck started, until it is reaped.
    pub main: Option<Pid>,
    /// The main process's group, until it is empty.
    pub pgid: Option<Pgid>,
    /// No other service has a process, so the whole PID namespace may be signalled.
    pub is_last: bool,
}

pub struct ProcessesByUnit<'s> {
    pub snapshot: &'s Snapshot,
    processes: BTreeMap<Unit, Vec<&'s Process>>,
}

impl<'s> ProcessesByUnit<'s> {
    pub fn new(snapshot: &'s Snapshot) -> Self {
        let processes = BTreeMap::new();
        Self { snapshot, processes }
    }

    pub fn push(&mut self, unit: Unit, process: &'s Process) {
        self.processes.entry(unit).or_default().push(process);
    }

    /// Counts the processes of `from` under `into`.
    pub fn merge(&mut self, from: Unit, into: Unit) {
        let moved = self.processes.remove(&from).unwrap_or_default();
        self.processes.entry(into).or_default().extend(moved);
    }

    pub fn retain(&mut self, unit: Unit, mut is_kept: impl FnMut(&Process) -> bool) {
        if let Some(processes) = self.processes.get_mut(&unit) {
            processes.retain(|process| is_kept(process));
        }
    }

    pub fn of(&self, unit: Unit) -> &[&'s Process] {
        self.processes.get(&unit).map_or(&[], Vec::as_slice)
    }

    pub fn view(&self, unit: Unit, targets: KillTargets) -> UnitView<'_> {
        UnitView { processes: self.of(unit), targets, snapshot: self.snapshot }
    }
}

#[derive(Clone, Copy)]
pub struct UnitView<'a> {
    pub processes: &'a [&'a Process],
    pub targets: KillTargets,
    pub snapshot: &'a Snapshot,
}

impl<'a> UnitView<'a> {
    pub fn listeners(self) -> BTreeSet<&'a Address> {
        self.processes.iter().flat_map(|process| &process.details.listeners).collect()
    }

    /// The connections that the unit's listening sockets accepted. Without `/proc`, every
    /// connection.
    pub fn connections(self) -> Vec<&'a Socket> {
        let all = self.snapshot.connections.as_deref().unwrap_or_default();
        match self.snapshot.coverage {
            Coverage::NoProc => all.iter().collect(),
            Coverage::Complete | Coverage::Partial => {
                let addresses =
                    self.processes.iter().flat_map(|process| process.details.addresses());
                accepted_by(&addresses.collect(), all)
            }
        }
    }

    pub fn is_surely_empty(self) -> bool {
        let may_be_unlisted = match self.snapshot.coverage {
            Coverage::Complete => false,
            Coverage::Partial => true,
            Coverage::NoProc => self.targets.pgid.is_some(),
        };
        let may_own_unlisted_child = self.targets.is_last && self.snapshot.has_unlisted_child;
        self.processes.is_empty()
            && self.targets.main.is_none()
            && !may_be_unlisted
            && !may_own_unlisted_child
    }
}
