//! Requests from control clients: which services each one means, and whether it is refused.

mod batch;
mod command;
pub mod orders;
pub mod reload;
pub mod status;
mod task;

use super::forward::Forward;
use super::service::ServiceManager;
use super::service::set::ServiceSet;
use crate::config::ServiceId;
use crate::control::protocol::{Command, NamedSignal, Processes, SignalScope};
use crate::control::reply::{Objection, Refusal, Reply, ServiceOutcome, Subject, Success};
use crate::engine::{Action, Context, RequestId};
use command::Verb;
use orders::{Orders, Subjects};
use status::StatusRequests;
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub struct ControlRequests {
    pub status: StatusRequests,
    pub orders: Orders,
}

impl ControlRequests {
    pub fn on_status(
        &mut self,
        client: RequestId,
        names: &[String],
        processes: Processes,
        services: &ServiceManager,
        cx: &mut Context,
    ) {
        let is_lone = services.set().specs().all(|spec| spec.is_command());
        let with_processes = match processes {
            Processes::Yes => true,
            Processes::No => false,
            Processes::IfOfInterest => is_lone || services.stops.is_shutting_down(),
        };
        let reply = match resolve_or_all(names, services.set()) {
            Ok(ids) if with_processes => {
                self.status.add(client, ids);
                return;
            }
            Ok(ids) => Reply::Status(status::status(ids, None, services, cx.now)),
            Err(refusal) => Reply::Refused(refusal),
        };
        cx.push(Action::Reply(client, reply));
    }

    /// Returns the signals that are to be forwarded.
    pub fn on_command(
        &mut self,
        client: RequestId,
        command: Command,
        services: &mut ServiceManager,
        cx: &mut Context,
    ) -> Vec<Forward> {
        let is_answered_at_once = matches!(command, Command::BeginStop { .. });
        let (verb, names) = match command {
            Command::Signal { signals, scope } => {
                return signal(client, &signals, scope, services.set(), cx);
            }
            Command::Shutdown => {
                cx.push(Action::Reply(client, Reply::Done));
                return Vec::new();
            }
            Command::Start { names } => (Verb::Start, names),
            Command::Spawn { names } => (Verb::Spawn, names),
            Command::Stop { names } | Command::BeginStop { names } => (Verb::Stop, names),
            Command::Restart { names, rolling: true } => (Verb::RollingRestart, names),
            Command::Restart { names, rolling: false } => (Verb::StopAndStart, names),
        };
        match subjects(verb, &names, services) {
            Ok(subjects) if is_answered_at_once => {
                self.orders.add_command(None, verb, subjects, services, cx);
                cx.push(Action::Reply(client, Reply::Done));
            }
            Ok(subjects) => self.orders.add_command(Some(client), verb, subjects, services, cx),
            Err(refusal) => cx.push(Action::Reply(client, Reply::Refused(refusal))),
        }
        Vec::new()
    }
}

/// The services of those names, unless there is an objection to one of them.
fn subjects(verb: Verb, names: &[String], services: &ServiceManager) -> Result<Subjects, Refusal> {
    let mut subjects = Subjects::new();
    for id in resolve(names, services.set())? {
        if let Some(service) = services.set().get(id) {
            if let Some(objection) = verb.objection(service, services.stops.is_shutting_down()) {
                return Err(Refusal::Objection(Subject::of(service.spec()), objection));
            }
            subjects.insert(id, service.spec().clone());
        }
    }
    Ok(subjects)
}

fn signal(
    client: RequestId,
    signals: &[NamedSignal],
    scope: SignalScope,
    set: &ServiceSet,
    cx: &mut Context,
) -> Vec<Forward> {
    let mut forwards = Vec::new();
    let mut outcomes = Vec::new();
    for NamedSignal { name, signal } in signals {
        let ids = match running(name, set) {
            Ok(ids) => ids,
            Err(refusal) => {
                cx.push(Action::Reply(client, Reply::Refused(refusal)));
                return Vec::new();
            }
        };
        for spec in ids.iter().filter_map(|&id| set.spec(id)) {
            outcomes.push(ServiceOutcome {
                service: Subject::of(spec),
                result: Ok(Success::Signalled(*signal)),
                version: None,
            });
        }
        let is_for_main = scope == SignalScope::MainProcess;
        forwards.push(Forward { is_for_main, ..Forward::new(*signal, ids) });
    }
    cx.push(Action::Reply(client, Reply::Outcomes(outcomes)));
    forwards
}

/// The services of that name that are running. There must be at least one.
fn running(name: &String, set: &ServiceSet) -> Result<Vec<ServiceId>, Refusal> {
    let named = resolve(std::slice::from_ref(name), set)?;
    let running: Vec<ServiceId> =
        named.iter().copied().filter(|&id| set.state(id).is_up()).collect();
    match named.first().and_then(|&id| set.spec(id)) {
        Some(spec) if running.is_empty() => {
            Err(Refusal::Objection(Subject::of(spec), Objection::NotRunning))
        }
        _ => Ok(running),
    }
}

/// The ids of the named services, or of every service if there is no name.
pub fn resolve_or_all(names: &[String], set: &ServiceSet) -> Result<Vec<ServiceId>, Refusal> {
    if names.is_empty() { Ok(set.ids()) } else { resolve(names, set) }
}

/// The ids of the named services, in rising order.
fn resolve(names: &[String], set: &ServiceSet) -> Result<Vec<ServiceId>, Refusal> {
    let mut ids = BTreeSet::new();
    for name in BTreeSet::from_iter(names) {
        let named = set.named(name);
        if named.is_empty() {
            let known = set.specs().map(|spec| spec.name.clone()).collect();
            return Err(Refusal::UnknownName { name: name.clone(), known });
        }
        ids.extend(named);
    }
    Ok(ids.into_iter().collect())
}
