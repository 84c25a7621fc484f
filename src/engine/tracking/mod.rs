//! Which unit each process belongs to.
//!
//! A child belongs to its parent's unit. An orphan belongs to the unit that it was last seen under,
//! or whose tag it has, or whose process group it is in. Failing all three, it is untraced.

pub mod throttle;
mod view;

pub use view::{KillTargets, ProcessesByUnit, UnitView};

use crate::engine::{ProcessList, Unit};
use crate::types::{Coverage, Identity, Pgid, Pid, Process, Snapshot, Tag};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Clone, Copy, Debug)]
struct Entry {
    unit: Unit,
    /// The process that lameduck started, until it is reaped.
    main: Option<Pid>,
}

/// A scan, grouped by unit.
pub struct GroupedScan<'s> {
    pub by_unit: ProcessesByUnit<'s>,
    /// The living orphans whose unit is not known.
    pub untraced: ProcessList,
}

#[derive(Debug, Default)]
pub struct ProcessTracker {
    /// The command, if nothing else is ever run. Every process then belongs to it.
    sole_unit: Option<Unit>,
    /// Each unit that may have a process.
    entries: BTreeMap<Tag, Entry>,
    service_count: usize,
    mains: HashMap<Pid, Unit>,
    /// The groups whose main process has been reaped, while they have members.
    leaderless: HashMap<Pgid, Unit>,
    seen: HashMap<Identity, Unit>,
}

impl ProcessTracker {
    pub fn new(sole_unit: Option<Unit>) -> Self {
        Self { sole_unit, ..Self::default() }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.sole_unit);
    }

    pub fn sole_unit(&self) -> Option<Unit> {
        self.sole_unit
    }

    pub fn main(&self, unit: Unit) -> Option<Pid> {
        self.entries.get(&unit.tag())?.main
    }

    pub fn unit_of_main(&self, pid: Pid) -> Option<Unit> {
        self.mains.get(&pid).copied()
    }

    pub fn unit_of_group(&self, pgid: Pgid) -> Option<Unit> {
        let Pgid(leader) = pgid;
        self.unit_of_main(Pid(leader)).or(self.leaderless.get(&pgid).copied())
    }

    pub fn may_have_processes(&self, unit: Unit) -> bool {
        self.entries.contains_key(&unit.tag())
    }

    pub fn units(&self) -> impl Iterator<Item = Unit> {
        self.entries.values().map(|entry| entry.unit)
    }

    pub fn leaderless_groups(&self) -> Vec<Pgid> {
        self.leaderless.keys().copied().collect()
    }

    pub fn targets(&self, unit: Unit) -> KillTargets {
        let main = self.main(unit);
        let leaderless =
            || self.leaderless.iter().find(|&(_, &owner)| owner == unit).map(|(&pgid, _)| pgid);
        let is_counted = matches!(unit, Unit::Service(_)) && self.may_have_processes(unit);
        KillTargets {
            main,
            pgid: main.map(Pid::as_pgid).or_else(leaderless),
            is_last: self.service_count == usize::from(is_counted),
        }
    }

    pub fn on_forked(&mut self, unit: Unit, pid: Pid) {
        self.release(unit);
        // The kernel hands out a pid only when no group has that id.
        self.on_group_emptied(pid.as_pgid());
        let main = Some(pid);
        self.entries.insert(unit.tag(), Entry { unit, main });
        self.mains.insert(pid, unit);
        self.service_count += usize::from(matches!(unit, Unit::Service(_)));
    }

    /// Returns the unit, if `process` was its main process.
    pub fn on_reaped(&mut self, process: &Process) -> Option<Unit> {
        self.seen.remove(&process.identity());
        let unit = self.mains.remove(&process.pid)?;
        self.entries.insert(unit.tag(), Entry { unit, main: None });
        self.leaderless.insert(process.pid.as_pgid(), unit);
        Some(unit)
    }

    pub fn on_group_emptied(&mut self, pgid: Pgid) {
        self.leaderless.remove(&pgid);
    }

    /// Forgets a unit that has no process left.
    pub fn release(&mut self, unit: Unit) {
        let Some(entry) = self.entries.remove(&unit.tag()) else {
            return;
        };
        self.service_count -= usize::from(matches!(unit, Unit::Service(_)));
        if let Some(main) = entry.main {
            self.mains.remove(&main);
        }
        self.leaderless.retain(|_, owner| *owner != unit);
        self.seen.retain(|_, owner| *owner != unit);
    }

    /// The unit of one of lameduck's own children.
    pub fn trace(&self, child: &Process) -> Option<Unit> {
        if let Some(unit) = self.unit_of_main(child.pid) {
            return Some(unit);
        }
        if let Some(&unit) = self.seen.get(&child.identity()) {
            return Some(unit);
        }
        if let Some(entry) = child.tag.and_then(|tag| self.entries.get(&tag)) {
            return Some(entry.unit);
        }
        // If the child leads a group with a remembered id, then that id has been reused.
        if child.is_group_leader() { None } else { self.unit_of_group(child.pgid) }
    }

    /// Like [`Self::trace`], but with a lone command every child belongs to the command.
    pub fn unit_of(&self, process: &Process) -> Option<Unit> {
        let traced = self.trace(process);
        if process.is_our_child { traced.or(self.sole_unit) } else { traced }
    }

    /// Groups a scan of the units `scanned`, and remembers each process for when its parent has
    /// gone. Untraced orphans go to `fallback`, and are returned too.
    pub fn on_scan<'s>(
        &mut self,
        snapshot: &'s Snapshot,
        scanned: &BTreeSet<Unit>,
        fallback: Option<Unit>,
    ) -> GroupedScan<'s> {
        let mut by_unit = ProcessesByUnit::new(snapshot);
        let mut untraced = ProcessList::default();
        let mut by_pid: HashMap<Pid, (Identity, Unit)> = HashMap::new();
        for process in &snapshot.processes {
            let traced = if process.is_our_child {
                self.trace(process)
            } else {
                by_pid.get(&process.parent).map(|&(_, unit)| unit)
            };
            if traced.is_none() && process.is_our_child && !process.is_zombie {
                untraced.add(process);
            }
            if let Some(unit) = traced.or(fallback) {
                by_pid.insert(process.pid, (process.identity(), unit));
                by_unit.push(unit, process);
            }
        }
        if snapshot.coverage == Coverage::Complete {
            self.seen.retain(|_, unit| !scanned.contains(unit));
        }
        self.seen.extend(by_pid.into_values());
        GroupedScan { by_unit, untraced }
    }
}
