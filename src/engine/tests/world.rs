//! Plays a scenario between the engine and the model kernel, and keeps a record.

use super::kernel::Kernel;
use super::scenario::{Happening, Scenario};
use crate::control::protocol::Command;
use crate::engine::*;
use crate::types::{Pgid, Sender, SigInfo, Target};

pub struct World<'s> {
    pub scenario: &'s Scenario,
    pub kernel: Kernel<'s>,
    engine: Engine,
    is_healthy: Vec<bool>,
    pub record: Vec<(Time, Action, Readiness)>,
    pub requests: Vec<(Time, usize)>,
    /// When each service's check passed, as a place in the record.
    pub passed: Vec<(ServiceId, usize)>,
    pub orders: usize,
    pub ending: Option<RunResult>,
}

impl<'s> World<'s> {
    /// Plays until the engine exits, stalls, or has had more turns than any scenario needs.
    pub fn play(scenario: &'s Scenario) -> Self {
        let host = Host {
            session: crate::types::Sid(0),
            is_pid_1: scenario.is_pid_1,
            adopts_orphans: true,
            max_concurrent: 3,
            is_interactive: false,
        };
        let mut world = Self {
            scenario,
            kernel: Kernel::new(scenario),
            engine: Engine::new(scenario.config.clone(), host),
            is_healthy: vec![false; scenario.config.services.len()],
            record: Vec::new(),
            requests: Vec::new(),
            passed: Vec::new(),
            orders: 0,
            ending: None,
        };
        let mut at = Time::ZERO;
        let timed = scenario.happenings.iter().map(|(gap, happening)| {
            at += *gap;
            (at, happening)
        });
        let mut happenings = timed.peekable();
        for _ in 0..100_000 {
            let now = world.kernel.now;
            if let Some(action) = world.engine.next_action(now) {
                world.carry_out(action);
                continue;
            }
            let exits = world.kernel.living().filter_map(|it| it.exits_at);
            let wakes = [
                world.engine.next_wake(),
                happenings.peek().map(|next| next.0),
                world.kernel.has_zombie().then_some(now),
            ];
            let next = exits.chain(wakes.into_iter().flatten()).min();
            let Some(next) = next.filter(|_| world.ending.is_none()) else {
                break;
            };
            world.kernel.now = now.max(next);
            if let Some((_, happening)) = happenings.next_if(|next| next.0 <= world.kernel.now) {
                world.happen(happening);
            }
            world.reap();
        }
        world
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(event, self.kernel.now);
    }

    fn happen(&mut self, happening: &Happening) {
        let (came_at, kernel) = (self.kernel.now, &mut self.kernel);
        match *happening {
            Happening::Signal(signal, typed) => {
                if self.scenario.config.options.stop_on.contains(signal) {
                    self.requests.push((came_at, self.record.len()));
                }
                let sender = if typed { Sender::Kernel } else { Sender::Other };
                let received = SigInfo { signal, sender };
                self.tell(Event::Signal(Received { info: received, sent_at: came_at, tty: None }));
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
        let groups = self.engine.tracker().leaderless_groups();
        let emptied: Vec<Pgid> =
            groups.into_iter().filter(|&it| !self.kernel.has_members(it)).collect();
        emptied.into_iter().for_each(|group| self.tell(Event::GroupEmptied(group)));
    }

    fn carry_out(&mut self, action: Action) {
        let now = self.kernel.now;
        self.record.push((now, action.clone(), self.engine.readiness()));
        self.kernel.place = self.record.len();
        match action {
            Action::Start(start) => self.start(start.unit),
            Action::Scan(scan) => {
                self.find_emptied_groups();
                let table = self.kernel.scan(&scan, self.engine.tracker());
                self.tell(Event::Scanned(table));
            }
            Action::Probe(check, _) => {
                let id = check.service;
                let passes = self.is_healthy[id.0 as usize];
                self.passed.extend(passes.then_some((id, self.record.len())));
                self.tell(Event::Probed(check, passes.then_some(()).ok_or(String::new().into())));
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
            let parent = (count > 0).then(|| root + program.parent_index % count);
            self.kernel.fork(unit, parent, program);
        }
        let child = self.kernel.processes.get(root).map(|it| it.process.pid).ok_or(126);
        self.tell(Event::Forked { unit, child, took_terminal: false });
        self.tell(Event::Started(unit, child.map(drop).or(Err("no such program".into()))));
    }
}
