//! Tells a job that happens to listen, as for metrics, from a server.
//!
//! A server with no request to answer is idle. A listener that computes all the same, or waits for
//! a reply of its own, is a job.

use super::history::History;
use super::hold;
use super::params::StopParams;
use super::tree::{NodeId, ProcessTree};
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::is_in_flight;
use crate::types::{Identity, Socket, Time};
use std::collections::HashMap;
use std::time::Duration;

const SECOND_LOOK: Duration = Duration::from_millis(20);
/// A job may pause for this long, and a server may be this long in clearing up after a reply.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The timers of an idle runtime take far less than one part in this many of a core.
const IDLE_SHARE: u32 = 20;

#[derive(Debug)]
struct Look {
    at: Time,
    cpu_time: Duration,
    was_runnable: bool,
    /// It had a request at the first look, so it is a server whatever it does.
    has_served: bool,
    last_worked: Option<Time>,
}

#[derive(Debug, Default)]
pub struct BusyListeners {
    looks: HashMap<Identity, Look>,
    has_looked: bool,
    second_look: Option<Time>,
}

impl BusyListeners {
    /// Whether scans must show what the listeners are doing.
    pub fn needs_activity(&self) -> bool {
        !self.has_looked || self.looks.values().any(|it| !it.has_served)
    }

    /// Returns the listeners that are jobs.
    pub fn observe(
        &mut self,
        params: &StopParams,
        tree: &ProcessTree<'_>,
        view: UnitView<'_>,
        history: &History,
        now: Time,
    ) -> Vec<NodeId> {
        let (mut earlier, mut jobs) = (std::mem::take(&mut self.looks), Vec::new());
        for (id, node) in tree.nodes().iter().enumerate() {
            let has_inherited = tree.parent(node).is_some_and(|it| !it.listeners().is_empty());
            let is_known = node.is_known_server() || (node.is_main && params.is_server);
            if node.listeners().is_empty()
                || has_inherited
                || is_known
                || history.of(node.process).signalled.is_some()
            {
                continue;
            }
            let subtree = tree.subtree(id);
            let cpu_time: Duration = subtree.iter().map(|&it| tree[it].details().cpu_time).sum();
            let is_runnable = tree.any(&subtree, |it| it.details().is_runnable);
            let mut look = earlier.remove(&node.process.identity()).unwrap_or_else(|| {
                let has_served = hold::connections(view, tree, id).into_iter().any(has_request);
                let may_compute = is_runnable || cpu_time > node.details().age / IDLE_SHARE;
                if may_compute && !has_served && !self.has_looked {
                    self.second_look = Some(now + SECOND_LOOK);
                }
                Look { at: now, cpu_time, was_runnable: is_runnable, has_served, last_worked: None }
            });
            if now >= look.at + SECOND_LOOK {
                // On a busy machine a runnable thread may get no CPU at all.
                let has_computed =
                    cpu_time.saturating_sub(look.cpu_time) > (now - look.at) / IDLE_SHARE;
                if has_computed || (is_runnable && look.was_runnable) {
                    look.last_worked = Some(now);
                }
                (look.at, look.cpu_time, look.was_runnable) = (now, cpu_time, is_runnable);
            }
            if tree.any(&subtree, |it| it.details().awaits_reply) {
                look.last_worked = Some(now);
            }
            if !look.has_served && look.last_worked.is_some_and(|at| now < at + MAX_PAUSE) {
                jobs.extend(subtree);
            }
            self.looks.insert(node.process.identity(), look);
        }
        self.has_looked = true;
        jobs
    }

    /// If the first look left doubt, nobody is signalled until the second.
    pub fn pending_look(&self, now: Time) -> Option<Time> {
        self.second_look.filter(|&at| now < at)
    }
}

fn has_request(socket: &Socket) -> bool {
    is_in_flight(socket)
        || socket.tcp_info.is_some_and(|it| it.segments_sent > 0 && it.since_sent < MAX_PAUSE)
}
