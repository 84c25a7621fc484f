//! Stops the services in the reverse of their starting order.
//!
//! `engine/mod.rs` defines "early call".

use super::clock::{Clock, ServiceToStop};
use crate::config::{Phase, ServiceId, Stage, Walk, budget};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::State;
use crate::engine::timers::Timers;
use crate::engine::{Context, LogEvent};
use crate::types::{Time, earliest};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Debug, Default)]
pub struct Teardown {
    order: Walk,
    /// The services whose turn has come and that are not gone yet.
    stopping: BTreeMap<ServiceId, Stopping>,
    /// The stopping services that are not signalled while they have input pending, and until when.
    reading: BTreeMap<ServiceId, Option<Time>>,
    /// When each stopping service is no longer waited for by the services after it.
    overtakings: Timers<ServiceId>,
    /// The services that are no longer waited for, until the log has named one.
    overtaken: BTreeSet<ServiceId>,
    /// The early call that the timers were set for. A late signal can still bring an early call.
    early_call: Option<Time>,
    /// The phase that the log last announced.
    phase: Option<Phase>,
}

#[derive(Debug)]
struct Stopping {
    service: ServiceToStop,
    /// When the service's turn came.
    since: Time,
}

impl Teardown {
    pub fn new(services: &ServiceManager) -> Self {
        Self { order: services.set().graph().stop_order(), ..Self::default() }
    }

    pub fn is_finished(&self) -> bool {
        self.order.has_yielded_all() && self.stopping.is_empty()
    }

    pub fn next_wake(&self) -> Option<Time> {
        earliest(self.reading.values().copied().chain([self.overtakings.next()]))
    }

    pub fn on_stopped(&mut self, id: ServiceId) {
        self.stopping.remove(&id);
        self.reading.remove(&id);
        self.overtaken.remove(&id);
        self.overtakings.set(id, None);
        self.order.finish(id);
    }

    /// Stops the services whose turn has come. Returns whether there were any.
    pub fn advance(&mut self, services: &mut ServiceManager, cx: &mut Context) -> bool {
        if self.stop_one_that_has_read_all(services, cx) {
            return true;
        }
        self.overtake_slow_services(services.stops.clock(), cx.now);

        let due = self.take_due(services);
        let Some(phase) = due.first().map(|service| service.spec.phase) else {
            return false;
        };
        if let Some(&id) = self.overtaken.first() {
            cx.log(LogEvent::Overtaken(id));
        }
        self.overtaken.clear();

        services.stops.on_turn(phase, cx.now);
        let clock = services.stops.clock();
        if self.phase != Some(phase) {
            self.phase = Some(phase);
            let limits = due.iter().map(|service| time_to_stop(service, clock, cx.now));
            cx.log(LogEvent::StageBegan(Stage::Stop(phase), budget::longest(limits)));
        }

        for service in due {
            self.overtakings.set(service.id, clock.overtaken_at(&service, cx.now));
            self.stopping.insert(service.id, Stopping { service: service.clone(), since: cx.now });
            if services.with_input_pending.contains(&service.id) {
                self.reading.insert(service.id, clock.input_deadline(&service, cx.now));
            } else {
                services.stop_in_turn(service, cx);
            }
        }
        true
    }

    /// Stops waiting for each service that has held the later ones back for long enough.
    fn overtake_slow_services(&mut self, clock: Clock, now: Time) {
        if self.early_call != clock.early_call() {
            self.early_call = clock.early_call();
            for (&id, stopping) in &self.stopping {
                self.overtakings.set(id, clock.overtaken_at(&stopping.service, stopping.since));
            }
        }
        while let Some(id) = self.overtakings.first_due(now) {
            self.overtakings.set(id, None);
            self.order.finish(id);
            self.overtaken.insert(id);
        }
    }

    /// Stops one service that has read all its input, or whose time for reading is up. Returns
    /// whether there was one.
    fn stop_one_that_has_read_all(
        &mut self,
        services: &mut ServiceManager,
        cx: &mut Context,
    ) -> bool {
        let finished = self.reading.iter().find(|&(id, &deadline)| {
            !services.with_input_pending.contains(id) || cx.is_due(deadline)
        });
        let Some((&id, _)) = finished else {
            return false;
        };
        self.reading.remove(&id);
        if let Some(stopping) = self.stopping.get(&id) {
            services.stop_in_turn(stopping.service.clone(), cx);
        }
        true
    }

    fn take_due(&mut self, services: &ServiceManager) -> Vec<ServiceToStop> {
        let mut due = Vec::new();
        while let Some(id) = self.order.next() {
            // A service that has exited is stopped too, since it may have left processes behind.
            let has_run = services.set().get(id).is_some_and(|service| {
                service.history().starts > 0 || !matches!(service.state(), State::Waiting(_))
            });
            let to_stop = if has_run { services.to_stop(id) } else { None };
            match to_stop {
                Some(service) => due.push(service),
                None => self.on_stopped(id),
            }
        }
        due
    }
}

/// How long the service's drain and stop may take together. `None` if there is no limit.
fn time_to_stop(service: &ServiceToStop, clock: Clock, now: Time) -> Option<Duration> {
    let drain = clock.drain_limit(service, now).unwrap_or_default();
    Some(drain + clock.timeout(service, now + drain)?)
}
