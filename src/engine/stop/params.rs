//! With which signal a unit is stopped, and by when.
//!
//! `engine/mod.rs` defines "stop rule", "last call", "follow-up" and "own signal".

use crate::config::budget::MARGIN;
use crate::config::{Kind, Options, ServiceId, Strategy};
use crate::engine::shutdown::clock::{Clock, ServiceToStop};
use crate::engine::tracking::UnitView;
use crate::types::{Coverage, Signal, Time, earliest};
use std::time::Duration;

/// The last call comes a tenth of the timeout before SIGKILL, but no more than this.
const MAX_LAST_CALL_LEAD: Duration = Duration::from_secs(2);
/// Work is safe if it leaves a fifth of the platform's limit to spare, or this much if that is
/// less.
const MAX_SPARE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopParams {
    pub signal: Signal,
    /// Known programs get their own signals, since the user has not chosen one.
    pub uses_own_signals: bool,
    /// The shutdown signal, if it was a known program's own stop signal and so probably the image's
    /// STOPSIGNAL.
    pub image_signal: Option<Signal>,
    pub strategy: Strategy,
    pub may_hold: bool,
    /// The longest hold for a server that may need time after its signal.
    pub short_hold: Duration,
    /// How long after `start` the timeout lets any hold last.
    pub longest_hold: Option<Duration>,
    /// The unit is a scheduled run, and is treated as a cron job whose cron has ended.
    pub is_left_to_finish: bool,
    /// The unit is known to have no work to finish.
    pub is_server: bool,
    pub service: Option<ServiceId>,
    /// The log says when the first signal goes out.
    pub is_logged: bool,
    pub start: Time,
    /// SIGKILL comes this long after `start` plus `postponement`.
    pub timeout: Option<Duration>,
    /// The user wrote the timeout, and so has said how long a known program may take.
    pub is_timeout_given: bool,
    /// How long after `start` the last held signal went out, as far as that moves the timeout.
    pub postponement: Duration,
    pub longest_postponement: Duration,
    /// When the waits that lameduck chose come to an end, if that is before the last call.
    pub early_call: Option<Time>,
    /// By when a `sleep` must end to be waited for, if the platform's limit is not known.
    pub assumed_limit: Option<Time>,
    /// When to stop waiting for SIGKILL to work, so as to stay within the grace.
    pub give_up_at: Option<Time>,
    /// This unit's turn in the shutdown has come, so its stop takes in the untraced orphans.
    pub is_for_shutdown: bool,
}

impl StopParams {
    /// Without `is_running`, only the service's leftovers are being stopped.
    pub fn for_service(
        options: &Options,
        service: &ServiceToStop,
        is_running: bool,
        clock: Clock,
        now: Time,
    ) -> Self {
        let spec = &service.spec;
        // Only the command inherits the shutdown signal.
        let inherited = if spec.is_command() { clock.signal } else { None };
        // `--stop-signal` was chosen for the command, and not for what it leaves when it exits.
        let has_command_exited = spec.is_command() && !is_running && inherited.is_none();
        let chosen = if has_command_exited { None } else { spec.stop_signal };
        let image_signal = match clock.signal {
            Some(signal) if signal.is_own_stop_signal && spec.stop_signal.is_none() => {
                Some(signal.info.signal)
            }
            Some(_) | None => None,
        };
        let strategy = match spec.kind {
            Kind::Scheduled => Strategy::Rules,
            _ if spec.stops_whole_group => Strategy::WholeGroup,
            _ => options.strategy,
        };
        let by_rules = strategy == Strategy::Rules;

        Self {
            signal: chosen.or(inherited.map(|signal| signal.to_send)).unwrap_or(Signal::TERM),
            uses_own_signals: (by_rules || spec.stops_whole_group)
                && spec.stop_signal.is_none()
                && !inherited.is_some_and(|signal| signal.is_rewritten),
            image_signal,
            strategy: match inherited {
                // The terminal would have sent a Ctrl-C to the whole group.
                Some(signal) if by_rules && signal.info.is_ctrl_c() => Strategy::WholeGroup,
                _ => strategy,
            },
            // A drain has already waited for as long as the user allows.
            may_hold: by_rules && !(spec.drain.is_some() && clock.signal.is_some()),
            short_hold: short_hold(options, clock),
            longest_hold: clock.longest_hold(service, now),
            is_left_to_finish: spec.kind == Kind::Scheduled,
            is_server: spec.is_server,
            service: Some(service.id),
            is_logged: is_running,
            start: now,
            timeout: clock.timeout(service, now),
            is_timeout_given: spec.shutdown_timeout.is_given(),
            postponement: Duration::ZERO,
            longest_postponement: clock.longest_postponement(service, now),
            early_call: clock.early_call(),
            assumed_limit: clock.sleep_limit(now),
            give_up_at: clock.give_up_at(service.latest_end),
            is_for_shutdown: clock.start.is_some(),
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
            short_hold: Duration::ZERO,
            longest_hold: Some(Duration::ZERO),
            is_left_to_finish: false,
            is_server: false,
            service: None,
            is_logged: false,
            start: now,
            timeout: Some(Duration::ZERO),
            is_timeout_given: false,
            postponement: Duration::ZERO,
            longest_postponement: Duration::ZERO,
            early_call: None,
            assumed_limit: None,
            give_up_at,
            is_for_shutdown: false,
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        Some(self.start + self.postponement + self.timeout?)
    }

    /// A signal has been held until now, so the timeout begins anew if it may.
    pub fn postpone(&mut self, now: Time) {
        self.postponement = now.saturating_sub(self.start).min(self.longest_postponement);
    }

    /// When a known program gets its follow-up, if that is before the last call.
    pub fn early_follow_up(&self) -> Option<Time> {
        if self.is_timeout_given { None } else { self.early_call }
    }

    /// `view` as the stop rule is to see it.
    pub fn view<'a>(&self, mut view: UnitView<'a>) -> UnitView<'a> {
        if self.is_left_to_finish && view.snapshot.coverage != Coverage::NoProc {
            view.targets.main = None;
        }
        view
    }

    /// A foreground `sleep` that will end by then is waited for.
    pub fn sleep_limit(&self) -> Time {
        earliest([self.assumed_limit, self.last_call()]).unwrap_or(Time::MAX)
    }

    pub fn last_call(&self) -> Option<Time> {
        Some(self.deadline()? - (self.timeout? / 10).min(MAX_LAST_CALL_LEAD))
    }
}

/// A short hold takes only the time that work is asked to leave to spare.
fn short_hold(options: &Options, clock: Clock) -> Duration {
    // The platform's limit has no bearing on a service that is stopped alone.
    if clock.start.is_none() {
        return MAX_SPARE;
    }
    let spare = |limit: Duration| (limit / 5).min(MAX_SPARE);
    match options.grace {
        // lameduck's own SIGKILL comes a margin before the grace ends.
        Some(grace) => spare(grace).saturating_sub(MARGIN),
        None => options.short_platform_limit.map_or(MAX_SPARE, spare),
    }
}
