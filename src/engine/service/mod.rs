//! Keeps the services running. A start, a check's result or an exit leads to a restart, or to the
//! shutdown.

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
use health::Checks;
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
    /// As [`crate::engine::Event::InputPending`] last had them.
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
        let sole_unit = set.command().filter(|_| is_lone).map(Unit::Service);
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
        let running_ranks = || -> BTreeSet<Rank> {
            let may_run =
                |id: ServiceId| self.stops.trees.tracker.may_have_processes(Unit::Service(id));
            self.set
                .iter()
                .filter(|it| may_run(it.0))
                .map(|it| self.set.graph().rank(it.0))
                .collect()
        };
        let rank = self.set.graph().rank(id);
        Some(ServiceToStop {
            id,
            spec,
            latest_end: self.budget.latest_end(rank, running_ranks),
            least_shared_after: self.budget.least_shared_after(rank),
        })
    }

    pub fn next_wake(&self) -> Option<Time> {
        let of_checks = self.checks.next_wake(|it| self.stops.trees.is_stopping(it));
        earliest([self.set.next_wake(), self.stops.next_wake(), of_checks])
    }

    /// Returns whether a check had run out of time.
    pub fn fail_overdue_check(&mut self, cx: &mut Context) -> bool {
        let overdue = self.checks.overdue(cx.now);
        overdue.map(|(id, result)| self.on_check(id, result, cx)).is_some()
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
        match self.set.get(id) {
            Some(service) if service.is_vital() => self.on_ended(id, Cause::StartTimeout, 1, cx),
            Some(service) if !service.spec().is_daemon() => {
                self.stop_hung(id, "it ran for longer than its start-timeout".into(), cx);
            }
            _ => {}
        }
    }

    /// Before a daemon starts again, what its last run left is stopped, since it could hold the port.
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

    /// Whether it has no main process, and nothing of it is being stopped.
    pub fn is_down(&self, id: ServiceId) -> bool {
        !self.set.state(id).has_process() && !self.stops.is_stopping(id)
    }

    /// A reload has seen to what it comes after, so it need not wait for start-up to get to it.
    pub fn give_turn(&mut self, id: ServiceId, cx: &mut Context) {
        self.set.apply(id, Input::TurnCame, cx);
    }

    /// It must be down.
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

    /// Its turn in the shutdown has come.
    pub fn stop_in_turn(&mut self, service: ServiceToStop, cx: &mut Context) {
        self.set.apply(service.id, Input::Stop(StopReason::Shutdown), cx);
        self.stops.drain_and_stop(service, cx);
    }

    pub fn set_intent(&mut self, id: ServiceId, intent: Intent, cx: &mut Context) {
        // Its sockets are closed.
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

    /// Derives anew all that follows from the services as a whole. Returns the options that fit them.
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
        self.checks.advance(|it| self.stops.trees.is_stopping(it), cx);
    }

    /// Only the first cause counts.
    pub fn begin_shutdown(&mut self, origin: Origin, cx: &mut Context) {
        if self.stops.is_shutting_down() {
            return;
        }
        self.stops.begin_shutdown(cx.now);
        self.set.begin_shutdown();
        self.results.set_origin(origin);
        if let Some(id) = origin.service.filter(|_| origin.is_failure) {
            cx.log(LogEvent::GaveUpOn(id, origin.cause));
        }
        for id in self.set.ids() {
            self.end_checks(id, cx);
            // A job that the signal keeps from running is as unfinished as one that it kills.
            if self.set.apply(id, Input::Shutdown, cx) == Effect::RunCancelled
                && origin.cause == Cause::Signal
            {
                let status = ExitStatus::Exited(origin.code);
                self.add_exit(
                    id,
                    ProcessExit::unobserved(
                        Relation::Main,
                        status,
                        ExitKind::Signalled(origin.code),
                    ),
                    cx.now,
                );
            }
        }
    }

    pub fn on_forked(&mut self, id: ServiceId, pid: Pid, cx: &mut Context) {
        self.set.apply(id, Input::Forked(pid), cx);
    }

    pub fn on_started(&mut self, unit: Unit, result: Result<(), SpawnError>, cx: &mut Context) {
        match (unit, result, self.stops.trees.tracker.main(unit)) {
            (Unit::Check(id), Err(error), _) => self.on_check(id, Err(error.message.into()), cx),
            (Unit::Service(id), Err(error), _) => {
                self.set.apply(id, Input::CannotRun(error.clone()), cx);
                cx.log(LogEvent::CannotRun(error.message));
            }
            (_, Err(error), _) => cx.log(LogEvent::CannotRun(error.message)),
            (Unit::Check(_), Ok(()), _) | (_, Ok(()), None) => {}
            (Unit::Hook(_), Ok(()), Some(pid)) => cx.log(LogEvent::Started(unit, pid)),
            (Unit::Service(id), Ok(()), Some(pid)) => {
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

    pub fn on_check(&mut self, check: CheckId, result: CheckResult, cx: &mut Context) {
        match (self.checks.on_result(check, result, cx), check.kind) {
            (Some(passes), CheckKind::Ready) => self.on_health(check.service, passes, cx),
            (Some(false), CheckKind::Live) => {
                let why = self.checks.last_failure_of(check).unwrap_or_default();
                self.stop_hung(check.service, format!("its live check failed: {why}"), cx);
            }
            _ => {}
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
                // It would never finish a request.
                StopReason::Hung => self.stops.stop_at_once(&service, cx.now),
                StopReason::Order | StopReason::Shutdown => self.stops.drain_and_stop(service, cx),
            }
        }
    }

    pub fn on_reaped(&mut self, reaped: Reaped, status: ExitStatus, cx: &mut Context) {
        match (reaped.unit, reaped.is_main, reaped.exit) {
            (Some(Unit::Check(id)), true, _) => {
                self.on_check(id, health::result_of_exit(status), cx)
            }
            (Some(Unit::Service(id)), true, exit) => self.on_exit(id, status, exit, cx),
            (Some(Unit::Service(id)), false, _) if !self.stops.is_shutting_down() => {
                self.set.apply(id, Input::DaemonExited(status), cx);
            }
            (Some(Unit::Service(id)), false, Some(exit)) => self.add_exit(id, exit, cx.now),
            (Some(Unit::Service(id)), false, None)
                if matches!(self.set.state(id), State::Daemonized { .. }) =>
            {
                self.on_exit_before_turn(id, Relation::Daemon, status, cx);
            }
            _ => {}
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
        let is_shutting_down = self.stops.is_shutting_down();
        // A run may have lasted long enough just before its exit.
        if matches!(self.set.state(id), State::Starting { .. } | State::Up { .. })
            && !is_shutting_down
            && self.set.expire_timers(id, cx) == Effect::MissedStart
        {
            self.on_missed_start(id, cx);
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
        match (effect, exit) {
            (Effect::WaitForDaemons, _) => return self.stops.trees.wait_for_all_of(id),
            // What a crash leaves is not drained.
            (Effect::RestartIn(_) | Effect::Stopped, None)
                if !main_exit.is_shutting_down
                    && matches!(self.set.state(id), State::Cleaning(_)) =>
            {
                if let Some(service) = self.to_stop(id) {
                    self.stops.stop_at_once(&service, cx.now);
                }
            }
            // The grace need not reserve time for a step that has left nothing running.
            (Effect::Finished, _) if self.options.grace.is_some() => {
                self.stops.trees.look_for_leftovers(id)
            }
            (Effect::Ended(cause), _) => self.on_ended(id, cause, status.code(), cx),
            (Effect::Stopped, Some(exit)) if main_exit.is_shutting_down => {
                self.add_exit(id, exit, cx.now)
            }
            (Effect::Stopped, None) if main_exit.is_shutting_down => {
                self.on_exit_before_turn(id, Relation::Main, status, cx)
            }
            _ => {}
        }
        self.end_checks(id, cx);
    }

    /// A service is not restarted. If it is vital, the shutdown begins.
    fn on_ended(&mut self, id: ServiceId, cause: Cause, code: u8, cx: &mut Context) {
        let Some(service) = self.set.get(id) else {
            return;
        };
        if !service.is_vital() {
            return cx.log(LogEvent::LeftDown(id, cause));
        }
        let is_failure = !service.spec().is_command() || cause != Cause::Exited;
        let code = service.spec().effective_exit_code(code).max(is_failure.into());
        let service = Some(id);
        self.begin_shutdown(Origin { cause, service, code, is_failure }, cx);
    }

    /// A process has exited during the shutdown, before its service was signalled.
    fn on_exit_before_turn(
        &mut self,
        id: ServiceId,
        relation: Relation,
        status: ExitStatus,
        cx: &mut Context,
    ) {
        let Some(service) = self.to_stop(id).filter(|it| it.spec.bears_on_exit_code()) else {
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
            // SIGKILL did not end its main process, or it had none left.
            return self.on_exit(id, ExitStatus::Killed(Signal::KILL), None, cx);
        }
        self.set.apply(id, Input::Gone, cx);
        let State::Daemonized { launcher, last, .. } = state else {
            return;
        };
        if self.stops.is_shutting_down() {
            return self.on_exit_before_turn(id, Relation::Main, launcher, cx);
        }
        // A launcher's 0 says nothing of how its daemon ended. The last process to exit does.
        let has_launched =
            self.set.spec(id).is_some_and(|it| it.effective_exit_code(launcher.code()) == 0);
        let status = last.filter(|_| has_launched).unwrap_or(launcher);
        self.on_ended(id, Cause::Exited, status.code(), cx);
    }

    /// Records and logs how a service's stop went, when that was during the shutdown.
    pub fn on_stopped(&mut self, id: ServiceId, gone: Gone, cx: &mut Context) {
        if let Some(spec) = self.set.spec(id).filter(|_| gone.timed_out) {
            self.results.set_timed_out(id, spec);
        }
        match self.results.of(id) {
            ServiceResult::Failed(exit, _)
                if !matches!(exit.relation, Relation::Main | Relation::Daemon) =>
            {
                cx.log(LogEvent::WrappedFailed(exit.pid, exit.status));
            }
            // The last line says what was lost.
            ServiceResult::Interrupted(_, Doubt::Loss) => {}
            ServiceResult::Interrupted(code, doubt) => {
                cx.log(LogEvent::Interrupted(id, code, doubt))
            }
            _ => {}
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
    if exit.is_some_and(|it| it.is_wrapper && matches!(it.kind, ExitKind::Signalled(_))) {
        return LogEvent::WrapperEnded(id);
    }
    LogEvent::ServiceEnded {
        id,
        status,
        was_stopped: exit.is_some_and(|it| it.kind != ExitKind::Failed),
        was_sent_kill,
        is_final: effect == Effect::Ended(Cause::Exited),
        restart_in: match effect {
            Effect::RestartIn(pause) => Some(pause),
            _ => None,
        },
    }
}
