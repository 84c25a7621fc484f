//! The log's lines for readiness and recovery, and the fields by which programs know a line.

use crate::config::{Check, ServiceId};
use crate::control::status::{Readiness, ServiceState};
use crate::engine::{LogEvent, ServiceSet, StateChanged, Unit};
use crate::types::Pid;
use std::collections::BTreeSet;

/// What a line is about, for the JSON log.
#[derive(Default)]
pub struct Fields {
    pub event: &'static str,
    pub service: String,
    pub pid: Option<u32>,
    pub exit_code: Option<u8>,
}

pub struct Line {
    pub message: String,
    pub fields: Fields,
}

#[derive(Default)]
pub struct Lifecycle {
    /// The services that have crashed or failed a check since they were last ready.
    troubled: BTreeSet<ServiceId>,
}

impl Lifecycle {
    pub fn on_state_changed(&mut self, change: &StateChanged) -> Option<Line> {
        let fields = |event| Fields {
            event,
            service: change.spec.name.clone(),
            pid: number(change.pid),
            exit_code: None,
        };
        let title = change.spec.title();
        match change.to {
            ServiceState::Ready => {
                let was_troubled = self.troubled.remove(&change.id);
                Some(if was_troubled {
                    Line { message: format!("{title} is ready again"), fields: fields("recovered") }
                } else {
                    Line { message: format!("{title} is ready"), fields: fields("ready") }
                })
            }
            ServiceState::Unready | ServiceState::Restarting(_) => {
                self.troubled.insert(change.id);
                // A check logs its own failure, with the reason.
                let has_said_so_itself = change.spec.ready_check == Some(Check::Notify)
                    && change.from == ServiceState::Ready
                    && change.to == ServiceState::Unready;
                if !has_said_so_itself {
                    return None;
                }
                Some(Line {
                    message: format!("{title} says that it is no longer ready"),
                    fields: fields("unready"),
                })
            }
            ServiceState::Stopped
            | ServiceState::Done
            | ServiceState::Ended
            | ServiceState::Failed => {
                self.troubled.remove(&change.id);
                None
            }
            ServiceState::Waiting
            | ServiceState::Starting
            | ServiceState::Running
            | ServiceState::Stopping
            | ServiceState::Scheduled => None,
        }
    }
}

/// The line for becoming ready. The engine logs the other changes, since it knows their cause.
pub fn on_readiness(readiness: Readiness) -> Option<Line> {
    match readiness {
        Readiness::Ready => {
            let fields = Fields { event: "lameduck-ready", ..Fields::default() };
            Some(Line { message: "ready".into(), fields })
        }
        Readiness::Starting | Readiness::Unready | Readiness::Stopping => None,
    }
}

/// Whether the run that has just begun is not the daemon's first.
pub fn is_restart(id: ServiceId, services: &ServiceSet) -> bool {
    services
        .get(id)
        .is_some_and(|service| service.spec().is_daemon() && service.history().starts > 1)
}

pub fn fields(event: &LogEvent, services: &ServiceSet) -> Fields {
    let of_run = |event: &'static str, id: ServiceId| match services.get(id) {
        Some(service) => Fields {
            event,
            service: service.spec().name.clone(),
            pid: number(service.history().pid),
            exit_code: None,
        },
        None => Fields { event, ..Fields::default() },
    };
    match *event {
        LogEvent::Started(Unit::Service(id), _) if is_restart(id, services) => {
            of_run("restarted", id)
        }
        LogEvent::Started(Unit::Service(id), _) => of_run("started", id),
        LogEvent::ServiceEnded { id, status, .. } => {
            Fields { exit_code: Some(status.code()), ..of_run("exited", id) }
        }
        LogEvent::GaveUpOn(id, _) | LogEvent::LeftDown(id, _) => {
            Fields { exit_code: final_exit_code(id, services), ..of_run("gave-up", id) }
        }
        LogEvent::CheckFailed(check, _) => of_run("check-failed", check.service),
        LogEvent::MissedStart(id) => of_run("start-timeout", id),
        LogEvent::RunSkipped(id, _) => Fields { pid: None, ..of_run("skipped", id) },
        LogEvent::Unready(id) => of_run("lameduck-unready", id),
        LogEvent::ShutdownSignal(_) => Fields { event: "lameduck-stopping", ..Fields::default() },
        _ => Fields::default(),
    }
}

/// `None` while the service still has a process, since its last exit then belongs to an earlier
/// run.
fn final_exit_code(id: ServiceId, services: &ServiceSet) -> Option<u8> {
    let service = services.get(id)?;
    if service.state().has_process() {
        return None;
    }
    let exit = service.history().last_exit?;
    Some(exit.status.code())
}

fn number(pid: Option<Pid>) -> Option<u32> {
    let Pid(number) = pid?;
    u32::try_from(number).ok()
}
