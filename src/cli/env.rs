//! The variables that stand in for options: lameduck's own, and those of tini and dumb-init.

use super::args::{self, Args};
use super::{client, error};
use crate::config::{platform, values};
use clap::{Arg, ArgAction, ArgMatches, FromArgMatches};
use std::ffi::OsStr;

pub const LOG_FILTER: &str = "LAMEDUCK_LOG";
const PREFIXES: [&str; 3] = ["LAMEDUCK_", "TINI_", "DUMB_INIT_"];
/// These do something other than supervise. A variable for one would take over every run.
const WITHOUT_VARIABLE: [&str; 16] = [
    "probe",
    "explain",
    "print-config",
    "help",
    "version",
    "status",
    "health",
    "logs",
    "follow",
    "json",
    "start",
    "stop",
    "restart",
    "reload",
    "signal",
    "pid",
];
const OF_THE_LOG: [&str; 3] = ["log-format", "verbose", "quiet"];

pub fn variable_name(arg: &Arg) -> Option<String> {
    let long = arg.get_long()?;
    let name = format!("LAMEDUCK_{}", long.to_ascii_uppercase().replace('-', "_"));
    (!WITHOUT_VARIABLE.contains(&long)).then_some(name)
}

/// The variables with one of the known prefixes. An empty one counts as unset.
pub struct Env<'a>(Vec<(&'a str, &'a [u8])>);

impl<'a> Env<'a> {
    pub fn new(environ: impl Iterator<Item = &'a [u8]>) -> Self {
        let variables = environ
            .filter(|entry| PREFIXES.iter().any(|it| entry.starts_with(it.as_bytes())))
            .filter_map(|entry| values::split_once(entry, b'='))
            .filter_map(|(name, value)| Some((str::from_utf8(name).ok()?, values::trim(value))))
            .filter(|(name, value)| !value.is_empty() && !platform::is_service_link(name, value));
        Self(variables.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.0.iter().find(|it| it.0 == name).map(|it| it.1)
    }

    pub fn warn_of_unknown(&self) {
        for name in self.unknown() {
            log::warn!("{name} is not one of lameduck's variables, and is ignored");
        }
    }

    /// The options that the variables give by themselves.
    pub fn args(&self) -> Result<Args, String> {
        if self.is_empty() {
            return Ok(Args::default());
        }
        let no_flags = [OsStr::new("lameduck")];
        let matches = args::definition().try_get_matches_from(no_flags);
        self.apply(&no_flags, &matches.map_err(|error| error::of_flag(&error, &no_flags))?)
    }

    fn unknown(&self) -> impl Iterator<Item = &str> {
        let known = std::cell::LazyCell::new(|| {
            Vec::from_iter(args::definition().get_arguments().filter_map(variable_name))
        });
        self.0.iter().map(|it| it.0).filter(move |&name| {
            name.starts_with("LAMEDUCK_")
                && name != LOG_FILTER
                && !known.iter().any(|it| it == name)
        })
    }

    /// Fills in what the flags leave open. A flag beats a variable, and lameduck's variables beat
    /// those of tini and dumb-init.
    pub fn apply(&self, argv: &[&OsStr], matches: &ArgMatches) -> Result<Args, String> {
        let flags = Args::from_arg_matches(matches).map_err(|it| error::of_flag(&it, argv))?;
        if self.is_empty() {
            return Ok(flags);
        }
        let has_strategy = flags.stop.whole_group || flags.stop.single_child;
        let has_verbosity = flags.output.verbose > 0 || flags.output.quiet;
        let is_open = |long: &str| match long {
            "whole-group" | "single-child" if has_strategy => false,
            "verbose" | "quiet" if has_verbosity => false,
            // A HEALTHCHECK or `docker exec` inherits variables that are meant for PID 1.
            _ => !client::is_client(&flags) || OF_THE_LOG.contains(&long),
        };
        let definition = args::definition().mut_args(|arg| {
            let is_flag = matches.value_source(arg.get_id().as_str())
                == Some(clap::parser::ValueSource::CommandLine);
            let is_wanted = !is_flag && arg.get_long().is_some_and(is_open);
            let name = variable_name(&arg).filter(|name| is_wanted && self.get(name).is_some());
            match (name, args::value_name(&arg), arg.get_action()) {
                (Some(name), Some("FILE"), ArgAction::Append) => arg.env(name).value_delimiter(','),
                (Some(name), ..) => arg.env(name),
                (None, ..) => arg,
            }
        });
        let mut args = definition
            .try_get_matches_from(argv)
            .and_then(|matches| Args::from_arg_matches(&matches))
            .map_err(|error| bad_variable(&error))?;
        let is_unset = |name: &str| self.get(name).is_none();
        if !(args.stop.whole_group || args.stop.single_child) {
            let switch = |name: &str| self.get(name).map(|it| values::switch(it) != Ok(false));
            args.stop.whole_group =
                is_unset("LAMEDUCK_WHOLE_GROUP") && switch("TINI_KILL_PROCESS_GROUP") == Some(true);
            args.stop.single_child =
                is_unset("LAMEDUCK_SINGLE_CHILD") && switch("DUMB_INIT_SETSID") == Some(false);
        }
        if !has_verbosity && !args.output.quiet && is_unset("LAMEDUCK_VERBOSE") {
            let level = |name: &str| values::verbosity(self.get(name)?).ok();
            // tini's usual level is 1.
            let of_tini = level("TINI_VERBOSITY");
            args.output.quiet = of_tini == Some(0);
            args.output.verbose = of_tini
                .map(|level| level.saturating_sub(1))
                .or(level("DUMB_INIT_DEBUG"))
                .unwrap_or(0);
        }
        Ok(args)
    }
}

/// The message for a variable whose value clap has refused.
fn bad_variable(refusal: &clap::Error) -> String {
    let arg = error::offender(refusal).unwrap_or_default();
    let name = variable_name(&arg).unwrap_or_default();
    let example = error::example(&arg);
    format!("bad value for {name}: {}; try {name}={example}", error::cause(refusal))
}
