//! From what differs in the files to what a reload has to do. Nothing is changed here.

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
    /// `None` for one that is removed. It is the old one for a service that is only tried again.
    pub new: Option<Rc<ServiceSpec>>,
    /// As things stand now. Other orders may change that before its turn.
    pub action: PlannedAction,
    /// Its keys are as they were, and the run had gone on without it. Its failure stops nothing.
    pub is_optional: bool,
    pub check: Check,
}

/// When it is checked that the service could be started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Never,
    BeforeAnything,
    /// A step of this reload comes before it, and may create what it needs.
    InTurn,
}

impl Change {
    /// The new keys, or for a service that is removed the old ones.
    pub fn spec(&self) -> Option<&Rc<ServiceSpec>> {
        self.new.as_ref().or(self.old.as_ref())
    }

    /// It is to be down afterwards, and so has no turn.
    pub fn is_withdrawal(&self) -> bool {
        matches!(self.action, PlannedAction::Remove | PlannedAction::Stop)
    }

    pub fn changes_sockets(&self) -> bool {
        self.old.as_ref().map_or(&[][..], |old| &old.listen)
            != self.new.as_ref().map_or(&[][..], |new| &new.listen)
    }

    /// Whether its old sockets have to be closed before the new ones of `other` can be bound.
    pub fn holds_port_of(&self, other: &Self) -> bool {
        let (Some(old), Some(new)) = (&self.old, &other.new) else {
            return false;
        };
        let overlaps = |socket: &Listen| new.listen.iter().any(|wanted| socket.overlaps(wanted));
        old.listen.iter().any(overlaps)
    }
}

impl Plan {
    pub fn new(diff: &ConfigDiff, set: &ServiceSet) -> Self {
        let mut changes = changes(diff, set);
        let kept = set.iter().filter(|(id, service)| {
            !changes.contains_key(id) && service.intent() != Intent::Removed
        });
        let kept = kept.map(|(id, service)| (id, &**service.spec()));
        let changed =
            changes.iter().filter_map(|(&id, change)| Some((id, &**change.new.as_ref()?)));
        let graph = Graph::new(BTreeMap::from_iter(kept.chain(changed)).into_iter());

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
    let mut next_id = set.next_id();
    for spec in &diff.changed {
        if let Some((id, service)) = unchanged.remove(spec.name.as_str()) {
            changes.insert(id, change(Some(service), Some(spec), service.action_for(spec)));
        } else {
            changes.insert(next_id, change(None, Some(spec), PlannedAction::Add));
            next_id.0 += 1;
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

/// A start from the same files would have it running, or at least would try.
fn needs_another_try(service: &Service) -> bool {
    if service.intent() == Intent::Deferred {
        return true;
    }
    let has_failed = match service.state().idle() {
        Some(Idle::Failed(_) | Idle::Stopped) => true,
        // A daemon that exits as expected has done its work, as a step has.
        Some(Idle::Ended) => {
            let last_exit = service.history().last_exit;
            service.spec().is_essential
                || last_exit.is_some_and(|exit| !service.spec().is_expected(exit.status))
        }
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
