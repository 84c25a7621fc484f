//! Which signals count: the first begins the shutdown, and a second that is no duplicate forces it.

use crate::config::{Options, SecondSignal, Strategy};
use crate::engine::{Context, LogEvent, Received};
use crate::types::{Sender, SigInfo, Signal, Time};
use std::time::Duration;

/// Wrappers and some container runtimes send each signal twice.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct ShutdownSignal {
    pub info: SigInfo,
    /// What the command gets in its place, after `--rewrite`.
    pub to_send: Signal,
    pub is_rewritten: bool,
    /// The signal begins the shutdown only because it is a running program's own stop signal.
    pub is_own_stop_signal: bool,
    pub at: Time,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Begin(ShutdownSignal),
    Force,
}

#[derive(Debug, Default)]
pub struct ShutdownTrigger {
    first: Option<ShutdownSignal>,
    was_forced: bool,
}

impl ShutdownTrigger {
    pub fn was_signalled(&self) -> bool {
        self.first.is_some()
    }

    pub fn was_forced(&self) -> bool {
        self.was_forced
    }

    pub fn on_signal(
        &mut self,
        options: &Options,
        received: Received,
        cx: &mut Context,
    ) -> Option<Effect> {
        let info = received.info;
        let signal = info.signal;
        let Some(first) = self.first else {
            let is_listed = options.stop_on.contains(signal);
            let rewritten = if is_listed { options.rewrite(signal) } else { None };
            let first = ShutdownSignal {
                info,
                to_send: rewritten.unwrap_or(Signal::TERM),
                is_rewritten: rewritten.is_some_and(|rewritten| rewritten != signal),
                is_own_stop_signal: !is_listed,
                at: cx.now,
            };
            self.first = Some(first);
            cx.log(LogEvent::ShutdownSignal(signal));
            return Some(Effect::Begin(first));
        };

        if received.sent_at < first.at + DUPLICATE_WINDOW || self.was_forced {
            return None;
        }
        let is_repeat = [first.info.signal, Signal::TERM].contains(&signal) && !info.is_ctrl_c();
        self.was_forced = match options.second_signal {
            SecondSignal::Force => true,
            SecondSignal::ForceUnlessRepeated => !is_repeat,
            SecondSignal::Ignore => false,
        };
        if self.was_forced {
            cx.log(LogEvent::Forced(signal));
            Some(Effect::Force)
        } else {
            cx.log(LogEvent::RepeatIgnored(signal));
            None
        }
    }
}

/// Whether the signal could be a known program's own stop signal, and so the image's STOPSIGNAL.
pub fn may_be_own_stop_signal(options: &Options, received: Received) -> bool {
    let SigInfo { signal, sender } = received.info;
    let is_candidate = match signal {
        // Docker's client forwards a window resize just as `docker stop` would send WINCH.
        Signal::WINCH => !received.tty.is_some_and(|tty| tty.is_sized),
        _ => matches!(signal, Signal::QUIT | Signal::USR1),
    };
    is_candidate
        && sender != Sender::Kernel
        && options.rewrite(signal) == Some(signal)
        && options.stops_on_programs_signals
        && options.strategy == Strategy::Rules
}
