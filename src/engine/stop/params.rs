//! With which signal an owner is stopped, and by when.

use crate::config::budget;
use crate::config::budget::Turn;
use crate::config::{Config, ServiceId, Strategy};
use crate::engine::event::Time;
use crate::engine::shutdown::trigger::ShutdownSignal;
use crate::types::signal::Signal;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopParams {
    pub signal: Signal,
    /// Known programs get their own signals, since nobody has chosen one.
    pub uses_table: bool,
    /// The request, if that was a known program's own signal.
    pub programs_signal: Option<Signal>,
    pub strategy: Strategy,
    /// A signal that would cut a request is held back for a while.
    pub holds: bool,
    /// The service whose first signal is logged.
    pub announces: Option<ServiceId>,
    /// From now to SIGKILL.
    pub timeout: Option<Duration>,
    /// When to stop waiting for SIGKILL to work, for the grace's sake.
    pub latest: Option<Time>,
    /// Its turn has come in a stop. It answers for strays, and how it ends bears on the exit code.
    pub is_in_turn: bool,
}

impl StopParams {
    /// With no `stop_began`, the other services run on.
    pub fn for_service(
        config: &Config,
        (id, is_running): (ServiceId, bool),
        request: Option<ShutdownSignal>,
        turn: Turn,
        (stop_began, now): (Option<Time>, Time),
    ) -> Self {
        let (is_command, chosen) = (
            config.command() == Some(id),
            config.services[id].stop_signal,
        );
        let elapsed = now.saturating_sub(stop_began.unwrap_or(now));
        let inherited = request.filter(|_| is_command);
        let is_rewritten = inherited.is_some_and(|request| request.is_rewritten);
        let latest = latest(stop_began, turn.latest_end);
        // No time is kept for a phase that has gone, yet it may be handed strays.
        let room = latest.unwrap_or(Time::MAX).saturating_sub(now);
        Self {
            uses_table: chosen.is_none() && !is_rewritten && config.strategy == Strategy::Rules,
            programs_signal: request
                .and_then(|it| it.programs_signal)
                .filter(|_| chosen.is_none()),
            // A drain has done the same, for as long as it was allowed.
            holds: config.strategy == Strategy::Rules
                && !(config.services[id].drain.is_some() && request.is_some()),
            announces: is_running.then_some(id),
            signal: match inherited {
                Some(request) => chosen.unwrap_or(request.signal),
                // The command's signal was chosen for it, and not for what it leaves behind.
                None => (chosen.filter(|_| is_running || !is_command)).unwrap_or(Signal::TERM),
            },
            strategy: match (config.strategy, request) {
                // The terminal would have sent it to the whole group.
                (Strategy::Rules, Some(request)) if request.is_ctrl_c && is_command => {
                    Strategy::WholeGroup
                }
                (strategy, _) => strategy,
            },
            timeout: (turn.timeout(&config.services[id], elapsed)).map(|it| it.min(room)),
            latest,
            is_in_turn: stop_began.is_some(),
        }
    }

    /// SIGKILL at once.
    pub fn kill(config: &Config, stop_began: Option<Time>, is_in_turn: bool) -> Self {
        Self {
            signal: Signal::KILL,
            uses_table: false,
            programs_signal: None,
            holds: false,
            announces: None,
            strategy: config.strategy,
            timeout: Some(Duration::ZERO),
            latest: latest(stop_began, config.grace),
            is_in_turn,
        }
    }
}

/// When every wait must be over, if the stop may take as long as `allowed`.
pub fn latest(stop_began: Option<Time>, allowed: Option<Duration>) -> Option<Time> {
    Some((stop_began? + allowed?).saturating_sub(budget::EXIT_RESERVE))
}
