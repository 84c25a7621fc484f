//! Holding back a signal that would cut a request in flight.

use super::params::StopParams;
use super::programs::Hold;
use super::tree::{NodeId, ProcessTree};
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::{accepted_by, is_in_flight, is_likely_in_flight};
use crate::types::{Identity, Signal, Socket, Time, earliest};
use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

/// The limit for a server that may need time after its signal.
const SHORT_HOLD: Duration = Duration::from_secs(3);

/// How long `signal` would be held if a request were in flight.
///
/// Node.js, Go, the JVM and Ruby catch TERM whether or not the program does. So a handler is no
/// sign that a server drains, and every listener is held but the known ones that do.
pub fn kind(params: &StopParams, tree: &ProcessTree<'_>, id: NodeId, signal: Signal) -> Hold {
    let own = |id: NodeId| match (&tree[id], tree[id].kind.program()) {
        (node, Some(program)) if node.is_known_server() => program.hold,
        (node, _) if node.listeners().is_empty() || node.ignores(signal) => Hold::None,
        (node, _) if node.handles(signal) => Hold::Short,
        _ => Hold::Long,
    };
    let node = &tree[id];
    if !params.may_hold {
        Hold::None
    } else if node.is_plain_wrapper() && node.serves && node.handles(signal) {
        // It would pass the signal straight on.
        let is_needed = tree.subtree(id).into_iter().any(|it| own(it) != Hold::None);
        if is_needed { Hold::Short } else { Hold::None }
    } else {
        own(id)
    }
}

/// What a hold waits for. A server that may well drain by itself is not held on a mere doubt.
pub fn test(hold: Hold) -> fn(&Socket) -> bool {
    if hold == Hold::Long { is_in_flight } else { is_likely_in_flight }
}

/// The connections that the process has accepted or, if it has no listener, anything below it.
pub fn connections<'a>(view: UnitView<'a>, tree: &ProcessTree<'_>, id: NodeId) -> Vec<&'a Socket> {
    let of = |id: NodeId| tree[id].details().addresses().filter(move |_| !tree[id].is_bypassed());
    let mut listeners = BTreeSet::from_iter(of(id));
    if listeners.is_empty() {
        listeners.extend(tree.subtree(id).into_iter().flat_map(of));
    }
    accepted_by(&listeners, view.snapshot.connections.as_deref().unwrap_or_default())
}

/// Whether it has a request in flight, or the kernel does not tell.
pub fn is_busy(view: UnitView<'_>, tree: &ProcessTree<'_>, id: NodeId) -> bool {
    view.snapshot.connections.is_none()
        || connections(view, tree, id).into_iter().any(is_likely_in_flight)
}

/// A request: its connection, and how many segments had been sent on that before its reply.
type RequestKey = (u64, u32);

fn key(socket: &Socket) -> RequestKey {
    socket.tcp_info.map_or((socket.inode, 0), |it| (it.id.cookie(), it.segments_sent))
}

#[derive(Debug, Default)]
pub struct Holds {
    /// When each held process's turn came.
    since: HashMap<Identity, Time>,
    /// When each request was first waited for. A wrapper and its server do not both wait for one.
    requests: HashMap<RequestKey, Time>,
}

impl Holds {
    /// The requests that a hold waits for, each with when it gives up on that one.
    pub fn awaited<'a>(
        &self,
        process: Identity,
        hold: Hold,
        connections: &[&'a Socket],
        now: Time,
    ) -> Vec<(&'a Socket, Time)> {
        let since = self.since.get(&process).copied();
        let until = |socket: &Socket| match (hold, self.requests.get(&key(socket)), since) {
            (Hold::None, ..) => None,
            (Hold::Long, ..) => Some(Time::MAX),
            (Hold::Short, Some(&first), _) => Some(first + SHORT_HOLD),
            (Hold::Short, None, None) => Some(now + SHORT_HOLD),
            // A reply that has begun changes the key. A request that came after the turn is not
            // waited for.
            (Hold::Short, None, Some(since)) => socket
                .tcp_info
                .filter(|it| it.since_received > now - since)
                .map(|_| since + SHORT_HOLD),
        };
        let in_flight = connections.iter().filter(|it| test(hold)(it));
        in_flight.filter_map(|&it| Some((it, until(it).filter(|&at| now < at)?))).collect()
    }

    pub fn on_held(&mut self, process: Identity, awaited: &[&Socket], now: Time) {
        if let Entry::Vacant(entry) = self.since.entry(process) {
            entry.insert(now);
            for socket in awaited {
                self.requests.entry(key(socket)).or_insert(now);
            }
        }
    }
}

/// No hold lasts past the early call, or takes more than half of the timeout.
pub fn latest_end(params: &StopParams) -> Time {
    earliest([params.early_call, params.timeout.map(|it| params.start + it / 2)])
        .unwrap_or(Time::MAX)
}
