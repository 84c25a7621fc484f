//! From the section of a program or a listener to the service for one of its processes.

use super::allowance::Cost;
use super::section::{Environment, Section};
use super::words;
use crate::compat::supervisord::rpc::SERVER_URL;
use crate::config::error::ConfigError;
use crate::config::events::{self, EventType};
use crate::config::output::{Destination, LogFile, MAX_BACKUPS};
use crate::config::values::{self, Parsed};
use crate::config::{
    DEFAULT_START_RETRIES, InputSource, Listen, Restart, RestartPolicy, ServiceSpec,
    ShutdownTimeout,
};
use crate::sys::streams::Stream;
use crate::types::FilePath;
use std::collections::BTreeMap;
use std::time::Duration;

pub const DEFAULT_MAX_SIZE: u64 = 50 << 20;
pub const DEFAULT_BACKUPS: u32 = 10;
const DEFAULT_MIN_UPTIME: Duration = Duration::from_secs(1);
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// What the file says for all its programs.
pub struct Shared<'a> {
    pub defaults: ServiceSpec,
    pub environment: &'a Environment,
    /// Every event that any listener subscribes to.
    pub events: Vec<EventType>,
}

impl Shared<'_> {
    /// Each process gets its own copy of the environment and the user.
    pub fn cost_for_each_process(&self) -> Cost {
        let mut bytes = self.environment.iter().map(|(name, value)| name.len() + value.len()).sum();
        if let Some(user) = &self.defaults.user {
            bytes += user.name.len() + user.group.as_ref().map_or(0, String::len);
        }
        Cost { bytes, pieces: 2 * self.environment.len() }
    }
}

/// One process of a section.
pub struct Program {
    pub name: Option<String>,
    /// The command as it is written, with its names filled in.
    pub command: String,
    /// The service, which has no name or phase yet.
    pub spec: ServiceSpec,
}

/// Only the first process of a section warns, since the others would repeat its warnings.
pub fn read(
    section: &Section<'_>,
    shared: &Shared<'_>,
    is_first: bool,
) -> Result<Program, ConfigError> {
    let own_environment = section.variables(section.text("environment")?)?;
    let mut section = section.clone();
    section.environments.push(&own_environment);
    let warn = |key: &str, why: &str| {
        if is_first {
            section.warn(key, why)
        }
    };

    let command = section.required("command")?;
    let argv = words::command(&command).unwrap_or_else(|why| {
        warn("command", &format!("{why}, so each start will fail"));
        vec!["(unparsable-command)".into()]
    });

    let mut server = Environment::new();
    let url = section.text("serverurl")?.unwrap_or_default();
    if !url.is_empty() && values::keyword(url.as_bytes()) != "auto" {
        server.insert(SERVER_URL.into(), url);
    }
    let env = BTreeMap::from_iter(server.iter().chain(shared.environment).chain(&own_environment));

    let mut spec = ServiceSpec {
        argv: argv.into_iter().map(Into::into).collect(),
        env: env.into_iter().map(|(name, value)| (name.clone(), value.into())).collect(),
        workdir: section.optional_path("directory")?,
        user: section.get("user", values::user)?.or(shared.defaults.user.clone()),
        umask: section.get("umask", values::umask)?,
        keeps_home: true,
        has_identity_variables: true,
        has_separate_streams: true,
        input: InputSource::Open,
        ..shared.defaults.clone()
    };
    read_life_cycle(&section, &mut spec)?;
    for stream in Stream::BOTH {
        read_output(&section, stream, shared, &mut spec, warn)?;
    }
    if section.name.starts_with("eventlistener:") {
        read_listener(&section, &mut spec, warn)?;
    } else if section.name.starts_with("fcgi-program:") {
        read_socket(&section, &mut spec)?;
    }
    Ok(Program { name: section.text("process_name")?, command, spec })
}

fn read_life_cycle(section: &Section<'_>, spec: &mut ServiceSpec) -> Result<(), ConfigError> {
    spec.is_essential = false;
    spec.sets_exit_code = true;
    spec.keeps_leftovers = true;

    spec.autostart = section.get("autostart", values::switch)?.unwrap_or(true);
    spec.start_timeout = None;
    spec.restart_policy = RestartPolicy::Retries {
        min_uptime: section.get("startsecs", clamped_duration)?.unwrap_or(DEFAULT_MIN_UPTIME),
        retries: section.get("startretries", clamped_count)?.unwrap_or(DEFAULT_START_RETRIES),
    };
    spec.restart = section.get("autorestart", restart)?.unwrap_or(Restart::OnFailure);
    // A program that is never restarted may be a job, whose death by the stop signal is no clean
    // stop.
    spec.is_server = spec.restart != Restart::Never;

    spec.expected_exits = match section.get("exitcodes", exit_codes)? {
        Some(codes) if codes != [0] => Some(codes),
        Some(_) | None => None,
    };
    spec.ok_exits =
        spec.expected_exits.iter().flatten().copied().filter(|&code| code != 0).collect();

    spec.stop_signal = section.get("stopsignal", values::stop_signal)?;
    spec.shutdown_timeout = match section.get("stopwaitsecs", clamped_duration)? {
        Some(timeout) => ShutdownTimeout::After(timeout),
        None => ShutdownTimeout::ByDefault(DEFAULT_STOP_TIMEOUT),
    };
    spec.stops_whole_group = section.get("stopasgroup", values::switch)?.unwrap_or(false);
    // This key is only checked. A service does not keep it.
    section.get("killasgroup", values::switch)?;
    Ok(())
}

fn exit_codes(typed: &[u8]) -> Parsed<Vec<u8>> {
    if typed.is_empty() {
        return Ok(Vec::new());
    }
    values::list(typed, values::exit_code).map(without_repeats)
}

/// A negative number of seconds counts as 0.
fn clamped_duration(typed: &[u8]) -> Parsed<Duration> {
    if values::integer(typed).is_ok_and(|seconds| seconds < 0) {
        return Ok(Duration::ZERO);
    }
    values::duration(typed)
}

fn restart(typed: &[u8]) -> Parsed<Restart> {
    match values::switch(typed) {
        Ok(true) => Ok(Restart::Always),
        Ok(false) => Ok(Restart::Never),
        Err(_) if values::keyword(typed) == "unexpected" => Ok(Restart::OnFailure),
        Err(_) => Err("not true, false or unexpected"),
    }
}

pub fn clamped_count(typed: &[u8]) -> Parsed<u32> {
    Ok(values::integer(typed)?.clamp(0, u32::MAX.into()) as u32)
}

pub fn log_file(section: &Section<'_>, key: &str, path: FilePath) -> Result<LogFile, ConfigError> {
    let size = |typed: &[u8]| if typed.starts_with(b"-") { Ok(None) } else { values::size(typed) };
    LogFile::check_path(&path.path).map_err(|why| section.error(key, why))?;
    let max_size = section.get(&format!("{key}_maxbytes"), size)?.unwrap_or(Some(DEFAULT_MAX_SIZE));
    let backups = section.get(&format!("{key}_backups"), clamped_count)?.unwrap_or(DEFAULT_BACKUPS);
    Ok(LogFile { path, max_size, backups: backups.min(MAX_BACKUPS) })
}

fn read_output(
    section: &Section<'_>,
    stream: Stream,
    shared: &Shared<'_>,
    spec: &mut ServiceSpec,
    warn: impl Fn(&str, &str),
) -> Result<(), ConfigError> {
    const NO_SYSLOG: &str =
        "nothing is sent to syslog; with no log file, the output goes to the container's log";
    let key = |suffix: &str| format!("{}_{suffix}", stream.name());
    let is_on = |key: &str| section.get(key, values::switch).map(|switch| switch == Some(true));
    let file_key = key("logfile");
    let file = |text: &str| {
        let path = section.path(&file_key, text);
        log_file(section, &file_key, path).map(Destination::File)
    };

    let text = section.text_expanded_twice(&file_key)?.unwrap_or("auto".into());
    let word = values::keyword(text.as_bytes());
    let event = format!("PROCESS_LOG_{}", stream.name().to_uppercase());
    let has_events =
        is_on(&key("events_enabled"))? && shared.events.iter().any(|kind| kind.covers(&event));
    let wants_syslog = is_on(&key("syslog"))?;
    if wants_syslog {
        warn(&key("syslog"), NO_SYSLOG);
    } else if word == "syslog" {
        warn(&file_key, NO_SYSLOG);
    }

    let destination = match word.as_str() {
        _ if stream == Stream::Error && is_on("redirect_stderr")? => Destination::Joined,
        "auto" | "syslog" => Destination::Prefixed(stream),
        "none" | "off" | "" | "/dev/null" if wants_syslog => Destination::Prefixed(stream),
        "none" | "off" | "" if has_events => file("/dev/null")?,
        _ if has_events => file(&text)?,
        "none" | "off" | "" | "/dev/null" => Destination::Discard,
        "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1" => Destination::Plain(Stream::Output),
        "/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2" => Destination::Plain(Stream::Error),
        _ => file(&text)?,
    };
    if has_events && destination.is_captured() {
        spec.log_events.push(stream);
    }
    spec.outputs[stream.index()] = destination;
    Ok(())
}

pub fn events(section: &Section<'_>) -> Result<Vec<EventType>, ConfigError> {
    let events = section.get("events", |typed| values::list(typed, EventType::parse))?;
    events.map(without_repeats).ok_or_else(|| section.error("events", "missing"))
}

/// Keeps short the lists that are searched at each event or exit. Few distinct items are possible.
pub fn without_repeats<T: PartialEq>(items: Vec<T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

fn read_listener(
    section: &Section<'_>,
    spec: &mut ServiceSpec,
    warn: impl Fn(&str, &str),
) -> Result<(), ConfigError> {
    if spec.outputs[Stream::Error.index()] == Destination::Joined {
        return Err(
            section.error("redirect_stderr", "a listener's output is for the protocol alone")
        );
    }

    spec.events = events(section)?;
    let buffer = section.get("buffer_size", values::positive_count)?;
    spec.event_buffer = buffer.unwrap_or(events::DEFAULT_BUFFER).min(events::MAX_BUFFER);
    spec.input = InputSource::Null;
    spec.outputs[Stream::Output.index()] = Destination::Discard;
    spec.log_events = Vec::new();
    spec.sets_exit_code = false;
    spec.is_server = true;

    if let Some(EventType(name)) = spec.events.iter().find(|kind| !kind.is_ever_sent()) {
        warn("events", &format!("{name} is never sent"));
    }
    match section.text("result_handler")?.as_deref() {
        None | Some("supervisor.dispatchers:default_handler") => {}
        Some("supervisor_stdout:event_handler") => spec.prints_results = true,
        Some(other) => {
            warn(
                "result_handler",
                &format!("{other} is Python, and is not run; any result but FAIL counts as OK"),
            );
        }
    }
    Ok(())
}

fn read_socket(section: &Section<'_>, spec: &mut ServiceSpec) -> Result<(), ConfigError> {
    let url = section.required("socket")?;
    let address = match url.strip_prefix("tcp://") {
        Some(host_and_port) => values::socket(host_and_port.as_bytes()),
        None if url.starts_with("unix:///") => values::socket(url.as_bytes()),
        None => Err("not tcp://HOST:PORT or unix:///PATH"),
    };
    let address = address.map_err(|why| section.error("socket", why))?;
    if matches!(address, Listen::Unix(_)) {
        spec.listen_mode = section.get("socket_mode", values::umask)?.or(Some(0o700));
        spec.listen_owner = section.get("socket_owner", values::user)?.or(spec.user.clone());
    }
    spec.listen = vec![address];
    spec.input = InputSource::Socket;
    Ok(())
}
