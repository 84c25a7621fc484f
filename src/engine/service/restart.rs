//! Whether a service that has exited is restarted, and after what pause.

use crate::config::{Restart, RestartPolicy, ServiceSpec};
use crate::engine::exit::code::Cause;
use std::time::Duration;

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// After a run this long, a failure is the first in a row.
pub const STABLE_UPTIME: Duration = Duration::from_secs(10);
/// A worker that exits 0 after this long has recycled itself. A quicker exit is a crash.
const MIN_UPTIME: Duration = Duration::from_secs(1);

/// One run of a service.
#[derive(Clone, Copy)]
pub struct Run {
    /// The run has lasted for the service's `min-uptime`, if there is one.
    pub has_started: bool,
    pub has_failed: bool,
    pub uptime: Duration,
}

impl Run {
    pub fn has_recycled(self) -> bool {
        !self.has_failed && self.uptime >= MIN_UPTIME
    }
}

#[derive(Debug, Default)]
pub struct Backoff {
    pause: Duration,
    /// The restarts that count towards `max-restarts`.
    crashes: u32,
    failures_in_a_row: u32,
    /// How many starts in a row have failed.
    pub failed_starts: u32,
}

impl Backoff {
    /// The pause before the next start, or why there is no next start.
    pub fn after(&mut self, spec: &ServiceSpec, run: Run) -> Result<Duration, Cause> {
        if !run.has_started {
            self.failed_starts = self.failed_starts.saturating_add(1);
            if self.failed_starts > spec.restart_policy.retries() {
                return Err(Cause::MaxFailures);
            }
            return Ok(Duration::from_secs(self.failed_starts.into()));
        }
        if spec.restart == Restart::Never || (spec.restart == Restart::OnFailure && !run.has_failed)
        {
            return Err(Cause::Exited);
        }

        if run.has_recycled() || run.uptime >= STABLE_UPTIME {
            self.pause = Duration::ZERO;
            self.failures_in_a_row = 0;
        }
        if !run.has_recycled() {
            if Some(self.crashes) == spec.max_restarts {
                return Err(Cause::MaxRestarts);
            }
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            if Some(self.failures_in_a_row) == spec.max_failures {
                return Err(Cause::MaxFailures);
            }
            self.crashes = self.crashes.saturating_add(1);
            self.pause = (self.pause * 2).clamp(MIN_BACKOFF, MAX_BACKOFF);
        }

        Ok(match spec.restart_policy {
            RestartPolicy::Backoff => self.pause,
            // The `min-uptime` has shown that the service works, so it is only kept from spinning.
            RestartPolicy::Retries { .. } => MIN_UPTIME.saturating_sub(run.uptime),
        })
    }
}
