//! Processes as plain values: what `sys` finds out and `lifecycle` decides on.

use crate::signal::{Signal, SignalSet};
use std::fmt;

pub type Pid = i32;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(u8),
    Killed(Signal),
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(signal) => signal.exit_code(),
        }
    }
}

/// One descendant of lameduck.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    /// Start time in clock ticks. It tells apart two holders of one pid.
    pub started: u64,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
    /// Dead, and waiting to be reaped.
    pub ended: bool,
    /// No other descendant is its parent: lameduck started or adopted it.
    pub topmost: bool,
    pub habits: Habits,
}

/// What decides whether a process is asked to stop, and with which signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Habits {
    /// Caught, blocked or waited for.
    pub handles: SignalSet,
    pub ignores: SignalSet,
    pub is_shell: bool,
    /// The inode of its standard input, if that is a pipe and not the one lameduck was given.
    pub input_pipe: Option<u64>,
    /// Nobody has that pipe open for writing.
    pub input_is_spent: bool,
}

impl Habits {
    pub fn hears(self, signal: Signal) -> bool {
        self.handles.contains(signal)
            || !(self.ignores.contains(signal) || signal.ignored_by_default())
    }
}

/// A look at lameduck's descendants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Survey {
    /// Parents come before their children. It is incomplete when a deadline cut it short.
    Table {
        processes: Vec<Process>,
        complete: bool,
    },
    /// There is no usable `/proc`: all that is known is which process groups still have members,
    /// and whether lameduck has children of its own left.
    Blind {
        occupied_groups: Vec<Pid>,
        has_children: bool,
    },
}

/// Who gets a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Process(Pid),
    /// A live process and the group that it founded, even if it has since left that group.
    Job(Pid),
    /// A group whose founder may be gone. Its id may have been reused, so it is checked first.
    Remnant(Pid),
    /// Every process in the PID namespace. Nobody, unless lameduck is PID 1.
    Everyone,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(pid) => write!(out, "pid {pid}"),
            Self::Job(group) | Self::Remnant(group) => write!(out, "process group {group}"),
            Self::Everyone => out.write_str("every process"),
        }
    }
}
