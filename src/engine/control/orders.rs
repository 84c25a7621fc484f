//! The one queue of the orders that are under way.
//!
//! An order claims the services that it may still change, and waits only for earlier claims on
//! those. No order waits for a later one, or for a service that needs an order to come up. So
//! every order returns.
//!
//! `engine/mod.rs` defines "order".

use super::batch::{Batch, Finished};
use super::command::Verb;
use super::reload::{Preflight, Reconfiguration, Reload, replace};
use super::task::{Obstacles, Op, Task, Tools};
use crate::config::{ServiceId, ServiceSpec};
use crate::control::reply::{Failure, Reply, ServiceOutcome, Subject};
use crate::engine::service::ServiceManager;
use crate::engine::service::state::Intent;
use crate::engine::{Action, Context, RequestId};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// Clients that give up leave their orders behind, so the orders need a limit of their own.
const MAX_WAITING: usize = 256;

#[derive(Debug, Default)]
pub struct Orders {
    /// Oldest first.
    queue: Vec<Order>,
    obstacles: Obstacles,
    /// The services' revision when no order could go any further. `None` once an order has news.
    settled_at: Option<u64>,
}

#[derive(Debug)]
struct Order {
    clients: Vec<RequestId>,
    is_reconfiguration: bool,
    work: Work,
}

#[derive(Debug)]
enum Work {
    /// The tasks are worked out when the order's turn comes.
    Queued {
        verb: Verb,
        subjects: Subjects,
        stopped_since: Vec<ServiceId>,
    },
    Begun {
        batch: Batch,
        subjects: Subjects,
    },
    Reload(Box<Reload>),
}

/// An order's services, which may be gone by the time of the reply.
pub type Subjects = BTreeMap<ServiceId, Rc<ServiceSpec>>;

impl Orders {
    /// With no `client`, nobody is told the outcome.
    pub fn add_command(
        &mut self,
        client: Option<RequestId>,
        verb: Verb,
        subjects: Subjects,
        services: &mut ServiceManager,
        cx: &mut Context,
    ) {
        let waiting: usize = self.queue.iter().map(|order| order.clients.len()).sum();
        if let Some(client) = client
            && waiting >= MAX_WAITING
            && verb != Verb::Stop
        {
            cx.push(Action::Reply(client, Reply::Busy));
            return;
        }

        let ids: Vec<ServiceId> = subjects.keys().copied().collect();
        if verb == Verb::Stop {
            self.cancel_starts(&ids);
            for &id in &ids {
                if services.set().get(id).is_some_and(|service| service.intent() != Intent::Removed)
                {
                    services.set_intent(id, Intent::Stopped, cx);
                }
            }
        } else if verb == Verb::StopAndStart {
            // Waiting for an earlier start to be proved is pointless, since this order undoes it.
            for order in self.queue.iter_mut().filter(|order| !order.is_reconfiguration) {
                order.work.cancel_starts(&ids);
            }
        } else if let Some(last) = self.queue.iter_mut().rfind(|order| order.work.claims_any(&ids))
            && last.work.is_queued_as(verb, &ids)
        {
            // The same order is already waiting, so this client shares its outcome.
            if let Some(client) = client {
                last.clients.push(client);
            }
            return;
        }

        let work = Work::Queued { verb, subjects, stopped_since: Vec::new() };
        self.push(Order { clients: Vec::from_iter(client), is_reconfiguration: false, work });
    }

    /// There must be no other reconfiguration under way.
    pub fn add_reconfiguration(
        &mut self,
        client: RequestId,
        reconfiguration: Reconfiguration,
        services: &mut ServiceManager,
        cx: &mut Context,
    ) {
        debug_assert!(!self.is_reconfiguring());
        let work = match reconfiguration {
            Reconfiguration::Reload(diff) => {
                let reload = Reload::begin(diff, services, cx);
                self.cancel_starts(&reload.withdrawn());
                Work::Reload(Box::new(reload))
            }
            Reconfiguration::Replace(diff) => {
                let replace::Replacement { batch, subjects } = replace::plan(diff, services, cx);
                self.cancel_starts(&Vec::from_iter(subjects.keys().copied()));
                Work::Begun { batch, subjects }
            }
        };
        self.push(Order { clients: vec![client], is_reconfiguration: true, work });
    }

    fn push(&mut self, order: Order) {
        self.queue.push(order);
        self.settled_at = None;
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    fn is_reconfiguring(&self) -> bool {
        self.queue.iter().any(|order| order.is_reconfiguration)
    }

    fn cancel_starts(&mut self, ids: &[ServiceId]) {
        for order in &mut self.queue {
            order.work.cancel_starts(ids);
        }
    }

    pub fn on_preflight(&mut self, preflight: Preflight) {
        self.settled_at = None;
        for order in &mut self.queue {
            if let Work::Reload(reload) = &mut order.work {
                return reload.on_preflight(preflight);
            }
        }
    }

    /// Returns whether any order may have made progress.
    pub fn advance(&mut self, services: &mut ServiceManager, cx: &mut Context) -> bool {
        let revision = services.set().revision();
        if self.settled_at == Some(revision) {
            return false;
        }
        self.settled_at = Some(revision);
        self.retire_removed(services);
        if self.queue.is_empty() {
            return false;
        }

        self.obstacles.expire(services.set());
        let mut tools = Tools { services, obstacles: &mut self.obstacles, cx };
        let mut claimed = BTreeSet::new();
        self.queue.retain_mut(|order| {
            let is_over = order.advance(&mut claimed, &mut tools);
            !is_over
        });
        true
    }

    /// Drops the jobs that a reload has removed, once their last run has ended.
    fn retire_removed(&mut self, services: &ServiceManager) {
        let set = services.set();
        if self.is_reconfiguring() || services.stops.is_shutting_down() {
            return;
        }
        for id in set.removed() {
            if !set.state(id).is_active()
                && !self.queue.iter().any(|order| order.work.claims_any(&[id]))
            {
                let mut batch = Batch::default();
                batch.add_stops([Task::new(id, Op::Remove)], set.graph());
                let mut subjects = Subjects::new();
                if let Some(spec) = set.spec(id) {
                    subjects.insert(id, spec.clone());
                }
                let work = Work::Begun { batch, subjects };
                self.queue.push(Order { clients: Vec::new(), is_reconfiguration: false, work });
            }
        }
    }
}

impl Order {
    /// Returns whether the order is over and answered. If not, its services are added to `claimed`.
    fn advance(&mut self, claimed: &mut BTreeSet<ServiceId>, tools: &mut Tools<'_>) -> bool {
        let Some(outcomes) = self.work.advance(claimed, tools) else {
            self.work.add_claims(claimed);
            return false;
        };
        if self.is_reconfiguration {
            tools.services.request_reconcile();
        }
        for &client in &self.clients {
            tools.cx.push(Action::Reply(client, Reply::Outcomes(outcomes.clone())));
        }
        true
    }
}

impl Work {
    /// Keeps this work from starting the services in `ids`, which is in rising order.
    fn cancel_starts(&mut self, ids: &[ServiceId]) {
        match self {
            Self::Queued { subjects, stopped_since, .. } => {
                stopped_since.extend(ids.iter().filter(|id| subjects.contains_key(id)));
                stopped_since.sort_unstable();
                stopped_since.dedup();
            }
            Self::Begun { batch, .. } => batch.cancel_starts(ids),
            Self::Reload(reload) => reload.on_stopped(ids),
        }
    }

    fn is_queued_as(&self, wanted: Verb, ids: &[ServiceId]) -> bool {
        let Self::Queued { verb, subjects, stopped_since } = self else {
            return false;
        };
        *verb == wanted && subjects.keys().eq(ids) && stopped_since.is_empty()
    }

    fn claims_any(&self, ids: &[ServiceId]) -> bool {
        let mut claimed = BTreeSet::new();
        self.add_claims(&mut claimed);
        ids.iter().any(|id| claimed.contains(id))
    }

    fn add_claims(&self, claimed: &mut BTreeSet<ServiceId>) {
        match self {
            Self::Queued { subjects, .. } | Self::Begun { subjects, .. } => {
                claimed.extend(subjects.keys());
            }
            Self::Reload(reload) => claimed.extend(reload.claims()),
        }
    }

    /// Returns the outcomes once the work is over. `claimed` has the services of the earlier
    /// orders.
    fn advance(
        &mut self,
        claimed: &BTreeSet<ServiceId>,
        tools: &mut Tools<'_>,
    ) -> Option<Vec<ServiceOutcome>> {
        let is_shutting_down = tools.services.stops.is_shutting_down();
        match self {
            Self::Queued { verb, subjects, stopped_since } => {
                let must_wait = subjects.keys().any(|id| claimed.contains(id));
                if must_wait && *verb != Verb::Stop && !is_shutting_down {
                    return None;
                }
                let ids: Vec<ServiceId> = subjects.keys().copied().collect();
                let mut batch = verb.plan(&ids, tools.services.set());
                batch.cancel_starts(stopped_since);
                *self = Self::Begun { batch, subjects: std::mem::take(subjects) };
                self.advance(claimed, tools)
            }
            Self::Begun { batch, subjects } => {
                if is_shutting_down {
                    batch.abort(&Failure::Shutdown);
                }
                batch.advance(tools);
                if batch.is_over() { Some(outcomes(batch, subjects)) } else { None }
            }
            Self::Reload(reload) if is_shutting_down => Some(reload.abort(tools.services)),
            Self::Reload(reload) => reload.advance(claimed, tools),
        }
    }
}

fn outcomes(batch: &Batch, subjects: &Subjects) -> Vec<ServiceOutcome> {
    let outcome = |Finished { id, result }| {
        Some(ServiceOutcome { service: Subject::of(subjects.get(&id)?), result, version: None })
    };
    batch.results().into_iter().filter_map(outcome).collect()
}
