//! A start that an operator asked for, until it has been seen to work.
//!
//! Meanwhile a failure is the caller's to hear of, and does not end the run.

use super::restart::STABLE_UPTIME;
use crate::config::{Check, ServiceSpec};
use crate::types::{ExitStatus, Time};
use std::time::Duration;

/// Without a check that shows it to work, a service has to stay up this long.
const MIN_UPTIME: Duration = Duration::from_secs(1);

/// Another replica can answer a check on a socket that they share, so time is all the evidence.
const UPTIME_ON_SHARED_SOCKET: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    Ended(ExitStatus),
    MissedStart,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Trial {
    /// The first.
    pub setback: Option<Setback>,
    /// When it has passed, unless it ends before.
    pub passes_at: Option<Time>,
}

impl Trial {
    pub fn on_ready(&mut self, spec: &ServiceSpec, started_at: Time) {
        let uptime = match &spec.ready_check {
            _ if self.setback.is_some() => STABLE_UPTIME,
            Some(Check::Notify) => Duration::ZERO,
            _ if spec.min_uptime.is_some() => Duration::ZERO,
            _ if spec.replica.is_some() && !spec.listen.is_empty() => UPTIME_ON_SHARED_SOCKET,
            // A socket that lameduck keeps accepts connections with no server behind it.
            Some(Check::Tcp(_) | Check::Unix(_)) if !spec.listen.is_empty() => MIN_UPTIME,
            Some(_) => Duration::ZERO,
            None => MIN_UPTIME,
        };
        self.passes_at.get_or_insert(started_at + uptime);
    }

    pub fn on_setback(&mut self, setback: Setback) {
        self.setback.get_or_insert(setback);
        self.passes_at = None;
    }
}
