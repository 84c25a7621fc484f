//! What the lifecycle has to say, for the log and the report.

use super::event::{Hook, Unit};
use super::exit::code::{Cause, Manner, ProcessExit, Work};
use super::service::state::{Fate, May};
use super::stop::decision::Decision;
use crate::config::budget::Stage;
use crate::config::{CheckId, ServiceId};
use crate::types::process::{ExitStatus, Pid, Process};
use crate::types::signal::Signal;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum LogEvent {
    Started(Unit, Pid),
    CannotRun(String),
    Running,
    NeverPassed(CheckId, String),
    CheckFailed(CheckId, String),
    ReadyAgain(ServiceId),
    Requested(Signal),
    Forced(Signal),
    RepeatIgnored(Signal),
    /// The stop begins because this service ended for good or never became ready.
    GaveUpOn(ServiceId, Cause),
    Restarting(ServiceId),
    MissedStart(ServiceId),
    StageBegan(Stage, Option<Duration>),
    /// The first signal of a service's stop goes out.
    Asked(ServiceId, Signal, Option<Duration>),
    /// The rule's reason for asking a process or passing it over, and the signal that it would
    /// get if it were nothing special.
    Decided(ProcessInfo, Decision, Signal),
    /// Orphans of no known owner, and the service that they will be stopped with.
    Strays(ServiceId, ProcessList),
    LastCall(ProcessList),
    Killed(Unit, ProcessList),
    /// SIGKILL has not ended these, and lameduck waits no longer.
    Abandoned(ProcessList),
    ServiceEnded {
        id: ServiceId,
        status: ExitStatus,
        /// It was being stopped, and exited 0 or ended by a signal that lameduck sent.
        as_asked: bool,
        restart_in: Option<Duration>,
        /// No stop was under way, and no rule restarts it after such an end.
        is_final: bool,
    },
    /// It died of the stop signal, as wrappers do. What it ran has the real result.
    WrapperEnded(ServiceId),
    /// Under systemd, it ended in a stop before lameduck had signalled it.
    EndedUnasked(ServiceId),
    CutOff(ServiceId, u8),
    Draining(ServiceId, Duration),
    /// In this service, or else on the drained ports.
    NothingListens(Option<ServiceId>),
    LeftoverFailed(Pid, ExitStatus),
    OrphanReaped(Pid, ExitStatus),
    /// With no status it ran out of time.
    HookFailed(Hook, Option<ExitStatus>),
    /// The pre-stop hook is no longer waited for, and will be asked to stop.
    HookCutShort,
    /// With the connections that are open to drained ports and the requests in flight, if known.
    DrainRanOut(Option<(usize, usize)>),
}

impl LogEvent {
    /// Of a service's root. There is an `end` if it was being stopped.
    pub(super) fn of_exit(
        id: ServiceId,
        status: ExitStatus,
        end: Option<ProcessExit>,
        (fate, may): (Fate, May),
    ) -> Self {
        match end.map(|end| (end.work, end.manner)) {
            Some((Work::Wrapper { .. }, Manner::Obeyed(_))) => Self::WrapperEnded(id),
            _ => Self::ServiceEnded {
                id,
                status,
                as_asked: end.is_some_and(|end| end.manner != Manner::Failed),
                is_final: may.restart && fate == Fate::End(Cause::Exited),
                restart_in: match fate {
                    Fate::RestartIn(pause) => Some(pause),
                    Fate::Linger | Fate::End(_) => None,
                },
            },
        }
    }
}

/// The first few of some processes, and how many there were.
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
        Self {
            pid: process.pid,
            name: process.name.clone(),
            state: process.state,
        }
    }
}

impl ProcessList {
    const MOST: usize = 10;

    pub fn add(&mut self, process: &Process) {
        if self.first.len() < Self::MOST {
            self.first.push(process.into());
        }
        self.count += 1;
    }

    pub fn append(&mut self, other: &Self) {
        let room = Self::MOST - self.first.len();
        self.first.extend(other.first.iter().take(room).cloned());
        self.count += other.count;
    }

    pub fn of_living(processes: &[&Process]) -> Self {
        let mut names = Self::default();
        for process in processes.iter().filter(|process| !process.is_zombie) {
            names.add(process);
        }
        names
    }
}
