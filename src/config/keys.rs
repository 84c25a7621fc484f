//! The keys of a service: what each means, how it sets the spec, and which make no sense together.

use super::check::CheckKind;
use super::error::ValueError;
use super::events::{self, EventType, MAX_BUFFER};
use super::key_docs::{KeyDoc, Shape::*, Topic};
use super::output::Destination;
use super::policy::{DEFAULT_DRAIN_TIMEOUT, InputSource, Restart, RestartPolicy, TimeLimit};
use super::schedule::Schedule;
use super::service::{Kind, Phase, ServiceSpec};
use super::value::Input;
use super::zone::Zone;
use super::{spelling, values};
use crate::sys::streams::Stream;

pub struct Key {
    pub name: &'static str,
    /// A good value, for error messages.
    pub example: &'static str,
    pub set: fn(&mut ServiceSpec, Input<'_>) -> Result<(), ValueError>,
    /// Whether two services have other values for it.
    pub differs: fn(&ServiceSpec, &ServiceSpec) -> bool,
}

/// A key that sets nothing in a spec, but tells the TOML reader how many specs to make.
pub struct ReaderKey {
    pub name: &'static str,
    pub example: &'static str,
}

/// Makes [`KEYS`] and [`DOCS`] from one table. The two are apart so that the binary holds no `DOCS`.
///
/// A row has the name, an example, the topic, the shape, the default and the meaning. A row of
/// `KEYS` goes on with where a service has its value, and how that is set.
macro_rules! keys {
    (
        [$($constant:ident = $reader_name:literal, $reader_example:literal, $reader_topic:ident,
            $reader_shape:expr, default: $reader_default:literal, $reader_meaning:literal;)*]
        [$($name:literal, $example:literal, $topic:ident, $shape:expr, default: $default:literal,
            $meaning:literal, $value:expr, |$spec:ident, $input:ident| $body:expr;)*]
    ) => {
        $(pub const $constant: ReaderKey = ReaderKey { name: $reader_name, example: $reader_example };)*

        /// Keys are applied in this order, so a row may build on those above it.
        pub const KEYS: &[Key] = &[$(Key {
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
        }),*];

        /// tests/generated_files.rs makes the manual's tables, the man page and the schema from these.
        pub const DOCS: &[KeyDoc] = &[
            $(KeyDoc {
                name: $reader_name,
                example: $reader_example,
                topic: Topic::$reader_topic,
                shape: $reader_shape,
                default: $reader_default,
                meaning: $reader_meaning,
            },)*
            $(KeyDoc {
                name: $name,
                example: $example,
                topic: Topic::$topic,
                shape: $shape,
                default: $default,
                meaning: $meaning,
            },)*
        ];
    };
}

keys! {[
    ENABLED = "enabled", r#""${{RUN_WORKER:-false}}""#, Start, Switch,
    default: "`true`",
    "If false, the service is left out, and its other values are not read.";

    REPLICAS = "replicas", "2", Start, Count { least: 0 },
    default: "none",
    "Runs this many copies, which may be 0, named `NAME.0`, `NAME.1` and so on. Each has its number in `REPLICA`.";
] [
    "command", r#""redis-server --port 6380""#, Program, Command,
    default: "required",
    r#"Words, split as a shell would but run without one, or an array. `{ split = "${{NAME}}" }` takes all the words from one variable."#,
    spec.argv, |spec, input| spec.argv = input.argv()?;

    "user", r#""www-data""#, Program, User,
    default: "`--user`",
    "The [user](environment.md#users), as `USER[:GROUP]`, for it and its `exec:` checks. Those also get its folder, umask and variables.",
    spec.user, |spec, input| spec.user = Some(input.scalar(values::user)?);

    "keep-home", "true", Policies, Switch,
    default: "`false`",
    "If true, `user` leaves `HOME` alone.",
    spec.keeps_home, |spec, input| spec.keeps_home = input.switch()?;

    "workdir", r#""/srv/app""#, Program, Text,
    default: "lameduck's starting folder",
    "The folder that it runs in.",
    spec.workdir, |spec, input| spec.workdir = Some(input.path()?);

    "umask", r#""027""#, Program, Mode,
    default: "lameduck's",
    "Its umask, in octal.",
    spec.umask, |spec, input| spec.umask = Some(input.umask()?);

    "env", r#"{ PORT = "8080" }"#, Program, Variables,
    default: "none",
    "A table of variables to add.",
    spec.env, |spec, input| spec.env.extend(input.variables()?);

    "env-file", r#""/run/app.env""#, Program, List(&Text),
    default: "none",
    "One [file of variables](#env-files), or an array. Each start reads them anew.",
    spec.env_files, |spec, input| spec.env_files = input.list(Input::path)?;

    "supervisor-env", "true", Policies, Switch,
    default: "`false`",
    "If true, it gets `SUPERVISOR_ENABLED`, `SUPERVISOR_GROUP_NAME`, `SUPERVISOR_PROCESS_NAME` and, where there is a server, `SUPERVISOR_SERVER_URL`.",
    spec.has_identity_variables, |spec, input| {
        spec.has_identity_variables = input.switch()?;
        spec.has_separate_streams = spec.has_identity_variables
    };

    "separate-streams", "true", Policies, Switch,
    default: "as `supervisor-env`",
    "If true, its two prefixed streams can be told apart, and may lose their order.",
    spec.has_separate_streams, |spec, input| spec.has_separate_streams = input.switch()?;

    "listen", r#""127.0.0.1:8000""#, Program, List(&Socket),
    default: "none",
    r#"One [socket to pass](#kept-sockets) as systemd does, `"[IP]:PORT"` or a path, or an array. It stays open during a restart, and replicas share it."#,
    spec.listen, |spec, input| spec.listen = input.list(|item| item.scalar(values::socket))?;

    "listen-mode", r#""660""#, Program, Mode,
    default: r#"`"666"`"#,
    "The mode of the paths in `listen`.",
    spec.listen_mode, |spec, input| spec.listen_mode = Some(input.umask()?);

    "listen-owner", r#""www-data""#, Program, User,
    default: "lameduck's user",
    "The owner of the paths in `listen`.",
    spec.listen_owner, |spec, input| spec.listen_owner = Some(input.scalar(values::user)?);

    "input", r#""open""#, Policies, Word(&["null", "open", "socket"]),
    default: r#"`"null"`"#,
    r#"Its standard input: `"null"`, an `"open"` pipe that never ends, or its one `"socket"`, as for FastCGI."#,
    spec.input, |spec, input| spec.input = input.string(values::input)?;

    "output", r#""prefixed""#, Program, Outlet(Stream::Output),
    default: r#"`"plain"`"#,
    r#"[Where](#output) its standard output goes: `"plain"`, `"prefixed"`, `"stdout"`, `"stderr"`, `"discard"`, or a log file."#,
    spec.outputs[0], |spec, input| spec.outputs = match Destination::parse(input, Stream::Output)? {
        Destination::Prefixed(_) => Stream::BOTH.map(Destination::Prefixed),
        output => [output, Destination::Plain(Stream::Error)],
    };

    "errors", r#""joined""#, Program, Outlet(Stream::Error),
    default: r#"`"plain"`, or `"prefixed"` if `output` is"#,
    r#"The same for its standard error, or `"joined"`. If `[defaults]` has a prefixed `output`, errors keep the prefix when the service's own is a file or `"discard"`."#,
    spec.outputs[1], |spec, input| spec.outputs[1] = Destination::parse(input, Stream::Error)?;

    "after", r#"["db"]"#, Start, List(&Text),
    default: "none",
    "One service's name, or an array. It starts once those are ready or done, and stops before them.",
    spec.after, |spec, input| spec.after = input.list(|item| item.string(values::name))?;

    "phase", "-10", Start, Integer,
    default: "`0`",
    "A whole number. It comes after all of the lower phases, and the command after every phase.",
    spec.phase, |spec, input| spec.phase = Phase::Numbered(input.scalar(values::integer)?);

    "once", "true", Start, Switch,
    default: "`false`",
    "If true, it is a step, which is done when it exits 0.",
    spec.is_step(), |spec, input| if input.switch()? { spec.make(Kind::Step) };

    "timezone", r#""Europe/Berlin""#, Start, Text,
    default: "`TZ`, or else `/etc/localtime`",
    r#"The zone of its `schedule`, such as `"Europe/Berlin"`."#,
    spec.timezone, |spec, input| {
        let name = input.string(values::name)?;
        Zone::named(&name)?;
        spec.timezone = Some(name)
    };

    "schedule", r#""30 3 * * *""#, Start, Text,
    default: "none",
    "It runs [at set times](#schedules): a cron expression, a word such as `@daily`, or `@every DURATION`.",
    spec.schedule, |spec, input| {
        spec.schedule = Some(Schedule::parse(&input.text()?, spec.timezone.as_deref())?);
        spec.make(Kind::Scheduled)
    };

    "autostart", "false", Start, Switch,
    default: "`true`",
    "If false, it is down until `--start`.",
    spec.autostart, |spec, input| spec.autostart = input.switch()?;

    "essential", "false", Start, Switch,
    default: "`true`",
    "If false, its end, failure or unreadiness neither ends the run, nor fails readiness, nor changes the exit code.",
    spec.is_essential, |spec, input| spec.is_essential = input.switch()?;

    "restart", r#""on-failure""#, Failures, Word(&["never", "on-failure", "always"]),
    default: r#"`"never"`"#,
    r#"When it is started again: `"never"`, `"on-failure"`, or `"always"`, which a step cannot have. The pause doubles from 100 ms to 10 s."#,
    spec.restart, |spec, input| spec.restart = input.string(values::restart)?;

    "max-restarts", "5", Failures, Count { least: 0 },
    default: "no limit",
    "After this many restarts in all, it is given up. Recycling and `--restart` do not count.",
    spec.max_restarts, |spec, input| spec.max_restarts = Some(input.scalar(values::count)?);

    "max-failures", "5", Failures, Count { least: 1 },
    default: "no limit",
    "After this many failures in a row, it is given up. A run of 10 s ends a row.",
    spec.max_failures, |spec, input| spec.max_failures = Some(input.scalar(values::positive_count)?);

    "ok-exit", "[3]", Failures, List(&ExitCode),
    default: "none",
    "One exit code that counts as 0, or an array.",
    spec.ok_exits, |spec, input| spec.ok_exits = input.list(|item| item.scalar(values::exit_code))?;

    "expected-exit", "[0, 2]", Policies, List(&ExitCode),
    default: "0 and `ok-exit`",
    "The only codes that are no failure to `restart`. A death by a signal is then always one.",
    spec.expected_exits, |spec, input| spec.expected_exits = Some(input.list(|item| item.scalar(values::exit_code))?);

    "min-uptime", r#""1s""#, Policies, Duration,
    default: "none",
    "It is starting until it has run this long. An earlier exit is a failed start, whatever its code and `restart`. After a later one, it restarts within a second.",
    spec.restart_policy.min_uptime(), |spec, input| {
        let min_uptime = input.scalar(values::duration)?;
        spec.restart_policy = RestartPolicy::Retries { min_uptime, retries: spec.restart_policy.retries() }
    };

    "start-retries", "3", Policies, Count { least: 0 },
    default: "`3`",
    "How often a start that misses `min-uptime` is tried again, after 1 s, 2 s and so on.",
    spec.restart_policy.retries(), |spec, input| {
        let count = input.scalar(values::count)?;
        if let RestartPolicy::Retries { retries, .. } = &mut spec.restart_policy {
            *retries = count;
        }
    };

    "keep-leftovers", "true", Policies, Switch,
    default: "`false`",
    "If true, what a run leaves behind is not stopped before the next. An order to stop it spares the orphans that have a session of their own, until the shutdown.",
    spec.keeps_leftovers, |spec, input| spec.keeps_leftovers = input.switch()?;

    "ready-check", r#""tcp:6380""#, Failures, Check,
    default: "none",
    "A [check](zero-downtime.md#readiness) as for `--ready-check`, or a table with limits of its own. Without one, a service is ready once started.",
    (&spec.ready_check, spec.check_limits[CheckKind::Ready as usize]),
    |spec, input| spec.set_check(CheckKind::Ready, input.check(values::check)?);

    "live-check", r#""http://localhost:8000/health""#, Failures, Check,
    default: "none",
    "A [check for a hang](zero-downtime.md#liveness) as for `--live-check`, or a table with limits of its own. A hung service is stopped, and `restart` applies.",
    (&spec.live_check, spec.check_limits[CheckKind::Live as usize]),
    |spec, input| spec.set_check(CheckKind::Live, input.check(values::active_check)?);

    "start-timeout", r#""60s""#, Failures, DurationOrNone,
    default: r#"`"60s"`; none for a step or a schedule"#,
    r#"How long it may take to become ready or to finish, restarts included. Or `"none"`."#,
    spec.start_timeout, |spec, input| spec.start_timeout = input.scalar(values::start_timeout)?;

    "drain", "true", Stop, Switch,
    default: "`false`",
    "If true, when its turn comes, wait for an instant with [no request in flight](zero-downtime.md#drain).",
    spec.drain.is_some(), |spec, input| spec.drain = if input.switch()? { Some(DEFAULT_DRAIN_TIMEOUT) } else { None };

    "drain-timeout", r#""10s""#, Stop, Duration,
    default: r#"`"10s"`"#,
    "The longest that `drain` takes.",
    spec.drain.filter(|limit| limit.is_given),
    |spec, input| {
        let timeout = input.scalar(values::duration)?;
        if let Some(limit) = &mut spec.drain {
            *limit = TimeLimit::given(timeout);
        }
    };

    "stop-signal", r#""QUIT""#, Stop, Signal,
    default: r#"`"TERM"`, or a [known program's](stopping.md#known-programs) own"#,
    "The signal that asks it to stop.",
    spec.stop_signal, |spec, input| spec.stop_signal = Some(input.scalar(values::stop_signal)?);

    "whole-group", "true", Stop, Switch,
    default: "`false`",
    "If true, its whole process group gets the signal at once, unless it is a known program with a better signal.",
    spec.stops_whole_group, |spec, input| spec.stops_whole_group = input.switch()?;

    "server", "false", Stop, Switch,
    default: "`true`",
    "If false, it may be a job, and dying of the signal is [judged as for the command](stopping.md#exit-codes).",
    spec.is_server, |spec, input| spec.is_server = input.switch()?;

    "sets-exit-code", "true", Policies, Switch,
    default: "`false`",
    "If true, how it stops counts in the exit code although it is not essential.",
    spec.sets_exit_code, |spec, input| spec.sets_exit_code = input.switch()?;

    "shutdown-timeout", r#""5s""#, Stop, DurationOrNone,
    default: "[a shared deadline](#stopping), 25 s from the command's end or what `--grace` leaves",
    r#"From the stop signal, [even a held one](stopping.md#a-timeout-that-you-wrote), to SIGKILL. Or `"none"`."#,
    spec.shutdown_timeout, |spec, input| spec.shutdown_timeout = input.scalar(values::shutdown_timeout)?;

    "events", r#"["PROCESS_STATE"]"#, Policies, List(&Word(&events::NAMES)),
    default: "none",
    r#"It is a [listener](supervisord.md#event-listeners) for these, such as `["PROCESS_STATE"]`, in supervisord's protocol on its standard input and output."#,
    spec.events, |spec, input| spec.events = input.list(|item| item.string(EventType::parse))?;

    "event-buffer", "10", Policies, Count { least: 1 },
    default: "`10`",
    "How many events may wait for it, up to 100,000.",
    spec.event_buffer, |spec, input| spec.event_buffer = input.scalar(values::positive_count)?.min(MAX_BUFFER);

    "print-results", "true", Policies, Switch,
    default: "`false`",
    "If true, what it answers to a log event is printed, behind the program's name and stream.",
    spec.prints_results, |spec, input| spec.prints_results = input.switch()?;

    "log-events", r#"["stdout"]"#, Policies, List(&Word(&["stdout", "stderr"])),
    default: "none",
    r#"Listeners are told of its `"stdout"` or `"stderr"`, if that is prefixed or goes to a file."#,
    spec.log_events, |spec, input| spec.log_events = input.list(|item| item.string(values::stream))?;
]}

pub fn names() -> impl Iterator<Item = &'static str> {
    let of_spec = KEYS.iter().map(|key| key.name);
    [ENABLED.name, REPLICAS.name].into_iter().chain(of_spec)
}

/// The key that an unknown one was probably meant to be.
pub fn meant_by(typed: &str) -> Option<&'static str> {
    // Compose's and supervisord's words for the same thing.
    match typed.to_ascii_lowercase().replace('_', "-").as_str() {
        "cmd" => Some("command"),
        "environment" => Some("env"),
        "depends-on" => Some("after"),
        "directory" | "working-dir" => Some("workdir"),
        "autorestart" => Some("restart"),
        "healthcheck" => Some("ready-check"),
        "numprocs" => Some("replicas"),
        _ => spelling::closest(typed, names()),
    }
}

/// The keys whose absence can make [`conflict`] object to `key`.
pub fn prerequisites(key: &str) -> &'static [&'static str] {
    match key {
        "timezone" => &["schedule"],
        "max-restarts" | "max-failures" => &["restart"],
        "start-retries" => &["min-uptime"],
        "listen-mode" | "listen-owner" | "input" => &["listen"],
        "event-buffer" | "print-results" => &["events"],
        "log-events" => &["output", "errors"],
        "drain-timeout" => &["drain"],
        _ => &[],
    }
}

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
        "event-buffer" | "print-results" if !spec.is_listener() => "it is no listener; add events",
        "log-events"
            if !spec.log_events.iter().all(|stream| spec.outputs[stream.index()].is_captured()) =>
        {
            "only a stream that is prefixed or goes to a file can be passed on"
        }
        "drain-timeout" if !is_given("drain") => "it has no drain; add drain = true",
        _ => return None,
    })
}
