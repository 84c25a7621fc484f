//! Requests from control clients: which services each one means, and whether it is refused.

mod orders;
mod plan;
mod reload;
pub mod reply;
mod status;
mod task;

use super::forward::Forward;
use super::service::ServiceManager;
use super::service::set::ServiceSet;
use super::service::state::{Service, State};
use crate::config::{Kind, ServiceId};
use crate::control::protocol::Order;
use crate::engine::{Action, Context, RequestId};
use crate::types::Signal;
pub use reload::Reload;
use reply::{Done, Reply};
use std::collections::BTreeSet;
use task::Op;

/// Who is to be answered, and in what form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Client {
    pub id: RequestId,
    pub wants_json: bool,
}

impl Client {
    fn reply(self, reply: Reply, cx: &mut Context) {
        cx.push(Action::Reply(self, reply));
    }
}

#[derive(Debug, Default)]
pub struct ControlRequests {
    pub status: status::StatusRequests,
    pub orders: orders::Orders,
}

impl ControlRequests {
    /// Returns the signals that are to be forwarded.
    pub fn on_request(
        &mut self,
        client: Client,
        order: Order,
        services: &ServiceManager,
        cx: &mut Context,
    ) -> Vec<Forward> {
        let (set, stops_first) = (services.set(), matches!(order, Order::StopAndStart(_)));
        let (op, names) = match order {
            Order::Status(names) if names.is_empty() => {
                self.status.add(client, set.ids());
                return Vec::new();
            }
            Order::Signal(signals) => return signal(client, signals, set, cx),
            Order::SignalMain(names, it) => {
                let forwards =
                    signal(client, names.into_iter().map(|name| (name, it)).collect(), set, cx);
                return forwards
                    .into_iter()
                    .map(|it| Forward { is_for_main: true, ..it })
                    .collect();
            }
            Order::StopAndStart(names) => (Some(Op::Start), names),
            Order::Status(names) => (None, names),
            Order::Start(names) => (Some(Op::Start), names),
            Order::Stop(names) => (Some(Op::Stop), names),
            Order::Restart(names) => (Some(Op::Restart), names),
            // The runtime answers these, or adds the files' services and makes another event of them.
            Order::Reload
            | Order::Replace(_)
            | Order::Remove(_)
            | Order::Reread
            | Order::Programs
            | Order::Tail(..) => return Vec::new(),
        };
        let is_shutting_down = services.stops.is_shutting_down();
        match (resolve(&names, set, |service| objection(op?, service, is_shutting_down)), op) {
            (Ok(ids), Some(op)) => {
                if stops_first {
                    self.orders.add_unanswered_stop(ids.clone());
                }
                self.orders.add(client, op, ids, cx)
            }
            (Ok(ids), None) => self.status.add(client, ids),
            (Err(refusal), _) => client.reply(refusal, cx),
        }
        Vec::new()
    }

    pub fn on_reload(&mut self, client: Client, reload: Reload) {
        self.orders.add_reload(client, reload);
    }
}

/// Why `op` cannot be done to `service` now.
fn objection(op: Op, service: &Service, is_shutting_down: bool) -> Option<&'static str> {
    let (spec, is_restart) = (service.spec(), op == Op::Restart);
    let objections = [
        (spec.is_command() && is_restart, "cannot be restarted, since its end ends the run"),
        (spec.is_command(), "cannot be started or stopped, since its end ends the run"),
        (spec.is_step() && is_restart, "is a step, which runs only once; --start runs it again"),
        (spec.kind == Kind::Scheduled && is_restart, "has a schedule; --start runs it now"),
        (is_shutting_down && is_restart, "cannot be restarted during a stop"),
        (is_shutting_down, "takes no such order during a stop"),
        (service.state() == State::Waiting && is_restart, "has not been started yet"),
    ];
    objections.into_iter().find(|it| it.0).map(|it| it.1)
}

fn signal(
    client: Client,
    signals: Vec<(String, Signal)>,
    set: &ServiceSet,
    cx: &mut Context,
) -> Vec<Forward> {
    let (mut forwards, mut done) = (Vec::new(), Vec::new());
    for (name, signal) in signals {
        let running =
            Vec::from_iter(set.named(&name).into_iter().filter(|&id| set.state(id).is_up()));
        if let Err(refusal) =
            resolve(&[name], set, |_| running.is_empty().then_some("is not running"))
        {
            client.reply(refusal, cx);
            return Vec::new();
        }
        done.extend(set.specs(&running).into_iter().map(|it| (it, Done::Signalled(signal))));
        forwards.push(Forward::new(signal, running));
    }
    client.reply(Reply::Done(done), cx);
    forwards
}

/// The services of those names, unless there is an `objection` to one of them.
fn resolve(
    names: &[String],
    set: &ServiceSet,
    objection: impl Fn(&Service) -> Option<&'static str>,
) -> Result<Vec<ServiceId>, Reply> {
    let mut ids = BTreeSet::new();
    for name in BTreeSet::from_iter(names) {
        let named = set.named(name);
        if named.is_empty() {
            return Err(Reply::Unknown(name.clone(), set.specs(&set.ids())));
        }
        ids.extend(named);
    }
    let mut services = ids.iter().filter_map(|&id| set.get(id));
    let refusal = services.find_map(|it| Some(Reply::Refused(it.spec().clone(), objection(it)?)));
    refusal.map_or(Ok(Vec::from_iter(ids)), Err)
}
