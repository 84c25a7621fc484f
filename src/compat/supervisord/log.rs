//! supervisord's own log. Test suites and alerts wait for its lines, so they keep supervisord's
//! exact words.

use super::state::{State, Transitions};
use crate::config::output::LogFile;
use crate::config::values::{self, Parsed};
use crate::config::zone::Zone;
use crate::control::status::ServiceState;
use crate::engine::{LogEvent, Service, ServiceSet, StateChanged, Unit};
use crate::output::backlog;
use crate::sys::poll::PollSet;
use crate::sys::streams::{MAX_LINE, Stream};
use crate::sys::write_queue::WriteQueue;
use crate::sys::{own_pid, reason};
use crate::types::{ExitStatus, FilePath, Signal, printable};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use std::io;
use std::os::fd::OwnedFd;
use std::time::SystemTime;

/// While the file's volume is stalled, lines past this many bytes are dropped.
const MAX_UNSENT: usize = 1 << 20;

/// A log of one level also has the lines of the levels listed before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

impl Level {
    pub fn parse(typed: &[u8]) -> Parsed<Self> {
        match values::keyword(typed).as_str() {
            "critical" | "error" | "off" => Ok(Self::Error),
            "warn" => Ok(Self::Warn),
            "info" => Ok(Self::Info),
            "debug" => Ok(Self::Debug),
            "trace" | "blather" => Ok(Self::Trace),
            _ => Err("not critical, error, warn, info, debug, trace or blather"),
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Error => "ERRO",
            Self::Warn => "WARN",
            Self::Info => "INFO",
            Self::Debug => "DEBG",
            Self::Trace => "TRAC",
        }
    }
}

pub struct Log {
    level: Level,
    zone: TimeZone,
    streams: Vec<Stream>,
    file: File,
    /// Where a client can read the log.
    path: Option<FilePath>,
    has_warned_of_loss: bool,
}

enum File {
    None,
    Wanted(LogFile),
    Open(WriteQueue),
}

impl Log {
    pub fn new(level: Level) -> Self {
        Self {
            level,
            zone: local_zone(),
            streams: Vec::new(),
            file: File::None,
            path: None,
            has_warned_of_loss: false,
        }
    }

    pub fn add_stream(&mut self, stream: Stream) {
        self.streams.push(stream);
    }

    pub fn add_file(&mut self, file: LogFile) {
        match file.path.path.to_str() {
            Some("/dev/null") => {}
            Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => {
                self.add_stream(Stream::Output)
            }
            Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => self.add_stream(Stream::Error),
            _ => self.file = File::Wanted(file),
        }
    }

    /// Names the file that a daemon's standard output goes to.
    pub fn set_readable_at(&mut self, path: FilePath) {
        self.path = Some(path);
    }

    /// `open_pipe` gives a pipe that leads to a file.
    pub fn open(&mut self, open_pipe: impl FnOnce(LogFile) -> io::Result<OwnedFd>) {
        let File::Wanted(file) = std::mem::replace(&mut self.file, File::None) else {
            return;
        };
        let path = file.path.clone();
        if let Err(why) = file.check_writable() {
            log::warn!("{why}");
            return;
        }
        match open_pipe(file) {
            Ok(pipe) => {
                self.file = File::Open(WriteQueue::new(pipe));
                self.path = Some(path);
            }
            Err(error) => log::warn!("cannot write the log file {path}: {}", reason(error)),
        }
    }

    pub fn path(&self) -> Option<FilePath> {
        self.path.clone()
    }

    pub fn shows_output(&self) -> bool {
        self.level >= Level::Debug
    }

    pub fn on_begun(&mut self) {
        self.write(Level::Info, &format!("supervisord started with pid {}", own_pid()));
    }

    pub fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::HUP => self.write(Level::Warn, "received SIGHUP indicating restart request"),
            Signal::USR2 => {
                self.write(Level::Info, "received SIGUSR2 indicating log reopen request")
            }
            _ => {}
        }
    }

    /// Logs the events that are not changes of state.
    pub fn on_log_event(&mut self, event: &LogEvent, services: &ServiceSet) {
        match *event {
            LogEvent::Started(Unit::Service(id), pid) => {
                if let Some(spec) = services.spec(id) {
                    self.write(
                        Level::Info,
                        &format!("spawned: '{}' with pid {pid}", spec.name_in_group()),
                    );
                }
            }
            LogEvent::Killed(Unit::Service(id), _) => {
                if let Some(service) = services.get(id) {
                    self.on_killed(service);
                }
            }
            LogEvent::ShutdownSignal(signal) => {
                self.write(Level::Warn, &format!("received {signal} indicating exit request"));
            }
            _ => {}
        }
    }

    fn on_killed(&mut self, service: &Service) {
        let Some(pid) = service.history().pid else {
            return;
        };
        if service.state().has_process() {
            let name = service.spec().name_in_group();
            self.write(Level::Warn, &format!("killing '{name}' ({pid}) with SIGKILL"));
        }
    }

    pub fn on_state_changed(
        &mut self,
        change: &StateChanged,
        transitions: &Transitions,
        services: &ServiceSet,
    ) {
        let name = change.spec.name_in_group();
        if transitions.entered.contains(&State::Running) {
            let seconds = change.spec.restart_policy.min_uptime().unwrap_or_default().as_secs();
            let why = format!("process has stayed up for > than {seconds} seconds (startsecs)");
            self.write(Level::Info, &format!("success: {name} entered RUNNING state, {why}"));
        }
        let cannot_run =
            services.get(change.id).and_then(|service| service.history().cannot_run.as_ref());
        match (change.exit, cannot_run) {
            (Some(_), Some(error)) => {
                self.write(Level::Info, &format!("spawnerr: {}", error.message))
            }
            (Some(status), None) => self.on_exit(change, status, transitions.from),
            (None, _) => {}
        }
        if transitions.entered.contains(&State::Fatal) && change.to == ServiceState::Failed {
            let why = "too many start retries too quickly";
            self.write(Level::Info, &format!("gave up: {name} entered FATAL state, {why}"));
        }
    }

    fn on_exit(&mut self, change: &StateChanged, status: ExitStatus, from: State) {
        let name = change.spec.name_in_group();
        let how = match status {
            ExitStatus::Exited(code) => format!("exit status {code}"),
            ExitStatus::Killed(signal) => format!("terminated by {signal}"),
        };
        let is_expected = change.spec.is_expected(status) && from != State::Starting;
        let level = if is_expected { Level::Info } else { Level::Warn };
        let message = if from == State::Stopping {
            format!("stopped: {name} ({how})")
        } else if is_expected {
            format!("exited: {name} ({how}; expected)")
        } else {
            format!("exited: {name} ({how}; not expected)")
        };
        self.write(level, &message);
    }

    pub fn on_output(&mut self, name: &str, stream: Stream, text: &str) {
        if self.shows_output() {
            let header = self.line(Level::Debug, &format!("'{name}' {} output:", stream.name()));
            self.send(&format!("{header}{text}\n"));
        }
    }

    fn write(&mut self, level: Level, message: &str) {
        if level <= self.level {
            self.send(&self.line(level, message));
        }
    }

    fn line(&self, level: Level, message: &str) -> String {
        let time =
            self.zone.to_datetime(Timestamp::try_from(SystemTime::now()).unwrap_or_default());
        let seconds = time.strftime("%Y-%m-%d %H:%M:%S");
        format!("{seconds},{:03} {} {}\n", time.millisecond(), level.label(), printable(message))
    }

    fn send(&mut self, lines: &str) {
        for &stream in &self.streams {
            // The backlog would drop some of a longer text before it had tried to write it.
            for piece in lines.as_bytes().chunks(4 * MAX_LINE) {
                backlog::write(stream, piece);
            }
        }
        let File::Open(queue) = &mut self.file else {
            return;
        };
        if queue.unsent() < MAX_UNSENT {
            let _ = queue.write(lines.as_bytes());
        } else if !self.has_warned_of_loss {
            self.has_warned_of_loss = true;
            log::warn!("supervisord's log file is behind, so lines of it are being dropped");
        }
    }

    pub fn register(&self, poll_set: &mut PollSet) {
        if let File::Open(queue) = &self.file {
            queue.register(poll_set);
        }
    }

    pub fn flush(&mut self) {
        if let File::Open(queue) = &mut self.file {
            let _ = queue.flush();
        }
    }
}

/// UTC if the system's zone is not known, as for the C library.
pub fn local_zone() -> TimeZone {
    Zone::of_system().map_or(TimeZone::UTC, |zone| zone.rules)
}
