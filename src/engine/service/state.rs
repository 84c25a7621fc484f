//! One service: the state that it is in, and the state that it should be in.

use super::restart::{Backoff, Run};
use crate::config::{Kind, ServiceSpec};
use crate::engine::exit::code::Cause;
use crate::types::{ExitStatus, Time, earliest};
use std::rc::Rc;
use std::time::Duration;

/// After a worker recycles itself, the next one has this long to become ready before it is missed.
const RECYCLE_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Desired {
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// For the services that start before it.
    Waiting,
    /// It starts at this time.
    Due(Time),
    /// Forked, but not yet past `execve`.
    Starting,
    Running,
    /// It is being stopped while the others run on.
    Stopping(StopReason),
    /// Under `--wait-all`: the main process has exited, and its descendants run on.
    Daemonized {
        launcher: ExitStatus,
        last: Option<ExitStatus>,
    },
    /// The last run's leftovers are being stopped, since they could hold its port. The next run is
    /// due at this time.
    Cleaning(Time),
    /// It has nothing more to run, and that is as it should be.
    Done,
    Down,
}

impl State {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Running | Self::Stopping(_) | Self::Daemonized { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    /// Its live check has failed.
    Hung,
    /// By `--restart`.
    Restart,
}

/// What follows from the exit of a service's main process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    RestartIn(Duration),
    WaitForDaemons,
    /// It was meant to go down.
    Stopped,
    /// It was meant to be up, and is not restarted.
    Ended(Cause),
}

/// A service as `--status` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub state: &'static str,
    pub uptime: Option<Duration>,
    pub restarts: u32,
}

#[derive(Debug)]
pub struct Service {
    spec: Rc<ServiceSpec>,
    desired: Desired,
    state: State,
    is_healthy: bool,
    started_at: Time,
    starts: u32,
    /// When it will have missed its start timeout.
    ready_by: Option<Time>,
    recycling_until: Option<Time>,
    backoff: Backoff,
}

impl Service {
    pub fn new(spec: ServiceSpec) -> Self {
        Self {
            spec: Rc::new(spec),
            desired: Desired::Up,
            state: State::Waiting,
            is_healthy: false,
            started_at: Time::ZERO,
            starts: 0,
            ready_by: None,
            recycling_until: None,
            backoff: Backoff::default(),
        }
    }

    pub fn spec(&self) -> &Rc<ServiceSpec> {
        &self.spec
    }

    pub fn state(&self) -> State {
        self.state
    }

    /// Whether the services after it may start.
    pub fn is_ready(&self) -> bool {
        match (self.spec.kind, self.state) {
            (Kind::Daemon, State::Running | State::Daemonized { .. }) => self.is_healthy,
            (_, state) => state == State::Done,
        }
    }

    pub fn is_recycling(&self) -> bool {
        self.recycling_until.is_some()
    }

    pub fn summary(&self, is_being_stopped: bool, now: Time) -> Summary {
        let state = match self.state {
            State::Due(_) | State::Cleaning(_) if self.starts > 0 => "restarting",
            state if is_being_stopped || matches!(state, State::Stopping(_)) => "stopping",
            State::Waiting | State::Due(_) => "waiting",
            State::Done if self.spec.is_step() => "done",
            State::Done | State::Down => "ended",
            State::Running if self.spec.is_step() => "running",
            _ if self.is_ready() => "ready",
            _ if self.ready_by.is_some() => "starting",
            _ => "unready",
        };
        Summary {
            state,
            uptime: self.state.is_up().then(|| now.saturating_sub(self.started_at)),
            restarts: self.starts.saturating_sub(1),
        }
    }

    pub fn start_due(&self) -> Option<Time> {
        match self.state {
            State::Due(at) => Some(at),
            _ => None,
        }
    }

    pub fn timer(&self) -> Option<Time> {
        earliest([self.ready_by, self.recycling_until])
    }

    /// Returns whether it has missed its start timeout.
    pub fn on_timer(&mut self, now: Time) -> bool {
        self.recycling_until.take_if(|until| now >= *until);
        self.ready_by.take_if(|by| now >= *by).is_some()
    }

    /// The services before it are ready.
    pub fn on_released(&mut self, now: Time) {
        self.state = if self.spec.is_pause() { State::Done } else { State::Due(now) };
    }

    pub fn start(&mut self, now: Time) {
        (self.state, self.started_at, self.is_healthy) = (State::Starting, now, false);
        self.starts = self.starts.saturating_add(1);
        // A crash loop does not buy more time.
        self.ready_by = self.ready_by.or(self.spec.start_timeout.map(|it| now + it));
    }

    pub fn on_started(&mut self) {
        if self.state == State::Starting {
            self.state = State::Running;
            let needs_no_proof = self.spec.kind == Kind::Daemon && self.spec.ready_check.is_none();
            self.on_health(self.is_healthy || needs_no_proof);
        }
    }

    pub fn on_health(&mut self, is_healthy: bool) {
        self.is_healthy = is_healthy;
        if is_healthy {
            (self.ready_by, self.recycling_until) = (None, None);
        }
    }

    /// Returns whether it has processes to stop. One that is waiting out a pause starts at once.
    pub fn begin_stop(&mut self, reason: StopReason, now: Time) -> bool {
        self.recycling_until = None;
        match &mut self.state {
            State::Starting | State::Running | State::Daemonized { .. } => {
                self.state = State::Stopping(reason);
                return true;
            }
            State::Due(at) | State::Cleaning(at) => *at = now,
            State::Waiting | State::Stopping(_) | State::Done | State::Down => {}
        }
        false
    }

    pub fn on_exit(&mut self, status: ExitStatus, was_stopped: bool, now: Time) -> Next {
        let is_hung = self.state == State::Stopping(StopReason::Hung);
        let run = Run {
            has_failed: is_hung || status.code() != 0,
            uptime: now.saturating_sub(self.started_at),
        };
        let next = match (self.state, self.desired) {
            (State::Running, _) if self.spec.wait_all && !was_stopped => Next::WaitForDaemons,
            (_, Desired::Down) => Next::Stopped,
            (State::Stopping(StopReason::Restart), _) => Next::RestartIn(Duration::ZERO),
            _ => match self.backoff.after(&self.spec, run) {
                Ok(pause) => Next::RestartIn(pause),
                Err(Cause::Exited) if is_hung => Next::Ended(Cause::LiveCheck),
                Err(cause) => Next::Ended(cause),
            },
        };
        let is_recycling =
            matches!(next, Next::RestartIn(_)) && run.has_recycled() && self.is_ready();
        self.recycling_until = is_recycling.then(|| now + RECYCLE_GRACE);
        self.state = match next {
            Next::RestartIn(pause) => State::Cleaning(now + pause),
            Next::WaitForDaemons => State::Daemonized { launcher: status, last: None },
            Next::Stopped | Next::Ended(_) => {
                (self.desired, self.ready_by) = (Desired::Down, None);
                if self.spec.is_step() && !run.has_failed { State::Done } else { State::Down }
            }
        };
        next
    }

    pub fn on_daemon_exit(&mut self, status: ExitStatus) {
        if let State::Daemonized { last, .. } = &mut self.state {
            *last = Some(status);
        }
    }

    /// No process of it is left, or none is waited for any longer.
    pub fn on_gone(&mut self) {
        self.state = match self.state {
            State::Cleaning(at) | State::Due(at) => State::Due(at),
            State::Done => State::Done,
            _ => State::Down,
        };
    }

    /// Returns whether this keeps it from a run that was still to come.
    pub fn set_down(&mut self) -> bool {
        (self.desired, self.ready_by, self.recycling_until) = (Desired::Down, None, None);
        match self.state {
            State::Due(_) | State::Cleaning(_) => self.state = State::Down,
            State::Waiting => {}
            _ => return false,
        }
        true
    }
}
