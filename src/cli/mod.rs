//! From flags and variables to what lameduck is to do.

pub mod args;
pub mod ask;
pub mod client;
pub mod config;
pub mod env;
pub mod error;

use crate::config::{Check, Config, Faults, LogFormat, load, values};
use crate::output::logger::{self, LogSettings};
use crate::output::print_config;
use args::Args;
use client::ClientTask;
use env::{Env, LOG_FILTER};
use log::LevelFilter;
use std::ffi::{OsStr, OsString};

/// The exit code for a bad option or file.
pub const OWN_ERROR: u8 = 125;

pub enum Task {
    /// The help, the version or the services.
    Print(String),
    Supervise(Config, load::Settings),
    Explain(Config),
    Probe(Check),
    Control(ClientTask),
}

/// Also sets up the log, because reading a services file may log warnings.
pub fn parse(argv: &[&OsStr], env: &Env<'_>) -> Result<Task, Faults> {
    let mut definition = args::definition();
    let matches = match definition.try_get_matches_from_mut(argv) {
        Ok(matches) => matches,
        Err(error) if !error.use_stderr() => return Ok(Task::Print(error.to_string())),
        Err(error) => return Err(error::of_flag(&error, argv).into()),
    };
    let given_flags = client::given_flags(&definition, &matches);
    let args = env.apply(argv, &matches)?;
    // The services files may be large, and can reuse this memory.
    drop(matches);
    drop(definition);

    // Options end at the first other word, but users expect them to work after `--status NAME`.
    if let Some(reordered) = names_last(argv, &args) {
        return parse(&reordered, env);
    }

    let has_verbosity_flag = given_flags.iter().any(|flag| flag == "verbose" || flag == "quiet");
    let filter = if has_verbosity_flag { None } else { env.get(LOG_FILTER) };
    install_log(&args, filter)?;

    if client::is_client(&args) {
        return Ok(client_task(args, &given_flags)?);
    }
    env.warn_of_unknown();
    if args.output.print_config {
        return services_as_toml(&args).map(Task::Print);
    }

    let load::Files { services, settings } = config::read_files(&args)?;
    let only_explains = args.output.explain;
    let config = config::build(args, services)?;
    Ok(if only_explains { Task::Explain(config) } else { Task::Supervise(config, settings) })
}

fn services_as_toml(args: &Args) -> Result<String, Faults> {
    if args.common.config.is_empty() {
        return Err("--print-config needs --config".into());
    }
    let files = load::files(&args.common.config, args.common.user.as_ref(), None)?;
    print_config::toml(&files.services)
        .map_err(|error| format!("cannot print the services: {error}").into())
}

/// `argv` with the names after `--status` moved to the end, if an option follows them.
fn names_last<'a>(argv: &[&'a OsStr], args: &Args) -> Option<Vec<&'a OsStr>> {
    if !args.takes_names() {
        return None;
    }
    let words = &args.command;
    let name_count = words.iter().position(|word| word.as_encoded_bytes().starts_with(b"-"))?;
    let first_name = argv.len() - words.len();
    let has_dashes = argv[first_name - 1] == "--" || words.iter().any(|word| word == "--");
    if name_count == 0 || has_dashes {
        return None;
    }

    let mut reordered = argv.to_vec();
    reordered[first_name..].rotate_left(name_count);
    Some(reordered)
}

/// The log format for an error of [`parse`], which may have failed before it got to that option.
pub fn error_format(argv: &[&OsStr], env: &Env<'_>) -> LogFormat {
    let lenient =
        args::definition().ignore_errors(true).mut_args(|arg| match args::value_name(&arg) {
            Some(_) => arg.value_parser(clap::value_parser!(OsString)),
            None => arg,
        });
    let matches = lenient.try_get_matches_from(argv).unwrap_or_default();
    let typed = match matches.try_get_one::<OsString>("log_format") {
        Ok(Some(flag)) => Some(flag.as_encoded_bytes()),
        Ok(None) | Err(_) => env.get("LAMEDUCK_LOG_FORMAT"),
    };
    typed.and_then(|text| values::log_format(text).ok()).unwrap_or_default()
}

pub fn install_log(args: &Args, filter: Option<&[u8]>) -> Result<(), String> {
    let filter = filter.map(|text| String::from_utf8_lossy(text).into_owned());
    if let Some(filter) = &filter {
        // env_logger would complain with `eprintln!`, which can block or panic.
        env_filter::Builder::new().try_parse(filter).map_err(|_| {
            format!("bad value for {LOG_FILTER}: not a filter; try {LOG_FILTER}=debug")
        })?;
    }
    logger::install(&LogSettings {
        format: args.output.log_format.unwrap_or_default(),
        level: match (args.output.quiet, args.output.verbose) {
            (true, _) => LevelFilter::Error,
            (false, 0) => LevelFilter::Info,
            (false, 1) => LevelFilter::Debug,
            (false, 2..) => LevelFilter::Trace,
        },
        filter,
    });
    Ok(())
}

fn client_task(mut args: Args, given_flags: &[String]) -> Result<Task, String> {
    if !client::has_order(&args)
        && let Some(check) = args.ready.probe.take()
    {
        if !args.command.is_empty() {
            return Err(
                "--probe takes no command, but one follows it; quote the whole check".into()
            );
        }
        return Ok(Task::Probe(check));
    }
    client::task(&args, given_flags).map(Task::Control)
}
