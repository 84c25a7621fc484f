//! Which services start before which. The shutdown follows the same edges backwards.
//!
//! Where many services come after many others, one node stands between the two sets. So the graph
//! is no larger than the keys that it is made from.

mod build;
mod nodes;
mod walk;

pub use nodes::{ByEdge, Conflict, Edge, Rank};
pub use walk::Walk;

use super::service::{Phase, ServiceSpec};
use super::types::ServiceId;
use build::Service;
use nodes::{Kind, Node, Nodes};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Services by rising rank.
pub type RankedSpecs<'a> = BTreeMap<Rank, Vec<&'a ServiceSpec>>;

pub fn ranked(specs: &[ServiceSpec]) -> RankedSpecs<'_> {
    let graph = Graph::of(specs);
    let mut ranks = RankedSpecs::new();
    for (id, spec) in (0..).map(ServiceId).zip(specs) {
        ranks.entry(graph.rank(id)).or_default().push(spec);
    }
    ranks
}

/// A graph never has a cycle, and is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Rc<Nodes>,
}

impl Graph {
    /// A name in `after` that is not among `specs` is left out, since it may be disabled.
    pub fn new<'a>(specs: impl Iterator<Item = (ServiceId, &'a ServiceSpec)>) -> Self {
        let services: Vec<Service<'_>> = specs.map(|(id, spec)| Service { id, spec }).collect();
        Self { nodes: Rc::new(build::nodes(&services)) }
    }

    /// The graph in which each spec's index is its id.
    pub fn of(specs: &[ServiceSpec]) -> Self {
        Self::new((0..).map(ServiceId).zip(specs))
    }

    /// The first conflict found. A file must have none, but old and new services together may.
    pub fn conflict(&self) -> Option<&Conflict> {
        self.nodes.conflict.as_ref()
    }

    fn node(&self, id: ServiceId) -> Option<&Node> {
        self.nodes.all.get(*self.nodes.by_id.get(&id)?)
    }

    /// The services that the `after` of `id` names, by rising id.
    pub fn needs(&self, id: ServiceId) -> Vec<ServiceId> {
        let Some(node) = self.node(id) else {
            return Vec::new();
        };
        let mut to_visit = node.earlier.after.clone();
        let mut needs = Vec::new();
        while let Some(index) = to_visit.pop() {
            let node = &self.nodes.all[index];
            match node.kind {
                Kind::Service(need) => needs.push(need),
                Kind::Group | Kind::Barrier => to_visit.extend(&node.earlier.after),
            }
        }
        needs.sort_unstable();
        needs.dedup();
        needs
    }

    pub fn rank(&self, id: ServiceId) -> Rank {
        match self.node(id) {
            Some(node) => node.rank,
            None => Rank { phase: Phase::Command, depth: 0 },
        }
    }

    /// The services by rising rank.
    pub fn ranks(&self) -> BTreeMap<Rank, Vec<ServiceId>> {
        let mut ranks: BTreeMap<Rank, Vec<ServiceId>> = BTreeMap::new();
        for node in &self.nodes.all {
            if let Kind::Service(id) = node.kind {
                ranks.entry(node.rank).or_default().push(id);
            }
        }
        ranks
    }

    /// Visits the services in their starting order. `visit` is given the greatest value that has
    /// reached a service by each kind of edge, and returns what the service passes on.
    pub fn propagate<T: Copy + Ord>(
        &self,
        mut visit: impl FnMut(ServiceId, ByEdge<Option<T>>) -> ByEdge<Option<T>>,
    ) {
        let mut passed_on: Vec<ByEdge<Option<T>>> = vec![ByEdge::both(None); self.nodes.all.len()];
        for &index in &self.nodes.in_order {
            let node = &self.nodes.all[index];
            let greatest = |edge: Edge| {
                node.earlier[edge].iter().filter_map(|&earlier| passed_on[earlier][edge]).max()
            };
            let reached = ByEdge { phase: greatest(Edge::Phase), after: greatest(Edge::After) };
            passed_on[index] = match node.kind {
                Kind::Service(id) => visit(id, reached),
                Kind::Barrier | Kind::Group => reached,
            };
        }
    }

    /// Maps each service that comes after an origin, at any distance, to that origin.
    pub fn downstream_of(
        &self,
        is_origin: impl Fn(ServiceId) -> bool,
    ) -> BTreeMap<ServiceId, ServiceId> {
        let mut downstream = BTreeMap::new();
        self.propagate(|id, reached: ByEdge<Option<ServiceId>>| {
            if let Some(origin) = reached.greatest() {
                downstream.insert(id, origin);
                ByEdge::both(Some(origin))
            } else if is_origin(id) {
                ByEdge::both(Some(id))
            } else {
                ByEdge::both(None)
            }
        });
        downstream
    }

    pub fn start_order(&self) -> Walk {
        Walk::new(Rc::clone(&self.nodes), walk::Direction::Forwards)
    }

    pub fn stop_order(&self) -> Walk {
        Walk::new(Rc::clone(&self.nodes), walk::Direction::Backwards)
    }
}
