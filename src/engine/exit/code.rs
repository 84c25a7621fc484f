//! From the services' results to the outcome and the exit code.

use super::result::{ExitKind, Exits, ProcessExit, Relation, ServiceResult};
use crate::config::{ServiceId, ServiceSpec};
use crate::types::{ExitStatus, Pid, Signal, Time};
use std::collections::BTreeMap;

/// What began the shutdown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    #[default]
    Signal,
    /// A service, or the command, ended and is not restarted.
    Exited,
    StartTimeout,
    LiveCheck,
    MaxRestarts,
    MaxFailures,
    StepsDone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Origin {
    pub cause: Cause,
    pub service: Option<ServiceId>,
    /// For a signal, the code of a death by it.
    pub code: u8,
    /// A service failed. The command's own exit is no failure of the run, whatever its code.
    pub is_failure: bool,
}

/// How many requests were left unanswered, and whose the last one was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    pub count: usize,
    pub service: Option<ServiceId>,
}

/// A process beside a service's main one that failed when it was stopped, or was a job and died.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lost {
    pub pid: Pid,
    pub name: String,
    pub status: ExitStatus,
}

/// What bears on the exit code besides the exits of processes.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances<'a> {
    pub was_signalled: bool,
    pub was_forced: bool,
    pub ctrl_c_was_typed: bool,
    pub post_stop_failed: bool,
    /// How many requests each service left unanswered.
    pub dropped: &'a BTreeMap<ServiceId, usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunResult {
    pub outcome: Outcome,
    pub code: u8,
    /// A typed Ctrl-C ended the command, so lameduck ends by SIGINT too.
    pub interrupted: bool,
    pub cause: Cause,
    /// The service that began the shutdown or, after a signal, the one that gave the code.
    pub service: Option<ServiceId>,
    pub dropped: Dropped,
    /// The first of each service.
    pub lost: Vec<Lost>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The command ended by itself, and nobody asked for a shutdown.
    Exited,
    Clean,
    /// The code is 0, although something was cut or failed.
    Incomplete,
    Failed,
    Forced,
    TimedOut,
}

#[derive(Debug)]
pub struct StopResults {
    is_batch: bool,
    command: Option<ServiceId>,
    origin: Origin,
    exits: BTreeMap<ServiceId, Exits>,
    /// The command or a step died of the stop signal, or never got to run.
    work_was_signalled: bool,
}

/// What a row of [`PRECEDENCE`] may look at.
struct Run<'a> {
    results: &'a StopResults,
    origin: Origin,
    circumstances: Circumstances<'a>,
}

/// An exit code, and the service that it came from.
type Code = (u8, Option<ServiceId>);

type Test = fn(&Run<'_>) -> Option<Code>;

/// The first row that gives a code decides. With none, the shutdown was clean.
#[rustfmt::skip]
const PRECEDENCE: &[(Outcome, Test)] = &[
    (Outcome::Forced, |run| run.circumstances.was_forced.then_some((2, None))),
    (Outcome::Failed, |run| run.was_interrupted().then_some((Signal::INT.exit_code(), None))),
    // A service that missed its start timeout says more by its own code than by 1.
    (Outcome::Failed, |run| run.failure(|id, _| run.origin.cause == Cause::StartTimeout && run.origin.service == Some(id))),
    (Outcome::Failed, |run| (run.origin.cause != Cause::Signal && run.origin.code != 0).then_some((run.origin.code, None))),
    // If the command ended well by itself, what happens to its leftovers does not change the code.
    (Outcome::Failed, |run| (run.ended_by_itself() && run.circumstances.post_stop_failed).then_some((1, None))),
    (Outcome::Clean, |run| run.ended_by_itself().then_some((0, None))),
    (Outcome::Failed, |run| run.failure(|id, is_late| !is_late && run.results.command == Some(id))),
    (Outcome::Failed, |run| run.interruption().filter(|_| run.results.is_batch)),
    (Outcome::Failed, |run| run.failure(|_, is_late| !is_late)),
    (Outcome::TimedOut, |run| run.find(|it| (it == ServiceResult::TimedOut).then_some(Signal::KILL.exit_code()))),
    (Outcome::Failed, |run| run.interruption()),
    (Outcome::Failed, |run| run.failure(|_, _| true)),
    (Outcome::Failed, |run| run.circumstances.post_stop_failed.then_some((1, None))),
    (Outcome::Incomplete, |run| run.find(|it| (it == ServiceResult::Incomplete).then_some(0))),
];

impl StopResults {
    pub fn new(is_batch: bool, command: Option<ServiceId>) -> Self {
        Self {
            is_batch,
            command,
            origin: Origin::default(),
            exits: BTreeMap::new(),
            work_was_signalled: false,
        }
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn set_origin(&mut self, origin: Origin) {
        self.origin = origin;
    }

    pub fn add(&mut self, id: ServiceId, spec: &ServiceSpec, exit: ProcessExit, now: Time) {
        let code = spec.forgive(exit.status.code());
        self.work_was_signalled |= (spec.is_command() || (spec.is_step() && spec.is_essential))
            && matches!(exit.relation, Relation::Main | Relation::Daemon)
            && code != 0
            && (matches!(exit.kind, ExitKind::Signalled(_)) || code == Signal::INT.exit_code());
        self.exits.entry(id).or_default().add(spec, self.is_batch, exit, now);
    }

    pub fn set_timed_out(&mut self, id: ServiceId, spec: &ServiceSpec) {
        self.exits.entry(id).or_default().set_timed_out(spec);
    }

    /// Cut requests are left out, since they are counted only at the very end.
    pub fn of(&self, id: ServiceId) -> ServiceResult<'_> {
        self.exits.get(&id).map_or(ServiceResult::Clean, |it| it.result(false))
    }

    pub fn run_result(&self, circumstances: Circumstances<'_>) -> RunResult {
        let (results, origin) = (self, self.origin);
        let run = Run { results, origin, circumstances };
        let row = PRECEDENCE.iter().find_map(|(outcome, code)| Some((*outcome, code(&run)?)));
        let (outcome, (code, service)) = row.unwrap_or((Outcome::Clean, (0, None)));
        let is_reported = circumstances.was_signalled || origin.is_failure;
        let lost = self.exits.values().rev().filter_map(Exits::lost);
        RunResult {
            outcome: if is_reported { outcome } else { Outcome::Exited },
            code,
            interrupted: run.was_interrupted() && !circumstances.was_forced,
            cause: origin.cause,
            service: origin.service.or(service),
            dropped: Dropped {
                count: circumstances.dropped.values().sum(),
                service: circumstances.dropped.keys().next_back().copied(),
            },
            lost: lost
                .map(|it| Lost { pid: it.pid, name: it.name.clone(), status: it.status })
                .collect(),
        }
    }
}

impl Run<'_> {
    fn ended_by_itself(&self) -> bool {
        self.origin.cause != Cause::Signal && !self.circumstances.was_signalled
    }

    /// Whether a typed Ctrl-C ended the command or a step, be it a job or a server.
    fn was_interrupted(&self) -> bool {
        self.circumstances.ctrl_c_was_typed
            && match self.origin.cause {
                Cause::Signal => self.results.work_was_signalled,
                _ => !self.origin.is_failure && self.origin.code == Signal::INT.exit_code(),
            }
    }

    /// The services that were started last come first, as they stop first.
    fn each(&self) -> impl Iterator<Item = (ServiceId, ServiceResult<'_>)> {
        let has_cut_requests = |id: &ServiceId| self.circumstances.dropped.contains_key(id);
        self.results
            .exits
            .iter()
            .rev()
            .map(move |(id, exits)| (*id, exits.result(has_cut_requests(id))))
    }

    fn find(&self, code: impl Fn(ServiceResult<'_>) -> Option<u8>) -> Option<Code> {
        self.each().find_map(|(id, result)| Some((code(result)?, Some(id))))
    }

    fn interruption(&self) -> Option<Code> {
        self.find(|result| match result {
            ServiceResult::Interrupted(code, _) => Some(code),
            _ => None,
        })
    }

    /// The earliest failure that `counts`, given its service and whether it came after the last call.
    fn failure(&self, counts: impl Fn(ServiceId, bool) -> bool) -> Option<Code> {
        let failures = self.each().filter_map(|(id, result)| match result {
            ServiceResult::Failed(exit, at) if counts(id, exit.is_late) => Some((at, id, exit)),
            _ => None,
        });
        let (_, id, exit) = failures.min_by_key(|it| it.0)?;
        Some((exit.status.code(), Some(id)))
    }
}
