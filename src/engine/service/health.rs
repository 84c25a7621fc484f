//! Ready and live checks: when each is tried, and what its results add up to.

use crate::config::{Check, CheckId, CheckKind, Config, DEFAULT_START_TIMEOUT, Phase, ServiceId};
use crate::engine::action::{Action, Actions};
use crate::engine::event::{CheckResult, Time, Unit};
use crate::engine::log_event::LogEvent;
use crate::types::process::ExitStatus;
use crate::types::text::Limit;
use std::time::Duration;

const FIRST_RETRY: Duration = Duration::from_millis(5);
const SLOWEST_RETRY: Duration = Duration::from_millis(100);
/// A try may take this long, or the interval if that is longer.
const LEAST_TRY_TIME: Duration = Duration::from_secs(2);
const FAILURES_IN_A_ROW: u8 = 3;
/// A check that has never passed is reported after this long, or half its start timeout.
const QUIET_START: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Checks<'p> {
    config: &'p Config,
    monitors: Vec<Monitor>,
    most_tries: usize,
}

#[derive(Debug)]
struct Monitor {
    id: CheckId,
    state: State,
    health: Health,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Due(Time),
    Dialling,
    /// With the time by which the process must have ended.
    Running(Time),
}

#[derive(Debug)]
enum Health {
    NeverPassed {
        retry: Duration,
        warn_at: Option<Time>,
        /// For a live check: from then on, a slow start is no excuse.
        counts_at: Option<Time>,
    },
    Passing {
        failures: u8,
    },
    Failing,
}

impl<'p> Checks<'p> {
    pub fn new(config: &'p Config, most_tries: usize) -> Self {
        let monitors = Vec::new();
        Self {
            config,
            monitors,
            most_tries,
        }
    }

    /// The service has started. If it has a ready check, its live check waits for that.
    pub fn watch(&mut self, service: ServiceId, now: Time) {
        let spec = &self.config.services[service];
        let kind = if spec.ready_check.is_some() {
            CheckKind::Ready
        } else {
            CheckKind::Live
        };
        let quiet = spec
            .start_timeout
            .map_or(QUIET_START, |limit| QUIET_START.min(limit / 2));
        let patience = spec
            .start_timeout
            .or((spec.phase == Phase::Command).then_some(DEFAULT_START_TIMEOUT));
        let health = Health::NeverPassed {
            retry: FIRST_RETRY,
            warn_at: Some(now + quiet),
            counts_at: patience
                .filter(|_| kind == CheckKind::Live)
                .map(|it| now + it),
        };
        self.add(CheckId { service, kind }, health, now);
    }

    pub fn on_ready(&mut self, service: ServiceId, now: Time) {
        let kind = CheckKind::Live;
        self.add(
            CheckId { service, kind },
            Health::Passing { failures: 0 },
            now,
        );
    }

    fn add(&mut self, id: CheckId, health: Health, now: Time) {
        let is_tried = self.config.check(id).is_some_and(|it| *it != Check::Notify);
        if is_tried && self.monitors.iter().all(|monitor| monitor.id != id) {
            let state = State::Due(now);
            self.monitors.push(Monitor { id, state, health });
        }
    }

    /// Ends the checks of one service, or of all. Returns those whose process is to be killed.
    pub fn unwatch(&mut self, only: Option<ServiceId>, actions: &mut Actions) -> Vec<CheckId> {
        let mut running = Vec::new();
        self.monitors.retain(|monitor| {
            let ends = only.is_none_or(|id| id == monitor.id.service);
            match monitor.state {
                State::Dialling if ends => actions.push(Action::CancelProbe(monitor.id)),
                State::Running(_) if ends => running.push(monitor.id),
                _ => {}
            }
            !ends
        });
        running
    }

    /// A try that is due waits while `is_clearing` its predecessor's processes.
    pub fn next_wake(&self, is_clearing: &dyn Fn(Unit) -> bool) -> Option<Time> {
        let may_try = self.may_try();
        let timer = |monitor: &Monitor| match monitor.state {
            State::Due(at) => (may_try && !is_clearing(Unit::Check(monitor.id))).then_some(at),
            State::Dialling => None,
            State::Running(deadline) => Some(deadline),
        };
        self.monitors.iter().filter_map(timer).min()
    }

    /// Begins the try that has been due the longest, if any is.
    pub fn advance(&mut self, is_clearing: &dyn Fn(Unit) -> bool, now: Time, out: &mut Actions) {
        let (limit, may_try) = (self.try_time(), self.may_try());
        let due = self
            .monitors
            .iter_mut()
            .filter_map(|monitor| match monitor.state {
                State::Due(at) if may_try && now >= at && !is_clearing(Unit::Check(monitor.id)) => {
                    Some((at, monitor))
                }
                _ => None,
            });
        let Some((_, monitor)) = due.min_by_key(|due| due.0) else {
            return;
        };
        if let Some(Check::Exec(_)) = self.config.check(monitor.id) {
            monitor.state = State::Running(now + limit);
            out.push(Action::Start(Unit::Check(monitor.id).into()));
        } else {
            monitor.state = State::Dialling;
            out.push(Action::Probe(monitor.id, limit));
        }
    }

    /// A try whose process has run out of time.
    pub fn overdue(&self, now: Time) -> Option<(CheckId, CheckResult)> {
        let is_overdue = |it: &&Monitor| matches!(it.state, State::Running(at) if now >= at);
        let id = self.monitors.iter().find(is_overdue)?.id;
        let limit = Limit(Some(self.try_time()));
        Some((id, Err(format!("no answer in {limit}"))))
    }

    fn may_try(&self) -> bool {
        let is_trying = |monitor: &&Monitor| !matches!(monitor.state, State::Due(_));
        self.monitors.iter().filter(is_trying).count() < self.most_tries
    }

    fn try_time(&self) -> Duration {
        self.config.ready_interval.max(LEAST_TRY_TIME)
    }

    /// Takes the first verdict on a try. Returns whether the check passes, when that changes.
    pub fn on_verdict(
        &mut self,
        id: CheckId,
        verdict: CheckResult,
        now: Time,
        actions: &mut Actions,
    ) -> Option<bool> {
        let is_trying = |it: &&mut Monitor| it.id == id && !matches!(it.state, State::Due(_));
        let monitor = self.monitors.iter_mut().find(is_trying)?;
        let interval = self.config.ready_interval;
        monitor.state = State::Due(now + interval);
        let Err(why) = verdict else {
            let before = std::mem::replace(&mut monitor.health, Health::Passing { failures: 0 });
            if matches!(before, Health::Failing) {
                actions.tell(LogEvent::ReadyAgain(id.service));
            }
            return (!matches!(before, Health::Passing { .. })).then_some(true);
        };
        match &mut monitor.health {
            Health::NeverPassed {
                counts_at: Some(at),
                ..
            } if now >= *at => monitor.health = Health::Passing { failures: 1 },
            Health::NeverPassed { retry, warn_at, .. } => {
                monitor.state = State::Due(now + interval.min(*retry));
                *retry = SLOWEST_RETRY.min(*retry * 2);
                if warn_at.take_if(|at| now >= *at).is_some() {
                    actions.tell(LogEvent::NeverPassed(id, why));
                }
            }
            Health::Passing { failures } if *failures + 1 < FAILURES_IN_A_ROW => *failures += 1,
            Health::Passing { .. } => {
                actions.tell(LogEvent::CheckFailed(id, why));
                monitor.health = Health::Failing;
                return Some(false);
            }
            Health::Failing => {}
        }
        None
    }
}

pub fn verdict(status: ExitStatus) -> CheckResult {
    match status.code() {
        0 => Ok(()),
        code => Err(format!("exit code {code}")),
    }
}
