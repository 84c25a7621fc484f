//! From `--start`, `--stop` and `--restart` to their tasks.

use super::batch::{Batch, Lane};
use super::task::{Launch, Needs, Op, Task};
use crate::config::{Kind, ServiceId};
use crate::control::reply::Objection;
use crate::engine::service::machine::Service;
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::State;
use crate::engine::service::trial::Trial;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Start,
    /// A start that is over once it has been tried.
    Spawn,
    Stop,
    RollingRestart,
    /// All are stopped, and then all are started.
    StopAndStart,
}

impl Verb {
    pub fn objection(self, service: &Service, is_shutting_down: bool) -> Option<Objection> {
        let spec = service.spec();
        if self != Self::RollingRestart {
            if spec.is_command() {
                return Some(Objection::OrderForCommand);
            }
            if is_shutting_down {
                return Some(Objection::OrderDuringStop);
            }
            return None;
        }

        if spec.is_command() {
            return Some(Objection::RestartOfCommand);
        }
        match spec.kind {
            Kind::Step => Some(Objection::RestartOfStep),
            Kind::Scheduled => Some(Objection::RestartOfSchedule),
            Kind::Daemon if is_shutting_down => Some(Objection::RestartDuringStop),
            Kind::Daemon if matches!(service.state(), State::Waiting(_)) => {
                Some(Objection::NotStartedYet)
            }
            Kind::Daemon => None,
        }
    }

    pub fn plan(self, ids: &[ServiceId], set: &ServiceSet) -> Batch {
        let mut batch = Batch::default();
        if matches!(self, Self::Stop | Self::StopAndStart) {
            batch.add_stops(ids.iter().map(|&id| Task::new(id, Op::Stop)), set.graph());
        }
        match self {
            Self::Stop => {}
            Self::Start | Self::Spawn | Self::StopAndStart => {
                let launch = Launch { is_awaited: self != Self::Spawn, ..by_hand(Needs::Required) };
                let start = |&id: &ServiceId| vec![Task::new(id, Op::Start(launch.clone()))];
                batch.add_starts(ids.iter().map(start), set.graph());
            }
            Self::RollingRestart => plan_rolling_restart(ids, set, &mut batch),
        }
        batch
    }
}

fn by_hand(needs: Needs) -> Launch {
    Launch { spec: None, needs, is_awaited: true, is_by_hand: true, trial: Trial::default() }
}

/// A daemon that comes after another daemon of the same order is stopped first, and started last.
fn plan_rolling_restart(ids: &[ServiceId], set: &ServiceSet, batch: &mut Batch) {
    let running: BTreeSet<ServiceId> =
        ids.iter().copied().filter(|&id| set.state(id).has_process()).collect();
    let downstream = set.graph().downstream_of(|id| running.contains(&id));
    let mut stops = Vec::new();
    let mut lanes: Vec<Lane> = Vec::new();
    let mut groups: BTreeMap<_, Lane> = BTreeMap::new();
    for &id in ids {
        if running.contains(&id) && downstream.contains_key(&id) {
            stops.push(Task::new(id, Op::Stop));
            let launch = Launch { is_by_hand: false, ..by_hand(Needs::Awaited) };
            lanes.push(vec![Task::new(id, Op::Start(launch))]);
        } else {
            let group = set.spec(id).map(|spec| spec.group());
            let task = Task::new(id, Op::Restart(by_hand(Needs::Awaited)));
            groups.entry((set.graph().rank(id), group)).or_default().push(task);
        }
    }
    batch.add_stops(stops, set.graph());
    batch.add_starts(lanes.into_iter().chain(groups.into_values()), set.graph());
}
