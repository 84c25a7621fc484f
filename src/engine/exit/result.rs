//! How one service's stop went, folded from its processes' exits as they come.
//!
//! A death by the stop signal counts as clean only on evidence that nothing was cut. A wrong 143 is
//! cosmetic, but a wrong 0 is an evicted job that is never run again.
//!
//! `engine/mod.rs` defines "last call".

use crate::config::{Kind, ServiceSpec};
use crate::types::{ExitStatus, Pid, SignalSet, Time};

/// The exit of a process during its service's stop.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessExit {
    pub pid: Pid,
    pub name: String,
    pub relation: Relation,
    pub work: Work,
    /// The process only ran something else, as a shell does.
    pub is_wrapper: bool,
    pub status: ExitStatus,
    pub kind: ExitKind,
    /// The exit came after the last call.
    pub is_late: bool,
}

impl ProcessExit {
    /// An exit that no stop was watching, so nothing is known of what the process was doing.
    pub fn unobserved(relation: Relation, status: ExitStatus, kind: ExitKind) -> Self {
        Self {
            pid: Pid::default(),
            name: String::new(),
            relation,
            work: Work::Job,
            is_wrapper: false,
            status,
            kind,
            is_late: false,
        }
    }
}

/// How a process is related to its service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// The process that lameduck started.
    Main,
    /// Under `--wait-all`, a descendant that outlived the main process.
    Daemon,
    /// The main process was waiting for this process, through nothing but wrappers.
    Foreground,
    /// Anything else in the main process's session.
    Background,
    Detached,
}

impl Relation {
    /// Whether the process stands for its service.
    pub fn is_main_or_daemon(self) -> bool {
        matches!(self, Self::Main | Self::Daemon)
    }
}

/// What a process was doing when it was signalled.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Work {
    /// Something with an end of its own, as far as is known.
    #[default]
    Job,
    /// Serving or idling, itself or through wrappers.
    Server,
    /// Serving, with connections open whose requests the kernel does not show.
    MaybeRequest,
    /// Waiting for its last command, whose result is the one that counts.
    Wrapper,
    /// Running a script that may have more lines to go.
    Script,
    /// Only sleeping between commands, or reading a pipeline, so nothing is lost if it dies.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitKind {
    Success,
    /// The process died of the stop signal, or exited with 128 plus its number, which is this code.
    Signalled(u8),
    Failed,
    /// lameduck's SIGKILL ended the process.
    Killed,
}

impl ExitKind {
    /// A shell passes on the code of what it ran, so any of `stop_signals` counts for any process.
    pub fn of(status: ExitStatus, stop_signals: SignalSet) -> Self {
        match status.code() {
            0 => Self::Success,
            code if stop_signals.iter().any(|signal| signal.exit_code() == code) => {
                Self::Signalled(code)
            }
            _ => Self::Failed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServiceResult<'a> {
    Clean,
    /// The service's own exit was good, but it cut a request, or a process beside it was lost.
    Incomplete,
    Failed(&'a ProcessExit, Time),
    /// The service died of the stop signal, with this code, which may have cut its work short.
    Interrupted(u8, Doubt),
    /// Some process ended only at the last call, or by SIGKILL.
    TimedOut,
}

/// Why a death by the stop signal does not count as clean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The service was a job.
    Job,
    /// Lines of a script may have been skipped.
    Script,
    /// The service may have cut a request.
    Request,
    /// The service cut a request, or a process beside it was lost.
    Loss,
}

#[derive(Debug)]
struct FailedExit {
    exit: ProcessExit,
    at: Time,
}

/// What is kept of a service's exits. The size is fixed, so a fork loop cannot fill the memory.
#[derive(Debug, Default)]
pub struct Exits {
    /// The first failure of the main process or a daemon.
    failure: Option<FailedExit>,
    /// The code with which the main process or a daemon died of the signal.
    signalled: Option<u8>,
    doubt: Option<Doubt>,
    /// The process that died was a wrapper, and is clean only if what it waited for exited 0.
    needs_foreground: bool,
    foreground_succeeded: bool,
    /// The main process died at once, and so could not pass on the result of what it ran.
    inherits_failure: bool,
    wrapped_failure: Option<FailedExit>,
    /// The first other process that failed, or was a job that died of the signal.
    lost: Option<ProcessExit>,
    timed_out: bool,
}

impl Exits {
    /// Under `--batch`, a death by the stop signal is never clean.
    pub fn add(&mut self, spec: &ServiceSpec, is_batch: bool, exit: ProcessExit, at: Time) {
        let is_own = exit.relation.is_main_or_daemon();
        if exit.relation == Relation::Main && matches!(exit.kind, ExitKind::Signalled(_)) {
            self.inherits_failure = exit.is_wrapper || matches!(exit.status, ExitStatus::Killed(_));
        }

        // Like a cron job, a scheduled run bears on the exit code only if the stop cuts it off.
        let sets_code = spec.bears_on_exit_code()
            || (spec.kind == Kind::Scheduled && exit.kind != ExitKind::Failed);
        if !sets_code {
            return self.add_without_code(spec, exit);
        }

        let is_failure = |code| spec.effective_exit_code(code) != 0;
        match exit.kind {
            ExitKind::Killed => {}
            ExitKind::Signalled(code) if is_failure(code) && is_own => {
                self.add_signalled(spec, is_batch, exit.work, code);
            }
            ExitKind::Signalled(code) if is_failure(code) => {
                let is_the_server = spec.is_server && exit.relation == Relation::Foreground;
                let had_work = matches!(exit.work, Work::Job | Work::Script | Work::MaybeRequest);
                if had_work && !is_the_server {
                    self.lost.get_or_insert(exit);
                }
            }
            ExitKind::Failed if is_failure(exit.status.code()) && (is_own || spec.wait_all) => {
                self.failure.get_or_insert(FailedExit { exit, at });
            }
            ExitKind::Failed if is_failure(exit.status.code()) => {
                if exit.relation != Relation::Detached {
                    self.wrapped_failure.get_or_insert(FailedExit { exit: exit.clone(), at });
                }
                self.lost.get_or_insert(exit);
            }
            ExitKind::Success | ExitKind::Signalled(_) | ExitKind::Failed => {
                self.foreground_succeeded |=
                    exit.relation == Relation::Foreground && exit.work != Work::Nothing
            }
        }
    }

    fn add_without_code(&mut self, spec: &ServiceSpec, exit: ProcessExit) {
        let is_server =
            spec.is_server && matches!(exit.relation, Relation::Main | Relation::Foreground);
        let is_harmless = match exit.kind {
            ExitKind::Signalled(_) => is_server || !matches!(exit.work, Work::Job | Work::Script),
            ExitKind::Success | ExitKind::Failed | ExitKind::Killed => false,
        };
        if !is_harmless && spec.effective_exit_code(exit.status.code()) != 0 {
            self.lost.get_or_insert(exit);
        }
    }

    fn add_signalled(&mut self, spec: &ServiceSpec, is_batch: bool, work: Work, code: u8) {
        self.signalled.get_or_insert(code);
        if spec.is_server {
            return;
        }
        let doubt = match work {
            Work::Script => Doubt::Script,
            Work::MaybeRequest => Doubt::Request,
            // A step has work to finish even if it listens.
            Work::Server if spec.kind == Kind::Daemon && !is_batch => return,
            Work::Wrapper if !is_batch => {
                self.needs_foreground = true;
                return;
            }
            Work::Job | Work::Server | Work::Wrapper | Work::Nothing => Doubt::Job,
        };
        self.doubt.get_or_insert(doubt);
    }

    pub fn set_timed_out(&mut self, spec: &ServiceSpec) {
        self.timed_out = spec.bears_on_exit_code() || spec.kind == Kind::Scheduled;
    }

    pub fn result(&self, has_cut_requests: bool) -> ServiceResult<'_> {
        match self.first_failure() {
            // A failure after the last call is only a consequence of the timeout.
            Some(failure) if failure.exit.is_late && self.timed_out => {
                return ServiceResult::TimedOut;
            }
            Some(failure) => return ServiceResult::Failed(&failure.exit, failure.at),
            None if self.timed_out => return ServiceResult::TimedOut,
            None => {}
        }

        let has_loss = self.lost.is_some() || has_cut_requests;
        if let (Some(code), Some(doubt)) = (self.signalled, self.doubt(has_loss)) {
            ServiceResult::Interrupted(code, doubt)
        } else if has_loss {
            ServiceResult::Incomplete
        } else {
            ServiceResult::Clean
        }
    }

    /// The service's own failure, or else the one that it inherits from what it ran.
    fn first_failure(&self) -> Option<&FailedExit> {
        if self.failure.is_none() && self.inherits_failure {
            self.wrapped_failure.as_ref()
        } else {
            self.failure.as_ref()
        }
    }

    fn doubt(&self, has_loss: bool) -> Option<Doubt> {
        if self.doubt.is_some() {
            self.doubt
        } else if self.needs_foreground && !self.foreground_succeeded {
            Some(Doubt::Job)
        } else if has_loss {
            Some(Doubt::Loss)
        } else {
            None
        }
    }

    pub fn lost(&self) -> Option<&ProcessExit> {
        self.lost.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_code_hides_no_other_failure_in_either_order() {
        let spec = ServiceSpec { ok_exits: vec![3], ..ServiceSpec::command(Vec::new()) };
        for (relation, codes) in
            [(Relation::Daemon, [3, 7]), (Relation::Daemon, [7, 3]), (Relation::Background, [3, 7])]
        {
            let mut exits = Exits { inherits_failure: true, ..Exits::default() };
            for code in codes {
                let exit =
                    ProcessExit::unobserved(relation, ExitStatus::Exited(code), ExitKind::Failed);
                exits.add(&spec, false, exit, Time::ZERO);
            }
            assert!(
                matches!(exits.result(false), ServiceResult::Failed(exit, _) if exit.status.code() == 7)
            );
        }
    }
}
