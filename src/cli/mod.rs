//! Flags and variables as typed, turned into what lameduck is to do.

mod help;
pub mod logging;
pub mod options;
mod planning;
mod platform;
mod typed;

pub use typed::Typed;

use crate::plan::{Check, Plan, values};

/// The exit code for a bad option or file.
pub const OWN_ERROR: u8 = 125;

pub enum Task {
    Supervise(Plan),
    Explain(Plan),
    Probe(Check),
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
    for name in typed.unknown_variables() {
        log::warn!("{name} is not one of lameduck's variables, and is ignored");
    }
    let plan = planning::plan(typed)?;
    Ok(match typed.has_flag(&options::EXPLAIN) {
        true => Task::Explain(plan),
        false => Task::Supervise(plan),
    })
}
