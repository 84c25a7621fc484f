//! Goes through a graph at the pace at which its services get done.

use super::nodes::{ByEdge, Edge, Kind, Node, Nodes};
use crate::config::types::ServiceId;
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, Default)]
pub enum Direction {
    #[default]
    Forwards,
    Backwards,
}

impl Direction {
    fn predecessors(self, node: &Node) -> &ByEdge<Vec<usize>> {
        match self {
            Self::Forwards => &node.earlier,
            Self::Backwards => &node.later,
        }
    }

    fn successors(self, node: &Node) -> &ByEdge<Vec<usize>> {
        match self {
            Self::Forwards => &node.later,
            Self::Backwards => &node.earlier,
        }
    }
}

/// Yields each service once, when all that come before it are done.
#[derive(Debug, Default)]
pub struct Walk {
    nodes: Rc<Nodes>,
    direction: Direction,
    /// One for each node, by its index.
    progress: Vec<Progress>,
    /// The services and barriers that are not yet yielded, and wait for nothing.
    unblocked: BTreeSet<usize>,
    services_yielded: usize,
}

#[derive(Debug)]
struct Progress {
    is_done: ByEdge<bool>,
    /// How many of the node's predecessors are not done.
    blockers: ByEdge<usize>,
    is_yielded: bool,
}

impl Walk {
    pub(super) fn new(nodes: Rc<Nodes>, direction: Direction) -> Self {
        let untouched = |node: &Node| {
            let predecessors = direction.predecessors(node);
            Progress {
                is_done: ByEdge::both(false),
                blockers: ByEdge {
                    phase: predecessors.phase.len(),
                    after: predecessors.after.len(),
                },
                is_yielded: false,
            }
        };
        let progress = nodes.all.iter().map(untouched).collect();
        let mut walk = Self { nodes, direction, progress, ..Self::default() };
        for index in 0..walk.progress.len() {
            walk.on_blockers_changed(index);
        }
        walk
    }

    pub fn has_yielded_all(&self) -> bool {
        self.services_yielded == self.nodes.by_id.len()
    }

    /// Whether all the services that the `after` of `id` names are done.
    pub fn are_needs_done(&self, id: ServiceId) -> bool {
        self.nodes.by_id.get(&id).is_none_or(|&index| self.progress[index].blockers.after == 0)
    }

    pub fn finish(&mut self, id: ServiceId) {
        self.set_done(id, ByEdge::both(true));
    }

    /// A service may stop being done. Those after it that are not yet yielded then wait again.
    pub fn set_done(&mut self, id: ServiceId, is_done: ByEdge<bool>) {
        if let Some(&index) = self.nodes.by_id.get(&id) {
            self.set_node_done(index, Edge::Phase, is_done.phase);
            self.set_node_done(index, Edge::After, is_done.after);
        }
    }

    fn set_node_done(&mut self, index: usize, edge: Edge, is_done: bool) {
        if self.progress[index].is_done[edge] == is_done {
            return;
        }
        self.progress[index].is_done[edge] = is_done;
        let nodes = Rc::clone(&self.nodes);
        for &successor in &self.direction.successors(&nodes.all[index])[edge] {
            let blockers = &mut self.progress[successor].blockers[edge];
            *blockers = if is_done { *blockers - 1 } else { *blockers + 1 };
            self.on_blockers_changed(successor);
        }
    }

    fn on_blockers_changed(&mut self, index: usize) {
        let is_free = self.progress[index].blockers == ByEdge::both(0);
        if self.nodes.all[index].kind == Kind::Group {
            self.set_node_done(index, Edge::After, is_free);
        } else if is_free && !self.progress[index].is_yielded {
            self.unblocked.insert(index);
        } else {
            self.unblocked.remove(&index);
        }
    }
}

/// After `None`, more services may follow once others are done.
impl Iterator for Walk {
    type Item = ServiceId;

    fn next(&mut self) -> Option<ServiceId> {
        loop {
            let index = self.unblocked.pop_first()?;
            self.progress[index].is_yielded = true;
            if let Kind::Service(id) = self.nodes.all[index].kind {
                self.services_yielded += 1;
                return Some(id);
            }
            // A barrier that has opened stays open.
            self.set_node_done(index, Edge::Phase, true);
        }
    }
}
