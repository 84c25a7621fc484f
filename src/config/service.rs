//! What one service is, whichever format it was read from.

use super::output::Destination;
use super::schedule::Schedule;
use super::{Argv, Check, CheckKind, CheckLimits, Listen, TimeLimit};
use crate::sys::streams::Stream;
use crate::types::{FilePath, Signal, User};
use std::ffi::OsString;
use std::time::Duration;

pub const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(25);
pub const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(60);

/// Something to run and to stop: an entry of a services file, or the command.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceSpec {
    /// A replica's name ends in a dot and its number.
    pub name: String,
    pub replica: Option<u32>,
    /// Empty under `--pause`, where the command runs nothing and only owns the orphans.
    pub argv: Argv,
    pub phase: Phase,
    /// The names of the services that must be ready before it starts.
    pub after: Vec<String>,
    pub kind: Kind,
    pub schedule: Option<Schedule>,
    pub timezone: Option<String>,
    /// Its end ends the run, and lameduck is ready only while it is.
    pub is_essential: bool,
    pub autostart: bool,
    pub restart: Restart,
    pub max_restarts: Option<u32>,
    /// In a row.
    pub max_failures: Option<u32>,
    pub ready_check: Option<Check>,
    pub live_check: Option<Check>,
    /// By [`CheckKind`].
    pub check_limits: [CheckLimits; 2],
    pub listen: Vec<Listen>,
    pub start_timeout: Option<Duration>,
    /// How long its stop signal may wait for the requests in flight.
    pub drain: Option<TimeLimit>,
    /// `None` leaves the choice to the stop rule.
    pub stop_signal: Option<Signal>,
    pub shutdown_timeout: ShutdownTimeout,
    /// Exit codes that count as 0.
    pub ok_exits: Vec<u8>,
    /// It runs until its last descendant has ended, and not just its main process.
    pub wait_all: bool,
    /// It is known to have no work to finish, so dying of the stop signal is a clean stop.
    pub is_server: bool,
    pub env: Vec<(String, OsString)>,
    pub env_files: Vec<FilePath>,
    pub user: Option<User>,
    pub umask: Option<u32>,
    /// By [`Stream::index`].
    pub outputs: [Destination; 2],
    pub workdir: Option<FilePath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Numbered(i64),
    /// The command starts after every numbered phase, and stops first.
    Command,
}

impl Phase {
    pub fn number(self) -> Option<i64> {
        match self {
            Self::Numbered(number) => Some(number),
            Self::Command => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It is meant to keep running. Others may start once it is ready.
    Daemon,
    /// It runs once. Others may start once it has exited 0.
    Step,
    /// It runs at set times, and nothing waits for it.
    Scheduled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShutdownTimeout {
    After(Duration),
    Never,
    /// Until the deadline that it shares with the other services that have no timeout of their own.
    Shared,
}

impl ServiceSpec {
    /// A service with the default for every key.
    pub fn named(name: String) -> Self {
        Self {
            name,
            replica: None,
            argv: Argv::new(),
            phase: Phase::Numbered(0),
            after: Vec::new(),
            kind: Kind::Daemon,
            schedule: None,
            timezone: None,
            is_essential: true,
            autostart: true,
            restart: Restart::Never,
            max_restarts: None,
            max_failures: None,
            ready_check: None,
            live_check: None,
            check_limits: Default::default(),
            listen: Vec::new(),
            start_timeout: Some(DEFAULT_START_TIMEOUT),
            drain: None,
            stop_signal: None,
            shutdown_timeout: ShutdownTimeout::Shared,
            ok_exits: Vec::new(),
            wait_all: false,
            is_server: true,
            env: Vec::new(),
            env_files: Vec::new(),
            user: None,
            umask: None,
            outputs: Stream::BOTH.map(Destination::Plain),
            workdir: None,
        }
    }

    /// The command, with the default for every option.
    pub fn command(argv: Argv) -> Self {
        Self {
            argv,
            phase: Phase::Command,
            start_timeout: None,
            shutdown_timeout: ShutdownTimeout::After(DEFAULT_SHUTDOWN_TIMEOUT),
            is_server: false,
            ..Self::named("command".into())
        }
    }

    /// Turns it into something that runs to its end, with the defaults for that.
    pub fn make(&mut self, kind: Kind) {
        (self.kind, self.start_timeout, self.is_server) = (kind, None, false);
        self.is_essential &= kind != Kind::Scheduled;
    }

    pub fn set_check(&mut self, kind: CheckKind, (check, limits): (Check, CheckLimits)) {
        self.check_limits[kind as usize] = limits;
        match kind {
            CheckKind::Ready => self.ready_check = Some(check),
            CheckKind::Live => self.live_check = Some(check),
        }
    }

    pub fn is_command(&self) -> bool {
        self.phase == Phase::Command
    }

    pub fn is_step(&self) -> bool {
        self.kind == Kind::Step
    }

    pub fn is_pause(&self) -> bool {
        self.argv.is_empty()
    }

    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.ready_check.iter().chain(&self.live_check)
    }

    pub fn check(&self, kind: CheckKind) -> Option<&Check> {
        match kind {
            CheckKind::Ready => self.ready_check.as_ref(),
            CheckKind::Live => self.live_check.as_ref(),
        }
    }

    /// The name that all replicas of this service share.
    pub fn base_name(&self) -> Option<&str> {
        self.replica.and(Some(self.name.rsplit_once('.')?.0))
    }

    /// What the log calls it.
    pub fn title(&self) -> String {
        match self.phase {
            Phase::Command => "the command".into(),
            Phase::Numbered(_) => format!("service \"{}\"", self.name),
        }
    }

    /// `code`, or 0 if it is one of the accepted codes.
    pub fn forgive(&self, code: u8) -> u8 {
        if self.ok_exits.contains(&code) { 0 } else { code }
    }
}
