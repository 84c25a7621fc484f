//! How one service's stop went, folded from its processes' exits as they come.
//!
//! A death by the stop signal counts as clean only on evidence that nothing was cut. A wrong 143 is
//! cosmetic, but a wrong 0 is an evicted job that is never run again.

use crate::config::{Kind, ServiceSpec};
use crate::types::{ExitStatus, Pid, SignalSet, Time};

/// The exit of a process during its service's stop.
#[derive(Clone, Debug, PartialEq)]
pub struct ProcessExit {
    pub pid: Pid,
    pub name: String,
    pub relation: Relation,
    pub work: Work,
    /// It only ran something else, as a shell does.
    pub is_wrapper: bool,
    pub status: ExitStatus,
    pub kind: ExitKind,
    /// It came after the last call.
    pub is_late: bool,
}

impl ProcessExit {
    /// An exit that no stop was watching, so nothing is known of what the process was doing.
    pub fn unobserved(relation: Relation, status: ExitStatus, kind: ExitKind) -> Self {
        let (pid, name, work) = (Pid::default(), String::new(), Work::Job);
        Self { pid, name, relation, work, is_wrapper: false, status, kind, is_late: false }
    }
}

/// How a process is related to its service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// The process that lameduck started.
    Main,
    /// Under `--wait-all`, a descendant that outlived the main process.
    Daemon,
    /// The main process was waiting for it, through nothing but wrappers.
    Foreground,
    /// Anything else in the main process's session.
    Background,
    Detached,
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
    /// It only sleeps between commands, or reads a pipeline, so nothing is lost if it dies.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExitKind {
    Success,
    /// It died of the stop signal, or exited with 128 plus its number. This is that code.
    Signalled(u8),
    Failed,
    /// By lameduck's SIGKILL.
    Killed,
}

impl ExitKind {
    /// A shell passes on the code of what it ran, so any of `stop_signals` counts for any process.
    pub fn of(status: ExitStatus, stop_signals: SignalSet) -> Self {
        match status.code() {
            0 => Self::Success,
            code if stop_signals.iter().any(|it| it.exit_code() == code) => Self::Signalled(code),
            _ => Self::Failed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServiceResult<'a> {
    Clean,
    /// Its own exit was good, but it cut a request, or a process beside it was lost.
    Incomplete,
    Failed(&'a ProcessExit, Time),
    /// It died of the stop signal, with this code, and that is not known to have been harmless.
    Interrupted(u8, Doubt),
    /// It took the last call or SIGKILL to end something.
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It was a job.
    Job,
    /// Lines of a script may have been skipped.
    Script,
    /// It may have cut a request.
    Request,
    /// It cut a request, or a process beside it was lost.
    Loss,
}

/// What is kept of a service's exits. Its size is fixed, so a fork loop cannot fill the memory.
#[derive(Debug, Default)]
pub struct Exits {
    /// The first failure of the main process or a daemon.
    failure: Option<(ProcessExit, Time)>,
    /// The code with which one of those died of the signal.
    signalled: Option<u8>,
    doubt: Option<Doubt>,
    /// One of those was a wrapper, and is clean only if what it was waiting for exited 0.
    needs_foreground: bool,
    foreground_succeeded: bool,
    /// The main process died at once, and so could not pass on the result of what it ran.
    inherits_failure: bool,
    wrapped_failure: Option<(ProcessExit, Time)>,
    /// The first other process that failed, or was a job that died of the signal.
    lost: Option<ProcessExit>,
    timed_out: bool,
}

impl Exits {
    /// Under `--batch`, a death by the stop signal is never clean.
    pub fn add(&mut self, spec: &ServiceSpec, is_batch: bool, exit: ProcessExit, at: Time) {
        let is_own = matches!(exit.relation, Relation::Main | Relation::Daemon);
        if exit.relation == Relation::Main && matches!(exit.kind, ExitKind::Signalled(_)) {
            self.inherits_failure = exit.is_wrapper || matches!(exit.status, ExitStatus::Killed(_));
        }
        // Like a cron job, a scheduled run bears on the exit code only if the stop cuts it off.
        let sets_code = spec.bears_on_exit_code()
            || (spec.kind == Kind::Scheduled && exit.kind != ExitKind::Failed);
        if !sets_code {
            return self.add_without_code(spec, exit);
        }
        match exit.kind {
            ExitKind::Killed => {}
            ExitKind::Signalled(code) if spec.effective_exit_code(code) != 0 && is_own => {
                self.add_signalled(spec, is_batch, exit.work, code);
            }
            ExitKind::Signalled(code) if spec.effective_exit_code(code) != 0 => {
                let is_the_server = spec.is_server && exit.relation == Relation::Foreground;
                if matches!(exit.work, Work::Job | Work::Script | Work::MaybeRequest)
                    && !is_the_server
                {
                    self.lost.get_or_insert(exit);
                }
            }
            ExitKind::Failed
                if spec.effective_exit_code(exit.status.code()) != 0
                    && (is_own || spec.wait_all) =>
            {
                self.failure.get_or_insert((exit, at));
            }
            ExitKind::Failed if spec.effective_exit_code(exit.status.code()) != 0 => {
                if exit.relation != Relation::Detached {
                    self.wrapped_failure.get_or_insert((exit.clone(), at));
                }
                self.lost.get_or_insert(exit);
            }
            _ => {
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
        let doubt = match work {
            _ if spec.is_server => return,
            Work::Script => Doubt::Script,
            Work::MaybeRequest => Doubt::Request,
            // A step has work to finish even if it listens.
            Work::Server if spec.kind == Kind::Daemon && !is_batch => return,
            Work::Wrapper if !is_batch => return self.needs_foreground = true,
            _ => Doubt::Job,
        };
        self.doubt.get_or_insert(doubt);
    }

    pub fn set_timed_out(&mut self, spec: &ServiceSpec) {
        self.timed_out = spec.bears_on_exit_code() || spec.kind == Kind::Scheduled;
    }

    pub fn result(&self, has_cut_requests: bool) -> ServiceResult<'_> {
        let inherited = self.wrapped_failure.as_ref().filter(|_| self.inherits_failure);
        let has_loss = self.lost.is_some() || has_cut_requests;
        let doubt = self
            .doubt
            .or((self.needs_foreground && !self.foreground_succeeded).then_some(Doubt::Job))
            .or(has_loss.then_some(Doubt::Loss));
        match (self.failure.as_ref().or(inherited), self.signalled.zip(doubt)) {
            (Some((exit, at)), _) if !(exit.is_late && self.timed_out) => {
                ServiceResult::Failed(exit, *at)
            }
            _ if self.timed_out => ServiceResult::TimedOut,
            (_, Some((code, doubt))) => ServiceResult::Interrupted(code, doubt),
            _ if has_loss => ServiceResult::Incomplete,
            _ => ServiceResult::Clean,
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
                matches!(exits.result(false), ServiceResult::Failed(it, _) if it.status.code() == 7)
            );
        }
    }
}
