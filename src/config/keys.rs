//! The keys of a service: how each sets the spec, and which make no sense together.

use super::error::ValueError;
use super::events::{EventType, MAX_BUFFER};
use super::output::Destination;
use super::schedule::Schedule;
use super::value::Input;
use super::zone::Zone;
use super::{
    CheckKind, DEFAULT_DRAIN_TIMEOUT, InputSource, Kind, Phase, Restart, ServiceSpec, TimeLimit,
    values,
};
use crate::sys::streams::Stream;

pub struct Key {
    pub name: &'static str,
    /// A good value, for error messages.
    pub example: &'static str,
    pub set: fn(&mut ServiceSpec, Input<'_>) -> Result<(), ValueError>,
    /// Whether two services have other values for it.
    pub differs: fn(&ServiceSpec, &ServiceSpec) -> bool,
}

/// A row of [`KEYS`]: the name, an example, where a service has its value, and how that is set.
macro_rules! key {
    ($name:literal, $example:literal, $value:expr, |$spec:ident, $input:ident| $body:expr) => {
        Key {
            name: $name,
            example: $example,
            set: |$spec, $input| {
                $body;
                Ok(())
            },
            differs: |old, new| {
                // Binding the name again lets the one expression read either service.
                let $spec = old;
                let old_value = &$value;
                let $spec = new;
                *old_value != $value
            },
        }
    };
}

/// Keys are applied in this order, so a row may build on those above it.
#[rustfmt::skip]
pub const KEYS: &[Key] = &[
    key!("command", r#""redis-server --port 6380""#, spec.argv, |spec, it| spec.argv = it.argv()?),
    key!("phase", "-10", spec.phase, |spec, it| spec.phase = Phase::Numbered(it.scalar(values::integer)?)),
    key!("after", r#"["db"]"#, spec.after, |spec, it| spec.after = it.list(|it| it.string(values::name))?),
    key!("once", "true", spec.is_step(), |spec, it| if it.switch()? { spec.make(Kind::Step) }),
    key!("timezone", r#""Europe/Berlin""#, spec.timezone, |spec, it| {
        spec.timezone = Some(it.string(values::name)?);
        spec.timezone.as_deref().map(Zone::named).transpose()?
    }),
    key!("schedule", r#""30 3 * * *""#, spec.schedule, |spec, it| {
        spec.schedule = Some(Schedule::parse(&it.text()?, spec.timezone.as_deref())?);
        spec.make(Kind::Scheduled)
    }),
    key!("essential", "false", spec.is_essential, |spec, it| spec.is_essential = it.switch()?),
    key!("sets-exit-code", "true", spec.sets_exit_code, |spec, it| spec.sets_exit_code = it.switch()?),
    key!("server", "false", spec.is_server, |spec, it| spec.is_server = it.switch()?),
    key!("autostart", "false", spec.autostart, |spec, it| spec.autostart = it.switch()?),
    key!("restart", r#""on-failure""#, spec.restart, |spec, it| spec.restart = it.string(values::restart)?),
    key!("max-restarts", "5", spec.max_restarts, |spec, it| spec.max_restarts = Some(it.scalar(values::count)?)),
    key!("max-failures", "5", spec.max_failures, |spec, it| spec.max_failures = Some(it.scalar(values::positive_count)?)),
    key!("ok-exit", "[3]", spec.ok_exits, |spec, it| spec.ok_exits = it.list(|it| it.scalar(values::exit_code))?),
    key!("expected-exit", "[0, 2]", spec.expected_exits, |spec, it| spec.expected_exits = Some(it.list(|it| it.scalar(values::exit_code))?)),
    key!("min-uptime", r#""1s""#, spec.min_uptime, |spec, it| spec.min_uptime = Some(it.scalar(values::duration)?)),
    key!("start-retries", "3", spec.start_retries, |spec, it| spec.start_retries = it.scalar(values::count)?),
    key!("keep-leftovers", "true", spec.keeps_leftovers, |spec, it| spec.keeps_leftovers = it.switch()?),
    key!("ready-check", r#""tcp:6380""#, spec.check_with_limits(CheckKind::Ready), |spec, it| spec.set_check(CheckKind::Ready, it.check(values::check)?)),
    key!("live-check", r#""http://localhost:8000/health""#, spec.check_with_limits(CheckKind::Live),
        |spec, it| spec.set_check(CheckKind::Live, it.check(values::active_check)?)),
    key!("start-timeout", r#""60s""#, spec.start_timeout, |spec, it| spec.start_timeout = it.scalar(values::start_timeout)?),
    key!("listen", r#""127.0.0.1:8000""#, spec.listen, |spec, it| spec.listen = it.list(|it| it.scalar(values::socket))?),
    key!("listen-mode", r#""660""#, spec.listen_mode, |spec, it| spec.listen_mode = Some(it.umask()?)),
    key!("listen-owner", r#""www-data""#, spec.listen_owner, |spec, it| spec.listen_owner = Some(it.scalar(values::user)?)),
    key!("drain", "true", spec.drain.is_some(), |spec, it| spec.drain = it.switch()?.then_some(DEFAULT_DRAIN_TIMEOUT)),
    key!("drain-timeout", r#""10s""#, spec.drain.filter(|limit| limit.is_given),
        |spec, it| spec.drain = spec.drain.and(Some(TimeLimit::given(it.scalar(values::duration)?)))),
    key!("stop-signal", r#""QUIT""#, spec.stop_signal, |spec, it| spec.stop_signal = Some(it.scalar(values::stop_signal)?)),
    key!("whole-group", "true", spec.stops_whole_group, |spec, it| spec.stops_whole_group = it.switch()?),
    key!("shutdown-timeout", r#""5s""#, spec.shutdown_timeout, |spec, it| spec.shutdown_timeout = it.scalar(values::shutdown_timeout)?),
    key!("user", r#""www-data""#, spec.user, |spec, it| spec.user = Some(it.scalar(values::user)?)),
    key!("keep-home", "true", spec.keeps_home, |spec, it| spec.keeps_home = it.switch()?),
    key!("supervisor-env", "true", spec.has_supervisor_env, |spec, it| spec.has_supervisor_env = it.switch()?),
    key!("input", r#""open""#, spec.input, |spec, it| spec.input = it.string(values::input)?),
    key!("umask", r#""027""#, spec.umask, |spec, it| spec.umask = Some(it.umask()?)),
    key!("output", r#""prefixed""#, spec.outputs[0], |spec, it| spec.outputs = match Destination::parse(it, Stream::Output)? {
        Destination::Prefixed(_) => Stream::BOTH.map(Destination::Prefixed),
        output => [output, Destination::Plain(Stream::Error)],
    }),
    key!("errors", r#""joined""#, spec.outputs[1], |spec, it| spec.outputs[1] = Destination::parse(it, Stream::Error)?),
    key!("log-events", r#"["stdout"]"#, spec.log_events, |spec, it| spec.log_events = it.list(|it| it.string(values::stream))?),
    key!("events", r#"["PROCESS_STATE"]"#, spec.events, |spec, it| spec.events = it.list(|it| it.string(EventType::parse))?),
    key!("event-buffer", "10", spec.event_buffer, |spec, it| spec.event_buffer = it.scalar(values::positive_count)?.min(MAX_BUFFER)),
    key!("env", r#"{ PORT = "8080" }"#, spec.env, |spec, it| spec.env.extend(it.variables()?)),
    key!("env-file", r#""/run/app.env""#, spec.env_files, |spec, it| spec.env_files = it.list(Input::path)?),
    key!("workdir", r#""/srv/app""#, spec.workdir, |spec, it| spec.workdir = Some(it.path()?)),
];

/// Why `key` makes no sense beside the other keys of `spec`.
pub fn conflict(
    spec: &ServiceSpec,
    key: &str,
    is_given: impl Fn(&str) -> bool,
) -> Option<&'static str> {
    let is_scheduled = spec.kind == Kind::Scheduled;
    Some(match key {
        "once" | "ready-check" | "live-check" | "restart" | "listen" | "drain" if is_scheduled => {
            "it has a schedule, so it only runs to its end each time"
        }
        "essential" if is_scheduled && spec.is_essential => {
            "a scheduled run's failure ends nothing"
        }
        "timezone" if !is_scheduled => "it has no schedule",
        "ready-check" if spec.is_step() => "a `once` step is ready when it exits 0",
        "live-check" if spec.is_step() => "a `once` step is bounded by its start-timeout",
        "restart" if spec.is_step() && spec.restart == Restart::Always => {
            "a `once` step would never finish; try \"on-failure\""
        }
        "max-restarts" | "max-failures" if spec.restart == Restart::Never => {
            "it is never restarted; add restart = \"on-failure\""
        }
        "min-uptime" | "server" if spec.kind != Kind::Daemon => "it only runs to its end",
        "start-retries" if !is_given("min-uptime") => "no exit is a failed start; add min-uptime",
        "listen-mode" | "listen-owner" if spec.listen.is_empty() => "it has no socket; add listen",
        "input" if spec.input == InputSource::Socket && spec.listen.len() != 1 => {
            "it needs one socket in listen"
        }
        "input" if spec.is_listener() => "a listener reads its events there",
        "event-buffer" if !spec.is_listener() => "it is no listener; add events",
        "log-events"
            if !spec.log_events.iter().all(|it| spec.outputs[it.index()].is_captured()) =>
        {
            "only a stream that is prefixed or goes to a file can be passed on"
        }
        "drain-timeout" if !is_given("drain") => "it has no drain; add drain = true",
        _ => return None,
    })
}
