//! The settings that hold for the whole run.

use super::load::Format;
use super::{Addresses, Argv, RankedSpecs, budget};
use crate::types::{Signal, SignalSet, User};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Duration;

pub const DEFAULT_DRAIN_TIMEOUT: TimeLimit = TimeLimit::by_default(10);
pub const DEFAULT_HOOK_TIMEOUT: TimeLimit = TimeLimit::by_default(5);

/// A limit that the user did not give may shrink to fit the platform's.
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
    /// Outside a container, nothing is expected to.
    #[default]
    None,
    /// The user has said, or the platform's default leaves time for lameduck's.
    Known,
    /// In any other container, Docker's default is assumed.
    Assumed,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The paths of `--config`.
    pub files: Vec<PathBuf>,
    /// Of all those files. With none, each has the one that its name says.
    pub format: Option<Format>,
    pub stop_on: SignalSet,
    /// A known program's own stop signal begins the shutdown too, while that program runs.
    pub stops_on_programs_signals: bool,
    pub rewrites: Vec<Rewrite>,
    pub second_signal: SecondSignal,
    /// What `stop_on` and `second_signal` are worked out from, where the user has left them open.
    pub signal_defaults: SignalDefaults,
    pub signal_policy: SignalPolicy,
    pub cut_off_policy: CutOffPolicy,
    pub strategy: Strategy,
    pub pre_stop: Option<Argv>,
    pub pre_stop_delay: Duration,
    pub drain_ports: Vec<u16>,
    pub drain_timeout: TimeLimit,
    pub post_stop: Option<Argv>,
    pub hook_timeout: TimeLimit,
    pub grace: Option<Duration>,
    pub platform_limit: PlatformLimit,
    /// The platform's default limit, where that is under 30 s. `grace` overrides it.
    pub short_platform_limit: Option<Duration>,
    /// For the hooks. The command and the services have their own.
    pub user: Option<User>,
    pub batch: bool,
    pub ready_interval: Duration,
    pub health_listen: Option<Addresses>,
    pub ready_file: Option<PathBuf>,
    pub report: Option<PathBuf>,
    pub terminal: TerminalUse,
    pub parent_death_signal: Option<Signal>,
    pub warn_on_reap: bool,
    pub log_format: LogFormat,
    /// The log has lines for the services' starts and exits. Another part may write its own.
    pub logs_lifecycle: bool,
    pub is_under_systemd: bool,
    /// Where systemd takes notifications.
    pub notify_socket: Option<Vec<u8>>,
}

/// What holds while there is no event listener. `None` for a setting that the user has given.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignalDefaults {
    pub stop_on: Option<SignalSet>,
    pub second_signal: Option<SecondSignal>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            files: Vec::new(),
            format: None,
            stop_on: SignalSet::EMPTY.with(Signal::TERM).with(Signal::INT),
            stops_on_programs_signals: true,
            rewrites: Vec::new(),
            second_signal: SecondSignal::Force,
            signal_defaults: SignalDefaults::default(),
            signal_policy: SignalPolicy::Forward,
            cut_off_policy: CutOffPolicy::Fail,
            strategy: Strategy::Rules,
            pre_stop: None,
            pre_stop_delay: Duration::ZERO,
            drain_ports: Vec::new(),
            drain_timeout: DEFAULT_DRAIN_TIMEOUT,
            post_stop: None,
            hook_timeout: DEFAULT_HOOK_TIMEOUT,
            grace: None,
            platform_limit: PlatformLimit::None,
            short_platform_limit: None,
            user: None,
            batch: false,
            ready_interval: Duration::from_secs(1),
            health_listen: None,
            ready_file: None,
            report: None,
            terminal: TerminalUse::WhenInteractive,
            parent_death_signal: None,
            warn_on_reap: false,
            log_format: LogFormat::Text,
            logs_lifecycle: true,
            is_under_systemd: false,
            notify_socket: None,
        }
    }
}

impl Options {
    /// Works out the settings that depend on the services.
    pub fn fit_to(&mut self, services: &RankedSpecs<'_>) {
        // A listener ends the run by sending QUIT to the pid in the pidfile, maybe more than once.
        let has_listener = services.values().flatten().any(|spec| spec.is_listener());
        if let Some(stop_on) = self.signal_defaults.stop_on {
            self.stop_on = if has_listener { stop_on.with(Signal::QUIT) } else { stop_on };
        }
        if let Some(second_signal) = self.signal_defaults.second_signal {
            self.second_signal = if has_listener { SecondSignal::Ignore } else { second_signal };
        }
        budget::shrink_defaults(self, services);
    }

    /// What to send for a received signal, or `None` to drop it.
    pub fn rewrite(&self, received: Signal) -> Option<Signal> {
        let rule = self.rewrites.iter().rfind(|rule| rule.from == received);
        rule.map_or(Some(received), |rule| rule.to)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Argv> {
        self.pre_stop.iter().chain(&self.post_stop)
    }

    pub fn health_port(&self) -> Option<u16> {
        Some(self.health_listen.as_ref()?.first()?.port())
    }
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
    /// Only when it tries to use it. Until then Ctrl-C reaches lameduck.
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
