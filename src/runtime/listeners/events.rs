//! Turns the services' changes of state, and the clock, into supervisord's events.

use crate::config::{ServiceId, ServiceSpec};
use crate::control::programs::State;
use crate::engine::{ServiceSet, StateChanged};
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
    /// As listeners were last told.
    states: BTreeMap<ServiceId, State>,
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

    pub fn reconcile(&mut self, services: &ServiceSet) {
        let specs = services.specs().filter(|spec| !spec.is_command());
        let old =
            std::mem::replace(&mut self.groups, specs.map(|spec| spec.group().into()).collect());
        for group in &old - &self.groups {
            self.emit("PROCESS_GROUP_REMOVED".into(), format!("groupname:{group}\n"));
        }
        for group in &self.groups - &old {
            self.emit("PROCESS_GROUP_ADDED".into(), format!("groupname:{group}\n"));
        }
        self.states.retain(|&id, _| services.get(id).is_some());
    }

    pub fn on_state_changed(&mut self, change: &StateChanged) {
        let mut from = self.states.get(&change.id).copied().unwrap_or(State::Stopped);
        for to in transitions(from, State::of(change.to), self.is_shutting_down == Some(true)) {
            self.emit(format!("PROCESS_STATE_{}", to.name()), payload(change, from, to));
            from = to;
        }
        self.states.insert(change.id, from);
    }

    /// Notes the shutdown, and the ticks of the clock.
    pub fn look(&mut self, is_shutting_down: bool) {
        if self.is_shutting_down != Some(is_shutting_down) {
            self.is_shutting_down = Some(is_shutting_down);
            let state = if is_shutting_down { "STOPPING" } else { "RUNNING" };
            self.emit(format!("SUPERVISOR_STATE_CHANGE_{state}"), String::new());
        }
        let now = wall_clock().as_secs();
        let before = self.last_look.replace(now).unwrap_or(now);
        for period in TICK_PERIODS.into_iter().filter(|it| before / it != now / it) {
            self.emit(format!("TICK_{period}"), format!("when:{}", now - now % period));
        }
    }

    pub fn on_output(
        &mut self,
        services: &ServiceSet,
        id: ServiceId,
        stream: Stream,
        bytes: &[u8],
    ) {
        if let Some(service) = services.get(id) {
            let pid = service.history().pid.unwrap_or_default();
            let channel = stream.name();
            let text = String::from_utf8_lossy(bytes);
            let payload = format!("{} pid:{pid} channel:{channel}\n{text}", names(service.spec()));
            self.emit(format!("PROCESS_LOG_{}", channel.to_uppercase()), payload);
        }
    }
}

/// supervisord's own transitions for one of lameduck's. Its state machine has other edges.
fn transitions(from: State, to: State, is_shutting_down: bool) -> Vec<State> {
    use State::*;
    match (from, to) {
        _ if from == to => vec![],
        // It tells no kind of being down from another, once a program is down.
        (Stopped | Exited | Fatal, Stopped | Stopping | Exited | Fatal) => vec![],
        (Stopping, _) | (Backoff, Stopping) => vec![Stopped],
        (Backoff, Exited) if is_shutting_down => vec![Stopped],
        // Even the last failed start backs off.
        (Starting, Fatal) => vec![Backoff, Fatal],
        _ => vec![to],
    }
}

fn names(spec: &ServiceSpec) -> String {
    format!("processname:{} groupname:{}", spec.name_in_group(), spec.group())
}

fn payload(change: &StateChanged, from: State, to: State) -> String {
    let pid = change.pid.unwrap_or_default();
    let is_expected = change.exit.is_some_and(|status| change.spec.is_expected(status));
    let details = match to {
        State::Starting | State::Backoff => format!(" tries:{}", change.failed_starts),
        State::Exited => format!(" expected:{} pid:{pid}", u8::from(is_expected)),
        State::Running | State::Stopping | State::Stopped => format!(" pid:{pid}"),
        State::Fatal => String::new(),
    };
    format!("{} from_state:{}{details}", names(&change.spec), from.name())
}
