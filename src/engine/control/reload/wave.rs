//! Makes way for the groups whose turn has come together: it checks them, and then stops what has
//! to be down before they restart.

use super::Preflight;
use super::group::{Member, Stage};
use super::groups::Groups;
use super::plan::Check;
use crate::config::{Graph, ServiceId};
use crate::control::reply::{Failure, PlannedAction};
use crate::engine::Action;
use crate::engine::control::batch::Batch;
use crate::engine::control::task::{Op, Task, Tools};
use crate::engine::service::set::ServiceSet;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug)]
pub enum Wave {
    Checking,
    Checked(Preflight),
    MakingWay(Batch),
}

impl Wave {
    /// `None` if no group has been admitted.
    pub fn begin(
        groups: &mut Groups,
        graph: &Graph,
        claimed: &BTreeSet<ServiceId>,
        tools: &mut Tools<'_>,
    ) -> Option<Self> {
        let mut ids: BTreeSet<ServiceId> =
            groups.in_stage(Stage::is_preparing).map(|(&id, _)| id).collect();
        if ids.is_empty() {
            return None;
        }
        ids.extend(in_the_way(groups, graph, claimed, tools.services.set()).dependents);

        let mut unchecked = BTreeMap::new();
        for id in ids {
            if let Some(member) = groups.member_mut(id)
                && member.change.check == Check::InTurn
                && let Some(new) = &member.change.new
            {
                member.change.check = Check::Never;
                unchecked.insert(id, new.clone());
            }
        }
        if unchecked.is_empty() {
            return Some(Self::Checked(Preflight::new()));
        }
        tools.cx.push(Action::Preflight(unchecked));
        Some(Self::Checking)
    }

    pub fn on_preflight(&mut self, faults: Preflight) {
        if matches!(self, Self::Checking) {
            *self = Self::Checked(faults);
        }
    }

    pub fn is_making_way(&self) -> bool {
        matches!(self, Self::MakingWay(_))
    }

    /// Returns whether the wave is over, and its groups are moving.
    pub fn advance(
        &mut self,
        groups: &mut Groups,
        graph: &Graph,
        claimed: &BTreeSet<ServiceId>,
        tools: &mut Tools<'_>,
    ) -> bool {
        if let Self::Checked(faults) = self {
            let set = tools.services.set();
            let faults = std::mem::take(faults).into_iter();
            groups.fail(faults.map(|(id, why)| (id, Failure::CannotRun(why))).collect(), set);
            groups.block_after_failures(graph, set);

            let mut stops = Vec::new();
            let InTheWay { dependents, port_holders } = in_the_way(groups, graph, claimed, set);
            for &id in dependents.union(&port_holders) {
                // A service that has not been checked yet waits for its own turn, if it can.
                if let Some(member) = groups.member_mut(id)
                    && (member.change.check != Check::InTurn || port_holders.contains(&id))
                {
                    member.was_up = true;
                    stops.push(Task::new(id, Op::Stop));
                }
            }
            let mut batch = Batch::default();
            batch.add_stops(stops, set.graph());
            *self = Self::MakingWay(batch);
        }

        let Self::MakingWay(batch) = self else {
            return false;
        };
        batch.advance(tools);
        if batch.is_over() {
            groups.begin_moves(tools.services.set());
        }
        batch.is_over()
    }
}

/// The running daemons that have to stop before the admitted groups move.
#[derive(Default)]
struct InTheWay {
    /// The daemons that come after one that restarts, and after no step that may still fail.
    dependents: BTreeSet<ServiceId>,
    /// The daemons that hold the port of a new socket.
    port_holders: BTreeSet<ServiceId>,
}

fn in_the_way(
    groups: &Groups,
    graph: &Graph,
    claimed: &BTreeSet<ServiceId>,
    set: &ServiceSet,
) -> InTheWay {
    let will_restart = |id: ServiceId, member: &Member| {
        set.get(id)
            .is_some_and(|service| service.spec().is_daemon() && service.state().has_process())
            && member.action_now(id, set) == Some(PlannedAction::Restart)
    };
    let admitted: BTreeMap<ServiceId, &Member> =
        groups.in_stage(Stage::is_preparing).map(|(&id, member)| (id, member)).collect();
    let after_restart =
        graph.downstream_of(|id| admitted.get(&id).is_some_and(|member| will_restart(id, member)));
    let steps: BTreeSet<ServiceId> = groups
        .in_stage(Stage::is_open)
        .filter(|(_, member)| member.change.spec().is_some_and(|spec| spec.is_step()))
        .map(|(&id, _)| id)
        .collect();
    let after_step = graph.downstream_of(|id| steps.contains(&id));
    let binding: Vec<&Member> =
        admitted.values().copied().filter(|member| member.change.changes_sockets()).collect();

    let mut in_the_way = InTheWay::default();
    for (&id, member) in groups.in_stage(Stage::is_before_move) {
        if claimed.contains(&id) || !will_restart(id, member) {
            continue;
        }
        if after_restart.contains_key(&id) && !after_step.contains_key(&id) {
            in_the_way.dependents.insert(id);
        }
        if binding.iter().any(|other| member.change.holds_port_of(&other.change)) {
            in_the_way.port_holders.insert(id);
        }
    }
    in_the_way
}
