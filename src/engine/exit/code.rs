//! From the services' results to the outcome and the exit code.

use super::result::{Doubt, ExitKind, Exits, ProcessExit, Relation, ServiceResult};
use crate::config::{CutOffPolicy, Options, ServiceId, ServiceSpec};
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
    /// The exit code. If a signal began the shutdown, the code of a death by that signal.
    pub code: u8,
    /// A service failed. The command's own exit is no failure of the run, whatever its code.
    pub is_failure: bool,
}

/// How many requests were left unanswered, and the last of the services that left any.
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

impl From<&ProcessExit> for Lost {
    fn from(exit: &ProcessExit) -> Self {
        Self { pid: exit.pid, name: exit.name.clone(), status: exit.status }
    }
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
    /// How many streamed replies each service cut. The count is less certain, so it changes no
    /// code.
    pub cut_streams: &'a BTreeMap<ServiceId, usize>,
}

/// Why a shutdown failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    CtrlC,
    /// What began the shutdown was a failure.
    Down(ServiceId, Cause),
    /// The service's main process failed while stopping.
    Failed(ServiceId, ExitStatus),
    /// Another process of the service failed while stopping.
    DescendantFailed(ServiceId, Lost),
    /// The service died of the stop signal, or never got to run.
    CutOff(ServiceId, Doubt),
    PostStopHook,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunResult {
    pub outcome: Outcome,
    /// Given if the outcome is `Failed`, or if a job was cut off.
    pub reason: Option<Reason>,
    pub code: u8,
    /// A typed Ctrl-C ended the command, so lameduck ends by SIGINT too.
    pub interrupted: bool,
    pub cause: Cause,
    /// The service that began the shutdown or, after a signal, the one that gave the code.
    pub service: Option<ServiceId>,
    pub dropped: Dropped,
    /// The first lost process of each service.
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
    cut_off_policy: CutOffPolicy,
    command: Option<ServiceId>,
    origin: Origin,
    exits: BTreeMap<ServiceId, Exits>,
    /// The command or a step died of the stop signal, or never got to run.
    work_was_signalled: bool,
}

/// All that the ending depends on.
struct Run<'a> {
    results: &'a StopResults,
    origin: Origin,
    circumstances: Circumstances<'a>,
}

/// How the run ended.
struct Ending {
    outcome: Outcome,
    code: u8,
    /// The service that gave the code.
    service: Option<ServiceId>,
    reason: Option<Reason>,
}

impl Ending {
    fn of(outcome: Outcome, code: u8, service: Option<ServiceId>) -> Self {
        Self { outcome, code, service, reason: None }
    }

    fn clean() -> Self {
        Self::of(Outcome::Clean, 0, None)
    }

    /// The only way to a failed shutdown, so that each has its reason.
    fn failed(code: u8, service: Option<ServiceId>, reason: Reason) -> Self {
        Self { outcome: Outcome::Failed, code, service, reason: Some(reason) }
    }
}

impl StopResults {
    pub fn new(options: &Options, command: Option<ServiceId>) -> Self {
        Self {
            is_batch: options.batch,
            cut_off_policy: options.cut_off_policy,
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
        let code = spec.effective_exit_code(exit.status.code());
        let is_work = spec.is_command() || (spec.is_step() && spec.is_essential);
        let was_signalled =
            matches!(exit.kind, ExitKind::Signalled(_)) || code == Signal::INT.exit_code();
        if is_work && exit.relation.is_main_or_daemon() && code != 0 && was_signalled {
            self.work_was_signalled = true;
        }
        self.exits.entry(id).or_default().add(spec, self.is_batch, exit, now);
    }

    pub fn set_timed_out(&mut self, id: ServiceId, spec: &ServiceSpec) {
        self.exits.entry(id).or_default().set_timed_out(spec);
    }

    /// Cut requests are left out, since they are counted only at the very end.
    pub fn of(&self, id: ServiceId) -> ServiceResult<'_> {
        self.exits.get(&id).map_or(ServiceResult::Clean, |exits| exits.result(false))
    }

    pub fn run_result(&self, circumstances: Circumstances<'_>) -> RunResult {
        let origin = self.origin;
        let run = Run { results: self, origin, circumstances };
        let ending = run.ending();
        let is_reported = circumstances.was_signalled || origin.is_failure;
        let cut = || circumstances.cut_streams.iter().chain(circumstances.dropped);
        RunResult {
            outcome: if is_reported { ending.outcome } else { Outcome::Exited },
            reason: if is_reported { ending.reason } else { None },
            code: ending.code,
            interrupted: run.was_interrupted() && !circumstances.was_forced,
            cause: origin.cause,
            service: origin.service.or(ending.service),
            dropped: Dropped {
                count: cut().map(|(_, count)| count).sum(),
                service: cut().map(|(id, _)| *id).max(),
            },
            lost: self.exits.values().rev().filter_map(Exits::lost).map(Lost::from).collect(),
        }
    }
}

impl Run<'_> {
    /// The first rule that applies decides. With none, the shutdown was clean.
    fn ending(&self) -> Ending {
        if self.circumstances.was_forced {
            return Ending::of(Outcome::Forced, 2, None);
        }
        if self.was_interrupted() {
            return Ending::failed(Signal::INT.exit_code(), None, Reason::CtrlC);
        }
        if let Some(ending) = self.failed_origin() {
            return ending;
        }
        // If the command ended well by itself, what happens to its leftovers does not change the
        // code.
        if self.ended_by_itself() {
            return self.failed_hook().unwrap_or_else(Ending::clean);
        }

        let StopResults { command, is_batch, cut_off_policy, .. } = *self.results;
        self.failure(|id, exit| !exit.is_late && command == Some(id))
            .or_else(|| if is_batch { self.interruption() } else { None })
            .or_else(|| self.failure(|_, exit| !exit.is_late))
            .or_else(|| self.timeout())
            .or_else(
                || if cut_off_policy == CutOffPolicy::Fail { self.interruption() } else { None },
            )
            .or_else(|| self.failure(|_, _| true))
            .or_else(|| self.failed_hook())
            .or_else(|| self.incomplete())
            .unwrap_or_else(Ending::clean)
    }

    fn timeout(&self) -> Option<Ending> {
        let id = self.find(ServiceResult::TimedOut)?;
        Some(Ending::of(Outcome::TimedOut, Signal::KILL.exit_code(), Some(id)))
    }

    /// Something was cut or lost, but the code stays 0.
    fn incomplete(&self) -> Option<Ending> {
        if let Some(interruption) = self.interruption() {
            return Some(Ending { outcome: Outcome::Incomplete, code: 0, ..interruption });
        }
        let last_to_cut_a_stream = self.circumstances.cut_streams.keys().next_back().copied();
        let id = self.find(ServiceResult::Incomplete).or(last_to_cut_a_stream)?;
        Some(Ending::of(Outcome::Incomplete, 0, Some(id)))
    }

    fn ended_by_itself(&self) -> bool {
        self.origin.cause != Cause::Signal && !self.circumstances.was_signalled
    }

    /// Whether a typed Ctrl-C ended the command or a step, be it a job or a server.
    fn was_interrupted(&self) -> bool {
        if !self.circumstances.ctrl_c_was_typed {
            return false;
        }
        if self.origin.cause == Cause::Signal {
            self.results.work_was_signalled
        } else {
            !self.origin.is_failure && self.origin.code == Signal::INT.exit_code()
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

    fn find(&self, wanted: ServiceResult<'_>) -> Option<ServiceId> {
        self.each().find(|(_, result)| *result == wanted).map(|(id, _)| id)
    }

    fn failed_origin(&self) -> Option<Ending> {
        let Origin { cause, service, code, .. } = self.origin;
        let service = service?;
        // A service that missed its start timeout says more by its own code than by 1.
        let own = self.failure(|id, _| cause == Cause::StartTimeout && id == service);
        let code = own.map_or(code, |failure| failure.code);
        if code == 0 {
            return None;
        }
        Some(Ending::failed(code, Some(service), Reason::Down(service, cause)))
    }

    fn failed_hook(&self) -> Option<Ending> {
        if !self.circumstances.post_stop_failed {
            return None;
        }
        Some(Ending::failed(1, None, Reason::PostStopHook))
    }

    fn interruption(&self) -> Option<Ending> {
        self.each().find_map(|(id, result)| match result {
            ServiceResult::Interrupted(code, doubt) => {
                Some(Ending::failed(code, Some(id), Reason::CutOff(id, doubt)))
            }
            _ => None,
        })
    }

    /// The earliest failure that `counts`.
    fn failure(&self, counts: impl Fn(ServiceId, &ProcessExit) -> bool) -> Option<Ending> {
        let failures = self.each().filter_map(|(id, result)| match result {
            ServiceResult::Failed(exit, at) if counts(id, exit) => Some((at, id, exit)),
            _ => None,
        });
        let (_, id, exit) = failures.min_by_key(|(at, ..)| *at)?;
        let reason = if exit.relation == Relation::Main {
            Reason::Failed(id, exit.status)
        } else {
            Reason::DescendantFailed(id, exit.into())
        };
        Some(Ending::failed(exit.status.code(), Some(id), reason))
    }
}
