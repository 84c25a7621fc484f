//! What lameduck tells people: the log, the JSON report, and `--explain`.

pub mod explain;
pub mod file;
pub mod logger;
pub mod reasons;
pub mod story;

use crate::lifecycle::Outcome;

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

/// `value` as one line of JSON.
fn json_line(value: &impl serde::Serialize) -> String {
    // The structures are plain, so this cannot fail.
    serde_json::to_string(value).unwrap_or_default()
}
