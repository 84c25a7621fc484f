//! The keys of a service: how each sets the spec, and which make no sense together.

use super::error::ValueError;
use super::output::Destination;
use super::schedule::{self, Schedule};
use super::value::Input;
use super::{
    CheckKind, DEFAULT_DRAIN_TIMEOUT, Kind, Phase, Restart, ServiceSpec, TimeLimit, values,
};
use crate::sys::streams::Stream;

pub struct Key {
    pub name: &'static str,
    /// A good value, for error messages.
    pub example: &'static str,
    pub set: fn(&mut ServiceSpec, Input<'_>) -> Result<(), ValueError>,
}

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
    key!("phase", "-10", |spec, it| spec.phase = Phase::Numbered(it.scalar(values::integer)?)),
    key!("after", r#"["db"]"#, |spec, it| spec.after = it.list(|it| it.string(values::name))?),
    key!("once", "true", |spec, it| if it.switch()? { spec.make(Kind::Step) }),
    key!("timezone", r#""Europe/Berlin""#, |spec, it| {
        spec.timezone = Some(it.string(values::name)?);
        spec.timezone.as_deref().map(schedule::time_zone).transpose()?
    }),
    key!("schedule", r#""30 3 * * *""#, |spec, it| {
        spec.schedule = Some(Schedule::parse(&it.text()?, spec.timezone.as_deref())?);
        spec.make(Kind::Scheduled)
    }),
    key!("essential", "false", |spec, it| spec.is_essential = it.switch()?),
    key!("autostart", "false", |spec, it| spec.autostart = it.switch()?),
    key!("restart", r#""on-failure""#, |spec, it| spec.restart = it.string(values::restart)?),
    key!("max-restarts", "5", |spec, it| spec.max_restarts = Some(it.scalar(values::count)?)),
    key!("max-failures", "5", |spec, it| spec.max_failures = Some(it.scalar(values::positive_count)?)),
    key!("ok-exit", "[3]", |spec, it| spec.ok_exits = it.list(|it| it.scalar(values::exit_code))?),
    key!("ready-check", r#""tcp:6380""#, |spec, it| spec.set_check(CheckKind::Ready, it.check(values::check)?)),
    key!("live-check", r#""http://localhost:8000/health""#,
        |spec, it| spec.set_check(CheckKind::Live, it.check(values::active_check)?)),
    key!("start-timeout", r#""60s""#, |spec, it| spec.start_timeout = it.scalar(values::start_timeout)?),
    key!("listen", r#""127.0.0.1:8000""#, |spec, it| spec.listen = it.list(|it| it.scalar(values::socket))?),
    key!("drain", "true", |spec, it| spec.drain = it.switch()?.then_some(DEFAULT_DRAIN_TIMEOUT)),
    key!("drain-timeout", r#""10s""#,
        |spec, it| spec.drain = spec.drain.and(Some(TimeLimit::given(it.scalar(values::duration)?)))),
    key!("stop-signal", r#""QUIT""#, |spec, it| spec.stop_signal = Some(it.scalar(values::stop_signal)?)),
    key!("shutdown-timeout", r#""5s""#, |spec, it| spec.shutdown_timeout = it.scalar(values::shutdown_timeout)?),
    key!("user", r#""www-data""#, |spec, it| spec.user = Some(it.scalar(values::user)?)),
    key!("umask", r#""027""#, |spec, it| spec.umask = Some(it.umask()?)),
    key!("output", r#""prefixed""#, |spec, it| spec.outputs = match Destination::parse(it, Stream::Output)? {
        Destination::Prefixed(_) => Stream::BOTH.map(Destination::Prefixed),
        output => [output, Destination::Plain(Stream::Error)],
    }),
    key!("errors", r#""joined""#, |spec, it| spec.outputs[1] = Destination::parse(it, Stream::Error)?),
    key!("env", r#"{ PORT = "8080" }"#, |spec, it| spec.env.extend(it.variables()?)),
    key!("env-file", r#""/run/app.env""#, |spec, it| spec.env_files = it.list(Input::path)?),
    key!("workdir", r#""/srv/app""#, |spec, it| spec.workdir = Some(it.path()?)),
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
        "drain-timeout" if !is_given("drain") => "it has no drain; add drain = true",
        _ => return None,
    })
}
