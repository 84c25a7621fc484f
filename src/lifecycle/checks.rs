//! Ready checks, repeated: quickly until they first pass, then at the interval.

use super::action::{Action, Actions};
use super::event::{Owner, Time, Verdict};
use super::note::Note;
use crate::plan::{Check, Plan, ServiceId};
use crate::process::Status;
use crate::text::Limit;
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
    plan: &'p Plan,
    monitors: Vec<Monitor>,
    most_tries: usize,
}

#[derive(Debug)]
struct Monitor {
    id: ServiceId,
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
    },
    Passing {
        failures: u8,
    },
    Failing,
}

impl<'p> Checks<'p> {
    pub fn new(plan: &'p Plan, most_tries: usize) -> Self {
        let monitors = Vec::new();
        Self {
            plan,
            monitors,
            most_tries,
        }
    }

    pub fn watch(&mut self, id: ServiceId, now: Time) {
        let service = &self.plan.services[id];
        let half_the_timeout = service.start_timeout.map(|limit| limit / 2);
        let quiet = half_the_timeout.unwrap_or(QUIET_START).min(QUIET_START);
        let health = Health::NeverPassed {
            retry: FIRST_RETRY,
            warn_at: Some(now + quiet),
        };
        let state = State::Due(now);
        if service
            .ready_check
            .as_ref()
            .is_some_and(|it| *it != Check::Notify)
        {
            self.monitors.push(Monitor { id, state, health });
        }
    }

    /// Ends the checks of one service, or of all. Returns those whose process is to be killed.
    pub fn unwatch(&mut self, only: Option<ServiceId>, actions: &mut Actions) -> Vec<Owner> {
        let mut running = Vec::new();
        self.monitors.retain(|monitor| {
            let ends = only.is_none_or(|id| id == monitor.id);
            match monitor.state {
                State::Dialling if ends => actions.push(Action::HangUp(monitor.id)),
                State::Running(_) if ends => running.push(Owner::Check(monitor.id)),
                _ => {}
            }
            !ends
        });
        running
    }

    /// A try that is due waits while `is_clearing` its predecessor's processes.
    pub fn next_wake(&self, is_clearing: &dyn Fn(Owner) -> bool) -> Option<Time> {
        let may_try = self.may_try();
        let timer = |monitor: &Monitor| match monitor.state {
            State::Due(at) => (may_try && !is_clearing(Owner::Check(monitor.id))).then_some(at),
            State::Dialling => None,
            State::Running(deadline) => Some(deadline),
        };
        self.monitors.iter().filter_map(timer).min()
    }

    /// Begins one try, if one is due.
    pub fn advance(&mut self, is_clearing: &dyn Fn(Owner) -> bool, now: Time, out: &mut Actions) {
        let (limit, may_try) = (self.try_time(), self.may_try());
        let is_due = |monitor: &&mut Monitor| {
            matches!(monitor.state, State::Due(at) if now >= at)
                && !is_clearing(Owner::Check(monitor.id))
        };
        let Some(monitor) = self.monitors.iter_mut().find(is_due).filter(|_| may_try) else {
            return;
        };
        if let Some(Check::Exec(_)) = self.plan.services[monitor.id].ready_check {
            monitor.state = State::Running(now + limit);
            out.push(Action::Start(Owner::Check(monitor.id).into()));
        } else {
            monitor.state = State::Dialling;
            out.push(Action::Dial(monitor.id, limit));
        }
    }

    /// A try whose process has run out of time.
    pub fn overdue(&self, now: Time) -> Option<(ServiceId, Verdict)> {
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
        self.plan.ready_interval.max(LEAST_TRY_TIME)
    }

    /// Takes the first verdict on a try. Returns the service's health when that changes.
    pub fn on_verdict(
        &mut self,
        id: ServiceId,
        verdict: Verdict,
        now: Time,
        actions: &mut Actions,
    ) -> Option<bool> {
        let is_trying = |it: &&mut Monitor| it.id == id && !matches!(it.state, State::Due(_));
        let monitor = self.monitors.iter_mut().find(is_trying)?;
        let interval = self.plan.ready_interval;
        monitor.state = State::Due(now + interval);
        let Err(why) = verdict else {
            let before = std::mem::replace(&mut monitor.health, Health::Passing { failures: 0 });
            if matches!(before, Health::Failing) {
                actions.tell(Note::ReadyAgain(id));
            }
            return (!matches!(before, Health::Passing { .. })).then_some(true);
        };
        match &mut monitor.health {
            Health::NeverPassed { retry, warn_at } => {
                monitor.state = State::Due(now + interval.min(*retry));
                *retry = SLOWEST_RETRY.min(*retry * 2);
                if warn_at.take_if(|at| now >= *at).is_some() {
                    actions.tell(Note::NotReadyYet(id, why));
                }
            }
            Health::Passing { failures } if *failures + 1 < FAILURES_IN_A_ROW => *failures += 1,
            Health::Passing { .. } => {
                actions.tell(Note::NoLongerReady(id, why));
                monitor.health = Health::Failing;
                return Some(false);
            }
            Health::Failing => {}
        }
        None
    }
}

pub fn verdict(status: Status) -> Verdict {
    match status.code() {
        0 => Ok(()),
        code => Err(format!("exit code {code}")),
    }
}
