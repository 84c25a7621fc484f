//! The tries of network checks that are under way.

use super::health::Probe;
use crate::config::{Check, CheckId};
use crate::engine::{Event, Time};
use crate::sys::poll::PollSet;
use std::time::Duration;

#[derive(Default)]
pub struct Probes<'p>(Vec<(CheckId, Probe<'p>)>);

impl<'p> Probes<'p> {
    pub fn begin(&mut self, id: CheckId, check: &'p Check, limit: Duration, now: Time) {
        self.0.push((id, Probe::begin(check, limit, now)));
    }

    pub fn hang_up(&mut self, id: CheckId) {
        self.0.retain(|dial| dial.0 != id);
    }

    pub fn watch(&self, poll_set: &mut PollSet) {
        self.0.iter().for_each(|dial| dial.1.watch(poll_set));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.0.iter().map(|dial| dial.1.deadline()).min()
    }

    pub fn advance(&mut self, poll_set: &PollSet, now: Time, tell: &mut dyn FnMut(Event)) {
        self.0.retain_mut(|(id, dial)| {
            let verdict = dial.advance(poll_set, now);
            verdict.map(|it| tell(Event::Probed(*id, it))).is_none()
        });
    }
}
