//! A service's state as supervisorctl and event listeners know it.

use super::status::{RestartReason, ServiceState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Stopped,
    Starting,
    Running,
    Backoff,
    Stopping,
    Exited,
    Fatal,
}

impl State {
    pub fn of(state: ServiceState) -> Self {
        match state {
            ServiceState::Waiting | ServiceState::Stopped => Self::Stopped,
            ServiceState::Starting => Self::Starting,
            ServiceState::Ready | ServiceState::Unready | ServiceState::Running => Self::Running,
            ServiceState::Restarting(RestartReason::FailedStart) => Self::Backoff,
            ServiceState::Stopping => Self::Stopping,
            ServiceState::Failed => Self::Fatal,
            ServiceState::Restarting(RestartReason::Exited)
            | ServiceState::Done
            | ServiceState::Scheduled
            | ServiceState::Ended => Self::Exited,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "STOPPED",
            Self::Starting => "STARTING",
            Self::Running => "RUNNING",
            Self::Backoff => "BACKOFF",
            Self::Stopping => "STOPPING",
            Self::Exited => "EXITED",
            Self::Fatal => "FATAL",
        }
    }

    /// It runs, or is about to.
    pub fn is_started(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Backoff)
    }
}
