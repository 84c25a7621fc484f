//! Keeps the services running. A start, a check's result or an exit leads to a restart, or to the
//! shutdown.

pub mod health;
pub mod notify;
mod restart;
pub mod set;
pub mod state;

use super::exit::code::{Cause, Origin, StopResults};
use super::exit::result::{Doubt, ExitKind, ProcessExit, Relation, ServiceResult};
use super::shutdown::clock::ServiceToStop;
use super::stop::StopManager;
use super::stop::set::{Gone, Reaped};
use crate::config::{Budget, CheckId, CheckKind, Options, Phase, ServiceId, ServiceSpec};
use crate::engine::{Action, CheckResult, Context, Host, LogEvent, Start, Unit};
use crate::types::{ExitStatus, Signal, SignalSet, Time, earliest};
use health::Checks;
use set::{Progress, ServiceSet};
use state::{Next, Service, State, StopReason};
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Debug)]
pub struct ServiceManager {
    pub stops: StopManager,
    options: Rc<Options>,
    budget: Budget,
    set: ServiceSet,
    checks: Checks,
    results: StopResults,
}

impl ServiceManager {
    pub fn new(options: Rc<Options>, specs: Vec<ServiceSpec>, is_lone: bool, host: Host) -> Self {
        let budget = Budget::new(&options, &specs);
        let set = ServiceSet::new(specs, host.max_concurrent);
        let sole_unit = set.command().filter(|_| is_lone).map(Unit::Service);
        Self {
            stops: StopManager::new(options.clone(), sole_unit, host.adopts_orphans),
            checks: Checks::new(options.ready_interval, host.max_concurrent),
            results: StopResults::new(options.batch, set.command()),
            options,
            budget,
            set,
        }
    }

    pub fn set(&self) -> &ServiceSet {
        &self.set
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn results(&self) -> &StopResults {
        &self.results
    }

    pub fn to_stop(&self, id: ServiceId) -> Option<ServiceToStop> {
        let spec = self.set.spec(id)?.clone();
        let running_phases = || -> BTreeSet<Phase> {
            let may_run =
                |id: ServiceId| self.stops.trees.tracker.may_have_processes(Unit::Service(id));
            self.set.iter().filter(|it| may_run(it.0)).map(|it| it.1.spec().phase).collect()
        };
        let latest_end = self.budget.latest_end(spec.phase, running_phases);
        Some(ServiceToStop { id, spec, latest_end })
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
        match self.set.advance(cx.now) {
            Some(Progress::Start(id)) => cx.push(Action::Start(Start {
                wants_terminal: lends_terminal && self.set.command() == Some(id),
                ..Unit::Service(id).into()
            })),
            Some(Progress::MissedStart(id)) => {
                cx.log(LogEvent::MissedStart(id));
                self.on_ended(id, Cause::StartTimeout, 1, cx);
            }
            Some(Progress::AllStarted) => cx.log(LogEvent::AllStarted),
            Some(Progress::AllDone) => {
                let cause = Cause::StepsDone;
                self.begin_shutdown(Origin { cause, ..Origin::default() }, cx);
            }
            None => return false,
        }
        true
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
        self.results.set_origin(origin);
        if let Some(id) = origin.service.filter(|_| origin.is_failure) {
            cx.log(LogEvent::GaveUpOn(id, origin.cause));
        }
        for id in self.set.ids() {
            self.end_checks(id, cx);
            // A job that the signal keeps from running is as unfinished as one that it kills.
            if self.set.update(id, Service::set_down) == Some(true) && origin.cause == Cause::Signal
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

    pub fn on_started(&mut self, unit: Unit, result: Result<(), String>, cx: &mut Context) {
        match (unit, result, self.stops.trees.tracker.main(unit)) {
            (Unit::Check(id), Err(why), _) => self.on_check(id, Err(why.into()), cx),
            (_, Err(why), _) => cx.log(LogEvent::CannotRun(why)),
            (Unit::Check(_), Ok(()), _) | (_, Ok(()), None) => {}
            (Unit::Hook(_), Ok(()), Some(pid)) => cx.log(LogEvent::Started(unit, pid)),
            (Unit::Service(id), Ok(()), Some(pid)) => {
                cx.log(LogEvent::Started(unit, pid));
                self.set.update(id, Service::on_started);
                if let Some(service) = self.set.get(id)
                    && service.state() == State::Running
                    && !self.stops.is_shutting_down()
                {
                    self.checks.on_started(id, service.spec(), cx.now);
                }
            }
        }
    }

    pub fn on_check(&mut self, check: CheckId, result: CheckResult, cx: &mut Context) {
        match (self.checks.on_result(check, result, cx), check.kind) {
            (Some(passes), CheckKind::Ready) => self.on_health(check.service, passes, cx.now),
            (Some(false), CheckKind::Live) => self.stop_one(check.service, StopReason::Hung, cx),
            _ => {}
        }
        self.stops.kill_check(check, cx.now);
    }

    pub fn on_health(&mut self, id: ServiceId, is_healthy: bool, now: Time) {
        self.set.update(id, |it| it.on_health(is_healthy));
        if let Some(service) =
            self.set.get(id).filter(|it| it.is_ready() && !self.stops.is_shutting_down())
        {
            self.checks.on_ready(id, service.spec(), now);
        }
    }

    fn end_checks(&mut self, id: ServiceId, cx: &mut Context) {
        for check in self.checks.remove(id, cx) {
            self.stops.kill_check(check, cx.now);
        }
    }

    /// Stops one service while the others run on.
    pub fn stop_one(&mut self, id: ServiceId, reason: StopReason, cx: &mut Context) {
        if self.set.update(id, |it| it.begin_stop(reason, cx.now)) == Some(true)
            && let Some(service) = self.to_stop(id)
        {
            self.end_checks(id, cx);
            match reason {
                // It would never finish a request.
                StopReason::Hung => self.stops.stop_at_once(&service, cx.now),
                StopReason::Restart => self.stops.drain_and_stop(service, cx),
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
                self.set.update(id, |it| it.on_daemon_exit(status));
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
        let Some(next) = self.set.update(id, |it| it.on_exit(status, exit.is_some(), cx.now))
        else {
            return;
        };
        cx.log(exit_event(id, status, exit.as_ref(), next));
        match (next, exit) {
            (Next::WaitForDaemons, _) => return self.stops.trees.wait_for_all_of(id),
            (Next::RestartIn(_), Some(_)) => {}
            (Next::RestartIn(_), None) => {
                if let Some(service) = self.to_stop(id) {
                    self.stops.stop_at_once(&service, cx.now);
                }
            }
            (Next::Ended(cause), _) => self.on_ended(id, cause, status.code(), cx),
            (Next::Stopped, Some(exit)) => self.add_exit(id, exit, cx.now),
            (Next::Stopped, None) => self.on_exit_before_turn(id, Relation::Main, status, cx),
        }
        self.end_checks(id, cx);
    }

    /// A service is not restarted. Unless it is a step that is done, the shutdown begins.
    fn on_ended(&mut self, id: ServiceId, cause: Cause, code: u8, cx: &mut Context) {
        let Some(service) = self.set.get(id) else {
            return;
        };
        if service.state() == State::Done {
            // The grace need not reserve time for a step that has left nothing running.
            if self.options.grace.is_some() {
                self.stops.trees.look_for_leftovers(id);
            }
            return;
        }
        let is_failure = !service.spec().is_command() || cause != Cause::Exited;
        let code = service.spec().forgive(code).max(is_failure.into());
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
        let Some(service) = self.to_stop(id) else {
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
        if matches!(state, State::Stopping(_)) && !self.stops.is_shutting_down() {
            // SIGKILL did not end its main process, or it had none left.
            return self.on_exit(id, ExitStatus::Killed(Signal::KILL), None, cx);
        }
        self.set.update(id, Service::on_gone);
        let State::Daemonized { launcher, last } = state else {
            return;
        };
        if self.stops.is_shutting_down() {
            return self.on_exit_before_turn(id, Relation::Main, launcher, cx);
        }
        // A launcher's 0 says nothing of how its daemon ended. The last process to exit does.
        let has_launched = self.set.spec(id).is_some_and(|it| it.forgive(launcher.code()) == 0);
        let status = last.filter(|_| has_launched).unwrap_or(launcher);
        self.on_ended(id, Cause::Exited, status.code(), cx);
    }

    /// Records and logs how a service's stop went, when that was during the shutdown.
    pub fn on_stopped(&mut self, id: ServiceId, gone: Gone, cx: &mut Context) {
        if gone.timed_out {
            self.results.set_timed_out(id);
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
    next: Next,
) -> LogEvent {
    if exit.is_some_and(|it| it.is_wrapper && matches!(it.kind, ExitKind::Signalled(_))) {
        return LogEvent::WrapperEnded(id);
    }
    LogEvent::ServiceEnded {
        id,
        status,
        was_stopped: exit.is_some_and(|it| it.kind != ExitKind::Failed),
        is_final: next == Next::Ended(Cause::Exited),
        restart_in: match next {
            Next::RestartIn(pause) => Some(pause),
            _ => None,
        },
    }
}
