//! Processes as plain values: `sys` reads them, and the engine decides on them.

use super::signal::{Signal, SignalSet};
use super::socket::{Address, Socket};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Pid(pub i32);

/// A process group's id, which reads as 0 if the leader is outside this PID namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pgid(pub i32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sid(pub i32);

impl Pid {
    pub const INIT: Self = Self(1);

    /// The group that this process leads, if it leads one.
    pub fn as_pgid(self) -> Pgid {
        Pgid(self.0)
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Pids are reused, so a pid names a process only together with its start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: Pid,
    pub start_time: u64,
}

/// A number that lameduck sets on a process that it starts. All its descendants inherit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub u32);

/// A user as it was typed, by name or number. The name is looked up at every start,
/// because a step may create or change it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    /// If a group is given, the process gets no other group.
    pub group: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExitStatus {
    Exited(u8),
    Killed(Signal),
}

impl ExitStatus {
    /// The code as a shell reports it.
    pub fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(signal) => signal.exit_code(),
        }
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(out, "exited with code {code}"),
            Self::Killed(signal) => write!(out, "was killed by {signal}"),
        }
    }
}

/// Why a child failed before it could run its program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpawnError {
    pub kind: SpawnErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SpawnErrorKind {
    NotFound,
    NotExecutable,
    Other,
}

impl<T: Into<String>> From<T> for SpawnError {
    fn from(message: T) -> Self {
        Self { kind: SpawnErrorKind::Other, message: message.into() }
    }
}

/// One descendant of lameduck.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub pgid: Pgid,
    pub sid: Sid,
    /// In clock ticks since boot.
    pub start_time: u64,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
    pub threads: u32,
    /// The page faults of reaped children. The count grows whenever the process reaps a child.
    pub reaped_faults: u64,
    pub is_zombie: bool,
    /// lameduck started or adopted the process.
    pub is_our_child: bool,
    /// A scan reads the tag only of lameduck's own children.
    pub tag: Option<Tag>,
    pub details: Details,
}

impl Process {
    pub fn identity(&self) -> Identity {
        Identity { pid: self.pid, start_time: self.start_time }
    }

    pub fn is_group_leader(&self) -> bool {
        self.pgid == self.pid.as_pgid()
    }
}

/// What lameduck needs to know beyond `/proc/PID/stat` to decide when to signal a process.
/// The rules that use these details are in `engine/stop/decide/rules.rs`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// The signals that have a handler. `None` if the kernel does not show them, as under gVisor.
    pub caught: Option<SignalSet>,
    /// Includes the signals that the process waits for in `sigwait`.
    pub blocked: SignalSet,
    pub ignored: SignalSet,
    /// Each word ends in a NUL.
    pub cmdline: Vec<u8>,
    pub age: Duration,
    /// Voluntary context switches. The count grows whenever the process wakes and sleeps again.
    pub switches: u64,
    pub wchan: Wchan,
    /// `None` if the process's descriptors cannot be read.
    pub stdin: Option<Stdin>,
    /// The addresses on which the process listens. If its descriptors cannot be read, this holds
    /// the address of every listening socket that no other process is known to own.
    pub listeners: Vec<Address>,
    /// Listening sockets that have closed since an earlier scan. Their connections may be open.
    pub closed_listeners: Vec<Address>,
    // A scan reads the next three fields only for a listening process and its descendants.
    pub cpu_time: Duration,
    /// At least one thread is runnable.
    pub is_runnable: bool,
    /// The process has sent something on a connection that it opened, and nothing has come back.
    pub awaits_reply: bool,
}

/// Where in the kernel a process sleeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wchan {
    /// The process is running, or the kernel does not say.
    #[default]
    Unknown,
    /// The process waits for a child.
    Wait,
    Sigsuspend,
    Other,
}

impl Details {
    /// The addresses on which the process may have accepted connections.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        self.listeners.iter().chain(&self.closed_listeners)
    }

    /// If the kernel does not say, the signal is assumed to be caught.
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught.unwrap_or(SignalSet::FULL).contains(signal)
    }

    /// Whether the kernel would discard `signal`.
    pub fn ignores(&self, signal: Signal) -> bool {
        let is_ignored = self.ignored.contains(signal) || signal.ignored_by_default();
        is_ignored && !self.catches(signal) && !self.blocked.contains(signal)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stdin {
    /// The target of the link `/proc/PID/fd/0`.
    pub file: Vec<u8>,
    /// The access mode and `O_APPEND`, which tell one opening of `/dev/null` from another.
    pub mode: i32,
    /// The state of the pipe that the process reads. `None` if the file is not a pipe, is
    /// lameduck's own standard input, or is a pipe that lameduck writes to.
    pub pipe: Option<Pipe>,
}

impl Stdin {
    pub fn is_socket(&self) -> bool {
        self.file.starts_with(b"socket:")
    }

    /// A shell gives a background command `/dev/null`, opened read-only.
    pub fn is_read_only_null(&self) -> bool {
        self.file == b"/dev/null" && self.mode == libc::O_RDONLY
    }
}

/// The state of a pipe's write end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Open,
    Closed,
}

/// What one scan found of lameduck's descendants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// Parents come before their children, and older siblings before younger ones.
    pub processes: Vec<Process>,
    pub coverage: Coverage,
    /// The connections that these processes accepted, and all sockets on the scan's ports.
    /// `None` if the kernel does not list sockets.
    pub connections: Option<Vec<Socket>>,
    /// The scan found no child of lameduck, but `waitid` says that there is one.
    pub has_unlisted_child: bool,
    /// How long the scan took.
    pub cost: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Complete,
    /// A deadline cut the scan short.
    Partial,
    /// `/proc` is missing, or could not be read for lack of memory or descriptors.
    NoProc,
}

/// Who gets a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Process(Pid),
    /// A living process and the group that it created, even if it has since left that group.
    Leader(Pid),
    /// A group whose leader may be gone. The id may have been reused, so it is checked first.
    Group(Pgid),
    /// `kill(-1)`, if lameduck is PID 1. Otherwise nobody.
    Everyone,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(pid) => write!(out, "pid {pid}"),
            Self::Leader(Pid(id)) | Self::Group(Pgid(id)) => write!(out, "process group {id}"),
            Self::Everyone => out.write_str("every process"),
        }
    }
}

/// A signal that lameduck received.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SigInfo {
    pub signal: Signal,
    pub sender: Sender,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// Keys typed at a terminal arrive this way.
    Kernel,
    /// A lameduck that passes on a typed key.
    Relay,
    /// lameduck itself, as with the SIGPIPE of its own failed write.
    Itself,
    /// A control client, with the number of the socket that it listens on.
    Client(u32),
    Other,
}

impl SigInfo {
    pub fn is_ctrl_c(self) -> bool {
        self.signal == Signal::INT && matches!(self.sender, Sender::Kernel | Sender::Relay)
    }
}
