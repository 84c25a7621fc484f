//! Which services start before which. The shutdown follows the same edges backwards.

use super::{Phase, ServiceId, ServiceSpec};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Service(ServiceId),
    /// Stands between this phase and the one below, so that two phases of n services need 2n edges
    /// and not n squared.
    Barrier(Phase),
}

/// Why one service comes before another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    Phase,
    After,
}

/// A service's place in the order. None waits for another of the same rank or a higher one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub phase: Phase,
    /// The longest chain of `after` that leads to it within its phase.
    pub depth: usize,
}

#[derive(Debug, Default)]
pub struct Graph {
    phases: BTreeMap<ServiceId, Phase>,
    /// The services that each one's `after` names.
    needs: BTreeMap<ServiceId, Vec<ServiceId>>,
    depths: BTreeMap<ServiceId, usize>,
}

impl Graph {
    /// A name in `after` that is not among `specs` is left out, since it may be disabled.
    pub fn new<'a>(specs: impl Iterator<Item = (ServiceId, &'a ServiceSpec)> + Clone) -> Self {
        let mut graph = Self {
            phases: specs.clone().map(|it| (it.0, it.1.phase)).collect(),
            ..Self::default()
        };
        if specs.clone().all(|it| it.1.after.is_empty()) {
            return graph;
        }
        let mut by_name: HashMap<&str, Vec<ServiceId>> = HashMap::new();
        for (id, spec) in specs.clone().filter(|it| !it.1.is_command()) {
            spec.base_name()
                .into_iter()
                .chain([&*spec.name])
                .for_each(|name| by_name.entry(name).or_default().push(id));
        }
        for (id, spec) in specs {
            let needs: BTreeSet<ServiceId> = spec
                .after
                .iter()
                .filter_map(|name| by_name.get(&**name))
                .flatten()
                .copied()
                .collect();
            graph.needs.insert(id, Vec::from_iter(needs));
        }
        let mut walk = graph.start_order();
        while let Some(id) = walk.next() {
            let beside = graph.needs(id).iter().filter(|it| graph.phases[it] == graph.phases[&id]);
            let depth = beside.map(|it| graph.depths[it] + 1).max();
            graph.depths.insert(id, depth.unwrap_or(0));
            walk.finish(id);
        }
        graph
    }

    /// With each spec's index as its id.
    pub fn of(specs: &[ServiceSpec]) -> Self {
        Self::new((0..).map(ServiceId).zip(specs))
    }

    pub fn needs(&self, id: ServiceId) -> &[ServiceId] {
        self.needs.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn rank(&self, id: ServiceId) -> Rank {
        let phase = self.phases.get(&id).copied().unwrap_or(Phase::Command);
        Rank { phase, depth: self.depths.get(&id).copied().unwrap_or(0) }
    }

    /// The services by rising rank.
    pub fn ranks(&self) -> BTreeMap<Rank, Vec<ServiceId>> {
        let mut ranks: BTreeMap<Rank, Vec<ServiceId>> = BTreeMap::new();
        self.phases.keys().for_each(|&id| ranks.entry(self.rank(id)).or_default().push(id));
        ranks
    }

    /// A service whose `after` names one in a later phase, and that one.
    pub fn find_contradiction(&self) -> Option<(ServiceId, ServiceId)> {
        let mut pairs =
            self.needs.iter().flat_map(|(&id, needs)| needs.iter().map(move |&it| (id, it)));
        pairs.find(|(id, need)| self.phases[need] > self.phases[id])
    }

    /// Services that each come after the next, and the last after the first. There must be no
    /// contradiction.
    pub fn find_cycle(&self) -> Option<Vec<ServiceId>> {
        let is_stuck = |id: &ServiceId| !self.depths.contains_key(id);
        let mut path =
            vec![self.needs.keys().copied().filter(is_stuck).min_by_key(|it| self.phases[it])?];
        loop {
            let next = self.needs(*path.last()?).iter().copied().find(is_stuck)?;
            if let Some(start) = path.iter().position(|&it| it == next) {
                return Some(path.split_off(start));
            }
            path.push(next);
        }
    }

    /// The first node of each starts before the second.
    fn edges(&self) -> Vec<(Node, Node, Edge)> {
        let mut phases: BTreeMap<Phase, Vec<Node>> = BTreeMap::new();
        self.phases
            .iter()
            .for_each(|(&id, &phase)| phases.entry(phase).or_default().push(Node::Service(id)));
        let mut edges = Vec::new();
        for (below, (&phase, above)) in phases.values().zip(phases.iter().skip(1)) {
            edges.extend(below.iter().map(|&it| (it, Node::Barrier(phase), Edge::Phase)));
            edges.extend(above.iter().map(|&it| (Node::Barrier(phase), it, Edge::Phase)));
        }
        // A phase may be done before its turn, if nothing in it has to be waited for.
        let barriers = || phases.keys().skip(1).map(|&it| Node::Barrier(it));
        edges.extend(
            barriers().zip(barriers().skip(1)).map(|(below, above)| (below, above, Edge::Phase)),
        );
        for (&id, needs) in &self.needs {
            edges.extend(
                needs.iter().map(|&it| (Node::Service(it), Node::Service(id), Edge::After)),
            );
        }
        edges
    }

    pub fn start_order(&self) -> Walk {
        Walk::new(self.phases.keys(), self.edges().into_iter())
    }

    pub fn stop_order(&self) -> Walk {
        Walk::new(self.phases.keys(), self.edges().into_iter().map(|(a, b, edge)| (b, a, edge)))
    }
}

/// Yields each service once, when all that come before it are done.
#[derive(Debug, Default)]
pub struct Walk {
    nodes: BTreeMap<Node, Progress>,
    /// Not yet yielded, and waiting for nothing.
    unblocked: BTreeSet<Node>,
    yielded: usize,
}

/// The arrays are by [`Edge`].
#[derive(Debug, Default)]
struct Progress {
    successors: [Vec<Node>; 2],
    is_done: [bool; 2],
    /// How many of its predecessors are not done.
    blockers: usize,
    is_yielded: bool,
}

impl Walk {
    fn new<'a>(
        services: impl Iterator<Item = &'a ServiceId>,
        edges: impl Iterator<Item = (Node, Node, Edge)>,
    ) -> Self {
        let mut nodes: BTreeMap<Node, Progress> =
            services.map(|&id| (Node::Service(id), Progress::default())).collect();
        for (before, after, edge) in edges {
            nodes.entry(before).or_default().successors[edge as usize].push(after);
            nodes.entry(after).or_default().blockers += 1;
        }
        let unblocked = nodes.iter().filter(|it| it.1.blockers == 0).map(|it| *it.0).collect();
        Self { nodes, unblocked, yielded: 0 }
    }

    pub fn has_yielded_all(&self) -> bool {
        self.yielded == self.nodes.len()
    }

    pub fn finish(&mut self, id: ServiceId) {
        self.set_done(id, Edge::Phase, true);
        self.set_done(id, Edge::After, true);
    }

    /// A service may stop being done. That blocks those after it that have not been yielded yet.
    pub fn set_done(&mut self, id: ServiceId, edge: Edge, is_done: bool) {
        self.set_node_done(Node::Service(id), edge as usize, is_done);
    }

    fn set_node_done(&mut self, node: Node, edge: usize, is_done: bool) {
        let Some(progress) = self.nodes.get_mut(&node).filter(|it| it.is_done[edge] != is_done)
        else {
            return;
        };
        progress.is_done[edge] = is_done;
        for successor in progress.successors[edge].clone() {
            let progress = self.nodes.entry(successor).or_default();
            progress.blockers =
                progress.blockers.saturating_add_signed(if is_done { -1 } else { 1 });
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
            self.yielded += 1;
            match node {
                Node::Service(id) => return Some(id),
                Node::Barrier(_) => self.set_node_done(node, Edge::Phase as usize, true),
            }
        }
    }
}
