//! What follows for the services from each start, verdict and exit: a restart, or the stop of all.

pub mod health;
pub mod notify;
pub mod set;
pub mod state;

use super::action::{Action, Actions, Start};
use super::event::{CheckResult, Time, Unit};
use super::exit::code::{Cause, Circumstances, Origin, ProcessExit, Role, RunResult};
use super::exit::result::StopResults;
use super::log_event::LogEvent;
use super::service::health as checks;
use super::shutdown::sequence::Beginning;
use super::stop::StopManager;
use super::tracking::{Gone, Reaped};
use crate::config::{CheckId, CheckKind, Config, ServiceId};
use crate::types::process::ExitStatus;
use crate::types::signal::Signal;
use health::Checks;
use set::{Progress, Readiness, ServiceSet};
use state::{Fate, May, Recall, Service, State};

/// What the workload acts through, in one moment.
pub struct Means<'a, 'p> {
    pub stops: &'a mut StopManager<'p>,
    pub actions: &'a mut Actions,
    pub now: Time,
}

#[derive(Debug)]
pub struct ServiceManager<'p> {
    config: &'p Config,
    services: ServiceSet<'p>,
    checks: Checks<'p>,
    account: StopResults<'p>,
}

impl<'p> ServiceManager<'p> {
    pub fn new(config: &'p Config, most_at_once: usize) -> Self {
        Self {
            config,
            services: ServiceSet::new(config, most_at_once),
            checks: Checks::new(config, most_at_once),
            account: StopResults::new(config),
        }
    }

    pub fn services(&self) -> &ServiceSet<'p> {
        &self.services
    }

    pub fn readiness(&self, stops: &StopManager<'_>) -> Readiness {
        match stops.has_begun() {
            true => Readiness::Stopping,
            false => self.services.readiness(),
        }
    }

    pub fn ending(&self, circumstances: Circumstances) -> RunResult {
        self.account.ending(circumstances)
    }

    pub fn next_wake(&self, stops: &StopManager<'_>) -> Option<Time> {
        let is_clearing = |check: Unit| stops.tracker().is_stopping(check);
        let timers = [
            self.services.next_wake(),
            self.checks.next_wake(&is_clearing),
        ];
        timers.into_iter().flatten().min()
    }

    /// Acts on a stop or a try that has run out of time, and returns whether there was one.
    pub fn expire(&mut self, by: &mut Means<'_, '_>) -> bool {
        if let Some(gone) = by.stops.tracker_mut().advance(by.now, by.actions) {
            self.on_gone(gone, by);
        } else if let Some((id, verdict)) = self.checks.overdue(by.now) {
            self.on_verdict(id, verdict, by);
        } else {
            return false;
        }
        true
    }

    /// Takes the next step of starting, and returns whether there was one.
    pub fn advance(&mut self, lends_terminal: bool, by: &mut Means<'_, '_>) -> bool {
        match self.services.advance(by.now) {
            Some(Progress::Start(id)) => by.actions.push(Action::Start(Start {
                wants_terminal: lends_terminal && self.config.command() == Some(id),
                ..Unit::Service(id).into()
            })),
            Some(Progress::MissedStart(id)) => {
                by.actions.tell(LogEvent::MissedStart(id));
                self.begin_stop(Origin::of(Cause::StartTimeout, Some(id), 1), by);
            }
            Some(Progress::AllStarted) => by.actions.tell(LogEvent::Running),
            Some(Progress::AllDone) => self.begin_stop(Origin::of(Cause::StepsDone, None, 0), by),
            None => return false,
        }
        true
    }

    pub fn try_a_check(&mut self, by: &mut Means<'_, '_>) {
        let is_clearing = |check: Unit| by.stops.tracker().is_stopping(check);
        self.checks.advance(&is_clearing, by.now, by.actions);
    }

    /// Only the first cause counts.
    pub fn begin_stop(&mut self, origin: Origin, by: &mut Means<'_, '_>) {
        if by.stops.has_begun() {
            return;
        }
        by.stops.begin(Beginning {
            at: by.now,
            reached: self.services.reached(),
            has_traffic: origin.cause == Cause::Signal && self.services.have_all_run(),
        });
        self.end_checks(None, by);
        let kept_from_running = self.services.on_stop_began();
        (self.account).on_stop_began(origin, &kept_from_running, by.actions);
    }

    pub fn on_started(&mut self, unit: Unit, result: Result<(), String>, by: &mut Means<'_, '_>) {
        match (unit, result, by.stops.tracker().units().root(unit)) {
            (Unit::Check(id), Err(cause), _) => self.on_verdict(id, Err(cause), by),
            (_, Err(cause), _) => by.actions.tell(LogEvent::CannotRun(cause)),
            (Unit::Check(_), Ok(()), _) | (_, Ok(()), None) => {}
            (_, Ok(()), Some(pid)) => {
                by.actions.tell(LogEvent::Started(unit, pid));
                if let Unit::Service(id) = unit {
                    self.services.update(id, Service::on_started);
                    if !by.stops.has_begun() && self.services.state(id) == State::Running {
                        self.checks.watch(id, by.now);
                    }
                }
            }
        }
    }

    pub fn on_verdict(&mut self, check: CheckId, verdict: CheckResult, by: &mut Means<'_, '_>) {
        let change = self.checks.on_verdict(check, verdict, by.now, by.actions);
        match (change, check.kind) {
            (Some(passes), CheckKind::Ready) => self.on_health(check.service, passes, by),
            (Some(false), CheckKind::Live) => self.recall(check.service, Recall::Hung, by),
            _ => {}
        }
        by.stops.clear_check(check, by.now);
    }

    pub fn on_health(&mut self, id: ServiceId, is_healthy: bool, by: &mut Means<'_, '_>) {
        self.services.update(id, |it| it.on_health(is_healthy));
        if is_healthy && !by.stops.has_begun() && self.services.is_ready(id) {
            self.checks.on_ready(id, by.now);
        }
    }

    fn end_checks(&mut self, only: Option<ServiceId>, by: &mut Means<'_, '_>) {
        for check in self.checks.unwatch(only, by.actions) {
            by.stops.clear_check(check, by.now);
        }
    }

    /// Stops one service while the others run on. One that hangs would never finish a request.
    pub fn recall(&mut self, id: ServiceId, recall: Recall, by: &mut Means<'_, '_>) {
        if self.services.update(id, |it| it.recall(recall, by.now)) {
            self.end_checks(Some(id), by);
            match recall {
                Recall::Hung => by.stops.stop_at_once(id, &self.services, by.now),
                Recall::Ordered => {
                    (by.stops).drain_and_stop(id, &self.services, by.now, by.actions)
                }
            }
        }
    }

    pub fn on_reaped(&mut self, reaped: Reaped, status: ExitStatus, by: &mut Means<'_, '_>) {
        match (reaped.unit, reaped.is_root) {
            (Some(Unit::Service(id)), true) => self.on_exit(id, status, reaped.end, by),
            (Some(Unit::Service(id)), false) => match (by.stops.has_begun(), reaped.end) {
                (false, _) => self.services.update(id, |it| it.on_descendant_exit(status)),
                (true, Some(end)) => self.account.on_end(id, end),
                (true, None) if self.services.lingering() == Some(id) => {
                    self.on_unasked_end(id, Role::Daemon, status, by)
                }
                (true, None) => {}
            },
            (Some(Unit::Check(id)), true) => self.on_verdict(id, checks::verdict(status), by),
            _ => {}
        }
    }

    /// Of a service's root. There is an `end` if it was being stopped.
    pub fn on_exit(
        &mut self,
        id: ServiceId,
        status: ExitStatus,
        end: Option<ProcessExit>,
        by: &mut Means<'_, '_>,
    ) {
        let may = May {
            restart: !by.stops.has_begun(),
            linger: self.config.wait_all && self.config.command() == Some(id) && end.is_none(),
        };
        let fate = (self.services).update(id, |it| it.on_exit(status, may, by.now));
        by.actions
            .tell(LogEvent::of_exit(id, status, end, (fate, may)));
        match (fate, end) {
            (Fate::Linger, _) => {
                return (by.stops.tracker_mut()).wait_for_all_of(Unit::Service(id));
            }
            (Fate::RestartIn(_), Some(_)) => {}
            (Fate::RestartIn(_), None) => by.stops.stop_at_once(id, &self.services, by.now),
            (Fate::End(cause), _) if may.restart => self.conclude(id, cause, status.code(), by),
            (Fate::End(_), Some(end)) => self.account.on_end(id, end),
            (Fate::End(_), None) => self.on_unasked_end(id, Role::Root, status, by),
        }
        self.end_checks(Some(id), by);
    }

    /// A service has ended for good, with no stop under way.
    fn conclude(&mut self, id: ServiceId, cause: Cause, code: u8, by: &mut Means<'_, '_>) {
        match self.account.origin_of_end(id, cause, code) {
            Some(origin) => self.begin_stop(origin, by),
            // The grace need keep no time for a step that has left nothing.
            None if self.config.grace.is_some() => by.stops.tracker_mut().look_for_leftovers(id),
            None => {}
        }
    }

    fn on_unasked_end(
        &mut self,
        id: ServiceId,
        role: Role,
        status: ExitStatus,
        by: &mut Means<'_, '_>,
    ) {
        let signal = by.stops.order(id, &self.services, by.now).signal;
        (self.account).on_unasked_end((id, role), status, signal, by.actions);
    }

    pub fn on_gone(&mut self, gone: Gone, by: &mut Means<'_, '_>) {
        let Unit::Service(id) = gone.unit else {
            return;
        };
        let (state, is_stopping) = (self.services.state(id), by.stops.has_begun());
        // What SIGKILL did not end, or what outlived a launcher that has gone already.
        if matches!(state, State::Recalled(_)) && !is_stopping {
            return self.on_exit(id, ExitStatus::Killed(Signal::KILL), None, by);
        }
        self.services.update(id, Service::on_gone);
        match state {
            State::Lingering { own, .. } if is_stopping => {
                self.on_unasked_end(id, Role::Root, own, by)
            }
            State::Lingering { own, last } => {
                let code = self.account.code_of_daemon(id, own, last);
                self.conclude(id, Cause::Exited, code, by)
            }
            _ => {}
        }
        // That last SIGKILL is for what a hook has left, or the stop is forced anyway.
        if is_stopping && !by.stops.has_killed_everything() && (gone.was_in_turn || gone.overran) {
            self.account.on_stopped(id, gone.overran, by.actions);
        }
    }
}
