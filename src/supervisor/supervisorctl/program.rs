//! A service as supervisorctl knows it.

use crate::control::programs::State;
use crate::control::status::{Readiness, ServiceState, ServiceStatus, Status};
use crate::sys::spawn::{NOT_EXECUTABLE, NOT_FOUND};

#[derive(Clone, Debug)]
pub struct Program {
    /// The service's, which is `GROUP:NAME` unless those two are the same.
    pub name: String,
    pub group: String,
    pub state: State,
    pub will_restart: bool,
    /// 0 while it has no process.
    pub pid: i32,
    pub uptime_seconds: u64,
    pub exited_seconds_ago: Option<u64>,
    pub cannot_run: Option<CannotRun>,
}

#[derive(Clone, Debug)]
pub struct CannotRun {
    pub why: String,
    pub is_missing: bool,
    pub is_not_executable: bool,
}

/// In the order that they start.
pub fn programs(status: Status) -> Vec<Program> {
    let is_stopping = status.readiness == Readiness::Stopping;
    let services = status.services.into_iter().filter(|service| service.phase.is_some());
    services.map(|service| program(service, is_stopping)).collect()
}

fn program(service: ServiceStatus, is_stopping: bool) -> Program {
    let is_missing = service.last_exit.is_some_and(|exit| exit.status.code() == NOT_FOUND);
    let cannot_run = |why: String| CannotRun {
        is_missing,
        is_not_executable: why.contains(NOT_EXECUTABLE),
        why,
    };
    // A script that has just started lameduck must not see it as down for the moment that its turn takes.
    let is_about_to_start = service.state == ServiceState::Waiting && !is_stopping;
    Program {
        name: service.name,
        group: service.group,
        state: if is_about_to_start { State::Starting } else { State::of(service.state) },
        will_restart: matches!(service.state, ServiceState::Restarting(_)),
        pid: service.pid.map_or(0, |pid| pid.0),
        uptime_seconds: service.uptime.unwrap_or_default().as_secs(),
        exited_seconds_ago: service.last_exit.map(|exit| exit.ago.as_secs()),
        cannot_run: service.cannot_run.map(cannot_run),
    }
}
