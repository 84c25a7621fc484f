//! What lameduck tells people: the log, the report, the status and `--explain`.

pub mod backlog;
pub mod explain;
pub mod health;
mod lifecycle;
pub mod logger;
pub mod logs;
pub mod messages;
pub mod metrics;
pub mod print_config;
pub mod replies;
pub mod report;
mod status;

use crate::engine::{Cause, Outcome, RunResult, ServiceSet};
use crate::types::{is_unprintable, printable, shorten};

const MAX_SERVICE_NAME: usize = 64;

/// An outcome's name in JSON.
fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Exited => "exited",
        Outcome::Clean => "clean",
        Outcome::Incomplete => "incomplete",
        Outcome::Failed => "failed",
        Outcome::Forced => "forced",
        Outcome::TimedOut => "timed-out",
    }
}

fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Signal => "request",
        Cause::Exited => "exited",
        Cause::StartTimeout => "start-timeout",
        Cause::LiveCheck => "live-check",
        Cause::MaxRestarts => "max-restarts",
        Cause::MaxFailures => "max-failures",
        Cause::StepsDone => "steps-done",
    }
}

/// The service that ended the run or, after a signal, the one that gave the exit code.
fn service_name(services: &ServiceSet, result: &RunResult) -> Option<String> {
    let spec = services.spec(result.service?)?;
    Some(short_name(&spec.name))
}

/// A service's name as it is shown in a line of output: printable, and not too long.
pub fn short_name(name: &str) -> String {
    let mut name = printable(name);
    shorten(&mut name, MAX_SERVICE_NAME);
    name
}

/// `value` as one line of JSON.
pub fn json_line(value: &impl serde::Serialize) -> String {
    // The structures are plain, so this cannot fail.
    let json = serde_json::to_string(value).unwrap_or_default();
    let mut line = String::new();
    // serde_json escapes only the controls that JSON requires.
    for letter in json.chars() {
        if is_unprintable(letter) {
            line += &format!("\\u{:04x}", u32::from(letter));
        } else {
            line.push(letter);
        }
    }
    line
}
