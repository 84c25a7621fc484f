//! Flags and variables as typed, turned into what lameduck is to do.

pub mod flags;
pub mod help;
pub mod logging;
pub mod options;
pub mod planning;
pub mod refusal;
pub mod typed;

pub use typed::Typed;

use crate::config::{Check, Config, ControlRequest, values};
use crate::types::process::Pid;

/// The exit code for a bad option or file.
pub const OWN_ERROR: u8 = 125;

pub enum Task {
    Supervise(Config),
    Explain(Config),
    Probe(Check),
    Ask(Pid, ControlRequest),
}

/// What to print for `--help` or `--version`, which no bad variable stands in the way of.
pub fn information(typed: &Typed) -> Option<String> {
    let version = || concat!("lameduck ", env!("CARGO_PKG_VERSION"), "\n").into();
    let help = typed.has_flag(&options::HELP).then(help::text);
    help.or(typed.has_flag(&options::VERSION).then(version))
}

pub fn task(typed: &Typed) -> Result<Task, String> {
    // A HEALTHCHECK shares the container's variables, which are not meant for it.
    if let Some(check) = typed.one(&options::PROBE, values::active_check)? {
        return match typed.command().first() {
            None => Ok(Task::Probe(check)),
            Some(_) => {
                Err("--probe takes no command, but one follows it; quote the whole check".into())
            }
        };
    }
    if let Some((pid, errand)) = errand(typed)? {
        return Ok(Task::Ask(pid, errand));
    }
    for name in typed.unknown_variables() {
        log::warn!("{name} is not one of lameduck's variables, and is ignored");
    }
    let config = planning::config(typed)?;
    Ok(match typed.has_flag(&options::EXPLAIN) {
        true => Task::Explain(config),
        false => Task::Supervise(config),
    })
}

fn errand(typed: &Typed) -> Result<Option<(Pid, ControlRequest)>, String> {
    let as_json = typed.has_flag(&options::JSON);
    let errands = [
        typed
            .has_flag(&options::STATUS)
            .then_some(ControlRequest::Status { as_json }),
        typed
            .one(&options::RESTART, values::name)?
            .map(ControlRequest::Restart),
        typed.one(&options::SIGNAL, values::name_and_signal)?,
    ];
    let pid = typed.one(&options::PID, values::pid)?;
    let mut errands = errands.into_iter().flatten();
    let refusal = match (errands.next(), errands.next()) {
        _ if as_json && !typed.has_flag(&options::STATUS) => {
            "--json goes with --status; for the log, use --log-format json"
        }
        (None, _) if pid.is_some() => "--pid goes with --status, --restart or --signal",
        (Some(_), Some(_)) => "give only one of --status, --restart and --signal",
        (Some(_), _) if !typed.command().is_empty() => {
            "--status, --restart and --signal take no command"
        }
        (errand, _) => return Ok(errand.map(|it| (pid.unwrap_or(Pid::INIT), it))),
    };
    Err(refusal.into())
}
