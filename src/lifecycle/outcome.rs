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

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    pub pid: Pid,
    pub role: Role,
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
    /// What the root ran, and lameduck asked to stop.
    Wrapped,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub outcome: Outcome,
    pub code: u8,
    /// A typed Ctrl-C ended the command, so lameduck ends by SIGINT too.
    pub interrupted: bool,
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
            (a, known.role, known.manner, known.is_late) == (b, end.role, end.manner, end.is_late)
        }
        _ => false,
    };
    let is_root = matches!(fact, Fact::Ended(_, end) if end.role == Role::Root);
    if is_root || !facts.iter().any(is_alike) {
        facts.push(fact);
    }
}

/// The process whose failure stands for that of a wrapper, which died of the stop signal at once.
pub fn failed_behind_wrapper(id: ServiceId, facts: &[Fact]) -> Option<End> {
    let is_dead_wrapper = |end: End| {
        end.role == Role::Root
            && matches!(
                (end.manner, end.status),
                (Manner::Obeyed(_), Status::Killed(_))
            )
    };
    let has_failed = |end: &End| end.role == Role::Wrapped && end.manner == Manner::Failed;
    let failed = ends(id, facts).find(has_failed)?;
    ends(id, facts).any(is_dead_wrapper).then_some(failed)
}

fn ends(id: ServiceId, facts: &[Fact]) -> impl Iterator<Item = End> {
    facts.iter().filter_map(move |fact| match *fact {
        Fact::Ended(service, end) if service == id => Some(end),
        _ => None,
    })
}

/// The trouble that `fact` means, before `--ok-exit`, and whether it came after the last call.
fn trouble(plan: &Plan, fact: Fact, facts: &[Fact]) -> Option<(ServiceId, Trouble, bool)> {
    let is_work = |id: ServiceId| plan.command() == Some(id) || plan.services[id].once;
    match fact {
        Fact::KeptFromRunning(id, code) if is_work(id) => Some((id, Trouble::CutOff(code), false)),
        Fact::Ended(id, end) => match (end.role, end.manner) {
            (Role::Root | Role::Daemon, Manner::Failed) => Some(Trouble::Failed(end)),
            (Role::Root | Role::Daemon, Manner::Obeyed(code)) => {
                is_work(id).then_some(Trouble::CutOff(code))
            }
            (Role::Wrapped, Manner::Failed) => {
                (failed_behind_wrapper(id, facts) == Some(end)).then_some(Trouble::Failed(end))
            }
            _ => None,
        }
        .map(|trouble| (id, trouble, end.is_late)),
        _ => None,
    }
}

pub fn ending(plan: &Plan, facts: &[Fact], circumstances: Circumstances) -> Ending {
    let was_interrupted = circumstances.was_interrupted;
    // The lowest rank gives the code, and among equals the first.
    let mut worst: Option<(Rank, u8)> = None;
    let (mut is_announced, mut interrupted) = (circumstances.is_requested, false);
    let (mut is_settled, mut missed_start) = (false, None);
    for &fact in facts {
        let ranked = match (fact, trouble(plan, fact, facts)) {
            (Fact::EndedByItself(id, code), _) => {
                let is_command = plan.command() == Some(id);
                interrupted |= is_command && was_interrupted && code == Signal::INT.exit_code();
                is_announced |= !is_command && code != 0;
                is_settled = true;
                (Rank::Cause, code)
            }
            (Fact::MissedStart(id), _) => {
                (is_announced, is_settled, missed_start) = (true, true, Some(id));
                (Rank::MissedStart, 1)
            }
            (Fact::AllDone, _) => (Rank::Cause, 0),
            (Fact::Overran(_), _) => (Rank::Timeout, Signal::KILL.exit_code()),
            (_, Some((id, trouble, is_late))) => {
                let (code, is_cut_off) = match trouble {
                    Trouble::Failed(end) => (plan.forgive(id, end.status.code()), false),
                    Trouble::CutOff(code) => (plan.forgive(id, code), true),
                };
                let is_work = plan.command() == Some(id) || plan.services[id].once;
                let is_by_key = (is_cut_off && code != 0) || code == Signal::INT.exit_code();
                interrupted |= was_interrupted && is_work && is_by_key && !is_settled;
                let rank = match () {
                    _ if code == 0 || (is_cut_off && !plan.batch) => continue,
                    _ if missed_start == Some(id) && !is_cut_off => Rank::Cause,
                    _ if is_late => Rank::Late,
                    _ if is_cut_off => Rank::CutOff,
                    _ if plan.command() == Some(id) => Rank::Command,
                    _ => Rank::Service,
                };
                (rank, code)
            }
            (_, None) => continue,
        };
        worst = worst.filter(|worst| worst.0 <= ranked.0).or(Some(ranked));
    }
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
        interrupted: interrupted && !circumstances.is_forced,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// What began the stop, when nobody asked for one.
    Cause,
    MissedStart,
    Command,
    CutOff,
    Service,
    Timeout,
    /// A failure after the last call.
    Late,
}
