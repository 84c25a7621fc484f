//! Processes as plain values: what `sys` finds out and `lifecycle` decides on.

use super::signal::{Signal, SignalSet};
use super::socket::{Address, Socket};
use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pid(pub i32);

/// A process group. It is 0 when it was founded outside this PID namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pgid(pub i32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sid(pub i32);

impl Pid {
    pub const INIT: Self = Self(1);

    /// The group that this process founds by `setpgid`.
    pub fn as_pgid(self) -> Pgid {
        Pgid(self.0)
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// A pid names a process only together with its start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub pid: Pid,
    pub started: u64,
}

/// A number that lameduck puts on a process that it starts, and that all its descendants inherit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u32);

/// Who a process runs as.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: OsString,
}

/// `php-fpm` for `/usr/sbin/php-fpm8.2`, `celeryd` for `[celeryd:`, and `bash` for `-bash`.
pub fn bare_name(word: &str) -> &str {
    let title = word.split(':').next().unwrap_or(word);
    let base = title.rsplit('/').next().unwrap_or(title);
    let is_of_version = |letter: char| letter.is_ascii_digit() || letter == '.' || letter == '-';
    base.trim_start_matches(['-', '['])
        .trim_end_matches(is_of_version)
}

pub fn is_shell(program: &str) -> bool {
    const SHELLS: &str = "sh ash bash csh dash fish hush ksh lksh mksh posh rbash tcsh yash zsh";
    let name = bare_name(program);
    SHELLS.split(' ').any(|shell| shell == name)
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Exited(u8),
    Killed(Signal),
}

impl ExitStatus {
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

/// One descendant of lameduck.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Pid,
    pub group: Pgid,
    pub session: Sid,
    /// Start time in clock ticks.
    pub started: u64,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
    pub threads: u32,
    /// The page faults of the children that it has reaped, so it grows with each of those.
    pub reaped_faults: u64,
    /// Dead, and waiting to be reaped.
    pub is_zombie: bool,
    /// No other descendant is its parent: lameduck started or adopted it.
    pub is_our_child: bool,
    /// Read only for the topmost.
    pub tag: Option<Tag>,
    pub details: Details,
}

impl Process {
    pub fn identity(&self) -> Identity {
        Identity {
            pid: self.pid,
            started: self.started,
        }
    }
}

/// What decides whether a process is asked to stop, and with which signal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details {
    /// `None` where the kernel does not say, as under gVisor.
    pub caught: Option<SignalSet>,
    /// Or waited for.
    pub blocked: SignalSet,
    pub ignored: SignalSet,
    /// Its command line, with a NUL after each word.
    pub cmdline: Vec<u8>,
    pub age: Duration,
    /// How often it has gone to sleep.
    pub switches: u64,
    pub in_sigsuspend: bool,
    /// `None` if its descriptors cannot be read.
    pub stdin: Option<Stdin>,
    /// If they cannot, every listener that is not known to be another's.
    pub listeners: Vec<Address>,
}

impl Details {
    /// What is not known is taken to be caught.
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught.unwrap_or(SignalSet::FULL).contains(signal)
    }

    pub fn hears(&self, signal: Signal) -> bool {
        let is_dropped = self.ignored.contains(signal) || signal.ignored_by_default();
        self.catches(signal) || self.blocked.contains(signal) || !is_dropped
    }
}

/// A process's standard input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stdin {
    pub file: Vec<u8>,
    /// The access mode and `O_APPEND`, which tell one opening of `/dev/null` from another.
    pub mode: i32,
    /// Unless it is the pipe that lameduck was given.
    pub pipe: Option<Pipe>,
}

impl Stdin {
    pub fn is_read_only_null(&self) -> bool {
        self.file == b"/dev/null" && self.mode == libc::O_RDONLY
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Open,
    /// Nobody has it open for writing.
    Closed,
}

/// What one scan found of lameduck's descendants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// Parents come before their children, and siblings in the order of their birth.
    pub processes: Vec<Process>,
    pub coverage: Coverage,
    /// Those that the processes have accepted, and the sockets of any port that was asked about.
    /// `None` if the kernel will not tell.
    pub connections: Option<Vec<Socket>>,
    /// `waitid` says that lameduck has a child, and the scan saw none.
    pub has_unlisted_child: bool,
    /// How long the scan took.
    pub cost: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Complete,
    /// A deadline cut the scan short.
    Partial,
    /// There is no usable `/proc`, so nothing is listed.
    NoProc,
}

/// Who gets a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Process(Pid),
    /// A live process and the group that it founded, even if it has since left that group.
    Leader(Pid),
    /// A group whose founder may be gone. Its id may have been reused, so it is checked first.
    Group(Pgid),
    /// Every process in the PID namespace. Nobody, unless lameduck is PID 1.
    Everyone,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(pid) => write!(out, "pid {pid}"),
            Self::Leader(Pid(group)) | Self::Group(Pgid(group)) => {
                write!(out, "process group {group}")
            }
            Self::Everyone => out.write_str("every process"),
        }
    }
}

/// A signal as it came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SigInfo {
    pub signal: Signal,
    pub sender: Sender,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// Which is how a terminal's keys arrive.
    Kernel,
    /// A lameduck, passing on a key that was typed at the terminal.
    Relay,
    /// lameduck itself. The SIGPIPE of a failed write counts as sent by the writer.
    Itself,
    /// A client with an errand, and the name of its socket.
    Client(u32),
    Other,
}

impl SigInfo {
    pub fn is_ctrl_c(self) -> bool {
        self.signal == Signal::INT && matches!(self.sender, Sender::Kernel | Sender::Relay)
    }
}
