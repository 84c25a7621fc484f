//! Event listeners: services that are told what happens to the others, in supervisord's protocol.

mod connection;
mod events;
mod pool;

use super::capture::Tapped;
use crate::config::{ServiceId, ServiceSpec};
use crate::engine::{Engine, StateChanged};
use crate::sys::poll::PollSet;
use crate::types::{Time, earliest};
use connection::Connection;
use events::{Observer, TICK_PERIODS};
use pool::Pool;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

#[derive(Default)]
pub struct Listeners {
    /// By group.
    pools: BTreeMap<String, Pool>,
    observer: Observer,
    /// The name that listeners are told.
    identifier: Option<String>,
}

impl Listeners {
    /// A pool collects events from now on, even before its listeners run.
    pub fn reconcile(&mut self, engine: &Engine, identifier: Option<&str>) {
        let services = engine.services();
        let listeners = || services.specs().filter(|spec| spec.is_listener());
        self.identifier = identifier.map(String::from);
        self.pools.retain(|name, _| listeners().any(|spec| spec.group() == name));
        let has_begun = services.iter().any(|(_, service)| service.history().starts > 0);
        if self.pools.is_empty() && has_begun {
            // What happened before the first listener was added is no news.
            self.observer.look(engine.is_shutting_down());
            self.observer.events.clear();
        }
        for spec in listeners() {
            self.pool_of(spec);
        }
        self.observer.reconcile(services);
        self.deliver();
    }

    fn pool_of(&mut self, spec: &ServiceSpec) -> &mut Pool {
        let pool = self.pools.entry(spec.group().into()).or_default();
        pool.configure(spec);
        pool
    }

    /// Returns the standard input and output for its next run.
    pub fn connect(&mut self, id: ServiceId, spec: &ServiceSpec) -> io::Result<[OwnedFd; 2]> {
        let (connection, its_ends) = Connection::new()?;
        self.pool_of(spec).add(id, connection);
        Ok(its_ends)
    }

    pub fn on_state_changed(&mut self, change: &StateChanged) {
        if !change.spec.is_command() {
            self.observer.on_state_changed(change);
            self.deliver();
        }
    }

    /// Passes on the services' output, the shutdown and the ticks.
    pub fn observe(&mut self, engine: &Engine, output: Vec<Tapped>) {
        if self.pools.is_empty() {
            return;
        }
        for Tapped { from, bytes } in output {
            self.observer.on_output(engine.services(), from.service, from.stream, &bytes);
        }
        self.observer.look(engine.is_shutting_down());
        self.deliver();
    }

    fn deliver(&mut self) {
        let events = std::mem::take(&mut self.observer.events);
        for pool in self.pools.values_mut() {
            for event in &events {
                pool.offer(event);
            }
            pool.dispatch(self.identifier.as_deref().unwrap_or("supervisor"));
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.pools.values().for_each(|it| it.register(poll_set));
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        self.pools.values_mut().for_each(|it| it.on_ready(poll_set, now));
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let is_wanted = |period: &u64| {
            self.pools
                .values()
                .flat_map(|it| &it.subscribed)
                .any(|it| it.covers(&format!("TICK_{period}")))
        };
        let tick = TICK_PERIODS.into_iter().find(is_wanted).map(|period| {
            let clock = events::wall_clock();
            now + (Duration::from_secs((clock.as_secs() / period + 1) * period) - clock)
        });
        earliest([tick, self.pools.values().filter_map(|it| it.retry_at).min()])
    }
}
