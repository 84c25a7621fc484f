//! Services that a reload moves together, and takes back together: one service, or its replicas.
//!
//! `engine/mod.rs` defines "keys".

use super::plan::Change;
use crate::config::{ServiceId, ServiceSpec};
use crate::control::reply::{Failure, PlannedAction, Success};
use crate::engine::control::batch::{Batch, Lane};
use crate::engine::control::task::{Launch, Needs, Op, Task, TaskResult, Tools};
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::Intent;
use crate::engine::service::trial::Trial;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A service that the reload changes.
#[derive(Debug)]
pub struct Member {
    pub change: Change,
    /// The service was running, or following its schedule, when the reload stopped it.
    pub was_up: bool,
    /// The service comes after one that is meant to be down, so waiting is no failure.
    pub may_stay_waiting: bool,
    pub result: Option<TaskResult>,
}

#[derive(Debug)]
pub struct Group {
    pub members: BTreeMap<ServiceId, Member>,
    pub stage: Stage,
}

#[derive(Debug)]
pub enum Stage {
    /// This many members still wait for the services before them.
    Waiting(usize),
    /// The group has been admitted, and a wave is making way for it.
    Preparing,
    Moving(Batch),
    /// The services after the group may go on.
    Passed,
    GoingBack(Batch),
    Failed,
    /// The group comes after a failure, and keeps its old keys.
    Blocked,
}

impl Stage {
    /// Whether the reload may still change the group's services.
    pub fn is_open(&self) -> bool {
        match self {
            Self::Waiting(_) | Self::Preparing | Self::Moving(_) | Self::GoingBack(_) => true,
            Self::Passed | Self::Failed | Self::Blocked => false,
        }
    }

    pub fn is_preparing(&self) -> bool {
        matches!(self, Self::Preparing)
    }

    pub fn is_before_move(&self) -> bool {
        matches!(self, Self::Waiting(_) | Self::Preparing)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::GoingBack(_) | Self::Failed | Self::Blocked)
    }
}

impl Member {
    pub fn new(change: Change) -> Self {
        Self { change, was_up: false, may_stay_waiting: false, result: None }
    }

    pub fn action_now(&self, id: ServiceId, set: &ServiceSet) -> Option<PlannedAction> {
        Some(set.get(id)?.action_for(self.change.new.as_ref()?))
    }

    pub fn has_moved(&self, id: ServiceId, set: &ServiceSet) -> bool {
        match (&self.change.new, set.spec(id)) {
            (Some(new), Some(current)) => Rc::ptr_eq(new, current),
            _ => false,
        }
    }

    /// The keys to go back to. Steps are never undone.
    fn way_back(&self) -> Option<&Rc<ServiceSpec>> {
        let old = self.change.old.as_ref()?;
        let is_retry = self.change.new.as_ref().is_some_and(|new| Rc::ptr_eq(old, new));
        if old.is_step() || is_retry { None } else { Some(old) }
    }

    /// The task that starts the old version again, if the service was up and nobody has stopped it
    /// since.
    pub fn comeback(&self, id: ServiceId, set: &ServiceSet) -> Option<Task> {
        if !self.was_up || set.get(id)?.intent() == Intent::Stopped {
            return None;
        }
        let trial = Trial { is_comeback: true, ..Trial::default() };
        let old = self.change.old.as_ref()?;
        Some(Task::new(id, Op::Start(Launch { trial, ..launch(old) })))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, Some(Err(_)))
    }

    fn record(&mut self, task: &Task) {
        self.was_up |= task.has_stopped_a_run();
        let kept = if self.change.old.is_some() { Success::Updated } else { Success::Added };
        self.result = task.result().map(|result| match result {
            Ok(Success::Started) if self.was_up => Ok(Success::Restarted),
            Ok(Success::Updated) => Ok(kept),
            Err(Failure::Needs(_)) if self.may_stay_waiting => Ok(kept),
            result => result.clone(),
        });
    }
}

/// A start that ignores `after`, since the reload has already waited for those services.
fn launch(spec: &Rc<ServiceSpec>) -> Launch {
    Launch {
        spec: Some(spec.clone()),
        needs: Needs::Ignored,
        is_awaited: true,
        is_by_hand: false,
        trial: Trial::default(),
    }
}

/// The tasks by which a group goes back.
#[derive(Default)]
struct WayBack {
    stops: Vec<Task>,
    /// The tasks for the replicas that are down by then.
    first: Vec<Lane>,
    /// The tasks for the replicas that serve the new version meanwhile.
    rolling: Lane,
}

impl Group {
    /// The member that has failed first, if the failure keeps others from their new version.
    pub fn culprit(&self) -> Option<ServiceId> {
        if !matches!(self.stage, Stage::GoingBack(_) | Stage::Failed) {
            return None;
        }
        let is_cause = |member: &Member| {
            member.has_failed()
                && !matches!(member.result, Some(Err(Failure::OtherReplica | Failure::TakenBack)))
        };
        self.members.iter().find(|(_, member)| is_cause(member)).map(|(&id, _)| id)
    }

    /// Running replicas restart one at a time, so that the others keep serving. The rest follow.
    pub fn begin_move(&mut self, set: &ServiceSet) {
        let mut rolling: Lane = Vec::new();
        let mut others: Vec<Lane> = Vec::new();
        for (&id, member) in &self.members {
            let Some(new) = &member.change.new else {
                continue;
            };
            let needs = if member.may_stay_waiting { Needs::Awaited } else { Needs::Ignored };
            let task = Task::new(id, Op::Apply(Launch { needs, ..launch(new) }));
            if member.action_now(id, set) == Some(PlannedAction::Restart) {
                rolling.push(task);
            } else {
                others.push(vec![task]);
            }
        }
        let mut batch = Batch::halting_at_failure();
        batch.add_round(vec![rolling]);
        batch.add_round(others);
        self.stage = Stage::Moving(batch);
    }

    /// Returns whether the group has passed just now.
    pub fn advance(&mut self, tools: &mut Tools<'_>) -> bool {
        if let Stage::Moving(batch) = &mut self.stage {
            batch.advance(tools);
            if !batch.is_over() {
                return false;
            }
            for task in batch.tasks() {
                if let Some(member) = self.members.get_mut(&task.id) {
                    member.record(task);
                }
            }
            if self.members.values().all(|member| member.change.is_optional || !member.has_failed())
            {
                self.accept(tools);
                return true;
            }
            self.go_back(tools.services.set());
        }
        if let Stage::GoingBack(batch) = &mut self.stage {
            batch.advance(tools);
            if batch.is_over() {
                self.on_gone_back(tools);
            }
        }
        false
    }

    fn accept(&mut self, tools: &mut Tools<'_>) {
        for &id in self.members.keys() {
            if intent(id, tools.services.set()) == Some(Intent::Deferred) {
                tools.services.set_intent(id, Intent::AsConfigured, tools.cx);
            }
        }
        self.stage = Stage::Passed;
    }

    /// Fails before any of the group's services has been given its new keys.
    pub fn fail(&mut self, failures: &BTreeMap<ServiceId, Failure>, set: &ServiceSet) {
        for (id, member) in &mut self.members {
            member.result = Some(Err(failures.get(id).cloned().unwrap_or(Failure::OtherReplica)));
        }
        if self.members.values().all(|member| member.change.is_optional) {
            // With nothing to do, the group passes at its next advance.
            self.stage = Stage::Moving(Batch::default());
        } else {
            self.go_back(set);
        }
    }

    pub fn block(&mut self, failure: Failure) {
        for member in self.members.values_mut() {
            member.result = Some(Err(failure.clone()));
        }
        self.stage = Stage::Blocked;
    }

    /// If the old version does not come up either, the replicas that serve the new one keep
    /// running.
    fn go_back(&mut self, set: &ServiceSet) {
        let can_roll =
            !self.members.values().any(|member| member.change.holds_port_of(&member.change));
        let mut way_back = WayBack::default();
        for (&id, member) in &mut self.members {
            let is_taken_back = way_back.add(id, member, can_roll, set);
            if is_taken_back && !member.has_failed() {
                member.result = Some(Err(Failure::TakenBack));
            }
        }
        let mut batch = Batch::halting_at_failure();
        batch.add_stops(way_back.stops, set.graph());
        batch.add_round(way_back.first);
        batch.add_round(vec![way_back.rolling]);
        self.stage = Stage::GoingBack(batch);
    }

    /// A service that is left down counts as failed, and the next reload tries it again.
    fn on_gone_back(&mut self, tools: &mut Tools<'_>) {
        for (&id, member) in &self.members {
            let set = tools.services.set();
            let is_left_new = member.way_back().is_none() && member.has_moved(id, set);
            if is_left_new
                && member.has_failed()
                && intent(id, set) == Some(Intent::AsConfigured)
                && !set.is_ready(id)
                && (!member.was_up || set.spec(id).is_some_and(|spec| spec.is_step()))
            {
                tools.services.set_intent(id, Intent::Deferred, tools.cx);
            }
            tools.services.give_up(id, tools.cx);
        }
        self.stage = Stage::Failed;
    }
}

impl WayBack {
    /// Returns whether the member has to be taken back.
    fn add(&mut self, id: ServiceId, member: &Member, can_roll: bool, set: &ServiceSet) -> bool {
        let is_active = set.state(id).is_active();
        if !member.has_moved(id, set) {
            // The service may have been stopped to make way.
            match member.comeback(id, set) {
                Some(start) if !is_active => self.first.push(vec![start]),
                Some(_) | None => {}
            }
            return false;
        }

        let Some(old) = member.way_back() else {
            if member.was_up {
                return false;
            }
            // A daemon could hold the port of a service that comes back. A step follows its restart
            // rule.
            let is_stopped = is_active && set.spec(id).is_some_and(|spec| spec.is_daemon());
            if is_stopped {
                self.stops.push(Task::new(id, Op::Stop));
            }
            return is_stopped;
        };

        match member.comeback(id, set) {
            Some(_) if can_roll && is_active && !member.has_failed() => {
                self.rolling.push(Task::new(id, Op::Restart(launch(old))));
            }
            Some(start) => {
                self.stops.push(Task::new(id, Op::Stop));
                self.first.push(vec![start]);
            }
            None => {
                if member.result != Some(Ok(Success::Updated)) {
                    self.stops.push(Task::new(id, Op::Stop));
                }
                self.first.push(vec![Task::new(id, Op::Update(old.clone()))]);
            }
        }
        true
    }
}

fn intent(id: ServiceId, set: &ServiceSet) -> Option<Intent> {
    Some(set.get(id)?.intent())
}
