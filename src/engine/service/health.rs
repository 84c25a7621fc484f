//! Ready and live checks: when each runs, and what its results add up to.

use crate::config::{Check, CheckId, CheckKind, DEFAULT_START_TIMEOUT, ServiceId, ServiceSpec};
use crate::engine::timers::Timers;
use crate::engine::{Action, CheckError, CheckResult, Context, LogEvent, Unit};
use crate::types::{ExitStatus, Limit, Time, earliest};
use std::collections::BTreeMap;
use std::time::Duration;

const MIN_RETRY: Duration = Duration::from_millis(5);
const MAX_RETRY: Duration = Duration::from_millis(100);
/// By default one run may take this long, or the interval if that is longer.
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
const DEFAULT_FAILURES: u32 = 3;
/// A check that has never passed is logged after this long, or after half the start timeout.
const WARN_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Checks {
    monitors: BTreeMap<CheckId, Monitor>,
    /// When each check that is not running is due.
    due: Timers<CheckId>,
    /// By when each check that runs as a process must have exited.
    deadlines: Timers<CheckId>,
    running: usize,
    default_interval: Duration,
    max_running: usize,
}

#[derive(Debug)]
struct Monitor {
    needs_process: bool,
    interval: Duration,
    timeout: Duration,
    max_failures: u32,
    last_failure: Option<String>,
    /// The end of what the run that is ending has printed.
    output: Option<String>,
    health: Health,
    /// The last time that it was due.
    could_run: bool,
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
        failures: u32,
    },
    Failing,
}

impl Checks {
    pub fn new(default_interval: Duration, max_running: usize) -> Self {
        let (monitors, due, deadlines) = Default::default();
        Self { monitors, due, deadlines, running: 0, default_interval, max_running }
    }

    /// Why the last run of one of its checks failed.
    pub fn last_failure(&self, service: ServiceId) -> Option<&str> {
        let of = |kind: CheckKind| self.last_failure_of(CheckId { service, kind });
        of(CheckKind::Ready).or(of(CheckKind::Live))
    }

    pub fn last_failure_of(&self, id: CheckId) -> Option<&str> {
        self.monitors.get(&id)?.last_failure.as_deref()
    }

    /// Output of a run that has had its result already is of no use.
    pub fn on_output(&mut self, id: CheckId, text: String) {
        if self.due.get(id).is_none()
            && let Some(monitor) = self.monitors.get_mut(&id)
        {
            monitor.output = Some(text);
        }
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
        let Some(check) = spec
            .check(id.kind)
            .filter(|it| **it != Check::Notify && !self.monitors.contains_key(&id))
        else {
            return;
        };
        let limits = spec.check_limits[id.kind as usize];
        let interval = limits.interval.unwrap_or(self.default_interval);
        let monitor = Monitor {
            needs_process: check.needs_process(),
            interval,
            timeout: limits.timeout.unwrap_or(interval.max(MIN_TIMEOUT)),
            max_failures: limits.failures.unwrap_or(DEFAULT_FAILURES),
            last_failure: None,
            output: None,
            health,
            could_run: true,
        };
        self.monitors.insert(id, monitor);
        self.due.set(id, Some(now));
    }

    /// Ends a service's checks. Returns those that have a process to kill.
    pub fn remove(&mut self, service: ServiceId, cx: &mut Context) -> Vec<CheckId> {
        let mut executing = Vec::new();
        for id in [CheckKind::Ready, CheckKind::Live].map(|kind| CheckId { service, kind }) {
            if let Some(monitor) = self.monitors.remove(&id).filter(|_| self.due.get(id).is_none())
            {
                self.running -= 1;
                if monitor.needs_process {
                    executing.push(id)
                } else {
                    cx.push(Action::CancelProbe(id))
                }
            }
            self.due.set(id, None);
            self.deadlines.set(id, None);
        }
        executing
    }

    /// The check that has been due the longest. One waits while its last run `is_being_killed`.
    fn next_due(&self, is_being_killed: impl Fn(Unit) -> bool) -> Option<(Time, CheckId)> {
        let mut due = self.due.iter().take_while(|_| self.running < self.max_running);
        due.find(|it| !is_being_killed(Unit::Check(it.1)))
    }

    pub fn next_wake(&self, is_being_killed: impl Fn(Unit) -> bool) -> Option<Time> {
        earliest([self.next_due(is_being_killed).map(|it| it.0), self.deadlines.next()])
    }

    /// Runs one check, if any is due.
    pub fn advance(&mut self, is_being_killed: impl Fn(Unit) -> bool, cx: &mut Context) {
        if let Some((_, id)) = self.next_due(is_being_killed).filter(|it| cx.now >= it.0)
            && let Some(monitor) = self.monitors.get(&id)
        {
            self.due.set(id, None);
            self.running += 1;
            if monitor.needs_process {
                self.deadlines.set(id, Some(cx.now + monitor.timeout));
                cx.push(Action::Start(Unit::Check(id).into()));
            } else {
                cx.push(Action::Probe(id, monitor.timeout));
            }
        }
    }

    pub fn overdue(&self, now: Time) -> Option<(CheckId, CheckResult)> {
        let id = self.deadlines.first_due(now)?;
        Some((
            id,
            Err(format!("no answer in {}", Limit(Some(self.monitors.get(&id)?.timeout))).into()),
        ))
    }

    /// Only a run's first result counts. Returns whether the check passes, when that has changed.
    pub fn on_result(
        &mut self,
        id: CheckId,
        result: CheckResult,
        cx: &mut Context,
    ) -> Option<bool> {
        let monitor = self.monitors.get_mut(&id).filter(|_| self.due.get(id).is_none())?;
        self.running -= 1;
        self.deadlines.set(id, None);
        self.due.set(id, Some(cx.now + monitor.interval));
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
        let output = monitor.output.take();
        let Err(CheckError::Failed(mut why)) = result else {
            monitor.last_failure = None;
            let before = std::mem::replace(&mut monitor.health, Health::Passing { failures: 0 });
            if matches!(before, Health::Failing) {
                cx.log(LogEvent::ReadyAgain(id.service));
            }
            return (!matches!(before, Health::Passing { .. })).then_some(true);
        };
        if let Some(output) = output {
            why += &format!(": {output}");
        }
        monitor.last_failure = Some(why.clone());
        if matches!(monitor.health, Health::NeverPassed { counts_from, .. } if cx.is_due(counts_from))
        {
            monitor.health = Health::Passing { failures: 0 };
        }
        match &mut monitor.health {
            Health::NeverPassed { retry, warn_at, .. } => {
                self.due.set(id, Some(cx.now + monitor.interval.min(*retry)));
                *retry = MAX_RETRY.min(*retry * 2);
                if warn_at.take_if(|at| cx.now >= *at).is_some() {
                    cx.log(LogEvent::NeverPassed(id, why));
                }
            }
            Health::Passing { failures } if *failures + 1 < monitor.max_failures => *failures += 1,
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
