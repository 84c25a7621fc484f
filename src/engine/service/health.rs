//! Ready and live checks: when each runs, and what its results add up to.

use crate::config::{Check, CheckId, CheckKind, DEFAULT_START_TIMEOUT, ServiceId, ServiceSpec};
use crate::engine::{Action, CheckError, CheckResult, Context, LogEvent, Unit};
use crate::types::{ExitStatus, Limit, Time};
use std::collections::BTreeMap;
use std::time::Duration;

const MIN_RETRY: Duration = Duration::from_millis(5);
const MAX_RETRY: Duration = Duration::from_millis(100);
/// One run may take this long, or the interval if that is longer.
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_FAILURES: u8 = 3;
/// A check that has never passed is logged after this long, or after half the start timeout.
const WARN_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Checks {
    monitors: BTreeMap<CheckId, Monitor>,
    interval: Duration,
    max_running: usize,
}

#[derive(Debug)]
struct Monitor {
    is_exec: bool,
    state: State,
    health: Health,
    /// The last time that it was due.
    could_run: bool,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Due(Time),
    Probing,
    /// With the time by which the process must have exited.
    Executing(Time),
}

#[derive(Debug)]
enum Health {
    NeverPassed {
        retry: Duration,
        warn_at: Option<Time>,
        /// For a live check: from then on its failures count, as a slow start no longer explains them.
        counts_from: Option<Time>,
    },
    Passing {
        failures: u8,
    },
    Failing,
}

impl Checks {
    pub fn new(interval: Duration, max_running: usize) -> Self {
        Self { monitors: BTreeMap::new(), interval, max_running }
    }

    /// If the service has a ready check, its live check waits until that has passed.
    pub fn on_started(&mut self, service: ServiceId, spec: &ServiceSpec, now: Time) {
        let has_ready_check = spec.ready_check.is_some();
        let warn_after = spec.start_timeout.map_or(WARN_AFTER, |limit| WARN_AFTER.min(limit / 2));
        let start_timeout =
            spec.start_timeout.or(spec.is_command().then_some(DEFAULT_START_TIMEOUT));
        let health = Health::NeverPassed {
            retry: MIN_RETRY,
            warn_at: Some(now + warn_after),
            counts_from: start_timeout.filter(|_| !has_ready_check).map(|it| now + it),
        };
        let kind = if has_ready_check { CheckKind::Ready } else { CheckKind::Live };
        self.add(CheckId { service, kind }, spec, health, now);
    }

    pub fn on_ready(&mut self, service: ServiceId, spec: &ServiceSpec, now: Time) {
        let (kind, health) = (CheckKind::Live, Health::Passing { failures: 0 });
        self.add(CheckId { service, kind }, spec, health, now);
    }

    fn add(&mut self, id: CheckId, spec: &ServiceSpec, health: Health, now: Time) {
        if let Some(check) = spec.check(id.kind).filter(|it| **it != Check::Notify) {
            let (is_exec, state) = (matches!(check, Check::Exec(_)), State::Due(now));
            self.monitors.entry(id).or_insert(Monitor { is_exec, state, health, could_run: true });
        }
    }

    /// Ends a service's checks. Returns those that have a process to kill.
    pub fn remove(&mut self, service: ServiceId, cx: &mut Context) -> Vec<CheckId> {
        let mut executing = Vec::new();
        for id in [CheckKind::Ready, CheckKind::Live].map(|kind| CheckId { service, kind }) {
            match self.monitors.remove(&id).map(|it| it.state) {
                Some(State::Probing) => cx.push(Action::CancelProbe(id)),
                Some(State::Executing(_)) => executing.push(id),
                Some(State::Due(_)) | None => {}
            }
        }
        executing
    }

    /// The check that has been due the longest. One waits while its last run `is_being_killed`.
    fn next_due(&self, is_being_killed: impl Fn(Unit) -> bool) -> Option<(Time, CheckId)> {
        let running = self.monitors.values().filter(|it| !matches!(it.state, State::Due(_)));
        let due = self.monitors.iter().filter_map(|(&id, it)| match it.state {
            State::Due(at) if !is_being_killed(Unit::Check(id)) => Some((at, id)),
            _ => None,
        });
        due.min().filter(|_| running.count() < self.max_running)
    }

    /// The `exec:` check that runs out of time first.
    fn next_deadline(&self) -> Option<(Time, CheckId)> {
        let deadlines = self.monitors.iter().filter_map(|(&id, it)| match it.state {
            State::Executing(deadline) => Some((deadline, id)),
            _ => None,
        });
        deadlines.min()
    }

    pub fn next_wake(&self, is_being_killed: impl Fn(Unit) -> bool) -> Option<Time> {
        let timers = self.next_due(is_being_killed).into_iter();
        timers.chain(self.next_deadline()).min().map(|it| it.0)
    }

    /// Runs one check, if any is due.
    pub fn advance(&mut self, is_being_killed: impl Fn(Unit) -> bool, cx: &mut Context) {
        let (due, timeout) = (self.next_due(is_being_killed), self.timeout());
        if let Some((_, id)) = due.filter(|it| cx.now >= it.0)
            && let Some(monitor) = self.monitors.get_mut(&id)
        {
            if monitor.is_exec {
                monitor.state = State::Executing(cx.now + timeout);
                cx.push(Action::Start(Unit::Check(id).into()));
            } else {
                monitor.state = State::Probing;
                cx.push(Action::Probe(id, timeout));
            }
        }
    }

    pub fn overdue(&self, now: Time) -> Option<(CheckId, CheckResult)> {
        let (_, id) = self.next_deadline().filter(|it| now >= it.0)?;
        Some((id, Err(format!("no answer in {}", Limit(Some(self.timeout()))).into())))
    }

    fn timeout(&self) -> Duration {
        self.interval.max(MIN_TIMEOUT)
    }

    /// Only a run's first result counts. Returns whether the check passes, when that has changed.
    pub fn on_result(
        &mut self,
        id: CheckId,
        result: CheckResult,
        cx: &mut Context,
    ) -> Option<bool> {
        let monitor = self.monitors.get_mut(&id).filter(|it| !matches!(it.state, State::Due(_)))?;
        monitor.state = State::Due(cx.now + self.interval);
        let could_run = std::mem::replace(
            &mut monitor.could_run,
            !matches!(result, Err(CheckError::NotRun(_))),
        );
        if let Err(CheckError::NotRun(why)) = result {
            if could_run {
                cx.log(LogEvent::CheckNotRun(id, why));
            }
            return None;
        }
        let Err(CheckError::Failed(why)) = result else {
            let before = std::mem::replace(&mut monitor.health, Health::Passing { failures: 0 });
            if matches!(before, Health::Failing) {
                cx.log(LogEvent::ReadyAgain(id.service));
            }
            return (!matches!(before, Health::Passing { .. })).then_some(true);
        };
        match &mut monitor.health {
            Health::NeverPassed { counts_from, .. } if cx.is_due(*counts_from) => {
                monitor.health = Health::Passing { failures: 1 };
            }
            Health::NeverPassed { retry, warn_at, .. } => {
                monitor.state = State::Due(cx.now + self.interval.min(*retry));
                *retry = MAX_RETRY.min(*retry * 2);
                if warn_at.take_if(|at| cx.now >= *at).is_some() {
                    cx.log(LogEvent::NeverPassed(id, why));
                }
            }
            Health::Passing { failures } if *failures + 1 < MAX_FAILURES => *failures += 1,
            Health::Passing { .. } => {
                cx.log(LogEvent::CheckFailed(id, why));
                monitor.health = Health::Failing;
                return Some(false);
            }
            Health::Failing => {}
        }
        None
    }
}

pub fn result_of_exit(status: ExitStatus) -> CheckResult {
    match status.code() {
        0 => Ok(()),
        code => Err(format!("exit code {code}").into()),
    }
}
