//! Stops the services in the reverse of their starting order.

use super::clock::ServiceToStop;
use crate::config::{Phase, ServiceId, Stage, Walk, budget};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::State;
use crate::engine::timers::Timers;
use crate::engine::{Context, LogEvent};
use crate::types::{Time, earliest};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Default)]
pub struct Teardown {
    order: Walk,
    /// The services whose turn has come and that are not gone yet, and when it came.
    stopping: BTreeMap<ServiceId, (ServiceToStop, Time)>,
    /// Those among them that are not signalled while they have input pending, and for how long at most.
    reading: BTreeMap<ServiceId, Option<Time>>,
    /// When the services after each of those stop waiting for it.
    overtakings: Timers<ServiceId>,
    /// Those that are no longer waited for, until the log has named one.
    overtaken: BTreeSet<ServiceId>,
    /// The early call that the timers were set for. A late signal can still bring one.
    early_call: Option<Time>,
    /// The phase that the log last announced.
    phase: Option<Phase>,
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
        let clock = services.stops.clock();
        if std::mem::replace(&mut self.early_call, clock.early_call()) != clock.early_call() {
            for (id, (service, since)) in &self.stopping {
                self.overtakings.set(*id, clock.overtaken_at(service, *since));
            }
        }
        while let Some(id) = self.overtakings.first_due(cx.now) {
            self.overtakings.set(id, None);
            self.order.finish(id);
            self.overtaken.insert(id);
        }
        let due = self.take_due(services);
        let Some(phase) = due.first().map(|it| it.spec.phase) else {
            return false;
        };
        std::mem::take(&mut self.overtaken)
            .pop_first()
            .into_iter()
            .for_each(|id| cx.log(LogEvent::Overtaken(id)));
        services.stops.on_turn(phase, cx.now);
        let clock = services.stops.clock();
        if self.phase.replace(phase) != Some(phase) {
            let limits = due.iter().map(|it| {
                let drain = clock.drain_limit(it, cx.now).unwrap_or_default();
                Some(drain + clock.timeout(it, cx.now + drain)?)
            });
            cx.log(LogEvent::StageBegan(Stage::Stop(phase), budget::longest(limits)));
        }
        for service in due {
            self.overtakings.set(service.id, clock.overtaken_at(&service, cx.now));
            self.stopping.insert(service.id, (service.clone(), cx.now));
            if services.with_input_pending.contains(&service.id) {
                self.reading.insert(service.id, clock.input_deadline(&service, cx.now));
            } else {
                services.stop_in_turn(service, cx);
            }
        }
        true
    }

    /// Or one whose time for that is up. Returns whether there was one.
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
        if let Some((service, _)) = self.stopping.get(&id) {
            services.stop_in_turn(service.clone(), cx);
        }
        true
    }

    fn take_due(&mut self, services: &ServiceManager) -> Vec<ServiceToStop> {
        let mut due = Vec::new();
        while let Some(id) = self.order.next() {
            // One that has exited is stopped too, since it may have left processes behind.
            let has_run = services.set().get(id).is_some_and(|service| {
                service.history().starts > 0 || !matches!(service.state(), State::Waiting(_))
            });
            match has_run.then(|| services.to_stop(id)).flatten() {
                Some(service) => due.push(service),
                None => self.on_stopped(id),
            }
        }
        due
    }
}
