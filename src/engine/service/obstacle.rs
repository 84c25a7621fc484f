//! What keeps each service from starting, and whether waiting for that will end.
//!
//! `engine/mod.rs` defines "keys" and "order".

use super::machine::Service;
use super::set::ServiceSet;
use super::state::{AfterExit, Idle, State, StopReason, Wait};
use crate::config::{ByEdge, Graph, ServiceId};
use std::collections::BTreeMap;

/// A service that is not ready, and that another one waits for. The worse outlook is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Obstacle {
    pub outlook: Outlook,
    pub service: ServiceId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// The service is on its way up, and needs no order to get there.
    Coming,
    /// The service is down by an order or by its keys.
    Stopped,
    Failing,
}

impl Obstacle {
    /// An order that waited for a lasting obstacle might never return.
    pub fn is_lasting(self) -> bool {
        self.outlook != Outlook::Coming
    }
}

/// The worst obstacle of each service that has any.
pub fn obstacles(set: &ServiceSet) -> BTreeMap<ServiceId, Obstacle> {
    find(set, set.graph(), Service::awaits_turn)
}

/// As [`obstacles`], but for a start from the files whose order is `graph`.
pub fn obstacles_to_reload(set: &ServiceSet, graph: &Graph) -> BTreeMap<ServiceId, Obstacle> {
    find(set, graph, Service::is_before_turn)
}

fn find(
    set: &ServiceSet,
    graph: &Graph,
    waits_for_phase: fn(&Service) -> bool,
) -> BTreeMap<ServiceId, Obstacle> {
    let mut obstacles = BTreeMap::new();
    graph.propagate(|id, reached: ByEdge<Option<Obstacle>>| {
        let Some(service) = set.get(id) else {
            return ByEdge::both(None);
        };
        // Phases count only in start-up.
        let before = if waits_for_phase(service) { reached.greatest() } else { reached.after };
        if let Some(obstacle) = before {
            obstacles.insert(id, obstacle);
        }

        let is_waiting = matches!(service.state(), State::Waiting(_));
        let own = match before {
            Some(obstacle) if is_waiting && obstacle.is_lasting() => obstacle,
            _ => Obstacle { outlook: outlook(service), service: id },
        };
        let lets_start = service.lets_others_start();
        ByEdge {
            phase: if lets_start.phase { None } else { Some(own) },
            after: if lets_start.after { None } else { Some(own) },
        }
    });
    obstacles
}

/// The outlook of a service that is not ready.
pub fn outlook(service: &Service) -> Outlook {
    let startup = service.state().startup();
    match service.state() {
        State::Idle(Idle::Stopped)
        | State::Cleaning(AfterExit::Stay(Idle::Stopped))
        | State::Stopping { reason: StopReason::Order | StopReason::Shutdown, .. } => {
            Outlook::Stopped
        }
        State::Waiting(Wait::Turn | Wait::Needs) => Outlook::Coming,
        State::Due(_)
        | State::Spawning { .. }
        | State::Starting { .. }
        | State::Running(_)
        | State::Cleaning(AfterExit::Restart(_)) => {
            if startup.has_crashed || startup.has_missed_deadline {
                Outlook::Failing
            } else {
                Outlook::Coming
            }
        }
        State::Waiting(Wait::Reload)
        | State::Up { .. }
        | State::Daemonized { .. }
        | State::Stopping { reason: StopReason::Hung, .. }
        | State::Cleaning(AfterExit::Stay(_))
        | State::Idle(_) => Outlook::Failing,
    }
}
