//! With which signal a unit is stopped, and by when.

use crate::config::{Options, ServiceId, ServiceSpec, Strategy, Turn, budget};
use crate::engine::shutdown::trigger::ShutdownSignal;
use crate::types::{Signal, Time};
use std::rc::Rc;
use std::time::Duration;

/// The last call comes a tenth of the timeout before SIGKILL, but no more than this.
const MAX_LAST_CALL_LEAD: Duration = Duration::from_secs(2);

/// A service that is to be stopped, and its share of `--grace`.
#[derive(Clone, Debug)]
pub struct ServiceToStop {
    pub id: ServiceId,
    pub spec: Rc<ServiceSpec>,
    pub turn: Turn,
}

/// What a stop needs to know of the shutdown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shutdown {
    /// `None` while there is no shutdown, and only single units are stopped.
    pub start: Option<Time>,
    /// `None` until one arrives. A service's exit can begin a shutdown too.
    pub signal: Option<ShutdownSignal>,
}

impl Shutdown {
    /// When every wait must be over, if the shutdown may take as long as `limit`.
    pub fn give_up_at(&self, limit: Option<Duration>) -> Option<Time> {
        Some((self.start? + limit?).saturating_sub(budget::EXIT_RESERVE))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopParams {
    pub signal: Signal,
    /// Known programs get their own signals, since the user has not chosen one.
    pub uses_own_signals: bool,
    /// The shutdown signal, if it was a known program's own and so probably the image's STOPSIGNAL.
    pub image_signal: Option<Signal>,
    pub strategy: Strategy,
    pub may_hold: bool,
    /// The service that the log names when the first signal goes out.
    pub logged_as: Option<ServiceId>,
    pub start: Time,
    /// From `start` to SIGKILL.
    pub timeout: Option<Duration>,
    /// When to stop waiting for SIGKILL to work, so as to stay within the grace.
    pub give_up_at: Option<Time>,
    /// It is this unit's turn in the shutdown. Its stop then takes in the untraced orphans.
    pub is_for_shutdown: bool,
}

impl StopParams {
    /// Without `is_running`, only the service's leftovers are being stopped.
    pub fn for_service(
        options: &Options,
        service: &ServiceToStop,
        is_running: bool,
        shutdown: Shutdown,
        now: Time,
    ) -> Self {
        let spec = &service.spec;
        // Only the command inherits the shutdown signal.
        let inherited = shutdown.signal.filter(|_| spec.is_command());
        // `--stop-signal` was chosen for the command, and not for what it leaves when it exits.
        let chosen =
            spec.stop_signal.filter(|_| is_running || !spec.is_command() || inherited.is_some());
        let by_rules = options.strategy == Strategy::Rules;
        let give_up_at = shutdown.give_up_at(service.turn.latest_end);
        // No time is reserved for a phase that has nothing running, yet it may be handed orphans.
        let time_left = give_up_at.unwrap_or(Time::MAX).saturating_sub(now);
        let timeout = service.turn.timeout(spec, now - shutdown.start.unwrap_or(now));
        Self {
            signal: chosen.or(inherited.map(|it| it.to_send)).unwrap_or(Signal::TERM),
            uses_own_signals: by_rules
                && spec.stop_signal.is_none()
                && !inherited.is_some_and(|it| it.is_rewritten),
            image_signal: shutdown
                .signal
                .filter(|it| it.is_programs_own && spec.stop_signal.is_none())
                .map(|it| it.info.signal),
            strategy: match inherited {
                // The terminal would have sent it to the whole group.
                Some(signal) if by_rules && signal.info.is_ctrl_c() => Strategy::WholeGroup,
                _ => options.strategy,
            },
            // A drain has already waited for as long as the user allows.
            may_hold: by_rules && !(spec.drain.is_some() && shutdown.signal.is_some()),
            logged_as: is_running.then_some(service.id),
            start: now,
            timeout: timeout.map(|it| it.min(time_left)),
            give_up_at,
            is_for_shutdown: shutdown.start.is_some(),
        }
    }

    /// SIGKILL at once.
    pub fn kill(give_up_at: Option<Time>, now: Time) -> Self {
        Self {
            signal: Signal::KILL,
            uses_own_signals: false,
            image_signal: None,
            strategy: Strategy::Rules,
            may_hold: false,
            logged_as: None,
            start: now,
            timeout: Some(Duration::ZERO),
            give_up_at,
            is_for_shutdown: false,
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(self.start + self.timeout?)
    }

    pub fn last_call(&self) -> Option<Time> {
        Some(self.deadline()? - (self.timeout? / 10).min(MAX_LAST_CALL_LEAD))
    }
}
