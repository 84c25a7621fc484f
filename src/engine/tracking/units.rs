//! Whose each descendant is.
//!
//! A child goes with its parent. An orphan goes with the owner that it was last seen under, or
//! whose tag it wears, or whose group it is in. Failing all three it is a stray.

use crate::engine::event::Owner;
use crate::engine::log_event::Names;
use crate::types::process::{Coverage, Identity, Pgid, Pid, Process, Snapshot};
use std::collections::HashMap;

/// What can be signalled of an owner without a process table.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Handles {
    /// The process that lameduck started, until it is reaped.
    pub root: Option<Pid>,
    /// The group that the root founded, until that is empty.
    pub group: Option<Pgid>,
    /// No other service has a process, so all that is in the PID namespace may be signalled.
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    owner: Owner,
    root: Option<Pid>,
}

#[derive(Debug, Default)]
pub struct Owners {
    /// By tag: each owner that may have a process.
    slots: Vec<Option<Slot>>,
    occupied_services: usize,
    roots: HashMap<Pid, Owner>,
    /// The groups of roots that have been reaped, while they have members.
    leaderless: Vec<(Pgid, Owner)>,
    seen: HashMap<Identity, Owner>,
}

impl Owners {
    fn slot(&self, owner: Owner) -> Option<Slot> {
        *self.slots.get(owner.tag().0 as usize)?
    }

    pub fn root(&self, owner: Owner) -> Option<Pid> {
        self.slot(owner)?.root
    }

    pub fn owner_of_root(&self, pid: Pid) -> Option<Owner> {
        self.roots.get(&pid).copied()
    }

    pub fn owner_of_group(&self, group: Pgid) -> Option<Owner> {
        let leaderless = self.leaderless.iter().find(|entry| entry.0 == group);
        (self.owner_of_root(Pid(group.0))).or(leaderless.map(|entry| entry.1))
    }

    pub fn may_have_processes(&self, owner: Owner) -> bool {
        self.slot(owner).is_some()
    }

    pub fn occupied(&self) -> impl Iterator<Item = Owner> {
        self.slots.iter().flatten().map(|slot| slot.owner)
    }

    pub fn leaderless_groups(&self) -> impl Iterator<Item = Pgid> {
        self.leaderless.iter().map(|entry| entry.0)
    }

    pub fn handles(&self, owner: Owner) -> Handles {
        let root = self.root(owner);
        let leaderless = self.leaderless.iter().find(|entry| entry.1 == owner);
        let is_counted = matches!(owner, Owner::Service(_)) && self.may_have_processes(owner);
        Handles {
            root,
            group: root.map(Pid::as_pgid).or(leaderless.map(|entry| entry.0)),
            is_last: self.occupied_services == usize::from(is_counted),
        }
    }

    pub fn on_forked(&mut self, owner: Owner, root: Pid) {
        self.release(owner);
        // The kernel gives out a pid only when no group has that id.
        self.on_group_emptied(root.as_pgid());
        let index = owner.tag().0 as usize;
        self.slots.resize(self.slots.len().max(index + 1), None);
        self.slots[index] = Some(Slot {
            owner,
            root: Some(root),
        });
        self.roots.insert(root, owner);
        self.occupied_services += usize::from(matches!(owner, Owner::Service(_)));
    }

    /// Returns the owner, if `process` was a root.
    pub fn on_reaped(&mut self, process: &Process) -> Option<Owner> {
        self.seen.remove(&process.identity());
        let owner = self.roots.remove(&process.pid)?;
        self.slots[owner.tag().0 as usize] = Some(Slot { owner, root: None });
        self.leaderless.push((process.pid.as_pgid(), owner));
        Some(owner)
    }

    pub fn on_group_emptied(&mut self, group: Pgid) {
        self.leaderless.retain(|entry| entry.0 != group);
    }

    /// No process of `owner` is left.
    pub fn release(&mut self, owner: Owner) {
        let slot = self.slots.get_mut(owner.tag().0 as usize);
        let Some(slot) = slot.and_then(Option::take) else {
            return;
        };
        self.occupied_services -= usize::from(matches!(owner, Owner::Service(_)));
        if let Some(root) = slot.root {
            self.roots.remove(&root);
        }
        self.leaderless.retain(|entry| entry.1 != owner);
        self.seen.retain(|_, seen_under| *seen_under != owner);
    }

    /// The owner of a process that has no descendant of lameduck for a parent.
    pub fn trace(&self, process: &Process) -> Option<Owner> {
        let by_memory = || self.seen.get(&process.identity()).copied();
        let by_tag = || Some((*self.slots.get(process.tag?.0 as usize)?)?.owner);
        let by_group = || {
            // A process whose pid is the id of a leaderless group has been given that id anew.
            let is_founder = process.group == process.pid.as_pgid();
            self.owner_of_group(process.group).filter(|_| !is_founder)
        };
        let by_descent = self.owner_of_root(process.pid).or_else(by_memory);
        by_descent.or_else(by_tag).or_else(by_group)
    }

    /// The owner of each process in `table`, and the strays, which go to `keeper`.
    pub fn assign(&self, table: &Snapshot, keeper: Option<Owner>) -> (Vec<Option<Owner>>, Names) {
        let mut by_pid: HashMap<Pid, Owner> = HashMap::new();
        let (mut owners, mut strays) = (Vec::new(), Names::default());
        for process in &table.processes {
            let traced = match process.is_our_child {
                true => self.trace(process),
                false => by_pid.get(&process.parent).copied(),
            };
            if traced.is_none() && process.is_our_child && !process.is_zombie {
                strays.add(process);
            }
            let owner = traced.or(keeper);
            by_pid.extend(owner.map(|owner| (process.pid, owner)));
            owners.push(owner);
        }
        (owners, strays)
    }

    /// Notes each one's owner, for when its parent has gone. The table lists only the owners for
    /// which `was_scanned` holds.
    pub fn remember(
        &mut self,
        table: &Snapshot,
        owners: &[Option<Owner>],
        was_scanned: &dyn Fn(Owner) -> bool,
    ) {
        if table.coverage == Coverage::Complete {
            self.seen.retain(|_, owner| !was_scanned(*owner));
        }
        for (process, owner) in table.processes.iter().zip(owners) {
            if let Some(owner) = *owner {
                self.seen.insert(process.identity(), owner);
            }
        }
    }
}
