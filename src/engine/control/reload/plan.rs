//! From what differs in the files to what a reload has to do. Nothing is changed here.
//!
//! `engine/mod.rs` defines "keys".

use crate::config::diff::ConfigDiff;
use crate::config::{Graph, Listen, ServiceId, ServiceSpec};
use crate::control::reply::PlannedAction;
use crate::engine::service::machine::Service;
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::{Idle, Intent};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

pub struct Plan {
    /// Services that are not there yet have the ids that they will get.
    pub changes: BTreeMap<ServiceId, Change>,
    /// The order of the services as the files have them.
    pub graph: Graph,
}

#[derive(Clone, Debug)]
pub struct Change {
    /// `None` for a service that is added.
    pub old: Option<Rc<ServiceSpec>>,
    /// `None` for a service that is removed. A service that is only tried again has its old keys
    /// here.
    pub new: Option<Rc<ServiceSpec>>,
    /// What has to be done as things stand now. Other orders may change that before its turn.
    pub action: PlannedAction,
    /// The keys are unchanged and the run had gone on without the service, so its failure stops
    /// nothing.
    pub is_optional: bool,
    pub check: Check,
}

/// When the reload checks that the service could be started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Never,
    BeforeAnything,
    /// A step of this reload comes before the service, and may create what it needs.
    InTurn,
}

impl Change {
    /// The new keys, or for a service that is removed the old ones.
    pub fn spec(&self) -> Option<&Rc<ServiceSpec>> {
        self.new.as_ref().or(self.old.as_ref())
    }

    /// Whether the service is to be down afterwards, and so has no turn.
    pub fn is_withdrawal(&self) -> bool {
        matches!(self.action, PlannedAction::Remove | PlannedAction::Stop)
    }

    pub fn changes_sockets(&self) -> bool {
        sockets(self.old.as_deref()) != sockets(self.new.as_deref())
    }

    /// Whether the old sockets have to be closed before the new ones of `other` can be bound.
    pub fn holds_port_of(&self, other: &Self) -> bool {
        let (Some(old), Some(new)) = (&self.old, &other.new) else {
            return false;
        };
        let overlaps = |socket: &Listen| new.listen.iter().any(|wanted| socket.overlaps(wanted));
        old.listen.iter().any(overlaps)
    }
}

fn sockets(spec: Option<&ServiceSpec>) -> &[Listen] {
    match spec {
        Some(spec) => &spec.listen,
        None => &[],
    }
}

impl Plan {
    pub fn new(diff: &ConfigDiff, set: &ServiceSet) -> Self {
        let mut changes = changes(diff, set);
        let graph = graph_after(&changes, set);

        let starting: BTreeSet<ServiceId> = changes
            .iter()
            .filter(|(id, change)| will_run(change, set.get(**id)))
            .map(|(&id, _)| id)
            .collect();
        let is_step_to_run = |id: ServiceId| {
            let is_step = |change: &Change| change.spec().is_some_and(|spec| spec.is_step());
            starting.contains(&id) && changes.get(&id).is_some_and(is_step)
        };
        let after_step = graph.downstream_of(is_step_to_run);
        for (id, change) in &mut changes {
            if starting.contains(id) && !change.is_optional {
                change.check =
                    if after_step.contains_key(id) { Check::InTurn } else { Check::BeforeAnything };
            }
        }
        Self { changes, graph }
    }
}

/// The order that the services will have once the changes are made.
fn graph_after(changes: &BTreeMap<ServiceId, Change>, set: &ServiceSet) -> Graph {
    let mut specs: BTreeMap<ServiceId, &ServiceSpec> = BTreeMap::new();
    for (id, service) in set.iter() {
        if !changes.contains_key(&id) && service.intent() != Intent::Removed {
            specs.insert(id, service.spec());
        }
    }
    for (&id, change) in changes {
        if let Some(new) = &change.new {
            specs.insert(id, new);
        }
    }
    Graph::new(specs.into_iter())
}

fn changes(diff: &ConfigDiff, set: &ServiceSet) -> BTreeMap<ServiceId, Change> {
    let mut unchanged: HashMap<&str, (ServiceId, &Service)> = set
        .iter()
        .filter(|(_, service)| !service.spec().is_command())
        .map(|(id, service)| (service.spec().name.as_str(), (id, service)))
        .collect();
    let change = |old: Option<&Service>, new: Option<&Rc<ServiceSpec>>, action| Change {
        old: old.map(|service| service.spec().clone()),
        new: new.cloned(),
        action,
        is_optional: false,
        check: Check::Never,
    };

    let mut changes = BTreeMap::new();
    let ServiceId(mut next_id) = set.next_id();
    for spec in &diff.changed {
        if let Some((id, service)) = unchanged.remove(spec.name.as_str()) {
            changes.insert(id, change(Some(service), Some(spec), service.action_for(spec)));
        } else {
            changes.insert(ServiceId(next_id), change(None, Some(spec), PlannedAction::Add));
            next_id += 1;
        }
    }
    for name in &diff.removed {
        if let Some((id, service)) = unchanged.remove(name.as_str()) {
            changes.insert(id, change(Some(service), None, PlannedAction::Remove));
        }
    }
    for (id, service) in unchanged.into_values() {
        if needs_another_try(service) {
            let spec = service.spec();
            let is_optional = !spec.is_essential && service.intent() != Intent::Deferred;
            let retry = change(Some(service), Some(spec), service.action_for(spec));
            changes.insert(id, Change { is_optional, ..retry });
        }
    }
    changes
}

/// A start from the same files would have the service running, or at least would try.
fn needs_another_try(service: &Service) -> bool {
    if service.intent() == Intent::Deferred {
        return true;
    }
    let has_failed = match service.state().idle() {
        Some(Idle::Failed(_) | Idle::Stopped) => true,
        // A daemon that exits as expected has done its work, as a step has.
        Some(Idle::Ended) => service.spec().is_essential || service.has_exited_unexpectedly(),
        Some(Idle::Done | Idle::Scheduled) => false,
        None => service.has_failed_trial() && !service.is_ready(),
    };
    has_failed && service.is_wanted()
}

/// Whether the new version is going to run without a further order.
fn will_run(change: &Change, service: Option<&Service>) -> bool {
    match (&change.new, service) {
        (Some(new), Some(service)) => service.is_wanted_as(new),
        (Some(new), None) => new.autostart,
        (None, _) => false,
    }
}
