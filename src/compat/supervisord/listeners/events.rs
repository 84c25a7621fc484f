//! supervisord's events, made from the services' changes of state, their output and the clock.

use crate::compat::supervisord::state::{State, Transitions};
use crate::config::ServiceSpec;
use crate::engine::{Service, ServiceSet, StateChanged};
use crate::sys::streams::Stream;
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

pub const TICK_PERIODS: [u64; 3] = [5, 60, 3600];

#[derive(Clone)]
pub struct Event {
    pub name: String,
    pub payload: String,
    /// How many bytes at the payload's end are a service's output.
    pub output_length: usize,
    pub serial: u64,
    pub pool_serial: u64,
}

impl Event {
    /// The part of the payload that says whose output it is.
    pub fn header(&self) -> &str {
        &self.payload[..self.payload.len() - self.output_length]
    }

    pub fn output(&self) -> &str {
        &self.payload[self.payload.len() - self.output_length..]
    }
}

#[derive(Default)]
pub struct Observer {
    groups: BTreeSet<String>,
    is_shutting_down: Option<bool>,
    /// When `emit_state_and_ticks` last ran, in seconds of the wall clock.
    last_look: Option<u64>,
    serial: u64,
    pub events: Vec<Event>,
}

pub fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Observer {
    fn emit(&mut self, name: String, payload: String) {
        self.emit_with_output(name, payload, "");
    }

    fn emit_with_output(&mut self, name: String, header: String, output: &str) {
        let payload = header + output;
        self.events.push(Event {
            name,
            payload,
            output_length: output.len(),
            serial: self.serial,
            pool_serial: 0,
        });
        self.serial += 1;
    }

    pub fn reconcile(&mut self, services: &ServiceSet) {
        let specs = services.specs().filter(|spec| !spec.is_command());
        let groups = specs.map(|spec| spec.group().into()).collect();
        let old = std::mem::replace(&mut self.groups, groups);
        for group in &old - &self.groups {
            self.emit("PROCESS_GROUP_REMOVED".into(), format!("groupname:{group}\n"));
        }
        for group in &self.groups - &old {
            self.emit("PROCESS_GROUP_ADDED".into(), format!("groupname:{group}\n"));
        }
    }

    pub fn on_state_changed(&mut self, change: &StateChanged, transitions: &Transitions) {
        let mut from = transitions.from;
        for &to in &transitions.entered {
            self.emit(format!("PROCESS_STATE_{}", to.name()), payload(change, from, to));
            from = to;
        }
    }

    /// Emits an event if supervisord's own state has changed, and one for each tick that is due.
    pub fn emit_state_and_ticks(&mut self, is_shutting_down: bool) {
        if self.is_shutting_down != Some(is_shutting_down) {
            self.is_shutting_down = Some(is_shutting_down);
            let state = if is_shutting_down { "STOPPING" } else { "RUNNING" };
            self.emit(format!("SUPERVISOR_STATE_CHANGE_{state}"), String::new());
        }
        let now = wall_clock().as_secs();
        let before = self.last_look.replace(now).unwrap_or(now);
        for period in TICK_PERIODS.into_iter().filter(|period| before / period != now / period) {
            self.emit(format!("TICK_{period}"), format!("when:{}", now - now % period));
        }
    }

    pub fn on_output(&mut self, service: &Service, stream: Stream, text: &str) {
        let pid = service.history().pid.unwrap_or_default();
        let channel = stream.name();
        let header = format!("{} pid:{pid} channel:{channel}\n", names(service.spec()));
        self.emit_with_output(format!("PROCESS_LOG_{}", channel.to_uppercase()), header, text);
    }

    pub fn on_remote_event(&mut self, kind: &str, text: &str) {
        self.emit("REMOTE_COMMUNICATION".into(), format!("type:{kind}\n{text}"));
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
