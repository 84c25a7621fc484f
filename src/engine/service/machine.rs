//! One service, and the one function by which its state changes.
//!
//! `engine/mod.rs` defines "keys" and "order".

use super::restart::{Backoff, Run};
use super::state::{
    AfterExit, Idle, Input, Intent, MainExit, NextRun, Startup, State, StopReason, Wait,
};
use super::trial::{self, Trial};
use crate::config::{ByEdge, Kind, Restart, ServiceSpec};
use crate::control::reply::{PlannedAction, Setback};
use crate::control::status::{RestartReason, ServiceState};
use crate::engine::exit::code::Cause;
use crate::types::{ExitStatus, Pid, SpawnError, Time};
use std::rc::Rc;
use std::time::Duration;

/// After a worker recycles itself, the next one has this long to become ready before it counts as
/// unready.
const RECYCLE_GRACE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Service {
    spec: Rc<ServiceSpec>,
    state: State,
    intent: Intent,
    trial: Option<Trial>,
    backoff: Backoff,
    /// Start-up has got as far as this service.
    has_had_turn: bool,
    /// lameduck is ready only while this service is.
    is_required: bool,
    /// The files no longer want the service up. If a failed reload has brought it back, its end
    /// ends nothing.
    is_withdrawn: bool,
    history: History,
}

/// What is remembered of a service's runs.
#[derive(Debug, Default)]
pub struct History {
    pub starts: u32,
    pub started_at: Time,
    /// The pid of the last run, even if that run has ended.
    pub pid: Option<Pid>,
    pub last_exit: Option<LastExit>,
    /// Why the last start did not get as far as its program.
    pub cannot_run: Option<SpawnError>,
    /// What was wrong with the last run, if it was stopped for that.
    pub stopped_for: Option<String>,
    pub was_ready: bool,
    pub crashes: u32,
    pub has_last_run_failed: bool,
    /// When a step or a scheduled run last ended well.
    pub succeeded_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LastExit {
    pub status: ExitStatus,
    pub at: Time,
}

/// What a transition calls for, beyond the new state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    None,
    BeginStop,
    MissedStart,
    RestartIn(Duration),
    WaitForDaemons,
    /// The service has exited, and was meant to go down.
    Stopped,
    /// The service has run to its end, and was meant to.
    Finished,
    /// The service was meant to be up, and is not restarted.
    Ended(Cause),
    /// The shutdown cancels a run that was still to come, and that the whole run depends on.
    RunCancelled,
}

/// What follows the exit of the main process.
struct Aftermath {
    after: AfterExit,
    effect: Effect,
}

impl Aftermath {
    fn stay(idle: Idle, effect: Effect) -> Self {
        Self { after: AfterExit::Stay(idle), effect }
    }
}

impl Service {
    /// A service that start-up starts in its turn.
    pub fn new(spec: Rc<ServiceSpec>) -> Self {
        Self {
            state: if spec.autostart {
                State::Waiting(Wait::Turn)
            } else {
                State::Idle(Idle::Stopped)
            },
            intent: Intent::AsConfigured,
            trial: None,
            backoff: Backoff::default(),
            has_had_turn: false,
            is_withdrawn: false,
            is_required: spec.is_essential && spec.autostart,
            history: History::default(),
            spec,
        }
    }

    /// A service that a reload adds, and starts later.
    pub fn deferred(spec: Rc<ServiceSpec>, has_had_turn: bool) -> Self {
        let mut service = Self::new(spec);
        if service.spec.autostart {
            service.state = State::Waiting(Wait::Reload);
        }
        Self { intent: Intent::Deferred, has_had_turn, is_required: false, ..service }
    }

    /// The only way to change a service.
    pub fn apply(&mut self, input: Input, now: Time) -> Effect {
        match input {
            Input::TurnCame => {
                self.has_had_turn = true;
                self.end_wait(Wait::Turn, now);
            }
            Input::NeedsMet => self.end_wait(Wait::Needs, now),
            Input::Start { waits_for_needs, trial } => self.start(waits_for_needs, trial, now),
            Input::RunDue => self.state = first_run(now),
            Input::Spawn => self.spawn(now),
            Input::Forked(pid) => self.history.pid = Some(pid),
            Input::Executed => self.on_executed(now),
            Input::CannotRun(why) => self.history.cannot_run = Some(why),
            Input::Hung(why) => self.history.stopped_for = Some(why),
            Input::Health(is_healthy) => self.on_health(is_healthy),
            Input::Timer => return self.on_timer(now),
            Input::Stop(reason) => return self.stop(reason),
            Input::Exited(exit) => return self.on_exit(exit, now),
            Input::DaemonExited(status) => {
                if let State::Daemonized { last, .. } = &mut self.state {
                    *last = Some(status);
                }
            }
            Input::Gone => self.on_gone(),
            Input::Configure(spec) => self.configure(spec),
            Input::SetIntent(intent) => {
                self.intent = intent;
                self.is_required &= intent != Intent::Deferred;
            }
            Input::Withdraw => {
                self.is_withdrawn = true;
                self.is_required = false;
            }
            Input::Reinstate => {
                self.is_withdrawn = false;
                self.is_required =
                    self.spec.is_essential && self.spec.is_daemon() && self.is_ready();
            }
            Input::GiveUp => self.give_up(),
            Input::Shutdown => return self.on_shutdown(),
        }
        Effect::None
    }

    fn end_wait(&mut self, wait: Wait, now: Time) {
        if self.state != State::Waiting(wait) {
            return;
        }
        self.state = if self.spec.is_pause() {
            State::Idle(Idle::Done)
        } else if self.spec.kind == Kind::Scheduled && self.trial.is_none() {
            State::Idle(Idle::Scheduled)
        } else {
            first_run(now)
        };
    }

    fn start(&mut self, waits_for_needs: bool, trial: Trial, now: Time) {
        if self.state.has_process() {
            return;
        }
        // A job that was stopped only takes its schedule up again.
        let only_resumes =
            self.spec.kind == Kind::Scheduled && self.summary() != ServiceState::Scheduled;
        self.trial = if only_resumes { None } else { Some(trial) };
        self.backoff = Backoff::default();
        if self.awaits_turn() {
            self.state = State::Waiting(Wait::Turn);
        } else if let Some(next) = self.state.next_run() {
            self.state = State::Due(NextRun { at: now, startup: Startup::default(), ..next });
        } else {
            self.state = State::Waiting(Wait::Needs);
            if !waits_for_needs {
                self.end_wait(Wait::Needs, now);
            }
        }
    }

    fn spawn(&mut self, now: Time) {
        let mut startup = self.state.startup();
        if startup.deadline.is_none() {
            startup.deadline = self.spec.start_timeout.map(|timeout| now + timeout);
        }
        self.state = State::Spawning { startup, is_healthy: false };
        self.history.starts = self.history.starts.saturating_add(1);
        self.history.started_at = now;
        self.history.pid = None;
        self.history.cannot_run = None;
        self.history.stopped_for = None;
    }

    fn on_executed(&mut self, now: Time) {
        self.history.cannot_run = None;
        let State::Spawning { startup, is_healthy } = self.state else {
            return;
        };
        if !self.spec.is_daemon() {
            self.state = State::Running(startup);
            return;
        }

        let min_uptime = self.spec.restart_policy.min_uptime();
        self.state = State::Starting {
            startup,
            is_healthy: is_healthy || self.spec.ready_check.is_none(),
            min_uptime_ends: min_uptime.map(|uptime| self.history.started_at + uptime),
        };
        self.judge_start(now);
    }

    fn on_health(&mut self, is_now_healthy: bool) {
        if let State::Spawning { is_healthy, .. }
        | State::Starting { is_healthy, .. }
        | State::Up { is_healthy, .. }
        | State::Daemonized { is_healthy, .. } = &mut self.state
        {
            *is_healthy = is_now_healthy;
        }
        self.become_ready();
    }

    fn become_ready(&mut self) {
        if let State::Starting { is_healthy: true, min_uptime_ends: None, .. } = self.state {
            let trial_ends = self
                .trial
                .map(|trial| self.history.started_at + trial::uptime_needed(trial, &self.spec));
            self.state = State::Up { is_healthy: true, trial_ends };
            self.history.was_ready = true;
            self.is_required |= self.is_essential() && self.trial.is_none();
        }
    }

    /// Acts on the timers that say when a run has lasted long enough.
    fn judge_start(&mut self, now: Time) {
        if let State::Starting { min_uptime_ends, .. } = &mut self.state
            && min_uptime_ends.is_some_and(|end| now >= end)
        {
            *min_uptime_ends = None;
            self.backoff.failed_starts = 0;
        }
        self.become_ready();
        if let State::Up { trial_ends, .. } = &mut self.state
            && trial_ends.is_some_and(|end| now >= end)
        {
            *trial_ends = None;
            self.trial = None;
            self.is_required = self.is_essential();
        }
    }

    fn on_timer(&mut self, now: Time) -> Effect {
        self.judge_start(now);
        let Some(startup) = self.state.startup_mut() else {
            return Effect::None;
        };
        if startup.recycling_ends.is_some_and(|end| now >= end) {
            startup.recycling_ends = None;
        }
        if startup.deadline.is_none_or(|deadline| now < deadline) {
            return Effect::None;
        }
        startup.deadline = None;
        startup.has_missed_deadline = true;
        self.on_setback(Setback::MissedStart);
        Effect::MissedStart
    }

    fn on_setback(&mut self, setback: Setback) {
        if let Some(trial) = &mut self.trial {
            trial.setback.get_or_insert(setback);
        }
    }

    fn stop(&mut self, reason: StopReason) -> Effect {
        if reason == StopReason::Order {
            self.trial = None;
            self.is_required &= self.spec.autostart;
        }
        let startup = match reason {
            StopReason::Hung => Startup { recycling_ends: None, ..self.state.startup() },
            StopReason::Order | StopReason::Shutdown => Startup::default(),
        };

        match (&mut self.state, reason) {
            (State::Stopping { .. }, StopReason::Order) => {
                self.state = State::Stopping { reason, startup };
            }
            (State::Stopping { .. }, StopReason::Hung | StopReason::Shutdown) => {}
            (State::Daemonized { is_stopping, .. }, StopReason::Shutdown) => *is_stopping = true,
            (
                State::Spawning { .. }
                | State::Starting { .. }
                | State::Up { .. }
                | State::Running(_)
                | State::Daemonized { .. },
                _,
            ) => {
                self.state = State::Stopping { reason, startup };
                return Effect::BeginStop;
            }
            // With no process, only an order changes anything.
            (_, StopReason::Hung | StopReason::Shutdown) | (State::Idle(Idle::Done), _) => {}
            (State::Cleaning(after), StopReason::Order) => *after = AfterExit::Stay(Idle::Stopped),
            (State::Waiting(_) | State::Due(_) | State::Idle(_), StopReason::Order) => {
                self.state = State::Idle(Idle::Stopped);
            }
        }
        Effect::None
    }

    fn on_exit(&mut self, exit: MainExit, now: Time) -> Effect {
        let status = exit.status;
        self.history.last_exit = Some(LastExit { status, at: now });
        let has_executed = self.state.is_up();
        let stop_reason =
            if let State::Stopping { reason, .. } = self.state { Some(reason) } else { None };
        let is_hung = stop_reason == Some(StopReason::Hung);
        if self.spec.wait_all && has_executed && !exit.was_stopped && !is_hung {
            self.state = State::Daemonized {
                launcher: status,
                last: None,
                is_healthy: self.is_healthy(),
                is_stopping: stop_reason.is_some(),
            };
            return Effect::WaitForDaemons;
        }

        let uptime = now.saturating_sub(self.history.started_at);
        let min_uptime = self.spec.restart_policy.min_uptime();
        let run = Run {
            has_started: min_uptime.is_none_or(|least| has_executed && uptime >= least),
            has_failed: is_hung || !self.spec.is_expected(status),
            uptime,
        };
        let Aftermath { after, effect } = if stop_reason == Some(StopReason::Order) {
            Aftermath::stay(Idle::Stopped, Effect::Stopped)
        } else if exit.is_shutting_down {
            Aftermath::stay(self.finished(run).unwrap_or(Idle::Ended), Effect::Stopped)
        } else {
            self.after_own_exit(run, status, is_hung, now)
        };

        self.state = match after {
            AfterExit::Restart(next) if self.spec.keeps_leftovers && !exit.is_stop_pending => {
                State::Due(next)
            }
            AfterExit::Stay(idle) if !exit.is_stop_pending => State::Idle(idle),
            AfterExit::Restart(_) | AfterExit::Stay(_) => State::Cleaning(after),
        };
        if after == AfterExit::Stay(Idle::Done) {
            self.is_required = false;
        }
        effect
    }

    /// The state that follows, if `run` has done all that the service is for.
    fn finished(&self, run: Run) -> Option<Idle> {
        match self.spec.kind {
            Kind::Scheduled if self.is_wanted() => Some(Idle::Scheduled),
            Kind::Scheduled => Some(Idle::Stopped),
            Kind::Step if !run.has_failed => Some(Idle::Done),
            Kind::Step | Kind::Daemon => None,
        }
    }

    /// What follows an exit that nobody asked for.
    fn after_own_exit(
        &mut self,
        run: Run,
        status: ExitStatus,
        is_hung: bool,
        now: Time,
    ) -> Aftermath {
        let finished = self.finished(run);
        if finished.is_some() && !run.has_failed {
            self.trial = None;
            self.history.succeeded_at = Some(now);
        }
        let is_crash_loop =
            self.spec.is_daemon() && self.spec.restart == Restart::Always && !run.has_recycled();
        self.history.has_last_run_failed = run.has_failed || !run.has_started || is_crash_loop;
        if self.history.has_last_run_failed {
            self.history.crashes = self.history.crashes.saturating_add(1);
        }
        self.on_setback(Setback::Ended(status));

        if let Some(idle) = finished {
            if self.spec.is_step() && matches!(self.intent, Intent::Started | Intent::Deferred) {
                self.intent = Intent::AsConfigured;
            }
            return Aftermath::stay(idle, Effect::Finished);
        }

        let cause = match self.backoff.after(&self.spec, run) {
            Ok(pause) => {
                let next = self.restart_after(run, now + pause, now);
                return Aftermath {
                    after: AfterExit::Restart(next),
                    effect: Effect::RestartIn(pause),
                };
            }
            Err(Cause::Exited) if is_hung => Cause::LiveCheck,
            Err(cause) => cause,
        };
        // A step that was started by hand has had its run.
        if self.spec.is_step() && self.intent == Intent::Started {
            self.intent = Intent::AsConfigured;
        }
        let idle = if cause == Cause::Exited { Idle::Ended } else { Idle::Failed(Some(cause)) };
        Aftermath::stay(idle, Effect::Ended(cause))
    }

    fn restart_after(&self, run: Run, at: Time, now: Time) -> NextRun {
        let is_recycling = run.has_recycled() && self.is_ready();
        let startup = Startup {
            recycling_ends: if is_recycling { Some(now + RECYCLE_GRACE) } else { None },
            has_crashed: !matches!(self.state, State::Up { .. }),
            ..self.state.startup()
        };
        let reason =
            if run.has_started { RestartReason::Exited } else { RestartReason::FailedStart };
        NextRun { at, reason: Some(reason), startup }
    }

    fn on_gone(&mut self) {
        self.state = match self.state {
            State::Cleaning(AfterExit::Restart(next)) => State::Due(next),
            State::Cleaning(AfterExit::Stay(idle)) => State::Idle(idle),
            State::Spawning { .. }
            | State::Starting { .. }
            | State::Up { .. }
            | State::Running(_)
            | State::Daemonized { .. }
            | State::Stopping { .. } => State::Idle(Idle::Ended),
            State::Waiting(_) | State::Due(_) | State::Idle(_) => return,
        };
    }

    /// Gives the service new keys. It is down by now, unless it is a scheduled run, which is left
    /// to finish.
    fn configure(&mut self, spec: Rc<ServiceSpec>) {
        let is_required_by_keys = spec.is_essential && spec.autostart;
        let is_stopped_by_hand =
            self.state == State::Idle(Idle::Stopped) && self.intent == Intent::Stopped;
        if is_stopped_by_hand {
            self.is_required = is_required_by_keys && spec.is_daemon();
        } else {
            self.is_required &= is_required_by_keys;
        }

        self.spec = spec;
        self.is_withdrawn = false;
        if matches!(self.state, State::Waiting(_) | State::Idle(_)) && !self.is_wanted() {
            self.state = State::Idle(Idle::Stopped);
            self.trial = None;
        } else if self.state == State::Idle(Idle::Done) {
            // The finished run had the old keys, so it no longer counts.
            self.state = State::Idle(Idle::Stopped);
        }
    }

    fn give_up(&mut self) {
        if self.state == State::Idle(Idle::Stopped) && self.is_wanted() {
            self.state = State::Idle(Idle::Failed(None));
        }
    }

    fn on_shutdown(&mut self) -> Effect {
        let was_vital = self.is_vital();
        self.trial = None;
        match &mut self.state {
            State::Due(_) => self.state = State::Idle(Idle::Ended),
            State::Cleaning(after @ AfterExit::Restart(_)) => *after = AfterExit::Stay(Idle::Ended),
            State::Waiting(_) => {}
            State::Spawning { .. }
            | State::Starting { .. }
            | State::Up { .. }
            | State::Running(_)
            | State::Daemonized { .. }
            | State::Stopping { .. }
            | State::Cleaning(AfterExit::Stay(_))
            | State::Idle(_) => return Effect::None,
        }
        if was_vital { Effect::RunCancelled } else { Effect::None }
    }

    pub fn spec(&self) -> &Rc<ServiceSpec> {
        &self.spec
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn summary(&self) -> ServiceState {
        self.state.summary(&self.spec)
    }

    pub fn intent(&self) -> Intent {
        self.intent
    }

    pub fn trial(&self) -> Option<Trial> {
        self.trial
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Whether the last exit had a status that the service's keys do not expect.
    pub fn has_exited_unexpectedly(&self) -> bool {
        self.history.last_exit.is_some_and(|exit| !self.spec.is_expected(exit.status))
    }

    /// How many starts in a row have failed.
    pub fn failed_starts(&self) -> u32 {
        self.backoff.failed_starts
    }

    /// Whether the service is meant to run, or to have run.
    pub fn is_wanted(&self) -> bool {
        self.is_wanted_as(&self.spec)
    }

    pub fn is_wanted_as(&self, spec: &ServiceSpec) -> bool {
        match self.intent {
            Intent::AsConfigured | Intent::Deferred => spec.autostart,
            Intent::Started => true,
            Intent::Stopped | Intent::Removed => false,
        }
    }

    /// What has to be done now for the service to have the `new` keys.
    pub fn action_for(&self, new: &ServiceSpec) -> PlannedAction {
        let is_up = self.state.is_active() || self.follows_schedule();
        let keeps_schedule = new.kind == Kind::Scheduled && self.follows_schedule();
        // Start-up is still waiting for the service, and will start it.
        let starts_by_itself = self.state == State::Waiting(Wait::Turn) && self.is_required;
        if !self.is_wanted_as(new) {
            // A scheduled run finishes before the service becomes another kind.
            let must_finish = self.is_scheduled_run() && new.kind != Kind::Scheduled;
            if is_up && self.is_wanted() && !must_finish {
                PlannedAction::Stop
            } else {
                PlannedAction::Update
            }
        } else if keeps_schedule || starts_by_itself {
            PlannedAction::Update
        } else if is_up {
            PlannedAction::Restart
        } else {
            PlannedAction::Start
        }
    }

    /// Whether the service has a schedule that is to start runs.
    pub fn follows_schedule(&self) -> bool {
        let is_between_runs = self.state.idle() == Some(Idle::Scheduled);
        self.spec.kind == Kind::Scheduled
            && self.is_wanted()
            && (is_between_runs || self.state.is_active())
    }

    pub fn is_scheduled_run(&self) -> bool {
        self.spec.kind == Kind::Scheduled && self.state.is_active()
    }

    pub fn is_before_turn(&self) -> bool {
        !self.has_had_turn
    }

    /// Whether start-up has yet to reach the service. An order does not start it any sooner.
    pub fn awaits_turn(&self) -> bool {
        self.spec.autostart && !self.has_had_turn
    }

    /// Whether the last start that was ordered has failed.
    pub fn has_failed_trial(&self) -> bool {
        self.spec.kind != Kind::Scheduled && self.trial.is_some_and(|trial| trial.setback.is_some())
    }

    /// Whether the service is ready, or will be once it has run for its `min-uptime`.
    pub fn is_healthy(&self) -> bool {
        matches!(self.state, State::Starting { is_healthy: true, .. }) || self.is_ready()
    }

    pub fn is_ready(&self) -> bool {
        match self.state {
            State::Waiting(_) => false,
            _ if self.spec.kind == Kind::Scheduled => true,
            State::Up { is_healthy, .. } | State::Daemonized { is_healthy, .. } => is_healthy,
            State::Idle(idle) | State::Cleaning(AfterExit::Stay(idle)) => idle == Idle::Done,
            State::Due(_)
            | State::Spawning { .. }
            | State::Starting { .. }
            | State::Running(_)
            | State::Stopping { .. }
            | State::Cleaning(AfterExit::Restart(_)) => false,
        }
    }

    pub fn blocks_readiness(&self) -> bool {
        self.is_required && !self.is_ready()
    }

    pub fn is_recycling(&self) -> bool {
        self.state.startup().recycling_ends.is_some()
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_withdrawn
    }

    fn is_essential(&self) -> bool {
        self.spec.is_essential && !self.is_withdrawn
    }

    /// Whether the service's failure ends the run.
    pub fn is_vital(&self) -> bool {
        self.is_essential() && self.trial.is_none() && self.intent != Intent::Deferred
    }

    /// For each kind of edge, whether the services that come after this one may start.
    pub fn lets_others_start(&self) -> ByEdge<bool> {
        ByEdge { phase: self.lets_next_phase_start(), after: self.lets_dependents_start() }
    }

    /// The next phase does not wait for a non-essential daemon, or for a service without
    /// `autostart`.
    fn lets_next_phase_start(&self) -> bool {
        let is_past_start = match self.state {
            State::Idle(_) | State::Cleaning(AfterExit::Stay(_)) => true,
            State::Waiting(_) => !self.spec.after.is_empty() && !self.spec.is_step(),
            State::Spawning { .. } => false,
            State::Due(_)
            | State::Starting { .. }
            | State::Up { .. }
            | State::Running(_)
            | State::Daemonized { .. }
            | State::Stopping { .. }
            | State::Cleaning(AfterExit::Restart(_)) => {
                self.history.starts > 0 && !self.spec.is_step()
            }
        };
        self.is_ready() || !self.spec.autostart || (!self.spec.is_essential && is_past_start)
    }

    /// Nothing waits for ever for a non-essential service that has failed.
    pub fn lets_dependents_start(&self) -> bool {
        let has_failed = self.state.startup().has_missed_deadline
            || matches!(self.state.idle(), Some(Idle::Ended | Idle::Failed(_)));
        self.is_ready() || (!self.spec.is_essential && has_failed)
    }
}

fn first_run(now: Time) -> State {
    State::Due(NextRun { at: now, reason: None, startup: Startup::default() })
}
