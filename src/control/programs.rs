//! A service as supervisorctl and event listeners know it.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Stopped,
    Starting,
    Running,
    Backoff,
    Stopping,
    Exited,
    Fatal,
}

impl State {
    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }

    /// It runs, or is about to.
    pub fn is_started(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Backoff)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    /// The server's `--config`, by which a client can tell it from another.
    pub files: Vec<PathBuf>,
    /// In the order that they start.
    pub programs: Vec<Program>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The service's, which is `GROUP:NAME` unless those two are the same.
    pub name: String,
    pub group: String,
    pub state: State,
    pub will_restart: bool,
    /// 0 while it has no process.
    pub pid: i32,
    pub uptime_seconds: u64,
    pub exited_seconds_ago: Option<u64>,
    pub cannot_run: Option<CannotRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CannotRun {
    pub why: String,
    pub is_missing: bool,
    pub is_not_executable: bool,
}

/// Where the end of a stream is to be had.
#[derive(Debug, Serialize, Deserialize)]
pub enum Tail {
    File(PathBuf),
    /// The last bytes of prefixed output, and how many there have been in all.
    Recent(Vec<u8>, u64),
    Nowhere,
}
