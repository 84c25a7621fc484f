//! Carrying out stops: a service's drain, then its order, and the scans that move both along.

pub mod decision;
pub mod escalation;
pub mod forecast;
pub mod history;
pub mod params;
pub mod programs;
pub mod rules;
pub mod strategy;
pub mod tree;

use super::action::{Action, Actions, Depth, Scan};
use super::control::reply::Forecast;
use super::event::{Time, Unit};
use super::exit::code::Outcome;
use super::log_event::LogEvent;
use super::service::set::ServiceSet;
use super::service::state::State;
use super::shutdown::sequence::{Awaited, Beginning};
use super::shutdown::trigger::ShutdownSignal;
use super::stop::escalation as stopper;
use super::tracking::by_unit::ProcessesByUnit;
use super::tracking::{Gone, ProcessTracker};
use super::traffic::drain::Drains;
use super::traffic::dropped::DroppedRequests;
use super::traffic::in_flight::ConnectionWatch;
use crate::config::budget;
use crate::config::budget::{Stage, Turn};
use crate::config::{CheckId, Config, Phase, ServiceId};
use crate::types::process::Coverage;
use crate::types::socket::{Socket, SocketId};
use escalation::{StopParams, UnitView};
use std::ops::Range;
use std::time::Duration;

#[derive(Debug)]
pub struct StopManager<'p> {
    config: &'p Config,
    /// Of the stop of everything. Before that, only single owners are stopped.
    beginning: Option<Beginning>,
    request: Option<ShutdownSignal>,
    has_killed_everything: bool,
    tracker: ProcessTracker,
    drains: Drains<'p>,
    watch: ConnectionWatch,
    cuts: DroppedRequests,
}

impl<'p> StopManager<'p> {
    pub fn new(config: &'p Config, adopts_orphans: bool) -> Self {
        let sole_owner = config.runs_one_program().then_some(Unit::Service(0));
        Self {
            config,
            beginning: None,
            request: None,
            has_killed_everything: false,
            tracker: ProcessTracker::new(adopts_orphans, sole_owner),
            drains: Drains::new(config),
            watch: ConnectionWatch::default(),
            cuts: DroppedRequests::default(),
        }
    }

    pub fn tracker(&self) -> &ProcessTracker {
        &self.tracker
    }

    pub fn tracker_mut(&mut self) -> &mut ProcessTracker {
        &mut self.tracker
    }

    pub fn cuts(&mut self) -> &mut DroppedRequests {
        &mut self.cuts
    }

    pub fn beginning(&self) -> Option<Beginning> {
        self.beginning
    }

    pub fn has_begun(&self) -> bool {
        self.beginning.is_some()
    }

    pub fn has_killed_everything(&self) -> bool {
        self.has_killed_everything
    }

    fn began(&self) -> Option<Time> {
        self.beginning.map(|beginning| beginning.at)
    }

    /// A service whose restart is still draining serves on, until its own turn.
    pub fn begin(&mut self, beginning: Beginning) {
        self.drains.cancel();
        self.beginning = Some(beginning);
        let latest = stopper::latest(self.began(), self.config.grace);
        self.tracker.give_up_by(latest);
    }

    /// It shapes the orders that are still to come, even in a stop that had another cause.
    pub fn on_request(&mut self, request: ShutdownSignal) {
        self.request = Some(request);
    }

    pub fn awaited(&self, services: &ServiceSet<'_>) -> Awaited {
        Awaited {
            server: !services.have_nothing_to_serve(),
            drain: self.drains.is_waiting(),
            phase: self.tracker.is_stopping_any_in_turn(),
            any_stop: self.tracker.is_stopping_any(),
        }
    }

    /// By when the stop was to be over, and when the grace is as good as used up. A run that
    /// simply came to its end has neither.
    pub fn deadlines(&self, outcome: Outcome) -> (Time, Time) {
        let after =
            |limit: Option<Duration>| stopper::latest(self.began(), limit).unwrap_or(Time::MAX);
        match outcome {
            Outcome::Exited => (Time::MAX, Time::MAX),
            Outcome::Forced => (Time::ZERO, after(self.config.grace)),
            _ => (
                after(budget::total(&budget::steps(self.config))),
                after(self.config.grace),
            ),
        }
    }

    fn turn(&self, phase: Phase) -> Turn {
        let units = self.tracker.units();
        Turn::of(self.config, phase, &|id| {
            units.may_have_processes(Unit::Service(id))
        })
    }

    pub fn order(&self, id: ServiceId, services: &ServiceSet<'_>, now: Time) -> StopParams {
        let is_running = !matches!(services.state(id), State::Ended | State::Clearing(_));
        let (turn, times) = (
            self.turn(self.config.services[id].phase),
            (self.began(), now),
        );
        StopParams::for_service(self.config, (id, is_running), self.request, turn, times)
    }

    /// What its stop is doing to each of its processes, or would do.
    pub fn forecast(
        &self,
        (id, view): (ServiceId, UnitView<'_>),
        services: &ServiceSet<'_>,
        now: Time,
    ) -> Vec<Forecast> {
        match self.tracker.stopper(Unit::Service(id)) {
            Some(stopper) => stopper.forecast(view, now),
            None => stopper::forecast(&self.order(id, services, now), view, None, now),
        }
    }

    pub fn stop_at_once(&mut self, id: ServiceId, services: &ServiceSet<'_>, now: Time) {
        self.drains.cancel_for(id);
        let order = self.order(id, services, now);
        self.tracker.stop(Unit::Service(id), order, now);
    }

    /// One that has ended has no requests to wait for.
    pub fn drain_and_stop(
        &mut self,
        id: ServiceId,
        services: &ServiceSet<'_>,
        now: Time,
        actions: &mut Actions,
    ) {
        if services.state(id) == State::Ended || !self.drains.begin_for(id, now, actions) {
            self.stop_at_once(id, services, now);
        }
    }

    pub fn begin_drain_step(&mut self, now: Time) {
        self.drains.begin_stage(now);
    }

    pub fn stop_phase(
        &mut self,
        phase: Phase,
        services: &ServiceSet<'_>,
        now: Time,
        actions: &mut Actions,
    ) {
        let (ids, elapsed) = (self.config.ids_of(phase), now - self.began().unwrap_or(now));
        let limit = (self.turn(phase)).limit(&self.config.services[ids.clone()], elapsed);
        // The step before may have been cut short.
        self.drains.cancel();
        actions.tell(LogEvent::StageBegan(Stage::Stop(phase), limit));
        ids.for_each(|id| self.drain_and_stop(id, services, now, actions));
    }

    /// Kills what a try has left.
    pub fn clear_check(&mut self, check: CheckId, now: Time) {
        let order = StopParams::kill(self.config, self.began(), false);
        self.tracker.clear(Unit::Check(check), order, now);
    }

    pub fn kill_everything(&mut self, now: Time) {
        self.has_killed_everything = true;
        self.drains.cancel();
        let order = StopParams::kill(self.config, self.began(), true);
        let keeper = Unit::Service(self.config.services.len() - 1);
        self.tracker.stop_all(order, keeper, now);
    }

    fn scan_due(&self) -> Option<Time> {
        let dues = [
            self.tracker.scan_due(),
            self.drains.scan_due(),
            self.watch.scan_due(),
        ];
        dues.into_iter().flatten().min()
    }

    pub fn next_wake(&self) -> Option<Time> {
        let timers = [
            self.scan_due(),
            self.tracker.next_wake(),
            self.watch.next_wake(),
            self.cuts.next_wake(),
        ];
        timers.into_iter().flatten().min()
    }

    /// Orders a scan if one is due or another part has `wanted` one, and returns whether it did.
    /// Between scans, single connections are looked at.
    pub fn look(
        &mut self,
        wanted: Option<(Range<ServiceId>, Depth)>,
        now: Time,
        actions: &mut Actions,
    ) -> bool {
        if wanted.is_none() && self.scan_due().is_none_or(|at| now < at) {
            self.watch.advance(now, actions);
            return false;
        }
        let (others, mut depth) = wanted.unwrap_or((0..0, Depth::Outline));
        if self.drains.services().next().is_some() {
            depth = Depth::Full;
        }
        let others = others.chain(self.drains.services()).collect();
        let scan = self.tracker.order_scan(others, depth, now);
        let ports = self.drains.ports().to_vec();
        actions.push(Action::Scan(Scan { ports, ..scan }));
        true
    }

    /// Stops each service whose drain is over. Returns whether the command's is, since its phase
    /// is then due.
    pub fn finish_drains(
        &mut self,
        shares: &ProcessesByUnit<'_>,
        services: &ServiceSet<'_>,
        now: Time,
        actions: &mut Actions,
    ) -> bool {
        let view = |id: ServiceId| self.tracker.view(shares, Unit::Service(id));
        self.watch.on_scan(shares.table().cost, now);
        let mut has_drained_command = false;
        for id in (self.drains).on_scan((shares.table(), &view), &mut self.watch, now, actions) {
            match self.config.command() == Some(id) {
                true => has_drained_command = true,
                false => self.stop_at_once(id, services, now),
            }
        }
        has_drained_command
    }

    /// Follows [`Self::finish_drains`]. The requests in flight are noted ahead of any signal.
    pub fn on_scan(
        &mut self,
        shares: &ProcessesByUnit<'_>,
        now: Time,
        actions: &mut Actions,
    ) -> Vec<Gone> {
        let is_counted = self.has_begun() && shares.table().coverage != Coverage::NoProc;
        for unit in self.tracker.being_stopped().filter(|_| is_counted) {
            if let Unit::Service(id) = unit {
                let connections = self.tracker.view(shares, unit).connections();
                (self.cuts).on_scan((id, &connections), &mut self.watch, now, actions);
            }
        }
        (self.tracker).on_scan(shares, &mut self.watch, now, actions)
    }

    pub fn on_rechecked(&mut self, key: SocketId, socket: Option<&Socket>) {
        self.watch.on_rechecked(key, socket);
        self.cuts.on_rechecked(socket);
    }
}
