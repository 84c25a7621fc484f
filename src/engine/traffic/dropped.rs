//! Counts the requests that a shutdown leaves unanswered.
//!
//! Each request that a scan finds in flight is followed until its connection ends. The request was
//! dropped if the server has sent nothing more by then. `streams.rs` follows the replies that have
//! begun.

use super::in_flight::client_sent_last;
use super::streams::{Server, Streams};
use super::watch::ConnectionWatch;
use crate::config::ServiceId;
use crate::engine::tracking::UnitView;
use crate::engine::{Action, Context};
use crate::types::{Socket, SocketId, SocketState, TcpInfo, Time};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// The kernel reports a closed socket a little later, from a work queue.
const CLOSE_REPORT_WAIT: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct DroppedRequests {
    pub streams: Streams,
    /// The requests in flight, by the socket's cookie.
    followed: BTreeMap<u64, Request>,
    /// The cookies of the connections that have been counted by other means.
    counted: BTreeSet<u64>,
    by_service: BTreeMap<ServiceId, usize>,
    watches_closed_sockets: bool,
    /// Set once every server has gone.
    give_up_at: Option<Time>,
}

/// A request that a scan found in flight.
#[derive(Debug)]
struct Request {
    /// The connection's counters at that scan.
    info: TcpInfo,
    service: ServiceId,
}

/// Whether a request is unanswered. This is stricter than a drain's test, because here a doubt must
/// not raise a false alarm.
fn awaits_reply(socket: &Socket) -> bool {
    let is_unanswered = |info: TcpInfo| {
        let requests = info.segments_received;
        let replies = info.segments_sent;
        // Where the clock cannot tell, assume that every reply takes as many segments.
        let lacks_one =
            || replies.is_multiple_of(requests - 1) && !replies.is_multiple_of(requests);
        requests > 0 && (socket.unread > 0 || client_sent_last(info).unwrap_or_else(lacks_one))
    };
    socket.state == SocketState::Established && socket.tcp_info.is_some_and(is_unanswered)
}

impl DroppedRequests {
    pub fn by_service(&self) -> &BTreeMap<ServiceId, usize> {
        &self.by_service
    }

    pub fn add(&mut self, id: ServiceId, count: usize) {
        if count > 0 {
            *self.by_service.entry(id).or_default() += count;
        }
    }

    /// Returns whether the connection had not been counted before.
    pub fn mark_counted(&mut self, socket: &Socket) -> bool {
        match socket.tcp_info {
            Some(info) => self.mark_counted_by_id(info.id),
            None => true,
        }
    }

    fn mark_counted_by_id(&mut self, id: SocketId) -> bool {
        self.followed.remove(&id.cookie());
        self.streams.forget(id);
        self.counted.insert(id.cookie())
    }

    /// Follows the streams of a server that a drain is waiting for.
    pub fn on_draining(&mut self, id: ServiceId, view: UnitView<'_>, cx: &mut Context) {
        let sockets = view.connections();
        self.follow_streams(&Server::of(id, view), &sockets, cx);
        self.streams.on_held(&sockets);
    }

    fn follow_streams(&mut self, server: &Server, sockets: &[&Socket], cx: &mut Context) {
        for socket in sockets {
            if socket.tcp_info.is_some_and(|info| !self.counted.contains(&info.id.cookie())) {
                self.streams.on_scan(server, socket, cx);
            }
        }
        if self.streams.is_following_any() {
            self.watch_closed_sockets(cx);
        }
    }

    fn watch_closed_sockets(&mut self, cx: &mut Context) {
        if !self.watches_closed_sockets {
            self.watches_closed_sockets = true;
            cx.push(Action::WatchClosedSockets);
        }
    }

    /// Follows the requests and streams of a server that is being stopped.
    pub fn on_scan(
        &mut self,
        id: ServiceId,
        view: UnitView<'_>,
        watch: &mut ConnectionWatch,
        cx: &mut Context,
    ) {
        let sockets = view.connections();
        self.follow_streams(&Server::of(id, view), &sockets, cx);
        for socket in &sockets {
            let Some(info) = socket.tcp_info else {
                continue;
            };
            if awaits_reply(socket) && !self.counted.contains(&info.id.cookie()) {
                self.followed.insert(info.id.cookie(), Request { info, service: id });
            } else if matches!(socket.state, SocketState::Established | SocketState::CloseWait) {
                // The request was answered, or the client gave up.
                self.followed.remove(&info.id.cookie());
            } else {
                self.count_if_unanswered(info);
            }
        }
        if sockets.iter().any(|socket| awaits_reply(socket)) {
            // Scan again when these end, so as to see the requests that come after them.
            watch.wait_for(&sockets, awaits_reply, cx.now);
            self.watch_closed_sockets(cx);
        }
    }

    /// Takes a connection's final counters.
    pub fn on_closed(&mut self, last: TcpInfo, cx: &mut Context) {
        self.count_if_unanswered(last);
        self.streams.on_ended(last, SocketState::FinAcked, cx);
    }

    fn count_if_unanswered(&mut self, last: TcpInfo) {
        let Some(request) = self.followed.remove(&last.id.cookie()) else {
            return;
        };
        if request.info.segments_sent == last.segments_sent {
            self.add(request.service, 1);
            self.mark_counted_by_id(last.id);
        }
    }

    pub fn on_rechecked(&mut self, id: SocketId, socket: Option<&Socket>, cx: &mut Context) {
        if let Some(&Socket { state, tcp_info: Some(info), .. }) = socket
            && self.give_up_at.is_some()
            && state != SocketState::Established
        {
            self.count_if_unanswered(info);
        }
        self.streams.on_rechecked(id, socket, cx);
    }

    /// Call this once every server has gone. Returns whether the count is final.
    pub fn settle(&mut self, cx: &mut Context) -> bool {
        if self.give_up_at.is_none() {
            self.give_up_at = Some(cx.now + CLOSE_REPORT_WAIT);
            self.streams.on_servers_gone();
            for id in self.in_doubt() {
                cx.push(Action::Recheck(id));
            }
        }
        if cx.is_due(self.give_up_at) {
            self.followed.clear();
            self.streams.give_up();
        }
        self.in_doubt().next().is_none()
    }

    fn in_doubt(&self) -> impl Iterator<Item = SocketId> {
        self.followed.values().map(|request| request.info.id).chain(self.streams.in_doubt())
    }

    pub fn next_wake(&self) -> Option<Time> {
        let give_up_at = self.give_up_at?;
        if self.in_doubt().next().is_some() { Some(give_up_at) } else { None }
    }
}
