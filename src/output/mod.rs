//! What lameduck tells people: the log, the JSON report, and `--explain`.

pub mod backlog;
pub mod explain;
pub mod logger;
pub mod messages;
pub mod reasons;
pub mod report;
pub mod status;

use crate::config::Config;
use crate::engine::{Cause, Outcome, RunResult};
use crate::types::text::{printable, shorten};

/// An outcome's name in JSON.
fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Exited => "exited",
        Outcome::Clean => "clean",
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
        Cause::StepsDone => "steps-done",
    }
}

/// The service that ended the run or, after a request, whose trouble gave the exit code.
fn service_name(config: &Config, ending: RunResult) -> Option<String> {
    let mut name = printable(config.services[ending.service?].name.as_str());
    shorten(&mut name, 64);
    Some(name)
}

/// `value` as one line of JSON.
fn json_line(value: &impl serde::Serialize) -> String {
    // The structures are plain, so this cannot fail.
    serde_json::to_string(value).unwrap_or_default()
}
