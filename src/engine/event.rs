//! What goes into the lifecycle.

use crate::config::budget::Stage;
use crate::config::{CheckId, ControlRequest, ServiceId};
use crate::types::process::{ExitStatus, Pgid, Pid, Process, SigInfo, Snapshot, Tag};
use crate::types::signal::Signal;
use crate::types::socket::{Socket, SocketId, TcpInfo};
use std::time::Duration;

/// A moment, as the time since lameduck started.
pub type Time = Duration;

/// Something that lameduck runs, and with it all that descends from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Service(ServiceId),
    Hook(Hook),
    Check(CheckId),
}

impl Unit {
    pub fn tag(self) -> Tag {
        Tag(match self {
            Self::Hook(Hook::PreStop) => 0,
            Self::Hook(Hook::PostStop) => 1,
            Self::Service(id) => 2 + 3 * id as u32,
            Self::Check(id) => 3 + 3 * id.service as u32 + id.kind as u32,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Tells one client's errand from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub u32);

/// The result of one try of a check. `Err` says why it failed.
pub type CheckResult = Result<(), String>;

/// What holds for the whole run.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub is_pid_1: bool,
    /// lameduck is PID 1 or a subreaper, so the last descendant to end is always its child.
    pub adopts_orphans: bool,
    /// How many starts may be under way at once, and how many tries of checks.
    pub most_at_once: usize,
    /// Standard input is the terminal, and no standard stream is a pipe.
    pub is_interactive: bool,
}

/// The controlling terminal at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tty {
    /// lameduck's own group is in the foreground.
    pub is_ours: bool,
    /// Somebody's window shows it.
    pub is_sized: bool,
    pub foreground: Pgid,
    pub foreground_is_empty: bool,
    /// The group that the command is in now.
    pub command_group: Option<Pgid>,
}

#[derive(Clone, Debug)]
pub enum Event {
    Signal {
        received: SigInfo,
        /// The earliest that it may have been sent.
        came_at: Time,
        /// Given with the signals that a terminal sends.
        tty: Option<Tty>,
    },
    /// The answer to `Action::Start`: the child, or the exit code that stands for having none.
    Forked {
        unit: Unit,
        child: Result<Pid, u8>,
        took_terminal: bool,
    },
    /// The child runs its program, or says why it cannot. This comes before its exit.
    Started(Unit, Result<(), String>),
    Exited(Exit),
    /// The command has been suspended.
    Suspended {
        signal: Signal,
        handles_ttin: bool,
        tty: Option<Tty>,
    },
    /// The kernel has discarded the signal of `Action::Suspend`.
    NotSuspended(Option<Tty>),
    /// `Action::LeaveSession` has succeeded.
    LeftSession,
    /// A group whose founder has ended has no member left, so its id is free for reuse.
    GroupEmptied(Pgid),
    /// Nothing that lameduck started, or that descends from it, is left.
    Childless,
    /// The answer to `Action::Scan`.
    Scanned(Snapshot),
    /// The answer, in its own time, to `Action::Dial`.
    Probed(CheckId, CheckResult),
    /// The answer to `Action::Recheck`. There is no socket once it has gone.
    Rechecked(SocketId, Option<Socket>),
    ControlRequest(RequestId, ControlRequest),
    /// A connection has ended, with this as its last state.
    Closed(TcpInfo),
    /// A notification, from this child of lameduck's or from below it. Without `/proc`, from this
    /// process, which is then not marked as topmost.
    Notified(Process, String),
}

/// A child has been reaped.
#[derive(Clone, Debug)]
pub struct Exit {
    /// Its pid and, while any owner is watched, what else could be read of it.
    pub process: Process,
    pub status: ExitStatus,
    /// Given for the command while it has the terminal.
    pub tty: Option<Tty>,
}
