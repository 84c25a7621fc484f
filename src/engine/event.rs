//! What goes into the engine.

use super::control::reload::{Preflight, Reconfiguration};
use crate::config::{CheckId, ServiceId, Stage};
use crate::control::protocol::{Command, Processes};
use crate::types::{
    ExitStatus, Pgid, Pid, Process, Sid, SigInfo, Signal, Snapshot, Socket, SocketId, SpawnError,
    Tag, TcpInfo, Time,
};
use std::collections::BTreeSet;

/// Something that lameduck runs, together with all its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Hook(Hook),
    Service(ServiceId),
    Check(CheckId),
}

impl Unit {
    /// The service whose keys apply to this unit.
    pub fn service(self) -> Option<ServiceId> {
        match self {
            Self::Service(id) => Some(id),
            Self::Check(check) => Some(check.service),
            Self::Hook(_) => None,
        }
    }

    /// The two hooks have tags 0 and 1. Then each service has three: its own, and one per check.
    pub fn tag(self) -> Tag {
        let (id, slot) = match self {
            Self::Hook(hook) => return Tag(hook as u32),
            Self::Service(id) => (id, 0),
            Self::Check(check) => (check.service, 1 + check.kind as u32),
        };
        let ServiceId(number) = id;
        Tag(number.wrapping_mul(3).wrapping_add(2 + slot))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    PreStop,
    PostStop,
}

impl Hook {
    pub fn stage(self) -> Stage {
        match self {
            Self::PreStop => Stage::PreStopHook,
            Self::PostStop => Stage::PostStopHook,
        }
    }
}

/// Tells one control client's request from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub u32);

impl RequestId {
    /// Stands for a request that a signal made. No client is answered.
    pub const NONE: Self = Self(0);
}

/// The result of running a check once.
pub type CheckResult = Result<(), CheckError>;

#[derive(Clone, Debug, PartialEq)]
pub enum CheckError {
    Failed(String),
    /// lameduck was short of processes, descriptors or memory, which says nothing of the service.
    NotRun(String),
}

impl From<String> for CheckError {
    fn from(why: String) -> Self {
        Self::Failed(why)
    }
}

/// What holds for the whole run.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub is_pid_1: bool,
    /// lameduck is PID 1 or a subreaper, so the last descendant to exit is always its child.
    pub adopts_orphans: bool,
    /// How many starts may be under way at once, and also how many checks. Each takes a descriptor.
    pub max_concurrent: usize,
    /// Standard input is the terminal, and no standard stream is a pipe.
    pub is_interactive: bool,
    /// lameduck's own session, which its services start in.
    pub session: Sid,
}

/// The controlling terminal at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tty {
    /// lameduck's own group is in the foreground.
    pub is_ours: bool,
    /// The terminal has a window size, so somebody is looking at it.
    pub is_sized: bool,
    pub foreground: Pgid,
    pub foreground_is_empty: bool,
    /// The group that the command is in now.
    pub command_group: Option<Pgid>,
}

#[derive(Clone, Debug)]
pub enum Event {
    Signal(Received),
    /// Answers `Action::Start` with the child, or with the exit code that stands for having none.
    Forked {
        unit: Unit,
        child: Result<Pid, u8>,
        took_terminal: bool,
    },
    /// The child has run `execve`, or says why it could not. The event comes before its exit.
    Started(Unit, Result<(), SpawnError>),
    Exited(Exit),
    Suspended(Suspension),
    /// The kernel discarded the signal of `Action::Suspend`.
    NotSuspended(Option<Tty>),
    /// `Action::LeaveSession` succeeded.
    LeftSession,
    /// A group whose leader was reaped has no member left, so its id may be reused.
    GroupEmptied(Pgid),
    /// Nothing that lameduck started is left, nor any descendant.
    Childless,
    Scanned(Snapshot),
    Probed(CheckId, CheckResult),
    /// Answers `Action::Recheck`. There is no socket once it has gone.
    Rechecked(SocketId, Option<Socket>),
    /// The end of what an `exec:` check has printed. The event comes just before its exit.
    CheckOutput(CheckId, String),
    /// Asks for the status of the named services, or of all services if there is no name.
    Status {
        client: RequestId,
        names: Vec<String>,
        processes: Processes,
    },
    Command(RequestId, Command),
    /// A reconfiguration comes only once the last one has been answered.
    Reconfigure(RequestId, Reconfiguration),
    Preflight(Preflight),
    /// During the shutdown: these services are still working through input that lameduck has for
    /// them.
    InputPending(BTreeSet<ServiceId>),
    /// A connection has ended, with these as its final counters.
    SocketClosed(TcpInfo),
    /// An sd_notify message from this child of lameduck's, or from one of its descendants.
    /// Without `/proc` the process is the sender itself, and only its group is known.
    Notified(Process, String),
}

#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub info: SigInfo,
    /// The earliest time at which the signal may have been sent.
    pub sent_at: Time,
    /// Given with the signals that a terminal can send.
    pub tty: Option<Tty>,
}

/// A child has been reaped.
#[derive(Clone, Debug)]
pub struct Exit {
    /// Only the pid is known, unless some unit is being watched.
    pub process: Process,
    pub status: ExitStatus,
    /// Given if the child was the command, and had the terminal.
    pub tty: Option<Tty>,
}

/// The command has been suspended.
#[derive(Clone, Copy, Debug)]
pub struct Suspension {
    pub signal: Signal,
    pub handles_ttin: bool,
    pub tty: Option<Tty>,
}
