//! What a stop would do to each process, for `--status`.

use super::decision::Why;
use super::history::History;
use super::params::StopParams;
use super::rules::Case;
use super::tree::{NodeId, ProcessTree};
use crate::config::Strategy;
use crate::engine::control::reply::Forecast;
use crate::engine::event::Time;
use crate::engine::tracking::view::UnitView;
use crate::types::process::{Pid, Pipe};

/// Each process is followed by those below it. There is a `history` if the stop has begun.
pub fn forecast(
    order: &StopParams,
    view: UnitView<'_>,
    history: Option<&History>,
    now: Time,
) -> Vec<Forecast> {
    let (tree, root, mut fresh) = (
        ProcessTree::new(view.members),
        view.handles.root,
        History::default(),
    );
    fresh.observe(&tree, view.members, root, order.signal, now);
    let case = Case {
        settled_at: now,
        ..Case::new(order, view, &tree, history.unwrap_or(&fresh), (now, now))
    };
    let decisions = case.decide();
    let is_our_child = tree.places().rev().filter(|&it| tree[it].parent.is_none());
    let (mut to_visit, mut forecasts): (Vec<(NodeId, usize)>, _) =
        (is_our_child.map(|it| (it, 0)).collect(), Vec::new());
    while let Some((place, depth)) = to_visit.pop() {
        let (member, mut decision) = (&tree[place], decisions[place]);
        to_visit.extend(
            member
                .children
                .iter()
                .rev()
                .map(|&child| (child, depth + 1)),
        );
        if decision.why == Why::NextAfterShell
            && member.pipe() == Some(Pipe::Open)
            && !member.serves
        {
            decision.why = Why::Reader;
        }
        let is_in_group = root.map(Pid::as_pgid) == Some(member.process.pgid);
        if order.strategy == Strategy::WholeGroup && is_in_group && history.is_none() {
            (decision.why, decision.signal) = (Why::WithGroup, order.signal);
        }
        let inherited = member
            .parent
            .map_or(&[][..], |parent| tree[parent].listeners());
        let mut ports = Vec::new();
        for port in member
            .listeners()
            .iter()
            .filter(|it| !inherited.contains(it))
            .filter_map(|it| it.port())
        {
            ports.extend((!ports.contains(&port)).then_some(port));
        }
        forecasts.push(Forecast {
            process: member.process.into(),
            parent: member.process.parent,
            depth,
            ports,
            decision,
            may_be_held: case.may_hold(place, decision.signal),
        });
    }
    forecasts
}
