//! What a graph is made of.

use crate::config::service::Phase;
use crate::config::types::ServiceId;
use std::collections::HashMap;
use std::ops::{Index, IndexMut};

/// Why one service comes before another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    Phase,
    After,
}

/// One value for each kind of edge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByEdge<T> {
    pub phase: T,
    pub after: T,
}

impl<T: Copy> ByEdge<T> {
    pub fn both(value: T) -> Self {
        Self { phase: value, after: value }
    }
}

impl<T: Ord> ByEdge<T> {
    pub fn greatest(self) -> T {
        self.phase.max(self.after)
    }
}

impl<T> Index<Edge> for ByEdge<T> {
    type Output = T;

    fn index(&self, edge: Edge) -> &T {
        match edge {
            Edge::Phase => &self.phase,
            Edge::After => &self.after,
        }
    }
}

impl<T> IndexMut<Edge> for ByEdge<T> {
    fn index_mut(&mut self, edge: Edge) -> &mut T {
        match edge {
            Edge::Phase => &mut self.phase,
            Edge::After => &mut self.after,
        }
    }
}

/// A service's place in the order. No service waits for one of the same rank or a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub phase: Phase,
    /// The longest chain of `after` that leads to the service within its phase.
    pub depth: usize,
}

/// An `after` that cannot be kept, and that the graph therefore leaves out.
#[derive(Clone, Debug, PartialEq)]
pub enum Conflict {
    LaterPhase {
        service: ServiceId,
        need: ServiceId,
    },
    /// Each service comes after the next, and the last after the first.
    Cycle(Vec<ServiceId>),
}

/// Nodes of one rank are sorted in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Stands between a phase and the one below.
    Barrier,
    Service(ServiceId),
    /// Stands for all the services that one name in `after` means.
    Group,
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub rank: Rank,
    /// The indexes of the nodes that start before this one.
    pub earlier: ByEdge<Vec<usize>>,
    pub later: ByEdge<Vec<usize>>,
}

#[derive(Debug, Default)]
pub struct Nodes {
    pub all: Vec<Node>,
    pub by_id: HashMap<ServiceId, usize>,
    /// The indexes of all nodes, each after those that start before it.
    pub in_order: Vec<usize>,
    pub conflict: Option<Conflict>,
}
