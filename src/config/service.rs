//! What one service is, whichever format it was read from.

use super::check::{Check, CheckKind, CheckLimits, CheckWithLimits, Listen};
use super::events::{self, EventType};
use super::output::Destination;
use super::policy::{InputSource, Restart, RestartPolicy, ShutdownTimeout, TimeLimit};
use super::schedule::Schedule;
use super::types::Argv;
use crate::sys::streams::Stream;
use crate::types::{ExitStatus, FilePath, Signal, User};
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::time::Duration;

pub const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(25);
pub const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(60);

/// Something to run and to stop: an entry of a services file, or the command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// The run ends when this service does, and lameduck is ready only while the service is.
    pub is_essential: bool,
    /// How the service stops counts in the exit code, even if it is not essential.
    pub sets_exit_code: bool,
    pub autostart: bool,
    pub restart: Restart,
    pub max_restarts: Option<u32>,
    /// The limit on failures in a row.
    pub max_failures: Option<u32>,
    pub restart_policy: RestartPolicy,
    /// The exit codes that `restart` takes for success. Any other end is a failure.
    pub expected_exits: Option<Vec<u8>>,
    /// What a run leaves behind is not stopped before the next run. An order to stop it spares the
    /// orphans that have a session of their own.
    pub keeps_leftovers: bool,
    pub ready_check: Option<Check>,
    pub live_check: Option<Check>,
    /// Indexed by [`CheckKind`].
    pub check_limits: [CheckLimits; 2],
    pub listen: Vec<Listen>,
    /// The mode of the paths in `listen`.
    pub listen_mode: Option<u32>,
    pub listen_owner: Option<User>,
    pub start_timeout: Option<Duration>,
    /// How long its stop signal may wait for the requests in flight.
    pub drain: Option<TimeLimit>,
    /// With `None`, lameduck chooses the signal by looking at the service's processes.
    pub stop_signal: Option<Signal>,
    pub stops_whole_group: bool,
    pub shutdown_timeout: ShutdownTimeout,
    /// Exit codes that count as 0.
    pub ok_exits: Vec<u8>,
    /// The service runs until its last descendant has ended, and not just its main process.
    pub wait_all: bool,
    /// The service has no work to finish, so dying of the stop signal is a clean stop.
    pub is_server: bool,
    pub env: Vec<(String, OsString)>,
    pub env_files: Vec<FilePath>,
    pub user: Option<User>,
    pub keeps_home: bool,
    /// The service's environment names the service, its group and the server that controls it.
    pub has_identity_variables: bool,
    pub umask: Option<u32>,
    pub input: InputSource,
    /// Indexed by [`Stream::index`].
    pub outputs: [Destination; 2],
    /// Two prefixed streams have a pipe each. They can then be told apart, but lose their order.
    pub has_separate_streams: bool,
    pub workdir: Option<FilePath>,
    /// With any events, the service is an event listener.
    pub events: Vec<EventType>,
    pub event_buffer: u32,
    /// What the event listener answers to a log event goes to lameduck's standard output.
    pub prints_results: bool,
    /// The streams that event listeners are told of.
    pub log_events: Vec<Stream>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A daemon is meant to keep running. Others may start once it is ready.
    Daemon,
    /// A step runs once. Others may start once it has exited 0.
    Step,
    /// A scheduled service runs at set times, and nothing waits for it.
    Scheduled,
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
            sets_exit_code: false,
            autostart: true,
            restart_policy: RestartPolicy::Backoff,
            expected_exits: None,
            keeps_leftovers: false,
            restart: Restart::Never,
            max_restarts: None,
            max_failures: None,
            ready_check: None,
            live_check: None,
            check_limits: Default::default(),
            listen: Vec::new(),
            listen_mode: None,
            listen_owner: None,
            start_timeout: Some(DEFAULT_START_TIMEOUT),
            drain: None,
            stop_signal: None,
            stops_whole_group: false,
            shutdown_timeout: ShutdownTimeout::Shared,
            ok_exits: Vec::new(),
            wait_all: false,
            is_server: true,
            env: Vec::new(),
            env_files: Vec::new(),
            user: None,
            keeps_home: false,
            has_identity_variables: false,
            umask: None,
            input: InputSource::Null,
            outputs: Stream::BOTH.map(Destination::Plain),
            has_separate_streams: false,
            workdir: None,
            events: Vec::new(),
            event_buffer: events::DEFAULT_BUFFER,
            prints_results: false,
            log_events: Vec::new(),
        }
    }

    /// The command, with the default for every option.
    pub fn command(argv: Argv) -> Self {
        Self {
            argv,
            phase: Phase::Command,
            start_timeout: None,
            shutdown_timeout: ShutdownTimeout::ByDefault(DEFAULT_SHUTDOWN_TIMEOUT),
            is_server: false,
            ..Self::named("command".into())
        }
    }

    /// Turns the service into something that runs to its end, with the defaults for that.
    pub fn make(&mut self, kind: Kind) {
        self.kind = kind;
        self.start_timeout = None;
        self.is_server = false;
        if kind == Kind::Scheduled {
            self.is_essential = false;
        }
    }

    pub fn set_check(&mut self, kind: CheckKind, value: CheckWithLimits) {
        let CheckWithLimits { check, limits } = value;
        self.check_limits[kind as usize] = limits;
        match kind {
            CheckKind::Ready => self.ready_check = Some(check),
            CheckKind::Live => self.live_check = Some(check),
        }
    }

    pub fn is_command(&self) -> bool {
        self.phase == Phase::Command
    }

    pub fn is_daemon(&self) -> bool {
        self.kind == Kind::Daemon
    }

    /// `time` in RFC 3339, in the zone of its schedule.
    pub fn local_time(&self, time: Timestamp) -> String {
        let offset = match &self.schedule {
            Some(Schedule::Cron(cron)) => cron.zone.rules.to_offset(time),
            Some(Schedule::Every(_)) | None => Offset::UTC,
        };
        format!("{:.0}", time.display_with_offset(offset))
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

    pub fn is_listener(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn bears_on_exit_code(&self) -> bool {
        self.is_essential || self.sets_exit_code
    }

    /// The name that all replicas of this service share, or that of its group if it is `GROUP:NAME`.
    pub fn base_name(&self) -> Option<&str> {
        let (base, _) = match self.replica {
            Some(_) => self.name.rsplit_once('.')?,
            None => self.name.split_once(':')?,
        };
        Some(base)
    }

    /// A service that is in no group is one by itself.
    pub fn group(&self) -> &str {
        self.base_name().unwrap_or(&self.name)
    }

    pub fn name_in_group(&self) -> &str {
        match self.name.split_once(':') {
            Some((_, name)) if self.replica.is_none() => name,
            Some(_) | None => &self.name,
        }
    }

    pub fn is_expected(&self, status: ExitStatus) -> bool {
        match &self.expected_exits {
            Some(codes) => codes.iter().any(|&code| status == ExitStatus::Exited(code)),
            None => self.effective_exit_code(status.code()) == 0,
        }
    }

    /// What the log calls the service.
    pub fn title(&self) -> String {
        match self.phase {
            Phase::Command => "the command".into(),
            Phase::Numbered(_) => format!("service \"{}\"", self.name),
        }
    }

    /// `code`, or 0 if it is one of the accepted codes.
    pub fn effective_exit_code(&self, code: u8) -> u8 {
        if self.ok_exits.contains(&code) { 0 } else { code }
    }
}
