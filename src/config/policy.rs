//! The choices and limits that an option or a key can hold.

use crate::types::Signal;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const DEFAULT_START_RETRIES: u32 = 3;
pub const DEFAULT_DRAIN_TIMEOUT: TimeLimit = TimeLimit::by_default(10);
pub const DEFAULT_HOOK_TIMEOUT: TimeLimit = TimeLimit::by_default(5);

/// A limit that the user did not give may shrink to fit the platform's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeLimit {
    pub value: Duration,
    pub is_given: bool,
}

impl TimeLimit {
    const fn by_default(seconds: u64) -> Self {
        Self { value: Duration::from_secs(seconds), is_given: false }
    }

    pub fn given(value: Duration) -> Self {
        Self { value, is_given: true }
    }
}

/// What is known of when the platform will send SIGKILL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlatformLimit {
    /// Outside a container, nothing is expected to send it.
    #[default]
    None,
    /// The user has given the limit, or the platform's default leaves time for lameduck's shutdown.
    Known,
    /// In any other container, Docker's default is assumed.
    Assumed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecondSignal {
    Force,
    /// The platform is known to repeat its own signal.
    ForceUnlessRepeated,
    Ignore,
}

/// What becomes of a signal that is no stop request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalPolicy {
    Forward,
    /// As in most daemons: HUP starts everything anew from the files, USR2 reopens the log files,
    /// and no signal is forwarded.
    Handle,
}

/// What it means for the run if a job dies of its stop signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CutOffPolicy {
    /// The shutdown has failed, and has the job's exit code.
    Fail,
    /// The shutdown is incomplete, and the exit code is 0.
    Report,
}

/// Who gets the stop signal at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Rules,
    WholeGroup,
    SingleChild,
}

/// When the command is given the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TerminalUse {
    FromTheStart,
    /// From the start, if the standard streams look interactive.
    WhenInteractive,
    /// Only when the command tries to use it. Until then Ctrl-C reaches lameduck.
    OnDemand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pub from: Signal,
    pub to: Option<Signal>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InputSource {
    Null,
    /// A pipe that never ends.
    Open,
    /// The first socket in the service's `listen`, as FastCGI expects.
    Socket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restart {
    Never,
    OnFailure,
    Always,
}

/// How restarts are paced, and what counts as a failed start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RestartPolicy {
    /// The pause doubles with each failure in a row.
    Backoff,
    /// An exit before `min_uptime` is a failed start, whatever its code and the restart rule.
    Retries { min_uptime: Duration, retries: u32 },
}

impl RestartPolicy {
    pub fn min_uptime(self) -> Option<Duration> {
        match self {
            Self::Backoff => None,
            Self::Retries { min_uptime, .. } => Some(min_uptime),
        }
    }

    pub fn retries(self) -> u32 {
        match self {
            Self::Backoff => DEFAULT_START_RETRIES,
            Self::Retries { retries, .. } => retries,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ShutdownTimeout {
    /// The user wrote it.
    After(Duration),
    /// The command's default, or that of the format that the service was read from.
    ByDefault(Duration),
    Never,
    /// The services that have no timeout of their own share one deadline.
    Shared,
}

impl ShutdownTimeout {
    pub fn is_given(self) -> bool {
        match self {
            Self::After(_) | Self::Never => true,
            Self::ByDefault(_) | Self::Shared => false,
        }
    }
}
