//! From flags and variables to what lameduck is to do.

pub mod args;
mod config;
pub mod env;
pub mod error;

use crate::config::{Check, Config, LogFormat, load, values};
use crate::control::protocol::{ControlRequest, Order};
use crate::output::logger::{self, LogSettings};
use crate::output::print_config;
use crate::types::Pid;
use args::Args;
use env::{Env, LOG_FILTER};
use log::LevelFilter;
use std::ffi::{OsStr, OsString};

/// The exit code for a bad option or file.
pub const OWN_ERROR: u8 = 125;

pub enum Task {
    /// The help, the version or the services.
    Print(String),
    Supervise(Config),
    Explain(Config),
    Probe(Check),
    Control(Pid, ControlRequest),
}

/// Also sets up the log, because reading a services file may log warnings.
pub fn parse(argv: &[&OsStr], env: &Env<'_>) -> Result<Task, String> {
    parse_with(argv, env, |_| {})
}

/// `adjust` has the last word on the options.
pub fn parse_with(argv: &[&OsStr], env: &Env<'_>, adjust: fn(&mut Args)) -> Result<Task, String> {
    let usual = env.is_empty().then(|| args::parse_usual(argv)).flatten();
    let (mut args, has_verbosity_flag) = match usual {
        Some(args) => (args, false),
        None => match args::definition().try_get_matches_from(argv) {
            Ok(matches) => (
                env.apply(argv, &matches)?,
                matches.get_count("verbose") > 0 || matches.get_flag("quiet"),
            ),
            Err(error) if !error.use_stderr() => return Ok(Task::Print(error.to_string())),
            Err(error) => return Err(error::of_flag(&error, argv)),
        },
    };
    adjust(&mut args);
    // Options end at the first other word, but after `--status NAME` that would be a trap.
    if let Some(reordered) = names_last(argv, &args) {
        return parse(&reordered, env);
    }
    let filter = env.get(LOG_FILTER).filter(|_| !has_verbosity_flag);
    logger::install(&log_settings(&args, filter)?);
    if is_client(&args) {
        return client_task(args);
    }
    for name in env.unknown() {
        log::warn!("{name} is not one of lameduck's variables, and is ignored");
    }
    if args.output.print_config {
        let files = Some(&args.common.config)
            .filter(|it| !it.is_empty())
            .ok_or("--print-config needs --config")?;
        return Ok(Task::Print(print_config::toml(&load::services(
            files,
            args.common.user.as_ref(),
            false,
        )?)));
    }
    let task = if args.output.explain { Task::Explain } else { Task::Supervise };
    config::build(args).map(task)
}

/// `argv` with the names after `--status` moved to the end, if an option follows them.
fn names_last<'a>(argv: &[&'a OsStr], args: &Args) -> Option<Vec<&'a OsStr>> {
    let names = args.command.iter().position(|it| it.as_encoded_bytes().starts_with(b"--"));
    let (names, first) =
        (names.filter(|&it| args.common.status && it > 0)?, argv.len() - args.command.len());
    let mut reordered = argv.to_vec();
    reordered[first..].rotate_left(names);
    (argv[first - 1] != "--" && !args.command.iter().any(|it| it == "--")).then_some(reordered)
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
    !orders(args).is_empty()
        || args.ready.probe.is_some()
        || args.control.json
        || args.control.pid.is_some()
}

fn orders(args: &Args) -> Vec<Order> {
    let (control, status_of) =
        (&args.control, args.command.iter().map(|it| it.to_string_lossy().into()));
    let named = |order: fn(Vec<String>) -> Order, names: &[String]| {
        (!names.is_empty()).then(|| order(names.into()))
    };
    let orders = [
        args.common.status.then(|| Order::Status(status_of.collect())),
        named(Order::Start, &control.start),
        named(Order::Stop, &control.stop_names),
        named(Order::Restart, &control.restart),
        (!control.signal.is_empty()).then(|| Order::Signal(control.signal.clone())),
        control.reload.then_some(Order::Reload),
    ];
    orders.into_iter().flatten().collect()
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
    const ORDERS: &str = "--status, --start, --stop, --restart, --reload and --signal";
    let order = match &orders(&args)[..] {
        [] if args.control.json => {
            return Err(
                "--json goes with --status or an order; for the log, use --log-format json".into(),
            );
        }
        [] => return Err(format!("--pid goes with one of {ORDERS}")),
        [_] if !args.command.is_empty() && !args.common.status => {
            return Err("an order takes no command; repeat its flag for each service".into());
        }
        [order] => order.clone(),
        _ => return Err(format!("give only one of {ORDERS}")),
    };
    Ok(Task::Control(
        args.control.pid.unwrap_or(Pid::INIT),
        ControlRequest { order, as_json: args.control.json },
    ))
}
