//! From flags and variables to what lameduck is to do.

pub mod args;
mod config;
pub mod env;
pub mod error;

use crate::config::{Check, Config, LogFormat, values};
use crate::control::protocol::ControlRequest;
use crate::output::logger::{self, LogSettings};
use crate::types::Pid;
use args::Args;
use env::{Env, LOG_FILTER};
use log::LevelFilter;
use std::ffi::{OsStr, OsString};

/// The exit code for a bad option or file.
pub const OWN_ERROR: u8 = 125;

pub enum Task {
    /// The help or the version.
    Print(String),
    Supervise(Config),
    Explain(Config),
    Probe(Check),
    Control(Pid, ControlRequest),
}

/// Also sets up the log, because reading a services file may log warnings.
pub fn parse(argv: &[&OsStr], env: &Env<'_>) -> Result<Task, String> {
    let matches = match args::definition().try_get_matches_from(argv) {
        Ok(matches) => matches,
        Err(error) if !error.use_stderr() => return Ok(Task::Print(error.to_string())),
        Err(error) => return Err(error::of_flag(&error, argv)),
    };
    let args = env.apply(argv, &matches)?;
    let has_verbosity_flag = matches.get_count("verbose") > 0 || matches.get_flag("quiet");
    let filter = env.get(LOG_FILTER).filter(|_| !has_verbosity_flag);
    logger::install(&log_settings(&args, filter)?);
    if is_client(&args) {
        return client_task(args);
    }
    for name in env.unknown() {
        log::warn!("{name} is not one of lameduck's variables, and is ignored");
    }
    let task = if args.output.explain { Task::Explain } else { Task::Supervise };
    config::build(args).map(task)
}

/// The log format for an error of [`parse`], which may have failed before it got to that option.
pub fn error_format(argv: &[&OsStr], env: &Env<'_>) -> LogFormat {
    let lenient =
        args::definition().ignore_errors(true).mut_args(|arg| match args::value_name(&arg) {
            Some(_) => arg.value_parser(clap::value_parser!(OsString)),
            None => arg,
        });
    let matches = lenient.try_get_matches_from(argv).unwrap_or_default();
    let flag = matches.try_get_one::<OsString>("log_format").ok().flatten();
    flag.map(|it| it.as_encoded_bytes())
        .or(env.get("LAMEDUCK_LOG_FORMAT"))
        .and_then(|text| values::log_format(text).ok())
        .unwrap_or_default()
}

fn log_settings(args: &Args, filter: Option<&[u8]>) -> Result<LogSettings, String> {
    let filter = filter.map(|text| String::from_utf8_lossy(text).into_owned());
    if let Some(filter) = &filter {
        // env_logger would complain with `eprintln!`, which can block or panic.
        env_filter::Builder::new().try_parse(filter).map_err(|_| {
            format!("bad value for {LOG_FILTER}: not a filter; try {LOG_FILTER}=debug")
        })?;
    }
    Ok(LogSettings {
        format: args.output.log_format.unwrap_or_default(),
        level: match (args.output.quiet, args.output.verbose) {
            (true, _) => LevelFilter::Error,
            (false, 0) => LevelFilter::Info,
            (false, 1) => LevelFilter::Debug,
            (false, 2..) => LevelFilter::Trace,
        },
        filter,
    })
}

/// Whether this run talks to another process, and supervises nothing.
fn is_client(args: &Args) -> bool {
    let has_request =
        args.common.status || args.control.restart.is_some() || args.control.signal.is_some();
    has_request || args.ready.probe.is_some() || args.control.json || args.control.pid.is_some()
}

fn client_task(args: Args) -> Result<Task, String> {
    if let Some(check) = args.ready.probe {
        if !args.command.is_empty() {
            return Err(
                "--probe takes no command, but one follows it; quote the whole check".into()
            );
        }
        return Ok(Task::Probe(check));
    }
    if args.control.json && !args.common.status {
        return Err("--json goes with --status; for the log, use --log-format json".into());
    }
    let requests = [
        args.common.status.then_some(ControlRequest::Status { as_json: args.control.json }),
        args.control.restart.map(ControlRequest::Restart),
        args.control.signal.map(|(name, signal)| ControlRequest::Signal(name, signal)),
    ];
    let mut requests = requests.into_iter().flatten();
    let request = requests.next().ok_or("--pid goes with --status, --restart or --signal")?;
    if requests.next().is_some() {
        return Err("give only one of --status, --restart and --signal".into());
    }
    if !args.command.is_empty() {
        return Err("--status, --restart and --signal take no command".into());
    }
    Ok(Task::Control(args.control.pid.unwrap_or(Pid::INIT), request))
}
