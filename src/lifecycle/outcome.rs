//! From what ended, how and when, to the outcome and the exit code.

use crate::plan::{Plan, ServiceId};
use crate::process::{Pid, Status};
use crate::signal::Signal;

const FORCED: u8 = 2;

/// Something that bears on the exit code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// It ended for good with no stop under way, and so began one.
    EndedByItself(ServiceId, u8),
    MissedStart(ServiceId),
    /// There are only steps, and all are done.
    AllDone,
    /// The stop came before it could run. The code is that of a death by the request's signal.
    KeptFromRunning(ServiceId, u8),
    /// One of its processes ended during the stop.
    Ended(ServiceId, End),
    /// It took the last call or SIGKILL to end something of it.
    Overran(ServiceId),
}

impl Fact {
    /// Whether it begins a stop that nobody asked for.
    fn is_cause(self) -> bool {
        matches!(
            self,
            Self::EndedByItself(..) | Self::MissedStart(_) | Self::AllDone
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    pub pid: Pid,
    pub role: Role,
    pub work: Work,
    pub status: Status,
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

/// What a run comes to, besides the ends of its processes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    pub is_requested: bool,
    pub is_forced: bool,
    pub was_interrupted: bool,
    pub post_stop_failed: bool,
    pub requests_cut: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    pub code: u8,
    /// A typed Ctrl-C ended the command, so lameduck ends by SIGINT too.
    pub interrupted: bool,
    pub requests_cut: usize,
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
    Failed(End),
    /// It had work to finish. With its exit code.
    CutOff(u8),
}

/// Why a stop begins, if one does, when a service ends for good with `code`.
pub fn of_own_end(plan: &Plan, id: ServiceId, code: u8) -> Option<Fact> {
    match plan.forgive(id, code) {
        code if plan.command() == Some(id) => Some(Fact::EndedByItself(id, code)),
        0 if plan.services[id].once => None,
        code => Some(Fact::EndedByItself(id, code.max(1))),
    }
}

/// Under `--wait-all` a launcher's 0 says nothing of how its daemon ends. The last to end does.
pub fn of_daemon(plan: &Plan, id: ServiceId, launcher: Status, last: Option<Status>) -> u8 {
    let has_launched = plan.forgive(id, launcher.code()) == 0;
    last.filter(|_| has_launched).unwrap_or(launcher).code()
}

/// The service, other than the command, whose failure `cause` is.
pub fn culprit(plan: &Plan, cause: Fact) -> Option<ServiceId> {
    match cause {
        Fact::EndedByItself(id, _) | Fact::MissedStart(id) => Some(id),
        _ => None,
    }
    .filter(|&id| plan.command() != Some(id))
}

/// Adds `fact`, unless it would tell nothing new. A fork loop must not fill the memory.
pub fn record(facts: &mut Vec<Fact>, fact: Fact) {
    let is_alike = |known: &Fact| match (*known, fact) {
        (Fact::Ended(a, known), Fact::Ended(b, end)) => {
            let (pid, status) = (known.pid, known.status);
            a == b && known == End { pid, status, ..end }
        }
        _ => false,
    };
    let is_root = matches!(fact, Fact::Ended(_, end) if end.role == Role::Root);
    if is_root || !facts.iter().any(is_alike) {
        facts.push(fact);
    }
}

/// The process whose failure stands for that of a wrapper, which the stop signal ended at once.
pub fn failed_behind_wrapper(id: ServiceId, facts: &[Fact]) -> Option<End> {
    let is_dead_wrapper = |end: End| {
        let is_wrapper =
            matches!(end.work, Work::Wrapper { .. }) || matches!(end.status, Status::Killed(_));
        end.role == Role::Root && matches!(end.manner, Manner::Obeyed(_)) && is_wrapper
    };
    let has_failed =
        |end: &End| matches!(end.role, Role::Wrapped { .. }) && end.manner == Manner::Failed;
    let failed = ends(id, facts).find(has_failed)?;
    ends(id, facts).any(is_dead_wrapper).then_some(failed)
}

/// Whether `work` was left undone by obeying the stop signal. Only a service may die of it cleanly.
fn is_cut_off(plan: &Plan, id: ServiceId, work: Work, facts: &[Fact]) -> bool {
    let is_step = plan.services[id].once;
    let Work::Wrapper { serves } = work else {
        return plan.batch || is_step || !(plan.expects_traffic() || work == Work::Endless);
    };
    // A wrapper takes the result of what it was waiting for, or else of all that it ran.
    let tell = |is_wanted: fn(Role) -> bool| {
        let is_well = |end: End| match (end.manner, end.work) {
            (Manner::Finished, _) => Some(true),
            (Manner::Obeyed(_), Work::Endless) => Some(!is_step),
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
        .or((serves && !is_step).then_some(true))
        .or_else(of_all);
    plan.batch || !(has_ended_well == Some(true) || (plan.expects_traffic() && !is_step))
}

/// The code, if the stop has cut off the work of `id` and nothing behind it has failed.
pub fn cut_off(plan: &Plan, id: ServiceId, facts: &[Fact]) -> Option<u8> {
    let code = |end: End| match trouble(plan, Fact::Ended(id, end), facts)? {
        (_, Trouble::CutOff(code), _) => Some(code),
        _ => None,
    };
    ends(id, facts)
        .find_map(code)
        .filter(|code| !plan.ok_exits.contains(code))
}

fn ends(id: ServiceId, facts: &[Fact]) -> impl Iterator<Item = End> {
    facts.iter().filter_map(move |fact| match *fact {
        Fact::Ended(service, end) if service == id => Some(end),
        _ => None,
    })
}

/// The trouble that `fact` means, before `--ok-exit`, and whether it came after the last call.
fn trouble(plan: &Plan, fact: Fact, facts: &[Fact]) -> Option<(ServiceId, Trouble, bool)> {
    let is_cut_off =
        |id: ServiceId, work: Work| plan.is_work(id) && is_cut_off(plan, id, work, facts);
    match fact {
        Fact::KeptFromRunning(id, code) => {
            is_cut_off(id, Work::Job).then_some((id, Trouble::CutOff(code), false))
        }
        Fact::Ended(id, end) => match (end.role, end.manner) {
            (Role::Root | Role::Daemon, Manner::Failed) => Some(Trouble::Failed(end)),
            (Role::Root | Role::Daemon, Manner::Obeyed(code)) => {
                let is_told_apart = failed_behind_wrapper(id, facts).is_some();
                (!is_told_apart && is_cut_off(id, end.work)).then_some(Trouble::CutOff(code))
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
fn is_interruption(plan: &Plan, fact: Fact) -> bool {
    let (id, code, is_obedience) = match fact {
        Fact::EndedByItself(id, code) if plan.command() == Some(id) => (id, code, false),
        Fact::KeptFromRunning(id, code) => (id, code, true),
        Fact::Ended(id, end) if !matches!(end.role, Role::Wrapped { .. }) => (
            id,
            end.status.code(),
            matches!(end.manner, Manner::Obeyed(_)),
        ),
        _ => return false,
    };
    let code = plan.forgive(id, code);
    plan.is_work(id) && code != 0 && (is_obedience || code == Signal::INT.exit_code())
}

pub fn ending(plan: &Plan, facts: &[Fact], circumstances: Circumstances) -> Ending {
    let missed_start = |id: ServiceId| facts.first() == Some(&Fact::MissedStart(id));
    let rank = |&fact: &Fact| match (fact, trouble(plan, fact, facts)) {
        // After a request, a good end does not excuse what goes wrong in the stop.
        (Fact::EndedByItself(_, 0) | Fact::AllDone, _) if circumstances.is_requested => None,
        (Fact::EndedByItself(_, code), _) => Some((Rank::Cause, code)),
        (Fact::AllDone, _) => Some((Rank::Cause, 0)),
        (Fact::MissedStart(_), _) => Some((Rank::MissedStart, 1)),
        (Fact::Overran(_), _) => Some((Rank::Timeout, Signal::KILL.exit_code())),
        (_, Some((id, trouble, is_late))) => Some(match trouble {
            Trouble::CutOff(code) if plan.ok_exits.contains(&code) => return None,
            Trouble::CutOff(code) if plan.batch && !is_late => (Rank::Command, code),
            Trouble::CutOff(code) => (Rank::CutOff, code),
            Trouble::Failed(end) => match plan.forgive(id, end.status.code()) {
                0 => return None,
                code if missed_start(id) => (Rank::Cause, code),
                code if is_late => (Rank::Late, code),
                code if plan.command() == Some(id) => (Rank::Command, code),
                code => (Rank::Service, code),
            },
        }),
        (_, None) => None,
    };
    // Among equals, the first.
    let worst = facts.iter().filter_map(rank).min_by_key(|ranked| ranked.0);
    let cause = facts.first().filter(|&&fact| fact.is_cause());
    let is_announced =
        circumstances.is_requested || cause.is_some_and(|&it| culprit(plan, it).is_some());
    let suspects = cause.map_or(facts, std::slice::from_ref);
    let interrupted =
        circumstances.was_interrupted && suspects.iter().any(|&it| is_interruption(plan, it));
    let (outcome, code) = match worst {
        _ if circumstances.is_forced => (Outcome::Forced, FORCED),
        _ if interrupted => (Outcome::Failed, Signal::INT.exit_code()),
        Some((Rank::Timeout, code)) => (Outcome::TimedOut, code),
        Some((_, code @ 1..)) => (Outcome::Failed, code),
        _ if circumstances.post_stop_failed => (Outcome::Failed, 1),
        _ => (Outcome::Clean, 0),
    };
    Ending {
        outcome: if is_announced {
            outcome
        } else {
            Outcome::Exited
        },
        code,
        requests_cut: circumstances.requests_cut,
        interrupted: interrupted && !circumstances.is_forced,
    }
}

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
