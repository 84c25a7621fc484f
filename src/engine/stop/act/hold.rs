//! Holding back a signal that would cut a request in flight.
//!
//! `engine/mod.rs` defines "early call".

use crate::engine::stop::decide::programs::Hold;
use crate::engine::stop::observe::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::{
    accepted_by, is_in_flight, is_likely_in_flight, may_be_streaming,
};
use crate::types::{Identity, Signal, Socket, Time, earliest};
use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

/// An older request is a long poll or an idle WebSocket, which a short hold would not see end.
const MAX_REQUEST_AGE: Duration = Duration::from_secs(10);

/// How long `signal` would be held if a request were in flight.
///
/// Node.js, Go, the JVM and Ruby catch TERM whether or not the program does. So a handler is no
/// sign that a server drains, and every listening process is held, except the known programs that
/// drain.
pub fn kind(params: &StopParams, tree: &ProcessTree<'_>, id: NodeId, signal: Signal) -> Hold {
    let node = &tree[id];
    if !params.may_hold {
        Hold::None
    } else if node.is_plain_wrapper() && node.serves && node.handles(signal) {
        // The wrapper would pass the signal straight on.
        let is_needed = tree.any(&tree.subtree(id), |below| own_kind(below, signal) != Hold::None);
        if is_needed { Hold::Short } else { Hold::None }
    } else {
        own_kind(node, signal)
    }
}

/// The hold that a process needs for its own sake, whatever it runs.
fn own_kind(node: &Node<'_>, signal: Signal) -> Hold {
    match node.kind.program() {
        Some(program) if node.is_known_server() => program.hold,
        _ if node.listeners().is_empty() || node.ignores(signal) => Hold::None,
        _ if node.handles(signal) => Hold::Short,
        _ => Hold::Long,
    }
}

/// What a hold waits for. A server that may well drain by itself is not held on a mere doubt.
pub fn test(hold: Hold) -> fn(&Socket) -> bool {
    if hold == Hold::Long { is_in_flight } else { is_likely_in_flight }
}

/// The connections that the process has accepted or, if it has no listening socket, that its
/// descendants have accepted.
pub fn connections<'a>(view: UnitView<'a>, tree: &ProcessTree<'_>, id: NodeId) -> Vec<&'a Socket> {
    let mut listeners = BTreeSet::new();
    if !tree[id].is_bypassed() {
        listeners.extend(tree[id].details().addresses());
    }
    if listeners.is_empty() {
        for below in tree.subtree(id) {
            if !tree[below].is_bypassed() {
                listeners.extend(tree[below].details().addresses());
            }
        }
    }
    accepted_by(&listeners, view.snapshot.connections.as_deref().unwrap_or_default())
}

/// Whether the process has a request in flight, or the kernel does not tell.
pub fn is_busy(view: UnitView<'_>, tree: &ProcessTree<'_>, id: NodeId) -> bool {
    view.snapshot.connections.is_none()
        || connections(view, tree, id).into_iter().any(is_likely_in_flight)
}

/// The request that a hold first waited for on one connection.
#[derive(Clone, Copy, Debug)]
struct Request {
    awaited_since: Time,
    segments_received: u32,
    segments_sent: u32,
}

impl Request {
    fn on(socket: &Socket, awaited_since: Time) -> Self {
        let info = socket.tcp_info.unwrap_or_default();
        Self {
            awaited_since,
            segments_received: info.segments_received,
            segments_sent: info.segments_sent,
        }
    }

    /// An upload or a reply may be under way, but a new request takes both sides to speak.
    fn is_still_on(&self, socket: &Socket) -> bool {
        let info = socket.tcp_info.unwrap_or_default();
        self.segments_received == info.segments_received || self.segments_sent == info.segments_sent
    }
}

fn connection_key(socket: &Socket) -> u64 {
    socket.tcp_info.map_or(socket.inode, |info| info.id.cookie())
}

/// A connection that a hold waits for.
pub struct Awaited<'a> {
    pub socket: &'a Socket,
    /// When the hold gives up on the connection.
    pub until: Time,
}

#[derive(Debug, Default)]
pub struct Holds {
    /// When each held process's turn came.
    turns: HashMap<Identity, Time>,
    /// The awaited requests, by connection, so that a wrapper and its server do not both wait for
    /// one request.
    requests: HashMap<u64, Request>,
}

impl Holds {
    pub fn awaited<'a>(
        &self,
        params: &StopParams,
        process: Identity,
        hold: Hold,
        connections: &[&'a Socket],
        now: Time,
    ) -> Vec<Awaited<'a>> {
        let turn = self.turns.get(&process).copied().unwrap_or(now);
        let mut awaited = Vec::new();
        for &socket in connections.iter().filter(|socket| test(hold)(socket)) {
            let until = match hold {
                Hold::None => None,
                Hold::Short => {
                    self.awaited_since(socket, turn, now).map(|since| since + params.short_hold)
                }
                Hold::Long => Some(Time::MAX),
            };
            if let Some(until) = until
                && now < until
            {
                awaited.push(Awaited { socket, until });
            }
        }
        awaited
    }

    /// `None` if a short hold does not wait for the request: it came after the turn, or is too old.
    fn awaited_since(&self, socket: &Socket, turn: Time, now: Time) -> Option<Time> {
        if let Some(request) = self.request_on(socket) {
            return Some(request.awaited_since);
        }
        let Some(info) = socket.tcp_info else {
            return if now == turn { Some(turn) } else { None };
        };
        let age_at_turn = info.since_received.checked_sub(now - turn)?;
        if age_at_turn <= MAX_REQUEST_AGE || may_be_streaming(socket) { Some(turn) } else { None }
    }

    fn request_on(&self, socket: &Socket) -> Option<&Request> {
        self.requests.get(&connection_key(socket)).filter(|request| request.is_still_on(socket))
    }

    pub fn on_held(&mut self, process: Identity, awaited: &[&Socket], now: Time) {
        let Entry::Vacant(turn) = self.turns.entry(process) else {
            return;
        };
        turn.insert(now);
        for socket in awaited {
            if self.request_on(socket).is_none() {
                self.requests.insert(connection_key(socket), Request::on(socket, now));
            }
        }
    }
}

/// When every hold ends: at the early call, or sooner if the timeout requires it.
pub fn latest_end(params: &StopParams) -> Time {
    let by_timeout = params.longest_hold.map(|longest| params.start + longest);
    earliest([params.early_call, by_timeout]).unwrap_or(Time::MAX)
}
