//! Waits for a server's traffic to end.

use super::in_flight::{has_request, is_in_flight};
use super::watch::ConnectionWatch;
use crate::config::ServiceId;
use crate::engine::tracking::UnitView;
use crate::engine::{Context, LogEvent};
use crate::types::{Coverage, Snapshot, Socket, SocketState, Time};

#[derive(Debug, Default)]
pub struct Drains {
    drains: Vec<Drain>,
}

#[derive(Debug)]
struct Drain {
    /// The drain waits until this service has no request in flight.
    service: Option<ServiceId>,
    /// The drain also waits until no connection at all to these ports is open.
    ports: Ports,
    deadline: Time,
    has_scanned: bool,
}

#[derive(Debug, Default)]
pub struct Ports {
    pub numbers: Vec<u16>,
    /// If one of these services shares a port with another program, only its own connections count.
    pub services: Vec<ServiceId>,
}

impl Drains {
    pub fn begin(&mut self, service: Option<ServiceId>, ports: Ports, deadline: Time) {
        self.drains.push(Drain { service, ports, deadline, has_scanned: false });
    }

    pub fn cancel(&mut self, id: ServiceId) {
        self.drains.retain(|drain| drain.service != Some(id));
    }

    pub fn is_empty(&self) -> bool {
        self.drains.is_empty()
    }

    pub fn services(&self) -> impl Iterator<Item = ServiceId> {
        let with_ports = self.drains.iter().filter(|drain| !drain.ports.numbers.is_empty());
        let of_ports = with_ports.flat_map(|drain| &drain.ports.services);
        self.drains.iter().filter_map(|drain| drain.service).chain(of_ports.copied())
    }

    pub fn ports(&self) -> Vec<u16> {
        self.drains.iter().flat_map(|drain| &drain.ports.numbers).copied().collect()
    }

    pub fn scan_due(&self) -> Option<Time> {
        let due = |drain: &Drain| {
            if drain.has_scanned { drain.deadline } else { Time::ZERO }
        };
        self.drains.iter().map(due).min()
    }

    /// Returns the services whose drain is over.
    pub fn on_scan<'v>(
        &mut self,
        snapshot: &Snapshot,
        view: impl Fn(ServiceId) -> UnitView<'v>,
        watch: &mut ConnectionWatch,
        cx: &mut Context,
    ) -> Vec<ServiceId> {
        let mut drained = Vec::new();
        self.drains.retain_mut(|drain| {
            if !drain.is_over(snapshot, drain.service.map(&view), watch, cx) {
                return true;
            }
            if let Some(id) = drain.service {
                drained.push(id);
            }
            false
        });
        drained
    }
}

impl Drain {
    fn is_over(
        &mut self,
        snapshot: &Snapshot,
        view: Option<UnitView<'_>>,
        watch: &mut ConnectionWatch,
        cx: &mut Context,
    ) -> bool {
        let is_known = snapshot.connections.is_some() && snapshot.coverage != Coverage::Partial;
        let is_on_port = |socket: &&Socket| {
            socket.address.port().is_some_and(|port| self.ports.numbers.contains(&port))
        };
        let on_ports: Vec<&Socket> =
            snapshot.connections.iter().flatten().filter(is_on_port).collect();
        let is_first_scan = !self.has_scanned;
        self.has_scanned = true;
        if is_first_scan && is_known {
            if snapshot.coverage == Coverage::Complete
                && view.is_some_and(|view| view.listeners().is_empty())
            {
                cx.log(LogEvent::NothingListens(self.service));
            } else if !self.ports.numbers.is_empty() && on_ports.is_empty() {
                cx.log(LogEvent::NothingListens(None));
            }
        }
        let accepted = view.map(UnitView::connections).unwrap_or_default();
        let open = on_ports.iter().filter(|socket| is_open(socket)).count();
        let in_flight = accepted.iter().filter(|socket| is_in_flight(socket)).count();
        if is_known && open + in_flight == 0 {
            return true;
        }
        if cx.now >= self.deadline {
            if is_known {
                cx.log(LogEvent::DrainRanOut { open, in_flight });
            } else {
                cx.log(LogEvent::DrainRanOutUncounted);
            }
            return true;
        }
        let awaited = if open == 0 { &accepted } else { &on_ports };
        if awaited.iter().any(|socket| has_request(socket)) {
            // The reply may be a stream, which a scan must see if it is to count as cut.
            watch.wait_for(awaited, has_request, cx.now);
        } else if open == 0 {
            watch.wait_for(awaited, is_in_flight, cx.now);
        } else {
            watch.wait_for(awaited, is_open, cx.now);
        }
        false
    }
}

/// Whether the client may still expect something from the server.
fn is_open(socket: &Socket) -> bool {
    socket.state != SocketState::Listening
        && (socket.state != SocketState::FinAcked || socket.inode != 0)
}
