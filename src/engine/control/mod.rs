//! `--status`, `--restart` and `--signal`: whom each means, and when it is answered.

pub mod reply;

use super::action::{Action, Actions, Depth};
use super::event::{Owner, Ticket, Time};
use super::service::Workload;
use super::service::set::Services;
use super::service::state::State;
use super::stop::Stops;
use super::tracking::by_unit::Shares;
use crate::config::{Errand, Plan, ServiceId};
use crate::types::process::Coverage;
use crate::types::signal::Signal;
use reply::{Answer, Overview};
use std::ops::Range;

/// What an errand calls for.
pub enum Chore {
    Restart(Range<ServiceId>),
    Signal(Range<ServiceId>, Signal),
}

#[derive(Debug)]
pub struct Errands<'p> {
    plan: &'p Plan,
    /// Those who want the status, and whether as JSON.
    awaiting_scan: Vec<(Ticket, bool)>,
    awaiting_restart: Vec<(Ticket, Range<ServiceId>)>,
}

impl<'p> Errands<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        Self {
            plan,
            awaiting_scan: Vec::new(),
            awaiting_restart: Vec::new(),
        }
    }

    pub fn wanted_scan(&self) -> Option<(Range<ServiceId>, Depth)> {
        let everything = (0..self.plan.services.len(), Depth::Full);
        (!self.awaiting_scan.is_empty()).then_some(everything)
    }

    pub fn take(
        &mut self,
        (ticket, errand): (Ticket, Errand),
        services: &Services<'_>,
        is_stopping: bool,
        actions: &mut Actions,
    ) -> Option<Chore> {
        let (name, signal) = match errand {
            Errand::Status { as_json } => {
                self.awaiting_scan.push((ticket, as_json));
                return None;
            }
            Errand::Restart(name) => (name, None),
            Errand::Signal(name, signal) => (name, Some(signal)),
        };
        let ids = self.plan.ids_named(&name);
        let objection = |id: ServiceId| match signal {
            Some(_) if ids.clone().any(|id| services.state(id).is_up()) => None,
            Some(_) => Some("is not running"),
            None if self.plan.command() == Some(id) => {
                Some("cannot be restarted, since its end ends the run")
            }
            None if self.plan.services[id].once => Some("is a step, which runs only once"),
            None if is_stopping => Some("cannot be restarted during a stop"),
            None if services.state(id) == State::Unstarted => Some("has not been started yet"),
            None => None,
        };
        let (answer, chore) = match (
            ids.clone().find_map(|id| Some((id, objection(id)?))),
            signal,
        ) {
            _ if ids.is_empty() => (Answer::Unknown(name), None),
            (Some((id, why)), _) => (Answer::Refused(id, why), None),
            (None, Some(signal)) => (
                Answer::Signalled(ids.clone(), signal),
                Some(Chore::Signal(ids, signal)),
            ),
            (None, None) => {
                self.awaiting_restart.push((ticket, ids.clone()));
                return Some(Chore::Restart(ids));
            }
        };
        actions.push(Action::Answer(ticket, answer));
        chore
    }

    pub fn on_scan(
        &mut self,
        shares: &Shares<'_>,
        (workload, stops): (&Workload<'_>, &Stops<'_>),
        now: Time,
        actions: &mut Actions,
    ) {
        let (services, descendants) = (workload.services(), stops.descendants());
        let service = |id: ServiceId| {
            let owner = Owner::Service(id);
            let condition = services.condition(id, descendants.is_stopping(owner), now);
            let view = descendants.view(shares, owner);
            (condition, stops.forecast((id, view), services, now))
        };
        for (ticket, as_json) in self.awaiting_scan.drain(..) {
            let status = Overview {
                readiness: workload.readiness(stops),
                uptime: now,
                is_blind: shares.table().coverage == Coverage::NoProc,
                services: (0..self.plan.services.len()).map(service).collect(),
            };
            actions.push(Action::Answer(ticket, Answer::Status { status, as_json }));
        }
    }

    /// A restart is answered once it has come to something.
    pub fn advance(&mut self, services: &Services<'_>, is_stopping: bool, actions: &mut Actions) {
        self.awaiting_restart.retain(|(ticket, ids)| {
            let answer = match ids.clone().find(|&id| !services.is_ready(id)) {
                _ if is_stopping => {
                    Answer::Refused(ids.start, "did not come back, and everything is stopping")
                }
                Some(_) => return true,
                None => Answer::Restarted(ids.clone()),
            };
            actions.push(Action::Answer(*ticket, answer));
            false
        });
    }
}
