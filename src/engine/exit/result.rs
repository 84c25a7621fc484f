//! The facts that bear on the exit code, as they come in.

use super::code as outcome;
use super::code::{Cause, Circumstances, Fact, Manner, Origin, ProcessExit, Role, RunResult, Work};
use crate::config::{Config, ServiceId};
use crate::engine::action::Actions;
use crate::engine::log_event::LogEvent;
use crate::types::process::{ExitStatus, Pid};
use crate::types::signal::{Signal, SignalSet};

#[derive(Debug)]
pub struct StopResults<'p> {
    config: &'p Config,
    origin: Option<Origin>,
    facts: Vec<Fact>,
}

impl<'p> StopResults<'p> {
    pub fn new(config: &'p Config) -> Self {
        Self {
            config,
            origin: None,
            facts: Vec::new(),
        }
    }

    /// Why a stop begins, if one does, when a service ends for good with `code`.
    pub fn origin_of_end(&self, id: ServiceId, cause: Cause, code: u8) -> Option<Origin> {
        let code = match self.config.forgive(id, code) {
            _ if cause != Cause::Exited => code.max(1),
            code if self.config.command() == Some(id) => code,
            0 if self.config.services[id].is_step() => return None,
            code => code.max(1),
        };
        Some(Origin::of(cause, Some(id), code))
    }

    /// Under `--wait-all` a launcher's 0 says nothing of how its daemon ends. The last to end does.
    pub fn code_of_daemon(
        &self,
        id: ServiceId,
        launcher: ExitStatus,
        last: Option<ExitStatus>,
    ) -> u8 {
        let has_launched = self.config.forgive(id, launcher.code()) == 0;
        last.filter(|_| has_launched).unwrap_or(launcher).code()
    }

    pub fn on_stop_began(
        &mut self,
        origin: Origin,
        kept_from_running: &[ServiceId],
        actions: &mut Actions,
    ) {
        if let Some(id) = origin.culprit(self.config) {
            actions.tell(LogEvent::GaveUpOn(id, origin.cause));
        }
        if origin.cause == Cause::Signal {
            let fact = |&id: &ServiceId| Fact::KeptFromRunning(id, origin.code);
            self.facts.extend(kept_from_running.iter().map(fact));
        }
        self.origin = Some(origin);
    }

    /// One that would tell nothing new is dropped: a fork loop must not fill the memory.
    pub fn on_end(&mut self, id: ServiceId, end: ProcessExit) {
        let is_alike = |known: &Fact| matches!(*known, Fact::Ended(of, known @ ProcessExit { pid, status, .. }) if of == id && known == ProcessExit { pid, status, ..end });
        if end.role == Role::Root || !self.facts.iter().any(is_alike) {
            self.facts.push(Fact::Ended(id, end));
        }
    }

    /// Something has ended during a stop, before its turn to get `signal`.
    pub fn on_unasked_end(
        &mut self,
        (id, role): (ServiceId, Role),
        status: ExitStatus,
        signal: Signal,
        actions: &mut Actions,
    ) {
        let manner = Manner::of(status, SignalSet::EMPTY.with(signal));
        // Neither a step nor the launcher of a daemon is expected to last.
        let was_to_last = !self.config.services[id].is_step() && !self.config.wait_all;
        let is_requested = self
            .origin
            .is_some_and(|origin| origin.cause == Cause::Signal);
        if was_to_last && is_requested && self.config.is_under_systemd && manner != Manner::Failed {
            actions.tell(LogEvent::EndedUnasked(id));
        }
        let (pid, work, is_late) = (Pid::default(), Work::Job, false);
        self.on_end(
            id,
            ProcessExit {
                pid,
                role,
                work,
                status,
                manner,
                is_late,
            },
        );
    }

    /// The service's turn is over, or a restart that the stop found under way has overrun.
    pub fn on_stopped(&mut self, id: ServiceId, overran: bool, actions: &mut Actions) {
        // Its own facts are among the last, and a thousand phases would make a search of all slow.
        let is_of_phase = |fact: &Fact| {
            self.config.services[fact.service()].phase <= self.config.services[id].phase
        };
        let recent = self
            .facts
            .iter()
            .rev()
            .take_while(|fact| is_of_phase(fact))
            .count();
        let recent = &self.facts[self.facts.len() - recent..];
        if let Some(end) = outcome::failed_behind_wrapper(id, recent) {
            actions.tell(LogEvent::LeftoverFailed(end.pid, end.status));
        }
        if overran {
            self.facts.push(Fact::Overran(id));
        } else if let Some(code) = outcome::cut_off(self.config, id, recent) {
            actions.tell(LogEvent::CutOff(id, code));
        }
    }

    pub fn ending(&self, circumstances: Circumstances) -> RunResult {
        outcome::ending(
            self.config,
            self.origin.unwrap_or_default(),
            &self.facts,
            circumstances,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ServiceSpec;

    #[test]
    fn a_fork_loop_leaves_one_fact() {
        let config = Config::new(vec![ServiceSpec::command(Vec::new())]);
        let mut account = StopResults::new(&config);
        for code in 1..100 {
            let status = ExitStatus::Exited(code);
            account.on_unasked_end(
                (0, Role::Daemon),
                status,
                Signal::TERM,
                &mut Actions::default(),
            );
        }
        assert_eq!(account.facts.len(), 1);
    }
}
