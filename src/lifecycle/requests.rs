//! Which stop requests count: the first, and a second that is no duplicate.

use super::action::Actions;
use super::event::Time;
use super::note::Note;
use crate::plan::{Plan, SecondSignal};
use crate::process::Received;
use crate::signal::Signal;
use std::time::Duration;

/// Wrappers and some runtimes send each request twice.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The received signal, after `--rewrite`.
    pub signal: Signal,
    pub is_ctrl_c: bool,
    at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Stop,
    Force,
    /// It is no request.
    Forward,
    Nothing,
}

#[derive(Debug, Default)]
pub struct Requests {
    first: Option<Request>,
    is_forced: bool,
}

impl Requests {
    pub fn first(&self) -> Option<Request> {
        self.first
    }

    pub fn is_forced(&self) -> bool {
        self.is_forced
    }

    pub fn on_request(
        &mut self,
        plan: &Plan,
        received: Received,
        (came_at, now): (Time, Time),
        actions: &mut Actions,
    ) -> Effect {
        match self.first {
            None => {
                self.first = Some(Request {
                    signal: plan.rewrite(received.signal).unwrap_or(received.signal),
                    is_ctrl_c: received.is_ctrl_c(),
                    at: now,
                });
                actions.tell(Note::Requested(received.signal));
                Effect::Stop
            }
            Some(first) if came_at < first.at + DUPLICATE_WINDOW || self.is_forced => {
                Effect::Nothing
            }
            Some(_) if plan.second_signal == SecondSignal::Ignore => {
                actions.tell(Note::RepeatIgnored(received.signal));
                Effect::Nothing
            }
            Some(_) => {
                self.is_forced = true;
                actions.tell(Note::Forced(received.signal));
                Effect::Force
            }
        }
    }
}
