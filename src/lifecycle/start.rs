//! Starting phase by phase, restarting, and readiness.

use super::event::{Action, Job, Note, Readiness, Time};
use super::{Lifecycle, Run, Stage, State};
use crate::plan::{Phase, ServiceId};
use crate::process::{Pid, Status};

impl Run {
    fn is_ready(&self) -> bool {
        match self.state {
            State::Running { .. } | State::Lingering(_) => self.healthy,
            State::Ended => true,
            State::Unstarted | State::Due(_) | State::Launching => false,
        }
    }
}

impl Lifecycle<'_> {
    pub fn readiness(&self) -> Readiness {
        match self.stage {
            Stage::Starting(_) => Readiness::Starting,
            Stage::Running if self.services.iter().all(Run::is_ready) => Readiness::Ready,
            Stage::Running if self.shown_readiness == Readiness::Starting => Readiness::Starting,
            Stage::Running => Readiness::Unready,
            _ => Readiness::Stopping,
        }
    }

    /// Takes one step towards everything running, and returns whether there was one to take.
    pub(super) fn advance_start(&mut self, now: Time) -> bool {
        let overdue = |run: &Run| run.ready_by.is_some_and(|at| now >= at);
        if let Some(id) = self.services.iter().position(overdue) {
            self.tell(Note::MissedStart(id));
            self.missed_start = Some(id);
            self.give_up_on(id, 1, now);
            return true;
        }
        if let Some(id) = self
            .services
            .iter()
            .position(|run| run.due().is_some_and(|at| now >= at))
        {
            self.launch(id, now);
            return true;
        }
        match self.stage {
            Stage::Starting(first) => self.advance_phase(first, now),
            _ if self.plan.services.iter().all(|service| service.once) => {
                self.verdict.settled = Some(0);
                self.stop_at_once(now);
                true
            }
            _ => false,
        }
    }

    fn advance_phase(&mut self, first: ServiceId, now: Time) -> bool {
        let phase = self.plan.phase_of(first);
        let next = phase.end;
        let runs = &mut self.services[phase];
        if matches!(runs[0].state, State::Unstarted) {
            runs.iter_mut().for_each(|run| run.state = State::Due(now));
            return true;
        }
        // Nothing waits for the command, so start-up is over once it runs.
        let is_command = self.plan.services[first].phase == Phase::Command;
        if !is_command && !runs.iter().all(Run::is_ready) {
            return false;
        }
        if next < self.services.len() {
            self.stage = Stage::Starting(next);
        } else {
            self.stage = Stage::Running;
            self.tell(Note::Running);
        }
        true
    }

    fn launch(&mut self, id: ServiceId, now: Time) {
        let (service, run) = (&self.plan.services[id], &mut self.services[id]);
        if service.words.is_empty() {
            run.state = State::Ended;
            return;
        }
        run.state = State::Launching;
        // A crash loop does not buy more time.
        run.ready_by = run
            .ready_by
            .or(service.start_timeout.map(|timeout| now + timeout));
        self.actions.push_back(Action::Start(Job::Service(id)));
    }

    pub(super) fn on_service_started(&mut self, id: ServiceId, result: Result<Pid, u8>, now: Time) {
        let service = &self.plan.services[id];
        self.services[id].started_at = now;
        match result {
            Ok(pid) => {
                self.services[id].state = State::Running { pid };
                self.services[id].group = Some(pid);
                self.on_health(id, !service.once && service.ready_check.is_none());
            }
            Err(code) => self.on_root_exit(id, Status::Exited(code), now),
        }
    }

    pub(super) fn on_health(&mut self, id: ServiceId, healthy: bool) {
        let run = &mut self.services[id];
        if run.is_running() {
            run.healthy = healthy;
            run.ready_by = run.ready_by.filter(|_| !healthy);
        }
    }
}
