//! One service: the state that it is in, and the state that it should be in.

use super::restart::{Backoff, Run};
use super::trial::{Setback, Trial};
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
    /// By `--stop`, or by `autostart = false`.
    Stopped,
    /// It has ended, and is not restarted.
    Ended(Cause),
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
    /// It has nothing to run for now, and that is as it should be.
    Done,
    Down,
}

impl State {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Running | Self::Stopping(_) | Self::Daemonized { .. })
    }

    pub fn has_process(self) -> bool {
        self.is_up() || self == Self::Starting
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    /// Its live check has failed, or it has run for longer than a step may.
    Hung,
    /// An operator wants it stopped, or restarted.
    Order,
}

/// What follows from the exit of a service's main process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    RestartIn(Duration),
    WaitForDaemons,
    /// It was meant to go down.
    Stopped,
    /// It has run to its end, and was meant to.
    Done,
    /// It was meant to be up, and is not restarted.
    Ended(Cause),
}

#[derive(Debug)]
pub struct Service {
    spec: Rc<ServiceSpec>,
    desired: Desired,
    state: State,
    /// The services before it have been ready, so start-up has got as far as this one.
    is_released: bool,
    /// lameduck is ready only while it is.
    is_required: bool,
    is_healthy: bool,
    has_missed_start: bool,
    started_at: Time,
    starts: u32,
    last_exit: Option<(ExitStatus, Time)>,
    /// Why the last start did not get as far as its program.
    cannot_run: Option<String>,
    /// When it will have missed its start timeout.
    ready_by: Option<Time>,
    /// When it will have run for its `min-uptime`.
    started_by: Option<Time>,
    recycling_until: Option<Time>,
    backoff: Backoff,
    trial: Option<Trial>,
}

impl Service {
    pub fn new(spec: Rc<ServiceSpec>) -> Self {
        Self {
            desired: if spec.autostart { Desired::Up } else { Desired::Stopped },
            state: if spec.autostart { State::Waiting } else { State::Down },
            is_released: false,
            is_required: spec.is_essential && spec.autostart,
            is_healthy: false,
            has_missed_start: false,
            started_at: Time::ZERO,
            starts: 0,
            last_exit: None,
            cannot_run: None,
            ready_by: None,
            started_by: None,
            recycling_until: None,
            backoff: Backoff::default(),
            trial: None,
            spec,
        }
    }

    /// One that joins after start-up. It is down until an order starts it.
    pub fn added(spec: Rc<ServiceSpec>) -> Self {
        Self {
            desired: Desired::Stopped,
            state: State::Down,
            is_released: true,
            is_required: false,
            ..Self::new(spec)
        }
    }

    pub fn spec(&self) -> &Rc<ServiceSpec> {
        &self.spec
    }

    pub fn set_spec(&mut self, spec: Rc<ServiceSpec>) {
        self.is_required &= spec.is_essential;
        self.spec = spec;
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn desired(&self) -> Desired {
        self.desired
    }

    pub fn trial(&self) -> Option<Trial> {
        self.trial
    }

    pub fn starts(&self) -> u32 {
        self.starts
    }

    pub fn started_at(&self) -> Time {
        self.started_at
    }

    pub fn last_exit(&self) -> Option<(ExitStatus, Time)> {
        self.last_exit
    }

    pub fn failed_starts(&self) -> u32 {
        self.backoff.failed_starts
    }

    pub fn cannot_run(&self) -> Option<&str> {
        self.cannot_run.as_deref()
    }

    /// The last start that an operator asked for has not worked.
    pub fn has_failed_trial(&self) -> bool {
        self.spec.kind != Kind::Scheduled && self.trial.is_some_and(|it| it.setback.is_some())
    }

    pub fn has_missed_start(&self) -> bool {
        self.has_missed_start
    }

    /// It is a step that was run, and has not got to its end.
    pub fn is_unfinished_step(&self) -> bool {
        self.spec.is_step() && self.starts > 0 && !self.lets_dependents_start()
    }

    pub fn is_ready(&self) -> bool {
        self.is_healthy() && self.started_by.is_none()
    }

    /// It is ready, or will be once it has run for its `min-uptime`.
    pub fn is_healthy(&self) -> bool {
        match (self.spec.kind, self.state) {
            (Kind::Daemon, State::Running | State::Daemonized { .. }) => self.is_healthy,
            (Kind::Scheduled, state) => state != State::Waiting,
            (_, state) => state == State::Done,
        }
    }

    pub fn is_missed(&self) -> bool {
        self.is_required && !self.is_ready()
    }

    /// Whether its failure ends the run.
    pub fn is_vital(&self) -> bool {
        self.spec.is_essential && self.trial.is_none()
    }

    /// The next phase waits for no daemon that is not essential, nor for one that was never to start.
    pub fn lets_next_phase_start(&self) -> bool {
        let is_past_start = match self.state {
            State::Done | State::Down => true,
            State::Waiting => !self.spec.after.is_empty() && !self.spec.is_step(),
            State::Starting => false,
            _ => self.starts > 0 && !self.spec.is_step(),
        };
        self.is_ready() || !self.spec.autostart || (!self.spec.is_essential && is_past_start)
    }

    /// Nothing waits for ever for one that is not essential and has failed.
    pub fn lets_dependents_start(&self) -> bool {
        let has_failed = self.has_missed_start || matches!(self.desired, Desired::Ended(_));
        self.is_ready() || (!self.spec.is_essential && has_failed)
    }

    pub fn is_recycling(&self) -> bool {
        self.recycling_until.is_some()
    }

    /// The word for it in `--status`.
    pub fn word(&self, is_being_stopped: bool) -> &'static str {
        match (self.state, self.desired, self.spec.kind) {
            (State::Due(_) | State::Cleaning(_), ..) if self.starts > 0 => "restarting",
            (state, ..) if is_being_stopped || matches!(state, State::Stopping(_)) => "stopping",
            (State::Waiting | State::Due(_), ..) => "waiting",
            (State::Done, _, Kind::Step) => "done",
            (State::Done, _, Kind::Scheduled) => "scheduled",
            (State::Down, Desired::Stopped, _) => "stopped",
            (State::Down, Desired::Ended(cause), _)
                if !matches!(cause, Cause::Exited | Cause::Signal) =>
            {
                "failed"
            }
            (State::Done | State::Down, ..) => "ended",
            (State::Running, _, Kind::Step | Kind::Scheduled) => "running",
            _ if self.is_ready() => "ready",
            _ if self.ready_by.or(self.started_by).is_some() => "starting",
            _ => "unready",
        }
    }

    pub fn start_due(&self) -> Option<Time> {
        match self.state {
            State::Due(at) => Some(at),
            _ => None,
        }
    }

    pub fn timer(&self) -> Option<Time> {
        earliest([
            self.ready_by,
            self.started_by.filter(|_| self.state == State::Running),
            self.recycling_until,
            self.trial.and_then(|it| it.passes_at),
        ])
    }

    /// Returns whether it has missed its start timeout.
    pub fn on_timer(&mut self, now: Time) -> bool {
        self.recycling_until.take_if(|until| now >= *until);
        self.judge_start(now);
        let has_missed_start = self.ready_by.take_if(|by| now >= *by).is_some();
        if has_missed_start {
            self.has_missed_start = true;
            self.trial.iter_mut().for_each(|it| it.on_setback(Setback::MissedStart));
        }
        has_missed_start
    }

    fn judge_start(&mut self, now: Time) {
        if self.started_by.take_if(|by| now >= *by && self.state != State::Starting).is_some() {
            self.backoff.failed_starts = 0;
            self.on_health(self.is_healthy);
        }
        self.trial.take_if(|it| it.passes_at.is_some_and(|at| now >= at));
    }

    /// The services before it are ready.
    pub fn on_released(&mut self, now: Time) {
        self.is_released = true;
        self.end_wait(now);
    }

    /// An order does not start it ahead of its turn in start-up.
    pub fn awaits_turn(&self) -> bool {
        self.spec.autostart && !self.is_released
    }

    pub fn end_wait(&mut self, now: Time) {
        if self.state == State::Waiting {
            let only_waits =
                self.spec.is_pause() || (self.spec.kind == Kind::Scheduled && self.trial.is_none());
            self.state = if only_waits { State::Done } else { State::Due(now) };
        }
    }

    /// Its schedule calls for a run.
    pub fn on_due(&mut self, now: Time) {
        self.state = State::Due(now);
    }

    pub fn start(&mut self, now: Time) {
        (self.state, self.started_at, self.is_healthy) = (State::Starting, now, false);
        self.starts = self.starts.saturating_add(1);
        self.started_by = self.spec.min_uptime.map(|it| now + it);
        // A crash loop does not buy more time.
        self.ready_by = self.ready_by.or(self.spec.start_timeout.map(|it| now + it));
    }

    pub fn on_cannot_run(&mut self, why: String) {
        self.cannot_run = Some(why);
    }

    pub fn on_started(&mut self) {
        self.cannot_run = None;
        if self.state == State::Starting {
            self.state = State::Running;
            let needs_no_proof = self.spec.kind == Kind::Daemon && self.spec.ready_check.is_none();
            self.on_health(self.is_healthy || needs_no_proof);
        }
    }

    pub fn on_health(&mut self, is_healthy: bool) {
        self.is_healthy = is_healthy;
        let is_healthy = is_healthy && self.started_by.is_none();
        if is_healthy {
            (self.ready_by, self.recycling_until, self.has_missed_start) = (None, None, false);
        }
        if is_healthy && self.state == State::Running {
            self.is_required = self.spec.is_essential;
            self.trial.iter_mut().for_each(|it| it.on_ready(&self.spec, self.started_at));
        }
    }

    /// Returns whether it has processes to stop.
    pub fn begin_stop(&mut self, reason: StopReason) -> bool {
        self.recycling_until = None;
        let was_stopping = matches!(self.state, State::Stopping(_));
        if !self.state.has_process() || (was_stopping && reason == StopReason::Hung) {
            return false;
        }
        self.state = State::Stopping(reason);
        !was_stopping
    }

    /// An operator wants a new run, or a schedule to go on. One that is down then waits to be released.
    pub fn want_up(&mut self, spec: Rc<ServiceSpec>, now: Time) {
        let was_scheduled = self.spec.kind == Kind::Scheduled && self.desired == Desired::Up;
        let only_resumes = spec.kind == Kind::Scheduled && !was_scheduled;
        self.set_spec(spec);
        self.trial = (!only_resumes).then(Trial::default);
        (self.desired, self.backoff, self.ready_by, self.has_missed_start) =
            (Desired::Up, Backoff::default(), None, false);
        match &mut self.state {
            State::Due(at) | State::Cleaning(at) => *at = now,
            State::Done | State::Down => self.state = State::Waiting,
            _ => {}
        }
    }

    /// Its leftovers are being stopped, and it starts once they are gone.
    pub fn wait_for_leftovers(&mut self) {
        if let State::Due(at) = self.state {
            self.state = State::Cleaning(at);
        }
    }

    pub fn want_stopped(&mut self) {
        (self.desired, self.ready_by, self.trial) = (Desired::Stopped, None, None);
        self.is_required &= self.spec.autostart;
        let is_finished_step = self.state == State::Done && self.spec.is_step();
        if !self.state.has_process() && !is_finished_step {
            self.state = State::Down;
        }
    }

    pub fn on_exit(&mut self, status: ExitStatus, was_stopped: bool, now: Time) -> Next {
        self.judge_start(now);
        self.last_exit = Some((status, now));
        let is_hung = self.state == State::Stopping(StopReason::Hung);
        let run = Run {
            has_started: self.started_by.take().is_none(),
            has_failed: is_hung || !self.spec.is_expected(status),
            uptime: now.saturating_sub(self.started_at),
        };
        let is_finished =
            self.spec.kind == Kind::Scheduled || (self.spec.is_step() && !run.has_failed);
        let next = match (self.state, self.desired) {
            (State::Running, _) if self.spec.wait_all && !was_stopped => Next::WaitForDaemons,
            (_, Desired::Stopped | Desired::Ended(_)) => Next::Stopped,
            (State::Stopping(StopReason::Order), _) if self.trial.is_some() => {
                Next::RestartIn(Duration::ZERO)
            }
            _ => {
                self.trial.take_if(|_| is_finished && !run.has_failed);
                self.trial.iter_mut().for_each(|it| it.on_setback(Setback::Ended(status)));
                match self.backoff.after(&self.spec, run) {
                    _ if is_finished => Next::Done,
                    Ok(pause) => Next::RestartIn(pause),
                    Err(Cause::Exited) if is_hung => Next::Ended(Cause::LiveCheck),
                    Err(cause) => Next::Ended(cause),
                }
            }
        };
        let is_recycling =
            matches!(next, Next::RestartIn(_)) && run.has_recycled() && self.is_ready();
        self.recycling_until = is_recycling.then(|| now + RECYCLE_GRACE);
        self.state = match next {
            Next::RestartIn(pause) => State::Cleaning(now + pause),
            Next::WaitForDaemons => State::Daemonized { launcher: status, last: None },
            Next::Done => State::Done,
            Next::Stopped if is_finished && self.desired != Desired::Stopped => State::Done,
            Next::Stopped | Next::Ended(_) => State::Down,
        };
        if let Next::Ended(cause) = next {
            self.desired = Desired::Ended(cause);
        }
        self.ready_by.take_if(|_| matches!(self.state, State::Done | State::Down));
        self.is_required &= self.state != State::Done;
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
            state @ (State::Done | State::Waiting) => state,
            _ => State::Down,
        };
    }

    /// Returns whether the shutdown keeps it from a run that was still to come.
    pub fn on_shutdown(&mut self) -> bool {
        let was_vital = self.is_vital();
        if self.desired == Desired::Up {
            self.desired = Desired::Ended(Cause::Signal);
        }
        (self.ready_by, self.recycling_until, self.trial) = (None, None, None);
        match self.state {
            State::Due(_) | State::Cleaning(_) => self.state = State::Down,
            State::Waiting => {}
            _ => return false,
        }
        was_vital
    }
}
