//! Whether a request is in flight, and watching for the instant when none is.
//!
//! A scan costs time for every connection. So between scans only one busy connection is watched,
//! which is cheap, and the next scan waits until that one has fallen quiet.

use crate::engine::action::{Action, Actions};
use crate::engine::event::Time;
use crate::types::socket::{Address, Socket, SocketId, SocketState, TcpInfo};
use std::time::Duration;

const RECHECK_INTERVAL: Duration = Duration::from_millis(2);
/// For a request that has already taken long.
const SLOWEST_RECHECK: Duration = Duration::from_millis(20);
/// For connections that cannot be watched one by one.
const SCAN_INTERVAL: Duration = Duration::from_millis(20);
/// A scan that takes longer than this is followed by a rest, which keeps them to 3% of the time.
const CHEAP_SCAN: Duration = Duration::from_millis(2);
const REST_FACTOR: u32 = 32;
const TICKET_TIME: Duration = Duration::from_millis(4);
/// How long a new connection's first request is waited for.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(1);

/// Whether a client may be waiting for the server. In doubt, it is.
pub fn is_in_flight(socket: &Socket) -> bool {
    // The kernel counts a FIN as a byte.
    let has_unread = socket.unread > u32::from(socket.state == SocketState::CloseWait);
    match (socket.state, socket.tcp_info) {
        (SocketState::Listening | SocketState::FinAcked, _) => false,
        // What is unsent is lost if the network namespace goes.
        (SocketState::FinSent, tcp_info) => {
            tcp_info.is_none_or(|tcp_info| tcp_info.bytes_unsent > 1)
        }
        (_, None) => true,
        (_, Some(tcp_info)) if socket.inode == 0 || has_unread || tcp_info.bytes_unsent > 0 => true,
        (state, Some(tcp_info)) if tcp_info.segments_received == 0 => {
            state == SocketState::Established
                && tcp_info.segments_sent == 0
                && tcp_info.since_received < BENEFIT_OF_DOUBT
        }
        (_, Some(tcp_info)) => {
            client_spoke_last(tcp_info).unwrap_or(true) || may_be_after_tickets(tcp_info)
        }
    }
}

/// `None` if that is not known: a quick reply, or a quick next request, falls in the same tick of
/// the kernel's clock as what came before it.
pub fn client_spoke_last(tcp_info: TcpInfo) -> Option<bool> {
    if tcp_info.since_received != tcp_info.since_sent || tcp_info.segments_sent == 0 {
        return Some(tcp_info.since_received <= tcp_info.since_sent);
    }
    // A request would have carried the acknowledgement of the reply before it.
    let is_acknowledged_apart = tcp_info.since_acknowledged < tcp_info.since_received;
    (is_acknowledged_apart || tcp_info.segments_received == 1).then_some(false)
}

/// A TLS 1.3 server sends its session tickets just after the first request has come, and so seems
/// to have answered it.
fn may_be_after_tickets(tcp_info: TcpInfo) -> bool {
    let is_handshake =
        (2..=4).contains(&tcp_info.segments_received) && (2..=4).contains(&tcp_info.segments_sent);
    is_handshake && tcp_info.since_received <= tcp_info.since_sent + TICKET_TIME
}

/// The connections in `sockets` that came in through one of `listeners`.
pub fn accepted_by<'s>(listeners: &[&Address], sockets: &'s [Socket]) -> Vec<&'s Socket> {
    let is_its = |socket: &&Socket| listeners.iter().any(|it| it.covers(&socket.address));
    sockets.iter().filter(is_its).collect()
}

type IsBusy = fn(&Socket) -> bool;

#[derive(Debug, Default)]
pub struct ConnectionWatch {
    /// One busy connection for each that waits, and the test that it is still busy.
    witnesses: Vec<(SocketId, IsBusy)>,
    next_recheck: Time,
    scanned_at: Time,
    rested_at: Time,
    /// One rest may be cut short, so that a single slow request is not waited for twice over.
    has_hurried: bool,
    scan_due: Option<Time>,
}

impl ConnectionWatch {
    /// Each scan makes the watching begin anew.
    pub fn on_scan(&mut self, cost: Duration, now: Time) {
        *self = Self {
            witnesses: Vec::new(),
            next_recheck: now + RECHECK_INTERVAL,
            rested_at: now + cost.saturating_sub(CHEAP_SCAN) * REST_FACTOR,
            scanned_at: now,
            has_hurried: self.has_hurried,
            scan_due: None,
        };
    }

    /// Calls for a scan when those of `sockets` that are `busy` may no longer be.
    pub fn wait_for(&mut self, sockets: &[&Socket], busy: IsBusy, now: Time) {
        let talks = sockets
            .iter()
            .filter(|it| busy(it))
            .filter_map(|it| it.tcp_info);
        // The youngest request is likely to end last.
        match talks.min_by_key(|tcp_info| tcp_info.since_received) {
            Some(tcp_info) => self.witnesses.push((tcp_info.id, busy)),
            None => self.scan_due = Some(self.rested_at.max(now + SCAN_INTERVAL)),
        }
    }

    pub fn scan_due(&self) -> Option<Time> {
        self.scan_due
    }

    pub fn next_wake(&self) -> Option<Time> {
        let recheck = (!self.witnesses.is_empty()).then_some(self.next_recheck);
        recheck.into_iter().chain(self.scan_due).min()
    }

    pub fn advance(&mut self, now: Time, actions: &mut Actions) {
        if now >= self.next_recheck {
            let waited = now.saturating_sub(self.scanned_at);
            self.next_recheck = now + (waited / 20).clamp(RECHECK_INTERVAL, SLOWEST_RECHECK);
            for witness in &self.witnesses {
                actions.push(Action::Recheck(witness.0));
            }
        }
    }

    pub fn on_rechecked(&mut self, key: SocketId, socket: Option<&Socket>) {
        let before = self.witnesses.len();
        self.witnesses
            .retain(|&(watched, busy)| watched != key || socket.is_some_and(busy));
        if self.witnesses.len() < before {
            let rest = self.rested_at - self.scanned_at;
            let was_slow = !rest.is_zero() && self.next_recheck > self.scanned_at + rest / 4;
            let hurries = was_slow && !std::mem::replace(&mut self.has_hurried, true);
            self.scan_due = Some(if hurries {
                self.scanned_at
            } else {
                self.rested_at
            });
        }
    }
}
