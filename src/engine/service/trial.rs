//! A start that was ordered, until it has been seen to work.
//!
//! Meanwhile a failure is reported to the client that ordered the start, and does not end the run.

use super::restart::STABLE_UPTIME;
use crate::config::{Check, ServiceSpec};
use crate::control::reply::Setback;
use std::time::Duration;

/// Without a check that shows it to work, a service has to stay up this long.
const MIN_UPTIME: Duration = Duration::from_secs(1);

/// Another replica can answer a check on a socket that they share, so time is all the evidence.
const UPTIME_ON_SHARED_SOCKET: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default)]
pub struct Trial {
    /// The first thing that went wrong.
    pub setback: Option<Setback>,
    /// An old version comes back after a failed reload. The new version may still answer its check.
    pub is_comeback: bool,
}

/// How long a run that has become ready must last to end the trial.
pub fn uptime_needed(trial: Trial, spec: &ServiceSpec) -> Duration {
    match &spec.ready_check {
        _ if trial.setback.is_some() => STABLE_UPTIME,
        Some(Check::Notify) => Duration::ZERO,
        _ if spec.restart_policy.min_uptime().is_some() => Duration::ZERO,
        _ if spec.replica.is_some() && !spec.listen.is_empty() => UPTIME_ON_SHARED_SOCKET,
        // A socket that lameduck keeps accepts connections with no server behind it.
        Some(Check::Tcp(_) | Check::Unix(_)) if !spec.listen.is_empty() => MIN_UPTIME,
        Some(_) if trial.is_comeback => MIN_UPTIME,
        Some(_) => Duration::ZERO,
        None => MIN_UPTIME,
    }
}
