//! Makes a graph's nodes from the services' `phase` and `after`.

use super::nodes::{ByEdge, Conflict, Edge, Kind, Node, Nodes, Rank};
use crate::config::service::{Phase, ServiceSpec};
use crate::config::types::ServiceId;
use std::collections::{BTreeMap, HashMap};

pub struct Service<'a> {
    pub id: ServiceId,
    pub spec: &'a ServiceSpec,
}

/// A service's node has the index that the service has in `services`.
pub fn nodes(services: &[Service<'_>]) -> Nodes {
    let mut builder = Builder::default();
    for &Service { id, spec } in services {
        let index = builder.add(Kind::Service(id), spec.phase);
        builder.nodes.by_id.insert(id, index);
    }
    builder.link_phases();
    if services.iter().any(|service| !service.spec.after.is_empty()) {
        builder.link_needs(services);
        builder.rank_all();
    }
    builder.finish()
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    /// The search is still visiting this node's needs, so reaching it again means a cycle.
    Open,
    Done,
}

#[derive(Default)]
struct Builder {
    nodes: Nodes,
    visits: Vec<Visit>,
    /// The open nodes. Each comes after the next.
    path: Vec<usize>,
}

impl Builder {
    fn add(&mut self, kind: Kind, phase: Phase) -> usize {
        let rank = Rank { phase, depth: 0 };
        let node = Node { kind, rank, earlier: ByEdge::default(), later: ByEdge::default() };
        self.nodes.all.push(node);
        self.nodes.all.len() - 1
    }

    fn link_phases(&mut self) {
        let mut phases: BTreeMap<Phase, Vec<usize>> = BTreeMap::new();
        for (index, node) in self.nodes.all.iter().enumerate() {
            phases.entry(node.rank.phase).or_default().push(index);
        }
        let mut below = Vec::new();
        for (phase, mut members) in phases {
            if !below.is_empty() {
                let barrier = self.add(Kind::Barrier, phase);
                self.nodes.all[barrier].earlier.phase = below;
                for &member in &members {
                    self.nodes.all[member].earlier.phase.push(barrier);
                }
                // A phase may be done before its turn, if nothing in it has to be waited for.
                members.push(barrier);
            }
            below = members;
        }
    }

    fn link_needs(&mut self, services: &[Service<'_>]) {
        let by_name = self.add_groups(services);
        for (index, &Service { id, spec }) in services.iter().enumerate() {
            for &need in spec.after.iter().filter_map(|name| by_name.get(name.as_str())) {
                if self.nodes.all[need].rank.phase <= spec.phase {
                    self.nodes.all[index].earlier.after.push(need);
                } else if let Some(need) = self.latest_service_of(need) {
                    self.nodes.conflict.get_or_insert(Conflict::LaterPhase { service: id, need });
                }
            }
        }
    }

    /// Returns the node that each name stands for.
    fn add_groups<'a>(&mut self, services: &[Service<'a>]) -> HashMap<&'a str, usize> {
        let mut members: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, &Service { spec, .. }) in services.iter().enumerate() {
            if spec.is_command() {
                continue;
            }
            if let Some(base_name) = spec.base_name() {
                members.entry(base_name).or_default().push(index);
            }
            members.entry(&spec.name).or_default().push(index);
        }

        let mut by_name = HashMap::new();
        for (name, members) in members {
            if let [only] = members[..] {
                by_name.insert(name, only);
                continue;
            }
            let phases = members.iter().map(|&member| self.nodes.all[member].rank.phase);
            let group = self.add(Kind::Group, phases.max().unwrap_or(Phase::Command));
            self.nodes.all[group].earlier.after = members;
            by_name.insert(name, group);
        }
        by_name
    }

    /// The node's own service, or that member of a group whose phase is the latest.
    fn latest_service_of(&self, index: usize) -> Option<ServiceId> {
        let node = &self.nodes.all[index];
        if let Kind::Service(id) = node.kind {
            return Some(id);
        }
        let is_latest = |member: &&usize| self.nodes.all[**member].rank.phase == node.rank.phase;
        self.latest_service_of(*node.earlier.after.iter().find(is_latest)?)
    }

    fn rank_all(&mut self) {
        self.visits = vec![Visit::NotYet; self.nodes.all.len()];
        for index in 0..self.nodes.all.len() {
            self.rank(index);
        }
    }

    /// Works out the node's depth, and drops each edge that would close a cycle.
    fn rank(&mut self, index: usize) {
        if self.visits[index] != Visit::NotYet {
            return;
        }
        self.visits[index] = Visit::Open;
        self.path.push(index);

        let mut needs = Vec::new();
        for need in std::mem::take(&mut self.nodes.all[index].earlier.after) {
            self.rank(need);
            if self.visits[need] == Visit::Open {
                self.note_cycle(need);
            } else {
                needs.push(need);
            }
        }

        let latest = needs.iter().map(|&need| self.nodes.all[need].rank).max();
        let node = &mut self.nodes.all[index];
        if let Some(latest) = latest
            && latest.phase == node.rank.phase
        {
            node.rank.depth = match node.kind {
                Kind::Group => latest.depth,
                Kind::Barrier | Kind::Service(_) => latest.depth + 1,
            };
        }
        node.earlier.after = needs;

        self.path.pop();
        self.visits[index] = Visit::Done;
    }

    fn note_cycle(&mut self, first: usize) {
        if self.nodes.conflict.is_some() {
            return;
        }
        let cycle = self.path.iter().skip_while(|&&index| index != first);
        let services = cycle.filter_map(|&index| match self.nodes.all[index].kind {
            Kind::Service(id) => Some(id),
            Kind::Barrier | Kind::Group => None,
        });
        self.nodes.conflict = Some(Conflict::Cycle(services.collect()));
    }

    fn finish(self) -> Nodes {
        let mut nodes = self.nodes;
        for index in 0..nodes.all.len() {
            for edge in [Edge::Phase, Edge::After] {
                for earlier in nodes.all[index].earlier[edge].clone() {
                    nodes.all[earlier].later[edge].push(index);
                }
            }
        }
        nodes.in_order = (0..nodes.all.len()).collect();
        nodes.in_order.sort_by_key(|&index| (nodes.all[index].rank, nodes.all[index].kind));
        nodes
    }
}
