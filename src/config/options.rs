//! The settings that hold for the whole run.

use super::check::Addresses;
use super::load::Format;
use super::policy::{
    CutOffPolicy, DEFAULT_DRAIN_TIMEOUT, DEFAULT_HOOK_TIMEOUT, LogFormat, PlatformLimit, Rewrite,
    SecondSignal, SignalPolicy, Strategy, TerminalUse, TimeLimit,
};
use super::types::Argv;
use crate::types::{Signal, SignalSet, User};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    /// The paths of `--config`.
    pub files: Vec<PathBuf>,
    /// The format of all the files. With `None`, each file's name decides.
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
    /// The user for the hooks. The command and the services each have their own `user`.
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
    /// The log has lines for the services' starts and exits. If false, another module may write
    /// such lines instead.
    pub logs_lifecycle: bool,
    pub is_under_systemd: bool,
    /// Where systemd takes notifications.
    pub notify_socket: Option<Vec<u8>>,
}

/// The signal settings without an event listener. `None` for a setting that the user has given.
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
    /// What to send for a received signal, or `None` to drop it.
    pub fn rewrite(&self, received: Signal) -> Option<Signal> {
        match self.rewrites.iter().rfind(|rule| rule.from == received) {
            Some(rule) => rule.to,
            None => Some(received),
        }
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Argv> {
        self.pre_stop.iter().chain(&self.post_stop)
    }

    pub fn health_port(&self) -> Option<u16> {
        Some(self.health_listen.as_ref()?.first()?.port())
    }
}
