//! `--print-config`: services as lameduck's own TOML, with the keys that differ from their
//! defaults.

use crate::config::output::{Destination, LogFile};
use crate::config::{
    Check, CheckLimits, Endpoint, Graph, InputSource, Kind, Listen, Restart, ServiceId,
    ServiceSpec, ShutdownTimeout,
};
use crate::sys::streams::Stream;
use crate::types::{FilePath, Signal, User};
use std::net::SocketAddr;
use std::time::Duration;
use toml::{Table, Value};

pub fn toml(specs: &[ServiceSpec]) -> Result<String, toml::ser::Error> {
    let graph = Graph::of(specs);
    let mut services = Table::new();
    for (id, spec) in (0..).map(ServiceId).zip(specs) {
        // Replicas are printed one by one, so `after` must name each of them.
        let needs = graph.needs(id).into_iter();
        let after = needs.map(|ServiceId(index)| specs[index as usize].name.as_str());
        let mut service = Value::Table(service(spec, after.collect()));
        escape_variables(&mut service);
        services.insert(spec.name.clone(), service);
    }

    let mut document = Keys::default();
    document.add_table("service", services);
    toml::to_string(&document.table)
}

/// A table that leaves out what a reader would assume anyway.
#[derive(Default)]
struct Keys {
    table: Table,
}

impl Keys {
    fn add(&mut self, name: &str, value: impl Into<Value>) {
        self.table.insert(name.into(), value.into());
    }

    fn add_some(&mut self, name: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    fn add_changed<T: PartialEq + Into<Value>>(&mut self, name: &str, value: T, default: T) {
        if value != default {
            self.add(name, value);
        }
    }

    fn add_list(&mut self, name: &str, items: impl IntoIterator<Item = impl Into<Value>>) {
        let items: Vec<Value> = items.into_iter().map(Into::into).collect();
        if !items.is_empty() {
            self.add(name, items);
        }
    }

    fn add_table(&mut self, name: &str, table: Table) {
        if !table.is_empty() {
            self.add(name, table);
        }
    }
}

fn service(spec: &ServiceSpec, after: Vec<&str>) -> Table {
    // Every field is named, so that a new one cannot be forgotten here.
    #[rustfmt::skip]
    let ServiceSpec {
        name: _, replica: _, wait_all: _, after: _, env: _, argv, phase, kind, schedule, timezone,
        is_essential, sets_exit_code, autostart, restart, max_restarts, max_failures, restart_policy,
        expected_exits, keeps_leftovers, ready_check, live_check, check_limits, listen, listen_mode,
        listen_owner, start_timeout, drain, stop_signal, stops_whole_group, shutdown_timeout,
        ok_exits, is_server, env_files, user, keeps_home, has_identity_variables, umask, input,
        outputs, has_separate_streams, workdir, events, event_buffer, prints_results, log_events,
    } = spec;
    let mut default = ServiceSpec::named(String::new());
    if *kind != Kind::Daemon {
        default.make(*kind);
    }
    let mut keys = Keys::default();

    keys.add_list("command", argv.iter().map(|word| word.to_string_lossy().into_owned()));
    keys.add_some("workdir", workdir.as_ref().map(path));
    keys.add_some("user", user.as_ref().map(user_and_group));
    keys.add_changed("keep-home", *keeps_home, default.keeps_home);
    keys.add_some("umask", umask.map(octal));
    keys.add_table("env", variables(spec));
    keys.add_list("env-file", env_files.iter().map(path));
    keys.add_changed("supervisor-env", *has_identity_variables, default.has_identity_variables);
    keys.add_changed("separate-streams", *has_separate_streams, *has_identity_variables);

    if *phase != default.phase {
        keys.add_some("phase", phase.number());
    }
    keys.add_list("after", after);
    keys.add_changed("once", *kind == Kind::Step, false);
    keys.add_some("schedule", schedule.as_ref().map(ToString::to_string));
    keys.add_some("timezone", timezone.as_deref());
    keys.add_changed("autostart", *autostart, default.autostart);
    keys.add_changed("essential", *is_essential, default.is_essential);
    keys.add_changed("sets-exit-code", *sets_exit_code, default.sets_exit_code);
    keys.add_changed("server", *is_server, default.is_server);

    keys.add_changed("restart", restart_word(*restart), restart_word(default.restart));
    keys.add_some("max-restarts", *max_restarts);
    keys.add_some("max-failures", *max_failures);
    keys.add_list("ok-exit", ok_exits.iter().copied());
    keys.add_some("expected-exit", expected_exits.clone());
    keys.add_some("min-uptime", restart_policy.min_uptime().map(duration));
    keys.add_changed("start-retries", restart_policy.retries(), default.restart_policy.retries());
    keys.add_changed("start-timeout", limit(*start_timeout), limit(default.start_timeout));
    keys.add_changed("keep-leftovers", *keeps_leftovers, default.keeps_leftovers);

    let [ready_limits, live_limits] = *check_limits;
    keys.add_some("ready-check", ready_check.as_ref().map(|ready| check(ready, ready_limits)));
    keys.add_some("live-check", live_check.as_ref().map(|live| check(live, live_limits)));
    keys.add_list("listen", listen.iter().map(socket));
    keys.add_some("listen-mode", listen_mode.map(octal));
    keys.add_some("listen-owner", listen_owner.as_ref().map(user_and_group));

    if let Some(timeout) = drain {
        keys.add("drain", true);
        if timeout.is_given {
            keys.add("drain-timeout", duration(timeout.value));
        }
    }
    keys.add_some("stop-signal", stop_signal.map(signal));
    keys.add_changed("whole-group", *stops_whole_group, default.stops_whole_group);
    keys.add_some("shutdown-timeout", own_timeout(*shutdown_timeout));

    let [output, errors] = outputs;
    let [default_output, _] = &default.outputs;
    keys.add_changed("input", input_word(*input), input_word(default.input));
    keys.add_changed("output", destination(output), destination(default_output));
    if *errors != default_errors(output) {
        keys.add("errors", destination(errors));
    }

    keys.add_list("log-events", log_events.iter().map(|stream| stream.name()));
    keys.add_list("events", events.iter().map(|event| event.name()));
    keys.add_changed("event-buffer", *event_buffer, default.event_buffer);
    keys.add_changed("print-results", *prints_results, default.prints_results);
    keys.table
}

/// A replica is printed as a service by itself, so its number becomes an ordinary variable.
fn variables(spec: &ServiceSpec) -> Table {
    let mut variables = Table::new();
    for (name, value) in &spec.env {
        variables.insert(name.clone(), value.to_string_lossy().into_owned().into());
    }
    if let Some(number) = spec.replica {
        variables.entry("REPLICA").or_insert(number.to_string().into());
    }
    variables
}

/// The values are filled in already, so a `${{` in one must not be read as a variable again.
fn escape_variables(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace("${{", "$${{"),
        Value::Array(items) => {
            for item in items {
                escape_variables(item);
            }
        }
        Value::Table(table) => {
            for (_, item) in table {
                escape_variables(item);
            }
        }
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) | Value::Datetime(_) => {}
    }
}

fn restart_word(restart: Restart) -> &'static str {
    match restart {
        Restart::Never => "never",
        Restart::OnFailure => "on-failure",
        Restart::Always => "always",
    }
}

fn input_word(input: InputSource) -> &'static str {
    match input {
        InputSource::Null => "null",
        InputSource::Open => "open",
        InputSource::Socket => "socket",
    }
}

fn octal(mode: u32) -> String {
    format!("{mode:03o}")
}

fn signal(signal: Signal) -> String {
    signal.to_string().replace("signal ", "")
}

fn duration(time: Duration) -> String {
    humantime::format_duration(time).to_string()
}

fn limit(time: Option<Duration>) -> String {
    time.map_or("none".into(), duration)
}

fn own_timeout(timeout: ShutdownTimeout) -> Option<String> {
    match timeout {
        ShutdownTimeout::After(time) | ShutdownTimeout::ByDefault(time) => Some(duration(time)),
        ShutdownTimeout::Never => Some("none".into()),
        ShutdownTimeout::Shared => None,
    }
}

fn path(file: &FilePath) -> String {
    file.path.to_string_lossy().into()
}

fn user_and_group(user: &User) -> String {
    match &user.group {
        Some(group) => format!("{}:{group}", user.name),
        None => user.name.clone(),
    }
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
            let words = shlex::bytes::try_join(argv.iter().map(|word| word.as_encoded_bytes()));
            format!("exec:{}", String::from_utf8_lossy(&words.unwrap_or_default()))
        }
        Check::Notify => "notify".into(),
    };
    if limits == CheckLimits::default() {
        return text.into();
    }

    let mut keys = Keys::default();
    keys.add("check", text);
    keys.add_some("interval", limits.interval.map(duration));
    keys.add_some("timeout", limits.timeout.map(duration));
    keys.add_some("failures", limits.failures);
    keys.table.into()
}

fn default_errors(output: &Destination) -> Destination {
    if matches!(output, Destination::Prefixed(_)) {
        Destination::Prefixed(Stream::Error)
    } else {
        Destination::Plain(Stream::Error)
    }
}

fn destination(destination: &Destination) -> Value {
    match destination {
        Destination::Plain(stream) => stream.name().into(),
        Destination::Prefixed(_) => "prefixed".into(),
        Destination::Discard => "discard".into(),
        Destination::Joined => "joined".into(),
        Destination::File(file) => log_file(file).into(),
    }
}

fn log_file(file: &LogFile) -> Table {
    let mut keys = Keys::default();
    keys.add("file", path(&file.path));
    let max_size = file.max_size.unwrap_or(0);
    match i64::try_from(max_size) {
        Ok(number) => keys.add("max-size", number),
        // TOML has no integer this large, but a size may be a string.
        Err(_) => keys.add("max-size", max_size.to_string()),
    }
    keys.add("backups", file.backups);
    keys.table
}
