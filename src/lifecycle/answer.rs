//! What a client that has come with an errand is told.

use super::service::Condition;
use super::services::Readiness;
use super::stopper::Forecast;
use crate::plan::ServiceId;
use crate::signal::Signal;
use std::ops::Range;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Status { status: Overview, as_json: bool },
    Restarted(Range<ServiceId>),
    Signalled(Range<ServiceId>, Signal),
    Unknown(String),
    Refused(ServiceId, &'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    pub readiness: Readiness,
    pub uptime: Duration,
    /// There is no usable `/proc`, so no process is listed.
    pub is_blind: bool,
    pub services: Vec<(Condition, Vec<Forecast>)>,
}
