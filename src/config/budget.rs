//! How long a stop may take, step by step, and how that fits in `--grace`.

use super::{Config, DEFAULT_SERVICE_TIMEOUT, Phase, ServiceId, ServiceSpec, ShutdownTimeout};
use crate::types::text::Limit;
use std::time::Duration;

/// Kept free at the end of the grace, for SIGKILL to take effect and for lameduck to exit.
pub const MARGIN: Duration = Duration::from_secs(1);
/// The part of the margin that no wait may use.
pub const EXIT_RESERVE: Duration = Duration::from_millis(300);
/// How long the log's last lines wait for a slow reader.
pub const READER_WAIT: Duration = Duration::from_secs(2);
/// Beyond this many, a refusal adds the phases up.
const MOST_TERMS: usize = 8;
/// The least that `--grace` must leave for the first phase that shares it, and for each later one.
const LEAST_REST: Duration = Duration::from_secs(1);
const LEAST_RESERVE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    PreStopHook,
    PreStopDelay,
    Drain,
    Stop(Phase),
    PostStopHook,
}

impl Stage {
    /// Whether it is there to let the traffic move away.
    pub fn is_wait(self) -> bool {
        matches!(self, Self::PreStopHook | Self::PreStopDelay | Self::Drain)
    }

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

/// A step and the longest that it may take. `None` is no limit.
pub type StageLimit = (Stage, Option<Duration>);

/// The configured steps in order. A timeout left to `--grace` shows the least that it will be.
pub fn steps(config: &Config) -> Vec<StageLimit> {
    let least = steps_with(config, config.reserve, Duration::ZERO);
    let spare = config.grace.zip(total(&least));
    let mut rest = spare.map_or(Duration::ZERO, |(grace, used)| grace.saturating_sub(used));
    // A written timeout in the same phase has been counted, and runs beside it.
    let first = first_open_phase(config)
        .map(|phase| &config.services[config.ids_of(phase)])
        .unwrap_or_default();
    let counted = longest_timeout(first, Duration::ZERO).unwrap_or_default();
    let drains = first.iter().filter(|it| is_open(it)).map(own_drain);
    rest += counted.saturating_sub(drains.max().unwrap_or_default());
    steps_with(config, config.reserve, rest.max(LEAST_REST))
}

/// What each later phase is sure of, if its timeout is not written. That is five seconds unless
/// those do not fit, and then the first phase has as much as the others.
pub fn reserve(config: &Config) -> Duration {
    let fits = |reserve: Duration, rest: Duration| {
        let total = total(&steps_with(config, reserve, rest.max(LEAST_REST)));
        config
            .grace
            .is_none_or(|grace| total.is_some_and(|total| total <= grace))
    };
    if fits(DEFAULT_SERVICE_TIMEOUT, Duration::ZERO) {
        return DEFAULT_SERVICE_TIMEOUT;
    }
    let (mut fitting, mut too_long) = (
        1,
        DEFAULT_SERVICE_TIMEOUT.as_millis() as u32 / LEAST_RESERVE.as_millis() as u32,
    );
    while too_long - fitting > 1 {
        match fitting.midpoint(too_long) {
            middle if fits(LEAST_RESERVE * middle, LEAST_RESERVE * middle) => fitting = middle,
            middle => too_long = middle,
        }
    }
    LEAST_RESERVE * fitting
}

fn is_open(service: &ServiceSpec) -> bool {
    service.shutdown_timeout == ShutdownTimeout::RestOfGrace
}

/// The first to stop of those with a timeout that is left to `--grace`.
fn first_open_phase(config: &Config) -> Option<Phase> {
    Some(config.services.iter().rfind(|it| is_open(it))?.phase)
}

fn steps_with(config: &Config, reserve: Duration, rest: Duration) -> Vec<StageLimit> {
    let first = first_open_phase(config);
    let mut steps = Vec::new();
    if config.pre_stop.is_some() {
        steps.push((Stage::PreStopHook, Some(config.hook_timeout)));
    }
    if !config.pre_stop_delay.is_zero() {
        steps.push((Stage::PreStopDelay, Some(config.pre_stop_delay)));
    }
    if config.has_drain_stage() {
        steps.push((Stage::Drain, Some(config.drain_timeout)));
    }
    for phase in config.phases().rev() {
        let open = if first == Some(phase[0].phase) {
            rest
        } else {
            reserve
        };
        steps.push((Stage::Stop(phase[0].phase), longest_timeout(phase, open)));
    }
    if config.post_stop.is_some() {
        steps.push((Stage::PostStopHook, Some(config.hook_timeout)));
    }
    steps
}

fn timeout(service: &ServiceSpec, rest: Duration) -> Option<Duration> {
    match service.shutdown_timeout {
        ShutdownTimeout::After(timeout) => Some(timeout),
        ShutdownTimeout::Never => None,
        ShutdownTimeout::RestOfGrace => Some(rest),
    }
}

/// The command's drain is a step by itself. A service's is part of its phase.
fn own_drain(service: &ServiceSpec) -> Duration {
    let own = service.drain.filter(|_| service.phase != Phase::Command);
    own.unwrap_or_default()
}

fn longest_timeout(phase: &[ServiceSpec], rest: Duration) -> Option<Duration> {
    phase.iter().try_fold(Duration::ZERO, |longest, service| {
        Some(longest.max(own_drain(service) + timeout(service, rest)?))
    })
}

/// Every step's limit plus the margin: the grace that a platform must give.
pub fn total(steps: &[StageLimit]) -> Option<Duration> {
    steps
        .iter()
        .try_fold(MARGIN, |sum, stage| Some(sum + stage.1?))
}

/// The time that one phase has, when its turn comes in a stop.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    /// How far into the stop it must be gone, for all later steps to fit in `--grace` with nothing
    /// to spare.
    pub latest_end: Option<Duration>,
    /// The least that a timeout left to the grace will be.
    floor: Duration,
}

impl Turn {
    /// No time is kept for a later phase in which nothing `may_be_running`.
    pub fn of(config: &Config, phase: Phase, may_be_running: &dyn Fn(ServiceId) -> bool) -> Self {
        let Some(grace) = config.grace else {
            return Self {
                latest_end: None,
                floor: Duration::ZERO,
            };
        };
        let (mut kept, mut first) = (
            config
                .post_stop
                .as_ref()
                .map_or(Duration::ZERO, |_| config.hook_timeout),
            0,
        );
        for later in config.phases().take_while(|other| other[0].phase < phase) {
            if (first..first + later.len()).any(may_be_running) {
                kept += longest_timeout(later, config.reserve).unwrap_or_default();
            }
            first += later.len();
        }
        Self {
            latest_end: Some(grace.saturating_sub(kept)),
            floor: if first_open_phase(config) == Some(phase) {
                Duration::ZERO
            } else {
                config.reserve
            },
        }
    }

    /// From the stop signal to SIGKILL for `service`, when it is asked `elapsed` into the stop.
    pub fn timeout(self, service: &ServiceSpec, elapsed: Duration) -> Option<Duration> {
        let rest = self
            .latest_end
            .unwrap_or_default()
            .saturating_sub(elapsed + MARGIN);
        timeout(service, rest.max(self.floor))
    }

    /// The longest that the whole phase may take.
    pub fn limit(self, phase: &[ServiceSpec], elapsed: Duration) -> Option<Duration> {
        phase.iter().try_fold(Duration::ZERO, |longest, service| {
            let drain = own_drain(service);
            Some(longest.max(drain + self.timeout(service, elapsed + drain)?))
        })
    }
}

/// Refuses a plan that could outlast its `--grace`, and shows the sum.
pub fn check(config: &Config) -> Result<(), String> {
    let Some(grace) = config.grace else {
        return Ok(());
    };
    let steps = steps(config);
    let total = total(&steps);
    if total.is_some_and(|total| total <= grace) {
        return Ok(());
    }
    let is_phase = |stage: &&StageLimit| matches!(stage.0, Stage::Stop(Phase::Numbered(_)));
    let phases: Vec<StageLimit> = steps.iter().filter(is_phase).copied().collect();
    let mut terms = String::new();
    for stage in &steps {
        let (title, limit) = match phases.len() > MOST_TERMS && is_phase(&stage) {
            false => (stage.0.title(), stage.1),
            true if *stage == phases[0] => (
                format!("{} phases", phases.len()),
                self::total(&phases).map(|it| it - MARGIN),
            ),
            true => continue,
        };
        terms += &format!("{title} {} + ", Limit(limit));
    }
    Err(format!(
        "the stop does not fit in --grace {}: {terms}margin {} = {}; raise the grace or shorten a step",
        Limit(Some(grace)),
        Limit(Some(MARGIN)),
        total.map_or("no limit".into(), |sum| Limit(Some(sum)).to_string()),
    ))
}
