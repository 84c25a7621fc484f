//! All the services, by ids that are never reused: which may start, and whether all are ready.

use super::schedule::Schedules;
use super::state::{Desired, Service, State};
use crate::config::{Edge, Graph, Kind, ServiceId, ServiceSpec, Walk};
use crate::engine::timers::Timers;
use crate::types::{Time, earliest};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Starting,
    Ready,
    /// It was ready, but a check fails or a service is restarting.
    Unready,
    Stopping,
}

impl Readiness {
    pub fn word(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Unready => "unready",
            Self::Stopping => "stopping",
        }
    }
}

/// The next thing that starting calls for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Start(ServiceId),
    MissedStart(ServiceId),
    /// Its schedule calls for a run.
    Due(ServiceId),
    /// An order wants it up, and its `after` now allows that.
    Unblocked(ServiceId),
    AllStarted,
    /// There are only steps, and all are done.
    AllDone,
}

#[derive(Debug, Default)]
pub struct ServiceSet {
    services: BTreeMap<ServiceId, Service>,
    next_id: u32,
    command: Option<ServiceId>,
    graph: Graph,
    start_order: Walk,
    /// Those that an order wants up, while their `after` keeps them waiting.
    blocked: BTreeSet<ServiceId>,
    schedules: Schedules,
    /// There are only steps, so the run ends with them.
    has_only_steps: bool,
    max_starting: usize,
    has_started: bool,
    was_ready: bool,
    // Indexes that `update` keeps true, so that no event costs time for every service.
    unready: BTreeSet<ServiceId>,
    starting: BTreeSet<ServiceId>,
    starts: Timers<ServiceId>,
    timers: Timers<ServiceId>,
}

impl ServiceSet {
    pub fn new(specs: Vec<ServiceSpec>, max_starting: usize) -> Self {
        let mut set = Self { max_starting, ..Self::default() };
        specs.into_iter().for_each(|spec| _ = set.add(Rc::new(spec)));
        set.on_changed();
        let specs = || set.services.values().map(Service::spec);
        set.has_only_steps = specs().all(|it| it.is_step()) && specs().any(|it| it.autostart);
        set
    }

    /// Call [`Self::on_changed`] afterwards.
    pub fn add(&mut self, spec: Rc<ServiceSpec>) -> ServiceId {
        let id = ServiceId(self.next_id);
        self.next_id += 1;
        self.command = self.command.or(spec.is_command().then_some(id));
        self.services
            .insert(id, if self.has_started { Service::added(spec) } else { Service::new(spec) });
        id
    }

    /// It must be down. Call [`Self::on_changed`] afterwards.
    pub fn remove(&mut self, id: ServiceId) {
        self.services.remove(&id);
        self.unready.remove(&id);
        self.start_order.finish(id);
    }

    /// Works the order out anew, after services have been added, removed or given other keys.
    pub fn on_changed(&mut self) {
        self.graph = Graph::new(self.services.iter().map(|(id, it)| (*id, &**it.spec())));
        (self.start_order, self.has_only_steps) = (self.graph.start_order(), false);
        let was_ready = self.was_ready;
        self.ids().into_iter().for_each(|id| _ = self.update(id, |_| {}));
        self.was_ready = was_ready;
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The services of its `after` that keep it from starting.
    pub fn unmet_needs(&self, id: ServiceId) -> impl Iterator<Item = ServiceId> {
        let needs = self.graph.needs(id).iter().copied();
        needs.filter(|&it| self.get(it).is_some_and(|it| !it.lets_dependents_start()))
    }

    /// It starts once its `after` allows, whatever its phase.
    pub fn start_when_unblocked(&mut self, id: ServiceId) {
        self.blocked.insert(id);
    }

    pub fn set_clock(&mut self, wall_clock: Timestamp, now: Time) {
        self.schedules.set_clock(wall_clock, now);
    }

    pub fn next_run(&self, id: ServiceId) -> Option<Timestamp> {
        self.schedules.next_run(id)
    }

    /// A service that keeps lameduck from being ready.
    pub fn first_unready(&self) -> Option<ServiceId> {
        self.unready.iter().copied().find(|&id| !self.get(id).is_some_and(Service::is_recycling))
    }

    pub fn get(&self, id: ServiceId) -> Option<&Service> {
        self.services.get(&id)
    }

    pub fn spec(&self, id: ServiceId) -> Option<&Rc<ServiceSpec>> {
        self.get(id).map(Service::spec)
    }

    pub fn specs(&self, ids: &[ServiceId]) -> Vec<Rc<ServiceSpec>> {
        ids.iter().filter_map(|&id| self.spec(id).cloned()).collect()
    }

    pub fn state(&self, id: ServiceId) -> State {
        self.get(id).map_or(State::Down, Service::state)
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
        let unscheduled = || {
            self.iter().filter(|it| it.1.spec().kind != Kind::Scheduled).map(|it| it.0).collect()
        };
        self.command.map_or_else(unscheduled, |id| vec![id])
    }

    /// One service, or else all of a group. Letter case matters only where it must.
    pub fn named(&self, name: &str) -> Vec<ServiceId> {
        let tests: [&dyn Fn(&ServiceSpec) -> bool; 3] =
            [&|it| it.name == name && !it.is_pause(), &|it| it.group() == name, &|it| {
                it.name.eq_ignore_ascii_case(name) || it.group().eq_ignore_ascii_case(name)
            }];
        let find = |test: &dyn Fn(&ServiceSpec) -> bool| {
            Vec::from_iter(self.iter().filter(|it| test(it.1.spec())).map(|it| it.0))
        };
        tests.into_iter().map(find).find(|it| !it.is_empty()).unwrap_or_default()
    }

    /// Whether start-up is over. Before that there can be no traffic to wait for.
    pub fn has_started(&self) -> bool {
        // Nothing waits for the command to be ready.
        let is_running_command =
            |&id: &ServiceId| self.command == Some(id) && self.state(id) == State::Running;
        self.has_started || self.unready.iter().all(is_running_command)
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
            |it: &Service| it.spec().is_pause() || !matches!(it.state(), State::Done | State::Down);
        match self.command {
            Some(id) => self.get(id).is_some_and(may_serve),
            None => self.services.values().any(may_serve),
        }
    }

    /// The only way to change a service.
    pub fn update<T>(
        &mut self,
        id: ServiceId,
        change: impl FnOnce(&mut Service) -> T,
    ) -> Option<T> {
        let service = self.services.get_mut(&id)?;
        let result = change(service);
        set_member(&mut self.unready, id, service.is_missed());
        set_member(&mut self.starting, id, service.state() == State::Starting);
        self.starts.set(id, service.start_due());
        self.timers.set(id, service.timer());
        self.start_order.set_done(id, Edge::Phase, service.lets_next_phase_start());
        self.start_order.set_done(id, Edge::After, service.lets_dependents_start());
        let is_active = service.desired() == Desired::Up && service.state() != State::Waiting;
        self.schedules.set(id, service.spec().schedule.as_ref().filter(|_| is_active));
        self.was_ready |= self.readiness() == Readiness::Ready;
        Some(result)
    }

    fn may_start(&self) -> bool {
        self.starting.len() < self.max_starting
    }

    pub fn next_wake(&self) -> Option<Time> {
        earliest([
            self.starts.next().filter(|_| self.may_start()),
            self.timers.next(),
            self.schedules.next_wake(),
        ])
    }

    pub fn advance(&mut self, now: Time) -> Option<Progress> {
        while let Some(id) = self.start_order.next() {
            self.update(id, |service| service.on_released(now));
        }
        if let Some(id) =
            self.blocked.iter().copied().find(|&id| {
                self.unmet_needs(id).next().is_none() || self.state(id) != State::Waiting
            })
        {
            self.blocked.remove(&id);
            self.update(id, |service| service.end_wait(now));
            return Some(Progress::Unblocked(id));
        }
        if let Some(id) = self.schedules.take_due(now) {
            return Some(Progress::Due(id));
        }
        while let Some(id) = self.timers.first_due(now) {
            if self.update(id, |service| service.on_timer(now))? {
                return Some(Progress::MissedStart(id));
            }
        }
        if let Some(id) = self.starts.first_due(now).filter(|_| self.may_start()) {
            self.update(id, |service| service.start(now));
            return Some(Progress::Start(id));
        }
        if !self.has_started && self.has_started() {
            self.has_started = true;
            return Some(Progress::AllStarted);
        }
        let are_all_over =
            || self.services.values().all(|it| matches!(it.state(), State::Done | State::Down));
        (self.has_started && self.has_only_steps && are_all_over()).then_some(Progress::AllDone)
    }
}

fn set_member(set: &mut BTreeSet<ServiceId>, id: ServiceId, is_member: bool) {
    if is_member {
        set.insert(id);
    } else {
        set.remove(&id);
    }
}
