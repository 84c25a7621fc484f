//! From what ended, how and when, to the outcome and the exit code.

use crate::config::{Config, ServiceId};
use crate::types::process::{ExitStatus, Pid};
use crate::types::signal::{Signal, SignalSet};

const FORCED: u8 = 2;

/// What began a stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    #[default]
    Signal,
    /// A service, or the command, ended for good.
    Exited,
    StartTimeout,
    LiveCheck,
    MaxRestarts,
    StepsDone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin {
    pub cause: Cause,
    pub service: Option<ServiceId>,
    /// For a request, that of a death by its signal.
    pub code: u8,
}

impl Origin {
    pub fn of(cause: Cause, service: Option<ServiceId>, code: u8) -> Self {
        Self {
            cause,
            service,
            code,
        }
    }

    /// The service whose failure this is. The command's own exit is nobody's.
    pub fn culprit(self, config: &Config) -> Option<ServiceId> {
        self.service
            .filter(|&id| config.command() != Some(id) || self.cause != Cause::Exited)
    }
}

/// Something in a stop that bears on the exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// The stop came before it could run. The code is that of a death by the request's signal.
    KeptFromRunning(ServiceId, u8),
    /// One of its processes ended during the stop.
    Ended(ServiceId, ProcessExit),
    /// It took the last call or SIGKILL to end something of it.
    Overran(ServiceId),
}

impl Fact {
    pub fn service(self) -> ServiceId {
        let (Self::KeptFromRunning(id, _) | Self::Ended(id, _) | Self::Overran(id)) = self;
        id
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessExit {
    pub pid: Pid,
    pub role: Role,
    pub work: Work,
    pub status: ExitStatus,
    pub manner: Manner,
    /// It came after the last call.
    pub is_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The process that lameduck started.
    Root,
    /// Under `--wait-all`, a descendant that outlived the command.
    Daemon,
    /// What the root ran, and was asked to stop.
    Wrapped {
        /// It was the one that the root was waiting for.
        is_main: bool,
    },
}

/// What a process was doing when it was asked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Work {
    /// Something with an end of its own, for all that is known.
    #[default]
    Job,
    /// Serving or idling.
    Endless,
    /// Running something else.
    Wrapper { serves: bool },
    /// Pausing, or reading a pipeline.
    Incidental,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// It exited 0.
    Finished,
    /// It died of the stop signal, or exited 128 plus its number. With the code that stands for that.
    Obeyed(u8),
    Failed,
    /// By lameduck's SIGKILL.
    Killed,
}

impl Manner {
    /// A shell passes on the code of what it ran, so any of `stop_signals` counts for any process.
    pub fn of(status: ExitStatus, stop_signals: SignalSet) -> Self {
        match status.code() {
            0 => Self::Finished,
            code if stop_signals.iter().any(|signal| signal.exit_code() == code) => {
                Self::Obeyed(code)
            }
            _ => Self::Failed,
        }
    }
}

/// The requests that a stop left unanswered, and whose the last of them was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub count: usize,
    pub service: ServiceId,
}

/// What a run comes to, besides the ends of its processes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    pub is_requested: bool,
    pub is_forced: bool,
    pub was_interrupted: bool,
    pub post_stop_failed: bool,
    pub cut: Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunResult {
    pub outcome: Outcome,
    pub code: u8,
    /// A typed Ctrl-C ended the command, so lameduck ends by SIGINT too.
    pub interrupted: bool,
    pub cause: Cause,
    /// The one that began the stop or, after a request, whose trouble gave the code.
    pub service: Option<ServiceId>,
    pub cut: Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The command ended by itself, and nobody asked for a stop.
    Exited,
    Clean,
    Failed,
    Forced,
    TimedOut,
}

/// How one service's stop went wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Failed(ProcessExit),
    /// It had work to finish. With its exit code.
    CutOff(u8),
}

/// The process whose failure stands for that of a wrapper, which the stop signal ended at once.
pub fn failed_behind_wrapper(id: ServiceId, facts: &[Fact]) -> Option<ProcessExit> {
    let is_dead_wrapper = |end: ProcessExit| {
        let is_wrapper =
            matches!(end.work, Work::Wrapper { .. }) || matches!(end.status, ExitStatus::Killed(_));
        end.role == Role::Root && matches!(end.manner, Manner::Obeyed(_)) && is_wrapper
    };
    let has_failed = |end: &ProcessExit| {
        matches!(end.role, Role::Wrapped { .. }) && end.manner == Manner::Failed
    };
    let failed = ends(id, facts).find(has_failed)?;
    ends(id, facts).any(is_dead_wrapper).then_some(failed)
}

/// Whether `work` was left undone by obeying the stop signal. Only a service may die of it cleanly.
fn is_cut_off(config: &Config, id: ServiceId, work: Work, facts: &[Fact]) -> bool {
    let runs_once = config.services[id].is_step();
    let Work::Wrapper { serves } = work else {
        return config.batch || runs_once || !(config.expects_traffic() || work == Work::Endless);
    };
    // A wrapper takes the result of what it was waiting for, or else of all that it ran.
    let tell = |is_wanted: fn(Role) -> bool| {
        let is_well = |end: ProcessExit| match (end.manner, end.work) {
            (Manner::Finished, _) => Some(true),
            (Manner::Obeyed(_), Work::Endless) => Some(!runs_once),
            (Manner::Obeyed(_), Work::Job) => Some(false),
            _ => None,
        };
        ends(id, facts)
            .filter(|end| is_wanted(end.role))
            .filter_map(is_well)
            .min()
    };
    let of_main = tell(|role| role == Role::Wrapped { is_main: true });
    let of_all = || tell(|role| matches!(role, Role::Wrapped { .. }));
    let has_ended_well = of_main
        .or_else(of_all)
        .or((serves && !runs_once).then_some(true));
    config.batch || !(has_ended_well == Some(true) || (config.expects_traffic() && !runs_once))
}

/// The code, if the stop has cut off the work of `id` and nothing behind it has failed.
pub fn cut_off(config: &Config, id: ServiceId, facts: &[Fact]) -> Option<u8> {
    let code = |end: ProcessExit| match trouble(config, Fact::Ended(id, end), facts)? {
        (_, Trouble::CutOff(code), _) => Some(code),
        _ => None,
    };
    ends(id, facts)
        .find_map(code)
        .filter(|code| !config.ok_exits.contains(code))
}

fn ends(id: ServiceId, facts: &[Fact]) -> impl Iterator<Item = ProcessExit> {
    facts.iter().filter_map(move |fact| match *fact {
        Fact::Ended(service, end) if service == id => Some(end),
        _ => None,
    })
}

/// The trouble that `fact` means, before `--ok-exit`, and whether it came after the last call.
fn trouble(config: &Config, fact: Fact, facts: &[Fact]) -> Option<(ServiceId, Trouble, bool)> {
    let is_cut_off =
        |id: ServiceId, work: Work| config.is_work(id) && is_cut_off(config, id, work, facts);
    match fact {
        Fact::KeptFromRunning(id, code) => {
            is_cut_off(id, Work::Job).then_some((id, Trouble::CutOff(code), false))
        }
        Fact::Ended(id, end) => match (end.role, end.manner) {
            (Role::Root | Role::Daemon, Manner::Failed) => Some(Trouble::Failed(end)),
            (Role::Root | Role::Daemon, Manner::Obeyed(code)) => {
                let is_cut_off =
                    is_cut_off(id, end.work) && failed_behind_wrapper(id, facts).is_none();
                is_cut_off.then_some(Trouble::CutOff(code))
            }
            (Role::Wrapped { .. }, Manner::Failed) => {
                (failed_behind_wrapper(id, facts) == Some(end)).then_some(Trouble::Failed(end))
            }
            _ => None,
        }
        .map(|trouble| (id, trouble, end.is_late)),
        _ => None,
    }
}

/// Whether a typed Ctrl-C has ended work, whatever kind it was.
fn is_interruption(config: &Config, fact: Fact) -> bool {
    let (id, code, is_obedience) = match fact {
        Fact::KeptFromRunning(id, code) => (id, code, true),
        Fact::Ended(id, end) if !matches!(end.role, Role::Wrapped { .. }) => (
            id,
            end.status.code(),
            matches!(end.manner, Manner::Obeyed(_)),
        ),
        _ => return false,
    };
    let code = config.forgive(id, code);
    config.is_work(id) && code != 0 && (is_obedience || code == Signal::INT.exit_code())
}

pub fn ending(
    config: &Config,
    origin: Origin,
    facts: &[Fact],
    circumstances: Circumstances,
) -> RunResult {
    let own = match origin.cause {
        Cause::Signal => None,
        Cause::StartTimeout => Some((Rank::MissedStart, origin.code, origin.service)),
        // After a request, a good end does not excuse what goes wrong in the stop.
        _ if origin.code == 0 && circumstances.is_requested => None,
        _ => Some((Rank::Cause, origin.code, origin.service)),
    };
    let ranked = |&fact: &Fact| {
        rank(config, origin, fact, facts).map(|(rank, code)| (rank, code, Some(fact.service())))
    };
    // Among equals, the first.
    let worst = own
        .into_iter()
        .chain(facts.iter().filter_map(ranked))
        .min_by_key(|it| it.0);
    let interrupted = circumstances.was_interrupted
        && !circumstances.is_forced
        && match origin.cause {
            Cause::Signal => facts.iter().any(|&fact| is_interruption(config, fact)),
            _ => origin.culprit(config).is_none() && origin.code == Signal::INT.exit_code(),
        };
    let (outcome, code) = match worst {
        _ if circumstances.is_forced => (Outcome::Forced, FORCED),
        _ if interrupted => (Outcome::Failed, Signal::INT.exit_code()),
        Some((Rank::Timeout, code, _)) => (Outcome::TimedOut, code),
        Some((_, code @ 1.., _)) => (Outcome::Failed, code),
        _ if circumstances.post_stop_failed => (Outcome::Failed, 1),
        _ => (Outcome::Clean, 0),
    };
    let is_announced = circumstances.is_requested || origin.culprit(config).is_some();
    RunResult {
        outcome: if is_announced {
            outcome
        } else {
            Outcome::Exited
        },
        code,
        interrupted,
        cause: origin.cause,
        service: origin.service.or(worst.and_then(|worst| worst.2)),
        cut: circumstances.cut,
    }
}

fn rank(config: &Config, origin: Origin, fact: Fact, facts: &[Fact]) -> Option<(Rank, u8)> {
    if let Fact::Overran(_) = fact {
        return Some((Rank::Timeout, Signal::KILL.exit_code()));
    }
    let (id, trouble, is_late) = trouble(config, fact, facts)?;
    Some(match trouble {
        Trouble::CutOff(code) if config.ok_exits.contains(&code) => return None,
        Trouble::CutOff(code) if config.batch && !is_late => (Rank::Command, code),
        Trouble::CutOff(code) => (Rank::CutOff, code),
        Trouble::Failed(end) => match config.forgive(id, end.status.code()) {
            0 => return None,
            code if origin.cause == Cause::StartTimeout && origin.service == Some(id) => {
                (Rank::Cause, code)
            }
            code if is_late => (Rank::Late, code),
            code if config.command() == Some(id) => (Rank::Command, code),
            code => (Rank::Service, code),
        },
    })
}

/// The lowest gives the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// What began the stop, when nobody asked for one.
    Cause,
    MissedStart,
    Command,
    Service,
    Timeout,
    CutOff,
    /// A failure after the last call.
    Late,
}
