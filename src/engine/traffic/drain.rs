//! When the traffic has gone.

use super::in_flight as traffic;
use super::in_flight::ConnectionWatch;
use crate::config::{Config, ServiceId};
use crate::engine::action::Actions;
use crate::engine::event::Time;
use crate::engine::log_event::LogEvent;
use crate::engine::stop::escalation::UnitView;
use crate::types::process::{Coverage, Snapshot};
use crate::types::socket::{Socket, SocketState};

#[derive(Debug)]
pub struct Drains<'p> {
    config: &'p Config,
    waiting: Vec<Drain>,
}

#[derive(Debug)]
struct Drain {
    /// Whose requests it waits for. That may be nobody's, when there are only ports.
    service: Option<ServiceId>,
    /// It is the step before the first phase, which also waits for `--drain-port`.
    is_step: bool,
    until: Time,
    has_looked: bool,
}

/// Whether its client may still be waiting for something from this side.
fn is_open(socket: &Socket) -> bool {
    socket.state != SocketState::Listening
        && (socket.state != SocketState::FinAcked || socket.inode != 0)
}

impl<'p> Drains<'p> {
    pub fn new(config: &'p Config) -> Self {
        let waiting = Vec::new();
        Self { config, waiting }
    }

    pub fn begin_stage(&mut self, now: Time) {
        let service = self
            .config
            .command()
            .filter(|&id| self.config.services[id].drain.is_some());
        self.begin(service, true, now + self.config.drain_timeout);
    }

    /// Returns whether the service, which is not the command, has a drain to wait out.
    pub fn begin_for(&mut self, id: ServiceId, now: Time, actions: &mut Actions) -> bool {
        let timeout = self.config.services[id]
            .drain
            .filter(|_| self.config.command() != Some(id));
        if let Some(timeout) = timeout {
            actions.tell(LogEvent::Draining(id, timeout));
            self.begin(Some(id), false, now + timeout);
        }
        timeout.is_some()
    }

    fn begin(&mut self, service: Option<ServiceId>, is_step: bool, until: Time) {
        let has_looked = false;
        self.waiting.push(Drain {
            service,
            is_step,
            until,
            has_looked,
        });
    }

    pub fn cancel(&mut self) {
        self.waiting.clear();
    }

    pub fn cancel_for(&mut self, id: ServiceId) {
        self.waiting
            .retain(|drain| drain.is_step || drain.service != Some(id));
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn services(&self) -> impl Iterator<Item = ServiceId> {
        self.waiting.iter().filter_map(|drain| drain.service)
    }

    pub fn ports(&self) -> &[u16] {
        match self.waiting.iter().any(|drain| drain.is_step) {
            true => &self.config.drain_ports,
            false => &[],
        }
    }

    pub fn scan_due(&self) -> Option<Time> {
        let due = |drain: &Drain| {
            if drain.has_looked {
                drain.until
            } else {
                Time::ZERO
            }
        };
        self.waiting.iter().map(due).min()
    }

    /// Returns the services whose drain is over.
    pub fn on_scan<'v>(
        &mut self,
        (table, view): (&Snapshot, &dyn Fn(ServiceId) -> UnitView<'v>),
        watch: &mut ConnectionWatch,
        now: Time,
        actions: &mut Actions,
    ) -> Vec<ServiceId> {
        let (ports, mut drained) = (self.ports().to_vec(), Vec::new());
        let all = table.connections.as_deref().unwrap_or_default();
        let is_on_port = |it: &&Socket| it.address.port().is_some_and(|port| ports.contains(&port));
        let on_ports: Vec<&Socket> = all.iter().filter(is_on_port).collect();
        let is_known = table.connections.is_some() && table.coverage != Coverage::Partial;
        self.waiting.retain_mut(|drain| {
            let view = drain.service.map(view);
            let accepted = view.map(UnitView::connections).unwrap_or_default();
            if !std::mem::replace(&mut drain.has_looked, true) && is_known {
                let has_no_listener = view.is_some_and(|it| {
                    table.coverage == Coverage::Complete && it.listeners().is_empty()
                });
                if has_no_listener || (!ports.is_empty() && on_ports.is_empty()) {
                    actions.tell(LogEvent::NothingListens(
                        drain.service.filter(|_| has_no_listener),
                    ));
                }
            }
            let open = on_ports.iter().filter(|it| is_open(it)).count();
            let in_flight = accepted
                .iter()
                .filter(|it| traffic::is_in_flight(it))
                .count();
            let is_quiet = is_known && open + in_flight == 0;
            match open {
                _ if is_quiet => {}
                _ if now >= drain.until => {
                    actions.tell(LogEvent::DrainRanOut(is_known.then_some((open, in_flight))))
                }
                0 => watch.wait_for(&accepted, traffic::is_in_flight, now),
                _ => watch.wait_for(&on_ports, is_open, now),
            }
            let is_over = is_quiet || now >= drain.until;
            drained.extend(drain.service.filter(|_| is_over));
            !is_over
        });
        drained
    }
}
