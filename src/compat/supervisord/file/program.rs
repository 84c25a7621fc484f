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

/// What the file says for all its programs.
pub struct Shared<'a> {
    pub defaults: ServiceSpec,
    pub environment: &'a Environment,
    /// All that any listener subscribes to.
    pub events: Vec<EventType>,
}

impl Shared<'_> {
    /// Each process gets its own copy.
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
    /// As written, with its names filled in.
    pub command: String,
    /// It has no name or phase yet.
    pub spec: ServiceSpec,
}

/// Only `is_first` warns.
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
    let url = section
        .text("serverurl")?
        .filter(|url| !url.is_empty() && values::keyword(url.as_bytes()) != "auto");
    let server = Environment::from_iter(url.map(|url| (SERVER_URL.into(), url)));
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
    let seconds = |key: &str, default: u64| {
        let parse = |typed: &[u8]| {
            if values::integer(typed).is_ok_and(|it| it < 0) {
                Ok(Duration::ZERO)
            } else {
                values::duration(typed)
            }
        };
        section.get(key, parse).map(|it| it.unwrap_or(Duration::from_secs(default)))
    };
    (spec.is_essential, spec.sets_exit_code, spec.keeps_leftovers) = (false, true, true);
    spec.autostart = section.get("autostart", values::switch)?.unwrap_or(true);
    spec.start_timeout = None;
    spec.restart_policy = RestartPolicy::Retries {
        min_uptime: seconds("startsecs", 1)?,
        retries: section.get("startretries", clamped_count)?.unwrap_or(DEFAULT_START_RETRIES),
    };
    spec.restart = section.get("autorestart", restart)?.unwrap_or(Restart::OnFailure);
    // One that is never restarted may well be a job, whose death by the stop signal is no clean stop.
    spec.is_server = spec.restart != Restart::Never;
    let codes = |typed: &[u8]| {
        if typed.is_empty() { Ok(Vec::new()) } else { values::list(typed, values::exit_code) }
    };
    spec.expected_exits =
        section.get("exitcodes", codes)?.map(without_repeats).filter(|codes| codes != &[0]);
    spec.ok_exits = spec.expected_exits.iter().flatten().copied().filter(|&it| it != 0).collect();
    spec.stop_signal = section.get("stopsignal", values::stop_signal)?;
    let timeout = seconds("stopwaitsecs", 10)?;
    spec.shutdown_timeout = match section.ini.get(section.name, "stopwaitsecs") {
        Some(_) => ShutdownTimeout::After(timeout),
        None => ShutdownTimeout::ByDefault(timeout),
    };
    spec.stops_whole_group = section.get("stopasgroup", values::switch)?.unwrap_or(false);
    section.get("killasgroup", values::switch).map(drop)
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
    Ok(LogFile {
        path,
        max_size: section.get(&format!("{key}_maxbytes"), size)?.unwrap_or(Some(DEFAULT_MAX_SIZE)),
        backups: section
            .get(&format!("{key}_backups"), clamped_count)?
            .unwrap_or(DEFAULT_BACKUPS)
            .min(MAX_BACKUPS),
    })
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
    let is_on = |key: &str| section.get(key, values::switch).map(|it| it == Some(true));
    let text = section.text_expanded_twice(&key("logfile"))?.unwrap_or("auto".into());
    let file = |text: &str| {
        log_file(section, &key("logfile"), section.path(&key("logfile"), text))
            .map(Destination::File)
    };
    let event = format!("PROCESS_LOG_{}", stream.name().to_uppercase());
    let has_events =
        is_on(&key("events_enabled"))? && shared.events.iter().any(|it| it.covers(&event));
    let (word, wants_syslog) = (values::keyword(text.as_bytes()), is_on(&key("syslog"))?);
    if wants_syslog || word == "syslog" {
        warn(&key(if wants_syslog { "syslog" } else { "logfile" }), NO_SYSLOG);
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
    spec.log_events.extend((has_events && destination.is_captured()).then_some(stream));
    spec.outputs[stream.index()] = destination;
    Ok(())
}

pub fn events(section: &Section<'_>) -> Result<Vec<EventType>, ConfigError> {
    let events = section.get("events", |it| values::list(it, EventType::parse))?;
    events.map(without_repeats).ok_or_else(|| section.error("events", "missing"))
}

/// For lists of a few possible items, which are searched at each event or exit.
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
    if spec.outputs[1] == Destination::Joined {
        return Err(
            section.error("redirect_stderr", "a listener's output is for the protocol alone")
        );
    }
    spec.events = events(section)?;
    let buffer = section.get("buffer_size", values::positive_count)?;
    spec.event_buffer = buffer.unwrap_or(events::DEFAULT_BUFFER).min(events::MAX_BUFFER);
    (spec.input, spec.outputs[0], spec.log_events) =
        (InputSource::Null, Destination::Discard, Vec::new());
    (spec.sets_exit_code, spec.is_server) = (false, true);
    if let Some(event) = spec.events.iter().find(|it| !it.is_ever_sent()) {
        warn("events", &format!("{} is never sent", event.0));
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
    let address = url.strip_prefix("tcp://").or(url.starts_with("unix:///").then_some(&url));
    let address = address
        .ok_or("not tcp://HOST:PORT or unix:///PATH")
        .and_then(|it| values::socket(it.as_bytes()));
    let address = address.map_err(|why| section.error("socket", why))?;
    if matches!(address, Listen::Unix(_)) {
        spec.listen_mode = section.get("socket_mode", values::umask)?.or(Some(0o700));
        spec.listen_owner = section.get("socket_owner", values::user)?.or(spec.user.clone());
    }
    (spec.listen, spec.input) = (vec![address], InputSource::Socket);
    Ok(())
}
