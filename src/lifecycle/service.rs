//! One service: due, starting, running, ready, backing off, ended.

use super::event::Time;
use crate::plan::{self, Restart};
use crate::process::Status;
use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Also how long a service must run for its back-off to start over.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Its phase has not come.
    Unstarted,
    Due(Time),
    /// Forked, but not yet running its program.
    Starting,
    Running,
    /// Under `--wait-all`: the command has exited, but has descendants.
    Lingering {
        own: Status,
        last: Option<Status>,
    },
    /// The last instance's leftovers would hold the port against the next, which is due then.
    Clearing(Time),
    Ended,
}

/// What follows from the end of a service's root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    RestartIn(Duration),
    Linger,
    End,
}

impl Fate {
    pub fn restart_in(self) -> Option<Duration> {
        match self {
            Self::RestartIn(pause) => Some(pause),
            Self::Linger | Self::End => None,
        }
    }
}

#[derive(Debug)]
pub struct Service<'p> {
    spec: &'p plan::Service,
    state: State,
    is_healthy: bool,
    started_at: Time,
    ready_by: Option<Time>,
    backoff: Duration,
}

impl<'p> Service<'p> {
    pub fn new(spec: &'p plan::Service) -> Self {
        Self {
            spec,
            state: State::Unstarted,
            is_healthy: false,
            started_at: Time::ZERO,
            ready_by: None,
            backoff: Duration::ZERO,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_ready(&self) -> bool {
        match self.state {
            State::Running | State::Lingering { .. } => self.is_healthy,
            State::Ended => true,
            State::Unstarted | State::Due(_) | State::Starting | State::Clearing(_) => false,
        }
    }

    pub fn due(&self) -> Option<Time> {
        match self.state {
            State::Due(at) => Some(at),
            _ => None,
        }
    }

    /// When it will have missed its start timeout.
    pub fn ready_by(&self) -> Option<Time> {
        self.ready_by
    }

    pub fn on_phase_reached(&mut self, now: Time) {
        self.state = match self.spec.is_placeholder() {
            true => State::Ended,
            false => State::Due(now),
        };
    }

    pub fn start(&mut self, now: Time) {
        (self.state, self.started_at, self.is_healthy) = (State::Starting, now, false);
        // A crash loop does not buy more time.
        let limit = self.spec.start_timeout.map(|timeout| now + timeout);
        self.ready_by = self.ready_by.or(limit);
    }

    pub fn on_started(&mut self) {
        self.state = State::Running;
        self.on_health(self.is_healthy || (!self.spec.once && self.spec.ready_check.is_none()));
    }

    pub fn on_health(&mut self, is_healthy: bool) {
        self.is_healthy = is_healthy;
        self.ready_by = self.ready_by.filter(|_| !is_healthy);
    }

    pub fn on_exit(&mut self, status: Status, may: May, now: Time) -> Fate {
        let wants_restart = match self.spec.restart {
            Restart::Never => false,
            Restart::OnFailure => status.code() != 0,
            Restart::Always => true,
        };
        if wants_restart && may.restart {
            if now >= self.started_at + LONGEST_BACKOFF {
                self.backoff = Duration::ZERO;
            }
            self.backoff = (self.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            self.state = State::Clearing(now + self.backoff);
            return Fate::RestartIn(self.backoff);
        }
        if may.linger && self.state == State::Running {
            let (own, last) = (status, None);
            self.state = State::Lingering { own, last };
            return Fate::Linger;
        }
        (self.state, self.ready_by) = (State::Ended, None);
        Fate::End
    }

    pub fn on_descendant_exit(&mut self, status: Status) {
        if let State::Lingering { last, .. } = &mut self.state {
            *last = Some(status);
        }
    }

    /// No process of it is left, or none is waited for any longer.
    pub fn on_gone(&mut self) {
        self.state = match self.state {
            State::Clearing(at) | State::Due(at) => State::Due(at),
            _ => State::Ended,
        };
    }

    /// Nothing starts once a stop has begun. Returns whether this keeps it from running.
    pub fn on_stop_began(&mut self) -> bool {
        self.ready_by = None;
        match self.state {
            State::Due(_) | State::Clearing(_) => self.state = State::Ended,
            State::Unstarted => {}
            _ => return false,
        }
        true
    }
}

/// What the moment allows a service whose root has ended.
#[derive(Clone, Copy)]
pub struct May {
    pub restart: bool,
    pub linger: bool,
}
