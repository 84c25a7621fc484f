//! Which stop requests count: the first, and a second that is no duplicate.

use crate::config::{Plan, Reach, SecondSignal};
use crate::engine::action::Actions;
use crate::engine::event::{Time, Tty};
use crate::engine::log_event::Note;
use crate::types::process::{Sender, SigInfo};
use crate::types::signal::Signal;
use std::time::Duration;

/// Wrappers and some runtimes send each request twice.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The received signal, after `--rewrite`.
    pub signal: Signal,
    /// The received signal, if it is a request only because it stops a known program.
    pub programs_signal: Option<Signal>,
    pub is_rewritten: bool,
    pub is_ctrl_c: bool,
    received: Signal,
    at: Time,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Stop(Request),
    Force,
    Nothing,
}

#[derive(Debug, Default)]
pub struct Requests {
    first: Option<Request>,
    is_forced: bool,
}

impl Requests {
    pub fn has_come(&self) -> bool {
        self.first.is_some()
    }

    pub fn is_forced(&self) -> bool {
        self.is_forced
    }

    pub fn on_request(
        &mut self,
        plan: &Plan,
        received: SigInfo,
        (came_at, now): (Time, Time),
        actions: &mut Actions,
    ) -> Effect {
        match self.first {
            None => {
                let is_listed = plan.stop_on.contains(received.signal);
                let rewritten = plan.rewrite(received.signal).filter(|_| is_listed);
                let request = self.first.insert(Request {
                    signal: rewritten.unwrap_or(Signal::TERM),
                    programs_signal: (!is_listed).then_some(received.signal),
                    is_rewritten: rewritten.is_some_and(|it| it != received.signal),
                    is_ctrl_c: received.is_ctrl_c(),
                    received: received.signal,
                    at: now,
                });
                actions.tell(Note::Requested(received.signal));
                Effect::Stop(*request)
            }
            Some(first) if came_at < first.at + DUPLICATE_WINDOW || self.is_forced => {
                Effect::Nothing
            }
            Some(first) if is_ignored(plan, first, received) => {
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

fn is_ignored(plan: &Plan, first: Request, second: SigInfo) -> bool {
    let is_repeat = [first.received, Signal::TERM].contains(&second.signal) && !second.is_ctrl_c();
    match plan.second_signal {
        SecondSignal::Force => false,
        SecondSignal::ForceUnlessRepeated => is_repeat,
        SecondSignal::Ignore => true,
    }
}

/// Whether `received` could be the signal that stops a known program, and so an image's
/// STOPSIGNAL. Docker's client sends a resize on just as `docker stop` would send WINCH, so
/// in a window that signal is never a request.
pub fn may_be_request(plan: &Plan, received: SigInfo, tty: Option<Tty>) -> bool {
    let is_candidate = match received.signal {
        Signal::WINCH => !tty.is_some_and(|tty| tty.is_sized),
        signal => matches!(signal, Signal::QUIT | Signal::USR1),
    };
    let is_as_sent = plan.rewrite(received.signal) == Some(received.signal);
    let is_by_rule = plan.stops_on_programs_signals && plan.reach == Reach::ByRule;
    is_candidate && is_as_sent && is_by_rule && received.sender != Sender::Kernel
}
