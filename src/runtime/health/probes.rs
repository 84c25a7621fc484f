//! The network checks that are under way.

use super::Probe;
use crate::config::{Check, CheckId};
use crate::engine::Event;
use crate::sys::poll::PollSet;
use crate::types::Time;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Default)]
pub struct Probes {
    running: BTreeMap<CheckId, Probe>,
}

impl Probes {
    pub fn start(&mut self, id: CheckId, check: &Check, timeout: Duration, now: Time) {
        self.running.insert(id, Probe::start(check, check.addresses().into(), timeout, now));
    }

    pub fn cancel(&mut self, id: CheckId) {
        self.running.remove(&id);
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for probe in self.running.values() {
            probe.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.running.values().map(Probe::deadline).min()
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time, events: &mut Vec<Event>) {
        self.running.retain(|&id, probe| {
            let Some(result) = probe.advance(poll_set, now) else {
                return true;
            };
            events.push(Event::Probed(id, result));
            false
        });
    }
}
