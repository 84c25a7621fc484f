//! `--print-config`: services as lameduck's own TOML, with the keys that differ from their defaults.

use super::json_line;
use crate::config::output::Destination;
use crate::config::{
    Check, CheckLimits, Endpoint, Graph, InputSource, Kind, Listen, Restart, ServiceId,
    ServiceSpec, ShutdownTimeout,
};
use crate::sys::streams::Stream;
use crate::types::{FilePath, User};
use serde_json::{Map, Value, json};
use std::net::SocketAddr;
use std::time::Duration;

pub fn toml(specs: &[ServiceSpec]) -> String {
    let graph = Graph::of(specs);
    let table = |(id, spec): (ServiceId, &ServiceSpec)| {
        let after =
            graph.needs(id).into_iter().map(|it| specs[it.0 as usize].name.clone()).collect();
        let (mut spec, mut plain) =
            (ServiceSpec { after, ..spec.clone() }, ServiceSpec::named(String::new()));
        if let Some(number) = spec.replica.filter(|_| !spec.env.iter().any(|it| it.0 == "REPLICA"))
        {
            spec.env.push(("REPLICA".into(), number.to_string().into()));
        }
        plain.has_separate_streams = spec.has_identity_variables;
        if spec.kind != Kind::Daemon {
            plain.make(spec.kind);
        }
        let (mut text, defaults) = (format!("[service.{}]\n", key(&spec.name)), keys(&plain));
        for (name, it) in keys(&spec)
            .into_iter()
            .filter(|(name, it)| Some(it) != defaults.get(name) || (name == "once" && it == true))
        {
            text += &format!("{name} = {}\n", value(&it));
        }
        text
    };
    Vec::from_iter((0..).map(ServiceId).zip(specs).map(table)).join("\n")
}

fn keys(spec: &ServiceSpec) -> Map<String, Value> {
    // Every field is named, so that a new one cannot be forgotten here.
    #[rustfmt::skip]
    let ServiceSpec {
        name: _, replica: _, wait_all: _, argv, phase, after, kind, schedule, timezone, is_essential,
        sets_exit_code, autostart, restart, max_restarts, max_failures, restart_policy,
        expected_exits, keeps_leftovers, ready_check, live_check, check_limits, listen, listen_mode,
        listen_owner, start_timeout, drain, stop_signal, stops_whole_group, shutdown_timeout,
        ok_exits, is_server, env, env_files, user, keeps_home, has_identity_variables, umask, input,
        outputs, has_separate_streams, workdir, events, event_buffer, prints_results, log_events,
    } = spec;
    let octal = |mode: &Option<u32>| mode.map(|it| format!("{it:03o}"));
    let usual_errors = match outputs[0] {
        Destination::Prefixed(_) => Destination::Prefixed(Stream::Error),
        _ => Destination::Plain(Stream::Error),
    };
    let all = [
        ("command", json!(Vec::from_iter(argv.iter().map(|it| it.to_string_lossy())))),
        ("workdir", json!(workdir.as_ref().map(path))),
        ("user", json!(user.as_ref().map(user_and_group))),
        ("keep-home", json!(keeps_home)),
        ("umask", json!(octal(umask))),
        ("env", Value::from_iter(env.iter().map(|it| (it.0.clone(), it.1.to_string_lossy())))),
        ("env-file", Value::from_iter(env_files.iter().map(path))),
        ("supervisor-env", json!(has_identity_variables)),
        ("separate-streams", json!(has_separate_streams)),
        ("phase", json!(phase.number())),
        ("after", json!(after)),
        ("once", json!(*kind == Kind::Step)),
        ("schedule", json!(schedule.as_ref().map(ToString::to_string))),
        ("timezone", json!(timezone)),
        ("autostart", json!(autostart)),
        ("essential", json!(is_essential)),
        ("sets-exit-code", json!(sets_exit_code)),
        ("server", json!(is_server)),
        (
            "restart",
            json!(match restart {
                Restart::Never => "never",
                Restart::OnFailure => "on-failure",
                Restart::Always => "always",
            }),
        ),
        ("max-restarts", json!(max_restarts)),
        ("max-failures", json!(max_failures)),
        ("ok-exit", json!(ok_exits)),
        ("expected-exit", json!(expected_exits)),
        ("min-uptime", json!(restart_policy.min_uptime().map(duration))),
        ("start-retries", json!(restart_policy.retries())),
        ("start-timeout", json!(start_timeout.map_or("none".into(), duration))),
        ("keep-leftovers", json!(keeps_leftovers)),
        ("ready-check", json!(ready_check.as_ref().map(|it| check(it, check_limits[0])))),
        ("live-check", json!(live_check.as_ref().map(|it| check(it, check_limits[1])))),
        ("listen", Value::from_iter(listen.iter().map(socket))),
        ("listen-mode", json!(octal(listen_mode))),
        ("listen-owner", json!(listen_owner.as_ref().map(user_and_group))),
        ("drain", json!(drain.is_some())),
        ("drain-timeout", json!(drain.filter(|it| it.is_given).map(|it| duration(it.value)))),
        ("stop-signal", json!(stop_signal.map(|it| it.to_string().replace("signal ", "")))),
        ("whole-group", json!(stops_whole_group)),
        (
            "shutdown-timeout",
            match shutdown_timeout {
                ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout) => {
                    json!(duration(*timeout))
                }
                ShutdownTimeout::Never => json!("none"),
                ShutdownTimeout::Shared => Value::Null,
            },
        ),
        (
            "input",
            json!(match input {
                InputSource::Null => "null",
                InputSource::Open => "open",
                InputSource::Socket => "socket",
            }),
        ),
        ("output", destination(&outputs[0])),
        ("errors", json!((outputs[1] != usual_errors).then(|| destination(&outputs[1])))),
        ("log-events", Value::from_iter(log_events.iter().map(|it| it.name()))),
        ("events", Value::from_iter(events.iter().map(|it| it.0))),
        ("event-buffer", json!(event_buffer)),
        ("print-results", json!(prints_results)),
    ];
    all.into_iter().map(|it| (it.0.into(), it.1)).collect()
}

fn duration(time: Duration) -> String {
    humantime::format_duration(time).to_string()
}

fn path(file: &FilePath) -> String {
    file.path.to_string_lossy().into()
}

fn user_and_group(user: &User) -> String {
    user.group.as_ref().map_or(user.name.clone(), |group| format!("{}:{group}", user.name))
}

fn address(addresses: &[SocketAddr]) -> String {
    match addresses {
        [first, _, ..] if first.ip().is_loopback() => format!("localhost:{}", first.port()),
        [first, _, ..] => format!(":{}", first.port()),
        _ => addresses.iter().map(ToString::to_string).collect(),
    }
}

fn socket(socket: &Listen) -> String {
    match socket {
        Listen::Tcp(addresses) => address(addresses),
        Listen::Unix(path) => format!("unix:{}", path.display()),
    }
}

fn check(check: &Check, limits: CheckLimits) -> Value {
    let text = match check {
        Check::Tcp(Endpoint::Addresses(addresses)) => format!("tcp:{}", address(addresses)),
        Check::Tcp(Endpoint::Name(host, port)) => format!("tcp:{host}:{port}"),
        Check::Http { host, path, .. } => format!("http://{host}{path}"),
        Check::Unix(path) => format!("unix:{}", path.display()),
        Check::Exec(argv) => {
            let words = shlex::bytes::try_join(argv.iter().map(|it| it.as_encoded_bytes()));
            format!("exec:{}", String::from_utf8_lossy(&words.unwrap_or_default()))
        }
        Check::Notify => "notify".into(),
    };
    if limits == CheckLimits::default() {
        return text.into();
    }
    let (interval, timeout) = (limits.interval.map(duration), limits.timeout.map(duration));
    json!({ "check": text, "interval": interval, "timeout": timeout, "failures": limits.failures })
}

fn destination(destination: &Destination) -> Value {
    match destination {
        Destination::Plain(stream) => stream.name().into(),
        Destination::Prefixed(_) => "prefixed".into(),
        Destination::Discard => "discard".into(),
        Destination::Joined => "joined".into(),
        Destination::File(it) => {
            json!({ "file": path(&it.path), "max-size": it.max_size.unwrap_or(0), "backups": it.backups })
        }
    }
}

fn key(name: &str) -> String {
    let is_bare = name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    if is_bare { name.into() } else { json_line(&name) }
}

/// JSON's strings, numbers and booleans are also TOML's.
fn value(it: &Value) -> String {
    match it {
        Value::String(text) => json_line(&text.replace("${{", "$${{")),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(value)).join(", ")),
        Value::Object(table) => {
            let entries = table
                .iter()
                .filter(|it| !it.1.is_null())
                .map(|it| format!("{} = {}", key(it.0), value(it.1)));
            format!("{{ {} }}", Vec::from_iter(entries).join(", "))
        }
        other => other.to_string(),
    }
}
