//! All the services, by ids that are never reused: which may start, and whether all are ready.
//!
//! `engine/mod.rs` defines "keys".

use super::machine::{Effect, Service};
use super::readiness::{ReadinessIndex, set_member};
use super::schedule::Schedules;
use super::state::{Idle, Input, Intent, State, Wait};
use crate::config::{Graph, Kind, RankedSpecs, ServiceId, ServiceSpec, Walk};
use crate::control::status::Readiness;
use crate::engine::timers::Timers;
use crate::engine::{Action, Context, StateChanged};
use crate::types::{Time, earliest};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// The next thing that starting calls for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Start(ServiceId),
    MissedStart(ServiceId),
    /// The service's schedule calls for a run.
    Due(ServiceId),
    TimerRanOut,
    AllStarted,
}

#[derive(Debug, Default)]
pub struct ServiceSet {
    services: BTreeMap<ServiceId, Service>,
    next_id: u32,
    command: Option<ServiceId>,
    graph: Graph,
    start_order: Walk,
    schedules: Schedules,
    /// There are only steps, so the run ends with them.
    has_only_steps: bool,
    max_spawning: usize,
    has_started: bool,
    was_ready: bool,
    is_shutting_down: bool,
    /// Counts the inputs, so that whoever waits for a change need not look until there was one.
    revision: u64,
    // Indexes that `reindex` keeps true, so that no event costs time for every service.
    readiness: ReadinessIndex,
    spawning: BTreeSet<ServiceId>,
    waiting_for_needs: BTreeSet<ServiceId>,
    removed: BTreeSet<ServiceId>,
    starts: Timers<ServiceId>,
    timers: Timers<ServiceId>,
}

impl ServiceSet {
    pub fn new(specs: Vec<ServiceSpec>, max_spawning: usize) -> Self {
        let mut set = Self { max_spawning, ..Self::default() };
        for spec in specs {
            set.insert(Service::new(Rc::new(spec)));
        }
        set.reorder();
        set
    }

    fn insert(&mut self, service: Service) -> ServiceId {
        let id = self.next_id();
        self.next_id += 1;
        if service.spec().is_command() {
            self.command = Some(id);
        }
        self.services.insert(id, service);
        id
    }

    pub fn next_id(&self) -> ServiceId {
        ServiceId(self.next_id)
    }

    /// The new service waits for a reload to start it. Call [`Self::reorder`] afterwards.
    pub fn add(&mut self, spec: Rc<ServiceSpec>) -> ServiceId {
        self.revision += 1;
        self.insert(Service::deferred(spec, self.has_started))
    }

    /// The service must be idle. Call [`Self::reorder`] afterwards.
    pub fn remove(&mut self, id: ServiceId) {
        debug_assert!(!self.state(id).is_active());
        self.revision += 1;
        self.services.remove(&id);
        self.readiness.remove(id);
        self.removed.remove(&id);
        self.waiting_for_needs.remove(&id);
        self.schedules.set(id, None);
    }

    /// Works the order out anew, after services have been added, removed or given other keys.
    pub fn reorder(&mut self) {
        self.revision += 1;
        self.graph = Graph::new(self.iter().map(|(id, service)| (id, &**service.spec())));
        self.start_order = self.graph.start_order();
        self.has_only_steps =
            self.specs().all(|spec| spec.is_step()) && self.specs().any(|spec| spec.autostart);
        for id in self.ids() {
            self.reindex(id);
        }
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The services in the `after` of `id` that keep it from starting.
    pub fn unmet_needs(&self, id: ServiceId) -> Vec<ServiceId> {
        if self.start_order.are_needs_done(id) {
            return Vec::new();
        }
        let mut needs = self.graph.needs(id);
        needs.retain(|&need| self.get(need).is_some_and(|need| !need.lets_dependents_start()));
        needs
    }

    pub fn set_clock(&mut self, wall_clock: Timestamp, now: Time) {
        self.schedules.set_clock(wall_clock, now);
    }

    pub fn next_run(&self, id: ServiceId) -> Option<Timestamp> {
        if self.is_shutting_down { None } else { self.schedules.next_run(id) }
    }

    /// A service that keeps lameduck from being ready.
    pub fn first_unready(&self) -> Option<ServiceId> {
        let is_excused =
            |service: &Service| service.is_recycling() || self.readiness.has_stand_in(service);
        let essential = self.readiness.unready().find(|&id| !self.get(id).is_some_and(is_excused));
        essential.or(self.readiness.failure_with_nothing_running())
    }

    pub fn get(&self, id: ServiceId) -> Option<&Service> {
        self.services.get(&id)
    }

    pub fn spec(&self, id: ServiceId) -> Option<&Rc<ServiceSpec>> {
        self.get(id).map(Service::spec)
    }

    pub fn specs(&self) -> impl Iterator<Item = &Rc<ServiceSpec>> {
        self.services.values().map(Service::spec)
    }

    pub fn ranked_specs(&self) -> RankedSpecs<'_> {
        let mut ranks = RankedSpecs::new();
        for (id, service) in self.iter() {
            ranks.entry(self.graph.rank(id)).or_default().push(service.spec());
        }
        ranks
    }

    /// The specs that the files gave, without those that a reload has taken away again.
    pub fn configured(&self) -> impl Iterator<Item = &ServiceSpec> {
        let is_configured = |service: &&Service| {
            !service.spec().is_command() && service.intent() != Intent::Removed
        };
        self.services.values().filter(is_configured).map(|service| &**service.spec())
    }

    /// The services that are dropped once their last run has ended.
    pub fn removed(&self) -> Vec<ServiceId> {
        self.removed.iter().copied().collect()
    }

    pub fn state(&self, id: ServiceId) -> State {
        self.get(id).map_or(State::Idle(Idle::Stopped), Service::state)
    }

    pub fn is_ready(&self, id: ServiceId) -> bool {
        self.get(id).is_some_and(Service::is_ready)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ServiceId, &Service)> {
        self.services.iter().map(|(id, service)| (*id, service))
    }

    pub fn ids(&self) -> Vec<ServiceId> {
        self.services.keys().copied().collect()
    }

    pub fn command(&self) -> Option<ServiceId> {
        self.command
    }

    /// The command, or with no command every service that has no schedule. These are what the
    /// container is there for.
    pub fn principal(&self) -> Vec<ServiceId> {
        if let Some(command) = self.command {
            return vec![command];
        }
        self.find(|spec| spec.kind != Kind::Scheduled)
    }

    fn find(&self, is_wanted: impl Fn(&ServiceSpec) -> bool) -> Vec<ServiceId> {
        self.iter().filter(|(_, service)| is_wanted(service.spec())).map(|(id, _)| id).collect()
    }

    /// One service, or else all of a group. Letter case matters only where it must.
    pub fn named(&self, name: &str) -> Vec<ServiceId> {
        let mut ids = self.find(|spec| spec.name == name && !spec.is_pause());
        if ids.is_empty() {
            ids = self.find(|spec| spec.group() == name);
        }
        if ids.is_empty() {
            ids = self.find(|spec| {
                spec.name.eq_ignore_ascii_case(name) || spec.group().eq_ignore_ascii_case(name)
            });
        }
        ids
    }

    /// Whether start-up is over. Before that there can be no traffic to wait for.
    pub fn has_started(&self) -> bool {
        // Nothing waits for the command to be ready.
        let is_running_command = |id: ServiceId| {
            self.command == Some(id)
                && matches!(self.state(id), State::Starting { .. } | State::Up { .. })
        };
        self.has_started || self.readiness.unready().all(is_running_command)
    }

    pub fn readiness(&self) -> Readiness {
        if self.has_started() && self.first_unready().is_none() {
            Readiness::Ready
        } else if self.was_ready {
            Readiness::Unready
        } else {
            Readiness::Starting
        }
    }

    /// Whether anything is left that a request could be meant for.
    pub fn may_serve(&self) -> bool {
        let may_serve =
            |service: &Service| service.spec().is_pause() || service.state().idle().is_none();
        match self.command {
            Some(id) => self.get(id).is_some_and(may_serve),
            None => self.services.values().any(may_serve),
        }
    }

    /// Hands `input` to the service, and announces the change of state that follows, if any.
    pub fn apply(&mut self, id: ServiceId, input: Input, cx: &mut Context) -> Effect {
        let Some(service) = self.services.get_mut(&id) else {
            return Effect::None;
        };
        let from = service.summary();
        let exit = if let Input::Exited(exit) = &input { Some(exit.status) } else { None };
        let effect = service.apply(input, cx.now);
        if service.summary() != from || exit.is_some() {
            cx.push(Action::StateChanged(StateChanged {
                id,
                spec: service.spec().clone(),
                from,
                to: service.summary(),
                pid: service.history().pid,
                exit,
                failed_starts: service.failed_starts(),
            }));
        }

        self.revision += 1;
        self.reindex(id);
        self.was_ready |= self.readiness() == Readiness::Ready;
        effect
    }

    /// Acts on the service's timers that have run out.
    pub fn expire_timers(&mut self, id: ServiceId, cx: &mut Context) -> Effect {
        if cx.is_due(self.timers.get(id)) { self.apply(id, Input::Timer, cx) } else { Effect::None }
    }

    fn reindex(&mut self, id: ServiceId) {
        let Some(service) = self.services.get(&id) else {
            return;
        };
        let state = service.state();
        self.readiness.update(id, service);
        set_member(&mut self.spawning, id, matches!(state, State::Spawning { .. }));
        set_member(&mut self.waiting_for_needs, id, state == State::Waiting(Wait::Needs));
        set_member(&mut self.removed, id, service.intent() == Intent::Removed);

        let due = if let State::Due(next) = state { Some(next.at) } else { None };
        self.starts.set(id, due);
        self.timers.set(id, state.timer());
        self.start_order.set_done(id, service.lets_others_start());
        let schedule =
            if service.follows_schedule() { service.spec().schedule.as_ref() } else { None };
        self.schedules.set(id, schedule);
    }

    /// Nothing starts from now on, and no service's timer matters.
    pub fn begin_shutdown(&mut self) {
        self.is_shutting_down = true;
    }

    fn may_spawn(&self) -> bool {
        self.spawning.len() < self.max_spawning
    }

    pub fn next_wake(&self) -> Option<Time> {
        if self.is_shutting_down {
            return None;
        }
        let next_start = if self.may_spawn() { self.starts.next() } else { None };
        earliest([next_start, self.timers.next(), self.schedules.next_wake()])
    }

    pub fn advance(&mut self, cx: &mut Context) -> Option<Progress> {
        self.end_waits(cx);
        if let Some(id) = self.schedules.take_due(cx.now) {
            return Some(Progress::Due(id));
        }
        if let Some(id) = self.timers.first_due(cx.now) {
            if self.apply(id, Input::Timer, cx) == Effect::MissedStart {
                return Some(Progress::MissedStart(id));
            }
            return Some(Progress::TimerRanOut);
        }
        if self.may_spawn()
            && let Some(id) = self.starts.first_due(cx.now)
        {
            self.apply(id, Input::Spawn, cx);
            return Some(Progress::Start(id));
        }
        if !self.has_started && self.has_started() {
            self.has_started = true;
            return Some(Progress::AllStarted);
        }
        None
    }

    fn end_waits(&mut self, cx: &mut Context) {
        loop {
            while let Some(id) = self.start_order.next() {
                if self.get(id).is_some_and(Service::is_before_turn) {
                    self.apply(id, Input::TurnCame, cx);
                }
            }
            let waiting = self.waiting_for_needs.iter().copied();
            let free: Vec<ServiceId> =
                waiting.filter(|&id| self.start_order.are_needs_done(id)).collect();
            if free.is_empty() {
                return;
            }
            for id in free {
                self.apply(id, Input::NeedsMet, cx);
            }
        }
    }

    /// Whether there are only steps, and none is left to run or has failed.
    pub fn are_all_steps_done(&self) -> bool {
        let is_over = |service: &Service| match service.state() {
            State::Idle(Idle::Ended | Idle::Failed(_)) => !service.spec().is_essential,
            state => matches!(state, State::Idle(_)),
        };
        self.has_started && self.has_only_steps && self.services.values().all(is_over)
    }
}
