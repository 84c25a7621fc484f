//! A service's state as supervisord has it, and the transitions between those states.

use crate::config::ServiceId;
use crate::control::status::{RestartReason, ServiceState};
use crate::engine::{ServiceSet, StateChanged};
use std::collections::BTreeMap;

/// The numbers are those of the XML-RPC API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Stopped = 0,
    Starting = 10,
    Running = 20,
    Backoff = 30,
    Stopping = 40,
    Exited = 100,
    Fatal = 200,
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

    /// Whether the program runs, or is about to.
    pub fn is_started(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Backoff)
    }
}

/// One of lameduck's changes of state, translated into supervisord's state machine.
pub struct Transitions {
    pub from: State,
    /// The states that the program enters, in order. There may be none.
    pub entered: Vec<State>,
}

/// Each service's state, as the log and the listeners were last told it.
#[derive(Default)]
pub struct States {
    by_service: BTreeMap<ServiceId, State>,
}

impl States {
    pub fn on_state_changed(
        &mut self,
        change: &StateChanged,
        is_shutting_down: bool,
    ) -> Transitions {
        use State::*;
        let state = self.by_service.entry(change.id).or_insert(Stopped);
        let from = *state;
        let entered = match (from, State::of(change.to)) {
            (_, to) if to == from => vec![],
            // Once a program is down, supervisord keeps its state until the next start.
            (Stopped | Exited | Fatal, Stopped | Stopping | Exited | Fatal) => vec![],
            (Stopping, _) | (Backoff, Stopping) => vec![Stopped],
            (Backoff, Exited) if is_shutting_down => vec![Fatal],
            // Even the last failed start backs off.
            (Starting, Fatal) => vec![Backoff, Fatal],
            (Stopped | Starting | Running | Backoff | Exited | Fatal, to) => vec![to],
        };
        *state = entered.last().copied().unwrap_or(from);
        Transitions { from, entered }
    }

    pub fn forget_removed(&mut self, services: &ServiceSet) {
        self.by_service.retain(|&id, _| services.get(id).is_some());
    }
}
