//! What an order does to one service, and how that turned out.

use super::reply::{Done, Failure};
use crate::config::{Kind, ServiceId, ServiceSpec};
use crate::engine::service::ServiceManager;
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::{Desired, Service, State};
use crate::engine::service::trial::Setback;
use crate::engine::{Context, LogEvent};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Start,
    Stop,
    Restart,
    Remove,
    /// Nothing is started or stopped.
    Keep,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: ServiceId,
    pub op: Op,
    /// The service has this spec afterwards.
    pub spec: Rc<ServiceSpec>,
    /// What to report if all goes well. With none, a later task of the order reports.
    pub success: Option<Done>,
    /// It begins once the tasks of all earlier rounds allow.
    pub round: usize,
    /// The index of the task for the replica before it.
    pub follows: Option<usize>,
    /// If what it needs is down, it starts once that is up, since no operator chose to have it down.
    pub may_wait: bool,
    /// A start is over only once it has been seen to work, and not as soon as it has been tried.
    pub is_awaited: bool,
    progress: Progress,
}

#[derive(Clone, Debug, PartialEq)]
enum Progress {
    Waiting,
    Begun,
    Over(Option<Done>),
}

impl Task {
    pub fn new(id: ServiceId, op: Op, spec: Rc<ServiceSpec>) -> Self {
        let success = Some(match op {
            Op::Start => Done::Started,
            Op::Stop => Done::Stopped,
            Op::Restart => Done::Restarted,
            Op::Remove => Done::Removed,
            Op::Keep => Done::Updated,
        });
        Self {
            id,
            op,
            spec,
            success,
            round: 0,
            follows: None,
            may_wait: op == Op::Restart,
            is_awaited: true,
            progress: Progress::Waiting,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.progress != Progress::Waiting
    }

    pub fn is_over(&self) -> bool {
        matches!(self.progress, Progress::Over(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Over(Some(Done::Failed(_))))
    }

    pub fn result(&self) -> Option<(Rc<ServiceSpec>, Done)> {
        match &self.progress {
            Progress::Over(Some(done)) => Some((self.spec.clone(), done.clone())),
            _ => None,
        }
    }

    /// As at start-up, nothing waits for a daemon that is not essential to be ready.
    pub fn lets_next_round_begin(&self, services: &ServiceManager) -> bool {
        let is_started = |it: &Service| {
            !it.spec().is_essential
                && it.spec().kind == Kind::Daemon
                && it.state() == State::Running
        };
        self.is_over()
            || (self.has_begun()
                && self.op == Op::Start
                && services.set().get(self.id).is_some_and(is_started))
    }

    pub fn fail(&mut self, failure: Failure) {
        if !self.is_over() {
            self.progress = Progress::Over(Some(Done::Failed(failure)));
        }
    }

    /// A later order stops the service, so this one must not start it.
    pub fn cancel_start(&mut self) {
        match (self.op, &self.progress) {
            (Op::Start | Op::Restart, Progress::Waiting) => {
                (self.op, self.success) = (Op::Keep, Some(Done::Failed(Failure::Cancelled)));
            }
            (Op::Start | Op::Restart, _) => self.fail(Failure::Cancelled),
            _ => {}
        }
    }

    /// A service that must come first, and is not on its way up.
    fn missing_need(&self, set: &ServiceSet, is_running: bool) -> Option<Rc<ServiceSpec>> {
        let has_new_keys = set.spec(self.id) != Some(&self.spec);
        let is_missing = |it: &&Service| {
            let is_down = it.state() == State::Down && !it.lets_dependents_start();
            (is_down && (has_new_keys || !is_running))
                || (has_new_keys && is_running && it.is_unfinished_step())
        };
        let named = if has_new_keys {
            self.spec.after.iter().flat_map(|it| set.named(it)).collect()
        } else {
            set.graph().needs(self.id).to_vec()
        };
        let failed_steps = set.iter().take_while(|_| has_new_keys).map(|it| it.1).filter(|it| {
            it.spec().phase < self.spec.phase && it.is_unfinished_step() && it.has_failed_trial()
        });
        let mut needs = named.into_iter().filter_map(|it| set.get(it)).chain(failed_steps);
        needs.find(is_missing).map(|it| it.spec().clone())
    }

    pub fn begin(&mut self, services: &mut ServiceManager, cx: &mut Context) {
        let (id, set) = (self.id, services.set());
        let Some(service) = set.get(id) else {
            return self.fail(Failure::Cancelled);
        };
        let is_wanted = service.desired() == Desired::Up && service.state() != State::Done;
        let is_running = is_wanted && service.state().has_process();
        let is_down = !is_wanted && !service.state().has_process() && set.next_run(id).is_none();
        let (need, is_unready) = (self.missing_need(set, is_running), service.has_missed_start());
        self.progress = Progress::Begun;
        match self.op {
            Op::Start if is_running && is_unready => {
                self.fail(Failure::Setback(Setback::MissedStart))
            }
            Op::Start if is_running => self.progress = Progress::Over(Some(Done::WasRunning)),
            Op::Start | Op::Restart => {
                if let Some(need) = need {
                    self.fail(Failure::Needs(need));
                    // One that runs keeps its old keys, so that the next reload tries again.
                    if is_running || !self.may_wait {
                        return;
                    }
                }
                cx.log(if is_running { LogEvent::Restarting(id) } else { LogEvent::Starting(id) });
                return services.start_anew(id, self.spec.clone(), cx);
            }
            Op::Stop | Op::Remove => {
                if is_down && self.success == Some(Done::Stopped) {
                    self.success = Some(Done::WasDown);
                } else if !is_down {
                    cx.log(LogEvent::Stopping(id));
                }
                return services.stop_by_order(id, cx);
            }
            Op::Keep => {}
        }
        services.set_spec(id, self.spec.clone());
    }

    /// Returns whether it has come to its end just now.
    pub fn poll(&mut self, services: &mut ServiceManager) -> bool {
        let (id, set) = (self.id, services.set());
        let Some(service) = set.get(id).filter(|_| self.progress == Progress::Begun) else {
            let was_removed = self.progress == Progress::Begun;
            was_removed.then(|| self.fail(Failure::Cancelled));
            return was_removed;
        };
        match (self.op, service.trial()) {
            (Op::Stop | Op::Remove, _)
                if service.state().has_process() || services.stops.is_stopping(id) =>
            {
                return false;
            }
            (Op::Remove, _) => services.remove(id),
            (Op::Start, Some(_))
                if !self.is_awaited
                    && (service.state() == State::Running || service.has_failed_trial()) => {}
            (Op::Start | Op::Restart, Some(trial)) => {
                let mut needs = set.unmet_needs(id).filter(|_| service.state() == State::Waiting);
                let need = needs
                    .find(|&it| set.state(it) == State::Down)
                    .and_then(|it| set.spec(it).cloned());
                let cause = service.cannot_run().map(|it| Failure::CannotRun(it.into()));
                let failure = trial
                    .setback
                    .map(|it| cause.unwrap_or(Failure::Setback(it)))
                    .or(need.map(Failure::Needs));
                return failure.map(|it| self.fail(it)).is_some();
            }
            _ => {}
        }
        self.progress = Progress::Over(self.success.clone());
        true
    }
}
