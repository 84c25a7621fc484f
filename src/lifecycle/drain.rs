//! When the traffic has gone.

use super::action::{Action, Actions};
use super::event::Time;
use super::note::Note;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub struct Drain(Option<Waiting>);

#[derive(Debug)]
struct Waiting {
    until: Time,
    next_count: Time,
}

impl Drain {
    pub fn begin(&mut self, timeout: Duration, now: Time) {
        self.0 = Some(Waiting {
            until: now + timeout,
            next_count: now,
        });
    }

    pub fn cancel(&mut self) {
        self.0 = None;
    }

    pub fn is_over(&self) -> bool {
        self.0.is_none()
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.0.as_ref().map(|waiting| waiting.next_count)
    }

    pub fn advance(&self, now: Time, actions: &mut Actions) {
        if self.next_wake().is_some_and(|at| now >= at) {
            actions.push(Action::CountConnections);
        }
    }

    pub fn on_connections(&mut self, open: Option<usize>, now: Time, actions: &mut Actions) {
        match &mut self.0 {
            Some(waiting) if open != Some(0) && now < waiting.until => {
                return waiting.next_count = waiting.until.min(now + POLL_INTERVAL);
            }
            Some(_) if open != Some(0) => actions.tell(Note::DrainRanOut(open)),
            _ => {}
        }
        self.0 = None;
    }
}
