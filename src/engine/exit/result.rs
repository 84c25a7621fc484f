//! How one service's stop went, folded from its processes' exits as they come.

use crate::config::ServiceSpec;
use crate::types::{ExitStatus, Pid, SignalSet, Time};

/// The exit of a process during its service's stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessExit {
    pub pid: Pid,
    pub role: Role,
    pub work: Work,
    pub status: ExitStatus,
    pub kind: ExitKind,
    /// It came after the last call.
    pub is_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// The process that lameduck started.
    Main,
    /// Under `--wait-all`, a descendant that outlived the main process.
    Daemon,
    /// Something that the main process ran, and that was stopped.
    Wrapped {
        /// The main process was waiting for it.
        is_foreground: bool,
    },
}

/// What a process was doing when it was signalled.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Work {
    /// Something with an end of its own, as far as is known.
    #[default]
    Job,
    /// Serving or idling.
    Server,
    /// Running something else.
    Wrapper { serves: bool },
    /// Sleeping between commands, or reading a pipeline.
    Incidental,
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
pub enum ServiceResult {
    Clean,
    Failed(Failure),
    /// The stop signal ended it while it had work to finish. With its exit code.
    Interrupted(u8),
    /// It took the last call or SIGKILL to end something.
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub exit: ProcessExit,
    pub at: Time,
}

/// What is kept of a service's exits. Its size is fixed, so a fork loop cannot fill the memory.
#[derive(Debug, Default)]
pub struct Exits {
    /// The first failure of the main process or a daemon.
    failure: Option<Failure>,
    /// The code of a main process or daemon that was a job, and died of the signal.
    interrupted: Option<u8>,
    /// The same for a wrapper, with whether it ran a server. What it ran decides if that is clean.
    wrapper: Option<(u8, bool)>,
    /// The main process died at once, and so could not pass on the result of what it ran.
    inherits_failure: bool,
    wrapped_failure: Option<Failure>,
    /// Whether all that the main process was waiting for ended well, and whether all that it ran did.
    foreground_ended_well: Option<bool>,
    wrapped_ended_well: Option<bool>,
    timed_out: bool,
}

impl Exits {
    /// `is_batch` says that only its own exit with 0 shows the service to have finished.
    pub fn add(&mut self, spec: &ServiceSpec, is_batch: bool, exit: ProcessExit, at: Time) {
        let is_forgiven = |code: u8| spec.forgive(code) == 0;
        let kind = match exit.kind {
            ExitKind::Failed if is_forgiven(exit.status.code()) => ExitKind::Success,
            kind => kind,
        };
        // A step has work to finish even if it listens.
        let is_server = |serves: bool| serves && !spec.is_step() && !is_batch;
        match (exit.role, kind) {
            (Role::Main | Role::Daemon, ExitKind::Failed) => {
                self.failure.get_or_insert(Failure { exit, at });
            }
            (Role::Main | Role::Daemon, ExitKind::Signalled(code)) => {
                let is_wrapper = matches!(exit.work, Work::Wrapper { .. });
                self.inherits_failure |= exit.role == Role::Main
                    && (is_wrapper || matches!(exit.status, ExitStatus::Killed(_)));
                if spec.is_server || is_forgiven(code) || is_server(exit.work == Work::Server) {
                    return;
                }
                if let (Work::Wrapper { serves }, false) = (exit.work, is_batch) {
                    let all_serve = is_server(serves) && self.wrapper.is_none_or(|it| it.1);
                    self.wrapper = Some((code, all_serve));
                } else {
                    self.interrupted.get_or_insert(code);
                }
            }
            (Role::Wrapped { .. }, ExitKind::Failed) => {
                self.wrapped_failure.get_or_insert(Failure { exit, at });
            }
            (Role::Wrapped { is_foreground }, _) => {
                let ended_well = match (kind, exit.work) {
                    (ExitKind::Success, _) => true,
                    (ExitKind::Signalled(_), Work::Server) => is_server(true),
                    (ExitKind::Signalled(_), Work::Job) => false,
                    _ => return,
                };
                *self.wrapped_ended_well.get_or_insert(true) &= ended_well;
                if is_foreground {
                    *self.foreground_ended_well.get_or_insert(true) &= ended_well;
                }
            }
            (Role::Main | Role::Daemon, ExitKind::Success | ExitKind::Killed) => {}
        }
    }

    pub fn set_timed_out(&mut self) {
        self.timed_out = true;
    }

    pub fn result(&self) -> ServiceResult {
        let inherited = self.wrapped_failure.filter(|_| self.inherits_failure);
        let failure = self.failure.or(inherited);
        // A wrapper takes the result of what it was waiting for, or else of all that it ran.
        let ended_well = self.foreground_ended_well.or(self.wrapped_ended_well);
        let of_wrapper = self.wrapper.filter(|&(_, serves)| !ended_well.unwrap_or(serves));
        match (failure, self.interrupted.or(of_wrapper.map(|it| it.0))) {
            (Some(failure), _) if !(failure.exit.is_late && self.timed_out) => {
                ServiceResult::Failed(failure)
            }
            _ if self.timed_out => ServiceResult::TimedOut,
            (_, Some(code)) => ServiceResult::Interrupted(code),
            (_, None) => ServiceResult::Clean,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accepted_code_hides_no_other_failure_in_either_order() {
        let spec = ServiceSpec { ok_exits: vec![3], ..ServiceSpec::command(Vec::new()) };
        let wrapped = Role::Wrapped { is_foreground: false };
        for (role, codes) in [(Role::Daemon, [3, 7]), (Role::Daemon, [7, 3]), (wrapped, [3, 7])] {
            let mut exits = Exits { inherits_failure: true, ..Exits::default() };
            for code in codes {
                let exit = ProcessExit {
                    pid: Pid(code.into()),
                    role,
                    work: Work::Job,
                    status: ExitStatus::Exited(code),
                    kind: ExitKind::Failed,
                    is_late: false,
                };
                exits.add(&spec, false, exit, Time::ZERO);
            }
            assert!(
                matches!(exits.result(), ServiceResult::Failed(it) if it.exit.status.code() == 7)
            );
        }
    }
}
