//! What a client that has come with an errand is told.

use crate::config::ServiceId;
use crate::engine::log_event::ProcessInfo;
use crate::engine::service::set::Readiness;
use crate::engine::service::state::Condition;
use crate::engine::stop::decision::Decision;
use crate::types::process::Pid;
use crate::types::signal::Signal;
use std::ops::Range;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Status { status: Status, as_json: bool },
    Restarted(Range<ServiceId>),
    Signalled(Range<ServiceId>, Signal),
    Unknown(String),
    Refused(ServiceId, &'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub readiness: Readiness,
    pub uptime: Duration,
    /// There is no usable `/proc`, so no process is listed.
    pub is_blind: bool,
    pub services: Vec<(Condition, Vec<Forecast>)>,
}

/// What a stop would do to one process.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub process: ProcessInfo,
    pub parent: Pid,
    pub depth: usize,
    /// Those that it listens on and its parent does not.
    pub ports: Vec<u16>,
    pub decision: Decision,
    pub may_be_held: bool,
}
