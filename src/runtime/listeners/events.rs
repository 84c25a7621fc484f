//! Turns what has changed in the engine and on the clock into supervisord's events.

use crate::config::ServiceId;
use crate::control::programs::State;
use crate::engine::{Engine, Service, Unit};
use crate::runtime::programs;
use crate::sys::streams::Stream;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

pub const TICK_PERIODS: [u64; 3] = [5, 60, 3600];

#[derive(Clone)]
pub struct Event {
    pub name: String,
    pub payload: String,
    pub serial: u64,
    pub pool_serial: u64,
}

#[derive(Default)]
pub struct Observer {
    /// As last seen, with the last pid that each had.
    services: BTreeMap<ServiceId, (State, i32)>,
    groups: BTreeSet<String>,
    is_shutting_down: Option<bool>,
    /// In seconds of the wall clock.
    last_look: Option<u64>,
    serial: u64,
    pub events: Vec<Event>,
}

pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Observer {
    fn emit(&mut self, name: String, payload: String) {
        self.events.push(Event { name, payload, serial: self.serial, pool_serial: 0 });
        self.serial += 1;
    }

    pub fn on_services(&mut self, engine: &Engine) {
        let specs = engine.services().iter().map(|it| it.1.spec()).filter(|it| !it.is_command());
        let old = std::mem::replace(&mut self.groups, specs.map(|it| it.group().into()).collect());
        for (change, groups) in [("REMOVED", &old - &self.groups), ("ADDED", &self.groups - &old)] {
            groups.iter().for_each(|it| {
                self.emit(format!("PROCESS_GROUP_{change}"), format!("groupname:{it}\n"))
            });
        }
        self.services.retain(|&id, _| engine.services().get(id).is_some());
    }

    pub fn look(&mut self, engine: &Engine) {
        if self.is_shutting_down.replace(engine.is_shutting_down()) != self.is_shutting_down {
            let state = if engine.is_shutting_down() { "STOPPING" } else { "RUNNING" };
            self.emit(format!("SUPERVISOR_STATE_CHANGE_{state}"), String::new());
        }
        for (id, service) in engine.services().iter().filter(|it| !it.1.spec().is_command()) {
            let (mut from, last_pid) =
                self.services.get(&id).copied().unwrap_or((State::Stopped, 0));
            let pid = engine.tracker().main(Unit::Service(id)).map_or(last_pid, |it| it.0);
            for to in steps(from, programs::state(engine, id, service), engine.is_shutting_down()) {
                self.emit(
                    format!("PROCESS_STATE_{}", to.name()),
                    transition(service, from, to, pid),
                );
                from = to;
            }
            self.services.insert(id, (from, pid));
        }
        let now = wall_clock().as_secs();
        let before = self.last_look.replace(now).unwrap_or(now);
        for period in TICK_PERIODS.into_iter().filter(|it| before / it != now / it) {
            self.emit(format!("TICK_{period}"), format!("when:{}", now - now % period));
        }
    }

    pub fn on_output(&mut self, engine: &Engine, id: ServiceId, stream: Stream, bytes: &[u8]) {
        if let Some(service) = engine.services().get(id) {
            let (pid, channel) = (self.services.get(&id).map_or(0, |it| it.1), stream.name());
            let payload = format!(
                "{} pid:{pid} channel:{channel}\n{}",
                names(service),
                String::from_utf8_lossy(bytes)
            );
            self.emit(format!("PROCESS_LOG_{}", channel.to_uppercase()), payload);
        }
    }
}

/// The states that supervisord goes through on the way, some of which take no time here.
fn steps(from: State, to: State, is_shutting_down: bool) -> Vec<State> {
    use State::*;
    match (from, to) {
        _ if from == to => vec![],
        (Stopped, Exited) | (Exited | Fatal, Stopped) | (Fatal, Exited) => vec![],
        (Stopping, Starting) => vec![Stopped, Starting],
        (Stopping, _) => vec![Stopped],
        (Backoff, Exited) if is_shutting_down => vec![Stopped],
        (Starting, Fatal) => vec![Backoff, Fatal],
        (Starting, Exited) => vec![Running, Exited],
        (Starting | Running, Stopped) => vec![Stopping, Stopped],
        (Running, Starting) => vec![Exited, Starting],
        _ => vec![to],
    }
}

fn names(service: &Service) -> String {
    format!("processname:{} groupname:{}", service.spec().name_in_group(), service.spec().group())
}

fn transition(service: &Service, from: State, to: State, pid: i32) -> String {
    let is_expected = service.last_exit().is_some_and(|it| service.spec().is_expected(it.0));
    let details = match to {
        State::Starting | State::Backoff => format!(" tries:{}", service.failed_starts()),
        State::Exited => format!(" expected:{} pid:{pid}", u8::from(is_expected)),
        State::Running | State::Stopping | State::Stopped => format!(" pid:{pid}"),
        State::Fatal => String::new(),
    };
    format!("{} from_state:{}{details}", names(service), from.name())
}
