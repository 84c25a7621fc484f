//! The variables that stand in for options: lameduck's own, and those of tini and dumb-init.

use super::args::{self, Args};
use super::{client, error};
use crate::config::{platform, values};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, FromArgMatches};
use std::cell::LazyCell;
use std::ffi::OsStr;

pub const LOG_FILTER: &str = "LAMEDUCK_LOG";
const PREFIXES: [&str; 3] = ["LAMEDUCK_", "TINI_", "DUMB_INIT_"];
/// These options do something other than supervise. A variable for one would take over every run.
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
/// The only options whose variables a client reads.
const OF_THE_LOG: [&str; 3] = ["log-format", "verbose", "quiet"];

pub fn variable_name(arg: &Arg) -> Option<String> {
    let long = arg.get_long()?;
    if WITHOUT_VARIABLE.contains(&long) {
        return None;
    }
    Some(format!("LAMEDUCK_{}", long.to_ascii_uppercase().replace('-', "_")))
}

/// The variables with one of the known prefixes. An empty one counts as unset.
pub struct Env<'a> {
    variables: Vec<Variable<'a>>,
}

struct Variable<'a> {
    name: &'a str,
    value: &'a [u8],
}

impl<'a> Variable<'a> {
    /// `None` for an entry of the environment that is not meant for lameduck.
    fn parse(entry: &'a [u8]) -> Option<Self> {
        if !PREFIXES.iter().any(|prefix| entry.starts_with(prefix.as_bytes())) {
            return None;
        }
        let (name, value) = values::split_once(entry, b'=')?;
        let name = str::from_utf8(name).ok()?;
        let value = values::trim(value);
        if value.is_empty() || platform::is_service_link(name, value) {
            return None;
        }
        Some(Self { name, value })
    }
}

impl<'a> Env<'a> {
    pub fn new(environ: impl Iterator<Item = &'a [u8]>) -> Self {
        Self { variables: environ.filter_map(Variable::parse).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.variables.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        let variable = self.variables.iter().find(|variable| variable.name == name)?;
        Some(variable.value)
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn warn_of_unknown(&self) {
        // Most runs have no variable to check, and need not define the options again.
        let known: LazyCell<Vec<String>> = LazyCell::new(|| {
            args::definition().get_arguments().filter_map(variable_name).collect()
        });
        for &Variable { name, .. } in &self.variables {
            let is_for_option = name.starts_with("LAMEDUCK_") && name != LOG_FILTER;
            if is_for_option && !known.iter().any(|known_name| known_name == name) {
                log::warn!("{name} is not one of lameduck's variables, and is ignored");
            }
        }
    }

    /// The options that the variables give by themselves.
    pub fn args(&self) -> Result<Args, String> {
        if self.is_empty() {
            return Ok(Args::default());
        }
        let no_flags = [OsStr::new("lameduck")];
        let matches = args::definition()
            .try_get_matches_from(no_flags)
            .map_err(|error| error::of_flag(&error, &no_flags))?;
        self.apply(&no_flags, &matches)
    }

    /// Fills in what the flags leave open. A flag beats a variable, and lameduck's variables beat
    /// those of tini and dumb-init.
    pub fn apply(&self, argv: &[&OsStr], matches: &ArgMatches) -> Result<Args, String> {
        let flags =
            Args::from_arg_matches(matches).map_err(|error| error::of_flag(&error, argv))?;
        if self.is_empty() {
            return Ok(flags);
        }

        let definition = args::definition().mut_args(|arg| {
            if is_left_open(&arg, &flags, matches) { self.with_variable(arg) } else { arg }
        });
        let mut args = definition
            .try_get_matches_from(argv)
            .and_then(|matches| Args::from_arg_matches(&matches))
            .map_err(|error| bad_variable(&error))?;

        if !has_strategy(&args) {
            self.take_strategy_of_other_inits(&mut args);
        }
        if !has_verbosity(&flags) && !args.output.quiet && !self.has("LAMEDUCK_VERBOSE") {
            self.take_verbosity_of_other_inits(&mut args);
        }
        Ok(args)
    }

    /// Has clap read the variable of `arg`, if that is set.
    fn with_variable(&self, arg: Arg) -> Arg {
        let Some(name) = variable_name(&arg) else {
            return arg;
        };
        if !self.has(&name) {
            return arg;
        }
        let takes_files =
            args::value_name(&arg) == Some("FILE") && matches!(arg.get_action(), ArgAction::Append);
        if takes_files { arg.env(name).value_delimiter(',') } else { arg.env(name) }
    }

    fn take_strategy_of_other_inits(&self, args: &mut Args) {
        let switch = |name: &str| self.get(name).map(|value| values::switch(value) != Ok(false));
        args.stop.whole_group =
            !self.has("LAMEDUCK_WHOLE_GROUP") && switch("TINI_KILL_PROCESS_GROUP") == Some(true);
        args.stop.single_child =
            !self.has("LAMEDUCK_SINGLE_CHILD") && switch("DUMB_INIT_SETSID") == Some(false);
    }

    fn take_verbosity_of_other_inits(&self, args: &mut Args) {
        let level = |name: &str| values::verbosity(self.get(name)?).ok();
        let of_tini = level("TINI_VERBOSITY");
        args.output.quiet = of_tini == Some(0);
        args.output.verbose = match of_tini {
            // tini's usual level is 1.
            Some(level) => level.saturating_sub(1),
            None => level("DUMB_INIT_DEBUG").unwrap_or(0),
        };
    }
}

/// Whether the flags leave `arg` to its variable.
fn is_left_open(arg: &Arg, flags: &Args, matches: &ArgMatches) -> bool {
    if matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine) {
        return false;
    }
    match arg.get_long() {
        None => false,
        Some("whole-group" | "single-child") if has_strategy(flags) => false,
        Some("verbose" | "quiet") if has_verbosity(flags) => false,
        // A HEALTHCHECK or `docker exec` inherits variables that are meant for PID 1.
        Some(long) => !client::is_client(flags) || OF_THE_LOG.contains(&long),
    }
}

fn has_strategy(args: &Args) -> bool {
    args.stop.whole_group || args.stop.single_child
}

fn has_verbosity(args: &Args) -> bool {
    args.output.verbose > 0 || args.output.quiet
}

/// The message for a variable whose value clap has refused.
fn bad_variable(refusal: &clap::Error) -> String {
    let arg = error::offender(refusal).unwrap_or_default();
    let name = variable_name(&arg).unwrap_or_default();
    let example = error::example(&arg);
    format!("bad value for {name}: {}; try {name}={example}", error::cause(refusal))
}
