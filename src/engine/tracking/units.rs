//! Whose each descendant is.
//!
//! A child goes with its parent. An orphan goes with the owner that it was last seen under, or
//! whose tag it wears, or whose group it is in. Failing all three it is a stray.

use crate::engine::event::Unit;
use crate::engine::log_event::ProcessList;
use crate::types::process::{Coverage, Identity, Pgid, Pid, Process, Snapshot};
use std::collections::HashMap;

/// What can be signalled of an owner without a process table.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KillTargets {
    /// The process that lameduck started, until it is reaped.
    pub root: Option<Pid>,
    /// The group that the root founded, until that is empty.
    pub group: Option<Pgid>,
    /// No other service has a process, so all that is in the PID namespace may be signalled.
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    unit: Unit,
    root: Option<Pid>,
}

#[derive(Debug, Default)]
pub struct Units {
    /// By tag: each owner that may have a process.
    slots: Vec<Option<Slot>>,
    occupied_services: usize,
    roots: HashMap<Pid, Unit>,
    /// The groups of roots that have been reaped, while they have members.
    leaderless: Vec<(Pgid, Unit)>,
    seen: HashMap<Identity, Unit>,
}

impl Units {
    fn slot(&self, unit: Unit) -> Option<Slot> {
        *self.slots.get(unit.tag().0 as usize)?
    }

    pub fn root(&self, unit: Unit) -> Option<Pid> {
        self.slot(unit)?.root
    }

    pub fn owner_of_root(&self, pid: Pid) -> Option<Unit> {
        self.roots.get(&pid).copied()
    }

    pub fn owner_of_group(&self, group: Pgid) -> Option<Unit> {
        let leaderless = self.leaderless.iter().find(|entry| entry.0 == group);
        (self.owner_of_root(Pid(group.0))).or(leaderless.map(|entry| entry.1))
    }

    pub fn may_have_processes(&self, unit: Unit) -> bool {
        self.slot(unit).is_some()
    }

    pub fn occupied(&self) -> impl Iterator<Item = Unit> {
        self.slots.iter().flatten().map(|slot| slot.unit)
    }

    pub fn leaderless_groups(&self) -> impl Iterator<Item = Pgid> {
        self.leaderless.iter().map(|entry| entry.0)
    }

    pub fn handles(&self, unit: Unit) -> KillTargets {
        let root = self.root(unit);
        let leaderless = self.leaderless.iter().find(|entry| entry.1 == unit);
        let is_counted = matches!(unit, Unit::Service(_)) && self.may_have_processes(unit);
        KillTargets {
            root,
            group: root.map(Pid::as_pgid).or(leaderless.map(|entry| entry.0)),
            is_last: self.occupied_services == usize::from(is_counted),
        }
    }

    pub fn on_forked(&mut self, unit: Unit, root: Pid) {
        self.release(unit);
        // The kernel gives out a pid only when no group has that id.
        self.on_group_emptied(root.as_pgid());
        let index = unit.tag().0 as usize;
        self.slots.resize(self.slots.len().max(index + 1), None);
        self.slots[index] = Some(Slot {
            unit,
            root: Some(root),
        });
        self.roots.insert(root, unit);
        self.occupied_services += usize::from(matches!(unit, Unit::Service(_)));
    }

    /// Returns the owner, if `process` was a root.
    pub fn on_reaped(&mut self, process: &Process) -> Option<Unit> {
        self.seen.remove(&process.identity());
        let unit = self.roots.remove(&process.pid)?;
        self.slots[unit.tag().0 as usize] = Some(Slot { unit, root: None });
        self.leaderless.push((process.pid.as_pgid(), unit));
        Some(unit)
    }

    pub fn on_group_emptied(&mut self, group: Pgid) {
        self.leaderless.retain(|entry| entry.0 != group);
    }

    /// No process of `owner` is left.
    pub fn release(&mut self, unit: Unit) {
        let slot = self.slots.get_mut(unit.tag().0 as usize);
        let Some(slot) = slot.and_then(Option::take) else {
            return;
        };
        self.occupied_services -= usize::from(matches!(unit, Unit::Service(_)));
        if let Some(root) = slot.root {
            self.roots.remove(&root);
        }
        self.leaderless.retain(|entry| entry.1 != unit);
        self.seen.retain(|_, seen_under| *seen_under != unit);
    }

    /// The owner of a process that has no descendant of lameduck for a parent.
    pub fn trace(&self, process: &Process) -> Option<Unit> {
        let by_memory = || self.seen.get(&process.identity()).copied();
        let by_tag = || Some((*self.slots.get(process.tag?.0 as usize)?)?.unit);
        let by_group = || {
            // A process whose pid is the id of a leaderless group has been given that id anew.
            let is_founder = process.pgid == process.pid.as_pgid();
            self.owner_of_group(process.pgid).filter(|_| !is_founder)
        };
        let by_descent = self.owner_of_root(process.pid).or_else(by_memory);
        by_descent.or_else(by_tag).or_else(by_group)
    }

    /// The owner of each process in `table`, and the strays, which go to `keeper`.
    pub fn assign(
        &self,
        table: &Snapshot,
        keeper: Option<Unit>,
    ) -> (Vec<Option<Unit>>, ProcessList) {
        let mut by_pid: HashMap<Pid, Unit> = HashMap::new();
        let (mut units, mut strays) = (Vec::new(), ProcessList::default());
        for process in &table.processes {
            let traced = match process.is_our_child {
                true => self.trace(process),
                false => by_pid.get(&process.parent).copied(),
            };
            if traced.is_none() && process.is_our_child && !process.is_zombie {
                strays.add(process);
            }
            let unit = traced.or(keeper);
            by_pid.extend(unit.map(|unit| (process.pid, unit)));
            units.push(unit);
        }
        (units, strays)
    }

    /// Notes each one's owner, for when its parent has gone. The table lists only the owners for
    /// which `was_scanned` holds.
    pub fn remember(
        &mut self,
        table: &Snapshot,
        units: &[Option<Unit>],
        was_scanned: &dyn Fn(Unit) -> bool,
    ) {
        if table.coverage == Coverage::Complete {
            self.seen.retain(|_, unit| !was_scanned(*unit));
        }
        for (process, unit) in table.processes.iter().zip(units) {
            if let Some(unit) = *unit {
                self.seen.insert(process.identity(), unit);
            }
        }
    }
}
