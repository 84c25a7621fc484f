//! Keeps the services running. A start, a check's result or an exit leads to a restart, or to the
//! shutdown.

pub mod health;
pub mod notify;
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
use crate::config::{Budget, CheckId, CheckKind, Kind, Options, Rank, ServiceId, ServiceSpec};
use crate::engine::{Action, CheckResult, Context, Host, LogEvent, Start, Unit};
use crate::types::{ExitStatus, Signal, SignalSet, Time, earliest};
use health::Checks;
use jiff::Timestamp;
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
    /// The services that have been sent SIGKILL on request since they last exited.
    killed: BTreeSet<ServiceId>,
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
            killed: BTreeSet::new(),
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
        match self.set.advance(cx.now) {
            Some(Progress::Start(id)) => cx.push(Action::Start(Start {
                wants_terminal: lends_terminal && self.set.command() == Some(id),
                ..Unit::Service(id).into()
            })),
            Some(Progress::MissedStart(id)) => self.on_missed_start(id, cx),
            Some(Progress::Due(id)) => {
                // What a run leaves in its process group is still that run.
                let has_leftovers =
                    self.stops.trees.tracker.targets(Unit::Service(id)).pgid.is_some();
                let need = self.set.unmet_needs(id).next();
                if self.set.state(id) == State::Done
                    && need.is_none()
                    && !has_leftovers
                    && !self.stops.is_stopping(id)
                {
                    self.set.update(id, |it| it.on_due(cx.now));
                } else {
                    cx.log(LogEvent::RunSkipped(id, need));
                }
            }
            Some(Progress::Unblocked(id)) => self.stop_leftovers(id, cx),
            Some(Progress::AllStarted) => cx.log(LogEvent::AllStarted),
            Some(Progress::AllDone) => {
                let cause = Cause::StepsDone;
                self.begin_shutdown(Origin { cause, ..Origin::default() }, cx);
            }
            None => return false,
        }
        true
    }

    fn on_missed_start(&mut self, id: ServiceId, cx: &mut Context) {
        cx.log(LogEvent::MissedStart(id));
        match self.set.get(id) {
            Some(service) if service.is_vital() => self.on_ended(id, Cause::StartTimeout, 1, cx),
            Some(service) if service.spec().kind != Kind::Daemon => {
                self.stop_one(id, StopReason::Hung, cx)
            }
            _ => {}
        }
    }

    /// Before a daemon starts again, what its last run left is stopped, since it could hold the port.
    fn stop_leftovers(&mut self, id: ServiceId, cx: &mut Context) {
        let may_have_any = self.stops.trees.tracker.may_have_processes(Unit::Service(id));
        if let Some(service) =
            self.to_stop(id).filter(|_| matches!(self.set.state(id), State::Due(_)))
        {
            let wants_them_gone =
                service.spec.kind == Kind::Daemon && !service.spec.keeps_leftovers;
            if may_have_any && wants_them_gone && !self.stops.is_stopping(id) {
                self.stops.stop_at_once(&service, cx.now);
            }
            if self.stops.is_stopping(id) {
                self.set.update(id, Service::wait_for_leftovers);
            }
        }
    }

    /// Stops the service if it runs, and starts it with `spec`.
    pub fn start_anew(&mut self, id: ServiceId, spec: Rc<ServiceSpec>, cx: &mut Context) {
        self.stop_one(id, StopReason::Order, cx);
        self.set.update(id, |it| it.want_up(spec, cx.now));
        if self.set.get(id).is_some_and(|it| it.state() == State::Waiting && !it.awaits_turn()) {
            self.set.start_when_unblocked(id);
        }
    }

    /// Stops the service, or what it has left, and keeps it down.
    pub fn stop_by_order(&mut self, id: ServiceId, cx: &mut Context) {
        self.set.update(id, Service::want_stopped);
        self.stop_one(id, StopReason::Order, cx);
        let has_leftovers = self.stops.trees.tracker.may_have_processes(Unit::Service(id))
            && !self.stops.is_stopping(id);
        if let Some(service) = self.to_stop(id).filter(|_| has_leftovers) {
            self.stops.drain_and_stop(service, cx);
        }
    }

    pub fn add(&mut self, spec: Rc<ServiceSpec>) -> ServiceId {
        self.set.add(spec)
    }

    pub fn set_spec(&mut self, id: ServiceId, spec: Rc<ServiceSpec>) {
        self.set.update(id, |it| it.set_spec(spec));
    }

    pub fn remove(&mut self, id: ServiceId) {
        self.set.remove(id);
    }

    /// Services have been added, removed or given other keys.
    pub fn on_changed(&mut self) {
        self.set.on_changed();
        let specs = Vec::from_iter(self.set.iter().map(|it| ServiceSpec::clone(it.1.spec())));
        self.budget = Budget::new(&self.options, &specs);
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
        self.results.set_origin(origin);
        if let Some(id) = origin.service.filter(|_| origin.is_failure) {
            cx.log(LogEvent::GaveUpOn(id, origin.cause));
        }
        for id in self.set.ids() {
            self.end_checks(id, cx);
            // A job that the signal keeps from running is as unfinished as one that it kills.
            if self.set.update(id, Service::on_shutdown) == Some(true)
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

    pub fn on_started(&mut self, unit: Unit, result: Result<(), String>, cx: &mut Context) {
        match (unit, result, self.stops.trees.tracker.main(unit)) {
            (Unit::Check(id), Err(why), _) => self.on_check(id, Err(why.into()), cx),
            (Unit::Service(id), Err(why), _) => {
                self.set.update(id, |it| it.on_cannot_run(why.clone()));
                cx.log(LogEvent::CannotRun(why));
            }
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
            self.set.get(id).filter(|it| it.is_healthy() && !self.stops.is_shutting_down())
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
    fn stop_one(&mut self, id: ServiceId, reason: StopReason, cx: &mut Context) {
        if self.set.update(id, |it| it.begin_stop(reason)) == Some(true)
            && let Some(service) = self.to_stop(id)
        {
            self.end_checks(id, cx);
            match reason {
                // It would never finish a request.
                StopReason::Hung => self.stops.stop_at_once(&service, cx.now),
                StopReason::Order => self.stops.drain_and_stop(service, cx),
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
        let was_sent_kill = self.killed.remove(&id);
        cx.log(exit_event(id, status, exit.as_ref(), next, was_sent_kill));
        match (next, exit) {
            (Next::WaitForDaemons, _) => return self.stops.trees.wait_for_all_of(id),
            (Next::RestartIn(_), Some(_)) => {}
            (Next::RestartIn(_), None)
                if self.set.spec(id).is_some_and(|it| it.keeps_leftovers)
                    && !self.stops.is_stopping(id) =>
            {
                self.set.update(id, Service::on_gone);
            }
            (Next::RestartIn(_), None) => {
                if let Some(service) = self.to_stop(id) {
                    self.stops.stop_at_once(&service, cx.now);
                }
            }
            // The grace need not reserve time for a step that has left nothing running.
            (Next::Done, _) if self.options.grace.is_some() => {
                self.stops.trees.look_for_leftovers(id)
            }
            (Next::Done, _) => {}
            (Next::Ended(cause), _) => self.on_ended(id, cause, status.code(), cx),
            (Next::Stopped, _) if !self.stops.is_shutting_down() => {}
            (Next::Stopped, Some(exit)) => self.add_exit(id, exit, cx.now),
            (Next::Stopped, None) => self.on_exit_before_turn(id, Relation::Main, status, cx),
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
    next: Next,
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
        is_final: next == Next::Ended(Cause::Exited),
        restart_in: match next {
            Next::RestartIn(pause) => Some(pause),
            _ => None,
        },
    }
}
