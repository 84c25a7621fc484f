//! Whether the services, taken together, can serve.

use super::machine::Service;
use super::state::{Idle, Intent, State};
use crate::config::ServiceId;
use std::collections::{BTreeMap, BTreeSet};

/// Indexes that [`Self::update`] keeps true, so that no event costs time for every service.
#[derive(Debug, Default)]
pub struct ReadinessIndex {
    /// The essential services that are not ready.
    unready: BTreeSet<ServiceId>,
    /// The ready replicas, by the name that they share.
    ready_replicas: BTreeMap<String, BTreeSet<ServiceId>>,
    /// The daemons that are up.
    running: BTreeSet<ServiceId>,
    /// The daemons that are down by a failure, or keep failing to start.
    failing: BTreeSet<ServiceId>,
}

impl ReadinessIndex {
    pub fn update(&mut self, id: ServiceId, service: &Service) {
        let spec = service.spec();
        let state = service.state();
        set_member(&mut self.unready, id, service.blocks_readiness());
        let is_running = matches!(state, State::Up { .. } | State::Daemonized { .. });
        set_member(&mut self.running, id, is_running);
        set_member(&mut self.failing, id, is_failing(service));
        if spec.replica.is_some() {
            let ready = self.ready_replicas.entry(spec.group().into()).or_default();
            set_member(ready, id, spec.is_daemon() && service.is_ready());
        }
    }

    pub fn remove(&mut self, id: ServiceId) {
        self.unready.remove(&id);
        self.running.remove(&id);
        self.failing.remove(&id);
        self.ready_replicas.retain(|_, ready| {
            ready.remove(&id);
            !ready.is_empty()
        });
    }

    pub fn unready(&self) -> impl Iterator<Item = ServiceId> {
        self.unready.iter().copied()
    }

    /// Whether the service has been ready once, and another of its replicas serves in its place.
    pub fn has_stand_in(&self, service: &Service) -> bool {
        let spec = service.spec();
        spec.replica.is_some()
            && service.history().was_ready
            && self.ready_replicas.get(spec.group()).is_some_and(|ready| !ready.is_empty())
    }

    /// A failing service, if no daemon at all is up. None of them need be essential.
    pub fn failure_with_nothing_running(&self) -> Option<ServiceId> {
        if self.running.is_empty() { self.failing.first().copied() } else { None }
    }
}

fn is_failing(service: &Service) -> bool {
    let has_failed = match service.state().idle() {
        Some(Idle::Failed(_)) => true,
        Some(Idle::Ended) => service.has_exited_unexpectedly(),
        Some(Idle::Done | Idle::Scheduled | Idle::Stopped) => false,
        None => service.failed_starts() > 0 && service.state().is_active(),
    };
    // A reload that fails to add a service leaves lameduck as ready as it was.
    has_failed && service.spec().is_daemon() && service.intent() != Intent::Deferred
}

pub fn set_member(set: &mut BTreeSet<ServiceId>, id: ServiceId, is_member: bool) {
    if is_member {
        set.insert(id);
    } else {
        set.remove(&id);
    }
}

/// Whether the service should be up and is not, be it essential or not.
pub fn is_at_fault(service: &Service) -> bool {
    let spec = service.spec();
    let last_exit = service.history().last_exit.map(|exit| exit.status);
    // Files with a `min-uptime` for every program run their one-off programs this way.
    let has_only_exited_too_soon =
        service.failed_starts() > 0 && last_exit.is_some_and(|status| status.code() == 0);
    if !service.is_wanted()
        || service.is_ready()
        || service.is_recycling()
        || has_only_exited_too_soon
    {
        return false;
    }
    match service.state().idle() {
        Some(Idle::Ended) if spec.is_daemon() && !spec.is_essential => {
            last_exit.is_none() || service.has_exited_unexpectedly()
        }
        // A step that is under way is a fault only if lameduck's readiness waits for it.
        None if spec.is_step() && service.state().has_process() => {
            service.blocks_readiness() || service.state().startup().has_crashed
        }
        Some(_) | None => true,
    }
}
