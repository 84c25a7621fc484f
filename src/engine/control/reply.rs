//! What a control client is told.

use crate::config::ServiceSpec;
use crate::engine::service::set::Readiness;
use crate::engine::service::state::Summary;
use crate::engine::stop::forecast::Forecast;
use crate::types::Signal;
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Status {
        status: Rc<Status>,
        as_json: bool,
    },
    Restarted(Vec<Rc<ServiceSpec>>),
    Signalled(Vec<Rc<ServiceSpec>>, Signal),
    /// The name that was given, and the services that there are.
    Unknown(String, Vec<Rc<ServiceSpec>>),
    Refused(Rc<ServiceSpec>, &'static str),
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
    pub summary: Summary,
    pub processes: Vec<Forecast>,
}
