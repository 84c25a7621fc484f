//! The checked settings: what to run and how to stop it.

pub mod budget;
pub mod conflicts;
mod error;
mod formats;
mod interpolate;
pub mod load;
pub mod platform;
mod service;
mod shell_script;
mod source;
mod value;
pub mod values;

pub use service::*;

use crate::types::process::User;
use crate::types::signal::{Signal, SignalSet};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// A program and its arguments.
pub type Argv = Vec<OsString>;

/// An index into [`Plan::services`].
pub type ServiceId = usize;

#[derive(Clone, Debug)]
pub struct Config {
    /// In rising phase order, and never empty. The command, if there is one, comes last.
    pub services: Vec<ServiceSpec>,
    pub stop_on: SignalSet,
    /// The signal that stops a known program is a request too, while such a program runs.
    pub stops_on_programs_signals: bool,
    pub rewrites: Vec<Rewrite>,
    pub second_signal: SecondSignal,
    pub strategy: Strategy,
    pub pre_stop: Option<Argv>,
    pub pre_stop_delay: Duration,
    pub drain_ports: Vec<u16>,
    pub drain_timeout: Duration,
    pub post_stop: Option<Argv>,
    pub hook_timeout: Duration,
    pub grace: Option<Duration>,
    /// What the grace keeps for each later phase whose timeout is not written.
    pub reserve: Duration,
    /// For the hooks. The command and the services have their own.
    pub user: Option<User>,
    pub wait_all: bool,
    pub batch: bool,
    pub ok_exits: Vec<u8>,
    pub ready_interval: Duration,
    pub health_listen: Option<Listen>,
    pub ready_file: Option<PathBuf>,
    pub report: Option<PathBuf>,
    pub terminal: TerminalUse,
    pub parent_death_signal: Option<Signal>,
    pub warn_on_reap: bool,
    pub is_under_systemd: bool,
    /// Where systemd takes notifications.
    pub notify_socket: Option<Vec<u8>>,
}

impl Config {
    /// The defaults around `services`.
    pub fn new(services: Vec<ServiceSpec>) -> Self {
        Self {
            services,
            stop_on: SignalSet::EMPTY.with(Signal::TERM).with(Signal::INT),
            stops_on_programs_signals: true,
            rewrites: Vec::new(),
            second_signal: SecondSignal::Force,
            strategy: Strategy::Rules,
            pre_stop: None,
            pre_stop_delay: Duration::ZERO,
            drain_ports: Vec::new(),
            drain_timeout: DEFAULT_DRAIN_TIMEOUT,
            post_stop: None,
            hook_timeout: Duration::from_secs(5),
            grace: None,
            reserve: DEFAULT_SERVICE_TIMEOUT,
            user: None,
            wait_all: false,
            batch: false,
            ok_exits: Vec::new(),
            ready_interval: Duration::from_secs(1),
            health_listen: None,
            ready_file: None,
            report: None,
            terminal: TerminalUse::WhenInteractive,
            parent_death_signal: None,
            warn_on_reap: false,
            is_under_systemd: false,
            notify_socket: None,
        }
    }

    pub fn command(&self) -> Option<ServiceId> {
        let last = self.services.last()?;
        (last.phase == Phase::Command).then(|| self.services.len() - 1)
    }

    /// The services of `phase`.
    pub fn ids_of(&self, phase: Phase) -> Range<ServiceId> {
        self.services.partition_point(|other| other.phase < phase)
            ..self.services.partition_point(|other| other.phase <= phase)
    }

    /// One service, or all the replicas of one. Letter case matters only if it must.
    pub fn ids_named(&self, name: &str) -> Range<ServiceId> {
        let find = |is_it: &dyn Fn(&str) -> bool| {
            let is_named =
                |it: &&ServiceSpec| is_it(it.name.as_str()) || (it.base_name().is_some_and(is_it));
            let first = self.services.iter().position(|it| is_named(&it))?;
            Some(first..first + self.services[first..].iter().take_while(is_named).count())
        };
        let exact = find(&|label| label == name);
        exact
            .or_else(|| find(&|label| label.eq_ignore_ascii_case(name)))
            .unwrap_or_default()
    }

    pub fn check(&self, id: CheckId) -> Option<&Check> {
        match id.kind {
            CheckKind::Ready => self.services[id.service].ready_check.as_ref(),
            CheckKind::Live => self.services[id.service].live_check.as_ref(),
        }
    }

    /// The services of each phase, in starting order.
    pub fn phases(&self) -> impl DoubleEndedIterator<Item = &[ServiceSpec]> {
        self.services.chunk_by(|a, b| a.phase == b.phase)
    }

    pub fn forgive(&self, id: ServiceId, code: u8) -> u8 {
        self.services[id].forgive(code)
    }

    /// Whether it has work to finish, unless it shows itself to be a server.
    pub fn is_work(&self, id: ServiceId) -> bool {
        self.command() == Some(id) || self.services[id].is_step()
    }

    /// Whether an option says that the command is a server.
    pub fn expects_traffic(&self) -> bool {
        let is_checked = self
            .command()
            .is_some_and(|id| self.services[id].ready_check.is_some());
        let shows_readiness = self.health_listen.is_some() || self.ready_file.is_some();
        is_checked || shows_readiness || !self.pre_stop_delay.is_zero() || self.has_drain_stage()
    }

    pub fn has_drain_stage(&self) -> bool {
        let is_drained = |id: ServiceId| self.services[id].drain.is_some();
        !self.drain_ports.is_empty() || self.command().is_some_and(is_drained)
    }

    /// Whether the command is all that is ever run.
    pub fn runs_one_program(&self) -> bool {
        let has_hook = self.pre_stop.is_some() || self.post_stop.is_some();
        let has_exec_check = self.services[0]
            .checks()
            .any(|it| matches!(it, Check::Exec(_)));
        self.command() == Some(0) && !has_hook && !has_exec_check
    }

    /// What to send for a received signal, or `None` to drop it.
    pub fn rewrite(&self, received: Signal) -> Option<Signal> {
        let rule = self.rewrites.iter().rfind(|rule| rule.from == received);
        rule.map_or(Some(received), |rule| rule.to)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecondSignal {
    Force,
    /// The platform is known to repeat its own signal.
    ForceUnlessRepeated,
    Ignore,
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
    /// From the start if the standard streams look interactive.
    WhenInteractive,
    /// An option shapes the stop, so Ctrl-C should reach lameduck.
    WhenItAsks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pub from: Signal,
    pub to: Option<Signal>,
}

/// Where a check connects, or the endpoint listens: the first address that works.
pub type Addresses = Vec<SocketAddr>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listen(pub Addresses);

impl Listen {
    pub fn port(&self) -> u16 {
        self.0.first().map_or(0, SocketAddr::port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    Tcp(Addresses),
    Http {
        addresses: Addresses,
        host: String,
        path: String,
    },
    Exec(Argv),
    /// The service says so itself, as it would to systemd.
    Notify,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckId {
    pub service: ServiceId,
    pub kind: CheckKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckKind {
    Ready,
    Live,
}

/// What a running lameduck is asked to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ControlRequest {
    Status { as_json: bool },
    Restart(String),
    Signal(String, Signal),
}

impl Check {
    pub fn addresses(&self) -> &[SocketAddr] {
        match self {
            Self::Tcp(addresses) | Self::Http { addresses, .. } => addresses,
            Self::Exec(_) | Self::Notify => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: log::LevelFilter,
    /// An env_logger filter, applied on top of `level`.
    pub filter: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}
