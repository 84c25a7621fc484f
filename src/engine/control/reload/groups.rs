//! All the groups of a reload: which group is next, and which ones a failure blocks.

use super::group::{Group, Member, Stage};
use super::plan::Change;
use crate::config::{Graph, ServiceId};
use crate::control::reply::{Failure, PlannedAction, Subject};
use crate::engine::control::task::Tools;
use crate::engine::service::obstacle::{self, Outlook};
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::State;
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Debug)]
pub struct Groups {
    /// The groups, by rising rank.
    all: Vec<Group>,
    index_of: HashMap<ServiceId, usize>,
    /// The services that let nothing after them go on, and the reason that the later ones are
    /// given.
    barring: BTreeMap<ServiceId, Bar>,
    has_new_bars: bool,
}

#[derive(Clone, Copy, Debug)]
enum Bar {
    /// This service has failed in the reload.
    Failure(ServiceId),
    UnfinishedStep(ServiceId),
}

impl Groups {
    pub fn new(members: BTreeMap<ServiceId, Member>, graph: &Graph) -> Self {
        let mut by_key: BTreeMap<_, BTreeMap<ServiceId, Member>> = BTreeMap::new();
        for (id, member) in members {
            let name = member.change.spec().map(|spec| spec.group().to_owned());
            by_key.entry((graph.rank(id), name)).or_default().insert(id, member);
        }
        let mut index_of = HashMap::new();
        let mut all = Vec::new();
        for members in by_key.into_values() {
            index_of.extend(members.keys().map(|&id| (id, all.len())));
            all.push(Group { stage: Stage::Waiting(members.len()), members });
        }
        Self { all, index_of, barring: BTreeMap::new(), has_new_bars: false }
    }

    pub fn members(&self) -> impl Iterator<Item = (&ServiceId, &Member)> {
        self.in_stage(|_| true)
    }

    pub fn in_stage(
        &self,
        is_wanted: fn(&Stage) -> bool,
    ) -> impl Iterator<Item = (&ServiceId, &Member)> {
        self.all
            .iter()
            .filter(move |group| is_wanted(&group.stage))
            .flat_map(|group| &group.members)
    }

    pub fn blocked_mut(&mut self) -> impl Iterator<Item = (&ServiceId, &mut Member)> {
        let blocked = self.all.iter_mut().filter(|group| matches!(group.stage, Stage::Blocked));
        blocked.flat_map(|group| &mut group.members)
    }

    pub fn member_mut(&mut self, id: ServiceId) -> Option<&mut Member> {
        self.all[*self.index_of.get(&id)?].members.get_mut(&id)
    }

    pub fn claims(&self) -> impl Iterator<Item = ServiceId> {
        let blocked = self.in_stage(|stage| matches!(stage, Stage::Blocked));
        let still_down = blocked.filter(|(_, member)| member.was_up);
        self.in_stage(Stage::is_open).chain(still_down).map(|(&id, _)| id)
    }

    pub fn is_any_open(&self) -> bool {
        self.all.iter().any(|group| group.stage.is_open())
    }

    pub fn is_any_going_back(&self) -> bool {
        self.all.iter().any(|group| matches!(group.stage, Stage::GoingBack(_)))
    }

    pub fn is_any_daemon_being_added(&self) -> bool {
        let mut moving =
            self.in_stage(|stage| matches!(stage, Stage::Preparing | Stage::Moving(_)));
        moving.any(|(_, member)| {
            let change = &member.change;
            change.old.is_none() && change.spec().is_some_and(|spec| spec.is_daemon())
        })
    }

    pub fn has_failure(&self) -> bool {
        self.all.iter().any(|group| group.stage.has_failed())
    }

    /// Whether a service that has not failed has the old port of `change`, or is to have it.
    pub fn need_port_of(&self, change: &Change) -> bool {
        let has_sockets = change.old.as_ref().is_some_and(|old| !old.listen.is_empty());
        has_sockets
            && self
                .in_stage(|stage| !stage.has_failed())
                .any(|(_, member)| change.holds_port_of(&member.change))
    }

    pub fn cancel_starts(&mut self, ids: &[ServiceId]) {
        for group in &mut self.all {
            if let Stage::Moving(batch) | Stage::GoingBack(batch) = &mut group.stage {
                batch.cancel_starts(ids);
            }
        }
    }

    /// Notes that everything before the service is done. Returns whether the service is in a group.
    pub fn on_turn(&mut self, id: ServiceId) -> bool {
        let Some(&index) = self.index_of.get(&id) else {
            return false;
        };
        if let Stage::Waiting(count) = &mut self.all[index].stage {
            *count -= 1;
        }
        true
    }

    pub fn on_unfinished_step(&mut self, id: ServiceId) {
        self.barring.insert(id, Bar::UnfinishedStep(id));
        self.has_new_bars = true;
    }

    /// Admits each group whose turn has come to the next wave, once no earlier order is about it
    /// and what it needs is ready. A group fails if what it needs is not on its way.
    /// Returns whether any group has stopped waiting.
    pub fn admit(
        &mut self,
        graph: &Graph,
        claimed: &BTreeSet<ServiceId>,
        set: &ServiceSet,
    ) -> bool {
        let obstacles = std::cell::LazyCell::new(|| obstacle::obstacles_to_reload(set, graph));
        let obstacles_now = std::cell::LazyCell::new(|| obstacle::obstacles(set));
        let mut has_moved = false;
        for group in &mut self.all {
            if !matches!(group.stage, Stage::Waiting(0))
                || group.members.keys().any(|id| claimed.contains(id))
            {
                continue;
            }

            let mut failures = BTreeMap::new();
            let mut must_wait = false;
            for (&id, member) in &mut group.members {
                let action = member.action_now(id, set);
                member.may_stay_waiting = false;
                if !matches!(action, Some(PlannedAction::Start | PlannedAction::Restart)) {
                    continue;
                }
                let Some(mut obstacle) = obstacles.get(&id) else {
                    continue;
                };
                // The obstacle may itself be waiting for a service that goes only at the reload's
                // end.
                if matches!(set.state(obstacle.service), State::Waiting(_))
                    && let Some(earlier) = obstacles_now.get(&obstacle.service)
                {
                    obstacle = obstacle.max(earlier);
                }
                let was_down = action == Some(PlannedAction::Start) && !member.was_up;
                match (obstacle.outlook, set.spec(obstacle.service)) {
                    (Outlook::Coming, _) | (_, None) => must_wait = true,
                    // A start from the same files would leave it waiting too.
                    (Outlook::Stopped, _) if was_down => member.may_stay_waiting = true,
                    (Outlook::Stopped | Outlook::Failing, Some(need)) => {
                        failures.insert(id, Failure::Needs(Subject::of(need)));
                    }
                }
            }

            if !failures.is_empty() {
                group.fail(&failures, set);
            } else if !must_wait {
                group.stage = Stage::Preparing;
            }
            has_moved |= !matches!(group.stage, Stage::Waiting(_));
        }
        has_moved
    }

    /// Fails the groups of these services, before any of them has moved.
    pub fn fail(&mut self, failures: BTreeMap<ServiceId, Failure>, set: &ServiceSet) {
        for group in &mut self.all {
            if group.stage.is_before_move()
                && group.members.keys().any(|id| failures.contains_key(id))
            {
                group.fail(&failures, set);
            }
        }
    }

    pub fn begin_moves(&mut self, set: &ServiceSet) {
        for group in &mut self.all {
            if group.stage.is_preparing() {
                group.begin_move(set);
            }
        }
    }

    /// Returns the services that are now done with, so that those after them may go on.
    pub fn advance(&mut self, tools: &mut Tools<'_>) -> Vec<ServiceId> {
        let mut passed = Vec::new();
        for group in &mut self.all {
            if group.advance(tools) {
                passed.extend(group.members.keys());
            }
        }
        passed
    }

    /// Blocks each group that comes after a failure, at any distance.
    pub fn block_after_failures(&mut self, graph: &Graph, set: &ServiceSet) {
        for group in &self.all {
            if let Some(culprit) = group.culprit() {
                for &id in group.members.keys() {
                    let earlier = self.barring.insert(id, Bar::Failure(culprit));
                    self.has_new_bars |= earlier.is_none();
                }
            }
        }

        while self.has_new_bars {
            self.has_new_bars = false;
            let downstream = graph.downstream_of(|id| self.barring.contains_key(&id));
            for group in &mut self.all {
                let origin = group.members.keys().find_map(|id| downstream.get(id));
                if let Some(&bar) = origin.and_then(|origin| self.barring.get(origin))
                    && matches!(group.stage, Stage::Waiting(_))
                    && let Some(failure) = failure_behind(bar, set)
                {
                    group.block(failure);
                    self.barring.extend(group.members.keys().map(|&id| (id, bar)));
                    self.has_new_bars = true;
                }
            }
        }
    }
}

fn failure_behind(bar: Bar, set: &ServiceSet) -> Option<Failure> {
    Some(match bar {
        Bar::Failure(culprit) => Failure::ComesAfter(Subject::of(set.spec(culprit)?)),
        Bar::UnfinishedStep(step) => Failure::Needs(Subject::of(set.spec(step)?)),
    })
}
