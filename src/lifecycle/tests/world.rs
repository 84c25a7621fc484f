//! A model kernel that plays a scenario against the lifecycle and keeps a record.

use super::scenario::{Happening, Program, Scenario};
use crate::lifecycle::*;
use crate::process::{Process, Survey, Target};

const LAMEDUCK: Pid = 1;

pub struct Modelled {
    pub process: Process,
    pub program: Program,
    pub job: Job,
    /// Its descent can be told from its group alone.
    pub traceable: bool,
    pub born: usize,
    pub exits_at: Option<Time>,
    pub status: Option<Status>,
    /// The index in `World::record` when it ended.
    pub ended: Option<usize>,
    pub reaped: bool,
    /// Each signal that lameduck sent it and that it did not ignore, with its place in the record.
    pub heard: Vec<(Signal, usize)>,
}

pub struct World<'s> {
    pub scenario: &'s Scenario,
    pub now: Time,
    pub processes: Vec<Modelled>,
    pub record: Vec<(Time, Action)>,
    pub requests: Vec<(Time, usize)>,
    /// When each service's check passed, as a place in the record.
    pub passed: Vec<(ServiceId, usize)>,
    pub ending: Option<Ending>,
}

impl<'s> World<'s> {
    /// Plays until the lifecycle exits, stalls, or has had more turns than any scenario needs.
    pub fn play(scenario: &'s Scenario) -> Self {
        let mut world = Self {
            scenario,
            now: Time::ZERO,
            processes: Vec::new(),
            record: Vec::new(),
            requests: Vec::new(),
            passed: Vec::new(),
            ending: None,
        };
        let mut lifecycle = Lifecycle::new(&scenario.plan, true);
        let mut at = Time::ZERO;
        let timed = scenario.happenings.iter().map(|(gap, happening)| {
            at += *gap;
            (at, happening)
        });
        let mut happenings = timed.peekable();
        for _ in 0..100_000 {
            if let Some(action) = lifecycle.next_action(world.now) {
                world.carry_out(action, &mut lifecycle);
                continue;
            }
            let exits = world.living().filter_map(|modelled| modelled.exits_at);
            let zombie = world
                .processes
                .iter()
                .any(|m| m.status.is_some() && !m.reaped);
            let wakes = [
                lifecycle.next_wake(),
                happenings.peek().map(|next| next.0),
                zombie.then_some(world.now),
            ];
            let Some(next) = exits
                .chain(wakes.into_iter().flatten())
                .min()
                .filter(|_| world.ending.is_none())
            else {
                break;
            };
            world.now = world.now.max(next);
            if let Some((_, happening)) = happenings.next_if(|next| next.0 <= world.now) {
                world.happen(happening, &mut lifecycle);
            }
            world.reap(&mut lifecycle);
        }
        world
    }

    pub fn living(&self) -> impl Iterator<Item = &Modelled> {
        self.processes
            .iter()
            .filter(|modelled| modelled.status.is_none())
    }

    fn pick(&self, who: usize) -> Option<usize> {
        let living: Vec<Pid> = self.living().map(|modelled| modelled.process.pid).collect();
        living.get(who % living.len().max(1)).map(|&pid| index(pid))
    }

    fn happen(&mut self, happening: &Happening, lifecycle: &mut Lifecycle<'_>) {
        match *happening {
            Happening::Signal(signal, typed) => {
                if self.scenario.plan.stop_on.contains(signal) {
                    self.requests.push((self.now, self.record.len()));
                }
                lifecycle.handle(
                    Event::Signal {
                        signal,
                        typed,
                        came_at: self.now,
                    },
                    self.now,
                );
            }
            Happening::Crash(who, status) => self
                .pick(who)
                .into_iter()
                .for_each(|who| self.end(who, status)),
            Happening::Fork(who, ref program) => {
                if let Some(parent) = self.pick(who) {
                    self.add(self.processes[parent].job, Some(parent), program);
                }
            }
            Happening::Health(who, healthy) => {
                let id = who % self.scenario.plan.services.len();
                if self.scenario.plan.services[id].ready_check.is_some()
                    && lifecycle.wants_health(id)
                {
                    self.passed
                        .extend(healthy.then_some((id, self.record.len())));
                    lifecycle.handle(Event::Health(id, healthy), self.now);
                }
            }
        }
    }

    fn add(&mut self, job: Job, parent: Option<usize>, program: &Program) -> Pid {
        let pid = self.processes.len() as Pid + 2;
        let parent = parent.map(|parent| &self.processes[parent]);
        let process = Process {
            pid,
            parent: parent.map_or(LAMEDUCK, |parent| parent.process.pid),
            group: parent
                .filter(|_| !program.own_group)
                .map_or(pid, |parent| parent.process.group),
            habits: program.habits,
            ..Process::default()
        };
        self.processes.push(Modelled {
            process,
            program: program.clone(),
            job,
            traceable: parent.is_none_or(|parent| parent.traceable && !program.own_group),
            born: self.record.len(),
            exits_at: program.lives.map(|lives| self.now + lives),
            status: None,
            ended: None,
            reaped: false,
            heard: Vec::new(),
        });
        pid
    }

    fn end(&mut self, who: usize, status: Status) {
        let is_own_child = self.processes[who].process.parent == LAMEDUCK;
        let modelled = &mut self.processes[who];
        (modelled.status, modelled.ended, modelled.reaped) =
            (Some(status), Some(self.record.len()), !is_own_child);
        let pid = modelled.process.pid;
        for orphan in self
            .processes
            .iter_mut()
            .filter(|child| child.process.parent == pid)
        {
            orphan.process.parent = LAMEDUCK;
        }
    }

    fn reap(&mut self, lifecycle: &mut Lifecycle<'_>) {
        for who in 0..self.processes.len() {
            let modelled = &self.processes[who];
            if modelled.status.is_none() && modelled.exits_at.is_some_and(|at| at <= self.now) {
                self.end(who, Status::Exited(modelled.program.code));
            }
        }
        let mut reaped_any = false;
        for modelled in self
            .processes
            .iter_mut()
            .filter(|modelled| !modelled.reaped)
        {
            let Some(status) = modelled.status else {
                continue;
            };
            (modelled.reaped, reaped_any) = (true, true);
            if lifecycle.is_indifferent_to(modelled.process.pid) {
                continue;
            }
            let group = self.scenario.blind.then_some(modelled.process.group);
            lifecycle.handle(
                Event::Exited {
                    pid: modelled.process.pid,
                    status,
                    group,
                },
                self.now,
            );
        }
        if reaped_any && self.living().next().is_none() {
            lifecycle.handle(Event::Childless, self.now);
        }
    }

    fn carry_out(&mut self, action: Action, lifecycle: &mut Lifecycle<'_>) {
        self.record.push((self.now, action.clone()));
        let answer = match action {
            Action::Start(job) => Event::Started(job, self.start(job)),
            Action::Survey(order) => Event::Surveyed(self.survey(&order), Duration::ZERO),
            Action::CountConnections => {
                Event::Connections(Some((self.now < self.scenario.connections_close_at).into()))
            }
            Action::Send(target, signal) => return self.send(target, signal),
            Action::Exit(ending) => return self.ending = Some(ending),
            Action::SetReadiness(_) | Action::Tell(_) => return,
        };
        lifecycle.handle(answer, self.now);
    }

    fn start(&mut self, job: Job) -> Result<Pid, u8> {
        let tree = match job {
            Job::Service(id) => &self.scenario.trees[id][..],
            Job::Hook(_) => std::slice::from_ref(&self.scenario.hook),
        };
        let root = self.add(job, None, tree.first().ok_or(127)?);
        for (count, program) in tree.iter().enumerate().skip(1) {
            self.add(
                job,
                Some(index(root) + program.parent_index % count),
                program,
            );
        }
        Ok(root)
    }

    fn send(&mut self, target: Target, signal: Signal) {
        if let Target::Process(pid) | Target::Job(pid) = target {
            let target = &self.processes[index(pid)];
            let ended_this_turn = target
                .ended
                .is_some_and(|at| self.record[at - 1].0 == self.now);
            assert!(
                !target.reaped || ended_this_turn,
                "signalled pid {pid}, which may have been reused"
            );
        }
        for who in 0..self.processes.len() {
            let Modelled {
                process,
                program,
                status,
                heard,
                exits_at,
                ..
            } = &mut self.processes[who];
            let is_target = match target {
                Target::Process(pid) => process.pid == pid,
                Target::Job(group) | Target::Remnant(group) => process.group == group,
                Target::Everyone => self.scenario.is_pid_1,
            };
            if !is_target || status.is_some() || !process.habits.hears(signal) {
                continue;
            }
            heard.push((signal, self.record.len()));
            if process.habits.handles.contains(signal) {
                *exits_at = exits_at.or(program.drains_in.map(|time| self.now + time));
            } else if !program.unkillable && signal != Signal::HUP {
                self.end(who, Status::Killed(signal));
            }
        }
    }

    fn survey(&self, order: &SurveyOrder) -> Survey {
        let present = self.processes.iter().filter(|modelled| !modelled.reaped);
        if self.scenario.blind {
            let occupied_groups: Vec<Pid> =
                present.map(|modelled| modelled.process.group).collect();
            return Survey::Blind {
                has_children: !occupied_groups.is_empty(),
                occupied_groups,
            };
        }
        let mut processes: Vec<Process> = Vec::new();
        for Modelled {
            process, status, ..
        } in present
        {
            let topmost = process.parent == LAMEDUCK;
            let in_view = topmost || processes.iter().any(|parent| parent.pid == process.parent);
            if in_view && !order.spare.contains(&process.group) {
                let habits = if order.with_habits {
                    process.habits
                } else {
                    Default::default()
                };
                processes.push(Process {
                    topmost,
                    ended: status.is_some(),
                    habits,
                    ..process.clone()
                });
            }
        }
        Survey::Table {
            processes,
            complete: true,
        }
    }
}

fn index(pid: Pid) -> usize {
    pid as usize - 2
}
