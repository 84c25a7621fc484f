//! Tells a job that happens to listen, as for metrics, from a server.
//!
//! A server with no request to answer is idle. A listener that computes all the same, or waits for
//! a reply or a child of its own, is a job.

use super::history::History;
use super::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::act::hold;
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::engine::traffic::in_flight::likely_has_request;
use crate::types::{Identity, Socket, Time, Wchan};
use std::collections::HashMap;
use std::time::Duration;

/// This shows an idle server to be idle.
const SHORT_LOOK: Duration = Duration::from_millis(20);
/// This tells work from a burst, such as a collection of garbage or a quick request.
const LONG_LOOK: Duration = Duration::from_millis(120);
/// A job may pause for this long, and a server may be this long in clearing up after a reply.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// Before this age, a program's average is mostly its start-up.
const MIN_AGE: Duration = Duration::from_secs(2);
/// An idle runtime takes less than one part in the first of a core, and a job more than one in the second.
const IDLE_SHARE: u32 = 20;
const BUSY_SHARE: u32 = 4;

/// A stretch of time over which one listener is watched.
#[derive(Debug)]
struct Look {
    since: Time,
    cpu_time: Duration,
    /// On a busy machine, such a thread may get no CPU at all.
    was_always_runnable: bool,
    has_served: bool,
    /// Nobody is signalled before it is looked at again, at this time.
    in_doubt_until: Option<Time>,
    last_worked: Option<Time>,
}

/// What one scan shows of a listener and all that it runs.
struct Activity {
    cpu_time: Duration,
    is_runnable: bool,
    /// It has been busy for most of its life.
    is_usually_busy: bool,
    waits_for_own_work: bool,
}

#[derive(Debug, Default)]
pub struct BusyListeners {
    looks: HashMap<Identity, Look>,
    has_looked: bool,
}

impl BusyListeners {
    /// Whether scans must show what the listeners are doing.
    pub fn needs_activity(&self) -> bool {
        !self.has_looked || self.looks.values().any(|it| !it.has_served)
    }

    /// Returns the listeners that are jobs, with all that they run.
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
            let (subtree, connections) = (tree.subtree(id), hold::connections(view, tree, id));
            let activity = Activity::of(tree, node, &subtree);
            let look = earlier.remove(&node.process.identity());
            let mut look = look
                .unwrap_or_else(|| Look::new(&activity, node.details().age, !self.has_looked, now));
            // A job may just have been asked for its metrics.
            let recently = if activity.is_usually_busy { now - look.since } else { MAX_PAUSE };
            look.has_served |= connections.into_iter().any(|it| has_request(it, recently));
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
        self.looks.values().filter(|it| !it.has_served).filter_map(|it| it.in_doubt_until).min()
    }
}

impl Activity {
    fn of(tree: &ProcessTree<'_>, node: &Node<'_>, subtree: &[NodeId]) -> Self {
        let (cpu_time, age) =
            (subtree.iter().map(|&it| tree[it].details().cpu_time).sum(), node.details().age);
        // A server's workers have its listener too.
        let waits_for_child = node.details().wchan == Wchan::Wait
            && subtree.len() > 1
            && !tree.any(&subtree[1..], |it| it.is_server());
        Self {
            cpu_time,
            is_runnable: tree.any(subtree, |it| it.details().is_runnable),
            is_usually_busy: cpu_time > age / BUSY_SHARE
                && (age > MIN_AGE || cpu_time > MAX_PAUSE / 2),
            waits_for_own_work: waits_for_child
                || tree.any(subtree, |it| it.details().awaits_reply),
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
            in_doubt_until: (may_compute && is_before_stop).then_some(now + length),
            last_worked: None,
        }
    }

    fn update(&mut self, activity: &Activity, now: Time) {
        self.was_always_runnable &= activity.is_runnable;
        let (elapsed, used) = (now - self.since, activity.cpu_time.saturating_sub(self.cpu_time));
        let is_busy = used > elapsed / BUSY_SHARE || self.was_always_runnable;
        if activity.waits_for_own_work || (is_busy && elapsed >= LONG_LOOK) {
            self.last_worked = Some(now);
        }
        if self.in_doubt_until.is_some_and(|at| now >= at) {
            self.in_doubt_until =
                (is_busy && elapsed < LONG_LOOK).then_some(self.since + LONG_LOOK);
        }
        if elapsed >= LONG_LOOK {
            (self.since, self.cpu_time, self.was_always_runnable) =
                (now, activity.cpu_time, activity.is_runnable);
        }
    }
}

fn has_request(socket: &Socket, recently: Duration) -> bool {
    likely_has_request(socket)
        || socket.tcp_info.is_some_and(|it| it.segments_sent > 0 && it.since_sent < recently)
}
