//! `--restart`, which is answered once the services are ready again.

use super::reply::Reply;
use crate::config::ServiceId;
use crate::engine::service::set::ServiceSet;
use crate::engine::service::state::{Service, State};
use crate::engine::{Action, Context, RequestId};

#[derive(Debug, Default)]
pub struct RestartRequests(Vec<(RequestId, Vec<ServiceId>)>);

/// Why `service` cannot be restarted now.
pub fn objection(service: &Service, is_shutting_down: bool) -> Option<&'static str> {
    let objections = [
        (service.spec().is_command(), "cannot be restarted, since its end ends the run"),
        (service.spec().is_step(), "is a step, which runs only once"),
        (is_shutting_down, "cannot be restarted during a stop"),
        (service.state() == State::Waiting, "has not been started yet"),
    ];
    objections.into_iter().find(|it| it.0).map(|it| it.1)
}

impl RestartRequests {
    pub fn add(&mut self, id: RequestId, services: Vec<ServiceId>) {
        self.0.push((id, services));
    }

    pub fn advance(&mut self, services: &ServiceSet, is_shutting_down: bool, cx: &mut Context) {
        let is_over = |(_, ids): &mut (RequestId, Vec<ServiceId>)| {
            is_shutting_down || ids.iter().all(|&id| services.is_ready(id))
        };
        for (request, ids) in self.0.extract_if(.., is_over) {
            let specs = services.specs(&ids);
            let reply = match specs.first().filter(|_| is_shutting_down) {
                Some(spec) => {
                    Reply::Refused(spec.clone(), "did not come back, and everything is stopping")
                }
                None => Reply::Restarted(specs),
            };
            cx.push(Action::Reply(request, reply));
        }
    }
}
