//! The options, defined once for the parser, `--help`, the man page and the completions.

use crate::config::values::{self, Parsed};
use crate::config::{Addresses, Argv, Check, LogFormat, Rewrite, SecondSignal, ShutdownTimeout};
use crate::control::protocol::NamedSignal;
use crate::types::{Pid, Signal, SignalSet, User};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, CommandFactory, Parser, ValueHint};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const HELP: &str = "\
lameduck runs a command, forwards signals to it, and reaps zombies. On SIGTERM
or SIGINT it stops the command gracefully, skipping stages that are not set:

  not ready > pre-stop hook > delay > drain > stop signal > timeout > SIGKILL

Usage: lameduck [OPTIONS] [--] COMMAND [ARG]...

Examples:
  lameduck -- node server.js
  lameduck --grace 60s --user app -- ./entrypoint.sh

{all-args}

Values:
  DURATION  30 (seconds), 0.5, 500ms, 1m30s
  SIGNAL    TERM, sigterm, 15, RTMIN+3

Variables:
  Each setting has a variable, which its flag beats:
  LAMEDUCK_GRACE=8s, LAMEDUCK_DRAIN=true

Exit status:
  0         the command stopped cleanly when asked
  1         a hook, a service, a probe or a request to a running lameduck failed
  2         a second signal forced the exit
  137       the shutdown timeout ran out
  125       lameduck's own error; nothing was started
  126, 127  the command cannot be run, or was not found
  other     the command's own code, or 128+N if signal N killed it
";

/// The items of one comma-separated value. clap's derive gives `Vec<Vec<_>>` another meaning.
type List<T> = Vec<T>;

#[derive(Debug, Default, Parser)]
#[command(name = "lameduck", version, help_template = HELP, next_line_help = true)]
#[command(about = "run a command as PID 1 and stop it gracefully")]
#[command(args_override_self = true, disable_help_flag = true, disable_version_flag = true)]
pub struct Args {
    /// The program to run, and its arguments
    #[arg(trailing_var_arg = true, hide = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    #[command(flatten, next_help_heading = "Most used")]
    pub common: CommonArgs,
    #[command(flatten, next_help_heading = "Stopping")]
    pub stop: StopArgs,
    #[command(flatten, next_help_heading = "Readiness and draining")]
    pub ready: ReadyArgs,
    #[command(flatten, next_help_heading = "Hooks")]
    pub hooks: HooksArgs,
    #[command(flatten, next_help_heading = "Talking to a running lameduck")]
    pub control: ControlArgs,
    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputArgs,
    #[command(flatten, next_help_heading = "Terminal and other inits")]
    pub other: OtherArgs,
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct CommonArgs {
    /// The platform's own limit, if it is not the default. Every stage must
    /// fit in it with 1s to spare. The shutdown timeout is what is left
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "DURATION", value_parser = one(values::duration))]
    pub grace: Option<Duration>,
    /// Keep the command running, unsignalled, this long after the shutdown
    /// signal, so that load balancers can catch up. Default: 0s
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "DURATION", value_parser = one(values::duration))]
    pub pre_stop_delay: Option<Duration>,
    /// Serve /readyz, /livez and /metrics over HTTP. :PORT is every address
    #[arg(long, value_name = "[IP]:PORT", value_parser = one(values::listen))]
    pub health_listen: Option<Addresses>,
    /// After the delay, hold the stop signal until the command has no
    /// request in flight. Idle connections do not count
    #[arg(long, verbatim_doc_comment, value_parser = one(values::switch))]
    pub drain: bool,
    /// Run the command, the hooks and by default the services as this user
    #[arg(long, value_name = "USER[:GROUP]", value_parser = one(values::user))]
    pub user: Option<User>,
    /// Run the services in this file, beside the command or without one:
    /// TOML, a folder's *.toml, or supervisord's .conf or .ini. Repeatable
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "FILE", value_parser = one(values::path))]
    pub config: Vec<PathBuf>,
    /// Ask a running lameduck for each service's state. With names after
    /// it, or with -v, also for what a stop would do to each process
    #[arg(long, verbatim_doc_comment)]
    pub status: bool,
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct StopArgs {
    /// Time from the stop signal to SIGKILL. 0 kills at once. Default: 25s
    #[arg(long)]
    #[arg(value_name = "DURATION|none", value_parser = one(values::shutdown_timeout))]
    pub shutdown_timeout: Option<ShutdownTimeout>,
    /// Signals that begin a shutdown. All others are forwarded.
    /// Default: TERM, INT, the --stop-signal, and a known program's own
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "SIGNAL,...|none", value_parser = one(values::stop_on))]
    pub stop_on: Option<SignalSet>,
    /// What the command is sent. Default: a known program's own signal,
    /// or else the one that was received
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "SIGNAL", value_parser = one(values::stop_signal))]
    pub stop_signal: Option<Signal>,
    /// What a second shutdown signal does, 100ms or more after the first.
    /// Default: force, which kills everything and exits 2. A repeat of the
    /// same signal is ignored under Kubernetes and on Heroku
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "force|ignore", value_parser = one(values::second_signal))]
    pub second_signal: Option<SecondSignal>,
    /// Send every signal to the command's whole process group at once
    #[arg(long, short = 'g', value_parser = one(values::switch))]
    pub whole_group: bool,
    /// Send every signal to the command alone, not to its process group
    #[arg(long, short = 'c', value_parser = one(values::switch))]
    pub single_child: bool,
    /// Keep running while the command has descendants, for programs that
    /// daemonise
    #[arg(long, verbatim_doc_comment, value_parser = one(values::switch))]
    pub wait_all: bool,
    /// Exit 128+N if the stop signal ends the command, even one that listens
    #[arg(long, value_parser = one(values::switch))]
    pub batch: bool,
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct ReadyArgs {
    /// Keep an empty file at PATH exactly while ready
    #[arg(long, value_name = "PATH", value_parser = one(values::path))]
    pub ready_file: Option<PathBuf>,
    /// Be ready only while CHECK passes: tcp:[HOST:]PORT, unix:PATH,
    /// http://HOST:PORT/path, exec:COMMAND or notify
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "CHECK", value_parser = one(values::check))]
    pub ready_check: Option<Check>,
    /// Stop the command once CHECK has failed three times in a row
    #[arg(long, value_name = "CHECK", value_parser = one(values::active_check))]
    pub live_check: Option<Check>,
    /// Time between checks once one has passed. Default: 1s
    #[arg(long)]
    #[arg(value_name = "DURATION", value_parser = one(values::positive_duration))]
    pub ready_interval: Option<Duration>,
    /// Run CHECK once and exit 0 or 1: a HEALTHCHECK without curl
    #[arg(long, value_name = "CHECK", value_parser = one(values::active_check))]
    pub probe: Option<Check>,
    /// Hold the stop signal until no connection at all to this local port
    /// is open. Repeatable
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "PORT", value_parser = list(values::port))]
    pub drain_port: Vec<List<u16>>,
    /// The longest that a drain waits. Default: 10s
    #[arg(long, value_name = "DURATION", value_parser = one(values::duration))]
    pub drain_timeout: Option<Duration>,
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct HooksArgs {
    /// Run COMMAND, without a shell, when the shutdown signal arrives
    #[arg(long, value_name = "COMMAND", value_parser = one(values::argv))]
    pub pre_stop: Option<Argv>,
    /// Run COMMAND, without a shell, after every ending but a forced one,
    /// with EXIT_CODE set
    #[arg(long, verbatim_doc_comment)]
    #[arg(value_name = "COMMAND", value_parser = one(values::argv))]
    pub post_stop: Option<Argv>,
    /// Kill a hook after this long. Default: 5s
    #[arg(long)]
    #[arg(value_name = "DURATION", value_parser = one(values::positive_duration))]
    pub hook_timeout: Option<Duration>,
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct ControlArgs {
    /// Exit 0 if all that should be up is ready, and else 1 with the
    /// causes. For a HEALTHCHECK. Names that follow choose the services
    #[arg(long, verbatim_doc_comment)]
    pub health: bool,
    /// Print the services' recent output, with times. Names that follow
    /// choose the services
    #[arg(long, verbatim_doc_comment)]
    pub logs: bool,
    /// With --logs, go on printing what comes
    #[arg(long, short)]
    pub follow: bool,
    /// Start this service, and wait until it is ready. Repeatable
    #[arg(long, value_name = "NAME", value_parser = one(values::name))]
    pub start: Vec<String>,
    /// Stop this service, and keep it down. Repeatable
    #[arg(long = "stop", value_name = "NAME", value_parser = one(values::name))]
    pub stop_names: Vec<String>,
    /// Stop this service and start it again, and wait until it is ready.
    /// Replicas go one at a time. Repeatable
    #[arg(long, verbatim_doc_comment, value_name = "NAME", value_parser = one(values::name))]
    pub restart: Vec<String>,
    /// Read the services files again, and apply what has changed. What fails
    /// goes back to its old version. With --explain, it is a dry run
    #[arg(long, verbatim_doc_comment)]
    pub reload: bool,
    /// Send SIGNAL to this service, or to "command". Repeatable
    #[arg(long)]
    #[arg(value_name = "NAME:SIGNAL", value_parser = one(named_signal))]
    pub signal: Vec<NamedSignal>,
    /// Print the reply as JSON
    #[arg(long)]
    pub json: bool,
    /// The lameduck to talk to. Default: PID 1 if that is one, or else the
    /// only one that is running, or the one that runs the file of --config
    #[arg(long, verbatim_doc_comment, value_name = "PID", value_parser = one(values::pid))]
    pub pid: Option<Pid>,
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct OutputArgs {
    /// Run nothing: draw the stop's timeline, and print the setting that
    /// covers it on each platform
    #[arg(long, verbatim_doc_comment)]
    pub explain: bool,
    /// Run nothing: print the services of --config as TOML. It shows all
    /// values, secrets too
    #[arg(long, verbatim_doc_comment)]
    pub print_config: bool,
    /// Keep a JSON account of the stop at PATH
    #[arg(long, value_name = "PATH", value_parser = one(values::path))]
    pub report: Option<PathBuf>,
    /// The form of the log on standard error. Default: text
    #[arg(long, value_name = "text|json", value_parser = one(values::log_format))]
    pub log_format: Option<LogFormat>,
    /// Log more. Twice, log every signal sent
    #[arg(long, short)]
    #[arg(action = ArgAction::Count, value_parser = one(values::verbosity))]
    pub verbose: u8,
    /// Log only errors
    #[arg(long, short, value_parser = one(values::switch))]
    pub quiet: bool,
    /// Print a summary of the options
    #[arg(long, short, action = ArgAction::HelpShort)]
    help: (),
    /// Print the version
    #[arg(long, short = 'V', action = ArgAction::Version)]
    version: (),
}

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct OtherArgs {
    /// Give the command the terminal from the start, Ctrl-C included
    #[arg(long, value_parser = one(values::switch))]
    pub foreground: bool,
    /// Exit 0 when the command's code is CODE. Repeatable
    #[arg(long, short = 'e')]
    #[arg(value_name = "CODE", value_parser = list(values::exit_code))]
    pub ok_exit: Vec<List<u8>>,
    /// Send signal TO when FROM is received. A TO of 0 drops it. Repeatable
    #[arg(long, short)]
    #[arg(value_name = "FROM:TO", value_parser = list(values::rewrite))]
    pub rewrite: Vec<List<Rewrite>>,
    /// Have lameduck receive SIGNAL when its parent dies
    #[arg(long, short, value_name = "SIGNAL", value_parser = one(values::signal))]
    pub parent_death_signal: Option<Signal>,
    /// Log each orphan that is reaped
    #[arg(long, short, value_parser = one(values::switch))]
    pub warn_on_reap: bool,
    /// Run no command: reap orphans until the shutdown signal, then exit 0
    #[arg(long, short = 'P', value_parser = one(values::switch))]
    pub pause: bool,
    /// Accepted for tini's sake. lameduck always adopts orphans
    #[arg(long, short, value_parser = one(values::switch))]
    pub subreaper: bool,
}

/// The command line as clap sees it.
pub fn definition() -> clap::Command {
    Args::command().mut_args(|arg| match value_name(&arg) {
        Some("PATH" | "FILE") => arg.value_hint(ValueHint::FilePath),
        // Free text must not swallow the next flag.
        Some("COMMAND") | None => arg,
        // This way `-5` or `-TERM` is reported as a bad value, and not as an unknown flag.
        Some(_) => arg.allow_hyphen_values(true).value_hint(ValueHint::Other),
    })
}

impl Args {
    /// Whether the words after the options are names of services, and no command.
    pub fn takes_names(&self) -> bool {
        self.common.status || self.control.health || self.control.logs
    }
}

/// What `--help` calls the value of `arg`, or `None` for a switch.
pub fn value_name(arg: &Arg) -> Option<&str> {
    if !arg.get_action().takes_values() {
        return None;
    }
    let name = arg.get_value_names()?.first()?;
    Some(name.as_str())
}

fn named_signal(typed: &[u8]) -> Parsed<NamedSignal> {
    let colon = typed.iter().rposition(|&byte| byte == b':').ok_or("not NAME:SIGNAL")?;
    let name = values::name(&typed[..colon])?;
    let signal = values::signal(&typed[colon + 1..])?;
    Ok(NamedSignal { name, signal })
}

/// A parser for clap that reads one value with `parse`.
pub fn one<T, E>(parse: fn(&[u8]) -> Result<T, E>) -> impl TypedValueParser<Value = T>
where
    T: Clone + Send + Sync + 'static,
    E: Into<Box<dyn std::error::Error + Send + Sync>> + 'static,
{
    OsStringValueParser::new().try_map(move |text| parse(text.as_encoded_bytes()))
}

/// A parser for clap that reads each item of a list with `parse`.
fn list<T>(parse: fn(&[u8]) -> Parsed<T>) -> impl TypedValueParser<Value = List<T>>
where
    T: Clone + Send + Sync + 'static,
{
    OsStringValueParser::new().try_map(move |text| values::list(text.as_encoded_bytes(), parse))
}
