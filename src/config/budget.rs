//! How long the shutdown may take, stage by stage, and how that fits in `--grace`.

use super::graph::{self, Rank, RankedSpecs};
use super::options::Options;
use super::policy::{
    DEFAULT_DRAIN_TIMEOUT, DEFAULT_HOOK_TIMEOUT, ShutdownTimeout, Strategy, TimeLimit,
};
use super::service::{DEFAULT_SHUTDOWN_TIMEOUT, Kind, Phase, ServiceSpec};
use crate::types::{Limit, Time};
use std::collections::BTreeSet;
use std::time::Duration;

/// Kept free at the end of the grace, for SIGKILL to take effect and for lameduck to exit.
pub const MARGIN: Duration = Duration::from_secs(1);
/// The part of the margin that no wait may use.
pub const EXIT_RESERVE: Duration = Duration::from_millis(300);
/// How long the log's last lines wait for a slow reader.
pub const READER_WAIT: Duration = Duration::from_secs(2);
/// The least that `--grace` must leave for the services that share a deadline.
pub const MIN_SHARED: Duration = Duration::from_secs(1);
/// Without `--grace`, each of those services has at least this long from its own signal.
pub const MIN_SERVICE_TIMEOUT: Duration = Duration::from_secs(5);
/// A default limit shrinks no further than this.
const MIN_SHRUNK: Duration = Duration::from_millis(200);
/// An error lists this many phases one by one, and adds up any more.
const MAX_LISTED_PHASES: usize = 8;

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
    /// The stages that are set, in order, with one for each rank of a phase. The shared time is
    /// shown under the first to use it.
    pub stages: Vec<StageLimit>,
    /// The limits that the user gave to the services of each rank, where there are any.
    given: Vec<(Rank, Duration)>,
    /// What `--grace` must leave besides, for the services of each rank that share a deadline.
    least_shared: Vec<(Rank, Duration)>,
    post_stop: Duration,
}

impl Budget {
    pub fn new(options: &Options, services: &[ServiceSpec]) -> Self {
        Self::of_ranks(options, &graph::ranked(services))
    }

    pub fn of_ranks(options: &Options, services: &RankedSpecs<'_>) -> Self {
        let limits_of = |(&rank, specs): (&Rank, &Vec<&ServiceSpec>)| {
            RankLimits::of(options, rank, specs.iter().copied())
        };
        let ranks: Vec<RankLimits> = services.iter().rev().map(limits_of).collect();
        let stages_with = |limits: &[Option<Duration>]| {
            stages(
                options,
                services,
                ranks.iter().map(|it| Stage::Stop(it.rank.phase)).zip(limits.iter().copied()),
            )
        };
        let limits = match options.grace {
            None => without_grace(&ranks),
            Some(grace) => {
                let mut limits = least_limits(&ranks);
                let spare = total(&stages_with(&limits))
                    .map_or(Duration::ZERO, |used| grace.saturating_sub(used));
                if let Some(first) = ranks.iter().position(|it| it.shared_drain.is_some()) {
                    limits[first] = limits[first].map(|it| it + spare);
                }
                limits
            }
        };
        let given = ranks.iter().filter_map(|it| Some((it.rank, it.with_shared(Duration::ZERO)?)));
        let least_shared = ranks.iter().zip(least_limits(&ranks)).filter_map(|(limits, least)| {
            Some((limits.rank, least?.saturating_sub(limits.with_shared(Duration::ZERO)?)))
        });
        Self {
            least_shared: least_shared.filter(|(_, time)| !time.is_zero()).collect(),
            grace: options.grace,
            stages: stages_with(&limits),
            given: given.filter(|it| !it.1.is_zero()).collect(),
            post_stop: options
                .post_stop
                .as_ref()
                .map_or(Duration::ZERO, |_| options.hook_timeout.value),
        }
    }

    /// Every stage's limit plus the margin. The platform must allow that long.
    pub fn total(&self) -> Option<Duration> {
        total(&self.stages)
    }

    /// How far into the shutdown `rank` must be gone, for the later stages to fit in `--grace`. No
    /// time is reserved for a later rank that is not `running`.
    pub fn latest_end(
        &self,
        rank: Rank,
        running: impl FnOnce() -> BTreeSet<Rank>,
    ) -> Option<Duration> {
        let (grace, running) = (self.grace?, std::cell::LazyCell::new(running));
        let reserved = self.given.iter().filter(|it| it.0 < rank && running.contains(&it.0));
        Some(grace.saturating_sub(self.post_stop + reserved.map(|it| it.1).sum::<Duration>()))
    }

    /// The least that must be left for the services after `rank` that share a deadline.
    pub fn least_shared_after(&self, rank: Rank) -> Duration {
        self.least_shared.iter().filter(|(other, _)| *other < rank).map(|(_, time)| *time).sum()
    }

    /// Refuses a shutdown that could outlast `--grace`, and shows the sum.
    pub fn check(&self) -> Result<(), String> {
        let total = self.total();
        let Some(grace) = self.grace.filter(|&grace| total.is_none_or(|it| it > grace)) else {
            return Ok(());
        };
        let is_phase = |it: &StageLimit| matches!(it.0, Stage::Stop(Phase::Numbered(_)));
        let stages =
            Vec::from_iter(self.stages.iter().copied().filter(|it| it.1 != Some(Duration::ZERO)));
        let mut terms = String::new();
        for run in stages.chunk_by(|a, b| is_phase(a) && is_phase(b)) {
            if run.len() > MAX_LISTED_PHASES {
                terms +=
                    &format!("{} phases {} + ", run.len(), Limit(run.iter().map(|it| it.1).sum()));
            } else {
                terms.extend(run.iter().map(|it| format!("{} {} + ", it.0.title(), Limit(it.1))));
            }
        }
        Err(format!(
            "the stop does not fit in --grace {}: {terms}margin {} = {}; raise the grace or shorten a stage",
            Limit(Some(grace)),
            Limit(Some(MARGIN)),
            total.map_or("no limit".into(), |sum| Limit(Some(sum)).to_string()),
        ))
    }
}

/// Shortens the hooks' and the drain's default limits, in proportion, until they fit in `--grace`.
pub(super) fn shrink_defaults(options: &mut Options, services: &RankedSpecs<'_>) {
    if options.grace.is_none() {
        return;
    }
    for (limit, default) in [
        (&mut options.hook_timeout, DEFAULT_HOOK_TIMEOUT),
        (&mut options.drain_timeout, DEFAULT_DRAIN_TIMEOUT),
    ] {
        if !limit.is_given {
            *limit = default;
        }
    }
    let budget = Budget::of_ranks(options, services);
    let Some((grace, total)) = options.grace.zip(budget.total()).filter(|it| it.1 > it.0) else {
        return;
    };
    let defaults = budget.stages.iter().filter_map(|&(stage, limit)| match stage {
        Stage::PreStopHook | Stage::PostStopHook if !options.hook_timeout.is_given => limit,
        Stage::Drain if !options.drain_timeout.is_given => limit,
        _ => None,
    });
    let wanted = defaults.sum::<Duration>().as_millis().max(1);
    let left = wanted.saturating_sub((total - grace).as_nanos().div_ceil(1_000_000));
    for limit in [&mut options.hook_timeout, &mut options.drain_timeout] {
        if !limit.is_given {
            let share = limit.value.as_millis() * left / wanted;
            limit.value = Duration::from_millis(share as u64).max(MIN_SHRUNK);
        }
    }
}

struct RankLimits {
    rank: Rank,
    /// The longest drain, hold and timeout among the services that have a timeout of their own.
    own: Option<Duration>,
    /// The longest drain among the others. `None` if there are none.
    shared_drain: Option<Duration>,
}

impl RankLimits {
    fn of<'a>(
        options: &Options,
        rank: Rank,
        services: impl Iterator<Item = &'a ServiceSpec> + Clone,
    ) -> Self {
        let drain = |service: &ServiceSpec| {
            // The command's drain is a stage by itself. Under `--grace`, a default drain takes
            // only the time that is to spare.
            let counts =
                |it: &TimeLimit| !service.is_command() && (it.is_given || options.grace.is_none());
            service.drain.filter(counts).map_or(Duration::ZERO, |it| it.value)
        };
        let own = services.clone().map(|service| match service.shutdown_timeout {
            ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout) => {
                Some(drain(service) + time_for_holds(options, service) + timeout)
            }
            ShutdownTimeout::Shared => Some(Duration::ZERO),
            ShutdownTimeout::Never => None,
        });
        let shared = services.filter(|it| it.shutdown_timeout == ShutdownTimeout::Shared);
        Self { rank, own: longest(own), shared_drain: shared.map(drain).max() }
    }

    fn with_shared(&self, timeout: Duration) -> Option<Duration> {
        Some(self.own?.max(self.shared_drain.map_or(Duration::ZERO, |drain| drain + timeout)))
    }
}

/// No hold takes more than half of the timeout.
pub fn longest_hold(timeout: Duration) -> Duration {
    timeout / 2
}

/// By how much holds may put off SIGKILL, since the service's timeout runs from the held signal.
pub fn longest_postponement(service: &ServiceSpec) -> Duration {
    match service.shutdown_timeout {
        // A service is drained in the place of being held.
        _ if service.drain.is_some() && !service.is_command() => Duration::ZERO,
        // This one is chosen to fit in the platforms' default limits.
        ShutdownTimeout::ByDefault(_) if service.is_command() => Duration::ZERO,
        ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout) => {
            longest_hold(timeout)
        }
        ShutdownTimeout::Shared | ShutdownTimeout::Never => Duration::ZERO,
    }
}

/// What holds may add to a requested stop. Under `--grace` they add only the time that is to spare.
pub fn time_for_holds(options: &Options, service: &ServiceSpec) -> Duration {
    let may_be_held = options.strategy == Strategy::Rules
        && !service.stops_whole_group
        && service.drain.is_none();
    if options.grace.is_none() && (may_be_held || service.kind == Kind::Scheduled) {
        longest_postponement(service)
    } else {
        Duration::ZERO
    }
}

/// What each rank needs of `--grace`. One that can overtake all of the one before needs no more.
fn least_limits(ranks: &[RankLimits]) -> Vec<Option<Duration>> {
    let can_be_overtaken =
        ranks.iter().map(|it| it.shared_drain.is_some() && it.own == Some(Duration::ZERO));
    let with_before = ranks.iter().zip([false].into_iter().chain(can_be_overtaken));
    with_before
        .map(|(it, overtakes)| it.with_shared(if overtakes { Duration::ZERO } else { MIN_SHARED }))
        .collect()
}

/// How much each rank adds to the shutdown at worst. They overlap once one is overtaken.
fn without_grace(ranks: &[RankLimits]) -> Vec<Option<Duration>> {
    // Both count from the command's end.
    let (mut turn, mut end) = (Duration::ZERO, Duration::ZERO);
    let added = |limits: &RankLimits| {
        let own = limits.own.filter(|_| limits.rank.phase != Phase::Command);
        let Some(own) = own else {
            return limits.own;
        };
        let (since, end_before, deadline) = (turn, end, DEFAULT_SHUTDOWN_TIMEOUT);
        turn += own;
        if let Some(drain) = limits.shared_drain {
            end = end.max(deadline).max(since + drain + MIN_SERVICE_TIMEOUT);
            let until = if since < deadline { deadline } else { since + MIN_SERVICE_TIMEOUT };
            turn = turn.max(quarter_left(Duration::ZERO, deadline)).max(halfway(since, until));
        }
        end = end.max(turn);
        Some(end - end_before)
    };
    ranks.iter().map(added).collect()
}

/// From then on, the next services do not wait for one that shares the `deadline`.
pub fn quarter_left(start: Time, deadline: Time) -> Time {
    deadline - deadline.saturating_sub(start) / 4
}

/// One whose turn comes late is still waited for until then, so that the order is kept.
pub fn halfway(turn: Time, end: Time) -> Time {
    turn + end.saturating_sub(turn) / 2
}

fn stages(
    options: &Options,
    services: &RankedSpecs<'_>,
    phases: impl Iterator<Item = StageLimit>,
) -> Vec<StageLimit> {
    let has_drain = !options.drain_ports.is_empty()
        || services.values().flatten().any(|spec| spec.is_command() && spec.drain.is_some());
    let hook_timeout = options.hook_timeout.value;
    let waits = [
        (Stage::PreStopHook, options.pre_stop.as_ref().map(|_| hook_timeout)),
        (Stage::PreStopDelay, Some(options.pre_stop_delay).filter(|it| !it.is_zero())),
        (Stage::Drain, has_drain.then_some(options.drain_timeout.value)),
    ];
    let hook = options.post_stop.as_ref().map(|_| (Stage::PostStopHook, Some(hook_timeout)));
    waits.into_iter().filter(|it| it.1.is_some()).chain(phases).chain(hook).collect()
}

fn total(stages: &[StageLimit]) -> Option<Duration> {
    stages.iter().map(|it| it.1).chain([Some(MARGIN)]).sum()
}

/// `None`, which is no limit, is longer than any.
pub fn longest(mut limits: impl Iterator<Item = Option<Duration>>) -> Option<Duration> {
    limits.try_fold(Duration::ZERO, |longest, it| Some(longest.max(it?)))
}
