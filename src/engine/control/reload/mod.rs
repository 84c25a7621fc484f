//! A reload: it moves each changed service to its new keys in the order of a start, and takes back
//! what fails.
//!
//! What is to be down is stopped first. Then a walk of the new graph gives each group its turn. A
//! group that fails is never finished in that walk, so nothing after it gets a turn at all.
//!
//! `engine/mod.rs` defines "keys".

mod group;
mod groups;
mod plan;
pub mod replace;
mod wave;

pub use plan::{Change, Check, Plan};

use super::batch::Batch;
use super::task::{Op, Task, TaskResult, Tools};
use crate::config::diff::ConfigDiff;
use crate::config::{Graph, ServiceId, Walk};
use crate::control::reply::{Failure, ServiceOutcome, Subject, Success, Version};
use crate::engine::Context;
use crate::engine::service::ServiceManager;
use crate::engine::service::machine::Service;
use crate::engine::service::obstacle::{self, Outlook};
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::{Idle, Intent, State, Wait};
use group::Member;
use groups::Groups;
use std::collections::{BTreeMap, BTreeSet};
use wave::Wave;

/// The files' changes, and how they are to be applied.
#[derive(Clone, Debug)]
pub enum Reconfiguration {
    Reload(ConfigDiff),
    Replace(ConfigDiff),
}

/// Answers `Action::Preflight`: why each of these services could not be started.
pub type Preflight = BTreeMap<ServiceId, String>;

#[derive(Debug)]
pub struct Reload {
    graph: Graph,
    walk: Walk,
    groups: Groups,
    /// The services that are to be removed, or left down.
    withdrawn: BTreeMap<ServiceId, Member>,
    /// Stops the withdrawn services. Nothing else begins until it is over.
    withdrawal: Batch,
    wave: Option<Wave>,
    /// Starts again what was stopped for a change that will not be made.
    comeback: Batch,
}

impl Reload {
    /// Adds the new services, which wait for their turn.
    pub fn begin(diff: ConfigDiff, services: &mut ServiceManager, cx: &mut Context) -> Self {
        let Plan { changes, graph } = Plan::new(&diff, services.set());
        services.reinstate_all(cx);
        let mut withdrawn = BTreeMap::new();
        let mut moved = BTreeMap::new();
        let mut stops = Vec::new();
        for (id, change) in changes {
            let mut member = Member::new(change);
            match (services.set().get(id), &member.change.new) {
                (None, Some(new)) => {
                    let added = services.add(new.clone());
                    debug_assert_eq!(added, id);
                }
                (Some(service), _) if member.change.is_withdrawal() && needs_stop(service) => {
                    let is_up = service.state().is_active() || service.follows_schedule();
                    member.was_up = is_up && service.is_wanted();
                    stops.push(Task::new(id, Op::Stop));
                }
                (Some(service), Some(_)) if service.intent() == Intent::Removed => {
                    services.set_intent(id, Intent::AsConfigured, cx);
                }
                _ => {}
            }
            if member.change.is_withdrawal() {
                services.withdraw(id, cx);
                withdrawn.insert(id, member);
            } else {
                moved.insert(id, member);
            }
        }

        let mut withdrawal = Batch::default();
        withdrawal.add_stops(stops, services.set().graph());
        Self {
            walk: graph.start_order(),
            groups: Groups::new(moved, &graph),
            graph,
            withdrawn,
            withdrawal,
            wave: None,
            comeback: Batch::default(),
        }
    }

    /// The ids of the withdrawn services, in rising order.
    pub fn withdrawn(&self) -> Vec<ServiceId> {
        self.withdrawn.keys().copied().collect()
    }

    /// The services that the reload may still change.
    pub fn claims(&self) -> impl Iterator<Item = ServiceId> {
        let coming_back = self.comeback.tasks().filter(|task| task.result().is_none());
        self.groups
            .claims()
            .chain(self.withdrawn.keys().copied())
            .chain(coming_back.map(|task| task.id))
    }

    /// An operator has stopped these services.
    pub fn on_stopped(&mut self, ids: &[ServiceId]) {
        self.comeback.cancel_starts(ids);
        self.groups.cancel_starts(ids);
    }

    pub fn on_preflight(&mut self, faults: Preflight) {
        if let Some(wave) = &mut self.wave {
            wave.on_preflight(faults);
        }
    }

    /// Returns the outcomes once the reload is over. `claimed` has the services of the earlier
    /// orders.
    pub fn advance(
        &mut self,
        claimed: &BTreeSet<ServiceId>,
        tools: &mut Tools<'_>,
    ) -> Option<Vec<ServiceOutcome>> {
        self.withdrawal.advance(tools);
        if !self.withdrawal.is_over() {
            return None;
        }
        while self.step(claimed, tools) {}
        if self.groups.is_any_open() || self.wave.is_some() || !self.comeback.is_over() {
            return None;
        }
        self.finish_withdrawals(tools);
        Some(self.outcomes(tools.services.set()))
    }

    /// Returns whether more may follow at once.
    fn step(&mut self, claimed: &BTreeSet<ServiceId>, tools: &mut Tools<'_>) -> bool {
        let mut has_moved = false;
        if let Some(wave) = &mut self.wave
            && wave.advance(&mut self.groups, &self.graph, claimed, tools)
        {
            self.wave = None;
            has_moved = true;
        }

        for id in self.groups.advance(tools) {
            self.pass(id, tools.services.set());
            has_moved = true;
        }
        while let Some(id) = self.walk.next() {
            if !self.groups.on_turn(id) {
                self.pass(id, tools.services.set());
            }
        }

        self.groups.block_after_failures(&self.graph, tools.services.set());
        if self.wave.is_none() {
            has_moved |= self.groups.admit(&self.graph, claimed, tools.services.set());
            self.wave = Wave::begin(&mut self.groups, &self.graph, claimed, tools);
        }

        self.comeback.advance(tools);
        let has_begun_comeback = self.begin_comeback(tools.services.set());
        has_moved || has_begun_comeback
    }

    /// Lets the services after `id` go on, unless it is a step that they cannot do without.
    fn pass(&mut self, id: ServiceId, set: &ServiceSet) {
        let is_unfinished_step = set.get(id).is_some_and(|service| {
            service.spec().is_step()
                && !service.lets_others_start().phase
                && obstacle::outlook(service) == Outlook::Stopped
        });
        if is_unfinished_step {
            self.groups.on_unfinished_step(id);
        } else {
            self.walk.finish(id);
        }
    }

    /// Returns whether a comeback has begun. A comeback waits until the failed services are back,
    /// and for new daemons, since a renamed one binds the port of its old self.
    fn begin_comeback(&mut self, set: &ServiceSet) -> bool {
        if !self.groups.has_failure()
            || !self.comeback.is_over()
            || self.groups.is_any_going_back()
            || self.groups.is_any_daemon_being_added()
            || self.wave.as_ref().is_some_and(Wave::is_making_way)
        {
            return false;
        }
        for task in self.comeback.tasks() {
            if let Some(member) = self.withdrawn.get_mut(&task.id) {
                member.result = task.result().cloned();
            }
        }

        let mut lanes = Vec::new();
        let mut withdrawn: Vec<(&ServiceId, &mut Member)> = self.withdrawn.iter_mut().collect();
        withdrawn.retain(|(_, member)| member.was_up && !self.groups.need_port_of(&member.change));
        for (&id, member) in withdrawn.into_iter().chain(self.groups.blocked_mut()) {
            if let Some(task) = member.comeback(id, set) {
                lanes.push(vec![task]);
            }
            member.was_up = false;
        }
        self.comeback = Batch::default();
        self.comeback.add_starts(lanes, set.graph());
        !self.comeback.is_over()
    }

    fn finish_withdrawals(&mut self, tools: &mut Tools<'_>) {
        let Tools { services, cx, .. } = tools;
        for (&id, member) in &mut self.withdrawn {
            let is_kept_back =
                self.groups.has_failure() && !self.groups.need_port_of(&member.change);
            if is_kept_back {
                services.give_up(id, cx);
                // A failed comeback says more than that the service was kept back.
                if !member.has_failed() {
                    member.result = Some(Err(Failure::KeptBack));
                }
            } else if let Some(new) = &member.change.new {
                services.configure(id, new.clone(), cx);
                member.result = Some(Ok(Success::Stopped));
            } else {
                services.retire(id, cx);
                member.result = Some(Ok(Success::Removed));
            }
        }
    }

    /// The outcomes of a reload that the shutdown has cut short.
    pub fn abort(&self, services: &ServiceManager) -> Vec<ServiceOutcome> {
        self.outcomes(services.set())
    }

    fn outcomes(&self, set: &ServiceSet) -> Vec<ServiceOutcome> {
        let outcome = |(&id, member): (&ServiceId, &Member)| {
            let result: TaskResult = member.result.clone().unwrap_or(Err(Failure::Shutdown));
            let service = Subject::of(member.change.spec()?);
            Some(ServiceOutcome { service, result, version: Some(version(id, member, set)) })
        };
        self.withdrawn.iter().rev().chain(self.groups.members()).filter_map(outcome).collect()
    }
}

/// Whether a withdrawn service has to be stopped. A scheduled run is left to finish, and a service
/// that waits for a reload cannot start meanwhile.
fn needs_stop(service: &Service) -> bool {
    !service.is_scheduled_run() && service.state() != State::Waiting(Wait::Reload)
}

fn version(id: ServiceId, member: &Member, set: &ServiceSet) -> Version {
    let Some(service) = set.get(id) else {
        return Version::Neither;
    };
    let state = service.state();
    if !state.is_active() && !matches!(state.idle(), Some(Idle::Scheduled | Idle::Done)) {
        Version::Neither
    } else if member.has_moved(id, set) {
        Version::New
    } else {
        Version::Old
    }
}
