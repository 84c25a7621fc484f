//! What a client is told. These are facts, and the client puts them into words.

use super::logs::{LogPiece, Logs};
use super::status::{Readiness, Status};
use crate::config::diff::GroupChange;
use crate::config::{Kind, ServiceSpec};
use crate::types::{ExitStatus, Signal};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Status(Status),
    Logs(Logs),
    LogPiece(LogPiece),
    Readiness(Readiness),
    /// Each is a JSON object of keys, in the words of its file's format.
    Definitions(Vec<String>),
    Changes(BTreeMap<String, GroupChange>),
    Plan {
        changes: Vec<PlannedChange>,
        warnings: Vec<String>,
    },
    /// What became of each service of an order.
    Outcomes(Vec<ServiceOutcome>),
    /// The request has been carried out or accepted, and there is nothing more to say.
    Done,
    /// Nothing was done.
    Refused(Refusal),
    /// lameduck has no room for the request yet, and has done nothing. The client tries again.
    Busy,
}

/// A service, as far as a message needs to know it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub name: String,
    pub kind: Kind,
    pub is_command: bool,
    pub start_timeout: Option<Duration>,
}

impl Subject {
    pub fn of(spec: &ServiceSpec) -> Self {
        Self {
            name: spec.name.clone(),
            kind: spec.kind,
            is_command: spec.is_command(),
            start_timeout: spec.start_timeout,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    OtherNamespace,
    OtherUser,
    TooLong,
    UnknownRequest,
    UnknownName {
        name: String,
        known: Vec<String>,
    },
    Objection(Subject, Objection),
    /// There is no `--config`, or it was a pipe.
    NoFiles,
    ShuttingDown,
    /// The files cannot be read, or have a fault.
    BadFiles(String),
    /// These services could not be started as the files have them.
    CannotStart(Vec<ServiceOutcome>),
    /// The stream is discarded, or its file is missing or is no regular one.
    NoLog,
    BadLog(String),
    /// The service has no open input, or has closed it.
    InputClosed,
    /// The service has not read what it was sent before.
    InputFull,
}

/// Why an order cannot apply to a service.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Objection {
    RestartOfCommand,
    OrderForCommand,
    RestartOfStep,
    RestartOfSchedule,
    RestartDuringStop,
    OrderDuringStop,
    NotStartedYet,
    NotRunning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceOutcome {
    pub service: Subject,
    pub result: Result<Success, Failure>,
    /// What the service runs now. Given only after a reload.
    pub version: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Success {
    Started,
    WasRunning,
    Stopped,
    WasDown,
    Restarted,
    /// The service has its new keys, and did not have to be restarted.
    Updated,
    Added,
    Removed,
    Signalled(Signal),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    Setback(Setback),
    CannotRun(String),
    /// The named service comes first, and is down or an unfinished step.
    Needs(Subject),
    /// The named service comes first, and has failed in the same reload.
    ComesAfter(Subject),
    /// Another replica has failed, so this one was not touched.
    OtherReplica,
    /// Another replica has failed, after this one had got its new version.
    TakenBack,
    /// The service was to be removed or left down, but the reload has failed.
    KeptBack,
    /// A later order stopped or removed the service.
    Cancelled,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setback {
    Ended(ExitStatus),
    MissedStart,
}

/// What a service runs once a reload is over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Version {
    Old,
    New,
    /// The service is down, or waiting.
    Neither,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedChange {
    pub service: Subject,
    pub action: PlannedAction,
    /// The names of the keys that differ.
    pub keys: Vec<String>,
    /// A step of the reload comes first, so the service is checked only when its turn comes.
    pub is_checked_later: bool,
    /// Why the service could not be started.
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlannedAction {
    Add,
    Remove,
    Start,
    Stop,
    Restart,
    /// The service only gets its new keys.
    Update,
}
