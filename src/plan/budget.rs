//! How long a stop may take, step by step, and how that fits in `--grace`.

use super::{Phase, Plan, Service, ServiceId, ShutdownTimeout};
use crate::text::Limit;
use std::time::Duration;

/// Kept free at the end of the grace, for SIGKILL to take effect and for lameduck to exit.
pub const MARGIN: Duration = Duration::from_secs(1);
/// The part of the margin that no wait may use.
pub const EXIT_RESERVE: Duration = Duration::from_millis(300);
/// How long the log's last lines wait for a slow reader.
pub const READER_WAIT: Duration = Duration::from_secs(2);
/// Beyond this many, a refusal adds the phases up.
const MOST_TERMS: usize = 8;
/// The least that `--grace` must leave for the command.
const LEAST_REST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    PreStopHook,
    PreStopDelay,
    Drain,
    Stop(Phase),
    PostStopHook,
}

impl Step {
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
pub type Allowance = (Step, Option<Duration>);

/// The configured steps in order. A timeout left to `--grace` shows the least that it will be.
pub fn steps(plan: &Plan) -> Vec<Allowance> {
    let least = steps_with_rest(plan, Duration::ZERO);
    let spare = plan.grace.zip(total(&least));
    let rest = spare.map_or(Duration::ZERO, |(grace, used)| grace.saturating_sub(used));
    steps_with_rest(plan, rest.max(LEAST_REST))
}

fn steps_with_rest(plan: &Plan, rest: Duration) -> Vec<Allowance> {
    let mut steps = Vec::new();
    if plan.pre_stop.is_some() {
        steps.push((Step::PreStopHook, Some(plan.hook_timeout)));
    }
    if !plan.pre_stop_delay.is_zero() {
        steps.push((Step::PreStopDelay, Some(plan.pre_stop_delay)));
    }
    if plan.has_drain_step() {
        steps.push((Step::Drain, Some(plan.drain_timeout)));
    }
    for phase in plan.phases().rev() {
        steps.push((Step::Stop(phase[0].phase), longest_timeout(phase, rest)));
    }
    if plan.post_stop.is_some() {
        steps.push((Step::PostStopHook, Some(plan.hook_timeout)));
    }
    steps
}

fn timeout(service: &Service, rest: Duration) -> Option<Duration> {
    match service.shutdown_timeout {
        ShutdownTimeout::After(timeout) => Some(timeout),
        ShutdownTimeout::Never => None,
        ShutdownTimeout::RestOfGrace => Some(rest),
    }
}

/// The command's drain is a step by itself. A service's is part of its phase.
fn own_drain(service: &Service) -> Duration {
    let own = service.drain.filter(|_| service.phase != Phase::Command);
    own.unwrap_or_default()
}

fn longest_timeout(phase: &[Service], rest: Duration) -> Option<Duration> {
    phase.iter().try_fold(Duration::ZERO, |longest, service| {
        Some(longest.max(own_drain(service) + timeout(service, rest)?))
    })
}

/// Every step's limit plus the margin: the grace that a platform must give.
pub fn total(steps: &[Allowance]) -> Option<Duration> {
    steps
        .iter()
        .try_fold(MARGIN, |sum, step| Some(sum + step.1?))
}

/// How far into a stop the phase of `id` must be gone, for all later steps to fit in `--grace`
/// with nothing to spare. `None` without `--grace`.
pub fn latest_end(plan: &Plan, id: ServiceId) -> Option<Duration> {
    let grace = plan.grace?;
    let phase = plan.services[id].phase;
    let lower = plan.phases().take_while(|other| other[0].phase < phase);
    let phases: Duration = lower
        .filter_map(|p| longest_timeout(p, Duration::ZERO))
        .sum();
    let hook = plan.post_stop.as_ref().map(|_| plan.hook_timeout);
    Some(grace.saturating_sub(phases + hook.unwrap_or_default()))
}

/// The time from stop signal to SIGKILL for `id`, when it is asked `elapsed` into a stop.
pub fn shutdown_timeout(plan: &Plan, id: ServiceId, elapsed: Duration) -> Option<Duration> {
    let rest = latest_end(plan, id).unwrap_or_default();
    timeout(&plan.services[id], rest.saturating_sub(elapsed + MARGIN))
}

/// The longest that `phase` may take, when its turn comes `elapsed` into a stop.
pub fn limit_of(plan: &Plan, phase: Phase, elapsed: Duration) -> Option<Duration> {
    plan.ids_of(phase).try_fold(Duration::ZERO, |longest, id| {
        let drain = own_drain(&plan.services[id]);
        Some(longest.max(drain + shutdown_timeout(plan, id, elapsed + drain)?))
    })
}

/// Refuses a plan that could outlast its `--grace`, and shows the sum.
pub fn check(plan: &Plan) -> Result<(), String> {
    let Some(grace) = plan.grace else {
        return Ok(());
    };
    let steps = steps(plan);
    let total = total(&steps);
    if total.is_some_and(|total| total <= grace) {
        return Ok(());
    }
    let is_phase = |step: &&Allowance| matches!(step.0, Step::Stop(Phase::Numbered(_)));
    let phases: Vec<Allowance> = steps.iter().filter(is_phase).copied().collect();
    let mut terms = String::new();
    for step in &steps {
        let (title, limit) = match phases.len() > MOST_TERMS && is_phase(&step) {
            false => (step.0.title(), step.1),
            true if *step == phases[0] => (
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
