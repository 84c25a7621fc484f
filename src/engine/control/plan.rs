//! Puts an order's tasks in sequence: stops in the reverse of the starting order, and then starts.

use super::task::{Op, Task};
use crate::config::{Graph, Kind, ServiceId};
use crate::engine::service::set::ServiceSet;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

/// Stops go by the order that the services were started in, and starts by the `new` one.
pub fn sequence(tasks: Vec<Task>, set: &ServiceSet, new: &Graph) -> Vec<Task> {
    let (old, dependents) = (set.graph(), dependents(&tasks, set));
    let (mut stops, mut starts): (Vec<Task>, Vec<Task>) =
        tasks.into_iter().partition(|it| matches!(it.op, Op::Stop | Op::Remove));
    for task in starts.iter_mut().filter(|it| dependents.contains(&it.id)) {
        let mut stop = Task::new(task.id, Op::Stop, task.spec.clone());
        (stop.success, task.op) = (None, Op::Start);
        stops.push(stop);
    }
    stops.sort_by_key(|it| Reverse(old.rank(it.id)));
    starts.sort_by_key(|it| new.rank(it.id));
    let rounds = stops.chunk_by(|a, b| old.rank(a.id) == old.rank(b.id));
    let rounds = rounds.chain(starts.chunk_by(|a, b| new.rank(a.id) == new.rank(b.id)));
    let (mut planned, mut last_replicas) = (Vec::new(), HashMap::new());
    for (round, task) in
        rounds.enumerate().flat_map(|(round, all)| all.iter().map(move |it| (round, it)))
    {
        let mut next = task.clone();
        next.round = round;
        // Replicas restart one at a time, so that the others keep serving.
        if let Some(name) = task.spec.base_name().filter(|_| task.op == Op::Restart) {
            next.follows = last_replicas.insert(name, planned.len());
        }
        planned.push(next);
    }
    planned
}

/// The services to be restarted that come after another such daemon, and so must stop before it.
fn dependents(tasks: &[Task], set: &ServiceSet) -> BTreeSet<ServiceId> {
    let is_running_daemon = |id: ServiceId| {
        set.get(id).is_some_and(|it| it.spec().kind == Kind::Daemon && it.state().has_process())
    };
    let restarted: BTreeSet<ServiceId> = tasks
        .iter()
        .filter(|it| it.op == Op::Restart && is_running_daemon(it.id))
        .map(|it| it.id)
        .collect();
    if restarted.len() < 2 {
        return BTreeSet::new();
    }
    let (graph, mut affected) = (set.graph(), BTreeSet::new());
    let first_phase = restarted.iter().map(|&id| graph.rank(id).phase).min();
    for (rank, ids) in graph.ranks() {
        let is_affected = |id: &ServiceId| {
            Some(rank.phase) > first_phase
                || graph.needs(*id).iter().any(|it| restarted.contains(it) || affected.contains(it))
        };
        affected.extend(Vec::from_iter(ids.into_iter().filter(is_affected)));
    }
    &affected & &restarted
}
