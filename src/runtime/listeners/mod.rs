//! Event listeners: services that are told what happens to the others, in supervisord's protocol.

mod connection;
mod events;
mod pool;

use super::capture::Tapped;
use crate::config::{ServiceId, ServiceSpec};
use crate::engine::Engine;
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
    /// By group. With none, nothing is observed.
    pools: BTreeMap<String, Pool>,
    observer: Observer,
}

impl Listeners {
    /// A pool collects events from now on, even before its listeners run.
    pub fn on_services(&mut self, engine: &Engine) {
        let specs = || engine.services().iter().map(|it| it.1.spec()).filter(|it| it.is_listener());
        self.pools.retain(|name, _| specs().any(|it| it.group() == name));
        specs().for_each(|it| _ = self.pool_of(it, engine));
        if !self.pools.is_empty() {
            self.observer.on_services(engine);
        }
    }

    fn pool_of(&mut self, spec: &ServiceSpec, engine: &Engine) -> &mut Pool {
        if self.pools.is_empty() && engine.services().iter().any(|it| it.1.starts() > 0) {
            // What happened before the first listener was added is no news.
            self.observer.on_services(engine);
            self.observer.look(engine);
            self.observer.events.clear();
        }
        let pool = self.pools.entry(spec.group().into()).or_default();
        pool.configure(spec);
        pool
    }

    /// Returns the standard input and output for its next run.
    pub fn connect(
        &mut self,
        id: ServiceId,
        spec: &ServiceSpec,
        engine: &Engine,
    ) -> io::Result<[OwnedFd; 2]> {
        let (connection, its_ends) = Connection::new()?;
        self.pool_of(spec, engine).add(id, connection);
        Ok(its_ends)
    }

    /// Call this often enough for no state to be missed.
    pub fn observe(&mut self, engine: &Engine, output: Vec<Tapped>) {
        if self.pools.is_empty() {
            return;
        }
        for Tapped { from, bytes } in output {
            self.observer.on_output(engine, from.service, from.stream, &bytes);
        }
        self.observer.look(engine);
        let server = engine.options().supervisor.identifier.as_deref().unwrap_or("supervisor");
        let events = std::mem::take(&mut self.observer.events);
        for pool in self.pools.values_mut() {
            events.iter().for_each(|it| pool.offer(it));
            pool.dispatch(server);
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
