//! What a known program's follow-up signal, or its fast one, cuts off.
//!
//! Following the connections would not show the cut: a stream looks answered, and a database says
//! goodbye.
//!
//! `engine/mod.rs` defines "follow-up".

use super::hold;
use crate::config::ServiceId;
use crate::engine::stop::decide::evidence::IDLE_CLIENT_WAIT;
use crate::engine::stop::decide::programs::Program;
use crate::engine::stop::observe::identify;
use crate::engine::stop::observe::tree::{NodeId, ProcessTree};
use crate::engine::tracking::UnitView;
use crate::engine::traffic::dropped::DroppedRequests;
use crate::engine::traffic::in_flight::is_likely_in_flight;
use crate::types::{SocketState, TcpInfo};

pub fn count(
    program: &Program,
    view: UnitView<'_>,
    tree: &ProcessTree<'_>,
    id: NodeId,
    service: ServiceId,
    dropped: &mut DroppedRequests,
) {
    let connections = hold::connections(view, tree, id).into_iter();
    if program.shows_idle_clients {
        for socket in connections {
            dropped.mark_counted(socket);
        }
        let children = tree[id].children.iter().map(|&child| tree[child].process);
        let busy = children.filter(|backend| identify::is_idle_client(backend) == Some(false));
        dropped.add(service, busy.count());
        return;
    }
    let is_in_use = |info: TcpInfo| {
        info.segments_received > 0
            && (!program.keeps_idle_clients || info.since_sent < IDLE_CLIENT_WAIT)
    };
    for socket in connections.filter(|socket| socket.state == SocketState::Established) {
        let is_cut = is_likely_in_flight(socket) || socket.tcp_info.is_some_and(is_in_use);
        if is_cut && dropped.mark_counted(socket) {
            dropped.add(service, 1);
        }
    }
}
