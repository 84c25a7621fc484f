//! Event listeners: services that are told what happens to the others, in supervisord's protocol.

mod connection;
mod events;
mod pool;
mod printer;
mod queue;

use super::state::Transitions;
use crate::config::{ServiceId, ServiceSpec};
use crate::engine::{Engine, Service, StateChanged};
use crate::sys::poll::PollSet;
use crate::sys::spawn::Pipes;
use crate::sys::streams::Stream;
use crate::types::{Time, earliest};
use connection::{Connection, Ends};
use events::{Observer, TICK_PERIODS};
use pool::Pool;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

#[derive(Default)]
pub struct Listeners {
    /// By group.
    pools: BTreeMap<String, Pool>,
    observer: Observer,
    /// The server's name in each event's header.
    identifier: String,
    /// The busy listeners, as last reported.
    busy: BTreeSet<ServiceId>,
    /// The bytes of output that pools which are gone had dropped.
    lost_output: usize,
}

impl Listeners {
    /// A pool collects events from now on, even before its listeners run.
    pub fn reconcile(&mut self, engine: &Engine, identifier: String) {
        let services = engine.services();
        let listeners = || services.specs().filter(|spec| spec.is_listener());
        self.identifier = identifier;
        self.pools.retain(|name, pool| {
            let is_wanted = listeners().any(|spec| spec.group() == name);
            if !is_wanted {
                self.lost_output += pool.finish();
            }
            is_wanted
        });

        let has_begun = services.iter().any(|(_, service)| service.history().starts > 0);
        if self.pools.is_empty() && has_begun {
            // What happened before the first listener was added is no news.
            self.observer.emit_state_and_ticks(engine.is_shutting_down());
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

    /// Returns the standard input and output for a listener's next run.
    pub fn connect(&mut self, id: ServiceId, spec: &ServiceSpec) -> io::Result<Pipes> {
        let Ends { connection, pipes } = Connection::open(spec.prints_results)?;
        self.pool_of(spec).add(id, connection);
        Ok(pipes)
    }

    pub fn on_state_changed(&mut self, change: &StateChanged, transitions: &Transitions) {
        self.observer.on_state_changed(change, transitions);
        self.deliver();
    }

    pub fn on_output(&mut self, service: &Service, stream: Stream, text: &str) {
        self.observer.on_output(service, stream, text);
        self.deliver();
    }

    pub fn on_remote_event(&mut self, kind: &str, text: &str) {
        self.observer.on_remote_event(kind, text);
        self.deliver();
    }

    /// Passes on the shutdown, the ticks, and whatever a listener has become ready for.
    pub fn advance(&mut self, is_shutting_down: bool) {
        if !self.pools.is_empty() {
            self.observer.emit_state_and_ticks(is_shutting_down);
            self.deliver();
        }
    }

    fn deliver(&mut self) {
        let events = std::mem::take(&mut self.observer.events);
        for pool in self.pools.values_mut() {
            pool.dispatch(&self.identifier);
            for event in &events {
                pool.offer(event);
                pool.dispatch(&self.identifier);
            }
        }
    }

    /// The listeners that are working through their events. `None` if the set has not changed.
    pub fn busy(
        &mut self,
        is_output_coming: impl FnOnce() -> bool,
        now: Time,
    ) -> Option<BTreeSet<ServiceId>> {
        let is_output_coming = !self.pools.is_empty() && is_output_coming();
        let mut busy = BTreeSet::new();
        for pool in self.pools.values_mut() {
            busy.extend(pool.busy_listeners(is_output_coming, now));
        }
        if busy == self.busy {
            return None;
        }
        self.busy = busy.clone();
        Some(busy)
    }

    /// Returns how many bytes of the services' output have been dropped in all.
    pub fn finish(&mut self) -> usize {
        for mut pool in std::mem::take(&mut self.pools).into_values() {
            self.lost_output += pool.finish();
        }
        self.lost_output
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for pool in self.pools.values() {
            pool.register(poll_set);
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        for pool in self.pools.values_mut() {
            pool.on_ready(poll_set, now);
        }
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let is_wanted =
            |period: &u64| self.pools.values().any(|pool| pool.wants(&format!("TICK_{period}")));
        let tick = TICK_PERIODS.into_iter().find(is_wanted).map(|period| {
            let clock = events::wall_clock();
            let next_tick = Duration::from_secs((clock.as_secs() / period + 1) * period);
            now + (next_tick - clock)
        });
        earliest(self.pools.values().map(Pool::next_wake).chain([tick]))
    }
}
