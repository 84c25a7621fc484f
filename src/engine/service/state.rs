//! The states that a service can be in, each with its timers, and what moves it between them.
//!
//! `engine/mod.rs` defines "order".

use super::trial::Trial;
use crate::config::ServiceSpec;
use crate::control::status::{RestartReason, ServiceState};
use crate::engine::exit::code::Cause;
use crate::types::{ExitStatus, Pid, SpawnError, Time, earliest};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Waiting(Wait),
    /// The service is forked when the time of this run has come.
    Due(NextRun),
    /// Forked, but not yet past `execve`.
    Spawning {
        startup: Startup,
        is_healthy: bool,
    },
    /// A daemon that has not been ready yet.
    Starting {
        startup: Startup,
        is_healthy: bool,
        /// When the daemon will have run for its `min-uptime`.
        min_uptime_ends: Option<Time>,
    },
    /// A daemon that has been ready, and is so while it is healthy.
    Up {
        is_healthy: bool,
        /// When a start that was ordered counts as having worked.
        trial_ends: Option<Time>,
    },
    /// A step or a scheduled run.
    Running(Startup),
    /// Under `--wait-all`: the main process has exited, and its descendants run on.
    Daemonized {
        launcher: ExitStatus,
        last: Option<ExitStatus>,
        is_healthy: bool,
        is_stopping: bool,
    },
    Stopping {
        reason: StopReason,
        startup: Startup,
    },
    /// The main process has exited, and what it left is being stopped.
    Cleaning(AfterExit),
    Idle(Idle),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Waiting for start-up to get as far as this service.
    Turn,
    /// Waiting for the services of its `after`.
    Needs,
    /// Waiting for the reload that adds it, or for the next reload if that one has failed.
    Reload,
}

/// No run is under way, or about to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Idle {
    /// The service has run to its end, as it was meant to.
    Done,
    /// The service runs again when its schedule says.
    Scheduled,
    /// The service is down by an order, or by `autostart = false`.
    Stopped,
    /// The restart rule does not cover the last exit, or the shutdown has ended the service.
    Ended,
    /// lameduck has given up on the service. With no cause, it did not come up in a reload.
    Failed(Option<Cause>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NextRun {
    pub at: Time,
    /// `None` unless the run follows an exit.
    pub reason: Option<RestartReason>,
    pub startup: Startup,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AfterExit {
    Restart(NextRun),
    Stay(Idle),
}

/// The way to being ready or done, which can span several runs, so a crash loop buys no more time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Startup {
    /// When the service will have missed its start timeout.
    pub deadline: Option<Time>,
    pub has_missed_deadline: bool,
    /// Until then, a worker that has recycled itself does not count as unready.
    pub recycling_ends: Option<Time>,
    /// A run has ended before the service was ready or done.
    pub has_crashed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    /// The live check has failed, or a step has run for longer than it may.
    Hung,
    Order,
    Shutdown,
}

/// What an operator or a reload has said of a service, which beats its `autostart`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    AsConfigured,
    Started,
    Stopped,
    /// A reload has not got the service running, so it has no socket and its failure ends nothing.
    Deferred,
    /// The service is dropped once its last run has ended.
    Removed,
}

/// What can happen to a service.
#[derive(Clone, Debug)]
pub enum Input {
    /// Start-up has got as far as this service.
    TurnCame,
    NeedsMet,
    /// An order starts the service, once it is down.
    Start {
        waits_for_needs: bool,
        trial: Trial,
    },
    /// The schedule calls for a run.
    RunDue,
    Spawn,
    Forked(Pid),
    Executed,
    CannotRun(SpawnError),
    /// Why the service is about to be stopped as hung.
    Hung(String),
    Health(bool),
    /// One of the state's timers has run out.
    Timer,
    Stop(StopReason),
    Exited(MainExit),
    /// Under `--wait-all`, a descendant has exited.
    DaemonExited(ExitStatus),
    /// No process of the service is left, or none is waited for any longer.
    Gone,
    Configure(Rc<ServiceSpec>),
    SetIntent(Intent),
    /// A reload is to remove the service, or to leave it down, so lameduck is ready without it.
    Withdraw,
    /// A later reload has the service in its files again.
    Reinstate,
    /// A reload leaves the service down, since it did not come up.
    GiveUp,
    Shutdown,
}

#[derive(Clone, Copy, Debug)]
pub struct MainExit {
    pub status: ExitStatus,
    /// The main process had been signalled.
    pub was_stopped: bool,
    /// A stop is under way, and [`Input::Gone`] will follow.
    pub is_stop_pending: bool,
    pub is_shutting_down: bool,
}

impl State {
    /// Whether the service's program has been run, and has not ended.
    pub fn is_up(self) -> bool {
        self.has_process() && !matches!(self, Self::Spawning { .. })
    }

    pub fn has_process(self) -> bool {
        match self {
            Self::Spawning { .. }
            | Self::Starting { .. }
            | Self::Up { .. }
            | Self::Running(_)
            | Self::Daemonized { .. }
            | Self::Stopping { .. } => true,
            Self::Waiting(_) | Self::Due(_) | Self::Cleaning(_) | Self::Idle(_) => false,
        }
    }

    /// Whether the service runs or is about to, and nobody has told it to stop.
    pub fn is_active(self) -> bool {
        match self {
            Self::Due(_)
            | Self::Spawning { .. }
            | Self::Starting { .. }
            | Self::Up { .. }
            | Self::Running(_)
            | Self::Daemonized { .. }
            | Self::Cleaning(AfterExit::Restart(_)) => true,
            Self::Stopping { reason, .. } => reason == StopReason::Hung,
            Self::Waiting(_) | Self::Cleaning(AfterExit::Stay(_)) | Self::Idle(_) => false,
        }
    }

    /// The idle state that the service is in, or will be in once its leftovers have gone.
    pub fn idle(self) -> Option<Idle> {
        match self {
            Self::Idle(idle) | Self::Cleaning(AfterExit::Stay(idle)) => Some(idle),
            Self::Waiting(_)
            | Self::Due(_)
            | Self::Spawning { .. }
            | Self::Starting { .. }
            | Self::Up { .. }
            | Self::Running(_)
            | Self::Daemonized { .. }
            | Self::Stopping { .. }
            | Self::Cleaning(AfterExit::Restart(_)) => None,
        }
    }

    pub fn next_run(self) -> Option<NextRun> {
        match self {
            Self::Due(next) | Self::Cleaning(AfterExit::Restart(next)) => Some(next),
            Self::Waiting(_)
            | Self::Spawning { .. }
            | Self::Starting { .. }
            | Self::Up { .. }
            | Self::Running(_)
            | Self::Daemonized { .. }
            | Self::Stopping { .. }
            | Self::Cleaning(AfterExit::Stay(_))
            | Self::Idle(_) => None,
        }
    }

    pub fn startup_mut(&mut self) -> Option<&mut Startup> {
        match self {
            Self::Due(next) | Self::Cleaning(AfterExit::Restart(next)) => Some(&mut next.startup),
            Self::Spawning { startup, .. }
            | Self::Starting { startup, .. }
            | Self::Running(startup)
            | Self::Stopping { startup, .. } => Some(startup),
            Self::Waiting(_)
            | Self::Up { .. }
            | Self::Daemonized { .. }
            | Self::Cleaning(AfterExit::Stay(_))
            | Self::Idle(_) => None,
        }
    }

    pub fn startup(mut self) -> Startup {
        self.startup_mut().copied().unwrap_or_default()
    }

    /// When [`Input::Timer`] is due.
    pub fn timer(self) -> Option<Time> {
        let own = match self {
            Self::Starting { min_uptime_ends, .. } => min_uptime_ends,
            Self::Up { trial_ends, .. } => trial_ends,
            Self::Waiting(_)
            | Self::Due(_)
            | Self::Spawning { .. }
            | Self::Running(_)
            | Self::Daemonized { .. }
            | Self::Stopping { .. }
            | Self::Cleaning(_)
            | Self::Idle(_) => None,
        };
        let startup = self.startup();
        earliest([own, startup.deadline, startup.recycling_ends])
    }

    /// The state as the status shows it.
    pub fn summary(self, spec: &ServiceSpec) -> ServiceState {
        match self {
            Self::Waiting(_) => ServiceState::Waiting,
            Self::Due(next) | Self::Cleaning(AfterExit::Restart(next)) => match next.reason {
                Some(reason) => ServiceState::Restarting(reason),
                None if spec.schedule.is_some() => ServiceState::Scheduled,
                None => ServiceState::Waiting,
            },
            Self::Spawning { .. } if !spec.is_daemon() => ServiceState::Running,
            Self::Spawning { startup, .. } | Self::Starting { startup, .. } => {
                if startup.has_missed_deadline {
                    ServiceState::Unready
                } else {
                    ServiceState::Starting
                }
            }
            Self::Daemonized { is_stopping: true, .. }
            | Self::Stopping { .. }
            | Self::Cleaning(AfterExit::Stay(_)) => ServiceState::Stopping,
            Self::Up { is_healthy, .. } | Self::Daemonized { is_healthy, .. } => {
                if is_healthy {
                    ServiceState::Ready
                } else {
                    ServiceState::Unready
                }
            }
            Self::Running(_) => ServiceState::Running,
            Self::Idle(Idle::Done) if spec.is_step() => ServiceState::Done,
            Self::Idle(Idle::Done | Idle::Ended) => ServiceState::Ended,
            Self::Idle(Idle::Scheduled) => ServiceState::Scheduled,
            Self::Idle(Idle::Stopped) => ServiceState::Stopped,
            Self::Idle(Idle::Failed(_)) => ServiceState::Failed,
        }
    }
}
