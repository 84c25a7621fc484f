//! How long the shutdown may take, stage by stage, and how that fits in `--grace`.

use super::{DEFAULT_SERVICE_TIMEOUT, Options, Phase, ServiceSpec, ShutdownTimeout};
use crate::types::Limit;
use std::collections::BTreeSet;
use std::time::Duration;

/// Kept free at the end of the grace, for SIGKILL to take effect and for lameduck to exit.
pub const MARGIN: Duration = Duration::from_secs(1);
/// The part of the margin that no wait may use.
pub const EXIT_RESERVE: Duration = Duration::from_millis(300);
/// How long the log's last lines wait for a slow reader.
pub const READER_WAIT: Duration = Duration::from_secs(2);
/// An error lists this many phases one by one, and adds up any more.
const MAX_LISTED_PHASES: usize = 8;
/// The least that `--grace` must leave for the first phase that shares it.
const MIN_REST: Duration = Duration::from_secs(1);
/// The least for each later one.
const MIN_RESERVE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    PreStopHook,
    PreStopDelay,
    Drain,
    Stop(Phase),
    PostStopHook,
}

impl Stage {
    pub fn title(self) -> String {
        match self {
            Self::PreStopHook => "pre-stop hook".into(),
            Self::PreStopDelay => "pre-stop delay".into(),
            Self::Drain => "drain".into(),
            Self::Stop(Phase::Command) => "shutdown timeout".into(),
            Self::Stop(Phase::Numbered(phase)) => format!("phase {phase}"),
            Self::PostStopHook => "post-stop hook".into(),
        }
    }
}

/// A stage and the longest that it may take. `None` is no limit.
pub type StageLimit = (Stage, Option<Duration>);

#[derive(Debug)]
pub struct Budget {
    grace: Option<Duration>,
    /// The stages that are set, in order. A timeout left to `--grace` shows the least it will be.
    pub stages: Vec<StageLimit>,
    /// The first phase to stop of those with a timeout that is left to `--grace`.
    first_open: Option<Phase>,
    /// What each later one is sure of.
    reserve: Duration,
    /// The stages as they would be if every open phase had only that.
    reserved: Vec<StageLimit>,
}

impl Budget {
    /// `services` are in rising order of phase.
    pub fn new(options: &Options, services: &[ServiceSpec]) -> Self {
        let is_open = |it: &&ServiceSpec| it.shutdown_timeout == ShutdownTimeout::RestOfGrace;
        let first_open = services.iter().rfind(is_open).map(|it| it.phase);
        let stages = |reserve: Duration, rest: Duration| {
            let open = |phase: Phase| {
                if first_open == Some(phase) { rest } else { reserve }
            };
            stages(options, services, open)
        };
        let fits = |reserve: Duration, rest: Duration| {
            let total = total(&stages(reserve, rest.max(MIN_REST)));
            options.grace.is_none_or(|grace| total.is_some_and(|total| total <= grace))
        };
        // If five seconds each do not fit, all the open phases get equal shares.
        let reserve = if fits(DEFAULT_SERVICE_TIMEOUT, Duration::ZERO) {
            DEFAULT_SERVICE_TIMEOUT
        } else {
            let shares = (1..).map(|count| MIN_RESERVE * count);
            let shares: Vec<Duration> =
                shares.take_while(|it| *it < DEFAULT_SERVICE_TIMEOUT).collect();
            shares[shares.partition_point(|&it| fits(it, it)).saturating_sub(1)]
        };
        let used = total(&stages(reserve, Duration::ZERO));
        let spare = options
            .grace
            .zip(used)
            .map_or(Duration::ZERO, |(grace, used)| grace.saturating_sub(used));
        // A given timeout in the same phase is part of `used`, and runs alongside the open one.
        let first = || services.iter().filter(|it| Some(it.phase) == first_open);
        let alongside = longest(first(), |it| timeout(it, Duration::ZERO)).unwrap_or_default();
        let drain = first().filter(is_open).map(own_drain).max();
        let rest = spare + alongside.saturating_sub(drain.unwrap_or_default());
        Self {
            grace: options.grace,
            stages: stages(reserve, rest.max(MIN_REST)),
            first_open,
            reserve,
            reserved: stages(reserve, reserve),
        }
    }

    /// Every stage's limit plus the margin. The platform must allow that long.
    pub fn total(&self) -> Option<Duration> {
        total(&self.stages)
    }

    /// The time that `phase` has. None is reserved for a later phase that is not `running`.
    pub fn turn(&self, phase: Phase, running: impl FnOnce() -> BTreeSet<Phase>) -> Turn {
        let Some(grace) = self.grace else {
            return Turn::default();
        };
        let running = running();
        let reserved = self.reserved.iter().filter_map(|&(stage, limit)| match stage {
            Stage::Stop(later) if later >= phase || !running.contains(&later) => None,
            Stage::Stop(_) | Stage::PostStopHook => limit,
            Stage::PreStopHook | Stage::PreStopDelay | Stage::Drain => None,
        });
        Turn {
            latest_end: Some(grace.saturating_sub(reserved.sum())),
            floor: if self.first_open == Some(phase) { Duration::ZERO } else { self.reserve },
        }
    }

    /// Refuses a shutdown that could outlast `--grace`, and shows the sum.
    pub fn check(&self) -> Result<(), String> {
        let total = self.total();
        let Some(grace) = self.grace.filter(|&grace| total.is_none_or(|it| it > grace)) else {
            return Ok(());
        };
        let is_phase = |it: &StageLimit| matches!(it.0, Stage::Stop(Phase::Numbered(_)));
        let mut terms = Vec::new();
        for run in self.stages.chunk_by(|a, b| is_phase(a) && is_phase(b)) {
            if run.len() > MAX_LISTED_PHASES {
                terms.push(format!(
                    "{} phases {}",
                    run.len(),
                    Limit(run.iter().map(|it| it.1).sum())
                ));
            } else {
                terms.extend(run.iter().map(|it| format!("{} {}", it.0.title(), Limit(it.1))));
            }
        }
        Err(format!(
            "the stop does not fit in --grace {}: {} + margin {} = {}; raise the grace or shorten a stage",
            Limit(Some(grace)),
            terms.join(" + "),
            Limit(Some(MARGIN)),
            total.map_or("no limit".into(), |sum| Limit(Some(sum)).to_string()),
        ))
    }
}

/// `open` gives each phase's timeout for the services that leave theirs to `--grace`.
fn stages(
    options: &Options,
    services: &[ServiceSpec],
    open: impl Fn(Phase) -> Duration,
) -> Vec<StageLimit> {
    let has_drain = !options.drain_ports.is_empty()
        || services.iter().any(|it| it.is_command() && it.drain.is_some());
    let waits = [
        (Stage::PreStopHook, options.pre_stop.as_ref().map(|_| options.hook_timeout)),
        (Stage::PreStopDelay, Some(options.pre_stop_delay).filter(|it| !it.is_zero())),
        (Stage::Drain, has_drain.then_some(options.drain_timeout)),
    ];
    let phases = services.chunk_by(|a, b| a.phase == b.phase).rev().map(|all| {
        let phase = all[0].phase;
        (Stage::Stop(phase), longest(all.iter(), |it| timeout(it, open(phase))))
    });
    let hook =
        options.post_stop.as_ref().map(|_| (Stage::PostStopHook, Some(options.hook_timeout)));
    waits.into_iter().filter(|it| it.1.is_some()).chain(phases).chain(hook).collect()
}

fn total(stages: &[StageLimit]) -> Option<Duration> {
    stages.iter().map(|it| it.1).chain([Some(MARGIN)]).sum()
}

fn timeout(service: &ServiceSpec, rest_of_grace: Duration) -> Option<Duration> {
    match service.shutdown_timeout {
        ShutdownTimeout::After(timeout) => Some(timeout),
        ShutdownTimeout::Never => None,
        ShutdownTimeout::RestOfGrace => Some(rest_of_grace),
    }
}

/// The command's drain is a stage by itself. A service's is part of its phase.
fn own_drain(service: &ServiceSpec) -> Duration {
    service.drain.filter(|_| !service.is_command()).unwrap_or_default()
}

/// The longest drain plus timeout among `services`.
fn longest<'a>(
    mut services: impl Iterator<Item = &'a ServiceSpec>,
    timeout: impl Fn(&ServiceSpec) -> Option<Duration>,
) -> Option<Duration> {
    services.try_fold(Duration::ZERO, |longest, it| Some(longest.max(own_drain(it) + timeout(it)?)))
}

/// The time that one phase has, when its turn comes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    /// How far into the shutdown it must be gone, for all later stages to fit in `--grace`.
    pub latest_end: Option<Duration>,
    /// The least that a timeout left to the grace will be.
    floor: Duration,
}

impl Turn {
    /// From the stop signal to SIGKILL, for a service that is signalled `elapsed` into the shutdown.
    pub fn timeout(self, service: &ServiceSpec, elapsed: Duration) -> Option<Duration> {
        let rest = self.latest_end.unwrap_or_default().saturating_sub(elapsed + MARGIN);
        timeout(service, rest.max(self.floor))
    }

    /// The longest that the whole phase may take.
    pub fn limit<'a>(
        self,
        services: impl Iterator<Item = &'a ServiceSpec>,
        elapsed: Duration,
    ) -> Option<Duration> {
        longest(services, |it| self.timeout(it, elapsed + own_drain(it)))
    }
}
