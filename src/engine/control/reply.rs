//! What a control client is told.

use crate::config::ServiceSpec;
use crate::engine::service::set::Readiness;
use crate::engine::service::trial::Setback;
use crate::engine::stop::forecast::Forecast;
use crate::types::{ExitStatus, Pid, Signal};
use jiff::Timestamp;
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Status(Rc<Status>),
    /// What became of each service of an order.
    Done(Vec<(Rc<ServiceSpec>, Done)>),
    /// The name that was given, and the services that there are. Nothing was done.
    Unknown(String, Vec<Rc<ServiceSpec>>),
    /// Nothing was done.
    Refused(Rc<ServiceSpec>, &'static str),
    /// Too many orders are waiting, so the client is to try again.
    Busy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    Started,
    WasRunning,
    Stopped,
    WasDown,
    Restarted,
    /// It has its new keys, and did not have to be restarted.
    Updated,
    Added,
    Removed,
    Signalled(Signal),
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Setback(Setback),
    CannotRun(String),
    /// This service comes before it, and is down or an unfinished step.
    Needs(Rc<ServiceSpec>),
    /// A replica before it failed.
    Skipped,
    /// A later order stopped or removed it.
    Cancelled,
    Shutdown,
}

#[derive(Debug, PartialEq)]
pub struct Status {
    pub readiness: Readiness,
    pub uptime: Duration,
    /// Without `/proc`, no process is listed.
    pub has_proc: bool,
    pub services: Vec<ServiceStatus>,
}

#[derive(Debug, PartialEq)]
pub struct ServiceStatus {
    pub spec: Rc<ServiceSpec>,
    pub state: &'static str,
    pub pid: Option<Pid>,
    pub uptime: Option<Duration>,
    pub restarts: u32,
    /// And how long ago that was.
    pub last_exit: Option<(ExitStatus, Duration)>,
    pub retry_in: Option<Duration>,
    pub next_run: Option<Timestamp>,
    pub check_failure: Option<String>,
    pub is_suspended: bool,
    /// The services of its `after` that keep it from starting.
    pub waits_for: Vec<Rc<ServiceSpec>>,
    pub processes: Vec<Forecast>,
}
