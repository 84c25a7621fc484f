//! What a stop would do to each process, for `--status`.
//!
//! `engine/mod.rs` defines "stop rule".

use super::decision::{Decision, Verdict};
use super::evidence::Evidence;
use super::programs::Hold;
use super::strategy;
use crate::config::Strategy;
use crate::engine::ProcessInfo;
use crate::engine::stop::act::hold;
use crate::engine::stop::act::hold::Holds;
use crate::engine::stop::observe::history::History;
use crate::engine::stop::observe::tree::{Node, NodeId, ProcessTree};
use crate::engine::stop::params::StopParams;
use crate::engine::tracking::UnitView;
use crate::types::{Pid, Time};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub process: ProcessInfo,
    pub parent: Pid,
    pub depth: usize,
    /// The ports that the process listens on and its parent does not.
    pub ports: BTreeSet<u16>,
    pub decision: Decision,
    pub may_be_held: bool,
}

/// In depth-first order. There is a `history` if the stop has begun.
pub fn forecast(
    params: &StopParams,
    view: UnitView<'_>,
    history: Option<&History>,
    now: Time,
) -> Vec<Forecast> {
    let view = params.view(view);
    let tree = &ProcessTree::new(view.processes, view.targets.main);
    let has_begun = history.is_some();
    let mut fresh = History::default();
    fresh.observe(tree, view, params, now);
    let history = history.unwrap_or(&fresh);
    let holds = &Holds::default();
    let decisions =
        strategy::decide(&Evidence { params, view, tree, history, holds, now, is_forecast: true });
    let signals_group = params.strategy == Strategy::WholeGroup && !has_begun;

    let tops = tree.ids().rev().filter(|&id| tree[id].parent.is_none());
    let mut to_visit: Vec<(NodeId, usize)> = tops.map(|id| (id, 0)).collect();
    let mut forecasts = Vec::new();
    while let Some((id, depth)) = to_visit.pop() {
        let node = &tree[id];
        to_visit.extend(node.children.iter().rev().map(|&child| (child, depth + 1)));
        // The signal of `-g` goes out before the stop rule is asked.
        let mut decision = decisions[id];
        if signals_group && view.targets.pgid == Some(node.process.pgid) {
            decision = Decision {
                rule: "whole-group",
                verdict: Verdict::Now,
                reason: "the whole group is signalled at once",
                exemption: None,
                signal: params.signal,
                ..decision
            };
        }
        let inherited = tree.parent(node).map(Node::listeners).unwrap_or_default();
        let own = node.listeners().iter().filter(|address| !inherited.contains(address));
        forecasts.push(Forecast {
            process: node.process.into(),
            parent: node.process.parent,
            depth,
            ports: own.filter_map(|address| address.port()).collect(),
            decision,
            may_be_held: hold::kind(params, tree, id, decision.signal) != Hold::None,
        });
    }
    forecasts
}
