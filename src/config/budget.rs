//! How long the shutdown may take, stage by stage, and how that fits in `--grace`.
//!
//! A hold is a delay of a process's stop signal. A [`Rank`] is a place in the order of services. A
//! rank is overtaken when the next rank begins to stop without waiting for it to end.

use super::graph::{self, Rank, RankedSpecs};
use super::options::Options;
use super::policy::{DEFAULT_DRAIN_TIMEOUT, DEFAULT_HOOK_TIMEOUT, ShutdownTimeout, Strategy};
use super::service::{DEFAULT_SHUTDOWN_TIMEOUT, Kind, Phase, ServiceSpec};
use crate::types::{Limit, Time};
use std::cell::LazyCell;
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
/// Without `--grace`, each service that shares a deadline has at least this long from its own signal.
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

#[derive(Clone, Copy, Debug)]
pub struct StageLimit {
    pub stage: Stage,
    /// The longest that the stage may take. `None` is no limit.
    pub limit: Option<Duration>,
}

#[derive(Debug)]
pub struct Budget {
    grace: Option<Duration>,
    /// The stages that are set, in order, with one for each rank of a phase. The shared time is
    /// shown under the first rank to use it.
    pub stages: Vec<StageLimit>,
    /// The limits that the user gave to the services of each rank, where there are any.
    given: Vec<RankTime>,
    /// What `--grace` must leave besides, for the services of each rank that share a deadline.
    least_shared: Vec<RankTime>,
    post_stop: Duration,
}

#[derive(Debug)]
struct RankTime {
    rank: Rank,
    time: Duration,
}

impl Budget {
    pub fn new(options: &Options, services: &[ServiceSpec]) -> Self {
        Self::of_ranks(options, &graph::ranked(services))
    }

    pub fn of_ranks(options: &Options, services: &RankedSpecs<'_>) -> Self {
        let ranks: Vec<RankLimits> = services
            .iter()
            .rev()
            .map(|(&rank, specs)| RankLimits::of(options, rank, specs))
            .collect();
        let stages_with = |limits: &[Option<Duration>]| {
            let phases = ranks.iter().map(|limits| Stage::Stop(limits.rank.phase));
            let phases = phases.zip(limits).map(|(stage, &limit)| StageLimit { stage, limit });
            stages(options, services, phases)
        };
        let limits = match options.grace {
            None => without_grace(&ranks),
            Some(grace) => {
                let mut limits = least_limits(&ranks);
                let used = total(&stages_with(&limits));
                let spare = used.map_or(Duration::ZERO, |used| grace.saturating_sub(used));
                if let Some(first) = ranks.iter().position(RankLimits::shares_deadline) {
                    limits[first] = limits[first].map(|limit| limit + spare);
                }
                limits
            }
        };

        let mut given = Vec::new();
        let mut least_shared = Vec::new();
        for (limits, least) in ranks.iter().zip(least_limits(&ranks)) {
            let Some(own) = limits.with_shared(Duration::ZERO) else {
                continue;
            };
            if !own.is_zero() {
                given.push(RankTime { rank: limits.rank, time: own });
            }
            if let Some(least) = least
                && least > own
            {
                least_shared.push(RankTime { rank: limits.rank, time: least - own });
            }
        }

        let post_stop =
            if options.post_stop.is_some() { options.hook_timeout.value } else { Duration::ZERO };
        Self { grace: options.grace, stages: stages_with(&limits), given, least_shared, post_stop }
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
        let grace = self.grace?;
        let running = LazyCell::new(running);
        let mut reserved = self.post_stop;
        for other in &self.given {
            if other.rank < rank && running.contains(&other.rank) {
                reserved += other.time;
            }
        }
        Some(grace.saturating_sub(reserved))
    }

    /// The least that must be left for the services after `rank` that share a deadline.
    pub fn least_shared_after(&self, rank: Rank) -> Duration {
        self.least_shared.iter().filter(|other| other.rank < rank).map(|other| other.time).sum()
    }

    /// Refuses a shutdown that could outlast `--grace`, and shows the sum.
    pub fn check(&self) -> Result<(), String> {
        let Some(grace) = self.grace else {
            return Ok(());
        };
        let total = match self.total() {
            Some(total) if total <= grace => return Ok(()),
            Some(total) => Limit(Some(total)).to_string(),
            None => "no limit".into(),
        };
        Err(format!(
            "the stop does not fit in --grace {}: {}margin {} = {total}; raise the grace or shorten a stage",
            Limit(Some(grace)),
            self.terms(),
            Limit(Some(MARGIN)),
        ))
    }

    /// The stages that take any time, each followed by ` + `.
    fn terms(&self) -> String {
        let is_phase =
            |limited: &StageLimit| matches!(limited.stage, Stage::Stop(Phase::Numbered(_)));
        let mut stages = self.stages.clone();
        stages.retain(|stage| stage.limit != Some(Duration::ZERO));

        let mut terms = String::new();
        for run in stages.chunk_by(|first, second| is_phase(first) && is_phase(second)) {
            if run.len() > MAX_LISTED_PHASES {
                let sum = run.iter().map(|stage| stage.limit).sum();
                terms += &format!("{} phases {} + ", run.len(), Limit(sum));
            } else {
                for &StageLimit { stage, limit } in run {
                    terms += &format!("{} {} + ", stage.title(), Limit(limit));
                }
            }
        }
        terms
    }
}

/// Shortens the hooks' and the drain's default limits, in proportion, until they fit in `--grace`.
pub(super) fn shrink_defaults(options: &mut Options, services: &RankedSpecs<'_>) {
    let Some(grace) = options.grace else {
        return;
    };
    // An earlier call may have shrunk the defaults for other services.
    if !options.hook_timeout.is_given {
        options.hook_timeout = DEFAULT_HOOK_TIMEOUT;
    }
    if !options.drain_timeout.is_given {
        options.drain_timeout = DEFAULT_DRAIN_TIMEOUT;
    }

    let budget = Budget::of_ranks(options, services);
    let excess = match budget.total() {
        Some(total) if total > grace => total - grace,
        Some(_) | None => return,
    };

    let defaults = budget.stages.iter().filter_map(|&StageLimit { stage, limit }| match stage {
        Stage::PreStopHook | Stage::PostStopHook if !options.hook_timeout.is_given => limit,
        Stage::Drain if !options.drain_timeout.is_given => limit,
        Stage::PreStopHook
        | Stage::PostStopHook
        | Stage::Drain
        | Stage::PreStopDelay
        | Stage::Stop(_) => None,
    });
    let wanted = defaults.sum::<Duration>().as_millis().max(1);
    let left = wanted.saturating_sub(excess.as_nanos().div_ceil(1_000_000));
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
    /// The longest drain among the services that share a deadline. `None` if there are none.
    shared_drain: Option<Duration>,
}

impl RankLimits {
    fn of(options: &Options, rank: Rank, services: &[&ServiceSpec]) -> Self {
        let own = services.iter().map(|service| match service.shutdown_timeout {
            ShutdownTimeout::After(timeout) | ShutdownTimeout::ByDefault(timeout) => {
                Some(time_for_drain(options, service) + time_for_holds(options, service) + timeout)
            }
            ShutdownTimeout::Shared => Some(Duration::ZERO),
            ShutdownTimeout::Never => None,
        });
        let shared_drain = services
            .iter()
            .filter(|service| service.shutdown_timeout == ShutdownTimeout::Shared)
            .map(|service| time_for_drain(options, service))
            .max();
        Self { rank, own: longest(own), shared_drain }
    }

    fn shares_deadline(&self) -> bool {
        self.shared_drain.is_some()
    }

    /// The rank's limit if the services that share a deadline get `timeout` after their drain.
    fn with_shared(&self, timeout: Duration) -> Option<Duration> {
        let own = self.own?;
        match self.shared_drain {
            Some(drain) => Some(own.max(drain + timeout)),
            None => Some(own),
        }
    }
}

/// What a service's drain adds to the limit of its rank.
fn time_for_drain(options: &Options, service: &ServiceSpec) -> Duration {
    // The command's drain is a stage by itself.
    if service.is_command() {
        return Duration::ZERO;
    }
    match service.drain {
        // Under `--grace`, a default drain takes only the time that is to spare.
        Some(limit) if limit.is_given || options.grace.is_none() => limit.value,
        Some(_) | None => Duration::ZERO,
    }
}

/// No hold takes more than half of the timeout.
pub fn longest_hold(timeout: Duration) -> Duration {
    timeout / 2
}

/// By how much holds may put off SIGKILL, since the service's timeout runs from the held signal.
pub fn longest_postponement(service: &ServiceSpec) -> Duration {
    match service.shutdown_timeout {
        // A service is drained instead of being held.
        _ if service.drain.is_some() && !service.is_command() => Duration::ZERO,
        // The command's default is chosen to fit in the platforms' default limits.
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

/// What each rank needs of `--grace`. A rank that can overtake all of the one before it needs no
/// shared time of its own.
fn least_limits(ranks: &[RankLimits]) -> Vec<Option<Duration>> {
    let mut least = Vec::new();
    let mut can_overtake = false;
    for limits in ranks {
        let shared = if can_overtake { Duration::ZERO } else { MIN_SHARED };
        least.push(limits.with_shared(shared));
        can_overtake = limits.shares_deadline() && limits.own == Some(Duration::ZERO);
    }
    least
}

/// How much each rank adds to the shutdown at worst. Ranks overlap once one is overtaken.
fn without_grace(ranks: &[RankLimits]) -> Vec<Option<Duration>> {
    // All times count from the command's end.
    let deadline = DEFAULT_SHUTDOWN_TIMEOUT;
    let mut next_turn = Duration::ZERO;
    let mut end = Duration::ZERO;
    let mut added = Vec::new();
    for limits in ranks {
        if limits.rank.phase == Phase::Command {
            added.push(limits.own);
            continue;
        }
        let Some(own) = limits.own else {
            added.push(None);
            continue;
        };

        let turn = next_turn;
        let end_before = end;
        next_turn += own;
        if let Some(drain) = limits.shared_drain {
            end = end.max(deadline).max(turn + drain + MIN_SERVICE_TIMEOUT);
            let until = if turn < deadline { deadline } else { turn + MIN_SERVICE_TIMEOUT };
            let overtaken_at = quarter_left(Duration::ZERO, deadline).max(halfway(turn, until));
            next_turn = next_turn.max(overtaken_at);
        }
        end = end.max(next_turn);
        added.push(Some(end - end_before));
    }
    added
}

/// The time from which the next services no longer wait for one that shares the `deadline`.
pub fn quarter_left(start: Time, deadline: Time) -> Time {
    deadline - deadline.saturating_sub(start) / 4
}

/// A service whose turn comes late is still waited for until this time, so that the order is kept.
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

    let mut stages = Vec::new();
    if options.pre_stop.is_some() {
        stages.push(StageLimit { stage: Stage::PreStopHook, limit: Some(hook_timeout) });
    }
    if !options.pre_stop_delay.is_zero() {
        stages.push(StageLimit { stage: Stage::PreStopDelay, limit: Some(options.pre_stop_delay) });
    }
    if has_drain {
        stages.push(StageLimit { stage: Stage::Drain, limit: Some(options.drain_timeout.value) });
    }
    stages.extend(phases);
    if options.post_stop.is_some() {
        stages.push(StageLimit { stage: Stage::PostStopHook, limit: Some(hook_timeout) });
    }
    stages
}

fn total(stages: &[StageLimit]) -> Option<Duration> {
    let sum: Option<Duration> = stages.iter().map(|stage| stage.limit).sum();
    Some(sum? + MARGIN)
}

/// `None`, which is no limit, is longer than any.
pub fn longest(limits: impl Iterator<Item = Option<Duration>>) -> Option<Duration> {
    let mut longest = Duration::ZERO;
    for limit in limits {
        longest = longest.max(limit?);
    }
    Some(longest)
}
