//! Requests from control clients: which services each one means, and when it is answered.

pub mod reply;
mod restart;
mod status;

use super::service::set::ServiceSet;
use crate::config::ServiceId;
use crate::control::protocol::ControlRequest;
use crate::engine::{Action, Context, RequestId};
use crate::types::Signal;
use reply::Reply;

/// What the engine has to do for a request.
pub enum ControlOp {
    Restart(Vec<ServiceId>),
    Signal(Vec<ServiceId>, Signal),
}

#[derive(Debug, Default)]
pub struct ControlRequests {
    pub status: status::StatusRequests,
    pub restarts: restart::RestartRequests,
}

impl ControlRequests {
    pub fn on_request(
        &mut self,
        id: RequestId,
        request: ControlRequest,
        services: &ServiceSet,
        is_shutting_down: bool,
        cx: &mut Context,
    ) -> Option<ControlOp> {
        let op = match request {
            ControlRequest::Status { as_json } => {
                self.status.add(id, as_json);
                return None;
            }
            ControlRequest::Restart(name) => {
                let ids = resolve(&name, services, |id| {
                    restart::objection(services.get(id)?, is_shutting_down)
                });
                ids.inspect(|ids| self.restarts.add(id, ids.clone())).map(ControlOp::Restart)
            }
            ControlRequest::Signal(name, signal) => {
                let is_any_up =
                    services.named(&name).into_iter().any(|id| services.state(id).is_up());
                resolve(&name, services, |_| (!is_any_up).then_some("is not running")).map(|ids| {
                    cx.push(Action::Reply(id, Reply::Signalled(services.specs(&ids), signal)));
                    ControlOp::Signal(ids, signal)
                })
            }
        };
        op.map_err(|refusal| cx.push(Action::Reply(id, refusal))).ok()
    }
}

/// The services of that name, unless there is an `objection` to one of them.
fn resolve(
    name: &str,
    services: &ServiceSet,
    objection: impl Fn(ServiceId) -> Option<&'static str>,
) -> Result<Vec<ServiceId>, Reply> {
    let ids = services.named(name);
    if ids.is_empty() {
        return Err(Reply::Unknown(name.into(), services.specs(&services.ids())));
    }
    let refusal =
        |&id: &ServiceId| Some(Reply::Refused(services.spec(id)?.clone(), objection(id)?));
    ids.iter().find_map(refusal).map_or(Ok(ids), Err)
}
