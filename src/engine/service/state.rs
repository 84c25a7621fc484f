//! One service: due, starting, running, ready, backing off, ended.

use crate::config;
use crate::config::Restart;
use crate::engine::event::Time;
use crate::engine::exit::code::Cause;
use crate::types::process::ExitStatus;
use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// Also how long a service must run for its back-off to start over.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A worker that exits 0 after this long has recycled itself, and has not crashed.
const MIN_UPTIME: Duration = Duration::from_secs(1);
/// How long its successor has to become ready before anyone is told.
const RECYCLE_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// Its phase has not come.
    Unstarted,
    Due(Time),
    /// Forked, but not yet running its program.
    Starting,
    Running,
    /// It is being stopped, while the others run on.
    Recalled(Recall),
    /// Under `--wait-all`: the command has exited, but has descendants.
    Lingering {
        own: ExitStatus,
        last: Option<ExitStatus>,
    },
    /// The last instance's leftovers would hold the port against the next, which is due then.
    Clearing(Time),
    Ended,
}

impl State {
    pub fn is_up(self) -> bool {
        matches!(
            self,
            Self::Running | Self::Recalled(_) | Self::Lingering { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recall {
    /// Its live check has failed.
    Hung,
    /// By `--restart`.
    Ordered,
}

/// What follows from the end of a service's root.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    RestartIn(Duration),
    Linger,
    End(Cause),
}

/// What the moment allows a service whose root has ended.
#[derive(Clone, Copy)]
pub struct May {
    pub restart: bool,
    pub linger: bool,
}

/// A service as `--status` shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub word: &'static str,
    pub uptime: Option<Duration>,
    pub restarts: u32,
}

#[derive(Debug)]
pub struct Service<'p> {
    spec: &'p config::ServiceSpec,
    state: State,
    is_healthy: bool,
    started_at: Time,
    ready_by: Option<Time>,
    /// It passes for ready until then, since it has only recycled itself.
    excused_until: Option<Time>,
    backoff: Duration,
    starts: u32,
    /// The restarts that count towards `max-restarts`.
    crashes: u32,
}

impl<'p> Service<'p> {
    pub fn new(spec: &'p config::ServiceSpec) -> Self {
        Self {
            spec,
            state: State::Unstarted,
            is_healthy: false,
            started_at: Time::ZERO,
            ready_by: None,
            excused_until: None,
            backoff: Duration::ZERO,
            starts: 0,
            crashes: 0,
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_ready(&self) -> bool {
        match self.state {
            State::Running | State::Lingering { .. } => self.is_healthy,
            state => state == State::Ended,
        }
    }

    pub fn condition(&self, is_being_stopped: bool, now: Time) -> Condition {
        Condition {
            word: match self.state {
                State::Due(_) | State::Clearing(_) if self.starts > 0 => "restarting",
                _ if is_being_stopped => "stopping",
                State::Recalled(_) => "stopping",
                State::Unstarted | State::Due(_) | State::Clearing(_) => "waiting",
                State::Ended if self.spec.is_step() => "done",
                State::Ended => "ended",
                State::Running if self.spec.is_step() => "running",
                _ if self.is_ready() => "ready",
                _ if self.ready_by.is_some() => "starting",
                _ => "unready",
            },
            uptime: self
                .state
                .is_up()
                .then(|| now.saturating_sub(self.started_at)),
            restarts: self.starts.saturating_sub(1),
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

    pub fn excused_until(&self) -> Option<Time> {
        self.excused_until
    }

    pub fn end_excuse(&mut self) {
        self.excused_until = None;
    }

    pub fn on_phase_reached(&mut self, now: Time) {
        self.state = match self.spec.is_pause() {
            true => State::Ended,
            false => State::Due(now),
        };
    }

    pub fn start(&mut self, now: Time) {
        (self.state, self.started_at, self.is_healthy) = (State::Starting, now, false);
        self.starts = self.starts.saturating_add(1);
        // A crash loop does not buy more time.
        let limit = self.spec.start_timeout.map(|timeout| now + timeout);
        self.ready_by = self.ready_by.or(limit);
    }

    pub fn on_started(&mut self) {
        if self.state == State::Starting {
            self.state = State::Running;
            self.on_health(
                self.is_healthy || (!self.spec.is_step() && self.spec.ready_check.is_none()),
            );
        }
    }

    pub fn on_health(&mut self, is_healthy: bool) {
        self.is_healthy = is_healthy;
        if is_healthy {
            (self.ready_by, self.excused_until) = (None, None);
        }
    }

    /// Returns whether it has a process to be stopped. One that is waiting out a pause is only
    /// made due.
    pub fn recall(&mut self, recall: Recall, now: Time) -> bool {
        let before = self.state;
        self.state = match before {
            State::Starting | State::Running | State::Lingering { .. } => State::Recalled(recall),
            State::Due(_) => State::Due(now),
            State::Clearing(_) => State::Clearing(now),
            other => other,
        };
        self.excused_until = None;
        self.state != before && self.state == State::Recalled(recall)
    }

    pub fn on_exit(&mut self, status: ExitStatus, may: May, now: Time) -> Fate {
        let (is_hung, ran_for) = (
            self.state == State::Recalled(Recall::Hung),
            now.saturating_sub(self.started_at),
        );
        let has_failed = is_hung || status.code() != 0;
        let has_recycled = !has_failed && ran_for >= MIN_UPTIME;
        self.excused_until = (has_recycled && self.is_ready()).then(|| now + RECYCLE_GRACE);
        let cause = if is_hung {
            Cause::LiveCheck
        } else {
            Cause::Exited
        };
        let fate = match (self.state, self.spec.restart) {
            (State::Running, _) if may.linger => Fate::Linger,
            _ if !may.restart => Fate::End(cause),
            (State::Recalled(Recall::Ordered), _) => Fate::RestartIn(Duration::ZERO),
            (_, Restart::Always) if has_recycled => {
                self.backoff = Duration::ZERO;
                Fate::RestartIn(Duration::ZERO)
            }
            (_, Restart::Never) => Fate::End(cause),
            (_, Restart::OnFailure) if !has_failed => Fate::End(cause),
            _ if Some(self.crashes) == self.spec.max_restarts => Fate::End(Cause::MaxRestarts),
            _ => {
                let last = if ran_for >= LONGEST_BACKOFF {
                    Duration::ZERO
                } else {
                    self.backoff
                };
                self.backoff = (last * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
                self.crashes = self.crashes.saturating_add(1);
                Fate::RestartIn(self.backoff)
            }
        };
        match fate {
            Fate::RestartIn(pause) => self.state = State::Clearing(now + pause),
            Fate::Linger => {
                (self.state, self.excused_until) = (
                    State::Lingering {
                        own: status,
                        last: None,
                    },
                    None,
                )
            }
            Fate::End(_) => (self.state, self.ready_by) = (State::Ended, None),
        }
        fate
    }

    pub fn on_descendant_exit(&mut self, status: ExitStatus) {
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
        (self.ready_by, self.excused_until) = (None, None);
        match self.state {
            State::Due(_) | State::Clearing(_) => self.state = State::Ended,
            State::Unstarted => {}
            _ => return false,
        }
        true
    }
}
