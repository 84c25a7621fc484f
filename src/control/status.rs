//! The state of a running lameduck, as its clients see it.

use crate::config::{Kind, ServiceId};
use crate::types::{ExitStatus, Pid, Signal, SpawnError};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::time::{Duration, SystemTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readiness {
    Starting,
    Ready,
    /// lameduck was ready, but a check fails or a service is restarting.
    Unready,
    Stopping,
}

impl Readiness {
    pub fn word(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Unready => "unready",
            Self::Stopping => "stopping",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceState {
    Waiting,
    Starting,
    Ready,
    Unready,
    /// A step or a scheduled run is under way.
    Running,
    Restarting(RestartReason),
    Stopping,
    /// Kept down by an order, or by `autostart = false`.
    Stopped,
    Done,
    Scheduled,
    Ended,
    /// lameduck has given up on the service.
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartReason {
    Exited,
    /// The run did not last for its `min-uptime`.
    FailedStart,
}

impl ServiceState {
    /// One state for each result of [`Self::word`].
    pub const ALL: [Self; 12] = [
        Self::Waiting,
        Self::Starting,
        Self::Ready,
        Self::Unready,
        Self::Running,
        Self::Restarting(RestartReason::Exited),
        Self::Stopping,
        Self::Stopped,
        Self::Done,
        Self::Scheduled,
        Self::Ended,
        Self::Failed,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Unready => "unready",
            Self::Running => "running",
            Self::Restarting(_) => "restarting",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Done => "done",
            Self::Scheduled => "scheduled",
            Self::Ended => "ended",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub readiness: Readiness,
    pub uptime: Duration,
    /// When lameduck started, by the wall clock.
    pub started: SystemTime,
    /// The server's `--config`, by which a client can tell it from another.
    pub files: Vec<OsString>,
    /// How many bytes of the services' output a slow reader or volume holds up.
    pub output_bytes_waiting: usize,
    /// Without `/proc`, no process is listed.
    pub has_proc: bool,
    pub lists_processes: bool,
    /// Some service has a phase other than 0.
    pub has_phases: bool,
    /// By rising phase.
    pub services: Vec<ServiceStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceStatus {
    pub id: ServiceId,
    pub name: String,
    pub group: String,
    /// `None` for the command.
    pub phase: Option<i64>,
    pub state: ServiceState,
    pub pid: Option<Pid>,
    pub uptime: Option<Duration>,
    pub kind: Kind,
    /// The service should be up, and is not.
    pub is_at_fault: bool,
    pub is_stopped_by_hand: bool,
    pub awaits_reload: bool,
    pub gave_up: Option<GaveUp>,
    pub restarts: u32,
    /// The exits that were failures, and that nobody had asked for.
    pub crashes: u32,
    pub has_last_run_failed: bool,
    /// What was wrong with the last run, if lameduck stopped that run because of it.
    pub stopped_for: Option<String>,
    /// `started_at` and `succeeded_at` count from lameduck's own start.
    pub started_at: Option<Duration>,
    pub succeeded_at: Option<Duration>,
    /// How much of the service's output could not be written.
    pub dropped_bytes: u64,
    /// Absolute paths, indexed by [`crate::sys::streams::Stream::index`].
    pub log_files: [Option<String>; 2],
    pub last_exit: Option<PastExit>,
    /// Why the last start did not get as far as the program.
    pub cannot_run: Option<SpawnError>,
    pub retry_in: Option<Duration>,
    /// The time of the next run in RFC 3339, with the offset of the schedule's zone.
    pub next_run: Option<String>,
    pub check_failure: Option<String>,
    pub is_suspended: bool,
    /// The services in `after` that keep this one from starting.
    pub needs: Vec<String>,
    /// In depth-first order.
    pub processes: Vec<ProcessStatus>,
}

impl ServiceStatus {
    pub fn is_scheduled(&self) -> bool {
        self.kind == Kind::Scheduled
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum GaveUp {
    MaxRestarts,
    MaxFailures,
    InReload,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastExit {
    pub status: ExitStatus,
    pub ago: Duration,
}

/// A process, and what a stop would do to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessStatus {
    pub pid: Pid,
    pub parent: Pid,
    pub name: String,
    pub depth: usize,
    /// The ports that the process listens on and its parent does not.
    pub ports: Vec<u16>,
    pub signal: Signal,
    pub when: When,
    /// The name of the row that matches the process, in the table that decides when to signal it
    /// (see `engine/stop/decide/`).
    pub rule: String,
    /// That row's explanation, in words.
    pub why: String,
    pub may_be_held: bool,
}

/// When a stop would signal a process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum When {
    AtOnce,
    Sent,
    Held,
    Next,
    Later,
    LastCall,
}
