//! A program's keys, as `getAllConfigInfo` gives them.

use super::program::{DEFAULT_BACKUPS, DEFAULT_MAX_SIZE};
use super::section::Section;
use crate::compat::supervisord::rpc::SERVER_URL;
use crate::config::output::Destination;
use crate::config::{DEFAULT_SHUTDOWN_TIMEOUT, ServiceSpec, ShutdownTimeout, values};
use crate::sys::streams::Stream;
use crate::sys::users;
use crate::types::{Signal, shorten};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A file may have commands of megabytes, and each is kept for the whole run.
const MAX_COMMAND: usize = 4096;
/// XML-RPC has no null.
const NONE: &str = "none";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub group: String,
    command: String,
    directory: Option<String>,
    uid: Option<u32>,
    server_url: Option<String>,
    group_priority: i64,
    priority: i64,
    autostart: bool,
    start_seconds: u64,
    start_retries: u32,
    exit_codes: Option<Vec<u8>>,
    stop_signal: Signal,
    stop_seconds: u64,
    kills_group: bool,
    joins_streams: bool,
    /// By [`Stream::index`].
    logs: [LogKeys; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct LogKeys {
    file: LogPlace,
    max_size: u64,
    backups: u32,
    has_events: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum LogPlace {
    Auto,
    Nowhere,
    Stream(Stream),
    File(String),
}

impl Definition {
    /// The definition of a service from a file of any format.
    pub fn of(spec: &ServiceSpec) -> Self {
        let words = spec.argv.iter().take(MAX_COMMAND).map(|word| word.as_encoded_bytes());
        let command = shlex::bytes::try_join(words).unwrap_or_default();
        Self::with_command(spec, String::from_utf8_lossy(&command).into())
    }

    /// Like `of`, but adds the keys of `section` that a service does not keep.
    pub(super) fn of_section(
        section: &Section<'_>,
        spec: &ServiceSpec,
        command: String,
        priority: i64,
    ) -> Self {
        let switch = |key: &str| section.get(key, values::switch).ok().flatten();
        let mut definition = Self::with_command(spec, command);
        definition.priority = priority;
        definition.kills_group = switch("killasgroup").unwrap_or(spec.stops_whole_group);
        for (log, stream) in definition.logs.iter_mut().zip(Stream::BOTH) {
            log.has_events = switch(&format!("{}_events_enabled", stream.name())).unwrap_or(false);
        }
        definition
    }

    fn with_command(spec: &ServiceSpec, mut command: String) -> Self {
        shorten(&mut command, MAX_COMMAND);
        command.shrink_to_fit();
        let priority = spec.phase.number().unwrap_or_default();
        let stop_timeout = match spec.shutdown_timeout {
            ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout) => timeout,
            ShutdownTimeout::Never | ShutdownTimeout::Shared => DEFAULT_SHUTDOWN_TIMEOUT,
        };
        let server_url = spec.env.iter().find(|(name, _)| name == SERVER_URL);
        Self {
            name: spec.name_in_group().into(),
            group: spec.group().into(),
            command,
            directory: spec.workdir.as_ref().map(|folder| folder.path.to_string_lossy().into()),
            uid: spec.user.as_ref().and_then(|user| Some(users::find(user).ok()?.uid)),
            server_url: server_url.map(|(_, url)| url.to_string_lossy().into()),
            group_priority: priority,
            priority,
            autostart: spec.autostart,
            start_seconds: spec.restart_policy.min_uptime().unwrap_or_default().as_secs(),
            start_retries: spec.restart_policy.retries(),
            exit_codes: spec.expected_exits.clone(),
            stop_signal: spec.stop_signal.unwrap_or(Signal::TERM),
            stop_seconds: stop_timeout.as_secs(),
            kills_group: spec.stops_whole_group,
            joins_streams: spec.outputs[Stream::Error.index()] == Destination::Joined,
            logs: Stream::BOTH.map(|stream| LogKeys::of(spec, stream)),
        }
    }

    pub fn to_json(&self, is_in_use: bool) -> String {
        let mut table = json!({
            "name": self.name,
            "group": self.group,
            "inuse": is_in_use,
            "command": self.command,
            "directory": self.directory.as_deref().unwrap_or(NONE),
            "uid": self.uid.map_or(NONE.into(), Value::from),
            "serverurl": self.server_url.as_deref().unwrap_or(NONE),
            "group_prio": self.group_priority,
            "process_prio": self.priority,
            "autostart": self.autostart,
            "startsecs": self.start_seconds,
            "startretries": self.start_retries,
            "exitcodes": self.exit_codes.as_deref().unwrap_or(&[0]),
            "stopsignal": self.stop_signal.number(),
            "stopwaitsecs": self.stop_seconds,
            "killasgroup": self.kills_group,
            "redirect_stderr": self.joins_streams,
        });
        for (log, stream) in self.logs.iter().zip(Stream::BOTH) {
            let mut set =
                |key: &str, value: Value| table[format!("{}_{key}", stream.name())] = value;
            set("logfile", log.file.name().into());
            set("logfile_maxbytes", log.max_size.into());
            set("logfile_backups", log.backups.into());
            set("events_enabled", log.has_events.into());
            // These two keys never have any effect.
            set("capture_maxbytes", 0.into());
            set("syslog", false.into());
        }
        table.to_string()
    }
}

impl LogKeys {
    fn of(spec: &ServiceSpec, stream: Stream) -> Self {
        let output = &spec.outputs[stream.index()];
        Self {
            file: match output {
                Destination::Prefixed(_) => LogPlace::Auto,
                Destination::Plain(to) => LogPlace::Stream(*to),
                Destination::File(file) => LogPlace::File(file.path.path.to_string_lossy().into()),
                Destination::Discard | Destination::Joined => LogPlace::Nowhere,
            },
            max_size: output.file().map_or(DEFAULT_MAX_SIZE, |file| file.max_size.unwrap_or(0)),
            backups: output.file().map_or(DEFAULT_BACKUPS, |file| file.backups),
            has_events: spec.log_events.contains(&stream),
        }
    }
}

impl LogPlace {
    fn name(&self) -> String {
        match self {
            Self::Auto => "auto".into(),
            Self::Nowhere => NONE.into(),
            Self::Stream(stream) => format!("/dev/{}", stream.name()),
            Self::File(path) => path.clone(),
        }
    }
}
