//! Tasks in sequence: stops in the reverse of the starting order, and then starts.

use super::task::{Task, TaskResult, Tools};
use crate::config::{Graph, ServiceId};
use crate::control::reply::Failure;
use crate::engine::service::set::ServiceSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Tasks that go one at a time, as replicas restart. The first that fails halts the rest.
pub type Lane = Vec<Task>;

/// Rounds that go one after the other. The lanes of one round go side by side.
#[derive(Debug, Default)]
pub struct Batch {
    rounds: Vec<Vec<Lane>>,
    /// The rounds before this one are over.
    first_open: usize,
    /// The last round that has begun. Earlier ones may still wait for a daemon to be ready.
    current: usize,
    /// A task that fails halts all later rounds, and not just its own lane.
    halts_at_failure: bool,
}

/// The result of the last task on a service.
pub struct Finished {
    pub id: ServiceId,
    pub result: TaskResult,
}

impl Batch {
    pub fn halting_at_failure() -> Self {
        Self { halts_at_failure: true, ..Self::default() }
    }

    pub fn add_round(&mut self, lanes: Vec<Lane>) {
        self.rounds.push(lanes);
    }

    /// Adds a round for each rank, the highest first.
    pub fn add_stops(&mut self, tasks: impl IntoIterator<Item = Task>, graph: &Graph) {
        let mut rounds: BTreeMap<_, Vec<Lane>> = BTreeMap::new();
        for task in tasks {
            rounds.entry(Reverse(graph.rank(task.id))).or_default().push(vec![task]);
        }
        self.rounds.extend(rounds.into_values());
    }

    /// Adds a round for each rank, the lowest first. A lane has the rank of its first task.
    pub fn add_starts(&mut self, lanes: impl IntoIterator<Item = Lane>, graph: &Graph) {
        let mut rounds: BTreeMap<_, Vec<Lane>> = BTreeMap::new();
        for lane in lanes {
            if let Some(first) = lane.first() {
                rounds.entry(graph.rank(first.id)).or_default().push(lane);
            }
        }
        self.rounds.extend(rounds.into_values());
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.rounds.iter().flatten().flatten()
    }

    fn tasks_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.rounds.iter_mut().flatten().flatten()
    }

    /// What became of each service, in order. A stop that a start follows is left out.
    pub fn results(&self) -> Vec<Finished> {
        let last_task: BTreeMap<ServiceId, usize> =
            self.tasks().enumerate().map(|(index, task)| (task.id, index)).collect();
        let mut results = Vec::new();
        for (index, task) in self.tasks().enumerate() {
            if last_task[&task.id] == index
                && let Some(result) = task.result()
            {
                results.push(Finished { id: task.id, result: result.clone() });
            }
        }
        results
    }

    pub fn is_over(&self) -> bool {
        self.first_open == self.rounds.len()
    }

    /// `stopped` is in rising order.
    pub fn cancel_starts(&mut self, stopped: &[ServiceId]) {
        for task in self.tasks_mut() {
            if stopped.binary_search(&task.id).is_ok() {
                task.cancel_start();
            }
        }
    }

    /// Fails every task that is not over.
    pub fn abort(&mut self, failure: &Failure) {
        for task in self.tasks_mut() {
            task.fail(failure.clone());
        }
        self.first_open = self.rounds.len();
    }

    pub fn advance(&mut self, tools: &mut Tools<'_>) {
        for index in self.first_open..self.rounds.len() {
            let round = &mut self.rounds[index];
            for lane in round.iter_mut() {
                advance_lane(lane, tools);
            }

            let is_over = round.iter().flatten().all(|task| task.result().is_some());
            let has_failed = |task: &Task| matches!(task.result(), Some(Err(_)));
            if is_over && self.halts_at_failure && round.iter().flatten().any(has_failed) {
                return self.abort(&Failure::OtherReplica);
            }
            if is_over && index == self.first_open {
                self.first_open += 1;
            }
            if index == self.current {
                if !lets_next_round_begin(round, tools.services.set()) {
                    break;
                }
                self.current += 1;
            }
        }
    }
}

fn advance_lane(lane: &mut Lane, tools: &mut Tools<'_>) {
    let mut has_failed = false;
    for task in lane {
        if has_failed {
            task.fail(Failure::OtherReplica);
        }
        task.advance(tools);
        match task.result() {
            Some(result) => has_failed |= result.is_err(),
            None => return,
        }
    }
}

fn lets_next_round_begin(round: &[Lane], set: &ServiceSet) -> bool {
    round.iter().flatten().all(|task| task.lets_next_round_begin(set))
}
