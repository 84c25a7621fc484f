//! What the engine reports. `output` turns these into log lines and the report.
//!
//! `engine/mod.rs` defines "stop rule".

use super::event::{Hook, Unit};
use super::exit::code::Cause;
use super::exit::result::Doubt;
use super::stop::decision::Decision;
use crate::config::{CheckId, ServiceId, Stage};
use crate::types::{ExitStatus, Pid, Process, Signal};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum LogEvent {
    Started(Unit, Pid),
    CannotRun(String),
    AllStarted,
    NeverPassed(CheckId, String),
    CheckFailed(CheckId, String),
    CheckNotRun(CheckId, String),
    ReadyAgain(ServiceId),
    ShutdownSignal(Signal),
    Forced(Signal),
    RepeatIgnored(Signal),
    /// The shutdown begins because this service is down for good, or never became ready.
    GaveUpOn(ServiceId, Cause),
    /// The service is down for good, and the run goes on without it.
    LeftDown(ServiceId, Cause),
    /// lameduck is no longer ready because of this service.
    Unready(ServiceId),
    // An order causes the next three events.
    Starting(ServiceId),
    Stopping(ServiceId),
    Restarting(ServiceId),
    /// A scheduled run is skipped, because the second service, which is in its `after`, is not
    /// ready. With `None`, the last run has not ended.
    RunSkipped(ServiceId, Option<ServiceId>),
    MissedStart(ServiceId),
    StageBegan(Stage, Option<Duration>),
    /// The first signal of a service's stop goes out, with this timeout.
    Signalling(ServiceId, Signal, Option<Duration>),
    /// The stop rule's decision for a process, and the signal that an ordinary process would get.
    Decided(ProcessInfo, Decision, Signal),
    /// Orphans of no known unit, and the service that they will be stopped with.
    Untraced(ServiceId, ProcessList),
    /// These processes are still running shortly before Docker's limit.
    EarlyCall(ProcessList),
    /// The services after this one no longer wait for it.
    Overtaken(ServiceId),
    LastCall(ProcessList),
    Killed(Unit, ProcessList),
    /// SIGKILL has not ended these processes, and lameduck waits no longer.
    Abandoned(ProcessList),
    ServiceEnded {
        id: ServiceId,
        status: ExitStatus,
        /// The service was being stopped, and exited 0 or died of a signal that lameduck sent.
        was_stopped: bool,
        /// SIGKILL was asked for by `--signal`, or by a signal that was rewritten.
        was_sent_kill: bool,
        restart_in: Option<Duration>,
        /// The service was meant to run on, and its restart rule does not cover this exit.
        is_final: bool,
    },
    /// A wrapper died of the stop signal. What it ran has the real result.
    WrapperEnded(ServiceId),
    /// Under systemd, the service ended during the shutdown before lameduck had signalled it.
    EndedBeforeTurn(ServiceId),
    Interrupted(ServiceId, u8, Doubt),
    Draining(ServiceId, Duration),
    /// Nothing listens in this service, or with `None` on the drained ports.
    NothingListens(Option<ServiceId>),
    WrappedFailed(Pid, ExitStatus),
    OrphanReaped(Pid, ExitStatus),
    /// The hook failed with this status, or with `None` ran out of time.
    HookFailed(Hook, Option<ExitStatus>),
    /// The pre-stop hook is no longer waited for, and will be stopped like any leftover.
    HookCutShort,
    DrainRanOut {
        /// The connections still open to drained ports.
        open: usize,
        in_flight: usize,
    },
    /// A drain ran out where the kernel does not list sockets.
    DrainRanOutUncounted,
}

/// The first few of some processes, and how many there are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessList {
    pub first: Vec<ProcessInfo>,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessInfo {
    pub pid: Pid,
    pub name: String,
    pub state: char,
}

impl From<&Process> for ProcessInfo {
    fn from(process: &Process) -> Self {
        Self { pid: process.pid, name: process.name.clone(), state: process.state }
    }
}

impl ProcessList {
    const MAX_NAMED: usize = 10;

    pub fn add(&mut self, process: &Process) {
        if self.first.len() < Self::MAX_NAMED {
            self.first.push(process.into());
        }
        self.count += 1;
    }

    pub fn append(&mut self, other: &Self) {
        let room = Self::MAX_NAMED - self.first.len();
        self.first.extend(other.first.iter().take(room).cloned());
        self.count += other.count;
    }

    pub fn of_living(processes: &[&Process]) -> Self {
        let mut list = Self::default();
        for process in processes.iter().filter(|process| !process.is_zombie) {
            list.add(process);
        }
        list
    }
}
