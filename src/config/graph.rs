//! Which services start before which. The shutdown follows the same edges backwards.

use super::{Phase, ServiceId, ServiceSpec};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Service(ServiceId),
    /// Stands between this phase and the one below, so that two phases of n services need 2n edges
    /// and not n squared.
    Barrier(Phase),
}

pub struct Graph {
    services: Vec<ServiceId>,
    /// The first of each pair starts before the second.
    edges: Vec<(Node, Node)>,
}

impl Graph {
    pub fn new<'a>(specs: impl Iterator<Item = (ServiceId, &'a ServiceSpec)>) -> Self {
        let mut phases: BTreeMap<Phase, Vec<ServiceId>> = BTreeMap::new();
        specs.for_each(|(id, spec)| phases.entry(spec.phase).or_default().push(id));
        let mut edges = Vec::new();
        for (below, (&phase, above)) in phases.values().zip(phases.iter().skip(1)) {
            let barrier = Node::Barrier(phase);
            edges.extend(below.iter().map(|&id| (Node::Service(id), barrier)));
            edges.extend(above.iter().map(|&id| (barrier, Node::Service(id))));
        }
        let services = phases.into_values().flatten().collect();
        Self { services, edges }
    }

    pub fn start_order(&self) -> Walk {
        Walk::new(&self.services, self.edges.iter().copied())
    }

    pub fn stop_order(&self) -> Walk {
        Walk::new(&self.services, self.edges.iter().map(|&(a, b)| (b, a)))
    }
}

/// Yields each service once, when all that come before it are done.
#[derive(Debug, Default)]
pub struct Walk {
    nodes: BTreeMap<Node, Progress>,
    /// Not yet yielded, and waiting for nothing.
    unblocked: BTreeSet<Node>,
    done: usize,
}

#[derive(Debug, Default)]
struct Progress {
    successors: Vec<Node>,
    /// How many of its predecessors are not done.
    blockers: usize,
    is_yielded: bool,
    is_done: bool,
}

impl Walk {
    fn new(services: &[ServiceId], edges: impl Iterator<Item = (Node, Node)>) -> Self {
        let services = services.iter().map(|&id| (Node::Service(id), Progress::default()));
        let mut nodes: BTreeMap<Node, Progress> = services.collect();
        for (before, after) in edges {
            nodes.entry(before).or_default().successors.push(after);
            nodes.entry(after).or_default().blockers += 1;
        }
        let unblocked = nodes.iter().filter(|it| it.1.blockers == 0).map(|it| *it.0).collect();
        Self { nodes, unblocked, done: 0 }
    }

    pub fn is_finished(&self) -> bool {
        self.done == self.nodes.len()
    }

    /// A service may stop being done. That blocks those after it that have not been yielded yet.
    pub fn set_done(&mut self, id: ServiceId, is_done: bool) {
        self.set_node_done(Node::Service(id), is_done);
    }

    fn set_node_done(&mut self, node: Node, is_done: bool) {
        let Some(progress) = self.nodes.get_mut(&node).filter(|it| it.is_done != is_done) else {
            return;
        };
        progress.is_done = is_done;
        let change = if is_done { 1 } else { -1 };
        self.done = self.done.saturating_add_signed(change);
        for successor in progress.successors.clone() {
            let progress = self.nodes.entry(successor).or_default();
            progress.blockers = progress.blockers.saturating_add_signed(-change);
            if progress.blockers == 0 && !progress.is_yielded {
                self.unblocked.insert(successor);
            } else {
                self.unblocked.remove(&successor);
            }
        }
    }
}

/// After `None`, more services may follow once others are done.
impl Iterator for Walk {
    type Item = ServiceId;

    fn next(&mut self) -> Option<ServiceId> {
        loop {
            let node = self.unblocked.pop_first()?;
            self.nodes.entry(node).or_default().is_yielded = true;
            match node {
                Node::Service(id) => return Some(id),
                Node::Barrier(_) => self.set_node_done(node, true),
            }
        }
    }
}
