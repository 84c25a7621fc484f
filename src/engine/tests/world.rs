//! Plays a scenario between the engine and the model kernel, and keeps a record.

use super::kernel::Kernel;
use super::scenario::{Happening, Scenario, TimedHappening};
use crate::control::protocol::Command;
use crate::engine::*;
use crate::types::{Sender, SigInfo, Target};
use std::collections::VecDeque;

/// One action that the engine took.
pub struct Entry {
    pub at: Time,
    pub action: Action,
    pub readiness: Readiness,
}

/// A stop signal that lameduck received.
#[derive(Clone, Copy)]
pub struct StopRequest {
    pub at: Time,
    /// The length of the record at the time.
    pub place: usize,
}

/// A service's check passed.
pub struct PassedCheck {
    pub service: ServiceId,
    /// The length of the record at the time.
    pub place: usize,
}

struct Upcoming<'s> {
    at: Time,
    happening: &'s Happening,
}

pub struct World<'s> {
    pub scenario: &'s Scenario,
    pub kernel: Kernel<'s>,
    engine: Engine,
    is_healthy: Vec<bool>,
    upcoming: VecDeque<Upcoming<'s>>,
    pub record: Vec<Entry>,
    pub requests: Vec<StopRequest>,
    pub passed: Vec<PassedCheck>,
    pub orders: usize,
    pub ending: Option<RunResult>,
}

impl<'s> World<'s> {
    fn new(scenario: &'s Scenario) -> Self {
        let mut upcoming = VecDeque::new();
        let mut at = Time::ZERO;
        for TimedHappening { delay, happening } in &scenario.happenings {
            at += *delay;
            upcoming.push_back(Upcoming { at, happening });
        }

        let host = Host {
            session: crate::types::Sid(0),
            is_pid_1: scenario.is_pid_1,
            adopts_orphans: true,
            max_concurrent: 3,
            is_interactive: false,
        };
        Self {
            scenario,
            kernel: Kernel::new(scenario),
            engine: Engine::new(scenario.config.clone(), host),
            is_healthy: vec![false; scenario.config.services.len()],
            upcoming,
            record: Vec::new(),
            requests: Vec::new(),
            passed: Vec::new(),
            orders: 0,
            ending: None,
        }
    }

    /// Plays until the engine exits, stalls, or has had more turns than any scenario needs.
    pub fn play(scenario: &'s Scenario) -> Self {
        let mut world = Self::new(scenario);
        for _ in 0..100_000 {
            let now = world.kernel.now;
            if let Some(action) = world.engine.next_action(now) {
                world.carry_out(action);
                continue;
            }
            if world.ending.is_some() {
                break;
            }
            let Some(next) = world.next_event_at() else {
                break;
            };

            world.kernel.now = now.max(next);
            if world.upcoming.front().is_some_and(|due| due.at <= world.kernel.now) {
                let due = world.upcoming.pop_front().unwrap();
                world.happen(due.happening);
            }
            world.reap();
        }
        world
    }

    fn next_event_at(&self) -> Option<Time> {
        let exit = self.kernel.living().filter_map(|modelled| modelled.exits_at).min();
        let happening = self.upcoming.front().map(|upcoming| upcoming.at);
        let reaping = if self.kernel.has_zombie() { Some(self.kernel.now) } else { None };
        crate::types::earliest([exit, self.engine.next_wake(), happening, reaping])
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(event, self.kernel.now);
    }

    fn happen(&mut self, happening: &Happening) {
        let now = self.kernel.now;
        let kernel = &mut self.kernel;
        match *happening {
            Happening::Signal { signal, is_typed } => {
                if self.scenario.config.options.stop_on.contains(signal) {
                    self.requests.push(StopRequest { at: now, place: self.record.len() });
                }
                let sender = if is_typed { Sender::Kernel } else { Sender::Other };
                let info = SigInfo { signal, sender };
                self.tell(Event::Signal(Received { info, sent_at: now, tty: None }));
            }
            Happening::Crash(who, status) => {
                if let Some(who) = kernel.pick(who) {
                    kernel.end(who, status);
                }
            }
            Happening::Fork(who, ref program) => {
                if let Some(parent) = kernel.pick(who) {
                    kernel.fork(kernel.processes[parent].unit, Some(parent), program);
                }
            }
            Happening::Restart(who) => {
                self.order(|names| Command::Restart { names, rolling: true }, who)
            }
            Happening::Start(who) => self.order(|names| Command::Start { names }, who),
            Happening::Stop(who) => self.order(|names| Command::Stop { names }, who),
            Happening::Health(who, is_healthy) => {
                self.is_healthy[who % self.scenario.config.services.len()] = is_healthy;
            }
        }
    }

    fn order(&mut self, order: fn(Vec<String>) -> Command, who: usize) {
        let name = (who % self.scenario.config.services.len()).to_string();
        self.orders += 1;
        self.tell(Event::Command(RequestId(0), order(vec![name])));
    }

    fn reap(&mut self) {
        self.kernel.end_those_due();
        if !self.kernel.has_zombie() {
            return;
        }
        while let Some(exit) = self.kernel.reap(self.engine.traces_orphans()) {
            self.tell(Event::Exited(exit));
        }
        self.find_emptied_groups();
        if !self.kernel.has_children() {
            self.tell(Event::Childless);
        }
    }

    fn find_emptied_groups(&mut self) {
        for group in self.engine.tracker().leaderless_groups() {
            if !self.kernel.has_members(group) {
                self.tell(Event::GroupEmptied(group));
            }
        }
    }

    fn carry_out(&mut self, action: Action) {
        let readiness = self.engine.readiness();
        self.record.push(Entry { at: self.kernel.now, action: action.clone(), readiness });
        self.kernel.place = self.record.len();
        match action {
            Action::Start(start) => self.start(start.unit),
            Action::Scan(scan) => {
                self.find_emptied_groups();
                let snapshot = self.kernel.scan(&scan, self.engine.tracker());
                self.tell(Event::Scanned(snapshot));
            }
            Action::Probe(check, _) => {
                let service = check.service;
                if self.is_healthy[service.0 as usize] {
                    self.passed.push(PassedCheck { service, place: self.record.len() });
                    self.tell(Event::Probed(check, Ok(())));
                } else {
                    self.tell(Event::Probed(check, Err(String::new().into())));
                }
            }
            Action::Send(target, signal) => self.kernel.send(target, signal),
            Action::RelayCtrlC(leader) => self.kernel.send(Target::Leader(leader), Signal::INT),
            Action::Exit(ending) => self.ending = Some(ending),
            _ => {}
        }
    }

    fn start(&mut self, unit: Unit) {
        let tree = match unit {
            Unit::Service(id) => &self.scenario.trees[id.0 as usize],
            Unit::Hook(_) | Unit::Check(_) => &self.scenario.hook,
        };
        let root = self.kernel.processes.len();
        for (count, program) in tree.iter().enumerate() {
            let parent = if count == 0 { None } else { Some(root + program.parent_index % count) };
            self.kernel.fork(unit, parent, program);
        }

        let child = match self.kernel.processes.get(root) {
            Some(modelled) => Ok(modelled.process.pid),
            // 126 is the exit code for a program that cannot be run.
            None => Err(126),
        };
        self.tell(Event::Forked { unit, child, took_terminal: false });
        let result = if child.is_ok() { Ok(()) } else { Err("no such program".into()) };
        self.tell(Event::Started(unit, result));
    }
}
