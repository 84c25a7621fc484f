//! The listeners of one group, and the bounded queue that they share. Each event goes to one of them.

use super::connection::{Connection, Trouble};
use super::events::Event;
use crate::config::events::EventType;
use crate::config::{ServiceId, ServiceSpec};
use crate::sys::poll::PollSet;
use crate::types::Time;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

const MAX_QUEUED_BYTES: usize = 16 << 20;
/// So that a listener which rejects everything does not spin.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Pool {
    name: String,
    pub subscribed: Vec<EventType>,
    max_queued: usize,
    queue: VecDeque<Event>,
    queued_bytes: usize,
    serial: u64,
    connections: BTreeMap<ServiceId, Connection>,
    pub retry_at: Option<Time>,
    /// The log has said so, since the queue was last empty.
    is_overflowing: bool,
}

impl Pool {
    pub fn configure(&mut self, spec: &ServiceSpec) {
        (self.name, self.subscribed, self.max_queued) =
            (spec.group().into(), spec.events.clone(), spec.event_buffer as usize);
    }

    pub fn add(&mut self, id: ServiceId, connection: Connection) {
        let unanswered = self.connections.insert(id, connection).and_then(|it| it.event);
        self.put_back(unanswered);
    }

    pub fn offer(&mut self, event: &Event) {
        if !self.subscribed.iter().any(|it| it.covers(&event.name)) {
            return;
        }
        self.queue.push_back(Event { pool_serial: self.serial, ..event.clone() });
        (self.serial, self.queued_bytes) =
            (self.serial + 1, self.queued_bytes + event.payload.len());
        while self.queue.len() > self.max_queued || self.queued_bytes > MAX_QUEUED_BYTES {
            self.take();
            if !std::mem::replace(&mut self.is_overflowing, true) {
                log::warn!(
                    "the listener \"{}\" is behind, so its oldest events are being dropped",
                    self.name
                );
            }
        }
    }

    fn take(&mut self) -> Option<Event> {
        self.queue.pop_front().inspect(|it| self.queued_bytes -= it.payload.len())
    }

    fn put_back(&mut self, event: Option<Event>) {
        if let Some(event) = event {
            self.queued_bytes += event.payload.len();
            self.queue.push_front(event);
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        self.connections.values().for_each(|it| it.register(poll_set));
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        let mut unanswered = Vec::new();
        self.connections.retain(|_, connection| {
            let trouble = connection.on_ready(poll_set);
            if trouble == Some(Trouble::Broken) {
                log::warn!(
                    "the listener \"{}\" wrote neither READY nor a RESULT, and gets no more events",
                    self.name
                );
            }
            unanswered.extend(connection.event.take_if(|_| trouble.is_some()));
            trouble != Some(Trouble::Gone)
        });
        self.retry_at.take_if(|at| now >= *at);
        for event in unanswered {
            self.put_back(Some(event));
            self.retry_at = Some(now + RETRY_PAUSE);
        }
    }

    pub fn dispatch(&mut self, server: &str) {
        let ready = self.connections.iter().filter(|it| it.1.is_ready() && self.retry_at.is_none());
        for id in Vec::from_iter(ready.map(|it| *it.0).take(self.queue.len())) {
            if let Some((event, connection)) = self.take().zip(self.connections.get_mut(&id)) {
                let Event { serial, pool_serial, name, .. } = &event;
                // supervisord counts characters, and listeners read as many.
                let (pool, length) = (&self.name, event.payload.chars().count());
                let header = format!(
                    "ver:3.0 server:{server} serial:{serial} pool:{pool} poolserial:{pool_serial} eventname:{name} len:{length}\n"
                );
                connection.send(&header, event);
            }
        }
        self.is_overflowing &= !self.queue.is_empty();
    }
}
