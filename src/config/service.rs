//! What one service is, whichever format it was read from, and the keys that set its fields.

use super::error::ValueError;
use super::value::Input;
use super::{Argv, Check, CheckKind, DEFAULT_DRAIN_TIMEOUT, TimeLimit, values};
use crate::types::{Signal, User};
use std::ffi::OsString;
use std::path::PathBuf;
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
    pub kind: Kind,
    pub restart: Restart,
    pub max_restarts: Option<u32>,
    pub ready_check: Option<Check>,
    pub live_check: Option<Check>,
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
    pub user: Option<User>,
    pub is_prefixed: bool,
    pub workdir: Option<PathBuf>,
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
            kind: Kind::Daemon,
            restart: Restart::Never,
            max_restarts: None,
            ready_check: None,
            live_check: None,
            start_timeout: Some(DEFAULT_START_TIMEOUT),
            drain: None,
            stop_signal: None,
            shutdown_timeout: ShutdownTimeout::Shared,
            ok_exits: Vec::new(),
            wait_all: false,
            is_server: true,
            env: Vec::new(),
            user: None,
            is_prefixed: false,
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

    /// Why `key` makes no sense beside this service's other keys.
    pub fn conflict(&self, key: &str, is_given: impl Fn(&str) -> bool) -> Option<&'static str> {
        Some(match key {
            "ready-check" if self.is_step() => "a `once` step is ready when it exits 0",
            "live-check" if self.is_step() => "a `once` step is bounded by its start-timeout",
            "restart" if self.is_step() && self.restart == Restart::Always => {
                "a `once` step would never finish; try \"on-failure\""
            }
            "max-restarts" if self.restart == Restart::Never => {
                "it is never restarted; add restart = \"on-failure\""
            }
            "drain-timeout" if !is_given("drain") => "it has no drain; add drain = true",
            _ => return None,
        })
    }
}

pub struct Key {
    pub name: &'static str,
    /// A good value, for error messages.
    pub example: &'static str,
    pub set: Setter,
}

type Setter = fn(&mut ServiceSpec, Input<'_>) -> Result<(), ValueError>;

/// A row of [`KEYS`] whose body is an assignment.
macro_rules! key {
    ($name:literal, $example:literal, |$spec:ident, $input:ident| $body:expr) => {
        Key {
            name: $name,
            example: $example,
            set: |$spec, $input| {
                $body;
                Ok(())
            },
        }
    };
}

/// Keys are applied in this order, so a row may build on those above it.
#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key!("command", r#""redis-server --port 6380""#, |spec, it| spec.argv = it.argv()?),
    key!("phase", "-10", |spec, it| spec.phase = Phase::Numbered(it.integer()?)),
    key!("once", "true", |spec, it| if it.boolean()? {
        (spec.kind, spec.start_timeout, spec.is_server) = (Kind::Step, None, false);
    }),
    key!("restart", r#""on-failure""#, |spec, it| spec.restart = it.string(values::restart)?),
    key!("max-restarts", "5", |spec, it| spec.max_restarts = Some(it.scalar(values::count)?)),
    key!("ready-check", r#""tcp:6380""#, |spec, it| spec.ready_check = Some(it.check(values::check)?)),
    key!("live-check", r#""http://localhost:8000/health""#,
        |spec, it| spec.live_check = Some(it.check(values::active_check)?)),
    key!("start-timeout", r#""60s""#, |spec, it| spec.start_timeout = it.scalar(values::start_timeout)?),
    key!("drain", "true", |spec, it| spec.drain = it.switch()?.then_some(DEFAULT_DRAIN_TIMEOUT)),
    key!("drain-timeout", r#""10s""#,
        |spec, it| spec.drain = spec.drain.and(Some(TimeLimit::given(it.scalar(values::duration)?)))),
    key!("stop-signal", r#""QUIT""#, |spec, it| spec.stop_signal = Some(it.scalar(values::stop_signal)?)),
    key!("shutdown-timeout", r#""5s""#, |spec, it| spec.shutdown_timeout = it.scalar(values::shutdown_timeout)?),
    key!("user", r#""www-data""#, |spec, it| spec.user = Some(it.scalar(values::user)?)),
    key!("output", r#""prefixed""#, |spec, it| spec.is_prefixed = it.string(values::is_prefixed)?),
    key!("env", r#"{ PORT = "8080" }"#, |spec, it| spec.env = it.variables()?),
    key!("workdir", r#""/srv/app""#, |spec, it| spec.workdir = Some(it.string(values::path)?)),
];
