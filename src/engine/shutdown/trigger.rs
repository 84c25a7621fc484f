//! Which stop requests count: the first, and a second that is no duplicate.

use crate::config::{Config, SecondSignal, Strategy};
use crate::engine::action::Actions;
use crate::engine::event::{Time, Tty};
use crate::engine::log_event::LogEvent;
use crate::types::process::{Sender, SigInfo};
use crate::types::signal::Signal;
use std::time::Duration;

/// Wrappers and some runtimes send each request twice.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct ShutdownSignal {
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
    Stop(ShutdownSignal),
    Force,
    Nothing,
}

#[derive(Debug, Default)]
pub struct ShutdownTrigger {
    first: Option<ShutdownSignal>,
    is_forced: bool,
}

impl ShutdownTrigger {
    pub fn has_come(&self) -> bool {
        self.first.is_some()
    }

    pub fn is_forced(&self) -> bool {
        self.is_forced
    }

    pub fn on_request(
        &mut self,
        config: &Config,
        received: SigInfo,
        (came_at, now): (Time, Time),
        actions: &mut Actions,
    ) -> Effect {
        match self.first {
            None => {
                let is_listed = config.stop_on.contains(received.signal);
                let rewritten = config.rewrite(received.signal).filter(|_| is_listed);
                let request = self.first.insert(ShutdownSignal {
                    signal: rewritten.unwrap_or(Signal::TERM),
                    programs_signal: (!is_listed).then_some(received.signal),
                    is_rewritten: rewritten.is_some_and(|it| it != received.signal),
                    is_ctrl_c: received.is_ctrl_c(),
                    received: received.signal,
                    at: now,
                });
                actions.tell(LogEvent::Requested(received.signal));
                Effect::Stop(*request)
            }
            Some(first) if came_at < first.at + DUPLICATE_WINDOW || self.is_forced => {
                Effect::Nothing
            }
            Some(first) if is_ignored(config, first, received) => {
                actions.tell(LogEvent::RepeatIgnored(received.signal));
                Effect::Nothing
            }
            Some(_) => {
                self.is_forced = true;
                actions.tell(LogEvent::Forced(received.signal));
                Effect::Force
            }
        }
    }
}

fn is_ignored(config: &Config, first: ShutdownSignal, second: SigInfo) -> bool {
    let is_repeat = [first.received, Signal::TERM].contains(&second.signal) && !second.is_ctrl_c();
    match config.second_signal {
        SecondSignal::Force => false,
        SecondSignal::ForceUnlessRepeated => is_repeat,
        SecondSignal::Ignore => true,
    }
}

/// Whether `received` could be the signal that stops a known program, and so an image's
/// STOPSIGNAL. Docker's client sends a resize on just as `docker stop` would send WINCH, so
/// in a window that signal is never a request.
pub fn may_be_request(config: &Config, received: SigInfo, tty: Option<Tty>) -> bool {
    let is_candidate = match received.signal {
        Signal::WINCH => !tty.is_some_and(|tty| tty.is_sized),
        signal => matches!(signal, Signal::QUIT | Signal::USR1),
    };
    let is_as_sent = config.rewrite(received.signal) == Some(received.signal);
    let is_by_rule = config.stops_on_programs_signals && config.strategy == Strategy::Rules;
    is_candidate && is_as_sent && is_by_rule && received.sender != Sender::Kernel
}
