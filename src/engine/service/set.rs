//! All the services: which phase is starting, what is due, and whether they are ready.

use super::state::{Condition, Service, State};
use crate::config::{Config, ServiceId};
use crate::engine::event::Time;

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
    /// Start-up is over.
    AllStarted,
    /// There are only steps, and all are done.
    AllDone,
}

#[derive(Debug)]
pub struct ServiceSet<'p> {
    config: &'p Config,
    all: Vec<Service<'p>>,
    /// How many have had their phase come.
    reached: usize,
    most_starting: usize,
    /// Those of them that are not ready. Only these have timers, so the rest cost nothing.
    unready: Vec<ServiceId>,
    is_started: bool,
    was_ready: bool,
}

impl<'p> ServiceSet<'p> {
    pub fn new(config: &'p Config, most_starting: usize) -> Self {
        Self {
            config,
            all: config.services.iter().map(Service::new).collect(),
            most_starting,
            reached: 0,
            unready: Vec::new(),
            is_started: false,
            was_ready: false,
        }
    }

    pub fn state(&self, id: ServiceId) -> State {
        self.all[id].state()
    }

    pub fn reached(&self) -> usize {
        self.reached
    }

    /// Whether start-up is over, or has been. Before that there can be no traffic to wait for.
    pub fn have_all_run(&self) -> bool {
        // Nothing waits for the command to be ready.
        let is_running_command =
            |&id: &ServiceId| self.config.command() == Some(id) && self.state(id) == State::Running;
        self.is_started
            || (self.reached == self.all.len() && self.unready.iter().all(is_running_command))
    }

    pub fn is_ready(&self, id: ServiceId) -> bool {
        self.all[id].is_ready()
    }

    pub fn condition(&self, id: ServiceId, is_being_stopped: bool, now: Time) -> Condition {
        self.all[id].condition(is_being_stopped, now)
    }

    pub fn readiness(&self) -> Readiness {
        let is_excused = |&id: &ServiceId| self.all[id].excused_until().is_some();
        match (
            self.have_all_run() && self.unready.iter().all(is_excused),
            self.was_ready,
        ) {
            (true, _) => Readiness::Ready,
            (false, true) => Readiness::Unready,
            (false, false) => Readiness::Starting,
        }
    }

    /// The command, when `--wait-all` keeps it alive through its descendants.
    pub fn lingering(&self) -> Option<ServiceId> {
        let lingers = |&id: &ServiceId| matches!(self.state(id), State::Lingering { .. });
        self.config.command().filter(lingers)
    }

    /// The command has ended, or with no command every service has.
    pub fn have_nothing_to_serve(&self) -> bool {
        let first = self.config.command().unwrap_or(0);
        let has_ended = |service: &Service<'_>| service.state() == State::Ended;
        self.all[first..].iter().all(has_ended) && !self.config.services[first].is_pause()
    }

    pub fn update<T>(&mut self, id: ServiceId, change: impl FnOnce(&mut Service<'p>) -> T) -> T {
        let result = change(&mut self.all[id]);
        self.refile(id);
        result
    }

    fn refile(&mut self, id: ServiceId) {
        match (self.unready.binary_search(&id), self.all[id].is_ready()) {
            (Ok(place), true) => _ = self.unready.remove(place),
            (Err(place), false) if id < self.reached => self.unready.insert(place, id),
            _ => {}
        }
        self.was_ready |= self.readiness() == Readiness::Ready;
    }

    /// Returns those that the stop keeps from running.
    pub fn on_stop_began(&mut self) -> Vec<ServiceId> {
        let ids = 0..self.all.len();
        ids.filter(|&id| self.update(id, Service::on_stop_began))
            .collect()
    }

    fn may_start(&self) -> bool {
        let is_starting = |&&id: &&ServiceId| self.state(id) == State::Starting;
        self.unready.iter().filter(is_starting).count() < self.most_starting
    }

    pub fn next_wake(&self) -> Option<Time> {
        let may_start = self.may_start();
        let timers = |&id: &ServiceId| {
            [
                self.all[id].due().filter(|_| may_start),
                self.all[id].ready_by(),
                self.all[id].excused_until(),
            ]
        };
        self.unready.iter().flat_map(timers).flatten().min()
    }

    pub fn advance(&mut self, now: Time) -> Option<Progress> {
        while self.unready.is_empty() && self.reached < self.all.len() {
            let phase = self.config.ids_of(self.config.services[self.reached].phase);
            self.reached = phase.end;
            phase.for_each(|id| self.update(id, |service| service.on_phase_reached(now)));
        }
        for &id in &self.unready {
            if self.all[id]
                .excused_until()
                .is_some_and(|until| now >= until)
            {
                self.all[id].end_excuse();
            }
        }
        let first_past = |timer: fn(&Service<'p>) -> Option<Time>| {
            let is_past = |&id: &ServiceId| timer(&self.all[id]).is_some_and(|at| now >= at);
            self.unready.iter().copied().find(is_past)
        };
        if let Some(id) = first_past(Service::ready_by) {
            return Some(Progress::MissedStart(id));
        }
        if let Some(id) = first_past(Service::due).filter(|_| self.may_start()) {
            self.all[id].start(now);
            return Some(Progress::Start(id));
        }
        if !self.is_started && self.have_all_run() {
            self.is_started = true;
            return Some(Progress::AllStarted);
        }
        let all_run_once = || self.config.services.iter().all(|service| service.is_step());
        (self.is_started && all_run_once()).then_some(Progress::AllDone)
    }
}
