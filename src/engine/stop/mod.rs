//! Stopping one unit's process tree.
//!
//! `observe/` reads the scans, `decide/` applies the stop rule, and `act/` sends the signals.
//!
//! This file takes a service from its drain to its stop, and orders the scans that both need.
//!
//! `engine/mod.rs` defines "stop rule" and "early call".

mod act;
mod decide;
mod observe;
pub mod params;
pub mod set;

#[cfg(test)]
pub use act::escalation;
pub use decide::{decision, forecast};
pub use observe::{identify, tree};

use super::shutdown::clock::{Clock, ServiceToStop};
use super::shutdown::trigger::ShutdownSignal;
use super::tracking::{ProcessTracker, ProcessesByUnit, UnitView};
use super::traffic::Traffic;
use super::traffic::drain::{Drains, Ports};
use crate::config::{CheckId, Options, Phase, ServiceId, Stage};
use crate::engine::{Action, Context, Depth, Host, LogEvent, ProcessList, Scan, Unit};
use crate::types::{Coverage, Socket, SocketId, Time, earliest};
use forecast::Forecast;
use params::StopParams;
use set::{Gone, TreeStops};
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Debug)]
pub struct StopManager {
    pub trees: TreeStops,
    pub traffic: Traffic,
    options: Rc<Options>,
    clock: Clock,
    has_logged_early_call: bool,
    drains: Drains,
    /// The services that will be stopped once their drain is over.
    draining: BTreeMap<ServiceId, ServiceToStop>,
}

impl StopManager {
    pub fn new(options: Rc<Options>, sole_unit: Option<Unit>, host: Host) -> Self {
        Self {
            trees: TreeStops::new(ProcessTracker::new(sole_unit), host),
            traffic: Traffic::default(),
            clock: Clock { limit: options.platform_limit, ..Clock::default() },
            has_logged_early_call: false,
            options,
            drains: Drains::default(),
            draining: BTreeMap::new(),
        }
    }

    pub fn set_options(&mut self, options: Rc<Options>) {
        self.options = options;
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn is_shutting_down(&self) -> bool {
        self.clock.start.is_some()
    }

    /// A service that was draining for a restart serves on until its turn in the shutdown.
    pub fn begin_shutdown(&mut self, now: Time) {
        self.cancel_drains();
        self.clock.start = Some(now);
        self.trees.give_up_at(self.clock.give_up_at(self.options.grace));
    }

    /// The command gets this signal and the platform's clock starts, even if the shutdown had begun
    /// for another reason.
    pub fn on_shutdown_signal(&mut self, signal: ShutdownSignal) {
        self.clock.signal = Some(signal);
        self.trees.set_early_call(self.clock.early_call());
    }

    /// The turn of some services in `phase` has come.
    pub fn on_turn(&mut self, phase: Phase, now: Time) {
        self.clock.first_stop.get_or_insert(now);
        if phase != Phase::Command {
            self.clock.after_command.get_or_insert(now);
        }
    }

    pub fn params(&self, service: &ServiceToStop, now: Time) -> StopParams {
        let is_running = self.trees.is_running(Unit::Service(service.id));
        StopParams::for_service(&self.options, service, is_running, self.clock, now)
    }

    /// What the service's stop is doing to each of its processes, or would do.
    pub fn forecast(
        &self,
        service: &ServiceToStop,
        view: UnitView<'_>,
        now: Time,
    ) -> Vec<Forecast> {
        match self.trees.get(Unit::Service(service.id)) {
            Some(stop) => stop.forecast(view, now),
            None => forecast::forecast(&self.params(service, now), view, None, now),
        }
    }

    /// A service that keeps its leftovers also keeps its detached jobs, until the shutdown.
    fn spare_detached_jobs(&mut self, service: &ServiceToStop) {
        if service.spec.keeps_leftovers && !self.is_shutting_down() {
            self.trees.detached.spare(Unit::Service(service.id));
        }
    }

    /// Stops the service with no drain, no hold, and no wait for a scheduled run.
    pub fn stop_at_once(&mut self, service: &ServiceToStop, now: Time) {
        self.spare_detached_jobs(service);
        if self.draining.remove(&service.id).is_some() {
            self.drains.cancel(service.id);
        }
        self.trees.stop(
            Unit::Service(service.id),
            StopParams { may_hold: false, is_left_to_finish: false, ..self.params(service, now) },
        );
    }

    /// Begins the service's drain, or its stop if it needs no drain. The command's drain is a stage
    /// of the shutdown, so it is over by now.
    pub fn drain_and_stop(&mut self, service: ServiceToStop, cx: &mut Context) {
        self.spare_detached_jobs(&service);
        let is_running = self.trees.is_running(Unit::Service(service.id));
        match self.clock.drain_limit(&service, cx.now) {
            Some(timeout) if is_running => {
                cx.log(LogEvent::Draining(service.id, timeout));
                self.drains.begin(Some(service.id), Ports::default(), cx.now + timeout);
                self.draining.insert(service.id, service);
            }
            Some(_) | None => {
                self.trees.stop(Unit::Service(service.id), self.params(&service, cx.now))
            }
        }
    }

    /// `command` is given if its requests are to be waited for. Any of `services` may listen on a
    /// `--drain-port`.
    pub fn begin_drain_stage(
        &mut self,
        command: Option<ServiceId>,
        services: Vec<ServiceId>,
        cx: &mut Context,
    ) {
        let limit = self.clock.drain_stage_limit(self.options.drain_timeout, cx.now);
        cx.log(LogEvent::StageBegan(Stage::Drain, Some(limit)));
        self.drains.begin(
            command,
            Ports { numbers: self.options.drain_ports.clone(), services },
            cx.now + limit,
        );
    }

    pub fn is_stopping(&self, id: ServiceId) -> bool {
        self.draining.contains_key(&id) || self.trees.is_stopping(Unit::Service(id))
    }

    pub fn is_draining(&self) -> bool {
        !self.drains.is_empty()
    }

    pub fn cancel_drains(&mut self) {
        self.drains = Drains::default();
        self.draining.clear();
    }

    fn kill_params(&self, now: Time) -> StopParams {
        StopParams::kill(self.clock.give_up_at(self.options.grace), now)
    }

    /// Kills what a check has left running.
    pub fn kill_check(&mut self, check: CheckId, now: Time) {
        let unit = Unit::Check(check);
        if self.trees.tracker.may_have_processes(unit) && !self.trees.is_stopping(unit) {
            self.trees.stop(unit, self.kill_params(now));
        }
    }

    pub fn kill_everything(&mut self, last_service: ServiceId, now: Time) {
        self.cancel_drains();
        let params = StopParams { is_for_shutdown: true, ..self.kill_params(now) };
        self.trees.stop_all(params, Unit::Service(last_service));
    }

    fn scan_due(&self) -> Option<Time> {
        let watch = &self.traffic.watch;
        let look = self.traffic.dropped.streams.next_look().map(|at| watch.after_rest(at));
        earliest([self.trees.scan_due(), self.drains.scan_due(), watch.scan_due(), look])
    }

    pub fn next_wake(&self) -> Option<Time> {
        earliest([
            self.scan_due(),
            self.trees.next_wake(),
            self.traffic.watch.next_wake(),
            self.traffic.dropped.next_wake(),
        ])
    }

    /// Starts a scan if one is due or another part has `wanted` one, and returns whether it did.
    /// Between scans, single connections are rechecked.
    pub fn scan_if_due(&mut self, wanted: Option<Scan>, cx: &mut Context) -> bool {
        if wanted.is_none() && !cx.is_due(self.scan_due()) {
            self.traffic.watch.advance(cx);
            return false;
        }

        let mut scan = wanted.unwrap_or_default();
        for id in self.drains.services() {
            scan.units.insert(Unit::Service(id));
            scan.depth = Depth::Full;
        }
        scan.ports = self.drains.ports();
        self.trees.plan_scan(&mut scan, cx.now);
        cx.push(Action::Scan(scan));
        true
    }

    /// Stops each service whose drain is over. Returns whether the command's drain is over.
    pub fn finish_drains(&mut self, by_unit: &ProcessesByUnit<'_>, cx: &mut Context) -> bool {
        let view = |id: ServiceId| self.trees.view(by_unit, Unit::Service(id));
        self.traffic.watch.on_scan(by_unit.snapshot.cost, cx.now);
        let mut is_command_drained = false;
        for id in self.drains.on_scan(by_unit.snapshot, view, &mut self.traffic.watch, cx) {
            match self.draining.remove(&id) {
                Some(service) => self.stop_at_once(&service, cx.now),
                None => is_command_drained = true,
            }
        }
        is_command_drained
    }

    /// Call this after [`Self::finish_drains`].
    pub fn on_scan(&mut self, by_unit: &ProcessesByUnit<'_>, cx: &mut Context) -> Vec<Gone> {
        // The requests in flight are noted before any signal can cut them.
        if self.is_shutting_down() && by_unit.snapshot.coverage != Coverage::NoProc {
            for id in self.drains.services() {
                let view = self.trees.view(by_unit, Unit::Service(id));
                self.traffic.dropped.on_draining(id, view, cx);
            }
            for unit in self.trees.units() {
                if let Unit::Service(id) = unit {
                    let view = self.trees.view(by_unit, unit);
                    self.traffic.dropped.on_scan(id, view, &mut self.traffic.watch, cx);
                }
            }
        }
        self.traffic.dropped.streams.judge_ended(by_unit.snapshot, cx);
        if cx.is_due(self.clock.early_call()) && !self.has_logged_early_call {
            self.log_early_call(by_unit, cx);
        }
        self.trees.on_scan(by_unit, &mut self.traffic, cx)
    }

    /// Logs who is still running at the early call, if anyone may be.
    fn log_early_call(&mut self, by_unit: &ProcessesByUnit<'_>, cx: &mut Context) {
        let views = Vec::from_iter(self.trees.units().map(|unit| self.trees.view(by_unit, unit)));
        if views.iter().all(|view| view.is_surely_empty()) {
            return;
        }

        let mut running = ProcessList::default();
        for view in views {
            running.append(&ProcessList::of_living(view.processes));
        }
        cx.log(LogEvent::EarlyCall(running));
        self.has_logged_early_call = true;
    }

    pub fn on_rechecked(&mut self, id: SocketId, socket: Option<&Socket>, cx: &mut Context) {
        self.traffic.watch.on_rechecked(id, socket);
        self.traffic.dropped.on_rechecked(id, socket, cx);
    }
}
