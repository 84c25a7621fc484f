//! What an order does to one service, and how that turned out.

use super::reply::{Done, Failure};
use crate::config::{Kind, ServiceId, ServiceSpec};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::{Desired, Service, State};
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
        Self { id, op, spec, success, round: 0, follows: None, progress: Progress::Waiting }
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

    pub fn begin(&mut self, services: &mut ServiceManager, cx: &mut Context) {
        let (id, set) = (self.id, services.set());
        let Some(service) = set.get(id) else {
            return self.fail(Failure::Cancelled);
        };
        let is_wanted = service.desired() == Desired::Up && service.state() != State::Done;
        let is_running = is_wanted && service.state().has_process();
        let is_down = !is_wanted && !service.state().has_process() && set.next_run(id).is_none();
        let need = set
            .unmet_needs(id)
            .find(|&it| set.state(it) == State::Down)
            .and_then(|it| set.spec(it).cloned());
        self.progress = Progress::Begun;
        match self.op {
            Op::Start if is_running => self.progress = Progress::Over(Some(Done::WasRunning)),
            Op::Start | Op::Restart => match need.filter(|_| !is_running) {
                Some(need) => self.fail(Failure::Needs(need)),
                None => {
                    cx.log(if is_running {
                        LogEvent::Restarting(id)
                    } else {
                        LogEvent::Starting(id)
                    });
                    return services.start_anew(id, self.spec.clone(), cx);
                }
            },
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
            (Op::Start | Op::Restart, Some(trial)) => {
                let mut needs = set.unmet_needs(id).filter(|_| service.state() == State::Waiting);
                let need = needs
                    .find(|&it| set.state(it) == State::Down)
                    .and_then(|it| set.spec(it).cloned());
                let failure = trial.setback.map(Failure::Setback).or(need.map(Failure::Needs));
                return failure.map(|it| self.fail(it)).is_some();
            }
            _ => {}
        }
        self.progress = Progress::Over(self.success.clone());
        true
    }
}
