//! Ready and live checks: when each runs, and what its results add up to.

use crate::config::{Check, CheckId, CheckKind, DEFAULT_START_TIMEOUT, ServiceId, ServiceSpec};
use crate::engine::timers::{Timer, Timers};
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
    /// The last output of the current run.
    output: Option<String>,
    health: Health,
    /// Whether the check could be run the last time that it was due.
    could_run: bool,
}

#[derive(Debug)]
enum Health {
    NeverPassed {
        retry: Duration,
        warn_at: Option<Time>,
        /// For a live check: from then on its failures count, as a slow start no longer explains
        /// them.
        counts_from: Option<Time>,
    },
    Passing {
        failures: u32,
    },
    Failing,
}

/// A run of a check that has taken too long, and the failure that stands for its result.
pub struct Overdue {
    pub id: CheckId,
    pub error: CheckError,
}

impl Checks {
    pub fn new(default_interval: Duration, max_running: usize) -> Self {
        Self {
            monitors: BTreeMap::new(),
            due: Timers::default(),
            deadlines: Timers::default(),
            running: 0,
            default_interval,
            max_running,
        }
    }

    /// Why the last run of one of the service's checks failed.
    pub fn last_failure(&self, service: ServiceId) -> Option<&str> {
        let of = |kind: CheckKind| self.last_failure_of(CheckId { service, kind });
        of(CheckKind::Ready).or(of(CheckKind::Live))
    }

    pub fn last_failure_of(&self, id: CheckId) -> Option<&str> {
        self.monitors.get(&id)?.last_failure.as_deref()
    }

    /// Keeps the output of a run that is under way. Output that follows the result is dropped.
    pub fn on_output(&mut self, id: CheckId, text: String) {
        if let Some(monitor) = self.running_monitor(id) {
            monitor.output = Some(text);
        }
    }

    /// The check's monitor, if a run is under way, which is whenever the check has no due time.
    fn running_monitor(&mut self, id: CheckId) -> Option<&mut Monitor> {
        if self.due.get(id).is_some() { None } else { self.monitors.get_mut(&id) }
    }

    /// Begins the service's checks. Its live check waits until any ready check has passed.
    pub fn on_started(&mut self, service: ServiceId, spec: &ServiceSpec, now: Time) {
        let has_ready_check = spec.ready_check.is_some();
        let warn_after = spec.start_timeout.map_or(WARN_AFTER, |limit| WARN_AFTER.min(limit / 2));
        let counts_from = match spec.start_timeout {
            _ if has_ready_check => None,
            Some(timeout) => Some(now + timeout),
            None if spec.is_command() => Some(now + DEFAULT_START_TIMEOUT),
            None => None,
        };
        let health =
            Health::NeverPassed { retry: MIN_RETRY, warn_at: Some(now + warn_after), counts_from };
        let kind = if has_ready_check { CheckKind::Ready } else { CheckKind::Live };
        self.add(CheckId { service, kind }, spec, health, now);
    }

    pub fn on_ready(&mut self, service: ServiceId, spec: &ServiceSpec, now: Time) {
        let id = CheckId { service, kind: CheckKind::Live };
        self.add(id, spec, Health::Passing { failures: 0 }, now);
    }

    fn add(&mut self, id: CheckId, spec: &ServiceSpec, health: Health, now: Time) {
        let Some(check) = spec.check(id.kind) else {
            return;
        };
        if *check == Check::Notify || self.monitors.contains_key(&id) {
            return;
        }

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
        for kind in [CheckKind::Ready, CheckKind::Live] {
            let id = CheckId { service, kind };
            if let Some(monitor) = self.running_monitor(id) {
                if monitor.needs_process {
                    executing.push(id);
                } else {
                    cx.push(Action::CancelProbe(id));
                }
                self.running -= 1;
            }
            self.monitors.remove(&id);
            self.due.set(id, None);
            self.deadlines.set(id, None);
        }
        executing
    }

    /// The check that has been due the longest. A check waits while its last run `is_being_killed`.
    fn next_due(&self, is_being_killed: impl Fn(Unit) -> bool) -> Option<Timer<CheckId>> {
        if self.running >= self.max_running {
            return None;
        }
        self.due.iter().find(|timer| !is_being_killed(Unit::Check(timer.key)))
    }

    pub fn next_wake(&self, is_being_killed: impl Fn(Unit) -> bool) -> Option<Time> {
        earliest([self.next_due(is_being_killed).map(|timer| timer.at), self.deadlines.next()])
    }

    /// Runs one check, if any is due.
    pub fn advance(&mut self, is_being_killed: impl Fn(Unit) -> bool, cx: &mut Context) {
        let Some(Timer { at, key: id }) = self.next_due(is_being_killed) else {
            return;
        };
        if cx.now < at {
            return;
        }
        let Some(monitor) = self.monitors.get(&id) else {
            return;
        };

        self.due.set(id, None);
        self.running += 1;
        if monitor.needs_process {
            self.deadlines.set(id, Some(cx.now + monitor.timeout));
            cx.push(Action::Start(Unit::Check(id).into()));
        } else {
            cx.push(Action::Probe(id, monitor.timeout));
        }
    }

    pub fn overdue(&self, now: Time) -> Option<Overdue> {
        let id = self.deadlines.first_due(now)?;
        let timeout = Limit(Some(self.monitors.get(&id)?.timeout));
        Some(Overdue { id, error: CheckError::Failed(format!("no answer in {timeout}")) })
    }

    /// Only a run's first result counts. Returns whether the check passes, when that has changed.
    pub fn on_result(
        &mut self,
        id: CheckId,
        result: CheckResult,
        cx: &mut Context,
    ) -> Option<bool> {
        let interval = self.running_monitor(id)?.interval;
        self.running -= 1;
        self.deadlines.set(id, None);
        self.due.set(id, Some(cx.now + interval));

        match result {
            Ok(()) => self.on_pass(id, cx),
            Err(CheckError::Failed(why)) => self.on_failure(id, why, cx),
            Err(CheckError::NotRun(why)) => {
                let monitor = self.monitors.get_mut(&id)?;
                if monitor.could_run {
                    cx.log(LogEvent::CheckNotRun(id, why));
                }
                monitor.could_run = false;
                None
            }
        }
    }

    /// Returns `Some(true)` if the check was not passing before.
    fn on_pass(&mut self, id: CheckId, cx: &mut Context) -> Option<bool> {
        let monitor = self.monitors.get_mut(&id)?;
        monitor.could_run = true;
        monitor.output = None;
        monitor.last_failure = None;

        let before = std::mem::replace(&mut monitor.health, Health::Passing { failures: 0 });
        match before {
            Health::NeverPassed { .. } => Some(true),
            Health::Passing { .. } => None,
            Health::Failing => {
                cx.log(LogEvent::ReadyAgain(id.service));
                Some(true)
            }
        }
    }

    /// Returns `Some(false)` if this failure is the one too many.
    fn on_failure(&mut self, id: CheckId, mut why: String, cx: &mut Context) -> Option<bool> {
        let monitor = self.monitors.get_mut(&id)?;
        monitor.could_run = true;
        if let Some(output) = monitor.output.take() {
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
                if cx.is_due(*warn_at) {
                    *warn_at = None;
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
