//! Tells a job that happens to listen, as for metrics, from a server.
//!
//! A server with no request to answer is idle. A listening process that computes all the same, or
//! waits for a reply or a child of its own, is a job.

use super::history::History;
use super::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::act::hold;
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::likely_has_request;
use crate::types::{Identity, Socket, Time, Wchan};
use std::collections::HashMap;
use std::time::Duration;

/// Long enough to show that an idle server is idle.
const SHORT_LOOK: Duration = Duration::from_millis(20);
/// Long enough to tell work from a burst, such as a collection of garbage or a quick request.
const LONG_LOOK: Duration = Duration::from_millis(120);
/// A job may pause for this long, and a server may be this long in clearing up after a reply.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// Before this age, a program's average use of the CPU is mostly its start-up.
const MIN_AGE: Duration = Duration::from_secs(2);
/// An idle runtime takes under a twentieth of a core.
const IDLE_SHARE: u32 = 20;
/// A job takes over a quarter of a core.
const BUSY_SHARE: u32 = 4;

/// A stretch of time over which one listening process is watched.
#[derive(Debug)]
struct Look {
    since: Time,
    cpu_time: Duration,
    /// On a busy machine, a runnable thread may get no CPU at all.
    was_always_runnable: bool,
    has_served: bool,
    /// Nobody is signalled before the process is looked at again, at this time.
    in_doubt_until: Option<Time>,
    last_worked: Option<Time>,
}

/// What one scan shows of a listening process and all that it runs.
struct Activity {
    cpu_time: Duration,
    is_runnable: bool,
    /// The process has been busy for most of its life.
    is_usually_busy: bool,
    waits_for_own_work: bool,
}

#[derive(Debug, Default)]
pub struct ListeningJobs {
    looks: HashMap<Identity, Look>,
    has_looked: bool,
}

impl ListeningJobs {
    /// Whether scans must show what the listening processes are doing.
    pub fn needs_activity(&self) -> bool {
        !self.has_looked || self.looks.values().any(|look| !look.has_served)
    }

    /// Returns the listening processes that are jobs, with all that they run.
    pub fn observe(
        &mut self,
        params: &StopParams,
        tree: &ProcessTree<'_>,
        view: UnitView<'_>,
        history: &History,
        now: Time,
    ) -> Vec<NodeId> {
        let mut earlier = std::mem::take(&mut self.looks);
        let mut jobs = Vec::new();
        for (id, node) in tree.nodes().iter().enumerate() {
            let has_inherited =
                tree.parent(node).is_some_and(|parent| !parent.listeners().is_empty());
            let is_known = node.is_known_server() || (node.is_main && params.is_server);
            if node.listeners().is_empty()
                || has_inherited
                || is_known
                || history.of(node.process).signalled.is_some()
            {
                continue;
            }
            let subtree = tree.subtree(id);
            let connections = hold::connections(view, tree, id);
            let activity = Activity::of(tree, node, &subtree);
            let mut look = match earlier.remove(&node.process.identity()) {
                Some(look) => look,
                None => Look::new(&activity, node.details().age, !self.has_looked, now),
            };
            // A job may just have been asked for its metrics.
            let recently = if activity.is_usually_busy { now - look.since } else { MAX_PAUSE };
            look.has_served |= connections.into_iter().any(|socket| has_request(socket, recently));
            look.update(&activity, now);
            if !look.has_served && look.last_worked.is_some_and(|at| now < at + MAX_PAUSE) {
                jobs.extend(subtree);
            }
            self.looks.insert(node.process.identity(), look);
        }
        self.has_looked = true;
        jobs
    }

    /// When the next look is due, while the first has left doubt.
    pub fn pending_look(&self) -> Option<Time> {
        let unserved = self.looks.values().filter(|look| !look.has_served);
        unserved.filter_map(|look| look.in_doubt_until).min()
    }
}

impl Activity {
    fn of(tree: &ProcessTree<'_>, node: &Node<'_>, subtree: &[NodeId]) -> Self {
        let cpu_time = subtree.iter().map(|&id| tree[id].details().cpu_time).sum();
        let age = node.details().age;
        // A server's workers have its listening socket too.
        let waits_for_child = node.details().wchan == Wchan::Wait
            && subtree.len() > 1
            && !tree.any(&subtree[1..], Node::is_server);
        Self {
            cpu_time,
            is_runnable: tree.any(subtree, |node| node.details().is_runnable),
            is_usually_busy: cpu_time > age / BUSY_SHARE
                && (age > MIN_AGE || cpu_time > MAX_PAUSE / 2),
            waits_for_own_work: waits_for_child
                || tree.any(subtree, |node| node.details().awaits_reply),
        }
    }
}

impl Look {
    fn new(activity: &Activity, age: Duration, is_before_stop: bool, now: Time) -> Self {
        let may_compute = activity.is_runnable || activity.cpu_time > age / IDLE_SHARE;
        let length = if activity.is_usually_busy && age > MIN_AGE { LONG_LOOK } else { SHORT_LOOK };
        Self {
            since: now,
            cpu_time: activity.cpu_time,
            was_always_runnable: true,
            has_served: false,
            in_doubt_until: if may_compute && is_before_stop { Some(now + length) } else { None },
            last_worked: None,
        }
    }

    fn update(&mut self, activity: &Activity, now: Time) {
        self.was_always_runnable &= activity.is_runnable;
        let elapsed = now - self.since;
        let used = activity.cpu_time.saturating_sub(self.cpu_time);
        let is_busy = used > elapsed / BUSY_SHARE || self.was_always_runnable;
        if activity.waits_for_own_work || (is_busy && elapsed >= LONG_LOOK) {
            self.last_worked = Some(now);
        }
        if self.in_doubt_until.is_some_and(|at| now >= at) {
            let needs_long_look = is_busy && elapsed < LONG_LOOK;
            self.in_doubt_until = if needs_long_look { Some(self.since + LONG_LOOK) } else { None };
        }
        if elapsed >= LONG_LOOK {
            self.since = now;
            self.cpu_time = activity.cpu_time;
            self.was_always_runnable = activity.is_runnable;
        }
    }
}

fn has_request(socket: &Socket, recently: Duration) -> bool {
    likely_has_request(socket)
        || socket.tcp_info.is_some_and(|info| info.segments_sent > 0 && info.since_sent < recently)
}
