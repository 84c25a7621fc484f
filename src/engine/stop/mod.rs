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
use super::event::{Owner, Time};
use super::exit::code::Outcome;
use super::log_event::Note;
use super::service::set::Services;
use super::service::state::State;
use super::shutdown::sequence::{Awaited, Beginning};
use super::shutdown::trigger::Request;
use super::stop::escalation as stopper;
use super::tracking::by_unit::Shares;
use super::tracking::{Descendants, Gone};
use super::traffic::drain::Drains;
use super::traffic::dropped::Cuts;
use super::traffic::in_flight::Watch;
use crate::config::budget;
use crate::config::budget::{Step, Turn};
use crate::config::{CheckId, Phase, Plan, ServiceId};
use crate::types::process::Coverage;
use crate::types::socket::{Socket, SocketId};
use escalation::{Order, View};
use std::ops::Range;
use std::time::Duration;

#[derive(Debug)]
pub struct Stops<'p> {
    plan: &'p Plan,
    /// Of the stop of everything. Before that, only single owners are stopped.
    beginning: Option<Beginning>,
    request: Option<Request>,
    has_killed_everything: bool,
    descendants: Descendants,
    drains: Drains<'p>,
    watch: Watch,
    cuts: Cuts,
}

impl<'p> Stops<'p> {
    pub fn new(plan: &'p Plan, adopts_orphans: bool) -> Self {
        let sole_owner = plan.runs_one_program().then_some(Owner::Service(0));
        Self {
            plan,
            beginning: None,
            request: None,
            has_killed_everything: false,
            descendants: Descendants::new(adopts_orphans, sole_owner),
            drains: Drains::new(plan),
            watch: Watch::default(),
            cuts: Cuts::default(),
        }
    }

    pub fn descendants(&self) -> &Descendants {
        &self.descendants
    }

    pub fn descendants_mut(&mut self) -> &mut Descendants {
        &mut self.descendants
    }

    pub fn cuts(&mut self) -> &mut Cuts {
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
        let latest = stopper::latest(self.began(), self.plan.grace);
        self.descendants.give_up_by(latest);
    }

    /// It shapes the orders that are still to come, even in a stop that had another cause.
    pub fn on_request(&mut self, request: Request) {
        self.request = Some(request);
    }

    pub fn awaited(&self, services: &Services<'_>) -> Awaited {
        Awaited {
            server: !services.have_nothing_to_serve(),
            drain: self.drains.is_waiting(),
            phase: self.descendants.is_stopping_any_in_turn(),
            any_stop: self.descendants.is_stopping_any(),
        }
    }

    /// By when the stop was to be over, and when the grace is as good as used up. A run that
    /// simply came to its end has neither.
    pub fn deadlines(&self, outcome: Outcome) -> (Time, Time) {
        let after =
            |limit: Option<Duration>| stopper::latest(self.began(), limit).unwrap_or(Time::MAX);
        match outcome {
            Outcome::Exited => (Time::MAX, Time::MAX),
            Outcome::Forced => (Time::ZERO, after(self.plan.grace)),
            _ => (
                after(budget::total(&budget::steps(self.plan))),
                after(self.plan.grace),
            ),
        }
    }

    fn turn(&self, phase: Phase) -> Turn {
        let owners = self.descendants.owners();
        Turn::of(self.plan, phase, &|id| {
            owners.may_have_processes(Owner::Service(id))
        })
    }

    pub fn order(&self, id: ServiceId, services: &Services<'_>, now: Time) -> Order {
        let is_running = !matches!(services.state(id), State::Ended | State::Clearing(_));
        let (turn, times) = (self.turn(self.plan.services[id].phase), (self.began(), now));
        Order::for_service(self.plan, (id, is_running), self.request, turn, times)
    }

    /// What its stop is doing to each of its processes, or would do.
    pub fn forecast(
        &self,
        (id, view): (ServiceId, View<'_>),
        services: &Services<'_>,
        now: Time,
    ) -> Vec<Forecast> {
        match self.descendants.stopper(Owner::Service(id)) {
            Some(stopper) => stopper.forecast(view, now),
            None => stopper::forecast(&self.order(id, services, now), view, None, now),
        }
    }

    pub fn stop_at_once(&mut self, id: ServiceId, services: &Services<'_>, now: Time) {
        self.drains.cancel_for(id);
        let order = self.order(id, services, now);
        self.descendants.stop(Owner::Service(id), order, now);
    }

    /// One that has ended has no requests to wait for.
    pub fn drain_and_stop(
        &mut self,
        id: ServiceId,
        services: &Services<'_>,
        now: Time,
        actions: &mut Actions,
    ) {
        if services.state(id) == State::Ended || !self.drains.begin_for(id, now, actions) {
            self.stop_at_once(id, services, now);
        }
    }

    pub fn begin_drain_step(&mut self, now: Time) {
        self.drains.begin_step(now);
    }

    pub fn stop_phase(
        &mut self,
        phase: Phase,
        services: &Services<'_>,
        now: Time,
        actions: &mut Actions,
    ) {
        let (ids, elapsed) = (self.plan.ids_of(phase), now - self.began().unwrap_or(now));
        let limit = (self.turn(phase)).limit(&self.plan.services[ids.clone()], elapsed);
        // The step before may have been cut short.
        self.drains.cancel();
        actions.tell(Note::StepBegan(Step::Stop(phase), limit));
        ids.for_each(|id| self.drain_and_stop(id, services, now, actions));
    }

    /// Kills what a try has left.
    pub fn clear_check(&mut self, check: CheckId, now: Time) {
        let order = Order::kill(self.plan, self.began(), false);
        self.descendants.clear(Owner::Check(check), order, now);
    }

    pub fn kill_everything(&mut self, now: Time) {
        self.has_killed_everything = true;
        self.drains.cancel();
        let order = Order::kill(self.plan, self.began(), true);
        let keeper = Owner::Service(self.plan.services.len() - 1);
        self.descendants.stop_all(order, keeper, now);
    }

    fn scan_due(&self) -> Option<Time> {
        let dues = [
            self.descendants.scan_due(),
            self.drains.scan_due(),
            self.watch.scan_due(),
        ];
        dues.into_iter().flatten().min()
    }

    pub fn next_wake(&self) -> Option<Time> {
        let timers = [
            self.scan_due(),
            self.descendants.next_wake(),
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
        let scan = self.descendants.order_scan(others, depth, now);
        let ports = self.drains.ports().to_vec();
        actions.push(Action::Scan(Scan { ports, ..scan }));
        true
    }

    /// Stops each service whose drain is over. Returns whether the command's is, since its phase
    /// is then due.
    pub fn finish_drains(
        &mut self,
        shares: &Shares<'_>,
        services: &Services<'_>,
        now: Time,
        actions: &mut Actions,
    ) -> bool {
        let view = |id: ServiceId| self.descendants.view(shares, Owner::Service(id));
        self.watch.on_scan(shares.table().cost, now);
        let mut has_drained_command = false;
        for id in (self.drains).on_scan((shares.table(), &view), &mut self.watch, now, actions) {
            match self.plan.command() == Some(id) {
                true => has_drained_command = true,
                false => self.stop_at_once(id, services, now),
            }
        }
        has_drained_command
    }

    /// Follows [`Self::finish_drains`]. The requests in flight are noted ahead of any signal.
    pub fn on_scan(&mut self, shares: &Shares<'_>, now: Time, actions: &mut Actions) -> Vec<Gone> {
        let is_counted = self.has_begun() && shares.table().coverage != Coverage::NoProc;
        for owner in self.descendants.being_stopped().filter(|_| is_counted) {
            if let Owner::Service(id) = owner {
                let connections = self.descendants.view(shares, owner).connections();
                (self.cuts).on_scan((id, &connections), &mut self.watch, now, actions);
            }
        }
        (self.descendants).on_scan(shares, &mut self.watch, now, actions)
    }

    pub fn on_rechecked(&mut self, key: SocketId, socket: Option<&Socket>) {
        self.watch.on_rechecked(key, socket);
        self.cuts.on_rechecked(socket);
    }
}
