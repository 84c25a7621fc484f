//! The times that the shutdown goes by: the early call, and each service's deadlines.
//!
//! `engine/mod.rs` defines "early call" and "last call".

use super::trigger::ShutdownSignal;
use crate::config::budget::{self, EXIT_RESERVE, MARGIN, MIN_SERVICE_TIMEOUT, MIN_SHARED};
use crate::config::platform::DOCKER_LIMIT;
use crate::config::{
    DEFAULT_SHUTDOWN_TIMEOUT, PlatformLimit, ServiceId, ServiceSpec, ShutdownTimeout, TimeLimit,
};
use crate::types::{Time, earliest};
use std::rc::Rc;
use std::time::Duration;

const EARLY_CALL_LEAD: Duration = Duration::from_secs(2);
/// A user who set a long delay has raised the limit, so the early call leaves this much after it.
const MIN_BEFORE_EARLY_CALL: Duration = Duration::from_secs(3);

/// A service that is to be stopped.
#[derive(Clone, Debug)]
pub struct ServiceToStop {
    pub id: ServiceId,
    pub spec: Rc<ServiceSpec>,
    /// Under `--grace`, how far into the shutdown the service must be gone.
    pub latest_end: Option<Duration>,
    /// How much of `latest_end` is needed by the later services that share a deadline.
    pub least_shared_after: Duration,
}

/// Each time is `None` until it has come. Without a shutdown, only single units are stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub limit: PlatformLimit,
    pub start: Option<Time>,
    /// A service's exit can begin a shutdown too, so there may be no signal.
    pub signal: Option<ShutdownSignal>,
    /// When the first service's turn came. The command counts as a service.
    pub first_stop: Option<Time>,
    /// When the first turn after the command's turn came.
    pub after_command: Option<Time>,
}

impl Clock {
    /// When every wait must be over, if the shutdown may take as long as `limit`.
    pub fn give_up_at(&self, limit: Option<Duration>) -> Option<Time> {
        Some((self.start? + limit?).saturating_sub(EXIT_RESERVE))
    }

    /// Shortly before Docker's SIGKILL, for a wait that begins at `since`.
    fn before_docker_kills(&self, since: Time) -> Option<Time> {
        if self.limit != PlatformLimit::Assumed {
            return None;
        }
        let signal = self.signal?;
        Some((signal.at + DOCKER_LIMIT - EARLY_CALL_LEAD).max(since + MIN_BEFORE_EARLY_CALL))
    }

    /// When the waits that lameduck chose come to an end. With no early call, the last call ends
    /// them.
    pub fn early_call(&self) -> Option<Time> {
        self.before_docker_kills(self.first_stop?)
    }

    /// When lameduck must have exited, if Docker's limit is assumed.
    pub fn docker_kills(&self) -> Option<Time> {
        self.early_call().map(|at| at + EARLY_CALL_LEAD - EXIT_RESERVE)
    }

    /// By when a `sleep` must end to be waited for, if that is before the last call.
    pub fn sleep_limit(&self, now: Time) -> Option<Time> {
        if self.limit == PlatformLimit::Known {
            return None;
        }
        let since = self.signal.map_or(now, |signal| signal.at);
        let least = self.first_stop.unwrap_or(now) + MIN_BEFORE_EARLY_CALL + MARGIN;
        Some((since + DOCKER_LIMIT - MARGIN).max(least))
    }

    /// The deadline of the services that have no timeout of their own.
    fn shared_deadline(&self, service: &ServiceToStop, now: Time) -> Time {
        match service.latest_end {
            Some(end) => (self.start.unwrap_or(now) + end).saturating_sub(MARGIN).max(now),
            None => self.after_command.unwrap_or(now) + DEFAULT_SHUTDOWN_TIMEOUT,
        }
    }

    /// The time from a stop signal that is sent now to SIGKILL.
    pub fn timeout(&self, service: &ServiceToStop, now: Time) -> Option<Duration> {
        let shared = self.shared_deadline(service, now).saturating_sub(now);
        let timeout = match (service.spec.shutdown_timeout, service.latest_end) {
            (ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout), _) => timeout,
            (ShutdownTimeout::Shared, Some(_)) => shared,
            (ShutdownTimeout::Shared, None) => shared.max(MIN_SERVICE_TIMEOUT),
            (ShutdownTimeout::Never, _) => return None,
        };
        // No time is reserved for a phase that has nothing running, yet it may be handed orphans.
        let time_left = self.give_up_at(service.latest_end).map(|at| at.saturating_sub(now));
        earliest([Some(timeout), time_left])
    }

    /// By how much holds may put off the SIGKILL of a service whose turn comes now.
    pub fn longest_postponement(&self, service: &ServiceToStop, now: Time) -> Duration {
        let longest = budget::longest_postponement(&service.spec);
        match (self.start, service.latest_end, self.timeout(service, now)) {
            (Some(start), Some(end), Some(timeout)) => {
                let needed_until = now + timeout + service.least_shared_after + MARGIN;
                longest.min((start + end).saturating_sub(needed_until))
            }
            _ => longest,
        }
    }

    /// How long a service whose turn comes now may be held. A timeout that runs from the signal
    /// must still fit after the hold.
    pub fn longest_hold(&self, service: &ServiceToStop, now: Time) -> Option<Duration> {
        let by_timeout = budget::longest_hold(self.timeout(service, now)?);
        match service.spec.shutdown_timeout {
            ShutdownTimeout::ByDefault(_) if service.spec.is_command() => Some(by_timeout),
            ShutdownTimeout::After(_) | ShutdownTimeout::ByDefault(_) => {
                Some(by_timeout.min(self.longest_postponement(service, now)))
            }
            ShutdownTimeout::Shared | ShutdownTimeout::Never => Some(by_timeout),
        }
    }

    /// Until when a service whose turn comes now may go on reading its input, unsignalled.
    pub fn input_deadline(&self, service: &ServiceToStop, now: Time) -> Option<Time> {
        let halfway = self.timeout(service, now).map(|timeout| now + timeout / 2);
        earliest([halfway, self.early_call()])
    }

    /// How long the drain stage may take. The default limit must not run into Docker's SIGKILL.
    pub fn drain_stage_limit(&self, limit: TimeLimit, now: Time) -> Duration {
        if limit.is_given {
            return limit.value;
        }
        match self.before_docker_kills(now) {
            Some(end) => limit.value.min(end - now),
            None => limit.value,
        }
    }

    /// How long a service's own drain may take. The default limit leaves time for the stop.
    pub fn drain_limit(&self, service: &ServiceToStop, now: Time) -> Option<Duration> {
        if service.spec.is_command() {
            return None;
        }
        let limit = service.spec.drain?;
        if limit.is_given {
            return Some(limit.value);
        }

        let needed = match service.spec.shutdown_timeout {
            ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout) => timeout,
            ShutdownTimeout::Shared | ShutdownTimeout::Never => MIN_SHARED,
        };
        let by_grace = if service.latest_end.is_some() {
            Some(self.shared_deadline(service, now).saturating_sub(needed))
        } else {
            None
        };
        match earliest([by_grace, self.early_call()]) {
            Some(end) => Some(limit.value.min(end.saturating_sub(now))),
            None => Some(limit.value),
        }
    }

    /// When the services after this one stop waiting for it, if its turn came at `since`. A timeout
    /// of its own holds them back for as long as it says.
    pub fn overtaken_at(&self, service: &ServiceToStop, since: Time) -> Option<Time> {
        if service.spec.shutdown_timeout != ShutdownTimeout::Shared {
            return None;
        }
        let deadline = self.shared_deadline(service, since);
        let quarter_left = budget::quarter_left(self.after_command.unwrap_or(since), deadline);
        let latest = self.early_call().map_or(quarter_left, |call| call.min(quarter_left));

        // The service has at least half of its time to itself.
        let timeout_ends = since + self.timeout(service, since)?;
        let ends = [self.docker_kills(), Some(deadline), Some(timeout_ends)];
        let end = ends.into_iter().flatten().find(|&end| end > since).unwrap_or(since);
        Some(latest.max(budget::halfway(since, end)))
    }
}
