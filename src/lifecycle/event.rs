//! What goes into the lifecycle, and what comes out.

use crate::plan::ServiceId;
use crate::plan::budget::Step;
use crate::process::{Pid, Process, Status, Survey, Target};
use crate::signal::Signal;
use std::time::Duration;

/// A moment, as the time since lameduck started.
pub type Time = Duration;

/// Something that lameduck runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Service(ServiceId),
    Hook(Hook),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    PreStop,
    PostStop { exit_code: u8 },
}

impl Hook {
    pub fn step(self) -> Step {
        match self {
            Self::PreStop => Step::PreStopHook,
            Self::PostStop { .. } => Step::PostStopHook,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    Signal {
        signal: Signal,
        /// A Ctrl-C from the terminal.
        typed: bool,
        /// The earliest that it may have been sent.
        came_at: Time,
    },
    /// The answer to [`Action::Start`]: a pid, or the exit code that stands for the failure.
    Started(Job, Result<Pid, u8>),
    /// A child was reaped. Its group is given when surveys are blind.
    Exited {
        pid: Pid,
        status: Status,
        group: Option<Pid>,
    },
    /// Nothing that lameduck started, or that descends from it, is left.
    Childless,
    /// The command, which has the terminal, is dying of a Ctrl-C that only it heard.
    Interrupted,
    /// The answer to [`Action::Survey`], and how long it took.
    Surveyed(Survey, Duration),
    /// A service's ready check has begun to pass, or to fail.
    Health(ServiceId, bool),
    /// The answer to [`Action::CountConnections`]. `None` when they cannot be counted.
    Connections(Option<usize>),
}

/// An action that has an answer is answered before the next action is taken.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Start(Job),
    Send(Target, Signal),
    Survey(SurveyOrder),
    CountConnections,
    SetReadiness(Readiness),
    Tell(Note),
    Exit(Ending),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SurveyOrder {
    /// Groups to leave out, with everything below them.
    pub spare: Vec<Pid>,
    pub with_habits: bool,
    /// When to stop looking, so that a deadline is kept.
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Starting,
    Ready,
    /// It was ready, but a check fails or a service is restarting.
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

/// Something for the log and the report.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Running,
    Requested(Signal),
    Forced(Signal),
    RepeatIgnored(Signal),
    /// The stop begins because this service ended for good or never became ready.
    GaveUpOn(ServiceId),
    MissedStart(ServiceId),
    StepBegan(Step, Option<Duration>),
    Asked(ServiceId, Signal, Option<Duration>),
    /// Orphans that belong to no known service, and the service that they will be stopped with.
    Strays(ServiceId, Roll),
    LastCall(Roll),
    Killed(ServiceId, Roll),
    /// SIGKILL has not ended these, and lameduck waits no longer.
    Abandoned(Roll),
    ServiceEnded {
        id: ServiceId,
        status: Status,
        /// It was being stopped, and exited 0 or ended by a signal that lameduck sent.
        as_asked: bool,
        restart_in: Option<Duration>,
    },
    LeftoverFailed(Pid, Status),
    OrphanReaped(Pid, Status),
    /// With no status it ran out of time.
    HookFailed(Hook, Option<Status>),
    /// The pre-stop hook is no longer waited for, and will be asked to stop.
    HookCutShort,
    DrainRanOut(Option<usize>),
}

/// The first few of some processes, and how many there were.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roll {
    pub first: Vec<Process>,
    pub count: usize,
}

impl Roll {
    const NAMED: usize = 10;

    pub fn add(&mut self, process: &Process) {
        if self.first.len() < Self::NAMED {
            self.first.push(process.clone());
        }
        self.count += 1;
    }

    pub fn append(&mut self, other: &Self) {
        other.first.iter().for_each(|process| self.add(process));
        self.count += other.count - other.first.len();
    }

    pub fn of_living(processes: &[&Process]) -> Self {
        let mut roll = Self::default();
        for process in processes.iter().filter(|process| !process.ended) {
            roll.add(process);
        }
        roll
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    pub code: u8,
    /// A typed Ctrl-C ended the command, so lameduck ends by SIGINT too.
    pub interrupted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The command ended by itself, and nobody asked for a stop.
    Exited,
    Clean,
    Failed,
    Forced,
    TimedOut,
}
