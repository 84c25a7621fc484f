//! The listeners of one group, and the queue that they share. Each event goes to one of them.

use super::connection::{Connection, Outcome};
use super::events::Event;
use super::printer::Printer;
use super::queue::EventQueue;
use crate::config::events::EventType;
use crate::config::{ServiceId, ServiceSpec};
use crate::sys::poll::PollSet;
use crate::types::{Time, earliest};
use std::collections::BTreeMap;
use std::time::Duration;

/// The pause keeps a listener that rejects everything from spinning.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The shutdown waits no longer than this for a pool to accept its next event.
const MAX_STALL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pool {
    name: String,
    subscribed: Vec<EventType>,
    queue: EventQueue,
    connections: BTreeMap<ServiceId, Connection>,
    printer: Printer,
    retry_at: Option<Time>,
    progress: Progress,
}

/// How the work that is left during the shutdown is getting on.
#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    /// There is no work, or an event has just been accepted.
    #[default]
    Made,
    AwaitedUntil(Time),
    Stalled,
}

impl Pool {
    pub fn configure(&mut self, spec: &ServiceSpec) {
        self.name = spec.group().into();
        self.subscribed = spec.events.clone();
        self.queue.max_events = spec.event_buffer as usize;
    }

    pub fn add(&mut self, id: ServiceId, connection: Connection) {
        let replaced = self.connections.insert(id, connection);
        if let Some(unanswered) = replaced.and_then(|old| old.event) {
            self.queue.put_back(unanswered);
        }
    }

    pub fn wants(&self, event_name: &str) -> bool {
        self.subscribed.iter().any(|kind| kind.covers(event_name))
    }

    pub fn offer(&mut self, event: &Event) {
        if !self.wants(&event.name) {
            return;
        }
        let was_dropping = self.queue.dropped_events > 0;
        self.queue.push(event);
        if !was_dropping && self.queue.dropped_events > 0 {
            log::warn!(
                "the listener \"{}\" is behind, so its oldest events are being dropped",
                self.name
            );
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        for connection in self.connections.values() {
            connection.register(poll_set);
        }
    }

    pub fn next_wake(&self) -> Option<Time> {
        match self.progress {
            Progress::AwaitedUntil(at) => earliest([self.retry_at, Some(at)]),
            Progress::Made | Progress::Stalled => self.retry_at,
        }
    }

    pub fn on_ready(&mut self, poll_set: &PollSet, now: Time) {
        if self.retry_at.is_some_and(|at| now >= at) {
            self.retry_at = None;
        }
        self.connections.retain(|_, connection| {
            let outcomes = connection.on_ready(poll_set);
            for outcome in &outcomes {
                match outcome {
                    Outcome::Accepted(result) => {
                        self.printer.add(result);
                        self.progress = Progress::Made;
                    }
                    Outcome::Broken => log::warn!(
                        "the listener \"{}\" wrote neither READY nor a RESULT, and gets no more events",
                        self.name
                    ),
                    Outcome::Rejected | Outcome::Gone => {}
                }
                if let Some(unanswered) = connection.event.take() {
                    self.queue.put_back(unanswered);
                    self.retry_at = Some(now + RETRY_PAUSE);
                }
            }
            !outcomes.contains(&Outcome::Gone)
        });
    }

    pub fn dispatch(&mut self, server: &str) {
        self.printer.flush();
        if self.retry_at.is_some() || self.printer.unwritten() > 0 {
            return;
        }
        for connection in self.connections.values_mut().filter(|connection| connection.is_ready()) {
            let Some(event) = self.queue.pop() else {
                break;
            };
            let Event { serial, pool_serial, name, .. } = &event;
            let pool = &self.name;
            // supervisord counts characters, and listeners read as many.
            let length = event.payload.chars().count();
            let header = format!(
                "ver:3.0 server:{server} serial:{serial} pool:{pool} poolserial:{pool_serial} eventname:{name} len:{length}\n"
            );
            connection.send(&header, event);
        }
        if self.queue.is_empty() {
            self.log_dropped();
        }
    }

    fn log_dropped(&mut self) {
        match std::mem::take(&mut self.queue.dropped_events) {
            0 => {}
            1 => log::warn!("dropped 1 event for the listener \"{}\"", self.name),
            count => log::warn!("dropped {count} events for the listener \"{}\"", self.name),
        }
    }

    /// The listeners that the shutdown should not signal yet, since they are working through
    /// events.
    pub fn busy_listeners(&mut self, is_output_coming: bool, now: Time) -> Vec<ServiceId> {
        let wants_output = || self.wants("PROCESS_LOG_STDOUT") || self.wants("PROCESS_LOG_STDERR");
        let has_work = !self.queue.is_empty()
            || self.printer.unwritten() > 0
            || self.connections.values().any(|connection| connection.event.is_some())
            || (is_output_coming && wants_output());
        self.progress = match self.progress {
            _ if !has_work => Progress::Made,
            Progress::Made => Progress::AwaitedUntil(now + MAX_STALL),
            // A slow reader of lameduck's output is not the listener's fault.
            Progress::AwaitedUntil(_) if self.printer.unwritten() > 0 => {
                Progress::AwaitedUntil(now + MAX_STALL)
            }
            Progress::AwaitedUntil(at) if now < at => self.progress,
            Progress::AwaitedUntil(_) | Progress::Stalled => Progress::Stalled,
        };
        if !matches!(self.progress, Progress::AwaitedUntil(_)) {
            return Vec::new();
        }
        let working = self.connections.iter().filter(|(_, connection)| !connection.is_broken());
        working.map(|(&id, _)| id).collect()
    }

    /// Drops all that is left. Returns how many bytes of output the pool has ever dropped.
    pub fn finish(&mut self) -> usize {
        for connection in self.connections.values_mut() {
            if let Some(unanswered) = connection.event.take() {
                self.queue.put_back(unanswered);
            }
        }
        self.queue.clear();
        self.log_dropped();
        self.printer.flush();
        self.queue.dropped_output + self.printer.unwritten()
    }
}
