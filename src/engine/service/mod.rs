//! Keeps the services running. A start, a check's result or an exit leads to a restart, or to the
//! shutdown.
//!
//! `engine/mod.rs` defines "keys".

pub mod health;
pub mod machine;
pub mod notify;
pub mod obstacle;
pub mod readiness;
mod restart;
mod schedule;
pub mod set;
pub mod state;
pub mod trial;

use super::exit::code::{Cause, Origin, StopResults};
use super::exit::result::{Doubt, ExitKind, ProcessExit, Relation, ServiceResult};
use super::shutdown::clock::ServiceToStop;
use super::stop::StopManager;
use super::stop::set::{Gone, Reaped};
use crate::config::{Budget, CheckId, CheckKind, Options, Rank, ServiceId, ServiceSpec};
use crate::control::status::Readiness;
use crate::engine::{Action, CheckResult, Context, Host, LogEvent, Start, Unit};
use crate::types::{ExitStatus, Pid, Signal, SignalSet, SpawnError, Time, earliest};
use health::{Checks, Overdue};
use jiff::Timestamp;
use machine::Effect;
use set::{Progress, ServiceSet};
use state::{Idle, Input, Intent, MainExit, State, StopReason};
use std::collections::BTreeSet;
use std::rc::Rc;
use trial::Trial;

#[derive(Debug)]
pub struct ServiceManager {
    pub stops: StopManager,
    /// The services that the last [`crate::engine::Event::InputPending`] named.
    pub with_input_pending: BTreeSet<ServiceId>,
    options: Rc<Options>,
    budget: Budget,
    set: ServiceSet,
    checks: Checks,
    /// The services that have been sent SIGKILL on request since they last exited.
    killed: BTreeSet<ServiceId>,
    results: StopResults,
    /// Services have been added, removed or given keys that bear on the others.
    needs_reconcile: bool,
}

impl ServiceManager {
    pub fn new(options: Rc<Options>, specs: Vec<ServiceSpec>, is_lone: bool, host: Host) -> Self {
        let budget = Budget::new(&options, &specs);
        let set = ServiceSet::new(specs, host.max_concurrent);
        let sole_unit = if is_lone { set.command().map(Unit::Service) } else { None };
        Self {
            stops: StopManager::new(options.clone(), sole_unit, host),
            checks: Checks::new(options.ready_interval, host.max_concurrent),
            results: StopResults::new(&options, set.command()),
            with_input_pending: BTreeSet::new(),
            killed: BTreeSet::new(),
            needs_reconcile: false,
            options,
            budget,
            set,
        }
    }

    pub fn set(&self) -> &ServiceSet {
        &self.set
    }

    pub fn readiness(&self) -> Readiness {
        if self.stops.is_shutting_down() { Readiness::Stopping } else { self.set.readiness() }
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn checks(&self) -> &Checks {
        &self.checks
    }

    pub fn set_clock(&mut self, wall_clock: Timestamp, now: Time) {
        self.set.set_clock(wall_clock, now);
    }

    pub fn results(&self) -> &StopResults {
        &self.results
    }

    pub fn to_stop(&self, id: ServiceId) -> Option<ServiceToStop> {
        let spec = self.set.spec(id)?.clone();

        let rank = self.set.graph().rank(id);
        Some(ServiceToStop {
            id,
            spec,
            latest_end: self.budget.latest_end(rank, || self.running_ranks()),
            least_shared_after: self.budget.least_shared_after(rank),
        })
    }

    /// The ranks in which some service may still have a process.
    fn running_ranks(&self) -> BTreeSet<Rank> {
        let ids = self.set.iter().map(|(id, _)| id);
        ids.filter(|&id| self.stops.trees.tracker.may_have_processes(Unit::Service(id)))
            .map(|id| self.set.graph().rank(id))
            .collect()
    }

    pub fn next_wake(&self) -> Option<Time> {
        let of_checks = self.checks.next_wake(|unit| self.stops.trees.is_stopping(unit));
        earliest([self.set.next_wake(), self.stops.next_wake(), of_checks])
    }

    /// Returns whether a check had run out of time.
    pub fn fail_overdue_check(&mut self, cx: &mut Context) -> bool {
        let Some(Overdue { id, error }) = self.checks.overdue(cx.now) else {
            return false;
        };
        self.on_check(id, Err(error), cx);
        true
    }

    /// Does the next thing that starting calls for. Returns whether there was any.
    pub fn advance(&mut self, lends_terminal: bool, cx: &mut Context) -> bool {
        match self.set.advance(cx) {
            Some(Progress::Start(id)) => cx.push(Action::Start(Start {
                wants_terminal: lends_terminal && self.set.command() == Some(id),
                ..Unit::Service(id).into()
            })),
            Some(Progress::MissedStart(id)) => self.on_missed_start(id, cx),
            Some(Progress::Due(id)) => self.on_run_due(id, cx),
            Some(Progress::TimerRanOut) => {}
            Some(Progress::AllStarted) => cx.log(LogEvent::AllStarted),
            None => return false,
        }
        true
    }

    /// A run of only steps ends with them. Returns whether it has ended now.
    pub fn end_if_steps_are_done(&mut self, cx: &mut Context) -> bool {
        let are_done = self.set.are_all_steps_done();
        if are_done {
            self.begin_shutdown(Origin { cause: Cause::StepsDone, ..Origin::default() }, cx);
        }
        are_done
    }

    fn on_run_due(&mut self, id: ServiceId, cx: &mut Context) {
        // What a run leaves in its process group is still that run.
        let has_leftovers = self.stops.trees.tracker.targets(Unit::Service(id)).pgid.is_some();
        let is_idle = self.set.state(id) == State::Idle(Idle::Scheduled)
            && !has_leftovers
            && !self.stops.is_stopping(id);
        let need = self.set.unmet_needs(id).first().copied();
        if is_idle && need.is_none() {
            self.set.apply(id, Input::RunDue, cx);
        } else {
            cx.log(LogEvent::RunSkipped(id, need));
        }
    }

    fn on_missed_start(&mut self, id: ServiceId, cx: &mut Context) {
        cx.log(LogEvent::MissedStart(id));
        let Some(service) = self.set.get(id) else {
            return;
        };
        if service.is_vital() {
            self.on_ended(id, Cause::StartTimeout, 1, cx);
        } else if !service.spec().is_daemon() {
            self.stop_hung(id, "it ran for longer than its start-timeout".into(), cx);
        }
    }

    /// Before a daemon starts again, what its last run left is stopped, since it could hold the
    /// port.
    pub fn stop_leftovers(&mut self, id: ServiceId, now: Time) {
        if let Some(service) = self.to_stop(id)
            && service.spec.is_daemon()
            && !service.spec.keeps_leftovers
            && self.has_unstopped_processes(id)
        {
            self.stops.stop_at_once(&service, now);
        }
    }

    fn has_unstopped_processes(&self, id: ServiceId) -> bool {
        self.stops.trees.tracker.may_have_processes(Unit::Service(id))
            && !self.stops.is_stopping(id)
    }

    /// Whether the service has no main process, and nothing of it is being stopped.
    pub fn is_down(&self, id: ServiceId) -> bool {
        !self.set.state(id).has_process() && !self.stops.is_stopping(id)
    }

    /// Lets the service start ahead of start-up, because a reload has waited for the services
    /// before it.
    pub fn give_turn(&mut self, id: ServiceId, cx: &mut Context) {
        self.set.apply(id, Input::TurnCame, cx);
    }

    /// Starts the service, which must be down.
    pub fn start_by_order(
        &mut self,
        id: ServiceId,
        waits_for_needs: bool,
        trial: Trial,
        cx: &mut Context,
    ) {
        debug_assert!(self.is_down(id));
        self.set.apply(id, Input::Start { waits_for_needs, trial }, cx);
    }

    /// Stops the service, or what it has left, and keeps it down.
    pub fn stop_by_order(&mut self, id: ServiceId, cx: &mut Context) {
        self.stop_one(id, StopReason::Order, cx);
        if self.has_unstopped_processes(id)
            && let Some(service) = self.to_stop(id)
        {
            self.stops.drain_and_stop(service, cx);
        }
    }

    /// The service's turn in the shutdown has come.
    pub fn stop_in_turn(&mut self, service: ServiceToStop, cx: &mut Context) {
        self.set.apply(service.id, Input::Stop(StopReason::Shutdown), cx);
        self.stops.drain_and_stop(service, cx);
    }

    pub fn set_intent(&mut self, id: ServiceId, intent: Intent, cx: &mut Context) {
        // A deferred service's sockets have to be closed.
        self.needs_reconcile |= intent == Intent::Deferred;
        self.set.apply(id, Input::SetIntent(intent), cx);
    }

    /// Forgets which services earlier reloads have withdrawn.
    pub fn reinstate_all(&mut self, cx: &mut Context) {
        for id in self.set.ids() {
            if self.set.get(id).is_some_and(machine::Service::is_withdrawn) {
                self.set.apply(id, Input::Reinstate, cx);
            }
        }
    }

    pub fn withdraw(&mut self, id: ServiceId, cx: &mut Context) {
        self.set.apply(id, Input::Withdraw, cx);
    }

    /// A reload leaves the stopped service down, as one that has failed.
    pub fn give_up(&mut self, id: ServiceId, cx: &mut Context) {
        self.set.apply(id, Input::GiveUp, cx);
    }

    pub fn add(&mut self, spec: Rc<ServiceSpec>) -> ServiceId {
        self.needs_reconcile = true;
        self.set.add(spec)
    }

    pub fn configure(&mut self, id: ServiceId, new: Rc<ServiceSpec>, cx: &mut Context) {
        if let Some(old) = self.set.spec(id) {
            if Rc::ptr_eq(old, &new) {
                return;
            }
            // Any other key matters only from the service's next start, or the reload's end.
            self.needs_reconcile |= old.phase != new.phase
                || old.after != new.after
                || old.events != new.events
                || old.listen != new.listen;
        }
        self.set.apply(id, Input::Configure(new), cx);
    }

    /// Drops the service now, or once nothing of it is left.
    pub fn retire(&mut self, id: ServiceId, cx: &mut Context) {
        let has_processes = self.stops.trees.tracker.may_have_processes(Unit::Service(id));
        if has_processes || self.set.state(id).is_active() {
            self.set_intent(id, Intent::Removed, cx);
        } else {
            self.remove(id);
        }
    }

    pub fn remove(&mut self, id: ServiceId) {
        self.needs_reconcile = true;
        self.killed.remove(&id);
        self.set.remove(id);
    }

    pub fn request_reconcile(&mut self) {
        self.needs_reconcile = true;
    }

    pub fn needs_reconcile(&self) -> bool {
        self.needs_reconcile
    }

    /// Derives anew all that follows from the services as a whole. Returns the options that fit
    /// them.
    pub fn reconcile(&mut self) -> Rc<Options> {
        let mut options = Options::clone(&self.options);
        self.needs_reconcile = false;
        self.set.reorder();
        let ranks = self.set.ranked_specs();
        options.fit_to(&ranks);
        self.budget = Budget::of_ranks(&options, &ranks);
        self.options = Rc::new(options);
        self.stops.set_options(self.options.clone());
        self.options.clone()
    }

    pub fn on_sent_kill(&mut self, ids: &[ServiceId]) {
        self.killed.extend(ids.iter().filter(|&&id| self.set.state(id).has_process()));
    }

    pub fn run_due_check(&mut self, cx: &mut Context) {
        self.checks.advance(|unit| self.stops.trees.is_stopping(unit), cx);
    }

    /// Begins the shutdown, unless it has begun already.
    pub fn begin_shutdown(&mut self, origin: Origin, cx: &mut Context) {
        if self.stops.is_shutting_down() {
            return;
        }
        self.stops.begin_shutdown(cx.now);
        self.set.begin_shutdown();
        self.results.set_origin(origin);
        if let Origin { is_failure: true, service: Some(id), cause, .. } = origin {
            cx.log(LogEvent::GaveUpOn(id, cause));
        }

        for id in self.set.ids() {
            self.end_checks(id, cx);
            let effect = self.set.apply(id, Input::Shutdown, cx);
            // A job that the signal keeps from running is as unfinished as one that it kills.
            if effect == Effect::RunCancelled && origin.cause == Cause::Signal {
                let status = ExitStatus::Exited(origin.code);
                let kind = ExitKind::Signalled(origin.code);
                self.add_exit(id, ProcessExit::unobserved(Relation::Main, status, kind), cx.now);
            }
        }
    }

    pub fn on_forked(&mut self, id: ServiceId, pid: Pid, cx: &mut Context) {
        self.set.apply(id, Input::Forked(pid), cx);
    }

    pub fn on_started(&mut self, unit: Unit, result: Result<(), SpawnError>, cx: &mut Context) {
        match result {
            Ok(()) => self.on_executed(unit, cx),
            Err(error) => self.on_cannot_run(unit, error, cx),
        }
    }

    fn on_executed(&mut self, unit: Unit, cx: &mut Context) {
        let Some(pid) = self.stops.trees.tracker.main(unit) else {
            return;
        };
        match unit {
            Unit::Check(_) => {}
            Unit::Hook(_) => cx.log(LogEvent::Started(unit, pid)),
            Unit::Service(id) => {
                cx.log(LogEvent::Started(unit, pid));
                self.set.apply(id, Input::Executed, cx);
                if let Some(service) = self.set.get(id)
                    && matches!(service.state(), State::Starting { .. } | State::Up { .. })
                    && !self.stops.is_shutting_down()
                {
                    self.checks.on_started(id, service.spec(), cx.now);
                }
            }
        }
    }

    fn on_cannot_run(&mut self, unit: Unit, error: SpawnError, cx: &mut Context) {
        match unit {
            Unit::Check(id) => self.on_check(id, Err(error.message.into()), cx),
            Unit::Hook(_) => cx.log(LogEvent::CannotRun(error.message)),
            Unit::Service(id) => {
                self.set.apply(id, Input::CannotRun(error.clone()), cx);
                cx.log(LogEvent::CannotRun(error.message));
            }
        }
    }

    pub fn on_check(&mut self, check: CheckId, result: CheckResult, cx: &mut Context) {
        match (self.checks.on_result(check, result, cx), check.kind) {
            (Some(passes), CheckKind::Ready) => self.on_health(check.service, passes, cx),
            (Some(false), CheckKind::Live) => {
                let why = self.checks.last_failure_of(check).unwrap_or_default();
                self.stop_hung(check.service, format!("its live check failed: {why}"), cx);
            }
            (Some(true), CheckKind::Live) | (None, _) => {}
        }
        self.stops.kill_check(check, cx.now);
    }

    pub fn on_health(&mut self, id: ServiceId, is_healthy: bool, cx: &mut Context) {
        self.set.apply(id, Input::Health(is_healthy), cx);
        if let Some(service) = self.set.get(id)
            && service.is_healthy()
            && !self.stops.is_shutting_down()
        {
            self.checks.on_ready(id, service.spec(), cx.now);
        }
    }

    fn end_checks(&mut self, id: ServiceId, cx: &mut Context) {
        for check in self.checks.remove(id, cx) {
            self.stops.kill_check(check, cx.now);
        }
    }

    fn stop_hung(&mut self, id: ServiceId, why: String, cx: &mut Context) {
        self.set.apply(id, Input::Hung(why), cx);
        self.stop_one(id, StopReason::Hung, cx);
    }

    pub fn on_check_output(&mut self, check: CheckId, text: String) {
        self.checks.on_output(check, text);
    }

    /// Stops one service while the others run on.
    fn stop_one(&mut self, id: ServiceId, reason: StopReason, cx: &mut Context) {
        if self.set.apply(id, Input::Stop(reason), cx) == Effect::BeginStop
            && let Some(service) = self.to_stop(id)
        {
            self.end_checks(id, cx);
            match reason {
                // A hung service would never finish a request.
                StopReason::Hung => self.stops.stop_at_once(&service, cx.now),
                StopReason::Order | StopReason::Shutdown => self.stops.drain_and_stop(service, cx),
            }
        }
    }

    pub fn on_reaped(&mut self, reaped: Reaped, status: ExitStatus, cx: &mut Context) {
        match reaped.unit {
            Some(Unit::Check(id)) if reaped.is_main => {
                self.on_check(id, health::result_of_exit(status), cx)
            }
            Some(Unit::Service(id)) if reaped.is_main => self.on_exit(id, status, reaped.exit, cx),
            Some(Unit::Service(id)) => self.on_descendant_exit(id, status, reaped.exit, cx),
            Some(Unit::Check(_) | Unit::Hook(_)) | None => {}
        }
    }

    /// A process other than the main one has exited. `exit` is given if the service was being
    /// stopped.
    fn on_descendant_exit(
        &mut self,
        id: ServiceId,
        status: ExitStatus,
        exit: Option<ProcessExit>,
        cx: &mut Context,
    ) {
        if !self.stops.is_shutting_down() {
            self.set.apply(id, Input::DaemonExited(status), cx);
        } else if let Some(exit) = exit {
            self.add_exit(id, exit, cx.now);
        } else if matches!(self.set.state(id), State::Daemonized { .. }) {
            self.on_exit_before_turn(id, Relation::Daemon, status, cx);
        }
    }

    /// The main process has exited. There is an `exit` if the service was being stopped.
    pub fn on_exit(
        &mut self,
        id: ServiceId,
        status: ExitStatus,
        exit: Option<ProcessExit>,
        cx: &mut Context,
    ) {
        // A run may have lasted long enough just before its exit.
        let is_daemon_up = matches!(self.set.state(id), State::Starting { .. } | State::Up { .. });
        if is_daemon_up && !self.stops.is_shutting_down() {
            let effect = self.set.expire_timers(id, cx);
            if effect == Effect::MissedStart {
                self.on_missed_start(id, cx);
            }
        }

        let main_exit = MainExit {
            status,
            was_stopped: exit.is_some(),
            is_stop_pending: self.stops.is_stopping(id),
            is_shutting_down: self.stops.is_shutting_down(),
        };
        let effect = self.set.apply(id, Input::Exited(main_exit), cx);
        let was_sent_kill = self.killed.remove(&id);
        cx.log(exit_event(id, status, exit.as_ref(), effect, was_sent_kill));

        match effect {
            Effect::WaitForDaemons => {
                self.stops.trees.wait_for_all_of(id);
                return;
            }
            Effect::Stopped if main_exit.is_shutting_down => match exit {
                Some(exit) => self.add_exit(id, exit, cx.now),
                None => self.on_exit_before_turn(id, Relation::Main, status, cx),
            },
            Effect::RestartIn(_) | Effect::Stopped => {
                if !main_exit.was_stopped && !main_exit.is_shutting_down {
                    self.clean_up_after_crash(id, cx.now);
                }
            }
            Effect::Finished => {
                // The grace need not reserve time for a step that has left nothing running.
                if self.options.grace.is_some() {
                    self.stops.trees.look_for_leftovers(id);
                }
            }
            Effect::Ended(cause) => self.on_ended(id, cause, status.code(), cx),
            Effect::None | Effect::BeginStop | Effect::MissedStart | Effect::RunCancelled => {}
        }
        self.end_checks(id, cx);
    }

    /// What a crash leaves is stopped without a drain.
    fn clean_up_after_crash(&mut self, id: ServiceId, now: Time) {
        if !matches!(self.set.state(id), State::Cleaning(_)) {
            return;
        }
        if let Some(service) = self.to_stop(id) {
            self.stops.stop_at_once(&service, now);
        }
    }

    /// A service is not restarted. If it is vital, the shutdown begins.
    fn on_ended(&mut self, id: ServiceId, cause: Cause, code: u8, cx: &mut Context) {
        let Some(service) = self.set.get(id) else {
            return;
        };
        if !service.is_vital() {
            cx.log(LogEvent::LeftDown(id, cause));
            return;
        }
        let is_failure = !service.spec().is_command() || cause != Cause::Exited;
        let mut code = service.spec().effective_exit_code(code);
        if is_failure && code == 0 {
            code = 1;
        }
        self.begin_shutdown(Origin { cause, service: Some(id), code, is_failure }, cx);
    }

    /// A process has exited during the shutdown, before its service was signalled.
    fn on_exit_before_turn(
        &mut self,
        id: ServiceId,
        relation: Relation,
        status: ExitStatus,
        cx: &mut Context,
    ) {
        let Some(service) = self.to_stop(id).filter(|service| service.spec.bears_on_exit_code())
        else {
            return;
        };
        let signal = self.stops.params(&service, cx.now).signal;
        let kind = ExitKind::of(status, SignalSet::EMPTY.with(signal));
        // A step, or the launcher of a daemon, is expected to exit by itself.
        let is_unexpected =
            !service.spec.is_step() && !service.spec.wait_all && kind != ExitKind::Failed;
        if is_unexpected
            && self.options.is_under_systemd
            && self.results.origin().cause == Cause::Signal
        {
            cx.log(LogEvent::EndedBeforeTurn(id));
        }
        self.add_exit(id, ProcessExit::unobserved(relation, status, kind), cx.now);
    }

    fn add_exit(&mut self, id: ServiceId, exit: ProcessExit, now: Time) {
        if let Some(spec) = self.set.spec(id) {
            self.results.add(id, spec, exit, now);
        }
    }

    pub fn on_gone(&mut self, id: ServiceId, cx: &mut Context) {
        let state = self.set.state(id);
        if matches!(state, State::Stopping { .. }) && !self.stops.is_shutting_down() {
            // SIGKILL did not end the main process, or the service had no main process left.
            return self.on_exit(id, ExitStatus::Killed(Signal::KILL), None, cx);
        }
        self.set.apply(id, Input::Gone, cx);
        let State::Daemonized { launcher, last, .. } = state else {
            return;
        };
        if self.stops.is_shutting_down() {
            return self.on_exit_before_turn(id, Relation::Main, launcher, cx);
        }

        // A launcher's exit code of 0 says nothing of how its daemon ended. The last process to
        // exit does.
        let has_launched =
            self.set.spec(id).is_some_and(|spec| spec.effective_exit_code(launcher.code()) == 0);
        let status = if has_launched { last.unwrap_or(launcher) } else { launcher };
        self.on_ended(id, Cause::Exited, status.code(), cx);
    }

    /// Records and logs how a service's stop went, when that was during the shutdown.
    pub fn on_stopped(&mut self, id: ServiceId, gone: Gone, cx: &mut Context) {
        match self.set.spec(id) {
            Some(spec) if gone.timed_out => self.results.set_timed_out(id, spec),
            Some(_) | None => {}
        }
        match self.results.of(id) {
            ServiceResult::Failed(exit, _) if !exit.relation.is_main_or_daemon() => {
                cx.log(LogEvent::WrappedFailed(exit.pid, exit.status));
            }
            // The log's last line says what was lost.
            ServiceResult::Interrupted(_, Doubt::Loss) => {}
            ServiceResult::Interrupted(code, doubt) => {
                cx.log(LogEvent::Interrupted(id, code, doubt))
            }
            ServiceResult::Clean
            | ServiceResult::Incomplete
            | ServiceResult::Failed(..)
            | ServiceResult::TimedOut => {}
        }
    }
}

fn exit_event(
    id: ServiceId,
    status: ExitStatus,
    exit: Option<&ProcessExit>,
    effect: Effect,
    was_sent_kill: bool,
) -> LogEvent {
    if exit.is_some_and(|exit| exit.is_wrapper && matches!(exit.kind, ExitKind::Signalled(_))) {
        return LogEvent::WrapperEnded(id);
    }
    LogEvent::ServiceEnded {
        id,
        status,
        was_stopped: exit.is_some_and(|exit| exit.kind != ExitKind::Failed),
        was_sent_kill,
        is_final: effect == Effect::Ended(Cause::Exited),
        restart_in: if let Effect::RestartIn(pause) = effect { Some(pause) } else { None },
    }
}
