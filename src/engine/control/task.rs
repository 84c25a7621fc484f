//! What an order does to one service, and how that turned out.
//!
//! `engine/mod.rs` defines "keys" and "order".

use crate::config::{Kind, ServiceId, ServiceSpec};
use crate::control::reply::{Failure, PlannedAction, Setback, Subject, Success};
use crate::engine::service::ServiceManager;
use crate::engine::service::obstacle::{self, Obstacle};
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::{Idle, Intent, State};
use crate::engine::service::trial::Trial;
use crate::engine::{Context, LogEvent};
use std::collections::BTreeMap;
use std::rc::Rc;

pub type TaskResult = Result<Success, Failure>;

#[derive(Clone, Debug)]
pub enum Op {
    Stop,
    /// Stops the service, and drops it if it is still to be removed.
    Remove,
    /// Gives the service these keys, and neither starts nor stops it.
    Update(Rc<ServiceSpec>),
    /// Starts the service, unless it runs.
    Start(Launch),
    /// Stops the service, and starts it.
    Restart(Launch),
    /// Becomes whichever of the others gets the service to the new keys, when its turn comes.
    Apply(Launch),
}

/// How a service is started.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The new keys. With `None`, the service keeps its current keys.
    pub spec: Option<Rc<ServiceSpec>>,
    pub needs: Needs,
    /// The task is over only once the start has been seen to work, and not as soon as it is tried.
    pub is_awaited: bool,
    /// An operator has named the service, so it stays up whatever its `autostart`.
    pub is_by_hand: bool,
    pub trial: Trial,
}

/// What becomes of a start if a service of its `after` is down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needs {
    /// The start goes ahead.
    Ignored,
    /// The start fails, and the service stays down.
    Required,
    /// The start fails, but the service starts once the other is up, since nobody wants it down.
    Awaited,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: ServiceId,
    op: Op,
    progress: Progress,
    has_stopped_a_run: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Progress {
    Queued,
    Stopping { was_active: bool },
    Starting,
    Over(TaskResult),
}

/// Works the obstacles out at most once for all the tasks that ask between two changes.
#[derive(Debug, Default)]
pub struct Obstacles {
    revision: Option<u64>,
    by_service: BTreeMap<ServiceId, Obstacle>,
}

impl Obstacles {
    /// Forgets the obstacles if the services have changed. An answer of "no obstacle" is kept until
    /// the next round of the orders, which any change calls for. Tasks that begin together would
    /// otherwise each go through the whole graph.
    pub fn expire(&mut self, set: &ServiceSet) {
        if self.revision != Some(set.revision()) {
            self.revision = None;
        }
    }

    /// The service that `id` could wait for for ever.
    fn lasting(&mut self, id: ServiceId, set: &ServiceSet) -> Option<Subject> {
        if self.find(id).is_some() {
            self.expire(set);
        }
        if self.revision.is_none() {
            self.revision = Some(set.revision());
            self.by_service = obstacle::obstacles(set);
        }
        Some(Subject::of(set.spec(self.find(id)?)?))
    }

    fn find(&self, id: ServiceId) -> Option<ServiceId> {
        let obstacle = self.by_service.get(&id)?;
        if obstacle.is_lasting() { Some(obstacle.service) } else { None }
    }
}

/// What a task works with.
pub struct Tools<'a> {
    pub services: &'a mut ServiceManager,
    pub obstacles: &'a mut Obstacles,
    pub cx: &'a mut Context,
}

impl Task {
    pub fn new(id: ServiceId, op: Op) -> Self {
        Self { id, op, progress: Progress::Queued, has_stopped_a_run: false }
    }

    pub fn result(&self) -> Option<&TaskResult> {
        match &self.progress {
            Progress::Over(result) => Some(result),
            Progress::Queued | Progress::Stopping { .. } | Progress::Starting => None,
        }
    }

    /// Whether the service was running, or following its schedule, when this task stopped it.
    pub fn has_stopped_a_run(&self) -> bool {
        self.has_stopped_a_run
    }

    /// As in start-up, the next phase does not wait for a daemon that is not essential to be ready.
    pub fn lets_next_round_begin(&self, set: &ServiceSet) -> bool {
        match (&self.progress, &self.op) {
            (Progress::Over(_), _) => true,
            (Progress::Starting, Op::Start(launch)) if launch.needs != Needs::Ignored => {
                set.get(self.id).is_some_and(|service| {
                    let spec = service.spec();
                    !spec.is_essential && spec.is_daemon() && service.state().is_up()
                })
            }
            (Progress::Queued | Progress::Stopping { .. } | Progress::Starting, _) => false,
        }
    }

    pub fn fail(&mut self, failure: Failure) {
        if self.result().is_none() {
            self.progress = Progress::Over(Err(failure));
        }
    }

    /// A later order stops the service, so this one must not start it.
    pub fn cancel_start(&mut self) {
        let (Op::Start(launch) | Op::Restart(launch) | Op::Apply(launch)) = &self.op else {
            return;
        };
        match (&self.progress, &launch.spec) {
            (Progress::Queued | Progress::Stopping { .. }, Some(spec)) => {
                self.op = Op::Update(spec.clone());
                self.progress = Progress::Queued;
            }
            (Progress::Starting | Progress::Over(_), _) | (_, None) => {
                self.fail(Failure::Cancelled)
            }
        }
    }

    /// Takes the task as far as it can go now.
    pub fn advance(&mut self, tools: &mut Tools<'_>) {
        if tools.services.set().get(self.id).is_none() {
            self.fail(Failure::Cancelled);
        }
        if self.progress == Progress::Queued {
            self.choose_op(tools.services.set());
            self.progress = self.begin(tools);
        }
        if let Progress::Stopping { was_active } = self.progress
            && tools.services.is_down(self.id)
        {
            self.progress = self.on_down(was_active, tools);
        }
        if self.progress == Progress::Starting
            && let Some(result) = self.result_of_start(tools)
        {
            self.progress = Progress::Over(result);
        }
    }

    fn choose_op(&mut self, set: &ServiceSet) {
        let Op::Apply(launch) = &self.op else {
            return;
        };
        let (Some(service), Some(new)) = (set.get(self.id), &launch.spec) else {
            return;
        };
        self.op = match service.action_for(new) {
            // A scheduled run finishes first.
            PlannedAction::Restart if service.is_scheduled_run() => return,
            PlannedAction::Restart => Op::Restart(launch.clone()),
            PlannedAction::Start | PlannedAction::Add => Op::Start(launch.clone()),
            PlannedAction::Stop | PlannedAction::Remove | PlannedAction::Update => {
                Op::Update(new.clone())
            }
        };
    }

    fn begin(&mut self, tools: &mut Tools<'_>) -> Progress {
        let id = self.id;
        let Some(service) = tools.services.set().get(id) else {
            return Progress::Over(Err(Failure::Cancelled));
        };
        let state = service.state();
        let is_running = state.has_process() && state.is_active();
        match &mut self.op {
            Op::Stop | Op::Remove => {
                let is_down = state.idle().is_some_and(|idle| idle != Idle::Scheduled);
                if !is_down {
                    tools.cx.log(LogEvent::Stopping(id));
                }
                tools.services.stop_by_order(id, tools.cx);
                return Progress::Stopping { was_active: !is_down };
            }
            Op::Apply(_) => return Progress::Queued,
            Op::Update(spec) if service.is_scheduled_run() => {
                if spec.kind != Kind::Scheduled {
                    return Progress::Queued;
                }
                tools.services.configure(id, spec.clone(), tools.cx);
                return Progress::Over(Ok(Success::Updated));
            }
            // An operator's stop is under way, or else the new keys leave the service down.
            Op::Update(_) if state.is_active() && service.intent() != Intent::Stopped => {
                self.has_stopped_a_run = true;
                tools.services.stop_by_order(id, tools.cx);
            }
            Op::Update(_) => {}
            Op::Start(_) if is_running && state.startup().has_missed_deadline => {
                return Progress::Over(Err(Failure::Setback(Setback::MissedStart)));
            }
            Op::Start(_) if is_running => return Progress::Over(Ok(Success::WasRunning)),
            Op::Start(launch) => {
                if launch.needs == Needs::Required
                    && let Some(need) = tools.obstacles.lasting(id, tools.services.set())
                {
                    return Progress::Over(Err(Failure::Needs(need)));
                }
                tools.cx.log(LogEvent::Starting(id));
                tools.services.stop_leftovers(id, tools.cx.now);
            }
            Op::Restart(launch) => {
                self.has_stopped_a_run = state.is_active() || service.follows_schedule();
                if state.is_active() {
                    // The service has run so far, whatever the state of those in its `after`.
                    launch.needs = Needs::Ignored;
                }
                let event =
                    if is_running { LogEvent::Restarting(id) } else { LogEvent::Starting(id) };
                tools.cx.log(event);
                tools.services.stop_by_order(id, tools.cx);
            }
        }
        Progress::Stopping { was_active: state.is_active() }
    }

    fn on_down(&self, was_active: bool, tools: &mut Tools<'_>) -> Progress {
        let id = self.id;
        let success = match &self.op {
            Op::Stop if was_active => Success::Stopped,
            Op::Stop => Success::WasDown,
            Op::Remove => {
                let service = tools.services.set().get(id);
                if service.is_some_and(|service| service.intent() == Intent::Removed) {
                    tools.services.remove(id);
                }
                Success::Removed
            }
            Op::Update(spec) => {
                tools.services.configure(id, spec.clone(), tools.cx);
                Success::Updated
            }
            Op::Start(launch) | Op::Restart(launch) => {
                start(id, launch, was_active, tools);
                return Progress::Starting;
            }
            Op::Apply(_) => return Progress::Queued,
        };
        Progress::Over(Ok(success))
    }

    fn result_of_start(&self, tools: &mut Tools<'_>) -> Option<TaskResult> {
        let (launch, success) = match &self.op {
            Op::Start(launch) => (launch, Success::Started),
            Op::Restart(launch) => (launch, Success::Restarted),
            Op::Stop | Op::Remove | Op::Update(_) | Op::Apply(_) => return None,
        };
        let set = tools.services.set();
        let service = set.get(self.id)?;
        let Some(trial) = service.trial() else {
            return Some(Ok(success));
        };
        if !launch.is_awaited && (service.state().is_up() || trial.setback.is_some()) {
            return Some(Ok(success));
        }
        if let Some(setback) = trial.setback {
            return Some(Err(match &service.history().cannot_run {
                Some(error) => Failure::CannotRun(error.message.clone()),
                None => Failure::Setback(setback),
            }));
        }
        // Until the next reconcile, the graph has the service in its old place.
        if matches!(service.state(), State::Waiting(_)) && !tools.services.needs_reconcile() {
            return Some(Err(Failure::Needs(tools.obstacles.lasting(self.id, set)?)));
        }
        None
    }
}

fn start(id: ServiceId, launch: &Launch, was_active: bool, tools: &mut Tools<'_>) {
    let Tools { services, cx, .. } = tools;
    let Some(service) = services.set().get(id) else {
        return;
    };
    let spec = service.spec();
    let intent = match service.intent() {
        Intent::Started => Intent::Started,
        _ if !launch.is_by_hand => Intent::AsConfigured,
        // Such a service only runs once more, and keeps its intent.
        intent if was_active || service.follows_schedule() => intent,
        Intent::Deferred if spec.is_step() => Intent::Deferred,
        Intent::Removed => Intent::Removed,
        Intent::AsConfigured | Intent::Stopped | Intent::Deferred => Intent::Started,
    };
    services.set_intent(id, intent, cx);
    if let Some(spec) = &launch.spec {
        services.configure(id, spec.clone(), cx);
        if launch.needs == Needs::Ignored {
            services.give_turn(id, cx);
        }
    }
    services.start_by_order(id, launch.needs != Needs::Ignored, launch.trial, cx);
}
