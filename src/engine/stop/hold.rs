//! Holding back a signal that would cut a request in flight.

use super::params::StopParams;
use super::tree::{Node, NodeId, ProcessTree};
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::{accepted_by, is_in_flight};
use crate::types::{Signal, Socket, Time};
use std::time::Duration;

const MAX_HOLD: Duration = Duration::from_secs(5);

/// Whether `signal` would be held if a request were in flight.
pub fn applies(params: &StopParams, node: &Node<'_>, signal: Signal) -> bool {
    let would_die =
        node.details().caught.is_none() || !(node.handles(signal) || node.ignores(signal));
    params.may_hold
        && (node.kind.has(|it| it.cuts_requests) || (would_die && !node.listeners().is_empty()))
}

/// When a hold that began at `since` runs out. `None` if there is no reason to hold.
pub fn deadline(
    params: &StopParams,
    view: UnitView<'_>,
    tree: &ProcessTree<'_>,
    id: NodeId,
    signal: Signal,
    since: Time,
) -> Option<Time> {
    let is_busy = || {
        view.snapshot.connections.is_none()
            || connections(view, tree, id).into_iter().any(is_in_flight)
    };
    let half_time = params.timeout.map_or(Time::MAX, |it| params.start + it / 2);
    (applies(params, &tree[id], signal) && is_busy()).then_some(half_time.min(since + MAX_HOLD))
}

/// The connections that the process, or anything below it, has accepted.
pub fn connections<'a>(view: UnitView<'a>, tree: &ProcessTree<'_>, id: NodeId) -> Vec<&'a Socket> {
    let subtree = tree.subtree(id).into_iter();
    let listeners = subtree.flat_map(|it| tree[it].listeners()).collect();
    accepted_by(&listeners, view.snapshot.connections.as_deref().unwrap_or_default())
}
