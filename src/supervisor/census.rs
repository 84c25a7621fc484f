//! Which processes are lameduck's descendants.

use crate::lifecycle::SurveyOrder;
use crate::process::{Pid, Process, Survey};
use crate::sys::table::Table;
use crate::sys::{self, children, signals};
use std::collections::{HashMap, HashSet};

pub struct Census {
    own_pid: Pid,
    pub adopts_orphans: bool,
    /// lameduck had children before it started any.
    pub had_children: bool,
    /// The last survey found no usable `/proc`.
    pub is_blind: bool,
    /// The groups that lameduck founded for services, while they may have members.
    groups: Vec<Pid>,
    /// Children from before `exec lameduck`, if there were any and lameduck is not PID 1.
    strangers: Option<Strangers>,
}

#[derive(Default)]
struct Strangers {
    /// Each pid with its start time.
    processes: Vec<(Pid, u64)>,
    /// Their groups, which is all that tells their future orphans from the command's.
    groups: Vec<Pid>,
}

impl Census {
    /// Must run before lameduck starts anything.
    pub fn begin() -> Self {
        let mut census = Self {
            own_pid: sys::own_pid(),
            adopts_orphans: children::adopt_orphans(),
            had_children: children::any(),
            is_blind: false,
            groups: Vec::new(),
            strangers: None,
        };
        if census.own_pid != 1 && census.had_children {
            let order = SurveyOrder {
                spare: Vec::new(),
                with_habits: false,
                until: None,
            };
            let mut strangers = Strangers {
                groups: vec![sys::own_group()],
                ..Strangers::default()
            };
            if let Survey::Table { processes, .. } = census.survey(&order, &|| false) {
                strangers.processes.extend(
                    processes
                        .iter()
                        .map(|process| (process.pid, process.started)),
                );
                strangers
                    .groups
                    .extend(processes.iter().map(|process| process.group));
            }
            census.strangers = Some(strangers);
        }
        census
    }

    pub fn add_group(&mut self, group: Pid) {
        self.groups.push(group);
    }

    /// Forgets the group of a reaped founder if it is empty, since its id can then be reused.
    pub fn on_reaped(&mut self, pid: Pid) {
        self.groups
            .retain(|&group| group != pid || signals::group_has_members(group));
    }

    /// Whether, given that lameduck has no children, nothing else is left either.
    pub fn is_empty_without_children(&self) -> bool {
        self.adopts_orphans || self.groups.is_empty()
    }

    pub fn survey(&mut self, order: &SurveyOrder, out_of_time: &dyn Fn() -> bool) -> Survey {
        let table = Table::open().zip(Table::pids());
        self.is_blind = table.is_none();
        let Some((mut table, pids)) = table else {
            self.groups
                .retain(|&group| signals::group_has_members(group));
            return Survey::Blind {
                occupied_groups: self.groups.clone(),
                has_children: self.strangers.is_none() && children::any(),
            };
        };
        let mut complete = true;
        let mut in_time = || {
            complete = complete && !out_of_time();
            complete
        };
        // `getpgid` costs a fiftieth of reading `stat`, which keeps many phases cheap to stop.
        let spare: HashSet<Pid> = order.spare.iter().copied().collect();
        let is_spared = |pid: Pid| match sys::group_of(pid) {
            Some(0) => self.own_pid != 1,
            group => group.is_some_and(|group| spare.contains(&group)),
        };
        let wanted = pids.filter(|&pid| pid != self.own_pid && !is_spared(pid));
        let everyone = wanted
            .take_while(|_| in_time())
            .filter_map(|pid| table.process(pid));
        let mut processes = self.descendants(everyone.collect());
        if order.with_habits {
            for process in processes
                .iter_mut()
                .filter(|process| !process.ended)
                .take_while(|_| in_time())
            {
                process.habits = table.habits(process);
            }
        }
        Survey::Table {
            processes,
            complete,
        }
    }

    /// Picks out the descendants, parents first.
    fn descendants(&self, everyone: Vec<Process>) -> Vec<Process> {
        let index_of: HashMap<Pid, usize> = everyone
            .iter()
            .map(|process| process.pid)
            .zip(0..)
            .collect();
        let mut children_of = vec![Vec::new(); everyone.len()];
        let mut order: Vec<usize> = Vec::new();
        for (index, process) in everyone.iter().enumerate() {
            let parent = index_of.get(&process.parent).copied();
            if self.is_topmost(process, parent.map(|parent| &everyone[parent])) {
                order.push(index);
            } else if let Some(parent) = parent {
                children_of[parent].push(index);
            }
        }
        let (topmost, mut visited) = (order.len(), 0);
        while let Some(&index) = order.get(visited) {
            order.append(&mut children_of[index]);
            visited += 1;
        }
        let place = |(rank, index): (usize, usize)| Process {
            topmost: rank < topmost,
            ..everyone[index].clone()
        };
        order.into_iter().enumerate().map(place).collect()
    }

    fn is_topmost(&self, process: &Process, parent: Option<&Process>) -> bool {
        if process.parent == self.own_pid {
            let is_stranger = |strangers: &Strangers| {
                strangers
                    .processes
                    .contains(&(process.pid, process.started))
                    || strangers.groups.contains(&process.group)
            };
            return self.groups.contains(&process.pid)
                || !self.strangers.as_ref().is_some_and(is_stranger);
        }
        // Where the kernel refused to make lameduck a subreaper, only its group marks an orphan.
        let in_our_group = |process: &Process| self.groups.contains(&process.group);
        !self.adopts_orphans
            && !process.ended
            && in_our_group(process)
            && !parent.is_some_and(in_our_group)
    }
}
