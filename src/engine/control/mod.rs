//! `--status`, `--restart` and `--signal`: whom each means, and when it is answered.

pub mod reply;

use super::action::{Action, Actions, Depth};
use super::event::{RequestId, Time, Unit};
use super::service::ServiceManager;
use super::service::set::ServiceSet;
use super::service::state::State;
use super::stop::StopManager;
use super::tracking::by_unit::ProcessesByUnit;
use crate::config::{Config, ControlRequest, ServiceId};
use crate::types::process::Coverage;
use crate::types::signal::Signal;
use reply::{Reply, Status};
use std::ops::Range;

/// What an errand calls for.
pub enum ControlOp {
    Restart(Range<ServiceId>),
    Signal(Range<ServiceId>, Signal),
}

#[derive(Debug)]
pub struct ControlRequests<'p> {
    config: &'p Config,
    /// Those who want the status, and whether as JSON.
    awaiting_scan: Vec<(RequestId, bool)>,
    awaiting_restart: Vec<(RequestId, Range<ServiceId>)>,
}

impl<'p> ControlRequests<'p> {
    pub fn new(config: &'p Config) -> Self {
        Self {
            config,
            awaiting_scan: Vec::new(),
            awaiting_restart: Vec::new(),
        }
    }

    pub fn wanted_scan(&self) -> Option<(Range<ServiceId>, Depth)> {
        let everything = (0..self.config.services.len(), Depth::Full);
        (!self.awaiting_scan.is_empty()).then_some(everything)
    }

    pub fn take(
        &mut self,
        (request_id, errand): (RequestId, ControlRequest),
        services: &ServiceSet<'_>,
        is_stopping: bool,
        actions: &mut Actions,
    ) -> Option<ControlOp> {
        let (name, signal) = match errand {
            ControlRequest::Status { as_json } => {
                self.awaiting_scan.push((request_id, as_json));
                return None;
            }
            ControlRequest::Restart(name) => (name, None),
            ControlRequest::Signal(name, signal) => (name, Some(signal)),
        };
        let ids = self.config.ids_named(&name);
        let objection = |id: ServiceId| match signal {
            Some(_) if ids.clone().any(|id| services.state(id).is_up()) => None,
            Some(_) => Some("is not running"),
            None if self.config.command() == Some(id) => {
                Some("cannot be restarted, since its end ends the run")
            }
            None if self.config.services[id].is_step() => Some("is a step, which runs only once"),
            None if is_stopping => Some("cannot be restarted during a stop"),
            None if services.state(id) == State::Unstarted => Some("has not been started yet"),
            None => None,
        };
        let (answer, chore) = match (
            ids.clone().find_map(|id| Some((id, objection(id)?))),
            signal,
        ) {
            _ if ids.is_empty() => (Reply::Unknown(name), None),
            (Some((id, why)), _) => (Reply::Refused(id, why), None),
            (None, Some(signal)) => (
                Reply::Signalled(ids.clone(), signal),
                Some(ControlOp::Signal(ids, signal)),
            ),
            (None, None) => {
                self.awaiting_restart.push((request_id, ids.clone()));
                return Some(ControlOp::Restart(ids));
            }
        };
        actions.push(Action::Reply(request_id, answer));
        chore
    }

    pub fn on_scan(
        &mut self,
        shares: &ProcessesByUnit<'_>,
        (workload, stops): (&ServiceManager<'_>, &StopManager<'_>),
        now: Time,
        actions: &mut Actions,
    ) {
        let (services, tracker) = (workload.services(), stops.tracker());
        let service = |id: ServiceId| {
            let unit = Unit::Service(id);
            let condition = services.condition(id, tracker.is_stopping(unit), now);
            let view = tracker.view(shares, unit);
            (condition, stops.forecast((id, view), services, now))
        };
        for (request_id, as_json) in self.awaiting_scan.drain(..) {
            let status = Status {
                readiness: workload.readiness(stops),
                uptime: now,
                is_blind: shares.table().coverage == Coverage::NoProc,
                services: (0..self.config.services.len()).map(service).collect(),
            };
            actions.push(Action::Reply(request_id, Reply::Status { status, as_json }));
        }
    }

    /// A restart is answered once it has come to something.
    pub fn advance(&mut self, services: &ServiceSet<'_>, is_stopping: bool, actions: &mut Actions) {
        self.awaiting_restart.retain(|(request_id, ids)| {
            let answer = match ids.clone().find(|&id| !services.is_ready(id)) {
                _ if is_stopping => {
                    Reply::Refused(ids.start, "did not come back, and everything is stopping")
                }
                Some(_) => return true,
                None => Reply::Restarted(ids.clone()),
            };
            actions.push(Action::Reply(*request_id, answer));
            false
        });
    }
}
