//! The network checks that are under way.

use super::Probe;
use crate::config::{Check, CheckId};
use crate::engine::Event;
use crate::sys::poll::PollSet;
use crate::types::Time;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct Probes(BTreeMap<CheckId, Probe>);

impl Probes {
    pub fn start(&mut self, id: CheckId, check: &Check, timeout: Duration, now: Time) {
        self.0.insert(id, Probe::start(check, check.addresses().into(), timeout, now));
    }

    pub fn cancel(&mut self, id: CheckId) {
        self.0.remove(&id);
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.0.values().for_each(|it| it.register(poll_set));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.0.values().map(Probe::deadline).min()
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time, events: &mut Vec<Event>) {
        self.0.retain(|id, probe| {
            let result = probe.advance(poll_set, now);
            result.map(|it| events.push(Event::Probed(*id, it))).is_none()
        });
    }
}
